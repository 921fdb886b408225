//! Finding the lanes of a clone.

use std::collections::BTreeSet;

use anyhow::Result;

use super::message::Wanted;
use crate::{
    base::{
        blocker::{Blocker, Stop},
        bytes::Bytes,
        id::Id,
        text::shell_word,
    },
    custody::{
        lane::Lane,
        store::State,
        tenure::{Custody, Refusal},
    },
    git::{
        Oid, Repo,
        history::Excluded,
        refs::{branch_ref, is_valid_branch},
    },
    sidecar::capsule::Position,
    snapshot::{
        changes::changes,
        position,
        scan::{self, Scan, Wishes},
    },
};

/// The one refusal of a pull whose fix is for the machine that asked.
pub const LANE_GONE: &str = "lane-gone";

/// A lane as Git has it now.
pub struct Place {
    /// Its worktree; any one, if it has none.
    pub repo: Repo,
    pub position: Position,
    pub is_checked_out: bool,
}

impl Place {
    pub fn of(worktree: &Repo) -> Result<Self> {
        Ok(Self { position: position::position(worktree)?, repo: worktree.reopen()?, is_checked_out: true })
    }

    pub fn of_branch(repo: &Repo, branch: &str) -> Result<Self> {
        for worktree in repo.worktrees()? {
            if position::position(&worktree)?.branch.as_deref() == Some(branch) {
                return Self::of(&worktree);
            }
        }
        let tip = if is_valid_branch(branch) { repo.resolve(&branch_ref(branch))? } else { None };
        if tip.is_none() {
            let title = format!("there is no branch {}", shell_word(branch));
            return Err(Blocker::new("lane-missing", title, "git branch --list")
                .detail("Name one of its branches.")
                .into());
        }
        Ok(Self {
            repo: repo.reopen()?,
            position: Position { branch: Some(branch.into()), tip, detached: None },
            is_checked_out: false,
        })
    }

    /// `None` for a detached lane whose worktree has moved on to a branch.
    pub fn of_lane(repo: &Repo, lane: &Lane) -> Result<Option<Self>> {
        if let Some(branch) = &lane.branch {
            return Self::of_branch(repo, branch).map(Some);
        }
        let Some(worktree) = repo.worktree(&lane.worktree)? else { return Ok(None) };
        Ok(Some(Self::of(&worktree)?).filter(|place| place.position.branch.is_none()))
    }

    /// The lane that a pull from here is after.
    pub fn wanted(repo: &Repo, state: &State, wanted: &Wanted) -> Result<Self> {
        let known = wanted.lane.and_then(|id| state.lanes.get(&id));
        if let Some(lane) = known.filter(|_| !wanted.commits_only) {
            check_worktree_is_there(repo, lane)?;
        }
        if known.is_none() && wanted.branch.is_none() && wanted.owed_by == Some(state.clone) {
            let title = "that machine no longer has this lane: its landing was undone, or its branch deleted";
            let detail = "To take another lane from there, name its branch.";
            return Err(Blocker::new(LANE_GONE, title, "git handoff release").detail(detail).into());
        }
        let known = known.map(|lane| Self::of_lane(repo, lane)).transpose()?.flatten();
        let place = match (known, &wanted.branch) {
            (Some(place), _) => place,
            (None, Some(branch)) => Self::of_branch(repo, branch)?,
            (None, None) => Self::of(repo)?,
        };
        Ok(Self { is_checked_out: place.is_checked_out && !wanted.commits_only, ..place })
    }

    pub fn scan(&self, wishes: &Wishes<'_>) -> Result<Scan> {
        match (&self.position.branch, self.is_checked_out) {
            (Some(branch), false) => scan::scan_branch(&self.repo, branch, wishes),
            _ => scan::scan(&self.repo, wishes),
        }
    }

    pub fn lane(&self, state: &State) -> Option<Id> {
        state.lane_at(&self.repo, &self.position)
    }

    /// Makes the fixes in `error` work from the worktree `here`, where that is not this lane's.
    pub fn locate_fixes(&self, here: &Repo, error: anyhow::Error) -> anyhow::Error {
        if !error.is::<Stop>() || self.repo.root == here.root {
            return error;
        }
        let root = shell_word(Bytes::from(self.repo.root.as_path()));
        let located = |fix: &str| if fix.starts_with("git ") { format!("cd {root} && {fix}") } else { fix.into() };
        Stop::of(&error).relocate_fixes(located).into()
    }

    /// Whether it has anything that a remote lacks.
    pub fn has_work(&self) -> Result<bool> {
        let unpublished = self.repo.range(&self.position.commits(), &Excluded::PUBLISHED)?;
        Ok(!unpublished.commits.is_empty() || self.has_changes()?)
    }

    /// Whether it has anything beyond its commits.
    pub fn has_changes(&self) -> Result<bool> {
        if !self.is_checked_out {
            return Ok(false);
        }
        let mut pending = vec![self.repo.reopen()?];
        while let Some(repo) = pending.pop() {
            let (status, index) = changes(&repo)?;
            if !status.is_clean() || !status.untracked.is_empty() || position::raw_operation(&repo)?.name().is_some() {
                return Ok(true);
            }
            for path in index.submodules().keys() {
                pending.extend(repo.submodule(path)?);
            }
        }
        Ok(false)
    }
}

/// Refuses a lane whose linked worktree Git still lists, but cannot find.
fn check_worktree_is_there(repo: &Repo, lane: &Lane) -> Result<()> {
    let is_listed =
        !lane.worktree.is_empty() && repo.common_dir.join("worktrees").join(lane.worktree.as_path()).exists();
    if !is_listed || repo.worktree(&lane.worktree)?.is_some() {
        return Ok(());
    }
    let title = format!("the worktree that has {}'s uncommitted work has been moved or deleted", lane.name());
    let detail = "If it was moved, run `git worktree repair <its new path>` there. If it is gone for good, only commits can come:";
    Err(Blocker::new("worktree-missing", title, "git worktree prune").detail(detail).into())
}

/// Each worktree's lane, then each known lane that has no worktree now.
pub fn all_places(repo: &Repo, state: &State) -> Result<Vec<Place>> {
    let mut places = repo.worktrees()?.iter().map(Place::of).collect::<Result<Vec<_>>>()?;
    for branch in state.lanes.values().filter_map(|lane| lane.branch.as_ref()) {
        if places.iter().all(|place| place.position.branch.as_ref() != Some(branch)) {
            places.extend(Place::of_branch(repo, branch).ok());
        }
    }
    Ok(places)
}

/// The branches that are no lanes, and so stay behind in `push --all`, with commits that no remote and no lane has.
pub fn skipped_branches(repo: &Repo) -> Result<Vec<Bytes>> {
    let places = all_places(repo, &State::read(repo)?)?;
    let in_lanes = places.iter().flat_map(|place| place.position.commits()).collect();
    let branches = repo.list_refs(&branch_ref(""))?;
    let tips: Vec<Oid> = branches.iter().map(|(_, tip)| *tip).collect();
    let unsent = BTreeSet::from_iter(repo.range(&tips, &Excluded { commits: in_lanes, published: true })?.commits);
    let skipped = branches.iter().filter(|(_, tip)| unsent.contains(tip));
    Ok(skipped.filter_map(|(name, _)| name.strip_prefix(&branch_ref(""))).map(Bytes::from).collect())
}

/// Refuses a submodule that was handed off by itself, and so is not its parent's to send or to change.
pub fn check_submodule_is_held(repo: &Repo, position: &Position) -> Result<()> {
    let state = State::read(repo)?;
    let Some(lane) = state.lane_at(repo, position).map(|id| &state.lanes[&id]).filter(|lane| lane.tenure.is_fenced())
    else {
        return Ok(());
    };
    let root = Bytes::from(repo.root.as_path());
    let title = format!("the submodule {root} was handed to {} by itself", lane.peer_name());
    Err(Blocker::new("lane-fenced", title, format!("cd {} && {}", shell_word(&root), lane.way_back())).into())
}

/// Why the state machine said no, and what to do about it.
pub fn refusal(why: Refusal, lane: &Lane) -> Blocker {
    let (name, peer) = (lane.name(), lane.peer_name());
    let release = naming("git handoff release --force", lane.branch.as_deref());
    let is_open = matches!(lane.tenure.custody, Custody::Offered { .. });
    match why {
        Refusal::Fenced if is_open => {
            Blocker::new("lane-fenced", format!("{name} is on offer to {peer}"), "git handoff abort")
        }
        Refusal::Fenced => Blocker::new("lane-fenced", format!("{name} was handed to {peer}"), lane.way_back()),
        Refusal::Arriving => {
            Blocker::new("lane-fenced", format!("{name} has not finished arriving from {peer}"), lane.way_back())
        }
        Refusal::CopyOntoFence => Blocker::new(
            "lane-fenced",
            format!("{name} was handed to {peer}, and only a handoff can come back to it"),
            release,
        )
        .detail("Leave out --keep, or lift the fence."),
        Refusal::NotADescendant => Blocker::new(
            "lane-fenced",
            format!("{name} was handed to {peer}, and this handoff does not come from that one"),
            release,
        )
        .detail(format!("Bring the real one back first ({}), or lift the fence.", lane.way_back())),
        Refusal::AlreadyLanded => {
            let title = format!("this is the very handoff by which {name} left here");
            let detail = "To bring the lane home, pull the file that its holder wrote. \
                Lift the fence only if nobody has taken this one.";
            Blocker::new("already-landed", title, release).detail(detail)
        }
    }
}

/// `command`, with the lane's branch after it if it has one.
pub fn naming(command: &str, branch: Option<&str>) -> String {
    branch.map_or_else(|| command.into(), |branch| format!("{command} {}", shell_word(branch)))
}
