//! Calls to providers: their processes and configurations, concurrency limits, and the contract.

mod adaptive;
mod adaptive_slots;
mod budget;
mod client;
mod context;
mod instance;
mod leases;
mod limit_policy;
mod limiter;
mod origin;
mod processes;
mod proposal;
mod refresh;
mod registry;
mod throttling;

pub(crate) use self::client::ResourceInstanceClient;
pub(crate) use self::context::ProviderContext;
pub(crate) use self::limiter::CallLimiter;
pub(crate) use self::origin::DiagnosticOrigin;
pub(crate) use self::processes::ProcessPool;
pub(crate) use self::proposal::{Proposal, plan_deletion, propose_change, propose_planned_change};
pub(crate) use self::refresh::{RemoteObject, move_object, read_object, upgrade_object};
pub(crate) use self::registry::ProviderRegistry;
