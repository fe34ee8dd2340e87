//! The entry points of the engine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures_util::future::LocalBoxFuture;
use plumb_config::addr::{ModuleAddr, RootAddr, Target};
use plumb_config::{Config, Environment};
use plumb_lang::{EmptyScope, Scope};
use plumb_provider::Providers;
use plumb_provisioner::Provisioners;
use plumb_state::{Recorder, State};
use plumb_syntax::{Diagnostic, Diagnostics};
use plumb_value::Value;
use tokio_util::sync::CancellationToken;

use crate::applying::{ApplyOutcome, Approver, apply_plan, restore_options};
use crate::context::{AwsSettingReader, RootContext, RunContext};
use crate::diagnostics::deduplicate_diagnostics;
use crate::durations::DurationStore;
use crate::event::Events;
use crate::graph::{Outline, build_graph};
use crate::idle_processes::IdleProcesses;
use crate::inspect::inspect_values;
use crate::moves::{GeneratedMoves, Moves, generate_blocks};
use crate::options::PlanOptions;
use crate::plan::Plan;
use crate::planning::{RecheckOutcome, create_plan, recheck_plan};
use crate::providers::ProcessPool;
use crate::review::{DeferredApproval, find_unreviewed_changes};
use crate::rule_checks::check_rules;
use crate::validate::{Coverage, validate_graph};

pub struct Engine<'a> {
    pub config: &'a Config,
    pub providers: &'a dyn Providers,
    pub provisioners: &'a dyn Provisioners,
    pub events: &'a dyn Events,
    /// Cancelling stops new work and asks providers to stop. Completed work is still returned.
    pub cancel: CancellationToken,
    pub workspace: String,
    /// The absolute directory of the root module. File functions and `local-exec` start here.
    pub base_dir: PathBuf,
    /// The value of `path.cwd`.
    pub cwd: PathBuf,
    /// Provisioners inherit it, and its `HOME` expands `~` in paths.
    pub environment: Environment,
    /// Limits all provider calls in flight together. `None` selects the default limits.
    pub parallelism: Option<usize>,
    /// The settings of each root, if `config` is combined.
    pub roots: BTreeMap<RootAddr, RootContext>,
    /// Without it, all operations are expected to take equally long, and there is no estimate.
    pub duration_store: Option<Box<dyn DurationStore>>,
    /// Tells whether a profile lowers the AWS SDK's retries, which rules out an adaptive limit.
    pub read_aws_setting: AwsSettingReader,
    /// Share it between the engine that plans and the one that applies.
    pub idle_processes: IdleProcesses,
}

pub struct PlanOutcome {
    pub plan: Plan,
    pub diagnostics: Diagnostics,
}

// The large futures are boxed. Their code would otherwise be compiled in every crate that awaits them.
impl Engine<'_> {
    /// Checks the configuration, without state or variable values.
    pub fn validate(&self) -> LocalBoxFuture<'_, Diagnostics> {
        Box::pin(async move {
            let (run, mut diagnostics) = (self.get_context(), self.config.check());
            if let Some(graph) = build_graph(run, &State::default(), &mut diagnostics).await {
                diagnostics.extend(check_rules(&graph, std::iter::empty(), false));
                diagnostics.extend(
                    validate_graph(run, &graph, &ProcessPool::default(), Coverage::AllBlocks).await,
                );
            }
            self.finish_diagnostics(diagnostics)
        })
    }

    /// Returns the configuration's resources and the dependencies between them.
    pub async fn outline(&self) -> Result<Outline, Diagnostics> {
        let mut diagnostics = self.config.check();
        match build_graph(self.get_context(), &State::default(), &mut diagnostics).await {
            Some(graph) => diagnostics.into_result(Outline::new(&graph)),
            None => Err(diagnostics),
        }
    }

    /// Validates the configuration, refreshes `state` and computes the changes.
    pub fn plan<'s>(
        &'s self,
        state: &'s State,
        options: PlanOptions,
    ) -> LocalBoxFuture<'s, PlanOutcome> {
        Box::pin(async move {
            let mut diagnostics = self.config.check();
            let plan = create_plan(self.get_context(), state, options, &mut diagnostics).await;
            let diagnostics = self.finish_diagnostics(diagnostics);
            PlanOutcome { plan: Plan { errored: diagnostics.has_errors(), ..plan }, diagnostics }
        })
    }

    /// Returns `moved` blocks for the moves that `plan` detected in `state`. No block has an address
    /// for which `is_sensitive` returns true.
    pub fn generate_moves(
        &self,
        state: &State,
        plan: &Plan,
        is_sensitive: &dyn Fn(&Target) -> bool,
    ) -> GeneratedMoves {
        // If the configured blocks have errors, planning has reported them and detected no move.
        Moves::evaluate(self.get_context(), &plan.options.variables)
            .map(|moves| generate_blocks((self.config, &moves), (state, plan), is_sensitive))
            .unwrap_or_default()
    }

    /// Reads the objects that `plan` updates or replaces again, and finds the values that an apply
    /// would now overwrite without having shown them. Only the ephemeral `variables` are used.
    pub async fn recheck(
        &self,
        plan: &Plan,
        variables: &BTreeMap<String, Value>,
    ) -> RecheckOutcome {
        let outcome = match restore_options(self.config, plan, variables) {
            Ok(options) => recheck_plan(self.get_context(), plan, options).await,
            Err(diagnostics) => RecheckOutcome { diagnostics, ..RecheckOutcome::default() },
        };
        RecheckOutcome { diagnostics: self.finish_diagnostics(outcome.diagnostics), ..outcome }
    }

    /// Returns a plan of what `plan` does beyond `reviewed` and `deferred`, or `None` if nothing does.
    pub async fn find_unreviewed_changes(
        &self,
        plan: &Plan,
        reviewed: &Plan,
        deferred: &DeferredApproval,
    ) -> Result<Option<Plan>, Diagnostics> {
        let mut diagnostics = Diagnostics::new();
        match build_graph(self.get_context(), &plan.prior, &mut diagnostics).await {
            Some(graph) => Ok(find_unreviewed_changes(&graph, plan, (reviewed, deferred))),
            None => Err(diagnostics),
        }
    }

    /// Applies `plan`. `recorder` must already hold `plan.prior`. Only the ephemeral `variables` are
    /// used, because the plan has the others.
    pub fn apply<'s>(
        &'s self,
        plan: &'s Plan,
        variables: &'s BTreeMap<String, Value>,
        recorder: &'s dyn Recorder,
        approver: &'s dyn Approver,
    ) -> LocalBoxFuture<'s, ApplyOutcome> {
        Box::pin(async move {
            let outcome =
                apply_plan(self.get_context(), plan, variables, (recorder, approver)).await;
            ApplyOutcome { diagnostics: self.finish_diagnostics(outcome.diagnostics), ..outcome }
        })
    }

    /// Calls `use_scope` with the root module's scope over `state`, or over the values that `plan`
    /// expects. Unset variables are unknown, and `output.NAME` resolves too.
    pub async fn inspect<R>(
        &self,
        state: &State,
        plan: Option<&Plan>,
        variables: &BTreeMap<String, Value>,
        use_scope: impl FnOnce(&dyn Scope) -> R,
    ) -> (R, Diagnostics) {
        let root = ModuleAddr::root();
        self.inspect_module(state, plan, variables, &root, |scope| {
            use_scope(scope.unwrap_or(&EmptyScope))
        })
        .await
    }

    /// As [`Engine::inspect`], with the scope of the instance `module`, or `None` if there is none.
    pub async fn inspect_module<R>(
        &self,
        state: &State,
        plan: Option<&Plan>,
        variables: &BTreeMap<String, Value>,
        module: &ModuleAddr,
        use_scope: impl FnOnce(Option<&dyn Scope>) -> R,
    ) -> (R, Diagnostics) {
        let (result, diagnostics) =
            inspect_values(self.get_context(), (state, plan), variables, module, use_scope).await;
        (result, deduplicate_diagnostics(diagnostics))
    }

    fn get_context(&self) -> RunContext<'_> {
        let Self { config, providers, provisioners, events, parallelism, .. } = *self;
        let Self { cancel, workspace, base_dir, cwd, environment, .. } = self;
        RunContext {
            roots: &self.roots,
            config,
            providers,
            provisioners,
            events,
            cancel,
            workspace,
            base_dir,
            cwd,
            environment,
            parallelism,
            duration_store: self.duration_store.as_deref(),
            read_aws_setting: self.read_aws_setting,
            idle_processes: &self.idle_processes,
        }
    }

    fn finish_diagnostics(&self, mut diagnostics: Diagnostics) -> Diagnostics {
        if self.cancel.is_cancelled() {
            diagnostics.push(Diagnostic::error(
                "Interrupted",
                "The run was stopped before it had finished.",
            ));
        }
        deduplicate_diagnostics(diagnostics)
    }
}
