//! Finds the nodes of a module's variables, local values and outputs by name.

use std::rc::Rc;

use plumb_syntax::Name;
use rustc_hash::FxHashMap;

use super::node::{Node, NodeKind};
use crate::ids::NodeId;

/// All calls of one module declare these nodes in the same order, so they share the map.
#[derive(Default)]
pub(crate) struct NamedNodes {
    /// Relative to `first_index`.
    offsets: Rc<FxHashMap<Name, usize>>,
    first_index: usize,
}

impl NamedNodes {
    /// Indexes those of the consecutive `nodes` for which `get_name` returns a name.
    pub(super) fn new(nodes: &[Node], get_name: fn(&NodeKind) -> Option<&Name>) -> Self {
        let offsets = (nodes.iter().enumerate())
            .filter_map(|(offset, node)| Some((get_name(&node.kind)?.clone(), offset)));
        let first_index = nodes.first().map_or(0, |node| node.id.index());
        Self { offsets: Rc::new(offsets.collect()), first_index }
    }

    /// Returns the index for another call of the module, whose nodes start at `first_index`.
    pub(super) fn relocate(&self, first_index: usize) -> Self {
        Self { offsets: self.offsets.clone(), first_index }
    }

    pub fn get(&self, name: &str) -> Option<NodeId> {
        Some(NodeId::from_index(self.first_index + self.offsets.get(name)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, NodeId)> {
        let offsets = self.offsets.iter();
        offsets.map(|(name, offset)| (name, NodeId::from_index(self.first_index + offset)))
    }

    pub fn iter_ids(&self) -> impl Iterator<Item = NodeId> {
        self.iter().map(|(_, id)| id)
    }
}
