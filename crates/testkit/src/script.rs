//! What the fake provider can be told to do, and its record of what it was asked.

use std::collections::BTreeMap;
use std::str::FromStr;

use plumb_value::{Path, Value};

/// A departure from good behaviour, for the calls with one label.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Does nothing, and answers with an error.
    Fail,
    /// Does the work, and answers with the result and an error.
    FailAfter,
    /// Does nothing, and answers with an error and a null object.
    FailWithNull,
    /// The provider dies before doing anything. As a plugin, its process really exits.
    Die,
    /// Does not answer until the provider is asked to stop, and then fails.
    Stall,
    /// Never answers.
    Hang,
    /// Lets everything else that can run go first.
    Slow,
    /// Is slow, and then fails if it started with more calls in flight than this, itself included.
    RateLimit(usize),
    /// Waits until a call with this label has started.
    After(String),
    /// Answers "deferred".
    Defer,
    /// Answers with this value for one attribute.
    Lie(String, Value),
    /// A plan also names this path as requiring replacement.
    Replace(Path),
}

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.split_once('=') {
            Some((name, value)) => Self::Lie(name.into(), value.into()),
            None => match text {
                "fail" => Self::Fail,
                "fail-after" => Self::FailAfter,
                "fail-with-null" => Self::FailWithNull,
                "die" => Self::Die,
                "stall" => Self::Stall,
                "hang" => Self::Hang,
                "defer" => Self::Defer,
                _ => return Err(format!("{text:?} is not an effect")),
            },
        })
    }
}

/// One call to the provider.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The operation and the object's `name`, as in `create a`. The operations are `validate`,
    /// `configure` (named by region), `upgrade`, `read`, `plan`, `create`, `update`, `delete`,
    /// `import` (named by id), `move`, `lookup`, `open`, `renew`, `close` and `invoke`.
    pub label: String,
    /// The request's values, such as `config`, `prior`, `proposed`, `private` and `identity`.
    pub given: BTreeMap<&'static str, Value>,
    /// Moments on one clock that ticks at every start and end.
    pub started: usize,
    pub ended: Option<usize>,
    pub succeeded: bool,
}

impl Call {
    pub fn operation(&self) -> &str {
        self.label.split_once(' ').map_or(&self.label, |(operation, _)| operation)
    }

    pub fn name(&self) -> &str {
        self.label.split_once(' ').map_or("", |(_, name)| name)
    }

    /// Whether it creates, updates or deletes.
    pub fn is_change(&self) -> bool {
        matches!(self.operation(), "create" | "update" | "delete")
    }
}
