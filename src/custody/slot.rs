//! A lane's ref on a relay, as states and the moves between them. Each move is made by compare-and-swap. No I/O.

use serde::{Deserialize, Serialize};

use super::verdict::{Subject, Verdict, Verdicts};
use crate::{base::id::Id, sidecar::capsule::Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot {
    /// Grows with every move, so that a clone can tell a ref that was rolled back.
    pub sequence: u64,
    pub waiting: Option<(Subject, Kind)>,
    pub verdicts: Verdicts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Stands(Verdict),
    /// Swap this in, and the wish has come true.
    Swap(Slot),
    /// The ref neither offers the handoff nor knows its end: it was deleted or rolled back.
    Unknown,
}

impl Slot {
    /// `seen` is the highest sequence number that this clone has read on the ref.
    pub fn is_rolled_back(&self, seen: u64) -> bool {
        self.sequence < seen
    }

    /// The slot with `subject` waiting, or `None` where an open offer is in the way. A copy gives way to anything, and
    /// so does an offer that this clone knows to be over.
    pub fn offer(&self, subject: Subject, kind: Kind, seen: u64, is_over: impl Fn(Id) -> bool) -> Option<Self> {
        let mut verdicts = self.verdicts.clone();
        match self.waiting {
            Some((open, _)) if self.is_rolled_back(seen) || is_over(open.id) => {}
            Some((_, Kind::Handoff)) => return None,
            Some((copy, _)) => _ = verdicts.decide(copy, Verdict::Refused),
            None => {}
        }
        Some(Self { sequence: self.sequence.max(seen) + 1, waiting: Some((subject, kind)), verdicts })
    }

    /// A claim, or a withdrawal.
    pub fn decide(&self, id: Id, wish: Verdict, seen: u64) -> Decision {
        match (self.verdicts.get(id), self.waiting) {
            (Some(verdict), _) => Decision::Stands(verdict),
            (None, Some((open, _))) if open.id == id && !self.is_rolled_back(seen) => {
                Decision::Swap(self.closed(open, wish))
            }
            _ => Decision::Unknown,
        }
    }

    /// The next slot, with nothing waiting and `subject` decided.
    #[must_use]
    pub fn closed(&self, subject: Subject, verdict: Verdict) -> Self {
        let mut verdicts = self.verdicts.clone();
        verdicts.decide(subject, verdict);
        Self { sequence: self.sequence + 1, waiting: None, verdicts }
    }
}
