//! Leaves standby copies on a relay. Each clone's copy of a lane has a ref of its own, so that it takes the place of
//! no handoff and of no other clone's copy.

use anyhow::{Result, anyhow};

use super::{RelayCarrier, watch::copies_of};
use crate::{
    base::{id::Id, interrupt},
    custody::{
        lane::{Lane, Standby},
        store::Store,
    },
    flow::{
        Options,
        depart::{Departure, Outgoing, subject},
        drift::is_as_sent,
        due::has_something_to_send,
        lanes::Place,
        pair::{how_to_pair, key_name},
        report::{LaneOutcome, Report},
    },
    git::{Oid, transport::Pushed},
    sidecar::{
        capsule::{Kind, lane_name},
        key::Key,
        limits::Limits,
        store::{self, sidecar_ref},
    },
};

/// An upload that seemed to fail may yet arrive, so the last few are remembered.
const DOUBTFUL_UPLOADS: usize = 2;

impl RelayCarrier<'_> {
    /// Brings the copy of each place up to date. Lanes with nothing to keep and nothing to tell are left out.
    pub(super) fn refresh_copies(
        &mut self,
        store: &mut Store<'_>,
        places: &[Place],
        options: &Options,
    ) -> Result<Vec<LaneOutcome>> {
        let name = key_name(None, options);
        let is_new = Key::load(name)?.is_none();
        let key = if is_new && options.dry_run { Key::generate(name) } else { Key::load_or_make(name)? };
        let taken = self.check_copies(store)?;
        let mut pairing = (is_new && !options.dry_run).then(|| how_to_pair(&key));
        let (mut outcomes, mut idle) = (Vec::new(), Vec::new());
        for place in places {
            interrupt::check()?;
            let (id, branch) = (place.lane(&store.state), place.position.branch.clone());
            let lane = id.map(|id| store.state.lanes[&id].clone()).unwrap_or_default();
            let (name, relay) = (lane_name(branch.as_deref()), &self.destination.name);
            let said = |notice| Ok(Report::done(branch.clone(), notice));
            let outcome = if id.is_some_and(|id| taken.contains(&id)) {
                said(format!("Its standby copy was taken, so {name} is fenced. Bring it back: {}", lane.way_back()))
            } else if lane.tenure.is_fenced() {
                continue;
            } else {
                match has_something_to_send(place, &store.state, options) {
                    Ok(true) => self.refresh(store, place, &lane, &key, options),
                    Ok(false) if lane.standby.is_none() => continue,
                    Ok(false) => {
                        idle.extend(id);
                        said(format!("{name} has nothing to send now, so it needs no copy on {relay}."))
                    }
                    Err(error) => Err(error),
                }
            };
            let with_pairing = |mut report: Report| {
                report.notices.extend(pairing.take());
                report
            };
            outcomes.push((branch, outcome.map(with_pairing)));
        }
        if !options.dry_run {
            self.withdraw_copies(store, &|id, lane| lane.tenure.is_fenced() || idle.contains(&id))?;
        }
        Ok(outcomes)
    }

    fn refresh(
        &mut self,
        store: &mut Store<'_>,
        place: &Place,
        lane: &Lane,
        key: &Key,
        options: &Options,
    ) -> Result<Report> {
        if let Some(report) = self.current_copy(store, place, lane, key, options)? {
            return Ok(report);
        }
        let branches = self.relay()?.likely_branches(&place.position.commits())?;
        if branches != self.branches {
            self.fetch_refs(&[], &branches)?;
            self.branches = branches;
        }
        let departure = Departure::begin(store, place, self.destination.peer(), options)?;
        // The branch has just been given the lane's id.
        store.save()?;
        let outgoing = departure.capture(store, place, options, Limits::of(&self.repo.config, true)?)?;
        if !options.dry_run {
            let earlier = lane.standby.as_ref().and_then(|standby| standby.links.last());
            let earlier = earlier.map(|link| self.repo.resolve(&sidecar_ref(link.id))).transpose()?.flatten();
            let uploaded = self.upload(store, place, &outgoing, key, options);
            let newest = self.repo.resolve(&sidecar_ref(outgoing.handoff.capsule.id))?;
            // Packs that stay apart only make `git gc` come sooner.
            let _ = self.repo.merge_packs_of(&earlier.into_iter().chain(newest).collect::<Vec<_>>());
            uploaded?;
        }
        Ok(Report { peer: Some(self.destination.name.clone()), waiting: true, ..Report::of(&outgoing.handoff) })
    }

    /// The report of the copy on the relay, if that is of this very work. Finding out writes nothing.
    fn current_copy(
        &self,
        store: &mut Store<'_>,
        place: &Place,
        lane: &Lane,
        key: &Key,
        options: &Options,
    ) -> Result<Option<Report>> {
        let Some(standby) = lane.standby.as_ref().filter(|standby| self.destination.is(Some(&standby.peer))) else {
            return Ok(None);
        };
        if !standby.reference.starts_with(&copies_of(key, store.state.clone)) {
            return Ok(None);
        }
        let Some(entry) = self.entry(store, &standby.reference, key)? else { return Ok(None) };
        let is_sound = !entry.record.slot.is_rolled_back(self.seen(store, &entry.reference));
        let waiting = entry.record.capsule.filter(|capsule| {
            is_sound
                && standby.links.iter().any(|link| link.id == capsule.id)
                && capsule.lineage == lane.tenure.lineage
                && (options.note.is_empty() || options.note == capsule.note)
        });
        let Some(sent) = waiting.map(|capsule| store::load(self.repo, capsule.id)).transpose()?.flatten() else {
            return Ok(None);
        };
        let peer = Some(self.destination.name.clone());
        Ok(is_as_sent(place, &store.state, &sent, options)?.then(|| Report {
            unchanged: true,
            peer,
            ..Report::of(&sent)
        }))
    }

    fn upload(
        &self,
        store: &mut Store<'_>,
        place: &Place,
        outgoing: &Outgoing,
        key: &Key,
        options: &Options,
    ) -> Result<()> {
        let (capsule, relay) = (&outgoing.handoff.capsule, self.relay()?);
        let reference = reference(key, store.state.clone, capsule.lane);
        let (over, slot) = self
            .entry(store, &reference, key)?
            .map(|entry| (Some(entry.commit), entry.record.slot))
            .unwrap_or_default();
        let next = slot.offer(subject(capsule), Kind::Standby, self.seen(store, &reference), |_| false);
        let next = next.ok_or_else(|| anyhow!("a handoff waits where the standby copy belongs"))?;
        let (payload, bases) = self.prepare(outgoing, options)?;
        outgoing.pin(store)?;

        // Durable before the upload, since the copy may be taken without our hearing that it arrived.
        let lane = store.lane(capsule.lane);
        let mut links = lane.standby.take().map(|standby| standby.links).unwrap_or_default();
        let doubtful = links.split_off(links.len().saturating_sub(DOUBTFUL_UPLOADS));
        links.retain(|link| slot.waiting.is_some_and(|(open, _)| open.id == link.id));
        links.extend(doubtful.into_iter().chain([capsule.link()]));
        lane.standby = Some(Standby { peer: self.destination.peer(), reference: reference.clone(), links });
        if place.is_checked_out && lane.worktree != place.repo.worktree_name() {
            (lane.worktree, lane.base) = (place.repo.worktree_name(), None);
        }
        store.save()?;

        let sequence = next.sequence;
        let commit = relay.commit(&reference, key, next, Some((capsule, payload, &bases)))?;
        let moved = self.move_copy(&reference, key, over, Some(commit));
        if moved.is_err() {
            self.check_copies(store)?;
        }
        moved?;
        self.note_sequence(store, &reference, sequence);
        store.lane(capsule.lane).standby.iter_mut().for_each(|standby| standby.links = vec![capsule.link()]);
        store.save()
    }

    /// Moves or deletes a copy's ref, there and here. A whole sealed copy every five minutes would fill the disk long
    /// before `git gc` thought it old, so the one that the ref is left without is removed at once.
    pub(super) fn move_copy(&self, reference: &str, key: &Key, old: Option<Oid>, new: Option<Oid>) -> Result<()> {
        let relay = self.relay()?;
        let moved = match relay.swap(reference, key, old, new)? {
            Pushed::Applied => Ok(()),
            Pushed::Unreachable(said) => Err(self.destination.unreachable(said).into()),
            Pushed::Refused(said) => Err(self.refused(&said).into()),
            Pushed::Unknown(said) => {
                let is_there = self.fetch_refs(&[reference.into()], &[]).is_ok()
                    && relay.fetched()?.get(reference).copied() == new;
                if is_there { Ok(()) } else { Err(anyhow!("{said}")) }
            }
        };
        if moved.is_ok() {
            relay.remember(reference, new)?;
        }
        // What is not removed here is left to `git gc`.
        let _ = if moved.is_ok() { old } else { new }.map(|spent| self.repo.drop_pack_of(spent));
        moved
    }
}

fn reference(key: &Key, clone: Id, lane: Id) -> String {
    format!("{}{:.12}", copies_of(key, clone), key.tag(&format!("standby {clone} {lane}")))
}
