//! Looking at a worktree's files as Git does: never through a symlink, and by their exact names.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata},
    io::{Cursor, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use unicode_normalization::UnicodeNormalization;

use crate::{
    base::{bytes::Bytes, durable},
    git::{Mode, Oid, Repo},
    sidecar::content::copy_exactly,
};

pub struct Worktree<'r> {
    pub repo: &'r Repo,
    /// The file system takes `a` and `A` for one name.
    pub folds_case: bool,
    trusts_mode: bool,
    pub has_symlinks: bool,
    real_folders: HashMap<Bytes, bool>,
    listings: HashMap<PathBuf, HashSet<String>>,
}

/// The one name that a file system which folds case and accents would take `path` for.
pub fn folded(path: &[u8]) -> String {
    path.to_str_lossy().to_lowercase().nfc().collect()
}

impl<'r> Worktree<'r> {
    pub fn new(repo: &'r Repo) -> Self {
        Self {
            repo,
            folds_case: repo.config.flag("core.ignoreCase").unwrap_or(false),
            trusts_mode: repo.config.flag("core.fileMode").unwrap_or(true),
            has_symlinks: repo.config.flag("core.symlinks").unwrap_or(true),
            real_folders: HashMap::new(),
            listings: HashMap::new(),
        }
    }

    pub fn full(&self, path: &[u8]) -> PathBuf {
        self.repo.root.join(Bytes::from(path).as_path())
    }

    /// `None` if nothing is there, or a folder above it is not a real one.
    pub fn stat(&mut self, path: &Bytes) -> Result<Option<Metadata>> {
        for folder in path.folders() {
            if !self.is_folder(folder)? {
                return Ok(None);
            }
        }
        self.stat_exactly(path)
    }

    /// The caller has checked the folders above it.
    pub fn is_folder(&mut self, path: &[u8]) -> Result<bool> {
        if let Some(known) = self.real_folders.get(path) {
            return Ok(*known);
        }
        let found = durable::if_present(self.full(path).symlink_metadata())
            .with_context(|| format!("cannot look at {}", Bytes::from(path)))?;
        Ok(*self.real_folders.entry(path.into()).or_insert(found.is_some_and(|found| found.is_dir())))
    }

    fn stat_exactly(&mut self, path: &Bytes) -> Result<Option<Metadata>> {
        let full = self.full(path);
        let found = durable::if_present(full.symlink_metadata()).with_context(|| format!("cannot look at {path}"))?;
        if found.is_none() || !self.folds_case {
            return Ok(found);
        }
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().nfc().collect::<String>();
        let folder = durable::folder_of(&full);
        if !self.listings.contains_key(folder) {
            self.listings.insert(folder.into(), durable::list(folder)?.iter().map(|path| name(path)).collect());
        }
        Ok(found.filter(|_| self.listings[folder].contains(&name(&full))))
    }

    /// The mode that Git would record, given the one that it has. `None` for a folder, a socket and the like.
    pub fn mode(&self, found: &Metadata, recorded: Option<Mode>) -> Option<Mode> {
        if found.is_symlink() {
            return Some(Mode::Symlink);
        }
        found.is_file().then_some(match recorded {
            Some(Mode::Symlink) if !self.has_symlinks => Mode::Symlink,
            Some(Mode::Executable) if !self.trusts_mode => Mode::Executable,
            _ if self.trusts_mode && found.mode() & 0o100 != 0 => Mode::Executable,
            _ => Mode::File,
        })
    }
}

/// The id of the file's bytes as they are, through no filter.
pub fn raw_id(repo: &Repo, full: &Path, found: &Metadata) -> Result<Oid> {
    let hash = || {
        let (size, mut source) = open(full, found)?;
        let mut hasher = repo.hash_kind().blob_hasher(size);
        copy_exactly(size, &mut source, &mut hasher).map(|()| hasher.finish())
    };
    hash().with_context(|| format!("cannot read {}", Bytes::from(full)))
}

/// The length and bytes of a file, or of a symlink's target.
pub fn open(full: &Path, found: &Metadata) -> std::io::Result<(u64, Box<dyn Read>)> {
    if found.is_symlink() {
        let target = Bytes::from(fs::read_link(full)?.as_path()).to_vec();
        return Ok((target.len() as u64, Box::new(Cursor::new(target))));
    }
    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
    Ok((found.len(), Box::new(File::options().read(true).custom_flags(flags.bits() as i32).open(full)?)))
}
