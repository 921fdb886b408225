//! Reading objects, without holding a large one in memory.

use std::{
    io::{self, Cursor, Read},
    process::{Child, ChildStdout},
};

use anyhow::{Context, Result, ensure};
use gix::objs::Kind;

use super::{Oid, Repo, object::HashKind, process::LARGE_BLOB};
use crate::base::durable;

impl Repo {
    pub fn hash_kind(&self) -> HashKind {
        match self.with_gix(|repo| repo.object_hash()) {
            gix::hash::Kind::Sha256 => HashKind::Sha256,
            _ => HashKind::Sha1,
        }
    }

    /// Whether the object is on this disk. A partial clone fetches nothing for this.
    pub fn has(&self, id: Oid) -> bool {
        self.hash_kind().made(id) && self.with_gix(|repo| repo.has_object(id.0))
    }

    pub fn has_commit(&self, id: Oid) -> bool {
        self.header(id).is_some_and(|(kind, _)| kind == Kind::Commit)
    }

    pub fn has_blob(&self, id: Oid) -> bool {
        self.header(id).is_some_and(|(kind, _)| kind == Kind::Blob)
    }

    pub(super) fn header(&self, id: Oid) -> Option<(Kind, u64)> {
        let header = self.hash_kind().made(id).then(|| self.with_gix(|repo| repo.try_find_header(id.0)))?.ok()??;
        Some((header.kind(), header.size()))
    }

    pub fn blob_size(&self, id: Oid) -> Result<u64> {
        match self.header(id) {
            Some((_, size)) => Ok(size),
            None => Ok(self.git().args(["cat-file", "-s", &id.to_string()]).text()?.parse()?),
        }
    }

    pub(super) fn read(&self, id: Oid, kind: Kind) -> Result<Vec<u8>> {
        ensure!(self.hash_kind().made(id), "{id} is of another hash function than this repository's");
        match self.with_gix(|repo| repo.try_find_object(id.0).map(|found| found.map(gix::Object::detach)))? {
            Some(object) => {
                ensure!(object.kind == kind, "{id} is a {}, not a {kind}", object.kind);
                Ok(object.data)
            }
            // In a partial clone, Git fetches it.
            None => self.git().args(["cat-file", &kind.to_string(), &id.to_string()]).run(),
        }
    }

    pub fn read_blob(&self, id: Oid) -> Result<Vec<u8>> {
        self.read(id, Kind::Blob)
    }

    pub fn open_blob(&self, id: Oid) -> Result<Box<dyn Read + Send>> {
        let size = self.header(id).map(|(_, size)| size);
        if size.is_some_and(|size| size > 1 << 20) {
            if let Some(loose) = self.open_loose(id) {
                return Ok(Box::new(loose));
            } else if let Some(packed) = self.open_packed(id) {
                return Ok(Box::new(packed));
            }
        }
        if size.is_some_and(|size| size <= LARGE_BLOB) {
            return Ok(Box::new(Cursor::new(self.read_blob(id)?)));
        }
        let mut child = self.git().args(["cat-file", "blob", &id.to_string()]).spawn()?;
        Ok(Box::new(StreamedBlob { output: child.stdout.take().context("git has no output")?, child, id }))
    }

    /// A blob that a pack holds whole, and not as a delta.
    fn open_packed(&self, id: Oid) -> Option<impl Read + Send + use<>> {
        use gix::odb::pack;
        let indexes = durable::list(&self.common_dir.join("objects/pack")).ok()?;
        indexes.iter().filter(|path| path.extension().is_some_and(|ending| ending == "idx")).find_map(|path| {
            let index = pack::index::File::at(path, id.0.kind()).ok()?;
            let offset = index.pack_offset_at_index(index.lookup(id.0)?);
            let mut pack =
                io::BufReader::with_capacity(256 << 10, std::fs::File::open(path.with_extension("pack")).ok()?);
            io::Seek::seek(&mut pack, io::SeekFrom::Start(offset)).ok()?;
            let entry = pack::data::Entry::from_read(&mut pack, offset, id.0.kind().len_in_bytes()).ok()?;
            (entry.header == pack::data::entry::Header::Blob).then(|| flate2::bufread::ZlibDecoder::new(pack))
        })
    }

    /// The commit's tree and parents.
    pub fn read_commit(&self, id: Oid) -> Result<(Oid, Vec<Oid>)> {
        let bytes = self.read(id, Kind::Commit)?;
        let mut fields = gix::objs::CommitRefIter::from_bytes(&bytes, id.0.kind());
        let parents = fields.parent_ids().map(Oid).collect();
        Ok((Oid(fields.tree_id()?), parents))
    }
}

struct StreamedBlob {
    child: Child,
    output: ChildStdout,
    id: Oid,
}

impl Read for StreamedBlob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.output.read(buffer)?;
        if count == 0 && !buffer.is_empty() && !self.child.wait()?.success() {
            return Err(io::Error::other(format!("git cannot read the blob {}", self.id)));
        }
        Ok(count)
    }
}

impl Drop for StreamedBlob {
    fn drop(&mut self) {
        // It has ended already, unless the reader gave up early.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
