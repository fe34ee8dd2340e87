//! Tasks and the edges between them, before they are scheduled.

use crate::ids::{ChangeId, NodeInstanceId, TaskId};
use crate::scheduler::{Link, Outcome};
use crate::usage::UsageGraph;

#[derive(Clone, Copy)]
pub(crate) enum Task {
    /// Gives a node its final value.
    Evaluate(NodeInstanceId),
    /// Plans an unplanned node, or gives another node its planned value.
    Plan(NodeInstanceId),
    /// Represents the future changes of an unplanned node. Its outcome is always `Deferred`.
    Hold(NodeInstanceId),
    Barrier,
    /// Determines whether a conditional replacement is needed.
    Decide(ChangeId),
    /// Creates, updates or reads.
    Apply(ChangeId),
    /// Deletes or forgets.
    Destroy(ChangeId),
    /// Runs the actions that follow a change.
    AfterActions(ChangeId),
    /// Runs the invocation with this index, which `-invoke` requested.
    Invoke(usize),
}

impl Task {
    /// Adds `offset` to the id of the task's change, if it has one.
    pub(super) fn offset_change(mut self, offset: usize) -> Self {
        if let Self::Decide(id) | Self::Apply(id) | Self::Destroy(id) | Self::AfterActions(id) =
            &mut self
        {
            *id = ChangeId::from_index(id.index() + offset);
        }
        self
    }
}

/// A cycle is broken by removing its edges of the lowest priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EdgePriority {
    /// An orphan is deleted after the updates of its dependents.
    LateOrphan,
    /// A dependency is created or updated after the deletion of its dependents.
    ApplyAfterDestroy,
    /// A replacement starts after the decisions that its creation waits for.
    DestroyAfterDecision,
    /// Another order that only plumb keeps.
    Preferred,
    /// A name is reused after the deletion of the object that has it.
    Collision,
    /// From a dependency that is configured, and that the object does not record.
    Configured,
    /// To a deposed object, from one that may have recorded its successor.
    Presumed,
    /// Across providers, or from a recorded dependency that the configuration or an id contradicts.
    Doubtful,
    /// To an object from one that contains its id, where recorded dependencies are ambiguous.
    Referenced,
    /// A decision waits for its inputs. Removing the edge makes the replacement certain.
    DecisionInput,
    Required,
}

#[derive(Clone, Copy)]
pub(super) struct EdgeKind {
    pub link: Link,
    pub priority: EdgePriority,
    /// The priority in a cycle that is due to a decision or to an unplanned node.
    pub fallback_priority: EdgePriority,
    /// Whether the edge belongs to the worst case, in which every replacement is certain.
    pub in_worst_case: bool,
}

impl EdgeKind {
    pub const REQUIRED: Self = Self::new(Link::Requires, EdgePriority::Required);

    pub const fn new(link: Link, priority: EdgePriority) -> Self {
        Self { link, priority, fallback_priority: priority, in_worst_case: true }
    }

    pub const fn outside_worst_case(self) -> Self {
        Self { in_worst_case: false, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub task: TaskId,
    pub predecessor: TaskId,
    pub kind: EdgeKind,
}

/// The tasks of the unfinished steps of one change.
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeTasks {
    pub decide: Option<TaskId>,
    pub apply: Option<TaskId>,
    pub destroy: Option<TaskId>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct NodeTasks {
    /// An `Evaluate` or a `Hold`.
    pub evaluate: Option<TaskId>,
    pub plan: Option<TaskId>,
}

/// The tasks for a workload. Their ids continue those of the `ExecutionGraph` that they extend.
#[derive(Default)]
pub(crate) struct TaskGraph {
    pub(super) first_index: usize,
    pub(super) tasks: Vec<Task>,
    pub(super) edges: Vec<Edge>,
    /// Indexed by `ChangeId`.
    pub(super) change_tasks: Vec<ChangeTasks>,
    /// Indexed by `NodeInstanceId`.
    pub(super) node_tasks: Vec<NodeTasks>,
    /// The tasks that are held or have already failed, and so do not run.
    pub(super) preset_outcomes: Vec<(TaskId, Outcome)>,
    /// The barriers after the conditional deletions within one block.
    pub(super) sibling_barriers: Vec<TaskId>,
    /// Present if a replacement is conditional.
    pub(super) usage: Option<UsageGraph>,
}

impl TaskGraph {
    pub(super) fn add_task(&mut self, task: Task) -> TaskId {
        self.tasks.push(task);
        self.get_id(self.tasks.len() - 1)
    }

    pub(super) fn add_edge(&mut self, task: TaskId, predecessor: TaskId, kind: EdgeKind) {
        self.edges.push(Edge { task, predecessor, kind });
    }

    pub(super) fn require(&mut self, task: TaskId, predecessor: TaskId) {
        self.add_edge(task, predecessor, EdgeKind::REQUIRED);
    }

    /// Returns the index of `task` in `tasks`.
    pub(super) fn get_index(&self, task: TaskId) -> usize {
        task.index() - self.first_index
    }

    pub(super) fn get_id(&self, index: usize) -> TaskId {
        TaskId::from_index(self.first_index + index)
    }

    pub(super) fn get_task(&self, task: TaskId) -> Task {
        self.tasks[self.get_index(task)]
    }

    /// Whether `task` deletes the object of a conditional replacement.
    pub(super) fn is_conditional_destroy(&self, task: TaskId) -> bool {
        matches!(self.get_task(task), Task::Destroy(change) if self.change_tasks[change.index()].decide.is_some())
    }

    /// Whether `edge` holds whatever is decided. A conditional deletion can be cancelled, so it
    /// is certain to wait only for its decision.
    pub(super) fn is_unconditional(&self, edge: &Edge) -> bool {
        !self.is_conditional_destroy(edge.task)
            || matches!(self.get_task(edge.predecessor), Task::Decide(_))
    }
}
