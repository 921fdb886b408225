//! Where carried bytes rest: Git's object store, LFS's, or a private folder that no ref reaches.

mod writer;

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
pub use writer::ContentWriter;

use super::growing::Version;
use crate::{
    base::{
        digest::{Digest, Digesting},
        durable, interrupt, progress,
        tee::Tee,
        write_behind::LONGEST_WRITE,
    },
    git::{Oid, Repo, object::Hasher},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Content {
    pub size: u64,
    pub sha256: Digest,
    /// Git's id for these very bytes, where the worktree or the index has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Locator {
    Blob(Oid),
    Private(Digest),
    Lfs(Digest),
}

/// Content that is no blob.
enum Stored {
    Whole(PathBuf),
    Start(Version),
}

/// Reads the content of one repository of a lane.
#[derive(Clone, Copy)]
pub struct Contents<'r> {
    /// The lane's own repository, which has the private folder.
    pub top: &'r Repo,
    pub repo: &'r Repo,
}

/// Holds one folder for each handoff, so that dropping a handoff drops its files.
pub fn private_folder(top: &Repo) -> PathBuf {
    top.handoff_dir().join("private")
}

pub fn lfs_folder(repo: &Repo) -> PathBuf {
    repo.common_dir.join(repo.config.text("lfs.storage").unwrap_or("lfs".into())).join("objects")
}

impl Contents<'_> {
    fn lfs_path(&self, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        lfs_folder(self.repo).join(&name[..2]).join(&name[2..4]).join(&name)
    }

    fn find(&self, locator: Locator) -> Result<Option<Stored>> {
        let digest = match locator {
            Locator::Blob(_) => return Ok(None),
            Locator::Lfs(digest) => {
                return Ok(Some(self.lfs_path(digest)).filter(|path| path.is_file()).map(Stored::Whole));
            }
            Locator::Private(digest) => digest,
        };
        let handoffs = durable::list(&private_folder(self.top))?;
        Ok(match handoffs.iter().map(|folder| folder.join(digest.to_string())).find(|path| path.is_file()) {
            Some(path) => Some(Stored::Whole(path)),
            None => Version::all(&handoffs)?.into_iter().find(|version| version.digest == digest).map(Stored::Start),
        })
    }

    /// A file that has this content and no more, unless it is a blob or is not here.
    pub fn path(&self, locator: Locator) -> Result<Option<PathBuf>> {
        match self.find(locator)? {
            Some(Stored::Whole(path)) => Ok(Some(path)),
            Some(Stored::Start(version)) => version.exact_file().map(Some),
            None => Ok(None),
        }
    }

    pub fn has(&self, locator: Locator) -> bool {
        match locator {
            Locator::Blob(id) => self.repo.has(id),
            _ => self.find(locator).is_ok_and(|stored| stored.is_some()),
        }
    }

    pub fn open(&self, locator: Locator) -> Result<Box<dyn Read + Send>> {
        if let Locator::Blob(id) = locator {
            return self.repo.open_blob(id);
        }
        Ok(match self.find(locator)?.with_context(|| format!("{locator:?} is missing"))? {
            Stored::Whole(path) => Box::new(File::open(path)?),
            Stored::Start(version) => Box::new(version.open()?),
        })
    }

    /// Takes each copy of private content that has decayed out of use, so that it is asked for whole the next time.
    pub(super) fn set_aside_if_damaged(&self, digest: Digest) -> Result<()> {
        while let Some(Stored::Whole(path) | Stored::Start(Version { path, .. })) =
            self.find(Locator::Private(digest))?
            && Digest::of_reader(self.open(Locator::Private(digest))?)? != digest
        {
            fs::rename(&path, path.with_extension("damaged"))?;
        }
        Ok(())
    }

    /// A file that begins with this content.
    pub(super) fn seekable(&self, locator: Locator) -> Result<File> {
        if let Some(Stored::Whole(path) | Stored::Start(Version { path, .. })) = self.find(locator)? {
            return Ok(File::open(path)?);
        }
        let mut file = io::BufWriter::with_capacity(LONGEST_WRITE, tempfile::tempfile_in(&self.repo.common_dir)?);
        io::copy(&mut self.open(locator)?, &mut file)?;
        Ok(file.into_inner().map_err(io::IntoInnerError::into_error)?)
    }

    /// Where the way that they are stored shows `base` to be the start of `later`: its size, and what follows it.
    pub(super) fn growth(&self, base: Locator, later: Locator) -> Result<Option<(u64, File)>> {
        match (self.find(base)?, self.find(later)?) {
            (Some(Stored::Start(base)), Some(Stored::Start(later))) if base.is_start_of(&later) => {
                let mut rest = File::open(later.path)?;
                rest.seek(SeekFrom::Start(base.size))?;
                Ok(Some((base.size, rest)))
            }
            _ => Ok(None),
        }
    }
}

/// Copies exactly `size` bytes, in large blocks, showing progress and heeding Ctrl-C.
pub fn copy_exactly(size: u64, source: &mut dyn Read, sink: &mut dyn Write) -> io::Result<()> {
    let (mut block, mut left) = (vec![0; size.min(LONGEST_WRITE as u64) as usize], size);
    while left > 0 {
        interrupt::check()?;
        let length = left.min(block.len() as u64) as usize;
        source.read_exact(&mut block[..length])?;
        sink.write_all(&block[..length])?;
        progress::bytes(length);
        left -= length as u64;
    }
    Ok(())
}

/// Describes `size` bytes while passing them to `sink`. With a repository, also finds their blob id.
pub fn measure(size: u64, source: &mut dyn Read, sink: &mut dyn Write, repo: Option<&Repo>) -> io::Result<Content> {
    let (mut sha256, mut blob) = (Digesting::default(), repo.map(|repo| repo.hash_kind().blob_hasher(size)));
    let mut digested = Tee(&mut sha256, sink);
    match &mut blob {
        Some(blob) => copy_exactly(size, source, &mut Tee(blob, digested))?,
        None => copy_exactly(size, source, &mut digested)?,
    }
    Ok(Content { size, sha256: sha256.finish(), blob: blob.map(Hasher::finish) })
}
