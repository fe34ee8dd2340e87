//! Storage of the configuration graph, and queries on it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{
    ConfigResource, InstanceAddr, InstanceKey, ModulePath, ProviderConfigAddr,
};
use plumb_config::{Config, Import, ModuleId, ModuleNode, Repetition};
use plumb_state::Object;
use plumb_syntax::{Name, Step, StepKind};
use plumb_value::{Type, convert};
use rustc_hash::FxHashMap;

use super::block::Block;
use super::closure::{compute_transitive_dependencies, compute_whole_block_dependencies};
use super::dependencies::Dependencies;
use super::node::{ModuleNodes, Node, NodeKind};
use super::rules::Rules;
use super::schemas::Schemas;
use crate::ids::NodeId;

pub(crate) struct ConfigGraph<'a> {
    pub config: &'a Config,
    pub schemas: Schemas,
    pub rules: Rules<'a>,
    pub nodes: Vec<Node>,
    pub(super) modules: Vec<ModuleNodes>,
    /// All nodes in topological order, dependencies first.
    pub order: Vec<NodeId>,
    pub providers: FxHashMap<ProviderConfigAddr, NodeId>,
    transitive_dependencies: OnceCell<Vec<Arc<[ConfigResource]>>>,
    whole_block_dependencies: OnceCell<Vec<Rc<[NodeId]>>>,
}

impl<'a> ConfigGraph<'a> {
    pub(super) fn new(config: &'a Config, schemas: Schemas) -> Self {
        Self {
            config,
            schemas,
            rules: Rules::new(config),
            nodes: Vec::new(),
            modules: config.modules().iter().map(|_| ModuleNodes::default()).collect(),
            order: Vec::new(),
            providers: FxHashMap::default(),
            transitive_dependencies: OnceCell::new(),
            whole_block_dependencies: OnceCell::new(),
        }
    }

    /// Adds a node that depends on the `Expand` node of `module`.
    pub(super) fn add_node(&mut self, module: ModuleId, kind: NodeKind) -> NodeId {
        let id = NodeId::from_index(self.nodes.len());
        let module_nodes = &mut self.modules[module.index()];
        let (index_in_module, mut dependencies) =
            (module_nodes.nodes.len() as u32, Dependencies::default());
        dependencies.add_values(module_nodes.expand.as_slice());
        self.nodes.push(Node { id, module, index_in_module, kind, dependencies });
        module_nodes.nodes.push(id);
        id
    }

    pub fn get_module_nodes(&self, module: ModuleId) -> &ModuleNodes {
        &self.modules[module.index()]
    }

    /// Iterates over the nodes of the root module, or of each selected root.
    pub fn iter_root_nodes(&self) -> impl Iterator<Item = &ModuleNodes> {
        self.config.iter_root_modules().map(|root| self.get_module_nodes(root.id))
    }

    pub fn iter_blocks(&self) -> impl Iterator<Item = (&Node, &Block)> {
        self.nodes.iter().filter_map(|node| Some((node, node.as_block()?)))
    }

    pub fn find_block(&self, addr: &ConfigResource) -> Option<(&Node, &Block)> {
        let module = self.config.find(&addr.module)?.id;
        let node = &self[*self.get_module_nodes(module).blocks.get(&addr.name)?];
        Some((node, node.as_block()?))
    }

    /// Returns the name that diagnostics, checks and fingerprints use for `node` in its module.
    pub fn get_local_name(&self, node: &Node) -> String {
        match &node.kind {
            NodeKind::Input(variable, _) | NodeKind::Validation(variable, _) => {
                format!("var.{}", variable.name)
            }
            NodeKind::Local(local) => format!("local.{}", local.name),
            NodeKind::Output(output) => format!("output.{}", output.name),
            NodeKind::Provider(provider) => provider.get_local_name(),
            NodeKind::Prefetch(owner) | NodeKind::Triggers(owner) => {
                self.get_local_name(&self[*owner])
            }
            NodeKind::Block(block) => block.addr.name.to_string(),
            NodeKind::Expand(_, module) | NodeKind::Gather(module) | NodeKind::Close(module) => {
                let call = self.config[*module].call.as_ref();
                call.map(|call| ModulePath::root().child(call.name.clone()).to_string())
                    .unwrap_or_default()
            }
            NodeKind::Check(check) => format!("check.{}", check.name),
            NodeKind::Import(import) => format!("import of {}", import.to.config()),
            NodeKind::ImportGroup(target) => {
                format!("import of {}", self.get_qualified_name(&self[*target]))
            }
        }
    }

    /// Returns the name of `node` prefixed with its module's path.
    pub fn get_qualified_name(&self, node: &Node) -> String {
        qualify_name(&self.config[node.module].path, &self.get_local_name(node))
    }

    /// Returns the instance key and output name that the `steps` after `module.NAME` select, if
    /// they select exactly one output of one instance of `child`.
    pub fn parse_output_reference<'s>(
        &self,
        child: ModuleId,
        steps: &'s [Step],
    ) -> Option<(InstanceKey, &'s Name)> {
        let key = match (&self.config[child].call.as_ref()?.repetition, &steps.first()?.kind) {
            (Repetition::Single | Repetition::Enabled(_), _) => {
                return Some((InstanceKey::None, steps.first()?.attr()?));
            }
            (Repetition::ForEach(_), StepKind::Attr(key)) => InstanceKey::Str(key.clone()),
            (Repetition::ForEach(_), StepKind::Index(key)) => {
                InstanceKey::from_value(&convert(key, &Type::String).ok()?)?
            }
            (Repetition::Count(_), StepKind::Index(key)) => {
                InstanceKey::from_value(&convert(key, &Type::Number).ok()?)?
            }
            (Repetition::Count(_), StepKind::Attr(_)) => return None,
        };
        Some((key, steps.get(1)?.attr()?))
    }

    /// Sets `marked`, which is indexed by node, for all transitive dependencies of marked nodes.
    pub fn mark_ancestors(&self, marked: &mut [bool]) {
        for &id in self.order.iter().rev() {
            if marked[id.index()] {
                self[id].dependencies.iter().for_each(|other| marked[other.index()] = true);
            }
        }
    }

    /// Sets `marked`, which is indexed by node, for all transitive dependents of marked nodes.
    pub fn mark_descendants(&self, marked: &mut [bool]) {
        for &id in &self.order {
            marked[id.index()] |= self[id].dependencies.iter().any(|other| marked[other.index()]);
        }
    }

    /// Returns the dependencies of `block` as the state records them: transitive and sorted.
    pub fn get_transitive_dependencies(&self, block: NodeId) -> &Arc<[ConfigResource]> {
        let compute = || compute_transitive_dependencies(&self.nodes, &self.order);
        &self.transitive_dependencies.get_or_init(compute)[block.index()]
    }

    /// Like `get_transitive_dependencies`, but empty for a `block` that is not configured.
    pub fn get_configured_dependencies(&self, block: &ConfigResource) -> &[ConfigResource] {
        self.find_block(block).map_or(&[], |(node, _)| self.get_transitive_dependencies(node.id))
    }

    /// Iterates over the dependencies that `object` records, then over those of the block of `addr`.
    pub fn iter_all_dependencies<'s>(
        &'s self,
        addr: &InstanceAddr,
        object: Option<&'s Arc<Object>>,
    ) -> impl Iterator<Item = &'s ConfigResource> + use<'s> {
        let recorded = object.map_or(&[][..], |object| &object.dependencies);
        recorded.iter().chain(self.get_configured_dependencies(&addr.config()))
    }

    /// Returns the nearest blocks that `block` reaches through an untracked dependency. Each of its
    /// instances depends on all of their instances.
    pub fn get_whole_block_dependencies(&self, block: NodeId) -> impl Iterator<Item = &Block> {
        let compute = || compute_whole_block_dependencies(&self.nodes, &self.order);
        let ids = self.whole_block_dependencies.get_or_init(compute)[block.index()].iter();
        ids.filter_map(|&id| self[id].as_block())
    }
}

impl std::ops::Index<NodeId> for ConfigGraph<'_> {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

/// Returns the block that `import`, declared in `module`, targets.
pub(crate) fn get_import_target(module: &ModuleNode, import: &Import) -> ConfigResource {
    let relative = import.to.config();
    ConfigResource { module: module.path.join(&relative.module), name: relative.name }
}

/// Prefixes `name` with a module path or address, which is empty for the root module.
pub(crate) fn qualify_name(module: &impl std::fmt::Display, name: &str) -> String {
    let mut qualified = module.to_string();
    if !qualified.is_empty() {
        qualified.push('.');
    }
    qualified + name
}
