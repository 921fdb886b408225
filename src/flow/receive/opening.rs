//! Admits a handoff, and finds or makes the worktree and the submodules that it lands in.

use anyhow::{Context, Result, ensure};

use super::{Made, Reception};
use crate::{
    base::{blocker::Blockers, id::Id},
    custody::store::{State, Store},
    flow::{Options, checkout::check_same_repository, lanes::refusal},
    git::{Repo, refs::is_valid_branch},
    landing::{
        choose::{Choice, choose},
        site::{Site, submodule_sites},
    },
    sidecar::{
        Handoff,
        capsule::{Capsule, Kind},
        invalid,
    },
};

impl Reception {
    /// For commits that are only to be stored.
    pub(super) fn for_commits(handoff: Handoff, site: Site) -> Self {
        let submodules = handoff.manifest.snapshots[1..].iter().map(|_| None);
        let sites = [Some(site)].into_iter().chain(submodules).collect();
        Self { sites, ..Self::nowhere(handoff) }
    }

    fn nowhere(handoff: Handoff) -> Self {
        Self {
            handoff,
            sites: Vec::new(),
            branch: None,
            records: Vec::new(),
            parked: None,
            sidecars: Vec::new(),
            unmade_worktree: None,
            made: Made::default(),
            key: None,
            notices: Vec::new(),
            is_dialled: false,
        }
    }

    pub fn open(
        store: &Store<'_>,
        addressed: Site,
        handoff: Handoff,
        options: &Options,
        key: Option<String>,
    ) -> Result<Self> {
        let (capsule, state) = (&handoff.capsule, &store.state);
        check_same_repository(store.repo, &capsule.repository)?;
        ensure!(options.as_branch.as_deref().is_none_or(is_valid_branch), "--as needs a branch name");
        let known = state.lanes.get(&capsule.lane);
        let known_name = known.and_then(|lane| lane.branch.clone());
        let branch = options.as_branch.clone().or(known_name).or(capsule.position.branch.clone());
        let namesake = branch.as_ref().and_then(|branch| state.lane_of_branch(branch)).filter(|id| *id != capsule.lane);
        let records: Vec<Id> = known.map(|_| capsule.lane).into_iter().chain(namesake).collect();
        admit(state, &records, capsule, &addressed.repo, options)?;

        let mut reception = Self { branch, records, key, ..Self::nowhere(handoff) };
        let top = reception.take_worktree(addressed, state, options)?;
        let wants_all = reception.made.worktree.is_some() || options.clone;
        let submodules =
            submodule_sites(&top.repo, &reception.handoff.manifest, wants_all, &mut reception.made.repositories);
        reception.sites = [Some(top)].into_iter().chain(submodules.map_err(invalid)?).collect();
        reception.sites.iter_mut().flatten().take(4).try_for_each(Site::begin_survey)?;
        Ok(reception)
    }

    fn take_worktree(&mut self, mut addressed: Site, state: &State, options: &Options) -> Result<Site> {
        let (branch, record) = (self.branch.as_deref(), self.records.first().copied());
        match choose(&mut addressed, state, branch, record, options.worktree)? {
            Choice::Addressed { parked } => self.parked = parked,
            Choice::Other(repo) => return Ok(Site::new(*repo, Default::default())),
            Choice::New(root) if options.dry_run => self.unmade_worktree = Some(root),
            Choice::New(root) => {
                let main = addressed.repo;
                let any_tip = main.list_refs("refs/heads/")?.first().map(|(_, tip)| *tip);
                let start = main.head()?.commit.or(any_tip);
                let start =
                    start.context("a new worktree needs a commit to start from, and this repository has none")?;
                let added = main.add_worktree(&root, start)?;
                self.made.worktree = Some((main, root));
                return Ok(Site::new(added, Default::default()));
            }
        }
        Ok(addressed)
    }
}

/// Fails unless the custody of each of `records` lets the handoff take its place.
fn admit(state: &State, records: &[Id], capsule: &Capsule, repo: &Repo, options: &Options) -> Result<()> {
    let mut blockers = Blockers::default();
    let kind = if options.keep { Kind::Copy } else { capsule.kind };
    for lane in records.iter().map(|id| &state.lanes[id]) {
        if let Err(why) = lane.tenure.admit(capsule.id, kind, &capsule.lineage) {
            blockers.add(refusal(why, lane));
        }
    }
    if !blockers.is_empty() {
        blockers.absorb(repo.check_index_unlocked())?;
    }
    blockers.check()
}
