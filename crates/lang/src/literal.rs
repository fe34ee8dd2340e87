//! Values as text for people: as a configuration would write them, or in a few words.

use plumb_syntax::{object_key, quote};
use plumb_value::{Kind, Value};

/// A description quotes a value only if that takes no more bytes than this.
const MAX_QUOTED: usize = 120;

/// The value in the native syntax, on one line. Secrets and unknowns appear as words in parentheses.
pub fn literal(value: &Value) -> String {
    let mut text = String::new();
    write(value, None, &mut text);
    text
}

/// As [`literal`], with each element on a line of its own.
pub fn literal_multiline(value: &Value) -> String {
    let mut text = String::new();
    write(value, Some(0), &mut text);
    text
}

fn write(value: &Value, indent: Option<usize>, out: &mut String) {
    let (open, close) = match value.kind() {
        _ if value.is_sensitive() => return out.push_str("(sensitive value)"),
        _ if value.is_ephemeral() => return out.push_str("(ephemeral value)"),
        Kind::Null => return out.push_str("null"),
        Kind::Unknown(_) => return out.push_str("(known after apply)"),
        Kind::Bool(flag) => return out.push_str(&flag.to_string()),
        Kind::Number(number) => return out.push_str(&number.to_string()),
        Kind::String(text) => return out.push_str(&quote(text)),
        Kind::List(_) | Kind::Set(_) | Kind::Tuple(_) => ('[', ']'),
        Kind::Map(_) | Kind::Object(_) => ('{', '}'),
    };
    let keys: Vec<String> =
        value.entries().unwrap_or_default().iter().map(|(name, _)| object_key(name)).collect();
    let width = indent.and(keys.iter().map(|key| key.chars().count()).max()).unwrap_or(0);
    let gap = |indent: Option<usize>, first_or_last: bool| match indent {
        Some(indent) => format!("\n{}", "  ".repeat(indent)),
        None if first_or_last && keys.is_empty() => String::new(),
        None => " ".to_owned(),
    };
    let inner = indent.map(|indent| indent + 1);
    out.push(open);
    for (position, part) in value.parts().enumerate() {
        let last = Some(position + 1) == value.count();
        out.push_str(&gap(inner, position == 0));
        if let Some(key) = keys.get(position) {
            out.push_str(&format!(
                "{key}{} = ",
                " ".repeat(width.saturating_sub(key.chars().count()))
            ));
        }
        write(part, inner, out);
        out.extend((if indent.is_some() { keys.is_empty() } else { !last }).then_some(','));
        out.extend(last.then(|| gap(indent, true)));
    }
    out.push(close);
}

/// What to say after a reference's name beside an error: `is "a"`, `is a tuple with 40 elements`.
pub fn describe(value: &Value) -> String {
    let ty = || value.ty().with_article();
    let counted =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    match (value.kind(), value.count()) {
        _ if value.is_sensitive() => "has a sensitive value".to_owned(),
        _ if value.is_ephemeral() => "has an ephemeral value".to_owned(),
        (Kind::Unknown(_), _) => format!("is {}, known only after apply", ty()),
        (Kind::String(text), _) if text.len() > MAX_QUOTED => {
            format!("is {}...", quote(&text[..text.floor_char_boundary(MAX_QUOTED)]))
        }
        (_, None) => format!("is {}", literal(value)),
        (kind, Some(count)) => {
            let short = (value.size() <= 4 * MAX_QUOTED)
                .then(|| literal(value))
                .filter(|text| text.len() <= MAX_QUOTED);
            let noun = if matches!(kind, Kind::Object(_)) { "attribute" } else { "element" };
            match short {
                Some(text) => format!("is {}: {text}", ty()),
                None => format!("is {} with {}", ty(), counted(count, noun)),
            }
        }
    }
}
