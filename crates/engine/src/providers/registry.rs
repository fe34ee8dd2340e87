//! The provider instances of one plan or apply, and clients for them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use plumb_config::addr::{InstanceAddr, InstanceKey, ProviderAddr};
use plumb_config::{ModuleNode, ProviderKey, Repetition};
use plumb_provider::Lease;
use plumb_syntax::{Diagnostic, Diagnostics};
use plumb_value::{Type, Value};
use rustc_hash::FxHashMap;

use super::budget::ProcessBudget;
use super::client::ResourceInstanceClient;
use super::context::ProviderContext;
use super::instance::ProviderInstance;
use super::leases::{LeaseManager, OpenResource};
use super::origin::DiagnosticOrigin;
use crate::decode::Template;
use crate::evaluation::{BlockInstance, EvaluationScope, Evaluator, NodeInstance, Phase};
use crate::graph::{Block, ProviderBlock, get_process_limit};
use crate::ids::NodeId;
use crate::options::Mode;
use crate::plan::DeferReason;
use crate::stop::Stop;

type InstancesByKey = BTreeMap<InstanceKey, Rc<ProviderInstance>>;

pub(crate) struct ProviderRegistry<'a> {
    pub context: ProviderContext<'a>,
    /// For each provider node, its instances or the reason why its evaluation stopped.
    instances: RefCell<FxHashMap<NodeId, Result<InstancesByKey, Stop>>>,
    leases: LeaseManager,
    budget: ProcessBudget,
}

impl<'a> ProviderRegistry<'a> {
    pub fn new(context: ProviderContext<'a>) -> Self {
        Self {
            context,
            instances: RefCell::default(),
            leases: LeaseManager::default(),
            budget: ProcessBudget::new(get_process_limit(context.graph)),
        }
    }

    /// Awaits `work` while renewing ephemeral resources and forwarding a cancellation to the
    /// providers. Then closes the ephemeral resources and releases the processes.
    pub async fn supervise<T>(&self, work: impl Future<Output = T>) -> T {
        let forward_cancellation = async {
            self.context.run.cancel.cancelled().await;
            self.context.processes.stop_all().await;
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            never = forward_cancellation => never,
            never = self.leases.renew_leases(&self.context) => match never {},
        };
        self.leases.close_all(&self.context).await;
        self.list_instances().iter().for_each(|instance| instance.end_walk(&self.context));
        result
    }

    pub fn add_lease(&self, client: &ResourceInstanceClient, lease: Lease) {
        let (addr, provider) = (client.addr.clone(), client.provider.clone());
        self.budget.exempt_instance(&client.provider_instance);
        self.leases.add_resource(OpenResource { addr, provider, lease });
    }

    /// Evaluates a provider block and registers its instances.
    pub fn register_instances(
        &self,
        evaluator: &Evaluator,
        node: &NodeInstance,
        block: &ProviderBlock,
    ) -> Result<(), Stop> {
        let for_each = block.decl.as_ref().and_then(|decl| decl.for_each.clone());
        let expansion =
            evaluator.expand(node, &for_each.map_or(Repetition::Single, Repetition::ForEach))?;
        let is_normal_plan = evaluator.context.phase == Phase::Plan
            && evaluator.context.options.mode == Mode::Normal;
        let mut instances = InstancesByKey::new();
        for (key, repetition) in &expansion.instances {
            let scope = EvaluationScope { repetition, ..evaluator.create_node_scope(node) };
            let config = match &block.template {
                Ok(template) => {
                    let config = template.evaluate(&plumb_lang::Evaluator::new(&scope))?;
                    self.context.sensitive_strings.observe(&config);
                    if let Some(tracker) = evaluator.context.provenance {
                        tracker.record_provider_config(node.node.id, &config);
                    }
                    Ok(config.unmark_deep())
                }
                Err(errors) => Err(errors.clone()),
            };
            let instance = ProviderInstance {
                node: node.node.id,
                addr: block.addr.clone(),
                key: key.clone(),
                awaits_values: is_normal_plan
                    && config.as_ref().is_ok_and(|config| !config.is_wholly_known()),
                slots: self.context.limiter.create_slots(
                    self.context.run,
                    &block.addr,
                    config.as_ref().unwrap_or(&Value::NULL),
                ),
                config,
                process: RefCell::default(),
                needs_restart: Default::default(),
            };
            instances.insert(key.clone(), Rc::new(instance));
        }
        self.instances.borrow_mut().insert(node.node.id, Ok(instances));
        Ok(())
    }

    /// Replaces the outdated processes that deferred a change, and returns whether there were any.
    /// No call may be in flight, because providers hold their locks in process.
    pub fn restart_outdated_processes(&self) -> bool {
        let instances = self.list_instances().into_iter();
        instances.filter(|instance| instance.restart_if_requested(self.context.processes)).count()
            > 0
    }

    /// Returns the registered instances in the order of their nodes.
    fn list_instances(&self) -> Vec<Rc<ProviderInstance>> {
        let instances = self.instances.borrow();
        let mut instances =
            Vec::from_iter(instances.values().flatten().flat_map(BTreeMap::values).cloned());
        instances.sort_by_key(|instance| instance.node.index());
        instances
    }

    /// Makes `get_instance` return `stop` for the provider `node`, until it is registered.
    pub fn mark_unavailable(&self, node: NodeId, stop: Stop) {
        self.instances.borrow_mut().insert(node, Err(stop));
    }

    pub fn get_instance(
        &self,
        node: NodeId,
        key: &InstanceKey,
    ) -> Result<Rc<ProviderInstance>, Stop> {
        let instance = match self.instances.borrow().get(&node) {
            Some(Err(stop)) => return Err(stop.clone()),
            Some(Ok(instances)) => instances.get(key).cloned(),
            None => None,
        };
        instance.ok_or_else(|| {
            let name = self.context.graph.get_qualified_name(&self.context.graph[node]);
            let detail = format!(
                "There is no {name}{key}. A provider instance must stay for as long as the objects that it manages."
            );
            Diagnostic::error("Provider instance not present", detail).into()
        })
    }

    /// Returns how many operations the provider instance can run at once.
    pub fn get_call_limit(&self, node: NodeId, key: &InstanceKey) -> usize {
        let (instances, limiter) = (self.instances.borrow(), self.context.limiter);
        let instance = instances.get(&node).and_then(|instances| instances.as_ref().ok()?.get(key));
        instance.map_or(limiter.get_shared_limit(), |instance| limiter.get_limit(&instance.slots))
    }

    /// Returns a client for the provider instance that the configuration selects for `instance`.
    pub async fn connect_block<'s>(
        &'s self,
        evaluator: &Evaluator<'_>,
        instance: &BlockInstance<'s>,
    ) -> Result<ResourceInstanceClient<'s>, Stop> {
        let block = instance.block;
        let key = evaluate_provider_key(evaluator, instance)?;
        let provider = self.get_instance(block.provider, &key).map_err(|stop| match stop {
            Stop::Error(errors) => {
                Stop::Error(errors.into_iter().map(|error| error.at(&block.decl.span)).collect())
            }
            other => other,
        })?;
        self.connect(evaluator.context.phase, provider, &instance.addr, Some(block)).await
    }

    /// Returns a client for `addr` on `provider_instance`. `block` locates its diagnostics.
    pub async fn connect<'s>(
        &'s self,
        phase: Phase,
        provider_instance: Rc<ProviderInstance>,
        addr: &InstanceAddr,
        block: Option<&'s Block>,
    ) -> Result<ResourceInstanceClient<'s>, Stop> {
        let ProviderContext { run, graph, .. } = &self.context;
        let provider_addr = &provider_instance.addr.provider;
        let schema = graph
            .schemas
            .for_module(&provider_instance.addr)
            .get_resource_schema(provider_addr, addr.name())?;
        let meta = match graph.config.find_instance(addr.module()) {
            Some(module) => self.evaluate_provider_meta(module, provider_addr)?,
            None => None,
        };
        // An action is invoked while its trigger holds a client, so it must not wait for a process.
        if addr.mode() == plumb_config::addr::Mode::Action {
            self.budget.exempt_instance(&provider_instance);
        }
        self.budget.admit_instance(&provider_instance, self.context.processes).await;
        let provider = match run.providers.stand_in(&provider_instance.addr, addr) {
            Some(mock) => mock,
            None => provider_instance.connect(&self.context).await?,
        };
        Ok(ResourceInstanceClient {
            context: &self.context,
            provider_instance,
            provider,
            schema,
            addr: addr.clone(),
            meta,
            origin: block.map(DiagnosticOrigin::from_block).unwrap_or_default(),
            is_planning: phase == Phase::Plan,
            has_pending_dependency: false,
        })
    }

    fn evaluate_provider_meta(
        &self,
        ModuleNode { module, path, .. }: &ModuleNode,
        provider: &ProviderAddr,
    ) -> Result<Option<Value>, Diagnostics> {
        let mut blocks = module.settings.provider_meta.iter();
        let Some((_, block)) = blocks.find(|(name, _)| module.provider_addr(name) == *provider)
        else {
            return Ok(None);
        };
        let Some(schema) =
            &self.context.graph.schemas.for_module(path).get_provider_schema(provider)?.meta
        else {
            let detail = format!("The provider {} takes no provider_meta block.", provider.short());
            return Err(Diagnostic::error("Unsupported provider_meta", detail)
                .at(&block.span)
                .into());
        };
        let evaluator = plumb_lang::Evaluator::new(&plumb_lang::EmptyScope);
        Template::new(&block.body, schema)?.evaluate(&evaluator).map(Some)
    }
}

fn evaluate_provider_key(
    evaluator: &Evaluator,
    instance: &BlockInstance,
) -> Result<InstanceKey, Stop> {
    let scope = evaluator.create_instance_scope(instance);
    let key = match &instance.block.binding.key {
        None => return Ok(InstanceKey::None),
        Some(ProviderKey::Own(expr)) => {
            scope.evaluate_argument("provider key", expr, &Type::String)?
        }
        Some(ProviderKey::Call(module, expr)) => {
            let callee = instance.node.module.find_ancestor(*module);
            let callee =
                callee.ok_or(Stop::Internal("a provider key belongs to an enclosing call"))?;
            let (module, repetition) =
                (callee.parent.as_deref().unwrap_or(callee), callee.repetition.borrow());
            let caller_scope = EvaluationScope { module, repetition: &repetition, ..scope };
            caller_scope.evaluate_argument("provider key", expr, &Type::String)?
        }
    };
    if key.is_sensitive() || key.is_ephemeral() {
        let detail = "The key is stored, so it cannot come from a secret.";
        return Err(Stop::at(&instance.block.decl.span, "Invalid provider key", detail));
    }
    InstanceKey::from_value(&key).ok_or(Stop::Deferred(DeferReason::ProviderConfigUnknown))
}
