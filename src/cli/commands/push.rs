use anyhow::Result;

use crate::{
    cli::{
        output::{Outcome, Ui, handoff},
        transfer::Transfer,
    },
    flow::{Options, install, push, session},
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
    destination: Option<String>,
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
        let destination = session::destination(&repo, self.destination.as_deref())?;
        let options = Options {
            note: self.note,
            standby: self.standby,
            full: self.full,
            key: self.key,
            ..self.transfer.options(&repo)?
        };
        if self.transfer.all {
            let send = |to| push::push_all(&repo, to, &options, ui);
            let outcomes = install::offering(&repo.config, &destination, &options, ui, send)?;
            return Ok(handoff::table(ui, outcomes, options.dry_run, if options.standby { "copied" } else { "sent" }));
        }
        let send = |to| push::push(&repo, to, &options, ui);
        let report = install::offering(&repo.config, &destination, &options, ui, send)?;
        Ok(handoff::sent(&report, &destination.name, options.dry_run))
    }
}
