//! The configuration graph reduced to its resources, for `plumb graph`.

use plumb_config::addr::Mode;
use rustc_hash::{FxHashMap, FxHashSet};

use super::config_graph::ConfigGraph;

pub struct Outline {
    /// Addresses without instance keys.
    pub nodes: Vec<String>,
    /// Indices of a dependent and its dependency, with no resource between them.
    pub edges: Vec<(usize, usize)>,
}

impl Outline {
    pub(crate) fn new(graph: &ConfigGraph) -> Self {
        let mut blocks: Vec<_> =
            graph.iter_blocks().filter(|(_, block)| block.mode() != Mode::Action).collect();
        blocks.sort_by_key(|(_, block)| &block.addr);
        let indices: FxHashMap<_, _> = blocks.iter().map(|(node, _)| node.id).zip(0..).collect();
        let mut edges = Vec::new();
        for (dependent, (node, _)) in blocks.iter().enumerate() {
            let (mut visited, mut stack) = (FxHashSet::default(), node.dependencies.to_vec());
            while let Some(id) = stack.pop() {
                match indices.get(&id) {
                    _ if !visited.insert(id) => {}
                    Some(&dependency) => edges.push((dependent, dependency)),
                    None => stack.extend(&*graph[id].dependencies),
                }
            }
        }
        edges.sort_unstable();
        Self { nodes: blocks.iter().map(|(_, block)| block.addr.to_string()).collect(), edges }
    }
}
