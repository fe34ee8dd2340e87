//! One module for each command, with its arguments and its `run`.

mod apply;
mod completions;
mod console;
mod fmt;
mod force_unlock;
mod get;
mod graph;
mod import;
mod init;
mod login;
mod metadata;
mod modules;
mod output;
mod plan;
mod providers;
mod query;
mod refresh;
mod show;
mod state;
mod taint;
mod test;
mod upgrade;
mod validate;
mod version;
mod why;
mod workspace;

use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::ui::JsonFormat;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Initialize a working directory: its backend, modules and providers
    Init(init::Args),
    /// Check the configuration, without reading state or remote objects
    Validate(validate::Args),
    /// Show what an apply would change, and why
    Plan(plan::Args),
    /// Apply a new or a saved plan
    Apply(apply::Args),
    /// Destroy all objects in the state
    #[command(after_help = "Example:\n  plumb destroy -target=module.preview")]
    Destroy(apply::Args),
    /// Trace one change to its causes
    Why(why::Args),
    /// Show the state or a saved plan
    Show(show::Args),
    /// Print the root module's outputs
    Output(output::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Evaluate expressions against the configuration and the state
    Console(console::Args),
    /// Format configuration files in the canonical style
    Fmt(fmt::Args),
    /// Release a stale state lock
    ForceUnlock(force_unlock::Args),
    /// Install the modules that the configuration calls
    Get(get::Args),
    /// Print the dependencies between resources as a graph
    Graph(graph::Args),
    /// Bind an existing remote object to a resource address
    Import(import::Args),
    /// Describe the language's functions
    Metadata(metadata::Args),
    /// List the modules that the configuration calls
    Modules(modules::Args),
    /// Show, lock or mirror the providers that the configuration requires
    Providers(providers::Args),
    /// Update the state to match the remote objects
    Refresh(refresh::Args),
    /// Read and edit the state
    State(state::Args),
    /// Mark an object to be replaced by the next apply
    #[command(after_help = "Example:\n  plumb taint 'aws_instance.web[0]'")]
    Taint(taint::Args),
    /// Run the module's tests
    Test(test::Args),
    /// Clear the tainted status of an object
    #[command(after_help = "Example:\n  plumb untaint 'aws_instance.web[0]'")]
    Untaint(taint::Args),
    /// Rewrite a Terraform 0.11 configuration in the current language
    Upgrade(upgrade::Args),
    /// Print the versions of plumb and of the directory's providers
    Version(version::Args),
    /// List, create, select and delete workspaces
    #[command(alias = "env")]
    Workspace(workspace::Args),
    /// Obtain and save the API token of a host
    Login(login::Args),
    /// Remove the saved API token of a host
    #[command(after_help = "Example:\n  plumb logout registry.example.com")]
    Logout(login::Args),
    /// Find existing remote objects with the list blocks of .tfquery.hcl files
    Query(query::Args),
    #[command(hide = true)]
    Stacks(Refused),
}

/// The arguments of a Terraform command that plumb does not have.
#[derive(clap::Args)]
pub struct Refused {
    #[arg(allow_hyphen_values = true)]
    words: Vec<String>,
}

impl Command {
    /// Whether standard output may be piped into a program, rather than read as a report.
    pub fn prints_data(&self) -> bool {
        use Command::{Apply, Destroy, Get, Import, Init, Plan, Refresh, Test, Validate};
        !matches!(
            self,
            Init(_)
                | Get(_)
                | Validate(_)
                | Plan(_)
                | Apply(_)
                | Destroy(_)
                | Refresh(_)
                | Import(_)
                | Test(_)
        )
    }

    /// Returns the form of the command's JSON and whether `-json` is set, or `None` if the command
    /// takes no `-json-into`.
    pub fn get_json_support(&self) -> Option<(JsonFormat, bool)> {
        use JsonFormat::{Document, Events, Log};
        Some(match self {
            Command::Apply(args) | Command::Destroy(args) => (Events, args.run.json),
            Command::Get(args) => (Events, args.json),
            Command::Import(args) => (Events, args.run.json),
            Command::Init(args) => (Events, args.json),
            Command::Plan(args) => (Events, args.run.json),
            Command::Query(args) => (Events, args.run.json),
            Command::Refresh(args) => (Events, args.run.json),
            Command::Test(args) => (Events, args.json),
            Command::ForceUnlock(args) => (Log, args.output.json),
            Command::Taint(args) | Command::Untaint(args) => (Log, args.output.json),
            Command::Output(args) => (Document, args.json),
            Command::Show(args) => (Document, args.is_json()),
            Command::Validate(args) => (Document, args.json),
            Command::Providers(args) => return args.get_json_support(),
            Command::State(args) => return args.get_json_support(),
            Command::Workspace(args) => return Some(args.get_json_support()),
            _ => return None,
        })
    }

    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Command::Init(args) => init::run(args, context).await,
            Command::Validate(args) => validate::run(args, context).await,
            Command::Plan(args) => plan::run(args, context).await,
            Command::Apply(args) => apply::run(args, context).await,
            Command::Destroy(args) => apply::destroy(args, context).await,
            Command::Why(args) => why::run(args, context).await,
            Command::Show(args) => show::run(args, context).await,
            Command::Output(args) => output::run(args, context).await,
            Command::Completions(args) => completions::run(args, context),
            Command::Console(args) => console::run(args, context).await,
            Command::Fmt(args) => fmt::run(args, context).await,
            Command::ForceUnlock(args) => force_unlock::run(args, context).await,
            Command::Get(args) => get::run(args, context).await,
            Command::Graph(args) => graph::run(args, context).await,
            Command::Import(args) => import::run(args, context).await,
            Command::Metadata(args) => metadata::run(args, context).await,
            Command::Providers(args) => providers::run(args, context).await,
            Command::Refresh(args) => refresh::run(args, context).await,
            Command::State(args) => state::run(args, context).await,
            Command::Taint(args) => taint::taint(args, context).await,
            Command::Test(args) => test::run(args, context).await,
            Command::Untaint(args) => taint::untaint(args, context).await,
            Command::Upgrade(args) => upgrade::run(args, context).await,
            Command::Version(args) => version::run(args, context),
            Command::Workspace(args) => workspace::run(args, context).await,
            Command::Login(args) => login::run_login(args, context).await,
            Command::Logout(args) => login::run_logout(args, context),
            Command::Modules(args) => modules::run(args, context),
            Command::Query(args) => query::run(args, context).await,
            Command::Stacks(_) => Err(Error::unsupported("the stacks command")),
        }
    }
}
