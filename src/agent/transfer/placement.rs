//! Where incoming files may go, and writing them.

use std::{
    collections::BTreeSet,
    fmt, fs,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use unicode_normalization::UnicodeNormalization;

use super::{
    relation::{LARGE, Relation, compare_bytes, compare_turns},
    saved::{self, Saved},
};
use crate::{
    agent::{Conversation, File, adapters::Agent, records::is_compressed},
    base::{bytes::Bytes, durable, fail_point},
};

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

impl fmt::Display for Unsafe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unsafe {}

pub fn foreign(name: &Bytes) -> anyhow::Error {
    Unsafe(format!("{name} is not one of its own files")).into()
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

/// Saves all that will be replaced, then writes. The first step goes last, so a conversation appears only when whole.
pub fn write(steps: &[Step], saved: &mut Saved) -> Result<()> {
    save(steps, saved)?;
    changes(steps).rev().try_for_each(|step| match step.kept_in_place() {
        Some(kept) => step.append(kept).with_context(|| format!("cannot write {}", step.target.display())),
        None => step.replace(),
    })
}

pub fn save(steps: &[Step], saved: &mut Saved) -> Result<()> {
    saved.keep_starts(changes(steps).filter_map(|step| Some((&*step.target, &*step.source, step.kept_in_place()?))))?;
    saved.keep(changes(steps).map(|step| (&*step.target, &*step.target)))
}

fn changes(steps: &[Step]) -> impl DoubleEndedIterator<Item = &Step> {
    steps.iter().filter(|step| step.relation != Relation::Same)
}

impl Step {
    /// The length of a large transcript that only has to be added to, and is still as long as when it was compared.
    fn kept_in_place(&self) -> Option<u64> {
        let Relation::Appends(kept @ LARGE..) = self.relation else { return None };
        let is_plain = |path: &Path| is_compressed(path).is_ok_and(|is_compressed| !is_compressed);
        let is_transcript = self.header.is_none() && self.target.extension().is_some_and(|end| end == "jsonl");
        let is_as_compared = self.target.metadata().is_ok_and(|found| found.len() == kept);
        (is_transcript && is_as_compared && is_plain(&self.source) && is_plain(&self.target)).then_some(kept)
    }

    /// What a crash leaves is still the start of the source, so the next attempt adds the rest.
    fn append(&self, kept: u64) -> Result<()> {
        let (mut source, mut target) =
            (fs::File::open(&self.source)?, fs::File::options().append(true).open(&self.target)?);
        source.seek(SeekFrom::Start(kept))?;
        fail_point::reach("before a transcript is added to")?;
        // A full disk must not leave half a record, to which the agent would join its next.
        io::copy(&mut source, &mut target).inspect_err(|_| _ = target.set_len(kept))?;
        durable::flush_open(&target)?;
        fail_point::reach("after a transcript is added to")
    }

    fn replace(&self) -> Result<()> {
        let mut source =
            fs::File::open(&self.source).with_context(|| format!("cannot read {}", self.source.display()))?;
        let Some(header) = &self.header else { return saved::write_from(&mut source, &self.target, self.mode) };
        let mut rest = BufReader::new(source);
        rest.skip_until(b'\n')?;
        saved::write_from(&mut header.as_slice().chain(rest), &self.target, self.mode)
    }
}
