//! Where the peers' YAML differs from libyaml's, text is rewritten or refused before it is parsed.
//!
//! What a character means depends on the token that holds it. So a copy is scanned first, with
//! additions that get the scanner past each doubtful place and move no token's bounds.

use std::ops::Range;

use libyaml_safer::{ScalarStyle, Scanner, TokenData};
use plumb_value::MAX_DEPTH;

use super::decode::invalid;
use crate::functions::error::Result;

pub(super) struct Adapted {
    pub text: String,
    /// Makes libyaml take as text what the peers do: the colon in `[a:]`, and a byte order mark that
    /// starts a later line. It is no part of the plain scalar that holds it.
    pub filler: char,
}

pub(super) fn adapt(text: &str) -> Result<Adapted> {
    // Few texts hold a character of private use at all.
    let mut taken: Vec<char> = text.chars().filter(|c| *c >= '\u{f0000}').collect();
    taken.sort_unstable();
    let filler = ('\u{f0000}'..).take(0x1fffe).find(|c| taken.binary_search(c).is_err());
    let filler = filler.ok_or_else(|| invalid("it uses every character of private use"))?;
    let (copy, additions) = with_additions(text, filler);
    if additions.is_empty() && !["?", "\\/", "%YAML"].iter().any(|doubt| text.contains(doubt)) {
        return Ok(Adapted { text: copy, filler });
    }
    let scalars = scan(&copy, &additions)?;
    let (mut text, mut copied) = (String::with_capacity(copy.len()), 0);
    for (at, added) in additions {
        let holder = scalars.get(scalars.partition_point(|(span, _)| span.end <= at));
        let before_mark = copy[at + added.len_utf8()..].starts_with('\u{feff}');
        let dropped = match holder.filter(|(span, _)| span.start < at + usize::from(before_mark)) {
            Some((_, ScalarStyle::Plain)) if added == filler => 0,
            // The peers read `\'` as a quote.
            Some((_, ScalarStyle::DoubleQuoted)) if added == '\\' => 2,
            _ => added.len_utf8(),
        };
        text.push_str(&copy[copied..at]);
        copied = at + dropped;
    }
    Ok(Adapted { text: text + &copy[copied..], filler })
}

/// The copy to scan, and where each character was added to it.
fn with_additions(text: &str, filler: char) -> (String, Vec<(usize, char)>) {
    let (mut copy, mut additions) = (String::with_capacity(text.len()), Vec::new());
    let (mut escaping, mut may_be_tag) = (false, false);
    for (at, c) in text.char_indices() {
        escaping = c == '\\' && !escaping;
        let added = match c {
            ',' | '[' | ']' | '{' | '}' if copy.ends_with(':') => Some(filler),
            '\u{feff}' if copy.ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) => {
                Some(filler)
            }
            _ => (escaping && text[at + 1..].starts_with('\'')).then_some('\\'),
        };
        // The peers refuse `[!tag, a]`, and the scanner panics on it.
        let ends_tag = c == ',' && may_be_tag && !copy.ends_with("!<tag:yaml.org");
        for added in added.into_iter().chain(ends_tag.then_some(' ')) {
            additions.push((copy.len(), added));
            copy.push(added);
        }
        may_be_tag = c == '!' || may_be_tag && !ends_tag && !c.is_whitespace();
        copy.push(c);
    }
    (copy, additions)
}

/// The place and style of each scalar. Refuses what only libyaml accepts.
fn scan(text: &str, additions: &[(usize, char)]) -> Result<Vec<(Range<usize>, ScalarStyle)>> {
    let mut scanner = Scanner::new();
    scanner.set_input(text.as_bytes());
    let (mut scalars, mut brackets) = (Vec::new(), 0usize);
    for token in scanner {
        let token = token.map_err(invalid)?;
        let span = token.start_mark.index as usize..token.end_mark.index as usize;
        let refuse = |problem: &str| {
            Err(invalid(format!("{problem} on line {}", token.start_mark.line + 1)))
        };
        match token.data {
            TokenData::FlowSequenceStart | TokenData::FlowMappingStart => brackets += 1,
            TokenData::FlowSequenceEnd | TokenData::FlowMappingEnd => {
                brackets = brackets.saturating_sub(1);
            }
            TokenData::VersionDirective { major, minor } if (major, minor) != (1, 1) => {
                return refuse("a version other than 1.1 is named");
            }
            TokenData::Tag { .. } if additions.binary_search(&(span.end, ' ')).is_ok() => {
                return refuse("a tag runs into a comma");
            }
            TokenData::Scalar { style, .. } => {
                let source = text.get(span.clone()).unwrap_or_default();
                if style == ScalarStyle::Plain && brackets > 0 && source.contains('?') {
                    return refuse("a ? inside brackets needs quotes");
                }
                if style == ScalarStyle::DoubleQuoted
                    && source.split("\\\\").any(|piece| piece.contains("\\/"))
                {
                    return refuse("a / must not be escaped");
                }
                scalars.push((span, style));
            }
            _ => {}
        }
        if brackets > MAX_DEPTH + 1 {
            return refuse(&format!("nesting passes the limit of {MAX_DEPTH} levels"));
        }
    }
    Ok(scalars)
}
