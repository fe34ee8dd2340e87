//! Source files and ranges of bytes inside them.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::Diagnostic;
use crate::token::{Kind, tokenize};

/// The largest file that is parsed. Offsets are 32 bits wide, and the tree is several times the text.
pub const MAX_FILE_BYTES: usize = 256 << 20;

pub(crate) const BOM: &str = "\u{feff}";

/// The text of one file, under the name that messages show.
pub struct Source {
    name: String,
    text: String,
    /// Where bytes that were not UTF-8 have been replaced.
    replaced: Vec<usize>,
    line_starts: OnceLock<Vec<usize>>,
    pub(crate) outline: OnceLock<crate::context::Outline>,
}

/// A place in a file. Lines and columns start at 1, and a column is one grapheme cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
    pub byte: usize,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Source::with_replaced(name.into(), text.into(), Vec::new())
    }

    fn with_replaced(name: String, text: String, replaced: Vec<usize>) -> Arc<Source> {
        let (line_starts, outline) = Default::default();
        Arc::new(Source { name, text, replaced, line_starts, outline })
    }

    /// Takes a file's bytes, or points at the first one that is not UTF-8. As in the peers, a comment
    /// may hold any bytes: see [`Source::check_exact`].
    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Arc<Source>, Diagnostic> {
        let bytes = match String::from_utf8(bytes) {
            Ok(text) => return Ok(Source::new(name, text)),
            Err(error) => error.into_bytes(),
        };
        let (mut text, mut replaced) = (String::new(), Vec::new());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            if !chunk.invalid().is_empty() {
                replaced.push(text.len());
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        let source = Source::with_replaced(name.into(), text, replaced);
        source.check_size()?;
        let tokens = if source.is_json() { Vec::new() } else { tokenize(&source.text) };
        let in_comment = |at: usize| {
            let holder = tokens.get(tokens.partition_point(|token| token.end() <= at));
            holder.is_some_and(|token| token.kind == Kind::Comment)
        };
        match source.replaced.iter().find(|at| !in_comment(**at)) {
            Some(at) => Err(source.not_utf8(*at)),
            None => Ok(source),
        }
    }

    /// Refuses a text that is not the file's bytes. What writes the text back must ask first.
    pub fn check_exact(self: &Arc<Source>) -> Result<(), Diagnostic> {
        self.replaced.first().map_or(Ok(()), |at| Err(self.not_utf8(*at)))
    }

    fn not_utf8(self: &Arc<Source>, at: usize) -> Diagnostic {
        let detail =
            format!("{} is not UTF-8 text. Save it again with the UTF-8 encoding.", self.name);
        Diagnostic::error("Invalid character encoding", detail).at(&Span::new(self, at..at + 1))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the name says that this is the JSON syntax.
    pub fn is_json(&self) -> bool {
        self.name.ends_with(".json")
    }

    /// The whole text, with its byte order mark if it has one.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn check_size(&self) -> Result<(), Diagnostic> {
        if self.text.len() <= MAX_FILE_BYTES {
            return Ok(());
        }
        let detail =
            format!("{} is larger than the limit of {} MiB.", self.name, MAX_FILE_BYTES >> 20);
        Err(Diagnostic::error("File too large", detail))
    }

    /// The offset of the first byte after any byte order mark.
    pub(crate) fn content_start(&self) -> usize {
        if self.text.starts_with(BOM) { BOM.len() } else { 0 }
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let later = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(self.content_start()).chain(later).collect()
        })
    }

    /// The number of the line that holds `byte`.
    pub fn line_of(&self, byte: usize) -> usize {
        self.line_starts().partition_point(|&start| start <= byte).max(1)
    }

    /// The bytes of a line, without its line ending.
    pub fn line_range(&self, line: usize) -> Range<usize> {
        let starts = self.line_starts();
        let start = starts.get(line.saturating_sub(1)).copied().unwrap_or(self.text.len());
        let end = starts.get(line.max(1)).copied().unwrap_or(self.text.len());
        start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len()
    }

    pub fn position(&self, byte: usize) -> Position {
        let line = self.line_of(byte);
        let before = self.text.get(self.line_range(line).start..byte).unwrap_or_default();
        Position { line, column: crate::text::columns(before) + 1, byte }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A range of bytes in a file. It keeps the file alive, so a diagnostic renders with no side table.
#[derive(Clone)]
pub struct Span {
    source: Arc<Source>,
    start: u32,
    end: u32,
}

impl Span {
    /// The range is widened to whole characters and cut to the file.
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Span {
        let limit = source.text.len().min(MAX_FILE_BYTES);
        let start = source.text.floor_char_boundary(range.start.min(limit));
        let end = source.text.ceil_char_boundary(range.end.min(limit)).max(start);
        Span { source: source.clone(), start: start as u32, end: end as u32 }
    }

    /// All of a text that is no file, such as a command-line argument.
    pub fn of_text(name: impl Into<String>, text: impl Into<String>) -> Span {
        Span::new(&Source::new(name, text), 0..usize::MAX)
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    /// The line on which the span starts.
    pub fn line(&self) -> usize {
        self.source.line_of(self.start as usize)
    }

    pub fn start(&self) -> Position {
        self.source.position(self.start as usize)
    }

    pub fn end(&self) -> Position {
        self.source.position(self.end as usize)
    }

    /// The smallest span that holds both; `self` if they are in different files.
    pub fn to(&self, other: &Span) -> Span {
        if !Arc::ptr_eq(&self.source, &other.source) {
            return self.clone();
        }
        Span {
            source: self.source.clone(),
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Span) -> bool {
        (self.start, self.end, self.file()) == (other.start, other.end, other.file())
    }
}

impl Eq for Span {}

impl std::hash::Hash for Span {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.start, self.end, self.file()).hash(state);
    }
}

/// `main.tf:3`
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}:{}", self.start().column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_graphemes_after_the_byte_order_mark() {
        let source = Source::new("a.tf", "\u{feff}ab\r\ne\u{301}x");
        assert_eq!(source.position(4), Position { line: 1, column: 2, byte: 4 });
        assert_eq!(source.position(10), Position { line: 2, column: 2, byte: 10 });
        assert_eq!(&source.text()[source.line_range(1)], "ab");
    }

    #[test]
    fn other_encodings_are_named_with_their_line() {
        let error = Source::from_bytes("a.tf", b"a = 1\nb = \"caf\xe9\"\n".to_vec()).unwrap_err();
        assert!(error.detail.contains("not UTF-8"));
        assert_eq!(error.span.unwrap().to_string(), "a.tf:2");
    }

    #[test]
    fn a_comment_may_hold_any_bytes_but_is_not_rewritten() {
        let read = |bytes: &[u8]| Source::from_bytes("a.tf", bytes.to_vec());
        assert!(crate::format(&read(b"# caf\xe9\na = 1 /* \xff */\n").unwrap()).is_ok());
        assert!(crate::format(&read(b"# caf\xe9\na=1\n").unwrap()).is_err());
        assert!(read(b"a = \"# caf\xe9\"\n").is_err());
        assert!(read(b"\xff\xfe#\0 \0").is_err());
    }
}
