//! Converts references to edges, and rejects references to undeclared objects.

use std::collections::BTreeMap;

use plumb_config::addr::Mode;
use plumb_config::{ModuleId, Reference, Referent, Repetition};
use plumb_syntax::{Diagnostic, Diagnostics, Name, did_you_mean};

use super::block::Block;
use super::config_graph::{ConfigGraph, get_import_target};
use super::node::{Node, NodeKind};
use super::references::NodeReferences;
use super::root_links::{find_linked_outputs, get_root_dependencies, list_linked_outputs};
use crate::ids::NodeId;

pub(super) fn link_nodes(graph: &mut ConfigGraph, diagnostics: &mut Diagnostics) {
    // Linking appends `Gather` nodes, which already have their edges.
    for id in (0..graph.nodes.len()).map(NodeId::from_index) {
        link_node(graph, id, diagnostics);
    }
    link_imports(graph);
}

fn link_node(graph: &mut ConfigGraph, id: NodeId, diagnostics: &mut Diagnostics) {
    let references = NodeReferences::collect(graph, &graph[id]);
    let (module, mut errors) = (graph[id].module, Diagnostics::new());
    let [mut values, mut untracked] = [references.values, references.untracked].map(|list| {
        errors.extend(list.errors);
        let resolve =
            |(module, reference): &_| resolve_reference(graph, id, *module, reference, &mut errors);
        let mut nodes: Vec<_> = list.entries.iter().filter_map(resolve).collect();
        for (module, reference) in &list.entries {
            nodes.extend(add_gathers(graph, find_linked_outputs(graph, *module, reference)));
        }
        nodes
    });
    let template = match &mut graph.nodes[id.index()].kind {
        NodeKind::Block(block) => Some(&mut block.template),
        NodeKind::Provider(provider) => provider.template.as_mut().ok(),
        _ => None,
    };
    if let Some(template) = template {
        template.postpone_errors(&mut errors);
    }
    diagnostics.extend(errors);

    let is_block = |id: NodeId| graph[id].as_block().is_some();
    let referenced = values.iter().chain(&untracked).copied();
    let mut direct: Vec<_> = referenced.filter(|&other| is_block(id) && is_block(other)).collect();
    for reference in &references.depends_on {
        let dependency = resolve_reference(graph, id, module, reference, diagnostics);
        direct.extend(dependency);
        untracked.extend(dependency);
        untracked.extend(add_gathers(graph, find_linked_outputs(graph, module, reference)));
    }
    let root_dependencies = get_root_dependencies(graph, &graph[id]);
    direct.extend(&root_dependencies);
    untracked.extend(root_dependencies);
    if let Some(block) = graph[id].as_block().filter(|block| block.has_conditions()) {
        untracked.extend(add_gathers(graph, list_linked_outputs(graph.config, block, None)));
    }
    let blocks = &graph.get_module_nodes(module).blocks;
    untracked.extend(references.blocks.iter().filter_map(|name| blocks.get(name)));
    values.extend(get_implicit_dependencies(graph, &graph[id]));
    if let Some(block) = graph[id].as_block() {
        untracked.push(block.provider);
        for dependencies in [&mut values, &mut untracked, &mut direct] {
            dependencies.retain(|&other| other != id);
        }
    }
    graph.nodes[id.index()].dependencies.extend(&values, &untracked, &direct);
}

/// Returns the dependencies of an auxiliary node that no reference states.
fn get_implicit_dependencies(graph: &ConfigGraph, node: &Node) -> Vec<NodeId> {
    match &node.kind {
        NodeKind::Validation(_, owner) | NodeKind::Prefetch(owner) | NodeKind::Triggers(owner) => {
            vec![*owner]
        }
        NodeKind::Close(child) => {
            let child_nodes = graph.get_module_nodes(*child);
            // Nothing depends on a check, because it inspects the results of all other nodes.
            let awaited = child_nodes.nodes.iter().copied().filter(|&id| match &graph[id].kind {
                NodeKind::Check(_) | NodeKind::Prefetch(_) | NodeKind::Provider(_) => false,
                NodeKind::Block(block) => block.decl.check.is_none(),
                _ => true,
            });
            awaited.chain(child_nodes.expand).collect()
        }
        _ => Vec::new(),
    }
}

/// Returns the node that `referrer` depends on through `reference`, which resolves in `module`.
fn resolve_reference(
    graph: &mut ConfigGraph,
    referrer: NodeId,
    module: ModuleId,
    reference: &Reference,
    diagnostics: &mut Diagnostics,
) -> Option<NodeId> {
    let Reference { subject, span, rest } = reference;
    diagnostics.check(graph.config[module].module.check_declared(subject, span))?;
    let module_nodes = graph.get_module_nodes(module);
    match subject {
        Referent::Variable(name) => {
            let is_validation = matches!(graph[referrer].kind, NodeKind::Validation(..));
            let validation = module_nodes.validations.get(name).filter(|_| !is_validation);
            validation.or_else(|| module_nodes.inputs.get(name))
        }
        Referent::Local(name) => module_nodes.locals.get(name),
        Referent::Resource(name) => {
            let id = *module_nodes.blocks.get(name)?;
            diagnostics.extend(check_attribute(graph[id].as_block()?, reference));
            Some(id)
        }
        Referent::Module(name) => {
            let child = *module_nodes.calls.get(name)?;
            match graph.parse_output_reference(child, rest) {
                Some((_, output)) => resolve_output(graph, child, output, reference, diagnostics),
                None => graph.get_module_nodes(child).close,
            }
        }
        _ => None,
    }
}

/// Returns the `Gather` node for the output `name` of `child`, and adds it on first use.
fn resolve_output(
    graph: &mut ConfigGraph,
    child: ModuleId,
    name: &Name,
    reference: &Reference,
    diagnostics: &mut Diagnostics,
) -> Option<NodeId> {
    let module = &graph.config[child];
    let Some(output) = module.module.outputs.get(name) else {
        let hint = did_you_mean(name, module.module.outputs.keys());
        let detail = format!("{} has no output named {name:?}.{hint}", module.path);
        diagnostics.error(&reference.span, "Unsupported attribute", detail);
        return None;
    };
    if let Some(message) = &output.deprecated {
        diagnostics.warning(&reference.span, "Deprecated value used", message.clone());
    }
    add_gather(graph, child, name)
}

fn add_gathers(graph: &mut ConfigGraph, outputs: Vec<(ModuleId, Name)>) -> Vec<NodeId> {
    outputs.iter().filter_map(|(child, name)| add_gather(graph, *child, name)).collect()
}

fn add_gather(graph: &mut ConfigGraph, child: ModuleId, name: &Name) -> Option<NodeId> {
    let child_nodes = graph.get_module_nodes(child);
    if let Some(&id) = child_nodes.gathers.get(name) {
        return Some(id);
    }
    let dependencies = [child_nodes.expand?, child_nodes.outputs.get(name)?];
    let id = graph.add_node(graph.config[child].parent?, NodeKind::Gather(child));
    graph.nodes[id.index()].dependencies.add_values(&dependencies);
    graph.modules[child.index()].gathers.insert(name.clone(), id);
    Some(id)
}

fn link_imports(graph: &mut ConfigGraph) {
    let mut groups: BTreeMap<(NodeId, ModuleId), Vec<NodeId>> = BTreeMap::new();
    for node in &graph.nodes {
        if let NodeKind::Import(import) = &node.kind
            && let Some((target, _)) =
                graph.find_block(&get_import_target(&graph.config[node.module], import))
        {
            groups.entry((target.id, node.module)).or_default().push(node.id);
        }
    }
    for ((target, module), imports) in groups {
        let group = graph.add_node(module, NodeKind::ImportGroup(target));
        graph.nodes[group.index()].dependencies.add_values(&imports);
        graph.nodes[target.index()].dependencies.add_values(&[group]);
    }
}

/// Checks the first attribute against the schema, so that `try` cannot hide a misspelled name.
fn check_attribute(block: &Block, reference: &Reference) -> Option<Diagnostic> {
    let addr = &block.addr.name;
    let step = match (&block.decl.repetition, reference.rest.as_slice()) {
        (Repetition::Count(_), [first, ..]) if first.attr().is_some() => {
            let detail = format!(
                "{addr} has count, so its attributes belong to its instances, as in {addr}[0]{first}."
            );
            return Some(
                Diagnostic::error("Missing resource instance key", detail).at(&reference.span),
            );
        }
        (Repetition::Count(_) | Repetition::ForEach(_), rest) => rest.get(1)?,
        (_, rest) => rest.first()?,
    };
    let (name, schema) = (step.attr()?, &block.schema.block);
    if block.mode() == Mode::List {
        let error = Diagnostic::error(
            "Invalid list resource traversal",
            format!("The results of {addr} are in its attribute data."),
        );
        return (&**name != "data").then(|| error.at(&step.span));
    }
    if let Some(attribute) = schema.attributes.get(&**name) {
        let message = attribute.deprecated.as_ref()?;
        let detail =
            format!("The attribute {name:?} of {} is deprecated. {message}", addr.type_name);
        return Some(Diagnostic::warning("Deprecated attribute", detail.trim_end()).at(&step.span));
    }
    (!schema.blocks.contains_key(&**name)).then(|| {
        let hint = did_you_mean(name, schema.attributes.keys().chain(schema.blocks.keys()));
        let detail =
            format!("{} has no attribute or nested block named {name:?}.{hint}", addr.type_name);
        Diagnostic::error("Unsupported attribute", detail).at(&step.span)
    })
}
