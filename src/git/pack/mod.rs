//! Adds many objects as one pack: two flushes in place of one for each, and no object is ever held whole.

mod encode;
mod file;
mod index;
mod small;

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use encode::Encoder;
pub use encode::is_compressible;
use file::{PackFile, temporary};
use gix::objs::{Exists, Kind, WriteTo, tree::EntryKind};
use index::index_of;
use small::unpack;

use super::{
    Oid, Repo,
    object::{HashKind, Hasher},
};
use crate::base::{bytes::Bytes, durable, fail_point, interrupt, progress, threads};

/// Large enough that a thread to hash it is worth starting.
const BLOCK: usize = 2 << 20;
const HEADER_LENGTH: u64 = 12;
/// Of each commit that we make. It asks forges to start no CI.
pub(super) const MESSAGE: &str = "git-handoff [skip ci]\n";

type Observer<'a> = &'a mut (dyn Write + Send);

pub struct PackWriter {
    folder: PathBuf,
    hash: HashKind,
    file: PackFile,
    /// The offset and checksum of each entry.
    entries: BTreeMap<Oid, (u64, u32)>,
    existing: gix::OdbHandle,
    encoder: Encoder,
    block: Vec<u8>,
}

impl PackWriter {
    pub fn new(repo: &Repo) -> Result<Self> {
        let folder = repo.common_dir.join("objects/pack");
        durable::create_folders(&folder)?;
        let file = PackFile::new(&folder)?;
        let mut existing = repo.with_gix(|repo| repo.objects.clone());
        // Without this, each object that is new would list the pack folder again.
        existing.exists(&repo.hash_kind().gix().null());
        existing.refresh_never();
        Ok(Self {
            hash: repo.hash_kind(),
            folder,
            file,

            entries: BTreeMap::new(),
            existing,
            encoder: Encoder::new(),
            block: Vec::new(),
        })
    }

    /// Adds exactly `size` bytes of `source` as a blob, and shows them to `observer` as they pass.
    pub fn add_blob(&mut self, size: u64, source: &mut dyn Read, observer: Observer<'_>) -> Result<Oid> {
        self.add(Kind::Blob, size, source, observer)
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<Oid> {
        self.add_whole(Kind::Blob, bytes)
    }

    fn add_whole(&mut self, kind: Kind, mut bytes: &[u8]) -> Result<Oid> {
        self.add(kind, bytes.len() as u64, &mut bytes, &mut io::sink())
    }

    fn add(&mut self, kind: Kind, size: u64, source: &mut dyn Read, observer: Observer<'_>) -> Result<Oid> {
        let start = self.file.length();
        let written = self.write_entry(kind, size, source, observer);
        match written {
            Ok((id, checksum)) if !self.entries.contains_key(&id) && !self.existing.exists(&id.0) => {
                self.entries.insert(id, (start, checksum));
            }
            _ => self.file.cut_back_to(start)?,
        }
        Ok(written?.0)
    }

    fn write_entry(
        &mut self,
        kind: Kind,
        size: u64,
        source: &mut dyn Read,
        observer: Observer<'_>,
    ) -> Result<(Oid, u32)> {
        let (mut hasher, mut block) = (Hasher::of_object(self.hash, kind, size), std::mem::take(&mut self.block));
        let mut left = size;
        loop {
            interrupt::check()?;
            block.resize(left.min(BLOCK as u64) as usize, 0);
            source.read_exact(&mut block)?;
            if left == size {
                self.encoder.begin(kind, size, &block)?;
            }
            left -= block.len() as u64;
            let mut hash = || {
                hasher.update(&block);
                observer.write_all(&block)
            };
            let mut store = || self.encoder.encode(&block, left == 0).and_then(|bytes| self.file.append(bytes));
            let (hashed, stored) = if block.len() < BLOCK { (hash(), store()) } else { threads::both(hash, store) };
            stored.with_context(|| format!("cannot write in {}", self.folder.display()))?;
            hashed?;
            progress::bytes(block.len());
            if left == 0 {
                self.block = block;
                return Ok((hasher.finish(), self.encoder.checksum()));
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

    /// Adds a commit that names no person.
    pub fn add_commit(&mut self, tree: Oid, parents: &[Oid], time: u64) -> Result<Oid> {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let who = format!("git-handoff <git-handoff@localhost> {time} +0000");
        let text = format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\n{MESSAGE}");
        self.add_whole(Kind::Commit, text.as_bytes())
    }

    /// Makes the objects readable and durable. A writer that is dropped leaves nothing.
    pub fn finish(self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let (pack, name) = self.file.complete(u32::try_from(self.entries.len())?, self.hash)?;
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
