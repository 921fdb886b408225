use std::path::PathBuf;

use anyhow::Result;

use crate::{
    cli::output::{
        Outcome, Ui,
        lanes::{self, Verb},
    },
    flow::{
        auto::{self, Scheduler},
        report::Report,
    },
    git::Repo,
};

/// Keep standby copies on a Git remote, for the day that you forget to push
///
/// Every five minutes the system's scheduler leaves a sealed copy of each lane that has changed, and fences nothing.
/// On another machine, `git handoff pull` offers the copy. This clone fences the lane when it sees the copy taken.
#[derive(clap::Args)]
pub struct Auto {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy this repository's lanes now, and then every five minutes
    On {
        /// A Git remote, or a bare repository's URL or path [default: as before, else handoff.default if it is a
        /// relay, else origin]
        #[arg(value_name = "where")]
        relay: Option<String>,
        /// [default: launchd on macOS, else systemd if it runs for this user, else cron]
        #[arg(long, value_name = "scheduler")]
        scheduler: Option<Scheduler>,
    },
    /// Take this repository off the schedule, and remove its copies
    Off {
        /// Also look here for copies [default: wherever this clone has left any]
        #[arg(value_name = "where")]
        relay: Option<String>,
    },
    /// What the scheduler runs
    #[command(hide = true)]
    Run { folder: PathBuf },
    /// One repository's share of a run
    #[command(hide = true)]
    Tick,
}

impl Auto {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        match self.action {
            Action::On { relay, scheduler } => {
                let (copies, report) = auto::on(&Repo::current()?, relay.as_deref(), scheduler)?;
                let mut outcome = Outcome::of(&report);
                if !copies.is_empty() {
                    let table = lanes::table(ui, copies, Verb::Copied, false);
                    outcome.json["lanes"] = table.json["lanes"].clone();
                    outcome.lines.splice(..0, table.lines);
                }
                Ok(outcome)
            }
            Action::Off { relay } => Ok(Outcome::of(&auto::off(&Repo::current()?, relay.as_deref())?)),
            Action::Run { folder } => auto::run(&folder).map(|()| Outcome::of(&Report::default())),
            Action::Tick => auto::tick(&Repo::current()?).map(|()| Outcome::of(&Report::default())),
        }
    }
}
