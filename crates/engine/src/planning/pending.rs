//! Tracks which nodes depend on a change that the apply has yet to make.

use std::cell::RefCell;
use std::num::NonZeroU32;

use plumb_config::addr::InstanceAddr;

use crate::evaluation::{EvaluationContext, NodeInstance};
use crate::graph::{Block, NodeKind};
use crate::ids::NodeInstanceId;

/// An index into `PendingChanges::addrs`, plus one.
type ChangeIndex = NonZeroU32;

/// One example of each kind of pending change, for one node instance.
#[derive(Clone, Copy, Default)]
struct NodeEntry {
    /// Among its own instances.
    own: Option<ChangeIndex>,
    /// Among its transitive dependencies.
    transitive: Option<ChangeIndex>,
    /// Among the blocks that it names, or that the `depends_on` of an enclosing call names.
    direct: Option<ChangeIndex>,
    /// One of its instances or transitive dependencies is replaced.
    follows_replacement: bool,
}

#[derive(Default)]
pub(super) struct PendingChanges {
    /// Indexed by node instance.
    entries: RefCell<Vec<NodeEntry>>,
    addrs: RefCell<Vec<InstanceAddr>>,
}

impl PendingChanges {
    /// Computes the entry of `node` from those of its dependencies.
    pub fn inherit(&self, context: &EvaluationContext, node: &NodeInstance) {
        let mut entries = self.entries.borrow_mut();
        if entries.is_empty() {
            entries.reserve(context.graph.nodes.len());
        }
        entries.resize(context.instances.get_node_count(), NodeEntry::default());
        let mut entry = NodeEntry::default();
        context.instances.for_each_dependency(node, |dependency| {
            let NodeEntry { own, transitive, follows_replacement, .. } =
                &entries[dependency.index()];
            entry.follows_replacement |= follows_replacement;
            if entry.transitive.is_none() {
                entry.transitive = own.or(*transitive);
            }
        });
        if entry.transitive.is_some()
            && matches!(node.node.kind, NodeKind::Block(_) | NodeKind::Expand(..))
        {
            let graph = context.graph;
            let find_entry = |id| node.module.find_node(&graph[id]).map(|id| &entries[id.index()]);
            let named =
                node.node.dependencies.get_direct().iter().find_map(|&id| match graph[id].kind {
                    NodeKind::Block(_) => find_entry(id)?.own,
                    _ => find_entry(id)?.transitive,
                });
            let expand = graph.get_module_nodes(node.node.module).expand;
            entry.direct = named.or_else(|| find_entry(expand?)?.direct);
        }
        entries[node.id.index()] = entry;
    }

    pub fn set_own_change(&self, node: NodeInstanceId, addr: InstanceAddr, has_replacement: bool) {
        let entry = &mut self.entries.borrow_mut()[node.index()];
        let mut addrs = self.addrs.borrow_mut();
        addrs.push(addr);
        entry.own = ChangeIndex::new(addrs.len() as u32);
        entry.follows_replacement |= has_replacement;
    }

    /// Records that all changes of `node` and its dependencies have been applied.
    pub fn clear(&self, node: NodeInstanceId) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(node.index()) {
            *entry = NodeEntry::default();
        }
    }

    pub fn has_pending_dependency(&self, node: NodeInstanceId) -> bool {
        self.entries.borrow().get(node.index()).is_some_and(|entry| entry.transitive.is_some())
    }

    pub fn follows_replacement(&self, node: NodeInstanceId) -> bool {
        self.entries.borrow()[node.index()].follows_replacement
    }

    /// Returns a change that must be applied before `block` can be read. Custom conditions can
    /// inspect anything upstream, so for them transitive changes count too.
    pub fn find_awaited_change(&self, node: NodeInstanceId, block: &Block) -> Option<InstanceAddr> {
        let entry = self.entries.borrow()[node.index()];
        let index = entry.direct.or(entry.transitive.filter(|_| block.has_conditions()))?;
        self.addrs.borrow().get(index.get() as usize - 1).cloned()
    }
}
