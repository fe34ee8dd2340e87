//! Creates a node for every declaration.

use std::sync::Arc;

use plumb_config::addr::{Mode, ProviderConfigAddr};
use plumb_config::{Module, ModuleId, ModuleNode};
use plumb_provisioner::Provisioners;
use plumb_state::State;
use plumb_syntax::{Diagnostic, Diagnostics};
use rustc_hash::FxHashMap;

use super::block::{Block, ProviderBlock, ProvisionerBlock};
use super::config_graph::ConfigGraph;
use super::named_nodes::NamedNodes;
use super::node::{ModuleNodes, Node, NodeKind};
use crate::ids::NodeId;

pub(super) fn declare_nodes(
    graph: &mut ConfigGraph,
    provisioners: &dyn Provisioners,
    state: &State,
    diagnostics: &mut Diagnostics,
) {
    let config = graph.config;
    graph.nodes.reserve(config.modules().iter().map(estimate_node_count).sum());
    let mut first_calls = FxHashMap::default();
    // Parents come first, so a module's call and inherited providers are declared before it.
    for module in config.modules() {
        declare_providers(graph, module, diagnostics);
        declare_values(graph, module, &mut first_calls);
        declare_blocks(graph, module, provisioners, diagnostics);
        for (name, &child) in &module.children {
            let Some(call) = config[child].call.clone() else { continue };
            let expand = graph.add_node(module.id, NodeKind::Expand(call, child));
            let close = graph.add_node(module.id, NodeKind::Close(child));
            graph.modules[child.index()].expand = Some(expand);
            graph.modules[child.index()].close = Some(close);
            graph.modules[module.id.index()].calls.insert(name.clone(), child);
        }
    }
    let managed = state.resources.iter().filter(|(addr, _)| addr.name.mode == Mode::Managed);
    for (_, resource) in managed {
        find_or_imply_provider(graph, &resource.provider);
    }
    for root in config.iter_root_modules() {
        for provider in root.module.provider_requirements().into_keys() {
            let addr = ProviderConfigAddr { module: root.path.clone(), provider, alias: None };
            find_or_imply_provider(graph, &addr);
        }
    }
}

/// Returns a number that is rarely too low. Unused capacity is never touched, but growing a large
/// vector leaves its old copies in memory.
fn estimate_node_count(ModuleNode { module, .. }: &ModuleNode) -> usize {
    let value_count = module.variables.len() + module.locals.len() + module.outputs.len();
    2 * (value_count + module.resources.len() + module.providers.len() + 1)
}

fn declare_providers(graph: &mut ConfigGraph, module: &ModuleNode, diagnostics: &mut Diagnostics) {
    for decl in &module.module.providers {
        let provider = module.module.provider_addr(&decl.name);
        let addr =
            ProviderConfigAddr { module: module.path.clone(), provider, alias: decl.alias.clone() };
        // An empty block in a child module can be a placeholder for a passed configuration.
        if graph.config.provider_block(&addr).is_none() {
            continue;
        }
        let block = ProviderBlock::new(addr, Some(decl.clone()), &graph.schemas);
        if let (Err(errors), false) = (&block.template, block.is_empty()) {
            diagnostics.extend(errors.iter().cloned());
        }
        add_provider(graph, module.id, block);
    }
}

fn add_provider(graph: &mut ConfigGraph, module: ModuleId, block: ProviderBlock) -> NodeId {
    let addr = block.addr.clone();
    let id = graph.add_node(module, NodeKind::Provider(Box::new(block)));
    graph.add_node(module, NodeKind::Prefetch(id));
    graph.providers.insert(addr, id);
    id
}

/// Returns the node of a provider configuration. Only a root default configuration can be implied.
fn find_or_imply_provider(graph: &mut ConfigGraph, addr: &ProviderConfigAddr) -> Option<NodeId> {
    if let Some(&id) = graph.providers.get(addr) {
        return Some(id);
    }
    let module = graph.config.find(&addr.module)?.id;
    (graph.config.is_root_module(module) && addr.alias.is_none()).then(|| {
        let block = ProviderBlock::new(addr.clone(), None, &graph.schemas);
        add_provider(graph, module, block)
    })
}

/// `first_calls` has the first call of each distinct module that has been declared.
fn declare_values(
    graph: &mut ConfigGraph,
    module: &ModuleNode,
    first_calls: &mut FxHashMap<*const Module, ModuleId>,
) {
    let first_index = graph.nodes.len();
    for (name, variable) in &module.module.variables {
        let argument = module.call.as_ref().and_then(|call| call.arguments.get(name));
        let argument = argument.map(|argument| argument.expr.clone());
        let input = graph.add_node(module.id, NodeKind::Input(variable.clone(), argument));
        if !variable.validations.is_empty() {
            graph.add_node(module.id, NodeKind::Validation(variable.clone(), input));
        }
    }
    for local in module.module.locals.values() {
        graph.add_node(module.id, NodeKind::Local(local.clone()));
    }
    for output in module.module.outputs.values() {
        graph.add_node(module.id, NodeKind::Output(output.clone()));
    }
    let first_call = *first_calls.entry(Arc::as_ptr(&module.module)).or_insert(module.id);
    let named_nodes = if first_call == module.id {
        index_values(&graph.nodes[first_index..])
    } else {
        let ModuleNodes { inputs, validations, locals, outputs, .. } =
            graph.get_module_nodes(first_call);
        [inputs, validations, locals, outputs].map(|nodes| nodes.relocate(first_index))
    };
    let nodes = &mut graph.modules[module.id.index()];
    [nodes.inputs, nodes.validations, nodes.locals, nodes.outputs] = named_nodes;
    for import in &module.module.imports {
        graph.add_node(module.id, NodeKind::Import(import.clone()));
    }
    for check in module.module.checks.values() {
        graph.add_node(module.id, NodeKind::Check(check.clone()));
    }
}

/// Returns the inputs, validations, local values and outputs among `nodes`.
fn index_values(nodes: &[Node]) -> [NamedNodes; 4] {
    [
        NamedNodes::new(nodes, |kind| match kind {
            NodeKind::Input(variable, _) => Some(&variable.name),
            _ => None,
        }),
        NamedNodes::new(nodes, |kind| match kind {
            NodeKind::Validation(variable, _) => Some(&variable.name),
            _ => None,
        }),
        NamedNodes::new(nodes, |kind| match kind {
            NodeKind::Local(local) => Some(&local.name),
            _ => None,
        }),
        NamedNodes::new(nodes, |kind| match kind {
            NodeKind::Output(output) => Some(&output.name),
            _ => None,
        }),
    ]
}

fn declare_blocks(
    graph: &mut ConfigGraph,
    module: &ModuleNode,
    provisioners: &dyn Provisioners,
    diagnostics: &mut Diagnostics,
) {
    for (name, decl) in &module.module.resources {
        let binding = graph.config.bind_provider(module.id, &decl.provider);
        let Some(provider) = find_or_imply_provider(graph, &binding.config) else {
            let detail = format!("{name} requires {}, which is not declared.", binding.config);
            let error = Diagnostic::error("Provider configuration not present", detail);
            diagnostics.push(error.at(&decl.span));
            continue;
        };
        let block = Block::new(
            module,
            decl,
            (binding, provider),
            &graph.schemas,
            provisioners,
            diagnostics,
        );
        let Some(block) = diagnostics.check(block) else { continue };
        let id = graph.add_node(module.id, NodeKind::Block(Box::new(block)));
        graph.modules[module.id.index()].blocks.insert(name.clone(), id);
        if !decl.lifecycle.action_triggers.is_empty() {
            graph.add_node(module.id, NodeKind::Triggers(id));
        }
    }
    for removed in &module.module.removed {
        diagnostics.check(ProvisionerBlock::decode_all(
            &removed.provisioners,
            removed.connection.as_ref(),
            provisioners,
        ));
    }
}
