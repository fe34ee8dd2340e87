//! Limits the number of provider calls and provisioners in flight.

use std::cell::Cell;

use plumb_config::addr::{InstanceAddr, ProviderConfigAddr};
use plumb_provider::Reply;
use plumb_value::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::adaptive::{DEFAULT_LIMIT, MAX_LIMIT};
use super::adaptive_slots::{AdaptivePermit, AdaptiveSlots};
use super::limit_policy::LimitPolicy;
use crate::context::RunContext;
use crate::event::Operation;
use crate::stop::Stop;

const MAX_PARALLELISM: usize = 1 << 16;
/// The default limit for validations, which reach no remote API.
const VALIDATION_PARALLELISM: usize = 32;
/// The retries of a throttled refresh span about 8 seconds.
const RETRY_COUNT: u32 = 5;
/// An adaptive limit can have caused the throttling, so its retries span about two minutes.
const ADAPTIVE_RETRY_COUNT: u32 = 9;

/// The slots that only the calls of one provider configuration use.
pub(super) enum ConfigurationSlots {
    None,
    Fixed { slots: Semaphore, limit: usize },
    Adaptive(Box<AdaptiveSlots>),
}

impl ConfigurationSlots {
    /// Awaits `call`, which makes the requests of `operation` on `addr`.
    pub async fn measure_call<T>(
        &self,
        (operation, addr): (Operation, &InstanceAddr),
        call: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        match self {
            Self::Adaptive(slots) => {
                slots.measure_call((operation, addr.name().type_name.clone()), call).await
            }
            _ => call.await,
        }
    }

    /// Returns how many times a throttled refresh is repeated.
    pub fn get_max_retry_count(&self) -> u32 {
        if matches!(self, Self::Adaptive(_)) { ADAPTIVE_RETRY_COUNT } else { RETRY_COUNT }
    }
}

/// Releases its slots when it is dropped.
#[derive(Default)]
pub(crate) struct CallPermit<'a> {
    _fixed: Option<SemaphorePermit<'a>>,
    _adaptive: Option<AdaptivePermit<'a>>,
    _shared: Option<SemaphorePermit<'a>>,
}

pub(crate) struct CallLimiter {
    parallelism: Option<usize>,
    shared_slots: Semaphore,
    validation_slots: Semaphore,
    provisioner_slots: Semaphore,
    /// The highest limit of any slots.
    max_limit: Cell<usize>,
    cancel: CancellationToken,
}

impl CallLimiter {
    /// An explicit `parallelism` limits all calls together.
    pub fn new(parallelism: Option<usize>, cancel: &CancellationToken) -> Self {
        let parallelism = parallelism.map(|limit| limit.clamp(1, MAX_PARALLELISM));
        let shared_limit = parallelism.unwrap_or(DEFAULT_LIMIT);
        Self {
            parallelism,
            shared_slots: Semaphore::new(shared_limit),
            validation_slots: Semaphore::new(VALIDATION_PARALLELISM),
            provisioner_slots: Semaphore::new(shared_limit),
            max_limit: Cell::new(shared_limit.max(MAX_LIMIT)),
            cancel: cancel.clone(),
        }
    }

    /// Returns how many tasks must run concurrently to keep all slots in use.
    pub fn get_task_limit(&self) -> usize {
        self.max_limit.get() * 2
    }

    /// Returns the number of slots that all providers share.
    pub fn get_shared_limit(&self) -> usize {
        self.parallelism.unwrap_or(DEFAULT_LIMIT)
    }

    /// Whether the instances of the provider configuration `addr` can have slots of their own.
    pub fn has_own_slots(run: RunContext, addr: &ProviderConfigAddr) -> bool {
        LimitPolicy::select(run, addr) != LimitPolicy::Shared
    }

    /// Creates the slots for one instance of `addr`, whose arguments are `config`.
    pub(super) fn create_slots(
        &self,
        run: RunContext,
        addr: &ProviderConfigAddr,
        config: &Value,
    ) -> ConfigurationSlots {
        let read_profile_attempts = || {
            let directory = run.for_module(addr).base_dir;
            (run.read_aws_setting)("max_attempts", config, directory, run.environment)
        };
        let policy = LimitPolicy::select(run, addr);
        match policy.restrict(config, run.environment, read_profile_attempts) {
            LimitPolicy::Shared => ConfigurationSlots::None,
            LimitPolicy::Fixed(limit) => {
                let limit = limit.min(self.parallelism.unwrap_or(MAX_PARALLELISM));
                self.max_limit.update(|max_limit| max_limit.max(limit));
                ConfigurationSlots::Fixed { slots: Semaphore::new(limit), limit }
            }
            LimitPolicy::Adaptive(growth) => {
                ConfigurationSlots::Adaptive(Box::new(AdaptiveSlots::new(growth)))
            }
        }
    }

    /// Returns how many operations can use `slots` at once, now or before the next call finishes.
    pub(super) fn get_limit(&self, slots: &ConfigurationSlots) -> usize {
        match slots {
            ConfigurationSlots::None => self.get_shared_limit(),
            ConfigurationSlots::Fixed { limit, .. } => *limit,
            ConfigurationSlots::Adaptive(slots) => slots.get_upcoming_limit(),
        }
    }

    /// Waits until a call that can reach a remote API may start.
    pub(super) async fn acquire_remote_slot<'s>(
        &'s self,
        slots: &'s ConfigurationSlots,
    ) -> Result<CallPermit<'s>, Stop> {
        let mut permit = CallPermit::default();
        match slots {
            ConfigurationSlots::None => {}
            ConfigurationSlots::Fixed { slots, .. } => permit._fixed = slots.acquire().await.ok(),
            ConfigurationSlots::Adaptive(slots) => {
                permit._adaptive = Some(Box::pin(slots.acquire()).await);
            }
        }
        if self.parallelism.is_some() || matches!(slots, ConfigurationSlots::None) {
            permit._shared = self.shared_slots.acquire().await.ok();
        }
        self.check_cancellation(Some(permit))
    }

    pub(super) async fn acquire_validation_slot(&self) -> Result<SemaphorePermit<'_>, Stop> {
        let slots = match self.parallelism {
            Some(_) => &self.shared_slots,
            None => &self.validation_slots,
        };
        self.check_cancellation(slots.acquire().await.ok())
    }

    /// Waits until an operation with provisioners may start. The caller must hold no remote slot.
    pub async fn acquire_provisioner_slot(&self) -> Option<SemaphorePermit<'_>> {
        self.provisioner_slots.acquire().await.ok()
    }

    fn check_cancellation<Permit>(&self, permit: Option<Permit>) -> Result<Permit, Stop> {
        permit.filter(|_| !self.cancel.is_cancelled()).ok_or(Stop::Cancelled)
    }
}
