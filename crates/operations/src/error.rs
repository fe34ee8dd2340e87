//! The library's error type, and its conversion to diagnostics.

use plumb_syntax::{Diagnostic, Diagnostics};

use crate::backend::BackendError;
use crate::init::InitError;
use crate::plan_file::PlanFileError;
use crate::roots::RootsError;
use crate::run::OptionsError;
use crate::state_commands::StateCommandError;
use crate::workspaces::WorkspaceError;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Convert it to [`Diagnostics`] to show it with its summary and source range.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Errors in the configuration, the variables or the installed dependencies, or from a provider.
    #[error(transparent)]
    Diagnostics(#[from] Diagnostics),
    /// The state could not be read, locked or written.
    #[error(transparent)]
    State(#[from] plumb_state::Error),
    /// The backend is not initialized as the configuration requires.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// An option of `init` or of provider installation cannot be used.
    #[error(transparent)]
    Init(#[from] InitError),
    /// The plan options contradict each other.
    #[error(transparent)]
    Options(#[from] OptionsError),
    /// A plan file cannot be read, written or applied.
    #[error(transparent)]
    PlanFile(#[from] PlanFileError),
    /// An operation on several root modules was refused.
    #[error(transparent)]
    Roots(#[from] RootsError),
    /// A query or an edit of the state was refused.
    #[error(transparent)]
    StateCommand(#[from] StateCommandError),
    /// A workspace operation was refused.
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    /// The apply would overwrite values that its plan did not show, so nothing was applied.
    #[error("{diagnostics}")]
    ChangedSinceReview {
        /// Each object as the plan showed it, and as it is now.
        conflicts: Vec<plumb_engine::Drift>,
        /// An error for each object.
        diagnostics: Diagnostics,
    },
    /// The root module has no configuration files.
    #[error(
        "The directory has no .tf files. For the root modules under it, use -all. To destroy everything in its state, use -destroy."
    )]
    NoConfiguration,
    /// The root module of an import has no configuration files.
    #[error("The directory has no .tf files. An import requires a resource block for its address.")]
    NoConfigurationForImport,
    /// The directory's cancellation token was cancelled before the state was opened.
    #[error("The operation was cancelled while the state was being opened.")]
    Cancelled,
    /// A file operation failed.
    #[error("{source}")]
    Io {
        /// What was attempted, as a diagnostic's summary.
        summary: &'static str,
        /// The cause. Its message names the path.
        source: std::io::Error,
    },
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Diagnostics(diagnostic.into())
    }
}

/// Where a peer has the same error, the summary is the peer's, because other tools match on it.
impl From<Error> for Diagnostics {
    fn from(error: Error) -> Self {
        let (summary, detail): (String, String) = match error {
            Error::Diagnostics(diagnostics) | Error::ChangedSinceReview { diagnostics, .. } => {
                return diagnostics;
            }
            Error::State(error) => return convert_state_error(error).into(),
            Error::Backend(error) => (error.get_summary().into(), error.to_string()),
            Error::Init(error) => (error.get_summary().into(), error.to_string()),
            Error::Options(error) => (error.get_summary().into(), error.to_string()),
            Error::PlanFile(error) => (error.get_summary(), error.to_string()),
            Error::Roots(error) => (error.get_summary().into(), error.to_string()),
            Error::StateCommand(error) => (error.get_summary().into(), error.to_string()),
            Error::Workspace(error) => (error.get_summary(), error.to_string()),
            Error::NoConfiguration => ("No configuration files".into(), error.to_string()),
            Error::NoConfigurationForImport => {
                ("No Terraform configuration files".into(), error.to_string())
            }
            Error::Cancelled => ("Interrupted".into(), error.to_string()),
            Error::Io { summary, source } => (summary.into(), source.to_string()),
        };
        Diagnostic::error(summary, detail).into()
    }
}

fn convert_state_error(error: plumb_state::Error) -> Diagnostic {
    let is_locked = matches!(error, plumb_state::Error::Locked { .. });
    let mut diagnostic = Diagnostic::from(error);
    if is_locked {
        diagnostic.detail.push_str(
            "\n\nWait for the lock with -lock-timeout. If the process that holds it has exited, run `plumb force-unlock ID`.",
        );
    }
    diagnostic
}

/// Converts the error of a file operation to [`Error::Io`].
pub(crate) trait IoContext<T> {
    fn with_summary(self, summary: &'static str) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> IoContext<T> for Result<T, E> {
    fn with_summary(self, summary: &'static str) -> Result<T> {
        self.map_err(|source| Error::Io { summary, source: source.into() })
    }
}
