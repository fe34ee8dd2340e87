//! Function calls.

use plumb_syntax::object_key;

use super::expression::as_text;
use super::{Code, Want, Writer};
use crate::facts::Kind;
use crate::legacy::{Part, Term};

/// Each has a twin that reads the file itself, as `file` now refuses what is not UTF-8.
const OF_FILES: [&str; 7] =
    ["md5", "sha1", "sha256", "sha512", "base64sha256", "base64sha512", "base64encode"];

impl Writer<'_> {
    pub(super) fn call(&mut self, name: &str, terms: &[Term], multiline: bool) -> Code {
        if let [Term::Call { name: inner, args, .. }] = terms
            && inner == "file"
            && OF_FILES.contains(&name)
        {
            return self.call(&format!("file{}", name.trim_end_matches("encode")), args, false);
        }
        let reads_file = name.starts_with("file");
        let outer = self.in_file_path;
        self.in_file_path |= reads_file;
        let args: Vec<Code> = terms.iter().map(|term| self.call_argument(name, term)).collect();
        self.in_file_path = outer;

        let texts = || args.iter().map(|arg| arg.text.clone());
        match name {
            "list" => Code::new(enclosed("[", texts(), "]", multiline), Kind::List),
            "map" if args.len().is_multiple_of(2) => {
                let entry = |(terms, codes): (&[Term], &[Code])| {
                    format!("{} = {}", key(&terms[0], &codes[0]), codes[1].text)
                };
                Code::new(
                    enclosed("{", terms.chunks(2).zip(args.chunks(2)).map(entry), "}", multiline),
                    Kind::Map,
                )
            }
            _ => {
                if name == "base64gzip" {
                    self.note("The same text may now compress to other bytes. Check the plan for this argument.");
                }
                Code::new(enclosed(&format!("{name}("), texts(), ")", multiline), result(name))
            }
        }
    }

    fn call_argument(&mut self, function: &str, term: &Term) -> Code {
        let code = self.term_as(term, Want::Text);
        match (function, code.kind) {
            ("length" | "contains" | "sort", Kind::Set) => code,
            (_, Kind::Set) => self.in_order(code),
            // These now see a difference between 1 and "1".
            ("jsonencode" | "contains" | "index", Kind::Scalar | Kind::Integer | Kind::Bool) => {
                as_text(code)
            }
            _ => code,
        }
    }

    pub(super) fn in_order(&mut self, set: Code) -> Code {
        self.note(format!("{} is a set, whose order may not be what it was in 0.11.", set.text));
        set.inside("tolist", Kind::List)
    }
}

fn key(term: &Term, code: &Code) -> String {
    match term {
        Term::String(parts) => match parts.as_slice() {
            [Part::Text(text)] => object_key(text),
            [Part::Term(_)] => format!("({})", code.text),
            _ => code.text.clone(),
        },
        _ => format!("({})", code.text),
    }
}

fn enclosed(
    open: &str,
    items: impl Iterator<Item = String>,
    close: &str,
    multiline: bool,
) -> String {
    let items: Vec<String> = items.collect();
    match multiline && items.len() > 1 {
        true => format!("{open}\n{},\n{close}", items.join(",\n")),
        false => format!("{open}{}{close}", items.join(", ")),
    }
}

/// What each function of 0.11 gave.
fn result(function: &str) -> Kind {
    match function {
        "ceil" | "floor" | "index" | "length" | "signum" => Kind::Integer,
        "abs" | "log" | "max" | "min" | "pow" => Kind::Float,
        "contains" => Kind::Bool,
        "coalesce" | "element" | "lookup" => Kind::Scalar,
        "merge" | "transpose" | "zipmap" => Kind::Map,
        "chunklist" | "coalescelist" | "compact" | "concat" | "distinct" | "flatten"
        | "formatlist" | "keys" | "matchkeys" | "slice" | "sort" | "split" | "values" => Kind::List,
        _ => Kind::Text,
    }
}
