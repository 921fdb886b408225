//! Clears a fenced lane's stale copy, so that the worktree can serve another branch.

use anyhow::Result;

use super::{lanes::Place, report::Report, session::Session};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        id::Id,
        text::shell_word,
    },
    custody::{
        lane::Lane,
        store::{State, Store},
    },
    git::{Item, Mode, Oid, Repo, refs::branch_ref, tree::Trees},
    landing::{
        apply::{Ready, Terms},
        draft::{Draft, parent_of},
        journal::{Change, Moves, Purpose},
        observe::Goal,
        plan::{Action, Resolution},
        site::Site,
        stage::stage,
        view::View,
    },
    sidecar::{
        Handoff,
        capsule::{Position, lane_name},
        content::Contents,
        store,
    },
};

pub fn park(repo: &Repo, dry_run: bool) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    if let Some(report) = session.take_resumed(|purpose| *purpose == Purpose::Park) {
        return Ok(report);
    }
    let place = Place::of(repo)?;
    let state = &session.store.state;
    let own = place.lane(state).filter(|id| state.lanes[id].tenure.arrival.is_none());
    let Some((lane, sent)) = own.and_then(|id| Some((id, state.lanes[&id].tenure.fencing_id()?))) else {
        return Err(not_fenced(&place, state).into());
    };
    clear(&mut session.store, repo, lane, Some(sent), dry_run)
}

fn not_fenced(place: &Place, state: &State) -> Blocker {
    let name = lane_name(place.position.branch.as_deref());
    // `git switch` takes uncommitted work along, so the stale copy of another lane may lie here.
    let has_left_a_copy = |lane: &&Lane| {
        let is_another = lane.branch != place.position.branch;
        is_another && lane.tenure.fencing_id().is_some() && !lane.parked && lane.worktree == place.repo.worktree_name()
    };
    let way_back = |lane: &Lane| {
        let detached = || lane.pinned.map(|commit| format!("--detach {commit}"));
        lane.branch.as_deref().map(shell_word).or_else(detached)
    };
    let latest = state.lanes.values().filter(has_left_a_copy).max_by_key(|lane| lane.time);
    match latest.and_then(|lane| Some((lane.name(), way_back(lane)?))) {
        Some((sent, target)) => {
            let title = format!("{sent} was handed off from this worktree, which is now on {name}");
            Blocker::new("not-fenced", title, format!("git switch {target} && {AGAIN}"))
                .detail("A lane is parked while it is checked out.")
        }
        None => {
            Blocker::new("not-fenced", format!("{name} is not fenced, so it has no stale copy"), "git handoff push")
                .detail("Only a lane that was handed off can be parked.")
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
        if drafts.iter().any(|above| puts_aside(above, site)) {
            continue;
        }
        let (repo, here) = (&site.repo, site.survey().position.clone());
        let stale = sent.and_then(|sent| sent.manifest.snapshot_at(&site.folder));
        let after = match parent_of(site, &drafts) {
            None if here.branch.is_some() => Position { branch: here.branch.clone(), tip: commit, detached: None },
            None => here.clone(),
            Some(parent) => {
                // A submodule that has moved since it was sent is somebody's work.
                let is_as_sent = stale.is_some_and(|stale| stale.position == here);
                match gitlink(parent, site)?.filter(|id| is_as_sent && repo.has_commit(*id)) {
                    Some(pinned) if here.commit() != Some(pinned) => {
                        Position { detached: Some(pinned), ..Position::default() }
                    }
                    _ => here.clone(),
                }
            }
        };
        let moved_branch = after.branch.as_deref().filter(|_| after.tip != here.tip).map(branch_ref);
        let moves = Moves {
            refs: Vec::from_iter(moved_branch.map(|name| (name, Change { before: here.tip, after: after.tip }))),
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

/// The commit that `parent` will record for the submodule. One that was added or moved since has none.
fn gitlink(parent: &Draft<'_>, submodule: &Site) -> Result<Option<Oid>> {
    let path = Bytes::from(submodule.repo.root.strip_prefix(&parent.site.repo.root)?);
    Ok(Trees::new(&parent.site.repo).get(parent.goal.incoming.tree, &path)?.map(|item| item.id))
}

/// Whether `above` moves the submodule's whole folder away, as it does a clean one that its commit lacks.
fn puts_aside(above: &Draft<'_>, submodule: &Site) -> bool {
    let taken = above.rows.iter().zip(&above.decisions).filter(|(_, decision)| decision.file == Action::Take);
    let mut removed = taken.filter(|(row, _)| row.incoming.file.is_none() && row.incoming.index.is_absent());
    removed.any(|(row, _)| submodule.repo.root.starts_with(above.site.repo.root.join(row.path.as_path())))
}

/// What a person would not expect to become of a submodule that was added or moved.
fn submodule_remarks(drafts: &[Draft<'_>]) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    for (at, draft) in drafts.iter().enumerate() {
        if let Some(parent) = parent_of(draft.site, &drafts[..at])
            && gitlink(parent, draft.site)?.is_none()
        {
            let folder = &draft.site.folder;
            remarks.push(format!("HEAD has no submodule at {folder}, so that checkout stays, as an untracked folder."));
        }
        let is_gitlink = |item: Option<Item>| item.is_some_and(|item| item.mode == Mode::Submodule);
        for row in draft.rows.iter().filter(|row| is_gitlink(row.incoming.index.item()) && row.index.is_absent()) {
            if !draft.site.repo.root.join(row.path.as_path()).join(".git").exists() {
                let folder = draft.site.folder.join(&row.path);
                remarks.push(format!("The submodule {folder} is back in the index, but is not checked out."));
            }
        }
    }
    Ok(remarks)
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
    report.notices.extend(submodule_remarks(&drafts)?);
    if !dry_run {
        let terms =
            Terms { purpose: Purpose::Park, lane: id, lanes: vec![(id, Some(parked(&lane)))], pins: Vec::new() };
        report.surprises = Ready::new(store, &drafts, stage(top, &drafts, "")?, terms)?.decide_and_apply(store)?;
    }
    Ok(report)
}
