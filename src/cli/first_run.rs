//! The offer of `setup`, made once, after the first command that a user runs at a terminal.

use std::io::{self, IsTerminal};

use clap::ArgMatches;

use super::{
    Global, definition,
    local_setup::{self, Receipt},
    output::Ui,
};
use crate::{
    base::{interrupt, user},
    flow::Person,
};

const QUESTION: &str = "\nSet up the manual, tab completion and agent guards for this user?";

pub fn offer_setup(ui: &Ui, global: Global, matches: &ArgMatches) {
    let may_ask = !global.json && !global.quiet && has_the_terminal() && !interrupt::requested();
    // The receipt comes before the question, so that no way of leaving it brings it back.
    if !may_ask || Receipt::exists() || !allows_a_question(matches) || Receipt::default().save().is_err() {
        return;
    }
    if ui.confirm(QUESTION) == Some(true) {
        // The exit code stays that of the user's own command.
        ui.finish(local_setup::run(false));
    } else {
        ui.hint("this is not asked again; to do it later: git handoff setup");
    }
}

/// A job in the background would be stopped for reading it.
fn has_the_terminal() -> bool {
    user::is_attended()
        && io::stdout().is_terminal()
        && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
}

/// Not a command that programs run, nor one that was told to ask nothing or to change nothing.
fn allows_a_question(matches: &ArgMatches) -> bool {
    let definition = definition();
    let (mut command, mut matches) = (&definition, matches);
    while let Some((name, inner)) = matches.subcommand() {
        let is_for_people = |found: &&clap::Command| !found.is_hide_set() && !["prompt", "setup"].contains(&name);
        let Some(subcommand) = command.find_subcommand(name).filter(is_for_people) else { return false };
        (command, matches) = (subcommand, inner);
    }
    !["yes", "force", "dry_run"].into_iter().any(|flag| matches!(matches.try_get_one(flag), Ok(Some(true))))
}
