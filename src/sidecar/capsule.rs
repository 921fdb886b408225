//! The bounded description of one handoff.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    FORMAT,
    limits::{BRIEF_CHARACTERS, NOTE_CHARACTERS},
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        digest::Digest,
        id::Id,
    },
    git::{Oid, object::HashKind, refs::is_valid_branch},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capsule {
    pub format: u32,
    pub id: Id,
    pub time: u64,
    pub kind: Kind,
    pub lane: Id,
    /// The lane's earlier handoffs, oldest first.
    pub lineage: Vec<Link>,
    pub source: Source,
    pub repository: Identity,
    pub position: Position,
    pub tally: Tally,
    pub note: String,
    pub brief: String,
    /// Described by the agents' adapters; their files are the manifest's attachments.
    pub conversations: Vec<serde_json::Value>,
    pub manifest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Ownership moves.
    Handoff,
    /// `--keep`: ownership stays.
    Copy,
    /// Left on a relay in case the sender forgets to push.
    Standby,
}

/// One handoff in a lineage.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Link {
    pub id: Id,
    /// Its place in the lane's whole history, counting from 1.
    pub number: u64,
    pub sender: Id,
    /// The branch's tip, and a detached HEAD.
    pub commits: Vec<Oid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub clone: Id,
    pub machine: String,
    pub user: String,
    /// The worktree; relative to the home folder if it lies under it.
    pub path: Bytes,
}

/// What tells one repository from another, in any clone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Normalised, and without credentials; `origin` comes first.
    pub remotes: Vec<String>,
    pub roots: Vec<Oid>,
    pub hash: HashKind,
}

/// Where a worktree stands. In a rebase or bisect it has both a branch and a detached HEAD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub branch: Option<String>,
    /// `None` for an unborn branch.
    pub tip: Option<Oid>,
    pub detached: Option<Oid>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Those that no remote has.
    pub commits: usize,
    pub staged: usize,
    pub modified: usize,
    pub untracked: usize,
    pub unmerged: usize,
    pub stashes: usize,
    /// Such as "rebase".
    pub operation: Option<String>,
}

impl Position {
    /// What HEAD points to.
    pub fn commit(&self) -> Option<Oid> {
        self.detached.or(self.tip)
    }

    pub fn commits(&self) -> Vec<Oid> {
        self.tip.into_iter().chain(self.detached).collect()
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.branch {
            Some(branch) => ensure!(is_valid_branch(branch), "{branch:?} is no branch name"),
            None => ensure!(self.tip.is_none() && self.detached.is_some(), "it has neither a branch nor a commit"),
        }
        Ok(())
    }
}

/// A lane's name in messages.
pub fn lane_name(branch: Option<&str>) -> &str {
    branch.unwrap_or("the detached HEAD")
}

/// Refuses JSON whose `format` is not `known`, before its other fields can be misread.
pub fn check_format(json: &[u8], known: u32, what: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let found = serde_json::from_slice::<Versioned>(json).with_context(|| format!("{what} is malformed"))?.format;
    if found == known {
        return Ok(());
    }
    let title = format!("{what} has format {found}, and this git-handoff reads format {known}");
    let advice = "Another version wrote it. Install that version on the machine that has to read it first.";
    Err(Blocker::new("program-version", title, AGAIN).detail(advice).into())
}

impl Capsule {
    pub fn parse(json: &[u8]) -> Result<Self> {
        check_format(json, FORMAT, "the capsule")?;
        let capsule: Self = serde_json::from_slice(json).context("the capsule is malformed")?;
        ensure!(capsule.note.chars().count() <= NOTE_CHARACTERS, "the note is too long");
        ensure!(capsule.brief.chars().count() <= BRIEF_CHARACTERS, "the brief is too long");
        ensure!(!capsule.follows(capsule.id), "it is in its own lineage");
        capsule.position.check()?;
        Ok(capsule)
    }

    /// The same for the same work, whenever and however it is sent.
    pub fn fingerprint(&self) -> Digest {
        let Self { lineage, source, repository, position, note, brief, conversations, manifest, .. } = self;
        let work = (lineage, &source.machine, &source.user, &source.path, repository, position);
        Digest::of(&serde_json::to_vec(&(work, note, brief, conversations, manifest)).unwrap_or_default())
    }

    /// This handoff, as later ones will name it.
    pub fn link(&self) -> Link {
        Link {
            id: self.id,
            number: next_number(&self.lineage),
            sender: self.source.clone,
            commits: self.position.commits(),
        }
    }

    pub fn follows(&self, id: Id) -> bool {
        self.lineage.iter().any(|link| link.id == id)
    }

    pub fn lane_name(&self) -> &str {
        lane_name(self.position.branch.as_deref())
    }
}

pub fn next_number(lineage: &[Link]) -> u64 {
    lineage.last().map_or(1, |link| link.number.saturating_add(1))
}
