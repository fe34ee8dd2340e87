//! The dependencies between roots that no module argument states.

use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_config::addr::{ConfigResource, ResourceName, RootAddr, Rooted};
use plumb_config::{Config, ModuleId, Reference, Referent};
use plumb_syntax::{Name, Step};

use super::block::Block;
use super::config_graph::{ConfigGraph, qualify_name};
use super::node::{Node, NodeKind};
use crate::ids::NodeId;

pub(crate) fn is_remote_state(name: &ResourceName) -> bool {
    name.mode == plumb_config::addr::Mode::Data && &*name.type_name == "terraform_remote_state"
}

/// Returns the roots whose states `block` can read.
pub(crate) fn get_linked_roots<'a>(config: &'a Config, block: &ConfigResource) -> &'a [RootAddr] {
    let root = config.find_enclosing_root(block).filter(|_| is_remote_state(&block.name));
    root.and_then(|root| root.links.remote_states.get(&block.without_root())).map_or(&[], |it| it)
}

/// Returns the one output that `steps`, which follow a reference to `block`, select.
pub(crate) fn get_selected_output<'s>(block: &Block, steps: &'s [Step]) -> Option<&'s Name> {
    let has_key = matches!(block.decl.repetition.argument(), "count" | "for_each");
    let get_name = |step: &'s Step| step.attr().or_else(|| step.index()?.as_name());
    match steps.get(usize::from(has_key)..)? {
        [attribute, output, ..] if &**get_name(attribute)? == "outputs" => get_name(output),
        _ => None,
    }
}

/// Returns the outputs of other roots that `reference`, which resolves in `module`, reads through
/// a `terraform_remote_state`. Each is a root's module and the output's name.
pub(crate) fn find_linked_outputs(
    graph: &ConfigGraph,
    module: ModuleId,
    reference: &Reference,
) -> Vec<(ModuleId, Name)> {
    let Referent::Resource(name) = &reference.subject else { return Vec::new() };
    let node = is_remote_state(name).then(|| graph.get_module_nodes(module).blocks.get(name));
    let Some(block) = node.flatten().and_then(|&id| graph[id].as_block()) else {
        return Vec::new();
    };
    list_linked_outputs(graph.config, block, get_selected_output(block, &reference.rest))
}

/// Returns the outputs that `block` reads, or only those named `selected`.
pub(crate) fn list_linked_outputs(
    config: &Config,
    block: &Block,
    selected: Option<&Name>,
) -> Vec<(ModuleId, Name)> {
    let mut outputs = Vec::new();
    let roots = get_linked_roots(config, &block.addr).iter();
    for root in roots.filter_map(|addr| config.find_root_node(addr)) {
        let declared = &root.module.outputs;
        match selected {
            Some(name) => outputs.extend(declared.get(name).map(|_| (root.id, name.clone()))),
            None => outputs.extend(declared.keys().map(|name| (root.id, name.clone()))),
        }
    }
    outputs
}

/// Returns the `Close` nodes of the roots that `node` follows because of its root's `depends_on`.
/// Providers and variables do not follow them, so that the root's objects can be destroyed first.
pub(crate) fn get_root_dependencies(graph: &ConfigGraph, node: &Node) -> Vec<NodeId> {
    let (config, module) = match node.kind {
        NodeKind::Block(_) | NodeKind::Output(_) => (graph.config, node.module),
        NodeKind::Close(child) if node.module == ModuleId::ROOT => (graph.config, child),
        _ => return Vec::new(),
    };
    let root = config.find_enclosing_root(&config[module].path);
    let addrs = root.into_iter().flat_map(|root| &root.links.depends_on);
    addrs.filter_map(|addr| graph.get_module_nodes(config.find_root_node(addr)?.id).close).collect()
}

/// Returns the `root_dependencies` of an object of `block`, which `StateSplitter` fills in. It is
/// `None` unless the run plans every root that the block's root depends on.
pub(crate) fn create_dependency_record(
    config: &Config,
    block: &ConfigResource,
) -> Option<Arc<[ConfigResource]>> {
    let dependencies = &config.find_enclosing_root(block)?.links.dependencies;
    dependencies.iter().all(|addr| config.find_root(addr).is_some()).then(Arc::default)
}

/// Returns the outputs that states store, by their names in a plan.
pub(crate) fn list_root_outputs(graph: &ConfigGraph) -> BTreeMap<String, NodeId> {
    let outputs = graph.config.iter_root_modules().flat_map(|root| {
        let outputs = graph.get_module_nodes(root.id).outputs.iter();
        outputs.map(|(name, id)| (qualify_name(&root.path, name), id))
    });
    outputs.collect()
}
