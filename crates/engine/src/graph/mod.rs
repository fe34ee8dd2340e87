//! The static graph of a configuration, with one node for each block regardless of its instances.

mod block;
mod build;
mod closure;
mod config_graph;
mod declare;
mod dependencies;
mod groups;
mod link;
mod named_nodes;
mod node;
mod outline;
mod references;
mod root_admission;
mod root_links;
mod rules;
mod schemas;
mod selection;
mod self_references;
mod targets;

pub(crate) use self::block::{Block, ProviderBlock, ProvisionerBlock};
pub(crate) use self::build::build_graph;
pub(crate) use self::config_graph::{ConfigGraph, get_import_target, qualify_name};
pub(crate) use self::groups::{InstanceGroup, merge_dependencies};
pub(crate) use self::node::{Node, NodeKind};
pub use self::outline::Outline;
pub(crate) use self::references::NodeReferences;
pub(crate) use self::root_admission::{get_process_limit, list_admission_edges};
pub(crate) use self::root_links::{
    create_dependency_record, find_linked_outputs, get_linked_roots, get_selected_output,
    is_remote_state, list_root_outputs,
};
pub(crate) use self::selection::Selection;
pub(crate) use self::self_references::check_self_references;
