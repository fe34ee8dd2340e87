//! The two traits through which the engine reaches providers.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_config::addr::RootAddr;
use plumb_config::addr::{InstanceAddr, ProviderAddr, ProviderConfigAddr};
use plumb_value::Value;

use crate::calls::{
    Applied, ApplyRequest, DataRequest, FunctionError, ImportKey, Imported, Lease, ListRequest,
    ListedObject, MoveRequest, Object, Opened, PlanRequest, Planned, ReadRequest, UpgradeRequest,
};
use crate::reply::{Problem, Reply};
use crate::schema::{Kind, ProviderSchema};

/// Every provider that a run may use.
#[async_trait]
pub trait Providers: Send + Sync {
    /// The provider's schema. Only the first call for an address is slow.
    async fn schema(&self, addr: &ProviderAddr) -> Result<Arc<ProviderSchema>, Problem>;

    /// A fresh, unconfigured instance. It ends when its last handle is dropped.
    async fn start(&self, addr: &ProviderAddr) -> Result<Arc<dyn Provider>, Problem>;

    /// Calls a function of the provider's schema, with arguments of its parameters' types.
    /// This blocks, because evaluation is synchronous; it is safe on the runtime's own thread.
    fn call_function(
        &self,
        addr: &ProviderAddr,
        name: &str,
        args: &[Value],
    ) -> Result<Value, FunctionError>;

    /// The selected version, if the provider has one.
    fn version(&self, addr: &ProviderAddr) -> Option<String>;

    /// Returns the providers of `root`, in a run of several roots that each have their own.
    fn find_root_providers(&self, _root: &RootAddr) -> Option<&dyn Providers> {
        None
    }

    /// What serves this instance in place of its configured provider, as a mock does in a test.
    fn stand_in(
        &self,
        _config: &ProviderConfigAddr,
        _instance: &InstanceAddr,
    ) -> Option<Arc<dyn Provider>> {
        None
    }
}

/// One running provider. Calls may overlap.
///
/// By default every configuration is accepted and every operation is refused as unsupported.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn validate_provider(&self, _config: &Value) -> Vec<Problem> {
        Vec::new()
    }

    /// Validates the configuration of a resource, data source, ephemeral resource, action or list.
    async fn validate(&self, _kind: Kind, _type_name: &str, _config: &Value) -> Vec<Problem> {
        Vec::new()
    }

    /// Called before any operation but validation. `config` may hold unknowns. A later call has an
    /// equal `config`.
    async fn configure(&self, _config: &Value) -> Vec<Problem> {
        Vec::new()
    }

    /// Confirms that the schema in use for a managed resource type is the running provider's, and
    /// not a stale cached one. Call it before dropping stored attributes that the schema lacks.
    async fn verify_schema(&self, _type_name: &str) -> Reply<()> {
        Reply::ok(())
    }

    /// Decodes stored attributes into a value of the current schema.
    async fn upgrade_state(&self, request: UpgradeRequest<'_>) -> Reply<Value> {
        unsupported("read the state of", request.type_name)
    }

    /// Decodes a stored identity into a value of the current identity schema.
    async fn upgrade_identity(&self, request: UpgradeRequest<'_>) -> Reply<Value> {
        unsupported("upgrade the identity of", request.type_name)
    }

    async fn read(&self, request: ReadRequest<'_>) -> Reply<Object> {
        unsupported("read", request.type_name)
    }

    /// Plans a change. For a destroy, call it only if `Capabilities::plan_destroy` is set.
    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Planned> {
        unsupported("plan", request.type_name)
    }

    /// For a resource whose plan reads local files: the configuration to plan with while something
    /// that it depends on has a change pending, which may yet write those files. It has more unknowns.
    fn config_while_pending(&self, _type_name: &str, _config: &Value) -> Option<Value> {
        None
    }

    async fn apply(&self, request: ApplyRequest<'_>) -> Reply<Applied> {
        unsupported("apply", request.type_name)
    }

    async fn import(&self, type_name: &str, _key: ImportKey<'_>) -> Reply<Vec<Imported>> {
        unsupported("import", type_name)
    }

    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object> {
        unsupported("move an object of another type to", request.target_type_name)
    }

    /// Whether this data source's result follows from `config` alone. If so, it may be read as
    /// soon as `config` is known, whatever is still pending upstream.
    fn is_pure_data(&self, _type_name: &str, _config: &Value) -> bool {
        false
    }

    async fn read_data(&self, request: DataRequest<'_>) -> Reply<Value> {
        unsupported("read", request.type_name)
    }

    async fn open_ephemeral(&self, type_name: &str, _config: &Value) -> Reply<Opened> {
        unsupported("open", type_name)
    }

    async fn renew_ephemeral(&self, type_name: &str, _private: &[u8]) -> Reply<Lease> {
        unsupported("renew", type_name)
    }

    async fn close_ephemeral(&self, _type_name: &str, _private: &[u8]) -> Vec<Problem> {
        Vec::new()
    }

    /// Finds the remote objects that a `list` block describes.
    async fn list_objects(&self, request: ListRequest<'_>) -> Reply<Vec<ListedObject>> {
        unsupported("list", request.type_name)
    }

    async fn plan_action(&self, type_name: &str, _config: &Value) -> Reply<()> {
        unsupported("plan", type_name)
    }

    /// Runs an action to its end, passing on its progress messages.
    async fn invoke_action(
        &self,
        type_name: &str,
        _config: &Value,
        _progress: &(dyn Fn(String) + Send + Sync),
    ) -> Reply<()> {
        unsupported("invoke", type_name)
    }

    /// Asks the provider to wind up the calls in flight. They still answer, usually with errors.
    async fn stop(&self) -> Vec<Problem> {
        Vec::new()
    }
}

fn unsupported<T>(operation: &str, type_name: &str) -> Reply<T> {
    Reply::failed(Problem::error(
        "Unsupported operation",
        format!("The provider cannot {operation} {type_name}."),
    ))
}
