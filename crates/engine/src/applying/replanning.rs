//! Plans nodes during an apply: marks stale ones as unplanned, and adds the planned changes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{InstanceAddr, Mode};
use plumb_state::{Edit, ObjectAddr};
use rustc_hash::FxHashSet;

use super::approval::Approver;
use super::batch_queue::BatchQueue;
use super::context::ApplyContext;
use super::progress::ApplyProgress;
use crate::cause::CauseKind;
use crate::explain::covers_more_literals;
use crate::graph::NodeKind;
use crate::ids::NodeInstanceId;
use crate::order::{ChangeRecord, NodeStatus, StepStatus};
use crate::plan::{Action, Change, HeldChange, Plan};
use crate::planning::{PlanDraft, check_import_collisions, check_prevent_destroy};
use crate::stop::Stop;

/// Why the plans of some blocks and their dependents no longer hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Staleness {
    /// A pending change differs from the plan. Dependents are planned with it, because they may
    /// have to be destroyed first.
    ChangedPlan,
    /// An applied object is missing. Dependents are planned after it is created again.
    MissingObject,
}

pub(super) fn invalidate_blocks(
    context: &ApplyContext,
    progress: &ApplyProgress,
    queue: &mut BatchQueue,
    blocks: Vec<NodeInstanceId>,
    staleness: Staleness,
) {
    let (walk, roots) = (context.walk, FxHashSet::from_iter(blocks.iter().copied()));
    let is_stale = walk.instances.find_descendants(blocks);
    for node in walk.instances.iter_nodes_from(0).filter(|node| is_stale[node.id.index()]) {
        let awaits_apply = staleness == Staleness::MissingObject && !roots.contains(&node.id);
        let status = match (progress.nodes.get(node.id), &node.node.kind) {
            _ if !walk.selection.includes_node(node.node.id) => continue,
            (NodeStatus::Failed | NodeStatus::Unplanned { .. }, _) => continue,
            _ if node.node.is_evaluated_once() => continue,
            (_, NodeKind::Block(_)) => NodeStatus::Unplanned { awaits_apply },
            (_, NodeKind::Expand(..)) if awaits_apply => NodeStatus::Unplanned { awaits_apply },
            _ => NodeStatus::Pending,
        };
        progress.nodes.set(node.id, status);
        context.expansions.borrow_mut().remove(&node.id);
        walk.evaluator.discard_memo(node.id);
    }
    let find_owner =
        |addr: &InstanceAddr| walk.instances.find_owner(&addr.resource).map(|owner| owner.id);
    let has_stale_owner =
        |addr: &InstanceAddr| find_owner(addr).is_some_and(|id| is_stale[id.index()]);
    progress.changes.borrow_mut().withdraw_changes(has_stale_owner);
    queue.invalidate_steps(has_stale_owner);
    if staleness == Staleness::MissingObject {
        let is_dependent = |addr: &InstanceAddr| {
            find_owner(addr).is_some_and(|id| is_stale[id.index()] && !roots.contains(&id))
        };
        progress.held_instances.borrow_mut().retain(|addr| !is_dependent(addr));
    }
}

/// Adds the results of planning to the apply. A change beyond the approval is held. Returns the
/// parts of the plan that describe them.
pub(super) fn add_planned_changes(
    context: &ApplyContext,
    progress: &ApplyProgress,
    draft: PlanDraft,
    approver: &dyn Approver,
) -> Result<Plan, Stop> {
    let PlanDraft { mut plan, changes, state_edits, deferred_ids } = draft;
    for (id, node) in deferred_ids.into_iter().zip(&plan.deferred_nodes) {
        let was_awaiting = progress.nodes.get(id) == NodeStatus::Unplanned { awaits_apply: true };
        progress
            .has_advanced
            .set(progress.has_advanced.get() || (node.awaits_apply && !was_awaiting));
        progress
            .nodes
            .set(id, NodeStatus::Unplanned { awaits_apply: node.awaits_apply || was_awaiting });
    }
    let has_failed = |addr: &InstanceAddr| {
        let block = context.walk.instances.find_block(&addr.resource);
        block.is_some_and(|(node, _)| progress.nodes.get(node.id) == NodeStatus::Failed)
    };
    for HeldChange { change, .. } in &plan.held_changes {
        change
            .triggered_by
            .iter()
            .for_each(|replacement| context.triggers.register(&change.addr, replacement));
    }
    let changes: Vec<_> = changes
        .into_iter()
        .filter(|change| change.is_displayed() && !has_failed(&change.addr))
        .collect();
    record_refreshed_objects(context, progress, state_edits, has_failed)?;

    let (mut change_set, state) = (progress.changes.borrow_mut(), context.writer.state.borrow());
    let unapproved = plan
        .invocations
        .iter()
        .filter(|invocation| !change_set.approval.covers_invocation(invocation));
    let has_new_action: FxHashSet<_> =
        unapproved.filter_map(|invocation| Some(invocation.trigger.clone()?.0)).collect();
    plan.invocations.drain(..).for_each(|invocation| change_set.add_invocation(invocation));
    change_set.reads.append(&mut plan.instance_reads);
    plan.deferred_triggers
        .iter()
        .for_each(|(addr, replacement)| context.triggers.register(addr, replacement));
    for mut change in changes {
        if let Some(earlier) = change_set.find_latest(&change.object_addr()) {
            restore_causes(&mut change, &earlier.change);
        }
        change
            .triggered_by
            .iter()
            .for_each(|replacement| context.triggers.register(&change.addr, replacement));
        let is_recreation =
            change.action == Action::Create && progress.read_back.was_missing(&change.addr);
        let is_approved = is_recreation
            || approver.is_preapproved(&change)
            || (change_set.approval.covers_change(&change)
                && !has_new_action.contains(&change.addr));
        let error = check_prevent_destroy(context.walk.graph, &change);
        let record = change_set.add_change(change, &state);
        record.is_held = !is_approved && error.is_none();
        if error.is_some() {
            mark_failed(record);
        }
        context.walk.diagnostics.report(error);
        progress.has_advanced.set(true);
    }

    let unfinished = change_set
        .records
        .iter()
        .filter(|record| record.is_unfinished())
        .map(|record| &*record.change);
    let collisions = check_import_collisions(context.walk.graph, unfinished);
    let colliding: FxHashSet<_> =
        collisions.iter().flat_map(|(addrs, _)| addrs.map(InstanceAddr::clone)).collect();
    context.walk.diagnostics.report(collisions.into_iter().map(|(_, error)| error));
    change_set
        .records
        .iter_mut()
        .filter(|record| colliding.contains(&record.change.addr))
        .for_each(mark_failed);
    Ok(plan)
}

fn mark_failed(record: &mut ChangeRecord) {
    record.is_held = false;
    for status in [&mut record.apply, &mut record.destroy]
        .into_iter()
        .filter(|status| **status == StepStatus::Pending)
    {
        *status = StepStatus::Failed;
    }
}

/// Final values have no tags for their inputs, so the causes of the first plan are more complete.
fn restore_causes(change: &mut Rc<Change>, earlier: &Change) {
    let causes = &mut Rc::make_mut(change).causes;
    causes.retain(|cause| cause.kind == CauseKind::Upstream && !earlier.causes.contains(cause));
    causes.extend_from_slice(&earlier.causes);
}

/// Writes the refreshed objects to the state. An imported object is held until it is approved.
fn record_refreshed_objects(
    context: &ApplyContext,
    progress: &ApplyProgress,
    edits: Vec<Edit>,
    has_failed: impl Fn(&InstanceAddr) -> bool,
) -> Result<(), Stop> {
    let mut refreshed = Vec::new();
    for mut edit in edits {
        if let Edit::Put { addr, object, .. } = &mut edit
            && addr.instance.mode() == Mode::Managed
        {
            match context.writer.state.borrow().object(addr) {
                _ if has_failed(&addr.instance) => continue,
                None => {
                    progress.changes.borrow_mut().hold_edit(edit);
                    continue;
                }
                // A trigger can have fired since the object was refreshed.
                Some(current) => {
                    let pending = current.metadata.pending_replacements.iter().cloned();
                    Arc::make_mut(object).metadata.pending_replacements.extend(pending);
                }
            }
        }
        refreshed.push(edit);
    }
    Ok(context.writer.record_edits(refreshed)?)
}

/// Adds the fingerprints of the inputs that only deferred blocks read or store.
pub(super) fn merge_fingerprints(context: &ApplyContext, new: &BTreeMap<String, String>) {
    let mut inputs = context.inputs.borrow_mut();
    let missing: Vec<_> = (new.iter())
        .filter(|(key, new)| inputs.get(*key).is_none_or(|old| covers_more_literals(new, old)))
        .collect();
    if !missing.is_empty() {
        Arc::make_mut(&mut inputs)
            .extend(missing.into_iter().map(|(key, value)| (key.clone(), value.clone())));
    }
}

/// Whether the object at `addr` belongs to one of `nodes`, and no change removes it yet.
pub(super) fn is_orphan_candidate(
    context: &ApplyContext,
    progress: &ApplyProgress,
    nodes: &FxHashSet<NodeInstanceId>,
    addr: &ObjectAddr,
) -> bool {
    context
        .walk
        .instances
        .find_owner(&addr.instance.resource)
        .is_some_and(|owner| nodes.contains(&owner.id))
        && !progress.changes.borrow().find_latest(addr).is_some_and(|record| record.is_unfinished())
}
