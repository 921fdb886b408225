//! The receiver's half of any handoff: admit it, find its place, verify and store it, plan, and land.

mod claim;
mod history;
mod intake;
mod land;
mod opening;
mod planning;
pub mod review;
mod terms;

use std::path::PathBuf;

use anyhow::Result;
pub use intake::{Intake, intake, intake_head, intake_sealed};
pub use land::Gate;

use crate::{
    base::{durable, id::Id},
    git::{Oid, Repo},
    landing::site::Site,
    sidecar::{Handoff, invalid},
    snapshot::position,
};

/// A handoff that has a place to land.
pub struct Reception {
    pub handoff: Handoff,
    /// One for each snapshot; `None` for a submodule that is passed over.
    sites: Vec<Option<Site>>,
    branch: Option<String>,
    /// This clone's records that the lane's takes the place of, its own first.
    records: Vec<Id>,
    parked: Option<(Id, Box<Handoff>)>,
    /// Empty for a handoff that an earlier attempt stored.
    sidecars: Vec<Option<Oid>>,
    /// Where a dry run would have made a worktree.
    unmade_worktree: Option<PathBuf>,
    made: Made,
    /// The name of the key that opened it.
    key: Option<String>,
    notices: Vec<String>,
    /// The user is at the other end.
    pub is_dialled: bool,
}

/// What was made for a landing, and goes again unless the landing may have been decided.
#[derive(Default)]
struct Made {
    worktree: Option<(Repo, PathBuf)>,
    repositories: Vec<PathBuf>,
}

impl Made {
    fn keep(&mut self) {
        (self.worktree, self.repositories) = (None, Vec::new());
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        // What cannot be removed is empty or clean, and the next attempt uses it.
        self.repositories.iter().for_each(|folder| _ = durable::remove(folder));
        self.worktree.iter().for_each(|(repo, root)| _ = repo.remove_worktree(root));
    }
}

impl Reception {
    fn top(&self) -> &Site {
        self.sites[0].as_ref().expect("the lane itself always has a site")
    }

    /// Fails unless every object that the handoff names is here.
    pub fn check_connected(&self) -> Result<()> {
        let parts = self.sites.iter().zip(&self.handoff.manifest.snapshots).take(self.sidecars.len());
        for (repo, snapshot) in parts.filter_map(|(site, snapshot)| Some((&site.as_ref()?.repo, snapshot))) {
            let here = position::position(repo)?;
            let mut whole = here.commits();
            for branch in [&here.branch, &self.branch] {
                whole.extend(position::upstream(repo, branch.as_deref())?.and_then(|upstream| upstream.tip));
            }
            repo.check_connected(&snapshot.commits(), &whole).map_err(invalid)?;
        }
        Ok(())
    }
}
