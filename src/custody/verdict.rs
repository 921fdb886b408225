//! The one write that decides a handoff. Whoever is the deciding place keeps these.

use serde::{Deserialize, Serialize};

use crate::base::id::Id;

/// A sender has one open handoff for each lane, so older verdicts matter only to messages that are very late.
const KEPT_FOR_EACH_SENDER: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The claimant has won only if this is its own nonce.
    Accepted {
        nonce: Id,
    },
    Refused,
}

/// Which handoff a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub id: Id,
    pub sender: Id,
    pub lane: Id,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Verdicts(Vec<(Subject, Verdict)>);

impl Verdicts {
    pub fn get(&self, id: Id) -> Option<Verdict> {
        self.0.iter().find(|(subject, _)| subject.id == id).map(|(_, verdict)| *verdict)
    }

    /// Records `wish` unless the handoff is decided already, and returns the verdict that stands.
    pub fn decide(&mut self, subject: Subject, wish: Verdict) -> Verdict {
        if let Some(verdict) = self.get(subject.id) {
            return verdict;
        }
        let is_sibling = |(other, _): &(Subject, Verdict)| (other.sender, other.lane) == (subject.sender, subject.lane);
        if self.0.iter().filter(|entry| is_sibling(entry)).count() >= KEPT_FOR_EACH_SENDER {
            self.0.iter().position(is_sibling).map(|oldest| self.0.remove(oldest));
        }
        self.0.push((subject, wish));
        wish
    }

    /// For a landing that was undone: the handoff is open again.
    pub fn forget(&mut self, id: Id) {
        self.0.retain(|(subject, _)| subject.id != id);
    }
}
