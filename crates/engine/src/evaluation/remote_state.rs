//! Gives a `terraform_remote_state` that reads another root the outputs of that root in this run.
//!
//! The data source itself depends on no output. Each reference to it depends on the outputs that
//! it selects, as a reference to a module does.

use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_config::Repetition;
use plumb_config::addr::{ConfigResource, RootAddr, Rooted};
use plumb_state::{Edit, Object, State};
use plumb_syntax::{Diagnostic, Name, Step};
use plumb_value::Value;

use super::context::EvaluationContext;
use crate::context::RunContext;
use crate::graph::{Block, ConfigGraph, get_linked_roots, get_selected_output, is_remote_state};
use crate::object::{decode_object, encode_object};
use crate::root_scopes::iter_root_entries;

/// Returns `value`, the value of `block` or of one of its instances, with the current values of
/// the outputs that `steps` select. `steps` is `None` for one instance.
pub(crate) fn resolve_remote_outputs(
    context: &EvaluationContext,
    block: &Block,
    value: Value,
    steps: Option<&[Step]>,
) -> Result<Value, Diagnostic> {
    if !is_remote_state(&block.addr.name) {
        return Ok(value);
    }
    let selected = steps.and_then(|steps| get_selected_output(block, steps));
    let resolve = |instance: &Value| resolve_instance(context, block, instance, selected);
    let resolved = match (&block.decl.repetition, steps, value.elements(), value.entries()) {
        (Repetition::Count(_), Some(_), Some(elements), _) => {
            Value::tuple(elements.iter().map(resolve).collect::<Result<Vec<_>, _>>()?)
        }
        (Repetition::ForEach(_), Some(_), _, Some(entries)) => {
            let entries = entries.iter().map(|(key, it)| Ok((key.clone(), resolve(it)?)));
            Value::object(entries.collect::<Result<Vec<_>, Diagnostic>>()?)
        }
        _ => resolve(&value)?,
    };
    Ok(resolved.with_marks(value.marks()))
}

fn resolve_instance(
    context: &EvaluationContext,
    block: &Block,
    instance: &Value,
    selected: Option<&Name>,
) -> Result<Value, Diagnostic> {
    let (config, graph) = (context.run.config, context.graph);
    let Some(owner) = find_state_owner(context.run, &block.addr, instance) else {
        return Ok(instance.clone());
    };
    if !get_linked_roots(config, &block.addr).contains(&owner) {
        return match config.find_root(&owner) {
            Some(_) => Err(build_unlinked_error(block, &owner)),
            None => Ok(instance.clone()),
        };
    }
    let (Some(module), Some(read)) =
        (context.instances.find_module(&owner.to_module_addr()), instance.attr("outputs"))
    else {
        return Ok(instance.clone());
    };
    let nodes = &graph.get_module_nodes(module.module).outputs;
    let nodes: Vec<_> = match selected {
        Some(name) => nodes.get(name).map(|node| (name, node)).into_iter().collect(),
        None => nodes.iter().collect(),
    };
    let outputs = nodes.into_iter().map(|(name, node)| {
        let value = module.find_node(&graph[node]).and_then(|id| context.values.get_value(id));
        // These tags mark an output that an earlier apply of the other root changed.
        let tags = read.attr(name).map(|read| read.deep_marks().only_tags()).unwrap_or_default();
        (name.clone(), value.unwrap_or(Value::DYNAMIC).with_marks(&tags))
    });
    Ok(replace_outputs(instance, outputs))
}

/// Returns the root other than its own whose state `instance`, an instance of `block`, reads.
fn find_state_owner(run: RunContext, block: &ConfigResource, instance: &Value) -> Option<RootAddr> {
    let reader = block.get_root_addr()?;
    (run.roots.get(&reader)?.find_state_owner)(instance).filter(|owner| *owner != reader)
}

/// A state has no null output, so `defaults` apply to those too.
fn replace_outputs(instance: &Value, outputs: impl Iterator<Item = (Name, Value)>) -> Value {
    let defaults = instance.attr("defaults").and_then(Value::entries).unwrap_or_default();
    let mut merged: BTreeMap<_, _> = defaults.iter().cloned().collect();
    merged.extend(outputs.filter(|(_, value)| !value.is_null()));
    let mut attributes: BTreeMap<_, _> =
        instance.entries().unwrap_or_default().iter().cloned().collect();
    attributes.insert("outputs".into(), Value::object(merged));
    Value::object(attributes).with_marks(instance.marks())
}

fn build_unlinked_error(block: &Block, owner: &RootAddr) -> Diagnostic {
    let detail = format!(
        "{} reads the state of {owner}, but its arguments do not show that before planning. \
         Add depends_on = [{owner}] to its root block in plumb.hcl, or derive the arguments from variables and constants.",
        block.addr
    );
    Diagnostic::error("Undeclared dependency between roots", detail).at(&block.decl.span)
}

/// Returns the edits that give the stored result of each linked data source the outputs that the
/// other root has in `state`, as reading it again would.
pub(crate) fn update_stored_remote_states(
    run: RunContext,
    graph: &ConfigGraph,
    state: &State,
) -> Vec<Edit> {
    if run.roots.is_empty() {
        return Vec::new();
    }
    let objects = state.objects().filter(|(addr, ..)| is_remote_state(addr.instance.name()));
    let edits = objects.filter_map(|(addr, resource, object)| {
        let (_, block) = graph.find_block(&addr.instance.config())?;
        let stored = decode_object(object, &block.schema).ok()?;
        let owner = find_state_owner(run, &block.addr, &stored)?;
        run.config.find_root(&owner)?;
        let outputs = iter_root_entries(&state.outputs, &owner);
        let value =
            replace_outputs(&stored, outputs.map(|(name, it)| (name.into(), it.value.clone())));
        let remote =
            plumb_provider::Object { value: Value::NULL, private: Vec::new(), identity: None };
        let updated = encode_object(&value, &remote, &block.schema, Object::clone(object)).ok()?;
        let provider = resource.provider.clone();
        (updated != **object).then(|| Edit::Put { addr, provider, object: Arc::new(updated) })
    });
    edits.collect()
}
