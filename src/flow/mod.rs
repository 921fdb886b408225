//! What each command does, written once for every route. Nothing here prints.

pub mod auto;
mod carrier;
pub mod checkout;
pub mod conversation;
mod depart;
pub mod doctor;
mod drift;
mod due;
pub mod fast_forward;
mod finished;
pub mod install;
mod lanes;
pub mod message;
pub mod pair;
pub mod park;
pub mod prompt;
pub mod pull;
pub mod push;
mod receive;
pub mod release;
pub mod report;
pub mod sandbox;
pub mod serve;
pub mod session;
mod standby;
pub mod status;
mod strict;
pub mod undo;
mod unpark;

pub use lanes::skipped_branches;
pub use receive::review::Review;
use serde::{Deserialize, Serialize};

use crate::{landing::plan::Resolution, sidecar::capsule::Kind};

/// What the user asked of a push or a pull. Whichever side sends reads some, and whichever lands reads the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub dry_run: bool,
    pub yes: bool,
    pub keep: bool,
    pub strict: bool,

    pub note: String,
    pub standby: bool,
    pub include: Vec<String>,
    pub stash: bool,
    /// Assume no history on the other side.
    pub full: bool,
    pub key: Option<String>,

    pub resolution: Resolution,
    pub worktree: bool,
    pub as_branch: Option<String>,
    pub clone: bool,
    pub review: bool,
    pub expect: Option<String>,

    pub agents: conversation::Wishes,
}

impl Options {
    fn kind(&self) -> Kind {
        match self {
            Self { standby: true, .. } => Kind::Standby,
            Self { keep: true, .. } => Kind::Copy,
            _ => Kind::Handoff,
        }
    }

    /// Whether the source gives the lane up.
    fn fences(&self) -> bool {
        self.kind() == Kind::Handoff && !self.dry_run
    }
}

/// The person at the terminal, if there is one.
pub trait Person {
    /// `None` where nobody is there to answer.
    fn confirm(&self, question: &str) -> Option<bool>;
    fn show(&self, review: &Review) -> anyhow::Result<()>;
}

/// The dialled side has nobody to ask.
struct Nobody;

impl Person for Nobody {
    fn confirm(&self, _: &str) -> Option<bool> {
        None
    }

    fn show(&self, _: &Review) -> anyhow::Result<()> {
        Ok(())
    }
}
