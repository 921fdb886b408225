//! `.git/handoff/state.json`: one file, so that any change to custody is one atomic write.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{instance::Instance, lane::Lane, verdict::Verdicts};
use crate::{
    base::{
        bytes::Bytes,
        durable::{self},
        id::Id,
    },
    git::{Oid, Repo},
    sidecar::capsule::{Position, check_format},
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    format: u32,
    pub clone: Id,
    /// The inode of `.git/handoff`. A copy of a clone has another, and gets an id of its own.
    pub(super) birthmark: u64,
    pub lanes: BTreeMap<Id, Lane>,
    pub verdicts: Verdicts,
    /// The journal of a landing that is decided and has not finished.
    pub landing: Option<Id>,
    /// Those that have, oldest first, for as long as what they replaced is kept.
    pub landings: Vec<PastLanding>,
    /// The repository's first commits, which take a walk to find.
    pub roots: Vec<Oid>,
    /// Addresses at which a probe found a relay.
    pub relays: Vec<String>,
    /// The highest sequence number read on each relay ref.
    pub sequences: BTreeMap<String, u64>,
    /// Where each machine had its checkout last time.
    pub checkouts: BTreeMap<String, Bytes>,
    /// The clone that answered at each address last time.
    #[serde(default)]
    pub clones: BTreeMap<String, Id>,
    /// Sandbox instances that may exist, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Instance>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastLanding {
    pub journal: Id,
    pub time: u64,
    pub worktree: Bytes,
    pub can_undo: bool,
    /// The sidecars that undoing it would need.
    pub snapshots: Vec<Id>,
}

/// The configuration key that ties a lane to its branch, through renames too.
pub fn lane_key(branch: &str) -> String {
    format!("branch.{branch}.handoffLane")
}

impl State {
    /// Takes no lock and writes nothing.
    pub fn read(repo: &Repo) -> Result<Self> {
        let mut state = Self::read_stored(repo)?.unwrap_or_else(|| Self {
            format: FORMAT,
            clone: Id::random(),
            birthmark: 0,
            lanes: BTreeMap::new(),
            verdicts: Verdicts::default(),
            landing: None,
            landings: Vec::new(),
            roots: Vec::new(),
            relays: Vec::new(),
            sequences: BTreeMap::new(),
            checkouts: BTreeMap::new(),
            clones: BTreeMap::new(),
            instances: Vec::new(),
        });
        state.follow_branches(repo)?;
        state.instances.iter_mut().for_each(|instance| instance.check_receipt(&state.lanes));
        Ok(state)
    }

    /// Whether `repo` is the very clone of that id, and not a copy of it.
    pub fn is_clone(repo: &Repo, id: Id) -> Result<bool> {
        let birthmark = repo.handoff_dir().metadata().ok().map(|found| found.ino());
        Ok(Self::read_stored(repo)?.is_some_and(|state| state.clone == id && Some(state.birthmark) == birthmark))
    }

    fn read_stored(repo: &Repo) -> Result<Option<Self>> {
        let path = repo.handoff_dir().join("state.json");
        let Some(json) = durable::read_if_present(&path)? else { return Ok(None) };
        check_format(&json, FORMAT, &path.display().to_string())?;
        serde_json::from_slice(&json).with_context(|| format!("{} is damaged", path.display()))
    }

    /// A lane follows its branch's rename, and goes when the branch or the detached worktree does.
    fn follow_branches(&mut self, repo: &Repo) -> Result<()> {
        if self.lanes.is_empty() {
            return Ok(());
        }
        // The caller's view of the configuration may be from before it waited for the lock.
        let config = repo.reopen()?.config;
        let mut branches: BTreeMap<Id, Vec<String>> = BTreeMap::new();
        for branch in config.subsections_as_written("branch") {
            if let Some(id) = config.text(&lane_key(&branch)).and_then(|id| id.parse().ok()) {
                branches.entry(id).or_default().push(branch);
            }
        }
        self.lanes.retain(|id, lane| match (&lane.branch, branches.get(id)) {
            _ if lane.tenure.arrival.is_some() => true,
            (None, _) => {
                lane.worktree.is_empty() || repo.common_dir.join("worktrees").join(lane.worktree.as_path()).exists()
            }
            (Some(_), None) => false,
            (Some(known), Some(named)) => {
                // `git branch --copy` copies the key too, to a section that follows the original's.
                lane.branch = Some(named.iter().find(|name| *name == known).unwrap_or(&named[0]).clone());
                true
            }
        });
        Ok(())
    }

    pub fn lane_of_branch(&self, branch: &str) -> Option<Id> {
        self.lanes.iter().find(|(_, lane)| lane.branch.as_deref() == Some(branch)).map(|(id, _)| *id)
    }

    /// The lane of a worktree that stands at `position`.
    pub fn lane_at(&self, worktree: &Repo, position: &Position) -> Option<Id> {
        if let Some(branch) = &position.branch {
            return self.lane_of_branch(branch);
        }
        let name = worktree.worktree_name();
        let mut detached = self.lanes.iter().filter(|(_, lane)| lane.branch.is_none() && lane.worktree == name);
        // A fenced one that the worktree has left is still waiting for its work to come home.
        let is_at =
            |lane: &Lane| lane.tenure.is_fenced() && lane.pinned.is_none_or(|pinned| position.detached == Some(pinned));
        let found = detached
            .clone()
            .find(|(_, lane)| is_at(lane))
            .or_else(|| detached.find(|(_, lane)| !lane.tenure.is_fenced()));
        found.map(|(id, _)| *id)
    }
}
