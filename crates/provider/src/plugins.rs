//! The providers of a real run: installed executables and the built-in ones.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use futures_util::future::join_all;
use plumb_config::Environment;
use plumb_config::addr::ProviderAddr;
use plumb_config::addr::RootAddr;
use plumb_value::Value;
use tokio::sync::OnceCell;

use crate::builtin::{BuiltIn, RemoteStates};
use crate::plugin::{CacheFile, Endpoint, FunctionCaller, Launcher, Origin};
use crate::schema::ProviderSchema;
use crate::shared::{SharedPackage, SharedPackages};
use crate::{ExecutionContext, FunctionError, Problem, Provider, Providers};

/// An installed and verified provider.
#[derive(Clone, Debug)]
pub struct Executable {
    pub path: PathBuf,
    pub version: Option<String>,
    /// Names this very build; its schema is cached under it.
    pub hash: String,
}

/// Finds a provider, or says why it cannot be used. It may block.
pub type Locate = Box<dyn Fn(&ProviderAddr) -> Result<Executable, String> + Send + Sync>;

pub struct Settings {
    pub locate: Locate,
    /// The root module's directory, absolute. Providers resolve relative paths against it.
    pub working_directory: PathBuf,
    /// The complete environment of provider processes. `TF_REATTACH_PROVIDERS` is read from it.
    pub environment: Environment,
    /// The directory for cached schemas.
    pub schema_cache: Option<PathBuf>,
    /// Without it, `terraform_remote_state` is refused.
    pub remote_states: Option<Arc<dyn RemoteStates>>,
}

/// Use it from one runtime, and call [`Plugins::shutdown`] before that ends.
pub struct Plugins {
    settings: Arc<Settings>,
    context: Arc<ExecutionContext>,
    reattached: HashMap<ProviderAddr, Endpoint>,
    slots: Mutex<HashMap<ProviderAddr, Arc<Slot>>>,
    has_store_block: AtomicBool,
    packages: Arc<SharedPackages>,
    roots: BTreeMap<RootAddr, Arc<Plugins>>,
}

/// What is known of one plugin. Each part is worked out once.
#[derive(Default)]
struct Slot {
    executable: OnceLock<Result<Executable, String>>,
    launcher: OnceCell<Result<Arc<Launcher>, Problem>>,
    package: OnceLock<Arc<SharedPackage>>,
}

impl Slot {
    fn executable(&self, settings: &Settings, addr: &ProviderAddr) -> Result<Executable, String> {
        self.executable.get_or_init(|| (settings.locate)(addr)).clone()
    }
}

impl Plugins {
    /// Starts nothing yet. Fails if `TF_REATTACH_PROVIDERS` is set and invalid.
    pub fn new(settings: Settings) -> Result<Self, Problem> {
        let reattached = match settings.environment.get("TF_REATTACH_PROVIDERS") {
            None => HashMap::new(),
            Some(json) => Endpoint::from_reattach(json).map_err(|error| {
                Problem::error(
                    "Invalid TF_REATTACH_PROVIDERS",
                    format!("It cannot be used: {error}."),
                )
            })?,
        };
        let context = Arc::new(ExecutionContext {
            working_directory: settings.working_directory.clone(),
            environment: settings.environment.clone(),
        });
        Ok(Self {
            settings: Arc::new(settings),
            context,
            reattached,
            slots: Mutex::default(),
            has_store_block: AtomicBool::new(false),
            packages: Arc::default(),
            roots: BTreeMap::new(),
        })
    }

    /// Shares schemas and function processes with all other users of `packages`.
    #[must_use]
    pub fn with_shared_packages(self, packages: Arc<SharedPackages>) -> Self {
        Self { packages, ..self }
    }

    /// Returns a value that has no plugin of its own, and the plugins of each of `roots`.
    pub fn combine(roots: BTreeMap<RootAddr, Arc<Plugins>>) -> Self {
        let (working_directory, environment) = (PathBuf::new(), Environment::default());
        let locate = Box::new(|addr: &ProviderAddr| Err(format!("{addr} belongs to no root")));
        let context = ExecutionContext {
            working_directory: working_directory.clone(),
            environment: environment.clone(),
        };
        let settings = Settings {
            locate,
            working_directory,
            environment,
            schema_cache: None,
            remote_states: None,
        };
        let (reattached, slots, has_store_block, packages) = Default::default();
        Self {
            settings: settings.into(),
            context: context.into(),
            reattached,
            slots,
            has_store_block,
            packages,
            roots,
        }
    }

    /// Adds the `store` block to the schema of `terraform_data`. Call it before any schema is read.
    pub fn enable_store_block(&self) {
        self.has_store_block.store(true, Ordering::Relaxed);
    }

    /// Whether somebody else runs this provider, so that it need not be installed.
    pub fn is_reattached(&self, addr: &ProviderAddr) -> bool {
        self.reattached.contains_key(addr)
    }

    /// Asks every provider process to exit, and waits for that. Those that linger are killed.
    pub async fn shutdown(&self) {
        let slots = std::mem::take(&mut *self.slots.lock().unwrap_or_else(PoisonError::into_inner));
        let launchers = slots.values().filter_map(|slot| slot.launcher.get()?.as_ref().ok());
        join_all(launchers.map(|launcher| launcher.shutdown())).await;
    }

    fn built_in(&self, addr: &ProviderAddr) -> Option<BuiltIn> {
        match BuiltIn::find(addr).filter(|_| !self.is_reattached(addr))? {
            BuiltIn::Terraform if self.has_store_block.load(Ordering::Relaxed) => {
                Some(BuiltIn::TerraformWithStore)
            }
            built_in => Some(built_in),
        }
    }

    fn slot(&self, addr: &ProviderAddr) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        slots.entry(addr.clone()).or_default().clone()
    }

    async fn launcher(&self, addr: &ProviderAddr) -> Result<Arc<Launcher>, Problem> {
        let slot = self.slot(addr);
        let load = || async {
            let (origin, cache) = self.origin(addr, slot.clone()).await?;
            let mut loaded = None;
            let load_schema = async {
                let launcher = Launcher::load(addr.clone(), origin.clone(), cache.clone()).await?;
                Ok::<_, Problem>(loaded.insert(launcher).schema.clone())
            };
            let schema =
                self.get_package(&slot).schema.get_or_try_init(|| load_schema).await?.clone();
            Ok(Arc::new(
                loaded
                    .unwrap_or_else(|| Launcher::with_schema(addr.clone(), origin, cache, schema)),
            ))
        };
        slot.launcher.get_or_init(load).await.clone()
    }

    /// The executable of `slot` must have been located, unless it is reattached.
    fn get_package<'s>(&self, slot: &'s Slot) -> &'s SharedPackage {
        slot.package.get_or_init(|| match slot.executable.get() {
            Some(Ok(executable)) => self.packages.get_package(&executable.hash),
            _ => Arc::default(),
        })
    }

    async fn origin(
        &self,
        addr: &ProviderAddr,
        slot: Arc<Slot>,
    ) -> Result<(Origin, Option<CacheFile>), Problem> {
        if let Some(endpoint) = self.reattached.get(addr) {
            return Ok((Origin::Running(endpoint.clone()), None));
        }
        let (settings, addr) = (self.settings.clone(), addr.clone());
        // Verifying a large executable takes a second, in which other providers can start.
        let located = tokio::task::spawn_blocking(move || slot.executable(&settings, &addr)).await;
        let executable = located
            .unwrap_or_else(|error| Err(error.to_string()))
            .map_err(|reason| Problem::error("Provider not available", reason))?;
        let cache = self
            .settings
            .schema_cache
            .as_ref()
            .map(|dir| CacheFile::new(dir, &executable.hash, &self.context.environment));
        let path = self.context.working_directory.join(executable.path);
        Ok((Origin::Executable { path, context: self.context.clone() }, cache))
    }
}

#[async_trait]
impl Providers for Plugins {
    async fn schema(&self, addr: &ProviderAddr) -> Result<Arc<ProviderSchema>, Problem> {
        match self.built_in(addr) {
            Some(built_in) => Ok(built_in.schema()),
            None => Ok(self.launcher(addr).await?.schema.clone()),
        }
    }

    async fn start(&self, addr: &ProviderAddr) -> Result<Arc<dyn Provider>, Problem> {
        match self.built_in(addr) {
            Some(built_in) => {
                Ok(built_in.start(self.context.clone(), self.settings.remote_states.clone()))
            }
            None => {
                let (launcher, slot) = (self.launcher(addr).await?, self.slot(addr));
                let package = self.get_package(&slot);
                package.limit_start(launcher.start(package.provider_validations.clone())).await
            }
        }
    }

    fn call_function(
        &self,
        addr: &ProviderAddr,
        name: &str,
        args: &[Value],
    ) -> Result<Value, FunctionError> {
        if let Some(built_in) = self.built_in(addr) {
            return built_in.call_function(name, args);
        }
        let slot = self.slot(addr);
        let Some(Ok(launcher)) = slot.launcher.get() else {
            return Err(FunctionError::new(format!("the schema of {addr} is not loaded")));
        };
        let caller =
            self.get_package(&slot).functions.get_or_init(|| FunctionCaller::new(launcher.clone()));
        caller.as_ref().map_err(Clone::clone)?.call(name, args)
    }

    fn find_root_providers(&self, root: &RootAddr) -> Option<&dyn Providers> {
        Some(&**self.roots.get(root)?)
    }

    fn version(&self, addr: &ProviderAddr) -> Option<String> {
        match self.built_in(addr) {
            Some(built_in) => built_in.version().map(str::to_owned),
            None if self.is_reattached(addr) => None,
            None => self.slot(addr).executable(&self.settings, addr).ok()?.version,
        }
    }
}
