//! The provider processes of one plan or apply.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;
use plumb_config::addr::{ProviderAddr, ProviderConfigAddr, RootAddr, Rooted};
use plumb_provider::{Problem, Provider};
use plumb_syntax::Diagnostic;
use plumb_value::Value;
use rustc_hash::FxHashMap;
use tokio::sync::OnceCell;

use crate::context::RunContext;

type StartResult = Result<Arc<dyn Provider>, Diagnostic>;

/// A provider and its version.
type PackageKey = (ProviderAddr, Option<String>);

/// An unconfigured process, which validates for all roots.
struct Validator {
    /// The root in whose directory it runs.
    root: Option<RootAddr>,
    process: OnceCell<StartResult>,
}

fn get_package_key(run: RunContext, addr: &ProviderConfigAddr) -> PackageKey {
    let version =
        addr.get_root_addr().and_then(|_| run.for_module(addr).providers.version(&addr.provider));
    (addr.provider.clone(), version)
}

async fn start_process(run: RunContext<'_>, addr: &ProviderConfigAddr) -> StartResult {
    run.for_module(addr).providers.start(&addr.provider).await.map_err(Problem::into_diagnostic)
}

#[derive(Default)]
pub(crate) struct ProcessPool {
    /// Each of these validates, and then serves the first configuration of its provider.
    unconfigured: RefCell<FxHashMap<PackageKey, Rc<Validator>>>,
    /// Held while a process runs only to repeat a validation in its own root.
    revalidation_lock: tokio::sync::Mutex<()>,
    configured: RefCell<Vec<Arc<dyn Provider>>>,
    /// The number of remote changes so far. A process can have cached what preceded them.
    operation_count: Cell<usize>,
}

impl ProcessPool {
    /// Returns the shared, unconfigured process of `addr`.
    pub async fn get_validator(
        &self,
        run: RunContext<'_>,
        addr: &ProviderConfigAddr,
    ) -> StartResult {
        let create = || Rc::new(Validator { root: addr.get_root_addr(), process: OnceCell::new() });
        let validator = self
            .unconfigured
            .borrow_mut()
            .entry(get_package_key(run, addr))
            .or_insert_with(create)
            .clone();
        validator.process.get_or_init(|| start_process(run, addr)).await.clone()
    }

    /// Returns the problems of `config`, the arguments of `addr`.
    pub async fn validate_provider(
        &self,
        run: RunContext<'_>,
        addr: &ProviderConfigAddr,
        config: &Value,
    ) -> Result<Vec<Problem>, Diagnostic> {
        let problems = self.get_validator(run, addr).await?.validate_provider(config).await;
        if addr.get_root_addr().is_none() || !problems.iter().any(Problem::is_error) {
            return Ok(problems);
        }
        // The shared process can have looked for a credentials file in another root's directory.
        let _guard = self.revalidation_lock.lock().await;
        Ok(start_process(run, addr).await?.validate_provider(config).await)
    }

    /// Returns an unconfigured process of `addr` for the caller to configure.
    pub async fn take_process(
        &self,
        run: RunContext<'_>,
        addr: &ProviderConfigAddr,
    ) -> StartResult {
        let validator = match self.unconfigured.borrow_mut().entry(get_package_key(run, addr)) {
            Entry::Occupied(entry) if entry.get().root == addr.get_root_addr() => {
                Some(entry.remove())
            }
            _ => None,
        };
        let process = match validator.and_then(|validator| validator.process.get().cloned()) {
            Some(result) => result?,
            None => start_process(run, addr).await?,
        };
        self.add_process(process.clone());
        Ok(process)
    }

    /// Makes [`ProcessPool::stop_all`] reach `process`.
    pub(super) fn add_process(&self, process: Arc<dyn Provider>) {
        self.configured.borrow_mut().push(process);
    }

    /// Drops the pool's handle of `process`, which ends with its last handle.
    pub(super) fn release_process(&self, process: &Arc<dyn Provider>) {
        self.configured.borrow_mut().retain(|other| !Arc::ptr_eq(other, process));
    }

    pub fn record_operation(&self) {
        self.operation_count.update(|count| count + 1);
    }

    pub(super) fn get_operation_count(&self) -> usize {
        self.operation_count.get()
    }

    /// Asks all configured processes to abort their calls in flight.
    pub async fn stop_all(&self) {
        let processes = self.configured.borrow().clone();
        join_all(processes.iter().map(|process| process.stop())).await;
    }
}
