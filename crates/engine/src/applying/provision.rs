//! Runs the provisioners of one instance.

use plumb_config::When;
use plumb_config::addr::InstanceAddr;
use plumb_provisioner::{ProvisionError, ProvisionRequest};
use tokio::sync::SemaphorePermit;

use super::context::ApplyContext;
use crate::evaluation::EvaluationScope;
use crate::event::Event;
use crate::graph::ProvisionerBlock;
use crate::stop::Stop;

/// Waits for a provisioner slot if one of `blocks` runs at `when`. An operation takes it before its
/// call slot, so that no new object waits, tainted, for its turn.
pub(super) async fn acquire_provisioner_slot<'a>(
    context: &ApplyContext<'a>,
    blocks: &[ProvisionerBlock],
    when: When,
) -> Option<SemaphorePermit<'a>> {
    blocks.iter().find(|block| block.when == when)?;
    context.walk.providers.context.limiter.acquire_provisioner_slot().await
}

/// The caller holds the permit from [`acquire_provisioner_slot`].
pub(super) async fn run_provisioners(
    context: &ApplyContext<'_>,
    scope: &EvaluationScope<'_>,
    blocks: &[ProvisionerBlock],
    when: When,
    addr: &InstanceAddr,
) -> Result<(), Stop> {
    let run = scope.context.run;
    for block in blocks.iter().filter(|block| block.when == when) {
        let ((config, connection), kind) = (block.evaluate_arguments(scope)?, &*block.type_name);
        let iter_values = || std::iter::once(&config).chain(&connection);
        iter_values().for_each(|value| scope.context.sensitive_strings.observe(value));
        if !iter_values().all(plumb_value::Value::is_wholly_known) {
            let detail = "They read an object that does not exist.";
            return Err(Stop::at(&block.span, "Provisioner has unknown arguments", detail));
        }
        // A provisioner has side effects, whatever the provider of its resource.
        context.writer.sync().await?;
        run.events.emit(Event::ProvisionerStarted { addr, kind });
        let request = ProvisionRequest {
            config: &config,
            connection: connection.as_ref(),
            working_directory: run.for_module(addr).base_dir,
            environment: run.environment,
            cancel: run.cancel,
            emit_output: &|line| run.events.emit(Event::ProvisionerOutput { addr, kind, line }),
        };
        let result = block.provisioner.provision(request).await;
        run.events.emit(Event::ProvisionerEnded { addr, kind, failed: result.is_err() });
        if let Err(error) = result
            && (!block.continue_on_failure || matches!(error, ProvisionError::Cancelled))
        {
            return Err(Stop::at(
                &block.span,
                format!("{kind} provisioner error"),
                error.to_string(),
            ));
        }
    }
    Ok(())
}
