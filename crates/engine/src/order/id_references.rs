//! Keeps an object until those that contain its id are deleted, where recorded dependencies are
//! ambiguous. They name a block, so they do not tell a deposed object from its successor, nor the
//! objects from before a reversed dependency from those after it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::task_graph::{EdgeKind, EdgePriority, TaskGraph};
use super::workload::ChangeRecord;
use crate::collision::{get_id, iter_strings};
use crate::graph::ConfigGraph;
use crate::ids::TaskId;
use crate::plan::Change;
use crate::scheduler::Link;

/// Returns the deletions whose object records a dependency on one that contains its id. A held or
/// failed replacement leaves such records after a reversed dependency.
pub(super) fn order_id_references(
    graph: &mut TaskGraph,
    config_graph: &ConfigGraph,
    records: &[ChangeRecord],
) -> FxHashSet<TaskId> {
    let mut contradicted = FxHashSet::default();
    let pairs = records.iter().zip(&graph.change_tasks);
    let deletions: Vec<_> =
        pairs.filter_map(|(record, tasks)| Some((record, tasks.destroy?))).collect();
    let has_deposed = deletions.iter().any(|(record, _)| record.change.deposed.is_some());
    let users = deletions.iter().filter_map(|&(record, task)| {
        let (user, recorded) = (&*record.change, &*record.prior_object.as_ref()?.dependencies);
        (has_deposed || recorded != config_graph.get_configured_dependencies(&user.addr.config()))
            .then_some((user, recorded, task))
    });
    let users: Vec<_> = users.collect();
    if users.is_empty() {
        return contradicted;
    }
    let mut deletions_by_id = FxHashMap::<_, Vec<_>>::default();
    for &(record, task) in &deletions {
        if let Some(id) = get_id(&record.change.before) {
            deletions_by_id.entry(id).or_default().push((record, task));
        }
    }
    let is_ambiguous = |user: &Change, used: &Change| {
        let is_reversed = || {
            config_graph
                .get_configured_dependencies(&used.addr.config())
                .contains(&user.addr.config())
        };
        used.deposed.is_some() || (!user.conditional && !used.conditional && is_reversed())
    };
    let edge = EdgeKind::new(Link::Requires, EdgePriority::Referenced);
    for (user, recorded, task) in users {
        let candidates = iter_strings(&user.before).filter_map(|text| deletions_by_id.get(text));
        for &(used, used_task) in candidates.flatten() {
            if used_task != task
                && recorded.contains(&used.change.addr.config())
                && is_ambiguous(user, &used.change)
            {
                graph.add_edge(used_task, task, edge);
                let object = used.prior_object.as_ref().filter(|_| used.change.deposed.is_none());
                if object.is_some_and(|it| it.dependencies.contains(&user.addr.config())) {
                    contradicted.insert(used_task);
                }
            }
        }
    }
    contradicted
}
