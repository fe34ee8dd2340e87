//! Validating, planning, ordering and applying.
//!
//! The engine runs on one thread. Evaluation is synchronous, and only calls to providers, to the
//! recorder and to provisioners are awaited, so its futures are not `Send`.

mod applying;
mod cause;
mod collision;
mod compare;
mod context;
mod cycles;
mod decode;
mod diagnostics;
mod durations;
mod engine;
mod evaluation;
mod event;
mod explain;
mod file_inputs;
mod graph;
mod gzip_equivalence;
mod idle_processes;
mod ids;
mod ignore;
mod inspect;
mod moves;
mod object;
mod options;
mod order;
mod plan;
mod planning;
mod providers;
mod review;
mod root_scopes;
mod roots;
mod rule_checks;
mod scheduler;
mod sensitive;
mod stop;
mod usage;
mod validate;
mod walk;

pub use applying::{ApplyOutcome, Approver};
pub use cause::{Cause, CauseKind, UnknownDependency};
pub use context::{AwsSettingReader, RootContext};
pub use durations::{DurationStore, Durations};
pub use engine::{Engine, PlanOutcome};
pub use event::{Event, Events, Operation, Subject};
pub use graph::Outline;
pub use idle_processes::IdleProcesses;
pub use moves::{GeneratedMoves, MoveObstacle};
pub use object::decode_object;
pub use options::{Mode, PlanOptions, Refresh};
pub use plan::{
    Action, Batches, Change, Check, CheckKind, CheckStatus, CheckedInstance, DeferReason, Deferred,
    DeferredNode, Drift, HeldChange, Import, InstanceRead, Invocation, Move, OutputChange, Plan,
    Reason, Roll, Summary, TriggerCondition, TriggeredReplacement,
};
pub use planning::Listing;
pub use planning::RecheckOutcome;
pub use review::{DeferredApproval, DeferredLimit};
pub use roots::{StateSplitter, merge_states, split_plan};
pub use tokio_util::sync::CancellationToken;
