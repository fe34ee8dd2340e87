//! The form in which a function says what it accepts and returns.

use std::borrow::Cow;

use plumb_value::{Type, Value};

use super::args::Args;
use super::error::Result;

pub(super) type Body = fn(&Args<'_>) -> Result<Value>;
/// Finds the result's type, or an error that is already certain, when an argument is unknown.
pub(super) type Typing = fn(&Args<'_>) -> Result<Type>;

#[derive(Clone, Debug)]
pub struct Param {
    pub name: Cow<'static, str>,
    /// The argument is converted to this type first.
    pub ty: Type,
    /// Otherwise a null is an error.
    pub allow_null: bool,
    /// Otherwise an unknown makes the result unknown. Unknown parts always reach a built-in body.
    pub allow_unknown: bool,
    /// Otherwise the arguments after an unknown of unknown type are not checked.
    pub(super) allow_untyped: bool,
    pub(super) marks: MarkRule,
    /// When the required arguments are known, the result is one part of this one, even if that part is not.
    pub(super) picked: bool,
}

/// What becomes of an argument's marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MarkRule {
    /// Marks at any depth go to the result as a whole.
    Whole,
    /// As `Whole`, but the result is a piece of the argument, whose parts keep their own tags.
    Chosen,
    /// The argument's own marks go to the result. Its parts keep theirs.
    Outer,
    /// The body places them.
    ByBody,
}

impl Param {
    /// A parameter that takes neither null nor unknown, and whose marks cover the whole result.
    pub fn new(name: impl Into<Cow<'static, str>>, ty: Type) -> Param {
        Param {
            name: name.into(),
            ty,
            allow_null: false,
            allow_unknown: false,
            allow_untyped: false,
            marks: MarkRule::Whole,
            picked: false,
        }
    }

    #[must_use]
    pub fn or_null(self) -> Param {
        Param { allow_null: true, ..self }
    }

    #[must_use]
    pub fn or_unknown(self) -> Param {
        Param { allow_unknown: true, allow_untyped: true, ..self }
    }

    /// With an unknown of unknown type, the body must expect unchecked arguments after it.
    pub(super) fn or_typed_unknown(self) -> Param {
        Param { allow_unknown: true, ..self }
    }

    pub(super) fn picked(self) -> Param {
        Param { picked: true, ..self }
    }

    pub(super) fn marks(self, marks: MarkRule) -> Param {
        Param { marks, ..self }
    }
}

pub(super) fn string(name: &'static str) -> Param {
    Param::new(name, Type::String)
}

pub(super) fn number(name: &'static str) -> Param {
    Param::new(name, Type::Number)
}

pub(super) fn any(name: &'static str) -> Param {
    Param::new(name, Type::Dynamic)
}

pub(super) fn list(name: &'static str, element: Type) -> Param {
    Param::new(name, Type::list(element))
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub params: Vec<Param>,
    /// Takes all further arguments.
    pub variadic: Option<Param>,
    /// The result's type, as far as it does not depend on the arguments.
    pub returns: Type,
}

impl Signature {
    /// The parameter that takes the argument at `position`.
    pub fn param(&self, position: usize) -> Option<&Param> {
        self.params.get(position).or(self.variadic.as_ref())
    }
}

pub struct Function {
    pub name: &'static str,
    /// One sentence for help and editors.
    pub summary: &'static str,
    pub signature: Signature,
    pub(super) body: Body,
    pub(super) typing: Option<Typing>,
    pub(super) never_null: bool,
    pub(super) impure: bool,
    pub(super) reusable: bool,
    /// Whether the result holds all of every argument, and so is as large as they are together.
    pub(crate) joins: bool,
}

/// Declares a pure function whose unknown results are known not to be null.
pub(super) fn function<const N: usize>(
    name: &'static str,
    params: [Param; N],
    returns: Type,
    body: Body,
) -> Function {
    let signature = Signature { params: params.into(), variadic: None, returns };
    Function {
        name,
        summary: "",
        signature,
        body,
        typing: None,
        never_null: true,
        impure: false,
        reusable: false,
        joins: false,
    }
}

impl Function {
    /// Whether two calls with the same arguments can differ.
    pub fn is_impure(&self) -> bool {
        self.impure
    }

    pub(super) fn about(self, summary: &'static str) -> Function {
        Function { summary, ..self }
    }

    pub(super) fn variadic(mut self, param: Param) -> Function {
        self.signature.variadic = Some(param);
        self
    }

    pub(super) fn typed(self, typing: Typing) -> Function {
        Function { typing: Some(typing), ..self }
    }

    /// An unknown result is not promised to be non-null. The peers also withhold that promise
    /// from a few functions that could keep it, and a plan must know just what theirs knows.
    pub(super) fn maybe_null(self) -> Function {
        Function { never_null: false, ..self }
    }

    /// It reads nothing but its arguments, and its time grows with their size. So its result is
    /// kept if the same large arguments come again.
    pub(super) fn reusable(self) -> Function {
        Function { reusable: true, ..self }
    }

    pub(super) fn joining(self) -> Function {
        Function { joins: true, ..self }
    }

    /// The result is unknown until apply.
    pub(super) fn impure(self) -> Function {
        Function { impure: true, ..self }
    }
}
