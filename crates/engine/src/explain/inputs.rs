//! Records the inputs of a run, tags those that may have changed, and builds the map to store.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{InstanceAddr, InstanceKey, Mode, ProviderAddr, RootAddr};
use plumb_config::{ModuleId, Repetition, Variable};
use plumb_lang::Input;
use plumb_state::{Attributes, FINGERPRINTS_VERSION_KEY, Fingerprints, State};
use plumb_syntax::{Expr, ExprKind, Name, Span};
use plumb_value::{Marks, Path, Step, Value};

use super::arguments::fingerprint_arguments;
use super::exposure::{Exposure, compute_node_exposures, get_call_exposure};
use super::expression_parts::{ExpressionParts, format_part_prefix, get_constant_key};
use super::fingerprint::{Comparison, Fingerprint, Literal, compute_digest, iter_prefixed};
use super::text_search::TextSearch;
use super::{ChangeCondition, ProvenanceTracker};
use crate::cause::CauseKind;
use crate::compare::are_equal;
use crate::graph::{ConfigGraph, Node, NodeKind};
use crate::ids::NodeId;
use crate::plan::{Action, Change};

/// A value with more fields or elements than this has one tag, which bounds the causes of each reader.
const MAX_TRACKED_FIELDS: usize = 64;
/// The maximum size, in bytes, of a file whose text is searched for in the planned values.
const MAX_SEARCHED_FILE_SIZE: usize = 1 << 16;
pub(super) const DEFAULT_SOURCE: &str = "the default";

/// The tags of a node's own expression, by the part of its value that each concerns.
pub(super) type Edits = Vec<(Path, Marks)>;

/// An input that `node` reads, and its key in the state.
#[derive(Clone)]
pub(super) struct TrackedInput {
    pub key: String,
    pub node: NodeId,
    pub fingerprint: Rc<Fingerprint>,
}

impl TrackedInput {
    pub fn new(key: String, node: &Node, fingerprint: Fingerprint) -> Self {
        Self { key, node: node.id, fingerprint: Rc::new(fingerprint) }
    }

    pub fn compare(&self, stored: &Fingerprints) -> Comparison {
        self.fingerprint.compare(stored.get(&self.key))
    }
}

/// A value that the state will contain.
struct StoredValue<'a> {
    addr: &'a InstanceAddr,
    value: Value,
    /// Whether the object has the current value of every argument of its block.
    has_all_arguments: bool,
}

/// Returns the parts of `planned` that equal those of `prior`, in nested tuples.
fn keep_unchanged_parts(planned: &Value, prior: &Value) -> Value {
    if are_equal(planned, prior) {
        return planned.clone();
    }
    let parts = planned
        .children()
        .filter_map(|(step, part)| Some(keep_unchanged_parts(part, prior.child(&step)?)));
    Value::tuple(parts.collect::<Vec<_>>())
}

/// Returns the key that holds where the root variable `name` was set.
pub(super) fn format_source_key(name: &str) -> String {
    match RootAddr::split_name(name) {
        Some((root, name)) => root.qualify_name(&format_source_key(name)),
        None => format!("source {name}"),
    }
}

impl ProvenanceTracker {
    /// Returns the key that holds the version of the provider `addr` in the root of `module`.
    pub(super) fn format_provider_key(&self, module: ModuleId, addr: &ProviderAddr) -> String {
        self.scopes[module].qualify_name(&format!("provider {}", addr.short()))
    }

    /// Returns the map to store with each object once all `changes` are applied. It covers only the
    /// values that the state will then contain: theirs, and those of the data sources in `prior`.
    pub fn build_fingerprints<'a>(
        &self,
        graph: &ConfigGraph,
        changes: impl Iterator<Item = &'a Change>,
        prior: &State,
    ) -> Fingerprints {
        let objects = changes.filter(|change| !change.after.is_null()).map(|change| StoredValue {
            addr: &change.addr,
            value: change.after.clone(),
            has_all_arguments: true,
        });
        let current = self.encode_fingerprints(graph, objects.collect(), prior);
        let equal = self.generations.iter().find(|stored| ***stored == current);
        equal.cloned().unwrap_or_else(|| Arc::new(current))
    }

    /// Returns the map to store until all `changes` are applied. Any of them can fail, so it covers
    /// only the values that none of them affects. `complete` is their [`Self::build_fingerprints`].
    pub fn build_interim_fingerprints<'a>(
        &self,
        graph: &ConfigGraph,
        changes: impl Iterator<Item = &'a Change> + Clone,
        prior: &State,
        complete: &Fingerprints,
    ) -> Fingerprints {
        if changes.clone().all(|change| change.action == Action::NoOp || change.after.is_null()) {
            return complete.clone();
        }
        let kept = changes.filter(|change| matches!(change.action, Action::NoOp | Action::Update));
        let objects = kept.map(|change| StoredValue {
            addr: &change.addr,
            value: keep_unchanged_parts(&change.after, &change.before),
            has_all_arguments: change.action == Action::NoOp,
        });
        Arc::new(self.encode_fingerprints(graph, objects.collect(), prior))
    }

    /// Returns the labels, and the digests of the inputs in `objects` and the data sources of `prior`.
    fn encode_fingerprints(
        &self,
        graph: &ConfigGraph,
        objects: Vec<StoredValue>,
        prior: &State,
    ) -> BTreeMap<String, String> {
        let data_sources: Vec<_> =
            prior.objects().filter(|(addr, ..)| addr.instance.mode() == Mode::Data).collect();
        let addrs = (objects.iter().map(|object| object.addr))
            .chain(data_sources.iter().map(|(addr, ..)| &addr.instance));
        // A data source that this run did not read has the arguments of an earlier run.
        let mut stored_blocks = self.read_data_blocks.borrow().clone();
        let complete_objects = (objects.iter())
            .filter(|it| it.has_all_arguments && !graph.rules.has_ignore_changes(it.addr));
        stored_blocks.extend(complete_objects.map(|it| it.addr.config()));
        let exposures = LazyCell::new(|| {
            compute_node_exposures(graph, &|block| stored_blocks.contains(&block.addr))
        });
        let is_complete = |input: &TrackedInput, literal: &Literal| {
            literal.exposure == Exposure::Complete
                && match graph[input.node].as_block() {
                    Some(block) => stored_blocks.contains(&block.addr),
                    None => exposures[input.node.index()] == Exposure::Complete,
                }
        };
        let is_searchable =
            |literal: &Literal| matches!(literal.exposure, Exposure::Partial | Exposure::Complete);

        let inputs = self.inputs.borrow();
        let mut search = TextSearch::new(inputs.iter().flat_map(|input| {
            let literals = input.fingerprint.literals.iter();
            literals.filter(|it| is_searchable(it) && !is_complete(input, it)).map(|it| &*it.text)
        }));
        for addr in addrs {
            for key in addr.module().steps().iter().map(|step| &step.key).chain([&addr.key]) {
                if let InstanceKey::Str(key) = key {
                    search.scan_text(key);
                }
            }
        }
        objects.iter().for_each(|object| search.scan_value(&object.value));
        for (.., object) in &data_sources {
            if let Attributes::Json(json) = &object.attributes {
                search.scan_text(json.as_str());
            }
        }

        let mut current: BTreeMap<_, _> = self.labels.borrow().clone();
        let secret_keys = self.secret_keys.borrow();
        current.insert(FINGERPRINTS_VERSION_KEY.to_owned(), "2".to_owned());
        for input in inputs.iter().filter(|input| !secret_keys.contains(&input.key)) {
            let encoded = input.fingerprint.encode(|literal| {
                is_complete(input, literal)
                    || (is_searchable(literal) && search.was_found(&literal.text))
            });
            current.extend(encoded.map(|encoded| (input.key.clone(), encoded)));
        }
        current
    }

    /// Returns the `value` of a root variable, with a tag on each field that may have changed.
    /// `source` is where it was set, or `None` for its default.
    pub fn tag_variable(
        &self,
        node: &Node,
        variable: &Variable,
        source: Option<&str>,
        value: Value,
    ) -> Value {
        let (name, exposure) = (
            self.scopes[node.module].qualify_name(&format!("var.{}", variable.name)),
            self.exposure[node.id.index()],
        );
        if !matches!(exposure, Exposure::Unused | Exposure::Secret) {
            self.set_label(format_source_key(&name), source.unwrap_or(DEFAULT_SOURCE).to_owned());
        }
        let track = |key, fingerprint| self.record_input(TrackedInput::new(key, node, fingerprint));
        let tag = |input: &TrackedInput, path: &Path| {
            let source =
                path.steps().iter().fold(name.clone(), |text, step| format!("{text}{step}"));
            self.tag_input(input, CauseKind::Variable, || source)
        };
        let whole = track(name.clone(), Fingerprint::from_variable(&value, exposure));
        let mut fields = Vec::new();
        collect_fields(&value, &mut Path::root(), &mut fields);
        if !matches!(exposure, Exposure::Partial | Exposure::Complete)
            || fields.len() > MAX_TRACKED_FIELDS
            || fields.iter().any(|(path, _)| path.is_empty())
        {
            return value.with_marks(&tag(&whole, &Path::root()));
        }
        let keys = track(format!("{name}#"), Fingerprint::from_keys(&value, exposure));
        let has_all = |input: &TrackedInput, comparison| {
            self.generations.iter().all(|stored| input.compare(stored) == comparison)
        };
        let mut marks = vec![(Path::root(), self.create_shape_tags(&tag(&keys, &Path::root())))];
        for (path, field) in fields {
            let key = format_field_key(&name, &path);
            let input = track(key, Fingerprint::from_variable(field, exposure));
            // If the state covers the whole variable, it lacks only the fields that were added.
            let is_added = has_all(&input, Comparison::Unknown)
                && has_all(&keys, Comparison::Different)
                && has_all(&whole, Comparison::Different);
            let tags = tag(if is_added { &keys } else { &input }, &path);
            marks.push((path, tags));
        }
        if has_all(&whole, Comparison::Equal) { value } else { value.mark_paths(&marks) }
    }

    /// Returns the tags for the result of the call at `span`, which `node` evaluates.
    pub fn observe(&self, node: &Node, input: Input<'_>, span: &Span) -> Marks {
        let name = match input {
            Input::File { path, .. } => {
                path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned()
            }
            Input::Volatile(function) => function.to_owned(),
            Input::Location => span.to_string(),
        };
        let scope = &self.scopes[node.module];
        let create_tags = || {
            let (key, bytes, kind) = match input {
                Input::File { bytes, .. } => (format!("file {name}"), bytes, CauseKind::File),
                Input::Location => ("location".to_owned(), &*scope.location, CauseKind::Location),
                Input::Volatile(_) => {
                    return self.create_tag(
                        CauseKind::Volatile,
                        name.clone(),
                        ChangeCondition::Always,
                    );
                }
            };
            let key = scope.qualify_name(&key);
            let exposure = get_call_exposure(&self.exposure, node, span);
            if exposure.is_secret() {
                self.secret_keys.borrow_mut().insert(key.clone());
            }
            // With a hash of the file in the state, a second digest reveals nothing more.
            let is_public = exposure == Exposure::Hashed
                || (kind == CauseKind::Location && exposure > Exposure::Hashed);
            let literal = (!is_public).then(|| {
                let text = match std::str::from_utf8(bytes) {
                    Ok(text) if text.len() <= MAX_SEARCHED_FILE_SIZE => text.trim().into(),
                    // No planned value contains this digest.
                    _ => compute_digest([bytes]).into(),
                };
                Literal { text, exposure }
            });
            let input = TrackedInput::new(key, node, Fingerprint::from_bytes(bytes, literal));
            let get_source =
                || if kind == CauseKind::File { scope.qualify_path(&name) } else { name.clone() };
            self.tag_input(&self.record_input(input), kind, get_source)
        };
        let mut observed = self.observed.borrow_mut();
        let key = (span.clone(), format!("{} {name}", node.id.index()));
        observed.entry(key).or_insert_with(create_tags).clone()
    }

    /// Records the expressions of `node`, and tags the one that gives its value or its instances.
    pub(super) fn track_node(&self, graph: &ConfigGraph, node: &Node) -> Edits {
        let exposure = self.exposure[node.id.index()];
        let get_name = || graph.get_qualified_name(node);
        let track_repetition = |repetition: &Repetition| {
            let track = |expr: &Expr| {
                let key = format!("{}.{}", get_name(), repetition.argument());
                let span = self.track_parts(&key, node, expr);
                self.track_whole(key, node, Fingerprint::from_expression(expr, exposure), &span)
            };
            repetition.expr().map(track).unwrap_or_default()
        };
        // The causes of a change compare its block's arguments, so these are only stored.
        let track_arguments = || {
            if self.is_speculative {
                return;
            }
            for argument in fingerprint_arguments(node, &get_name()) {
                let mut inputs = self.inputs.borrow_mut();
                inputs.extend(argument.get_parts().iter_inputs());
                inputs.push(argument.input);
            }
        };
        match &node.kind {
            _ if exposure == Exposure::Unused => Edits::new(),
            NodeKind::Input(_, None) if graph.config.is_root_module(node.module) => Edits::new(),
            NodeKind::Output(_) if node.module == ModuleId::ROOT => Edits::new(),
            NodeKind::Input(_, Some(argument)) => self.track_expression(get_name(), node, argument),
            NodeKind::Input(variable, None) => {
                let default = variable.default.as_ref().unwrap_or(&Value::NULL);
                let fingerprint = Fingerprint::from_constant(default, exposure);
                self.track_whole(get_name(), node, fingerprint, &variable.span)
            }
            NodeKind::Local(local) => self.track_expression(get_name(), node, &local.expr),
            NodeKind::Output(output) => self.track_expression(get_name(), node, &output.expr),
            NodeKind::Expand(call, _) => {
                self.set_label(get_name(), call.span.to_string());
                track_repetition(&call.repetition)
            }
            NodeKind::Block(block) if block.is_stored() => {
                // A plan cites this location once the block is removed.
                self.set_label(get_name(), block.decl.span.to_string());
                track_arguments();
                track_repetition(&block.decl.repetition)
            }
            NodeKind::Provider(_) => {
                self.set_label(get_name(), String::new());
                track_arguments();
                Edits::new()
            }
            _ => Edits::new(),
        }
    }

    /// Tracks an object constructor key by key, and any other expression as a whole.
    fn track_expression(&self, key: String, node: &Node, expr: &Expr) -> Edits {
        let exposure = self.exposure[node.id.index()];
        if exposure.is_secret() || list_entries(expr).is_none() {
            let fingerprint = Fingerprint::from_expression(expr, exposure);
            let (span, element_edits) = (
                self.track_parts(&key, node, expr),
                self.track_elements(&key, node, expr, &Path::root()),
            );
            let edits = self.track_whole(key, node, fingerprint, &span);
            return element_edits.unwrap_or(edits);
        }
        let mut parts = Vec::new();
        collect_entries(expr, &mut Path::root(), &mut parts);
        let part_keys: BTreeSet<_> =
            parts.iter().map(|(path, _)| format_field_key(&key, path)).collect();
        let structure = part_keys.iter().map(String::as_str).collect();
        let keys = TrackedInput::new(key.clone(), node, Fingerprint::from_structure(structure));
        let tag = |input: &TrackedInput, span: &Span| {
            self.tag_input(input, CauseKind::Configuration, || span.to_string())
        };
        let keys_tag = tag(&self.record_input(keys.clone()), expr.span());
        let mut edits = Edits::new();
        for (path, part) in parts {
            let fingerprint = Fingerprint::from_expression(part, exposure);
            let input = TrackedInput::new(format_field_key(&key, &path), node, fingerprint);
            let is_added = self.generations.iter().all(|stored| !stored.contains_key(&input.key));
            let input = self.record_input(input);
            let span = self.track_parts(&input.key, node, part);
            match self.track_elements(&input.key, node, part, &path) {
                Some(element_edits) => edits.extend(element_edits),
                None => edits.push((path, tag(if is_added { &keys } else { &input }, &span))),
            }
        }
        // A removed key has no part that could carry a tag.
        let prefix = format!("{key}#");
        let has_removed_key = self
            .generations
            .iter()
            .any(|stored| iter_prefixed(stored, &prefix).any(|(key, _)| !part_keys.contains(key)));
        edits.push((
            Path::root(),
            if has_removed_key { keys_tag } else { self.create_shape_tags(&keys_tag) },
        ));
        edits.retain(|(_, marks)| !marks.is_empty());
        edits
    }

    /// Records the elements of the tuple constructor `expr`, whose value is at `path`. If its length
    /// is unchanged, returns a tag for each edited element, so that no edit reaches `length`.
    fn track_elements(&self, key: &str, node: &Node, expr: &Expr, path: &Path) -> Option<Edits> {
        let exposure = self.exposure[node.id.index()];
        let ExprKind::Tuple(elements) = expr.kind() else { return None };
        if exposure.is_secret() || !(1..=MAX_TRACKED_FIELDS).contains(&elements.len()) {
            return None;
        }
        let prefix = format_part_prefix(key);
        let length = Fingerprint::from_structure(elements.len().to_string());
        let length = self.record_input(TrackedInput::new(format!("{prefix}length"), node, length));
        let mut edits = Edits::new();
        for (index, element) in elements.iter().enumerate() {
            let key = format!("{prefix}{index}");
            let span = self.track_parts(&key, node, element);
            let fingerprint = Fingerprint::from_expression(element, exposure);
            let tags = self.track_whole(key, node, fingerprint, &span).into_iter();
            edits.extend(tags.map(|(_, marks)| (path.index(index), marks)));
        }
        let mut comparisons = self.generations.iter().map(|stored| length.compare(stored));
        comparisons.all(|comparison| comparison == Comparison::Equal).then_some(edits)
    }

    /// Records the parts of `expr`, and returns the edited one, or else all of `expr`.
    fn track_parts(&self, key: &str, node: &Node, expr: &Expr) -> Span {
        let parts = ExpressionParts::new(key, node, expr, self.exposure[node.id.index()]);
        parts.iter_inputs().for_each(|input| drop(self.record_input(input)));
        let edit = self.generations.iter().find_map(|stored| parts.locate_edit(stored, &[]));
        edit.map_or(expr.span(), |edit| edit.span).clone()
    }

    fn track_whole(
        &self,
        key: String,
        node: &Node,
        fingerprint: Fingerprint,
        span: &Span,
    ) -> Edits {
        let input = self.record_input(TrackedInput::new(key, node, fingerprint));
        let marks = self.tag_input(&input, CauseKind::Configuration, || span.to_string());
        if marks.is_empty() { Edits::new() } else { vec![(Path::root(), marks)] }
    }

    fn record_input(&self, input: TrackedInput) -> TrackedInput {
        if !self.is_speculative {
            self.inputs.borrow_mut().push(input.clone());
        }
        input
    }

    pub(super) fn set_label(&self, key: String, text: String) {
        self.labels.borrow_mut().insert(key, text);
    }

    /// Returns a tag for `input`, unless every object in the state has an equal fingerprint.
    fn tag_input(
        &self,
        input: &TrackedInput,
        kind: CauseKind,
        get_source: impl FnOnce() -> String,
    ) -> Marks {
        if self.generations.iter().all(|stored| input.compare(stored) == Comparison::Equal) {
            return Marks::NONE;
        }
        self.create_tag(kind, get_source(), ChangeCondition::Input(input.clone()))
    }
}

fn format_field_key(key: &str, path: &Path) -> String {
    format!("{key}#{}", compute_digest([path.to_string().as_bytes()]))
}

/// Collects the innermost values of nested maps and objects.
fn collect_fields<'v>(value: &'v Value, path: &mut Path, fields: &mut Vec<(Path, &'v Value)>) {
    if value.entries().is_none_or(<[_]>::is_empty) {
        return fields.push((path.clone(), value));
    }
    for (step, child) in value.children() {
        path.push(step);
        collect_fields(child, path, fields);
        path.pop();
    }
}

/// Collects the innermost values of nested object constructors. The parser bounds the depth.
fn collect_entries<'e>(expr: &'e Expr, path: &mut Path, parts: &mut Vec<(Path, &'e Expr)>) {
    let Some(entries) = list_entries(expr) else { return parts.push((path.clone(), expr)) };
    for (name, value) in entries {
        path.push(Step::Attr(name));
        collect_entries(value, path, parts);
        path.pop();
    }
}

/// Returns the entries of an object constructor whose keys are all constant and distinct.
fn list_entries(expr: &Expr) -> Option<Vec<(Name, &Expr)>> {
    let ExprKind::Object(items) = expr.kind() else { return None };
    let entries: Vec<_> = items
        .iter()
        .map(|item| Some((get_constant_key(&item.key)?, &item.value)))
        .collect::<Option<_>>()?;
    let distinct_count = entries.iter().map(|(name, _)| name).collect::<BTreeSet<_>>().len();
    (distinct_count > 0 && distinct_count == entries.len()).then_some(entries)
}
