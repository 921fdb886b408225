//! All that a landing will do and all that it replaces: enough to finish it after a crash, and to undo it.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::plan::Version;
use crate::{
    base::{bytes::Bytes, id::Id},
    custody::lane::Lane,
    git::{
        Oid, Repo,
        index::{Hiding, Staging, Stamp},
    },
    sidecar::{
        capsule::{Position, check_format},
        manifest::Stash,
        operation::Operation,
    },
};

pub const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Journal {
    pub format: u32,
    pub id: Id,
    pub purpose: Purpose,
    pub worktree: Bytes,
    /// The lane that is fenced until this has finished.
    pub lane: Id,
    pub lanes: Vec<(Id, Change<Option<Lane>>)>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Land { handoff: Id, note: String },
    Park,
    FastForward,
    Undo { journal: Id, handoff: Option<Id> },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change<T> {
    pub before: T,
    pub after: T,
}

impl<T: Clone> Change<T> {
    #[must_use]
    pub fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone() }
    }
}

/// What happens in one repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    /// From the top of the lane.
    pub folder: Bytes,
    /// From the lane's own Git folder.
    pub git_dir: Bytes,
    pub is_fresh: bool,
    pub moves: Moves,
    pub steps: Vec<Step>,
}

/// All but the files and the index.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moves {
    pub position: Change<Position>,
    pub operation: Change<Operation>,
    pub refs: Vec<(String, Change<Option<Oid>>)>,
    pub config: Vec<(String, Change<Option<String>>)>,
    /// Those among them that come and go.
    pub stashes: Change<Vec<Stash>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub path: Bytes,
    pub index: Change<Staging>,
    pub hiding: Change<Hiding>,
    pub file: Option<FileStep>,
    /// The stamp of a file that is known to equal the new index entry.
    pub clean: Option<Stamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileStep {
    /// Its name in the folders `new` and `replaced`.
    pub slot: usize,
    /// What the plan saw there. It is put aside, never deleted.
    pub found: Option<Stamp>,
    /// The bytes that were found are also in a commit or a sidecar.
    #[serde(default)]
    pub is_also_stored: bool,
    pub after: Option<Version>,
    /// Where the new file waits, from `.git/handoff/landings`, if not in `new`.
    pub source: Option<Bytes>,
}

pub fn landings(top: &Repo) -> PathBuf {
    top.handoff_dir().join("landings")
}

/// A landing's own folder.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn of(top: &Repo, id: Id) -> Self {
        Self(landings(top).join(id.to_string()))
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal.json")
    }

    pub fn new_files(&self) -> PathBuf {
        self.0.join("new")
    }

    pub fn replaced_files(&self) -> PathBuf {
        self.0.join("replaced")
    }

    pub fn new_file(&self, step: &FileStep) -> PathBuf {
        let elsewhere = |source: &Bytes| self.0.with_file_name("").join(source.as_path());
        step.source.as_ref().map_or_else(|| self.new_files().join(step.slot.to_string()), elsewhere)
    }

    /// Named so that a person can find a file there.
    pub fn replaced_file(&self, slot: usize, path: &Bytes) -> PathBuf {
        let name = Some(path.file_name()).filter(|name| name.len() < 200).unwrap_or(b"file");
        self.replaced_files().join(Bytes::from([format!("{slot}-").as_bytes(), name].concat()).as_path())
    }

    /// The caller flushes it.
    pub fn write_journal(&self, journal: &Journal) -> Result<()> {
        let mut file = BufWriter::with_capacity(256 << 10, File::create(self.journal())?);
        serde_json::to_writer(&mut file, journal)?;
        Ok(file.flush()?)
    }

    pub fn read_journal(&self) -> Result<Journal> {
        let json =
            std::fs::read(self.journal()).with_context(|| format!("cannot read {}", self.journal().display()))?;
        check_format(&json, FORMAT, "the landing's journal")?;
        serde_json::from_slice(&json).with_context(|| format!("{} is damaged", self.journal().display()))
    }
}

impl Part {
    /// Only a submodule with no checkout has neither a branch nor a commit, so this is the undo of a fresh one.
    pub fn loses_its_checkout(&self) -> bool {
        !self.folder.is_empty() && self.moves.position.after == Position::default()
    }

    /// This part's repository, in the lane's worktree `top`.
    pub fn open(&self, top: &Repo) -> Result<Repo> {
        if self.folder.is_empty() {
            return top.reopen();
        }
        Ok(Repo::open_inner(&top.git_dir.join(self.git_dir.as_path()))?.with_root(top.root.join(self.folder.as_path())))
    }
}
