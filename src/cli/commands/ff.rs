use anyhow::Result;

use crate::{
    cli::{options::Unasking, output::Outcome},
    flow::{Options, fast_forward, session},
    git::Repo,
};

/// Fetch, then fast-forward a clean lane that is strictly behind
///
/// It never resets, and ownership does not move. On a fenced lane it clears the stale copy first, so that a fenced
/// main can follow its upstream.
#[derive(clap::Args)]
pub struct Ff {
    /// Follow this branch there [default: its upstream]
    #[arg(value_name = "where")]
    place: Option<String>,
    /// Fast-forward that machine's lane to this one's commit
    #[arg(long, value_name = "machine", conflicts_with = "place")]
    on: Option<String>,
    /// Refuse to arrive at any other commit
    #[arg(long, value_name = "commit")]
    expect: Option<String>,
    #[command(flatten)]
    options: Unasking,
}

impl Ff {
    pub fn run(self) -> Result<Outcome> {
        let repo = Repo::current()?;
        session::check_worktree(&repo)?;
        let options = Options { expect: self.expect, dry_run: self.options.dry_run, ..Options::default() };
        let resolve = |typed: Option<String>| typed.map(|typed| session::destination(&repo, Some(&typed))).transpose();
        Ok(Outcome::of(&match resolve(self.on)? {
            Some(machine) => fast_forward::fast_forward_on(&repo, &machine, &options)?,
            None => fast_forward::fast_forward(&repo, resolve(self.place)?, &options)?,
        }))
    }
}
