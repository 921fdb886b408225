//! How a command ended, when it ended well.

use serde::{Deserialize, Serialize};

use crate::{
    base::{bytes::Bytes, digest::Digest, id::Id},
    landing::apply::Surprise,
    sidecar::{
        Handoff,
        capsule::{Kind, Tally},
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
}

impl Summary {
    pub fn of_capsule(capsule: &crate::sidecar::capsule::Capsule) -> Self {
        Self {
            id: capsule.id,
            fingerprint: capsule.fingerprint(),
            kind: capsule.kind,
            time: capsule.time,
            sender: format!("{} on {}", capsule.source.user, capsule.source.machine),
            note: capsule.note.clone(),
            tally: capsule.tally.clone(),
            left_behind: Vec::new(),
        }
    }
}

impl Report {
    pub fn of(handoff: &Handoff) -> Self {
        let summary =
            Summary { left_behind: handoff.manifest.left_behind.clone(), ..Summary::of_capsule(&handoff.capsule) };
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
