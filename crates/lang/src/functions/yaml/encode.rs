//! Writes YAML in the peers' exact layout: block collections, quoted strings folded at 80
//! columns, and literal blocks for text of several lines.

use plumb_value::{Kind, Value};

use crate::functions::error::Result;
use crate::functions::limits::check_bytes;

const FOLD_AFTER: usize = 80;
/// A longer key needs the `? key` form.
const MAX_SIMPLE_KEY: usize = 128;

pub(super) fn encode(value: &Value) -> Result<String> {
    let mut writer = Writer { out: String::new(), column: 0 };
    writer.node(value, Place::Root, 0)?;
    writer.start_line(0);
    // Nothing else would show where a bare word ends.
    if matches!(value.kind(), Kind::Null | Kind::Bool(_) | Kind::Number(_)) {
        writer.write("...\n");
    }
    Ok(writer.out)
}

/// What a node follows.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    /// `-`, `?` or the `:` of a `? key`. A collection starts on the same line.
    Indicator,
    /// `key:`. A collection starts on the next line.
    Key,
}

struct Writer {
    out: String,
    column: usize,
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

fn suits_a_block(text: &str) -> bool {
    let ends_a_line = |after_space: &str| after_space.starts_with(is_break);
    text.contains('\n')
        && text.chars().all(is_printable)
        && !text.ends_with(' ')
        && !text.split(' ').skip(1).any(ends_a_line)
}

impl Writer {
    fn put(&mut self, c: char) {
        self.out.push(c);
        self.column = if is_break(c) { 0 } else { self.column + 1 };
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|c| self.put(c));
    }

    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.put('\n');
        }
        (0..indent).for_each(|_| self.put(' '));
    }

    /// `holder` is the indentation of the collection that holds the value.
    fn node(&mut self, value: &Value, place: Place, holder: usize) -> Result<()> {
        check_bytes(self.out.len())?;
        let is_block = value.count().is_some_and(|count| count > 0);
        if place == Place::Indicator || (place == Place::Key && !is_block) {
            self.put(' ');
        }
        let indent = match (place, value.elements()) {
            (Place::Root, _) | (Place::Key, Some(_)) => holder,
            _ => holder + 2,
        };
        let starts_line = |index: usize| index > 0 || place == Place::Key;
        match value.kind() {
            Kind::Null | Kind::Unknown(_) => self.write("null"),
            Kind::Bool(value) => self.write(&value.to_string()),
            Kind::Number(number) => self.write(&number.to_string()),
            Kind::String(text) => self.string(text, holder + 2)?,
            Kind::List([]) | Kind::Set([]) | Kind::Tuple([]) => self.write("[]"),
            Kind::Map([]) | Kind::Object([]) => self.write("{}"),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                for (index, item) in items.iter().enumerate() {
                    if starts_line(index) {
                        self.start_line(indent);
                    }
                    self.put('-');
                    self.node(item, Place::Indicator, indent)?;
                }
            }
            Kind::Map(entries) | Kind::Object(entries) => {
                for (index, (key, item)) in entries.iter().enumerate() {
                    if starts_line(index) {
                        self.start_line(indent);
                    }
                    self.entry(key, item, indent)?;
                }
            }
        }
        Ok(())
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Result<()> {
        let simple = key.len() <= MAX_SIMPLE_KEY && !key.contains(is_break);
        if simple {
            self.quoted(key, None)?;
        } else {
            self.write("? ");
            self.string(key, indent + 2)?;
            self.start_line(indent);
        }
        self.put(':');
        self.node(value, if simple { Place::Key } else { Place::Indicator }, indent)
    }

    fn string(&mut self, text: &str, indent: usize) -> Result<()> {
        if !suits_a_block(text) {
            return self.quoted(text, Some(indent));
        }
        self.write(if text.starts_with(|c| c == ' ' || is_break(c)) { "|2" } else { "|" });
        self.write(match text.strip_suffix(is_break) {
            None => "-\n",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+\n",
            Some(_) => "\n",
        });
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.start_line(indent);
            }
            self.write(line);
            check_bytes(self.out.len())?;
        }
        Ok(())
    }

    /// `fold_to` is the indentation of further lines, if there may be any.
    fn quoted(&mut self, text: &str, fold_to: Option<usize>) -> Result<()> {
        // The peers escape the whole of a text that starts with a byte order mark.
        let escape_all = text.starts_with('\u{feff}');
        self.put('"');
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || matches!(c, '"' | '\\') {
                self.escape(c);
            } else if let Some(indent) = fold_to
                && c == ' '
                && self.column > FOLD_AFTER
                && (1..text.len() - 1).contains(&at)
                && !text[..at].ends_with(' ')
            {
                self.start_line(indent);
                if text[at + 1..].starts_with(' ') {
                    self.put('\\');
                }
                check_bytes(self.out.len())?;
            } else {
                self.put(c);
            }
        }
        self.put('"');
        Ok(())
    }

    fn escape(&mut self, c: char) {
        const ESCAPED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
        const LETTERS: &str = "0abtnvfre\"\\N_LP";
        let letter = ESCAPED.chars().zip(LETTERS.chars()).find(|(escaped, _)| *escaped == c);
        self.write(&match (letter, u32::from(c)) {
            (Some((_, letter)), _) => format!("\\{letter}"),
            (None, code @ ..=0xff) => format!("\\x{code:02X}"),
            (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
            (None, code) => format!("\\U{code:08X}"),
        });
    }
}
