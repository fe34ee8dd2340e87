//! Creates the tasks of a workload, with the edges that the configuration implies.

use plumb_config::addr::ProviderConfigAddr;
use plumb_config::addr::{InstanceAddr, Mode};
use rustc_hash::FxHashMap;

use super::task_graph::{ChangeTasks, EdgeKind, EdgePriority, NodeTasks, Task, TaskGraph};
use super::workload::{ChangeRecord, NodeStatus, StepStatus, Workload};
use crate::evaluation::NodeInstance;
use crate::graph::NodeKind;
use crate::ids::{ChangeId, NodeInstanceId, TaskId};
use crate::plan::Reason;
use crate::scheduler::{Link, Outcome};

const PREFERRED: EdgeKind = EdgeKind::new(Link::Requires, EdgePriority::Preferred);

pub(super) fn create_tasks(
    workload: &Workload,
    records: &[ChangeRecord],
    first_index: usize,
) -> TaskGraph {
    let mut graph = TaskGraph { first_index, ..TaskGraph::default() };
    add_evaluations(&mut graph, workload);
    add_planning(&mut graph, workload);
    let mut start_barriers = FxHashMap::default();
    for (index, record) in records.iter().enumerate() {
        let tasks = add_change(
            &mut graph,
            workload,
            (ChangeId::from_index(index), record),
            &mut start_barriers,
        );
        graph.change_tasks.push(tasks);
    }
    order_own_instance_references(&mut graph, workload, records);
    add_actions(&mut graph, workload, records);
    require_destroy_action_providers(&mut graph, workload, records);
    order_check_reads(&mut graph, records);
    graph
}

fn add_evaluations(graph: &mut TaskGraph, workload: &Workload) {
    for node in workload.instances.iter_nodes_from(0) {
        let (task, preset) = match workload.nodes.get(node.id) {
            _ if node.module.is_removed() => (None, None),
            NodeStatus::Final => (None, None),
            NodeStatus::Pending => (Some(Task::Evaluate(node.id)), None),
            NodeStatus::Failed => (Some(Task::Evaluate(node.id)), Some(Outcome::Failed)),
            NodeStatus::Unplanned { .. } => (Some(Task::Hold(node.id)), Some(Outcome::Deferred)),
        };
        let evaluate = task.map(|task| graph.add_task(task));
        graph.preset_outcomes.extend(evaluate.zip(preset));
        graph.node_tasks.push(NodeTasks { evaluate, plan: None });
    }
    for node in workload.instances.iter_nodes_from(0) {
        if let (Some(task), NodeStatus::Pending) =
            (graph.node_tasks[node.id.index()].evaluate, workload.nodes.get(node.id))
        {
            require_dependencies(graph, workload, task, &node);
        }
    }
}

/// Makes `task` wait for the final values of the dependencies of `node`.
fn require_dependencies(
    graph: &mut TaskGraph,
    workload: &Workload,
    task: TaskId,
    node: &NodeInstance,
) {
    workload.instances.for_each_dependency(node, |dependency| {
        if let Some(evaluate) = graph.node_tasks[dependency.index()].evaluate {
            graph.require(task, evaluate);
        }
    });
}

/// An unplanned node is planned against final values where the order allows, and else against
/// planned ones. So every node without a final value gets a `Plan` task.
fn add_planning(graph: &mut TaskGraph, workload: &Workload) {
    let unplanned = workload.nodes.list_unplanned();
    if unplanned.is_empty() {
        return;
    }
    let is_downstream = workload.instances.find_descendants(unplanned);
    for node in workload.instances.iter_nodes_from(0).filter(|node| !node.module.is_removed()) {
        let is_needed = match (workload.nodes.get(node.id), &node.node.kind) {
            (NodeStatus::Failed, _) | (_, NodeKind::Check(_) | NodeKind::Prefetch(_)) => false,
            (status, kind) => {
                status != NodeStatus::Final
                    || matches!(kind, NodeKind::Import(_) | NodeKind::ImportGroup(_))
            }
        };
        graph.node_tasks[node.id.index()].plan =
            is_needed.then(|| graph.add_task(Task::Plan(node.id)));
    }
    for node in workload.instances.iter_nodes_from(0) {
        let NodeTasks { evaluate, plan: Some(plan) } = graph.node_tasks[node.id.index()] else {
            continue;
        };
        let status = workload.nodes.get(node.id);
        let mut link_dependency = |dependency: NodeInstanceId, is_argument: bool| {
            let tasks = graph.node_tasks[dependency.index()];
            let awaits_apply =
                status == NodeStatus::Unplanned { awaits_apply: true } && !is_argument;
            let prefers_apply =
                is_downstream[node.id.index()] && !is_downstream[dependency.index()];
            tasks
                .plan
                .into_iter()
                .filter(|_| !is_argument)
                .for_each(|predecessor| graph.require(plan, predecessor));
            match tasks.evaluate {
                Some(evaluate) if awaits_apply || tasks.plan.is_none() => {
                    graph.require(plan, evaluate)
                }
                Some(evaluate) if prefers_apply => graph.add_edge(plan, evaluate, PREFERRED),
                _ => {}
            }
        };
        workload
            .instances
            .for_each_dependency(&node, |dependency| link_dependency(dependency, false));
        if let (NodeStatus::Unplanned { .. }, Some(hold)) = (status, evaluate) {
            find_module_arguments(workload, &node)
                .into_iter()
                .for_each(|dependency| link_dependency(dependency, true));
            graph.require(hold, plan);
        }
    }
}

/// Returns the nodes outside the module call `node` that its instances will depend on.
fn find_module_arguments(workload: &Workload, node: &NodeInstance) -> Vec<NodeInstanceId> {
    let NodeKind::Expand(_, child) = node.node.kind else { return Vec::new() };
    let config_graph = workload.graph;
    let inner_nodes = config_graph.get_module_nodes(child).nodes.iter();
    let dependencies = inner_nodes
        .flat_map(|&id| &*config_graph[id].dependencies)
        .filter(|&&id| id != node.node.id);
    dependencies.filter_map(|&id| node.module.find_node(&config_graph[id])).collect()
}

/// A block's instances start once its dependencies are final, and the block is evaluated after them.
fn add_change(
    graph: &mut TaskGraph,
    workload: &Workload,
    (id, record): (ChangeId, &ChangeRecord),
    start_barriers: &mut FxHashMap<NodeInstanceId, TaskId>,
) -> ChangeTasks {
    let (change, mut tasks) = (&record.change, ChangeTasks::default());
    let add_step = |graph: &mut TaskGraph, task, status| {
        let task = graph.add_task(task);
        match status {
            StepStatus::Failed => graph.preset_outcomes.push((task, Outcome::Failed)),
            _ if record.is_held => graph.preset_outcomes.push((task, Outcome::Deferred)),
            _ => {}
        }
        task
    };
    if record.destroy != StepStatus::Done {
        let destroy = *tasks.destroy.insert(add_step(graph, Task::Destroy(id), record.destroy));
        require_provider(graph, workload, destroy, &change.provider);
    }
    if record.apply != StepStatus::Done
        && let Some((node, _)) = workload.instances.find_block(&change.addr.resource)
    {
        let start = *start_barriers.entry(node.id).or_insert_with(|| {
            let start = graph.add_task(Task::Barrier);
            require_dependencies(graph, workload, start, &node);
            start
        });
        let apply = *tasks.apply.insert(add_step(graph, Task::Apply(id), record.apply));
        graph.require(apply, start);
        let NodeTasks { evaluate, plan } = graph.node_tasks[node.id.index()];
        // The outcome of a failed node is preset, so it waits for nothing.
        let evaluate = evaluate.filter(|_| workload.nodes.get(node.id) != NodeStatus::Failed);
        for task in evaluate.into_iter().chain(plan.filter(|_| record.apply == StepStatus::Failed))
        {
            graph.require(task, apply);
        }
        if change.conditional && record.apply == StepStatus::Pending && !record.is_held {
            let decide = *tasks.decide.insert(graph.add_task(Task::Decide(id)));
            let input = EdgeKind::new(Link::Requires, EdgePriority::DecisionInput);
            graph.add_edge(decide, start, input.outside_worst_case());
            for task in tasks.destroy.into_iter().chain([apply]) {
                graph.add_edge(task, decide, EdgeKind::REQUIRED.outside_worst_case());
            }
        }
    }
    tasks
}

fn index_apply_tasks<'r>(
    graph: &TaskGraph,
    records: &'r [ChangeRecord],
) -> FxHashMap<&'r InstanceAddr, TaskId> {
    let pairs = records.iter().zip(&graph.change_tasks);
    pairs.filter_map(|(record, tasks)| Some((&record.change.addr, tasks.apply?))).collect()
}

/// A provisioner that reads another instance of its own block waits for that instance.
fn order_own_instance_references(
    graph: &mut TaskGraph,
    workload: &Workload,
    records: &[ChangeRecord],
) {
    let blocks = workload.graph.iter_blocks().filter(|(_, block)| !block.provisioners.is_empty());
    let keys_by_block: FxHashMap<_, _> = (blocks
        .map(|(_, block)| (&block.addr, block.find_own_instance_references())))
    .filter(|(_, keys)| !keys.is_empty())
    .collect();
    if keys_by_block.is_empty() {
        return;
    }
    let apply_tasks = index_apply_tasks(graph, records);
    for (addr, &task) in &apply_tasks {
        let keys =
            keys_by_block.get(&addr.config()).into_iter().flatten().filter(|key| **key != addr.key);
        for &predecessor in
            keys.filter_map(|key| apply_tasks.get(&addr.resource.instance(key.clone())))
        {
            graph.add_edge(task, predecessor, PREFERRED);
        }
    }
}

/// Makes `task` wait for the configuration of `provider`.
fn require_provider(
    graph: &mut TaskGraph,
    workload: &Workload,
    task: TaskId,
    provider: &ProviderConfigAddr,
) {
    let node = workload.graph.providers.get(provider);
    let node = node.and_then(|&node| workload.instances.find_single_node(node));
    if let Some(evaluate) = node.and_then(|node| graph.node_tasks[node.id.index()].evaluate) {
        graph.require(task, evaluate);
    }
}

/// A destroy action runs within its `Destroy` task with its planned arguments, so it needs only its provider.
fn require_destroy_action_providers(
    graph: &mut TaskGraph,
    workload: &Workload,
    records: &[ChangeRecord],
) {
    let mut providers: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for invocation in workload.invocations {
        if let Some(addr) = invocation.get_destroyed_instance() {
            providers.entry(addr).or_default().push(&invocation.provider);
        }
    }
    for (index, record) in records.iter().enumerate().filter(|_| !providers.is_empty()) {
        let Some(destroy) = graph.change_tasks[index].destroy else { continue };
        for provider in providers.get(&record.change.addr).into_iter().flatten() {
            require_provider(graph, workload, destroy, provider);
        }
    }
}

fn add_actions(graph: &mut TaskGraph, workload: &Workload, records: &[ChangeRecord]) {
    if workload.invocations.is_empty() {
        return;
    }
    let triggering =
        records.iter().enumerate().filter(|(_, record)| record.actions == StepStatus::Pending);
    let changes: FxHashMap<_, _> =
        triggering.map(|(index, record)| (&record.change.addr, index)).collect();
    let mut after_tasks = FxHashMap::default();
    for (index, invocation) in workload
        .invocations
        .iter()
        .enumerate()
        .filter(|(_, it)| it.trigger.is_none() || it.follows_write())
    {
        let task = match &invocation.trigger {
            None => graph.add_task(Task::Invoke(index)),
            Some((addr, _)) => {
                let Some(&change) = changes.get(addr) else { continue };
                *after_tasks.entry(change).or_insert_with(|| {
                    let task = graph.add_task(Task::AfterActions(ChangeId::from_index(change)));
                    graph.change_tasks[change]
                        .apply
                        .into_iter()
                        .for_each(|apply| graph.require(task, apply));
                    task
                })
            }
        };
        let action = workload.instances.find_block(&invocation.action.resource);
        if let Some(evaluate) =
            action.and_then(|(node, _)| graph.node_tasks[node.id.index()].evaluate)
        {
            graph.require(task, evaluate);
        }
    }
}

/// The data source of a `check` block inspects the result, so it is read after every change.
fn order_check_reads(graph: &mut TaskGraph, records: &[ChangeRecord]) {
    let pairs = || records.iter().zip(&graph.change_tasks);
    let check_reads =
        pairs().filter(|(record, _)| record.change.reason == Some(Reason::ReadBecauseCheckNested));
    let reads: Vec<_> = check_reads.filter_map(|(_, tasks)| tasks.apply).collect();
    if reads.is_empty() {
        return;
    }
    let managed = pairs().filter(|(record, _)| record.change.addr.mode() == Mode::Managed);
    let holds = (0..graph.tasks.len()).filter(|&index| matches!(graph.tasks[index], Task::Hold(_)));
    let changes: Vec<_> = managed
        .flat_map(|(_, tasks)| [tasks.apply, tasks.destroy])
        .flatten()
        .chain(holds.map(|index| graph.get_id(index)))
        .collect();
    let barrier = graph.add_task(Task::Barrier);
    changes.into_iter().for_each(|task| graph.require(barrier, task));
    reads.into_iter().for_each(|read| graph.add_edge(read, barrier, PREFERRED));
}
