use anyhow::Result;

use crate::{
    cli::{options::Unasking, output::Outcome},
    flow::release,
    git::Repo,
};

/// Take back a handoff that nobody has accepted
///
/// It writes a refusal at the place that decides the handoff, so that nobody can accept it later.
#[derive(clap::Args)]
pub struct Abort {
    /// The lane [default: this one]
    #[arg(value_name = "branch")]
    branch: Option<String>,
    #[command(flatten)]
    options: Unasking,
}

impl Abort {
    pub fn run(self) -> Result<Outcome> {
        Ok(Outcome::of(&release::abort(&Repo::current()?, self.branch.as_deref(), self.options.dry_run)?))
    }
}
