//! The changes that wait for a later batch of a rolling replacement.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{ConfigResource, InstanceAddr};
use plumb_state::Object;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::ConfigGraph;
use crate::ids::ChangeId;
use crate::order::{ChangeRecord, StepStatus, create_first_for_roll};
use crate::plan::{Action, Batches, Change};

/// One change in one batch.
pub(super) struct BatchStep {
    /// Its `batches` are `None`.
    pub change: Rc<Change>,
    /// The object that the change updates or removes.
    pub prior_object: Option<Arc<Object>>,
    pub kind: StepKind,
}

#[derive(Clone, Copy)]
pub(super) enum StepKind {
    /// Starts the change as it was planned. Its old object is deleted in the batch `deletion`.
    Start { deletion: usize },
    /// Plans the instance again, in this batch and in each one up to `last`.
    Replan { last: usize },
    /// Deletes the object that this change deposed.
    Delete(ChangeId),
}

impl BatchStep {
    /// Returns `None` for a step that ends in the batch for which it is queued.
    pub fn get_last_batch(&self) -> Option<usize> {
        match self.kind {
            StepKind::Start { deletion: batch } | StepKind::Replan { last: batch } => Some(batch),
            StepKind::Delete(_) => None,
        }
    }

    pub fn is_deletion(&self) -> bool {
        self.change.action == Action::Delete || matches!(self.kind, StepKind::Delete(_))
    }
}

#[derive(Default)]
pub(super) struct BatchQueue {
    steps: BTreeMap<usize, Vec<BatchStep>>,
    /// The number of steps of each instance.
    step_counts: FxHashMap<InstanceAddr, usize>,
}

impl BatchQueue {
    /// Queues a change whose `batches` count from `offset`.
    pub fn push_change(&mut self, record: &ChangeRecord, offset: usize) {
        let (mut change, prior_object) = (record.change.clone(), record.prior_object.clone());
        let batches = Rc::make_mut(&mut change).batches.take().unwrap_or_default();
        let Batches { first, last, deletion } = batches;
        let kind = match first == last {
            true => StepKind::Start { deletion: offset + deletion },
            false => StepKind::Replan { last: offset + last },
        };
        self.push_step(offset + first, BatchStep { change, prior_object, kind });
    }

    pub fn push_step(&mut self, batch: usize, step: BatchStep) {
        *self.step_counts.entry(step.change.addr.clone()).or_default() += 1;
        self.steps.entry(batch).or_default().push(step);
    }

    /// Queues each pending deletion among these `indices` of `records` for the batch that
    /// `get_last_use` returns, if that follows `current_batch`. A replacement then creates first.
    pub fn delay_deletions(
        &mut self,
        (records, indices): (&mut [ChangeRecord], impl Iterator<Item = usize>),
        get_last_use: impl Fn(&Change) -> Option<usize>,
        current_batch: usize,
    ) {
        for index in indices {
            let record = &mut records[index];
            let last_use =
                record.has_runnable_deletion().then(|| get_last_use(&record.change)).flatten();
            let Some(batch) = last_use.filter(|batch| *batch > current_batch) else { continue };
            if record.change.action == Action::DeleteThenCreate {
                create_first_for_roll(Rc::make_mut(&mut record.change));
            }
            let kind = match record.change.action {
                Action::Delete => StepKind::Start { deletion: batch },
                _ => StepKind::Delete(ChangeId::from_index(index)),
            };
            record.destroy = StepStatus::Done;
            let (change, prior_object) = (record.change.clone(), record.prior_object.clone());
            self.push_step(batch, BatchStep { change, prior_object, kind });
        }
    }

    pub fn take_steps(&mut self, batch: usize) -> Vec<BatchStep> {
        let steps = self.steps.remove(&batch).unwrap_or_default();
        for step in &steps {
            self.step_counts.entry(step.change.addr.clone()).and_modify(|count| *count -= 1);
        }
        steps
    }

    pub fn get_next_batch(&self) -> Option<usize> {
        self.steps.keys().next().copied()
    }

    /// Returns the last batch that any step reaches, or 0 if there is no step.
    pub fn get_last_batch(&self) -> usize {
        let ends = self.iter_steps().filter_map(BatchStep::get_last_batch);
        ends.chain(self.steps.keys().copied()).max().unwrap_or_default()
    }

    pub fn contains(&self, addr: &InstanceAddr) -> bool {
        self.step_counts.get(addr).is_some_and(|count| *count > 0)
    }

    pub fn iter_steps(&self) -> impl Iterator<Item = &BatchStep> {
        self.steps.values().flatten()
    }

    /// Returns, for each block that `list_used` returns for a step, the last batch with such a step.
    pub fn find_last_uses(
        &self,
        list_used: impl Fn(&BatchStep) -> Vec<ConfigResource>,
    ) -> FxHashMap<ConfigResource, usize> {
        let mut last_uses = FxHashMap::default();
        for (&batch, step) in
            self.steps.iter().flat_map(|(batch, steps)| steps.iter().map(move |step| (batch, step)))
        {
            let batch = if let StepKind::Start { deletion } = step.kind { deletion } else { batch };
            for block in list_used(step) {
                let last_use = last_uses.entry(block).or_insert(batch);
                *last_use = batch.max(*last_use);
            }
        }
        last_uses
    }

    /// Makes the instances that `is_stale` accepts be planned again when their batch starts.
    pub fn invalidate_steps(&mut self, is_stale: impl Fn(&InstanceAddr) -> bool) {
        for (&batch, steps) in &mut self.steps {
            for step in steps.iter_mut().filter(|it| !it.is_deletion() && is_stale(&it.change.addr))
            {
                if matches!(step.kind, StepKind::Start { deletion } if deletion == batch) {
                    step.kind = StepKind::Replan { last: batch };
                }
            }
        }
    }

    /// Removes and returns the steps that are related to the `blocked` blocks by dependencies in
    /// either direction, also through other removed steps. `used` has the dependencies of `blocked`.
    /// `contains` still accepts their instances, so that nothing plans them again.
    pub fn cancel_steps(
        &mut self,
        graph: &ConfigGraph,
        mut blocked: FxHashSet<ConfigResource>,
        mut used: FxHashSet<ConfigResource>,
    ) -> Vec<BatchStep> {
        let mut cancelled = Vec::new();
        loop {
            let initial_count = cancelled.len();
            for (batch, step) in std::mem::take(&mut self.steps)
                .into_iter()
                .flat_map(|(batch, steps)| steps.into_iter().map(move |step| (batch, step)))
            {
                let (addr, object) = (&step.change.addr, step.prior_object.as_ref());
                let (block, dependencies) =
                    (addr.config(), || graph.iter_all_dependencies(addr, object));
                let is_related = blocked.contains(&block)
                    || used.contains(&block)
                    || dependencies().any(|dependency| blocked.contains(dependency));
                if !is_related {
                    self.steps.entry(batch).or_default().push(step);
                    continue;
                }
                used.extend(dependencies().cloned());
                blocked.extend((!step.is_deletion()).then_some(block));
                cancelled.push(step);
            }
            if cancelled.len() == initial_count {
                return cancelled;
            }
        }
    }
}
