//! Ties an apply to the files that its plan read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_config::addr::Mode;
use plumb_lang::{FileQuery, Host};
use plumb_syntax::{Diagnostic, Diagnostics};
use rustc_hash::FxHashSet;
use sha2::{Digest, Sha256};

use crate::graph::{ConfigGraph, NodeKind};
use crate::ids::NodeId;
use crate::plan::{Action, Plan};

/// Beyond this total size, an apply verifies files but does not keep their contents in memory.
const MAX_PINNED_BYTES: usize = 256 << 20;

/// The results of the file functions in a plan.
#[derive(Default)]
pub(crate) struct FileInputs {
    /// Indexed by node. In a plan: the nodes whose queries are recorded. In an apply: the nodes
    /// that receive the pinned results.
    tracked_nodes: Vec<bool>,
    digests: RefCell<BTreeMap<FileQuery, [u8; 32]>>,
    pinned_results: BTreeMap<FileQuery, Arc<[u8]>>,
}

impl FileInputs {
    pub fn for_plan(graph: &ConfigGraph) -> Self {
        Self { tracked_nodes: find_nodes_that_affect_plan(graph), ..Self::default() }
    }

    /// Repeats the queries of `plan`, and fails if a result differs. Nodes that depend on no
    /// change, and so on nothing that writes a file, keep receiving these results.
    pub fn for_apply(
        graph: &ConfigGraph,
        plan: &Plan,
        host: &dyn Host,
    ) -> Result<Self, Diagnostics> {
        let (mut inputs, mut errors, mut total_size) = (Self::default(), Diagnostics::new(), 0);
        for (query, digest) in &plan.file_digests {
            match query.run(host).filter(|result| Sha256::digest(result)[..] == *digest) {
                Some(result) => {
                    total_size += result.len();
                    if total_size <= MAX_PINNED_BYTES {
                        inputs.pinned_results.insert(query.clone(), result.into());
                    }
                }
                None => {
                    let detail = format!(
                        "The plan depends on {query}, which has changed since. Nothing was applied. Create a new plan."
                    );
                    errors
                        .push(Diagnostic::error("File changed since the plan was created", detail));
                }
            }
        }
        if !inputs.pinned_results.is_empty() {
            let changing = plan.changes.iter().filter(|change| change.action != Action::NoOp);
            let deferred = plan.deferred.iter().map(|deferred| deferred.resource.config());
            let blocks: FxHashSet<_> =
                changing.map(|change| change.addr.config()).chain(deferred).collect();
            let mut may_write: Vec<_> = (graph.nodes.iter())
                .map(|node| node.as_block().is_some_and(|block| blocks.contains(&block.addr)))
                .collect();
            graph.mark_descendants(&mut may_write);
            inputs.tracked_nodes = find_nodes_that_affect_plan(graph);
            for node in &graph.nodes {
                inputs.tracked_nodes[node.id.index()] &=
                    !node.dependencies.iter().any(|dependency| may_write[dependency.index()]);
            }
        }
        errors.into_result(inputs)
    }

    pub fn record_query(&self, node: NodeId, query: &FileQuery, result: &[u8]) {
        if self.is_tracked(node) && !self.digests.borrow().contains_key(query) {
            self.digests.borrow_mut().insert(query.clone(), Sha256::digest(result).into());
        }
    }

    pub fn get_pinned_result(&self, node: NodeId, query: &FileQuery) -> Option<Arc<[u8]>> {
        self.pinned_results.get(query).filter(|_| self.is_tracked(node)).cloned()
    }

    pub fn take_digests(&self) -> Vec<(FileQuery, [u8; 32])> {
        self.digests.take().into_iter().collect()
    }

    fn is_tracked(&self, node: NodeId) -> bool {
        self.tracked_nodes.get(node.index()) == Some(&true)
    }
}

/// Marks the nodes whose values reach a planned value. The others feed only provider
/// configurations, ephemeral values and provisioners, which read their files when needed.
fn find_nodes_that_affect_plan(graph: &ConfigGraph) -> Vec<bool> {
    let mut marked = vec![false; graph.nodes.len()];
    for node in graph.order.iter().rev().map(|&id| &graph[id]) {
        let is_read = marked[node.id.index()];
        marked[node.id.index()] = match &node.kind {
            NodeKind::Block(block) => block.mode() != Mode::Ephemeral,
            NodeKind::Input(variable, _) => is_read && !variable.ephemeral,
            NodeKind::Output(_) => is_read || graph.config.is_root_module(node.module),
            NodeKind::Provider(_) => false,
            _ => is_read,
        };
        if marked[node.id.index()] {
            node.dependencies
                .get_values()
                .iter()
                .for_each(|dependency| marked[dependency.index()] = true);
        }
    }
    marked
}
