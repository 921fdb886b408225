use anyhow::Result;

use crate::{
    base::{bytes::Bytes, text::some_of},
    cli::{
        output::{
            Outcome, Ui, handoff,
            lanes::{self, Verb},
        },
        transfer::Transfer,
    },
    flow::{Options, auto, install, push, session, skipped_branches},
    git::Repo,
};

/// Send this lane to a machine, a Git remote or a file, and fence it here
///
/// To a machine, the lane has landed there when the command returns. On a Git remote or in a file it waits, sealed,
/// until `git handoff pull` takes it. After any interruption, the same command finishes the same handoff.
#[derive(clap::Args)]
pub struct Push {
    /// A Git remote, host, host:path, URL, local path, *.bundle file or sandbox [default: the other end of the last
    /// handoff, else handoff.default, else the branch's remote]
    #[arg(value_name = "where")]
    place: Option<String>,
    /// A note for whoever takes the lane
    #[arg(
        short = 'm',
        long = "message",
        value_name = "note",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    note: String,
    #[command(flatten)]
    transfer: Transfer,
    /// Leave a copy on a relay without fencing, for the day that you forget to push
    #[arg(long, conflicts_with_all = ["keep", "key"], hide_short_help = true)]
    standby: bool,
    /// Include all history, for a clone that cannot reach origin
    #[arg(long, hide_short_help = true)]
    full: bool,
    /// Seal with this key, which a colleague can share, in place of your own
    #[arg(long, value_name = "name", hide_short_help = true)]
    key: Option<String>,
}

impl Push {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        let repo = Repo::current()?;
        let destination = match self.place.as_deref() {
            None if self.standby => auto::standby_destination(&repo)?,
            typed => session::destination(&repo, typed)?,
        };
        let options = Options {
            note: self.note,
            standby: self.standby,
            full: self.full,
            key: self.key,
            ..self.transfer.options(&repo)?
        };
        if self.transfer.all {
            let skipped = skipped_branches(&repo)?;
            let send = |to| push::push_all(&repo, to, &options, ui);
            let outcomes = install::offering(&repo.config, &destination, &options, ui, send)?;
            let verb = if options.standby { Verb::Copied } else { Verb::Sent };
            return Ok(with_skipped(lanes::table(ui, outcomes, verb, options.dry_run), &skipped));
        }
        let send = |to| push::push(&repo, to, &options, ui);
        let report = install::offering(&repo.config, &destination, &options, ui, send)?;
        Ok(handoff::sent(&report, &destination.name, options.dry_run))
    }
}

fn with_skipped(mut outcome: Outcome, skipped: &[Bytes]) -> Outcome {
    if skipped.is_empty() {
        return outcome;
    }
    outcome.json["skipped"] = serde_json::json!(skipped);
    outcome.lines.push(format!("Not sent, with unpushed commits but no worktree: {}", some_of(skipped)));
    outcome.hint("to send one, check it out first: git worktree add <path> <branch>".into())
}
