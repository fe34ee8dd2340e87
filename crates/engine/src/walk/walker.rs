//! Visits each node instance after its dependencies, and expands module calls on the way.

use std::cell::RefCell;

use plumb_config::Repetition;

use crate::evaluation::{Evaluator, NodeInstance, Phase, count_instances};
use crate::graph::{NodeKind, Selection, list_admission_edges};
use crate::ids::{NodeInstanceId, TaskId};
use crate::scheduler::{Link, Outcome, Scheduler, Work, run_tasks};

/// The outcome of each node instance in a finished walk.
pub(crate) struct WalkOutcomes(Vec<Outcome>);

impl WalkOutcomes {
    pub fn get_outcome(&self, node: NodeInstanceId) -> Outcome {
        self.0[node.index()]
    }
}

/// A walk has one task for each node instance, with the same index.
fn get_task(node: NodeInstanceId) -> TaskId {
    TaskId::from_index(node.index())
}

/// Calls `visit` with each selected node instance and the outcome that it inherits. After a
/// cancellation, that outcome is `Skipped`.
pub(crate) async fn walk_graph<'a>(
    evaluator: &'a Evaluator<'a>,
    selection: &Selection,
    task_limit: usize,
    visit: impl Fn(NodeInstance<'a>, Outcome) -> Work<'a>,
) -> WalkOutcomes {
    let context = &evaluator.context;
    let mut scheduler = Scheduler::with_capacity(context.graph.nodes.len());
    let tasks: Vec<_> =
        context.instances.iter_nodes_from(0).map(|_| scheduler.add_task()).collect();
    let find_task = |node| context.instances.root.find_node(&context.graph[node]).map(get_task);
    for (expand, close) in list_admission_edges(context.graph) {
        if let (Some(expand), Some(close), Phase::Plan) =
            (find_task(expand), find_task(close), context.phase)
        {
            scheduler.link(expand, Link::Follows, close);
        }
    }
    for (node, task) in context.instances.iter_nodes_from(0).zip(tasks) {
        let link = |dependency| scheduler.link(task, Link::Requires, get_task(dependency));
        context.instances.for_each_dependency(&node, link);
        scheduler.release(task);
    }
    let scheduler = RefCell::new(scheduler);
    run_tasks(&scheduler, task_limit, |task, inherited| {
        let node = context.instances.get_node(NodeInstanceId::from_index(task.index()));
        if !selection.includes_node(node.node.id) {
            return Work::Finished(Outcome::Done);
        }
        // A root's call has only admission edges, whose outcome it does not inherit.
        let is_root_call = match node.node.kind {
            NodeKind::Expand(_, child) => context.graph.config.is_root_module(child),
            _ => false,
        };
        let inherited = if is_root_call { Outcome::Done } else { inherited };
        let first_new_index = context.instances.get_node_count();
        let is_cancelled = context.run.cancel.is_cancelled();
        let work = visit(node.clone(), if is_cancelled { Outcome::Skipped } else { inherited });
        if context.instances.get_node_count() > first_new_index {
            let mut scheduler = scheduler.borrow_mut();
            let new_nodes = context.instances.iter_nodes_from(first_new_index);
            let tasks: Vec<_> = new_nodes.map(|_| scheduler.add_task()).collect();
            context.instances.for_each_new_edge(&node, first_new_index, |dependent, dependency| {
                scheduler.link(get_task(dependent), Link::Requires, get_task(dependency));
            });
            tasks.into_iter().for_each(|task| scheduler.release(task));
        }
        // Rejects an oversized configuration before its instances are planned.
        if context.phase == Phase::Plan
            && let Some(expr) = get_repetition(&node).and_then(Repetition::expr)
            && let Err(error) = evaluator.quota.check_upcoming(expr.span(), || {
                count_ready_instances(evaluator, selection, &scheduler.borrow())
            })
        {
            return Work::Finished(context.diagnostics.report_stop(error.into()));
        }
        work
    })
    .await;
    WalkOutcomes(scheduler.into_inner().into_outcomes())
}

fn get_repetition<'a>(node: &NodeInstance<'a>) -> Option<&'a Repetition> {
    match &node.node.kind {
        NodeKind::Block(block) => Some(&block.decl.repetition),
        NodeKind::Expand(call, _) => Some(&call.repetition),
        _ => None,
    }
}

/// Counts the instances of the blocks and module calls that are certain to be expanded next.
fn count_ready_instances(
    evaluator: &Evaluator,
    selection: &Selection,
    scheduler: &Scheduler,
) -> usize {
    (scheduler.iter_ready())
        .filter(|&task| scheduler.get_outcome(task) == Outcome::Done)
        .map(|task| evaluator.context.instances.get_node(NodeInstanceId::from_index(task.index())))
        .filter(|node| selection.includes_node(node.node.id))
        .filter_map(|node| {
            count_instances(&evaluator.create_node_scope(&node), get_repetition(&node)?)
        })
        .fold(0, usize::saturating_add)
}
