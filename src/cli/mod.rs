//! Arguments, one file for each command, and all printing.

mod agents;
mod command_line;
mod commands;
mod first_run;
mod keyboard;
mod local_setup;
pub mod manual;
mod options;
mod output;
mod short_help;
mod transfer;

use std::{ffi::OsString, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use command_line::CommandLine;
use commands::{prompt::Prompt, serve::Serve};
use output::Ui;

use crate::{
    base::interrupt,
    git::{self, Repo, config::Config},
};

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
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Print each step, with its time
    #[arg(short, long, global = true)]
    verbose: bool,
}

/// The definition that help, man pages and completions come from.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    // SAFETY: no thread has been started.
    unsafe { git::forget_repository_variables() };
    let words = command_words();
    let arguments = &words[1..];
    // A shell runs this before every prompt, and building the parser would be much of its time.
    if arguments == ["prompt"] {
        let ui = Ui::new(Global { quiet: true, ..Global::default() }, CommandLine::default());
        return ui.finish(Ok(Prompt {}.run())).into();
    }
    // And every handoff waits for this.
    if arguments == ["serve"] {
        let ui = Ui::new(Global::default(), CommandLine::default());
        return ui.finish(interrupt::install().map_err(Into::into).and_then(|()| Serve::default().run())).into();
    }
    let parsed = definition().try_get_matches_from(&words);
    let (cli, matches) = match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok(parsed) => parsed,
        Err(_) if arguments == ["-h"] => return output::usage(&short_help::request(), false),
        Err(error) => return output::usage(&error, arguments.iter().any(|word| word == "--json")),
    };
    let ui = Ui::new(cli.global, CommandLine::new(arguments, typed_place(&matches)));
    let outcome = interrupt::install().map_err(Into::into).and_then(|()| cli.command.unwrap_or_default().run(&ui));
    let code = ui.finish(outcome);
    if code == 0 {
        first_run::offer_setup(&ui, cli.global, &matches);
    }
    code.into()
}

/// The program's arguments, with the subcommand that its name stands for.
fn command_words() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // On a machine, `setup` makes links to the program under these names.
    let implied = match words.first().and_then(|path| Path::new(path).file_name()?.to_str()) {
        Some("git-handoff-push") => Some("push"),
        Some("git-handoff-pull") => Some("pull"),
        Some("git-handoff-ff") => Some("ff"),
        _ => None,
    };
    if let Some(implied) = implied {
        words.insert(1, implied.into());
    }
    words
}

/// The `<where>` of any command that has one.
fn typed_place(matches: &ArgMatches) -> Option<&str> {
    let (_, arguments) = matches.subcommand()?;
    ["place", "on"].into_iter().find_map(|id| arguments.try_get_one::<String>(id).ok()?).map(String::as_str)
}

/// This repository's settings, or outside one the user's.
fn current_config() -> Result<Config> {
    Repo::current().map(|repo| repo.config).or_else(|_| Config::global())
}
