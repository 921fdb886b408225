use anyhow::Result;

use crate::{
    cli::{options::Unasking, output::Outcome},
    flow::undo,
    git::Repo,
};

/// Put back what the last landing, park or ff replaced
///
/// Files, index, branch, lineage and fence go back to what they were. What a landing replaces is kept for 30 days.
#[derive(clap::Args)]
pub struct Undo {
    /// Also where a file has been edited since; that version is put aside under .git/handoff/landings
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    options: Unasking,
}

impl Undo {
    pub fn run(self) -> Result<Outcome> {
        Ok(Outcome::of(&undo::undo(&Repo::current()?, self.force, self.options.dry_run)?))
    }
}
