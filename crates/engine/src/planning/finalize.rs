//! Completes a plan with what only the whole list of changes can determine.

use std::rc::Rc;

use plumb_config::addr::{InstanceAddr, Mode as BlockMode};
use plumb_state::{Edit, State};
use rustc_hash::FxHashSet;

use super::builder::PlanDraft;
use super::checks::{
    check_import_collisions, check_prevent_destroy, is_configured, warn_of_forgotten_objects,
    warn_of_options, warn_of_possible_conflict,
};
use super::context::PlanContext;
use super::holding::hold_deletions;
use super::outputs::{plan_destroyed_outputs, plan_evaluated_outputs};
use super::relevant::find_relevant_attributes;
use super::targeted_destroy::find_instances_to_destroy;
use crate::moves::Moves;
use crate::options::Mode;
use crate::order::{ChangeRecord, NodeStatuses, Workload, order_workload, schedule_batches};
use crate::plan::{Action, Change, Plan};
use crate::scheduler::Outcome;
use crate::walk::WalkOutcomes;

pub(super) async fn finalize_plan(
    context: &PlanContext<'_>,
    moves: &Moves,
    outcomes: &WalkOutcomes,
    mut draft: PlanDraft,
) -> Plan {
    let (walk, mode, diagnostics) =
        (context.walk, context.walk.options.mode, context.walk.diagnostics);
    let prior =
        build_prior_state(context.state.borrow().clone(), std::mem::take(&mut draft.state_edits));
    if mode != Mode::Destroy {
        draft.plan.outputs =
            plan_evaluated_outputs(context, |node| outcomes.get_outcome(node) == Outcome::Deferred);
    }
    if walk.options.no_destroy {
        hold_deletions(&walk, &mut draft, &prior, &[]);
    }
    let PlanDraft { mut plan, mut changes, .. } = draft;
    plan.prior = prior;
    plan.modules = walk.instances.list_modules();
    if !walk.options.is_speculative {
        add_fingerprints(context, &mut plan, &changes);
    }
    let unfinished = walk
        .instances
        .iter_nodes_from(0)
        .filter(|node| outcomes.get_outcome(node.id) != Outcome::Done);
    let is_checked = |node| mode != Mode::Destroy && walk.selection.includes_node(node);
    plan.checks = walk.evaluator.checks.take_checks(
        walk.graph,
        unfinished.map(|node| node.node.id),
        is_checked,
    );
    if mode == Mode::Destroy {
        Box::pin(finalize_destroy(context, &mut plan, &mut changes)).await;
    } else {
        plan.rolls = schedule_batches(walk.graph, &mut changes, &plan, &plan.prior);
        if !diagnostics.has_errors() {
            diagnostics.report(moves.check_sources(walk.graph.config, &plan.modules, |addr| {
                is_configured(context, addr)
            }));
            let addrs = changes.iter().map(|change| &change.addr);
            diagnostics.report(
                moves.check_removals(&plan.modules, addrs.filter(|it| is_configured(context, it))),
            );
        }
    }
    let option_warnings = warn_of_options(context);
    context.stores.blocks.clear();
    if changes.iter().any(|change| change.action.destroys() || change.conditional) {
        resolve_order(context, &plan, &mut changes);
    }
    plan.changes = changes.into_iter().map(Rc::unwrap_or_clone).collect();
    if plan.deferred.is_empty() && !plan.changes.iter().any(|change| change.conditional) {
        plan.instance_reads = Vec::new();
    }
    plan.relevant_attributes = find_relevant_attributes(&walk, &plan);
    diagnostics
        .report(plan.changes.iter().filter_map(|change| check_prevent_destroy(walk.graph, change)));
    diagnostics.report(
        check_import_collisions(walk.graph, plan.changes.iter())
            .into_iter()
            .map(|(_, error)| error),
    );
    diagnostics.report(warn_of_possible_conflict(walk.graph, &plan));
    diagnostics.report(option_warnings.into_iter().chain(warn_of_forgotten_objects(&plan)));
    plan
}

fn add_fingerprints(context: &PlanContext, plan: &mut Plan, changes: &[Rc<Change>]) {
    let (graph, provenance) = (context.walk.graph, context.provenance);
    // A held object does not get its configured values.
    let held: FxHashSet<_> = plan.held_changes.iter().map(|held| &held.change.addr).collect();
    let planned = changes.iter().map(|it| &**it).filter(|change| !held.contains(&change.addr));
    plan.inputs = provenance.build_fingerprints(graph, planned.clone(), &plan.prior);
    plan.interim_inputs =
        provenance.build_interim_fingerprints(graph, planned, &plan.prior, &plan.inputs);
}

fn build_prior_state(mut state: State, edits: Vec<Edit>) -> State {
    for edit in edits {
        match edit {
            Edit::Put { addr, provider, object } => drop(state.put(&addr, &provider, object)),
            other => drop(state.apply(&other.into())),
        }
    }
    state
}

async fn finalize_destroy(
    context: &PlanContext<'_>,
    plan: &mut Plan,
    changes: &mut Vec<Rc<Change>>,
) {
    let walk = context.walk;
    plan.drift.clear();
    plan.outputs = plan_destroyed_outputs(context, &plan.prior).await;
    let narrowed = match walk.options.targets.as_slice() {
        [] => None,
        _ => Some(find_instances_to_destroy(context, &plan.prior).await),
    };
    let is_destroyed = |addr: &InstanceAddr| match &narrowed {
        Some(destroyed) => destroyed.contains(addr),
        None => walk.selection.includes_object(walk.graph, addr, Mode::Destroy),
    };
    changes.retain(|change| is_destroyed(&change.addr));
    plan.invocations.retain(|it| it.get_destroyed_instance().is_none_or(&is_destroyed));
    let instances = plan.prior.instances().map(|(addr, ..)| addr);
    // The destroy can have read data sources that the stored state did not have.
    let is_removed = |addr: &InstanceAddr| !walk.selection.is_targeted() || is_destroyed(addr);
    plan.removed_data_sources =
        instances.filter(|addr| addr.mode() == BlockMode::Data && is_removed(addr)).collect();
}

/// Updates `changes` with the replacements that are certain and those that must create first, and
/// reports an error if they cannot be ordered.
fn resolve_order(context: &PlanContext, plan: &Plan, changes: &mut [Rc<Change>]) {
    let walk = context.walk;
    let active = changes.iter().filter(|change| change.action != Action::NoOp);
    let mut records: Vec<_> =
        active.map(|change| ChangeRecord::new(change.clone(), &plan.prior)).collect();
    let workload = Workload {
        graph: walk.graph,
        instances: walk.instances,
        nodes: &NodeStatuses::new(&walk, walk.selection, plan),
        state: &plan.prior,
        reads: &plan.instance_reads,
        invocations: &plan.invocations,
    };
    let result = order_workload(&workload, &mut records, 0);
    if !walk.diagnostics.has_errors() {
        walk.diagnostics.report(result.err());
    }
    for (change, record) in
        changes.iter_mut().filter(|change| change.action != Action::NoOp).zip(records)
    {
        *change = record.change;
    }
}
