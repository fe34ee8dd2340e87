//! One instance of a provider configuration, whose process starts on first use.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{InstanceKey, ProviderConfigAddr};
use plumb_provider::Provider;
use plumb_syntax::Diagnostics;
use plumb_value::Value;
use tokio::sync::OnceCell;

use super::context::ProviderContext;
use super::limiter::ConfigurationSlots;
use super::origin::DiagnosticOrigin;
use super::processes::ProcessPool;
use crate::graph::NodeKind;
use crate::ids::NodeId;
use crate::plan::DeferReason;
use crate::stop::Stop;

pub(crate) struct ProviderInstance {
    pub(super) node: NodeId,
    pub addr: ProviderConfigAddr,
    pub key: InstanceKey,
    pub(super) config: Result<Value, Diagnostics>,
    /// The configuration has values that the apply will determine, so a failed call is a deferral.
    pub awaits_values: bool,
    pub(super) slots: ConfigurationSlots,
    pub(super) process: RefCell<Rc<ProcessSlot>>,
    pub(super) needs_restart: Cell<bool>,
}

#[derive(Default)]
pub(super) struct ProcessSlot {
    handle: OnceCell<Result<Arc<dyn Provider>, Stop>>,
    /// The pool's operation count when the process started.
    operation_count: Cell<usize>,
}

impl ProviderInstance {
    /// Returns the key that objects record, which exists only for a configuration with `for_each`.
    pub fn get_stored_key(&self) -> Option<InstanceKey> {
        (!self.key.is_none()).then(|| self.key.clone())
    }

    /// Starts and configures the process on the first call. A failure is reported once.
    pub(super) async fn connect(
        &self,
        context: &ProviderContext<'_>,
    ) -> Result<Arc<dyn Provider>, Stop> {
        let slot = self.process.borrow().clone();
        let start = async || {
            slot.operation_count.set(context.processes.get_operation_count());
            Box::pin(self.start_process(context)).await.map_err(|errors| {
                if self.awaits_values {
                    return Stop::Deferred(DeferReason::ProviderConfigUnknown);
                }
                context.diagnostics.report(errors.with_address(&self.addr));
                Stop::Reported
            })
        };
        slot.handle.get_or_init(start).await.clone()
    }

    /// Whether remote objects have changed since the process started. It can then have cached that
    /// a prerequisite is absent, as the Kubernetes provider does for a CRD.
    pub(super) fn is_outdated(&self, processes: &ProcessPool) -> bool {
        self.process.borrow().operation_count.get() < processes.get_operation_count()
    }

    pub(super) fn request_restart(&self) {
        self.needs_restart.set(true);
    }

    /// Releases the process if a restart was requested, and returns whether it was.
    pub(super) fn restart_if_requested(&self, processes: &ProcessPool) -> bool {
        let needs_restart = self.needs_restart.take();
        if needs_restart {
            self.release_process(processes);
        }
        needs_restart
    }

    /// Lets the process end. The next call starts and configures another.
    pub(super) fn release_process(&self, processes: &ProcessPool) {
        if let Some(Ok(process)) = self.process.take().handle.get() {
            processes.release_process(process);
        }
    }

    /// Releases the process, and offers it to the next walk unless it has been asked to stop.
    pub(super) fn end_walk(&self, context: &ProviderContext) {
        if let (Ok(config), Some(Ok(process))) = (&self.config, self.process.borrow().handle.get())
            && !context.run.cancel.is_cancelled()
        {
            let idle_processes = context.run.idle_processes;
            idle_processes.keep_process((&self.addr, &self.key), config, process.clone());
        }
        self.release_process(context.processes);
    }

    /// Whether the process is starting or has a client.
    pub(super) fn is_in_use(&self) -> bool {
        let slot = self.process.borrow();
        // The slot and the pool each have a handle.
        let has_client =
            matches!(slot.handle.get(), Some(Ok(process)) if Arc::strong_count(process) > 2);
        has_client || Rc::strong_count(&slot) > 1
    }

    /// Returns the evaluated arguments, without marks.
    pub fn get_config(&self) -> Option<&Value> {
        self.config.as_ref().ok()
    }

    async fn start_process(
        &self,
        context: &ProviderContext<'_>,
    ) -> Result<Arc<dyn Provider>, Diagnostics> {
        let config = self.config.clone()?;
        let node = &context.graph[self.node];
        let template = match &node.kind {
            NodeKind::Provider(block) => block.template.as_ref().ok(),
            _ => None,
        };
        let origin = DiagnosticOrigin { span: node.get_span(), template };
        if let Some(process) =
            context.run.idle_processes.take_process((&self.addr, &self.key), &config)
        {
            context.processes.add_process(process.clone());
            // It can have ended while it was idle. A new process reports any other error again.
            let problems = process.configure(&config).await;
            if origin.check_problems(context.diagnostics, problems, &self.addr).is_ok() {
                return Ok(process);
            }
            context.processes.release_process(&process);
        }
        let process = context.processes.take_process(context.run, &self.addr).await?;
        origin.check_problems(
            context.diagnostics,
            process.validate_provider(&config).await,
            &self.addr,
        )?;
        origin.check_problems(context.diagnostics, process.configure(&config).await, &self.addr)?;
        Ok(process)
    }
}
