//! The expressions inside `${ }`.

use super::structure::MAX_DEPTH;

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Term(Term),
}

#[derive(Clone, Debug)]
pub(crate) enum Term {
    Bool(bool),
    Number(String),
    String(Vec<Part>),
    /// One word, dots and stars included: `aws_instance.a.*.id`.
    Reference(String),
    Index(String, Box<Term>),
    Call {
        name: String,
        args: Vec<Term>,
        multiline: bool,
    },
    Unary(char, Box<Term>),
    /// Operators of one precedence, from left to right.
    Binary(Box<Term>, Vec<(&'static str, Term)>),
    Conditional(Box<[Term; 3]>),
    Parens(Box<Term>),
}

/// From the weakest to the tightest, and in each the longer symbols first.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("An interpolation in this string lacks what it needs: {0}")]
    Expected(&'static str),
    #[error("Nesting goes at most {MAX_DEPTH} levels deep.")]
    TooDeep,
}

pub(crate) fn parse_template(text: &str) -> Parsed<Vec<Part>> {
    Parser { rest: text, depth: 0 }.parts(false)
}

type Parsed<T> = Result<T, Fault>;

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat_exactly(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.eat_exactly(symbol)
    }

    fn expect(&mut self, symbol: &'static str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(Fault::Expected(symbol)) }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    /// Any `$$` is one dollar sign, whatever follows it.
    fn parts(&mut self, quoted: bool) -> Parsed<Vec<Part>> {
        let mut parts = Vec::new();
        let mut text = String::new();
        while !(if quoted { self.eat_exactly("\"") } else { self.rest.is_empty() }) {
            if self.eat_exactly("$$") {
                text.push('$');
            } else if self.eat_exactly("${") {
                parts.extend((!text.is_empty()).then(|| Part::Text(std::mem::take(&mut text))));
                parts.push(Part::Term(self.expression()?));
                self.expect("}")?;
            } else if quoted && self.eat_exactly("\\") {
                let escapes = [("n", '\n'), ("\"", '"'), ("\\", '\\')];
                text.push(
                    escapes
                        .into_iter()
                        .find(|(letter, _)| self.eat_exactly(letter))
                        .ok_or(Fault::Expected("a known escape"))?
                        .1,
                );
            } else if self.rest.is_empty() {
                return Err(Fault::Expected("a closing quote"));
            } else {
                text.push_str(self.take(self.rest.ceil_char_boundary(1)));
            }
        }
        parts.extend((!text.is_empty()).then_some(Part::Text(text)));
        Ok(parts)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<Term>) -> Parsed<Term> {
        self.depth += 1;
        let term = if self.depth > MAX_DEPTH { Err(Fault::TooDeep) } else { parse(self) };
        self.depth -= 1;
        term
    }

    fn expression(&mut self) -> Parsed<Term> {
        self.nested(|p| {
            let condition = p.operations(0)?;
            if !p.eat("?") {
                return Ok(condition);
            }
            let if_true = p.expression()?;
            p.expect(":")?;
            Ok(Term::Conditional(Box::new([condition, if_true, p.expression()?])))
        })
    }

    fn operations(&mut self, level: usize) -> Parsed<Term> {
        let Some(symbols) = OPERATORS.get(level) else { return self.term() };
        let first = self.operations(level + 1)?;
        let mut rest = Vec::new();
        while let Some(symbol) = symbols.iter().find(|symbol| self.eat(symbol)) {
            rest.push((*symbol, self.operations(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Term::Binary(Box::new(first), rest) })
    }

    fn term(&mut self) -> Parsed<Term> {
        if let Some(sign) = ['-', '!'].into_iter().find(|sign| self.eat(&sign.to_string())) {
            Ok(Term::Unary(sign, Box::new(self.nested(Self::term)?)))
        } else if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")").map(|()| Term::Parens(Box::new(inner)))
        } else if self.eat("\"") {
            self.parts(true).map(Term::String)
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let length = self
                .rest
                .find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(self.rest.len());
            Ok(Term::Number(self.take(length).to_owned()))
        } else {
            self.named()
        }
    }

    fn named(&mut self) -> Parsed<Term> {
        let in_word = |&(at, c): &(usize, char)| {
            c.is_alphanumeric()
                || matches!(c, '_' | '-' | '.')
                || (c == '*' && self.rest[..at].ends_with('.'))
        };
        let length =
            self.rest.char_indices().find(|it| !in_word(it)).map_or(self.rest.len(), |(at, _)| at);
        match self.take(length) {
            "" => Err(Fault::Expected("an expression")),
            word @ ("true" | "false") => Ok(Term::Bool(word == "true")),
            name if self.eat("(") => self.call(name),
            name if self.eat("[") => {
                let key = self.expression()?;
                self.expect("]").map(|()| Term::Index(name.to_owned(), Box::new(key)))
            }
            name => Ok(Term::Reference(name.to_owned())),
        }
    }

    fn call(&mut self, name: &str) -> Parsed<Term> {
        let before = self.rest;
        let mut args = Vec::new();
        while !self.eat(")") {
            args.push(self.expression()?);
            if !self.eat(",") {
                self.expect(")")?;
                break;
            }
        }
        let multiline = before[..before.len() - self.rest.len()].contains('\n');
        Ok(Term::Call { name: name.to_owned(), args, multiline })
    }
}
