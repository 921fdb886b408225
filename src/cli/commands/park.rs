use anyhow::Result;

use crate::{cli::output::Outcome, flow::park, git::Repo};

/// Clear a fenced lane's stale copy, so that the worktree can serve another branch
///
/// Only paths that still equal what was sent are cleared. The fence stays, and `git handoff undo` puts them back.
#[derive(clap::Args)]
pub struct Park {
    /// Say what would happen, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// It asks nothing, but scripts pass this to every command
    #[arg(short = 'y', long = "yes", hide = true)]
    _yes: bool,
}

impl Park {
    pub fn run(self) -> Result<Outcome> {
        Ok(Outcome::of(&park::park(&Repo::current()?, self.dry_run)?))
    }
}
