//! Where carried bytes rest: Git's object store, LFS's, or a private folder that no ref reaches.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

use super::growing::{self, Check, Grower, Version};
use crate::{
    base::{
        digest::{Digest, Digesting},
        durable,
        id::Id,
        interrupt, progress,
    },
    git::{Oid, Repo, object::Hasher, pack::PackWriter},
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
        let mut file = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(&self.repo.common_dir)?);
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

    pub fn read(&self, locator: Locator) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(locator)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Copies exactly `size` bytes, in large blocks, showing progress and heeding Ctrl-C.
pub fn copy_exactly(size: u64, source: &mut dyn Read, sink: &mut dyn Write) -> io::Result<()> {
    let (mut block, mut left) = (vec![0; size.min(256 << 10) as usize], size);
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
    struct Both<'a>(Option<Hasher>, &'a mut dyn Write);
    impl Write for Both<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.iter_mut().for_each(|hasher| hasher.update(bytes));
            self.1.write_all(bytes).map(|()| bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            self.1.flush()
        }
    }
    let mut hashing = Digesting::new(Both(repo.map(|repo| repo.hash_kind().blob_hasher(size)), sink));
    copy_exactly(size, source, &mut hashing)?;
    let (Both(blob, _), sha256) = hashing.finish();
    Ok(Content { size, sha256, blob: blob.map(|hasher| hasher.finish()) })
}

/// Adds the content of one handoff. Nothing counts as stored until [`ContentWriter::finish`].
pub struct ContentWriter<'r> {
    pub contents: Contents<'r>,
    pub pack: PackWriter,
    private: PathBuf,
    unflushed: Vec<PathBuf>,
    /// Private files, with the names that they get once they are flushed together.
    unnamed: Vec<(TempPath, PathBuf)>,
}

impl<'r> ContentWriter<'r> {
    pub fn new(contents: Contents<'r>, handoff: Id) -> Result<Self> {
        let private = private_folder(contents.top).join(handoff.to_string());
        Ok(Self {
            pack: PackWriter::new(contents.repo)?,
            contents,
            private,
            unflushed: Vec::new(),
            unnamed: Vec::new(),
        })
    }

    pub fn add_blob(&mut self, size: u64, source: &mut dyn Read) -> Result<Content> {
        let mut digesting = Digesting::new(io::sink());
        let blob = self.pack.add_blob(size, source, &mut digesting)?;
        Ok(Content { size, sha256: digesting.finish().1, blob: Some(blob) })
    }

    /// Takes in a file of this machine. One with no blob id is an attachment.
    pub fn add_private(&mut self, size: u64, source: &mut dyn Read, with_blob_id: bool) -> Result<Content> {
        self.store_private(size, source, with_blob_id, Check::Compare)
    }

    pub(super) fn store_private(
        &mut self,
        size: u64,
        source: &mut dyn Read,
        with_blob_id: bool,
        check: Check,
    ) -> Result<Content> {
        if !with_blob_id && size >= growing::WORTHWHILE {
            return self.store_growing(size, source, check);
        }
        let (content, file) = self.write_in(&self.private, size, source, with_blob_id)?;
        self.unnamed.push((file.into_temp_path(), self.private.join(content.sha256.to_string())));
        Ok(content)
    }

    fn store_growing(&mut self, size: u64, source: &mut dyn Read, check: Check) -> Result<Content> {
        let (folder, mut start) = (self.private.join(growing::FOLDER), [0; 4096]);
        durable::create_folders(&folder)?;
        source.read_exact(&mut start)?;
        let earlier = Version::all(&durable::list(&private_folder(self.contents.top))?)?;
        let mut grower = Grower::new(&folder, earlier, &start, size, check)?;
        copy_exactly(size, &mut start.chain(source), &mut grower)?;
        let (version, file) = grower.finish()?;
        self.unnamed.push((file, version.path));
        Ok(Content { size, sha256: version.digest, blob: None })
    }

    /// An LFS object can be read at once, as the base of its copy in the worktree.
    pub fn add_lfs(&mut self, size: u64, source: &mut dyn Read) -> Result<Content> {
        let (content, file) = self.write_in(&lfs_folder(self.contents.repo), size, source, false)?;
        let path = self.contents.lfs_path(content.sha256);
        if !path.exists() {
            durable::create_folders(durable::folder_of(&path))?;
            durable::publish(file, &path)?;
        }
        Ok(content)
    }

    /// The file is then named by the digest of what was really written, so a false claim can replace nothing.
    fn write_in(
        &self,
        folder: &Path,
        size: u64,
        source: &mut dyn Read,
        with_blob_id: bool,
    ) -> Result<(Content, NamedTempFile)> {
        durable::create_folders(folder)?;
        let mut file = durable::temporary(folder, 0o600)?;
        Ok((measure(size, source, &mut file, with_blob_id.then_some(self.contents.repo))?, file))
    }

    /// Gives this handoff its own name for private content that another has already.
    pub fn share_private(&mut self, digest: Digest) -> Result<()> {
        let (theirs, ours) =
            match self.contents.find(Locator::Private(digest))?.context("private content is missing")? {
                Stored::Whole(path) => (path, self.private.join(digest.to_string())),
                Stored::Start(Version { path, size, .. }) => {
                    (path, Version::new(&self.private.join(growing::FOLDER), digest, size).path)
                }
            };
        if !ours.exists() {
            durable::create_folders(durable::folder_of(&ours))?;
            fs::hard_link(&theirs, &ours).or_else(|_| fs::copy(&theirs, &ours).map(drop))?;
            self.unflushed.push(ours);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.pack.finish()?;
        self.unflushed.extend(self.unnamed.iter().map(|(file, _)| file.to_path_buf()));
        durable::flush_all(&self.unflushed)?;
        for (file, name) in self.unnamed {
            file.persist(name).map_err(|failed| failed.error)?;
        }
        let folders: BTreeSet<&Path> = self.unflushed.iter().map(|file| durable::folder_of(file)).collect();
        folders.into_iter().try_for_each(durable::flush)
    }
}
