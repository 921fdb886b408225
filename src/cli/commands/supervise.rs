use std::path::PathBuf;

use anyhow::Result;

use crate::{agent::supervise, cli::output::Outcome};

/// Gives an agent the prompt of a run, and records how its turn goes
#[derive(clap::Args)]
pub struct Supervise {
    folder: PathBuf,
}

impl Supervise {
    pub fn run(self) -> Result<Outcome> {
        supervise(&self.folder).map(|()| Outcome::default())
    }
}
