//! Plans and applies against a locked state.

mod options;
mod report;
mod review;
mod states;

use std::path::Path;
use std::sync::Arc;

use plumb_config::Config;
use plumb_config::addr::{InstanceAddr, Target};
use plumb_engine::{
    Action, ApplyOutcome, Approver, Engine, Events, IdleProcesses, Mode, Plan, PlanOptions,
    PlanOutcome, Refresh,
};
use plumb_provider::Plugins;
use plumb_state::{Operation, PlannedWork};
use plumb_syntax::{Diagnostic, Diagnostics};

pub use options::{OptionsError, RunKind, RunOptions, check_saved_options};
use report::OperationTracker;
pub use report::{ApplyReport, OperationKind, ReportEntry};
pub(crate) use states::RunStates;

use crate::backend::Backend;
use crate::error::IoContext;
use crate::plan_file::{self, PlanFile, PlanFileError, PlanFileHeader};
use crate::roots::{RootsRun, check_single_root, resume_roots, start_roots};
use crate::workspaces::get_selected_workspace;
use crate::{Error, Result, WorkingDirectory, variables};

/// A loaded configuration with its variables, its providers and its locked state.
/// Dropping it releases the lock.
pub struct Run {
    config: Config,
    providers: Arc<Plugins>,
    idle_processes: IdleProcesses,
    states: RunStates,
    /// Includes the values of the root variables.
    plan_options: PlanOptions,
    parallelism: Option<usize>,
    needs_recheck: bool,
}

/// The result of [`Run::apply`].
pub struct ApplyResult {
    /// The new state, the totals and the diagnostics. The apply failed if a diagnostic is an error.
    pub outcome: ApplyOutcome,
    /// What happened to each operation, if the apply failed or was cancelled.
    pub report: Option<ApplyReport>,
}

impl Run {
    /// Loads the configuration, prompts for missing variables, and locks the state.
    /// `plan_options.variables` is replaced by the values from `options` and the environment.
    pub async fn start(
        directory: &WorkingDirectory,
        kind: RunKind,
        options: &RunOptions,
        mut plan_options: PlanOptions,
    ) -> Result<Self> {
        options::validate_plan_options(&plan_options)?;
        if let Some(selection) = &options.roots {
            return Self::from_roots(
                start_roots(directory, (kind, options), selection, plan_options).await?,
                options,
            );
        }
        let inputs = directory.load_inputs(&options.variables)?;
        let mut config = directory.load_config(&inputs)?;
        if plan_options.query {
            config = plumb_config::query::add_query_files(&config, directory.path())?;
        }
        let root = &config.root().module;
        if root.sources.is_empty() && plan_options.mode != Mode::Destroy {
            return Err(match kind {
                RunKind::Import => Error::NoConfigurationForImport,
                _ => Error::NoConfiguration,
            });
        }
        let backend = Backend::for_module(directory, root, &inputs, &options.paths)?;
        let providers = directory.open_required_providers(&config)?;
        plan_options.variables = variables::evaluate_or_prompt(directory, &config, &inputs).await?;
        plan_options.variable_sources =
            variables::describe_sources(&plan_options.variables, &inputs);
        Self::lock_state(backend, kind, options, config, providers, plan_options)
    }

    /// Starts a run whose plan binds the remote object `id` to `addr`, and changes nothing else.
    pub async fn start_import(
        directory: &WorkingDirectory,
        options: &RunOptions,
        addr: InstanceAddr,
        id: String,
    ) -> Result<Self> {
        let plan_options = PlanOptions {
            mode: Mode::RefreshOnly,
            refresh: Refresh::None,
            import: Some((addr, id)),
            ..PlanOptions::default()
        };
        Self::start(directory, RunKind::Import, options, plan_options).await
    }

    /// Locks the state of the saved plan `file`, and checks that the plan still applies to it.
    /// Returns the plan to pass to [`Run::apply`].
    pub fn resume(
        directory: &WorkingDirectory,
        options: &RunOptions,
        file: PlanFile,
    ) -> Result<(Self, Plan)> {
        let PlanFile { header, config, plan, .. } = file;
        if plan.errored {
            return Err(PlanFileError::Incomplete.into());
        }
        if config.get_composition().is_some() {
            let run = Self::from_roots(
                resume_roots(directory, options, &header, (config, &plan))?,
                options,
            )?;
            return Ok((Self { needs_recheck: true, ..run }, plan));
        } else if options.roots.is_some() {
            return Err(OptionsError::DiffersFromSavedPlan("-all").into());
        }
        let (selection, selected) = (header.selection.clone(), get_selected_workspace(directory)?);
        if selected != selection.workspace {
            let planned = selection.workspace;
            return Err(PlanFileError::WorkspaceMismatch { planned, selected }.into());
        }
        let inputs = directory.load_inputs(&options.variables)?;
        let root = &config.root().module;
        let backend = Backend::for_selection(directory, selection, root, &inputs, &options.paths)?;
        let providers = directory.open_required_providers(&config)?;
        header.check_providers(&*providers)?;
        let variables = variables::evaluate_for_saved_plan(directory, &config, &inputs, &plan)?;
        let plan_options = PlanOptions { variables, ..PlanOptions::default() };
        let run =
            Self::lock_state(backend, RunKind::Apply, options, config, providers, plan_options)?;
        header.check_state(run.states.state(), &plan)?;
        Ok((Self { needs_recheck: true, ..run }, plan))
    }

    fn lock_state(
        backend: Backend,
        kind: RunKind,
        options: &RunOptions,
        config: Config,
        providers: Arc<Plugins>,
        plan_options: PlanOptions,
    ) -> Result<Self> {
        backend.check_local_run()?;
        let session = backend.open_state(options.lock, kind.get_lock_operation())?;
        tracing::info!(
            modules = config.modules().len(),
            workspace = backend.workspace(),
            serial = session.state().serial,
            "opened the state"
        );
        check_single_root(backend.directory().path(), &config, session.state())?;
        let states = RunStates::Single { backend: backend.into(), session: session.into() };
        Self::new(config, providers, states, plan_options, options)
    }

    fn from_roots(run: RootsRun, options: &RunOptions) -> Result<Self> {
        Self::new(
            run.config,
            run.providers,
            RunStates::Roots(run.states.into()),
            run.plan_options,
            options,
        )
    }

    fn new(
        config: Config,
        providers: Arc<Plugins>,
        states: RunStates,
        plan_options: PlanOptions,
        options: &RunOptions,
    ) -> Result<Self> {
        states.directory().frontend().prepare_cancellation()?;
        let parallelism = options.parallelism.map(Into::into);
        Ok(Self {
            config,
            providers,
            idle_processes: IdleProcesses::default(),
            states,
            plan_options,
            parallelism,
            needs_recheck: false,
        })
    }

    /// The configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The providers, which have the schemas for rendering a plan.
    pub fn providers(&self) -> &Arc<Plugins> {
        &self.providers
    }

    /// The selected workspace.
    pub fn workspace(&self) -> &str {
        self.states.workspace()
    }

    /// Returns the values that were given for root variables.
    pub fn get_variables(&self) -> &std::collections::BTreeMap<String, plumb_value::Value> {
        &self.plan_options.variables
    }

    /// Returns the state as the backend stores it.
    pub fn get_stored_state(&self) -> &plumb_state::State {
        self.states.state()
    }

    pub(crate) fn directory(&self) -> &WorkingDirectory {
        self.states.directory()
    }

    pub(crate) fn plan_options(&self) -> &PlanOptions {
        &self.plan_options
    }

    pub(crate) fn create_engine<'a>(
        &'a self,
        config: &'a Config,
        events: &'a dyn Events,
    ) -> Result<Engine<'a>> {
        let engine = self.directory().create_engine(config, &*self.providers, events)?;
        let roots = match &self.states {
            RunStates::Single { .. } => Default::default(),
            RunStates::Roots(states) => states.create_contexts(),
        };
        let idle_processes = self.idle_processes.clone();
        Ok(Engine { parallelism: self.parallelism, roots, idle_processes, ..engine })
    }

    /// Creates a plan. If planning fails, the plan is `errored` and the diagnostics have the cause.
    pub async fn plan(&self, events: &dyn Events) -> Result<PlanOutcome> {
        let stored = self.states.state();
        let engine = self.create_engine(&self.config, events)?;
        let mut outcome = engine.plan(stored, self.plan_options.clone()).await;
        outcome.plan.prior.in_flight.clone_from(&stored.in_flight);
        if !outcome.plan.errored {
            outcome.diagnostics.extend(report_missing_invocations(&outcome.plan));
            outcome.plan.errored = outcome.diagnostics.has_errors();
        }
        Ok(outcome)
    }

    /// Fails if the destroy `plan` forgets an object because of `lifecycle { destroy = false }`.
    pub fn check_forgotten_objects(&self, plan: &Plan) -> Result<()> {
        let is_retained =
            |change: &&plumb_engine::Change| match self.config.resource(&change.addr.config()) {
                Some(block) => !block.lifecycle.destroy,
                None => plan.prior.object(&change.object_addr()).is_some_and(|it| it.skip_destroy),
            };
        let forgotten = plan.changes.iter().filter(|change| change.action == Action::Forget);
        match forgotten.filter(is_retained).count() {
            0 => Ok(()),
            count => {
                let detail = format!(
                    "{count} of the objects have destroy = false, so they left the state and still exist. With -suppress-forget-errors this is no error."
                );
                Err(Diagnostic::error("Destroy left forgotten objects", detail).into())
            }
        }
    }

    /// Writes `plan` to `path` with mode 0600, encrypted if the configuration requires it.
    /// `warnings` are stored as they are, so the caller must redact ephemeral values from them.
    pub fn save_plan(&self, plan: &Plan, warnings: &[Diagnostic], path: &Path) -> Result<()> {
        plan_file::check_output_path(self.directory(), path)?;
        let header = PlanFileHeader::new(&self.states, &self.config, &*self.providers, warnings);
        let bytes = self.states.encrypt_plan(plan_file::encode_plan(&header, plan)?)?;
        plumb_files::write_private(&self.directory().resolve_path(path), &bytes)
            .with_summary(plan_file::WRITE_FAILED)
    }

    /// Applies `plan`, and stores the state even if the apply fails. `approver` decides on changes
    /// beyond `plan`; `&true` and `&false` are approvers.
    pub async fn apply(
        &mut self,
        plan: &Plan,
        events: &dyn Events,
        approver: &dyn Approver,
    ) -> Result<ApplyResult> {
        if plan.errored {
            return Err(PlanFileError::Incomplete.into());
        }
        plan.options.check_applicable()?;
        let updated_plan = Box::pin(self.recheck(plan, events)).await?;
        let plan = updated_plan.as_ref().unwrap_or(plan);
        let recorder = self.states.begin(plan, list_planned_work(plan))?;
        let tracker = OperationTracker::new(events);
        let engine = self.create_engine(&self.config, &tracker)?;
        let mut outcome =
            engine.apply(plan, &self.plan_options.variables, &*recorder, approver).await;
        if let Err(error) = self.states.commit(&self.config, &outcome.state) {
            outcome.diagnostics.extend(Diagnostics::from(error));
        }
        let report = outcome.diagnostics.has_errors().then(|| tracker.into_report(plan, &outcome));
        Ok(ApplyResult { outcome, report })
    }

    /// Creates a plan and applies it without review. Changes beyond that plan are not applied.
    /// Any error diagnostic is returned as an error.
    pub async fn plan_and_apply(&mut self, events: &dyn Events) -> Result<ApplyOutcome> {
        let PlanOutcome { plan, diagnostics } = self.plan(events).await?;
        self.directory().check_diagnostics(diagnostics)?;
        let mut outcome = self.apply(&plan, events, &false).await?.outcome;
        self.directory().check_diagnostics(std::mem::take(&mut outcome.diagnostics))?;
        Ok(outcome)
    }

    /// Releases the state's lock. Unlike dropping the run, it returns a failure.
    pub fn unlock(&mut self) -> Result<()> {
        self.states.close()
    }
}

/// Returns a diagnostic for each `-invoke` address for which `plan` invokes nothing.
fn report_missing_invocations(plan: &Plan) -> impl Iterator<Item = Diagnostic> {
    let targets = plan.options.invoke.iter().filter_map(|address| address.parse::<Target>().ok());
    targets.filter(|target| !plan.invocations.iter().any(|it| target.contains(&it.action))).map(
        |target| {
            let detail = format!("{target} matches no action instance that can be invoked.");
            // As in Terraform, a block with `count = 0` is valid.
            if target.has_keys() || plan.options.is_targeted() || !plan.deferred.is_empty() {
                Diagnostic::error("Invalid action", detail)
            } else {
                Diagnostic::warning("No action to invoke", detail)
            }
        },
    )
}

/// Returns the provider operations of `plan`, for the running-apply marker of a remote state.
fn list_planned_work(plan: &Plan) -> PlannedWork {
    let operations = plan.changes.iter().filter_map(|change| {
        let operation = match change.action {
            action if action.creates() => Operation::Create,
            Action::Update => Operation::Update,
            Action::Delete => Operation::Delete,
            _ => return None,
        };
        Some((change.object_addr(), operation))
    });
    PlannedWork {
        operations: operations.collect(),
        deferred_blocks: plan.deferred.iter().map(|block| block.address.clone()).collect(),
    }
}
