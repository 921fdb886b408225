//! `.git/handoff/state.json`: one file, so that any change to custody is one atomic write.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{background, fence, instance::Instance, lane::Lane, verdict::Verdicts};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        durable,
        id::Id,
        interrupt,
    },
    git::{Oid, Repo, config::ConfigEdit, lock::GitLock},
    sidecar::capsule::{Position, check_format},
};

const FORMAT: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(5);
/// Scheduled work gives way at its next safe point, which a long scan may put off.
const WAIT_FOR_BACKGROUND: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    format: u32,
    pub clone: Id,
    /// The inode of `.git/handoff`. A copy of a clone has another, and gets an id of its own.
    birthmark: u64,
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
        for branch in config.subsections("branch") {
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
                // `git branch --copy` copies the key too, so the known name comes first.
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

/// The state, with the right to change it. Only one command has that at a time.
pub struct Store<'r> {
    pub repo: &'r Repo,
    pub state: State,
    saved: Vec<u8>,
    /// What the fences were last made to be; `None` after a save that failed.
    fenced: Option<Vec<String>>,
    /// Not empty while the state has been renamed into place and perhaps not flushed.
    lock: File,
}

impl<'r> Store<'r> {
    pub fn lock(repo: &'r Repo) -> Result<Self> {
        Self::lock_within(repo, PATIENCE)
    }

    pub fn lock_within(repo: &'r Repo, patience: Duration) -> Result<Self> {
        let folder = repo.handoff_dir();
        durable::create_folders(&folder)?;
        let lock = File::options().create(true).append(true).open(folder.join("lock"));
        let lock = lock.with_context(|| format!("cannot write in {}", folder.display()))?;
        let began = Instant::now();
        while let Err(error) = lock.try_lock() {
            interrupt::check()?;
            match error {
                TryLockError::Error(error) => return Err(error).context("cannot lock .git/handoff/lock"),
                TryLockError::WouldBlock
                    if !patience.is_zero() && began.elapsed() < WAIT_FOR_BACKGROUND && background::dismiss(repo) =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                TryLockError::WouldBlock if began.elapsed() >= patience => {
                    let title = format!("another git handoff is at work in {}", repo.root.display());
                    return Err(Blocker::new("busy", title, AGAIN).detail("Let it end first.").into());
                }
                TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(5)),
            }
        }
        if lock.metadata()?.len() > 0 {
            // We are about to act on what the last command wrote, and a power cut must not take that back.
            durable::flush(&folder)?;
            lock.set_len(0)?;
        }
        for file in [repo.git_dir.join("index"), repo.common_dir.join("config")] {
            GitLock::clear_stale(&file)?;
        }
        let mut state = State::read(repo)?;
        let birthmark = folder.metadata()?.ino();
        if state.birthmark != birthmark {
            (state.clone, state.birthmark) = (Id::random(), birthmark);
        }
        let saved = durable::read_if_present(&folder.join("state.json"))?.unwrap_or_default();
        let mut store = Self { repo, state, saved, fenced: None, lock };
        store.save()?;
        Ok(store)
    }

    /// Makes the state durable. A fence goes up before the state that needs it, and comes down only after.
    pub fn save(&mut self) -> Result<()> {
        let json = serde_json::to_vec(&self.state)?;
        let outline = Some(fence::outline(&self.state));
        let is_fenced_so = self.fenced.take() == outline;
        let fences = (!is_fenced_so).then(|| fence::raise(self.repo, &self.state)).transpose()?;
        if json != self.saved {
            self.lock.set_len(1)?;
            durable::write(&self.repo.handoff_dir().join("state.json"), &json, 0o666)?;
            self.lock.set_len(0)?;
            self.saved = json;
        }
        fences.map(fence::Fences::lower_the_rest).transpose()?;
        self.fenced = outline;
        Ok(())
    }

    /// Forgets changes that were not saved. A write that failed may still have taken place, so the disk is asked.
    pub fn reload(&mut self) -> Result<()> {
        if self.fenced.is_some() && serde_json::to_vec(&self.state)? == self.saved {
            return Ok(());
        }
        self.state = State::read(self.repo)?;
        self.saved = durable::read_if_present(&self.repo.handoff_dir().join("state.json"))?.unwrap_or_default();
        Ok(())
    }

    pub fn lane(&mut self, id: Id) -> &mut Lane {
        self.state.lanes.entry(id).or_default()
    }

    /// The lane of a worktree that stands at `position`, which is begun if there is none.
    pub fn ensure_lane(&mut self, worktree: &Repo, position: &Position) -> Result<Id> {
        if let Some(id) = self.state.lane_at(worktree, position) {
            return Ok(id);
        }
        let id = Id::random();
        if let Some(branch) = &position.branch {
            self.repo.edit_config(&[ConfigEdit::Set(lane_key(branch), id.to_string())])?;
        }
        *self.lane(id) =
            Lane { branch: position.branch.clone(), worktree: worktree.worktree_name(), ..Lane::default() };
        Ok(id)
    }
}
