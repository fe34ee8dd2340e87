//! The old spellings that formatting replaces: bare labels and lone interpolations.

use super::{Respell, Word, words};
use crate::token::Kind;
use crate::{Body, Edits, Expr, ExprKind, quote};

pub(super) fn modernize(file: &Body, respell: Respell) -> Edits {
    let mut edits = Edits::default();
    visit(file, &mut Vec::new(), respell, &mut edits);
    edits
}

fn visit<'a>(body: &'a Body, around: &mut Vec<&'a str>, respell: Respell, edits: &mut Edits) {
    let Some(content) = body.as_native() else { return };
    for attribute in &content.attributes {
        if let Some(text) = respell(around, attribute).or_else(|| unwrapped(&attribute.expr)) {
            edits.replace(attribute.expr.span().range(), text);
        }
    }
    for block in &content.blocks {
        let labels: String =
            block.labels.iter().map(|label| format!(" {}", quote(&label.text))).collect();
        edits.replace(block.kind_span.range().end..block.span.range().end, labels);
        around.push(&block.kind);
        visit(&block.body, around, respell, edits);
        around.pop();
    }
}

/// `a` for `"${a}"`, in parentheses if it has several lines.
fn unwrapped(expr: &Expr) -> Option<String> {
    let text = expr.span().text();
    if !matches!(expr.kind(), ExprKind::Interpolation(_)) || !text.starts_with('"') {
        return None;
    }
    let words = words(text);
    let [_, _, inside @ .., _, _] = words.as_slice() else { return None };
    let is_break = |word: &Word| word.kind == Kind::Newline;
    let inside = &inside[inside.iter().position(|word| !is_break(word))?
        ..=inside.iter().rposition(|word| !is_break(word))?];
    let (first, last) = (inside.first()?, inside.last()?);
    let bare = &text[first.start..last.start + last.text.len()];
    let enclosed = first.kind == Kind::OpenParen && last.kind == Kind::CloseParen;
    let bare = if inside.iter().any(is_break) && !enclosed {
        format!("({bare})")
    } else {
        bare.to_owned()
    };
    // The peers can unwrap an expression into text that no longer parses; that is never worth copying.
    let mut diagnostics = crate::Diagnostics::new();
    crate::native::file(&crate::Source::new("", format!("a = {bare}\n")), &mut diagnostics);
    diagnostics.is_empty().then_some(bare)
}
