use anyhow::Result;

use crate::{
    cli::{local_setup, output::Outcome},
    flow::{install::Host, session},
};

/// Install man pages, completions and agent guards here, or the program on a machine
///
/// On a machine it goes in ~/.local/bin, with no need for root: this very program if it runs there, else a release
/// build that passes its checksum, else what `cargo install` builds there.
#[derive(clap::Args)]
pub struct Setup {
    /// A host, or a Git remote that is a machine [default: set up this one]
    #[arg(value_name = "machine")]
    machine: Option<String>,
    /// Undo it
    #[arg(long)]
    remove: bool,
    /// Say what would happen on the machine, and change nothing
    #[arg(short = 'n', long, requires = "machine")]
    dry_run: bool,
    /// Accepted for the sake of scripts: setup asks nothing
    #[arg(short, long, hide = true)]
    yes: bool,
}

impl Setup {
    pub fn run(self) -> Result<Outcome> {
        let Some(machine) = &self.machine else { return local_setup::run(self.remove) };
        let (config, destination) = session::destination_from_anywhere(machine)?;
        let host = Host::of(&config, &destination)?;
        let report = if self.remove { host.remove(self.dry_run) } else { host.set_up(self.dry_run) };
        Ok(Outcome::of(&report?))
    }
}
