//! Assigns the changes of a rolling replacement to batches.
//!
//! A *pool* is the instances of one block, in all module instances, that one rule gives a
//! `replacement_batch_size`. Batches are numbered across all pools. Another change belongs to the
//! batches of the instances that it reads, and to the first batch if it reads none.

use std::rc::Rc;

use plumb_config::addr::{ConfigResource, InstanceAddr};
use plumb_config::project::LifecycleRule;
use plumb_state::State;
use rustc_hash::FxHashMap;

use super::batch_deletions::schedule_deletions;
use crate::graph::{ConfigGraph, Node};
use crate::plan::{Action, Batches, Change, InstanceRead, Plan, Reason, Roll};

/// When the value of an instance, or of any instance of a block, changes.
#[derive(Clone, Copy, Default)]
struct Timing {
    /// The first and the last batch that change it. `None` if no roll does.
    range: Option<(usize, usize)>,
    /// No reader can change before this batch.
    earliest: usize,
}

impl Timing {
    fn merge(self, other: Self) -> Self {
        let range = match (self.range, other.range) {
            (Some(left), Some(right)) => Some((left.0.min(right.0), left.1.max(right.1))),
            (left, right) => left.or(right),
        };
        Self { range, earliest: self.earliest.max(other.earliest) }
    }

    /// Returns the timing of `change`, whose inputs have this timing.
    fn apply_to(self, change: &Change) -> Self {
        let range = self.range.or((self.earliest > 0).then_some((0, 0)));
        let range = range.map(|(first, last)| (first.max(self.earliest), last.max(self.earliest)));
        match (change.action, range) {
            (Action::NoOp, _) | (_, None) => Self { range: None, ..self },
            // These have no value until they are applied.
            (Action::Create, Some((_, last))) => Self { range: Some((last, last)), earliest: last },
            (Action::Read, Some((first, _))) => Self { range, earliest: first },
            _ => Self { range, ..self },
        }
    }
}

/// What each instance reads, including the targets of its triggers.
pub(super) struct Reads<'r>(FxHashMap<&'r InstanceAddr, &'r [InstanceRead]>);

impl Reads<'_> {
    pub fn list(&self, change: &Change) -> Vec<InstanceRead> {
        let triggers = change.triggered_by.iter().map(|trigger| {
            match trigger.entry == trigger.target.name().to_string()
                && !trigger.target.key.is_none()
            {
                true => InstanceRead::Block(trigger.target.config()),
                false => InstanceRead::Instance(trigger.target.clone()),
            }
        });
        let reads = self.0.get(&change.addr).copied().unwrap_or_default();
        reads.iter().cloned().chain(triggers).collect()
    }
}

/// Sets `batches` in those of `changes` that take part in a roll, and returns the rolls. `changes`
/// must be sorted by address. `plan` has their reads and the deferred blocks.
pub(crate) fn schedule_batches(
    graph: &ConfigGraph,
    changes: &mut [Rc<Change>],
    plan: &Plan,
    state: &State,
) -> Vec<Roll> {
    if !graph.rules.has_batch_sizes() || !changes.iter().any(|change| change.action.is_replace()) {
        return Vec::new();
    }
    let reads = Reads(plan.instance_reads.iter().map(|(addr, reads)| (addr, &**reads)).collect());
    let mut blocks = vec![Vec::new(); graph.nodes.len()];
    for (index, change) in changes.iter().enumerate() {
        let is_configured = change.deposed.is_none() && !change.after.is_null();
        if let Some((node, _)) = graph.find_block(&change.addr.config()).filter(|_| is_configured) {
            blocks[node.id.index()].push(index);
        }
    }
    let mut scheduler = BatchScheduler {
        graph,
        changes,
        reads: &reads,
        instances: FxHashMap::default(),
        nodes: vec![NodeTiming::default(); graph.nodes.len()],
        rolls: Vec::new(),
    };
    for &id in &graph.order {
        scheduler.schedule_node(&graph[id], &blocks[id.index()]);
    }
    let BatchScheduler { instances, nodes, rolls, .. } = scheduler;
    let last_batch = nodes.iter().filter_map(|node| node.last_batch).max().unwrap_or_default();
    if last_batch == 0 {
        return Vec::new();
    }
    let ranges: Vec<_> = (blocks.iter().flatten())
        .filter_map(|&index| Some((index, instances.get(&changes[index].addr)?.range?)))
        .collect();
    for (index, (first, last)) in ranges {
        Rc::make_mut(&mut changes[index]).batches = Some(Batches { first, last, deletion: first });
    }
    let get_provider_batch = |change: &Change| {
        graph.providers.get(&change.provider).map_or(0, |id| nodes[id.index()].earliest)
    };
    let configured = graph.order.iter().rev().flat_map(|id| &blocks[id.index()]).copied();
    let orphans = (0..changes.len()).filter(|&index| changes[index].action == Action::Delete);
    let changing = configured.filter(|&index| changes[index].action != Action::NoOp);
    let order: Vec<_> = changing.chain(orphans).collect();
    // A deferred block that depends on a roll is planned in the last batch.
    let postponed = plan.deferred.iter().filter(|deferred| {
        let node = graph.find_block(&deferred.resource.config());
        node.is_some_and(|(node, _)| nodes[node.id.index()].last_batch.is_some())
    });
    let stored = postponed
        .flat_map(|deferred| &deferred.existing_instances)
        .filter_map(|addr| state.instance(addr));
    let used = stored
        .flat_map(|instance| instance.objects())
        .flat_map(|(_, object)| object.dependencies.iter());
    schedule_deletions(
        graph,
        (changes, &order),
        (&reads, state),
        (used, last_batch),
        get_provider_batch,
    );
    rolls
}

#[derive(Clone, Copy, Default)]
struct NodeTiming {
    /// Of all its instances.
    own: Timing,
    /// The last batch of the node and its transitive dependencies.
    last_batch: Option<usize>,
    /// It depends on a provider or an ephemeral resource that is evaluated in this batch.
    earliest: usize,
}

struct BatchScheduler<'s> {
    graph: &'s ConfigGraph<'s>,
    changes: &'s [Rc<Change>],
    reads: &'s Reads<'s>,
    instances: FxHashMap<InstanceAddr, Timing>,
    /// Indexed by node.
    nodes: Vec<NodeTiming>,
    rolls: Vec<Roll>,
}

impl BatchScheduler<'_> {
    /// `indices` select the changes of `node`.
    fn schedule_node(&mut self, node: &Node, indices: &[usize]) {
        let dependencies = || node.dependencies.iter().map(|id| self.nodes[id.index()]);
        let upstream_batch = dependencies().filter_map(|timing| timing.last_batch).max();
        // A node that is evaluated once waits for the final values.
        let earliest = match node.is_evaluated_once() {
            true => upstream_batch,
            false => dependencies().map(|timing| timing.earliest).max(),
        };
        let earliest = earliest.unwrap_or_default();
        let mut timings: Vec<_> = (indices.iter().map(|&index| &*self.changes[index]))
            .map(|change| (change, self.inherit_timing(node, change, earliest).apply_to(change)))
            .collect();
        let mut pools: Vec<(&LifecycleRule, usize, Vec<usize>)> = Vec::new();
        for (index, (change, _)) in
            timings.iter().enumerate().filter(|(_, it)| it.0.action.creates())
        {
            let Some((size, rule)) = self.graph.rules.find_batch_size(&change.addr) else {
                continue;
            };
            match pools.iter_mut().find(|(other, ..)| std::ptr::eq(*other, rule)) {
                Some((.., members)) => members.push(index),
                None => pools.push((rule, size.get(), vec![index])),
            }
        }
        let first_batch = upstream_batch.map_or(0, |batch| batch + 1);
        for (rule, size, members) in pools {
            self.rolls.extend(schedule_pool(&mut timings, &members, (rule, size), first_batch));
        }
        let own = timings.iter().fold(Timing::default(), |all, (_, timing)| all.merge(*timing));
        let last_batch = upstream_batch.max(own.range.map(|(_, last)| last));
        self.nodes[node.id.index()] = NodeTiming { own, last_batch, earliest };
        let affected = timings.into_iter().filter(|(_, it)| it.range.is_some() || it.earliest > 0);
        self.instances.extend(affected.map(|(change, timing)| (change.addr.clone(), timing)));
    }

    /// Returns the combined timing of the inputs of `change`.
    fn inherit_timing(&self, node: &Node, change: &Change, earliest: usize) -> Timing {
        let find_node = |block: &ConfigResource| {
            self.graph.find_block(block).map(|(node, _)| self.nodes[node.id.index()])
        };
        let (reads, mut timing) = (self.reads.list(change), Timing { range: None, earliest });
        for read in &reads {
            let input = match read {
                InstanceRead::Instance(addr) => self.instances.get(addr).copied(),
                InstanceRead::Block(block) => find_node(block).map(|node| node.own),
            };
            timing = timing.merge(input.unwrap_or_default());
        }
        // A dependency of which it reads nothing, as in `depends_on`, must be complete.
        for block in self.graph.get_whole_block_dependencies(node.id) {
            let last_batch = find_node(&block.addr).and_then(|node| node.last_batch);
            let is_read = |read: &InstanceRead| match read {
                InstanceRead::Instance(addr) => addr.config() == block.addr,
                InstanceRead::Block(other) => *other == block.addr,
            };
            if let Some(batch) = last_batch.filter(|_| !reads.iter().any(is_read)) {
                timing.earliest = timing.earliest.max(batch);
            }
        }
        timing
    }
}

/// Gives the `members` of a pool their own batches from `first_batch` on, unless the batches that
/// they inherit are small enough.
fn schedule_pool(
    timings: &mut [(&Change, Timing)],
    members: &[usize],
    (rule, batch_size): (&LifecycleRule, usize),
    first_batch: usize,
) -> Option<Roll> {
    let (creations, mut replacements): (Vec<usize>, Vec<usize>) =
        members.iter().partition(|&&index| timings[index].0.action == Action::Create);
    let block = timings[*replacements.first()?].0.addr.config();
    let ranges = members.iter().map(|&index| {
        let (change, (first, last)) =
            (timings[index].0, timings[index].1.range.unwrap_or_default());
        // An instance that has no object is missing from the start.
        (if change.action == Action::Create { 0 } else { first }, last)
    });
    if count_overlaps(ranges) <= batch_size {
        return None;
    }
    // Missing and tainted instances come first, so that they count against the batch size.
    replacements
        .sort_by_key(|&index| timings[index].0.reason != Some(Reason::ReplaceBecauseTainted));
    let batches = [&creations[..]].into_iter().filter(|batch| !batch.is_empty());
    let mut batch_count = 0;
    for (batch, members) in (first_batch..).zip(batches.chain(replacements.chunks(batch_size))) {
        for &index in members {
            let (change, timing) = &mut timings[index];
            let earliest = if change.action == Action::Create { batch } else { 0 };
            *timing = Timing { range: Some((batch, batch)), earliest };
        }
        batch_count += 1;
    }
    Some(Roll { block, batch_size, first_batch, batch_count, rule: rule.span.to_string() })
}

/// Returns the largest number of the inclusive `ranges` that contain one batch.
fn count_overlaps(ranges: impl Iterator<Item = (usize, usize)>) -> usize {
    let mut bounds: Vec<_> =
        ranges.flat_map(|(first, last)| [(first, 1), (last + 1, -1)]).collect();
    bounds.sort_unstable();
    let counts = bounds.into_iter().scan(0_isize, |count, (_, step)| {
        *count += step;
        Some(count.unsigned_abs())
    });
    counts.max().unwrap_or_default()
}
