//! Stores carried bytes, and describes them by what was really written.

use std::{
    collections::BTreeSet,
    fs::{self},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};

use super::{Content, Contents, Locator, Stored, copy_exactly, lfs_folder, measure, private_folder};
use crate::{
    base::{
        digest::{Digest, Digesting},
        durable,
        id::Id,
    },
    git::{
        loose::{self, LooseWriter},
        pack::PackWriter,
    },
    sidecar::growing::{self, Check, Grower, Version},
};

/// Adds the content of one handoff. Nothing counts as stored until [`ContentWriter::finish`].
pub struct ContentWriter<'r> {
    pub contents: Contents<'r>,
    pub pack: PackWriter,
    large: LooseWriter<'r>,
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
            large: LooseWriter::new(contents.repo),
            contents,
            private,
            unflushed: Vec::new(),
            unnamed: Vec::new(),
        })
    }

    pub fn add_blob(&mut self, size: u64, source: &mut dyn Read) -> Result<Content> {
        let mut digesting = Digesting::default();
        let blob = match size < loose::WORTHWHILE {
            true => self.pack.add_blob(size, source, &mut digesting)?,
            false => self.large.add_blob(size, source, &mut digesting)?,
        };
        Ok(Content { size, sha256: digesting.finish(), blob: Some(blob) })
    }

    /// Takes in a file of this machine. One with no blob id is an attachment.
    pub fn add_private(&mut self, size: u64, source: &mut dyn Read, with_blob_id: bool) -> Result<Content> {
        self.store_private(size, source, with_blob_id, Check::Compare)
    }

    pub(in crate::sidecar) fn store_private(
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
        // The pack has the tree that names the large blobs.
        self.large.finish()?;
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
