//! Creates, updates or reads one instance.

use std::sync::Arc;

use plumb_config::When;
use plumb_provider::contract::check_compatible;
use plumb_provider::{Applied, ApplyRequest};
use plumb_state::{DeposedKey, Edit, Object, ObjectMetadata};
use plumb_value::Value;

use super::context::ApplyContext;
use super::operation::{record_operation_start, report_operation_end, split_apply_reply};
use super::provision::{acquire_provisioner_slot, run_provisioners};
use crate::compare::are_equal;
use crate::evaluation::BlockInstance;
use crate::event::{Operation, Subject};
use crate::graph::merge_dependencies;
use crate::ignore::Ignored;
use crate::object::{encode_object, get_display_id, mark_like_config};
use crate::plan::{Action, Change, DeferReason};
use crate::providers::{Proposal, ResourceInstanceClient, propose_planned_change};
use crate::stop::Stop;

const INCONSISTENT_PLAN: &str = "inconsistent final plan";
const INCONSISTENT_RESULT: &str = "inconsistent result after apply";

/// An instance whose arguments have their final values.
pub(super) struct PreparedInstance<'a> {
    context: &'a ApplyContext<'a>,
    pub instance: BlockInstance<'a>,
    pub client: ResourceInstanceClient<'a>,
    pub config: Value,
}

impl<'a> PreparedInstance<'a> {
    /// `config` is the result of an earlier preparation, which is not evaluated again.
    pub async fn prepare(
        context: &'a ApplyContext<'a>,
        change: &Change,
        config: Option<Value>,
    ) -> Result<Self, Stop> {
        let (walk, instance) = (context.walk, context.find_instance(&change.addr)?);
        if let Some(config) = config {
            let client = walk.providers.connect_block(walk.evaluator, &instance).await?;
            return Ok(Self { context, instance, client, config });
        }
        walk.evaluator.check_preconditions(&instance)?;
        let (config, block) = (walk.evaluator.evaluate_config(&instance)?, instance.block);
        if !config.is_wholly_known() {
            let detail = format!(
                "The configuration of {} reads an object that does not exist. Was it omitted by -target or -exclude?",
                change.addr
            );
            return Err(Stop::at(&block.decl.span, "Configuration contains unknown value", detail));
        }
        let client = walk.providers.connect_block(walk.evaluator, &instance).await?;
        if change.has_unknown_config
            || change.action == Action::Read
            || block.schema.block.has_write_only()
        {
            client.validate_config(&config.unmark_deep()).await?;
        }
        Ok(Self { context, instance, client, config })
    }

    /// Returns the current object of the instance, and its description for the provider.
    pub fn get_prior_object(
        &self,
        change: &Change,
    ) -> Result<(Arc<Object>, plumb_provider::Object), Stop> {
        let object = self.context.writer.state.borrow().current(&change.addr).cloned();
        let object = object.ok_or(Stop::Internal("an updated instance has an object"))?;
        let (value, private, identity) =
            (change.before.unmark_deep(), object.private.clone(), change.before_identity.clone());
        Ok((object, plumb_provider::Object { value, private, identity }))
    }

    /// Returns `None` if the data source of a `check` block cannot be read.
    pub async fn read_data_source(&self, change: &Change) -> Result<Option<Value>, Stop> {
        let result = self.client.read_data_source(&self.config).await;
        let result = match self.instance.block.decl.check {
            Some(_) => self.context.walk.diagnostics.downgrade_to_warnings(result)?,
            None => Some(result?),
        };
        let Some((value, mut object)) = result else { return Ok(None) };
        object.metadata.inputs = Some(self.context.plan.interim_inputs.clone());
        self.context.writer.record_edits(vec![create_put(change, object)])?;
        Ok(Some(value))
    }

    /// Creates or updates the object. `deposed_key` is for the old object of a replacement that
    /// creates first. Returns `Stop::Deferred` if an update turns out to require a replacement.
    pub async fn write_object(
        &self,
        change: &Change,
        deposed_key: Option<DeposedKey>,
    ) -> Result<Value, Stop> {
        let (context, is_creation) = (self.context, change.action.creates());
        let prior = match is_creation {
            true => self.client.create_null_object(Vec::new()),
            false => self.get_prior_object(change)?.1,
        };
        if change.action == Action::NoOp {
            return self.store_object(change, &prior, false, Vec::new());
        }
        let provisioners = if is_creation { &self.instance.block.provisioners[..] } else { &[] };
        let _provisioner_permit =
            acquire_provisioner_slot(context, provisioners, When::Create).await;
        let permit = self.client.acquire_slot().await?;
        let proposal = self.plan_again(change, &prior).await?;
        let is_unchanged = proposal.get_action(&prior.value) == Action::NoOp;
        if is_unchanged && !are_equal(&change.before, &change.after) {
            return self.store_object(change, &prior, false, Vec::new());
        }

        let (addr, operation) =
            (change.object_addr(), if is_creation { Operation::Create } else { Operation::Update });
        let subject = Subject {
            addr: &change.addr,
            deposed: None,
            id: get_display_id(&change.before).filter(|_| !is_creation),
        };
        let trigger_edits = match is_creation {
            true => Vec::new(),
            false => {
                context.triggers.record_in_flight_triggers(&context.writer.state.borrow(), change)
            }
        };
        let start_time = record_operation_start(
            context,
            &self.client,
            (&addr, subject),
            operation,
            trigger_edits,
        )
        .await?;
        // A change of sensitivity alone needs no provider call.
        let result = match is_unchanged {
            true => self.store_object(change, &prior, false, vec![Edit::End { addr }]),
            false => self.call_provider(change, (&prior.value, &proposal), deposed_key).await,
        };
        drop(permit);
        let subject = Subject { id: result.as_ref().map_or(subject.id, get_display_id), ..subject };
        report_operation_end(context, (subject, operation), start_time, result.is_ok());
        let value = result?;
        context
            .writer
            .count_action(&change.addr, if is_creation { Action::Create } else { Action::Update });
        if change.action.forgets() {
            context.writer.count_action(&change.addr, Action::Forget);
        }
        Ok(value)
    }

    /// Plans with the final values, and rejects a result that contradicts `change`.
    async fn plan_again(
        &self,
        change: &Change,
        prior: &plumb_provider::Object,
    ) -> Result<Proposal, Stop> {
        let ignored = match prior.value.is_null() {
            true => Ignored::default(),
            false => self.context.walk.evaluator.evaluate_ignore_changes(&self.instance)?,
        };
        let proposal = propose_planned_change(
            &self.client,
            prior,
            &self.config.unmark_deep(),
            &ignored,
            &change.private,
        )
        .await?;
        if let Some(path) = proposal.replace_paths.first() {
            if change.has_unknown_config {
                return Err(Stop::Deferred(DeferReason::ResourceConfigUnknown));
            }
            let detail =
                format!("The plan showed an update, but {path} now requires a replacement.");
            return Err(self.client.build_provider_error(INCONSISTENT_PLAN, detail));
        }
        let planned = self.mark_sensitive(change, &proposal.planned.value);
        let violations = check_compatible(&self.client.schema.block, &change.after, &planned);
        self.client.check_contract(INCONSISTENT_PLAN, &violations, false)?;
        Ok(proposal)
    }

    async fn call_provider(
        &self,
        change: &Change,
        (prior, proposal): (&Value, &Proposal),
        deposed_key: Option<DeposedKey>,
    ) -> Result<Value, Stop> {
        let (client, block, addr) = (&self.client, self.instance.block, change.object_addr());
        let Proposal { planned, config, .. } = proposal;
        let request = ApplyRequest {
            type_name: client.type_name(),
            prior,
            planned,
            config,
            meta: client.meta.as_ref(),
        };
        let operation = if prior.is_null() { Operation::Create } else { Operation::Update };
        let reply = client.measure_call(operation, client.provider.apply(request)).await;
        let (Applied { object: mut remote, legacy_type_system }, mut status) =
            split_apply_reply(client, reply)?;
        if remote.value.is_null() {
            self.context.writer.record_edits(vec![Edit::End { addr }])?;
            status?;
            return Err(client
                .build_provider_error(INCONSISTENT_RESULT, "It reported success, and no object."));
        }
        if status.is_ok() && !remote.value.is_wholly_known() {
            let detail = "The object still has unknown values, which were stored as null.";
            status = Err(client.build_provider_error("invalid result object after apply", detail));
        }
        remote.value = block.schema.block.without_write_only(&remote.value.unknown_as_null());
        if status.is_ok() {
            let [planned, actual] =
                [&planned.value, &remote.value].map(|value| self.mark_sensitive(change, value));
            let violations = check_compatible(&block.schema.block, &planned, &actual);
            status = client.check_contract(INCONSISTENT_RESULT, &violations, legacy_type_system);
        }

        // A new object is tainted until its provisioners have run, in case the apply is killed.
        let has_provisioners =
            block.provisioners.iter().any(|provisioner| provisioner.when == When::Create);
        let must_provision = prior.is_null() && status.is_ok() && has_provisioners;
        let mut edits = Vec::from_iter((!must_provision).then(|| Edit::End { addr: addr.clone() }));
        edits.extend(deposed_key.map(|key| Edit::Depose { addr: addr.instance.clone(), key }));
        let stored = match status.is_ok() || prior.is_null() {
            true => self.store_object(change, &remote, must_provision || status.is_err(), edits),
            false => self.store_partial_update(change, &remote, edits),
        };
        if let Err(error) = status {
            self.context.walk.diagnostics.report_result(stored);
            return Err(error);
        }
        let value = stored?;
        if must_provision {
            let scope =
                self.context.walk.evaluator.create_instance_scope(&self.instance).with_self(&value);
            let result = Box::pin(run_provisioners(
                self.context,
                &scope,
                &block.provisioners,
                When::Create,
                &addr.instance,
            ))
            .await;
            self.store_object(change, &remote, result.is_err(), vec![Edit::End { addr }])?;
            result?;
        }
        Ok(value)
    }

    /// Journals `edits`, the object, and the replacements that its change triggers.
    fn store_object(
        &self,
        change: &Change,
        remote: &plumb_provider::Object,
        tainted: bool,
        edits: Vec<Edit>,
    ) -> Result<Value, Stop> {
        let old = self
            .context
            .writer
            .state
            .borrow()
            .current(&change.addr)
            .filter(|_| !change.action.creates())
            .cloned();
        let mut base = Object {
            tainted,
            provider_key: self.client.provider_instance.get_stored_key(),
            metadata: ObjectMetadata {
                prevent_destroy: change.protected,
                inputs: Some(self.context.plan.interim_inputs.clone()),
                ..ObjectMetadata::default()
            },
            extra: old.map(|old| old.extra.clone()).unwrap_or_default(),
            ..Object::default()
        };
        self.context.walk.record_block_settings(&self.instance, &mut base);
        self.record_object(
            change,
            (self.mark_sensitive(change, &remote.value), remote),
            base,
            edits,
            true,
        )
    }

    /// After a failed update, the object can use both its old and its new dependencies.
    fn store_partial_update(
        &self,
        change: &Change,
        remote: &plumb_provider::Object,
        edits: Vec<Edit>,
    ) -> Result<Value, Stop> {
        let mut base = Arc::unwrap_or_clone(self.get_prior_object(change)?.0);
        let configured =
            self.context.walk.graph.get_transitive_dependencies(self.instance.node.node.id);
        base.dependencies = merge_dependencies(&base.dependencies, configured);
        let value =
            self.mark_sensitive(change, &remote.value).mark_sensitive_paths(&base.sensitive_paths);
        let has_changed = !are_equal(&value, &change.before);
        self.record_object(change, (value, remote), base, edits, has_changed)
    }

    fn record_object(
        &self,
        change: &Change,
        (value, remote): (Value, &plumb_provider::Object),
        base: Object,
        mut edits: Vec<Edit>,
        fires_triggers: bool,
    ) -> Result<Value, Stop> {
        let ApplyContext { walk, writer, triggers, .. } = self.context;
        walk.sensitive_strings.observe(&value);
        edits.push(create_put(change, encode_object(&value, remote, self.client.schema, base)?));
        if fires_triggers {
            edits.extend(triggers.record_pending_replacements(
                &writer.state.borrow(),
                change,
                Some(&value),
            ));
        }
        writer.record_edits(edits)?;
        Ok(value)
    }

    fn mark_sensitive(&self, change: &Change, value: &Value) -> Value {
        mark_like_config(value, &self.config, &self.client.schema.block)
            .mark_sensitive_paths(&change.after.sensitive_paths())
    }
}

fn create_put(change: &Change, object: Object) -> Edit {
    Edit::Put {
        addr: change.object_addr(),
        provider: change.provider.clone(),
        object: Arc::new(object),
    }
}
