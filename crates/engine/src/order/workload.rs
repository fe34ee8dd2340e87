//! The work that remains in an apply: the input of ordering.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{InstanceAddr, Mode as BlockMode};
use plumb_state::{Object, State};
use rustc_hash::FxHashMap;

use crate::evaluation::{EvaluationContext, InstanceGraph};
use crate::graph::{ConfigGraph, NodeKind, Selection};
use crate::ids::NodeInstanceId;
use crate::options::Mode;
use crate::plan::{Action, Change, InstanceRead, Invocation, Plan};

pub(crate) struct Workload<'w> {
    pub graph: &'w ConfigGraph<'w>,
    pub instances: &'w InstanceGraph<'w>,
    pub nodes: &'w NodeStatuses,
    pub state: &'w State,
    pub reads: &'w [(InstanceAddr, Arc<[InstanceRead]>)],
    pub invocations: &'w [Invocation],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepStatus {
    Pending,
    /// The step succeeded, or is not part of the change.
    Done,
    Failed,
}

/// A change and the progress of its steps.
pub(crate) struct ChangeRecord {
    pub change: Rc<Change>,
    /// The object that the change updates or removes.
    pub prior_object: Option<Arc<Object>>,
    /// The change is not approved, so its object stays and its dependents wait.
    pub is_held: bool,
    /// The creation, update or read.
    pub apply: StepStatus,
    /// The deletion, or the removal from the state.
    pub destroy: StepStatus,
    /// The actions that follow `apply`.
    pub actions: StepStatus,
}

impl ChangeRecord {
    pub fn new(change: Rc<Change>, state: &State) -> Self {
        let get_status = |is_needed| if is_needed { StepStatus::Pending } else { StepStatus::Done };
        let apply = get_status(!matches!(change.action, Action::Delete | Action::Forget));
        Self {
            prior_object: state.object(&change.object_addr()).cloned(),
            is_held: false,
            apply,
            destroy: get_status(change.action.destroys() || change.action == Action::Forget),
            actions: apply,
            change,
        }
    }

    pub fn is_unfinished(&self) -> bool {
        self.apply != StepStatus::Done || self.destroy != StepStatus::Done
    }

    pub fn has_failed(&self) -> bool {
        self.apply == StepStatus::Failed || self.destroy == StepStatus::Failed
    }

    /// Whether it is part of a rolling replacement, and not yet queued for its batch.
    pub fn is_waiting_for_batch(&self) -> bool {
        self.change.batches.is_some() && self.is_unfinished() && !self.has_failed()
    }

    /// Whether it is approved, and has yet to delete an object.
    pub fn has_runnable_deletion(&self) -> bool {
        self.destroy == StepStatus::Pending && !self.is_held && self.change.action.destroys()
    }

    /// Drops its remaining steps.
    pub fn withdraw(&mut self) {
        (self.apply, self.destroy, self.actions) =
            (StepStatus::Done, StepStatus::Done, StepStatus::Done);
    }

    /// Whether it has yet to create, update or delete a remote object.
    pub fn changes_remote_object(&self) -> bool {
        self.is_unfinished()
            && self.change.addr.mode() == BlockMode::Managed
            && !matches!(self.change.action, Action::NoOp | Action::Forget)
    }

    /// Whether it has yet to delete an object, and does so before the creations that concern it.
    pub fn destroys_early(&self) -> bool {
        self.destroy != StepStatus::Done
            && self.change.action.destroys()
            && !self.change.create_before_destroy
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeStatus {
    /// A block or module call that must be planned before it can be evaluated.
    Unplanned {
        /// Its dependencies must be applied first, and not only planned.
        awaits_apply: bool,
    },
    Pending,
    /// It has its final value, or is not part of the run.
    Final,
    Failed,
}

/// The status of each node instance.
pub(crate) struct NodeStatuses(RefCell<Vec<NodeStatus>>);

impl NodeStatuses {
    /// `context` must contain all module instances of `plan`.
    pub fn new(context: &EvaluationContext, selection: &Selection, plan: &Plan) -> Self {
        let deferred: FxHashMap<_, _> = plan
            .deferred_nodes
            .iter()
            .map(|node| ((&node.module, node.name.as_str()), node.awaits_apply))
            .collect();
        let statuses = context.instances.iter_nodes_from(0).map(|node| {
            let can_be_deferred = !deferred.is_empty()
                && matches!(node.node.kind, NodeKind::Block(_) | NodeKind::Expand(..));
            let name = can_be_deferred.then(|| context.graph.get_local_name(node.node));
            match name.and_then(|name| deferred.get(&(&node.module.addr, name.as_str())).copied()) {
                _ if !selection.includes_node(node.node.id) => NodeStatus::Final,
                // Only a normal apply plans deferred nodes. In other modes they stay unknown.
                Some(_) if context.options.mode != Mode::Normal => NodeStatus::Final,
                Some(awaits_apply) => NodeStatus::Unplanned { awaits_apply },
                None => NodeStatus::Pending,
            }
        });
        Self(RefCell::new(statuses.collect()))
    }

    pub fn get(&self, node: NodeInstanceId) -> NodeStatus {
        self.0.borrow()[node.index()]
    }

    /// `node` must have a status, or be the next new node instance.
    pub fn set(&self, node: NodeInstanceId, status: NodeStatus) {
        let mut statuses = self.0.borrow_mut();
        match statuses.get_mut(node.index()) {
            Some(current) => *current = status,
            None => statuses.push(status),
        }
    }

    pub fn is_unplanned(&self, node: NodeInstanceId) -> bool {
        matches!(self.get(node), NodeStatus::Unplanned { .. })
    }

    /// Whether the changes of `node` may be incomplete, because it awaits planning or has failed.
    pub fn is_undetermined(&self, node: NodeInstanceId) -> bool {
        matches!(self.get(node), NodeStatus::Unplanned { .. } | NodeStatus::Failed)
    }

    pub fn list_undetermined(&self) -> Vec<NodeInstanceId> {
        let ids = (0..self.0.borrow().len()).map(NodeInstanceId::from_index);
        ids.filter(|&id| self.is_undetermined(id)).collect()
    }

    pub fn list_unplanned(&self) -> Vec<NodeInstanceId> {
        let ids = (0..self.0.borrow().len()).map(NodeInstanceId::from_index);
        ids.filter(|&id| self.is_unplanned(id)).collect()
    }
}
