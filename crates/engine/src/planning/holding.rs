//! Holds the destroys of a `-no-destroy` run, and the changes that must follow them.

use std::rc::Rc;

use plumb_config::ModuleId;
use plumb_config::addr::{InstanceAddr, ResourceAddr};
use plumb_state::State;
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::PlanDraft;
use crate::collision::{ObjectName, find_names, is_same_object};
use crate::evaluation::{EvaluationContext, InstanceGraph};
use crate::graph::InstanceGroup;
use crate::plan::{Action, Change, HeldChange};

/// Turns `change` into a no-op, and returns what it would have done. `awaits` is the held destroy
/// that it must follow.
pub(super) fn hold_change(change: &mut Change, awaits: Option<InstanceAddr>) -> HeldChange {
    let no_op = Change {
        deposed: change.deposed.clone(),
        previous: change.previous.clone(),
        import: change.import.clone(),
        provider_key: change.provider_key.clone(),
        before: change.before.clone(),
        after: change.before.clone(),
        before_identity: change.before_identity.clone(),
        after_identity: change.before_identity.clone(),
        protected: change.protected,
        // The replacement stays pending once its trigger is applied.
        triggered_by: change.triggered_by.clone(),
        ..Change::new(change.addr.clone(), change.provider.clone())
    };
    HeldChange { change: std::mem::replace(change, no_op), awaits, omits_dependents: false }
}

/// Holds the deletions in `draft`, and the changes that must follow those or the `earlier` held
/// ones. The dependents of such a change were planned against its result, so they are held too.
pub(crate) fn hold_deletions(
    context: &EvaluationContext,
    draft: &mut PlanDraft,
    state: &State,
    earlier: &[HeldChange],
) {
    let held = &mut draft.plan.held_changes;
    for change in draft.changes.iter_mut().filter(|change| change.action == Action::Delete) {
        held.push(hold_change(Rc::make_mut(change), None));
    }
    let blocked = find_blocked_changes(&draft.changes, held.iter().chain(earlier), state);
    if let Some((_, first_awaited)) = blocked.first().cloned() {
        for (index, awaited) in blocked {
            let change = hold_change(Rc::make_mut(&mut draft.changes[index]), Some(awaited));
            held.push(HeldChange { omits_dependents: true, ..change });
        }
        omit_dependents(context, draft, &first_awaited);
    }
    let plan = &mut draft.plan;
    plan.held_changes.sort_by_cached_key(|held| held.change.object_addr());
    let current = plan.held_changes.iter().filter(|held| held.change.deposed.is_none());
    let held: FxHashSet<_> = current.map(|held| &held.change.addr).collect();
    plan.invocations.retain(|it| it.trigger.as_ref().is_none_or(|(addr, _)| !held.contains(addr)));
}

/// Returns the index of each change that takes the name of an object in `held`, or updates a
/// dependency of an orphan in `held`, with the address of that object.
fn find_blocked_changes<'h>(
    changes: &[Rc<Change>],
    held: impl Iterator<Item = &'h HeldChange>,
    state: &State,
) -> Vec<(usize, InstanceAddr)> {
    let mut name_owners: FxHashMap<ObjectName, Vec<&Change>> = FxHashMap::default();
    let mut orphans_by_dependency = FxHashMap::default();
    for change in held.map(|held| &held.change).filter(|change| change.action.destroys()) {
        let is_kept = |name: &ObjectName| find_names(change, &change.after).any(|new| new == *name);
        for name in find_names(change, &change.before).filter(|name| !is_kept(name)) {
            name_owners.entry(name).or_default().push(change);
        }
        let is_early_orphan = change.action == Action::Delete && !change.create_before_destroy;
        let object = state.object(&change.object_addr()).filter(|_| is_early_orphan);
        for dependency in object.iter().flat_map(|object| object.dependencies.iter()) {
            let group = InstanceGroup::resolve_dependency(&change.addr, dependency);
            orphans_by_dependency.insert(group, &change.addr);
        }
    }
    let find_name_owner = |change: &Change| {
        let is_kept =
            |name: &ObjectName| find_names(change, &change.before).any(|old| old == *name);
        let names = find_names(change, &change.after).filter(|name| !is_kept(name));
        let mut owners = names.flat_map(|name| name_owners.get(&name).cloned()).flatten();
        owners.find(|owner| is_same_object(&owner.before, &change.after)).map(|it| it.addr.clone())
    };
    let find_orphan = |change: &Change| {
        let mut groups = InstanceGroup::iter_containing(&change.addr);
        groups.find_map(|group| orphans_by_dependency.get(&group).map(|&addr| addr.clone()))
    };
    let blocked = changes.iter().enumerate().filter_map(|(index, change)| {
        let awaited = match change.action {
            Action::Create => find_name_owner(change),
            Action::Update => find_name_owner(change).or_else(|| find_orphan(change)),
            _ => None,
        };
        Some((index, awaited?))
    });
    blocked.collect()
}

/// Removes from `draft` all work in the nodes that `find_omitted_nodes` returns.
fn omit_dependents(context: &EvaluationContext, draft: &mut PlanDraft, awaited: &InstanceAddr) {
    let (plan, instances) = (&mut draft.plan, context.instances);
    let is_omitted = find_omitted_nodes(instances, &plan.held_changes);
    let has_omitted_owner = |resource: &ResourceAddr| {
        instances.find_owner(resource).is_some_and(|node| is_omitted[node.id.index()])
    };
    let is_dropped = |change: &Rc<Change>| {
        change.action == Action::Read && has_omitted_owner(&change.addr.resource)
    };
    draft.changes.retain(|change| !is_dropped(change));
    for change in &mut draft.changes {
        if matches!(change.action, Action::Create | Action::Update)
            && has_omitted_owner(&change.addr.resource)
        {
            plan.held_changes.push(hold_change(Rc::make_mut(change), Some(awaited.clone())));
        }
    }
    plan.deferred.retain(|deferred| !has_omitted_owner(&deferred.resource));
    let deferred = std::mem::take(&mut draft.deferred_ids).into_iter();
    (draft.deferred_ids, plan.deferred_nodes) = (deferred.zip(plan.deferred_nodes.drain(..)))
        .filter(|(id, _)| !is_omitted[id.index()])
        .unzip();
    let outputs = &context.graph.get_module_nodes(ModuleId::ROOT).outputs;
    plan.outputs.retain(|output| {
        let node = outputs.get(&output.name).map(|id| &context.graph[id]);
        !node
            .and_then(|node| instances.root.find_node(node))
            .is_some_and(|id| is_omitted[id.index()])
    });
}

/// Returns, indexed by node instance, whether the run omits it because of a change in `held`.
pub(crate) fn find_omitted_nodes(instances: &InstanceGraph, held: &[HeldChange]) -> Vec<bool> {
    let blocked = held.iter().filter(|held| held.omits_dependents);
    let blocks = blocked.filter_map(|held| instances.find_block(&held.change.addr.resource));
    let is_affected = instances.find_descendants(blocks.map(|(node, _)| node.id).collect());
    let is_omitted = instances.iter_nodes_from(0).map(|node| {
        let mut is_omitted = false;
        instances.for_each_dependency(&node, |id| is_omitted |= is_affected[id.index()]);
        is_omitted
    });
    is_omitted.collect()
}
