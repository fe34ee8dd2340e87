//! The built-in provider's functions, which read and write the native syntax.

use plumb_syntax::{Diagnostics, Source, is_identifier, lay_out, parse_file, quote};
use plumb_value::{Kind, Name, Type, Value};

use super::args::Args;
use super::declare::{Function, any, function, string};
use super::error::{CallError, Result};
use super::limits::check_bytes;
use crate::eval_constant;

pub(super) fn declare() -> Vec<Function> {
    vec![
        function(
            "provider::terraform::decode_tfvars",
            [string("src")],
            Type::Dynamic,
            decode_tfvars,
        )
        .about("Reads the text of a .tfvars file as an object."),
        function("provider::terraform::encode_expr", [any("value")], Type::String, encode_expr)
            .about("Writes a value as an expression."),
        function("provider::terraform::encode_tfvars", [any("value")], Type::String, encode_tfvars)
            .about("Writes an object as the text of a .tfvars file."),
    ]
}

fn decode_tfvars(args: &Args) -> Result<Value> {
    let mut diagnostics = Diagnostics::new();
    let attributes = parse_file(&Source::new("<tfvars>", args.text(0)), &mut diagnostics)
        .just_attributes(&mut diagnostics);
    let values = attributes.into_iter().filter_map(|attribute| {
        Some((attribute.name, diagnostics.check(eval_constant(&attribute.expr))?))
    });
    let object = Value::object(values);
    diagnostics.into_result(object).map_err(|errors| {
        CallError::at(0, "it is not a valid variables file")
            .showing(errors.to_string().trim_end_matches(['.', '\n']))
    })
}

fn encode_expr(args: &Args) -> Result<Value> {
    if !args.wholly_known() {
        return Ok(Value::unknown(Type::String));
    }
    // The layout is that of an attribute's value.
    const HOLDER: &str = "v = ";
    let mut writer = Writer { out: HOLDER.into() };
    writer.value(&args[0]);
    Ok(writer.finish()?[HOLDER.len()..].trim_end().into())
}

fn encode_tfvars(args: &Args) -> Result<Value> {
    let entries = args[0].entries().ok_or_else(|| args.wrong_type(0, "a map or an object"))?;
    if !args.wholly_known() {
        return Ok(Value::unknown(Type::String));
    }
    if let Some((name, _)) = entries.iter().find(|(name, _)| !is_identifier(name)) {
        return Err(CallError::at(0, "a key cannot be a variable's name").quoting(name));
    }
    let mut writer = Writer::default();
    writer.entries(entries);
    writer.finish().map(Value::from)
}

/// Writes lines with no indentation or alignment, which the formatter then adds.
#[derive(Default)]
struct Writer {
    out: String,
}

impl Writer {
    fn finish(self) -> Result<String> {
        check_bytes(self.out.len())?;
        // As in the peers, a key `for` or an infinity gives text that does not parse.
        Ok(lay_out(&self.out))
    }

    fn value(&mut self, value: &Value) {
        match value.kind() {
            Kind::Null | Kind::Unknown(_) => self.out.push_str("null"),
            Kind::Bool(value) => self.out.push_str(&value.to_string()),
            Kind::Number(number) => self.out.push_str(&number.to_string()),
            Kind::String(text) => self.out.push_str(&quote(text)),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                self.out.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.out.push_str(if index == 0 { "" } else { ", " });
                    self.value(item);
                }
                self.out.push(']');
            }
            Kind::Map(entries) | Kind::Object(entries) => {
                self.out.push_str(if entries.is_empty() { "{" } else { "{\n" });
                self.entries(entries);
                self.out.push('}');
            }
        }
    }

    fn entries(&mut self, entries: &[(Name, Value)]) {
        for (name, value) in entries {
            if is_identifier(name) {
                self.out.push_str(name)
            } else {
                self.out.push_str(&quote(name))
            }
            self.out.push_str(" = ");
            self.value(value);
            self.out.push('\n');
        }
    }
}
