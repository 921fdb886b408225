//! Where incoming files may go, how each stands to the local one, and writing them.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use unicode_normalization::UnicodeNormalization;

use super::{
    Conversation, File,
    adapter::Agent,
    records::{self, OVERSIZED},
    saved::{self, Saved},
};
use crate::base::{bytes::Bytes, digest::Digest, durable};

/// A conversation from a handoff, whose id, folder and names are well formed.
pub struct Incoming<'a> {
    pub conversation: &'a Conversation,
    pub id: &'a str,
    /// Where the agent is to run.
    pub folder: PathBuf,
    pub files: &'a [File],
}

/// Something in a handoff that must not be written here.
#[derive(Debug)]
pub struct Unsafe(pub String);

impl std::fmt::Display for Unsafe {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unsafe {}

pub fn foreign(name: &Bytes) -> anyhow::Error {
    Unsafe(format!("{name} is not one of its own files")).into()
}

/// How an incoming file stands to the local one, from the least change to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Same,
    New,
    /// The local bytes are its start.
    Appends,
    /// The bytes differ, but no local turn is lost.
    Replaces,
    Conflict,
}

pub struct Step {
    pub source: PathBuf,
    pub target: PathBuf,
    pub relation: Relation,
    /// Written in place of the source's first line.
    pub header: Option<Vec<u8>>,
    pub mode: u32,
}

impl Step {
    pub fn new(file: &File, target: PathBuf, relation: Relation) -> Self {
        Self { source: file.path.clone(), target, relation, header: None, mode: 0o600 }
    }

    pub fn transcript(agent: &dyn Agent, file: &File, target: PathBuf) -> Result<Self> {
        let relation = compare_turns(agent, &target, &file.path)?;
        Ok(Self::new(file, target, relation))
    }

    /// A file that has no turns of its own, and follows its transcript: a plan, a todo, a tool's output.
    pub fn companion(file: &File, target: PathBuf) -> Result<Self> {
        let relation = compare_bytes(&target, &file.path)?.unwrap_or(Relation::Replaces);
        Ok(Self::new(file, target, relation))
    }

    /// A transcript if it is named like one, else a companion.
    pub fn by_name(agent: &dyn Agent, file: &File, target: PathBuf) -> Result<Self> {
        if file.name.ends_with(b".jsonl") {
            Self::transcript(agent, file, target)
        } else {
            Self::companion(file, target)
        }
    }
}

/// Relative, with no empty, `.`, `..` or `.git` part.
pub fn is_plain(name: &[u8]) -> bool {
    let is_special = |part: &[u8]| matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git");
    name.len() <= 1024 && !name.contains(&0) && name.split_str("/").all(|part| part.len() <= 255 && !is_special(part))
}

/// Refuses names that could leave their root, or meet each other on a file system that folds case.
pub fn check_names(files: &[File]) -> Result<()> {
    let fold = |name: &[u8]| name.to_str_lossy().to_lowercase().nfc().collect::<String>();
    let mut seen = BTreeSet::new();
    for File { name, .. } in files {
        ensure!(is_plain(name), Unsafe(format!("{name} is not a plain relative path")));
        ensure!(seen.insert(fold(name)), Unsafe(format!("{name} is named twice")));
    }
    match files.iter().find(|file| file.name.folders().any(|folder| seen.contains(&fold(folder)))) {
        Some(file) => Err(Unsafe(format!("{} lies under another file", file.name)).into()),
        None => Ok(()),
    }
}

/// `root/name`, provided that nothing below `root` on the way is a symlink or of the wrong kind.
pub fn beneath(root: &Path, name: impl AsRef<[u8]>) -> Result<PathBuf> {
    let target = root.join(Bytes::from(name.as_ref()).as_path());
    for path in target.ancestors().take_while(|path| *path != root) {
        let found = durable::if_present(path.symlink_metadata())?;
        let fits = found.is_none_or(|found| if path == target { found.is_file() } else { found.is_dir() });
        ensure!(fits, Unsafe(format!("{} is in the way, or is a symlink", Bytes::from(path))));
    }
    Ok(target)
}

/// How many bytes two files start with in common, and whether each ends there.
pub fn common_start(one: &Path, other: &Path) -> Result<(u64, bool, bool)> {
    let (mut one, mut other, mut common) = (records::open(one)?, records::open(other)?, 0);
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            let more = left.iter().zip(right).take_while(|(left, right)| left == right).count();
            return Ok((common + more as u64, left.is_empty(), right.is_empty()));
        }
        one.consume(length);
        other.consume(length);
        common += length as u64;
    }
}

/// `None` where the bytes part ways, or the local file is the longer.
pub fn compare_bytes(local: &Path, incoming: &Path) -> Result<Option<Relation>> {
    if durable::if_present(local.metadata())?.is_none() {
        return Ok(Some(Relation::New));
    }
    Ok(match common_start(local, incoming)? {
        (_, true, true) => Some(Relation::Same),
        (_, true, false) => Some(Relation::Appends),
        _ => None,
    })
}

pub fn compare_turns(agent: &dyn Agent, local: &Path, incoming: &Path) -> Result<Relation> {
    if let Some(relation) = compare_bytes(local, incoming)? {
        return Ok(relation);
    }
    let ((local, local_records), (incoming, incoming_records)) = (turns(agent, local)?, turns(agent, incoming)?);
    // With no turn in sight the format is one that we do not know, and nothing shows that replacing is safe.
    let is_covered = !local.is_empty() && local.iter().all(|turn| incoming.binary_search(turn).is_ok());
    Ok(match is_covered {
        // More records with no more turns may be a title, or turns in a newer format.
        true if local.len() == incoming.len() && local_records >= incoming_records => Relation::Same,
        true => Relation::Replaces,
        false => Relation::Conflict,
    })
}

/// The turns, sorted and of eight bytes each so that millions fit in memory, and the number of records.
fn turns(agent: &dyn Agent, transcript: &Path) -> Result<(Vec<[u8; 8]>, u64)> {
    let (mut turns, mut records) = (Vec::new(), 0);
    agent.read(transcript, &mut |record| {
        records += 1;
        let names = record.get(OVERSIZED).map_or_else(|| agent.turns(record), |digest| vec![digest.to_string()]);
        turns.extend(names.iter().filter_map(|name| Digest::of(name.as_bytes()).0.first_chunk().copied()));
    })?;
    turns.sort_unstable();
    turns.dedup();
    Ok((turns, records))
}

/// Saves all that will be replaced, then writes. The first step goes last, so a conversation appears only when whole.
pub fn write(steps: &[Step], saved: &mut Saved) -> Result<()> {
    let changes = || steps.iter().filter(|step| step.relation != Relation::Same);
    saved.keep(changes().map(|step| (step.target.as_path(), step.target.as_path())))?;
    changes().rev().try_for_each(|step| {
        let mut source =
            fs::File::open(&step.source).with_context(|| format!("cannot read {}", step.source.display()))?;
        let Some(header) = &step.header else { return saved::write_from(&mut source, &step.target, step.mode) };
        let mut rest = BufReader::new(source);
        rest.skip_until(b'\n')?;
        saved::write_from(&mut header.as_slice().chain(rest), &step.target, step.mode)
    })
}
