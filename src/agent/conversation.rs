//! The values that describe a conversation, here and on its way.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::brief::summary::one_line;
use crate::{
    base::{bytes::Bytes, durable},
    sidecar::manifest::LeftBehind,
};

/// What a capsule says of one conversation. It holds no time, so the same conversation describes itself the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    pub agent: String,
    pub id: String,
    /// Redacted, and one line. One from a handoff still needs `text::printable`.
    pub title: String,
    /// Whether the title was given, and is not just the start of the first prompt.
    pub named: bool,
    /// Where the agent was launched, relative to the worktree.
    pub folder: Bytes,
}

impl Conversation {
    /// `Claude conversation "Flaky retry"`.
    pub fn describe(&self) -> String {
        let title = one_line(&self.title, 60);
        let title = if title.is_empty() || title == self.agent { String::new() } else { format!(" \"{title}\"") };
        format!("{} conversation{title}", super::label(&self.agent))
    }
}

/// A file that travels: its portable relative name, and where its bytes are on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: Bytes,
    pub path: PathBuf,
    /// Heeded for skills and for files from outside.
    pub is_executable: bool,
}

impl File {
    pub fn new(name: impl AsRef<[u8]>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.as_ref().into(), path: path.into(), is_executable: false }
    }
}

/// A conversation of this lane, on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub agent: String,
    pub id: String,
    /// When it was last used, in seconds since 1970.
    pub used: u64,
    /// Where the agent was launched.
    pub(super) folder: PathBuf,
    /// Its main transcript, or the database that holds it.
    pub(super) path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    /// Idle in a window, which will not show turns that are added elsewhere.
    Open,
    MidTurn,
    Subagent,
    Approval,
}

impl Activity {
    pub fn is_busy(self) -> bool {
        !matches!(self, Self::Idle | Self::Open)
    }
}

/// How an incoming conversation stands to this machine's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The agent is not installed here. Keep the files, and install them on `resume`.
    AgentMissing,
    New,
    Same,
    /// Every local turn is in the incoming one.
    Extends,
    /// The local copy has turns that the incoming one lacks.
    Conflict,
}

/// Safe as a file name and as a program's argument.
pub fn is_id(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub fn is_uuid(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

/// The files that are to travel, a conversation's main transcript first, and what cannot.
#[derive(Default)]
pub struct Contents {
    pub files: Vec<File>,
    /// Not yet redacted.
    pub left_behind: Vec<LeftBehind>,
}

impl Contents {
    pub(crate) fn leave(&mut self, what: impl Display, reason: &str) {
        self.left_behind.push(LeftBehind { path: what.to_string().as_str().into(), reason: reason.into() });
    }

    pub fn of(name: &str, transcript: &Path) -> Self {
        Self { files: vec![File::new(name, transcript)], left_behind: Vec::new() }
    }

    /// Adds the file at `path` as `name`, or all the files of that folder under `name`. Symlinks are not followed.
    pub fn add(&mut self, name: &Bytes, path: &Path) -> Result<()> {
        match durable::if_present(path.symlink_metadata()).with_context(|| format!("cannot read {}", path.display()))? {
            Some(found) if found.is_dir() => {
                for child in durable::list(path)? {
                    let child_name = Bytes::from(child.as_path());
                    if !child_name.file_name().starts_with(durable::TEMPORARY.as_bytes()) {
                        self.add(&name.join(child_name.file_name()), &child)?;
                    }
                }
            }
            Some(found) if found.is_file() => self.files.push(File::new(name, path)),
            Some(_) => self.leave(Bytes::from(path), "not a plain file"),
            None => {}
        }
        Ok(())
    }
}
