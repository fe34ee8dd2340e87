//! An open state: its lock policy, its backups, and unlocking on every exit path.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

use crate::{Error, Result, WorkingDirectory};

/// Whether to lock the state. The default locks it, and fails at once if it is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockPolicy {
    /// Take no lock.
    Disabled,
    /// Retry until this timeout while another process holds the lock.
    Wait(Duration),
}

impl Default for LockPolicy {
    fn default() -> Self {
        Self::Wait(Duration::ZERO)
    }
}

/// A state that has been locked as its `LockPolicy` says, and has not been read.
pub(crate) struct LockedState {
    pub(super) session: plumb_state::UnreadSession,
    pub(super) directory: WorkingDirectory,
    /// Whether a cancellation makes `read` fail.
    pub(super) is_cancellable: bool,
}

impl LockedState {
    pub fn read(self) -> Result<StateSession> {
        let Self { session, directory, is_cancellable } = self;
        let result =
            session.read().map(|session| StateSession { session, directory: directory.clone() });
        if is_cancellable && directory.cancellation().is_cancelled() {
            return Err(Error::Cancelled);
        }
        Ok(result?)
    }
}

/// An open state. Dropping it releases the lock, and reports a failure to the frontend.
pub struct StateSession {
    session: plumb_state::Session,
    directory: WorkingDirectory,
}

impl StateSession {
    /// Reports the warnings about an unfinished apply or a journal to the frontend.
    pub(crate) fn report_warnings(&mut self) {
        self.directory.frontend().report_diagnostics(&self.session.take_warnings());
    }

    /// Copies an existing state to `path`, or by default to a new file named after the state and
    /// the current time.
    pub(crate) fn back_up(&self, path: Option<&Path>) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        Ok(match path.filter(|path| *path != Path::new("-")) {
            Some(path) => self.write_backup(&self.directory.resolve_path(path)),
            None => self.write_timestamped_backup(),
        }?)
    }
}

impl Deref for StateSession {
    type Target = plumb_state::Session;

    fn deref(&self) -> &Self::Target {
        &self.session
    }
}

impl DerefMut for StateSession {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.session
    }
}

impl Drop for StateSession {
    fn drop(&mut self) {
        if let Err(error) = self.session.close() {
            self.directory.frontend().report_diagnostics(&Error::from(error).into());
        }
    }
}
