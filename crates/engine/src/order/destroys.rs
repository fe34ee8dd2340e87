//! Orders deletions among themselves, and against creations and updates.
//!
//! A deletion is *early* unless it is `create_before_destroy`, which makes it *late*. For a
//! dependent and its dependency:
//! - the dependent is deleted first;
//! - an early deletion of either precedes the creation or update of the other;
//! - a late deletion of either follows it;
//! - an orphan follows the updates of its dependents, unless that order is impossible.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use plumb_config::addr::{ConfigResource, ProviderConfigAddr};
use plumb_state::{Object, ObjectAddr};
use rustc_hash::{FxHashMap, FxHashSet};

use super::barriers::TaskSet;
use super::task_graph::{ChangeTasks, EdgeKind, EdgePriority, TaskGraph};
use super::workload::{ChangeRecord, Workload};
use crate::graph::{ConfigGraph, InstanceGroup};
use crate::ids::{ChangeId, TaskId};
use crate::plan::{Action, Change};
use crate::scheduler::Link;

#[derive(Clone, Copy, PartialEq, Eq)]
enum DestroyKind {
    Early,
    /// The early deletion of a conditional replacement.
    Conditional,
    /// An early deletion without a replacement, which waits for the updates of its dependents.
    Orphan,
    Late,
    /// The late deletion of an object that an earlier run deposed.
    Deposed,
}

use DestroyKind::{Conditional, Deposed, Early, Late, Orphan};

/// The tasks of the changes in one group of instances.
#[derive(Default)]
struct GroupTasks<'r> {
    provider: Option<&'r ProviderConfigAddr>,
    creations: TaskSet,
    updates: TaskSet,
    /// Indexed by `DestroyKind`.
    destroys: [TaskSet; 5],
}

impl GroupTasks<'_> {
    fn add_change(&mut self, ordered: &OrderedChange) {
        let applies =
            if ordered.change.action.creates() { &mut self.creations } else { &mut self.updates };
        applies.members.extend(ordered.tasks.apply);
        self.get_destroys(ordered.destroy_kind).members.extend(ordered.tasks.destroy);
    }

    fn get_destroys(&mut self, kind: DestroyKind) -> &mut TaskSet {
        &mut self.destroys[kind as usize]
    }

    /// Makes the deletions of these `kinds` wait for `task`.
    fn destroy_after(
        &mut self,
        graph: &mut TaskGraph,
        kinds: &[DestroyKind],
        task: TaskId,
        edge: EdgeKind,
    ) {
        kinds.iter().for_each(|&kind| self.get_destroys(kind).run_after(graph, task, edge));
    }

    /// Makes `task` wait for the deletions of these `kinds`.
    fn destroy_before(
        &mut self,
        graph: &mut TaskGraph,
        kinds: &[DestroyKind],
        task: TaskId,
        edge: EdgeKind,
    ) {
        kinds.iter().for_each(|&kind| self.get_destroys(kind).run_before(graph, task, edge));
    }
}

struct OrderedChange<'r> {
    change: &'r Change,
    prior_object: Option<&'r Arc<Object>>,
    tasks: ChangeTasks,
    destroy_kind: DestroyKind,
    is_contradicted: bool,
}

/// The orphans in `early_orphans` are deleted in the peers' order. An id contradicts the recorded
/// dependencies of the deletions in `contradicted`.
pub(super) fn order_destroys(
    graph: &mut TaskGraph,
    workload: &Workload,
    records: &[ChangeRecord],
    (early_orphans, contradicted): (&FxHashSet<ChangeId>, &FxHashSet<TaskId>),
) {
    let active = records.iter().enumerate().filter(|(_, record)| record.changes_remote_object());
    let mut changes: Vec<_> = active
        .map(|(index, ChangeRecord { change, prior_object, .. })| {
            let tasks = graph.change_tasks[index];
            let destroy_kind = match (change.create_before_destroy, &change.deposed) {
                (true, None) => Late,
                (true, Some(_)) => Deposed,
                _ if tasks.decide.is_some() => Conditional,
                _ if change.action == Action::Delete
                    && !early_orphans.contains(&ChangeId::from_index(index)) =>
                {
                    Orphan
                }
                _ => Early,
            };
            let is_contradicted = tasks.destroy.is_some_and(|task| contradicted.contains(&task));
            OrderedChange {
                change,
                prior_object: prior_object.as_ref(),
                tasks,
                destroy_kind,
                is_contradicted,
            }
        })
        .collect();
    changes.sort_by(|left, right| left.change.addr.cmp(&right.change.addr));
    for block in
        changes.chunk_by(|left, right| left.change.addr.resource == right.change.addr.resource)
    {
        order_within_block(graph, block);
    }
    let mut groups: FxHashMap<InstanceGroup, GroupTasks> = FxHashMap::default();
    for ordered in &changes {
        for group in InstanceGroup::iter_containing(&ordered.change.addr) {
            let tasks = groups.entry(group).or_default();
            tasks.provider = Some(&ordered.change.provider);
            tasks.add_change(ordered);
        }
    }
    let mut cache = DependencyCache::default();
    for ordered in &changes {
        for dependency in cache.get_dependencies(workload.graph, ordered) {
            if let Some(group) = groups
                .get_mut(&InstanceGroup::resolve_dependency(&ordered.change.addr, dependency.block))
            {
                order_against_dependency(graph, ordered, dependency, group);
            }
        }
    }
    wait_for_unplanned_dependents(graph, workload, &changes, &mut groups);
}

fn order_against_dependency(
    graph: &mut TaskGraph,
    ordered: &OrderedChange,
    dependency: &Dependency,
    group: &mut GroupTasks,
) {
    let OrderedChange { change, tasks, destroy_kind, .. } = *ordered;
    let crosses_providers = group.provider != Some(&change.provider);
    let priority = dependency.priority.min(if crosses_providers || ordered.is_contradicted {
        EdgePriority::Doubtful
    } else {
        EdgePriority::Required
    });
    let edge = EdgeKind::new(Link::Requires, priority);
    if let Some(apply) = tasks.apply {
        group.destroy_before(graph, &[Early, Conditional], apply, edge);
        group.destroy_after(graph, &[Late, Deposed], apply, edge);
        if change.action == Action::Update || tasks.decide.is_some() {
            let edge = EdgeKind::new(Link::RequiresIfStarted, EdgePriority::LateOrphan);
            group.get_destroys(Orphan).run_after(graph, apply, edge);
        } else if dependency.is_configured {
            group.get_destroys(Orphan).run_before(
                graph,
                apply,
                EdgeKind { link: Link::Follows, ..edge },
            );
        }
    }
    let Some(destroy) = tasks.destroy else { return };
    group.destroy_after(graph, &[Orphan, Late], destroy, edge);
    // Of two records that contradict each other, the reversed one is older and means the older object.
    let is_reversed = dependency.priority == EdgePriority::Doubtful && change.deposed.is_some();
    let limit = if is_reversed { EdgePriority::Doubtful } else { EdgePriority::Presumed };
    group.get_destroys(Deposed).run_after(
        graph,
        destroy,
        EdgeKind::new(Link::Requires, priority.min(limit)),
    );
    // A conditional deletion precedes only the deletions that make it certain: see `decisions`.
    if destroy_kind == Conditional {
        return;
    }
    group.destroy_after(graph, &[Early, Conditional], destroy, edge);
    if matches!(destroy_kind, Late | Deposed) {
        // A dependency that is deleted early cannot be created before this deletion.
        let edge = EdgeKind::new(Link::Requires, EdgePriority::Preferred);
        group.creations.run_before(graph, destroy, edge);
        group.updates.run_before(graph, destroy, edge);
    } else {
        // A creation that needs this order also follows the deletion of its own old object.
        let edge = EdgeKind { fallback_priority: EdgePriority::ApplyAfterDestroy, ..edge };
        group.creations.run_after(graph, destroy, edge);
        group.updates.run_after(graph, destroy, edge);
    }
}

/// A name that one instance releases can be the name that another takes.
fn order_within_block(graph: &mut TaskGraph, block: &[OrderedChange]) {
    let edge = EdgeKind::new(Link::Follows, EdgePriority::Preferred);
    let mut siblings = GroupTasks::default();
    block.iter().for_each(|ordered| siblings.add_change(ordered));
    for instance in block.chunk_by(|left, right| left.change.addr == right.change.addr) {
        let instance_apply = instance.iter().find_map(|ordered| ordered.tasks.apply);
        for OrderedChange { change, tasks, destroy_kind, .. } in instance {
            match (instance_apply, tasks.destroy, destroy_kind) {
                (Some(apply), Some(destroy), Late | Deposed) => graph.require(destroy, apply),
                (Some(apply), Some(destroy), _) => graph.require(apply, destroy),
                (None, Some(destroy), Late | Deposed) => {
                    siblings.creations.run_before(graph, destroy, edge)
                }
                _ => {}
            }
            if let Some(apply) = tasks.apply.filter(|_| change.action.creates() && block.len() > 1)
            {
                siblings.destroy_before(graph, &[Early, Conditional, Orphan], apply, edge);
            }
        }
    }
    graph.sibling_barriers.extend(siblings.get_destroys(Conditional).exit_barrier);
}

/// An object in an unplanned block may have to be deleted, so its dependencies must stay until then.
/// If planning the block has failed, they stay for the whole apply.
fn wait_for_unplanned_dependents(
    graph: &mut TaskGraph,
    workload: &Workload,
    changes: &[OrderedChange],
    groups: &mut FxHashMap<InstanceGroup, GroupTasks>,
) {
    if workload.nodes.list_undetermined().is_empty() {
        return;
    }
    let planned: FxHashSet<ObjectAddr> =
        changes.iter().map(|ordered| ordered.change.object_addr()).collect();
    let find_hold = |graph: &TaskGraph, addr: &ObjectAddr| -> Option<TaskId> {
        let owner = workload.instances.find_owner(&addr.instance.resource)?;
        graph.node_tasks[owner.id.index()]
            .evaluate
            .filter(|_| workload.nodes.is_undetermined(owner.id))
    };
    for (addr, _, object) in workload.state.objects().filter(|(addr, ..)| !planned.contains(addr)) {
        let Some(hold) = find_hold(graph, &addr) else { continue };
        for dependency in object.dependencies.iter() {
            let Some(group) =
                groups.get_mut(&InstanceGroup::resolve_dependency(&addr.instance, dependency))
            else {
                continue;
            };
            group.destroy_after(graph, &[Early, Orphan, Late, Deposed], hold, EdgeKind::REQUIRED);
            group.get_destroys(Conditional).run_after(
                graph,
                hold,
                EdgeKind::REQUIRED.outside_worst_case(),
            );
        }
    }
}

struct Dependency<'r> {
    block: &'r ConfigResource,
    priority: EdgePriority,
    is_configured: bool,
}

/// The dependencies of a block's objects, by the block and the list that an object records.
#[derive(Default)]
struct DependencyCache<'r>(
    FxHashMap<(ConfigResource, Option<&'r [ConfigResource]>), Vec<Dependency<'r>>>,
);

impl<'r> DependencyCache<'r> {
    fn get_dependencies(
        &mut self,
        graph: &'r ConfigGraph,
        ordered: &OrderedChange<'r>,
    ) -> &[Dependency<'r>] {
        let (own, recorded) = (
            ordered.change.addr.config(),
            ordered.prior_object.map(|object| &*object.dependencies),
        );
        let entry = match self.0.entry((own.clone(), recorded)) {
            Entry::Occupied(entry) => return entry.into_mut(),
            Entry::Vacant(entry) => entry,
        };
        let mut unrecorded: FxHashSet<_> = graph.get_configured_dependencies(&own).iter().collect();
        let mut dependencies = Vec::new();
        for block in recorded.unwrap_or_default().iter().filter(|&block| *block != own) {
            let is_configured = unrecorded.remove(block);
            let is_reversed =
                !is_configured && graph.get_configured_dependencies(block).contains(&own);
            let priority =
                if is_reversed { EdgePriority::Doubtful } else { EdgePriority::Required };
            dependencies.push(Dependency { block, priority, is_configured });
        }
        // An object that does not exist yet has only its configuration.
        let priority =
            if recorded.is_some() { EdgePriority::Configured } else { EdgePriority::Doubtful };
        dependencies.extend(unrecorded.into_iter().map(|block| Dependency {
            block,
            priority,
            is_configured: true,
        }));
        entry.insert(dependencies)
    }
}
