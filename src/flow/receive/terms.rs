//! What this clone's records are to be once a handoff has landed.

use std::collections::{BTreeMap, BTreeSet};

use super::Reception;
use crate::{
    base::clock,
    custody::{
        lane::{Lane, Peer},
        store::{Store, lane_key},
        tenure::{Decider, Tenure},
    },
    flow::{Options, park},
    landing::{
        apply::Terms,
        journal::{Moves, Purpose},
    },
    sidecar::{capsule::Kind, key, store::sidecar_ref},
};

impl Reception {
    /// A copy of a handoff that is still somebody else's to take.
    pub(super) fn is_borrowed(&self, options: &Options) -> bool {
        options.keep && self.handoff.capsule.kind != Kind::Copy
    }

    /// The lane's key moves to the branch that it lands on.
    pub(super) fn tie_to_branch(&self, store: &Store<'_>, moves: &mut Moves) {
        let repo = &self.top().repo;
        for former in self
            .records
            .iter()
            .filter_map(|id| store.state.lanes[id].branch.as_ref())
            .filter(|former| Some(*former) != self.branch.as_ref())
        {
            moves.set_config(repo, lane_key(former), None);
        }
        if let Some(branch) = &self.branch {
            moves.set_config(repo, lane_key(branch), Some(self.handoff.capsule.lane.to_string()));
        }
    }

    /// The lane's own record, afterwards.
    fn landed(&self, store: &Store<'_>, peer: Peer, options: &Options) -> Lane {
        let (capsule, before) = (&self.handoff.capsule, self.record(store).cloned().unwrap_or_default());
        let arrived = self.handoff.manifest.snapshots.iter().flat_map(|snapshot| &snapshot.stashes);
        let stashes: BTreeSet<_> = before.stashes.iter().copied().chain(arrived.map(|stash| stash.id)).collect();
        // A borrowed copy must not pass for the real one's descendant, which could lift its sender's fence.
        let tenure = match self.is_borrowed(options) {
            true => Tenure { lineage: capsule.lineage.clone(), ..Tenure::default() },
            false => Tenure::landed(capsule.lineage.clone(), capsule.link()),
        };
        // The way that we know to the other side is still good when it is the other side that dials.
        let knows_the_way =
            peer.address.is_none() && before.tenure.decider() == Some(Decider::Clone(capsule.source.clone));
        // The answer goes under the key that the handoff came under. A standby copy's says nothing of the lane's.
        let key = self.key.clone().filter(|_| capsule.kind != Kind::Standby).or(before.key);
        Lane {
            branch: self.branch.clone(),
            worktree: self.top().repo.worktree_name(),
            tenure,
            base: Some(capsule.id),
            peer: before.peer.filter(|_| knows_the_way).or(Some(peer)),
            time: clock::now(),
            key: key.filter(|name| name != key::DEFAULT),
            standby: before.standby,
            stashes: stashes.into_iter().collect(),
            ..Lane::default()
        }
    }

    pub(super) fn terms(&self, store: &Store<'_>, peer: Peer, options: &Options) -> Terms {
        let (capsule, landed) = (&self.handoff.capsule, self.landed(store, peer, options));
        let mut lanes = BTreeMap::new();
        if let Some((id, _)) = &self.parked {
            lanes.insert(*id, Some(park::parked(&store.state.lanes[id])));
        }
        // A worktree has one detached lane at a time.
        let detached =
            store.state.lanes.iter().filter(|(_, lane)| {
                lane.branch.is_none() && lane.worktree == landed.worktree && !lane.tenure.is_fenced()
            });
        lanes.extend(self.records.iter().chain(detached.map(|(id, _)| id)).map(|id| (*id, None)));
        lanes.insert(capsule.lane, Some(landed));
        let pin = |sidecar: &Option<_>| Vec::from_iter(sidecar.map(|sidecar| (sidecar_ref(capsule.id), Some(sidecar))));
        Terms {
            purpose: Purpose::Land { handoff: capsule.id, note: capsule.note.clone() },
            lane: self.records.last().copied().unwrap_or(capsule.lane),
            lanes: lanes.into_iter().collect(),
            pins: self
                .sites
                .iter()
                .zip(&self.sidecars)
                .filter(|(site, _)| site.is_some())
                .map(|(_, sidecar)| pin(sidecar))
                .collect(),
        }
    }
}
