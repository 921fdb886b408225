//! Reading the index.

mod encode;
mod entry;
mod staged;
mod walk;
mod write;

use std::{collections::BTreeMap, fs::Metadata, os::unix::fs::MetadataExt, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use bstr::ByteSlice;
pub use entry::{Hiding, Staging};
use gix::index::{
    Entry, State,
    entry::{Flags, Mode as EntryMode, Stage, Stat, stat},
};
pub use write::IndexEdit;
pub(super) use write::{encode_to, state_of};

use super::{Item, Mode, Oid, Repo, lock::GitLock, tree::Trees};
use crate::base::bytes::Bytes;
pub use crate::base::stamp::Stamp;

/// Editors and prompts hold `index.lock` for a moment whenever they refresh.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub struct Index {
    state: State,
    /// An entry may stand for a whole folder.
    is_sparse: bool,
    path: PathBuf,
    stamp: Option<Stamp>,
}

impl Repo {
    pub fn index_stamp(&self) -> Option<Stamp> {
        self.git_dir.join("index").metadata().ok().as_ref().map(Stamp::of)
    }

    pub fn read_index(&self) -> Result<Index> {
        let (path, stamp) = (self.git_dir.join("index"), self.index_stamp());
        // Git does not verify the checksum either, outside fsck.
        let file = gix::index::File::at_or_default(&path, self.hash_kind().gix(), true, Default::default());
        let state: State = file.with_context(|| format!("cannot read {}", path.display()))?.into();
        // gix overlooks such entries in the shared part of a split index.
        let is_sparse = state.is_sparse() || state.entries().iter().any(|entry| entry.mode.is_sparse());
        Ok(Index { state, is_sparse, path, stamp })
    }

    /// For a worktree that has no files yet, whatever an earlier checkout left.
    pub fn empty_index(&self) -> Index {
        Index {
            state: state_of(self, []),
            is_sparse: false,
            path: self.git_dir.join("index"),
            stamp: self.index_stamp(),
        }
    }

    /// Takes `index.lock`, as Git would.
    pub fn lock_index(&self) -> Result<GitLock> {
        GitLock::take(&self.git_dir.join("index"), LOCK_PATIENCE)?
            .ok_or_else(|| super::lock::held(&self.git_dir.join("index.lock")).into())
    }

    /// Fails if another Git process is at work in this worktree.
    pub fn check_index_unlocked(&self) -> Result<()> {
        let lock = self.git_dir.join("index.lock");
        if lock.symlink_metadata().is_ok() { self.lock_index().map(drop) } else { Ok(()) }
    }
}

impl Index {
    /// Counts as current only if the file has not changed since `stamp` was taken.
    #[must_use]
    pub fn as_of(self, stamp: Option<Stamp>) -> Self {
        Self { stamp, ..self }
    }

    /// Whether the file on disk is still the one that was read.
    pub fn is_current(&self) -> bool {
        self.path.metadata().ok().as_ref().map(Stamp::of) == self.stamp
    }

    pub fn has_same_entries(&self, other: &Self) -> bool {
        let kept = Flags::STAGE_MASK | Flags::INTENT_TO_ADD;
        let essence = |entry: &Entry| (entry.id, entry.mode, entry.flags & kept);
        self.paths().eq(other.paths())
            && self.state.entries().iter().map(essence).eq(other.state.entries().iter().map(essence))
    }

    fn entries_at(&self, path: &[u8]) -> &[Entry] {
        self.state.entry_range(path.into()).map_or(&[], |range| &self.state.entries()[range])
    }

    /// The entry that stands for a whole folder above `path` in a sparse index.
    fn sparse_folder(&self, path: &Bytes) -> Option<&Entry> {
        let mut folders = path.folders().filter(|_| self.is_sparse);
        folders.find_map(|folder| self.entries_at(&path[..=folder.len()]).first())
    }

    pub fn get(&self, path: &Bytes, trees: &mut Trees<'_>) -> Result<(Staging, Hiding)> {
        if let Some(folder) = self.sparse_folder(path) {
            let item = trees.get(Some(Oid(folder.id)), &path[folder.path(&self.state).len()..])?;
            return Ok((item.into(), Hiding { skip_worktree: item.is_some(), ..Hiding::default() }));
        }
        let entries = self.entries_at(path);
        let Some(first) = entries.first() else { return Ok(Default::default()) };
        let staging = match item(first) {
            Some(item) if first.flags.contains(Flags::INTENT_TO_ADD) => Staging::IntentToAdd(item.mode),
            item if first.stage() == Stage::Unconflicted => item.into(),
            _ => {
                let at = |stage| entries.iter().find(|entry| entry.stage() == stage).and_then(item);
                Staging::Unmerged(Box::new([Stage::Base, Stage::Ours, Stage::Theirs].map(at)))
            }
        };
        Ok((staging, Hiding::of(first)))
    }

    /// Whether the stat data prove that the file equals its entry.
    pub fn vouches_for(&self, path: &[u8], found: &Metadata) -> bool {
        matches!(self.entries_at(path), [entry] if self.matches(entry, &stat(found)))
    }

    fn matches(&self, entry: &Entry, found: &Stat) -> bool {
        let options = stat::Options { use_nsec: true, ..Default::default() };
        entry.stage() == Stage::Unconflicted
            && !entry.flags.contains(Flags::INTENT_TO_ADD)
            && entry.stat.matches(found, options)
            // Git sets the size to zero to say that the content must be looked at.
            && (entry.stat.size != 0 || entry.id.is_empty_blob())
            && !entry.stat.is_racy(self.state.timestamp(), options)
    }

    /// Whether Git would take the file for edited from its length alone.
    pub fn has_other_length(&self, path: &[u8], found: &Metadata) -> bool {
        matches!(self.entries_at(path), [entry] if entry.stat.size != 0 && entry.stat.size != stat(found).size)
    }

    /// Whether each entry is simply one version of a file that Git looks at.
    pub fn is_plain(&self) -> bool {
        let special = Flags::STAGE_MASK | Flags::INTENT_TO_ADD | Flags::ASSUME_VALID | Flags::SKIP_WORKTREE;
        !self.is_sparse && !self.state.entries().iter().any(|entry| entry.flags.intersects(special))
    }

    fn select<'a>(&'a self, wanted: impl Fn(&Entry, &[u8]) -> bool + 'a) -> impl Iterator<Item = (Bytes, Item)> + 'a {
        let chosen = self.state.entries().iter().filter(move |entry| wanted(entry, entry.path(&self.state)));
        chosen.filter_map(|entry| Some((entry.path(&self.state).into(), item(entry)?)))
    }

    pub fn submodules(&self) -> BTreeMap<Bytes, Item> {
        self.select(|entry, _| entry.mode == EntryMode::COMMIT).collect()
    }

    pub fn attribute_files(&self) -> BTreeMap<Bytes, Item> {
        self.select(|_, path| super::checkout::is_attribute_file(path)).collect()
    }

    /// The entries marked assume-unchanged, and if asked those marked skip-worktree.
    pub fn hidden(&self, with_skipped: bool) -> BTreeMap<Bytes, Item> {
        let flags = if with_skipped { Flags::ASSUME_VALID | Flags::SKIP_WORKTREE } else { Flags::ASSUME_VALID };
        self.select(|entry, _| entry.flags.intersects(flags)).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.state.entries().iter().map(|entry| entry.path(&self.state).as_bytes())
    }
}

fn item(entry: &Entry) -> Option<Item> {
    Some(Item { mode: Mode::from_bits(entry.mode.bits())?, id: Oid(entry.id) })
}

/// The index keeps the low 32 bits of each field.
fn stat(found: &Metadata) -> Stat {
    let time = |secs: i64, nsecs: i64| stat::Time { secs: secs as u32, nsecs: nsecs as u32 };
    Stat {
        mtime: time(found.mtime(), found.mtime_nsec()),
        ctime: time(found.ctime(), found.ctime_nsec()),
        dev: found.dev() as u32,
        ino: found.ino() as u32,
        uid: found.uid(),
        gid: found.gid(),
        size: found.len() as u32,
    }
}
