//! Puts back what the last landing, `park` or `ff` in this worktree replaced.

use anyhow::Result;

use super::{conversation::sequel, report::Report, session::Session};
use crate::{
    base::{blocker::Stop, bytes::Bytes, text::shell_word},
    custody::{lane::Lane, store::Store},
    git::Repo,
    landing::{
        apply::{Ready, Terms},
        draft::Draft,
        journal::{Folder, Journal, Purpose},
        plan::{Action, Resolution},
        site::Site,
        stage::stage,
        undo::{cannot_undo, reverse},
    },
};

/// With `force`, edits made since the landing give way, and are kept as a landing keeps what it replaces.
pub fn undo(repo: &Repo, force: bool, dry_run: bool) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    if let Some(report) = session.take_resumed(|purpose| matches!(purpose, Purpose::Undo { .. })) {
        return Ok(report);
    }
    let store = &mut session.store;
    let undoable = || store.state.landings.iter().rev().filter(|past| past.can_undo);
    let Some(past) = undoable().find(|past| past.worktree == repo.worktree_name()).or(undoable().next()).cloned()
    else {
        return Ok(Report::unchanged(None, "There is no landing to undo."));
    };
    let folder = Folder::of(repo, past.journal);
    let journal = folder.read_journal()?;
    let top = repo
        .worktree(&journal.worktree)?
        .ok_or_else(|| anyhow::Error::from(cannot_undo("the worktree of the last landing is gone".into())))?;
    check_custody(store, &journal)?;

    let parts: Vec<_> = journal.parts.iter().filter(|part| !part.is_fresh).collect();
    let mut sites =
        parts.iter().map(|part| Ok(Site::new(part.open(&top)?, part.folder.clone()))).collect::<Result<Vec<_>>>()?;
    sites.iter_mut().try_for_each(|site| site.finish_survey().map(drop))?;
    let mut drafts = Vec::new();
    for (site, part) in sites.iter().zip(parts) {
        let (goal, moves) = reverse(site, part, &folder)?;
        let draft =
            Draft::new(site, goal, moves, if force { Resolution::Theirs } else { Resolution::Refuse }, &drafts)?;
        draft.check_writable()?;
        drafts.push(draft);
    }
    let conflicts: Vec<Bytes> = drafts.iter().flat_map(|draft| draft.paths_with(Action::Conflict)).collect();
    if !conflicts.is_empty() {
        return Err(Stop::Conflict(conflicts).into());
    }

    let branch = journal.parts[0].moves.position.after.branch.clone();
    let (what, handoff) = match journal.purpose {
        Purpose::Land { handoff, .. } => ("landing", Some(handoff)),
        Purpose::Park => ("park", None),
        _ => ("fast-forward", None),
    };
    let mut report = Report::done(branch, format!("{} the last {what}.", if dry_run { "Would undo" } else { "Undid" }));
    report.path = Some(top.root.as_path().into());
    if let Some(lane) = journal
        .lanes
        .iter()
        .find_map(|(_, record)| record.after.as_ref().filter(|lane| handoff.is_some() && lane.base == handoff))
    {
        // A relay drops the content of a handoff when it is claimed.
        let again = match lane.peer.as_ref().is_some_and(crate::route::is_relay) {
            true => "to have the lane here, then push it again".into(),
            false => format!("to take the lane again, `git handoff pull {}`", shell_word(lane.peer_name())),
        };
        report.notices.push(format!(
            "The sender is still fenced. To carry on there, run `git handoff release --force` on it; {again}."
        ));
    }
    if !dry_run {
        // Only a landing changed who holds a lane. After anything else, custody stays as it is now.
        let restored = |id, before: &Option<Lane>| match (store.state.lanes.get(id), before) {
            (Some(now), Some(before)) if handoff.is_none() => Some(Lane {
                parked: before.parked && now.parked,
                pinned: before.pinned,
                submodules: before.submodules.clone(),
                ..now.clone()
            }),
            _ => before.clone(),
        };
        let lanes = journal.lanes.iter().map(|(id, record)| (*id, restored(id, &record.before))).collect();
        let lane = journal
            .lanes
            .iter()
            .find(|(_, record)| record.after.as_ref().is_some_and(|lane| lane.base == handoff))
            .map_or(journal.lane, |(id, _)| *id);
        let terms = Terms { purpose: Purpose::Undo { journal: journal.id, handoff }, lane, lanes, pins: Vec::new() };
        let ready = Ready::new(store, &drafts, stage(&top, &drafts, "")?, terms)?;
        // Before the decision, since nothing would call for it after a crash.
        sequel::restore(&top, journal.id)?;
        report.surprises = ready.decide_and_apply(store)?;
    }
    Ok(report)
}

/// Putting back an old record of a lane that has since been sent, or released, would make a second holder.
fn check_custody(store: &Store<'_>, journal: &Journal) -> Result<()> {
    let standing = |lane: Option<&Lane>| {
        lane.map(|lane| {
            (lane.tenure.is_fenced(), lane.tenure.fencing_id().or(lane.tenure.lineage.last().map(|link| link.id)))
        })
        .unwrap_or_default()
    };
    for (id, record) in &journal.lanes {
        let now = store.state.lanes.get(id);
        let on_branch = record
            .before
            .iter()
            .chain(&record.after)
            .filter_map(|lane| store.state.lane_of_branch(lane.branch.as_ref()?));
        let has_newcomer = on_branch.into_iter().any(|other| journal.lanes.iter().all(|(id, _)| *id != other));
        let (is_fenced, last) = standing(now);
        let (was_fenced, last_then) = standing(record.after.as_ref());
        // Only a landing is undone together with its custody. After anything else, a lane that is free now stays so.
        let is_free = !is_fenced && !matches!(journal.purpose, Purpose::Land { .. });
        if has_newcomer || (!is_free && (last, is_fenced) != (last_then, was_fenced)) {
            return Err(cannot_undo("the lane has been handed on since the last landing".into()).into());
        }
    }
    Ok(())
}
