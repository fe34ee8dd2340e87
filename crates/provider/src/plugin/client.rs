//! The `Provider` trait, spoken to a plugin process.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_config::addr::ProviderAddr;
use plumb_value::{Path, Type, Value};
use prost::Message;

use super::codec::{lease, problems, reply};
use super::instance::Instance;
use super::validation::{ValidationCache, shares_provider_validation};
use super::wire::{self, DynamicValue, Method};
use crate::schema::{Kind, ProviderSchema, ResourceSchema};
use crate::{
    Applied, ApplyRequest, DataRequest, ImportKey, Imported, Lease, ListRequest, ListedObject,
    MoveRequest, Object, Opened, PlanRequest, Planned, Problem, Provider, ReadRequest, Reply,
    Stored, UpgradeRequest,
};

/// Only `plan` lets a provider defer. A deferral elsewhere would hide an error, such as a misspelled kind.
const CAPABILITIES: Option<wire::ClientCapabilities> = build_capabilities(false);

const fn build_capabilities(deferral_allowed: bool) -> Option<wire::ClientCapabilities> {
    Some(wire::ClientCapabilities {
        deferral_allowed,
        write_only_attributes_allowed: true,
        store_planned_private: true,
        computed_blocks_allowed: true,
    })
}

pub(super) struct Client {
    addr: ProviderAddr,
    schema: Arc<ProviderSchema>,
    instance: Instance,
    /// Of provider configurations, for all processes of the package.
    provider_validations: Arc<ValidationCache>,
    /// Of resources, data sources and the like. The instances of a block are often equal.
    block_validations: ValidationCache,
}

/// Runs one call. `?` inside it turns a problem into the reply.
async fn attempt<T>(call: impl Future<Output = Result<Reply<T>, Problem>>) -> Reply<T> {
    call.await.unwrap_or_else(Reply::failed)
}

/// The same, for a call that answers with problems only.
async fn check(call: impl Future<Output = Result<Vec<wire::Diagnostic>, Problem>>) -> Vec<Problem> {
    call.await.map_or_else(|problem| vec![problem], problems)
}

fn encode(value: &Value, ty: &Type) -> Result<Option<DynamicValue>, Problem> {
    DynamicValue::of(value, ty).map(Some).map_err(|error| {
        Problem::error("Value does not fit the provider's schema", error.to_string()).at(error.path)
    })
}

fn encode_identity(
    identity: Option<&Value>,
    schema: &ResourceSchema,
) -> Result<Option<wire::IdentityData>, Problem> {
    let (Some(identity), Some(schema)) = (identity, &schema.identity) else { return Ok(None) };
    Ok(Some(wire::IdentityData { data: encode(identity, schema.block.ty())? }))
}

impl From<UpgradeRequest<'_>> for wire::UpgradeRequest {
    fn from(request: UpgradeRequest<'_>) -> Self {
        let raw = Some(request.stored.into());
        Self { type_name: request.type_name.into(), version: request.version as i64, raw }
    }
}

impl Client {
    pub fn new(
        addr: ProviderAddr,
        schema: Arc<ProviderSchema>,
        instance: Instance,
        provider_validations: Arc<ValidationCache>,
    ) -> Self {
        Self { addr, schema, instance, provider_validations, block_validations: Default::default() }
    }

    fn invalid_answer(&self, reason: impl std::fmt::Display) -> Problem {
        let detail = format!("{} gave an answer that its schema rules out: {reason}.", self.addr);
        Problem::error("Invalid answer from provider", detail)
    }

    fn decode(&self, value: Option<DynamicValue>, ty: &Type) -> Result<Value, Problem> {
        value.unwrap_or_default().value(ty).map_err(|error| self.invalid_answer(error))
    }

    fn decode_identity(
        &self,
        identity: Option<wire::IdentityData>,
        schema: &ResourceSchema,
    ) -> Result<Option<Value>, Problem> {
        let (Some(identity), Some(schema)) = (identity, &schema.identity) else { return Ok(None) };
        Ok(Some(self.decode(identity.data, schema.block.ty())?).filter(|it| !it.is_null()))
    }

    fn decode_object(
        &self,
        schema: &ResourceSchema,
        state: Option<DynamicValue>,
        private: Vec<u8>,
        identity: Option<wire::IdentityData>,
    ) -> Result<Object, Problem> {
        let identity = self.decode_identity(identity, schema)?;
        Ok(Object { value: self.decode(state, schema.ty())?, private, identity })
    }

    fn encode_meta(&self, meta: Option<&Value>) -> Result<Option<DynamicValue>, Problem> {
        let Some(block) = &self.schema.meta else { return Ok(None) };
        encode(meta.unwrap_or(&Value::null(block.ty().clone())), block.ty())
    }

    fn config_request(
        &self,
        kind: Kind,
        type_name: &str,
        config: &Value,
    ) -> Result<wire::ConfigRequest, Problem> {
        let config = encode(config, self.schema.get(kind, type_name)?.ty())?;
        // The validation request of a list has another field with that number.
        let capabilities = CAPABILITIES.filter(|_| kind != Kind::List);
        Ok(wire::ConfigRequest { type_name: type_name.into(), config, capabilities })
    }

    async fn upgrade(&self, request: UpgradeRequest<'_>, schema: &ResourceSchema) -> Reply<Value> {
        attempt(async {
            let request = wire::UpgradeRequest::from(request);
            let answer: wire::UpgradeStateResponse =
                self.instance.call(Method::UpgradeState, &request).await?;
            Ok(reply(self.decode(answer.state, schema.ty()), answer.diagnostics, None))
        })
        .await
    }
}

#[async_trait]
impl Provider for Client {
    async fn validate_provider(&self, config: &Value) -> Vec<Problem> {
        let request = match encode(config, self.schema.config.ty()) {
            Ok(config) => wire::ValidateProviderRequest { config },
            Err(problem) => return vec![problem],
        };
        let validation = check(async {
            let response: wire::ValidateProviderResponse =
                self.instance.call(Method::ValidateProvider, &request).await?;
            Ok(response.diagnostics)
        });
        if !shares_provider_validation(&self.addr) {
            return validation.await;
        }
        self.provider_validations.get_or_validate(request.encode_to_vec(), validation).await
    }

    async fn validate(&self, kind: Kind, type_name: &str, config: &Value) -> Vec<Problem> {
        let method = match kind {
            Kind::Managed => Method::ValidateResource,
            Kind::Data => Method::ValidateData,
            Kind::Ephemeral => Method::ValidateEphemeral,
            Kind::Action => Method::ValidateAction,
            Kind::List => Method::ValidateList,
        };
        let request = match self.config_request(kind, type_name, config) {
            Ok(request) => request,
            Err(problem) => return vec![problem],
        };
        let validation = check(async {
            Ok(self.instance.call::<wire::Diagnostics>(method, &request).await?.diagnostics)
        });
        let mut key = Vec::with_capacity(1 + request.encoded_len());
        key.push(kind as u8);
        request.encode_raw(&mut key);
        self.block_validations.get_or_validate(key, validation).await
    }

    async fn configure(&self, config: &Value) -> Vec<Problem> {
        self.block_validations.clear();
        check(async {
            let request = wire::ConfigureRequest {
                terraform_version: plumb_config::LANGUAGE_VERSION.to_string(),
                config: encode(config, self.schema.config.ty())?,
                capabilities: CAPABILITIES,
            };
            Ok(self.instance.configure(request).await?.diagnostics)
        })
        .await
    }

    async fn verify_schema(&self, type_name: &str) -> Reply<()> {
        self.instance.launcher.verify_schema(type_name).await.into()
    }

    async fn upgrade_state(&self, request: UpgradeRequest<'_>) -> Reply<Value> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, request.type_name)?;
            let first = self.upgrade(request, schema).await;
            if first.has_errors() {
                Box::pin(self.instance.launcher.verify_schema(request.type_name)).await?;
            }
            // Providers on the newer framework no longer read the flat form.
            if let Stored::Flat(flat) = request.stored
                && first.has_errors()
                && let Ok(value) = crate::schema::decode_flat(flat, schema.ty())
                && let Ok(json) = plumb_value::json::encode(&value, schema.ty())
            {
                let request = UpgradeRequest { stored: Stored::Json(&json), ..request };
                return Ok(self.upgrade(request, schema).await);
            }
            Ok(first)
        })
        .await
    }

    async fn upgrade_identity(&self, request: UpgradeRequest<'_>) -> Reply<Value> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, request.type_name)?;
            let request = wire::UpgradeRequest::from(request);
            let answer: wire::UpgradeIdentityResponse =
                self.instance.call(Method::UpgradeIdentity, &request).await?;
            let identity = self.decode_identity(answer.identity, schema);
            Ok(reply(identity.map(|it| it.unwrap_or(Value::NULL)), answer.diagnostics, None))
        })
        .await
    }

    async fn read(&self, request: ReadRequest<'_>) -> Reply<Object> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, request.type_name)?;
            let request = wire::ReadRequest {
                type_name: request.type_name.into(),
                state: encode(&request.current.value, schema.ty())?,
                private: request.current.private.clone(),
                meta: self.encode_meta(request.meta)?,
                capabilities: CAPABILITIES,
                identity: encode_identity(request.current.identity.as_ref(), schema)?,
            };
            let answer: wire::ReadResponse = self.instance.call(Method::Read, &request).await?;
            let object = self.decode_object(schema, answer.state, answer.private, answer.identity);
            Ok(reply(object, answer.diagnostics, answer.deferred))
        })
        .await
    }

    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Planned> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, request.type_name)?;
            let request = wire::PlanRequest {
                type_name: request.type_name.into(),
                prior: encode(&request.prior.value, schema.ty())?,
                proposed: encode(request.proposed, schema.ty())?,
                config: encode(request.config, schema.ty())?,
                private: request.prior.private.clone(),
                meta: self.encode_meta(request.meta)?,
                planned_private: request.planned_private.into(),
                capabilities: build_capabilities(request.deferral_allowed),
                identity: encode_identity(request.prior.identity.as_ref(), schema)?,
            };
            let answer: wire::PlanResponse = self.instance.call(Method::Plan, &request).await?;
            let object = self.decode_object(schema, answer.state, answer.private, answer.identity);
            let planned = object.map(|object| Planned {
                object,
                requires_replace: answer.requires_replace.into_iter().map(Path::from).collect(),
                legacy_type_system: answer.legacy_type_system,
            });
            Ok(reply(planned, answer.diagnostics, answer.deferred))
        })
        .await
    }

    async fn apply(&self, request: ApplyRequest<'_>) -> Reply<Applied> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, request.type_name)?;
            let request = wire::ApplyRequest {
                type_name: request.type_name.into(),
                prior: encode(request.prior, schema.ty())?,
                planned: encode(&request.planned.value, schema.ty())?,
                config: encode(request.config, schema.ty())?,
                private: request.planned.private.clone(),
                meta: self.encode_meta(request.meta)?,
                identity: encode_identity(request.planned.identity.as_ref(), schema)?,
            };
            let answer: wire::ApplyResponse = self.instance.call(Method::Apply, &request).await?;
            // The object exists now, so a faulty identity must not cost us the record of it.
            let (identity, fault) = match self.decode_identity(answer.identity, schema) {
                Ok(identity) => (identity, None),
                Err(problem) => (None, Some(problem)),
            };
            let applied = self.decode(answer.state, schema.ty()).map(|value| Applied {
                object: Object { value, private: answer.private, identity },
                legacy_type_system: answer.legacy_type_system,
            });
            Ok(reply(applied, answer.diagnostics, None).with(fault))
        })
        .await
    }

    async fn import(&self, type_name: &str, key: ImportKey<'_>) -> Reply<Vec<Imported>> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, type_name)?;
            let (id, identity) = match key {
                ImportKey::Id(id) => (id.to_owned(), None),
                ImportKey::Identity(it) => (String::new(), encode_identity(Some(it), schema)?),
            };
            let type_name = type_name.into();
            let request =
                wire::ImportRequest { type_name, id, capabilities: CAPABILITIES, identity };
            let answer: wire::ImportResponse = self.instance.call(Method::Import, &request).await?;
            let imported = answer.resources.into_iter().map(|it| {
                let schema = self.schema.get(Kind::Managed, &it.type_name)?;
                let object = self.decode_object(schema, it.state, it.private, it.identity)?;
                Ok(Imported { type_name: it.type_name, object })
            });
            Ok(reply(imported.collect(), answer.diagnostics, answer.deferred))
        })
        .await
    }

    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object> {
        attempt(async {
            let schema = self.schema.get(Kind::Managed, request.target_type_name)?;
            let identity = request.source_identity;
            let request = wire::MoveRequest {
                source_provider: request.source_provider.to_string(),
                source_type_name: request.source.type_name.into(),
                source_version: request.source.version as i64,
                source_state: Some(request.source.stored.into()),
                target_type_name: request.target_type_name.into(),
                source_private: request.source_private.into(),
                source_identity: identity.map(|(_, json)| Stored::Json(json).into()),
                source_identity_version: identity.map_or(0, |(version, _)| version as i64),
            };
            let answer: wire::MoveResponse = self.instance.call(Method::Move, &request).await?;
            let object = self.decode_object(schema, answer.state, answer.private, answer.identity);
            Ok(reply(object, answer.diagnostics, None))
        })
        .await
    }

    async fn read_data(&self, request: DataRequest<'_>) -> Reply<Value> {
        attempt(async {
            let schema = self.schema.get(Kind::Data, request.type_name)?;
            let request = wire::ReadDataRequest {
                type_name: request.type_name.into(),
                config: encode(request.config, schema.ty())?,
                meta: self.encode_meta(request.meta)?,
                capabilities: CAPABILITIES,
            };
            let answer: wire::ReadDataResponse =
                self.instance.call(Method::ReadData, &request).await?;
            Ok(reply(self.decode(answer.state, schema.ty()), answer.diagnostics, answer.deferred))
        })
        .await
    }

    async fn open_ephemeral(&self, type_name: &str, config: &Value) -> Reply<Opened> {
        // What is opened may live in the process, as a tunnel does.
        self.instance.pin();
        attempt(async {
            let schema = self.schema.get(Kind::Ephemeral, type_name)?;
            let request = self.config_request(Kind::Ephemeral, type_name, config)?;
            let answer: wire::OpenResponse =
                self.instance.call(Method::OpenEphemeral, &request).await?;
            let lease = lease(answer.private, answer.renew_at);
            let opened =
                self.decode(answer.result, schema.ty()).map(|value| Opened { value, lease });
            Ok(reply(opened, answer.diagnostics, answer.deferred))
        })
        .await
    }

    async fn renew_ephemeral(&self, type_name: &str, private: &[u8]) -> Reply<Lease> {
        attempt(async {
            let request =
                wire::LeaseRequest { type_name: type_name.into(), private: private.into() };
            let answer: wire::RenewResponse =
                self.instance.call(Method::RenewEphemeral, &request).await?;
            Ok(reply(Ok(lease(answer.private, answer.renew_at)), answer.diagnostics, None))
        })
        .await
    }

    async fn close_ephemeral(&self, type_name: &str, private: &[u8]) -> Vec<Problem> {
        check(async {
            let request =
                wire::LeaseRequest { type_name: type_name.into(), private: private.into() };
            let answer: wire::Diagnostics =
                self.instance.call(Method::CloseEphemeral, &request).await?;
            Ok(answer.diagnostics)
        })
        .await
    }

    async fn list_objects(&self, request: ListRequest<'_>) -> Reply<Vec<ListedObject>> {
        attempt(async {
            let ListRequest { type_name, config, include_resource, limit } = request;
            let schema = self.schema.get(Kind::Managed, type_name)?;
            let request = wire::ListRequest {
                type_name: type_name.into(),
                config: self.config_request(Kind::List, type_name, config)?.config,
                include_resource,
                limit: limit.try_into().unwrap_or(i64::MAX),
            };
            let (connection, _in_flight) = self.instance.enter().await;
            let (mut results, mut diagnostics) = (Vec::new(), Vec::new());
            let read_events = async {
                let path = Method::List.path(connection.protocol);
                let mut events = connection.channel.call(path, &request).await?;
                while results.len() < limit
                    && let Some(event) = events.next().await?
                {
                    let mut event = wire::ListEvent::decode(event)?;
                    let is_result = event.identity.is_some() || event.diagnostics.is_empty();
                    diagnostics.append(&mut event.diagnostics);
                    results.extend(is_result.then_some(event));
                }
                Ok(())
            };
            if let Err(error) = read_events.await {
                return Err(connection.explain(Method::List, error).await);
            }
            let objects = results.into_iter().map(|event| {
                let identity = self.decode_identity(event.identity, schema)?;
                let resource =
                    self.decode(event.resource.filter(|_| include_resource), schema.ty())?;
                Ok(ListedObject {
                    display_name: event.display_name,
                    identity: identity
                        .ok_or_else(|| self.invalid_answer("a result has no identity"))?,
                    resource: Some(resource).filter(|value| !value.is_null()),
                })
            });
            Ok(reply(objects.collect(), diagnostics, None))
        })
        .await
    }

    async fn plan_action(&self, type_name: &str, config: &Value) -> Reply<()> {
        attempt(async {
            let request = self.config_request(Kind::Action, type_name, config)?;
            let answer: wire::PlanActionResponse =
                self.instance.call(Method::PlanAction, &request).await?;
            Ok(reply(Ok(()), answer.diagnostics, answer.deferred))
        })
        .await
    }

    async fn invoke_action(
        &self,
        type_name: &str,
        config: &Value,
        progress: &(dyn Fn(String) + Send + Sync),
    ) -> Reply<()> {
        attempt(async {
            let request = self.config_request(Kind::Action, type_name, config)?;
            let (connection, _in_flight) = self.instance.enter().await;
            let completion = async {
                let path = Method::InvokeAction.path(connection.protocol);
                let mut events = connection.channel.call(path, &request).await?;
                while let Some(event) = events.next().await? {
                    let event = wire::ActionEvent::decode(event)?;
                    event.progress.into_iter().for_each(|it| progress(it.message));
                    if let Some(completed) = event.completed {
                        return Ok(completed.diagnostics);
                    }
                }
                Err(super::grpc::Error::Incomplete)
            };
            match completion.await {
                Ok(diagnostics) => Ok(reply(Ok(()), diagnostics, None)),
                Err(error) => Err(connection.explain(Method::InvokeAction, error).await),
            }
        })
        .await
    }

    async fn stop(&self) -> Vec<Problem> {
        self.instance.pin();
        match self.instance.current().call::<wire::StopResponse>(Method::Stop, &()).await {
            Ok(answer) if answer.error.is_empty() => Vec::new(),
            Ok(answer) => vec![Problem::error("Provider failed to stop", answer.error)],
            Err(problem) => vec![problem],
        }
    }
}
