//! What all root modules that use one provider package can share.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};

use crate::FunctionError;
use crate::plugin::{FunctionCaller, ValidationCache};
use crate::schema::ProviderSchema;

/// A process that takes longer to start no longer delays the others.
const MAX_START_SLOT_DURATION: Duration = Duration::from_secs(2);

/// The shared parts of each provider package, by its hash.
#[derive(Default)]
pub struct SharedPackages(Mutex<HashMap<String, Arc<SharedPackage>>>);

pub(crate) struct SharedPackage {
    pub schema: OnceCell<Arc<ProviderSchema>>,
    pub functions: OnceLock<Result<FunctionCaller, FunctionError>>,
    pub provider_validations: Arc<ValidationCache>,
    start_slots: Semaphore,
}

impl Default for SharedPackage {
    fn default() -> Self {
        let (schema, functions, provider_validations) = Default::default();
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        Self { schema, functions, provider_validations, start_slots: Semaphore::new(core_count) }
    }
}

impl SharedPackage {
    /// Awaits `start` once a core is free for it. A start is bound by the CPU, so more of them at
    /// once would only delay the first calls.
    pub async fn limit_start<Output>(&self, start: impl Future<Output = Output>) -> Output {
        let (mut start, permit) = (pin!(start), self.start_slots.acquire().await);
        if let Ok(output) = tokio::time::timeout(MAX_START_SLOT_DURATION, &mut start).await {
            return output;
        }
        drop(permit);
        start.await
    }
}

impl SharedPackages {
    pub(crate) fn get_package(&self, hash: &str) -> Arc<SharedPackage> {
        let mut packages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        packages.entry(hash.to_owned()).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_start_waits_for_a_free_core() {
        let package = SharedPackage { start_slots: Semaphore::new(1), ..SharedPackage::default() };
        let mut first = Box::pin(package.limit_start(std::future::pending::<()>()));
        let mut second = Box::pin(package.limit_start(async {}));
        assert_eq!((&mut first).now_or_never(), None);
        assert_eq!((&mut second).now_or_never(), None);
        drop(first);
        assert_eq!(second.now_or_never(), Some(()));
    }
}
