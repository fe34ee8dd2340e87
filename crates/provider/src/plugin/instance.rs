//! The process behind one provider configuration, replaced when its memory has grown large.
//!
//! Providers keep some tens of kilobytes for every call that they have ever served. They also hold
//! in-process locks, so the old process finishes all its calls before the new one gets any.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use prost::Message;
use tokio::sync::{RwLock, RwLockReadGuard};

use super::connection::Connection;
use super::launcher::Launcher;
use super::wire::{self, Method};
use crate::Problem;

/// Memory is looked at this often. The first look at a process gives its normal size.
const CALLS_BETWEEN_CHECKS: u64 = 2048;
const MAX_GROWTH_BYTES: u64 = 256 << 20;
/// New calls wait while the old ones finish, so a slow call postpones the replacement instead.
const DRAIN_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Instance {
    pub launcher: Arc<Launcher>,
    current: Mutex<Arc<Connection>>,
    /// Shared by calls in flight; taken exclusively to replace the process.
    gate: RwLock<()>,
    calls: AtomicU64,
    /// Zero until the current process has been looked at.
    normal_bytes: AtomicU64,
    configuration: OnceLock<wire::ConfigureRequest>,
    /// Set once the process holds something that a new one would lack.
    pinned: OnceLock<()>,
}

impl Instance {
    pub fn new(launcher: Arc<Launcher>, connection: Arc<Connection>) -> Self {
        Self {
            launcher,
            current: Mutex::new(connection),
            gate: RwLock::new(()),
            calls: AtomicU64::new(0),
            normal_bytes: AtomicU64::new(0),
            configuration: OnceLock::new(),
            pinned: OnceLock::new(),
        }
    }

    pub async fn call<R: Message + Default>(
        &self,
        method: Method,
        request: &impl Message,
    ) -> Result<R, Problem> {
        let (connection, _in_flight) = self.enter().await;
        connection.call(method, request).await
    }

    /// The connection for one call, which is not replaced while the guard lives.
    pub async fn enter(&self) -> (Arc<Connection>, RwLockReadGuard<'_, ()>) {
        if (self.calls.fetch_add(1, Relaxed) + 1).is_multiple_of(CALLS_BETWEEN_CHECKS) {
            Box::pin(self.replace_if_grown()).await;
        }
        let in_flight = self.gate.read().await;
        (self.current(), in_flight)
    }

    pub fn current(&self) -> Arc<Connection> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn configure(
        &self,
        request: wire::ConfigureRequest,
    ) -> Result<wire::Diagnostics, Problem> {
        let (connection, _in_flight) = self.enter().await;
        let response = connection.call(Method::Configure, &request).await;
        if *self.configuration.get_or_init(|| request.clone()) != request {
            self.pin();
        }
        response
    }

    /// Keeps the current process to the end.
    pub fn pin(&self) {
        self.pinned.get_or_init(|| ());
    }

    async fn replace_if_grown(&self) {
        let old = self.current();
        let Some(bytes) = old.process.as_ref().and_then(|it| it.resident_bytes()) else { return };
        let Err(normal) = self.normal_bytes.compare_exchange(0, bytes, Relaxed, Relaxed) else {
            return;
        };
        if bytes < normal + MAX_GROWTH_BYTES || self.pinned.get().is_some() {
            return;
        }
        let Ok(_alone) = tokio::time::timeout(DRAIN_WAIT, self.gate.write()).await else { return };
        match self.successor().await {
            // A call that was still in flight, or a stop, may have pinned it meanwhile.
            Some(new) if self.pinned.get().is_none() => {
                tracing::debug!(bytes, "replacing a provider process that has grown large");
                let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
                retire(std::mem::replace(&mut current, new));
                self.normal_bytes.store(0, Relaxed);
            }
            // Credentials that work only once, say. The old process still serves.
            _ => self.pin(),
        }
    }

    async fn successor(&self) -> Option<Arc<Connection>> {
        let connection = self.launcher.open().await.ok()?;
        if let Some(request) = self.configuration.get() {
            let validation = wire::ValidateProviderRequest { config: request.config.clone() };
            connection.call::<()>(Method::ValidateProvider, &validation).await.ok()?;
            let response: wire::Diagnostics =
                connection.call(Method::Configure, request).await.ok()?;
            if response.diagnostics.iter().any(|it| it.severity != wire::Diagnostic::WARNING) {
                return None;
            }
        }
        Some(connection)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        retire(self.current());
    }
}

/// Lets a process exit in the background. Without a runtime, dropping the connection kills it.
fn retire(connection: Arc<Connection>) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move { connection.close().await });
    }
}
