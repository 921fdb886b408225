use anyhow::Result;

use crate::{
    cli::{options::Unasking, output::Outcome},
    flow::park,
    git::Repo,
};

/// Clear a fenced lane's stale copy, so that the worktree can serve another branch
///
/// Only paths that still equal what was sent are cleared. The fence stays, and `git handoff undo` puts them back.
#[derive(clap::Args)]
pub struct Park {
    #[command(flatten)]
    options: Unasking,
}

impl Park {
    pub fn run(self) -> Result<Outcome> {
        Ok(Outcome::of(&park::park(&Repo::current()?, self.options.dry_run)?))
    }
}
