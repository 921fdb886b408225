//! What an install replaced, kept so that `undo` can put it back.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    agent::Conversation,
    base::{bytes::Bytes, digest::Digest, durable},
};

const RECORD: &str = "saved.json";

/// The first thing saved under a key stays, so that a retry cannot save a half-installed state over it.
#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    #[serde(skip)]
    folder: PathBuf,
    /// `None` for skills.
    pub conversation: Option<Conversation>,
    /// For each path (or key of an agent without files), its mode, if it existed.
    modes: BTreeMap<Bytes, Option<u32>>,
    /// For each path that was only added to, its length. Its copy may be longer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lengths: BTreeMap<Bytes, u64>,
}

impl Saved {
    pub fn open(folder: &Path) -> Result<Self> {
        let record = durable::read_if_present(&folder.join(RECORD))?.map(|bytes| serde_json::from_slice(&bytes));
        let record = record.transpose().with_context(|| format!("cannot read what {} keeps", folder.display()))?;
        Ok(Self { folder: folder.into(), ..record.unwrap_or_default() })
    }

    fn copy_of(&self, key: &Bytes) -> PathBuf {
        self.folder.join(Digest::of(key).to_string())
    }

    /// Saves each file, or its absence, under its key.
    pub fn keep<'a>(&mut self, files: impl IntoIterator<Item = (&'a Path, &'a Path)>) -> Result<()> {
        let known = self.modes.len();
        for (key, path) in files {
            let key = Bytes::from(key);
            if !self.modes.contains_key(&key) {
                let mode = mode_of(path)?;
                if mode.is_some() {
                    copy(path, u64::MAX, &self.copy_of(&key), 0o600)?;
                }
                self.modes.insert(key, mode);
            }
        }
        self.record(known)
    }

    /// Saves each path as the first so many bytes of a flushed file that will keep them, by a link in place of a copy.
    /// One that cannot be linked is left for [`Self::keep`].
    pub fn keep_starts<'a>(&mut self, files: impl IntoIterator<Item = (&'a Path, &'a Path, u64)>) -> Result<()> {
        let known = self.modes.len();
        for (path, holder, length) in files {
            let key = Bytes::from(path);
            if !self.modes.contains_key(&key) {
                durable::create_folders(&self.folder)?;
                if fs::hard_link(holder, self.copy_of(&key)).is_ok() {
                    durable::flush(&self.folder)?;
                    self.lengths.insert(key.clone(), length);
                    self.modes.insert(key, mode_of(path)?);
                }
            }
        }
        self.record(known)
    }

    /// Writes the record, unless it still has just the `known` keys.
    fn record(&self, known: usize) -> Result<()> {
        if self.modes.len() == known {
            return Ok(());
        }
        durable::write(&self.folder.join(RECORD), &serde_json::to_vec(self)?, 0o600)
    }

    /// Each key, with its saved copy if there was something to save.
    pub fn copies(&self) -> impl Iterator<Item = (&Path, Option<PathBuf>)> {
        self.modes.iter().map(|(key, mode)| (key.as_path(), mode.map(|_| self.copy_of(key))))
    }

    /// Keeps what undoing is about to replace in its turn, since it may hold turns taken since the landing.
    pub fn keep_undone<'a>(&self, files: impl IntoIterator<Item = (&'a Path, &'a Path)>) -> Result<()> {
        Self::open(&self.folder.join("undone"))?.keep(files)
    }

    pub fn put_back(&self) -> Result<()> {
        self.keep_undone(self.copies().map(|(path, _)| (path, path)))?;
        for (path, mode) in &self.modes {
            match mode {
                Some(mode) => {
                    let length = self.lengths.get(path).copied().unwrap_or(u64::MAX);
                    copy(&self.copy_of(path), length, path.as_path(), *mode)?;
                }
                None if path.as_path().exists() => {
                    durable::remove(path.as_path())?;
                    durable::flush(durable::folder_of(path.as_path()))?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Ends an undo, so that running it again changes nothing.
    pub fn close(self) -> Result<()> {
        if durable::if_present(fs::rename(self.folder.join(RECORD), self.folder.join("restored.json")))?.is_some() {
            durable::flush(&self.folder)?;
        }
        Ok(())
    }
}

fn mode_of(path: &Path) -> Result<Option<u32>> {
    Ok(durable::if_present(path.metadata())?.map(|found| found.permissions().mode() & 0o777))
}

fn copy(from: &Path, at_most: u64, to: &Path, mode: u32) -> Result<()> {
    let source = fs::File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
    write_from(&mut source.take(at_most), to, mode)
}

/// Replaces `path`, whole or not at all, with all that `source` gives.
pub fn write_from(source: &mut impl io::Read, path: &Path, mode: u32) -> Result<()> {
    durable::create_folders(durable::folder_of(path))?;
    let mut file = durable::temporary(durable::folder_of(path), mode)?;
    io::copy(source, file.as_file_mut()).with_context(|| format!("cannot write {}", path.display()))?;
    durable::publish(file, path)
}
