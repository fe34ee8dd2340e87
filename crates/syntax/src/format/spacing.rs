//! Whether a space goes between two words of a line.

use super::Word;
use crate::BinaryOp;
use crate::token::Kind::{self, *};
use crate::token::tokenize;

/// `earlier` is the kind of the word before `left`, if the same cell has one.
pub(super) fn spaced(earlier: Option<Kind>, left: &Word, right: &Word) -> bool {
    match (left.kind, right.kind) {
        // The peers join `a.0. 1` into text that no longer parses.
        (Dot, Number | Ident) if earlier == Some(Number) => continues_number(right.text),
        (_, Newline | Dot | Comma | Ellipsis) | (Dot, _) => false,
        (Ident, OpenParen | DoubleColon) | (DoubleColon, Ident) => false,
        (Comma, _) => true,
        (Text | OpenQuote | OpenHeredoc, _) | (_, Text | CloseQuote | CloseHeredoc) => false,
        // `for x in [a]` is not an index.
        (Ident, _) if left.text == "in" && earlier == Some(Ident) => true,
        (Ident | Number, OpenBracket) | (Bang, _) => false,
        (_, OpenBracket) if left.nesting() < 0 => false,
        (Operator(BinaryOp::Subtract), _) => !earlier.is_none_or(precedes_operand),
        // Only the `+Inf` that `encode_expr` writes has a plus here.
        (Operator(BinaryOp::Add), _) if matches!(earlier, Some(Assign | Comma | OpenBracket)) => {
            false
        }
        (OpenBrace, CloseBrace) => false,
        (OpenBrace, _) | (_, CloseBrace) => true,
        (OpenInterpolation | OpenDirective, OpenBrace) | (CloseBrace, CloseSequence) => true,
        (CloseSequence, OpenInterpolation | OpenDirective) => false,
        _ => left.nesting() <= 0 && right.nesting() >= 0,
    }
}

fn continues_number(text: &str) -> bool {
    tokenize(&format!("0.{text}")).into_iter().next().is_some_and(|number| number.end() > 1)
}

/// After these a minus is a sign. The peers do not count `=>`, `${` or a keyword, and write `${- 1}`.
fn precedes_operand(kind: Kind) -> bool {
    matches!(
        kind,
        OpenParen
            | OpenBrace
            | OpenBracket
            | Assign
            | Colon
            | Comma
            | Question
            | Bang
            | Operator(_)
    )
}
