//! Which worktree a lane lands in.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    draft::Draft, journal::Moves, moves::is_on_a_ref, observe::Goal, plan::Resolution, site::Site, view::View,
};
use crate::{
    base::{durable, id::Id},
    custody::store::State,
    git::{Repo, status::Untracked},
    sidecar::{Handoff, content::Contents, store},
    snapshot::position,
};

pub enum Choice {
    /// With the fenced lane whose stale copy has to be parked first, if there is one.
    Addressed {
        parked: Option<(Id, Box<Handoff>)>,
    },
    Other(Box<Repo>),
    New(PathBuf),
}

/// `lane` is this clone's record of the lane, if it has one.
pub fn choose(
    addressed: &mut Site,
    state: &State,
    branch: Option<&str>,
    lane: Option<Id>,
    wants_new: bool,
) -> Result<Choice> {
    let record = lane.map(|id| &state.lanes[&id]);
    let has_lane = |repo: &Repo| {
        let position = position::position(repo)?;
        anyhow::Ok(match branch {
            Some(_) => position.branch.as_deref() == branch,
            None => position.branch.is_none() && record.is_some_and(|record| record.worktree == repo.worktree_name()),
        })
    };
    if has_lane(&addressed.repo)? {
        return Ok(Choice::Addressed { parked: None });
    }
    for repo in addressed.repo.worktrees()? {
        if has_lane(&repo)? {
            return Ok(Choice::Other(Box::new(repo)));
        }
    }
    if !wants_new && let Some(choice) = if_free(addressed, state)? {
        return Ok(choice);
    }
    // One that an interrupted landing made is used again.
    let name = addressed.repo.root.file_name().unwrap_or_default().to_string_lossy();
    let label = branch.unwrap_or("detached").replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "-");
    let first = addressed.repo.root.with_file_name(format!("{name}-{label}"));
    for path in (1..).map(|n| if n == 1 { first.clone() } else { first.with_added_extension(n.to_string()) }) {
        if path.symlink_metadata().is_err() || durable::list(&path).is_ok_and(|inside| inside.is_empty()) {
            return Ok(Choice::New(path));
        }
        let Ok(repo) = Repo::open(&path) else { continue };
        let (position, at_home) = (position::position(&repo)?, addressed.repo.head()?.commit);
        let is_unused =
            position.branch.is_none() && position.detached == at_home && state.lane_at(&repo, &position).is_none();
        if repo.common_dir == addressed.repo.common_dir && is_unused && repo.status(Untracked::Skip)?.is_clean() {
            return Ok(Choice::Other(Box::new(repo)));
        }
    }
    unreachable!("some name is free")
}

/// The addressed worktree serves if it is clean, or holds only a fenced lane's stale copy.
fn if_free(site: &mut Site, state: &State) -> Result<Option<Choice>> {
    site.finish_survey()?;
    let (repo, survey) = (&site.repo, site.survey());
    let occupant = state.lane_at(repo, &survey.position).map(|id| (id, &state.lanes[&id]));
    let stale = occupant.filter(|(_, lane)| {
        lane.tenure.fencing_id().is_some() && lane.worktree == repo.worktree_name() && !lane.parked
    });
    let stale = stale.and_then(|(id, lane)| Some((id, lane.last_snapshot()?)));
    let Some((id, Some(sent))) = stale.map(|(id, sent)| store::load(repo, sent).map(|sent| (id, sent))).transpose()?
    else {
        let is_anchored = survey.position.detached.map_or(Ok(true), |head| is_on_a_ref(repo, head))?;
        let is_free = survey.operation.name().is_none() && is_anchored && has_no_work(site, None)?;
        // Untracked files that came with a lane are its work, and belong with its branch.
        let holds_work = occupant
            .filter(|(_, lane)| !lane.tenure.is_fenced() && lane.worktree == repo.worktree_name())
            .and_then(|(_, lane)| lane.base);
        let holds_work = holds_work.map(|id| store::load(repo, id)).transpose()?.flatten().is_some_and(|landed| {
            let untracked = landed
                .manifest
                .top()
                .entries
                .iter()
                .filter(|entry| entry.index.is_absent() && entry.carried().is_some_and(|file| !file.private));
            untracked.into_iter().any(|entry| {
                repo.root.join(entry.path.as_path()).exists()
                    && !survey.index.paths().any(|path| path == &entry.path[..])
            })
        });
        return Ok((is_free && !holds_work).then_some(Choice::Addressed { parked: None }));
    };
    let snapshot = sent.manifest.top();
    let is_stale = has_no_work(site, Some(View::of(Contents { top: repo, repo }, snapshot, None)?))?;
    let is_unmoved = survey.position.detached.is_none() || survey.position.detached == snapshot.position.detached;
    Ok((is_stale && is_unmoved).then(|| Choice::Addressed { parked: Some((id, Box::new(sent))) }))
}

/// Whether each change in the worktree is part of `stale`.
fn has_no_work(site: &Site, stale: Option<View>) -> Result<bool> {
    let goal = Goal { incoming: View::of_commit(&site.repo, site.survey().position.commit())?, stale, base: None };
    Ok(Draft::new(site, goal, Moves::default(), Resolution::Ours, &[])?.dirty_paths().next().is_none())
}
