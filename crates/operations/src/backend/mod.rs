//! Connects to a directory's backend, and opens its states.

mod arguments;
mod encryption;
mod error;
mod identity;
mod init;
mod migration;
mod record;
mod remote_state;
mod session;

use std::path::PathBuf;
use std::sync::Arc;

use plumb_backend::Settings;
use plumb_config::{InputFlag, Inputs, Module};
use plumb_state::{LockOptions, SessionOptions, State};
use plumb_syntax::{Diagnostic, Diagnostics};
use serde::{Deserialize, Serialize};

use encryption::EncryptionConfig;
pub use error::BackendError;
pub(crate) use identity::resolve_state_selection;
pub use init::BackendOptions;
pub(crate) use init::initialize_backend;
use record::BackendRecord;
pub(crate) use remote_state::{RemoteStateEncryption, RemoteStateReader};
use session::LockedState;
pub use session::{LockPolicy, StateSession};

use crate::workspaces::get_selected_workspace;
use crate::{Error, Notice, PathOverrides, Result, WorkingDirectory};

/// A directory's backend, with one workspace selected.
pub struct Backend {
    directory: WorkingDirectory,
    selection: StateSelection,
    client: Box<dyn plumb_backend::Backend>,
    encryption: EncryptionConfig,
    /// Receives `errored.tfstate` and the backups of a remote state.
    fallback_directory: PathBuf,
}

/// Identifies one state. A plan file stores it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateSelection {
    settings: Settings,
    pub workspace: String,
}

/// Connects to the backend of `settings`, with its API token from the CLI configuration if it needs one.
fn connect_client(
    directory: &WorkingDirectory,
    settings: &Settings,
    paths: PathOverrides,
) -> Result<Box<dyn plumb_backend::Backend>> {
    let context = directory.create_network_context();
    let token = match settings.find_token_host(&context) {
        Some(host) => directory
            .load_cli_config()?
            .find_token(&host)
            .map_err(|error| plumb_state::Error::Settings(error.to_string()))?,
        None => None,
    };
    Ok(settings.clone().with_token(token).connect(&context, paths)?)
}

impl Backend {
    /// Connects to the backend that `init` configured. Only the root module is loaded.
    pub fn load(
        directory: &WorkingDirectory,
        variables: &[InputFlag],
        paths: &PathOverrides,
    ) -> Result<Self> {
        let inputs = directory.load_inputs(variables)?;
        Self::for_module(directory, &directory.load_root_module(&inputs)?, &inputs, paths)
    }

    /// Opens the state file `path`, whatever the directory's backend is, with the root module's
    /// encryption. The local backend writes no `.backup` file for it.
    pub(crate) fn for_state_file(
        directory: &WorkingDirectory,
        variables: &[InputFlag],
        path: PathBuf,
    ) -> Result<Self> {
        let inputs = directory.load_inputs(variables)?;
        let root = directory.load_root_module(&inputs)?;
        let workspace = get_selected_workspace(directory)?;
        let selection = StateSelection { settings: Settings::implied(), workspace };
        let paths = PathOverrides { state: Some(path), state_out: None, backup: Some("-".into()) };
        Self::for_selection(directory, selection, &root, &inputs, &paths)
    }

    /// Connects to the backend that `init` configured, if `root` still declares it.
    pub(crate) fn for_module(
        directory: &WorkingDirectory,
        root: &Module,
        inputs: &Inputs,
        paths: &PathOverrides,
    ) -> Result<Self> {
        let workspace = get_selected_workspace(directory)?;
        let loader = directory.create_loader(&workspace, inputs);
        let scope = loader.scope(root);
        let declared = arguments::evaluate_backend_block(root, &scope)?;
        let settings = match (declared, BackendRecord::read(directory)?) {
            (None, None) => Settings::implied(),
            (Some(declared), Some(record)) if record.matches(&declared)? => record.to_settings()?,
            (Some(declared), None) => {
                return Err(BackendError::NotInitialized(declared.kind).into());
            }
            (Some(_), Some(_)) => return Err(BackendError::BlockChanged.into()),
            (None, Some(_)) => return Err(BackendError::BlockRemoved.into()),
        };
        let encryption = EncryptionConfig::load(directory, root, &scope)?;
        let selection = StateSelection { settings, workspace: workspace.clone() };
        Self::connect(directory, selection, encryption, paths)
    }

    /// Connects to the state that `selection` identifies, with the encryption of `root`.
    pub(crate) fn for_selection(
        directory: &WorkingDirectory,
        selection: StateSelection,
        root: &Module,
        inputs: &Inputs,
        paths: &PathOverrides,
    ) -> Result<Self> {
        let loader = directory.create_loader(&selection.workspace, inputs);
        let encryption = EncryptionConfig::load(directory, root, &loader.scope(root))?;
        Self::connect(directory, selection, encryption, paths)
    }

    fn connect(
        directory: &WorkingDirectory,
        selection: StateSelection,
        encryption: EncryptionConfig,
        paths: &PathOverrides,
    ) -> Result<Self> {
        let settings = &selection.settings;
        if !settings.is_local() && (paths.state.is_some() || paths.state_out.is_some()) {
            let detail =
                format!("-state and -state-out have no effect on the {} backend.", settings.kind);
            directory.check_diagnostics(Diagnostic::warning("Option ignored", detail).into())?;
        }
        let client = connect_client(directory, settings, paths.clone())?;
        directory.remote_state_encryption().set(encryption.remote_states.clone());
        Ok(Self {
            directory: directory.clone(),
            selection,
            client,
            encryption,
            fallback_directory: directory.path().to_owned(),
        })
    }

    pub(crate) fn with_fallback_directory(self, fallback_directory: PathBuf) -> Self {
        Self { fallback_directory, ..self }
    }

    /// The selected workspace.
    pub fn workspace(&self) -> &str {
        &self.selection.workspace
    }

    pub(crate) fn selection(&self) -> &StateSelection {
        &self.selection
    }

    pub(crate) fn directory(&self) -> &WorkingDirectory {
        &self.directory
    }

    /// Returns whether this is the `local` backend.
    pub fn is_local(&self) -> bool {
        self.selection.settings.is_local()
    }

    pub(crate) fn list_workspaces(&self) -> Result<Vec<String>> {
        Ok(self.client.list_workspaces()?)
    }

    /// Fails if the selected workspace must not be planned or applied locally.
    pub(crate) fn check_local_run(&self) -> Result<()> {
        Ok(self.client.check_local_run(self.workspace())?)
    }

    /// Returns the location of the selected workspace's state, without credentials.
    pub fn get_location(&self) -> Result<String> {
        Ok(self.client.open_store(self.workspace())?.location())
    }

    /// Releases the lock `lock_id`, which another process acquired.
    pub fn force_unlock(&self, lock_id: &str) -> Result<()> {
        Ok(self.client.open_store(self.workspace())?.force_unlock(lock_id)?)
    }

    /// Returns the latest state, including journaled changes, or `None` if there is none.
    /// It takes no lock.
    pub fn read_state(&self) -> Result<Option<State>> {
        let state = self.open_unlocked(self.workspace())?.shared_state();
        Ok(state.map(Arc::unwrap_or_clone))
    }

    /// Locks and reads the selected workspace's state. `operation` is stored in the lock; the peers
    /// use `OperationTypePlan`, `OperationTypeApply` or the name of a command.
    pub fn open_state(&self, lock: LockPolicy, operation: &str) -> Result<StateSession> {
        self.open_workspace(self.workspace(), lock, operation)
    }

    fn open_unlocked(&self, workspace: &str) -> Result<StateSession> {
        self.open_workspace(workspace, LockPolicy::Disabled, "")
    }

    pub(crate) fn open_workspace(
        &self,
        workspace: &str,
        lock: LockPolicy,
        operation: &str,
    ) -> Result<StateSession> {
        let mut session = self.lock_workspace(workspace, lock, operation)?.read()?;
        session.report_warnings();
        Ok(session)
    }

    pub(crate) fn lock_workspace(
        &self,
        workspace: &str,
        lock: LockPolicy,
        operation: &str,
    ) -> Result<LockedState> {
        let directory = &self.directory;
        let options = SessionOptions {
            store: self.client.open_store(workspace)?,
            encryption: self.encryption.state.clone(),
            data_directory: directory.resolve_data_directory(),
            working_directory: self.fallback_directory.clone(),
            persist_interval: plumb_state::read_persist_interval(directory.environment())?,
        };
        let mut has_reported = false;
        let mut should_retry = |_: &plumb_state::Error| {
            if !std::mem::replace(&mut has_reported, true) {
                directory.frontend().report_notice(Notice::WaitingForLock);
            }
            !directory.cancellation().is_cancelled()
        };
        let lock_options = match lock {
            LockPolicy::Disabled => None,
            LockPolicy::Wait(timeout) => {
                // A remote lock outlives the process, so a signal must no longer end the process.
                directory.frontend().prepare_cancellation()?;
                Some(LockOptions { operation, timeout, should_retry: &mut should_retry })
            }
        };
        let is_cancellable = lock != LockPolicy::Disabled;
        match plumb_state::Session::lock(options, lock_options) {
            Ok(session) => {
                Ok(LockedState { session, directory: directory.clone(), is_cancellable })
            }
            Err(_) if is_cancellable && directory.cancellation().is_cancelled() => {
                Err(Error::Cancelled)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn encrypts_plans(&self) -> bool {
        self.encryption.plan.is_enabled()
    }

    /// Fails if the configuration accepts only encrypted plans.
    pub(crate) fn check_unencrypted_plan(&self) -> Result<()> {
        Ok(self.encryption.plan.open(&[]).map(drop)?)
    }

    /// Encrypts the bytes of a plan file, if plan encryption is configured.
    pub(crate) fn encrypt_plan(&self, plaintext: Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.encryption.plan.seal(plaintext)?)
    }

    /// Decodes the state file `name`, whose `bytes` can be encrypted like the stored state.
    pub fn decode_state(&self, bytes: &[u8], name: &str) -> Result<State> {
        let decrypted = plumb_state::encryption::is_encrypted(bytes)
            .then(|| self.encryption.state.open(bytes))
            .transpose()?;
        let plaintext = decrypted.as_ref().map_or(bytes, |decrypted| &decrypted.plaintext);
        Ok(State::decode(plaintext).map_err(|error| error.at(name))?)
    }
}

/// Decrypts the bytes of a plan file with the encryption settings of the directory's root module.
pub(crate) fn decrypt_plan(
    directory: &WorkingDirectory,
    inputs: &Inputs,
    bytes: &[u8],
) -> Result<Vec<u8>> {
    let workspace = get_selected_workspace(directory)?;
    let loader = directory.create_loader(&workspace, inputs);
    let mut diagnostics = Diagnostics::new();
    let root = loader.root_module(&mut diagnostics);
    // A plan contains its configuration, so the directory's may be invalid or missing.
    if plumb_state::encryption::is_encrypted(bytes) {
        diagnostics.into_result(())?;
    }
    let encryption = EncryptionConfig::load(directory, &root, &loader.scope(&root))?;
    Ok(encryption.plan.open(bytes)?.plaintext.into_owned())
}
