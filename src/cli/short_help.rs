//! `git handoff -h`: the everyday commands, and only the names of the rest.

use clap::Command;

const EVERYDAY: [&str; 6] = ["push", "pull", "status", "show", "resume", "undo"];

/// clap gives help as an error that exits 0.
pub fn request() -> clap::Error {
    let full = super::definition();
    let is_rare = |command: &Command| !command.is_hide_set() && !EVERYDAY.contains(&command.get_name());
    let rare: Vec<_> = full.get_subcommands().filter(|command| is_rare(command)).map(Command::get_name).collect();
    let more = format!(
        "More commands: {}\n`git handoff help` describes them all, and `git handoff <command> -h` one.",
        rare.join(", ")
    );
    full.mut_subcommands(|command| if is_rare(&command) { command.hide(true) } else { command })
        .disable_help_subcommand(true)
        .after_help(more)
        .try_get_matches_from(["git-handoff", "-h"])
        .expect_err("-h asks for help")
}
