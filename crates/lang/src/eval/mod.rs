//! The evaluator.
//!
//! An expression that fails still gives a value, usually an unknown. That lets one run find every
//! independent error, and the type of a conditional's failed arm still shapes its result.

mod access;
mod bindings;
mod calls;
mod collections;
mod conditional;
mod fault;
mod limits;
mod memo;
mod operators;
mod templates;

#[cfg(test)]
mod tests;

use plumb_syntax::{Diagnostic, Diagnostics, Expr, ExprKind, ShownValue, Step, Traversal};
use plumb_value::{Name, Type, Value, convert};

use crate::scope::{EmptyScope, Scope};
use bindings::Bindings;
use fault::Fault;
pub use limits::{MAX_ITERATIONS, MAX_NESTING, MAX_VALUE_SIZE};
pub use memo::Memo;

pub fn eval(expr: &Expr, scope: &dyn Scope) -> Result<Value, Diagnostics> {
    Evaluator::new(scope).eval(expr)
}

/// Evaluates an expression that may use neither names nor functions, as a variable's default.
pub fn eval_constant(expr: &Expr) -> Result<Value, Diagnostics> {
    Evaluator { functions: false, ..Evaluator::new(&EmptyScope) }.eval(expr)
}

/// The values of the references in `expr`, to show beside a condition that does not hold.
pub fn shown_values(expr: &Expr, scope: &dyn Scope) -> Vec<ShownValue> {
    Evaluator::new(scope).shown_values(expr)
}

/// Applies attribute accesses and literal indexes to a value.
pub fn traverse(value: Value, steps: &[Step]) -> Result<Value, Diagnostics> {
    Evaluator::new(&EmptyScope).run(|run| run.traverse(value.clone(), steps))
}

/// A scope, with local names and a memo. Cheap to clone.
#[derive(Clone)]
pub struct Evaluator<'a> {
    scope: &'a dyn Scope,
    memo: Option<&'a Memo>,
    bindings: Bindings,
    functions: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a dyn Scope) -> Evaluator<'a> {
        Evaluator { scope, memo: None, bindings: Bindings::default(), functions: true }
    }

    #[must_use]
    pub fn with_memo(self, memo: &'a Memo) -> Evaluator<'a> {
        Evaluator { memo: Some(memo), ..self }
    }

    /// An evaluator in which `name` is `value`, whatever it meant before.
    #[must_use]
    pub fn bind(&self, name: impl Into<Name>, value: Value) -> Evaluator<'a> {
        Evaluator { bindings: self.bindings.with(name.into(), value, false), ..self.clone() }
    }

    pub fn eval(&self, expr: &Expr) -> Result<Value, Diagnostics> {
        self.run(|run| run.eval(expr))
    }

    /// Evaluates and converts. The result may still be null or unknown.
    pub fn eval_as(&self, expr: &Expr, ty: &Type) -> Result<Value, Diagnostics> {
        convert(&self.eval(expr)?, ty).map_err(|error| {
            let detail = format!("This value is of the wrong type: {error}.");
            let failure = Diagnostic::error("Unsuitable value", detail).at(expr.span());
            Diagnostic { values: self.shown_values(expr), ..failure }.into()
        })
    }

    /// The values of the references in `expr`. A secret is only said to be one.
    pub fn shown_values(&self, expr: &Expr) -> Vec<ShownValue> {
        fault::show(self, expr.traversals())
    }

    /// Terraform's result, or where it has none, OpenTofu's.
    fn run(&self, work: impl Fn(&mut Run) -> Value) -> Result<Value, Diagnostics> {
        let own_memo = Memo::default();
        let mut run = self.start(self.memo.unwrap_or(&own_memo), Dialect::Terraform);
        run.memo_is_shared = self.memo.is_some();
        let value = work(&mut run);
        if let Some(refusal) = run.refusal {
            return Err(refusal.into());
        }
        if run.faults.is_empty() {
            return Ok(value);
        }
        if run.dialects_differ {
            let memo = Memo::default();
            let mut again = self.start(&memo, Dialect::OpenTofu);
            let value = work(&mut again);
            if again.refusal.is_none() && again.faults.is_empty() {
                return Ok(value);
            }
        }
        Err(fault::report(self, run.faults))
    }

    fn start<'r>(&'r self, memo: &'r Memo, dialect: Dialect) -> Run<'r> {
        Run {
            scope: self.scope,
            memo,
            memo_is_shared: false,
            bindings: self.bindings.clone(),
            functions: self.functions,
            dialect,
            dialects_differ: false,
            faults: Vec::new(),
            outermost_read: usize::MAX,
            refusal: None,
        }
    }
}

/// Terraform checks a key against the type of an unknown object, and knows that a marked unknown is
/// sensitive. OpenTofu waits for the apply.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Terraform,
    OpenTofu,
}

/// One evaluation.
struct Run<'a> {
    scope: &'a dyn Scope,
    memo: &'a Memo,
    memo_is_shared: bool,
    bindings: Bindings,
    functions: bool,
    dialect: Dialect,
    /// Whether OpenTofu would know less of some value, and so might find no error.
    dialects_differ: bool,
    /// The errors so far. What tolerates errors takes its own off the end again.
    faults: Vec<Fault>,
    /// The level of the outermost binding read, or 0 once anything that varies has been.
    outermost_read: usize,
    /// A limit that was passed. It ends the evaluation, and not even `try` tolerates it.
    refusal: Option<Diagnostic>,
}

impl Run<'_> {
    fn eval(&mut self, expr: &Expr) -> Value {
        let Some(_level) = self.enter(expr.span()) else { return Value::DYNAMIC };
        let first_fault = self.faults.len();
        let value = match expr.kind() {
            ExprKind::Literal(value) => return value.clone(),
            ExprKind::Call(_)
            | ExprKind::Conditional { .. }
            | ExprKind::For(_)
            | ExprKind::Object(_)
            | ExprKind::Tuple(_) => self.remembered(expr, expr.id(), &mut |run| run.compute(expr)),
            _ => self.compute(expr),
        };
        self.blame(first_fault, expr);
        value
    }

    fn compute(&mut self, expr: &Expr) -> Value {
        let value = match expr.kind() {
            ExprKind::Literal(value) => return value.clone(),
            ExprKind::Variable(traversal) => return self.variable(traversal),
            ExprKind::BareKey(traversal) => return self.bare_key(traversal),
            ExprKind::Parens(inner)
            | ExprKind::Interpolation(inner)
            | ExprKind::JsonString { template: Ok(inner), .. } => return self.eval(inner),
            ExprKind::JsonString { template: Err(errors), .. } => {
                return self.fail_with(errors.clone());
            }
            ExprKind::Access { source, steps } => return self.access(expr, source, steps),
            ExprKind::Unary(op, operand) => return self.unary(*op, operand),
            ExprKind::Binary { first, rest } => return self.binary(first, rest),
            ExprKind::Call(call) => self.call(call, expr.span()),
            ExprKind::Conditional { condition, if_true, if_false } => {
                self.conditional(condition, [if_true, if_false])
            }
            ExprKind::Tuple(items) => self.tuple(items),
            ExprKind::Object(items) => self.object(items),
            ExprKind::For(each) => self.for_each(each, expr.span()),
            ExprKind::Template(parts) => self.template(parts),
            ExprKind::Join(inner) => self.join(inner),
        };
        self.within_limits(value, expr.span())
    }

    /// Evaluates, and takes the errors aside.
    fn attempt(&mut self, expr: &Expr) -> (Value, Vec<Fault>) {
        let first_fault = self.faults.len();
        let value = self.eval(expr);
        (value, self.faults.split_off(first_fault))
    }

    fn variable(&mut self, traversal: &Traversal) -> Value {
        let Traversal { root, steps, span, .. } = traversal;
        if let Some(binding) = self.bindings.find(root) {
            self.outermost_read = self.outermost_read.min(binding.level);
            return self.traverse(binding.value.clone(), steps);
        }
        if self.scope.varies(root) {
            self.outermost_read = 0;
        }
        match self.scope.lookup(root, steps, span) {
            Ok((value, taken)) => self.traverse(value, steps.get(taken..).unwrap_or_default()),
            Err(errors) => self.fail_with(errors),
        }
    }
}

/// An unknown that stands for a result drawn from anywhere in `sources`, and so has all their tags.
fn drawn_from<'v>(ty: Type, sources: impl IntoIterator<Item = &'v Value>) -> Value {
    let tags = sources.into_iter().map(|source| source.deep_marks().only_tags());
    Value::unknown(ty).with_marks(&tags.collect())
}
