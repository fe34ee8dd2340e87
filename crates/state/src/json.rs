//! JSON text that is carried without being parsed, which is what keeps large states fast.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Keys that plumb does not know, kept so that nothing a newer peer wrote is lost.
pub type Extra = BTreeMap<String, Json>;

/// One JSON value without white space. Equality ignores key order and the choice of escapes.
#[derive(Clone, Debug)]
pub struct Json(Arc<str>);

impl Json {
    /// Takes valid JSON text.
    pub fn new(text: &str) -> Self {
        Self::with_scratch(text, &mut String::new())
    }

    /// `scratch` spares a reader of many values an allocation for each.
    pub(crate) fn with_scratch(text: &str, scratch: &mut String) -> Self {
        let bytes = text.as_bytes();
        scratch.clear();
        let (mut kept, mut at) = (0, 0);
        while let Some(&byte) = bytes.get(at) {
            if byte == b'"' {
                at = string_end(bytes, at);
            } else if byte <= b' ' {
                scratch.push_str(&text[kept..at]);
                at = space_end(bytes, at);
                kept = at;
            } else {
                at += 1;
            }
        }
        if kept == 0 {
            return Self(text.into());
        }
        scratch.push_str(&text[kept..]);
        Self(scratch.as_str().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        let parse = |json: &Self| serde_json::from_str::<serde_json::Value>(&json.0).ok();
        self.0 == other.0 || parse(self).is_some_and(|value| Some(value) == parse(other))
    }
}

/// Lays out JSON text that has no white space as the peers do: two spaces a level.
#[derive(Default)]
pub(crate) struct Indenter {
    depth: usize,
}

impl Indenter {
    /// Appends the next piece of the text, which must end after a whole value.
    pub fn push(&mut self, compact: &[u8], out: &mut Vec<u8>) {
        let (mut kept, mut at) = (0, 0);
        while let Some(&byte) = compact.get(at) {
            let breaks_at = match byte {
                b'"' => {
                    at = string_end(compact, at);
                    continue;
                }
                b'{' | b'[' if matches!(compact.get(at + 1), Some(b'}' | b']')) => {
                    at += 2;
                    continue;
                }
                b'{' | b'[' => {
                    self.depth += 1;
                    at + 1
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    at
                }
                b',' | b':' => at + 1,
                _ => {
                    at += 1;
                    continue;
                }
            };
            out.extend_from_slice(&compact[kept..breaks_at]);
            if byte == b':' {
                out.push(b' ');
            } else {
                out.push(b'\n');
                out.resize(out.len() + 2 * self.depth.min(MAX_INDENT_LEVELS), b' ');
            }
            (kept, at) = (breaks_at, at + 1);
        }
        out.extend_from_slice(&compact[kept..]);
    }
}

/// Without a bound, the white space would grow with the square of a value's depth.
const MAX_INDENT_LEVELS: usize = 100;

/// The position after the white space that starts at `start`.
fn space_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while bytes.get(at..at + 4) == Some(b"    ") {
        at += 4;
    }
    while bytes.get(at).is_some_and(|&byte| byte <= b' ') {
        at += 1;
    }
    at
}

/// The position after the string that opens at `start`.
fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_goes_only_outside_strings() {
        let json = Json::new(" {\r\n \"a b\" : [ 1 , \"\\\" \\\\\" , \"é \" ] }\n");
        assert_eq!(json.as_str(), r#"{"a b":[1,"\" \\","é "]}"#);
    }

    #[test]
    fn equality_ignores_escapes_and_key_order() {
        assert_eq!(Json::new(r#"{"a":"\u003c","b":1}"#), Json::new(r#"{"b":1,"a":"<"}"#));
        assert_ne!(Json::new("[12345678901234567890123]"), Json::new("[12345678901234567890124]"));
    }

    #[test]
    fn indenting_keeps_empty_collections_and_strings_whole() {
        let (mut indenter, mut text) = (Indenter::default(), Vec::new());
        for piece in [r#"{"a":[]"#, r#","b":[{}"#, r#","x,:{"]}"#] {
            indenter.push(piece.as_bytes(), &mut text);
        }
        assert_eq!(text, b"{\n  \"a\": [],\n  \"b\": [\n    {},\n    \"x,:{\"\n  ]\n}");
    }
}
