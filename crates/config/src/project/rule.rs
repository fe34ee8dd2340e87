//! The `lifecycle` blocks of `plumb.hcl`.

use std::num::NonZeroUsize;

use plumb_syntax::{Block, Diagnostics, Expr, ExprKind, Schema, Span};

use super::{FILE_NAME, read_count};
use crate::addr::{AddressPattern, Mode};
use crate::decl::read;

/// Lifecycle settings for the managed resource instances that match a pattern.
#[derive(Clone, Debug)]
pub struct LifecycleRule {
    pub pattern: AddressPattern,
    pub prevent_destroy: Option<bool>,
    pub create_before_destroy: Option<bool>,
    pub replacement_batch_size: Option<NonZeroUsize>,
    /// A list of paths, or `all`.
    pub ignore_changes: Option<Expr>,
    pub span: Span,
    /// Whether its file is in the root module's directory, and not in a parent.
    pub is_local: bool,
}

const SCHEMA: Schema = Schema {
    optional: &[
        "prevent_destroy",
        "create_before_destroy",
        "ignore_changes",
        "replacement_batch_size",
    ],
    ..Schema::EMPTY
};

impl LifecycleRule {
    pub(super) fn decode(block: &Block, diagnostics: &mut Diagnostics) -> Option<Self> {
        let (content, label) = (block.body.content(&SCHEMA, diagnostics), &block.labels[0]);
        let pattern = match label.text.parse::<AddressPattern>() {
            Ok(pattern) if pattern.get_mode().is_none_or(|mode| mode == Mode::Managed) => {
                Ok(pattern)
            }
            Ok(_) => Err("A lifecycle rule applies only to managed resources.".to_owned()),
            Err(error) => Err(format!("{error}.")),
        };
        let pattern = pattern
            .map_err(|detail| diagnostics.error(&label.span, "Invalid address pattern", detail));
        let ignore_changes = content.expr("ignore_changes").filter(|expr| {
            let is_valid = expr.as_list().is_ok_and(|items| items.iter().all(is_path))
                || expr.as_keyword().as_deref() == Some("all");
            if !is_valid {
                let detail = "Write a list of attribute paths, or the keyword all.";
                diagnostics.error(expr.span(), "Invalid ignore_changes argument", detail);
            }
            is_valid
        });
        Some(Self {
            is_local: block.span.file() == FILE_NAME,
            prevent_destroy: read::flag(&content, "prevent_destroy", diagnostics),
            create_before_destroy: read::flag(&content, "create_before_destroy", diagnostics),
            replacement_batch_size: read_count(&content, "replacement_batch_size", diagnostics),
            ignore_changes: ignore_changes.cloned(),
            span: block.span.clone(),
            pattern: pattern.ok()?,
        })
    }
}

fn is_path(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::Variable(_) | ExprKind::Access { .. })
        || expr.as_literal_str().is_some()
}
