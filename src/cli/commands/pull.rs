use anyhow::{Context, Result};

use crate::{
    cli::{
        output::{
            Outcome, Ui, handoff,
            lanes::{self, Verb},
        },
        transfer::Transfer,
    },
    flow::{
        Options,
        checkout::{self, NewCheckout},
        install, pull, session,
    },
    git::Repo,
    route::Destination,
};

/// Take a lane from a machine, a Git remote or a file
///
/// This is how work comes home, and how you fetch work that you forgot to push. Everything is verified and planned
/// before the first write, and what the landing replaces is kept for `git handoff undo`.
#[derive(clap::Args)]
pub struct Pull {
    /// A Git remote, host, host:path, URL, local path, *.bundle file or sandbox [default: as for push]
    #[arg(value_name = "where")]
    place: Option<String>,
    /// The lane to take [default: this one, else the only one waiting, or a machine's checked-out one]
    #[arg(value_name = "branch", conflicts_with = "all")]
    branch: Option<String>,
    #[command(flatten)]
    transfer: Transfer,
    /// Show the patch, and ask before landing it
    #[arg(long)]
    review: bool,
    /// Land only the handoff with this fingerprint, as `git handoff show` displayed it
    #[arg(long, value_name = "fingerprint", value_parser = fingerprint, hide_short_help = true)]
    expect: Option<String>,
}

fn fingerprint(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_one = (12..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_one.then(|| text.into()).ok_or("a fingerprint is 12 to 64 hexadecimal digits")
}

impl Pull {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        // A new checkout lasts until the landing is over, and then goes again if nothing came.
        let (repo, source, _new_checkout) = match Repo::current() {
            Ok(repo) => {
                let source = session::destination(&repo, self.place.as_deref())?;
                (repo, source, None)
            }
            Err(_) if self.transfer.clone => {
                let (made, source) = self.make_checkout(ui)?;
                (Repo::open(&made.root)?, source, Some(made))
            }
            Err(error) => return Err(error),
        };
        let options = Options { review: self.review, expect: self.expect, ..self.transfer.options(&repo)? };
        if self.transfer.all {
            let take = |from| pull::pull_all(&repo, from, &options, ui);
            let outcomes = install::offering(&repo.config, &source, &options, ui, take)?;
            return Ok(lanes::table(ui, outcomes, Verb::Taken, options.dry_run));
        }
        let take = |from| pull::pull(&repo, from, self.branch.as_deref(), &options, ui);
        let report = install::offering(&repo.config, &source, &options, ui, take)?;
        Ok(handoff::taken(&report, &source.name, &repo.root, &options))
    }

    fn make_checkout(&self, ui: &Ui) -> Result<(NewCheckout, Destination)> {
        let typed = self.place.as_deref().context("name the place to clone from")?;
        let (config, source) = session::destination_from_anywhere(typed)?;
        let options = Options { dry_run: self.transfer.dry_run, yes: self.transfer.yes, ..Options::default() };
        install::offering(&config, &source, &options, ui, |from| checkout::for_pull(&config, from, options.dry_run))
    }
}
