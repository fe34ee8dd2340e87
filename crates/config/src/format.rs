//! Formatting a configuration: the layout of its syntax, and today's spelling of a variable's type.

use std::sync::Arc;

use plumb_syntax::{Attribute, Diagnostics, Source, format_with};

/// What `fmt` writes for a file of the native syntax, unless it has errors.
pub fn format(source: &Arc<Source>) -> Result<String, Diagnostics> {
    format_with(source, full_type)
}

fn full_type(around: &[&str], attribute: &Attribute) -> Option<String> {
    let full = match attribute.expr.span().text() {
        _ if around != ["variable"] || &*attribute.name != "type" => return None,
        "list" => "list(any)",
        "map" => "map(any)",
        "set" => "set(any)",
        "\"string\"" => "string",
        // Terraform 0.11 had only strings to put in them.
        "\"list\"" => "list(string)",
        "\"map\"" => "map(string)",
        written => written,
    };
    Some(full.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_type_of_a_variable_is_written_in_full() {
        let file = |ty: &str| {
            format!(
                "variable \"a\" {{\n  type = {ty}\n  nested {{ type = map }}\n}}\nb {{ type = map }}\n"
            )
        };
        for (old, new) in [
            ("map", "map(any)"),
            ("\"list\"", "list(string)"),
            ("\"string\"", "string"),
            ("\"${string}\"", "\"${string}\""),
        ] {
            assert_eq!(format(&Source::new("a.tf", file(old))).unwrap(), file(new));
        }
    }
}
