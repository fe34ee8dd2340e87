//! From the words of a command line to a command.
//!
//! Terraform's flags are Go's: one dash or two, `-flag value` or `-flag=value`, and switches that
//! take `=false`. They are rewritten to the form that clap reads.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use crate::commands::Command;
use crate::flags::{UiFlags, parse_switch};

#[derive(clap::Parser)]
#[command(
    name = "plumb",
    about = "Plans and applies Terraform and OpenTofu configurations.",
    args_override_self = true,
    after_help = "Example:\n  plumb init && plumb plan -out=next.plan && plumb apply next.plan"
)]
pub struct Invocation {
    /// Use this working directory (it must precede the command)
    #[arg(long, value_name = "DIR")]
    pub chdir: Option<PathBuf>,
    #[command(flatten)]
    pub ui: UiFlags,
    #[command(subcommand)]
    pub command: Command,
}

/// Why no command runs.
#[derive(Debug)]
pub enum Stop {
    Help(String),
    Usage(String),
}

/// Reads the words after the program's name, adding those in `TF_CLI_ARGS` and `TF_CLI_ARGS_command`.
pub fn parse(
    words: impl IntoIterator<Item = OsString>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Invocation, Stop> {
    let words = words
        .into_iter()
        .map(|word| {
            word.into_string()
                .map_err(|word| Stop::Usage(format!("error: {word:?} is not valid UTF-8")))
        })
        .collect::<Result<_, _>>()?;
    let root = Invocation::command();
    let words = rewrite(&root, words, &environment)?;
    let matches = root.try_get_matches_from(words).map_err(stop)?;
    Invocation::from_arg_matches(&matches).map_err(stop)
}

fn stop(error: clap::Error) -> Stop {
    // A switch takes its value only after an equals sign.
    let text = with_single_dashes(&error.render().to_string()).replace(" <BOOL>", "=<BOOL>");
    if error.use_stderr() { Stop::Usage(text) } else { Stop::Help(text) }
}

/// Spells clap's `--flag` the way that the manual does.
pub(crate) fn with_single_dashes(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("--") {
        let is_flag = before.ends_with([' ', '\'', '[', '<', '|', '"', '*'])
            && after.starts_with(char::is_alphabetic);
        result.push_str(before);
        result.push_str(if is_flag { "-" } else { "--" });
        rest = after;
    }
    result + rest
}

fn rewrite(
    root: &clap::Command,
    words: Vec<String>,
    environment: &impl Fn(&str) -> Option<String>,
) -> Result<Vec<String>, Stop> {
    let mut words = words.into_iter().peekable();
    let mut result = vec!["plumb".to_owned()];
    let mut early = Vec::new();
    let (mut command, mut selected) = (root, None);
    let mut names = Vec::new();
    while command.has_subcommands() {
        let Some(word) = words.peek() else { break };
        let name = match split_flag(word) {
            Some(("version" | "v", None)) if names.is_empty() => "version",
            Some(("chdir", value)) if names.is_empty() => {
                let value = value.map(str::to_owned);
                words.next();
                result.push(format!(
                    "--chdir={}",
                    value.or_else(|| words.next()).unwrap_or_default()
                ));
                continue;
            }
            Some(("install-autocomplete" | "uninstall-autocomplete", _)) => {
                return Err(Stop::Usage(format!(
                    "error: plumb does not support {word}. See `plumb completions -help`."
                )));
            }
            Some(("help" | "h" | "no-color", _)) => {
                early.extend(words.next());
                continue;
            }
            _ => word,
        };
        let Some(inner) = command.find_subcommand(name) else { break };
        words.next();
        names.push(inner.get_name().to_owned());
        // Only a built command has its deferred arguments.
        let mut inner = inner.clone().disable_help_flag(true).disable_help_subcommand(true);
        inner.build();
        command = selected.insert(inner);
    }
    result.extend(names.iter().cloned());

    // These come first, so that a flag on the command line overrides them.
    if !names.is_empty() {
        for variable in
            ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS_{}", names.join("_").replace('-', "_"))]
        {
            let extra = shell_words::split(&environment(&variable).unwrap_or_default());
            early.extend(
                extra.map_err(|error| {
                    Stop::Usage(format!("error: cannot read {variable}: {error}"))
                })?,
            );
        }
    }
    result.extend(rewrite_flags(root, command, early.into_iter().chain(words))?);
    Ok(result)
}

fn rewrite_flags(
    root: &clap::Command,
    command: &clap::Command,
    mut words: impl Iterator<Item = String>,
) -> Result<Vec<String>, Stop> {
    let (mut flags, mut operands) = (Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        if word == "--" {
            operands.extend(words.by_ref());
            break;
        }
        let Some((name, value)) = split_flag(&word) else {
            operands.push(word);
            continue;
        };
        let globals = root.get_arguments().filter(|arg| arg.is_global_set());
        let declared =
            command.get_arguments().chain(globals).find(|arg| arg.get_long() == Some(name));
        let flag = format!("--{name}");
        match declared {
            Some(arg) if is_switch(arg) => {
                let on = value.map_or(Some(true), parse_switch);
                let on = on.ok_or_else(|| {
                    Stop::Usage(format!("error: -{name} is either true or false"))
                })?;
                if matches!(arg.get_action(), ArgAction::SetTrue) {
                    flags.retain(|earlier| *earlier != flag);
                    flags.extend(on.then_some(flag));
                } else {
                    flags.push(format!("{flag}={on}"));
                }
            }
            Some(arg) => match value.map(str::to_owned).or_else(|| words.next()) {
                // Scripts pass `-out=$FILE` with nothing in it.
                Some(value)
                    if value.is_empty()
                        && holds::<PathBuf>(arg)
                        && matches!(arg.get_action(), ArgAction::Set) => {}
                Some(value) => flags.push(format!("{flag}={value}")),
                None => flags.push(flag),
            },
            None if matches!(name, "help" | "h") => flags.push("--help".to_owned()),
            // An id such as `-5` after an address.
            None if !operands.is_empty() => operands.push(word),
            None => flags.push(flag),
        }
    }
    // Without the separator, clap suggests a command for a mistyped one.
    if operands.iter().any(|operand| split_flag(operand).is_some()) {
        flags.push("--".to_owned());
    }
    flags.append(&mut operands);
    Ok(flags)
}

fn split_flag(word: &str) -> Option<(&str, Option<&str>)> {
    let flag = word
        .strip_prefix("--")
        .or_else(|| word.strip_prefix('-'))
        .filter(|flag| !flag.is_empty())?;
    Some(flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value))))
}

fn is_switch(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::SetTrue) || holds::<bool>(arg)
}

fn holds<T: 'static>(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == std::any::TypeId::of::<T>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str, environment: &[(&str, &str)]) -> String {
        let lookup = |name: &str| {
            environment.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        };
        let words = shell_words::split(line).unwrap();
        rewrite(&Invocation::command(), words, &lookup).unwrap()[1..].join(" ")
    }

    fn refusal(line: &str) -> String {
        match parse(line.split(' ').map(OsString::from), |_| None) {
            Err(Stop::Usage(text)) => text,
            _ => panic!("{line} was accepted"),
        }
    }

    #[test]
    fn every_command_is_well_formed_and_has_an_example() {
        let root = Invocation::command();
        root.clone().debug_assert();
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.clone().render_long_help().to_string();
            assert!(help.contains("Example"), "{} has no example", command.get_name());
        }
    }

    #[test]
    fn go_flags_become_long_flags() {
        assert_eq!(
            rewritten("-chdir=a plan -var -x=1 --out p -lock", &[]),
            "--chdir=a plan --var=-x=1 --out=p --lock=true"
        );
        assert_eq!(
            rewritten("apply -auto-approve -auto-approve=false -input=0 p", &[]),
            "apply --input=false p"
        );
        assert_eq!(rewritten("import a.b -5", &[]), "import -- a.b -5");
        assert_eq!(rewritten("plan -out= -target=", &[]), "plan --target=");
        assert_eq!(rewritten("-version -json", &[]), "version --json");
        assert_eq!(rewritten("-help plan", &[]), "plan --help");
    }

    #[test]
    fn the_command_line_overrides_the_environment() {
        let environment =
            [("TF_CLI_ARGS", "-no-color"), ("TF_CLI_ARGS_plan", "-var 'a=b c' -destroy")];
        assert_eq!(
            rewritten("plan -destroy=false -var a=d", &environment),
            "plan --no-color --var=a=b c --var=a=d"
        );
        assert_eq!(rewritten("apply", &environment), "apply --no-color");
    }

    #[test]
    fn mistakes_get_a_suggestion() {
        assert!(refusal("aply").contains("'apply'"));
        assert!(refusal("apply -auto-aprove").contains("'-auto-approve'"));
        assert!(refusal("-install-autocomplete").contains("plumb completions"));
        assert!(refusal("plan -lock=maybe").contains("true or false"));
    }
}
