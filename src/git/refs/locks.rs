//! The locks on refs: another program's, and those that a crash of ours left.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use bstr::ByteSlice;

use crate::{
    base::durable,
    git::{Oid, Repo, lock},
};

impl Repo {
    pub(super) fn ref_lock(&self, name: &str) -> PathBuf {
        self.ref_path(name).with_added_extension("lock")
    }

    pub fn check_ref_unlocked(&self, name: &str) -> Result<()> {
        let lock = self.ref_lock(name);
        if lock.exists() { Err(lock::held(&lock).into()) } else { Ok(()) }
    }

    /// For refs that only we write, under our own lock: a lock on one of them was left by a crash.
    pub fn clear_ref_locks_under(&self, prefix: &str) -> Result<()> {
        let files = walkdir::WalkDir::new(self.common_dir.join(prefix)).into_iter().filter_map(Result::ok);
        files
            .filter(|file| {
                file.path().extension().is_some_and(|ending| ending == "lock")
                    || file.file_name().to_string_lossy().starts_with(durable::TEMPORARY)
            })
            .try_for_each(|lock| durable::remove(lock.path()))
    }

    /// Removes the lock that a Git of ours left on a ref when it was killed while setting it to `value`.
    pub fn clear_ref_lock(&self, name: &str, value: Option<Oid>) -> Result<()> {
        let lock = self.ref_lock(name);
        let Some(held) = durable::read_if_present(&lock)? else { return Ok(()) };
        let is_ours = held.is_empty() || Oid::parse(held.trim()).ok() == value || held.starts_with(b"ref: ");
        let is_old = lock.metadata()?.modified()?.elapsed().is_ok_and(|age| age.as_millis() > 500);
        if is_ours && !is_old {
            std::thread::sleep(Duration::from_millis(500));
        }
        if is_ours && durable::read_if_present(&lock)? == Some(held) { durable::remove(&lock) } else { Ok(()) }
    }
}
