//! One command's use of one workspace: lock, read, recover, record, persist, unlock.

mod checkpoint;
mod locking;
mod paths;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use plumb_syntax::Diagnostics;

pub use checkpoint::Checkpoint;
pub use locking::LockOptions;
use paths::SessionPaths;

use crate::encryption::{self, Encryption};
use crate::entry::{Edit, Effect, Entry, Recorder};
use crate::error::{Error, FallbackCopy};
use crate::format::JournalPosition;
use crate::journal::{self, Header, Journal, JournalFile, RecoveredJournal, SnapshotIdentity};
use crate::model::State;
use crate::running_apply::{PlannedWork, RunningApply};
use crate::snapshot::{SharedSnapshotWriter, SnapshotWriter, spawn_snapshot_thread};
use crate::store::StateStore;
use plumb_files as files;

/// Where a workspace's state is, and how to read and write it. Paths are absolute.
pub struct SessionOptions {
    pub store: Box<dyn StateStore>,
    pub encryption: Encryption,
    /// Receives `errored.tfstate`, and the timestamped backups of a remote state.
    pub working_directory: PathBuf,
    /// Holds the journal of a remote state.
    pub data_directory: PathBuf,
    /// The minimum time between two snapshots of an apply.
    pub persist_interval: Duration,
}

/// An open state. Dropping it persists what an apply has recorded, if possible, and unlocks.
pub struct Session {
    writer: SharedSnapshotWriter,
    paths: SessionPaths,
    persist_interval: Duration,
    state: Arc<State>,
    exists: bool,
    /// The next commit must write a snapshot even if it changes nothing.
    needs_write: bool,
    recovered_journal: Option<RecoveredJournal>,
    warnings: Diagnostics,
    is_locked: bool,
    apply: Option<ActiveApply>,
}

/// A session that has its lock and has not read its state. Dropping it unlocks.
pub struct UnreadSession(Session);

impl UnreadSession {
    /// Reads the state and replays its journal.
    pub fn read(self) -> Result<Session, Error> {
        let (is_locked, mut session) = (self.0.is_locked, self.0);
        session.load_state().map_err(|error| match session.local_path() {
            Some(_) if is_locked => Error::LockFailed(Box::new(error)),
            _ => error,
        })?;
        // The peers cannot read a journal, so its entries are persisted as early as possible.
        let is_fully_recovered =
            session.recovered_journal.is_some_and(|journal| !journal.must_keep && !journal.is_live);
        if is_locked
            && is_fully_recovered
            && let Err(error) = session.persist_recovered_journal()
        {
            tracing::warn!("failed to persist the recovered state, keeping the journal: {error}");
        }
        Ok(session)
    }
}

struct ActiveApply {
    journal: Arc<Journal>,
    snapshot_thread: JoinHandle<u64>,
}

impl Session {
    /// Reads the state and replays its journal. Without `lock_options`, opening writes nothing.
    pub fn open(
        options: SessionOptions,
        lock_options: Option<LockOptions<'_>>,
    ) -> Result<Self, Error> {
        Self::lock(options, lock_options)?.read()
    }

    /// The first half of [`Session::open`], which only takes the lock.
    pub fn lock(
        options: SessionOptions,
        lock_options: Option<LockOptions<'_>>,
    ) -> Result<UnreadSession, Error> {
        let SessionOptions { mut store, encryption, .. } = options;
        let is_locked = lock_options.is_some();
        if let Some(lock_options) = lock_options {
            locking::acquire_lock(store.as_mut(), &encryption, lock_options)?;
        }
        let session = Self {
            paths: SessionPaths::new(&*store, &options.working_directory, options.data_directory),
            needs_write: store.has_separate_output(),
            writer: SharedSnapshotWriter::new(SnapshotWriter::new(store, encryption)),
            persist_interval: options.persist_interval,
            state: Arc::default(),
            exists: false,
            recovered_journal: None,
            warnings: Diagnostics::new(),
            is_locked,
            apply: None,
        };
        Ok(UnreadSession(session))
    }

    fn load_state(&mut self) -> Result<(), Error> {
        let mut writer = self.writer.lock();
        // In this order, an apply that ends between the two reads still shows all its changes.
        let journal = JournalFile::read(&self.paths.journal, &writer.encryption)?;
        let (mut state, mut position) = (None, None);
        if let Some(mut snapshot) = writer.read_initial()? {
            self.needs_write |= snapshot.used_fallback;
            if let Some(position) = &snapshot.position
                && let Some(running_apply) = &position.running_apply
                && !journal.as_ref().is_some_and(|journal| journal.continues_from(position))
            {
                running_apply.mark_as_interrupted(Arc::make_mut(&mut snapshot.state));
                self.warnings.push(running_apply.build_warning());
                self.needs_write = true;
            }
            (state, position) = (Some(snapshot.state), snapshot.position);
        }
        if let Some(journal) = journal {
            let (recovered, warning) = journal::recover(&journal, &mut state, position.as_ref());
            if let Some(state) = state.as_mut().filter(|_| recovered.is_live) {
                Arc::make_mut(state).in_flight.clear();
            }
            self.warnings.extend(warning);
            self.recovered_journal = Some(recovered);
        }
        self.exists = state.is_some();
        self.state = state.unwrap_or_default();
        Ok(())
    }

    /// The state as it was opened or last committed. It is empty if none exists.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The state, if one exists, for use after the session has ended.
    pub fn shared_state(&self) -> Option<Arc<State>> {
        self.exists.then(|| self.state.clone())
    }

    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Identifies the state in messages.
    pub fn location(&self) -> String {
        self.writer.lock().store.location()
    }

    /// The absolute path of the state file, if the state is local.
    pub fn local_path(&self) -> Option<PathBuf> {
        self.writer.lock().store.local_path().map(Path::to_owned)
    }

    /// Returns the warnings about an unfinished apply, or a journal that was not replayed.
    pub fn take_warnings(&mut self) -> Diagnostics {
        std::mem::take(&mut self.warnings)
    }

    /// Starts an apply from `start`, whose difference from the stored state is the first entry.
    /// That entry also clears the operations that an earlier run left in flight.
    ///
    /// Unless `work` is empty, a remote state first records that the apply is running.
    pub fn begin(&mut self, start: &State, work: PlannedWork) -> Result<Arc<dyn Recorder>, Error> {
        self.finish_apply(None)?;
        self.persist_recovered_journal()?;
        let mut state = self.state().clone();
        ensure_lineage(&mut state);
        let mut first_entry = diff_contents(&state, start);
        first_entry.0.extend(state.in_flight.keys().map(|addr| Edit::End { addr: addr.clone() }));

        let mut writer = self.writer.lock();
        let base = self.exists.then(|| SnapshotIdentity::new(&self.state));
        let header = Header::new(writer.create_run_id(), state.lineage.clone(), base);
        let running_apply = RunningApply::new(work).filter(|_| writer.store.local_path().is_none());
        let has_marker = running_apply.is_some();
        let encryption = writer.encryption.clone();
        let journal =
            Journal::create(&self.paths.journal, header, state, running_apply, encryption)?;
        if has_marker {
            let mut snapshot = journal.take_snapshot(writer.minimum_serial());
            // The final snapshot removes the marker.
            self.needs_write = true;
            if let Err(error) = writer.write(&mut snapshot.state, snapshot.position) {
                // The upload may have arrived. The empty journal then shows that no operation began.
                self.recovered_journal = Some(RecoveredJournal::default());
                return Err(Error::ApplyNotStarted(Box::new(error)));
            }
        }
        drop(writer);

        let journal = Arc::new(journal);
        let snapshot_thread =
            spawn_snapshot_thread(self.writer.clone(), journal.clone(), self.persist_interval)?;
        self.apply = Some(ActiveApply { journal: journal.clone(), snapshot_thread });
        if !first_entry.0.is_empty() {
            journal.record(&first_entry)?;
        }
        Ok(journal)
    }

    /// Returns a handle that persists the apply that has begun.
    pub fn create_checkpoint(&self) -> Result<Checkpoint, Error> {
        let apply =
            self.apply.as_ref().ok_or_else(|| Error::Journal("no apply has begun".to_owned()))?;
        Ok(Checkpoint { writer: self.writer.clone(), journal: apply.journal.clone() })
    }

    /// Persists the result of an apply, a refresh or an import, unless it equals the stored state.
    /// The lineage and serial of `result` are ignored.
    pub fn commit(&mut self, result: &State) -> Result<(), Error> {
        if self.apply.is_some() {
            return self.finish_apply(Some(result));
        }
        let mut state = self.state().clone();
        let effect = state.advance(&diff_contents(&self.state, result));
        if self.exists && !self.needs_write && effect == Effect::Nothing {
            return self.encrypt_plaintext_copies();
        }
        self.write_state(&mut state).map_err(|cause| self.write_fallback_copy(&state, cause))?;
        self.complete_write(state)
    }

    /// Persists an edited copy of the state, under the stored lineage and the next serial.
    pub fn rewrite(&mut self, mut state: State) -> Result<(), Error> {
        state.lineage.clone_from(&self.state.lineage);
        state.serial = self.state.serial.saturating_add(1);
        self.replace(state)
    }

    /// Persists `state` with its own lineage. Its serial is raised to exceed the stored one.
    pub fn replace(&mut self, mut state: State) -> Result<(), Error> {
        self.write_state(&mut state)?;
        self.complete_write(state)
    }

    /// Writes the state to the file at `path`, with the state's encryption.
    pub fn write_backup(&self, path: &Path) -> Result<(), Error> {
        let writer = self.writer.lock();
        let equals_stored_bytes =
            !self.needs_write && self.recovered_journal.is_none() && self.apply.is_none();
        if equals_stored_bytes && writer.store.copy_to(path)? {
            return Ok(());
        }
        Ok(files::write_private(path, &writer.encode(&self.state, None)?)?)
    }

    /// Writes a backup to `STATE.SECONDS.backup`, as the `state` commands do.
    pub fn write_timestamped_backup(&self) -> Result<(), Error> {
        self.write_backup(&self.paths.choose_timestamped_backup())
    }

    /// Writes a backup into the data directory, and returns its path.
    pub fn write_workspace_backup(&self, workspace: &str) -> Result<PathBuf, Error> {
        let path = self.paths.choose_workspace_backup(workspace);
        self.write_backup(&path).map(|()| path)
    }

    /// Removes the workspace's state from its backend.
    pub fn delete(&mut self) -> Result<(), Error> {
        self.persist_recovered_journal()?;
        self.writer.lock().store.delete()?;
        (self.state, self.exists) = (Arc::default(), false);
        Ok(())
    }

    /// Does what dropping does, and returns the first error.
    pub fn close(&mut self) -> Result<(), Error> {
        let persist_result = self.finish_apply(None);
        let was_locked = std::mem::take(&mut self.is_locked);
        let unlock_result = if was_locked { self.writer.lock().store.unlock() } else { Ok(()) };
        persist_result.and(unlock_result)
    }

    /// Ends the active apply, if any, with a final snapshot, and deletes its journal.
    fn finish_apply(&mut self, result: Option<&State>) -> Result<(), Error> {
        let Some(ActiveApply { journal, snapshot_thread }) = self.apply.take() else {
            return Ok(());
        };
        let last_entry = result
            .map(|result| diff_contents(&journal.take_snapshot(0).state, result))
            .filter(|entry| !entry.0.is_empty());
        if let Some(Err(error)) = last_entry.map(|entry| journal.record(&entry)) {
            tracing::warn!("only the final snapshot will hold the last entry: {error}");
        }
        journal.close();
        let persisted_change_count = snapshot_thread.join().unwrap_or(0);
        let mut snapshot = journal.take_snapshot(0);
        if !self.exists || self.needs_write || snapshot.change_count != persisted_change_count {
            let position = JournalPosition { running_apply: None, ..snapshot.position };
            let write_result = self.writer.lock().write(&mut snapshot.state, position);
            if let Err(cause) = write_result {
                let error = self.write_fallback_copy(&snapshot.state, cause);
                if let Err(error) = journal.unlock_file() {
                    tracing::warn!("failed to unlock the journal: {error}");
                }
                return Err(error);
            }
        }
        files::unless_missing(fs_err::remove_file(&self.paths.journal))?;
        self.complete_write(snapshot.state)
    }

    /// Persists the entries of a recovered journal, then deletes or renames the file.
    fn persist_recovered_journal(&mut self) -> Result<(), Error> {
        let Some(recovered) = self.recovered_journal else { return Ok(()) };
        let path = &self.paths.journal;
        if recovered.is_live {
            return Err(Error::Halted(format!(
                "Another apply is running: it is writing {}.",
                path.display()
            )));
        }
        if recovered.needs_write {
            let mut state = self.state().clone();
            self.write_snapshot(&mut state)?;
            self.state = state.into();
        }
        files::unless_missing(if recovered.must_keep {
            fs_err::rename(path, self.paths.choose_unused_journal())
        } else {
            fs_err::remove_file(path)
        })?;
        self.recovered_journal = None;
        Ok(())
    }

    /// Writes `state` outside an apply, and sets its lineage and serial to the stored ones.
    fn write_state(&mut self, state: &mut State) -> Result<(), Error> {
        self.finish_apply(None)?;
        self.persist_recovered_journal()?;
        ensure_lineage(state);
        self.write_snapshot(state)
    }

    fn write_snapshot(&self, state: &mut State) -> Result<(), Error> {
        let mut writer = self.writer.lock();
        let run_id = writer.create_run_id();
        writer.write(state, JournalPosition { run_id, entry_count: 0, running_apply: None })
    }

    fn complete_write(&mut self, state: State) -> Result<(), Error> {
        (self.state, self.exists, self.needs_write) = (state.into(), true, false);
        self.encrypt_plaintext_copies()
    }

    /// Encrypts, in place, the copies of the state that were written before encryption was enabled.
    fn encrypt_plaintext_copies(&self) -> Result<(), Error> {
        let encryption = self.writer.lock().encryption.clone();
        if !encryption.is_enabled() {
            return Ok(());
        }
        let encrypt_copies = || -> Result<(), Error> {
            for path in self.paths.list_copies()? {
                let bytes = fs_err::read(&path)?;
                if !bytes.is_empty() && !encryption::is_encrypted(&bytes) {
                    files::write_private(&path, &encryption.seal(bytes)?)?;
                }
            }
            Ok(())
        };
        encrypt_copies().map_err(|error| {
            Error::Encryption(format!(
                "The state is stored, but a plaintext backup of it could not be encrypted: {error}"
            ))
        })
    }

    /// Saves a state that could not be persisted, and returns the error that says where it is.
    fn write_fallback_copy(&self, state: &State, cause: Error) -> Error {
        let Ok(bytes) = self.writer.lock().encode(state, None) else { return cause };
        let fallback = match files::write_private(&self.paths.errored_state, &bytes) {
            Ok(()) => FallbackCopy::File(self.paths.errored_state.clone()),
            Err(_) => FallbackCopy::Text(String::from_utf8_lossy(&bytes).into_owned()),
        };
        Error::PersistFailed { cause: Box::new(cause), fallback }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("failed to close the state: {error}");
        }
    }
}

/// Reads the last snapshot of another configuration's state, without its journal.
pub fn read_snapshot(
    store: Box<dyn StateStore>,
    encryption: Encryption,
) -> Result<Option<State>, Error> {
    let snapshot = SnapshotWriter::new(store, encryption).read()?;
    Ok(snapshot.map(|snapshot| Arc::unwrap_or_clone(snapshot.state)))
}

/// Returns the edits from `old` to `new`, except those of `in_flight`, which only the journal tracks.
fn diff_contents(old: &State, new: &State) -> Entry {
    let mut entry = Entry::between(old, new);
    entry.0.retain(|edit| !matches!(edit, Edit::Begin { .. } | Edit::End { .. }));
    entry
}

fn ensure_lineage(state: &mut State) {
    if state.lineage.is_empty() {
        state.lineage = uuid::Uuid::new_v4().to_string();
    }
}
