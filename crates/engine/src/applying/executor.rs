//! Runs the execution graph, and extends it whenever planning or an approval adds work.

use std::cell::OnceCell;

use plumb_config::addr::InstanceAddr;
use plumb_state::ObjectAddr;
use plumb_syntax::Diagnostic;
use rustc_hash::FxHashSet;

use super::approval::Approver;
use super::context::ApplyContext;
use super::progress::ApplyProgress;
use super::replanning::{
    Staleness, add_planned_changes, invalidate_blocks, is_orphan_candidate, merge_fingerprints,
};
use super::roll::RollRunner;
use super::schedule::OperationSchedule;
use super::task_runner::TaskRunner;
use crate::evaluation::{EvaluationContext, Evaluator, Phase};
use crate::event::Event;
use crate::explain::ProvenanceTracker;
use crate::order::{NodeStatus, Task, Workload, order_workload, schedule_batches};
use crate::plan::{Change, HeldChange, Plan};
use crate::planning::{
    AppliedMoves, PlanContext, PlanStores, Planner, StateRefresher, find_omitted_nodes,
    hold_deletions, plan_evaluated_outputs,
};
use crate::scheduler::Outcome;
use crate::stop::Stop;
use crate::walk::WalkContext;

pub(super) struct Executor<'a> {
    context: &'a ApplyContext<'a>,
    progress: &'a ApplyProgress,
    /// Created when the first node is planned.
    provenance: &'a OnceCell<ProvenanceTracker>,
    /// What describes the held changes: deferred blocks, outputs, drift and causes.
    round: Plan,
    rolls: RollRunner<'a>,
    /// What `-no-destroy` has held so far.
    held_changes: &'a mut Vec<HeldChange>,
    schedule: OperationSchedule<'a>,
}

impl<'a> Executor<'a> {
    pub fn new(
        context: &'a ApplyContext<'a>,
        progress: &'a ApplyProgress,
        provenance: &'a OnceCell<ProvenanceTracker>,
        held_changes: &'a mut Vec<HeldChange>,
    ) -> Self {
        let rolls = RollRunner::new(context, progress);
        let schedule = OperationSchedule::new(context.walk, progress);
        Self {
            context,
            progress,
            provenance,
            round: Plan::default(),
            rolls,
            held_changes,
            schedule,
        }
    }

    /// Returns the changes that `approver` declined, if it did.
    pub async fn run(&mut self, approver: &dyn Approver) -> Result<Option<Plan>, Stop> {
        self.omit_held_work(self.held_changes);
        let result = self.run_rounds(approver).await;
        self.rolls.restore_postponed_nodes();
        self.schedule.store_durations();
        result
    }

    async fn run_rounds(&mut self, approver: &dyn Approver) -> Result<Option<Plan>, Stop> {
        let (context, progress, mut declined) = (self.context, self.progress, None);
        loop {
            self.rolls.queue_new_changes();
            let change_count = progress.changes.borrow().records.len();
            let has_planned = self.run_pending_work(approver).await?;
            if context.is_stopping() {
                return Ok(declined);
            }
            let has_advanced = progress.has_advanced.take();
            let has_new_changes = progress.changes.borrow().records.len() > change_count;
            let has_restarted = context.walk.providers.restart_outdated_processes();
            if self.invalidate_stale_blocks().await
                || has_restarted
                || has_new_changes
                || (has_planned && has_advanced)
            {
                continue;
            }
            let outcomes = progress.graph.list_outcomes();
            if outcomes.iter().any(|(_, outcome)| *outcome == Outcome::Deferred) {
                if declined.is_none() && progress.changes.borrow().iter_held().next().is_some() {
                    declined = self.request_approval(approver).await?;
                    continue;
                } else if has_advanced {
                    continue;
                } else if declined.is_none() && !context.walk.diagnostics.has_errors() {
                    return Err(self.build_stall_error().into());
                }
            }
            if !self.rolls.start_next_batch() {
                return Ok(declined);
            }
        }
    }

    /// Keeps the objects of `held` unchecked, and removes the nodes that they omit from the run.
    fn omit_held_work(&self, held: &[HeldChange]) {
        let (instances, progress) = (self.context.walk.instances, self.progress);
        let current = held.iter().filter(|held| held.change.deposed.is_none());
        progress.held_instances.borrow_mut().extend(current.map(|held| held.change.addr.clone()));
        if held.iter().any(|held| held.omits_dependents) {
            let is_omitted = find_omitted_nodes(instances, held);
            for node in instances.iter_nodes_from(0).filter(|node| is_omitted[node.id.index()]) {
                progress.nodes.set(node.id, NodeStatus::Final);
            }
        }
    }

    /// Extends the execution graph with all remaining work, and runs it until nothing else can run.
    /// Returns whether there were nodes to plan.
    async fn run_pending_work(&mut self, approver: &dyn Approver) -> Result<bool, Stop> {
        let (context, progress, walk) = (self.context, self.progress, self.context.walk);
        let first_index = progress.graph.get_task_count();
        self.extend_graph()?;
        self.schedule.add_tasks(first_index);
        if progress.nodes.list_unplanned().is_empty() {
            self.round.deferred.clear();
            self.run_graph(&TaskRunner::new(context, progress, None)).await?;
            return Ok(false);
        }

        let provenance = self.provenance.get_or_init(|| {
            ProvenanceTracker::new(walk.run, walk.graph, walk.options, &context.plan.prior)
        });
        // It shares the value store, so it reads each final value instead of computing another.
        let evaluator = &Evaluator::new(EvaluationContext {
            phase: Phase::Plan,
            provenance: Some(provenance),
            ..*walk
        });
        let requested = progress.requested_replacements.borrow().clone();
        let stores = &PlanStores::new(&context.writer.state.borrow(), requested);
        let (moves, refresher) = (&AppliedMoves::default(), &StateRefresher::default());
        let had_object = &|addr: &InstanceAddr| {
            let changes = progress.changes.borrow();
            changes
                .find_latest(&ObjectAddr::current(addr.clone()))
                .is_some_and(|record| !record.change.before.is_null())
        };
        let planner = Planner::new(PlanContext {
            walk: WalkContext { evaluator, ..walk },
            provenance,
            state: &context.writer.state,
            moves,
            removals: context.removals,
            refresher,
            held_instances: &progress.held_instances,
            had_object,
            stores,
        });
        let runner = TaskRunner::new(context, progress, Some(&planner));
        self.run_graph(&runner).await?;
        if context.is_stopping() {
            return Ok(true);
        }
        let planned_nodes = runner.planned_nodes.take();
        let held_objects: FxHashSet<_> =
            self.held_changes.iter().map(|held| held.change.object_addr()).collect();
        let is_candidate = |addr: &ObjectAddr| {
            is_orphan_candidate(context, progress, &planned_nodes, addr)
                && !self.rolls.queue.contains(&addr.instance)
                && !held_objects.contains(addr)
        };
        planner.plan_unmatched(is_candidate).await;
        let mut draft = planner.take_draft();
        if walk.options.no_destroy {
            hold_deletions(&walk, &mut draft, &context.writer.state.borrow(), self.held_changes);
        }
        let state = context.writer.state.borrow();
        self.rolls.add_rolls(schedule_batches(walk.graph, &mut draft.changes, &draft.plan, &state));
        drop(state);
        let changes = draft.changes.iter().map(|change| &**change);
        let inputs = provenance.build_fingerprints(walk.graph, changes, &context.plan.prior);
        merge_fingerprints(context, &inputs);
        let mut planned = add_planned_changes(context, progress, draft, approver)?;
        self.omit_held_work(&planned.held_changes);
        self.held_changes.append(&mut planned.held_changes);
        self.round.rolls = self.rolls.list_new_rolls();
        let is_deferred = walk.instances.find_descendants(progress.nodes.list_unplanned());
        self.round.outputs = plan_evaluated_outputs(&planner.context, |node| {
            is_deferred[node.index()] || self.rolls.is_postponed(node)
        });
        self.round.deferred = planned.deferred;
        self.round.drift.append(&mut planned.drift);
        self.round.explained.append(&mut planned.explained);
        Ok(true)
    }

    fn extend_graph(&self) -> Result<(), Stop> {
        let (walk, graph) = (self.context.walk, &self.progress.graph);
        let (changes, is_first) =
            (&mut *self.progress.changes.borrow_mut(), graph.get_task_count() == 0);
        let workload = Workload {
            graph: walk.graph,
            instances: walk.instances,
            nodes: &self.progress.nodes,
            state: &self.context.writer.state.borrow(),
            reads: &changes.reads,
            invocations: &changes.invocations,
        };
        // The changes of finished batches need no order, unless their actions can still run.
        let is_skipping = self.context.has_later_batch.get() && changes.invocations.is_empty();
        let finished = changes.records.iter().take_while(|it| is_skipping && !it.is_unfinished());
        let first_change = finished.count();
        let records = &mut changes.records[first_change..];
        let tasks = order_workload(&workload, records, graph.get_task_count())?;
        graph.extend(tasks, records, first_change);
        let runnable =
            graph.list_outcomes().into_iter().filter(|(_, outcome)| *outcome == Outcome::Done);
        let operations =
            runnable.filter(|(task, _)| matches!(task, Task::Apply(_) | Task::Destroy(_))).count();
        if is_first || operations > 0 {
            walk.run.events.emit(Event::ApplyStarted { operations });
        }
        Ok(())
    }

    async fn run_graph(&self, runner: &TaskRunner<'_>) -> Result<(), Stop> {
        let (walk, graph) = (self.context.walk, &self.progress.graph);
        loop {
            self.schedule.run_tasks(|task, inherited| runner.start_task(task, inherited)).await;
            if self.context.is_stopping() || !graph.scheduler.borrow().has_unfinished_tasks() {
                return Ok(());
            }
            match graph.resolve_deadlock(&walk, &mut self.progress.changes.borrow_mut().records) {
                Err(Stop::Error(errors)) => walk.diagnostics.report(errors),
                result => result?,
            }
        }
    }

    /// Returns whether any block must be planned again.
    async fn invalidate_stale_blocks(&mut self) -> bool {
        let (context, progress) = (self.context, self.progress);
        let missing = progress.read_back.remove_missing_objects(context).await;
        let blocks = missing.iter().filter_map(|addr| {
            progress.held_instances.borrow_mut().remove(addr);
            Some(context.walk.instances.find_block(&addr.resource)?.0.id)
        });
        let stale = [
            (Staleness::ChangedPlan, progress.stale_blocks.take()),
            (Staleness::MissingObject, blocks.collect()),
        ];
        let stale: Vec<_> = stale.into_iter().filter(|(_, blocks)| !blocks.is_empty()).collect();
        let has_stale_blocks = !stale.is_empty();
        for (staleness, blocks) in stale {
            invalidate_blocks(context, progress, &mut self.rolls.queue, blocks, staleness);
            self.rolls.hold_queued_instances();
        }
        has_stale_blocks
    }

    /// Shows the held changes to `approver`, and releases them or else returns them.
    async fn request_approval(&mut self, approver: &dyn Approver) -> Result<Option<Plan>, Stop> {
        let round = self.build_round();
        if !approver.approve(&round).await {
            return Ok(Some(round));
        }
        let imported_objects = self.progress.changes.borrow_mut().release_held();
        self.context.writer.update_summary(|summary| summary.import += round.summary().import);
        self.context.writer.record_edits(imported_objects)?;
        Ok(None)
    }

    fn build_round(&mut self) -> Plan {
        let (change_set, first) = (self.progress.changes.borrow(), self.context.plan);
        let mut changes: Vec<_> =
            change_set.iter_held().map(|record| Change::clone(&record.change)).collect();
        changes.sort_by_cached_key(Change::object_addr);
        Plan {
            options: first.options.clone(),
            variables: first.variables.clone(),
            timestamp: first.timestamp.clone(),
            invocations: changes
                .iter()
                .flat_map(|change| change_set.iter_invocations(&change.addr))
                .cloned()
                .collect(),
            changes,
            modules: self.context.walk.instances.list_modules(),
            sensitive_strings: self.context.walk.sensitive_strings.get_sensitive(),
            nonsensitive_strings: self.context.walk.sensitive_strings.get_nonsensitive(),
            prior: self.context.writer.state.borrow().clone(),
            ..std::mem::take(&mut self.round)
        }
    }

    fn build_stall_error(&self) -> Diagnostic {
        let addresses: Vec<_> =
            self.round.deferred.iter().map(|deferred| deferred.address.as_str()).collect();
        let detail = format!(
            "Nothing else can be applied, and these still cannot be planned: {}.",
            addresses.join(", ")
        );
        Diagnostic::error("The apply makes no progress", detail)
    }
}
