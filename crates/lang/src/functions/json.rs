//! `jsonencode` and `jsondecode`.
//!
//! The decoder is its own because the peers' is unusual: half a surrogate pair is accepted, and a
//! key may be repeated only with a value of the same type.

use std::collections::BTreeMap;

use plumb_value::{Kind, MAX_DEPTH, Number, Refinement, Type, Value, json};

use super::args::Args;
use super::declare::{Function, any, function, string};
use super::error::{CallError, Result};

pub(super) fn declare() -> Vec<Function> {
    vec![
        function("jsondecode", [string("str")], Type::Dynamic, jsondecode)
            .typed(json_type)
            .maybe_null()
            .reusable()
            .about("Reads a value from JSON text."),
        function("jsonencode", [any("val").or_null().or_unknown()], Type::String, jsonencode)
            .reusable()
            .about("Writes a value as JSON text."),
    ]
}

fn jsonencode(args: &Args) -> Result<Value> {
    let value = &args[0];
    if value.is_wholly_known() {
        return json::encode_plain(value)
            .map(Value::from)
            .map_err(|error| CallError::at(0, error.message));
    }
    let prefix = match value.ty() {
        _ if matches!(value.kind(), Kind::Unknown(known) if !known.not_null) => "",
        Type::String => "\"",
        ty if ty.is_mapping() => "{",
        ty if ty.is_sequence() => "[",
        _ => "",
    };
    Ok(Value::refined(Type::String, Refinement::starting_with(prefix)))
}

/// The first character of an unknown text may already tell its type.
fn json_type(args: &Args) -> Result<Type> {
    let Kind::Unknown(known) = args[0].kind() else { return Ok(Type::Dynamic) };
    match known.prefix.trim_start().chars().next() {
        None | Some('{' | '[' | 'n') => Ok(Type::Dynamic),
        Some('"') => Ok(Type::String),
        Some('t' | 'f') => Ok(Type::Bool),
        Some('-' | '.' | '0'..='9') => Ok(Type::Number),
        Some(_) => Err(CallError::at(0, "it does not begin as JSON does")),
    }
}

fn jsondecode(args: &Args) -> Result<Value> {
    let text = args.text(0);
    let mut reader = Reader { rest: text };
    // The peers read no further than a stray closing bracket.
    let value = reader.value(0).and_then(|value| {
        if matches!(reader.peek().chars().next(), None | Some(']' | '}')) {
            Ok(value)
        } else {
            Err("more follows the value")
        }
    });
    value.map_err(|problem| {
        let read = &text[..text.len() - reader.rest.len()];
        let (line, column) =
            (read.split('\n').count(), read.chars().rev().take_while(|c| *c != '\n').count() + 1);
        CallError::at(0, format!("at line {line}, column {column} of the JSON, {problem}"))
    })
}

struct Reader<'a> {
    rest: &'a str,
}

type Read<T> = Result<T, &'static str>;

impl<'a> Reader<'a> {
    /// Skips white space.
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
        self.rest
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek().strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Read<Value> {
        if depth > MAX_DEPTH {
            Err("it nests too deeply")
        } else if self.eat("\"") {
            self.string().map(Value::from)
        } else if self.eat("[") {
            let mut items = Vec::new();
            while self.has_more("]", items.is_empty())? {
                items.push(self.value(depth + 1)?);
            }
            Ok(Value::tuple(items))
        } else if self.eat("{") {
            self.object(depth)
        } else if self.eat("null") {
            Ok(Value::NULL)
        } else if self.eat("true") {
            Ok(true.into())
        } else if self.eat("false") {
            Ok(false.into())
        } else {
            self.number()
        }
    }

    fn has_more(&mut self, end: &str, first: bool) -> Read<bool> {
        if self.eat(end) {
            return Ok(false);
        }
        (first || self.eat(",")).then_some(true).ok_or("a comma or a closing bracket is missing")
    }

    fn object(&mut self, depth: usize) -> Read<Value> {
        let mut attrs = BTreeMap::<String, Value>::new();
        while self.has_more("}", attrs.is_empty())? {
            self.eat("\"").then_some(()).ok_or("a key in double quotes is missing")?;
            let key = self.string()?;
            self.eat(":").then_some(()).ok_or("a colon is missing")?;
            let value = self.value(depth + 1)?;
            if attrs.insert(key, value.clone()).is_some_and(|earlier| earlier.ty() != value.ty()) {
                return Err("a key is repeated with a value of another type");
            }
        }
        Ok(Value::object(attrs))
    }

    fn number(&mut self) -> Read<Value> {
        let length = self
            .rest
            .bytes()
            .take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte))
            .count();
        let (text, rest) = self.rest.split_at(length);
        text.parse::<serde_json::Number>().map_err(|_| "a value is missing or malformed")?;
        let number = Number::parse(text).map_err(|_| "a number is out of range")?;
        self.rest = rest;
        Ok(number.into())
    }

    /// Reads what follows an opening quote.
    fn string(&mut self) -> Read<String> {
        let mut text = String::new();
        loop {
            let plain;
            let end = self
                .rest
                .find(|c| matches!(c, '"' | '\\' | ..' '))
                .ok_or("a string is not closed")?;
            (plain, self.rest) = self.rest.split_at(end);
            text.push_str(plain);
            match self.rest.as_bytes() {
                [b'"', ..] => {
                    self.rest = &self.rest[1..];
                    return Ok(text);
                }
                [b'\\', b'u', ..] => {
                    let units: Vec<u16> = std::iter::from_fn(|| self.code_unit()).collect();
                    if units.is_empty() {
                        return Err("\\u lacks its four hexadecimal digits");
                    }
                    text.push_str(&String::from_utf16_lossy(&units));
                }
                [b'\\', letter, ..] => {
                    let known = b"\"\\/bfnrt"
                        .iter()
                        .position(|known| known == letter)
                        .ok_or("an escape is unknown")?;
                    text.push(b"\"\\/\x08\x0c\n\r\t"[known].into());
                    self.rest = &self.rest[2..];
                }
                _ => return Err("a string is not closed, or holds a control character"),
            }
        }
    }

    fn code_unit(&mut self) -> Option<u16> {
        let (digits, rest) = self.rest.strip_prefix("\\u")?.split_at_checked(4)?;
        let unit = u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        self.rest = rest;
        Some(unit)
    }
}
