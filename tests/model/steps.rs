//! What can happen next, following `src/flow`, whose function each step names.
//!
//! A step ends at a durable write, and nothing has to follow it: that is a crash, or a lost message. A clone holds its
//! lock while it waits for a reply, so a reply is either heard in the step that causes it, or never.

use git_handoff::{
    base::id::Id,
    custody::{
        slot::{Decision, Slot},
        tenure::{Arrival, Custody, Decider, Tenure},
        verdict::Verdict,
    },
    sidecar::capsule::Kind,
};

use crate::world::{CLONES, Handoff, Record, Route, World, clone_id};

/// A mistake that the check has to find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mutation {
    RefusalIsNotWritten,
    ClaimsShareANonce,
    UndoIgnoresCustody,
    ClaimIsNotResumed,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub handoffs: usize,
    pub mutation: Option<Mutation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub clone: usize,
    pub what: &'static str,
    /// A person can bring it about, by a command that runs undisturbed.
    pub is_chosen: bool,
}

struct Steps<'w> {
    world: &'w World,
    rules: Rules,
    /// The clone that acts.
    me: usize,
    found: Vec<(Step, World)>,
}

pub fn after(world: &World, rules: Rules) -> Vec<(Step, World)> {
    let mut steps = Steps { world, rules, me: 0, found: Vec::new() };
    for me in 0..CLONES {
        steps.me = me;
        match world.clones[me].record.tenure.arrival {
            Some(Arrival::Landing { id }) => steps.roll_forward(id),
            _ => steps.commands(),
        }
    }
    for slot in &world.swaps {
        steps.accident("a late update reaches the relay", &swapped(world, slot));
    }
    steps.found
}

fn swapped(world: &World, slot: &Slot) -> World {
    World { slot: slot.clone(), swaps: Vec::new(), ..world.clone() }
}

/// `receive::has_landed`; `None` for a handoff that was refused.
fn has_landed(world: &World, clone: usize, handoff: &Handoff) -> Option<bool> {
    let (id, tenure) = (handoff.link.id, &world.clones[clone].record.tenure);
    match world.clones[clone].verdicts.get(id) {
        Some(Verdict::Refused) => None,
        verdict => Some(
            (verdict.is_some() && handoff.sender != clone) || (tenure.has_seen(id) && tenure.fencing_id() != Some(id)),
        ),
    }
}

/// `Reception::open`.
fn admits(world: &World, clone: usize, handoff: &Handoff) -> bool {
    world.clones[clone].record.tenure.admit(handoff.link.id, Kind::Handoff, &handoff.lineage).is_ok()
}

/// The write in `Reception::land`.
fn decide_landing(world: &mut World, clone: usize, handoff: &Handoff, nonce: Id) {
    world.clones[clone].verdicts.decide(handoff.subject(), Verdict::Accepted { nonce });
    world.tenure(clone).begin_landing(handoff.link.id);
}

/// `depart::settle`.
fn settle(world: &mut World, clone: usize, id: Id, from: Decider, verdict: Verdict) {
    if world.tenure(clone).settle(id, from, verdict) {
        world.clones[clone].record.relay_offer = None;
    }
}

impl Steps<'_> {
    fn chosen(&mut self, what: &'static str, world: &World) {
        self.found.push((Step { clone: self.me, what, is_chosen: true }, world.clone()));
    }

    fn accident(&mut self, what: &'static str, world: &World) {
        self.found.push((Step { clone: self.me, what, is_chosen: false }, world.clone()));
    }

    fn has(&self, mutation: Mutation) -> bool {
        self.rules.mutation == Some(mutation)
    }

    /// `Session::begin` finishes a landing before anything else is done, or served.
    fn is_ready(&self, clone: usize) -> bool {
        !matches!(self.world.clones[clone].record.tenure.arrival, Some(Arrival::Landing { .. }))
    }

    /// `apply::finish`.
    fn roll_forward(&mut self, id: Id) {
        let (mut next, handoff) = (self.world.clone(), self.world.handoff(id));
        let tenure = Tenure::landed(handoff.lineage.clone(), handoff.link.clone());
        let clone = &mut next.clones[self.me];
        let mut before = std::mem::replace(&mut clone.record, Record { tenure, relay_offer: None, has_held: true });
        before.tenure.arrival = None;
        clone.landings.push((id, before));
        self.chosen("the landing rolls forward", &next);
    }

    fn commands(&mut self) {
        let (world, me) = (self.world, self.me);
        let Record { tenure, has_held, .. } = &world.clones[me].record;
        let mut next = world.clone();
        if tenure.custody == Custody::Preparing {
            next.tenure(me).cancel();
            self.chosen("abort, before any offer", &next);
            self.depart();
        } else if *has_held && world.handoffs.len() < self.rules.handoffs && next.tenure(me).prepare().is_ok() {
            self.chosen("the fence goes up", &next);
        }
        for handoff in &world.handoffs {
            let is_open = tenure.fencing_id() == Some(handoff.link.id) && tenure.arrival.is_none();
            match handoff.route {
                Route::Relay if is_open => self.tend_relay_offer(handoff),
                Route::PushedTo(receiver) | Route::PulledBy(receiver) if receiver == me => {
                    if handoff.route == Route::PushedTo(me) {
                        self.serve_offer(handoff);
                        self.serve_withdrawal(handoff);
                    }
                    self.pull_again(handoff);
                }
                _ => {}
            }
        }
        self.pull_from_relay();
        self.undo();
    }

    /// The first attempt at a new handoff, on each route.
    fn depart(&mut self) {
        let me = self.me;
        if self.world.handoffs.len() == self.rules.handoffs {
            return;
        }
        for other in (0..CLONES).filter(|other| *other != me) {
            if !self.is_ready(other) {
                continue;
            }
            let mut next = self.world.clone();
            let handoff = next.capture(me, Route::PushedTo(other));
            next.tenure(me).offer(handoff.link.clone(), Decider::Clone(clone_id(other))).expect("it is preparing");
            self.chosen("push records its offer", &next);

            // `Server::give`, up to the claim that comes on the same connection.
            let mut next = self.world.clone();
            let handoff = next.capture(me, Route::PulledBy(other));
            if admits(&next, other, &handoff) {
                self.claim_at_source(next, &handoff, other, true);
            }
        }
        let mut next = self.world.clone();
        let handoff = next.capture(me, Route::Relay);
        self.put(next, &handoff, true);
    }

    /// `Server::refuse`; `None` where it fails.
    fn refuse(&self, next: &mut World, handoff: &Handoff) -> Option<Verdict> {
        let (clone, id) = (&mut next.clones[self.me], handoff.link.id);
        if clone.record.tenure.arrival.is_some_and(|arrival| arrival.id() == id) {
            return None;
        }
        Some(match clone.verdicts.get(id) {
            None if clone.record.tenure.has_seen(id) => Verdict::Accepted { nonce: clone_id(self.me) },
            None if self.has(Mutation::RefusalIsNotWritten) => Verdict::Refused,
            _ => clone.verdicts.decide(handoff.subject(), Verdict::Refused),
        })
    }

    /// Our answer is lost; or the sender, which asks again whenever it is fenced by this handoff, hears it.
    fn reply(&mut self, what: &'static str, mut next: World, handoff: &Handoff, hear: impl FnOnce(&mut World)) {
        self.accident(what, &next);
        let sender = next.tenure(handoff.sender);
        if sender.fencing_id() == Some(handoff.link.id) && sender.arrival.is_none() {
            hear(&mut next);
            self.chosen(what, &next);
        }
    }

    /// `Server::take`, and `Machine::deliver` at the other end.
    fn serve_offer(&mut self, handoff: &Handoff) {
        let (me, id, decider) = (self.me, handoff.link.id, Decider::Clone(clone_id(self.me)));
        let hear = |verdict| move |next: &mut World| settle(next, handoff.sender, id, decider, verdict);
        let mut next = self.world.clone();
        match has_landed(&next, me, handoff) {
            Some(true) => self.reply("a push is found landed", next, handoff, hear(Verdict::Accepted { nonce: id })),
            Some(false) if admits(&next, me, handoff) => {
                decide_landing(&mut next, me, handoff, clone_id(me));
                self.chosen("a push is accepted", &next);
            }
            _ => {}
        }
        // `Server::turn_down`: any offer may meet a conflict or a fault.
        let mut next = self.world.clone();
        let is_decided = next.clones[me].verdicts.get(id).is_some_and(|verdict| verdict != Verdict::Refused);
        if !is_decided && self.refuse(&mut next, handoff).is_some() {
            self.reply("a push is turned down", next, handoff, hear(Verdict::Refused));
        }
    }

    /// `release::take_back`.
    fn serve_withdrawal(&mut self, handoff: &Handoff) {
        let (mut next, id, decider) = (self.world.clone(), handoff.link.id, Decider::Clone(clone_id(self.me)));
        let Some(verdict) = self.refuse(&mut next, handoff) else { return };
        self.reply("an abort is answered", next, handoff, |next| {
            if verdict == Verdict::Refused {
                next.tenure(handoff.sender).take_back(id, decider);
            }
            settle(next, handoff.sender, id, decider, verdict);
        });
    }

    fn is_claiming(&self, id: Id) -> bool {
        self.world.clones[self.me].record.tenure.arrival.is_some_and(|arrival| arrival.id() == id)
    }

    /// `pull::finish_claims`; a pull that `Server::give` answers with the stored handoff; or a claim that comes late.
    fn pull_again(&mut self, handoff: &Handoff) {
        let (world, me, id) = (self.world, self.me, handoff.link.id);
        if !self.is_ready(handoff.sender) {
            return;
        }
        let mut next = world.clone();
        let source = &mut next.clones[handoff.sender];
        source.record.tenure.answer_claim(&mut source.verdicts, handoff.subject(), clone_id(me), None);
        self.accident("a late claim reaches the source", &next);

        let source = &world.clones[handoff.sender].record.tenure;
        let is_offered = source.fencing_id() == Some(id) && has_landed(world, me, handoff) == Some(false);
        let goes_on = if self.is_claiming(id) { !self.has(Mutation::ClaimIsNotResumed) } else { is_offered };
        if goes_on && admits(world, me, handoff) {
            self.claim_at_source(world.clone(), handoff, me, false);
        }
    }

    /// `Reception::claim` and `Server::answer_claim`.
    fn claim_at_source(&mut self, mut next: World, handoff: &Handoff, claimant: usize, is_on_offer: bool) {
        let nonce = next.tenure(claimant).claim(handoff.link.id, clone_id(claimant));
        self.accident("a claim on a machine is recorded", &next);
        let (source, on_offer) = (&mut next.clones[handoff.sender], is_on_offer.then(|| handoff.link.clone()));
        let verdict = source.record.tenure.answer_claim(&mut source.verdicts, handoff.subject(), nonce, on_offer);
        self.accident("the answer to a claim is lost", &next);
        self.hear_claim(next, handoff, claimant, nonce, verdict);
    }

    fn hear_claim(&mut self, mut next: World, handoff: &Handoff, claimant: usize, nonce: Id, verdict: Verdict) {
        if next.tenure(claimant).hear_claim(handoff.link.id, verdict) {
            decide_landing(&mut next, claimant, handoff, nonce);
        }
        self.chosen("the answer to a claim is heard", &next);
    }

    /// `Relay::swap`: the update is delayed, or applied with its reply lost, or applied, which is returned.
    fn swap(&mut self, next: &World, slot: Slot) -> World {
        let mut applied = swapped(next, &slot);
        self.accident("the relay's reply is lost", &applied);
        applied.clones[self.me].seen = slot.sequence;
        if !next.swaps.contains(&slot) {
            let swaps = [&next.swaps[..], &[slot]].concat();
            self.accident("an update to the relay is delayed", &World { swaps, ..next.clone() });
        }
        applied
    }

    /// `RelayCarrier::put`.
    fn put(&mut self, mut next: World, handoff: &Handoff, is_first: bool) {
        let (me, id, slot) = (self.me, handoff.link.id, &self.world.slot);
        let clone = &mut next.clones[me];
        clone.seen = slot.sequence;
        if let Some((over, confirmed)) = clone.record.relay_offer.filter(|_| !is_first) {
            if slot.waiting.is_some_and(|(open, _)| open.id == id) {
                clone.record.relay_offer = Some((over, true));
                return self.chosen("push finds its offer on the relay", &next);
            }
            if confirmed || over != slot.sequence {
                return;
            }
        }
        let lineage = &clone.record.tenure.lineage;
        let is_over = |open| open == id || lineage.iter().any(|link| link.id == open && link.sender != clone_id(me));
        let Some(offered) = slot.offer(handoff.subject(), Kind::Handoff, clone.seen, is_over) else { return };
        clone.record.relay_offer = Some((slot.sequence, false));
        if is_first {
            clone.record.tenure.offer(handoff.link.clone(), Decider::Relay).expect("it is preparing");
            self.accident("push records its offer to the relay", &next);
            let mut refused = next.clone();
            settle(&mut refused, me, id, Decider::Relay, Verdict::Refused);
            self.accident("the relay refuses an offer outright", &refused);
        }
        let mut applied = self.swap(&next, offered.clone());
        applied.clones[me].record.relay_offer = Some((slot.sequence, true));
        self.chosen("push puts its offer on the relay", &applied);

        // The offer went unanswered and may still be on its way, so a refusal takes its place.
        if !next.swaps.contains(&offered) {
            next.swaps.push(offered.clone());
        }
        let refusal = Slot { sequence: offered.sequence - 1, ..offered }.closed(handoff.subject(), Verdict::Refused);
        let mut applied = self.swap(&next, refusal);
        settle(&mut applied, me, id, Decider::Relay, Verdict::Refused);
        self.accident("push shuts its own offer out", &applied);
    }

    /// `RelayCarrier::decide`; `None` where the outcome is unknown.
    fn decide_at_relay(&mut self, mut next: World, id: Id, wish: Verdict) -> Option<(World, Verdict)> {
        next.clones[self.me].seen = next.slot.sequence;
        match next.slot.decide(id, wish, next.clones[self.me].seen) {
            Decision::Stands(verdict) => Some((next, verdict)),
            Decision::Swap(slot) => Some((self.swap(&next, slot), wish)),
            Decision::Unknown => None,
        }
    }

    /// `push` again, and `abort`, which takes in a verdict that stands as any look at the relay does.
    fn tend_relay_offer(&mut self, handoff: &Handoff) {
        let (world, id) = (self.world, handoff.link.id);
        if !matches!(world.clones[self.me].record.tenure.custody, Custody::Offered { .. }) {
            return;
        }
        if world.slot.verdicts.get(id).is_none() {
            self.put(world.clone(), handoff, false);
        }
        if let Some((mut next, verdict)) = self.decide_at_relay(world.clone(), id, Verdict::Refused) {
            settle(&mut next, self.me, id, Decider::Relay, verdict);
            self.chosen("abort, at the relay", &next);
        }
    }

    /// `RelayCarrier::take` and `pull::finish_claims`.
    fn pull_from_relay(&mut self) {
        let (world, me) = (self.world, self.me);
        for handoff in world.handoffs.iter().filter(|handoff| handoff.route == Route::Relay && handoff.sender != me) {
            let id = handoff.link.id;
            let is_waiting = world.slot.waiting.is_some_and(|(open, _)| open.id == id);
            let is_new = is_waiting && has_landed(world, me, handoff) == Some(false);
            if !(is_new || self.is_claiming(id)) || !admits(world, me, handoff) {
                continue;
            }
            let mut next = world.clone();
            let fresh = clone_id(if self.has(Mutation::ClaimsShareANonce) { 0 } else { me });
            let nonce = next.tenure(me).claim(id, fresh);
            self.accident("a claim on the relay is recorded", &next);
            if let Some((next, verdict)) = self.decide_at_relay(next, id, Verdict::Accepted { nonce }) {
                self.hear_claim(next, handoff, me, nonce, verdict);
            }
        }
    }

    /// `undo::undo`, with `check_custody`. The lane is fenced between its two writes, so they count as one.
    fn undo(&mut self) {
        let mut next = self.world.clone();
        let clone = &mut next.clones[self.me];
        let Some((id, before)) = clone.landings.pop() else { return };
        let now = &clone.record.tenure;
        let is_as_landed = !now.is_fenced() && now.lineage.last().is_some_and(|link| link.id == id);
        if is_as_landed || self.has(Mutation::UndoIgnoresCustody) {
            clone.record = before;
            clone.verdicts.forget(id);
            next.needs_force |= self.world.handoff(id).route == Route::Relay;
            self.accident("undo", &next);
        }
    }
}
