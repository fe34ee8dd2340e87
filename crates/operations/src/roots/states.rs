//! The locked states of the selected roots, which a run sees as one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::Config;
use plumb_config::addr::{Mode as BlockMode, RootAddr, Rooted};
use plumb_engine::{Mode, Plan, RootContext, StateSplitter, merge_states};
use plumb_parallel::map_concurrently;
use plumb_state::{ObjectAddr, PlannedWork, Recorder, State};
use plumb_syntax::Diagnostics;
use plumb_value::Value;
use rustc_hash::FxHashMap;

use super::dependencies::{StateOwners, StateReference};
use super::frontend::attribute_diagnostics;
use super::recorder::{RootJournal, RootRecorder};
use super::set::RootSet;
use super::transfers::{copy_other_notes, finish_transfers, transfer_objects};
use crate::backend::{Backend, LockPolicy, StateSession};
use crate::error::{Error, Result};
use crate::plan_file::{PlanFile, PlanFileError};
use crate::run::OptionsError;
use crate::working_directory::WorkingDirectory;

/// The number of states that are read or written at once.
const STATE_CONCURRENCY: usize = 16;

pub(super) struct OpenRoot {
    pub addr: RootAddr,
    pub identity: String,
    pub session: StateSession,
}

impl OpenRoot {
    fn attribute_error<T>(&self, result: Result<T, plumb_state::Error>) -> Result<T> {
        result.map_err(|error| attribute_diagnostics(Error::from(error).into(), &self.addr).into())
    }

    pub fn commit(&mut self, state: &State) -> Result<()> {
        let result = self.session.commit(state);
        self.attribute_error(result)
    }
}

/// Locks the state of each of `backends`, and finishes interrupted transfers between them.
pub(super) fn lock_roots(
    backends: &BTreeMap<RootAddr, Backend>,
    lock: LockPolicy,
    operation: &str,
) -> Result<BTreeMap<RootAddr, OpenRoot>> {
    let mut order = Vec::new();
    for (addr, backend) in backends {
        let identity = backend.selection().get_identity(backend.directory());
        order.push((identity.map_err(|error| attribute_diagnostics(error.into(), addr))?, addr));
    }
    // The order does not depend on names, so two runs that wait for locks cannot deadlock.
    order.sort();
    let mut locked = Vec::new();
    let lock_result = order.into_iter().try_for_each(|(identity, addr)| {
        let backend = &backends[addr];
        let state = (backend.check_local_run())
            .and_then(|()| backend.lock_workspace(backend.workspace(), lock, operation))
            .map_err(|error| attribute_diagnostics(error.into(), addr))?;
        locked.push((identity, addr, state));
        Ok::<_, Diagnostics>(())
    });
    // Also after an error, because only an open state reports a failure to unlock.
    let results = map_concurrently(locked, STATE_CONCURRENCY, |(identity, addr, state)| {
        let session = state.read().map_err(|error| attribute_diagnostics(error.into(), addr))?;
        Ok::<_, Diagnostics>(OpenRoot { addr: addr.clone(), identity, session })
    });
    lock_result?;
    let mut roots = BTreeMap::new();
    for result in results {
        let mut root = result?;
        root.session.report_warnings();
        roots.insert(root.addr.clone(), root);
    }
    finish_transfers(&mut roots)?;
    Ok(roots)
}

pub(crate) struct RootStates {
    directory: WorkingDirectory,
    backends: BTreeMap<RootAddr, Backend>,
    roots: BTreeMap<RootAddr, OpenRoot>,
    owners: Arc<StateOwners>,
    /// The selected roots that each root transitively depends on.
    upstream: BTreeMap<RootAddr, BTreeSet<RootAddr>>,
    merged: State,
    /// Whether the apply that has begun is a destroy.
    is_destroy: bool,
}

impl RootStates {
    /// `backends` has an entry for each root of `config`, the combined configuration of `set`.
    pub(super) fn lock(
        set: &RootSet,
        config: &Config,
        backends: BTreeMap<RootAddr, Backend>,
        (lock, operation): (LockPolicy, &str),
    ) -> Result<Self> {
        let roots = lock_roots(&backends, lock, operation)?;
        let mut owners = set.owners.clone();
        owners.extend(roots.values().map(|root| (root.identity.clone(), root.addr.clone())));
        let composition = config.get_composition();
        let known_outputs = owners.iter().filter_map(|(identity, addr)| {
            let outputs = match roots.get(addr) {
                Some(root) => {
                    let outputs = root.session.state().outputs.iter();
                    outputs.map(|(name, output)| (name.clone(), output.value.clone())).collect()
                }
                None => {
                    let outputs = composition?.stored_outputs.get(addr)?.iter();
                    outputs.map(|(name, output)| (name.clone(), output.value.clone())).collect()
                }
            };
            Some((identity.clone(), outputs))
        });
        set.known_outputs.get_or_init(|| known_outputs.collect());
        let mut upstream = BTreeMap::<_, BTreeSet<_>>::new();
        for root in composition.into_iter().flat_map(|composition| &composition.roots) {
            let direct = root.links.dependencies.iter().filter_map(|it| upstream.get_key_value(it));
            let all = direct.flat_map(|(addr, indirect)| indirect.iter().chain([addr]));
            upstream.insert(root.addr.clone(), all.cloned().collect());
        }
        let merged = merge_roots(config, &roots);
        let (directory, owners) = (set.directory.clone(), Arc::new(owners));
        Ok(Self { directory, backends, roots, owners, upstream, merged, is_destroy: false })
    }

    pub fn directory(&self) -> &WorkingDirectory {
        &self.directory
    }

    /// The stored states as one, whose addresses start with their roots.
    pub fn state(&self) -> &State {
        &self.merged
    }

    /// Returns the stored state of the selected root `addr`.
    pub fn get_stored_state(&self, addr: &RootAddr) -> Option<&State> {
        Some(self.roots.get(addr)?.session.state())
    }

    /// Iterates over each root's address, backend and stored state.
    pub fn iter_roots(&self) -> impl Iterator<Item = (&RootAddr, &Backend, &State)> {
        let pairs = self.backends.values().zip(self.roots.values());
        pairs.map(|(backend, root)| (&root.addr, backend, root.session.state()))
    }

    pub fn create_contexts(&self) -> BTreeMap<RootAddr, RootContext> {
        let contexts = self.backends.iter().map(|(addr, backend)| {
            let (reader, owners) = (backend.directory().clone(), self.owners.clone());
            let cache = RefCell::new(FxHashMap::default());
            let find_state_owner = Rc::new(move |instance: &Value| {
                let find_owner =
                    |it: &StateReference| owners.get(&it.get_identity(&reader)?).cloned();
                let reference = StateReference::new(|name| instance.attr(name).cloned());
                cache.borrow_mut().entry(reference).or_insert_with_key(find_owner).clone()
            });
            let (workspace, directory) =
                (backend.workspace().into(), backend.directory().path().into());
            (addr.clone(), RootContext { workspace, directory, find_state_owner })
        });
        contexts.collect()
    }

    /// Encrypts a plan file with the settings of the first root that encrypts its plans.
    pub fn encrypt_plan(&self, plaintext: Vec<u8>) -> Result<Vec<u8>> {
        match self.backends.values().find(|backend| backend.encrypts_plans()) {
            Some(backend) => backend.encrypt_plan(plaintext),
            None => Ok(plaintext),
        }
    }

    /// Fails unless `reviewed` was created for several roots, and from the states of those that it
    /// shares with this run.
    pub fn check_reviewed_plan(&self, reviewed: &PlanFile) -> Result<()> {
        if reviewed.config.get_composition().is_none() {
            return Err(OptionsError::DiffersFromSavedPlan("-all").into());
        }
        for (addr, backend, stored) in self.iter_roots() {
            let Some(header) = reviewed.header.roots.get(addr) else { continue };
            let (planned, selected) =
                (header.selection.workspace.clone(), backend.workspace().to_owned());
            let result = if planned == selected {
                header.check_lineage(stored)
            } else {
                Err(PlanFileError::WorkspaceMismatch { planned, selected })
            };
            result.map_err(|error| attribute_diagnostics(Error::from(error).into(), addr))?;
        }
        Ok(())
    }

    /// Returns a complete state for each root.
    fn split_state(&self, merged: &State) -> BTreeMap<RootAddr, State> {
        let mut parts = StateSplitter::default().split_state(merged);
        let states = self.roots.iter().map(|(addr, root)| {
            let notes = copy_other_notes(root.session.state());
            (addr.clone(), State { notes, ..parts.remove(addr).unwrap_or_default() })
        });
        states.collect()
    }

    /// Performs the transfers of `plan`, and starts an apply in each root.
    pub fn begin(&mut self, plan: &Plan, work: PlannedWork) -> Result<Arc<dyn Recorder>> {
        let (priors, work) = (self.split_state(&plan.prior), split_work(work));
        transfer_objects(&mut self.roots, &priors, &plan.transfers)?;
        self.is_destroy = plan.options.mode == Mode::Destroy;
        let upstream = &self.upstream;
        let journals = update_concurrently(&mut self.roots, |root| {
            let (addr, outputs) = (root.addr.clone(), root.session.state().outputs.clone());
            let result =
                root.session.begin(&priors[&addr], work.get(&addr).cloned().unwrap_or_default());
            let recorder = root.attribute_error(result)?;
            let checkpoint = root.attribute_error(root.session.create_checkpoint())?;
            let upstream = upstream.get(&addr).cloned().unwrap_or_default();
            Ok((addr, RootJournal { recorder, checkpoint, upstream, outputs }))
        })?;
        Ok(Arc::new(RootRecorder::new(journals.into_iter().collect(), self.is_destroy)))
    }

    /// Stores each root's part of `result`. A failure in one root does not stop the others.
    pub fn commit(&mut self, config: &Config, result: &State) -> Result<()> {
        let mut states = self.split_state(result);
        if self.is_destroy {
            let has_objects =
                |it: &State| it.resources.keys().any(|it| it.name.mode == BlockMode::Managed);
            let remaining =
                self.upstream.iter().filter(|(addr, _)| states.get(addr).is_some_and(has_objects));
            // A root that still has objects needs the outputs of its dependencies to run alone.
            for addr in BTreeSet::from_iter(remaining.flat_map(|(_, upstream)| upstream)) {
                if let Some((state, root)) = states.get_mut(addr).zip(self.roots.get(addr)) {
                    state.outputs.clone_from(&root.session.state().outputs);
                }
            }
        }
        let result = update_concurrently(&mut self.roots, |root| root.commit(&states[&root.addr]));
        self.merged = merge_roots(config, &self.roots);
        result.map(drop)
    }

    /// Releases every lock.
    pub fn close(&mut self) -> Result<()> {
        let close = |root: &mut OpenRoot| {
            let result = root.session.close();
            root.attribute_error(result)
        };
        update_concurrently(&mut self.roots, close).map(drop)
    }
}

fn merge_roots(config: &Config, roots: &BTreeMap<RootAddr, OpenRoot>) -> State {
    merge_states(config, &Vec::from_iter(roots.iter().map(|(addr, it)| (addr, it.session.state()))))
}

fn split_work(work: PlannedWork) -> BTreeMap<RootAddr, PlannedWork> {
    let mut parts = BTreeMap::<_, PlannedWork>::new();
    for (addr, operation) in work.operations {
        let Some(root) = addr.instance.get_root_addr() else { continue };
        let addr = ObjectAddr { instance: addr.instance.without_root(), ..addr };
        parts.entry(root).or_default().operations.insert(addr, operation);
    }
    for (root, block) in work.deferred_blocks.iter().filter_map(|it| RootAddr::split_name(it)) {
        parts.entry(root).or_default().deferred_blocks.push(block.to_owned());
    }
    parts
}

/// Calls `update` for every root, on several threads, and returns all errors together.
fn update_concurrently<T: Send>(
    roots: &mut BTreeMap<RootAddr, OpenRoot>,
    update: impl Fn(&mut OpenRoot) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = map_concurrently(roots.values_mut(), STATE_CONCURRENCY, update);
    let mut errors = Diagnostics::new();
    let values = results.into_iter().filter_map(|result| errors.check(result)).collect();
    Ok(errors.into_result(values)?)
}
