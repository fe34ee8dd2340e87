//! Operators, terms and function calls.

use plumb_value::{Number, Value};

use super::{Parsed, Parser, bad_number};
use crate::token::{Kind, Token};
use crate::{BinaryOp, Call, Expr, ExprKind, UnaryOp};

fn precedence(op: BinaryOp) -> u8 {
    use BinaryOp::*;
    match op {
        Or => 1,
        And => 2,
        Equal | NotEqual => 3,
        Less | LessOrEqual | Greater | GreaterOrEqual => 4,
        Add | Subtract => 5,
        Multiply | Divide | Modulo => 6,
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.nested(|p| {
            let start = p.peek().start();
            let first = p.operand()?;
            let first = p.operations(first, start, 1)?;
            if p.eat(Kind::Question) { p.branches(first, start) } else { Ok(first) }
        })
    }

    fn branches(&mut self, condition: Expr, start: usize) -> Parsed<Expr> {
        let if_true = self.expression()?;
        self.expect(
            Kind::Colon,
            "Missing false expression in conditional",
            "`:` and the result for a false condition",
        )?;
        let if_false = self.expression()?;
        self.node(ExprKind::Conditional { condition, if_true, if_false }, start)
    }

    fn next_operator(&mut self) -> Option<BinaryOp> {
        match self.peek().kind {
            Kind::Operator(op) => Some(op),
            _ => None,
        }
    }

    /// Extends `first` with the operators that bind at least as tightly as `weakest`.
    fn operations(&mut self, mut first: Expr, start: usize, weakest: u8) -> Parsed<Expr> {
        while let Some(level) =
            self.next_operator().map(precedence).filter(|level| *level >= weakest)
        {
            let mut rest = Vec::new();
            while let Some(op) = self.next_operator().filter(|op| precedence(*op) == level) {
                self.take();
                let operand_start = self.peek().start();
                let operand = self.nested(|p| {
                    let operand = p.operand()?;
                    p.operations(operand, operand_start, level + 1)
                })?;
                rest.push((op, operand));
            }
            first = self.node(ExprKind::Binary { first, rest }, start)?;
        }
        Ok(first)
    }

    /// A term with its accesses, or a unary operation.
    fn operand(&mut self) -> Parsed<Expr> {
        let first = self.peek();
        let parse = match first.kind {
            Kind::Bang | Kind::Operator(BinaryOp::Subtract) => return self.unary(),
            Kind::Ident => return self.named(),
            Kind::Number => Self::number,
            Kind::OpenParen => Self::parenthesized,
            Kind::OpenBracket => Self::tuple,
            Kind::OpenBrace => Self::object,
            Kind::OpenQuote | Kind::OpenHeredoc => Self::string,
            _ => return self.unexpected("Invalid expression", "an expression"),
        };
        self.take();
        let term = parse(self, first)?;
        self.accessed(term, first.start())
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let sign = self.take();
        let op = if sign.kind == Kind::Bang { UnaryOp::Not } else { UnaryOp::Negate };
        let operand = self.nested(Self::operand)?;
        self.node(ExprKind::Unary(op, operand), sign.start())
    }

    pub(super) fn number(&mut self, token: Token) -> Parsed<Expr> {
        match Number::parse(self.text_of(token)) {
            Ok(number) => Ok(Expr::literal(Value::number(number), self.span_of(token))),
            Err(error) => bad_number(&self.span_of(token), error),
        }
    }

    fn string(&mut self, open: Token) -> Parsed<Expr> {
        self.template(Some(open))
    }

    fn parenthesized(&mut self, open: Token) -> Parsed<Expr> {
        self.skipping_newlines(true, |p| {
            let inner = p.expression()?;
            p.close(open, Kind::CloseParen, "Unbalanced parentheses", "`)`")?;
            p.node(ExprKind::Parens(inner), open.start())
        })
    }

    /// What starts with a name: a call, a keyword or a variable.
    fn named(&mut self) -> Parsed<Expr> {
        let name = self.take();
        let term = match self.text_of(name) {
            _ if self.at(Kind::OpenParen) || self.at(Kind::DoubleColon) => self.call(name)?,
            word @ ("true" | "false") => {
                Expr::literal(Value::from(word == "true"), self.span_of(name))
            }
            "null" => Expr::literal(Value::NULL, self.span_of(name)),
            _ => return self.variable(name),
        };
        self.accessed(term, name.start())
    }

    fn call(&mut self, first: Token) -> Parsed<Expr> {
        let mut name = self.text_of(first).to_owned();
        while self.eat(Kind::DoubleColon) {
            let part = self.expect(Kind::Ident, "Missing function name", "a name after `::`")?;
            name.extend(["::", self.text_of(part)]);
        }
        let name_span = self.span_from(first.start());
        let open = self.expect(
            Kind::OpenParen,
            "Missing open parenthesis",
            "`(` after the function's name",
        )?;
        self.skipping_newlines(true, |p| {
            let args = p.comma_separated(Kind::CloseParen)?;
            let expand_last = p.eat(Kind::Ellipsis);
            match expand_last {
                true => p.close(
                    open,
                    Kind::CloseParen,
                    "Missing closing parenthesis",
                    "`)` after `...`",
                )?,
                false => {
                    p.close(open, Kind::CloseParen, "Missing argument separator", "a comma or `)`")?
                }
            };
            p.node(
                ExprKind::Call(Call { name: name.into(), name_span, args, expand_last }),
                first.start(),
            )
        })
    }

    /// Expressions up to, but not including, `close` or whatever else ends the list.
    pub(super) fn comma_separated(&mut self, close: Kind) -> Parsed<Vec<Expr>> {
        let mut items = Vec::new();
        while !self.at(close) && !self.at(Kind::End) {
            items.push(self.expression()?);
            if !self.eat(Kind::Comma) {
                break;
            }
        }
        Ok(items)
    }
}
