//! Static references: a name, then attributes and literal indexes.

use std::fmt;

use plumb_value::Value;

use crate::{Call, Expr, ExprKind, Name, Span};

/// `aws_instance.web[0].id`
#[derive(Clone, Debug)]
pub struct Traversal {
    pub root: Name,
    pub root_span: Span,
    pub steps: Vec<Step>,
    /// From the root to the last step.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: StepKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StepKind {
    Attr(Name),
    /// A literal key: a string or a number, or (wrongly) a bool or null.
    Index(Value),
}

impl Step {
    /// The name, if this step is `.name`.
    pub fn attr(&self) -> Option<&Name> {
        match &self.kind {
            StepKind::Attr(name) => Some(name),
            StepKind::Index(_) => None,
        }
    }

    /// The key, if this step is `[key]`.
    pub fn index(&self) -> Option<&Value> {
        match &self.kind {
            StepKind::Attr(_) => None,
            StepKind::Index(key) => Some(key),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            StepKind::Attr(name) => write!(f, ".{name}"),
            StepKind::Index(key) => match (key.as_str(), key.as_number(), key.as_bool()) {
                (Some(text), ..) => write!(f, "[{}]", crate::quote(text)),
                (_, Some(number), _) => write!(f, "[{number}]"),
                (.., Some(flag)) => write!(f, "[{flag}]"),
                _ => f.write_str("[null]"),
            },
        }
    }
}

impl fmt::Display for Traversal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)?;
        self.steps.iter().try_for_each(|step| step.fmt(f))
    }
}

impl Expr {
    /// The free variables with their static steps, in source order. Those bound by a `for` are left out.
    pub fn traversals(&self) -> Vec<&Traversal> {
        let mut found = Vec::new();
        free_variables(self, &mut Vec::new(), &mut found);
        found
    }

    /// Every function call, outermost first.
    pub fn calls(&self) -> Vec<&Call> {
        let mut found = Vec::new();
        find_calls(self, &mut found);
        found
    }
}

/// Visits the children that are evaluated. The second argument of `convert` is a type, and is not.
fn each_operand<'a>(expr: &'a Expr, visit: &mut dyn FnMut(&'a Expr)) {
    match expr.kind() {
        ExprKind::Call(call) if matches!(&*call.name, "convert" | "core::convert") => {
            call.args.iter().take(1).for_each(visit)
        }
        other => other.each_child(visit),
    }
}

fn find_calls<'a>(expr: &'a Expr, found: &mut Vec<&'a Call>) {
    if let ExprKind::Call(call) = expr.kind() {
        found.push(call);
    }
    each_operand(expr, &mut |child| find_calls(child, found));
}

fn free_variables<'a>(expr: &'a Expr, bound: &mut Vec<&'a Name>, found: &mut Vec<&'a Traversal>) {
    match expr.kind() {
        ExprKind::Variable(traversal) if !bound.contains(&&traversal.root) => found.push(traversal),
        ExprKind::For(each) => {
            free_variables(&each.collection, bound, found);
            let outer = bound.len();
            bound.extend(each.key_var.iter().chain([&each.value_var]));
            for inner in each.key.iter().chain([&each.value]).chain(&each.condition) {
                free_variables(inner, bound, found);
            }
            bound.truncate(outer);
        }
        _ => each_operand(expr, &mut |child| free_variables(child, bound, found)),
    }
}
