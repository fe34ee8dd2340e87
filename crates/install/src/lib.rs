//! Provider and module sources, and the lock file.
//!
//! Every call blocks, and may be made inside or outside an async runtime.

mod archive;
mod error;
mod event;
mod hash;
mod http;
mod installed;
mod lock;
mod login;
mod modules;
mod oci;
mod platform;
mod providers;
mod settings;
mod tree;

pub use error::{Error, Result};
pub use event::{Event, Report};
pub use installed::{Executable, Installed, Requirements, is_built_in};
pub use lock::{LOCK_FILE, Lock, LockFile};
pub use login::{Authorization, Login, LoginMethod};
pub use modules::{ModuleInstaller, SharedDownloads, copy_module, shown_source};
pub use platform::{Platform, PlatformError};
pub use providers::{LockMode, Outcome, ProviderInstaller, Release, Trust};
pub use settings::{CliConfig, InstallationSource, find_cache_directory};
