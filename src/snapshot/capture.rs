//! Reads what a scan found into the object store, and makes the manifest.

use std::{
    fs::{File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    position,
    scan::{FoundFile, Part},
    worktree,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        digest::Digest,
        durable, fail_point,
        id::Id,
    },
    git::{Repo, checkout::AttributesFrom, index::Stamp},
    sidecar::{
        content::{Content, ContentWriter, Contents, measure},
        delta,
        manifest::{Attachment, CarriedFile, FileState, Manifest, Snapshot},
    },
};

/// A file outside the repository that is to travel.
pub struct AttachedFile {
    pub group: String,
    pub name: Bytes,
    pub source: PathBuf,
    /// A program may be appending to it, so it is taken up to the length that it has when it is opened.
    pub may_grow: bool,
}

/// The snapshots and attachments, with a writer for each snapshot that still has to be finished.
pub struct Captured<'r> {
    pub snapshots: Vec<Snapshot>,
    pub attachments: Vec<Attachment>,
    pub writers: Vec<ContentWriter<'r>>,
}

pub fn capture<'r>(
    id: Id,
    repos: &'r [Repo],
    parts: Vec<Part>,
    attached: &[AttachedFile],
    previous: Option<&Manifest>,
) -> Result<Captured<'r>> {
    let mut captured = Captured { snapshots: Vec::new(), attachments: Vec::new(), writers: Vec::new() };
    for (repo, part) in repos.iter().zip(parts) {
        let mut writer = ContentWriter::new(Contents { top: &repos[0], repo }, id)?;
        let before = previous.and_then(|manifest| manifest.snapshot_at(&part.snapshot.path()));
        captured.snapshots.push(capture_part(part, before, &mut writer)?);
        captured.writers.push(writer);
    }
    for AttachedFile { group, name, source, may_grow } in attached {
        let source = source.canonicalize().with_context(|| format!("cannot read {}", source.display()))?;
        let found = source.metadata()?;
        let mut store = |size, bytes: &mut dyn Read| captured.writers[0].add_private(size, bytes, false);
        let start = may_grow.then(|| store(found.len(), &mut File::open(&source)?));
        let content = start.and_then(Result::ok).map_or_else(|| read_steadily(&source, &found, store), Ok)?;
        let executable = found.mode() & 0o100 != 0;
        captured.attachments.push(Attachment { group: group.clone(), name: name.clone(), executable, content });
    }
    Ok(captured)
}

fn capture_part(part: Part, previous: Option<&Snapshot>, writer: &mut ContentWriter<'_>) -> Result<Snapshot> {
    let Part { mut snapshot, index, files, mut staged, .. } = part;
    let Some(index) = index else { return Ok(snapshot) };
    let repo = writer.contents.repo;
    let paths = files.iter().map(|file| &file.path);
    let conversions = repo.conversions(paths, &index.attribute_files(), AttributesFrom::Worktree)?;
    for (file, conversion) in files.iter().zip(conversions) {
        let content = capture_file(file, previous, writer)?;
        snapshot.filters.extend(conversion.filter.filter(|name| repo.has_clean_filter(name)));
        if let Some(blob) = content.blob.filter(|blob| staged.contains_key(blob)) {
            staged.remove(&blob);
            snapshot.staged.push(content.clone());
        }
        let (mode, private, owner_only) = (file.mode, file.private, file.private && file.found.mode() & 0o077 == 0);
        if let Ok(at) = snapshot.entries.binary_search_by(|entry| entry.path.cmp(&file.path)) {
            snapshot.entries[at].file =
                FileState::Carried(CarriedFile { mode, content, private, owner_only, text: conversion.text });
        }
    }
    for (id, (size, path)) in staged {
        let content = measure(size, &mut repo.open_blob(id)?, &mut io::sink(), None);
        snapshot
            .staged
            .push(Content { blob: Some(id), ..content.with_context(|| format!("cannot read the staged {path}"))? });
    }
    fail_point::reach("files are captured")?;
    // An editor may refresh the index at any time; only a change to its entries matters.
    let is_same_index = index.is_current() || index.has_same_entries(&repo.read_index()?);
    if !is_same_index || position::position(repo)? != snapshot.position {
        return Err(changing("the index or the branch").into());
    }
    Ok(snapshot)
}

fn capture_file(file: &FoundFile, previous: Option<&Snapshot>, writer: &mut ContentWriter<'_>) -> Result<Content> {
    let contents = writer.contents;
    let full = contents.repo.root.join(file.path.as_path());
    if file.private {
        return read_steadily(&full, &file.found, |size, bytes| writer.add_private(size, bytes, true));
    }
    // Hashing alone is much cheaper than storing, for a large file that may well be stored already.
    let before = previous.and_then(|snapshot| snapshot.entry(&file.path)?.carried());
    let before =
        before.filter(|before| before.content.size == file.found.len() && file.found.len() >= delta::WORTHWHILE);
    let start = |source: io::Result<Box<dyn Read>>| Digest::of_reader(source.ok()?.take(4096)).ok();
    let stored_start = before.and_then(|before| start(Ok(contents.open(before.locator()).ok()?)));
    if stored_start.is_some() && stored_start == start(worktree::open(&full, &file.found).map(|(_, bytes)| bytes)) {
        let content = read_steadily(&full, &file.found, |size, bytes| {
            Ok(measure(size, bytes, &mut io::sink(), Some(contents.repo))?)
        })?;
        if content.blob.is_some_and(|blob| contents.repo.has(blob)) {
            return Ok(content);
        }
    }
    read_steadily(&full, &file.found, |size, bytes| writer.add_blob(size, bytes))
}

/// Reads again if the file changes meanwhile, so that what travels is a version that really was there.
fn read_steadily(
    full: &Path,
    found: &Metadata,
    mut read: impl FnMut(u64, &mut dyn Read) -> Result<Content>,
) -> Result<Content> {
    let (name, mut found) = (Bytes::from(full), found.clone());
    for _ in 0..3 {
        let opened =
            durable::if_present(worktree::open(full, &found)).with_context(|| format!("cannot read {name}"))?;
        let Some((size, mut bytes)) = opened else { break };
        let content = read(size, &mut bytes);
        let Some(after) =
            durable::if_present(full.symlink_metadata())?.filter(|after| after.file_type() == found.file_type())
        else {
            break;
        };
        let changed = |found: &Metadata| (Stamp::of(found), found.ctime(), found.ctime_nsec());
        let shrank = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == ErrorKind::UnexpectedEof)
        };
        match content {
            Err(error) if !shrank(&error) => return Err(error.context(format!("cannot store {name}"))),
            Ok(content) if changed(&after) == changed(&found) => return Ok(content),
            _ => found = after,
        }
    }
    Err(changing(&name.to_string()).into())
}

fn changing(what: &str) -> Blocker {
    Blocker::new("still-changing", format!("{what} changed while it was being read"), AGAIN)
        .detail("Stop the program that writes it first.")
}
