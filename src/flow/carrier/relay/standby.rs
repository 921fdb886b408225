//! Standby copies: left on a relay without a fence, which goes up when the source sees that one was taken.

use anyhow::Result;

use super::{RelayCarrier, stored_key};
use crate::{
    base::{clock, id::Id},
    custody::{
        lane::{Lane, Standby, SubmoduleSite},
        log,
        slot::Slot,
        store::Store,
        tenure::Decider,
        verdict::Verdict,
    },
    flow::depart::{Outgoing, settle},
    sidecar::store,
};

impl RelayCarrier<'_> {
    /// Whether the copy on the relay is of this very work.
    pub(super) fn is_standby_current(&self, lane: &Lane, outgoing: &Outgoing, slot: &Slot) -> bool {
        lane.standby.as_ref().is_some_and(|standby| {
            standby.fingerprint == Some(outgoing.handoff.capsule.fingerprint())
                && slot.waiting.map(|(open, _)| open.id) == standby.links.last().map(|link| link.id)
        })
    }

    /// Comes before the copy is uploaded, since it may be taken without our hearing that it arrived.
    pub(super) fn record_standby(&self, store: &mut Store<'_>, outgoing: &Outgoing, reference: &str) {
        let (capsule, worktree) = (&outgoing.handoff.capsule, outgoing.repos[0].worktree_name());
        let lane = store.lane(capsule.lane);
        let mut links = lane.standby.take().map(|standby| standby.links).unwrap_or_default();
        // The one that was last known to be there, and the latest attempts.
        links.drain(links.len().min(1)..links.len().saturating_sub(3).max(links.len().min(1)));
        links.push(capsule.link());
        if lane.worktree != worktree {
            (lane.worktree, lane.base) = (worktree, None);
        }
        lane.standby =
            Some(Standby { peer: self.destination.peer(), reference: reference.into(), links, fingerprint: None });
    }

    /// Fences the lane if our copy of its ref says that a standby copy was taken, and says whether it did.
    pub(super) fn notice_standby_taken(&self, store: &mut Store<'_>, lane: Id) -> Result<bool> {
        let Some(record) = store.state.lanes.get(&lane).cloned().filter(|lane| lane.tenure.fencing_id().is_none())
        else {
            return Ok(false);
        };
        let Some(standby) = record.standby.clone().filter(|standby| self.destination.is(Some(&standby.peer))) else {
            return Ok(false);
        };
        let Some(entry) = self.entry(store, &standby.reference, &stored_key(&record)?)? else { return Ok(false) };
        let verdicts = standby.links.iter().filter_map(|link| Some((link, entry.record.slot.verdicts.get(link.id)?)));
        let Some((link, verdict)) = verdicts.into_iter().find(|(_, verdict)| *verdict != Verdict::Refused) else {
            return Ok(false);
        };
        let sent = store::load(self.repo, link.id)?;
        let record = store.lane(lane);
        if record.tenure.offer(link.clone(), Decider::Relay).is_err() {
            return Ok(false);
        }
        (record.standby, record.peer, record.time, record.parked) = (None, Some(standby.peer), clock::now(), false);
        if let Some(sent) = sent {
            record.pinned = sent.capsule.position.detached;
            let sites = sent.manifest.snapshots[1..]
                .iter()
                .map(|part| SubmoduleSite { path: part.path(), position: part.position.clone() });
            record.submodules = sites.collect();
        }
        log::record(self.repo, record, Some(link.id), "standby copy taken", "");
        settle(store, lane, link.id, Decider::Relay, verdict).map(|()| true)
    }
}
