//! Arguments, one file for each command, and all printing.

mod agents;
mod commands;
mod local_setup;
pub mod manual;
mod output;
mod short_help;
mod transfer;

use std::{ffi::OsString, process::ExitCode};

use clap::{ArgAction, CommandFactory, Parser};
use output::Ui;

use crate::{base::interrupt, git};

/// Move work in progress to another machine, and back
///
/// Hands a branch over with its unpushed commits, index, edits, untracked files, unfinished merge or rebase, and the
/// coding agent's conversation. The branch is then fenced where it came from, so that only one clone can commit on it.
/// With no command, prints the status and the next step.
#[derive(Parser)]
#[command(name = "git-handoff", bin_name = "git handoff", version, args_override_self = true, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<commands::Command>,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args, Clone, Copy, Default)]
#[command(next_help_heading = "Output")]
struct Global {
    /// Print one JSON object on standard output, whatever the outcome
    #[arg(long, global = true)]
    json: bool,
    /// Print only errors
    #[arg(short, long, global = true, action = ArgAction::SetTrue)]
    quiet: bool,
    /// Print each step, with its time
    #[arg(short, long, global = true)]
    verbose: bool,
}

/// The definition that help, man pages and completions come from.
pub fn definition() -> clap::Command {
    Cli::command()
}

/// `implied` is the subcommand that this executable's name stands for.
pub fn main(implied: Option<&str>) -> ExitCode {
    // SAFETY: no thread has been started.
    unsafe { git::forget_repository_variables() };
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // Any of the executables can be started under another's name: through the links that `setup` makes on a machine,
    // or as the other end of a local handoff.
    let implied = match words.first().and_then(|path| std::path::Path::new(path).file_name()?.to_str()) {
        Some("git-handoff") => None,
        name => {
            ["push", "pull", "ff"].into_iter().find(|word| name == Some(&format!("git-handoff-{word}"))).or(implied)
        }
    };
    if let Some(implied) = implied {
        words.insert(1, implied.into());
    }
    // A shell runs this before every prompt, and building the parser would be much of its time.
    if words[1..] == ["prompt"] {
        return Ui::new(Global { quiet: true, ..Global::default() }, &[]).finish(Ok(commands::prompt::Prompt {}.run()));
    }
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(_) if words[1..] == ["-h"] => return output::usage(&short_help::request(), false),
        Err(error) => return output::usage(&error, words.iter().any(|word| word == "--json")),
    };
    let ui = Ui::new(cli.global, &words[1..]);
    let outcome = interrupt::install().map_err(Into::into).and_then(|()| cli.command.unwrap_or_default().run(&ui));
    ui.finish(outcome.map(|outcome| local_setup::offer(cli.global, outcome)))
}
