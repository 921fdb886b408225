//! A handoff as one stream of bytes, the same on every route.
//!
//! The head is three records: capsule, manifest and [`Needs`]. The body has, for each snapshot,
//! a pack of its history and then each of its pieces of content, in one of three encodings.

mod read;
mod write;

pub use read::{Head, read_body};
use serde::{Deserialize, Serialize};
pub use write::{Assumed, Payload};

use crate::{base::id::Id, git::Oid};

/// What the receiver must have already for the body to be of use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Needs {
    /// One for each snapshot.
    pub parts: Vec<PartNeeds>,
    /// An earlier handoff, whose content is not sent again.
    pub basis: Option<Id>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartNeeds {
    pub commits: Vec<Oid>,
    /// Commits in the pack whose parents the sender lacks.
    pub shallow: Vec<Oid>,
    pub history_bytes: u64,
}

const HELD: u8 = 0;
const WHOLE: u8 = 1;
/// Followed by the base's locator, as a record.
const DELTA: u8 = 2;
