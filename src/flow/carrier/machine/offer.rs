//! Offers a handoff to a machine, which decides it.

use anyhow::Result;

use super::{Machine, unexpected};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        progress,
    },
    custody::{store::Store, tenure::Decider, verdict::Verdict},
    flow::{
        Options,
        carrier::Carrier,
        depart::{Outgoing, settle},
        message::{Intent, Lack, Refused, Reply, Request},
        report::Report,
    },
};

impl Machine<'_> {
    pub fn deliver(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        purpose: Intent,
    ) -> Result<Report> {
        let capsule = &outgoing.handoff.capsule;
        let is_recorded = !options.dry_run && purpose == Intent::Land;
        let mut lack: Option<Lack> = None;
        loop {
            let payload = outgoing.payload(&outgoing.assumed(lack.as_ref(), options.full), self.limits()?);
            // Only a payload that was sent could have been accepted.
            let payload =
                payload.or_else(|error| self.refused(store, outgoing, outgoing.is_first_attempt()).and(Err(error)))?;
            progress::step(&format!("Sending to {}", self.destination.name));
            self.send(&Request::Offer { options: options.clone(), purpose })?;
            self.connection.link.send_stream(usize::from(self.greeting.is_none()), |out| {
                payload.write_head(out)?;
                payload.write_body(out)
            })?;
            if is_recorded && lack.is_none() {
                outgoing.pin(store)?;
            }
            let decider = if is_recorded { self.commit(store, outgoing)? } else { self.meet(store)? };
            let accepted = Verdict::Accepted { nonce: capsule.id };
            if is_recorded {
                let mut hoped_for = store.state.clone();
                hoped_for.lanes.entry(capsule.lane).and_modify(|lane| _ = lane.settle(capsule.id, decider, accepted));
                store.foresee(&hoped_for);
            } else {
                self.send(&Request::Commit(decider))?;
            }
            progress::step(&format!("Landing on {}", self.destination.name));
            let mut refused = Refused::Unproven;
            match self.receive_noting(&mut refused) {
                Ok(Reply::Lack(said)) if lack.is_none() => lack = Some(said),
                Ok(Reply::Lack(_)) => {
                    let title = format!("{} lacks commits that the lane builds on", self.destination.name);
                    let blocker = Blocker::new("history-missing", title, format!("{AGAIN} --full"));
                    return self.refused(store, outgoing, outgoing.is_first_attempt()).and(Err(blocker.into()));
                }
                Ok(Reply::Done(report)) => {
                    if is_recorded {
                        settle(store, capsule.lane, capsule.id, decider, accepted)?;
                    }
                    return Ok(Report { peer: Some(self.destination.name.clone()), ..*report });
                }
                Ok(other) => return unexpected(&other),
                Err(error) => {
                    let is_definite =
                        refused == Refused::ForGood || (refused == Refused::ThisTime && outgoing.is_first_attempt());
                    return self.refused(store, outgoing, is_definite).and(Err(error));
                }
            }
        }
    }

    /// Records the offer, and lets the other side decide it. Its greeting takes a round trip longer than the first sign
    /// of life, so the clone that was there last time is addressed at that sign; any other ignores the word.
    fn commit(&mut self, store: &mut Store<'_>, outgoing: &Outgoing) -> Result<Decider> {
        let lane = outgoing.handoff.capsule.lane;
        let known = store.state.clones.get(&self.address.text()).copied().map(Decider::Clone);
        let guess = known.filter(|_| self.greeting.is_none() && outgoing.is_first_attempt());
        if let Some(guess) = guess {
            self.connection.link.wait_for_banner()?;
            outgoing.record_offer(store, self.destination.peer(), guess)?;
            self.send(&Request::Commit(guess))?;
            match self.meet(store) {
                Ok(met) if met == guess => return Ok(met),
                Ok(_) => store.lane(lane).tenure.readdress(),
                Err(error) => return self.refused(store, outgoing, self.was_turned_away).and(Err(error)),
            }
        }
        let decider = self.meet_decider(store, lane)?;
        outgoing.record_offer(store, self.destination.peer(), decider)?;
        self.send(&Request::Commit(decider)).map(|()| decider)
    }

    fn refused(&mut self, store: &mut Store<'_>, outgoing: &Outgoing, is_definite: bool) -> Result<()> {
        let capsule = &outgoing.handoff.capsule;
        match store.state.lanes.get(&capsule.lane).and_then(|lane| lane.tenure.decider()).filter(|_| is_definite) {
            Some(decider) => settle(store, capsule.lane, capsule.id, decider, Verdict::Refused),
            None => Ok(()),
        }
    }
}
