//! Replacing the index with some entries changed and all its caches kept.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    io::Write,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use gix::index::{
    Entry, State,
    entry::{self, Flags, Stage, Stat},
    extension::Tree as CachedTree,
};
use itertools::Itertools;

use super::{
    Hiding, Index, Staging,
    encode::{self, Extras},
    stat,
};
use crate::{
    base::{bytes::Bytes, durable, write_behind::WriteBehind},
    git::{Item, Oid, Repo, tree::Trees},
};

pub struct IndexEdit {
    pub staging: Staging,
    pub hiding: Hiding,
    /// The file's stat data, given only where the file is known to equal the entry.
    pub clean: Option<Box<Metadata>>,
}

impl Index {
    /// Replaces the index by this one with `edits` made. The other entries are passed through, and never held twice.
    pub fn write_edited(&self, repo: &Repo, edits: &BTreeMap<Bytes, IndexEdit>) -> Result<()> {
        let is_sparse = self.is_sparse && may_be_sparse(repo, edits);
        let opened = self.folders_to_open(edits, is_sparse);
        let replaced: BTreeSet<usize> = (edits.keys().chain(&opened))
            .flat_map(|path| self.state.entry_range(path.as_bstr()).unwrap_or_default())
            .collect();
        let mut old = encode::emptied(&self.state)?;
        for entry in replaced.iter().map(|at| self.state.entry(*at)) {
            old.dangerously_push_entry(entry.stat, entry.id, entry.flags, entry.mode, entry.path(&self.state));
        }
        let new = self.new_entries(repo, &old, edits, &opened)?;
        let mut tree = self.state.tree().filter(|_| opened.is_empty()).cloned();
        if let Some(tree) = &mut tree {
            edits.keys().filter(|path| !has_same_version(&old, &new, path)).for_each(|path| invalidate(tree, path));
        }

        let mut replaced = replaced.iter().peekable();
        let kept = (self.state.entries().iter().enumerate())
            .filter(move |(at, entry)| replaced.next_if_eq(&at).is_none() && !entry.flags.contains(Flags::REMOVE))
            .map(|(_, entry)| (smudged_if_racy(entry, &self.state), &self.state));
        let added = new.entries().iter().map(|entry| (entry.clone(), &new));
        let entries = kept.merge_by(added, |(a, a_in), (b, b_in)| a.path(a_in) <= b.path(b_in));
        let file = durable::temporary(&repo.git_dir, 0o666)?;
        let mut out = WriteBehind::new(file.as_file().try_clone()?);
        let extras = Extras { tree: tree.as_ref(), untracked_cache: encode::untracked_cache(&new)?, is_sparse };
        let written = encode::write(repo.hash_kind(), self.state.version(), entries, extras, &mut out);
        written.and_then(|()| Ok(out.finish()?)).context("cannot write the index")?;
        if repo.config.flag("index.sparse") == Some(true) && is_to_be_split(repo) {
            // With both settings, Git can read only an index that is split already.
            let git =
                repo.git().config("index.sparse=false").config("core.fsync=index").env("GIT_INDEX_FILE", file.path());
            git.args(["update-index", "--split-index"]).run()?;
        }
        durable::publish(file, &self.path)
    }

    /// The entries for whole folders that give way to their files.
    fn folders_to_open(&self, edits: &BTreeMap<Bytes, IndexEdit>, stays_sparse: bool) -> BTreeSet<Bytes> {
        let path = |folder: &Entry| Bytes::from(folder.path(&self.state));
        match stays_sparse {
            true => edits.keys().filter_map(|edited| self.sparse_folder(edited)).map(path).collect(),
            false => self.state.entries().iter().filter(|entry| entry.mode.is_sparse()).map(path).collect(),
        }
    }

    /// What takes the place of the entries of `old`, with the untracked cache that is right afterwards.
    fn new_entries(
        &self,
        repo: &Repo,
        old: &State,
        edits: &BTreeMap<Bytes, IndexEdit>,
        opened: &BTreeSet<Bytes>,
    ) -> Result<State> {
        let mut new = old.clone();
        new.remove_entries(|_, _, _| true);
        for folder in opened {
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
        new.copy_metadata_from(old)?;
        for (path, edit) in edits.iter().filter(|(_, edit)| edit.staging.item().is_some()) {
            let Some(entry) = new.entry_mut_by_path_and_stage(path.as_bstr(), Stage::Unconflicted) else { continue };
            entry.stat = edit.clean.as_deref().map_or(entry.stat, stat);
            entry.flags.set(Flags::ASSUME_VALID, edit.hiding.assume_unchanged);
            entry.flags.set(Flags::SKIP_WORKTREE | Flags::EXTENDED, edit.hiding.skip_worktree);
        }
        Ok(new)
    }
}

fn is_to_be_split(repo: &Repo) -> bool {
    repo.config.flag("core.splitIndex") == Some(true)
}

/// Git refuses a sparse index that it is to split, and keeps none with conflicts. But older Gits crash when they make
/// a full index sparse that has an intent-to-add entry outside the cone.
fn may_be_sparse(repo: &Repo, edits: &BTreeMap<Bytes, IndexEdit>) -> bool {
    let has = |is_such: fn(&Staging) -> bool| edits.values().any(|edit| is_such(&edit.staging));
    !is_to_be_split(repo)
        && (has(|staging| matches!(staging, Staging::IntentToAdd(_)))
            || !has(|staging| matches!(staging, Staging::Unmerged(_))))
}

/// Once the index is newer than such a file, only a size of zero makes Git look at its content.
fn smudged_if_racy(entry: &Entry, state: &State) -> Entry {
    let mut entry = entry.clone();
    if entry.stat.is_racy(state.timestamp(), Default::default()) {
        entry.stat.size = 0;
    }
    entry
}

/// Whether `path` adds the same to a tree that is made of either.
fn has_same_version(old: &State, new: &State, path: &Bytes) -> bool {
    let versions = |state: &State| {
        let entries = &state.entries()[state.entry_range(path.as_bstr()).unwrap_or_default()];
        let essence = |entry: &Entry| (entry.id, entry.mode, entry.flags & (Flags::STAGE_MASK | Flags::INTENT_TO_ADD));
        entries.iter().map(essence).collect::<Vec<_>>()
    };
    versions(old) == versions(new)
}

/// Forgets the cached id of each folder above `path`, and any folder of that name.
fn invalidate(tree: &mut CachedTree, path: &[u8]) {
    tree.num_entries = None;
    match path.split_once_str("/") {
        Some((name, rest)) => {
            tree.children.iter_mut().filter(|child| child.name[..] == *name).for_each(|child| invalidate(child, rest));
        }
        None => tree.children.retain(|child| child.name[..] != *path),
    }
}

/// An index of just these entries.
pub(in crate::git) fn state_of<'a>(repo: &Repo, entries: impl IntoIterator<Item = (&'a Bytes, &'a Item)>) -> State {
    let mut state = State::new(repo.hash_kind().gix());
    entries.into_iter().for_each(|(path, item)| push(&mut state, path, *item, Flags::empty()));
    state.sort_entries();
    state
}

pub(in crate::git) fn encode_to(repo: &Repo, state: &State, out: &mut dyn Write) -> Result<()> {
    let entries = state.entries().iter().map(|entry| (entry.clone(), state));
    encode::write(repo.hash_kind(), state.version(), entries, Extras::default(), out)
}

fn push(state: &mut State, path: &Bytes, item: Item, flags: Flags) {
    let mode = entry::Mode::from_bits_retain(item.mode.bits());
    state.dangerously_push_entry(Stat::default(), item.id.0, flags, mode, path.as_bstr());
}
