//! Reading the index, and replacing it with some entries changed and all its caches kept.

mod suspects;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    io::Write,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use gix::index::{
    Entry, State,
    entry::{self, Flags, Stage, Stat},
};
use serde::{Deserialize, Serialize};

use super::{Item, Mode, Oid, Repo, lock::GitLock, object::Hasher, tree::Trees};
use crate::base::{bytes::Bytes, durable};

/// Editors and prompts hold `index.lock` for a moment whenever they refresh.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// What the index holds for one path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Staging {
    #[default]
    Absent,
    Staged(Item),
    IntentToAdd(Mode),
    /// Base, ours and theirs.
    Unmerged(Box<[Option<Item>; 3]>),
}

impl Staging {
    pub fn item(&self) -> Option<Item> {
        if let Self::Staged(item) = self { Some(*item) } else { None }
    }

    /// Each version, with its stage number.
    pub fn items(&self) -> Vec<(u32, Item)> {
        match self {
            Self::Staged(item) => vec![(0, *item)],
            Self::Unmerged(stages) => {
                (1..).zip(stages.iter()).filter_map(|(stage, item)| Some((stage, (*item)?))).collect()
            }
            Self::Absent | Self::IntentToAdd(_) => Vec::new(),
        }
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::Absent
    }
}

impl From<Option<Item>> for Staging {
    fn from(item: Option<Item>) -> Self {
        item.map_or(Self::Absent, Self::Staged)
    }
}

/// The flags by which a user tells Git not to look at a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hiding {
    pub assume_unchanged: bool,
    pub skip_worktree: bool,
}

impl Hiding {
    pub fn any(self) -> bool {
        self.assume_unchanged || self.skip_worktree
    }

    pub fn is_none(&self) -> bool {
        !self.any()
    }

    fn of(entry: &Entry) -> Self {
        let has = |flag| entry.flags.contains(flag);
        Self { assume_unchanged: has(Flags::ASSUME_VALID), skip_worktree: has(Flags::SKIP_WORKTREE) }
    }
}

pub struct IndexEdit {
    pub staging: Staging,
    pub hiding: Hiding,
    /// The file's stat data, given only where the file is known to equal the entry.
    pub clean: Option<Metadata>,
}

/// Tells whether a file has been touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64, u32);

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        Self(found.ino(), found.len(), found.mtime(), found.mtime_nsec(), found.mode())
    }

    /// Whether it is the same file untouched, though perhaps moved to another file system since.
    pub fn describes(self, found: &Metadata) -> bool {
        let moved = Self(self.0, found.len(), found.mtime(), found.mtime_nsec(), found.mode());
        self == moved || (self.4 == found.mode() && !found.is_file())
    }
}

pub struct Index {
    state: State,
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
        Ok(Index { state: file.with_context(|| format!("cannot read {}", path.display()))?.into(), path, stamp })
    }

    /// For a worktree that has no files yet, whatever an earlier checkout left.
    pub fn empty_index(&self) -> Index {
        Index { state: state_of(self, []), path: self.git_dir.join("index"), stamp: self.index_stamp() }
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
        let mut folders = path.folders().filter(|_| self.state.is_sparse());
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
        let options = entry::stat::Options { use_nsec: true, ..Default::default() };
        entry.stage() == Stage::Unconflicted
            && !entry.flags.contains(Flags::INTENT_TO_ADD)
            && entry.stat.matches(found, options)
            // Git sets the size to zero to say that the content must be looked at.
            && (entry.stat.size != 0 || entry.id.is_empty_blob())
            && !entry.stat.is_racy(self.state.timestamp(), options)
    }

    fn select<'a>(&'a self, wanted: impl Fn(&Entry, &[u8]) -> bool + 'a) -> impl Iterator<Item = (Bytes, Item)> + 'a {
        let chosen = self.state.entries().iter().filter(move |entry| wanted(entry, entry.path(&self.state)));
        chosen.filter_map(|entry| Some((entry.path(&self.state).into(), item(entry)?)))
    }

    pub fn submodules(&self) -> BTreeMap<Bytes, Item> {
        self.select(|entry, _| entry.mode == entry::Mode::COMMIT).collect()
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

    /// Writes the index with `edits` made to a temporary file, which [`NewIndex::publish`] puts in place.
    pub fn edited(&self, repo: &Repo, edits: &BTreeMap<Bytes, IndexEdit>) -> Result<NewIndex> {
        let mut new = self.state.clone();
        let opened: BTreeSet<Bytes> =
            edits.keys().filter_map(|path| Some(self.sparse_folder(path)?.path(&self.state).into())).collect();
        for path in edits.keys().chain(&opened) {
            let range = self.state.entry_range(path.as_bstr()).unwrap_or_default();
            new.entries_mut()[range].iter_mut().for_each(|entry| entry.flags.insert(Flags::REMOVE));
        }
        new.remove_entries(|_, _, entry| entry.flags.contains(Flags::REMOVE));
        for folder in &opened {
            for (inside, item) in Trees::new(repo).changes(None, Some(Oid(self.entries_at(folder)[0].id)))? {
                let path = Bytes::from([&folder[..], &inside].concat());
                if let Some(item) = item.filter(|_| !edits.contains_key(&path)) {
                    push(&mut new, &path, item, Flags::SKIP_WORKTREE | Flags::EXTENDED);
                }
            }
        }
        for (path, edit) in edits {
            if let Staging::IntentToAdd(mode) = edit.staging {
                let item = Item { mode, id: repo.hash_kind().blob_id(b"") };
                push(&mut new, path, item, Flags::INTENT_TO_ADD | Flags::EXTENDED);
            }
            for (stage, item) in edit.staging.items() {
                push(&mut new, path, item, Flags::from_bits_retain(stage << 12));
            }
        }
        new.sort_entries();
        new.copy_metadata_from(&self.state)?;
        if !opened.is_empty() {
            new.remove_tree();
        }
        for (path, edit) in edits.iter().filter(|(_, edit)| edit.staging.item().is_some()) {
            let Some(entry) = new.entry_mut_by_path_and_stage(path.as_bstr(), Stage::Unconflicted) else { continue };
            entry.stat = edit.clean.as_ref().map_or(entry.stat, stat);
            entry.flags.set(Flags::ASSUME_VALID, edit.hiding.assume_unchanged);
            entry.flags.set(Flags::SKIP_WORKTREE | Flags::EXTENDED, edit.hiding.skip_worktree);
        }
        let file = durable::temporary(&repo.git_dir, 0o666)?;
        let body = body(&new)?;
        let write = |mut file: &std::fs::File| {
            // A large index goes to the disk while it is hashed.
            let sum = std::thread::scope(|scope| {
                let hashing = (body.len() > 1 << 20).then(|| scope.spawn(|| checksum(repo, &body)));
                file.write_all(&body)?;
                let Some(hashing) = hashing else { return Ok(checksum(repo, &body)) };
                file.sync_data().map(|()| durable::joined(hashing))
            })?;
            file.write_all(sum.0.as_bytes())
        };
        write(file.as_file()).context("cannot write the index")?;
        Ok(NewIndex { file, path: self.path.clone(), was_version_4: self.state.version() == gix::index::Version::V4 })
    }
}

pub struct NewIndex {
    file: tempfile::NamedTempFile,
    path: PathBuf,
    was_version_4: bool,
}

impl NewIndex {
    pub fn publish(self, repo: &Repo, lock: GitLock) -> Result<()> {
        durable::publish(self.file, &self.path)?;
        drop(lock);
        if self.was_version_4 {
            // gix writes only the older versions. The index is whole either way, so another Git may get in first.
            repo.git().config("core.fsync=index").args(["update-index", "--index-version", "4"]).output()?;
        }
        Ok(())
    }
}

/// An index of just these entries.
pub(super) fn state_of<'a>(repo: &Repo, entries: impl IntoIterator<Item = (&'a Bytes, &'a Item)>) -> State {
    let mut state = State::new(repo.hash_kind().gix());
    entries.into_iter().for_each(|(path, item)| push(&mut state, path, *item, Flags::empty()));
    state.sort_entries();
    state
}

pub(super) fn encode(repo: &Repo, state: &State) -> Result<Vec<u8>> {
    let body = body(state)?;
    Ok([&body, checksum(repo, &body).0.as_bytes()].concat())
}

fn body(state: &State) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(state.entries().len() * 80 + state.path_backing().len());
    let extensions = gix::index::write::Extensions::AllUnconditionally;
    state.write_to(&mut bytes, gix::index::write::Options { extensions, skip_hash: true })?;
    Ok(bytes)
}

fn checksum(repo: &Repo, body: &[u8]) -> Oid {
    let mut hasher = Hasher::new(repo.hash_kind());
    hasher.update(body);
    hasher.finish()
}

fn push(state: &mut State, path: &Bytes, item: Item, flags: Flags) {
    let mode = entry::Mode::from_bits_retain(item.mode.bits());
    state.dangerously_push_entry(Stat::default(), item.id.0, flags, mode, path.as_bstr());
}

fn item(entry: &Entry) -> Option<Item> {
    Some(Item { mode: Mode::from_bits(entry.mode.bits())?, id: Oid(entry.id) })
}

/// The index keeps the low 32 bits of each field.
fn stat(found: &Metadata) -> Stat {
    let time = |secs: i64, nsecs: i64| entry::stat::Time { secs: secs as u32, nsecs: nsecs as u32 };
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
