//! The receiver's half of any handoff: admit it, find its place, verify and store it, plan, and land.

mod history;
mod land;
mod planning;
pub mod review;

use std::{io::Read, path::PathBuf};

use anyhow::{Context, Result, anyhow};
pub use land::Gate;

use super::{
    Options,
    carrier::Fetched,
    checkout::check_same_repository,
    lanes::refusal,
    message::{Intent, Lack},
    report::Report,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Blockers},
        durable,
        id::Id,
    },
    custody::{store::Store, verdict::Verdict},
    git::{Oid, Repo, refs::is_valid_branch},
    landing::{
        choose::{Choice, choose},
        site::{Site, submodule_sites},
    },
    sidecar::{
        Handoff,
        capsule::Kind,
        invalid,
        key::Key,
        limits::Limits,
        payload::{Head, read_body},
        store,
    },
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

pub enum Intake {
    Stored(Box<Reception>),
    /// The payload counts on what this clone does not have. Its body was not read.
    Lack(Lack),
    /// It has landed here before.
    Landed(Box<Report>),
}

/// Reads a payload. `key` is given for a sealed one, whose sender cannot be asked for more.
pub fn intake(
    store: &Store<'_>,
    site: &mut Option<Site>,
    source: &mut dyn Read,
    limits: Limits,
    options: &Options,
    purpose: Intent,
    key: Option<&Key>,
) -> Result<Intake> {
    intake_head(store, site, Head::read(source, limits)?, source, options, purpose, key)
}

pub fn intake_head(
    store: &Store<'_>,
    site: &mut Option<Site>,
    Head { handoff, needs }: Head,
    source: &mut dyn Read,
    options: &Options,
    purpose: Intent,
    key: Option<&Key>,
) -> Result<Intake> {
    let site = site.take().map_or_else(|| Ok(Site::new(store.repo.reopen()?, Default::default())), anyhow::Ok)?;
    let mut reception = match purpose {
        Intent::FastForward => Reception::bare(handoff, site),
        Intent::Land if has_landed(store, &handoff)? => {
            let notice = format!("{} has landed here already.", handoff.capsule.lane_name());
            return Ok(Intake::Landed(Box::new(Report {
                unchanged: true,
                notices: vec![notice],
                ..Report::of(&handoff)
            })));
        }
        Intent::Land => Reception::open(store, site, handoff, options, key.map(|key| key.name.clone()))?,
    };
    if key.is_some() {
        reception.fetch_history(&needs)?;
    } else if let Some(lack) = reception.lack(&needs)? {
        return Ok(Intake::Lack(lack));
    }
    let repos: Vec<Option<&Repo>> = reception.sites.iter().map(|site| site.as_ref().map(|site| &site.repo)).collect();
    reception.sidecars = read_body(&reception.handoff, &needs, &repos, source)?;
    Ok(Intake::Stored(Box::new(reception)))
}

pub fn intake_sealed(
    store: &Store<'_>,
    site: Site,
    source: &mut dyn Read,
    limits: Limits,
    options: &Options,
    key: &Key,
) -> Result<Fetched> {
    match intake(store, &mut Some(site), source, limits, options, Intent::Land, Some(key))? {
        Intake::Stored(reception) => Ok(Fetched::Handoff(reception, Box::default())),
        Intake::Landed(report) => Ok(Fetched::Nothing(report)),
        Intake::Lack(_) => unreachable!("what a sealed payload needs is fetched, or refused"),
    }
}

/// An id is bound to one fingerprint, and never lands twice.
fn has_landed(store: &Store<'_>, handoff: &Handoff) -> Result<bool> {
    let (capsule, state) = (&handoff.capsule, &store.state);
    if store::load(store.repo, capsule.id)?.is_some_and(|stored| stored.capsule.fingerprint() != capsule.fingerprint())
    {
        return Err(invalid(anyhow!("its id is that of another handoff, with other content")));
    }
    let is_past = |lane: &crate::custody::lane::Lane| {
        lane.tenure.has_seen(capsule.id) && lane.tenure.fencing_id() != Some(capsule.id)
    };
    match state.verdicts.get(capsule.id) {
        Some(Verdict::Refused) => Err(Blocker::new("already-accepted", "that handoff was taken back", AGAIN).into()),
        verdict => Ok((verdict.is_some() && capsule.source.clone != state.clone) || state.lanes.values().any(is_past)),
    }
}

impl Reception {
    /// For commits that are only to be stored.
    fn bare(handoff: Handoff, site: Site) -> Self {
        let sites = [Some(site)].into_iter().chain(handoff.manifest.snapshots[1..].iter().map(|_| None)).collect();
        let (branch, records, parked, sidecars, unmade_worktree, made, key, notices) = Default::default();
        Self {
            handoff,
            sites,
            branch,
            records,
            parked,
            sidecars,
            unmade_worktree,
            made,
            key,
            notices,
            is_dialled: false,
        }
    }

    pub fn open(
        store: &Store<'_>,
        mut addressed: Site,
        handoff: Handoff,
        options: &Options,
        key: Option<String>,
    ) -> Result<Self> {
        let (capsule, state) = (&handoff.capsule, &store.state);
        check_same_repository(store.repo, &capsule.repository)?;
        anyhow::ensure!(options.as_branch.as_deref().is_none_or(is_valid_branch), "--as needs a branch name");
        let known = state.lanes.get(&capsule.lane);
        let branch = options
            .as_branch
            .clone()
            .or(known.and_then(|lane| lane.branch.clone()))
            .or(capsule.position.branch.clone());
        let mut records: Vec<Id> = known.map(|_| capsule.lane).into_iter().collect();
        records
            .extend(branch.as_ref().and_then(|branch| state.lane_of_branch(branch)).filter(|id| *id != capsule.lane));

        let mut blockers = Blockers::default();
        let kind = if options.keep { Kind::Copy } else { capsule.kind };
        for lane in records.iter().map(|id| &state.lanes[id]) {
            lane.tenure
                .admit(capsule.id, kind, &capsule.lineage)
                .unwrap_or_else(|why| blockers.add(refusal(why, lane)));
        }
        if !blockers.is_empty() {
            blockers.absorb(addressed.repo.check_index_unlocked())?;
            blockers.check()?;
        }

        let (mut made, mut parked, mut unmade_worktree) = (Made::default(), None, None);
        let top = match choose(&mut addressed, state, branch.as_deref(), records.first().copied(), options.worktree)? {
            Choice::Addressed { parked: stale } => {
                parked = stale;
                addressed
            }
            Choice::Other(repo) => Site::new(*repo, Default::default()),
            Choice::New(root) if options.dry_run => {
                unmade_worktree = Some(root);
                addressed
            }
            Choice::New(root) => {
                let start = addressed.repo.head()?.commit.or(addressed
                    .repo
                    .list_refs("refs/heads/")?
                    .first()
                    .map(|(_, tip)| *tip));
                let start =
                    start.context("a new worktree needs a commit to start from, and this repository has none")?;
                let repo = addressed.repo.add_worktree(&root, start)?;
                made.worktree = Some((addressed.repo.reopen()?, root));
                Site::new(repo, Default::default())
            }
        };
        let wants_all = made.worktree.is_some() || options.clone;
        let mut sites =
            submodule_sites(&top.repo, &handoff.manifest, wants_all, &mut made.repositories).map_err(invalid)?;
        sites.insert(0, Some(top));
        sites.iter_mut().flatten().take(4).try_for_each(Site::begin_survey)?;
        Ok(Self {
            handoff,
            sites,
            branch,
            records,
            parked,
            sidecars: Vec::new(),
            unmade_worktree,
            made,
            key,
            notices: Vec::new(),
            is_dialled: false,
        })
    }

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
