//! Values and types as JSON. Marks are ignored; an unknown or an infinity cannot be written.
//!
//! The *typed* form is that of state files: it is read and written by a type, and where the type
//! has `Dynamic` the value is wrapped as `{"value": ..., "type": ...}`. The *plain* form is that of
//! `jsonencode`: arrays read as tuples and objects as objects.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::convert::convert;
use crate::error::Error;
use crate::number::Number;
use crate::path::Step;
use crate::text::Name;
use crate::types::Type;
use crate::value::{Kind, Value};

/// A type takes two levels of JSON for each of its own.
const MAX_JSON_DEPTH: usize = 2 * crate::MAX_DEPTH;

/// The typed form, compact and escaped as the peers write it. The value is converted if need be.
pub fn encode(value: &Value, ty: &Type) -> Result<String, Error> {
    let mut text = String::new();
    match value.ty().conforms_to(ty) {
        true => write(value, Some(ty), &mut text)?,
        false => write(&convert(value, ty)?, Some(ty), &mut text)?,
    }
    Ok(text)
}

/// The plain form, compact and escaped as the peers write it.
pub fn encode_plain(value: &Value) -> Result<String, Error> {
    let mut text = String::new();
    write(value, None, &mut text)?;
    Ok(text)
}

/// The plain form, as a tree.
pub fn to_plain(value: &Value) -> Result<Json, Error> {
    let parts = value.children().map(|(step, part)| to_plain(part).map_err(|e| e.within(step)));
    Ok(match value.kind() {
        Kind::Null => Json::Null,
        Kind::Bool(value) => Json::Bool(value),
        Kind::String(text) => Json::String(text.to_owned()),
        Kind::Number(_) | Kind::Unknown(_) => parse(&encode_plain(value)?)?,
        Kind::List(_) | Kind::Set(_) | Kind::Tuple(_) => {
            Json::Array(parts.collect::<Result<_, _>>()?)
        }
        Kind::Map(entries) | Kind::Object(entries) => {
            let pairs =
                entries.iter().zip(parts).map(|((key, _), part)| Ok((key.to_string(), part?)));
            Json::Object(pairs.collect::<Result<_, Error>>()?)
        }
    })
}

fn write(value: &Value, ty: Option<&Type>, out: &mut String) -> Result<(), Error> {
    if ty.is_some_and(Type::is_dynamic) && !value.ty().is_dynamic() {
        out.push_str("{\"value\":");
        write(value, Some(value.ty()), out)?;
        let _ = write!(out, ",\"type\":{}}}", type_to_json(value.ty()));
        return Ok(());
    }
    match value.kind() {
        Kind::Null => out.push_str("null"),
        Kind::Unknown(_) => return Err(Error::new("an unknown value cannot be written as JSON")),
        Kind::Bool(value) => out.push_str(if value { "true" } else { "false" }),
        Kind::Number(number) if number.is_infinite() => {
            return Err(Error::new("infinity cannot be written as JSON"));
        }
        Kind::Number(number) => out.push_str(&number.to_string()),
        Kind::String(text) => write_string(text, out),
        _ => {
            let keyed = value.entries().is_some();
            out.push(if keyed { '{' } else { '[' });
            for (position, (step, part)) in value.children().enumerate() {
                out.extend((position > 0).then_some(','));
                if let Step::Attr(key) | Step::Key(key) = &step {
                    write_string(key, out);
                    out.push(':');
                }
                let ty = ty.filter(|ty| ty.has_dynamic()).and_then(|ty| ty.child(&step));
                write(part, ty, out).map_err(|error| error.within(step))?;
            }
            out.push(if keyed { '}' } else { ']' });
        }
    }
    Ok(())
}

/// A JSON string with Go's escapes, which include `<`, `>` and `&`.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    write_string(text, &mut quoted);
    quoted
}

fn write_string(mut text: &str, out: &mut String) {
    // 0xE2 starts the line and paragraph separators, among other characters.
    let is_doubtful = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\' | b'<' | b'>' | b'&' | 0xe2);
    out.reserve(text.len() + 2);
    out.push('"');
    loop {
        // With no early exit inside a block, the compiler tests all its bytes at once.
        let (blocks, _) = text.as_bytes().as_chunks::<32>();
        let is_plain = |block: &&[u8; 32]| !block.iter().fold(false, |any, b| any | is_doubtful(b));
        let skipped = 32 * blocks.iter().take_while(is_plain).count();
        let found = text.as_bytes()[skipped..].iter().position(is_doubtful);
        let (plain, rest) = text.split_at(found.map_or(text.len(), |at| skipped + at));
        out.push_str(plain);
        let mut characters = rest.chars();
        match characters.next() {
            None => return out.push('"'),
            Some('"') => out.push_str("\\\""),
            Some('\\') => out.push_str("\\\\"),
            Some('\n') => out.push_str("\\n"),
            Some('\r') => out.push_str("\\r"),
            Some('\t') => out.push_str("\\t"),
            Some('\x08') => out.push_str("\\b"),
            Some('\x0c') => out.push_str("\\f"),
            Some(character @ ('\0'..='\x7f' | '\u{2028}' | '\u{2029}')) => {
                let _ = write!(out, "\\u{:04x}", u32::from(character));
            }
            Some(character) => out.push(character),
        }
        text = characters.as_str();
    }
}

fn parse(text: &str) -> Result<Json, Error> {
    parse_within(text, MAX_JSON_DEPTH).map_err(|error| Error::new(format!("invalid JSON: {error}")))
}

/// `serde_json` stops at 128 levels, which is less than plumb writes. Raw values have no such
/// limit, so outer levels are split off until the rest is shallow enough.
fn parse_within(text: &str, levels: usize) -> serde_json::Result<Json> {
    let inner = |part: &RawValue| parse_within(part.get(), levels - 1);
    match (serde_json::from_str(text), text.trim_start().bytes().next()) {
        (Err(_), Some(b'[')) if levels > 0 => {
            serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(inner).collect()
        }
        (Err(_), Some(b'{')) if levels > 0 => {
            let entries = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)?;
            entries.into_iter().map(|(key, part)| Ok((key, inner(part)?))).collect()
        }
        (parsed, _) => parsed,
    }
}

/// Reads the typed form. An attribute that is absent is null; one that the type lacks is an error.
pub fn decode(text: &str, ty: &Type) -> Result<Value, Error> {
    from_json(&parse(text)?, ty)
}

pub fn decode_plain(text: &str) -> Result<Value, Error> {
    from_plain(&parse(text)?)
}

/// As [`decode_plain`], from a tree.
pub fn from_plain(json: &Json) -> Result<Value, Error> {
    Ok(match json {
        Json::Null => Value::NULL,
        Json::Bool(value) => Value::bool(*value),
        Json::Number(number) => Value::number(
            Number::parse(number.as_str())
                .map_err(|e| Error::new(format!("invalid number: {e}")))?,
        ),
        Json::String(text) => Value::string(text.as_str()),
        Json::Array(items) => Value::tuple(read_items(items, |_, item| from_plain(item))?),
        Json::Object(entries) => Value::object(read_entries(entries, from_plain)?),
    })
}

/// As [`decode`], from a tree.
pub fn from_json(json: &Json, ty: &Type) -> Result<Value, Error> {
    match (json, ty) {
        (Json::Null, _) => Ok(Value::null(ty.clone())),
        (_, Type::Dynamic) => match (json.get("value"), json.get("type")) {
            (Some(value), Some(ty)) => from_json(value, &type_from_json(ty)?),
            _ => {
                Err(Error::new("a value of any type must be an object with \"value\" and \"type\""))
            }
        },
        (Json::Number(number), Type::String) => Ok(Value::string(number.as_str())),
        (Json::Bool(_) | Json::Number(_) | Json::String(_), _) => convert(&from_plain(json)?, ty),
        (Json::Array(items), Type::List(element) | Type::Set(element)) => {
            Value::decoded_sequence(ty, read_items(items, |_, item| from_json(item, element))?)
        }
        (Json::Array(items), Type::Tuple(tuple)) if items.len() == tuple.len() => {
            Ok(Value::tuple(read_items(items, |index, item| from_json(item, &tuple[index]))?))
        }
        (Json::Object(entries), Type::Map(element)) => {
            Value::decoded_map(ty, read_entries(entries, |item| from_json(item, element))?)
        }
        (Json::Object(entries), Type::Object(object)) => {
            if let Some(extra) = entries.keys().find(|name| object.get(name).is_none()) {
                return Err(Error::new(format!("the attribute {extra:?} is not expected")));
            }
            let attrs = object.iter().map(|(name, ty)| {
                let attr = from_json(entries.get(&**name).unwrap_or(&Json::Null), ty);
                Ok((name.clone(), attr.map_err(|error| error.within(Step::Attr(name.clone())))?))
            });
            Ok(Value::decoded_object(ty, attrs.collect::<Result<_, Error>>()?))
        }
        (Json::Array(items), _) => Err(Error::new(format!(
            "{} is required, not an array of length {}",
            ty.with_article(),
            items.len()
        ))),
        (Json::Object(_), _) => {
            Err(Error::new(format!("{} is required, not an object", ty.with_article())))
        }
    }
}

fn read_items(
    items: &[Json],
    read: impl Fn(usize, &Json) -> Result<Value, Error>,
) -> Result<Vec<Value>, Error> {
    let items = items.iter().enumerate();
    items.map(|(i, item)| read(i, item).map_err(|error| error.within(Step::Index(i)))).collect()
}

fn read_entries(
    entries: &serde_json::Map<String, Json>,
    read: impl Fn(&Json) -> Result<Value, Error>,
) -> Result<Vec<(Name, Value)>, Error> {
    let entry = |(key, item): (&String, &Json)| match read(item) {
        Ok(value) => Ok((key.as_str().into(), value)),
        Err(error) => Err(error.within(Step::Key(key.as_str().into()))),
    };
    entries.iter().map(entry).collect()
}

/// A type as state files and provider schemas write it: `["list", "string"]`. Defaults are left out.
pub fn type_to_json(ty: &Type) -> Json {
    let pair = |kind: &str, detail: Json| vec![Json::from(kind), detail];
    Json::Array(match ty {
        Type::Dynamic => return json!("dynamic"),
        Type::Bool | Type::Number | Type::String => return Json::String(ty.to_string()),
        Type::List(element) => pair("list", type_to_json(element)),
        Type::Set(element) => pair("set", type_to_json(element)),
        Type::Map(element) => pair("map", type_to_json(element)),
        Type::Tuple(tuple) => pair("tuple", tuple.iter().map(type_to_json).collect()),
        Type::Object(object) => {
            let attrs = object.iter().map(|(name, ty)| (name.to_string(), type_to_json(ty)));
            let optional: Vec<Json> = object.optional().map(|(name, _)| json!(**name)).collect();
            let mut parts = pair("object", attrs.collect());
            parts.extend((!optional.is_empty()).then_some(Json::Array(optional)));
            parts
        }
    })
}

/// Reads a type from JSON text.
pub fn decode_type(text: &[u8]) -> Result<Type, Error> {
    type_from_json(&parse(&String::from_utf8_lossy(text))?)
}

pub fn type_from_json(json: &Json) -> Result<Type, Error> {
    let invalid =
        || Error::new("invalid type: it must be like \"string\" or [\"list\", \"string\"]");
    let (kind, details) = match json {
        Json::Array(parts) => parts.split_first().ok_or_else(invalid)?,
        _ => (json, &[][..]),
    };
    Ok(match (kind.as_str().ok_or_else(invalid)?, details) {
        ("dynamic", []) => Type::Dynamic,
        ("bool", []) => Type::Bool,
        ("number", []) => Type::Number,
        ("string", []) => Type::String,
        ("list", [element]) => Type::list(type_from_json(element)?),
        ("set", [element]) => Type::set(type_from_json(element)?),
        ("map", [element]) => Type::map(type_from_json(element)?),
        ("tuple", [Json::Null]) => Type::tuple([]),
        ("tuple", [Json::Array(elements)]) => {
            Type::tuple(elements.iter().map(type_from_json).collect::<Result<Vec<_>, _>>()?)
        }
        ("object", [Json::Null]) => Type::empty_object(),
        ("object", [Json::Object(attrs), optional @ ..]) => {
            let attrs = attrs.iter().map(|(name, ty)| Ok((name.as_str(), type_from_json(ty)?)));
            let names = optional.iter().filter_map(Json::as_array).flatten();
            let names = names.map(|name| Ok((name.as_str().ok_or_else(invalid)?.into(), None)));
            Type::object_with_optional(
                attrs.collect::<Result<Vec<_>, Error>>()?,
                names.collect::<Result<Vec<_>, Error>>()?,
            )
        }
        _ => return Err(invalid()),
    })
}
