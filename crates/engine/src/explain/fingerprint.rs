//! Fingerprints of values and expressions, which omit the literals that the state does not contain.

use std::fmt::Write;
use std::ops::Bound;

use plumb_state::Fingerprints;
use plumb_syntax::{Access, AccessKind, Expr, ExprKind};
use plumb_value::{Kind, Name, Value, json};
use sha2::{Digest, Sha256};

use super::exposure::{Exposure, walk_expression};

/// In the mask of a stored fingerprint, marks a literal that its digest omits.
const OMITTED: char = 'x';

pub(super) fn compute_digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part);
        hash.update([0]);
    }
    hex::encode(&hash.finalize()[..6])
}

pub(super) fn iter_prefixed<'a>(
    inputs: &'a Fingerprints,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a String, &'a String)> {
    let entries = inputs.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    entries.take_while(move |(key, _)| key.starts_with(prefix))
}

/// Returns the text of a known string, number or bool.
pub(super) fn format_primitive(value: &Value) -> Option<Name> {
    match value.as_name() {
        Some(text) => Some(text.clone()),
        None => (value.as_number().map(ToString::to_string))
            .or_else(|| value.as_bool().map(|flag| flag.to_string()))
            .map(Name::from),
    }
}

/// A primitive value in an input.
pub(super) struct Literal {
    pub text: Name,
    pub exposure: Exposure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    Different,
    /// The state has no fingerprint, or one that matches but omits literals.
    Unknown,
}

pub(super) struct Fingerprint {
    /// The digest of an atomic input; otherwise the digest of the structure without `literals`.
    digest: String,
    pub literals: Vec<Literal>,
    /// An atomic fingerprint is stored only with all its literals. Any other is stored as
    /// `DIGEST:MASK`, where the mask tells which literals the digest omits.
    is_atomic: bool,
}

impl Fingerprint {
    pub fn from_bytes(bytes: &[u8], literal: Option<Literal>) -> Self {
        Self { digest: compute_digest([bytes]), literals: Vec::from_iter(literal), is_atomic: true }
    }

    pub fn from_variable(value: &Value, exposure: Exposure) -> Self {
        let json = json::encode_plain(&value.unmark_deep()).unwrap_or_default();
        let digest = compute_digest([json.as_bytes(), value.ty().to_string().as_bytes()]);
        let mut builder = FingerprintBuilder::default();
        builder.add_value(value, exposure, &|text| text.is_empty());
        if exposure < Exposure::Partial || exposure.is_secret() {
            // Even an empty value must not be guessable.
            builder.literals.push(Literal { text: "".into(), exposure });
        }
        Self { digest, literals: builder.literals, is_atomic: true }
    }

    /// Covers a constant in the configuration.
    pub fn from_constant(value: &Value, exposure: Exposure) -> Self {
        let mut builder = FingerprintBuilder::default();
        builder.add_value(value, exposure, &|text| is_trivial(text, exposure));
        builder.build()
    }

    /// Covers the keys of nested maps and objects, and none of their other values.
    pub fn from_keys(value: &Value, exposure: Exposure) -> Self {
        let (mut builder, mut stack) = (FingerprintBuilder::default(), vec![value]);
        while let Some(value) = stack.pop() {
            builder.add_keys(value, exposure);
            stack.extend(value.entries().unwrap_or_default().iter().map(|(_, child)| child));
        }
        builder.build()
    }

    pub fn from_structure(structure: String) -> Self {
        FingerprintBuilder { structure, literals: Vec::new() }.build()
    }

    /// Covers the syntax tree, so comments and layout are no edit, but a heredoc's line endings are.
    pub fn from_expression(expr: &Expr, exposure: Exposure) -> Self {
        let mut builder = FingerprintBuilder::default();
        walk_expression(expr, exposure, &mut |expr, exposure| builder.add_node(expr, exposure));
        builder.build()
    }

    /// Returns the form to store, which covers only the literals that pass `is_stored`.
    pub fn encode(&self, is_stored: impl Fn(&Literal) -> bool) -> Option<String> {
        if self.is_atomic {
            return self.literals.iter().all(is_stored).then(|| self.digest.clone());
        }
        let flags = self.literals.iter().map(|it| if is_stored(it) { '-' } else { OMITTED });
        let mask: String = flags.collect();
        let mask = mask.trim_end_matches('-');
        Some(format!("{}:{mask}", self.digest_with_mask(mask)))
    }

    pub fn compare(&self, stored: Option<&String>) -> Comparison {
        let Some(stored) = stored.filter(|stored| !stored.is_empty()) else {
            return Comparison::Unknown;
        };
        match (self.is_atomic, stored.split_once(':')) {
            (true, _) if *stored == self.digest => Comparison::Equal,
            (false, None) => Comparison::Unknown,
            (false, Some((digest, mask))) if digest == self.digest_with_mask(mask) => {
                if mask.is_empty() { Comparison::Equal } else { Comparison::Unknown }
            }
            _ => Comparison::Different,
        }
    }

    /// Iterates over the literals that the fingerprint `stored` does not cover.
    pub fn iter_unverified(&self, stored: Option<&String>) -> impl Iterator<Item = &Literal> {
        let mask = stored.and_then(|stored| Some(stored.split_once(':')?.1));
        let literals = self.literals.iter().enumerate();
        literals
            .filter(move |(index, _)| mask.is_none_or(|mask| is_omitted(mask, *index)))
            .map(|(_, literal)| literal)
    }

    fn digest_with_mask(&self, mask: &str) -> String {
        let literals = self.literals.iter().enumerate();
        let texts = literals.filter(|(index, _)| !is_omitted(mask, *index));
        compute_digest(
            [self.digest.as_bytes()].into_iter().chain(texts.map(|(_, it)| it.text.as_bytes())),
        )
    }
}

/// Whether the stored `entry` is a digest, with or without a mask, rather than a label.
pub(super) fn is_digest(entry: &str) -> bool {
    let digest = entry.split(':').next().unwrap_or_default();
    digest.len() == 12 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Compares two stored fingerprints of one input.
pub(crate) fn covers_more_literals(new: &str, old: &str) -> bool {
    new.matches(OMITTED).count() < old.matches(OMITTED).count()
}

fn is_omitted(mask: &str, index: usize) -> bool {
    mask.as_bytes().get(index) == Some(&(OMITTED as u8))
}

/// Whether `text` counts as syntax: a separator, a bool, or a number below 100.
fn is_trivial(text: &str, exposure: Exposure) -> bool {
    exposure == Exposure::Identifier
        || matches!(text, "true" | "false")
        || (text.len() <= 2 && !text.contains(char::is_alphabetic))
}

#[derive(Default)]
struct FingerprintBuilder {
    structure: String,
    literals: Vec<Literal>,
}

impl FingerprintBuilder {
    fn add_token(&mut self, token: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        _ = write!(self.structure, "{token}\0");
    }

    /// Equals `add_token`, without the cost of formatting.
    fn add_text(&mut self, text: &str) {
        self.structure.push_str(text);
        self.structure.push('\0');
    }

    fn add_literal(&mut self, text: Name, exposure: Exposure) {
        self.add_text("literal");
        self.literals.push(Literal { text, exposure });
    }

    fn add_keys(&mut self, value: &Value, exposure: Exposure) {
        let entries = value.entries().unwrap_or_default();
        self.add_token(entries.len());
        for (key, _) in entries {
            if matches!(value.kind(), Kind::Map(_)) || exposure.is_secret() {
                self.add_literal(key.clone(), exposure);
            } else {
                self.add_text(key);
            }
        }
    }

    fn add_value(&mut self, value: &Value, exposure: Exposure, is_syntax: &dyn Fn(&str) -> bool) {
        match format_primitive(value) {
            Some(text) => {
                self.add_token(value.ty());
                if is_syntax(&text) {
                    self.add_text(&text);
                } else {
                    self.add_literal(text, exposure);
                }
            }
            None => {
                self.add_token(value.count().map_or(0, |count| count + 1));
                self.add_keys(value, exposure);
                value.parts().for_each(|part| self.add_value(part, exposure, is_syntax));
            }
        }
    }

    /// Adds `expr` without its subexpressions. Each token determines the number of those.
    fn add_node(&mut self, expr: &Expr, exposure: Exposure) {
        match expr.kind() {
            ExprKind::Literal(value) => {
                self.add_value(value, exposure, &|text| is_trivial(text, exposure));
            }
            ExprKind::BareKey(key) if exposure.is_secret() => {
                self.add_literal(key.root.clone(), exposure);
            }
            ExprKind::Variable(traversal) | ExprKind::BareKey(traversal) => {
                self.add_text(traversal.span.text());
            }
            ExprKind::Access { steps, .. } => self.add_steps(steps),
            ExprKind::Call(call) => {
                self.add_token(format_args!(
                    "{}({}{}",
                    call.name,
                    call.args.len(),
                    call.expand_last
                ));
            }
            ExprKind::Unary(operator, _) => self.add_token(format_args!("{operator:?}")),
            ExprKind::Binary { rest, .. } => {
                self.add_token(rest.len());
                rest.iter().for_each(|(operator, _)| self.add_token(operator.symbol()));
            }
            ExprKind::For(it) => {
                let clauses = (it.key.is_some(), it.condition.is_some(), it.group);
                let key = it.key_var.as_deref().unwrap_or_default();
                self.add_token(format_args!("for {key},{} {clauses:?}", it.value_var));
            }
            ExprKind::Conditional { .. } => self.add_token("?"),
            ExprKind::Tuple(items) => self.add_token(format_args!("[{}", items.len())),
            ExprKind::Object(items) => self.add_token(format_args!("{{{}", items.len())),
            ExprKind::Template(parts) => self.add_token(format_args!("\"{}", parts.len())),
            ExprKind::Join(_) => self.add_token("%"),
            ExprKind::Parens(_) | ExprKind::Interpolation(_) | ExprKind::JsonString { .. } => {}
        }
    }

    fn add_steps(&mut self, steps: &[Access]) {
        self.add_token(format_args!(".{}", steps.len()));
        for step in steps {
            match &step.kind {
                AccessKind::Attr(name) => self.add_text(name),
                AccessKind::Index(_) => self.add_token("[]"),
                AccessKind::Splat(steps) => self.add_steps(steps),
            }
        }
    }

    fn build(self) -> Fingerprint {
        let digest = compute_digest([self.structure.as_bytes()]);
        Fingerprint { digest, literals: self.literals, is_atomic: false }
    }
}
