//! The lock on a repository's custody, and the order in which its state and its fences are written.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

pub use super::state::{PastLanding, State, lane_key};
use super::{background, fence, lane::Lane};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        durable::{self, Replacement},
        id::Id,
        interrupt, threads,
    },
    git::{Repo, config::ConfigEdit, lock::GitLock},
    sidecar::capsule::Position,
};

const PATIENCE: Duration = Duration::from_secs(5);
/// Scheduled work gives way at its next safe point, which a long scan may put off.
const WAIT_FOR_BACKGROUND: Duration = Duration::from_secs(120);

/// The state, with the right to change it. Only one command has that at a time.
pub struct Store<'r> {
    pub repo: &'r Repo,
    pub state: State,
    saved: Vec<u8>,
    /// What the fences were last made to be; `None` after a save that failed.
    fenced: Option<Vec<String>>,
    foreseen: Option<(Vec<u8>, Replacement)>,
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
        let mut store = Self { repo, state, saved, fenced: None, foreseen: None, lock };
        store.save()?;
        Ok(store)
    }

    /// Makes the state durable. A fence goes up before the state that needs it, and comes down only after.
    pub fn save(&mut self) -> Result<()> {
        let json = serde_json::to_vec(&self.state)?;
        let outline = Some(fence::outline(&self.state));
        let is_fenced_so = self.fenced.take() == outline;
        let raise = || (!is_fenced_so).then(|| fence::raise(self.repo, &self.state)).transpose();
        let foreseen = self.foreseen.take().filter(|(foreseen, _)| *foreseen == json).map(|(_, written)| written);
        let (written, fences) = match foreseen {
            _ if json == self.saved => (None, raise()),
            Some(written) => (Some(Ok(written)), raise()),
            None if is_fenced_so => (Some(self.write(&json)), Ok(None)),
            None => threads::both(|| Some(self.write(&json)), raise),
        };
        let fences = fences?;
        if let Some(written) = written.transpose()? {
            self.lock.set_len(1)?;
            written.publish()?;
            self.lock.set_len(0)?;
            self.saved = json;
        }
        fences.map(fence::Fences::lower_the_rest).transpose()?;
        self.fenced = outline;
        Ok(())
    }

    fn write(&self, json: &[u8]) -> Result<Replacement> {
        Replacement::with(&self.repo.handoff_dir().join("state.json"), json, 0o666)
    }

    /// Writes a state that the next [`Store::save`] is likely to have, while there is time. Nothing is changed by it.
    pub fn foresee(&mut self, state: &State) {
        let json = serde_json::to_vec(state).unwrap_or_default();
        // A fault is met again by that save.
        self.foreseen = self.write(&json).ok().map(|written| (json, written));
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
