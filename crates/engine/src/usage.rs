//! Which instances use which others, at the level of single instances.

use std::sync::Arc;

use plumb_config::addr::{ConfigResource, InstanceAddr};
use plumb_state::Object;
use plumb_value::Value;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::collision::{get_id, iter_strings};
use crate::graph::{ConfigGraph, InstanceGroup};
use crate::ids::VertexId;
use crate::plan::InstanceRead;

/// An id that more objects than this share identifies none of them.
const MAX_OBJECTS_PER_ID: usize = 8;

/// What is known about the dependencies of one instance.
pub(crate) struct InstanceUsage<'u> {
    pub addr: &'u InstanceAddr,
    /// What its arguments read. With `None` it uses all instances of all its dependencies.
    pub reads: Option<&'u [InstanceRead]>,
    pub object: Option<&'u Arc<Object>>,
    /// The value of `object`. An id in it shows a use that the configuration may no longer have.
    pub value: Option<&'u Value>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Vertex {
    Instance(InstanceAddr),
    Group(InstanceGroup),
}

#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub user: VertexId,
    /// False if only the state shows this use. Such edges can form cycles.
    pub is_configured: bool,
}

/// Edges lead from an instance to its groups, and from both to the instances that use them.
#[derive(Default)]
pub(crate) struct UsageGraph {
    ids: FxHashMap<Vertex, VertexId>,
    vertices: Vec<(Vertex, Vec<Use>)>,
    visited: FxHashSet<VertexId>,
}

impl UsageGraph {
    /// Each of `orphans` is used only by the objects that contain its id.
    pub fn new(
        graph: &ConfigGraph,
        usages: &[InstanceUsage],
        orphans: &[(&InstanceAddr, &Value)],
    ) -> Self {
        let mut owners: FxHashMap<&str, Vec<&InstanceAddr>> = FxHashMap::default();
        let values = usages.iter().filter_map(|usage| Some((usage.addr, usage.value?)));
        for (addr, value) in values.chain(orphans.iter().copied()) {
            let links =
                ["arn", "self_link"].into_iter().filter_map(|name| value.attr(name)?.as_str());
            get_id(value)
                .into_iter()
                .chain(links)
                .for_each(|id| owners.entry(id).or_default().push(addr));
        }
        owners.retain(|_, addrs| addrs.len() <= MAX_OBJECTS_PER_ID);
        let mut usage_graph = Self::default();
        for usage in usages {
            usage_graph.add_instance(graph, usage, &owners);
        }
        usage_graph
    }

    fn add_instance(
        &mut self,
        graph: &ConfigGraph,
        usage: &InstanceUsage,
        owners: &FxHashMap<&str, Vec<&InstanceAddr>>,
    ) {
        let (addr, user) = (usage.addr, self.get_or_add(Vertex::Instance(usage.addr.clone())));
        for group in InstanceGroup::iter_containing(addr) {
            let group = self.get_or_add(Vertex::Group(group));
            self.vertices[user.index()].1.push(Use { user: group, is_configured: true });
        }
        let mut add_use = |used: Vertex, is_configured| {
            let used = self.get_or_add(used);
            self.vertices[used.index()].1.push(Use { user, is_configured });
        };
        let get_group =
            |block: &ConfigResource| Vertex::Group(InstanceGroup::resolve_dependency(addr, block));
        let (config, recorded) =
            (addr.config(), usage.object.map_or(&[][..], |object| &object.dependencies));
        let configured = graph.get_configured_dependencies(&config);
        if let Some((reads, (node, _))) = usage.reads.zip(graph.find_block(&config)) {
            for read in reads {
                match read {
                    InstanceRead::Instance(other) => add_use(Vertex::Instance(other.clone()), true),
                    InstanceRead::Block(block) => add_use(get_group(block), true),
                }
            }
            graph
                .get_whole_block_dependencies(node.id)
                .for_each(|block| add_use(get_group(&block.addr), true));
        } else {
            configured.iter().for_each(|block| add_use(get_group(block), true));
        }
        if recorded != configured {
            let configured: FxHashSet<_> = configured.iter().collect();
            let former =
                recorded.iter().filter(|block| !configured.contains(block) && **block != config);
            former.for_each(|block| add_use(get_group(block), false));
        }
        let strings =
            usage.value.filter(|_| !recorded.is_empty()).into_iter().flat_map(iter_strings);
        for &owner in strings.filter_map(|text| owners.get(text)).flatten() {
            if owner.resource != addr.resource && recorded.contains(&owner.config()) {
                add_use(Vertex::Instance(owner.clone()), false);
            }
        }
    }

    fn get_or_add(&mut self, vertex: Vertex) -> VertexId {
        *self.ids.entry(vertex).or_insert_with_key(|vertex| {
            self.vertices.push((vertex.clone(), Vec::new()));
            VertexId::from_index(self.vertices.len() - 1)
        })
    }

    pub fn find_vertex(&self, addr: &InstanceAddr) -> Option<VertexId> {
        self.ids.get(&Vertex::Instance(addr.clone())).copied()
    }

    pub fn get_uses(&self, vertex: VertexId) -> &[Use] {
        &self.vertices[vertex.index()].1
    }

    /// Returns `None` for a group.
    pub fn get_instance(&self, vertex: VertexId) -> Option<&InstanceAddr> {
        match &self.vertices[vertex.index()].0 {
            Vertex::Instance(addr) => Some(addr),
            Vertex::Group(_) => None,
        }
    }

    /// Returns the transitive users of `addr` that no earlier call has returned.
    pub fn take_users(&mut self, addr: &InstanceAddr) -> Vec<InstanceAddr> {
        let (mut stack, mut users) = (Vec::from_iter(self.find_vertex(addr)), Vec::new());
        while let Some(vertex) = stack.pop() {
            for &Use { user, .. } in &self.vertices[vertex.index()].1 {
                if self.visited.insert(user) {
                    stack.push(user);
                    users.extend(self.get_instance(user).cloned());
                }
            }
        }
        users
    }
}
