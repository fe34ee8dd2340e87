//! What a caller asks of a plan.

use std::collections::BTreeMap;

use plumb_config::addr::{AddressFilter, InstanceAddr, ModuleAddr, PatternSet};
use plumb_state::State;
use plumb_syntax::Diagnostic;
use plumb_value::Value;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Normal,
    Destroy,
    RefreshOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refresh {
    #[default]
    All,
    /// Only objects that would change, going by the stored state.
    Minimal,
    None,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlanOptions {
    pub mode: Mode,
    pub refresh: Refresh,
    /// The root variables that were set, as given. The engine converts them and adds defaults.
    pub variables: BTreeMap<String, Value>,
    /// Where each of `variables` came from: a file name, `-var`, `TF_VAR_name` or `the prompt`.
    pub variable_sources: BTreeMap<String, String>,
    pub targets: Vec<AddressFilter>,
    pub excludes: Vec<AddressFilter>,
    pub replace: Vec<AddressFilter>,
    pub detect_moves: bool,
    /// Holds every destroy and replacement, and the changes that must follow them.
    pub no_destroy: bool,
    /// The plan is only shown. It omits the fingerprints that an apply stores, so it cannot be
    /// applied.
    pub is_speculative: bool,
    /// Addresses of actions to run, with nothing else.
    pub invoke: Vec<String>,
    /// Runs the `list` blocks against the stored state, and plans nothing else.
    pub query: bool,
    /// An `import` block may name a resource that has no block.
    pub generate_config: bool,
    /// The `import` command: only binds this id to this address. Use with `Mode::RefreshOnly`.
    pub import: Option<(InstanceAddr, String)>,
    /// For tests: module instances that are not walked, with the object of outputs that stands in.
    /// An address without keys covers every instance.
    pub module_overrides: Vec<(ModuleAddr, Value)>,
}

impl PlanOptions {
    /// Whether `-target` or `-exclude` is set.
    pub fn is_targeted(&self) -> bool {
        !self.targets.is_empty() || !self.excludes.is_empty()
    }

    /// Fails if the plan is speculative.
    pub fn check_applicable(&self) -> Result<(), Diagnostic> {
        if !self.is_speculative {
            return Ok(());
        }
        let detail = "It was created with is_speculative, so it lacks what an apply must store.";
        Err(Diagnostic::error("Cannot apply a speculative plan", detail))
    }

    /// Returns the instances that `replace` names, and those in `state` that its patterns match.
    pub(crate) fn resolve_replacements(&self, state: &State) -> FxHashSet<InstanceAddr> {
        let mut addrs: FxHashSet<_> =
            self.replace.iter().filter_map(AddressFilter::to_instance).collect();
        let patterns: PatternSet =
            self.replace.iter().filter_map(AddressFilter::as_pattern).cloned().collect();
        if !patterns.patterns().is_empty() {
            let stored = state.instances().map(|(addr, ..)| addr);
            addrs.extend(stored.filter(|addr| !patterns.find_matches(addr).is_empty()));
        }
        addrs
    }
}
