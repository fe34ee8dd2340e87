//! Runs rolling replacements: each batch extends the execution graph once the last has finished.
//!
//! An instance of a later batch is held, so it keeps its object and its value. A node that depends
//! on a pool is evaluated again only in the batches whose changes need it, and after the last one.

use plumb_config::addr::{ConfigResource, InstanceAddr};
use plumb_config::{Reference, Referent};
use plumb_syntax::Expr;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch_queue::{BatchQueue, BatchStep, StepKind};
use super::context::ApplyContext;
use super::progress::ApplyProgress;
use crate::evaluation::NodeInstance;
use crate::event::Event;
use crate::graph::{ConfigGraph, NodeKind};
use crate::ids::{ChangeId, NodeInstanceId};
use crate::order::{ChangeRecord, NodeStatus, StepStatus};
use crate::plan::{Action, Change, Roll};

pub(super) struct RollRunner<'a> {
    context: &'a ApplyContext<'a>,
    progress: &'a ApplyProgress,
    pub queue: BatchQueue,
    /// The index of the running batch.
    batch: usize,
    /// With absolute batch indices.
    rolls: Vec<Roll>,
    /// The rolls whose changes have not been queued yet.
    new_rolls: Vec<Roll>,
    /// The number of change records that have been searched for `batches`.
    searched_count: usize,
    /// Indexed by node instance: its value must be computed again before it is read.
    is_outdated: Vec<bool>,
    /// The deferred nodes that depend on a pool, with the status that they get back in the last batch.
    deferred_nodes: FxHashMap<NodeInstanceId, NodeStatus>,
    /// The number of unfinished changes and nodes when steps were last cancelled.
    blocked_count: usize,
    /// The index of the first change record of a planning that `planned_records` does not have yet.
    first_planned_record: Option<usize>,
    /// The indices of the change records that were planned during the apply, until they are approved.
    planned_records: Vec<usize>,
    /// For each queued instance that was planned again, the deletion batch that its first plan chose.
    replanned_deletions: FxHashMap<InstanceAddr, usize>,
}

impl<'a> RollRunner<'a> {
    pub fn new(context: &'a ApplyContext<'a>, progress: &'a ApplyProgress) -> Self {
        Self {
            context,
            progress,
            queue: BatchQueue::default(),
            batch: 0,
            rolls: Vec::new(),
            new_rolls: context.plan.rolls.clone(),
            searched_count: 0,
            is_outdated: Vec::new(),
            deferred_nodes: FxHashMap::default(),
            blocked_count: 0,
            first_planned_record: None,
            planned_records: Vec::new(),
            replanned_deletions: FxHashMap::default(),
        }
    }

    /// Call it after each planning during the apply, before its changes are added.
    pub fn add_rolls(&mut self, rolls: Vec<Roll>) {
        self.first_planned_record.get_or_insert(self.progress.changes.borrow().records.len());
        self.new_rolls.extend(rolls);
    }

    /// Returns the rolls that have been planned and not started.
    pub fn list_new_rolls(&self) -> Vec<Roll> {
        self.new_rolls.clone()
    }

    /// Whether `node` is left for a later batch.
    pub fn is_postponed(&self, node: NodeInstanceId) -> bool {
        self.is_outdated.get(node.index()) == Some(&true)
    }

    /// Queues the steps of the new changes that must wait for a batch.
    pub fn queue_new_changes(&mut self) {
        let record_count = self.progress.changes.borrow().records.len();
        self.planned_records
            .extend(self.first_planned_record.take().unwrap_or(record_count)..record_count);
        self.queue_batched_changes();
        if self.context.has_later_batch.get() {
            self.delay_planned_deletions();
            self.delay_deletions_for_postponed_nodes();
        }
        let changes = self.progress.changes.borrow();
        self.planned_records.retain(|&index| changes.records[index].is_held);
    }

    /// A planning during the apply does not see the queue, whose objects can have former dependencies.
    fn delay_planned_deletions(&mut self) {
        let (graph, records) =
            (self.context.walk.graph, &mut self.progress.changes.borrow_mut().records);
        if !self.planned_records.iter().any(|&index| records[index].has_runnable_deletion()) {
            return;
        }
        let last_uses = self.queue.find_last_uses(|step| {
            let configured = graph.get_configured_dependencies(&step.change.addr.config());
            let recorded = step.prior_object.iter().flat_map(|object| object.dependencies.iter());
            recorded.filter(|block| !configured.contains(block)).cloned().collect()
        });
        let get_last_use = |change: &Change| {
            let planned = self.replanned_deletions.get(&change.addr);
            planned.or_else(|| last_uses.get(&change.addr.config())).copied()
        };
        let indices = self.planned_records.iter().copied();
        self.queue.delay_deletions((records, indices), get_last_use, self.batch);
    }

    /// A postponed deferred node is planned in the last batch, so its objects' dependencies stay.
    fn delay_deletions_for_postponed_nodes(&mut self) {
        if self.deferred_nodes.is_empty() {
            return;
        }
        let state = self.context.writer.state.borrow();
        let postponed = state.objects().filter(|(addr, ..)| {
            let owner = self.context.walk.instances.find_owner(&addr.instance.resource);
            owner.is_some_and(|owner| self.deferred_nodes.contains_key(&owner.id))
        });
        let used: FxHashSet<_> =
            postponed.flat_map(|(.., object)| object.dependencies.iter()).collect();
        let last_batch = self.queue.get_last_batch();
        let get_last_use =
            |change: &Change| used.contains(&change.addr.config()).then_some(last_batch);
        let records = &mut self.progress.changes.borrow_mut().records;
        let indices = 0..records.len();
        self.queue.delay_deletions((records, indices), get_last_use, self.batch);
    }

    /// Moves the new changes that have `batches` to the queue, and starts their first batch. If
    /// one of them awaits approval, they all do.
    fn queue_batched_changes(&mut self) {
        let mut changes = self.progress.changes.borrow_mut();
        let record_count = changes.records.len();
        let records = changes.records[self.searched_count..].iter_mut();
        let records: Vec<_> = records.filter(|record| record.is_waiting_for_batch()).collect();
        if records.iter().any(|record| record.is_held) {
            return records.into_iter().for_each(|record| record.is_held = true);
        }
        let earlier_count = std::mem::replace(&mut self.searched_count, record_count);
        if records.is_empty() {
            return;
        }
        let (walk, mut addrs) = (self.context.walk, Vec::new());
        for record in records {
            record.withdraw();
            let change = &record.change;
            if let Some((node, _)) = walk.instances.find_block(&change.addr.resource)
                && !change.before.is_null()
                && !change.after.is_null()
            {
                walk.values.set_instance_value(node.id, &change.addr.key, change.before.clone());
            }
            addrs.push(record.change.addr.clone());
            self.queue.push_change(record, self.batch);
        }
        let earlier = &mut changes.records[..earlier_count];
        if earlier.iter().any(ChangeRecord::has_runnable_deletion) {
            let last_uses = self.queue.find_last_uses(|step| {
                let (addr, object) = (&step.change.addr, step.prior_object.as_ref());
                walk.graph.iter_all_dependencies(addr, object).cloned().collect()
            });
            let get_last_use = |change: &Change| last_uses.get(&change.addr.config()).copied();
            self.queue.delay_deletions((earlier, 0..earlier_count), get_last_use, self.batch);
        }
        drop(changes);
        let new_rolls = self.new_rolls.drain(..);
        self.rolls
            .extend(new_rolls.map(|it| Roll { first_batch: it.first_batch + self.batch, ..it }));
        self.hold_queued_instances();
        self.mark_outdated(self.find_blocks(addrs.iter()));
        let unplanned = self.progress.nodes.list_unplanned().into_iter();
        let deferred = unplanned.filter(|node| self.is_outdated[node.index()]);
        self.deferred_nodes.extend(deferred.map(|node| (node, self.progress.nodes.get(node))));
        self.start_batch();
    }

    /// Keeps the planner from changing the instances that wait for a batch.
    pub fn hold_queued_instances(&self) {
        let steps = self.queue.iter_steps().filter(|step| !step.is_deletion());
        let mut held = self.progress.held_instances.borrow_mut();
        held.extend(steps.map(|step| step.change.addr.clone()));
    }

    /// Starts the next batch, after ending the rolls that have failed. Returns whether there was one.
    pub fn start_next_batch(&mut self) -> bool {
        if self.queue.get_next_batch().is_none() {
            return false;
        }
        self.cancel_blocked_steps();
        self.batch = self.queue.get_next_batch().unwrap_or(self.batch + 1);
        self.start_batch();
        true
    }

    fn cancel_blocked_steps(&mut self) {
        let (walk, progress) = (self.context.walk, self.progress);
        let changes = progress.changes.borrow();
        let records = changes.records.iter();
        let records = records.filter(|it| it.is_unfinished() || it.actions == StepStatus::Failed);
        let mut blocked: Vec<_> = records
            .map(|record| (record.change.addr.config(), record.prior_object.clone()))
            .collect();
        for node in progress.nodes.list_undetermined() {
            let block = walk.instances.get_node(node).node.as_block();
            blocked.extend(block.map(|block| (block.addr.clone(), None)));
        }
        if std::mem::replace(&mut self.blocked_count, blocked.len()) == blocked.len() {
            return;
        }
        let mut used: FxHashSet<ConfigResource> = FxHashSet::default();
        for (block, object) in &blocked {
            let recorded = object.iter().flat_map(|object| object.dependencies.iter());
            used.extend(recorded.chain(walk.graph.get_configured_dependencies(block)).cloned());
        }
        let blocked = blocked.into_iter().map(|(block, _)| block).collect();
        let cancelled = self.queue.cancel_steps(walk.graph, blocked, used);
        let addrs =
            cancelled.iter().filter(|step| !step.is_deletion()).map(|step| &step.change.addr);
        self.find_blocks(addrs)
            .into_iter()
            .for_each(|id| progress.nodes.set(id, NodeStatus::Failed));
        self.rolls.retain(|roll| !cancelled.iter().any(|it| it.change.addr.config() == roll.block));
    }

    fn start_batch(&mut self) {
        let steps = self.queue.take_steps(self.batch);
        for roll in &self.rolls {
            let index = self.batch.checked_sub(roll.first_batch);
            if let Some(index) = index.filter(|index| *index < roll.batch_count) {
                let (block, count) = (&roll.block, roll.batch_count);
                self.context.walk.run.events.emit(Event::BatchStarted { block, index, count });
            }
        }
        let changing = steps.iter().filter(|step| !step.is_deletion());
        self.mark_outdated(self.find_blocks(changing.clone().map(|step| &step.change.addr)));
        let repeated = changing.filter(|step| matches!(step.kind, StepKind::Replan { .. }));
        let replanned = FxHashSet::from_iter(self.find_blocks(repeated.map(|it| &it.change.addr)));
        let has_later_batch = self.queue.get_next_batch().is_some()
            || steps.iter().any(|step| step.get_last_batch() > Some(self.batch));

        let is_replanned = |addr: &InstanceAddr| {
            let owner = self.context.walk.instances.find_owner(&addr.resource);
            owner.is_some_and(|node| replanned.contains(&node.id))
        };
        if !replanned.is_empty() {
            self.progress.changes.borrow_mut().withdraw_changes(is_replanned);
        }
        let steps: Vec<_> =
            steps.into_iter().map(|it| (is_replanned(&it.change.addr), it)).collect();
        steps.into_iter().for_each(|(is_replanned, step)| self.start_step(step, is_replanned));
        self.context.has_later_batch.set(has_later_batch);
        self.update_statuses(&replanned, has_later_batch);
    }

    fn start_step(&mut self, step: BatchStep, is_replanned: bool) {
        let (writer, mut changes) = (self.context.writer, self.progress.changes.borrow_mut());
        let (addr, state) = (&step.change.addr, writer.state.borrow());
        if !step.is_deletion() {
            self.progress.held_instances.borrow_mut().remove(addr);
        }
        match step.kind {
            StepKind::Delete(id) => {
                if state.object(&changes.get_removed_addr(id)).is_some()
                    && changes.get_change(id).action == Action::CreateThenDelete
                {
                    changes.records[id.index()].destroy = StepStatus::Pending;
                }
            }
            StepKind::Replan { last } => {
                self.replanned_deletions.insert(addr.clone(), self.batch);
                changes.prepare_repetition(addr);
                writer.count_once(addr);
                if last > self.batch {
                    self.queue.push_step(self.batch + 1, step);
                }
            }
            StepKind::Start { deletion } if is_replanned && !step.is_deletion() => {
                self.replanned_deletions.insert(addr.clone(), deletion);
                changes.prepare_repetition(addr);
            }
            StepKind::Start { deletion } => {
                let id = ChangeId::from_index(changes.records.len());
                let record = changes.add_change(step.change.clone(), &state);
                if deletion > self.batch {
                    record.destroy = StepStatus::Done;
                    self.queue
                        .push_step(deletion, BatchStep { kind: StepKind::Delete(id), ..step });
                }
            }
        }
    }

    /// Schedules the outdated nodes that this batch needs, and postpones the others.
    fn update_statuses(&mut self, replanned: &FxHashSet<NodeInstanceId>, has_later_batch: bool) {
        let (walk, nodes) = (self.context.walk, &self.progress.nodes);
        let is_needed = has_later_batch.then(|| self.find_needed_nodes(replanned));
        for index in (0..self.is_outdated.len()).filter(|&index| self.is_outdated[index]) {
            let id = NodeInstanceId::from_index(index);
            if nodes.get(id) == NodeStatus::Failed {
                continue;
            }
            if is_needed.as_ref().is_some_and(|is_needed| !is_needed[index]) {
                nodes.set(id, NodeStatus::Final);
                continue;
            }
            let status = match self.deferred_nodes.remove(&id) {
                Some(status) => status,
                None if replanned.contains(&id) => NodeStatus::Unplanned { awaits_apply: false },
                None => NodeStatus::Pending,
            };
            nodes.set(id, status);
            walk.evaluator.discard_memo(id);
        }
        for (index, is_outdated) in self.is_outdated.iter_mut().enumerate() {
            *is_outdated &= is_needed.as_ref().is_some_and(|is_needed| !is_needed[index]);
        }
    }

    /// Returns, indexed by node instance, whether the unfinished work reads its value.
    fn find_needed_nodes(&self, replanned: &FxHashSet<NodeInstanceId>) -> Vec<bool> {
        let (walk, changes) = (self.context.walk, self.progress.changes.borrow());
        let mut stack = Vec::from_iter(replanned.iter().copied());
        let mut blocks = FxHashSet::default();
        for record in changes.records.iter().filter(|record| record.is_unfinished()) {
            let provider = walk.graph.providers.get(&record.change.provider);
            stack.extend(
                provider.and_then(|&id| walk.instances.find_single_node(id)).map(|it| it.id),
            );
            if record.apply != StepStatus::Done {
                blocks.extend(
                    walk.instances.find_block(&record.change.addr.resource).map(|it| it.0.id),
                );
            }
        }
        for &block in &blocks {
            walk.instances
                .for_each_dependency(&walk.instances.get_node(block), |id| stack.push(id));
        }
        if !changes.invocations.is_empty() {
            stack.extend(walk.instances.iter_nodes_from(0).filter_map(|node| {
                let NodeKind::Triggers(owner) = node.node.kind else { return None };
                let owner = node.module.find_node(&walk.graph[owner])?;
                (blocks.contains(&owner) || replanned.contains(&owner)).then_some(node.id)
            }));
        }
        let mut is_needed = vec![false; self.is_outdated.len()];
        while let Some(id) = stack.pop() {
            if self.is_outdated[id.index()] && !std::mem::replace(&mut is_needed[id.index()], true)
            {
                walk.instances
                    .for_each_dependency(&walk.instances.get_node(id), |id| stack.push(id));
            }
        }
        is_needed
    }

    /// Marks `blocks` and their dependents as outdated.
    fn mark_outdated(&mut self, blocks: Vec<NodeInstanceId>) {
        let walk = self.context.walk;
        let is_dependent = walk.instances.find_descendants(blocks);
        self.is_outdated.resize(is_dependent.len(), false);
        for node in walk.instances.iter_nodes_from(0).filter(|node| is_dependent[node.id.index()]) {
            let is_final = self.progress.nodes.get(node.id) == NodeStatus::Final;
            if walk.selection.includes_node(node.node.id)
                && !(is_final && node.node.is_evaluated_once())
            {
                self.is_outdated[node.id.index()] = true;
                if !has_stable_expansion(walk.graph, &node, &is_dependent) {
                    self.context.expansions.borrow_mut().remove(&node.id);
                }
                walk.evaluator.discard_memo(node.id);
            }
        }
    }

    fn find_blocks<'i>(
        &self,
        addrs: impl Iterator<Item = &'i InstanceAddr>,
    ) -> Vec<NodeInstanceId> {
        let blocks =
            addrs.filter_map(|addr| self.context.walk.instances.find_block(&addr.resource));
        blocks.map(|(node, _)| node.id).collect()
    }

    /// Gives the nodes that a stopped apply has postponed their status back.
    pub fn restore_postponed_nodes(&self) {
        let ids = (0..self.is_outdated.len()).map(NodeInstanceId::from_index);
        for id in ids.filter(|&id| self.is_postponed(id)) {
            if self.progress.nodes.get(id) == NodeStatus::Final {
                self.progress.nodes.set(id, NodeStatus::Pending);
            }
        }
    }
}

/// Whether the `count` or `for_each` of `node` reads only variables and local values that
/// `is_changing`, which is indexed by node instance, rejects.
fn has_stable_expansion(graph: &ConfigGraph, node: &NodeInstance, is_changing: &[bool]) -> bool {
    let (nodes, block) = (graph.get_module_nodes(node.node.module), node.node.as_block());
    let exprs = block.and_then(|block| block.decl.repetition.expr()).into_iter();
    exprs.flat_map(Expr::traversals).all(|traversal| {
        let id = match Reference::parse(traversal).map(|reference| reference.subject) {
            Ok(Referent::Variable(name)) => nodes.inputs.get(&name),
            Ok(Referent::Local(name)) => nodes.locals.get(&name),
            _ => None,
        };
        id.and_then(|id| node.module.find_node(&graph[id]))
            .is_some_and(|id| !is_changing[id.index()])
    })
}
