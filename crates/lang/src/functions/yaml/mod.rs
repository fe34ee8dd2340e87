//! `yamlencode` and `yamldecode`.

mod decode;
mod dialect;
mod encode;

pub use decode::decode_yaml;
use plumb_value::{Type, Value};

use super::declare::{Function, any, function, string};

pub(super) fn declare() -> Vec<Function> {
    vec![
        function("yamldecode", [string("src")], Type::Dynamic, |args| decode_yaml(args.text(0)))
            .maybe_null()
            .reusable()
            .about("Reads a value from YAML text."),
        function("yamlencode", [any("value").or_null()], Type::String, |args| {
            match args.wholly_known() {
                true => encode::encode(&args[0]).map(Value::from),
                false => Ok(Value::unknown(Type::String)),
            }
        })
        .maybe_null()
        .reusable()
        .about("Writes a value as YAML text."),
    ]
}
