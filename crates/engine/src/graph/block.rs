//! Blocks whose bodies have been checked against their schemas.

use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{ConfigResource, InstanceKey, Mode, ProviderConfigAddr};
use plumb_config::{ModuleNode, Provider, ProviderBinding, Reference, Referent, Resource, When};
use plumb_lang::Scope;
use plumb_provider::schema::ResourceSchema;
use plumb_provisioner::{Provisioner, Provisioners, get_connection_schema};
use plumb_syntax::{Body, Diagnostic, Diagnostics, Expr, Name, Span, Traversal};
use plumb_value::Value;

use super::schemas::Schemas;
use crate::decode::Template;
use crate::ids::NodeId;
use crate::ignore::IgnoreChanges;

/// A resource, data source, ephemeral resource or action.
pub(crate) struct Block {
    pub decl: Arc<Resource>,
    pub addr: ConfigResource,
    pub binding: ProviderBinding,
    pub provider: NodeId,
    pub schema: Arc<ResourceSchema>,
    pub template: Template,
    pub ignore: Option<IgnoreChanges>,
    pub provisioners: Rc<[ProvisionerBlock]>,
}

impl Block {
    pub(super) fn new(
        module: &ModuleNode,
        decl: &Arc<Resource>,
        (binding, provider): (ProviderBinding, NodeId),
        schemas: &Schemas,
        provisioners: &dyn Provisioners,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Diagnostics> {
        let schema = schemas
            .for_module(&binding.config)
            .get_resource_schema(&binding.config.provider, &decl.name)
            .map_err(|error| error.at(&decl.type_span))?;
        let mut errors = Diagnostics::new();
        let template = errors.check(Template::new(&decl.body, &schema.block));
        let ignore = decl.lifecycle.ignore_changes.as_ref();
        let ignore = ignore.map(|expr| IgnoreChanges::parse(expr, &schema.block, diagnostics));
        let provisioners = ProvisionerBlock::decode_all(
            &decl.provisioners,
            decl.connection.as_ref(),
            provisioners,
        );
        let provisioners = errors.check(provisioners).unwrap_or_default();
        let Some(template) = template.filter(|_| !errors.has_errors()) else { return Err(errors) };
        Ok(Self {
            decl: decl.clone(),
            addr: ConfigResource { module: module.path.clone(), name: decl.name.clone() },
            binding,
            provider,
            schema: schema.clone(),
            template,
            ignore,
            provisioners: provisioners.into(),
        })
    }

    pub fn mode(&self) -> Mode {
        self.addr.name.mode
    }

    /// Whether the state stores its instances: true for resources and data sources.
    pub fn is_stored(&self) -> bool {
        matches!(self.mode(), Mode::Managed | Mode::Data)
    }

    /// Iterates over the traversals in its provisioners and `connection` blocks.
    pub fn iter_provisioner_traversals(&self) -> impl Iterator<Item = &Traversal> {
        let connections = self.decl.provisioners.iter().map(|decl| &decl.connection);
        let connections = connections.chain([&self.decl.connection]).flatten();
        let arguments = self.provisioners.iter().flat_map(|block| block.template.traversals());
        arguments.chain(connections.flat_map(Body::expressions).flat_map(Expr::traversals))
    }

    /// Returns the constant keys by which its provisioners refer to instances of this block.
    pub fn find_own_instance_references(&self) -> Vec<InstanceKey> {
        let own = Referent::Resource(self.addr.name.clone());
        self.iter_provisioner_traversals()
            .filter_map(|traversal| Reference::parse(traversal).ok())
            .filter(|reference| reference.subject == own)
            .map(|reference| reference.key())
            .collect()
    }

    pub fn has_conditions(&self) -> bool {
        !self.decl.lifecycle.preconditions.is_empty()
            || !self.decl.lifecycle.postconditions.is_empty()
    }
}

pub(crate) struct ProvisionerBlock {
    pub type_name: Name,
    pub provisioner: Arc<dyn Provisioner>,
    pub template: Template,
    /// The resource's `connection` block, overridden by the provisioner's.
    pub connection: Option<Template>,
    pub when: When,
    pub continue_on_failure: bool,
    pub span: Span,
}

impl ProvisionerBlock {
    pub fn decode_all(
        decls: &[plumb_config::Provisioner],
        shared_connection: Option<&Body>,
        provisioners: &dyn Provisioners,
    ) -> Result<Vec<Self>, Diagnostics> {
        let mut errors = Diagnostics::new();
        let decode = |decl| errors.check(Self::decode(decl, shared_connection, provisioners));
        let blocks = decls.iter().filter_map(decode).collect();
        errors.into_result(blocks)
    }

    /// Evaluates the arguments, and the connection of a remote provisioner.
    pub fn evaluate_arguments(
        &self,
        scope: &dyn Scope,
    ) -> Result<(Value, Option<Value>), Diagnostics> {
        let evaluator = plumb_lang::Evaluator::new(scope);
        let connection = self.connection.as_ref().filter(|_| self.provisioner.is_remote());
        let config = self.template.evaluate(&evaluator)?;
        Ok((config, connection.map(|template| template.evaluate(&evaluator)).transpose()?))
    }

    fn decode(
        decl: &plumb_config::Provisioner,
        shared_connection: Option<&Body>,
        provisioners: &dyn Provisioners,
    ) -> Result<Self, Diagnostics> {
        let Some(provisioner) = provisioners.find(&decl.kind) else {
            let detail = format!("plumb does not implement the provisioner {:?}.", decl.kind);
            let summary = "Missing required provisioner plugin";
            return Err(Diagnostic::error(summary, detail).at(&decl.span).into());
        };
        let connection = match (shared_connection, &decl.connection) {
            (Some(shared), Some(own)) => Some(shared.overridden_by(own)),
            (shared, own) => shared.or(own.as_ref()).cloned(),
        };
        Ok(Self {
            connection: connection
                .map(|body| Template::new(&body, get_connection_schema()))
                .transpose()?,
            type_name: decl.kind.clone(),
            template: Template::new(&decl.body, provisioner.get_schema())?,
            provisioner,
            when: decl.when,
            continue_on_failure: decl.continue_on_failure,
            span: decl.span.clone(),
        })
    }
}

pub(crate) struct ProviderBlock {
    pub addr: ProviderConfigAddr,
    /// `None` for an implied, empty configuration.
    pub decl: Option<Arc<Provider>>,
    /// A missing required argument in an empty configuration is an error only once it is used.
    pub template: Result<Template, Diagnostics>,
}

impl ProviderBlock {
    pub(super) fn new(
        addr: ProviderConfigAddr,
        decl: Option<Arc<Provider>>,
        schemas: &Schemas,
    ) -> Self {
        let empty = || Body::empty(Span::of_text(format!("<{addr}, which has no block>"), ""));
        let body = decl.as_ref().map_or_else(empty, |decl| decl.body.clone());
        let schema = schemas
            .for_module(&addr)
            .get_provider_schema(&addr.provider)
            .map_err(Diagnostics::from);
        let template = schema.and_then(|schema| Template::new(&body, &schema.config));
        Self { template, addr, decl }
    }

    pub fn is_empty(&self) -> bool {
        self.decl.as_ref().is_none_or(|decl| decl.body.is_empty())
    }

    pub fn get_local_name(&self) -> String {
        let name = self.decl.as_ref().map_or(self.addr.provider.name(), |decl| &decl.name);
        let alias = self.addr.alias.as_ref().map(|alias| format!(".{alias}")).unwrap_or_default();
        format!("provider.{name}{alias}")
    }
}
