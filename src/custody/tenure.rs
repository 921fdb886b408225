//! The state machine of one lane in one clone, for every route. No I/O.

use serde::{Deserialize, Serialize};

use super::verdict::{Subject, Verdict, Verdicts};
use crate::{
    base::id::Id,
    sidecar::capsule::{Kind, Link},
};

/// Beyond these, a lineage keeps only each clone's last send, which is all that a fence or a base can name.
const RECENT_LINKS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tenure {
    pub custody: Custody,
    pub arrival: Option<Arrival>,
    pub lineage: Vec<Link>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Custody {
    #[default]
    Here,
    /// Fenced, with nothing offered yet.
    Preparing,
    /// Somebody may have taken it.
    Offered {
        link: Link,
        decider: Decider,
    },
    Away {
        id: Id,
        decider: Decider,
    },
}

/// Where the deciding write is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decider {
    /// That clone, and no other at its address. Where it dialled us, the write was ours, and gave it the lane.
    Clone(Id),
    Relay,
    /// A file: nothing can arbitrate.
    Nobody,
}

/// A handoff on its way in. The lane is fenced until it has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arrival {
    /// Stored here and claimed, or about to be; the claim may have won.
    Claiming { id: Id, nonce: Id },
    /// Ours. It rolls forward from its journal.
    Landing { id: Id },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A fenced lane sends nothing new, and takes back only its own descendants.
    Fenced,
    Arriving,
    AlreadyLanded,
    NotADescendant,
    CopyOntoFence,
}

impl Tenure {
    pub fn is_fenced(&self) -> bool {
        self.custody != Custody::Here || self.arrival.is_some()
    }

    /// The handoff because of which the lane is fenced.
    pub fn fencing_id(&self) -> Option<Id> {
        match &self.custody {
            Custody::Offered { link: Link { id, .. }, .. } | Custody::Away { id, .. } => Some(*id),
            Custody::Here | Custody::Preparing => None,
        }
    }

    pub fn decider(&self) -> Option<Decider> {
        match self.custody {
            Custody::Offered { decider, .. } | Custody::Away { decider, .. } => Some(decider),
            Custody::Here | Custody::Preparing => None,
        }
    }

    pub fn has_seen(&self, id: Id) -> bool {
        self.lineage.iter().any(|link| link.id == id) || self.fencing_id() == Some(id)
    }

    pub fn prepare(&mut self) -> Result<(), Refusal> {
        match self.custody {
            _ if self.arrival.is_some() => Err(Refusal::Arriving),
            Custody::Offered { .. } | Custody::Away { .. } => Err(Refusal::Fenced),
            Custody::Here | Custody::Preparing => {
                self.custody = Custody::Preparing;
                Ok(())
            }
        }
    }

    /// Lifts a fence under which nothing was offered.
    pub fn cancel(&mut self) {
        if self.custody == Custody::Preparing {
            self.custody = Custody::Here;
        }
    }

    /// Must be durable before anybody can accept the handoff.
    pub fn offer(&mut self, link: Link, decider: Decider) -> Result<(), Refusal> {
        self.prepare()?;
        self.custody = Custody::Offered { link, decider };
        Ok(())
    }

    /// For an offer that was addressed to one clone and reached only another, which cannot decide it.
    pub fn readdress(&mut self) {
        if matches!(self.custody, Custody::Offered { .. }) {
            self.custody = Custody::Preparing;
        }
    }

    /// Takes in a verdict, and says whether it settled the open offer. One about another handoff, or from anywhere but
    /// the deciding place, changes nothing.
    pub fn settle(&mut self, id: Id, from: Decider, verdict: Verdict) -> bool {
        let Custody::Offered { link, decider } = self.custody.clone() else { return false };
        if link.id != id || decider != from {
            return false;
        }
        self.custody = match verdict {
            Verdict::Refused => Custody::Here,
            Verdict::Accepted { .. } => {
                self.extend(link);
                Custody::Away { id, decider }
            }
        };
        true
    }

    /// The dialled source's deciding write, on a claim by the clone `claimant`. `on_offer` is what this very connection
    /// has sent. A handoff that is the claimant's already may be claimed again, after an undo or a lost reply.
    pub fn answer_claim(
        &mut self,
        verdicts: &mut Verdicts,
        subject: Subject,
        claimant: Id,
        on_offer: Option<Link>,
    ) -> Verdict {
        let (won, decider) = (Verdict::Accepted { nonce: claimant }, Decider::Clone(claimant));
        match on_offer.filter(|link| link.id == subject.id && self.custody == Custody::Preparing) {
            Some(link) => {
                self.custody = Custody::Offered { link, decider };
                let verdict = verdicts.decide(subject, won);
                self.settle(subject.id, decider, verdict);
                verdict
            }
            None if self.fencing_id() == Some(subject.id) && self.decider() == Some(decider) => won,
            None => verdicts.decide(subject, Verdict::Refused),
        }
    }

    /// The holder has undone its landing and written a refusal, so nobody holds the lane.
    pub fn take_back(&mut self, id: Id, from: Decider) {
        if self.custody == (Custody::Away { id, decider: from }) {
            self.custody = Custody::Here;
        }
    }

    /// Adds a `--keep` copy, or a handoff whose outcome will never be known.
    pub fn extend(&mut self, link: Link) {
        self.lineage.push(link);
        let old = self.lineage.len().saturating_sub(RECENT_LINKS);
        let all = std::mem::take(&mut self.lineage);
        let is_last_of_sender = |at: usize| all[at + 1..].iter().all(|later| later.sender != all[at].sender);
        self.lineage =
            (0..all.len()).filter(|at| *at >= old || is_last_of_sender(*at)).map(|at| all[at].clone()).collect();
    }

    /// Whether the handoff `id`, which follows `lineage`, may land on this lane.
    pub fn admit(&self, id: Id, kind: Kind, lineage: &[Link]) -> Result<(), Refusal> {
        match self.arrival {
            _ if self.has_seen(id) => return Err(Refusal::AlreadyLanded),
            Some(Arrival::Claiming { id: claimed, .. }) if claimed == id => {}
            Some(_) => return Err(Refusal::Arriving),
            None => {}
        }
        match self.fencing_id() {
            Some(_) if kind == Kind::Copy => Err(Refusal::CopyOntoFence),
            Some(fencing) if lineage.iter().all(|link| link.id != fencing) => Err(Refusal::NotADescendant),
            _ => Ok(()),
        }
    }

    /// Must be durable before the claim is made. A claim that is made again keeps its nonce, which is returned.
    pub fn claim(&mut self, id: Id, fresh: Id) -> Id {
        let nonce = match self.arrival {
            Some(Arrival::Claiming { id: claimed, nonce }) if claimed == id => nonce,
            _ => fresh,
        };
        self.arrival = Some(Arrival::Claiming { id, nonce });
        nonce
    }

    /// Takes in the verdict on a claim, and says whether it won.
    pub fn hear_claim(&mut self, id: Id, verdict: Verdict) -> bool {
        let Some(Arrival::Claiming { id: claimed, nonce }) = self.arrival.filter(|arrival| arrival.id() == id) else {
            return false;
        };
        let won = verdict == Verdict::Accepted { nonce };
        self.arrival = won.then_some(Arrival::Landing { id: claimed });
        won
    }

    pub fn begin_landing(&mut self, id: Id) {
        self.arrival = Some(Arrival::Landing { id });
    }

    /// The state of a lane on which `link`, following `lineage`, has landed.
    pub fn landed(lineage: Vec<Link>, link: Link) -> Self {
        let mut tenure = Self { lineage, ..Self::default() };
        tenure.extend(link);
        tenure
    }

    /// A person's decision to carry on here, whoever else may hold the lane.
    pub fn release(&mut self) {
        if let Custody::Offered { link, .. } = std::mem::take(&mut self.custody) {
            self.extend(link);
        }
        self.arrival = None;
    }
}

impl Arrival {
    pub fn id(self) -> Id {
        match self {
            Self::Claiming { id, .. } | Self::Landing { id } => id,
        }
    }
}
