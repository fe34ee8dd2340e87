//! `plumb plan`.

use std::path::{Path, PathBuf};

use plumb_engine::{Plan, PlanOptions, PlanOutcome};
use plumb_operations::run::{Run, RunKind};
use plumb_operations::{generate, plan_file};
use plumb_render::diagnostics::summarize_warnings;
use plumb_render::terminal;
use plumb_syntax::Diagnostics;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::run::RunView;
use crate::run::flags::{PlanFlags, RunFlags};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  plumb plan -var size=large -out=next.plan")]
pub struct Args {
    /// Save the plan, for `plumb apply FILE`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 2 if there are changes, and with 0 only if there are none
    #[arg(long)]
    detailed_exitcode: bool,
    /// Write resource blocks for imports that have none, into this new file
    #[arg(long, value_name = "FILE")]
    generate_config_out: Option<PathBuf>,
    /// Write moved blocks for the objects that the plan could keep at a new address, into this new file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["destroy", "refresh_only"])]
    generate_moves_out: Option<PathBuf>,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    pub(super) run: RunFlags,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let Context { ui, directory, .. } = context;
    let generate_config = args.generate_config_out.is_some();
    let is_speculative = args.out.is_none();
    let plan_options =
        PlanOptions { generate_config, is_speculative, ..args.plan.parse_options(directory)? };
    if let Some(path) = &args.out {
        plan_file::check_output_path(directory, path)?;
    }
    for path in args.generate_config_out.iter().chain(&args.generate_moves_out) {
        generate::check_output_path(directory, path)?;
    }

    let mut run =
        Run::start(directory, RunKind::Plan, &args.run.to_options(), plan_options).await?;
    let view = RunView::new(ui, &run, &args.run);
    let PlanOutcome { plan, mut diagnostics } = view.plan(&run).await?;
    let mut next_steps = Vec::new();
    if let Some(path) = &args.generate_config_out
        && let Some(generated_diagnostics) = generate::generate_config(&run, &plan, path).await?
    {
        diagnostics.extend(generated_diagnostics);
        next_steps.push(format!(
            "Wrote the generated configuration to {}. Review it before you apply.",
            path.display()
        ));
    }
    if let Some(path) = &args.generate_moves_out {
        next_steps.push(write_moves(context, (&run, &plan), path, &mut diagnostics)?);
    }
    // An errored plan is saved too: otherwise a pipeline could apply an older file at that path.
    if let Some(path) = &args.out {
        let warnings = [&ui.get_shown_warnings()[..], &diagnostics].concat();
        run.save_plan(&plan, &summarize_warnings(&warnings, ui.get_redactor()), path)?;
        if plan.has_changes() && directory.environment().get("TF_IN_AUTOMATION").is_none() {
            let path = path.to_string_lossy();
            let command = format!("plumb apply {}", shell_words::quote(&path));
            next_steps.push(format!(
                "Saved the plan to: {path}\n\nTo perform exactly these actions, run:\n    {command}"
            ));
        }
    }
    view.show_plan(&plan).await?;
    // The moves can resolve the error, as after the rename of a resource with `prevent_destroy`.
    if args.generate_moves_out.as_ref().is_some_and(|path| directory.resolve_path(path).exists())
        && diagnostics.has_errors()
    {
        next_steps.iter().for_each(|text| ui.print_line(format_args!("\n{text}")));
    }
    ui.check_diagnostics(diagnostics)?;
    if !next_steps.is_empty() {
        let mut rule = ui.create_text();
        terminal::plan::write_rule(&mut rule);
        ui.print_text(&rule);
    }
    for text in &next_steps {
        ui.print_line(format_args!("\n{text}"));
    }
    run.unlock()?;
    let exit =
        if args.detailed_exitcode && plan.has_changes() { Exit::CHANGES } else { Exit::SUCCESS };
    context.retain_until_exit((run, plan));
    Ok(exit)
}

/// Writes the moves of `plan` to `path`, and returns the message for the user.
fn write_moves(
    context: &Context,
    (run, plan): (&Run, &Plan),
    path: &Path,
    diagnostics: &mut Diagnostics,
) -> Result<String> {
    let redactor = context.ui.get_redactor();
    let contains_secret = |address: &str| redactor.redact_quoted(address) != address;
    let outcome = generate::generate_moves(run, plan, path, &contains_secret)?;
    diagnostics.extend(outcome.warning);
    let path = path.display();
    Ok(match outcome.block_count {
        0 => format!("There is no moved block to write, so {path} was not created."),
        1 => format!("Wrote 1 moved block to {path}. Review it, then plan again."),
        count => format!("Wrote {count} moved blocks to {path}. Review them, then plan again."),
    })
}
