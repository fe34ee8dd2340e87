//! Delays deletions in a rolling replacement until no object of a later batch uses theirs.

use std::hash::Hash;
use std::rc::Rc;

use plumb_config::addr::ConfigResource;
use plumb_state::State;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batches::Reads;
use crate::collision::{find_names, get_id, iter_strings};
use crate::graph::ConfigGraph;
use crate::plan::{Action, Batches, Change, InstanceRead};

/// Until which batch an object must exist.
#[derive(Clone, Copy, Default, PartialEq)]
struct Lifetime {
    /// The last batch that deletes one of its users.
    deleted_user: usize,
    /// The last batch in which one of its users first changes.
    changed_user: usize,
}

impl Lifetime {
    fn merge(self, other: Self) -> Self {
        Self {
            deleted_user: self.deleted_user.max(other.deleted_user),
            changed_user: self.changed_user.max(other.changed_user),
        }
    }

    fn get_last_batch(self) -> usize {
        self.changed_user.max(self.deleted_user)
    }
}

/// What the old object of one change uses.
struct Uses {
    /// What its arguments read, the objects whose id it contains, and its former dependencies.
    objects: Vec<InstanceRead>,
    /// Its recorded and configured dependencies.
    blocks: Vec<ConfigResource>,
    /// For an orphan, the first batch that deletes an object that it uses, or that takes its name.
    deadline: Option<usize>,
    /// The change reads nothing that a roll changes.
    has_no_batch: bool,
}

/// `order` has the indices of `changes`, dependents first; those of configured instances must have
/// their `batches`. `get_provider_batch` returns the first batch in which a provider can be used.
/// The objects of `deferred_dependencies` are in use until `last_batch`.
pub(super) fn schedule_deletions<'d>(
    graph: &ConfigGraph,
    (changes, order): (&mut [Rc<Change>], &[usize]),
    (reads, state): (&Reads, &State),
    (deferred_dependencies, last_batch): (impl Iterator<Item = &'d ConfigResource>, usize),
    get_provider_batch: impl Fn(&Change) -> usize,
) {
    let uses = find_uses(graph, (changes, order), reads, state);
    let until_last_batch = Lifetime { deleted_user: last_batch, changed_user: last_batch };
    let mut object_lifetimes: FxHashMap<_, _> = deferred_dependencies
        .map(|block| (InstanceRead::Block(block.clone()), until_last_batch))
        .collect();
    let mut block_lifetimes = FxHashMap::default();
    // Former dependencies can contradict `order`, so they can take further passes.
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (&index, uses) in order.iter().zip(&uses) {
            let (addr, action) = (changes[index].addr.clone(), changes[index].action);
            let block_lifetime = block_lifetimes.get(&addr.config()).copied().unwrap_or_default();
            let objects = [InstanceRead::Block(addr.config()), InstanceRead::Instance(addr)];
            let lifetimes = objects.iter().filter_map(|object| object_lifetimes.get(object));
            let mut lifetime = lifetimes.copied().fold(Lifetime::default(), Lifetime::merge);
            if action == Action::Delete {
                let batch = uses.deadline.unwrap_or(Lifetime::get_last_batch(block_lifetime));
                let batch =
                    batch.max(lifetime.get_last_batch()).max(get_provider_batch(&changes[index]));
                let batches = Batches { first: batch, last: batch, deletion: batch };
                Rc::make_mut(&mut changes[index]).batches = (batch > 0).then_some(batches);
            } else if action.destroys() {
                // A change with a batch follows only its own users, so that a pool can roll.
                if uses.has_no_batch {
                    lifetime = lifetime.merge(block_lifetime);
                }
                delay_replacement(&mut changes[index], lifetime);
            }
            let Batches { first, last, deletion } = changes[index].batches.unwrap_or_default();
            let deleted_user = if action.destroys() { deletion } else { 0 };
            let passed = Lifetime {
                deleted_user: deleted_user.max(lifetime.deleted_user),
                changed_user: first,
            };
            has_changed |= extend_lifetimes(&mut object_lifetimes, &uses.objects, passed);
            // An object that is deleted late makes all of its dependencies outlive it.
            let is_late = deletion > last || action == Action::Delete;
            let passed =
                Lifetime { deleted_user: if is_late { deleted_user } else { 0 }, ..passed };
            has_changed |= extend_lifetimes(&mut block_lifetimes, &uses.blocks, passed);
        }
    }
}

/// Returns whether a lifetime has become longer.
fn extend_lifetimes<Key: Clone + Eq + Hash>(
    lifetimes: &mut FxHashMap<Key, Lifetime>,
    keys: &[Key],
    lifetime: Lifetime,
) -> bool {
    let mut has_changed = false;
    for key in keys.iter().filter(|_| lifetime != Lifetime::default()) {
        let entry = lifetimes.entry(key.clone()).or_default();
        has_changed |= std::mem::replace(entry, entry.merge(lifetime)) != *entry;
    }
    has_changed
}

/// Makes the replacement `change` create first and delete late, if its object must outlive its batch.
fn delay_replacement(change: &mut Rc<Change>, lifetime: Lifetime) {
    let creates_first = change.action == Action::CreateThenDelete;
    let last_use = if creates_first { lifetime.get_last_batch() } else { lifetime.deleted_user };
    let Batches { last, deletion, .. } = change.batches.unwrap_or_default();
    if last_use <= deletion {
        return;
    }
    let change = Rc::make_mut(change);
    if !creates_first && last_use > last {
        create_first_for_roll(change);
    }
    let last_use = if change.create_before_destroy { lifetime.get_last_batch() } else { last_use };
    // An object that a later batch uses cannot be replaced in each batch, only in its last one.
    change.batches = Some(Batches { first: last, last, deletion: last_use.max(last) });
}

/// Makes the replacement `change` create first, because a later batch uses its old object.
pub(crate) fn create_first_for_roll(change: &mut Change) {
    (change.action, change.create_before_destroy) = (Action::CreateThenDelete, true);
    change.inherited_from = Some("a rolling replacement".into());
}

/// Returns the uses of each change in `order`.
fn find_uses(
    graph: &ConfigGraph,
    (changes, order): (&[Rc<Change>], &[usize]),
    reads: &Reads,
    state: &State,
) -> Vec<Uses> {
    let owners = index_identifying_values(changes);
    let taken_names: FxHashSet<_> = (changes.iter().filter(|change| change.action.creates()))
        .flat_map(|change| find_names(change, &change.after))
        .collect();
    let find_change_uses = |change: &Change| {
        let (block, object) = (change.addr.config(), state.object(&change.object_addr()));
        let recorded = object.map_or(&[][..], |object| &object.dependencies);
        let referenced: Vec<_> = (iter_strings(&change.before)
            .filter_map(|text| *owners.get(text)?))
        .filter(|owner| recorded.contains(&owner.addr.config()))
        .collect();
        let configured = graph.get_configured_dependencies(&block);
        let is_orphan = change.action == Action::Delete;
        let former =
            recorded.iter().filter(|it| !is_orphan && **it != block && !configured.contains(it));
        let mut objects = if is_orphan { Vec::new() } else { reads.list(change) };
        objects.extend(referenced.iter().map(|owner| InstanceRead::Instance(owner.addr.clone())));
        objects.extend(former.cloned().map(InstanceRead::Block));
        let is_name_needed = find_names(change, &change.before).any(|it| taken_names.contains(&it));
        let batches = referenced.iter().filter_map(|owner| Some(owner.batches?.first));
        Uses {
            objects,
            blocks: [recorded, configured].concat(),
            deadline: batches.chain(is_name_needed.then_some(0)).min(),
            has_no_batch: change.batches.is_none(),
        }
    };
    order.iter().map(|&index| find_change_uses(&changes[index])).collect()
}

/// Returns the destroyed object that has each attribute value, or `None` if several have it.
fn index_identifying_values(changes: &[Rc<Change>]) -> FxHashMap<&str, Option<&Change>> {
    let (mut owners, mut id_owners) = (FxHashMap::default(), FxHashMap::default());
    for change in changes.iter().map(|change| &**change).filter(|change| change.action.destroys()) {
        for text in change.before.parts().filter_map(|value| value.as_str()) {
            let owner: &mut Option<&Change> = owners.entry(text).or_insert(Some(change));
            *owner = owner.filter(|owner| owner.addr == change.addr);
        }
        if let Some(id) = get_id(&change.before) {
            id_owners.entry(id).and_modify(|owner| *owner = None).or_insert(Some(change));
        }
    }
    // A dependent holds a copy of an id, which does not make the id ambiguous.
    owners.extend(id_owners);
    owners
}
