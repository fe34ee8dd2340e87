//! The inputs that every phase of a run shares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use plumb_config::addr::{RootAddr, Rooted};
use plumb_config::{Config, Environment};
use plumb_provider::Providers;
use plumb_provisioner::Provisioners;
use plumb_value::Value;
use tokio_util::sync::CancellationToken;

use crate::durations::DurationStore;
use crate::event::Events;
use crate::idle_processes::IdleProcesses;

/// Replaces the `Engine`'s settings within one root of a combined configuration.
#[derive(Clone)]
pub struct RootContext {
    pub workspace: String,
    /// The root's absolute directory, which is also its `path.cwd`.
    pub directory: PathBuf,
    pub find_state_owner: Rc<StateResolver>,
}

/// Returns the root whose state a `terraform_remote_state` with this value reads.
pub type StateResolver = dyn Fn(&Value) -> Option<RootAddr>;

/// Returns the setting with this name in the profile that the AWS provider selects, given its
/// arguments, its working directory and its environment.
pub type AwsSettingReader = fn(&str, &Value, &Path, &Environment) -> Option<String>;

/// A borrowed view of an `Engine`, which documents the fields.
#[derive(Clone, Copy)]
pub(crate) struct RunContext<'a> {
    pub config: &'a Config,
    pub providers: &'a dyn Providers,
    pub provisioners: &'a dyn Provisioners,
    pub events: &'a dyn Events,
    pub cancel: &'a CancellationToken,
    pub workspace: &'a str,
    pub base_dir: &'a Path,
    pub cwd: &'a Path,
    pub environment: &'a Environment,
    pub parallelism: Option<usize>,
    pub roots: &'a BTreeMap<RootAddr, RootContext>,
    pub duration_store: Option<&'a dyn DurationStore>,
    pub read_aws_setting: AwsSettingReader,
    pub idle_processes: &'a IdleProcesses,
}

impl RunContext<'_> {
    /// Returns the context with the providers, workspace and directory of the root of `addr`.
    pub fn for_module(self, addr: &impl Rooted) -> Self {
        let Some(root) = addr.get_root_addr() else { return self };
        let run = Self {
            providers: self.providers.find_root_providers(&root).unwrap_or(self.providers),
            ..self
        };
        self.roots.get(&root).map_or(run, |it| Self {
            workspace: &it.workspace,
            base_dir: &it.directory,
            cwd: &it.directory,
            ..run
        })
    }
}

/// Returns the current time in RFC 3339, as `plantimestamp()` formats it.
pub(crate) fn get_current_timestamp() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
