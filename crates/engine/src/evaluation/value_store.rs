//! The values that evaluation has produced: a slot for each node instance and each resource instance.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use plumb_config::addr::InstanceKey;
use plumb_value::Value;
use rustc_hash::FxHashMap;

use super::expansion::Expansion;
use super::instance_graph::ModuleInstance;
use crate::graph::ConfigGraph;
use crate::ids::NodeInstanceId;

/// An expanded module call.
pub(crate) struct ExpandedCall {
    pub expansion: Expansion,
    /// In the order of `expansion.instances`.
    pub(super) members: Vec<CallMember>,
    /// Validation represents any number of instances by one, so the call's value is unknown.
    pub(super) is_placeholder: bool,
    /// All outputs have been evaluated, so `cached_value` can be filled.
    pub(super) is_closed: Cell<bool>,
    pub(super) cached_value: RefCell<Option<Value>>,
}

pub(super) enum CallMember {
    Instance(Rc<ModuleInstance>),
    /// The outputs with which a test overrides the module.
    Override(Value),
}

#[derive(Clone, Default)]
enum NodeSlot {
    #[default]
    Empty,
    Value(Value),
    Call(Rc<ExpandedCall>),
}

struct TrackedBlock {
    expansion: Rc<Expansion>,
    /// In the order of `expansion.instances`.
    values: Vec<Value>,
}

/// During an apply, a slot can hold a planned value until the final one replaces it.
#[derive(Default)]
pub(crate) struct ValueStore {
    nodes: RefCell<Vec<NodeSlot>>,
    instances: RefCell<FxHashMap<(NodeInstanceId, InstanceKey), Value>>,
    /// The blocks whose value is assembled repeatedly.
    tracked_blocks: RefCell<FxHashMap<NodeInstanceId, TrackedBlock>>,
}

impl ValueStore {
    /// Reserves one slot for each node of `graph`.
    pub fn new(graph: &ConfigGraph) -> Self {
        Self { nodes: RefCell::new(Vec::with_capacity(graph.nodes.len())), ..Self::default() }
    }

    pub fn get_value(&self, node: NodeInstanceId) -> Option<Value> {
        match self.nodes.borrow().get(node.index())? {
            NodeSlot::Value(value) => Some(value.clone()),
            NodeSlot::Empty | NodeSlot::Call(_) => None,
        }
    }

    pub fn set_value(&self, node: NodeInstanceId, value: Value) {
        self.set_slot(node, NodeSlot::Value(value));
    }

    pub fn get_call(&self, expand: NodeInstanceId) -> Option<Rc<ExpandedCall>> {
        match self.nodes.borrow().get(expand.index())? {
            NodeSlot::Call(call) => Some(call.clone()),
            NodeSlot::Empty | NodeSlot::Value(_) => None,
        }
    }

    pub(super) fn set_call(&self, expand: NodeInstanceId, call: ExpandedCall) {
        self.set_slot(expand, NodeSlot::Call(Rc::new(call)));
    }

    /// Empties the slot of `node`, which then reads as unknown.
    pub fn clear_node(&self, node: NodeInstanceId) {
        self.set_slot(node, NodeSlot::Empty);
    }

    pub fn get_instance_value(&self, block: NodeInstanceId, key: &InstanceKey) -> Option<Value> {
        self.instances.borrow().get(&(block, key.clone())).cloned()
    }

    pub fn set_instance_value(&self, block: NodeInstanceId, key: &InstanceKey, value: Value) {
        if let Some(tracked) = self.tracked_blocks.borrow_mut().get_mut(&block)
            && let Some(index) = tracked.expansion.find_index(key)
        {
            tracked.values[index] = value.clone();
        }
        self.instances.borrow_mut().insert((block, key.clone()), value);
    }

    /// Keeps `values`, which are those of the instances in `expansion`, up to date.
    pub fn track_block(&self, block: NodeInstanceId, expansion: Rc<Expansion>, values: Vec<Value>) {
        self.tracked_blocks.borrow_mut().insert(block, TrackedBlock { expansion, values });
    }

    /// Returns the value of `block`, if it is tracked with this `expansion`.
    pub fn assemble_tracked_block(
        &self,
        block: NodeInstanceId,
        expansion: &Rc<Expansion>,
    ) -> Option<Value> {
        let blocks = self.tracked_blocks.borrow();
        let tracked = blocks.get(&block).filter(|it| Rc::ptr_eq(&it.expansion, expansion))?;
        Some(expansion.assemble_value(tracked.values.iter().cloned()))
    }

    fn set_slot(&self, node: NodeInstanceId, slot: NodeSlot) {
        let mut nodes = self.nodes.borrow_mut();
        if nodes.len() <= node.index() {
            nodes.resize(node.index() + 1, NodeSlot::Empty);
        }
        nodes[node.index()] = slot;
    }
}
