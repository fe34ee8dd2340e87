//! The canonical layout of the native syntax, equal to the peers' `fmt`.

mod idioms;
mod layout;
mod spacing;

use std::sync::Arc;

pub use layout::lay_out;

use crate::token::{self, Kind};
use crate::{Attribute, Diagnostics, Source};

/// Given the kinds of the blocks around an attribute, outermost first, may give the text of its value.
pub type Respell = fn(&[&str], &Attribute) -> Option<String>;

/// Formats a file of the native syntax, unless it has errors.
pub fn format(source: &Arc<Source>) -> Result<String, Diagnostics> {
    format_with(source, |_, _| None)
}

/// As [`format`], for a language that has spellings of its own.
pub fn format_with(source: &Arc<Source>, respell: Respell) -> Result<String, Diagnostics> {
    source.check_size()?;
    let mut diagnostics = Diagnostics::new();
    let body = crate::native::file(source, &mut diagnostics);
    diagnostics.into_result(())?;
    let formatted = lay_out(&idioms::modernize(&body, respell).apply(source.text()));
    if formatted != source.text() {
        source.check_exact()?;
    }
    Ok(formatted)
}

/// A token as the formatter sees it: a line comment holds its line ending.
#[derive(Clone, Copy)]
struct Word<'a> {
    kind: Kind,
    text: &'a str,
    start: usize,
}

impl Word<'_> {
    fn ends_line(&self) -> bool {
        self.kind == Kind::Newline || (self.kind == Kind::Comment && self.text.ends_with('\n'))
    }

    /// Quotes and heredocs do not indent what they hold.
    fn nesting(&self) -> isize {
        match self.kind {
            Kind::OpenQuote | Kind::CloseQuote | Kind::OpenHeredoc | Kind::CloseHeredoc => 0,
            kind => kind.nesting(),
        }
    }
}

fn words(text: &str) -> Vec<Word<'_>> {
    let mut words: Vec<Word> = Vec::new();
    for token in token::tokenize(text) {
        match (words.last_mut(), token.kind) {
            (_, Kind::End) => {}
            (Some(last), Kind::Newline)
                if last.kind == Kind::Comment
                    && !last.ends_line()
                    && !last.text.starts_with("/*") =>
            {
                last.text = &text[last.start..token.end()];
            }
            (_, kind) => {
                words.push(Word { kind, text: &text[token.range()], start: token.start() })
            }
        }
    }
    words
}
