use anyhow::Result;

use crate::{
    cli::output::{Outcome, Ui},
    flow::{release, sandbox::abandon::abandon},
    git::Repo,
};

/// Lift the fence, and carry on here without the lane coming back
///
/// It takes the handoff back if it can, and asks nothing if the work that was sent is all in upstream. Otherwise two
/// clones could then commit, so it asks, or needs --force.
#[derive(clap::Args)]
pub struct Release {
    /// The lane [default: this one]
    #[arg(value_name = "branch")]
    branch: Option<String>,
    /// Lift it even though another clone may hold the lane
    #[arg(short, long, visible_alias = "yes")]
    force: bool,
    /// Clear the stale copy first, as `git handoff park` does
    #[arg(long)]
    discard: bool,
    /// Destroy the lane's sandbox instance, or the one named as <sandbox>:<id>, with all that is in it
    #[arg(long)]
    destroy: bool,
    /// Say what would happen, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
}

impl Release {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        let how = release::Release { force: self.force, discard: self.discard, dry_run: self.dry_run };
        let release = if self.destroy { abandon } else { release::release };
        Ok(Outcome::of(&release(&Repo::current()?, self.branch.as_deref(), how, ui)?))
    }
}
