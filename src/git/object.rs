//! Object ids, and reading objects without holding a large one in memory.

use std::{
    fmt,
    io::{self, Cursor, Read, Write},
    process::{Child, ChildStdout},
};

use anyhow::{Context, Result, ensure};
use gix::objs::Kind;
use serde::{Deserialize, Serialize};
use sha2::Digest as _;

use super::{Repo, process::LARGE_BLOB};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Oid(pub(super) gix::ObjectId);

impl Oid {
    pub fn parse(hex: &[u8]) -> Result<Self> {
        gix::ObjectId::from_hex(hex).map(Self).ok().with_context(|| format!("{} is no object id", hex.escape_ascii()))
    }

    pub fn short(self) -> String {
        self.0.to_hex_with_len(8).to_string()
    }
}

impl TryFrom<String> for Oid {
    type Error = anyhow::Error;
    fn try_from(hex: String) -> Result<Self> {
        Self::parse(hex.as_bytes())
    }
}

impl From<Oid> for String {
    fn from(id: Oid) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.short())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "100644")]
    File,
    #[serde(rename = "100755")]
    Executable,
    #[serde(rename = "120000")]
    Symlink,
    #[serde(rename = "160000")]
    Submodule,
}

impl Mode {
    /// `None` for a folder.
    pub(super) fn from_bits(bits: u32) -> Option<Self> {
        match bits & 0o170_000 {
            0o100_000 if bits & 0o100 != 0 => Some(Self::Executable),
            0o100_000 => Some(Self::File),
            0o120_000 => Some(Self::Symlink),
            0o160_000 => Some(Self::Submodule),
            _ => None,
        }
    }

    pub(super) fn bits(self) -> u32 {
        match self {
            Self::File => 0o100_644,
            Self::Executable => 0o100_755,
            Self::Symlink => 0o120_000,
            Self::Submodule => 0o160_000,
        }
    }

    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

/// One version of one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Item {
    pub mode: Mode,
    pub id: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HashKind {
    Sha1,
    Sha256,
}

impl HashKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
        }
    }

    pub(super) fn gix(self) -> gix::hash::Kind {
        match self {
            Self::Sha1 => gix::hash::Kind::Sha1,
            Self::Sha256 => gix::hash::Kind::Sha256,
        }
    }

    pub fn made(self, id: Oid) -> bool {
        id.0.kind() == self.gix()
    }

    /// The id of the blob that the `size` bytes written to the hasher would be.
    pub fn blob_hasher(self, size: u64) -> Hasher {
        Hasher::of_object(self, Kind::Blob, size)
    }

    pub fn blob_id(self, bytes: &[u8]) -> Oid {
        let mut hasher = self.blob_hasher(bytes.len() as u64);
        hasher.update(bytes);
        hasher.finish()
    }
}

/// Git's hash, by the processor's SHA instructions. gix's collision-detecting SHA-1 is several times slower, and
/// whatever arrives is checked by SHA-256 as well.
pub enum Hasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub(super) fn new(kind: HashKind) -> Self {
        match kind {
            HashKind::Sha1 => Self::Sha1(sha1::Sha1::new()),
            HashKind::Sha256 => Self::Sha256(sha2::Sha256::new()),
        }
    }

    pub(super) fn of_object(hash: HashKind, kind: Kind, size: u64) -> Self {
        let mut hasher = Self::new(hash);
        hasher.update(&gix::objs::encode::loose_header(kind, size));
        hasher
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub fn finish(self) -> Oid {
        Oid(match self {
            Self::Sha1(hasher) => gix::ObjectId::from_bytes_or_panic(&hasher.finalize()),
            Self::Sha256(hasher) => gix::ObjectId::from_bytes_or_panic(&hasher.finalize()),
        })
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
        if let Some(packed) = size.filter(|size| *size > 1 << 20).and_then(|_| self.open_packed(id)) {
            return Ok(Box::new(packed));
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
        let indexes = crate::base::durable::list(&self.common_dir.join("objects/pack")).ok()?;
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
