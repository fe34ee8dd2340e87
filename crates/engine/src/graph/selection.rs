//! The nodes and instances that a run includes, given its mode, `-target`, `-exclude` and `-invoke`.

use plumb_config::addr::{InstanceAddr, Mode as BlockMode, ModuleAddr, ResourceAddr, Target};
use plumb_state::State;
use plumb_syntax::ExprKind;
use rustc_hash::FxHashSet;

use super::config_graph::{ConfigGraph, get_import_target};
use super::groups::InstanceGroup;
use super::node::{Node, NodeKind};
use super::targets::TargetSet;
use crate::ids::NodeId;
use crate::options::{Mode, PlanOptions};

pub(crate) struct Selection {
    /// Indexed by node.
    included: Vec<bool>,
    pub targets: TargetSet,
    pub excludes: TargetSet,
    /// In destroy mode: the targets and all instances of the blocks that depend on them.
    instances_to_destroy: FxHashSet<InstanceAddr>,
    is_targeted: bool,
    /// For each node, the nearest block that sets `create_before_destroy`: itself or a dependent.
    create_before_destroy_sources: Vec<Option<NodeId>>,
}

impl Selection {
    pub fn select_all(graph: &ConfigGraph) -> Self {
        Self::new(graph, &PlanOptions::default(), &State::default())
    }

    pub fn new(graph: &ConfigGraph, options: &PlanOptions, state: &State) -> Self {
        let imported = options.import.iter().map(|(addr, _)| addr.clone().into());
        let invoked = options
            .invoke
            .iter()
            .filter_map(|address| address.parse::<Target>().ok())
            .map(Into::into);
        let lists = graph
            .iter_blocks()
            .filter(|(_, block)| options.query && block.mode() == BlockMode::List);
        let lists = lists.map(|(_, block)| {
            Target::Resource(ResourceAddr {
                module: ModuleAddr::root(),
                name: block.addr.name.clone(),
            })
            .into()
        });
        let targets: TargetSet =
            options.targets.iter().cloned().chain(imported).chain(invoked).chain(lists).collect();
        let mut selection = Self {
            included: vec![false; graph.nodes.len()],
            is_targeted: !targets.is_empty()
                || options.is_targeted()
                || !options.invoke.is_empty()
                || options.query,
            targets,
            excludes: options.excludes.iter().cloned().collect(),
            instances_to_destroy: FxHashSet::default(),
            create_before_destroy_sources: vec![None; graph.nodes.len()],
        };
        if options.mode == Mode::Destroy {
            selection.select_instances_to_destroy(graph, state);
        } else {
            selection.select_nodes(graph);
        }
        selection.include_providers_of_objects(graph, state, options.mode);
        for id in graph.iter_root_nodes().flat_map(|nodes| nodes.inputs.iter_ids()) {
            selection.included[id.index()] |= matches!(graph[id].kind, NodeKind::Input(_, None));
        }
        if !options.is_targeted() || options.mode == Mode::Destroy {
            selection.include_variable_validations(graph);
        }
        graph.mark_ancestors(&mut selection.included);
        for node in &graph.nodes {
            if let NodeKind::Prefetch(owner) | NodeKind::Triggers(owner) = node.kind {
                selection.included[node.id.index()] = selection.included[owner.index()];
            }
        }
        graph.mark_ancestors(&mut selection.included);
        selection.propagate_create_before_destroy(graph, options.mode);
        selection
    }

    /// All dependencies of an included `create_before_destroy` block inherit the setting.
    fn propagate_create_before_destroy(&mut self, graph: &ConfigGraph, mode: Mode) {
        let sources = &mut self.create_before_destroy_sources;
        for node in graph.order.iter().rev().map(|&id| &graph[id]) {
            let index = node.id.index();
            if node.as_block().is_some_and(|block| block.decl.lifecycle.create_before_destroy) {
                sources[index] = Some(node.id);
            }
            let has_rule = node
                .as_block()
                .is_some_and(|block| graph.rules.may_create_before_destroy(&block.addr));
            let source = if has_rule { Some(node.id) } else { sources[index] };
            let source = source.filter(|_| mode == Mode::Destroy || self.included[index]);
            for dependency in &*node.dependencies {
                sources[dependency.index()] = sources[dependency.index()].or(source);
            }
        }
    }

    fn select_nodes(&mut self, graph: &ConfigGraph) {
        let overlaps = |targets: &TargetSet, node: &Node| match &node.kind {
            NodeKind::Block(block) => targets.overlaps_block(&block.addr),
            NodeKind::Check(_) => targets.overlaps_module(&graph.config[node.module].path),
            // An import that has a resource block is selected as a dependency of that block.
            NodeKind::Import(import) => {
                let target = get_import_target(&graph.config[node.module], import);
                graph.find_block(&target).is_none() && targets.overlaps_block(&target)
            }
            _ => false,
        };
        let mut excluded: Vec<_> =
            graph.nodes.iter().map(|node| overlaps(&self.excludes, node)).collect();
        graph.mark_descendants(&mut excluded);
        for node in &graph.nodes {
            self.included[node.id.index()] = match &node.kind {
                NodeKind::Provider(_) | NodeKind::Prefetch(_) => false,
                _ if !self.is_targeted => true,
                _ if self.excludes.is_empty() => overlaps(&self.targets, node),
                // If only some instances are excluded, the others are still planned.
                NodeKind::Block(block) if overlaps(&self.excludes, node) => {
                    let has_excluded_dependency = node.dependencies.iter().any(|&dependency| {
                        excluded[dependency.index()]
                            && !overlaps(&self.excludes, &graph[dependency])
                            && graph[dependency].as_block().is_some()
                    });
                    !has_excluded_dependency && !self.excludes.contains_block(&block.addr)
                }
                NodeKind::Block(_) | NodeKind::Import(_) => !excluded[node.id.index()],
                _ => false,
            };
        }
        if self.is_targeted {
            graph.mark_ancestors(&mut self.included);
            self.include_determined_outputs(graph);
        }
    }

    /// A targeted run updates the root outputs that depend only on included blocks.
    fn include_determined_outputs(&mut self, graph: &ConfigGraph) {
        let [reads_included, reads_excluded] = [true, false].map(|is_included| {
            let is_source = |node: &Node| {
                node.as_block().is_some() && self.included[node.id.index()] == is_included
            };
            let mut marked: Vec<_> = graph.nodes.iter().map(is_source).collect();
            graph.mark_descendants(&mut marked);
            marked
        });
        for id in graph.iter_root_nodes().flat_map(|nodes| nodes.outputs.iter_ids()) {
            self.included[id.index()] = reads_included[id.index()] && !reads_excluded[id.index()];
        }
    }

    /// A target includes its dependents, and an exclusion excludes its dependencies.
    fn select_instances_to_destroy(&mut self, graph: &ConfigGraph, state: &State) {
        let iter_objects = || state.objects().map(|(addr, _, object)| (addr.instance, object));
        let get_dependency_groups = |addr: &InstanceAddr, object| -> Vec<InstanceGroup> {
            let resolve = |dependency| InstanceGroup::resolve_dependency(addr, dependency);
            graph.iter_all_dependencies(addr, Some(object)).map(resolve).collect()
        };
        let targeted_groups: FxHashSet<_> = iter_objects()
            .filter(|(addr, _)| self.targets.contains_instance(addr))
            .flat_map(|(addr, _)| InstanceGroup::iter_containing(&addr))
            .collect();
        let retained_groups: FxHashSet<_> = iter_objects()
            .filter(|(addr, _)| self.excludes.contains_instance(addr))
            .flat_map(|(addr, object)| get_dependency_groups(&addr, object))
            .collect();
        for (addr, object) in iter_objects() {
            let is_destroyed = if !self.targets.is_empty() {
                let is_targeted = |group: &InstanceGroup| targeted_groups.contains(group);
                self.targets.contains_instance(&addr)
                    || get_dependency_groups(&addr, object).iter().any(is_targeted)
            } else if self.is_targeted {
                let is_retained = |group| retained_groups.contains(&group);
                !self.excludes.contains_instance(&addr)
                    && !InstanceGroup::iter_containing(&addr).any(is_retained)
            } else {
                true
            };
            if is_destroyed {
                self.instances_to_destroy.insert(addr);
            }
        }
        let resources: FxHashSet<_> =
            self.instances_to_destroy.iter().map(|addr| &addr.resource).collect();
        for (node, block) in resources.iter().filter_map(|addr| graph.find_block(&addr.config())) {
            let prevent_destroy = block.decl.lifecycle.prevent_destroy.as_ref();
            if prevent_destroy.is_some_and(|expr| !matches!(expr.kind(), ExprKind::Literal(_)))
                || block.decl.lifecycle.has_destroy_actions()
            {
                node.dependencies.iter().for_each(|id| self.included[id.index()] = true);
            }
        }
    }

    fn include_providers_of_objects(&mut self, graph: &ConfigGraph, state: &State, mode: Mode) {
        let resources = state.resources.iter();
        for (addr, resource) in resources.filter(|(addr, _)| addr.name.mode == BlockMode::Managed) {
            let mut instances = resource.instances.keys().map(|key| addr.instance(key.clone()));
            let find_configured =
                || graph.find_block(&addr.config()).map(|(_, block)| &block.provider);
            if instances.any(|addr| self.includes_object(graph, &addr, mode))
                && let Some(provider) =
                    graph.providers.get(&resource.provider).or_else(find_configured)
            {
                self.included[provider.index()] = true;
            }
        }
    }

    /// Includes the validation rules of root variables, except rules that read blocks.
    fn include_variable_validations(&mut self, graph: &ConfigGraph) {
        let mut reads_blocks: Vec<_> =
            graph.nodes.iter().map(|node| node.as_block().is_some()).collect();
        graph.mark_descendants(&mut reads_blocks);
        for id in graph.iter_root_nodes().flat_map(|nodes| nodes.validations.iter_ids()) {
            self.included[id.index()] |= !reads_blocks[id.index()];
        }
    }

    /// Includes `nodes` and their transitive dependencies.
    pub fn include_nodes(&mut self, graph: &ConfigGraph, nodes: impl IntoIterator<Item = NodeId>) {
        nodes.into_iter().for_each(|id| self.included[id.index()] = true);
        graph.mark_ancestors(&mut self.included);
    }

    pub fn includes_node(&self, node: NodeId) -> bool {
        self.included[node.index()]
    }

    /// Returns the block from which `addr`, an instance of `block`, has `create_before_destroy`:
    /// `block` itself or a dependent.
    pub fn get_create_before_destroy_source(
        &self,
        graph: &ConfigGraph,
        block: NodeId,
        addr: &InstanceAddr,
    ) -> Option<NodeId> {
        let by_rule = graph.rules.find_create_before_destroy(addr).map(|_| block);
        by_rule.or(self.create_before_destroy_sources[block.index()])
    }

    /// Whether the run omits part of the configuration.
    pub fn is_targeted(&self) -> bool {
        self.is_targeted
    }

    /// Whether a run that is not a destroy plans `addr`, which is configured or an orphan.
    pub fn includes_instance(&self, graph: &ConfigGraph, addr: &InstanceAddr) -> bool {
        if !self.is_targeted {
            return true;
        }
        let config = addr.config();
        let includes_block = graph.find_block(&config).map(|(node, _)| self.includes_node(node.id));
        if !self.excludes.is_empty() {
            return includes_block != Some(false) && !self.excludes.contains_instance(addr);
        }
        // A targeted block is limited to the targeted instances. A dependency is included whole.
        self.targets.contains_instance(addr)
            || (includes_block == Some(true) && !self.targets.overlaps_block(&config))
    }

    /// Whether a run in `mode` plans the stored objects of `addr`.
    pub fn includes_object(&self, graph: &ConfigGraph, addr: &InstanceAddr, mode: Mode) -> bool {
        match mode {
            Mode::Destroy => self.instances_to_destroy.contains(addr),
            Mode::Normal | Mode::RefreshOnly => self.includes_instance(graph, addr),
        }
    }
}
