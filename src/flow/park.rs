//! Clears a fenced lane's stale copy, so that the worktree can serve another branch.

use anyhow::Result;

use super::{lanes::Place, report::Report, session::Session};
use crate::{
    base::{blocker::Blocker, bytes::Bytes, id::Id},
    custody::{lane::Lane, store::Store},
    git::{Oid, Repo, tree::Trees},
    landing::{
        apply::{Ready, Terms},
        draft::Draft,
        journal::{Change, Moves, Purpose},
        observe::Goal,
        plan::{Action, Resolution},
        site::Site,
        stage::stage,
        view::View,
    },
    sidecar::{Handoff, capsule::Position, content::Contents, store},
};

pub fn park(repo: &Repo, dry_run: bool) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    if let Some(report) = session.take_resumed(|purpose| *purpose == Purpose::Park) {
        return Ok(report);
    }
    let place = Place::of(repo)?;
    let lanes = &session.store.state.lanes;
    match place
        .lane(&session.store.state)
        .filter(|id| lanes[id].tenure.arrival.is_none())
        .and_then(|id| Some((id, lanes[&id].tenure.fencing_id()?)))
    {
        Some((lane, sent)) => clear(&mut session.store, repo, lane, Some(sent), dry_run),
        None => {
            let blocker = Blocker::new(
                "not-fenced",
                "this lane is not fenced, so what is here is its only copy",
                "git handoff push",
            );
            Err(blocker.detail("Only the stale copy of a lane that was handed off can be parked.").into())
        }
    }
}

/// The record of a lane once its copy is cleared. A rebase has ended with it, and its submodules are free.
pub(super) fn parked(lane: &Lane) -> Lane {
    Lane { parked: true, pinned: lane.pinned.filter(|_| lane.branch.is_none()), submodules: Vec::new(), ..lane.clone() }
}

/// What the worktree `top` still has of the handoff `sent` of `lane`, unless that is parked or was sent from another.
pub(super) fn stale_copy(top: &Repo, lane: &Lane, sent: Option<Id>) -> Result<Option<Handoff>> {
    let sent = sent.filter(|_| !lane.parked && lane.worktree == top.worktree_name());
    Ok(sent.map(|id| store::load(top, id)).transpose()?.flatten())
}

/// The worktree `top`, and each submodule that `sent` covers.
pub(super) fn sites(top: &Repo, sent: Option<&Handoff>) -> Result<Vec<Site>> {
    let mut sites = vec![Site::new(top.reopen()?, Bytes::default())];
    for snapshot in sent.into_iter().flat_map(|sent| &sent.manifest.snapshots[1..]) {
        sites.extend(top.submodule(&snapshot.path())?.map(|repo| Site::new(repo, snapshot.path())));
    }
    sites.iter_mut().try_for_each(|site| site.finish_survey().map(drop)).map(|()| sites)
}

/// Plans a clean checkout of `commit`, on the lane's branch, in place of the stale copy `sent`.
pub(super) fn clean_drafts<'s>(
    sites: &'s [Site],
    sent: Option<&Handoff>,
    commit: Option<Oid>,
    resolution: Resolution,
) -> Result<Vec<Draft<'s>>> {
    let mut drafts: Vec<Draft<'s>> = Vec::new();
    for site in sites {
        let (repo, here) = (&site.repo, site.survey().position.clone());
        let stale = sent.and_then(|sent| sent.manifest.snapshot_at(&site.folder));
        let after = match drafts.iter().rfind(|parent| repo.root.starts_with(&parent.site.repo.root)) {
            None if here.branch.is_some() => Position { branch: here.branch.clone(), tip: commit, detached: None },
            None => here.clone(),
            Some(parent) => {
                let path = Bytes::from(repo.root.strip_prefix(&parent.site.repo.root)?);
                let pinned = Trees::new(&parent.site.repo).get(parent.goal.incoming.tree, &path)?.map(|item| item.id);
                // A submodule that has moved since it was sent is somebody's work.
                match pinned.filter(|id| repo.has_commit(*id) && stale.is_some_and(|stale| stale.position == here)) {
                    Some(pinned) if here.commit() != Some(pinned) => {
                        Position { detached: Some(pinned), ..Position::default() }
                    }
                    _ => here.clone(),
                }
            }
        };
        let tip =
            after.branch.as_ref().filter(|_| after.tip != here.tip).map(|branch| crate::git::refs::branch_ref(branch));
        let moves = Moves {
            refs: tip.map(|name| (name, Change { before: here.tip, after: after.tip })).into_iter().collect(),
            operation: Change { before: site.survey().operation.clone(), after: Default::default() },
            position: Change { before: here, after: after.clone() },
            ..Moves::default()
        };
        let stale = stale.map(|stale| View::of(Contents { top: &sites[0].repo, repo }, stale, None)).transpose()?;
        let goal = Goal { incoming: View::of_commit(repo, after.commit())?, base: None, stale };
        let draft = Draft::new(site, goal, moves, resolution, &drafts)?;
        draft.check_writable()?;
        drafts.push(draft);
    }
    Ok(drafts)
}

pub(super) fn clear(store: &mut Store<'_>, top: &Repo, id: Id, sent: Option<Id>, dry_run: bool) -> Result<Report> {
    let lane = store.state.lanes[&id].clone();
    let Some(sent) = stale_copy(top, &lane, sent)? else {
        return Ok(Report::unchanged(lane.branch.clone(), format!("{} has no stale copy here.", lane.name())));
    };
    let sites = sites(top, Some(&sent))?;
    let here = &sites[0].survey().position;
    let drafts = clean_drafts(&sites, Some(&sent), here.tip.or(here.detached), Resolution::Ours)?;
    let notice = format!("{} the stale copy of {}.", if dry_run { "Would clear" } else { "Cleared" }, lane.name());
    let mut report = Report {
        kept: drafts.iter().flat_map(|draft| draft.paths_with(Action::Keep)).collect(),
        ..Report::done(lane.branch.clone(), notice)
    };
    if !dry_run {
        let terms =
            Terms { purpose: Purpose::Park, lane: id, lanes: vec![(id, Some(parked(&lane)))], pins: Vec::new() };
        report.surprises = Ready::new(store, &drafts, stage(top, &drafts, "")?, terms)?.decide_and_apply(store)?;
    }
    Ok(report)
}
