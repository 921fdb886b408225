//! What becomes of standby copies: the source fences a lane whose copy was taken, and withdraws those that are stale.

use anyhow::Result;

use super::RelayCarrier;
use crate::{
    base::{clock, id::Id},
    custody::{
        lane::{Lane, Peer, SubmoduleSite},
        log,
        store::Store,
        tenure::Decider,
        verdict::Verdict,
    },
    flow::{depart::settle, pair::key_of_reference},
    route::{Destination, Route},
    sidecar::{capsule::Link, key::Key, store},
};

/// Says of a lane whether its copy is to go.
pub type IsStale<'a> = &'a dyn Fn(Id, &Lane) -> bool;

/// How the references of one clone's copies begin.
pub(super) fn copies_of(key: &Key, clone: Id) -> String {
    format!("{}/{:.12}", key.tag("key"), key.tag(&format!("standby {clone}")))
}

/// Runs `work` at each relay that has copies of this clone's, and so nowhere if there are none.
fn at_each_relay(
    store: &mut Store<'_>,
    mut work: impl FnMut(&RelayCarrier<'_>, &mut Store<'_>) -> Result<()>,
) -> Result<()> {
    let mut peers: Vec<Peer> =
        store.state.lanes.values().filter_map(|lane| Some(lane.standby.as_ref()?.peer.clone())).collect();
    peers.sort_by_key(|peer| peer.address.clone());
    peers.dedup_by_key(|peer| peer.address.clone());
    let (repo, mut outcome) = (store.repo, Ok(()));
    for peer in peers {
        let destination = Destination::resolve(&repo.config, &repo.root, &peer.name, &store.state.relays)?;
        match &destination.route {
            Route::Relay(address) if destination.is(Some(&peer)) => {
                outcome = outcome.and(work(&RelayCarrier::new(repo, &destination, address), store));
            }
            // The name stands for another place now, so there is no way left to ask.
            _ => {
                store.state.lanes.values_mut().for_each(|lane| _ = lane.standby.take_if(|copy| copy.peer == peer));
                store.save()?;
            }
        }
    }
    outcome
}

/// Fences each lane whose copy was taken.
pub fn check_copies(store: &mut Store<'_>) -> Result<()> {
    at_each_relay(store, |relay, store| relay.check_copies(store).map(drop))
}

/// Comes after [`check_copies`].
pub fn withdraw_copies(store: &mut Store<'_>, is_stale: IsStale<'_>) -> Result<()> {
    at_each_relay(store, |relay, store| relay.withdraw_copies(store, is_stale))
}

impl RelayCarrier<'_> {
    /// Reads this clone's copies and nothing else. Returns the lanes that it had to fence.
    pub(super) fn check_copies(&self, store: &mut Store<'_>) -> Result<Vec<Id>> {
        let mut starts: Vec<String> = Key::all()?.iter().map(|key| copies_of(key, store.state.clone)).collect();
        starts.sort();
        starts.dedup();
        if !starts.is_empty() {
            self.fetch_refs(&starts, &[])?;
        }
        let mut taken = Vec::new();
        for lane in store.state.lanes.clone().into_keys() {
            taken.extend(self.notice_standby_taken(store, lane)?.then_some(lane));
        }
        Ok(taken)
    }

    /// The lane's copy that somebody took, by our copy of its ref, unless that work has come back since.
    fn taken_copy(&self, store: &mut Store<'_>, lane: &Lane) -> Result<Option<(Link, Verdict)>> {
        let Some(standby) = lane.standby.as_ref().filter(|standby| self.destination.is(Some(&standby.peer))) else {
            return Ok(None);
        };
        let Some(key) = key_of_reference(&standby.reference)? else { return Ok(None) };
        let Some(entry) = self.entry(store, &standby.reference, &key)? else { return Ok(None) };
        let unheard = standby.links.iter().filter(|link| !lane.tenure.has_seen(link.id));
        let mut verdicts = unheard.filter_map(|link| Some((link.clone(), entry.record.slot.verdicts.get(link.id)?)));
        Ok(verdicts.find(|(_, verdict)| *verdict != Verdict::Refused))
    }

    /// Fences the lane if a standby copy of it was taken, and says whether it did.
    pub(super) fn notice_standby_taken(&self, store: &mut Store<'_>, lane: Id) -> Result<bool> {
        let record = store.state.lanes[&lane].clone();
        let Some((link, verdict)) = self.taken_copy(store, &record)? else { return Ok(false) };
        let sent = store::load(self.repo, link.id)?;
        let record = store.lane(lane);
        if record.tenure.offer(link.clone(), Decider::Relay).is_err() {
            return Ok(false);
        }
        (record.standby, record.peer) = (None, Some(self.destination.peer()));
        (record.time, record.parked) = (clock::now(), false);
        if let Some(sent) = sent {
            record.pinned = sent.capsule.position.detached;
            let sites = sent.manifest.snapshots[1..].iter().map(SubmoduleSite::of);
            record.submodules = sites.collect();
        }
        log::record(self.repo, record, Some(link.id), "standby copy taken", "");
        settle(store, lane, link.id, Decider::Relay, verdict).map(|()| true)
    }

    /// Deletes the stale copies, and those that no lane accounts for, as when a branch was deleted. The ref of one
    /// that was taken stays, since it is the taker's proof.
    pub(super) fn withdraw_copies(&self, store: &mut Store<'_>, is_stale: IsStale<'_>) -> Result<()> {
        let is_here = |lane: &Lane| lane.standby.as_ref().is_some_and(|copy| self.destination.is(Some(&copy.peer)));
        let lanes = store.state.lanes.clone().into_iter().filter(|(_, lane)| is_here(lane));
        let (stale, live): (Vec<_>, Vec<_>) = lanes.partition(|(id, lane)| is_stale(*id, lane));
        let live: Vec<String> = live.into_iter().filter_map(|(_, lane)| Some(lane.standby?.reference)).collect();
        let keys = Key::all()?;
        for reference in self.relay()?.fetched()?.into_keys().filter(|reference| !live.contains(reference)) {
            let Some(key) = keys.iter().find(|key| reference.starts_with(&copies_of(key, store.state.clone))) else {
                continue;
            };
            if let Some(entry) = self.entry(store, &reference, key)?.filter(|entry| entry.record.capsule.is_some()) {
                // It may have been taken this very moment.
                self.move_copy(&reference, key, Some(entry.commit), None)
                    .or_else(|error| self.check_copies(store).and(Err(error)))?;
            }
        }
        for (id, lane) in stale {
            if self.taken_copy(store, &lane)?.is_none() {
                store.lane(id).standby = None;
            }
        }
        store.save()
    }
}
