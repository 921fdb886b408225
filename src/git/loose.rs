//! Large blobs, each in a file of its own. In a pack their bytes would be hashed twice more, for its checksums.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use flate2::bufread::ZlibDecoder;
use gix::objs::{Kind, encode::loose_header};
use tempfile::TempPath;

use super::{
    Oid, Repo,
    blocks::{Block, Blocks, Observer},
    deflate::Deflater,
};
use crate::base::{durable, fail_point, write_behind::WriteBehind};

/// From this size, a file and its flushes cost less than the pack's checksums.
pub const WORTHWHILE: u64 = 4 << 20;

pub struct LooseWriter<'r> {
    repo: &'r Repo,
    unnamed: BTreeMap<Oid, TempPath>,
}

impl<'r> LooseWriter<'r> {
    pub fn new(repo: &'r Repo) -> Self {
        Self { repo, unnamed: BTreeMap::new() }
    }

    /// Adds exactly `size` bytes of `source`.
    pub fn add_blob(&mut self, size: u64, source: &mut dyn Read, observer: Observer<'_>) -> Result<Oid> {
        let objects = self.repo.common_dir.join("objects");
        // Named as Git names its own, so that `git gc` clears one left by a crash.
        let (file, name) = durable::temporary_named("tmp_obj_", &objects, 0o444)?.into_parts();
        let (mut out, mut deflater) = (WriteBehind::new(file), Deflater::default());
        let mut write = |block: Block<'_>| {
            if block.is_first {
                deflater.begin(block.bytes);
                out.write_all(deflater.deflate(&loose_header(Kind::Blob, size), false)?)?;
            }
            out.write_all(deflater.deflate(block.bytes, block.is_last)?)
        };
        let cannot_write = || format!("cannot write in {}", objects.display());
        let hasher = self.repo.hash_kind().blob_hasher(size);
        let id =
            Blocks::default().pass(hasher, size, source, observer, |block| write(block).with_context(cannot_write))?;
        out.finish().with_context(cannot_write)?;
        if !self.repo.has(id) {
            self.unnamed.insert(id, name);
        }
        Ok(id)
    }

    /// Makes the blobs readable and durable. A writer that is dropped leaves nothing.
    pub fn finish(self) -> Result<()> {
        if self.unnamed.is_empty() {
            return Ok(());
        }
        durable::flush_all(&self.unnamed.values().map(|file| file.to_path_buf()).collect::<Vec<_>>())?;
        fail_point::reach("large blobs are written")?;
        let objects = self.repo.common_dir.join("objects");
        let mut folders = vec![objects.clone()];
        for (id, file) in self.unnamed {
            let path = self.repo.loose_path(id);
            let folder = durable::folder_of(&path);
            if fs::create_dir(folder).is_ok() {
                // In a shared repository, others write there too. A file system without modes may refuse.
                let _ = fs::set_permissions(folder, objects.metadata()?.permissions());
            }
            file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
            folders.push(folder.into());
        }
        durable::flush_all(&folders)
    }
}

impl Repo {
    fn loose_path(&self, id: Oid) -> PathBuf {
        let name = id.to_string();
        self.common_dir.join("objects").join(&name[..2]).join(&name[2..])
    }

    /// A blob that has a file of its own in this repository.
    pub(super) fn open_loose(&self, id: Oid) -> Option<impl Read + Send + use<>> {
        let file = BufReader::with_capacity(256 << 10, File::open(self.loose_path(id)).ok()?);
        let (mut blob, mut header) = (BufReader::new(ZlibDecoder::new(file)), Vec::new());
        blob.by_ref().take(32).read_until(0, &mut header).ok()?;
        header.starts_with(b"blob ").then_some(blob)
    }
}
