//! Orders changes and evaluations into a graph of tasks.
//!
//! Dependencies name whole blocks, so they pass through barrier tasks. That keeps the number of
//! edges linear in the work.

mod barriers;
mod batch_deletions;
mod batches;
mod certainty;
mod collisions;
mod cycle_breaking;
mod decisions;
mod destroys;
mod execution_graph;
mod id_references;
mod inheritance;
mod ordering;
mod task_graph;
mod tasks;
mod workload;

pub(crate) use self::batch_deletions::create_first_for_roll;
pub(crate) use self::batches::schedule_batches;
pub(crate) use self::execution_graph::ExecutionGraph;
pub(crate) use self::ordering::order_workload;
pub(crate) use self::task_graph::Task;
pub(crate) use self::workload::{ChangeRecord, NodeStatus, NodeStatuses, StepStatus, Workload};
