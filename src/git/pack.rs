//! Adds many objects as one pack: two flushes in place of one for each, and no object is ever held whole.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use flate2::{Compress, Compression, Crc, FlushCompress, Status};
use gix::{
    objs::{Exists, Kind, WriteTo, tree::EntryKind},
    odb::pack::data::entry::Header,
};
use tempfile::NamedTempFile;

use super::{
    Oid, Repo,
    object::{HashKind, Hasher},
};
use crate::base::{bytes::Bytes, durable, fail_point, interrupt, progress};

const BLOCK: usize = 256 << 10;
const HEADER_LENGTH: u64 = 12;

/// Whether deflating `bytes` is worth the time, judged by a sample. Media and archives are not.
pub fn is_compressible(bytes: &[u8]) -> bool {
    const SAMPLE: usize = 4096;
    let Some(sample) = bytes.get(bytes.len() / 2..).and_then(|half| half.get(..SAMPLE)) else { return true };
    let mut deflated = Vec::with_capacity(SAMPLE * 15 / 16);
    let status = Compress::new(Compression::fast(), false).compress_vec(sample, &mut deflated, FlushCompress::Finish);
    matches!(status, Ok(Status::StreamEnd))
}

pub struct PackWriter {
    folder: PathBuf,
    hash: HashKind,
    file: BufWriter<NamedTempFile>,
    length: u64,
    /// The offset and checksum of each entry.
    entries: BTreeMap<Oid, (u64, u32)>,
    existing: gix::OdbHandle,
    deflating: Compress,
    storing: Compress,
    block: Vec<u8>,
    deflated: Vec<u8>,
}

impl PackWriter {
    pub fn new(repo: &Repo) -> Result<Self> {
        let folder = repo.common_dir.join("objects/pack");
        durable::create_folders(&folder)?;
        let mut file = BufWriter::with_capacity(BLOCK, temporary(&folder)?);
        file.write_all(&[0; HEADER_LENGTH as usize])?;
        let mut existing = repo.with_gix(|repo| repo.objects.clone());
        // Without this, each object that is new would list the pack folder again.
        existing.exists(&repo.hash_kind().gix().null());
        existing.refresh_never();
        Ok(Self {
            hash: repo.hash_kind(),
            folder,
            file,
            length: HEADER_LENGTH,
            entries: BTreeMap::new(),
            existing,
            deflating: Compress::new(Compression::fast(), true),
            storing: Compress::new(Compression::none(), true),
            block: Vec::new(),
            deflated: Vec::new(),
        })
    }

    /// Adds exactly `size` bytes of `source` as a blob, and shows them to `observer` as they pass.
    pub fn add_blob(&mut self, size: u64, source: &mut dyn Read, observer: &mut dyn Write) -> Result<Oid> {
        self.add(Kind::Blob, size, source, observer)
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<Oid> {
        self.add_whole(Kind::Blob, bytes)
    }

    fn add_whole(&mut self, kind: Kind, mut bytes: &[u8]) -> Result<Oid> {
        self.add(kind, bytes.len() as u64, &mut bytes, &mut io::sink())
    }

    fn add(&mut self, kind: Kind, size: u64, source: &mut dyn Read, observer: &mut dyn Write) -> Result<Oid> {
        let start = self.length;
        let written = self.write_entry(kind, size, source, observer);
        match written {
            Ok((id, checksum)) if !self.entries.contains_key(&id) && !self.existing.exists(&id.0) => {
                self.entries.insert(id, (start, checksum));
            }
            _ => self.length = self.file.seek(SeekFrom::Start(start))?,
        }
        Ok(written?.0)
    }

    fn write_entry(
        &mut self,
        kind: Kind,
        size: u64,
        source: &mut dyn Read,
        observer: &mut dyn Write,
    ) -> Result<(Oid, u32)> {
        let mut hasher = Hasher::of_object(self.hash, kind, size);
        let mut checksum = Crc::new();
        let header = match kind {
            Kind::Tree => Header::Tree,
            Kind::Commit => Header::Commit,
            _ => Header::Blob,
        };
        self.deflated.clear();
        header.write_to(size, &mut self.deflated)?;
        let (mut left, mut worth_deflating) = (size, None);
        loop {
            interrupt::check()?;
            self.block.resize(left.min(BLOCK as u64) as usize, 0);
            source.read_exact(&mut self.block)?;
            left -= self.block.len() as u64;
            hasher.update(&self.block);
            observer.write_all(&self.block)?;
            progress::bytes(self.block.len());

            let is_first = worth_deflating.is_none();
            let deflate = *worth_deflating.get_or_insert_with(|| is_compressible(&self.block));
            let zlib = if deflate { &mut self.deflating } else { &mut self.storing };
            if is_first {
                zlib.reset();
            }
            let consumed_before = zlib.total_in();
            // Room for the worst case, so that one call takes the whole block.
            self.deflated.reserve(2 * BLOCK);
            let flush = if left == 0 { FlushCompress::Finish } else { FlushCompress::None };
            let status = zlib.compress_vec(&self.block, &mut self.deflated, flush)?;
            let took_all = zlib.total_in() - consumed_before == self.block.len() as u64;
            ensure!(took_all && (left > 0 || status == Status::StreamEnd), "zlib stopped short");
            checksum.update(&self.deflated);
            self.file
                .write_all(&self.deflated)
                .with_context(|| format!("cannot write in {}", self.folder.display()))?;
            self.length += self.deflated.len() as u64;
            self.deflated.clear();
            if left == 0 {
                return Ok((hasher.finish(), checksum.sum()));
            }
        }
    }

    /// Adds the objects of a small thin pack, which is much quicker than starting Git for them. Says `false` if they
    /// are not small after all, or if anything else is amiss: Git then judges the pack, and words the complaint.
    pub fn add_small_pack(&mut self, repo: &Repo, pack: &[u8]) -> Result<bool> {
        let Some(objects) = unpack(repo, pack) else { return Ok(false) };
        objects.iter().try_for_each(|(kind, bytes)| self.add_whole(*kind, bytes).map(drop)).map(|()| true)
    }

    /// Adds the tree that has these blobs, with the trees below it.
    pub fn add_tree(&mut self, leaves: &BTreeMap<Bytes, Oid>) -> Result<Oid> {
        self.add_subtree(&leaves.iter().map(|(path, leaf)| (&path[..], *leaf)).collect::<Vec<_>>())
    }

    fn add_subtree(&mut self, leaves: &[(&[u8], Oid)]) -> Result<Oid> {
        fn folder(path: &[u8]) -> Option<&[u8]> {
            path.split_once_str("/").map(|(folder, _)| folder)
        }
        let mut tree = gix::objs::Tree::empty();
        for group in leaves.chunk_by(|a, b| folder(a.0).is_some() && folder(a.0) == folder(b.0)) {
            let (name, kind, id) = match folder(group[0].0) {
                None => (group[0].0, EntryKind::Blob, group[0].1),
                Some(name) => {
                    let inside: Vec<_> = group.iter().map(|(path, leaf)| (&path[name.len() + 1..], *leaf)).collect();
                    (name, EntryKind::Tree, self.add_subtree(&inside)?)
                }
            };
            tree.entries.push(gix::objs::tree::Entry { mode: kind.into(), filename: name.into(), oid: id.0 });
        }
        tree.entries.sort();
        let mut bytes = Vec::new();
        tree.write_to(&mut bytes)?;
        self.add_whole(Kind::Tree, &bytes)
    }

    /// Adds a commit that names no person, and asks forges to start no CI.
    pub fn add_commit(&mut self, tree: Oid, parents: &[Oid], time: u64) -> Result<Oid> {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let who = format!("git-handoff <git-handoff@localhost> {time} +0000");
        let text = format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\ngit-handoff [skip ci]\n");
        self.add_whole(Kind::Commit, text.as_bytes())
    }

    /// Makes the objects readable and durable. A writer that is dropped leaves nothing.
    pub fn finish(self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let mut pack = self.file.into_inner().map_err(io::IntoInnerError::into_error)?;
        pack.as_file().set_len(self.length)?;
        let count = u32::try_from(self.entries.len())?;
        pack.as_file().write_all_at(&gix::odb::pack::data::header::encode(Default::default(), count), 0)?;
        let mut hasher = Hasher::new(self.hash);
        pack.rewind()?;
        std::thread::scope(|scope| {
            // The disk works on a large pack while we hash it.
            let early_flush = (self.length > 4 << 20).then(|| scope.spawn(|| durable::flush_content(pack.as_file())));
            io::copy(&mut BufReader::with_capacity(BLOCK, pack.as_file()), &mut hasher)?;
            early_flush.map_or(Ok(()), durable::joined)
        })?;
        let name = hasher.finish();
        pack.write_all(name.0.as_bytes())?;
        let mut index = temporary(&self.folder)?;
        index.write_all(&index_of(&self.entries, name, self.hash))?;
        durable::flush_all(&[pack.path().into(), index.path().into()])?;
        fail_point::reach("a pack is written")?;
        // Git finds a pack by its index, so that is named last.
        for (file, ending) in [(pack, "pack"), (index, "idx")] {
            file.persist(self.folder.join(format!("pack-{name}.{ending}"))).map_err(|error| error.error)?;
        }
        durable::flush(&self.folder)
    }
}

fn unpack(repo: &Repo, bytes: &[u8]) -> Option<Vec<(Kind, Vec<u8>)>> {
    use gix::odb::pack::{cache::Never, data};
    const MOST_BYTES: usize = 2 << 20;
    let pack = data::File::from_data(bytes, PathBuf::new(), repo.hash_kind().gix())
        .ok()?
        .with_alloc_limit_bytes(Some(MOST_BYTES));
    let find_base = |id: &gix::oid, out: &mut Vec<u8>| {
        let base = repo.header(Oid(id.into())).filter(|(_, size)| *size <= MOST_BYTES as u64).and_then(|(kind, _)| {
            *out = repo.read(Oid(id.into()), kind).ok()?;
            Some(data::decode::entry::ResolvedBase::OutOfPack { kind, end: out.len() })
        });
        Ok(base)
    };
    let (mut objects, mut offset, mut total, mut inflate) = (Vec::new(), HEADER_LENGTH, 0, Default::default());
    for _ in 0..Some(pack.num_objects()).filter(|count| *count <= 500)? {
        let (entry, mut object) = (pack.entry(offset).ok()?, Vec::new());
        offset = entry.data_offset;
        let decoded = pack.decode_entry(entry, &mut object, &mut inflate, &find_base, &mut Never).ok()?;
        (offset, total) = (offset + decoded.compressed_size as u64, total + object.len());
        if decoded.kind == Kind::Tag || total > MOST_BYTES {
            return None;
        }
        objects.push((decoded.kind, object));
    }
    let (body, trailer) = bytes.split_at_checked(offset as usize)?;
    let mut hasher = Hasher::new(repo.hash_kind());
    hasher.update(body);
    (hasher.finish().0.as_bytes() == trailer).then_some(objects)
}

/// Named as Git names its own, so that `git gc` clears one left by a crash.
fn temporary(folder: &std::path::Path) -> Result<NamedTempFile> {
    let read_only = std::os::unix::fs::PermissionsExt::from_mode(0o444);
    let made = tempfile::Builder::new().prefix("tmp_pack_").permissions(read_only).tempfile_in(folder);
    made.with_context(|| format!("cannot write in {}", folder.display()))
}

/// A version 2 pack index. gix can make one only by inflating every object in memory again.
fn index_of(entries: &BTreeMap<Oid, (u64, u32)>, pack: Oid, hash: HashKind) -> Vec<u8> {
    const FAR: u32 = 1 << 31;
    let mut index = b"\xfftOc\0\0\0\x02".to_vec();
    let first_bytes: Vec<u8> = entries.keys().map(|id| id.0.as_bytes()[0]).collect();
    index.extend((0..=255).flat_map(|byte| (first_bytes.partition_point(|first| *first <= byte) as u32).to_be_bytes()));
    index.extend(entries.keys().flat_map(|id| id.0.as_bytes()));
    index.extend(entries.values().flat_map(|(_, checksum)| checksum.to_be_bytes()));
    let mut far_offsets = Vec::new();
    for (offset, _) in entries.values() {
        let near = u32::try_from(*offset).ok().filter(|near| *near < FAR).unwrap_or_else(|| {
            far_offsets.push(*offset);
            FAR | (far_offsets.len() as u32 - 1)
        });
        index.extend(near.to_be_bytes());
    }
    index.extend(far_offsets.into_iter().flat_map(u64::to_be_bytes));
    index.extend(pack.0.as_bytes());
    let mut hasher = Hasher::new(hash);
    hasher.update(&index);
    index.extend(hasher.finish().0.as_bytes());
    index
}
