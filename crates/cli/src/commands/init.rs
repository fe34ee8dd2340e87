//! `plumb init`.

use std::path::PathBuf;

use plumb_install::{LOCK_FILE, Outcome};
use plumb_operations::backend::BackendOptions;
use plumb_operations::init::{InitOptions, InitOutcome, initialize};
use plumb_operations::roots::RootSet;
use plumb_syntax::{Diagnostic, Diagnostics};

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::flags::{LockFlags, ModuleFlags};
use crate::frontend::print_init_message;
use crate::roots::RootFlags;
use crate::ui::Ui;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  plumb init -backend-config=prod.tfbackend -lockfile=readonly")]
pub struct Args {
    /// Select the newest allowed providers, and download the modules again
    #[arg(long)]
    upgrade: bool,
    /// With "readonly", verify the lock file and never write it
    #[arg(long, value_name = "MODE", value_parser = ["readonly"], hide_possible_values = true)]
    lockfile: Option<String>,
    /// Install providers only from this directory (repeatable; recorded until it is given empty)
    #[arg(long, value_name = "DIR")]
    plugin_dir: Vec<String>,
    /// Whether to install modules
    #[arg(long, action = clap::ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    get: bool,
    /// First copy this module into the directory, which must be empty
    #[arg(long, value_name = "SOURCE")]
    from_module: Option<String>,
    /// Write a stream of JSON events instead of text
    #[arg(long)]
    pub(super) json: bool,
    /// Whether to configure the backend
    #[arg(long, alias = "cloud", action = clap::ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    backend: bool,
    /// Override the backend block's arguments (repeatable)
    #[arg(long, value_name = "NAME=VALUE|FILE")]
    backend_config: Vec<String>,
    /// Copy the state to the new backend
    #[arg(long)]
    migrate_state: bool,
    /// Like -migrate-state, without prompting
    #[arg(long)]
    force_copy: bool,
    /// Use the new backend without copying the state from the recorded one
    #[arg(long)]
    reconfigure: bool,
    #[command(flatten)]
    lock: LockFlags,
    #[command(flatten)]
    modules: ModuleFlags,
    #[command(flatten)]
    roots: RootFlags,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let plugin_directories = args.plugin_dir.iter().filter(|path| !path.is_empty());
    let options = InitOptions {
        upgrade: args.upgrade,
        read_only_lock_file: args.lockfile.is_some(),
        plugin_directories: (!args.plugin_dir.is_empty())
            .then(|| plugin_directories.map(PathBuf::from).collect()),
        skip_modules: !args.get,
        from_module: args.from_module.filter(|source| !source.is_empty()),
        backend: BackendOptions {
            skip: !args.backend,
            overrides: args.backend_config,
            migrate_state: args.migrate_state,
            force_copy: args.force_copy,
            reconfigure: args.reconfigure,
            lock: args.lock.to_policy(),
        },
        modules: args.modules.to_options(),
    };
    if let Some(roots) = args.roots.load_roots(context, &options.modules.variables)? {
        return initialize_roots(context, &roots, &options).await;
    }
    match initialize(&context.directory, &options).await? {
        InitOutcome::Initialized(outcome) => {
            print_outcome(&context.ui, &outcome);
            print_success(&context.ui);
        }
        InitOutcome::EmptyDirectory => print_init_message(
            &context.ui,
            "output_init_empty_message",
            "plumb initialized in an empty directory! It has no .tf files yet. For the root modules under it, use -all.",
        ),
    }
    Ok(Exit::SUCCESS)
}

/// A root that fails does not stop the others.
async fn initialize_roots(
    context: &Context,
    roots: &RootSet,
    options: &InitOptions,
) -> Result<Exit> {
    let (ui, mut errors) = (&context.ui, Diagnostics::new());
    for root in roots.iter_selected().take_while(|_| !ui.cancellation().is_cancelled()) {
        print_init_message(
            ui,
            "initializing_root_message",
            &format!("Initializing {}...", root.addr()),
        );
        if let Some(InitOutcome::Initialized(outcome)) =
            errors.check(root.initialize(&context.directory, options).await)
        {
            print_outcome(ui, &outcome);
        }
        ui.print_line("");
    }
    if ui.cancellation().is_cancelled() {
        errors.push(Diagnostic::error("Interrupted", "Not every root was initialized."));
    }
    errors.into_result(())?;
    print_success(ui);
    Ok(Exit::SUCCESS)
}

fn print_outcome(ui: &Ui, outcome: &Outcome) {
    if outcome.lock_file_changed {
        let message = format!(
            "The selected versions are in {LOCK_FILE}. Commit it, so that every checkout installs the same providers."
        );
        print_init_message(ui, "dependencies_lock_changes_info", &message);
    }
    if !outcome.locked_for_one_platform.is_empty() {
        let names: Vec<_> =
            outcome.locked_for_one_platform.iter().map(|addr| addr.short()).collect();
        let detail = format!(
            "A mirror has no signed checksums for {}, so the lock file covers this platform only. \
             \"plumb providers lock -platform=OS_ARCH\" adds another.",
            names.join(", ")
        );
        ui.print_diagnostics(
            &Diagnostic::warning("Incomplete lock file information for providers", detail).into(),
        );
    }
}

fn print_success(ui: &Ui) {
    let message = "plumb has been successfully initialized!";
    print_init_message(ui, "output_init_success_message", message);
}
