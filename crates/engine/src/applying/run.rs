//! Sets up an apply, runs the executor, and collects the results.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use plumb_config::Config;
use plumb_config::addr::{InstanceAddr, Mode as BlockMode};
use plumb_state::{Edit, ObjectAddr, Recorder, State};
use plumb_syntax::{Diagnostic, Diagnostics};
use plumb_value::Value;
use rustc_hash::FxHashSet;

use super::approval::Approver;
use super::change_set::ChangeSet;
use super::check_results::{convert_check, merge_planned_checks};
use super::context::ApplyContext;
use super::executor::Executor;
use super::nodes::create_output_edit;
use super::progress::ApplyProgress;
use super::state_writer::StateWriter;
use super::triggers::TriggerRegistry;
use crate::context::RunContext;
use crate::diagnostics::DiagnosticSink;
use crate::evaluation::{
    EvaluationContext, Evaluator, InstanceGraph, Phase, RunHost, ValueStore,
    update_stored_remote_states,
};
use crate::explain::ProvenanceTracker;
use crate::file_inputs::FileInputs;
use crate::graph::{ConfigGraph, Selection, build_graph};
use crate::moves::Removals;
use crate::options::{Mode, PlanOptions};
use crate::order::{NodeStatus, NodeStatuses, StepStatus};
use crate::plan::{Action, Check, DeferReason, HeldChange, Plan, Summary};
use crate::providers::{CallLimiter, ProcessPool, ProviderContext, ProviderRegistry};
use crate::scheduler::Outcome;
use crate::sensitive::SensitiveStrings;
use crate::stop::Stop;
use crate::walk::WalkContext;

pub struct ApplyOutcome {
    /// The complete state. Store it whether or not there are errors.
    pub state: State,
    /// The operations that succeeded.
    pub summary: Summary,
    pub diagnostics: Diagnostics,
    pub checks: Vec<Check>,
    /// The changes that the approver declined.
    pub remaining: Option<Plan>,
    /// What `-no-destroy` held, in the plan and during the apply.
    pub held_changes: Vec<HeldChange>,
}

pub(crate) async fn apply_plan(
    run: RunContext<'_>,
    plan: &Plan,
    variables: &BTreeMap<String, Value>,
    (recorder, approver): (&dyn Recorder, &dyn Approver),
) -> ApplyOutcome {
    let (writer, mut diagnostics) = (StateWriter::new(&plan.prior, recorder), Diagnostics::new());
    let options = diagnostics.check(restore_options(run.config, plan, variables));
    let graph = build_graph(run, &plan.prior, &mut diagnostics).await;
    let files = graph
        .as_ref()
        .and_then(|graph| diagnostics.check(FileInputs::for_apply(graph, plan, &RunHost(run))));
    // The plan has already shown the configuration's warnings.
    diagnostics.retain(Diagnostic::is_error);
    let (mut checks, mut remaining) = (plan.checks.clone(), None);
    let mut held_changes = plan.held_changes.clone();
    if let (Some(graph), Some(options), Some(files), false) =
        (&graph, &options, &files, diagnostics.has_errors())
    {
        let sink = DiagnosticSink::default();
        (checks, remaining) = execute_plan(
            run,
            (graph, options, files),
            plan,
            (&writer, &sink),
            (approver, &mut held_changes),
        )
        .await;
        diagnostics = sink.take_diagnostics();
        let edits = update_stored_remote_states(run, graph, &writer.state.borrow());
        if !edits.is_empty() && options.mode != Mode::Destroy {
            diagnostics.check(writer.record_edits(edits));
        }
        diagnostics.check(
            writer.record_edits(vec![Edit::Checks(checks.iter().map(convert_check).collect())]),
        );
    }
    let (state, summary) = writer.into_results();
    ApplyOutcome { state, summary, diagnostics, checks, remaining, held_changes }
}

/// Returns the options of `plan`, with the ephemeral variables in `variables`.
pub(crate) fn restore_options(
    config: &Config,
    plan: &Plan,
    variables: &BTreeMap<String, Value>,
) -> Result<PlanOptions, Diagnostics> {
    let (mut options, mut errors) = (plan.options.clone(), Diagnostics::new());
    if plan.errored {
        let detail = "Planning failed, so this plan shows only part of the changes.";
        errors.push(Diagnostic::error("Cannot apply incomplete plan", detail));
    }
    errors.check(options.check_applicable());
    for (name, variable) in
        config.list_run_variables().into_iter().filter(|(_, variable)| variable.ephemeral)
    {
        if let Some(value) = variables.get(&name) {
            options.variables.insert(name, value.clone());
        } else if plan.ephemeral_variables.contains(&name) {
            let detail = format!(
                "The ephemeral variable {name:?} was set for the plan, which does not keep its value. Set it again."
            );
            errors.error(&variable.span, "No value for required variable", detail);
        }
    }
    errors.into_result(options)
}

/// Returns the check results, and the changes that `approver` declined. Adds to `held_changes`
/// those that `-no-destroy` holds during the apply.
async fn execute_plan(
    run: RunContext<'_>,
    (graph, options, files): (&ConfigGraph<'_>, &PlanOptions, &FileInputs),
    plan: &Plan,
    (writer, diagnostics): (&StateWriter<'_>, &DiagnosticSink),
    (approver, held_changes): (&dyn Approver, &mut Vec<HeldChange>),
) -> (Vec<Check>, Option<Plan>) {
    graph.rules.set_moves(plan.iter_moves());
    let mut selection = Selection::new(graph, options, &plan.prior);
    let destroys = plan.changes.iter().filter(|change| change.action.destroys());
    selection.include_nodes(
        graph,
        destroys.filter_map(|change| graph.providers.get(&change.provider).copied()),
    );
    let (instances, values) = (&InstanceGraph::new(graph), &ValueStore::new(graph));
    plan.modules.iter().for_each(|addr| drop(instances.add_module(addr)));
    // The causes of deferred changes need tags on the final values that they read.
    let provenance = OnceCell::new();
    let create_tracker =
        || provenance.get_or_init(|| ProvenanceTracker::new(run, graph, options, &plan.prior));
    let (processes, limiter) =
        (&ProcessPool::default(), &CallLimiter::new(run.parallelism, run.cancel));
    let sensitive_strings = &SensitiveStrings::new(run.events);
    let providers = &ProviderRegistry::new(ProviderContext {
        run,
        graph,
        processes,
        limiter,
        sensitive_strings,
        diagnostics,
    });
    for &node in graph
        .providers
        .values()
        .filter(|&&node| options.mode == Mode::Normal && selection.includes_node(node))
    {
        providers.mark_unavailable(node, Stop::Deferred(DeferReason::ProviderConfigUnknown));
    }
    let evaluator = &Evaluator::new(EvaluationContext {
        run,
        graph,
        options,
        phase: Phase::Apply,
        timestamp: Some(&plan.timestamp),
        instances,
        values,
        provenance: (!plan.deferred.is_empty()).then(create_tracker),
        files: Some(files),
        sensitive_strings,
        diagnostics,
    });
    let context = &ApplyContext {
        walk: WalkContext { selection: &selection, evaluator, providers },
        plan,
        writer,
        triggers: &TriggerRegistry::default(),
        removals: &Removals::new(run.config),
        inputs: &RefCell::new(plan.inputs.clone()),
        has_later_batch: &Cell::new(false),
        expansions: &RefCell::default(),
    };
    let has_work = options.mode != Mode::RefreshOnly || !plan.invocations.is_empty();
    if diagnostics.report_result(record_planned_results(context)) != Outcome::Done || !has_work {
        return (plan.checks.clone(), None);
    }

    let nodes = NodeStatuses::new(&context.walk, &selection, plan);
    let progress = &ApplyProgress::new(
        nodes,
        load_changes(context),
        options.resolve_replacements(&plan.prior),
    );
    let result = providers
        .supervise(Executor::new(context, progress, &provenance, held_changes).run(approver))
        .await;
    let remaining = result.map_err(|stop| diagnostics.report_stop(stop)).unwrap_or_default();
    let is_complete = remaining.is_none()
        && held_changes.len() == plan.held_changes.len()
        && !diagnostics.has_errors()
        && !run.cancel.is_cancelled()
        && !progress.changes.borrow().records.iter().any(|record| record.is_unfinished());
    writer.finalize_fingerprints(graph, plan, is_complete.then_some(&*context.inputs.borrow()));
    warn_of_missed_actions(context, progress);
    if !run.cancel.is_cancelled() {
        diagnostics.report_result(remove_data_sources(context, progress));
    }
    let unfinished = instances
        .iter_nodes_from(0)
        .filter(|node| progress.nodes.get(node.id) != NodeStatus::Final);
    let is_checked = |node| options.mode != Mode::Destroy && selection.includes_node(node);
    let checks =
        evaluator.checks.take_checks(graph, unfinished.map(|node| node.node.id), is_checked);
    (merge_planned_checks(checks, &plan.checks), remaining)
}

/// The prior state already has the moves and imports. Known outputs are stored first, as in the peers.
fn record_planned_results(context: &ApplyContext) -> Result<(), Stop> {
    let (plan, planned) = (context.plan, context.plan.summary());
    context.writer.update_summary(|summary| {
        (summary.import, summary.moved) = (planned.import, planned.moved)
    });
    let is_final = context.walk.options.mode == Mode::RefreshOnly;
    let outputs = plan.outputs.iter().filter(|output| {
        output.action != Action::NoOp && (is_final || output.after.is_wholly_known())
    });
    let edits = outputs
        .map(|output| create_output_edit(&output.name, &output.after, output.after_sensitive));
    Ok(context.writer.record_edits(edits.collect())?)
}

/// Returns the plan's changes as approved work, and gives each unchanged instance its value.
fn load_changes(context: &ApplyContext) -> ChangeSet {
    let (walk, plan) = (context.walk, context.plan);
    let mut changes = ChangeSet::default();
    changes.reads.clone_from(&plan.instance_reads);
    for block_changes in
        plan.changes.chunk_by(|left, right| left.addr.resource == right.addr.resource)
    {
        let node =
            walk.instances.find_block(&block_changes[0].addr.resource).map(|(node, _)| node.id);
        for change in block_changes {
            walk.sensitive_strings.observe(&change.before);
            change
                .triggered_by
                .iter()
                .for_each(|replacement| context.triggers.register(&change.addr, replacement));
            match (change.action, node) {
                (Action::NoOp, Some(node)) if change.deposed.is_none() => {
                    walk.values.set_instance_value(node, &change.addr.key, change.after.clone())
                }
                (Action::NoOp, _) => {}
                _ => changes.add_approved(Rc::new(change.clone()), &plan.prior),
            }
        }
    }
    plan.deferred_triggers
        .iter()
        .for_each(|(addr, replacement)| context.triggers.register(addr, replacement));
    for invocation in &plan.invocations {
        changes.approval.add_invocation(invocation);
        changes.add_invocation(invocation.clone());
    }
    changes
}

fn warn_of_missed_actions(context: &ApplyContext, progress: &ApplyProgress) {
    let (changes, applied) = (progress.changes.borrow(), progress.held_instances.borrow());
    for record in changes.records.iter().filter(|record| record.actions != StepStatus::Done) {
        let addr = &record.change.addr;
        if changes.iter_invocations(addr).any(|invocation| invocation.follows_write())
            && applied.contains(addr)
        {
            let detail = format!(
                "{addr} was changed, but not all the actions that follow it ran. Run them with -invoke."
            );
            context.walk.diagnostics.report([Diagnostic::warning("Actions did not run", detail)]);
        }
    }
}

/// A destroy removes a data source once no object that it failed to delete depends on it.
fn remove_data_sources(context: &ApplyContext, progress: &ApplyProgress) -> Result<(), Stop> {
    if context.plan.removed_data_sources.is_empty() {
        return Ok(());
    }
    let changes = progress.changes.borrow();
    let remaining = changes
        .records
        .iter()
        .filter(|record| record.is_unfinished() && record.change.addr.mode() == BlockMode::Managed);
    let used: FxHashSet<_> = remaining
        .flat_map(|record| {
            context
                .walk
                .graph
                .iter_all_dependencies(&record.change.addr, record.prior_object.as_ref())
        })
        .collect();
    let unused =
        context.plan.removed_data_sources.iter().filter(|addr| !used.contains(&addr.config()));
    let remove = |addr: &InstanceAddr| Edit::Remove { addr: ObjectAddr::current(addr.clone()) };
    Ok(context.writer.record_edits(unused.map(remove).collect())?)
}
