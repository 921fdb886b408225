//! All that a clone remembers of a lane.

use serde::{Deserialize, Serialize};

use super::{
    tenure::{Arrival, Custody, Decider, Tenure},
    verdict::Verdict,
};
use crate::{
    base::{bytes::Bytes, id::Id, text::shell_word},
    git::Oid,
    sidecar::{
        capsule::{Link, Position, lane_name},
        manifest::Snapshot,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    /// `None` for a detached HEAD, whose lane is its worktree.
    pub branch: Option<String>,
    /// Git's name for the worktree that last sent or landed it.
    pub worktree: Bytes,
    #[serde(flatten)]
    pub tenure: Tenure,
    /// The last handoff that this worktree sent or landed.
    pub base: Option<Id>,
    pub parked: bool,
    /// The detached HEAD that the fence holds still, as in a rebase.
    pub pinned: Option<Oid>,
    pub submodules: Vec<SubmoduleSite>,
    /// The other end of the last handoff, and its time.
    pub peer: Option<Peer>,
    pub time: u64,
    /// The key that seals it, where that is not the default one.
    pub key: Option<String>,
    pub relay: Option<RelayOffer>,
    pub claim: Option<Claim>,
    pub standby: Option<Standby>,
    /// Stashes that came with it, and are not to come again.
    pub stashes: Vec<Oid>,
}

/// A submodule that the lane's fence covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubmoduleSite {
    /// From the top of the lane.
    pub path: Bytes,
    pub position: Position,
}

impl SubmoduleSite {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self { path: snapshot.path(), position: snapshot.position.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// What the user typed, less any password; or what the other side calls itself.
    pub name: String,
    /// What the name stood for. `None` where the other side dialled us: no address is ever taken from a handoff.
    pub address: Option<String>,
}

/// Where the handoff that is being claimed lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub peer: Peer,
    /// On a relay.
    pub reference: Option<String>,
}

/// Where an offer stands on a relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelayOffer {
    pub reference: String,
    /// The ref's value before the offer.
    pub over: Option<Oid>,
    /// The offer was seen on the ref.
    pub confirmed: bool,
}

/// The standby copies of this lane that may be on a relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standby {
    pub peer: Peer,
    pub reference: String,
    /// The newest last. An earlier one stays until its replacement is known to have arrived.
    pub links: Vec<Link>,
}

impl Lane {
    /// Takes in a verdict, and says whether it settled the open offer.
    pub fn settle(&mut self, id: Id, from: Decider, verdict: Verdict) -> bool {
        let is_settled = self.tenure.settle(id, from, verdict);
        if is_settled {
            let is_accepted = verdict != Verdict::Refused;
            self.base = Some(id).filter(|_| is_accepted || self.parked).or(self.base);
            self.submodules.retain(|_| is_accepted);
            self.relay = None;
        }
        is_settled
    }

    pub fn name(&self) -> &str {
        lane_name(self.branch.as_deref())
    }

    pub fn other_end(&self) -> Option<&Peer> {
        self.claim.as_ref().map(|claim| &claim.peer).or(self.peer.as_ref())
    }

    pub fn peer_name(&self) -> &str {
        self.other_end().map_or("another machine", |peer| &peer.name)
    }

    /// The snapshot that the worktree should still equal.
    pub fn last_snapshot(&self) -> Option<Id> {
        self.tenure.fencing_id().or(self.base)
    }

    /// Whether it was taken back while parked, so that its base has work that no worktree has.
    pub fn has_only_parked_work(&self) -> bool {
        self.parked && !self.tenure.is_fenced()
    }

    /// The handoffs whose sidecars it needs.
    pub fn snapshots(&self) -> impl Iterator<Item = Id> + '_ {
        let standby = self.standby.iter().flat_map(|standby| &standby.links).map(|link| link.id);
        self.base.into_iter().chain(self.tenure.fencing_id()).chain(self.tenure.arrival.map(Arrival::id)).chain(standby)
    }

    /// The word for it in `status`.
    pub fn state(&self) -> &'static str {
        match self.tenure.custody {
            _ if self.tenure.arrival.is_some() => "arriving",
            Custody::Here => "here",
            Custody::Preparing => "preparing",
            Custody::Offered { .. } => "offered",
            Custody::Away { .. } => "away",
        }
    }

    /// The command that makes a fenced lane this clone's again.
    pub fn way_back(&self) -> String {
        self.other_end()
            .map_or("git handoff abort".into(), |peer| format!("git handoff pull {}", shell_word(&peer.name)))
    }
}
