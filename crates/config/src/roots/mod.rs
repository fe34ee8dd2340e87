//! Several root modules as one configuration, in which each is a module of an empty top level.

mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_syntax::{Attribute, Expr, Name, Span};
use plumb_value::Value;
use serde::{Deserialize, Serialize};

pub(crate) use self::snapshot::CompositionSnapshot;
use crate::addr::{ConfigResource, ModulePath, RootAddr, Rooted};
use crate::{
    Config, Module, ModuleCall, ModuleId, ModuleNode, Moved, Output, Repetition, Variable,
};

/// The parts of a combined configuration.
#[derive(Clone, Debug, Default)]
pub struct Composition {
    /// The roots that the run plans. Each comes after those that it depends on.
    pub roots: Vec<Root>,
    /// The outputs of the unselected roots that `roots` read.
    pub stored_outputs: BTreeMap<RootAddr, BTreeMap<String, StoredOutput>>,
    /// The `moved` blocks of `plumb.hcl`, whose addresses start with a root.
    pub moved: Vec<Moved>,
}

/// A selected root module.
#[derive(Clone, Debug)]
pub struct Root {
    pub addr: RootAddr,
    pub config: Config,
    /// Values for its variables, which can refer to `root.NAME.outputs`.
    pub inputs: BTreeMap<Name, Attribute>,
    pub links: RootLinks,
}

/// How a root relates to the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RootLinks {
    /// Its directory, relative to the run's.
    pub directory: String,
    /// The selected roots that its `depends_on` names.
    pub depends_on: Vec<RootAddr>,
    /// For each of its `terraform_remote_state` blocks, the roots whose states it can read.
    pub remote_states: BTreeMap<ConfigResource, Vec<RootAddr>>,
    /// Every root that it directly depends on, selected or not.
    pub dependencies: Vec<RootAddr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredOutput {
    pub value: Value,
    pub is_sensitive: bool,
}

/// A `Composition` with its roots indexed by address.
#[derive(Debug)]
pub(crate) struct IndexedComposition {
    composition: Composition,
    root_indices: BTreeMap<RootAddr, usize>,
}

impl Config {
    /// Builds the configuration in which each root of `composition` is a module.
    pub fn combine(composition: Composition) -> Self {
        let mut nodes = vec![create_node(ModuleId::ROOT, ModulePath::root(), Arc::default())];
        let mut top = Module { dir: ".".into(), ..Module::default() };
        let mut attach = |nodes: &mut Vec<ModuleNode>, addr: &RootAddr, index: usize, arguments| {
            let call = Arc::new(create_call(addr, arguments));
            top.calls.insert(call.name.clone(), call.clone());
            nodes[0].children.insert(call.name.clone(), ModuleId(index as u32));
            (nodes[index].parent, nodes[index].call) = (Some(ModuleId::ROOT), Some(call));
        };
        for (addr, outputs) in &composition.stored_outputs {
            let (index, module) = (nodes.len(), create_output_module(addr, outputs));
            nodes.push(create_node(ModuleId(index as u32), addr.to_module_path(), module.into()));
            attach(&mut nodes, addr, index, BTreeMap::new());
        }
        for root in &composition.roots {
            let offset = nodes.len();
            let shift = |id: ModuleId| ModuleId(id.0 + offset as u32);
            nodes.extend(root.config.modules().iter().map(|node| ModuleNode {
                id: shift(node.id),
                parent: node.parent.map(shift),
                path: node.path.with_root(&root.addr),
                children:
                    node.children.iter().map(|(name, id)| (name.clone(), shift(*id))).collect(),
                ..node.clone()
            }));
            attach(&mut nodes, &root.addr, offset, root.inputs.clone());
        }
        nodes[0].module = Arc::new(top);
        let root_indices =
            composition.roots.iter().map(|root| root.addr.clone()).zip(0..).collect();
        Self {
            nodes,
            allows_ephemeral_root_outputs: false,
            composition: Some(Arc::new(IndexedComposition { composition, root_indices })),
        }
    }

    /// Returns `None` unless this is the result of [`Config::combine`].
    pub fn get_composition(&self) -> Option<&Composition> {
        self.composition.as_ref().map(|indexed| &indexed.composition)
    }

    /// Returns the selected root `addr`.
    pub fn find_root(&self, addr: &RootAddr) -> Option<&Root> {
        let indexed = self.composition.as_ref()?;
        Some(&indexed.composition.roots[*indexed.root_indices.get(addr)?])
    }

    /// Returns the selected root that contains `addr`.
    pub fn find_enclosing_root(&self, addr: &impl Rooted) -> Option<&Root> {
        self.find_root(&addr.get_root_addr()?)
    }

    /// Returns the module of `addr`, which can be an unselected root.
    pub fn find_root_node(&self, addr: &RootAddr) -> Option<&ModuleNode> {
        Some(&self[*self.root().children.get(addr.as_step_name())?])
    }

    /// Iterates over the modules that have a state: the root module, or each selected root.
    pub fn iter_root_modules(&self) -> impl Iterator<Item = &ModuleNode> {
        let roots = self.get_composition().into_iter().flat_map(|composition| &composition.roots);
        let single = self.composition.is_none().then(|| self.root());
        single.into_iter().chain(roots.filter_map(|root| self.find_root_node(&root.addr)))
    }

    /// Returns the variables whose values a run supplies, by their names in a plan.
    pub fn list_run_variables(&self) -> Vec<(String, &Arc<Variable>)> {
        let mut variables = Vec::new();
        for root in self.iter_root_modules() {
            let is_input =
                |name| root.call.as_ref().is_some_and(|call| call.arguments.contains_key(name));
            for (name, variable) in
                root.module.variables.iter().filter(|(name, _)| !is_input(*name))
            {
                let qualified = root.path.get_root_addr().map(|addr| addr.qualify_name(name));
                variables.push((qualified.unwrap_or_else(|| name.to_string()), variable));
            }
        }
        variables
    }

    /// Returns the names of the `plumb.hcl` files that apply, relative to the run's directory.
    pub fn list_project_files(&self) -> Vec<String> {
        let sources = self.iter_root_modules().flat_map(|root| &root.module.project.sources);
        let mut seen = rustc_hash::FxHashSet::default();
        sources
            .map(|source| source.name())
            .filter(|name| seen.insert(*name))
            .map(Into::into)
            .collect()
    }

    /// Whether [`Config::iter_root_modules`] yields `id`.
    pub fn is_root_module(&self, id: ModuleId) -> bool {
        match self.composition {
            None => id == ModuleId::ROOT,
            Some(_) => {
                self[id].path.names().len() == 1
                    && self.find_enclosing_root(&self[id].path).is_some()
            }
        }
    }

    /// Returns the root module that is or contains `id`.
    pub fn get_root_module(&self, id: ModuleId) -> &ModuleNode {
        let addr = self[id].path.get_root_addr();
        addr.and_then(|addr| self.find_root_node(&addr)).unwrap_or(self.root())
    }
}

fn create_node(id: ModuleId, path: ModulePath, module: Arc<Module>) -> ModuleNode {
    let (parent, call, children, source, constraints) = Default::default();
    ModuleNode { id, parent, path, module, call, children, source, constraints }
}

fn create_call(addr: &RootAddr, arguments: BTreeMap<Name, Attribute>) -> ModuleCall {
    let span = Span::of_text(addr.to_string(), "");
    ModuleCall {
        name: addr.as_step_name().clone(),
        source: Expr::literal(Value::NULL, span.clone()),
        version: None,
        repetition: Repetition::Single,
        depends_on: Vec::new(),
        providers: Vec::new(),
        arguments,
        span,
    }
}

/// Returns a module that has only `outputs`, as constants.
fn create_output_module(addr: &RootAddr, outputs: &BTreeMap<String, StoredOutput>) -> Module {
    let span = Span::of_text(format!("<the stored outputs of {addr}>"), "");
    let outputs = outputs.iter().map(|(name, stored)| {
        let output = Output {
            name: name.as_str().into(),
            expr: Expr::literal(stored.value.clone(), span.clone()),
            description: None,
            ty: None,
            sensitive: stored.is_sensitive,
            ephemeral: false,
            deprecated: None,
            depends_on: Vec::new(),
            preconditions: Vec::new(),
            span: span.clone(),
        };
        (output.name.clone(), Arc::new(output))
    });
    Module { outputs: outputs.collect(), ..Module::default() }
}
