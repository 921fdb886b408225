//! Adds many objects as one pack: two flushes in place of one for each, and no object is ever held whole.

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
use file::{PackFile, temporary};
use flate2::Crc;
use gix::{
    objs::{Exists, Kind, WriteTo, tree::EntryKind},
    odb::pack::data::entry::Header,
};
use index::index_of;
use small::unpack;

use super::{
    Oid, Repo,
    blocks::{Block, Blocks, Observer},
    deflate::Deflater,
    object::{HashKind, Hasher},
};
use crate::base::{bytes::Bytes, durable, fail_point};

const HEADER_LENGTH: u64 = 12;
/// Of each commit that we make. It asks forges to start no CI.
pub(super) const MESSAGE: &str = "git-handoff [skip ci]\n";

pub struct PackWriter {
    folder: PathBuf,
    hash: HashKind,
    file: PackFile,
    /// The offset and checksum of each entry.
    entries: BTreeMap<Oid, (u64, u32)>,
    existing: gix::OdbHandle,
    deflater: Deflater,
    blocks: Blocks,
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
            deflater: Deflater::default(),
            blocks: Blocks::default(),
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
        let mut checksum = Crc::new();
        let mut append = |bytes: &[u8]| {
            checksum.update(bytes);
            self.file.append(bytes)
        };
        let mut write = |block: Block<'_>| {
            if block.is_first {
                self.deflater.begin(block.bytes);
                append(&entry_header(kind, size)?)?;
            }
            append(self.deflater.deflate(block.bytes, block.is_last)?)
        };
        let store =
            |block: Block<'_>| write(block).with_context(|| format!("cannot write in {}", self.folder.display()));
        let id = self.blocks.pass(Hasher::of_object(self.hash, kind, size), size, source, observer, store)?;
        Ok((id, checksum.sum()))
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

fn entry_header(kind: Kind, size: u64) -> io::Result<Vec<u8>> {
    let header = match kind {
        Kind::Tree => Header::Tree,
        Kind::Commit => Header::Commit,
        Kind::Blob | Kind::Tag => Header::Blob,
    };
    let mut bytes = Vec::new();
    header.write_to(size, &mut bytes).map(|_| bytes)
}
