//! plumb as a library: initialize, validate, plan, apply and test root modules, and edit their states.
//!
//! Every operation takes a [`WorkingDirectory`], which holds an absolute path, an [`Environment`], a
//! cancellation token and a [`Frontend`]. The library does not print, and does not read the process's
//! directory or environment, so one process can work on many directories at once.
//!
//! Futures are not `Send`, because the engine evaluates on one thread. Run them on a current-thread
//! Tokio runtime with I/O and time enabled. Installation and backend calls block that thread.
//!
//! ```no_run
#![doc = include_str!("../examples/apply.rs")]
//! ```
#![warn(missing_docs)]

mod aws_profile;
pub mod backend;
mod durations;
mod error;
mod frontend;
pub mod generate;
pub mod init;
pub mod inspect;
pub mod modules;
pub mod plan_file;
pub mod providers;
mod redact;
pub mod roots;
pub mod run;
pub mod state_commands;
pub mod testing;
mod variables;
mod working_directory;
pub mod workspaces;

pub use error::{Error, Result};
pub use frontend::{Frontend, InitStep, Notice, Prompt};
pub use plumb_backend::PathOverrides;
pub use plumb_config::{Environment, InputFlag};
pub use plumb_engine::{CancellationToken, PlanOptions};
pub use working_directory::WorkingDirectory;
