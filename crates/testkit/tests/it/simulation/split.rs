//! Histories in which a configuration is split into roots at random, and compared with the whole.
//!
//! Before each run, both forms are planned from the same objects and must have the same actions.
//! Then the split form is applied, to a cloud that refuses an invalid order.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use plumb_config::addr::{ConfigResource, InstanceAddr, ProviderAddr, RootAddr, Rooted};
use plumb_engine::{Action, Mode, Plan, RootContext, StateSplitter, merge_states};
use plumb_provider::schema::ProviderSchema;
use plumb_provider::{
    FunctionError, Plugins, Problem, Provider, Providers, RemoteStates, Settings,
};
use plumb_state::{ObjectAddr, State};
use plumb_testkit::{Call, Effect, EngineFixture, Fake, Outcome, Planned};
use plumb_value::Value;

use super::invariants::{self, CheckResult, ensure};
use super::model::Model;
use super::read_setting;
use super::script::Script;
use super::source::source;
use super::split_source::{Partition, ROOT_COUNT, get_root_addr};

/// Each history plans every step twice.
const DEFAULT_HISTORIES: u64 = 60;

#[test]
fn split_configurations_behave_as_whole_ones() {
    let history_count = read_setting("PLUMB_SIMULATION_HISTORIES").unwrap_or(DEFAULT_HISTORIES);
    let first_seed = read_setting("PLUMB_SIMULATION_SEED").unwrap_or(0);
    let (mut situation_counts, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new());
    for seed in first_seed..first_seed + history_count {
        let mut history = SplitHistory::new(seed);
        if let Err(violation) = history.play(&Script::plain(seed), &mut Rng::with_seed(!seed)) {
            println!("seed {seed}: {violation}");
            failures.push(format!("seed {seed}:\n{}{violation}", history.log));
        }
        history
            .situations
            .into_iter()
            .for_each(|(name, count)| *situation_counts.entry(name).or_default() += count);
    }
    println!("{situation_counts:?}");
    let shortest = failures.iter().min_by_key(|log| log.len());
    assert!(
        shortest.is_none(),
        "{} histories failed, such as {}",
        failures.len(),
        shortest.unwrap()
    );
    assert!(history_count < DEFAULT_HISTORIES || situation_counts.values().all(|count| *count > 0));
}

/// A deferred block waits for a replacement that creates first, and an orphan between them waits
/// for the deferred block.
#[test]
fn a_creation_precedes_a_deletion_that_waits_for_a_deferred_block() {
    let seed = 1128;
    let result = SplitHistory::new(seed).play(&Script::plain(seed), &mut Rng::with_seed(!seed));
    assert_eq!(result, Ok(()));
}

/// The fake provider, and the built-in one for `terraform_remote_state`.
struct SplitProviders {
    fake: Fake,
    built_in: Plugins,
}

impl SplitProviders {
    fn select(&self, addr: &ProviderAddr) -> &dyn Providers {
        if addr.is_builtin() { &self.built_in } else { &self.fake }
    }
}

#[async_trait]
impl Providers for SplitProviders {
    async fn schema(&self, addr: &ProviderAddr) -> Result<Arc<ProviderSchema>, Problem> {
        self.select(addr).schema(addr).await
    }

    async fn start(&self, addr: &ProviderAddr) -> Result<Arc<dyn Provider>, Problem> {
        self.select(addr).start(addr).await
    }

    fn call_function(
        &self,
        addr: &ProviderAddr,
        name: &str,
        args: &[Value],
    ) -> Result<Value, FunctionError> {
        self.select(addr).call_function(addr, name, args)
    }

    fn version(&self, addr: &ProviderAddr) -> Option<String> {
        self.select(addr).version(addr)
    }
}

/// Has no outputs, so a value that a root reads can come only from the run.
struct EmptyStates;

#[async_trait]
impl RemoteStates for EmptyStates {
    async fn outputs(
        &self,
        _: Option<&InstanceAddr>,
        _: &str,
        _: &Value,
        _: &str,
    ) -> Result<Option<BTreeMap<String, Value>>, String> {
        Ok(Some(BTreeMap::new()))
    }
}

struct SplitHistory {
    fixture: EngineFixture,
    /// Each root's own state. The fixture has their merger only during a run.
    states: Vec<State>,
    situations: BTreeMap<&'static str, usize>,
    log: String,
}

impl SplitHistory {
    fn new(seed: u64) -> Self {
        let mut fixture = EngineFixture::default();
        let settings = Settings {
            locate: Box::new(|addr| Err(format!("{addr} is not installed"))),
            working_directory: fixture.base_dir.clone(),
            environment: Default::default(),
            schema_cache: None,
            remote_states: Some(Arc::new(EmptyStates)),
        };
        let (fake, built_in) = (fixture.fake.clone(), Plugins::new(settings).unwrap());
        fixture.providers = Arc::new(SplitProviders { fake, built_in });
        fixture.fake.jitter(seed);
        let context = RootContext {
            workspace: "default".into(),
            directory: fixture.base_dir.clone(),
            find_state_owner: Rc::new(|it: &Value| {
                Some(RootAddr::new(it.attr("config")?.attr("path")?.as_str()?))
            }),
        };
        fixture.roots =
            (0..ROOT_COUNT).map(|index| (get_root_addr(index), context.clone())).collect();
        let states = vec![State::default(); ROOT_COUNT];
        Self { fixture, states, situations: BTreeMap::new(), log: String::new() }
    }

    fn play(&mut self, script: &Script, rng: &mut Rng) -> CheckResult {
        for (index, step) in script.steps.iter().enumerate() {
            let (mut model, partition) = (step.model.clone(), Partition::random(&step.model, rng));
            if step.fault.is_some() {
                self.inject_fault(&model, rng);
                self.run(&mut model, &partition)?;
            }
            if step.converge {
                self.run_without_fault(&mut model, &partition)?;
                invariants::check_cloud_matches_model(&self.fixture, &model)?;
                let planned = self.plan_both(&model, &partition)?;
                ensure(!planned.plan.has_changes(), || {
                    format!("the next plan is not empty: {:?}", planned.actions())
                })?;
            }
            if index + 1 == script.steps.len() {
                self.fixture.options.mode = Mode::Destroy;
                self.run_without_fault(&mut model, &partition)?;
            }
        }
        ensure(self.fixture.fake.cloud().objects.is_empty(), || "the destroy left objects".into())
    }

    fn inject_fault(&mut self, model: &Model, rng: &mut Rng) {
        let (change_count, fixture) = (rng.usize(1..6), &mut self.fixture);
        let has_enough_changes = Box::new(move |calls: &[Call]| {
            calls.iter().filter(|call| call.is_change()).count() >= change_count
        });
        match rng.u8(..5) {
            0 | 1 => fixture.crash_when = Some(has_enough_changes),
            2 => fixture.interrupt_when = Some(has_enough_changes),
            _ => {
                let existing = fixture.fake.cloud().names();
                for name in existing.into_iter().chain(model.build_expected_objects().into_keys()) {
                    let operation = rng.choice(["create", "update", "delete"]).unwrap();
                    let effect = if operation != "delete" && rng.bool() {
                        Effect::FailAfter
                    } else {
                        Effect::Fail
                    };
                    if rng.u8(..3) == 0 {
                        fixture.fake.script(&format!("{operation} {name}"), effect);
                    }
                }
            }
        }
    }

    fn run_without_fault(&mut self, model: &mut Model, partition: &Partition) -> CheckResult {
        let outcome = self.run(model, partition)?;
        ensure(!outcome.diagnostics.has_errors(), || format!("it failed: {}", outcome.diagnostics))
    }

    /// Returns the plan of the split form, if it agrees with that of the whole one.
    fn plan_both(&mut self, model: &Model, partition: &Partition) -> Result<Planned, String> {
        let (config, addrs) = (
            partition.build_config(model, &self.states),
            Vec::from_iter((0..ROOT_COUNT).map(get_root_addr)),
        );
        let merged = merge_states(&config, &Vec::from_iter(addrs.iter().zip(&self.states)));
        for root in config.iter_root_modules() {
            self.log += &format!(
                "== {}\n{}\n",
                root.path,
                root.module.sources[0].text().replace('\n', ";")
            );
        }
        self.fixture.state = remove_roots(&merged);
        let whole = self.fixture.plan(&source(model));
        self.fixture.state = merged;
        let split = self.fixture.plan_config(config);
        let [expected, actual] = [&whole, &split].map(describe_plan);
        self.log += &format!("-- plan: {actual:?}\n");
        ensure(expected == actual, || {
            let [missing, extra] = [(&expected, &actual), (&actual, &expected)]
                .map(|(a, b)| Vec::from_iter(a.difference(b)));
            format!("the split plan lacks {missing:?} and has {extra:?} {}", split.diagnostics)
        })?;
        Ok(split)
    }

    fn run(&mut self, model: &mut Model, partition: &Partition) -> Result<Outcome, String> {
        let planned = self.plan_both(model, partition)?;
        let outcome = self.fixture.apply_plan(planned);
        self.log +=
            &format!("-- calls: {:?}, errors: {}\n", outcome.changes(), outcome.diagnostics);
        if !outcome.planned.plan.errored {
            self.fixture.fake.behave();
            self.store_states(&outcome)?;
            self.count_situations(&outcome);
            invariants::check_no_refusals(&self.fixture)?;
            invariants::check_state_matches_cloud(&self.fixture)?;
            invariants::check_changes_are_approved(&outcome, true)?;
            invariants::check_summary_counts(&outcome)?;
        }
        // A deferred block can wait for a destroy that waits for it, which both forms refuse.
        let mut errors = outcome.diagnostics.iter().filter(|it| it.is_error());
        if errors.clone().any(|it| it.summary.contains("wait for each other"))
            && model.make_counts_constant()
        {
            return self.run(model, partition);
        }
        match errors.find(|it| !["Scripted failure", "Interrupted"].contains(&&*it.summary)) {
            Some(error) => Err(format!("the run failed: {error}")),
            None => Ok(outcome),
        }
    }

    /// Stores each root's part of the result, which its own journal entries must also produce.
    fn store_states(&mut self, outcome: &Outcome) -> CheckResult {
        let mut splitter = StateSplitter::default();
        let mut replayed = splitter.split_state(&outcome.planned.plan.prior);
        for entry in &outcome.journal {
            for (root, entry) in splitter.split_entry(entry) {
                replayed.entry(root).or_default().apply(&entry);
            }
        }
        let mut results = splitter.split_state(&self.fixture.state);
        for (index, stored) in self.states.iter_mut().enumerate() {
            let [result, replayed] = [&mut results, &mut replayed]
                .map(|it| it.remove(&get_root_addr(index)).unwrap_or_default());
            let list_objects = |state: &State| {
                Vec::from_iter(state.objects().map(|(addr, _, it)| (addr, it.id())))
            };
            ensure(list_objects(&result) == list_objects(&replayed), || {
                "a journal disagrees with its state".into()
            })?;
            let encoded = result.encode().unwrap();
            let json: serde_json::Value = serde_json::from_slice(&encoded).unwrap();
            let text = json["resources"].to_string();
            ensure(!text.contains("\"root.") && !text.contains("\"root["), || {
                format!("the peers cannot read {text}")
            })?;
            *stored = State::decode(&encoded).unwrap();
        }
        Ok(())
    }

    fn count_situations(&mut self, outcome: &Outcome) {
        let plan = &outcome.planned.plan;
        let has_cross_root_condition =
            plan.changes.iter().filter(|it| it.conditional).any(|change| {
                let mut sources = change.unknown_dependencies.iter().flat_map(|it| &it.on);
                sources.any(|source| source.get_root_addr() != change.addr.get_root_addr())
            });
        let has_cross_root_inheritance = plan.changes.iter().any(|change| {
            let source = change.inherited_from.as_deref().and_then(RootAddr::split_name);
            source.is_some_and(|(root, _)| Some(root) != change.addr.get_root_addr())
        });
        for (name, has_happened) in [
            ("a failed apply", outcome.diagnostics.has_errors()),
            ("a crash", outcome.summary.is_none()),
            ("a deferred block", !plan.deferred.is_empty()),
            ("a transfer", !plan.transfers.is_empty()),
            ("a conditional replacement across roots", has_cross_root_condition),
            ("create_before_destroy across roots", has_cross_root_inheritance),
        ] {
            *self.situations.entry(name).or_default() += usize::from(has_happened);
        }
    }
}

fn is_link(block: &ConfigResource) -> bool {
    &*block.name.type_name == "terraform_remote_state"
}

fn strip_dependencies(dependencies: &[ConfigResource]) -> Vec<ConfigResource> {
    let blocks = dependencies.iter().filter(|it| !is_link(it)).map(Rooted::without_root);
    Vec::from_iter(BTreeSet::from_iter(blocks))
}

/// Returns the objects of `merged` as the whole configuration would store them.
fn remove_roots(merged: &State) -> State {
    let mut state = State::default();
    for (addr, resource, object) in
        merged.objects().filter(|(addr, ..)| !is_link(&addr.instance.config()))
    {
        let mut object = plumb_state::Object::clone(object);
        object.dependencies = strip_dependencies(&object.dependencies).into();
        object.metadata.inputs = None;
        let addr = ObjectAddr { instance: addr.instance.without_root(), ..addr };
        state.put(&addr, &resource.provider.without_root(), Arc::new(object));
    }
    state
}

/// Returns what must not depend on the split: errors, actions, deferrals, and the dependencies
/// that unchanged objects record.
fn describe_plan(Planned { plan, diagnostics, .. }: &Planned) -> BTreeSet<String> {
    let errors = diagnostics.iter().filter(|it| it.is_error()).map(|it| it.summary.clone());
    if plan.errored {
        return errors.collect();
    }
    let deferred =
        plan.deferred.iter().map(|it| format!("deferred {}", it.resource.without_root()));
    plan.changes.iter().map(|change| describe_change(plan, change)).chain(deferred).collect()
}

fn describe_change(plan: &Plan, change: &plumb_engine::Change) -> String {
    let is_kept = change.action == Action::NoOp;
    let dependencies = plan
        .prior
        .current(&change.addr)
        .filter(|_| is_kept)
        .map(|it| strip_dependencies(&it.dependencies));
    let (addr, condition) =
        (change.addr.without_root(), if change.conditional { " if needed" } else { "" });
    format!("{:?}{condition} {addr} {:?} {dependencies:?}", change.action, change.deposed)
}
