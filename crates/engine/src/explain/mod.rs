//! Traces each change to its causes.
//!
//! The state stores a fingerprint of each input: variables, files and expressions. An input whose
//! fingerprint differs gets a tag, and so does each changed part of a resource's value. Tags
//! propagate through evaluation like sensitivity, so those that reach a changed attribute identify
//! its causes. An input that the state must not fingerprint always has a tag, which is weaker evidence.

mod arguments;
mod candidates;
mod causes;
mod drift;
mod exposure;
mod expression_parts;
mod fingerprint;
mod inputs;
mod local_files;
mod reads;
mod stored_fingerprints;
mod tag_cache;
mod text_search;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_config::addr::{ConfigResource, InstanceAddr, Mode};
use plumb_state::{Fingerprints, State};
use plumb_syntax::Span;
use plumb_value::{Marks, Path, Tag, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::causes::Evidence;
pub(crate) use self::drift::is_drift;
use self::exposure::{Exposure, compute_node_exposures, is_credential_name};
pub(crate) use self::fingerprint::covers_more_literals;
use self::inputs::{Edits, TrackedInput};
pub(crate) use self::reads::ReadTracker;
pub(crate) use self::stored_fingerprints::{erase_stale_digests, promote_fingerprints};
use self::tag_cache::{MAX_INSTANCES_PER_BLOCK, TagSetCache};
use crate::cause::CauseKind;
use crate::compare::{are_equal, get_or_null, have_same_shape};
use crate::context::RunContext;
use crate::graph::ConfigGraph;
use crate::ids::NodeId;
use crate::options::PlanOptions;
use crate::root_scopes::RootScopes;

/// Set in the fingerprints of an object whose drift was stored and not reverted.
pub(crate) const DRIFTED: &str = "drifted";

/// The potential cause that a tag represents.
struct Origin {
    kind: CauseKind,
    source: String,
    detail: Option<String>,
    condition: ChangeCondition,
    /// The instance whose value carries the tag.
    instance: Option<InstanceAddr>,
}

/// The condition under which an origin has changed since one object was last applied.
enum ChangeCondition {
    Always,
    /// A change in this plan.
    Pending,
    /// An input, which changed if the object has a different fingerprint.
    Input(TrackedInput),
    /// An added or removed instance, which affects only expressions that read the whole collection.
    Resizing,
    /// The origin of another tag, which determines only the keys of a collection.
    Shape(Tag),
    /// An object that may have changed in an apply that did not reach this one.
    Generation(Fingerprints),
}

pub(crate) struct ProvenanceTracker {
    /// False for an empty state, which has no fingerprints to compare.
    is_active: bool,
    /// The plan stores no fingerprints, so `inputs` stays empty.
    is_speculative: bool,
    /// The distinct sets of fingerprints in the state. Partial applies leave several.
    generations: Vec<Fingerprints>,
    exposure: Vec<Exposure>,
    /// Only the nodes that have tags.
    edits: FxHashMap<NodeId, Edits>,
    scopes: RootScopes,
    inputs: RefCell<Vec<TrackedInput>>,
    /// The keys of the files that reach a secret, whose fingerprints are never stored.
    secret_keys: RefCell<FxHashSet<String>>,
    /// The entries that are not digests: source locations, variable sources and provider versions.
    labels: RefCell<BTreeMap<String, String>>,
    /// The tags on the arguments of each provider configuration, except its credentials.
    provider_tags: RefCell<FxHashMap<NodeId, Marks>>,
    /// The data blocks whose results this run has stored.
    read_data_blocks: RefCell<FxHashSet<ConfigResource>>,
    origins: RefCell<Vec<Origin>>,
    observed: RefCell<FxHashMap<(Span, String), Marks>>,
    drifted: RefCell<FxHashMap<usize, Fingerprints>>,
    limited_tags: TagSetCache<Marks>,
}

impl ProvenanceTracker {
    pub fn new(run: RunContext, graph: &ConfigGraph, options: &PlanOptions, state: &State) -> Self {
        let mut seen = FxHashSet::default();
        let objects = state
            .resources
            .values()
            .flat_map(|resource| resource.instances.values())
            .filter_map(|it| it.current.as_ref());
        let generations = objects
            .filter_map(|object| object.metadata.inputs.as_ref())
            .filter(|inputs| seen.insert(Arc::as_ptr(inputs)));
        let mut tracker = Self {
            is_active: !state.resources.is_empty(),
            is_speculative: options.is_speculative,
            generations: generations.cloned().collect(),
            exposure: compute_node_exposures(graph, &|_| true),
            edits: FxHashMap::default(),
            scopes: RootScopes::new(run),
            inputs: RefCell::default(),
            secret_keys: RefCell::default(),
            labels: RefCell::default(),
            provider_tags: RefCell::default(),
            read_data_blocks: RefCell::default(),
            origins: RefCell::default(),
            observed: RefCell::default(),
            drifted: RefCell::default(),
            limited_tags: TagSetCache::default(),
        };
        if tracker.is_active || !tracker.is_speculative {
            let edits = graph.nodes.iter().map(|node| (node.id, tracker.track_node(graph, node)));
            tracker.edits = edits.filter(|(_, edits)| !edits.is_empty()).collect();
        }
        for root in graph.config.iter_root_modules() {
            for provider in graph.schemas.for_module(&root.path).iter_addrs() {
                let version =
                    run.for_module(&root.path).providers.version(provider).unwrap_or_default();
                tracker.set_label(tracker.format_provider_key(root.id, provider), version);
            }
        }
        tracker
    }

    /// Records the tags on `config`, the evaluated arguments of the provider configuration `node`.
    pub fn record_provider_config(&self, node: NodeId, config: &Value) {
        let arguments = config.entries().unwrap_or_default().iter();
        let arguments = arguments.filter(|(name, _)| !is_credential_name(name));
        let tags: Marks = arguments.map(|(_, value)| value.deep_marks().only_tags()).collect();
        self.provider_tags.borrow_mut().entry(node).or_default().add(&tags);
    }

    /// Returns the tags of all edits in the expression of `node`.
    pub fn get_edit_tags(&self, node: NodeId) -> Marks {
        self.edits.get(&node).into_iter().flatten().map(|(_, marks)| marks.clone()).collect()
    }

    /// Returns the `value` of `node`, with a tag on each part whose expression was edited.
    pub fn tag_edits(&self, node: NodeId, value: Value) -> Value {
        match self.edits.get(&node) {
            None => value,
            Some(edits) => value.mark_paths(edits),
        }
    }

    fn create_tag(&self, kind: CauseKind, source: String, condition: ChangeCondition) -> Marks {
        let mut origins = self.origins.borrow_mut();
        origins.push(Origin { kind, source, detail: None, condition, instance: None });
        Marks::tag(Tag(origins.len() as u32 - 1))
    }

    /// Returns the `value` of `addr` for its dependents, with a tag on each part that differs from `stored`.
    pub fn publish(
        &self,
        addr: &InstanceAddr,
        stored: Option<&Value>,
        value: Value,
        is_pending: bool,
        inputs: Option<&Fingerprints>,
    ) -> Value {
        if addr.mode() == Mode::Data && !is_pending {
            self.read_data_blocks.borrow_mut().insert(addr.config());
        }
        if !self.is_active {
            return value;
        }
        let tag = |condition| {
            let marks = self.create_tag(CauseKind::Upstream, addr.to_string(), condition);
            if let Some(origin) = self.origins.borrow_mut().last_mut() {
                origin.instance = Some(addr.clone());
            }
            marks
        };
        let create_change_tag =
            || tag(if is_pending { ChangeCondition::Pending } else { ChangeCondition::Always });
        match (stored, inputs) {
            (None, _) => value.with_marks(&create_change_tag()),
            (Some(stored), _) if !is_pending && has_only_output_changes(addr, stored, &value) => {
                let tag_output = |path: Path| {
                    let marks = create_change_tag();
                    if let Some(origin) = self.origins.borrow_mut().last_mut() {
                        origin.detail = Some(format!("a new value of {path}"));
                    }
                    (path, marks)
                };
                let paths = find_changed_outputs(addr, stored, &value).into_iter();
                value.mark_paths(&paths.map(tag_output).collect::<Vec<_>>())
            }
            (Some(stored), _) if !are_equal(stored, &value) => {
                tag_differences(stored, &value, &create_change_tag())
            }
            (_, Some(inputs)) if self.generations.len() > 1 => {
                value.with_marks(&tag(ChangeCondition::Generation(inputs.clone())))
            }
            _ => value,
        }
    }

    /// Returns the tag for a collection that gains or loses the instance `addr`. It is an indirect cause.
    pub fn create_resize_tag(&self, addr: &InstanceAddr) -> Marks {
        if !self.is_active {
            return Marks::NONE;
        }
        self.create_tag(CauseKind::Upstream, addr.to_string(), ChangeCondition::Resizing)
    }

    /// Returns the tags for a collection whose keys depend on `tags`. They are indirect causes.
    pub fn create_shape_tags(&self, tags: &Marks) -> Marks {
        let create_shape_tag = |&tag: &Tag| {
            let (kind, source) = {
                let origins = self.origins.borrow();
                let origin = origins.get(tag.0 as usize)?;
                (origin.kind, origin.source.clone())
            };
            Some(self.create_tag(kind, source, ChangeCondition::Shape(tag)))
        };
        tags.tags().iter().filter_map(create_shape_tag).collect()
    }

    /// Returns the instances that the unknown parts of `value` depend on.
    pub fn list_unknown_sources(&self, value: &Value) -> Vec<InstanceAddr> {
        let origins = self.origins.borrow();
        let tags = collect_unknown_tags(value);
        let mut addrs: Vec<_> = (tags.tags().iter())
            .filter_map(|tag| origins.get(tag.0 as usize))
            .filter(|origin| matches!(origin.condition, ChangeCondition::Pending))
            .filter_map(|origin| origin.instance.clone())
            .collect();
        addrs.sort();
        addrs
    }

    /// Whether an unknown part of `value` comes from an impure function, so no plan can know it.
    pub fn is_volatile(&self, value: &Value) -> bool {
        collect_unknown_tags(value)
            .tags()
            .iter()
            .filter_map(|tag| Some(self.origins.borrow().get(tag.0 as usize)?.kind))
            .any(|kind| kind == CauseKind::Volatile)
    }

    /// Returns `value` with the tags of at most `MAX_INSTANCES_PER_BLOCK` instances of each block
    /// in each set of marks. Otherwise N readers of N instances would have N x N causes.
    pub fn limit_tags(&self, value: Value) -> Value {
        fn has_large_set(value: &Value) -> bool {
            value.has_marks()
                && (value.marks().tags().len() > MAX_INSTANCES_PER_BLOCK
                    || value.parts().any(has_large_set))
        }
        let limit = |tags: &[Tag]| {
            let (origins, mut counts) = (self.origins.borrow(), FxHashMap::<_, usize>::default());
            Marks::from_tags(tags.iter().copied().filter(|tag| {
                let Some(origin) = origins.get(tag.0 as usize) else { return false };
                origin.instance.as_ref().is_none_or(|addr| {
                    let key = (addr.config(), std::mem::discriminant(&origin.condition));
                    let count = counts.entry(key).or_default();
                    *count += 1;
                    *count <= MAX_INSTANCES_PER_BLOCK
                })
            }))
        };
        if !has_large_set(&value) {
            return value;
        }
        value.map_marks(&|marks| {
            marks.without_tags().union(&self.limited_tags.get_or_compute(marks, limit))
        })
    }

    /// Returns `inputs` with the `DRIFTED` entry added.
    pub fn mark_drifted(&self, inputs: &Fingerprints) -> Fingerprints {
        let add_entry = || {
            Arc::new(
                inputs
                    .iter()
                    .map(|(key, entry)| (key.clone(), entry.clone()))
                    .chain([(DRIFTED.to_owned(), String::new())])
                    .collect(),
            )
        };
        self.drifted
            .borrow_mut()
            .entry(Arc::as_ptr(inputs) as usize)
            .or_insert_with(add_entry)
            .clone()
    }
}

/// Returns the paths of the added or changed outputs, if `addr` is a `terraform_remote_state`.
pub(crate) fn find_changed_outputs(addr: &InstanceAddr, old: &Value, new: &Value) -> Vec<Path> {
    let outputs = new.attr("outputs").filter(|_| addr.type_name() == "terraform_remote_state");
    let names = outputs.and_then(Value::entries).unwrap_or_default().iter().map(|(name, _)| name);
    let paths = names.map(|name| Path::root().attr("outputs").attr(name.clone()));
    paths.filter(|path| !are_equal(&get_or_null(old, path), &get_or_null(new, path))).collect()
}

/// Whether `old` and `new` are results of a `terraform_remote_state` that differ in the values of
/// outputs, and in nothing else.
fn has_only_output_changes(addr: &InstanceAddr, old: &Value, new: &Value) -> bool {
    addr.type_name() == "terraform_remote_state"
        && new.entries().unwrap_or_default().iter().all(|(name, new)| {
            old.attr(name).is_some_and(|old| match &**name {
                "outputs" => have_same_shape(old, new) && !are_equal(old, new),
                _ => are_equal(old, new),
            })
        })
}

fn tag_differences(old: &Value, new: &Value, tag: &Marks) -> Value {
    if are_equal(old, new) {
        new.clone()
    } else if have_same_shape(old, new) {
        new.map_children(|step, part| {
            old.child(&step).map_or_else(|| part.clone(), |old| tag_differences(old, part, tag))
        })
    } else {
        new.clone().with_marks(tag)
    }
}

/// Returns the tags of the unknown parts of `value`, and of the collections that contain them.
fn collect_unknown_tags(value: &Value) -> Marks {
    if value.is_wholly_known() {
        return Marks::NONE;
    }
    value.parts().map(collect_unknown_tags).chain([value.marks().only_tags()]).collect()
}
