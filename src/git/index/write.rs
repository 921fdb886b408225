//! Replacing the index with some entries changed and all its caches kept.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use gix::index::{
    State,
    entry::{self, Flags, Stage, Stat},
    write,
};

use super::{Hiding, Index, Staging, stat};
use crate::{
    base::{bytes::Bytes, durable, write_behind::WriteBehind},
    git::{Item, Oid, Repo, lock::GitLock, object::Hasher, tree::Trees},
};

pub struct IndexEdit {
    pub staging: Staging,
    pub hiding: Hiding,
    /// The file's stat data, given only where the file is known to equal the entry.
    pub clean: Option<Metadata>,
}

impl Index {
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
        let mut out = WriteBehind::new(file.as_file().try_clone()?);
        encode_to(repo, &new, &mut out).and_then(|()| Ok(out.finish()?)).context("cannot write the index")?;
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
pub(in crate::git) fn state_of<'a>(repo: &Repo, entries: impl IntoIterator<Item = (&'a Bytes, &'a Item)>) -> State {
    let mut state = State::new(repo.hash_kind().gix());
    entries.into_iter().for_each(|(path, item)| push(&mut state, path, *item, Flags::empty()));
    state.sort_entries();
    state
}

pub(in crate::git) fn encode_to(repo: &Repo, state: &State, out: &mut dyn Write) -> Result<()> {
    struct Summing<'a>(Hasher, &'a mut dyn Write);
    impl Write for Summing<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1.write(bytes).inspect(|count| self.0.update(&bytes[..*count]))
        }

        fn flush(&mut self) -> io::Result<()> {
            self.1.flush()
        }
    }
    // gix's own checksum detects collisions, and takes several times as long.
    let options = write::Options { extensions: write::Extensions::AllUnconditionally, skip_hash: true };
    let mut body = BufWriter::with_capacity(256 << 10, Summing(Hasher::new(repo.hash_kind()), out));
    state.write_to(&mut body, options)?;
    let Summing(sum, out) = body.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(out.write_all(sum.finish().0.as_bytes())?)
}

fn push(state: &mut State, path: &Bytes, item: Item, flags: Flags) {
    let mode = entry::Mode::from_bits_retain(item.mode.bits());
    state.dangerously_push_entry(Stat::default(), item.id.0, flags, mode, path.as_bstr());
}
