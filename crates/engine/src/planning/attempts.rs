//! Runs a plan. It can take several attempts, because detected moves can reveal further ones.

use std::cell::RefCell;

use futures_util::FutureExt;
use plumb_config::Config;
use plumb_config::addr::{InstanceAddr, Mode as BlockMode, Rooted};
use plumb_state::State;
use plumb_syntax::Diagnostics;
use rustc_hash::{FxHashMap, FxHashSet};

use super::checks::{check_options, check_patterns};
use super::context::{PlanContext, PlanStores};
use super::finalize::finalize_plan;
use super::imports::find_import_provider;
use super::layout::AppliedMoves;
use super::move_detection::{detect_moves, may_reveal_more_moves};
use super::planner::Planner;
use super::refresh::{find_prefetchable_objects, prefetch_objects};
use super::refresher::StateRefresher;
use crate::context::{RunContext, get_current_timestamp};
use crate::diagnostics::DiagnosticSink;
use crate::evaluation::{EvaluationContext, Evaluator, InstanceGraph, Phase, ValueStore};
use crate::explain::ProvenanceTracker;
use crate::file_inputs::FileInputs;
use crate::graph::{ConfigGraph, NodeKind, Selection, build_graph, check_self_references};
use crate::moves::{Moves, Removals};
use crate::options::{Mode, PlanOptions, Refresh};
use crate::plan::{Action, Move, Plan};
use crate::providers::{CallLimiter, ProcessPool, ProviderContext, ProviderRegistry};
use crate::roots::{Transfers, unify_equal_providers};
use crate::rule_checks::check_rules;
use crate::scheduler::{Outcome, Work};
use crate::sensitive::SensitiveStrings;
use crate::validate::{Coverage, check_import_targets, validate_graph};
use crate::walk::{WalkContext, walk_graph};

/// The length of the longest chain of dependents that is searched for moves. Each link costs a walk.
const MAX_MOVE_DEPTH: usize = 16;

/// Validates the configuration, refreshes `state` and computes the changes.
pub(crate) async fn create_plan(
    run: RunContext<'_>,
    state: &State,
    mut options: PlanOptions,
    diagnostics: &mut Diagnostics,
) -> Plan {
    if !options.invoke.is_empty() {
        options.mode = Mode::RefreshOnly;
    }
    if options.query {
        (options.mode, options.refresh) = (Mode::RefreshOnly, Refresh::None);
    }
    let timestamp = get_current_timestamp();
    let plan = validate_and_plan(run, state, (&options, &timestamp), diagnostics).await;
    let plan = plan.unwrap_or_else(|| Plan { prior: state.clone(), ..Plan::default() });
    let rule_files = run.config.list_project_files();
    record_options(Plan { timestamp, rule_files, ..plan }, run.config, options)
}

async fn validate_and_plan(
    run: RunContext<'_>,
    state: &State,
    (options, timestamp): (&PlanOptions, &str),
    diagnostics: &mut Diagnostics,
) -> Option<Plan> {
    let graph = &build_graph(run, state, diagnostics).await?;
    diagnostics.extend(check_import_targets(graph, options));
    diagnostics.extend(check_self_references(graph));
    let is_complete =
        options.mode == Mode::Normal && !options.is_targeted() && !diagnostics.has_errors();
    let coverage = if is_complete { Coverage::OptionalBlocks } else { Coverage::AllBlocks };
    let processes = &ProcessPool::default();
    let validate_all = || Box::pin(validate_graph(run, graph, processes, Coverage::AllBlocks));
    let validation = validate_graph(run, graph, processes, coverage).await;
    diagnostics.extend(if is_complete && validation.has_errors() {
        validate_all().await
    } else {
        validation
    });
    if diagnostics.has_errors() {
        return None;
    }
    let moves = &diagnostics.check(Moves::evaluate(run, &options.variables))?;
    let sensitive_strings = &SensitiveStrings::new(run.events);
    let inputs = AttemptInputs { run, graph, options, timestamp, processes, sensitive_strings };
    let mut plan = inputs.plan_with_moves(state, moves, diagnostics).await;
    if !diagnostics.has_errors() {
        diagnostics.extend(check_patterns(graph, options, &plan));
        let stored = state.instances().map(|(addr, ..)| addr);
        let addrs = stored.chain(plan.changes.iter().map(|change| change.addr.clone()));
        diagnostics.extend(check_rules(graph, addrs, is_complete && plan.deferred.is_empty()));
    }
    // Planning has not validated the deferred blocks.
    if is_complete && !plan.deferred_nodes.is_empty() {
        diagnostics.extend(validate_all().await);
    }
    plan.sensitive_strings = sensitive_strings.get_sensitive();
    plan.nonsensitive_strings = sensitive_strings.get_nonsensitive();
    Some(plan)
}

/// Stores `options` in `plan`, except the values of ephemeral variables.
fn record_options(mut plan: Plan, config: &Config, mut options: PlanOptions) -> Plan {
    plan.roots = config.iter_root_modules().filter_map(|root| root.path.get_root_addr()).collect();
    for (name, variable) in config.list_run_variables() {
        if variable.ephemeral {
            let is_set = options.variables.remove(&name).is_some_and(|value| !value.is_null());
            plan.ephemeral_variables.extend(is_set.then_some(name));
        } else if let Some(value) = options.variables.get(&name).or(variable.default.as_ref()) {
            plan.variables.insert(name, value.unmark_deep());
        }
    }
    Plan { options, ..plan }
}

/// The stored objects as one attempt sees them.
#[derive(Default)]
pub(super) struct Layout {
    pub state: RefCell<State>,
    pub moves: AppliedMoves,
    pub held_instances: RefCell<FxHashSet<InstanceAddr>>,
    /// The updates that an earlier attempt found to follow a held destroy, each with its object.
    pub blocked_updates: FxHashMap<InstanceAddr, InstanceAddr>,
    /// The sources of detected moves. An `import` block for one would name the moved object.
    pub vacated_instances: FxHashSet<InstanceAddr>,
    pub transfers: Transfers,
}

impl Layout {
    fn apply_detected_moves(&mut self, moves: &[Move]) {
        self.transfers.add_moves(self.state.get_mut(), moves.iter().map(|it| (&it.from, &it.to)));
        self.moves.apply_detected(self.state.get_mut(), moves);
        self.vacated_instances.extend(moves.iter().map(|Move { from, .. }| from.clone()));
    }
}

/// What all attempts at one plan share.
#[derive(Clone, Copy)]
pub(super) struct AttemptInputs<'a> {
    pub run: RunContext<'a>,
    pub graph: &'a ConfigGraph<'a>,
    pub options: &'a PlanOptions,
    pub timestamp: &'a str,
    pub processes: &'a ProcessPool,
    pub sensitive_strings: &'a SensitiveStrings<'a>,
}

impl AttemptInputs<'_> {
    async fn plan_with_moves(
        &self,
        stored: &State,
        moves: &Moves,
        diagnostics: &mut Diagnostics,
    ) -> Plan {
        let mut state = stored.clone();
        let previous = moves.apply(self.run.config, &mut state, diagnostics);
        let mut layout = Layout { state: RefCell::new(state), ..Layout::default() };
        layout.transfers.add_moves(stored, previous.iter().map(|(to, from)| (from, to)));
        layout.transfers.rebind_providers(self.graph, layout.state.get_mut());
        layout.moves.previous = previous;
        let (options, refresher) = (self.options, &StateRefresher::default());
        if options.no_destroy && options.detect_moves {
            // A held replacement is no candidate for a move.
            let options = &PlanOptions { no_destroy: false, ..options.clone() };
            Box::pin(AttemptInputs { options, ..*self }.detect_moves(
                &mut layout,
                moves,
                refresher,
            ))
            .await;
        }
        let (mut plan, mut attempt_diagnostics) =
            self.detect_moves(&mut layout, moves, refresher).await;
        // Only a whole plan shows which updates are held, so their dependents need another attempt.
        let blocked = plan
            .held_changes
            .iter()
            .filter(|held| held.omits_dependents && held.change.action == Action::Update);
        layout.blocked_updates = blocked
            .filter_map(|held| Some((held.change.addr.clone(), held.awaits.clone()?)))
            .collect();
        if !layout.blocked_updates.is_empty() {
            (plan, attempt_diagnostics) =
                Box::pin(self.detect_moves(&mut layout, moves, refresher)).await;
        }
        diagnostics.extend(attempt_diagnostics);
        plan
    }

    /// Plans, and with `-detect-moves` repeats that until `layout` has all possible moves.
    async fn detect_moves(
        &self,
        layout: &mut Layout,
        moves: &Moves,
        refresher: &StateRefresher,
    ) -> (Plan, Diagnostics) {
        loop {
            let (mut plan, diagnostics) = self.run_attempt(layout, moves, refresher).await;
            let mut move_sets = vec![plan.possible_moves.clone()];
            if may_reveal_more_moves(&plan) {
                move_sets.extend(Box::pin(self.find_further_moves(layout, moves, &plan)).await);
            }
            if !self.options.detect_moves || plan.possible_moves.is_empty() {
                plan.possible_moves = move_sets.concat();
                plan.possible_moves.sort_by(|left, right| left.from.cmp(&right.from));
                return (plan, diagnostics);
            }
            move_sets.iter().for_each(|moves| layout.apply_detected_moves(moves));
        }
    }

    /// Returns the sets of moves that become possible in turn, once those of `plan` are applied.
    /// These attempts emit no events, read no objects, and hold all unchanged instances.
    async fn find_further_moves(
        &self,
        base: &Layout,
        moves: &Moves,
        plan: &Plan,
    ) -> Vec<Vec<Move>> {
        let options = &PlanOptions { refresh: Refresh::None, ..self.options.clone() };
        let unchanged = plan
            .changes
            .iter()
            .filter(|change| change.action == Action::NoOp || change.import.is_some());
        let data_sources = plan
            .prior
            .instances()
            .map(|(addr, ..)| addr)
            .filter(|addr| addr.mode() == BlockMode::Data);
        let mut layout = Layout {
            state: RefCell::new(plan.prior.clone()),
            moves: base.moves.clone(),
            vacated_instances: base.vacated_instances.clone(),
            blocked_updates: FxHashMap::default(),
            transfers: Transfers::default(),
            held_instances: RefCell::new(
                unchanged.map(|change| change.addr.clone()).chain(data_sources).collect(),
            ),
        };
        // In the prior state, moves across types are complete.
        layout.moves.previous.retain(|new, old| new.type_name() == old.type_name());
        let (mut move_sets, mut last_moves) = (Vec::new(), plan.possible_moves.clone());
        for _ in 0..MAX_MOVE_DEPTH {
            layout.apply_detected_moves(&last_moves);
            layout
                .held_instances
                .get_mut()
                .extend(last_moves.into_iter().map(|Move { to, .. }| to));
            let (run, processes) =
                (RunContext { events: &(), ..self.run }, &ProcessPool::default());
            let inputs = AttemptInputs { run, options, processes, ..*self };
            let (next, _) = inputs.run_attempt(&layout, moves, &StateRefresher::default()).await;
            move_sets.push(next.possible_moves.clone());
            if !may_reveal_more_moves(&next) {
                break;
            }
            last_moves = next.possible_moves;
        }
        move_sets
    }

    async fn run_attempt(
        &self,
        layout: &Layout,
        moves: &Moves,
        refresher: &StateRefresher,
    ) -> (Plan, Diagnostics) {
        self.graph.rules.set_moves(layout.moves.previous.iter());
        let files = &FileInputs::for_plan(self.graph);
        let create_plan = async |context: PlanContext<'_>| {
            context.walk.diagnostics.report(check_options(&context));
            if context.walk.diagnostics.has_errors() {
                return Plan { prior: layout.state.borrow().clone(), ..Plan::default() };
            }
            let plan = plan_all_nodes(context, moves).await;
            if !self.run.cancel.is_cancelled() {
                context.walk.diagnostics.report(layout.transfers.check_plan(context.walk, &plan));
            }
            Plan { transfers: layout.transfers.list_moves(), ..plan }
        };
        let (plan, diagnostics) = self.run_in_context(layout, refresher, files, create_plan).await;
        (Plan { file_digests: files.take_digests(), ..plan }, diagnostics)
    }

    /// Calls `walk` with a new evaluator and new provider instances.
    pub async fn run_in_context<Output>(
        &self,
        layout: &Layout,
        refresher: &StateRefresher,
        files: &FileInputs,
        walk: impl AsyncFnOnce(PlanContext<'_>) -> Output,
    ) -> (Output, Diagnostics) {
        let Self { run, graph, options, processes, sensitive_strings, .. } = *self;
        let mut selection = Selection::new(graph, options, &layout.state.borrow());
        if options.generate_config {
            let imports = graph.config.root().module.imports.iter();
            selection.include_nodes(
                graph,
                imports.filter_map(|import| find_import_provider(graph, import)),
            );
        }
        selection.include_nodes(graph, layout.transfers.iter_source_providers(graph));
        let provenance = &ProvenanceTracker::new(run, graph, options, &layout.state.borrow());
        let requested_replacements = options.resolve_replacements(&layout.state.borrow());
        let stores = &PlanStores {
            blocked_updates: layout.blocked_updates.clone(),
            ..PlanStores::new(&layout.state.borrow(), requested_replacements)
        };
        let diagnostics = &DiagnosticSink::default();
        let (instances, values) = (&InstanceGraph::new(graph), &ValueStore::new(graph));
        let limiter = &CallLimiter::new(run.parallelism, run.cancel);
        let providers = &ProviderRegistry::new(ProviderContext {
            run,
            graph,
            processes,
            limiter,
            sensitive_strings,
            diagnostics,
        });
        let evaluator = &Evaluator::new(EvaluationContext {
            run,
            graph,
            options,
            phase: Phase::Plan,
            timestamp: Some(self.timestamp),
            instances,
            values,
            provenance: Some(provenance),
            files: Some(files),
            sensitive_strings,
            diagnostics,
        });
        let context = PlanContext {
            walk: WalkContext { selection: &selection, evaluator, providers },
            provenance,
            state: &layout.state,
            moves: &layout.moves,
            removals: &Removals::new(run.config),
            refresher,
            held_instances: &layout.held_instances,
            had_object: &|addr| layout.vacated_instances.contains(addr),
            stores,
        };
        (providers.supervise(walk(context)).await, diagnostics.take_diagnostics())
    }
}

async fn plan_all_nodes(context: PlanContext<'_>, moves: &Moves) -> Plan {
    let (planner, walk) = (Planner::new(context), context.walk);
    let prefetchable = find_prefetchable_objects(&context);
    let outcomes =
        walk_graph(walk.evaluator, walk.selection, walk.get_task_limit(), |node, inherited| {
            match node.node.kind {
                NodeKind::Prefetch(provider) if inherited == Outcome::Done => {
                    let addrs = prefetchable.get(&provider).map_or(&[][..], Vec::as_slice);
                    Work::Running(
                        prefetch_objects(&context, provider, addrs)
                            .map(|()| Outcome::Done)
                            .boxed_local(),
                    )
                }
                _ => planner.plan_node(node, inherited),
            }
        })
        .await;
    planner.plan_unmatched(|_| true).await;
    let (candidates, mut draft) = (planner.take_move_candidates(), planner.take_draft());
    if !candidates.is_empty() && !walk.diagnostics.has_errors() {
        let unified = unify_equal_providers(walk, &draft.changes);
        let changes: Vec<_> = unified.iter().map(|change| &**change).collect();
        draft.plan.possible_moves = detect_moves(&context, &changes, &candidates).await;
    }
    finalize_plan(&context, moves, &outcomes, draft).await
}
