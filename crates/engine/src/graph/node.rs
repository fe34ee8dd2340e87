//! The nodes of the configuration graph.

use std::sync::Arc;

use plumb_config::addr::{Mode, ResourceName};
use plumb_config::{Check, Import, Local, ModuleCall, ModuleId, Output, Variable};
use plumb_syntax::{Expr, Name, Span};
use rustc_hash::FxHashMap;

use super::block::{Block, ProviderBlock};
use super::dependencies::Dependencies;
use super::named_nodes::NamedNodes;
use crate::ids::NodeId;

pub(crate) struct Node {
    pub id: NodeId,
    pub module: ModuleId,
    pub index_in_module: u32,
    pub kind: NodeKind,
    pub dependencies: Dependencies,
}

pub(crate) enum NodeKind {
    /// An input variable, with the module call's argument if there is one.
    Input(Arc<Variable>, Option<Expr>),
    /// The validation rules of an `Input`. Readers depend on this node; other rules do not.
    Validation(Arc<Variable>, NodeId),
    Local(Arc<Local>),
    Output(Arc<Output>),
    Provider(Box<ProviderBlock>),
    /// Refreshes the objects of a `Provider` before their blocks are planned.
    Prefetch(NodeId),
    /// A resource, data source, ephemeral resource or action.
    Block(Box<Block>),
    /// The action triggers of a `Block`.
    Triggers(NodeId),
    /// Determines the instances of a module call.
    Expand(Arc<ModuleCall>, ModuleId),
    /// Waits for one output of every instance of a module call.
    Gather(ModuleId),
    /// Waits for all nodes of every instance of a module call.
    Close(ModuleId),
    Check(Arc<Check>),
    Import(Arc<Import>),
    /// Waits for one module's `Import` nodes that target one `Block`, so that each instance of
    /// the target needs a single edge.
    ImportGroup(NodeId),
}

impl Node {
    pub fn as_block(&self) -> Option<&Block> {
        match &self.kind {
            NodeKind::Block(block) => Some(block),
            _ => None,
        }
    }

    /// A provider is configured once in a run, and an ephemeral resource is opened once.
    pub fn is_evaluated_once(&self) -> bool {
        matches!(self.kind, NodeKind::Provider(_))
            || self.as_block().is_some_and(|block| block.mode() == Mode::Ephemeral)
    }

    pub fn get_span(&self) -> Option<&Span> {
        match &self.kind {
            NodeKind::Input(variable, _) | NodeKind::Validation(variable, _) => {
                Some(&variable.span)
            }
            NodeKind::Local(local) => Some(&local.span),
            NodeKind::Output(output) => Some(&output.span),
            NodeKind::Provider(provider) => provider.decl.as_ref().map(|decl| &decl.span),
            NodeKind::Block(block) => Some(&block.decl.span),
            NodeKind::Expand(call, _) => Some(&call.span),
            NodeKind::Check(check) => Some(&check.span),
            NodeKind::Import(import) => Some(&import.span),
            NodeKind::Prefetch(_)
            | NodeKind::Triggers(_)
            | NodeKind::Gather(_)
            | NodeKind::Close(_)
            | NodeKind::ImportGroup(_) => None,
        }
    }
}

/// The nodes of one module, indexed by the names that expressions use.
#[derive(Default)]
pub(crate) struct ModuleNodes {
    pub nodes: Vec<NodeId>,
    pub inputs: NamedNodes,
    pub validations: NamedNodes,
    pub locals: NamedNodes,
    pub outputs: NamedNodes,
    pub blocks: FxHashMap<ResourceName, NodeId>,
    pub calls: FxHashMap<Name, ModuleId>,
    /// The parent module's `Expand` node for this module; `None` for the root.
    pub expand: Option<NodeId>,
    /// The parent module's `Close` node for this module; `None` for the root.
    pub close: Option<NodeId>,
    /// The parent module's `Gather` node for each referenced output.
    pub gathers: FxHashMap<Name, NodeId>,
}
