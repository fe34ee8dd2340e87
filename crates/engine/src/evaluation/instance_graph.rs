//! The configuration graph expanded for each module instance.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use plumb_config::ModuleId;
use plumb_config::addr::{InstanceKey, ModuleAddr, ResourceAddr};
use rustc_hash::FxHashMap;

use super::expansion::RepetitionData;
use crate::graph::{Block, ConfigGraph, Node, NodeKind, qualify_name};
use crate::ids::{NodeId, NodeInstanceId};

pub(crate) struct ModuleInstance {
    pub addr: ModuleAddr,
    pub module: ModuleId,
    pub parent: Option<Rc<ModuleInstance>>,
    /// The values of `count` or `each` in the arguments of its call.
    pub repetition: RefCell<RepetitionData>,
    /// The index of its first node instance.
    first_node: Option<usize>,
    /// A later expansion of its call no longer has this instance.
    is_removed: Cell<bool>,
}

impl ModuleInstance {
    /// Returns an instance that belongs to no graph, for expressions that refer to no node.
    pub fn detached(module: ModuleId, addr: ModuleAddr) -> Self {
        let (repetition, is_removed) = Default::default();
        Self { addr, module, parent: None, repetition, first_node: None, is_removed }
    }

    /// Iterates over this instance and then each enclosing one.
    pub fn iter_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |instance| instance.parent.as_deref())
    }

    pub fn find_ancestor(&self, module: ModuleId) -> Option<&Self> {
        self.iter_ancestors().find(|instance| instance.module == module)
    }

    /// Returns the instance of `node`, which belongs to this module or an enclosing one.
    pub fn find_node(&self, node: &Node) -> Option<NodeInstanceId> {
        let first_node = self.find_ancestor(node.module)?.first_node?;
        Some(NodeInstanceId::from_index(first_node + node.index_in_module as usize))
    }

    pub fn is_removed(&self) -> bool {
        self.iter_ancestors().any(|instance| instance.is_removed.get())
    }
}

/// One node in one module instance.
#[derive(Clone)]
pub(crate) struct NodeInstance<'a> {
    pub id: NodeInstanceId,
    pub node: &'a Node,
    pub module: Rc<ModuleInstance>,
}

impl NodeInstance<'_> {
    pub fn get_resource_addr(&self, block: &Block) -> ResourceAddr {
        ResourceAddr { module: self.module.addr.clone(), name: block.addr.name.clone() }
    }

    /// Returns the node's name, qualified by its module instance and followed by `key`.
    pub fn format_address(&self, graph: &ConfigGraph, key: &InstanceKey) -> String {
        format!("{}{key}", qualify_name(&self.module.addr, &graph.get_local_name(self.node)))
    }
}

pub(crate) struct InstanceGraph<'a> {
    graph: &'a ConfigGraph<'a>,
    pub root: Rc<ModuleInstance>,
    nodes: RefCell<Vec<(Rc<ModuleInstance>, NodeId)>>,
    modules: RefCell<FxHashMap<ModuleAddr, Rc<ModuleInstance>>>,
    /// The module instances of each `Expand` node instance.
    children: RefCell<FxHashMap<NodeInstanceId, Vec<Rc<ModuleInstance>>>>,
}

impl<'a> InstanceGraph<'a> {
    /// Creates the graph with the root module's nodes.
    pub fn new(graph: &'a ConfigGraph<'a>) -> Self {
        let root = ModuleInstance::detached(ModuleId::ROOT, ModuleAddr::root());
        let root = Rc::new(ModuleInstance { first_node: Some(0), ..root });
        let (modules, children) = Default::default();
        let nodes = RefCell::new(Vec::with_capacity(graph.nodes.len()));
        let instances = Self { graph, root, nodes, modules, children };
        instances.insert_module(&instances.root);
        instances
    }

    /// Adds the module instance `addr` with its nodes. Its parent must exist.
    pub fn add_module(&self, addr: &ModuleAddr) -> Option<Rc<ModuleInstance>> {
        let parent = self.find_module(&addr.parent()?)?;
        let calls = &self.graph.get_module_nodes(parent.module).calls;
        let module = *calls.get(&addr.steps().last()?.name)?;
        let expand = self.find_expand_node(&parent, module)?;
        let instance = Rc::new(ModuleInstance {
            parent: Some(parent),
            first_node: Some(self.get_node_count()),
            ..ModuleInstance::detached(module, addr.clone())
        });
        self.insert_module(&instance);
        self.children.borrow_mut().entry(expand).or_default().push(instance.clone());
        Some(instance)
    }

    fn insert_module(&self, instance: &Rc<ModuleInstance>) {
        let nodes = self.graph.get_module_nodes(instance.module).nodes.iter();
        self.nodes.borrow_mut().extend(nodes.map(|&node| (instance.clone(), node)));
        self.modules.borrow_mut().insert(instance.addr.clone(), instance.clone());
    }

    /// Removes the module instances of `expand` whose key `is_configured` rejects.
    pub fn retain_modules(
        &self,
        expand: NodeInstanceId,
        is_configured: impl Fn(&InstanceKey) -> bool,
    ) {
        if let Some(children) = self.children.borrow_mut().get_mut(&expand) {
            children.retain(|child| {
                let is_kept =
                    child.addr.steps().last().is_some_and(|step| is_configured(&step.key));
                child.is_removed.set(!is_kept);
                is_kept
            });
        }
    }

    pub fn get_node_count(&self) -> usize {
        self.nodes.borrow().len()
    }

    pub fn get_node(&self, id: NodeInstanceId) -> NodeInstance<'a> {
        let (module, node) = self.nodes.borrow()[id.index()].clone();
        NodeInstance { id, node: &self.graph[node], module }
    }

    /// Iterates over the node instances that exist now, starting at `first_index`.
    pub fn iter_nodes_from(&self, first_index: usize) -> impl Iterator<Item = NodeInstance<'a>> {
        let indices = first_index..self.get_node_count();
        indices.map(|index| self.get_node(NodeInstanceId::from_index(index)))
    }

    /// Returns the instance of `node` in `module` or in an enclosing module instance.
    pub fn find_node(&self, module: &ModuleInstance, node: NodeId) -> Option<NodeInstance<'a>> {
        Some(self.get_node(module.find_node(&self.graph[node])?))
    }

    pub fn find_module(&self, addr: &ModuleAddr) -> Option<Rc<ModuleInstance>> {
        self.modules.borrow().get(addr).filter(|instance| !instance.is_removed()).cloned()
    }

    /// Returns the `Expand` node instance that calls `child`, as seen from `module`.
    pub fn find_expand_node(
        &self,
        module: &ModuleInstance,
        child: ModuleId,
    ) -> Option<NodeInstanceId> {
        module.find_node(&self.graph[self.graph.get_module_nodes(child).expand?])
    }

    /// Returns the block of `addr`, if both the block and its module instance exist.
    pub fn find_block(&self, addr: &ResourceAddr) -> Option<(NodeInstance<'a>, &'a Block)> {
        let module = self.find_module(&addr.module)?;
        let id = *self.graph.get_module_nodes(module.module).blocks.get(&addr.name)?;
        Some((self.find_node(&module, id)?, self.graph[id].as_block()?))
    }

    /// Returns the `Expand` node that has not produced `addr` or one of its ancestors.
    pub fn find_unexpanded_call(&self, addr: &ModuleAddr) -> Option<NodeInstance<'a>> {
        let mut module = self.root.clone();
        for step in addr.steps() {
            let child_addr = module.addr.child(step.name.clone(), step.key.clone());
            let Some(child) = self.find_module(&child_addr) else {
                let child = *self.graph.get_module_nodes(module.module).calls.get(&step.name)?;
                return Some(self.get_node(self.find_expand_node(&module, child)?));
            };
            module = child;
        }
        None
    }

    /// Returns the node that determines whether `addr` is configured: its block, or the module
    /// call that has not produced its module instance.
    pub fn find_owner(&self, addr: &ResourceAddr) -> Option<NodeInstance<'a>> {
        let block = self.find_block(addr).map(|(node, _)| node);
        block.or_else(|| self.find_unexpanded_call(&addr.module))
    }

    /// Returns the only instance of `node`, whose module is a root or has provider blocks.
    pub fn find_single_node(&self, node: NodeId) -> Option<NodeInstance<'a>> {
        let module =
            self.find_module(&self.graph.config[self.graph[node].module].path.unkeyed())?;
        self.find_node(&module, node)
    }

    /// Returns the addresses of all module instances except the root, parents first.
    pub fn list_modules(&self) -> Vec<ModuleAddr> {
        let modules = self.modules.borrow();
        let mut addrs: Vec<_> = modules.keys().filter(|addr| !addr.is_root()).cloned().collect();
        addrs.sort_by(|left, right| (left.steps().len(), left).cmp(&(right.steps().len(), right)));
        addrs
    }

    /// Calls `visit` for each dependency of `instance`. Those in a child module exist only once
    /// its call is expanded.
    pub fn for_each_dependency(
        &self,
        instance: &NodeInstance,
        mut visit: impl FnMut(NodeInstanceId),
    ) {
        for dependency in instance.node.dependencies.iter().map(|&id| &self.graph[id]) {
            if let Some(id) = instance.module.find_node(dependency) {
                visit(id);
            } else if let Some(expand) = self.find_expand_node(&instance.module, dependency.module)
            {
                let children = self.children.borrow();
                let children = children.get(&expand).into_iter().flatten();
                children.filter_map(|child| child.find_node(dependency)).for_each(&mut visit);
            }
        }
    }

    /// Returns, indexed by node instance, whether it is or transitively depends on one of `roots`.
    pub fn find_descendants(&self, roots: Vec<NodeInstanceId>) -> Vec<bool> {
        let mut dependents = vec![Vec::new(); self.get_node_count()];
        for node in self.iter_nodes_from(0) {
            self.for_each_dependency(&node, |dependency| {
                dependents[dependency.index()].push(node.id)
            });
        }
        let (mut stack, mut is_descendant) = (roots, vec![false; dependents.len()]);
        while let Some(id) = stack.pop() {
            is_descendant[id.index()] = true;
            stack.append(&mut dependents[id.index()]);
        }
        is_descendant
    }

    /// Calls `visit(dependent, dependency)` for each edge that evaluating `expand` has added.
    /// `first_index` is the node count before that evaluation.
    pub fn for_each_new_edge(
        &self,
        expand: &NodeInstance,
        first_index: usize,
        mut visit: impl FnMut(NodeInstanceId, NodeInstanceId),
    ) {
        let NodeKind::Expand(_, child) = expand.node.kind else { return };
        for instance in self.iter_nodes_from(first_index) {
            self.for_each_dependency(&instance, |dependency| visit(instance.id, dependency));
        }
        let child_nodes = self.graph.get_module_nodes(child);
        let collectors = child_nodes.gathers.values().copied().chain(child_nodes.close);
        for collector in collectors.filter_map(|id| self.find_node(&expand.module, id)) {
            self.for_each_dependency(&collector, |dependency| {
                if dependency.index() >= first_index {
                    visit(collector.id, dependency);
                }
            });
        }
    }
}
