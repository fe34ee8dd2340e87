//! Quoted strings and heredocs.

use plumb_syntax::quote;

use super::{Code, Want, Writer};
use crate::facts::Kind;
use crate::legacy::{Heredoc, Part, Text, parse_template};

impl Writer<'_> {
    pub(super) fn string(&mut self, text: &Text) -> Code {
        let parts = if self.raw {
            Ok(vec![Part::Text(text.value.clone())])
        } else {
            parse_template(&text.value)
        };
        let parts = parts.unwrap_or_else(|fault| {
            self.errors.error(&text.span, "Not valid in Terraform 0.11", fault.to_string());
            Vec::new()
        });
        let fits = |heredoc: &&Heredoc| {
            text.value.ends_with('\n')
                && !text.value.lines().any(|line| line.trim() == heredoc.marker)
                && !text.value.contains('\r')
        };
        match text.heredoc.as_ref().filter(fits) {
            Some(heredoc) => {
                let body =
                    self.template(&parts, |text| text.replace("${", "$${").replace("%{", "%%{"));
                Code::new(heredoc_text(heredoc, &body), Kind::Text)
            }
            None => self.quoted(&parts),
        }
    }

    pub(super) fn quoted(&mut self, parts: &[Part]) -> Code {
        if let [Part::Term(only)] = parts {
            let code = self.term(only);
            return Code {
                kind: if code.flag.is_some() { code.kind } else { code.kind.stored() },
                ..code
            };
        }
        let inside = self.template(parts, |text| {
            let quoted = quote(text);
            quoted[1..quoted.len() - 1].to_owned()
        });
        Code::new(format!("\"{inside}\""), Kind::Text)
    }

    fn template(&mut self, parts: &[Part], escape: impl Fn(&str) -> String) -> String {
        let mut written = String::new();
        for part in parts {
            match part {
                Part::Text(text) => written += &escape(text),
                Part::Term(term) => {
                    // A dollar sign just before `${` would escape it.
                    let dollars = written.split_off(written.trim_end_matches('$').len());
                    if !dollars.is_empty() {
                        written += &format!("${{\"{dollars}\"}}");
                    }
                    let outer = std::mem::replace(&mut self.in_template, true);
                    written += &format!("${{{}}}", self.term_as(term, Want::Text).text);
                    self.in_template = outer;
                }
            }
        }
        written
    }
}

/// `<<-` now removes the smallest indentation, so it is kept only where that is the old margin.
fn heredoc_text(Heredoc { marker, margin }: &Heredoc, body: &str) -> String {
    let marker =
        if plumb_syntax::is_identifier(marker) { marker.clone() } else { format!("_{marker}") };
    if margin.is_empty()
        || body.lines().all(|line| line.is_empty() || line.starts_with(char::is_whitespace))
    {
        return format!("<<{marker}\n{body}{marker}");
    }
    let indent = |line: &str| {
        if line.trim().is_empty() { line.to_owned() } else { format!("{margin}{line}") }
    };
    format!(
        "<<-{marker}\n{}{margin}{marker}",
        body.split_inclusive('\n').map(indent).collect::<String>()
    )
}
