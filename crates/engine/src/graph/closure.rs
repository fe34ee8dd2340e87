//! Transitive closures over the nodes of the configuration graph. Equal sets share storage.

use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{ConfigResource, Mode};
use rustc_hash::FxHashMap;

use super::node::Node;
use crate::ids::NodeId;

/// Returns, for each block node, the blocks that it transitively depends on, sorted by address.
pub(super) fn compute_transitive_dependencies(
    nodes: &[Node],
    order: &[NodeId],
) -> Vec<Arc<[ConfigResource]>> {
    let mut blocks: Vec<_> = (nodes.iter())
        .filter_map(|node| Some((node.id, node.as_block()?)))
        .filter(|(_, block)| block.mode() != Mode::Action)
        .collect();
    blocks.sort_by_cached_key(|(_, block)| block.addr.to_string());
    let ranks: FxHashMap<NodeId, u32> = blocks.iter().map(|(id, _)| *id).zip(0..).collect();
    let mut sets: Vec<Rc<[u32]>> = vec![Rc::from([]); nodes.len()];
    for id in order {
        let dependencies = &nodes[id.index()].dependencies;
        sets[id.index()] = merge_sets(
            dependencies.iter().map(|dependency| &sets[dependency.index()]),
            dependencies.iter().filter_map(|dependency| ranks.get(dependency).copied()),
        );
    }
    let mut lists: FxHashMap<&[u32], Arc<[ConfigResource]>> = FxHashMap::default();
    let get_list = |(node, set): (&Node, _)| {
        let set: &[u32] = if node.as_block().is_some() { Rc::as_ref(set) } else { &[] };
        let get_addr = |&rank: &u32| blocks[rank as usize].1.addr.clone();
        lists.entry(set).or_insert_with(|| set.iter().map(get_addr).collect()).clone()
    };
    nodes.iter().zip(&sets).map(get_list).collect()
}

/// Returns, for each node, the nearest resources and data sources on the paths that contain an
/// untracked dependency.
pub(super) fn compute_whole_block_dependencies(
    nodes: &[Node],
    order: &[NodeId],
) -> Vec<Rc<[NodeId]>> {
    let get_mode = |id: &NodeId| nodes[id.index()].as_block().map(|block| block.mode());
    let is_stored = |id: &NodeId| matches!(get_mode(id), Some(Mode::Managed | Mode::Data));
    let mut nearest: Vec<Rc<[NodeId]>> = vec![Rc::from([]); nodes.len()];
    let mut untracked = nearest.clone();
    for id in order {
        let node = &nodes[id.index()];
        nearest[id.index()] = if is_stored(id) {
            Rc::from([*id])
        } else {
            merge_sets(node.dependencies.iter().map(|other| &nearest[other.index()]), [])
        };
        // The result of an ephemeral resource does not carry the tags of its arguments.
        untracked[id.index()] = if get_mode(id) == Some(Mode::Ephemeral) {
            nearest[id.index()].clone()
        } else {
            let own = node.dependencies.get_untracked().iter().map(|other| &nearest[other.index()]);
            let values = node.dependencies.get_values().iter().filter(|other| !is_stored(other));
            merge_sets(own.chain(values.map(|other| &untracked[other.index()])), [])
        };
    }
    untracked
}

/// Returns the sorted union of `sets` and `elements`. A set that equals it is shared.
fn merge_sets<'s, T: Copy + Ord + 's>(
    sets: impl Iterator<Item = &'s Rc<[T]>>,
    elements: impl IntoIterator<Item = T>,
) -> Rc<[T]> {
    let sets: Vec<_> = sets.filter(|set| !set.is_empty()).collect();
    let mut union: Vec<T> = elements.into_iter().collect();
    if let ([only], true) = (sets.as_slice(), union.is_empty()) {
        return Rc::clone(only);
    }
    union.extend(sets.iter().flat_map(|set| set.iter().copied()));
    union.sort();
    union.dedup();
    sets.into_iter().find(|set| set.len() == union.len()).map_or_else(|| union.into(), Rc::clone)
}
