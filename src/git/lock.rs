//! Git's `<file>.lock`, taken so that one left by our own crash can be told from another program's.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::base::{blocker::Blocker, bytes::Bytes, durable, text::shell_word};

/// A symlink is made in one step with its content, and Git only asks whether the name exists.
const MARK: &str = "held-by-git-handoff";

pub struct GitLock(PathBuf);

impl GitLock {
    /// `None` if another program holds it for longer than `patience`. The caller holds the handoff lock, so a lock
    /// that has our mark was left by a crash.
    pub(super) fn take(file: &Path, patience: Duration) -> Result<Option<Self>> {
        let lock = file.with_added_extension("lock");
        let began = Instant::now();
        loop {
            let taken = match std::os::unix::fs::symlink(MARK, &lock) {
                // File systems such as exFAT have no symlinks.
                Err(error) if error.kind() != ErrorKind::AlreadyExists => std::fs::File::create_new(&lock).map(drop),
                other => other,
            };
            match taken {
                Ok(()) => return Ok(Some(Self(lock))),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(error).with_context(|| format!("cannot create {}", lock.display()));
                }
                Err(_) if is_ours(&lock) => return Ok(Some(Self(lock))),
                Err(_) if began.elapsed() > patience => return Ok(None),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// Removes the lock on `file` if a crash of ours left it. The caller holds the handoff lock.
    pub fn clear_stale(file: &Path) -> Result<()> {
        let lock = file.with_added_extension("lock");
        if is_ours(&lock) { durable::remove(&lock) } else { Ok(()) }
    }
}

pub(super) fn held(lock: &Path) -> Blocker {
    let lock = Bytes::from(lock);
    Blocker::new("index-locked", format!("another Git process holds {lock}"), format!("rm {}", shell_word(&lock)))
        .detail("Let it finish. Remove the lock only if no Git is running there.")
}

fn is_ours(lock: &Path) -> bool {
    lock.read_link().is_ok_and(|target| target == Path::new(MARK))
}

impl Drop for GitLock {
    fn drop(&mut self) {
        // If this fails, the next command clears it.
        let _ = std::fs::remove_file(&self.0);
    }
}
