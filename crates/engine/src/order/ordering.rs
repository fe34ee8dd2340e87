//! Combines the ordering rules into one task graph without cycles.

use plumb_syntax::Diagnostic;
use rustc_hash::FxHashSet;

use super::certainty::{build_usage_graph, mark_certain_replacements};
use super::collisions::order_collisions;
use super::cycle_breaking::{CycleResolution, break_cycles, build_order_error, remove_edges};
use super::decisions::{delay_replacements, order_conditional_destroys};
use super::destroys::order_destroys;
use super::id_references::order_id_references;
use super::inheritance::inherit_from_recorded_dependents;
use super::task_graph::{EdgePriority, Task, TaskGraph};
use super::tasks::create_tasks;
use super::workload::{ChangeRecord, StepStatus, Workload};
use crate::ids::ChangeId;

/// After this many attempts to keep other orphans late, all are deleted in the peers' order.
const MAX_ORPHAN_ATTEMPTS: usize = 4;

/// Returns the tasks of `workload` and `records`, with ids from `first_index` on. Updates `records`
/// with the replacements that are certain, and those that must create first.
pub(crate) fn order_workload(
    workload: &Workload,
    records: &mut [ChangeRecord],
    first_index: usize,
) -> Result<TaskGraph, Diagnostic> {
    let has_unplanned_nodes = !workload.nodes.list_unplanned().is_empty();
    let has_destroys = records.iter().any(|record| record.destroy != StepStatus::Done);
    let mut usage = build_usage_graph(workload, records);
    let (mut early_orphans, mut orphan_attempts, mut can_inherit) = (FxHashSet::default(), 0, true);
    let (mut graph, resolution) = loop {
        if let Some(usage) = &mut usage {
            mark_certain_replacements(records, usage, &early_orphans);
        }
        let mut graph = create_tasks(workload, records, first_index);
        if has_destroys {
            let contradicted = order_id_references(&mut graph, workload.graph, records);
            order_destroys(&mut graph, workload, records, (&early_orphans, &contradicted));
            order_collisions(&mut graph, records);
            usage.iter().for_each(|usage| order_conditional_destroys(&mut graph, records, usage));
        } else if graph.edges.iter().all(|edge| edge.kind.priority >= EdgePriority::DecisionInput) {
            // These are the edges of the configuration graph, which has no cycle.
            break (graph, CycleResolution::default());
        }
        let resolution = break_cycles(&graph, |edge| {
            let priority =
                if has_unplanned_nodes { edge.kind.fallback_priority } else { edge.kind.priority };
            edge.kind.in_worst_case.then_some(priority)
        });
        if !resolution.late_orphan_cycles.is_empty() {
            orphan_attempts += 1;
            if orphan_attempts == MAX_ORPHAN_ATTEMPTS {
                early_orphans.extend((0..records.len()).map(ChangeId::from_index));
            }
            early_orphans.extend(resolution.late_orphan_cycles.iter().filter_map(|&task| {
                match graph.get_task(task) {
                    Task::Destroy(change) => Some(change),
                    _ => None,
                }
            }));
            continue;
        }
        // Creating first fails for an object with a unique name, so it is a last resort.
        let violates_records = resolution.unbreakable_cycle.is_some()
            || resolution.has_removed(EdgePriority::Doubtful);
        if !(violates_records
            && std::mem::take(&mut can_inherit)
            && inherit_from_recorded_dependents(workload.graph, records))
        {
            break (graph, resolution);
        }
    };
    apply_resolution(&mut graph, workload, records, resolution)?;

    if usage.is_some() || (has_unplanned_nodes && has_destroys) {
        delay_replacements(&mut graph, records);
        let mut resolution = break_cycles(&graph, |edge| {
            graph.is_unconditional(edge).then_some(edge.kind.fallback_priority)
        });
        // Another decision can still make such a replacement certain, so the apply resolves these.
        resolution.removed_edges.retain(|(_, priority)| *priority != EdgePriority::DecisionInput);
        apply_resolution(&mut graph, workload, records, resolution)?;
    }
    graph.usage = usage;
    Ok(graph)
}

fn apply_resolution(
    graph: &mut TaskGraph,
    workload: &Workload,
    records: &[ChangeRecord],
    resolution: CycleResolution,
) -> Result<(), Diagnostic> {
    if let Some(cycle) = &resolution.unbreakable_cycle {
        return Err(build_order_error(graph, (workload.graph, workload.instances), records, cycle));
    }
    remove_edges(graph, resolution.removed_edges.into_iter().map(|(index, _)| index));
    Ok(())
}
