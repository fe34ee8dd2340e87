//! A root module's directory, with the environment in which operations run on it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use plumb_backend::DEFAULT_WORKSPACE;
use plumb_config::project::Project;
use plumb_config::{Config, Environment, InputFlag, Inputs, Loader, Manifest, Module};
use plumb_engine::{CancellationToken, Engine, Events};
use plumb_install::{CliConfig, Installed};
use plumb_provider::{Executable, Plugins, Problem, Providers, Settings};
use plumb_syntax::Diagnostics;

use crate::aws_profile::read_aws_setting;
use crate::backend::{RemoteStateEncryption, RemoteStateReader};
use crate::durations::DurationCache;
use crate::error::{IoContext, Result};
use crate::frontend::Frontend;
use crate::redact::redact_diagnostics;
use crate::roots::{RootSettings, open_root_providers};
use crate::workspaces::get_selected_workspace;

/// A root module's directory. Relative paths in options, in the configuration and in the
/// environment are resolved against it, and providers and provisioners run in it.
///
/// Clones share the provider processes. Call [`WorkingDirectory::shut_down_providers`] when done.
#[derive(Clone)]
pub struct WorkingDirectory {
    path: PathBuf,
    original_path: PathBuf,
    environment: Environment,
    frontend: Arc<dyn Frontend>,
    cancellation: CancellationToken,
    remote_state_encryption: RemoteStateEncryption,
    open_plugins: Arc<Mutex<Vec<Arc<Plugins>>>>,
    /// Set for one of several roots.
    root_settings: Option<Arc<RootSettings>>,
}

impl WorkingDirectory {
    /// Opens the directory at the absolute `path`, without a frontend.
    ///
    /// `environment` supplies `TF_VAR_*`, `TF_DATA_DIR`, credentials and all other variables, and
    /// is the whole environment of providers and provisioners.
    pub fn open(path: impl AsRef<Path>, environment: Environment) -> Result<Self> {
        let path = canonicalize_directory(path.as_ref())
            .with_summary("Failed to open the working directory")?;
        Ok(Self {
            original_path: path.clone(),
            path,
            environment,
            frontend: Arc::new(()),
            cancellation: CancellationToken::new(),
            remote_state_encryption: RemoteStateEncryption::default(),
            open_plugins: Arc::default(),
            root_settings: None,
        })
    }

    /// Opens the root module at `path` as a part of this directory's operations.
    pub(crate) fn open_root(&self, path: &Path, settings: RootSettings) -> Result<Self> {
        Ok(Self {
            frontend: self.frontend.clone(),
            cancellation: self.cancellation.clone(),
            open_plugins: self.open_plugins.clone(),
            root_settings: Some(Arc::new(settings)),
            ..Self::open(path, self.environment.clone())?
        })
    }

    pub(crate) fn root_settings(&self) -> Option<&RootSettings> {
        self.root_settings.as_deref()
    }

    pub(crate) fn share_frontend(&self) -> Arc<dyn Frontend> {
        self.frontend.clone()
    }

    /// Sends warnings, progress and prompts to `frontend`.
    #[must_use]
    pub fn with_frontend(self, frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend, ..self }
    }

    /// Cancelling `cancellation` stops new work. An apply then stores its state and returns.
    #[must_use]
    pub fn with_cancellation(self, cancellation: CancellationToken) -> Self {
        Self { cancellation, ..self }
    }

    /// Sets the value of `path.cwd`, which is the directory's own path by default.
    #[must_use]
    pub fn with_original_path(self, original_path: PathBuf) -> Self {
        Self { original_path, ..self }
    }

    /// The absolute path, without symbolic links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The environment variables.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The token that cancels operations on this directory.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    pub(crate) fn frontend(&self) -> &dyn Frontend {
        &*self.frontend
    }

    pub(crate) fn remote_state_encryption(&self) -> &RemoteStateEncryption {
        &self.remote_state_encryption
    }

    /// Returns `path` as an absolute path.
    pub fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.join(path)
    }

    /// Returns `TF_DATA_DIR` or `.terraform`, unresolved: `path.module` of an installed module
    /// starts with it.
    pub(crate) fn get_data_directory(&self) -> &Path {
        Path::new(self.environment.get("TF_DATA_DIR").unwrap_or(".terraform"))
    }

    pub(crate) fn resolve_data_directory(&self) -> PathBuf {
        self.resolve_path(self.get_data_directory())
    }

    /// Fails if `diagnostics` has an error, and otherwise reports its warnings to the frontend.
    pub fn check_diagnostics(&self, diagnostics: Diagnostics) -> Result<()> {
        if diagnostics.has_errors() {
            return Err(diagnostics.into());
        }
        if !diagnostics.is_empty() {
            self.frontend.report_diagnostics(&diagnostics);
        }
        Ok(())
    }

    /// Collects root variable values from the environment, the automatic files and `flags`.
    pub fn load_inputs(&self, flags: &[InputFlag]) -> Result<Inputs> {
        let mut diagnostics = Diagnostics::new();
        let variables = self.environment.iter().map(|(name, value)| (name.into(), value.into()));
        let inputs = Inputs::gather(&self.path, variables, flags, &mut diagnostics);
        // A syntax error does not identify the variable that its line sets.
        let may_be_secret = !diagnostics.is_empty() && self.has_secret_variables();
        self.check_diagnostics(redact_diagnostics(diagnostics, |_| may_be_secret))?;
        Ok(inputs)
    }

    fn has_secret_variables(&self) -> bool {
        let inputs = Inputs::default();
        let root =
            self.create_loader(DEFAULT_WORKSPACE, &inputs).root_module(&mut Diagnostics::new());
        root.variables.values().any(|variable| variable.sensitive || variable.ephemeral)
    }

    pub(crate) fn create_loader<'a>(
        &'a self,
        workspace: &'a str,
        inputs: &'a Inputs,
    ) -> Loader<'a> {
        Loader { base_dir: &self.path, cwd: &self.original_path, workspace, inputs }
    }

    /// Loads the root module without its calls. Warnings are discarded.
    pub(crate) fn load_root_module(&self, inputs: &Inputs) -> Result<Module> {
        let mut diagnostics = Diagnostics::new();
        let workspace = get_selected_workspace(self)?;
        let root = self.create_loader(&workspace, inputs).root_module(&mut diagnostics);
        Ok(diagnostics.into_result(root)?)
    }

    /// Loads the configuration, with the modules that `init` installed.
    pub fn load_config(&self, inputs: &Inputs) -> Result<Config> {
        let mut diagnostics = Diagnostics::new();
        let config = self.load_partial_config(inputs, &mut diagnostics)?;
        self.check_diagnostics(diagnostics)?;
        Ok(config)
    }

    /// Loads the parts of the configuration that have no errors.
    pub(crate) fn load_partial_config(
        &self,
        inputs: &Inputs,
        diagnostics: &mut Diagnostics,
    ) -> Result<Config> {
        let workspace = get_selected_workspace(self)?;
        let mut manifest = Manifest::read(&self.resolve_data_directory())?;
        let loader = self.create_loader(&workspace, inputs);
        let (run_directory, relative_path) = match self.root_settings() {
            Some(root) => (&*root.run_directory, &*root.relative_path),
            None => (&*self.path, "."),
        };
        let config = loader.load_from((run_directory, relative_path), &mut manifest, diagnostics);
        let project = Project::load_as(&self.path, relative_path, diagnostics);
        Ok(self.assign_locked_hosts(config).with_project(project))
    }

    /// Gives each provider in `config` the registry host of its entry in the lock file.
    pub(crate) fn assign_locked_hosts(&self, config: Config) -> Config {
        // An invalid lock file is reported when the providers are opened.
        let versions = self.load_installed_providers().map(|installed| installed.versions());
        config.with_locked_providers(versions.unwrap_or_default().into_keys())
    }

    pub(crate) fn create_network_context(&self) -> plumb_net::Context {
        plumb_net::Context::new(self.environment.clone(), self.path.clone())
            .with_cancellation(self.cancellation.clone())
    }

    /// Reads the CLI configuration: installation methods, hosts and their tokens.
    pub fn load_cli_config(&self) -> Result<CliConfig> {
        let mut config = CliConfig::load(&self.create_network_context())?;
        config.module_downloads = self.root_settings().map(|root| root.module_downloads.clone());
        Ok(config)
    }

    /// Returns the directory of the caches that all working directories share.
    pub fn get_cache_directory(&self) -> Option<PathBuf> {
        plumb_install::find_cache_directory(&self.create_network_context())
    }

    /// Reads the dependency lock file.
    pub fn load_installed_providers(&self) -> Result<Installed> {
        Ok(Installed::open(&self.path, self.get_data_directory(), &self.load_cli_config()?)?)
    }

    /// Returns the installed providers. Each starts when it is first used.
    pub fn open_providers(&self) -> Result<Arc<Plugins>> {
        self.open_plugins(Arc::new(self.load_installed_providers()?))
    }

    /// Like [`Self::open_providers`], with the built-in schemas that `config` needs.
    pub fn open_providers_for_config(&self, config: &Config) -> Result<Arc<Plugins>> {
        if let Some(composition) = config.get_composition() {
            return open_root_providers(self, composition);
        }
        let plugins = self.open_providers()?;
        select_built_in_schemas(&plugins, config);
        Ok(plugins)
    }

    /// Like [`Self::open_providers`], with the built-in schemas that the objects of `state` need.
    pub fn open_providers_for_state(&self, state: &plumb_state::State) -> Result<Arc<Plugins>> {
        let plugins = self.open_providers()?;
        if state.objects().any(|(addr, _, object)| {
            matches!(&object.attributes, plumb_state::Attributes::Json(json)
                if plumb_provider::has_stored_block(addr.instance.type_name(), json.as_str()))
        }) {
            plugins.enable_store_block();
        }
        Ok(plugins)
    }

    /// Like [`Self::open_providers_for_config`], but fails unless the lock file satisfies `config`.
    pub(crate) fn open_required_providers(&self, config: &Config) -> Result<Arc<Plugins>> {
        let (plugins, warnings) = self.open_required_providers_with_warnings(config)?;
        self.check_diagnostics(warnings)?;
        Ok(plugins)
    }

    pub(crate) fn open_required_providers_with_warnings(
        &self,
        config: &Config,
    ) -> Result<(Arc<Plugins>, Diagnostics)> {
        let installed = Arc::new(self.load_installed_providers()?);
        let plugins = self.open_plugins(installed.clone())?;
        select_built_in_schemas(&plugins, config);
        let mut requirements = config.provider_requirements();
        requirements.retain(|addr, _| !plugins.is_reattached(addr));
        installed.check(&requirements)?;
        Ok((plugins, installed.warnings()))
    }

    pub(crate) fn open_plugins(&self, installed: Arc<Installed>) -> Result<Arc<Plugins>> {
        let settings = Settings {
            locate: Box::new(move |addr| {
                let executable = installed.provider(addr).map_err(|error| error.to_string())?;
                Ok(Executable {
                    path: executable.path,
                    version: executable.version.map(|version| version.to_string()),
                    hash: executable.hash,
                })
            }),
            schema_cache: self.get_cache_directory().map(|directory| directory.join("schemas")),
            remote_states: Some(Arc::new(RemoteStateReader { directory: self.clone() })),
            working_directory: self.path.clone(),
            environment: self.environment.clone(),
        };
        let packages = self.root_settings().map(|root| root.packages.clone()).unwrap_or_default();
        let plugins = Arc::new(
            Plugins::new(settings)
                .map_err(Problem::into_diagnostic)?
                .with_shared_packages(packages),
        );
        self.open_plugins.lock().unwrap_or_else(PoisonError::into_inner).push(plugins.clone());
        Ok(plugins)
    }

    /// Creates an engine that this directory's token cancels, with the default parallelism.
    pub(crate) fn create_engine<'a>(
        &self,
        config: &'a Config,
        providers: &'a dyn Providers,
        events: &'a dyn Events,
    ) -> Result<Engine<'a>> {
        Ok(Engine {
            config,
            providers,
            provisioners: &plumb_provisioner::BuiltInProvisioners,
            environment: self.environment.clone(),
            events,
            cancel: self.cancellation.clone(),
            workspace: get_selected_workspace(self)?,
            base_dir: self.path.clone(),
            cwd: self.original_path.clone(),
            parallelism: None,
            roots: Default::default(),
            read_aws_setting,
            idle_processes: Default::default(),
            duration_store: Some(Box::new(DurationCache { directory: self.clone() })),
        })
    }

    /// Stops the provider processes that operations on this directory started, and waits for them.
    /// Later operations start new ones.
    pub async fn shut_down_providers(&self) {
        let open_plugins =
            std::mem::take(&mut *self.open_plugins.lock().unwrap_or_else(PoisonError::into_inner));
        futures_util::future::join_all(open_plugins.iter().map(|plugins| plugins.shutdown())).await;
    }
}

fn canonicalize_directory(path: &Path) -> std::io::Result<PathBuf> {
    let reject = |reason| Err(std::io::Error::other(format!("{} {reason}", path.display())));
    if !path.is_absolute() {
        return reject("is not an absolute path");
    }
    let canonical_path = fs_err::canonicalize(path)?;
    if canonical_path.is_dir() { Ok(canonical_path) } else { reject("is not a directory") }
}

pub(crate) fn select_built_in_schemas(plugins: &Plugins, config: &Config) {
    if plumb_provider::has_store_block(config) {
        plugins.enable_store_block();
    }
}
