//! The state: its model, stored format, journal and encryption.
//!
//! Every call blocks, and may be made inside or outside an async runtime. Only `Recorder::sync` is async.

pub mod encryption;
mod entry;
mod error;
mod format;
mod instances;
mod journal;
mod json;
mod lock;
mod model;
mod moving;
mod object;
mod running_apply;
mod session;
mod snapshot;
mod store;

pub use entry::{Edit, Effect, Entry, NoopRecorder, Recorder};
pub use error::{Error, FallbackCopy};
pub use format::FormatError;
pub use instances::Instances;
pub use json::{Extra, Json};
pub use lock::LockInfo;
pub use model::{
    CheckResult, CheckStatus, CheckedObject, Instance, ObjectAddr, Operation, Output, Resource,
    State,
};
pub use moving::{MoveError, Moves};
pub use object::{
    Attributes, DeposedKey, FINGERPRINTS_VERSION_KEY, Fingerprints, Object, ObjectMetadata,
};
pub use running_apply::PlannedWork;
pub use session::{Checkpoint, LockOptions, Session, SessionOptions, UnreadSession, read_snapshot};
pub use snapshot::{DEFAULT_PERSIST_INTERVAL, read_persist_interval};
pub use store::StateStore;
