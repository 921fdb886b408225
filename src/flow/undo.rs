//! Puts back what the last landing, `park` or `ff` in this worktree replaced.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{conversation::sequel, lanes::naming, report::Report, session::Session};
use crate::{
    base::{
        blocker::{Blocker, Stop},
        bytes::Bytes,
        id::Id,
        text::{git_in, shell_word},
    },
    custody::{lane::Lane, store::State, tenure::Custody},
    git::{Oid, Repo, refs::branch_ref},
    landing::{
        apply::{Ready, Terms},
        draft::Draft,
        journal::{Folder, Journal, Part, Purpose},
        plan::{Action, Resolution},
        site::Site,
        stage::stage,
        sweep,
        undo::{reverse, reversible_parts, staged_since},
    },
    route,
    sidecar::{capsule::Position, store},
};

/// With `force`, edits made since the landing give way, and are kept as a landing keeps what it replaces.
pub fn undo(repo: &Repo, force: bool, dry_run: bool) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    if let Some(report) = session.take_resumed(|purpose| matches!(purpose, Purpose::Undo { .. })) {
        return Ok(report);
    }
    let store = &mut session.store;
    let undoable = || store.state.landings.iter().rev().filter(|past| past.can_undo);
    let Some(past) = undoable().find(|past| past.worktree == repo.worktree_name()).or(undoable().next()) else {
        return Ok(Report::unchanged(None, "There is no landing to undo."));
    };
    let folder = Folder::of(repo, past.journal);
    let journal = folder.read_journal()?;
    let Some(top) = repo.worktree(&journal.worktree)? else {
        return Err(cannot_undo("the worktree of the last landing is gone", None, &folder));
    };
    check_custody(&store.state, &journal, &folder)?;

    let parts = reversible_parts(&top, &journal)?;
    let mut sites = Vec::new();
    for part in &parts {
        let mut site = Site::new(part.open(&top)?, part.folder.clone());
        site.finish_survey()?;
        check_unmoved(&site, &part.moves.position.after, &folder)?;
        sites.push(site);
    }
    let drafts = plan(&sites, &parts, &folder, if force { Resolution::Theirs } else { Resolution::Refuse })?;
    let mut report = Report { path: Some(top.root.as_path().into()), ..describe(repo, &journal, dry_run)? };
    if !dry_run {
        let (mut terms, staged) = (terms(&store.state, &journal), stage(&top, &drafts, "")?);
        for (site, part) in sites.iter().zip(&parts) {
            let blobs = BTreeSet::from_iter(staged_since(site, part)?.into_iter().map(|(_, blob)| blob));
            terms.pins.push(blobs.into_iter().map(|blob| sweep::undo_pin(staged.id, blob)).collect());
        }
        let ready = Ready::new(store, &drafts, staged, terms)?;
        // Before the decision, since nothing would call for it after a crash.
        sequel::restore(&top, journal.id)?;
        report.surprises = ready.decide_and_apply(store)?;
    }
    Ok(report)
}

fn plan<'s>(sites: &'s [Site], parts: &[&Part], folder: &Folder, resolution: Resolution) -> Result<Vec<Draft<'s>>> {
    let (mut drafts, mut conflicts) = (Vec::new(), BTreeSet::new());
    for (site, part) in sites.iter().zip(parts) {
        if resolution == Resolution::Refuse {
            conflicts.extend(staged_since(site, part)?.into_iter().map(|(path, _)| path));
        }
        let (goal, moves) = reverse(site, part, folder)?;
        let draft = Draft::new(site, goal, moves, resolution, &drafts)?;
        draft.check_writable()?;
        drafts.push(draft);
    }
    conflicts.extend(drafts.iter().flat_map(|draft| draft.paths_with(Action::Conflict)));
    if conflicts.is_empty() { Ok(drafts) } else { Err(Stop::Conflict(conflicts.into_iter().collect()).into()) }
}

/// `None` after a park or a fast-forward.
fn landed_handoff(journal: &Journal) -> Option<Id> {
    if let Purpose::Land { handoff, .. } = journal.purpose { Some(handoff) } else { None }
}

/// The lane whose base the landing set, with its record as that left it.
fn landed_lane(journal: &Journal) -> Option<(Id, &Lane)> {
    let mut records = journal.lanes.iter().filter_map(|(id, record)| Some((*id, record.after.as_ref()?)));
    records.find(|(_, lane)| lane.base == landed_handoff(journal))
}

fn describe(repo: &Repo, journal: &Journal, dry_run: bool) -> Result<Report> {
    let what = match journal.purpose {
        Purpose::Land { .. } => "landing",
        Purpose::Park => "park",
        _ => "fast-forward",
    };
    let branch = journal.parts[0].moves.position.after.branch.clone();
    let mut report = Report::done(branch, format!("{} the last {what}.", if dry_run { "Would undo" } else { "Undid" }));
    if let Some((_, lane)) = landed_handoff(journal).and(landed_lane(journal)) {
        // Without its branch, a pull takes whichever lane the other side has checked out.
        let sent = lane.base.map(|id| store::load(repo, id)).transpose()?.flatten();
        let pull = format!("git handoff pull {}", shell_word(lane.peer_name()));
        let pull = naming(&pull, sent.as_ref().and_then(|sent| sent.capsule.position.branch.as_deref()));
        // A relay drops the content of a handoff when it is claimed.
        let again = match lane.peer.as_ref().is_some_and(route::is_relay) {
            true => "to have the lane here, then push it again".into(),
            false => format!("to take the lane again, `{pull}`"),
        };
        report.notices.push(format!(
            "The sender is still fenced. To carry on there, run `git handoff release --force` on it; {again}."
        ));
    }
    Ok(report)
}

fn terms(state: &State, journal: &Journal) -> Terms {
    let handoff = landed_handoff(journal);
    // Only a landing changed who holds a lane. After anything else, custody stays as it is now.
    let restored = |id, before: &Option<Lane>| match (state.lanes.get(id), before) {
        (Some(now), Some(before)) if handoff.is_none() => Some(Lane {
            parked: before.parked && now.parked,
            pinned: before.pinned,
            submodules: before.submodules.clone(),
            ..now.clone()
        }),
        _ => before.clone(),
    };
    Terms {
        purpose: Purpose::Undo { journal: journal.id, handoff },
        lane: landed_lane(journal).map_or(journal.lane, |(id, _)| id),
        lanes: journal.lanes.iter().map(|(id, record)| (*id, restored(id, &record.before))).collect(),
        pins: Vec::new(),
    }
}

/// Where no command can make the undo possible, the fix lists the files that it would have put back.
fn cannot_undo(title: &str, fix: Option<String>, folder: &Folder) -> anyhow::Error {
    let replaced = Bytes::from(folder.replaced_files().as_path());
    let fix = fix.unwrap_or_else(|| format!("ls -l {}", shell_word(&replaced)));
    Blocker::new("cannot-undo", title, fix).detail(format!("The files that it replaced are in {replaced}.")).into()
}

/// `landed` is where the landing left the site.
fn check_unmoved(site: &Site, landed: &Position, folder: &Folder) -> Result<()> {
    if site.survey().position == *landed {
        return Ok(());
    }
    let place = if site.folder.is_empty() { String::new() } else { format!(" of {}", site.folder) };
    Err(cannot_undo(&format!("HEAD{place} has moved since the last landing"), way_back(site, landed)?, folder))
}

/// The commands that return HEAD to `landed`, and keep on a new branch any commit that this would leave behind.
fn way_back(site: &Site, landed: &Position) -> Result<Option<String>> {
    let now = &site.survey().position;
    let mut steps = Vec::new();
    let keep = |commit: Oid| format!("branch --force before-undo-{0} {0}", commit.short());
    steps.extend(now.detached.map(keep));
    match (&landed.branch, landed.tip, landed.detached) {
        _ if site.survey().operation.name().is_some() => return Ok(None),
        (None, _, Some(commit)) => steps.push(format!("switch --detach {}", commit.short())),
        (Some(branch), Some(tip), None) => {
            let Some(tip_now) = site.repo.resolve(&branch_ref(branch))? else { return Ok(None) };
            steps.extend((now.branch != landed.branch).then(|| format!("switch {}", shell_word(branch))));
            if tip_now != tip {
                steps.extend([keep(tip_now), format!("reset --keep {}", tip.short())]);
            }
        }
        // A rebase that has gone on cannot be wound back, nor a first commit.
        _ => return Ok(None),
    }
    let git = git_in(&site.repo.root.as_path().into());
    Ok(Some(steps.iter().map(|step| format!("{git} {step}")).collect::<Vec<_>>().join(" && ")))
}

/// Whether a lane is fenced, and its latest handoff.
fn standing(lane: Option<&Lane>) -> (bool, Option<Id>) {
    let Some(Lane { tenure, .. }) = lane else { return (false, None) };
    (tenure.is_fenced(), tenure.fencing_id().or(tenure.lineage.last().map(|link| link.id)))
}

/// Putting back an old record of a lane that has since been sent, or released, would make a second holder.
fn check_custody(state: &State, journal: &Journal, folder: &Folder) -> Result<()> {
    let is_in_journal = |id: Id| journal.lanes.iter().any(|(known, _)| *known == id);
    for (id, record) in &journal.lanes {
        let branches = record.before.iter().chain(&record.after).filter_map(|lane| lane.branch.as_deref());
        let has_newcomer = branches.filter_map(|branch| state.lane_of_branch(branch)).any(|id| !is_in_journal(id));
        let now = state.lanes.get(id);
        // Only a landing is undone together with its custody. After anything else, a lane that is free now stays so.
        let stays_free = landed_handoff(journal).is_none() && now.is_none_or(|lane| !lane.tenure.is_fenced());
        if has_newcomer || (!stays_free && standing(now) != standing(record.after.as_ref())) {
            let on_offer = now.filter(|lane| matches!(lane.tenure.custody, Custody::Offered { .. }));
            let fix = on_offer.map(|lane| naming("git handoff abort", lane.branch.as_deref()));
            return Err(cannot_undo("the lane has been handed on since the last landing", fix, folder));
        }
    }
    Ok(())
}
