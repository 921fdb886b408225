//! Puts a handoff on a relay.

use anyhow::{Result, anyhow, ensure};

use super::RelayCarrier;
use crate::{
    base::{
        blocker::{AGAIN, Blocker, PEER},
        id::Id,
        text,
        text::{size, some_of},
    },
    custody::{lane::RelayOffer, slot::Slot, store::Store, tenure::Decider, verdict::Verdict},
    flow::{
        Options, Person,
        carrier::Carrier,
        conversation::cargo,
        depart::{Outgoing, settle, subject},
        lanes::naming,
        pair::{how_to_pair, key_for, key_name, who_can_read},
        report::Report,
    },
    git::{Oid, transport::Pushed, url},
    route::relay::{Entry, reference},
    sidecar::{
        capsule::{Capsule, Kind},
        key::Key,
        payload::Payload,
    },
};

enum Fate {
    Decided(Verdict),
    Waiting,
    NeverArrived,
}

/// A move of a lane's ref from `over` to `commit`, which holds the slot `next`.
struct Update {
    reference: String,
    key: Key,
    over: Option<Oid>,
    commit: Oid,
    next: Slot,
    /// The same handoff is waiting there already, with less history.
    is_rewritten: bool,
}

impl RelayCarrier<'_> {
    pub(super) fn put(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        person: &dyn Person,
    ) -> Result<Report> {
        let capsule = &outgoing.handoff.capsule;
        let mut report =
            Report { peer: Some(self.destination.name.clone()), waiting: true, ..Report::of(&outgoing.handoff) };
        let lane = store.state.lanes.get(&capsule.lane).cloned().unwrap_or_default();
        let earlier = lane.relay.clone().filter(|_| !outgoing.is_first_attempt());
        let key = self.key.take().unwrap_or_else(|| Key::generate(key_name(Some(&lane), options)));
        let name = |key: &Key| {
            earlier.as_ref().map_or_else(
                || reference(key, capsule.position.branch.as_deref(), capsule.lane),
                |offer| offer.reference.clone(),
            )
        };
        let entry = self.entry(store, &name(&key), &key)?;
        let (over, slot) = entry.map(|Entry { commit, record, .. }| (Some(commit), record.slot)).unwrap_or_default();
        let (seen, waiting) = (self.seen(store, &name(&key)), slot.waiting.map(|(open, _)| open.id));
        if let Some(earlier) = &earlier {
            match self.fate_of(earlier, capsule.id, over, &slot, seen)? {
                Fate::Decided(verdict) => {
                    settle(store, capsule.lane, capsule.id, Decider::Relay, verdict)?;
                    ensure!(verdict != Verdict::Refused, "the handoff was taken back");
                    return Ok(Report { unchanged: true, waiting: false, ..report });
                }
                Fate::Waiting if !options.full => {
                    return self.confirm(store, outgoing).map(|()| Report { unchanged: earlier.confirmed, ..report });
                }
                Fate::Waiting | Fate::NeverArrived => {}
            }
        }
        let is_over = |id| {
            lane.tenure.lineage.iter().any(|link| link.id == id && link.sender != store.state.clone) || id == capsule.id
        };
        let next = slot.offer(subject(capsule), capsule.kind, seen, is_over).ok_or_else(|| self.occupied(capsule))?;

        let (payload, bases) = self.prepare(outgoing, options)?;
        if options.dry_run {
            return Ok(report);
        }
        self.ask_first_time(store, outgoing, payload.size, options, person)?;
        let (key, is_new) = key_for(store, capsule.lane, options)?;
        report.notices.extend(is_new.then(|| how_to_pair(&key)));
        report.notices.extend(who_can_read(&key, &outgoing.handoff));
        let reference = name(&key);
        let commit = self.relay()?.commit(&reference, &key, next.clone(), Some((capsule, payload, &bases)))?;
        outgoing.pin(store)?;
        let is_rewritten = waiting == Some(capsule.id);
        if capsule.kind == Kind::Handoff && !is_rewritten {
            store.lane(capsule.lane).relay = Some(RelayOffer { reference: reference.clone(), over, confirmed: false });
        }
        outgoing.record_offer(store, self.destination.peer(), Decider::Relay)?;
        self.swap_in(store, outgoing, Update { reference, key, over, commit, next, is_rewritten }).map(|()| report)
    }

    /// What became of an earlier attempt, by the ref that is now at the commit `now` and holds `slot`.
    fn fate_of(&self, earlier: &RelayOffer, id: Id, now: Option<Oid>, slot: &Slot, seen: u64) -> Result<Fate> {
        match slot.verdicts.get(id) {
            Some(verdict) => Ok(Fate::Decided(verdict)),
            None if slot.waiting.is_some_and(|(open, _)| open.id == id) && !slot.is_rolled_back(seen) => {
                Ok(Fate::Waiting)
            }
            None if earlier.confirmed || earlier.over != now => Err(self.vanished()),
            None => Ok(Fate::NeverArrived),
        }
    }

    fn occupied(&self, capsule: &Capsule) -> Blocker {
        let fix = naming(&format!("git handoff pull {PEER}"), capsule.position.branch.as_deref());
        let title = format!("another handoff of {} is waiting on {}", capsule.lane_name(), self.destination.name);
        Blocker::new("relay-occupied", title, fix).detail("Take it, or abort it on the machine that sent it.")
    }

    /// Moves the ref to an offer that is recorded here already. If that certainly fails, the lane is free again.
    fn swap_in(&self, store: &mut Store<'_>, outgoing: &Outgoing, update: Update) -> Result<()> {
        let Update { reference, key, over, commit, next, is_rewritten } = update;
        let (relay, capsule) = (self.relay()?, &outgoing.handoff.capsule);
        let (error, is_definite) = match relay.swap(&reference, &key, over, Some(commit))? {
            Pushed::Applied => {
                self.note_sequence(store, &reference, next.sequence);
                return self.confirm(store, outgoing);
            }
            Pushed::Unreachable(said) => (self.destination.unreachable(said).into(), true),
            Pushed::Refused(said) => (self.refused(&said).into(), true),
            Pushed::Unknown(said) => (anyhow!("{said}"), false),
        };
        let found = self.read_back(store, &reference, &key);
        let has_arrived = |slot: &Slot| {
            slot.verdicts.get(capsule.id).is_some() || slot.waiting.is_some_and(|(open, _)| open.id == capsule.id)
        };
        if matches!(&found, Ok(Some(found)) if Some(found.commit) != over && has_arrived(&found.record.slot)) {
            return self.confirm(store, outgoing);
        }
        // An update that may still be on its way loses to a refusal that takes its place.
        let is_unmoved = found.is_ok_and(|found| found.map(|found| found.commit) == over) && !is_rewritten;
        let shut_out = || {
            let closed = Slot { sequence: next.sequence - 1, ..next }.closed(subject(capsule), Verdict::Refused);
            let refusal = relay.commit(&reference, &key, closed, None)?;
            anyhow::Ok(matches!(relay.swap(&reference, &key, over, Some(refusal))?, Pushed::Applied))
        };
        if capsule.kind == Kind::Handoff
            && ((is_definite && outgoing.is_first_attempt()) || (is_unmoved && shut_out()?))
        {
            settle(store, capsule.lane, capsule.id, Decider::Relay, Verdict::Refused)?;
        }
        Err(error)
    }

    /// The payload, and the commits that it builds on and the relay certainly has. Naming any other as a parent would
    /// publish it unsealed.
    pub(super) fn prepare<'o>(&self, outgoing: &'o Outgoing, options: &Options) -> Result<(Payload<'o>, Vec<Oid>)> {
        let on_relay = self.relay()?.tips(&self.branches)?;
        let mut assumed = outgoing.assumed_from_origin(options.full)?;
        let is_origin = self.repo.origin().and_then(|name| self.repo.remote_identity(&name))
            == Some(url::normalise(&self.address.url));
        // What origin had when it was last fetched may be gone; what it has now is known.
        let history = &mut assumed.history[0].commits;
        history.retain(|_| !is_origin);
        history.extend(&on_relay);
        let payload = outgoing.payload(&assumed, self.limits()?)?;
        let mut bases = Vec::new();
        for commit in &payload.needs.parts[0].commits {
            bases.extend((is_origin || self.repo.is_reached(*commit, &on_relay)?).then_some(*commit));
        }
        Ok((payload, bases))
    }

    fn ask_first_time(
        &self,
        store: &Store<'_>,
        outgoing: &Outgoing,
        bytes: u64,
        options: &Options,
        person: &dyn Person,
    ) -> Result<()> {
        let start = self.sequence_key("");
        if options.yes || store.state.sequences.keys().any(|key| key.starts_with(&start)) {
            return Ok(());
        }
        let (manifest, capsule) = (&outgoing.handoff.manifest, &outgoing.handoff.capsule);
        let paths: Vec<_> = manifest
            .snapshots
            .iter()
            .flat_map(|part| part.entries.iter().map(|entry| part.path().join(&entry.path)))
            .collect();
        let conversations: String =
            cargo::conversations(capsule)?.iter().map(|came| format!("\n  the {}", came.describe())).collect();
        let question = format!(
            "This is the first handoff through {}. It will hold, sealed with your key, up to {}:\n  {}, and the changes to {}{}\n\
             It can see only the size, the time and the base commit. The other machine needs the key: `git handoff pair <machine>`.\nSend it?",
            self.destination.name,
            size(bytes),
            text::count(capsule.tally.commits, "commit"),
            if paths.is_empty() { "no file".into() } else { some_of(&paths) },
            conversations,
        );
        match person.confirm(&question) {
            Some(false) => Err(Blocker::new("needs-confirmation", "nothing was sent", format!("{AGAIN} --yes")).into()),
            _ => Ok(()),
        }
    }

    /// The offer has been seen on the ref.
    fn confirm(&self, store: &mut Store<'_>, outgoing: &Outgoing) -> Result<()> {
        store.lane(outgoing.handoff.capsule.lane).relay.iter_mut().for_each(|offer| offer.confirmed = true);
        store.save()
    }
}
