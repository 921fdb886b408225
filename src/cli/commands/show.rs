use anyhow::Result;

use crate::{
    cli::{
        agents::Selection,
        output::{Outcome, Ui, review},
    },
    flow::{Options, pull, session},
    git::Repo,
};

/// Review a handoff without taking or fencing it
///
/// Shows its note, brief, commits and paths, the conflicts that it would meet here, and its fingerprint, which
/// `git handoff pull --expect` can insist on.
#[derive(clap::Args)]
pub struct Show {
    /// As for pull
    #[arg(value_name = "where")]
    place: Option<String>,
    /// As for pull
    #[arg(value_name = "branch")]
    branch: Option<String>,
    /// Also show the patch since the lane left here
    #[arg(short, long)]
    patch: bool,
    /// As for pull
    #[arg(long, value_name = "pattern", hide_short_help = true)]
    include: Vec<String>,
    /// As for pull
    #[arg(long, hide_short_help = true)]
    stash: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Show {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        let repo = Repo::current()?;
        let source = session::destination(&repo, self.place.as_deref())?;
        let options = Options {
            include: self.include,
            stash: self.stash,
            agents: self.selection.wishes()?,
            ..Options::default()
        };
        match pull::show(&repo, source, self.branch.as_deref(), &options)? {
            Ok(shown) => review::outcome(ui, &shown, self.patch),
            Err(nothing) => Ok(Outcome::of(&nothing)),
        }
    }
}
