//! Topological sorting and cycle detection over dense indices.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, EdgeRef, Reversed, VisitMap};
use plumb_syntax::Diagnostic;

/// Returns the strongly connected components of a graph with edges `(dependent, dependency)`.
/// Each component follows all components that it depends on.
pub(crate) fn find_strongly_connected_components(
    vertex_count: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Vec<Vec<usize>> {
    list_components(&build_graph(vertex_count, edges))
}

fn build_graph(
    vertex_count: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> DiGraph<(), ()> {
    // Unused capacity is never touched, but growing a large vector leaves its old copies in memory.
    let mut graph = DiGraph::<(), ()>::with_capacity(vertex_count, 4 * vertex_count);
    for _ in 0..vertex_count {
        graph.add_node(());
    }
    for (dependent, dependency) in edges {
        graph.add_edge(NodeIndex::new(dependent), NodeIndex::new(dependency), ());
    }
    graph
}

fn list_components(graph: &DiGraph<(), ()>) -> Vec<Vec<usize>> {
    // Kosaraju's algorithm is iterative here, so a long chain cannot overflow the stack.
    let components = kosaraju_scc(graph).into_iter();
    components.map(|members| members.into_iter().map(NodeIndex::index).collect()).collect()
}

/// Orders the vertices so that each follows its dependencies, or returns the cyclic components.
pub(crate) fn sort_topologically(
    vertex_count: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Result<Vec<usize>, Vec<Vec<usize>>> {
    let graph = build_graph(vertex_count, edges);
    // Without a cycle, this order equals that of the components, and needs no vector for each.
    let (mut search, mut order) = (DfsPostOrder::empty(&graph), Vec::with_capacity(vertex_count));
    for vertex in graph.node_indices() {
        if !search.discovered.is_visited(&vertex) {
            search.move_to(vertex);
            order
                .extend(std::iter::from_fn(|| search.next(Reversed(&graph))).map(NodeIndex::index));
        }
    }
    order.reverse();
    let mut positions = vec![0; vertex_count];
    order.iter().enumerate().for_each(|(position, &vertex)| positions[vertex] = position);
    let mut edges = graph.edge_references();
    if edges.all(|edge| positions[edge.target().index()] < positions[edge.source().index()]) {
        return Ok(order);
    }
    let has_self_edge = |index| graph.contains_edge(NodeIndex::new(index), NodeIndex::new(index));
    let mut components = list_components(&graph);
    components.retain(|members| members.len() > 1 || has_self_edge(members[0]));
    Err(components)
}

pub(crate) fn build_cycle_error(members: impl Iterator<Item = String>, detail: &str) -> Diagnostic {
    Diagnostic::error(format!("Cycle: {}", format_cycle_members(members)), detail)
}

pub(crate) fn format_cycle_members(members: impl Iterator<Item = String>) -> String {
    const MAX_LISTED_MEMBERS: usize = 20;
    let mut names: Vec<_> = members.collect();
    names.sort();
    names.dedup();
    if names.len() > MAX_LISTED_MEMBERS {
        let remainder = format!("and {} more", names.len() - MAX_LISTED_MEMBERS);
        names.splice(MAX_LISTED_MEMBERS.., [remainder]);
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_agrees_with_the_components() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let edges: Vec<_> = (0..8).map(|_| (rng.usize(..10), rng.usize(..10))).collect();
            let components = find_strongly_connected_components(10, edges.iter().copied());
            let is_cycle = |members: &&Vec<usize>| {
                members.len() > 1 || edges.contains(&(members[0], members[0]))
            };
            let cycles: Vec<_> = components.iter().filter(is_cycle).cloned().collect();
            let expected = if cycles.is_empty() { Ok(components.concat()) } else { Err(cycles) };
            assert_eq!(sort_topologically(10, edges.into_iter()), expected);
        }
    }
}
