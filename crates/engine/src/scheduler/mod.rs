//! Runs each task once all of its predecessors have finished.

mod queues;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use smallvec::SmallVec;

use self::queues::ReadyQueues;
pub(crate) use self::queues::{QueueId, TaskCost};
use crate::ids::TaskId;

/// A queued task adds at least this to a path, so noise in short durations does not reorder tasks.
const MIN_PATH_STEP_MILLIS: u32 = 100;

/// The result of a task, in ascending order of precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    #[default]
    Done,
    /// The task needs a value that is unknown or a change that is held.
    Deferred,
    /// The task did not run, because a task that it depends on failed.
    Skipped,
    Failed,
}

/// Which outcomes of a predecessor prevent a task from running. `Deferred` always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// `Skipped` and `Failed` do.
    Requires,
    /// `Failed` does, and `Skipped` does not.
    RequiresIfStarted,
    /// Neither does.
    Follows,
}

impl Link {
    fn inherit(self, outcome: Outcome) -> Outcome {
        match (self, outcome) {
            (_, Outcome::Done | Outcome::Deferred) => outcome,
            (Self::Requires, _) | (Self::RequiresIfStarted, Outcome::Failed) => Outcome::Skipped,
            _ => Outcome::Done,
        }
    }
}

pub(crate) enum Work<'a> {
    Finished(Outcome),
    Running(LocalBoxFuture<'a, Outcome>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum TaskState {
    #[default]
    Waiting,
    /// The task waits, and `cancel` may still remove it, so its inherited outcome is not propagated.
    Tentative,
    Running,
    Finished,
}

#[derive(Default)]
struct TaskEntry {
    state: TaskState,
    unfinished_predecessors: u32,
    /// Before the task runs, the outcome that it inherits.
    outcome: Outcome,
    successors: SmallVec<(TaskId, Link), 2>,
    /// A predecessor that must not start once this task cannot run.
    guarded: Option<TaskId>,
    /// `None` for a task that starts in the order in which it became ready.
    queue: Option<QueueId>,
    duration_millis: u32,
    /// The duration of the longest path that starts with this task.
    path_millis: u32,
}

/// Dependency counters over a task graph that can grow while it runs.
///
/// An outcome other than `Done` propagates to all transitive successors immediately. They still
/// finish in dependency order.
#[derive(Default)]
pub(crate) struct Scheduler {
    tasks: Vec<TaskEntry>,
    /// The ready tasks without a queue.
    ready: VecDeque<TaskId>,
    /// The number of running tasks without a queue.
    running_count: usize,
    queues: ReadyQueues,
    finished_count: usize,
}

impl Scheduler {
    pub fn with_capacity(task_count: usize) -> Self {
        Self { tasks: Vec::with_capacity(task_count), ..Self::default() }
    }

    /// Adds a task. It does not start before `release`, so the caller can link it first.
    pub fn add_task(&mut self) -> TaskId {
        self.tasks.push(TaskEntry { unfinished_predecessors: 1, ..TaskEntry::default() });
        TaskId::from_index(self.tasks.len() - 1)
    }

    pub fn link(&mut self, task: TaskId, link: Link, predecessor: TaskId) {
        let TaskEntry { state, outcome, .. } = self.tasks[predecessor.index()];
        if state != TaskState::Finished {
            self.tasks[task.index()].unfinished_predecessors += 1;
            self.tasks[predecessor.index()].successors.push((task, link));
        }
        if state != TaskState::Tentative {
            self.block(task, link.inherit(outcome));
        }
    }

    /// Removes each link `(task, predecessor)` for which `should_remove` returns true.
    pub fn remove_links(&mut self, mut should_remove: impl FnMut(TaskId, TaskId) -> bool) {
        let mut released = Vec::new();
        for (index, entry) in self.tasks.iter_mut().enumerate() {
            let predecessor = TaskId::from_index(index);
            entry.successors.retain(|&(task, _)| {
                let is_removed = should_remove(task, predecessor);
                released.extend(is_removed.then_some(task));
                !is_removed
            });
        }
        released.into_iter().for_each(|task| self.release(task));
    }

    /// Prevents `predecessor` from starting once `task` is known not to run.
    pub fn guard(&mut self, task: TaskId, predecessor: TaskId) {
        self.tasks[task.index()].guarded = Some(predecessor);
    }

    /// Decrements the predecessor count of `task`, and queues it at zero.
    pub fn release(&mut self, task: TaskId) {
        let entry = &mut self.tasks[task.index()];
        entry.unfinished_predecessors -= 1;
        if entry.unfinished_predecessors == 0 {
            self.push_ready(task);
        }
    }

    fn push_ready(&mut self, task: TaskId) {
        let entry = &self.tasks[task.index()];
        match entry.queue {
            Some(queue) => self.queues.push_task(queue, task, entry.path_millis),
            None => self.ready.push_back(task),
        }
    }

    /// Puts the tasks of `costs` in queues, where the longest remaining path starts first.
    /// All tasks before `first_index` must have finished, and no later one may have started.
    pub fn prioritize_tasks(
        &mut self,
        first_index: usize,
        costs: impl IntoIterator<Item = (TaskId, TaskCost)>,
    ) {
        for (task, TaskCost { queue, duration }) in costs {
            let entry = &mut self.tasks[task.index()];
            entry.queue = Some(queue);
            entry.duration_millis = duration.as_millis().try_into().unwrap_or(u32::MAX);
        }
        self.compute_paths(first_index);
        for task in std::mem::take(&mut self.ready) {
            self.push_ready(task);
        }
    }

    /// Sets `path_millis` in depth-first postorder. An edge that closes a cycle adds nothing.
    fn compute_paths(&mut self, first_index: usize) {
        let mut is_visited = vec![false; self.tasks.len() - first_index];
        let mut visit =
            |index: usize| !std::mem::replace(&mut is_visited[index - first_index], true);
        let mut stack = Vec::new();
        for root in first_index..self.tasks.len() {
            stack.extend(visit(root).then_some((root, 0)));
            while let Some((index, successor_index)) = stack.pop() {
                let entry = &self.tasks[index];
                if let Some((successor, _)) = entry.successors.get(successor_index) {
                    stack.push((index, successor_index + 1));
                    stack.extend(visit(successor.index()).then_some((successor.index(), 0)));
                    continue;
                }
                let step =
                    entry.queue.map_or(0, |_| entry.duration_millis.max(MIN_PATH_STEP_MILLIS));
                let paths =
                    entry.successors.iter().map(|(task, _)| self.tasks[task.index()].path_millis);
                self.tasks[index].path_millis = step.saturating_add(paths.max().unwrap_or(0));
            }
        }
    }

    /// Returns the longer of the longest remaining path and the time that the slowest queue needs
    /// for its remaining tasks. `get_elapsed` returns how long a task has been running.
    pub fn estimate_remaining_time(
        &self,
        get_capacity: impl Fn(QueueId) -> usize,
        get_elapsed: impl Fn(TaskId) -> Duration,
    ) -> Duration {
        let (mut longest_path, mut queue_totals) = (Duration::ZERO, BTreeMap::new());
        for (index, entry) in self.tasks.iter().enumerate() {
            let is_pending = entry.state != TaskState::Finished && entry.outcome == Outcome::Done;
            let Some(queue) = entry.queue.filter(|_| is_pending) else { continue };
            let [duration, path] = [entry.duration_millis, entry.path_millis]
                .map(|millis| Duration::from_millis(millis.into()));
            let elapsed = get_elapsed(TaskId::from_index(index)).min(duration);
            longest_path = longest_path.max(path - elapsed);
            *queue_totals.entry(queue.0).or_insert(Duration::ZERO) += duration - elapsed;
        }
        let queue_times = (queue_totals.into_iter())
            .map(|(queue, total)| total / get_capacity(QueueId(queue)) as u32);
        queue_times.fold(longest_path, Duration::max)
    }

    /// Marks a task that a later `confirm` or `cancel` decides on.
    pub fn make_tentative(&mut self, task: TaskId) {
        self.tasks[task.index()].state = TaskState::Tentative;
    }

    pub fn confirm(&mut self, task: TaskId) {
        let entry = &mut self.tasks[task.index()];
        if entry.state == TaskState::Tentative {
            entry.state = TaskState::Waiting;
            let inherited = std::mem::take(&mut entry.outcome);
            self.block(task, inherited);
        }
    }

    /// Finishes `task` with `outcome` without waiting for its predecessors.
    /// Returns false, and does nothing, if it has already started.
    pub fn cancel(&mut self, task: TaskId, outcome: Outcome) -> bool {
        let is_waiting = self.is_waiting(task);
        if is_waiting {
            self.finish(task, outcome);
        }
        is_waiting
    }

    /// Makes `task`, if it has not started, and its successors inherit `outcome`.
    pub fn block(&mut self, task: TaskId, outcome: Outcome) {
        if outcome == Outcome::Done {
            return;
        }
        let mut stack = vec![(task, outcome)];
        while let Some((task, outcome)) = stack.pop() {
            if !self.is_waiting(task) || self.get_outcome(task) >= outcome {
                continue;
            }
            let entry = &mut self.tasks[task.index()];
            entry.outcome = outcome;
            if entry.state == TaskState::Waiting {
                stack.extend(
                    entry.successors.iter().map(|&(task, link)| (task, link.inherit(outcome))),
                );
                stack.extend(entry.guarded.map(|guarded| (guarded, outcome)));
            }
        }
    }

    pub fn get_outcome(&self, task: TaskId) -> Outcome {
        self.tasks[task.index()].outcome
    }

    /// Returns the outcomes, indexed by task.
    pub fn into_outcomes(self) -> Vec<Outcome> {
        self.tasks.iter().map(|entry| entry.outcome).collect()
    }

    pub fn is_waiting(&self, task: TaskId) -> bool {
        matches!(self.tasks[task.index()].state, TaskState::Waiting | TaskState::Tentative)
    }

    pub fn has_unfinished_tasks(&self) -> bool {
        self.finished_count < self.tasks.len()
    }

    /// Iterates over the ready tasks without a queue.
    pub fn iter_ready(&self) -> impl Iterator<Item = TaskId> {
        self.ready.iter().copied()
    }

    /// Starts the tasks without a queue first, because they can make a longer path ready.
    fn start_next(
        &mut self,
        get_capacity: impl Fn(Option<QueueId>) -> usize,
    ) -> Option<(TaskId, Outcome)> {
        loop {
            let task = (self.ready.pop_front_if(|_| self.running_count < get_capacity(None)))
                .or_else(|| self.queues.pop_task(|queue| get_capacity(Some(queue))))?;
            if self.is_waiting(task) {
                let entry = &mut self.tasks[task.index()];
                entry.state = TaskState::Running;
                match entry.queue {
                    Some(queue) => self.queues.record_start(queue),
                    None => self.running_count += 1,
                }
                return Some((task, entry.outcome));
            }
        }
    }

    fn finish(&mut self, task: TaskId, outcome: Outcome) {
        let entry = &mut self.tasks[task.index()];
        match (entry.state, entry.queue) {
            (TaskState::Running, Some(queue)) => self.queues.record_finish(queue),
            (TaskState::Running, None) => self.running_count -= 1,
            _ => {}
        }
        (entry.state, entry.outcome) = (TaskState::Finished, outcome);
        self.finished_count += 1;
        for (successor, link) in std::mem::take(&mut entry.successors) {
            self.block(successor, link.inherit(outcome));
            self.release(successor);
        }
    }
}

/// Runs tasks, at most `max_running` at a time, until none is ready or running.
/// `start` receives each task and the outcome that it inherits.
pub(crate) async fn run_tasks<'a>(
    scheduler: &RefCell<Scheduler>,
    max_running: usize,
    start: impl Fn(TaskId, Outcome) -> Work<'a>,
) {
    run_queued_tasks(scheduler, |_| max_running, start).await;
}

/// As `run_tasks`, with a positive limit for each queue, and for `None`, the tasks without one.
pub(crate) async fn run_queued_tasks<'a>(
    scheduler: &RefCell<Scheduler>,
    get_capacity: impl Fn(Option<QueueId>) -> usize,
    start: impl Fn(TaskId, Outcome) -> Work<'a>,
) {
    let mut running = FuturesUnordered::new();
    let start_next = || scheduler.borrow_mut().start_next(&get_capacity);
    loop {
        while let Some((task, inherited)) = start_next() {
            match start(task, inherited) {
                Work::Finished(outcome) => scheduler.borrow_mut().finish(task, outcome),
                Work::Running(work) => running.push(async move { (task, work.await) }),
            }
        }
        let Some((task, outcome)) = running.next().await else { return };
        scheduler.borrow_mut().finish(task, outcome);
    }
}
