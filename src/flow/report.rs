//! How a command ended, when it ended well.

use serde::{Deserialize, Serialize};

use super::conversation::cargo;
use crate::{
    agent::{Conversation, Run},
    base::{bytes::Bytes, digest::Digest, id::Id},
    landing::apply::Surprise,
    sidecar::{
        Handoff,
        capsule::{Capsule, Kind, Tally},
        manifest::LeftBehind,
    },
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// There was nothing to do.
    pub unchanged: bool,
    pub branch: Option<String>,
    pub handoff: Option<Summary>,
    /// Where it landed.
    pub path: Option<Bytes>,
    /// The other side, as the user can name it.
    pub peer: Option<String>,
    /// It rests on a relay or in a file until somebody pulls it.
    pub waiting: bool,
    /// Edited at the destination and unchanged by the other side.
    pub kept: Vec<Bytes>,
    /// Merged, with conflict markers.
    pub marked: Vec<Bytes>,
    pub surprises: Vec<Surprise>,
    /// Edited at the source since the handoff was captured.
    pub edited_since: Vec<Bytes>,
    /// Sentences for the user.
    pub notices: Vec<String>,
    /// It has landed, and what the agents added may not be installed yet.
    pub is_unfinished: bool,
    /// It is left to a process that waits for the calling agent's turn to end.
    pub is_deferred: bool,
    /// The turn that `--run` started.
    pub run: Option<Run>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub id: Id,
    pub fingerprint: Digest,
    pub kind: Kind,
    pub time: u64,
    pub sender: String,
    pub note: String,
    pub tally: Tally,
    pub left_behind: Vec<LeftBehind>,
    pub conversations: Vec<Conversation>,
    /// How many files `--with` and `--with-skills` added.
    pub with_files: usize,
    pub skill_files: usize,
}

impl Summary {
    pub fn of_capsule(capsule: &Capsule) -> Self {
        Self {
            id: capsule.id,
            fingerprint: capsule.fingerprint(),
            kind: capsule.kind,
            time: capsule.time,
            sender: format!("{} on {}", capsule.source.user, capsule.source.machine),
            note: capsule.note.clone(),
            tally: capsule.tally.clone(),
            left_behind: Vec::new(),
            conversations: cargo::conversations(capsule).unwrap_or_default(),
            with_files: 0,
            skill_files: 0,
        }
    }

    pub fn has_attachments(&self) -> bool {
        self.conversations.len() + self.with_files + self.skill_files > 0
    }
}

impl Report {
    pub fn of(handoff: &Handoff) -> Self {
        let summary = Summary {
            left_behind: handoff.manifest.left_behind.clone(),
            with_files: cargo::attachments(handoff, cargo::EXTRAS).count(),
            skill_files: cargo::attachments(handoff, cargo::SKILLS).count(),
            ..Summary::of_capsule(&handoff.capsule)
        };
        Self { branch: handoff.capsule.position.branch.clone(), handoff: Some(summary), ..Self::default() }
    }

    pub fn done(branch: Option<String>, notice: impl Into<String>) -> Self {
        Self { branch, notices: vec![notice.into()], ..Self::default() }
    }

    pub fn unchanged(branch: Option<String>, notice: impl Into<String>) -> Self {
        Self { unchanged: true, ..Self::done(branch, notice) }
    }
}

/// One line of `--all`: the lane's branch, and how it went.
pub type LaneOutcome = (Option<String>, anyhow::Result<Report>);
