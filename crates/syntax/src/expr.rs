//! The tree of an expression, for both syntaxes.
//!
//! Chains of operators and of accesses are flat, and the parser bounds every other nesting by
//! [`MAX_DEPTH`], so code may recurse over a tree.

use std::sync::Arc;

use plumb_value::Value;

use crate::{Diagnostics, Name, Span, Traversal};

/// How deeply expressions may nest, and how deeply blocks may.
pub const MAX_DEPTH: usize = 256;

/// An expression. Clones share the tree.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Node>);

#[derive(Debug)]
struct Node {
    kind: ExprKind,
    span: Span,
    depth: usize,
}

#[derive(Debug)]
pub enum ExprKind {
    /// A number, a bool, null, or a string with no interpolation.
    Literal(Value),
    /// A name with the attributes and literal indexes that follow it: `var.a["b"]`.
    Variable(Traversal),
    /// Accesses applied in order to any other expression, or from the first that is not static.
    Access {
        source: Expr,
        steps: Vec<Access>,
    },
    Call(Call),
    Unary(UnaryOp, Expr),
    /// Operators of one precedence, applied from left to right: `a - b + c`.
    Binary {
        first: Expr,
        rest: Vec<(BinaryOp, Expr)>,
    },
    /// `a ? b : c`, and `%{ if }` with a template for each branch.
    Conditional {
        condition: Expr,
        if_true: Expr,
        if_false: Expr,
    },
    Tuple(Vec<Expr>),
    Object(Vec<ObjectItem>),
    /// An object key with no quotes or parentheses. With no steps it is the string `root`. With steps
    /// it is ambiguous and has no value, but is read statically in `providers = { aws.a = aws.b }`.
    BareKey(Traversal),
    For(Box<For>),
    Parens(Expr),
    /// Parts, each converted to a string, and concatenated.
    Template(Vec<Expr>),
    /// `"${a}"` with nothing around it: the value of `a`, unconverted.
    Interpolation(Expr),
    /// `%{ for }`: the strings of a tuple-making [`ExprKind::For`], concatenated.
    Join(Expr),
    /// A string of the JSON syntax that is not plain text as a template. It evaluates to its `template`, except
    /// where no template is expected: see [`Expr::verbatim`].
    JsonString {
        text: String,
        template: Result<Expr, Diagnostics>,
    },
}

#[derive(Debug)]
pub struct Access {
    pub kind: AccessKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum AccessKind {
    Attr(Name),
    /// `[key]`, and the legacy `.0`.
    Index(Expr),
    /// `[*]` or `.*`, with the accesses that apply to each element.
    Splat(Vec<Access>),
}

#[derive(Debug)]
pub struct Call {
    /// With its namespace, if any: `provider::aws::arn_parse`.
    pub name: Name,
    pub name_span: Span,
    pub args: Vec<Expr>,
    /// Whether the last argument is followed by `...`.
    pub expand_last: bool,
}

#[derive(Clone, Debug)]
pub struct ObjectItem {
    pub key: Expr,
    pub value: Expr,
}

/// `[for k, v in collection : value if condition]`, or `{for ... : key => value}` when `key` is set.
#[derive(Debug)]
pub struct For {
    pub key_var: Option<Name>,
    pub value_var: Name,
    pub collection: Expr,
    pub key: Option<Expr>,
    pub value: Expr,
    pub condition: Option<Expr>,
    /// Whether `value` is followed by `...`.
    pub group: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            BinaryOp::Or => "||",
            BinaryOp::And => "&&",
            BinaryOp::Equal => "==",
            BinaryOp::NotEqual => "!=",
            BinaryOp::Less => "<",
            BinaryOp::LessOrEqual => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterOrEqual => ">=",
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::Modulo => "%",
        }
    }
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Expr {
        let mut depth = 0;
        kind.each_child(&mut |child| depth = depth.max(child.depth()));
        Expr(Arc::new(Node { kind, span, depth: depth + 1 }))
    }

    pub fn literal(value: Value, span: Span) -> Expr {
        Expr::new(ExprKind::Literal(value), span)
    }

    pub fn kind(&self) -> &ExprKind {
        &self.0.kind
    }

    pub fn span(&self) -> &Span {
        &self.0.span
    }

    /// The same for clones of one expression and different for all others that are alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn depth(&self) -> usize {
        self.0.depth
    }
}

impl ExprKind {
    /// Visits the direct children in source order.
    pub fn each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            ExprKind::Literal(_) | ExprKind::Variable(_) | ExprKind::BareKey(_) => {}
            ExprKind::Access { source, steps } => {
                visit(source);
                each_index(steps, visit);
            }
            ExprKind::Call(Call { args: items, .. })
            | ExprKind::Tuple(items)
            | ExprKind::Template(items) => {
                items.iter().for_each(visit);
            }
            ExprKind::Unary(_, inner)
            | ExprKind::Parens(inner)
            | ExprKind::Interpolation(inner)
            | ExprKind::Join(inner) => visit(inner),
            ExprKind::Binary { first, rest } => {
                visit(first);
                rest.iter().for_each(|(_, operand)| visit(operand));
            }
            ExprKind::Conditional { condition, if_true, if_false } => {
                [condition, if_true, if_false].into_iter().for_each(visit);
            }
            ExprKind::Object(items) => {
                items.iter().flat_map(|item| [&item.key, &item.value]).for_each(visit)
            }
            ExprKind::For(each) => {
                visit(&each.collection);
                each.key.iter().chain([&each.value]).chain(&each.condition).for_each(visit);
            }
            ExprKind::JsonString { template, .. } => template.iter().for_each(visit),
        }
    }
}

fn each_index<'a>(steps: &'a [Access], visit: &mut dyn FnMut(&'a Expr)) {
    for step in steps {
        match &step.kind {
            AccessKind::Attr(_) => {}
            AccessKind::Index(key) => visit(key),
            AccessKind::Splat(each) => each_index(each, visit),
        }
    }
}
