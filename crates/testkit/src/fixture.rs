//! The engine, a fake provider and a state, all in memory.
//!
//! Every run also checks what must always hold: the plan and the state survive being saved, and
//! the journal adds up to the state that the apply returns.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use plumb_config::Config;
use plumb_config::addr::InstanceAddr;
use plumb_engine::{
    Action, Approver, Change, DeferredApproval, Engine, Plan, PlanOptions, Summary,
};
use plumb_provider::Providers;
use plumb_state::{Attributes, Entry, Object, Recorder, State};
use plumb_syntax::Diagnostics;
use plumb_value::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::{Call, Fake};

/// Only a run that will never end takes this long.
const DEADLOCK: Duration = Duration::from_secs(120);

/// A moment in an apply, told by the calls so far.
pub type CallPredicate = Box<dyn Fn(&[Call]) -> bool>;

pub struct EngineFixture {
    pub fake: Fake,
    /// The fake, unless a test puts others here.
    pub providers: Arc<dyn Providers>,
    pub state: State,
    /// For every plan. Its variables go to the apply too.
    pub options: PlanOptions,
    /// Where file functions and provisioners start.
    pub base_dir: std::path::PathBuf,
    pub parallelism: Option<usize>,
    /// The settings of each root, for a combined configuration.
    pub roots: BTreeMap<plumb_config::addr::RootAddr, plumb_engine::RootContext>,
    /// The answer when a further round goes beyond the plan.
    pub approve: bool,
    /// The next apply is cut off, as by `kill -9`, once its calls satisfy this.
    pub crash_when: Option<CallPredicate>,
    /// The next apply is asked to stop, as by Ctrl-C, once its calls satisfy this.
    pub interrupt_when: Option<CallPredicate>,
    /// The next apply's journal takes this many entries, and then fails as on a full disk.
    pub journal_capacity: Option<usize>,
    runtime: Runtime,
}

pub struct Planned {
    pub plan: Plan,
    pub diagnostics: Diagnostics,
    pub calls: Vec<Call>,
    config: Option<Config>,
}

pub struct Outcome {
    pub planned: Planned,
    /// The further plans that the engine asked about.
    pub rounds: Vec<Plan>,
    /// `None` after a crash, or if the plan had errors.
    pub summary: Option<Summary>,
    pub remaining: Option<Plan>,
    /// Those of the apply, or of the plan if that had errors.
    pub diagnostics: Diagnostics,
    pub calls: Vec<Call>,
    pub journal: Vec<Entry>,
}

impl Default for EngineFixture {
    fn default() -> Self {
        let fake = Fake::default();
        Self {
            providers: Arc::new(fake.clone()),
            fake,
            state: State { lineage: "test".into(), ..State::default() },
            options: PlanOptions::default(),
            base_dir: std::env::temp_dir(),
            parallelism: None,
            roots: BTreeMap::new(),
            approve: true,
            crash_when: None,
            interrupt_when: None,
            journal_capacity: None,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }
}

impl EngineFixture {
    /// A fixture in which `config` has been applied.
    #[track_caller]
    pub fn with(config: &str) -> Self {
        let mut fixture = Self::default();
        fixture.apply(config).ok();
        fixture
    }

    /// `config` is `main.tf`, up to any line `-- PATH --`, which starts another file.
    pub fn plan(&self, config: &str) -> Planned {
        let config = match load_config(config) {
            Ok(config) => config,
            Err(diagnostics) => {
                return Planned {
                    plan: Plan::default(),
                    diagnostics,
                    calls: Vec::new(),
                    config: None,
                };
            }
        };
        self.plan_config(config)
    }

    pub fn plan_config(&self, config: Config) -> Planned {
        let planned = self.run(self.engine(&config).plan(&self.state, self.options.clone()));
        assert_eq!(
            planned.plan.errored,
            planned.diagnostics.has_errors(),
            "{}",
            planned.diagnostics
        );
        let mut plan: Plan =
            rmp_serde::from_slice(&rmp_serde::to_vec_named(&planned.plan).unwrap()).unwrap();
        plan.prior = saved(&planned.plan.prior);
        Planned {
            plan,
            diagnostics: planned.diagnostics,
            calls: self.fake.take_calls(),
            config: Some(config),
        }
    }

    /// Reads the objects that `planned` changes again, as before a saved plan is applied. A conflict
    /// becomes an error of the result.
    pub fn recheck(&self, mut planned: Planned) -> Planned {
        if let Some(config) = &planned.config {
            let outcome =
                self.run(self.engine(config).recheck(&planned.plan, &self.options.variables));
            planned.plan = outcome.updated_plan.unwrap_or(planned.plan);
            planned.plan.errored |= outcome.diagnostics.has_errors();
            planned.diagnostics.extend(outcome.diagnostics);
            planned.calls = self.fake.take_calls();
        }
        planned
    }

    /// Returns what `planned` does beyond `reviewed`, as `-within` determines it.
    pub fn find_unreviewed_changes(&self, planned: &Planned, reviewed: &Plan) -> Option<Plan> {
        let (engine, deferred) =
            (self.engine(planned.config.as_ref()?), DeferredApproval::new(reviewed, None));
        self.run(engine.find_unreviewed_changes(&planned.plan, reviewed, &deferred)).unwrap()
    }

    /// Plans, and applies the plan if it has no errors.
    pub fn apply(&mut self, config: &str) -> Outcome {
        self.apply_plan(self.plan(config))
    }

    pub fn apply_plan(&mut self, planned: Planned) -> Outcome {
        let journal = Journal { entries: Mutex::default(), room: self.journal_capacity.take() };
        let asked = Asked { answer: self.approve, rounds: RefCell::default() };
        let (crash, interrupt) = (self.crash_when.take(), self.interrupt_when.take());
        let applied = planned.config.as_ref().filter(|_| !planned.plan.errored).and_then(|config| {
            let engine = self.engine(config);
            self.run(async {
                tokio::select! {
                    biased;
                    () = self.wait_for(&crash) => None,
                    () = async {
                        self.wait_for(&interrupt).await;
                        engine.cancel.cancel();
                        std::future::pending().await
                    } => None,
                    applied = engine.apply(&planned.plan, &self.options.variables, &journal, &asked) => Some(applied),
                }
            })
        });

        // As a session does, the journal starts from the state that the plan refreshed.
        let (is_unlimited, journal) =
            (journal.room.is_none(), journal.entries.into_inner().unwrap());
        if !planned.diagnostics.has_errors() {
            self.state = planned.plan.prior.clone();
            journal.iter().for_each(|entry| _ = self.state.apply(entry));
        }
        let diagnostics = if planned.diagnostics.has_errors() {
            planned.diagnostics.clone()
        } else {
            Diagnostics::default()
        };
        let (rounds, calls) = (asked.rounds.into_inner(), self.fake.take_calls());
        let mut outcome = Outcome {
            planned,
            rounds,
            summary: None,
            remaining: None,
            diagnostics,
            calls,
            journal,
        };
        if let Some(applied) = applied {
            if is_unlimited {
                assert_eq!(
                    ids(&self.state),
                    ids(&applied.state),
                    "the journal and the returned state hold other objects"
                );
            }
            self.state = applied.state;
            (outcome.summary, outcome.remaining, outcome.diagnostics) =
                (Some(applied.summary), applied.remaining, applied.diagnostics);
        }
        self.state = State { in_flight: self.state.in_flight.clone(), ..saved(&self.state) };
        outcome
    }

    /// The current object at an address.
    #[track_caller]
    pub fn object(&self, addr: &str) -> &Object {
        self.state
            .current(&addr.parse().unwrap())
            .unwrap_or_else(|| panic!("the state has no {addr}"))
    }

    /// Changes a stored object, as another tool might.
    pub fn edit_object(&mut self, addr: &str, edit: impl FnOnce(&mut Object)) {
        edit(Arc::make_mut(
            self.state.instance_mut(&addr.parse().unwrap()).unwrap().current.as_mut().unwrap(),
        ));
    }

    /// One stored attribute of the current object at an address.
    #[track_caller]
    pub fn attribute(&self, addr: &str, name: &str) -> Value {
        let Attributes::Json(stored) = &self.object(addr).attributes else {
            panic!("{addr} is in the flat form")
        };
        json::decode_plain(stored.as_str()).unwrap().attr(name).unwrap().clone()
    }

    /// Every object's address; a deposed one has ` deposed` after it.
    pub fn addresses(&self) -> Vec<String> {
        self.state
            .objects()
            .map(|(addr, ..)| name(&addr.instance, addr.deposed.is_some()))
            .collect()
    }

    pub fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(async {
            tokio::time::timeout(DEADLOCK, work).await.expect("the run never ended")
        })
    }

    fn engine<'a>(&'a self, config: &'a Config) -> Engine<'a> {
        Engine {
            roots: self.roots.clone(),
            config,
            providers: &*self.providers,
            provisioners: &plumb_provisioner::BuiltInProvisioners,
            environment: plumb_config::Environment::from_iter(std::env::vars_os()),
            events: &(),
            cancel: CancellationToken::new(),
            workspace: "default".into(),
            base_dir: self.base_dir.clone(),
            cwd: self.base_dir.clone(),
            parallelism: self.parallelism,
            read_aws_setting: |_, _, _, _| None,
            duration_store: None,
            idle_processes: Default::default(),
        }
    }

    async fn wait_for(&self, moment: &Option<CallPredicate>) {
        let Some(moment) = moment else { return std::future::pending().await };
        while !self.fake.has_seen(moment) {
            tokio::task::yield_now().await;
        }
    }
}

impl Planned {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.diagnostics.has_errors(), "the plan failed: {}", self.diagnostics);
        self
    }

    /// Asserts that the plan failed, with these words in its errors.
    #[track_caller]
    pub fn fails(self, words: &str) -> Self {
        assert_fails(&self.diagnostics, words);
        self
    }

    /// Every change but the no-ops, as in `Create fake_thing.a`.
    #[track_caller]
    pub fn actions(&self) -> Vec<String> {
        assert!(!self.diagnostics.has_errors(), "the plan failed: {}", self.diagnostics);
        let changes = self.plan.changes.iter().filter(|it| it.action != Action::NoOp);
        changes
            .map(|it| format!("{:?} {}", it.action, name(&it.addr, it.deposed.is_some())))
            .collect()
    }

    #[track_caller]
    pub fn change(&self, addr: &str) -> &Change {
        let found =
            self.plan.changes.iter().find(|it| name(&it.addr, it.deposed.is_some()) == addr);
        found.unwrap_or_else(|| panic!("the plan has no {addr}: {}", self.diagnostics))
    }

    /// The calls with this label.
    pub fn calls(&self, label: &str) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.label == label).collect()
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.diagnostics.has_errors(), "the run failed: {}", self.diagnostics);
        self
    }

    /// Asserts that the plan was good and the apply failed, with these words in its errors.
    #[track_caller]
    pub fn fails(self, words: &str) -> Self {
        assert!(!self.planned.diagnostics.has_errors(), "the plan failed: {}", self.diagnostics);
        assert_fails(&self.diagnostics, words);
        self
    }

    /// The labels of the creations, updates and deletions, in the order in which they started.
    pub fn changes(&self) -> Vec<&str> {
        self.calls.iter().filter(|call| call.is_change()).map(|call| call.label.as_str()).collect()
    }

    /// The first call of the apply with this label.
    #[track_caller]
    pub fn call(&self, label: &str) -> &Call {
        let found = self.calls.iter().find(|call| call.label == label);
        found.unwrap_or_else(|| panic!("there was no {label} among {:?}", self.changes()))
    }

    /// Whether `first` had ended when `second` started.
    #[track_caller]
    pub fn in_order(&self, first: &str, second: &str) -> bool {
        self.call(first).ended.is_some_and(|ended| ended < self.call(second).started)
    }
}

#[track_caller]
fn assert_fails(diagnostics: &Diagnostics, words: &str) {
    let found = diagnostics
        .iter()
        .any(|it| it.is_error() && it.to_string().to_lowercase().contains(&words.to_lowercase()));
    assert!(found, "no error says {words:?}: [{diagnostics}]");
}

fn name(addr: &InstanceAddr, deposed: bool) -> String {
    format!("{addr}{}", if deposed { " deposed" } else { "" })
}

fn saved(state: &State) -> State {
    State::decode(&state.encode().unwrap()).unwrap()
}

/// The address, id and taint of every managed object.
fn ids(state: &State) -> BTreeMap<String, (Option<String>, bool)> {
    let managed = state
        .objects()
        .filter(|(addr, ..)| addr.instance.resource.name.mode == plumb_config::addr::Mode::Managed);
    managed.map(|(addr, _, object)| (addr.to_string(), (object.id(), object.tainted))).collect()
}

/// Loads the text that [`EngineFixture::plan`] takes.
pub fn load_config(text: &str) -> Result<Config, Diagnostics> {
    let mut files = vec![("main.tf", String::new())];
    for line in text.lines() {
        match line.trim().strip_prefix("-- ").and_then(|it| it.strip_suffix(" --")) {
            Some(path) => files.push((path, String::new())),
            None => files.last_mut().unwrap().1.extend([line, "\n"]),
        }
    }
    Config::from_files(&files.iter().map(|(path, text)| (*path, text.as_str())).collect::<Vec<_>>())
}

struct Journal {
    entries: Mutex<Vec<Entry>>,
    room: Option<usize>,
}

#[async_trait]
impl Recorder for Journal {
    fn record(&self, entry: &Entry) -> Result<(), plumb_state::Error> {
        let mut entries = self.entries.lock().unwrap();
        if self.room == Some(entries.len()) {
            return Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into());
        }
        entries.push(entry.clone());
        Ok(())
    }

    async fn sync(&self) -> Result<(), plumb_state::Error> {
        tokio::task::yield_now().await;
        Ok(())
    }
}

struct Asked {
    answer: bool,
    rounds: RefCell<Vec<Plan>>,
}

#[async_trait(?Send)]
impl Approver for Asked {
    async fn approve(&self, round: &Plan) -> bool {
        self.rounds.borrow_mut().push(round.clone());
        self.answer
    }
}
