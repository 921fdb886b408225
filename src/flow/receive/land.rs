//! From a plan to a landed lane, by way of the one write that decides the handoff.

use anyhow::Result;

use super::{
    Reception,
    planning::{Plan, exec_blocker},
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Stop},
        bytes::Bytes,
        clock, durable,
        id::Id,
        progress,
    },
    custody::{
        lane::{Claim, Lane, Peer},
        store::{Store, lane_key},
        tenure::{Arrival, Tenure},
        verdict::Verdict,
    },
    flow::{Options, Person, conversation::sequel, depart::subject, report::Report},
    landing::{
        apply::{Ready, Terms},
        draft::Draft,
        journal::Purpose,
        plan::Action,
        stage::stage,
    },
    sidecar::{capsule::Kind, store::sidecar_ref},
};

/// Who decides, once everything else is ready.
pub enum Gate<'a> {
    /// This clone, as soon as the function returns.
    Own(&'a mut dyn FnMut() -> Result<()>),
    /// The source or a relay. `ask` gets the nonce, and whether this is the first attempt.
    Claim { claim: Claim, nonce: Id, ask: &'a mut dyn FnMut(&mut Store<'_>, Id, bool) -> Result<Verdict> },
}

/// A file that cannot be looked at goes unnamed, since the landing has not touched it.
fn kept(drafts: &[Draft<'_>]) -> Vec<Bytes> {
    drafts.iter().flat_map(|draft| draft.kept().unwrap_or_else(|_| draft.paths_with(Action::Keep).collect())).collect()
}

impl Reception {
    pub fn land(
        mut self,
        store: &mut Store<'_>,
        peer: Peer,
        options: &Options,
        person: &dyn Person,
        gate: Gate<'_>,
    ) -> Result<Report> {
        progress::step("Checking");
        let mut made = std::mem::take(&mut self.made);
        self.finish_surveys()?;
        let base = self.base(store)?;
        let this = &self;
        let (mut report, ready) = std::thread::scope(|scope| {
            // Nothing that is staged counts until the objects behind it are known to be whole.
            let connected = scope.spawn(|| this.check_connected());
            let staged = (|| {
                let Plan { mut drafts, mut blockers, agents } = this.plan(store, base.as_ref(), options)?;
                let commands = this.foreign_commands(base.as_ref());
                let question =
                    || format!("{}\n{}\nTake it?", exec_blocker(&commands).title, exec_blocker(&commands).detail);
                if !commands.is_empty() && !options.yes && person.confirm(&question()) != Some(true) {
                    blockers.add(exec_blocker(&commands));
                }
                blockers.check()?;
                let paths = |action| drafts.iter().flat_map(|draft| draft.paths_with(action)).collect::<Vec<Bytes>>();
                let conflicts = [paths(Action::Conflict), agents.conflicts].concat();
                if !conflicts.is_empty() {
                    return Err(Stop::Conflict(conflicts).into());
                }
                let root = this.unmade_worktree.as_ref().unwrap_or(&this.top().repo.root);
                let report = Report {
                    branch: this.branch.clone(),
                    path: Some(root.as_path().into()),
                    peer: Some(peer.name.clone()),
                    kept: if options.dry_run { kept(&drafts) } else { Vec::new() },
                    notices: [this.notices.clone(), this.remarks(store, &drafts), agents.notices].concat(),
                    ..Report::of(&this.handoff)
                };
                if options.dry_run {
                    return anyhow::Ok((report, None));
                }
                this.tie_to_branch(store, &mut drafts[0].moves);
                let staged = stage(&this.top().repo, &drafts, &this.handoff.capsule.source.machine)?;
                let is_owed = agents.owed.record(store.repo, this.handoff.capsule.id, staged.id)?;
                Ok((report, Some((drafts, staged, is_owed))))
            })();
            durable::joined(connected).and(staged)
        })?;
        let Some((drafts, staged, is_owed)) = ready else { return Ok(report) };
        report.marked = staged.marked.clone();
        let terms = self.terms(store, peer.clone(), options);
        let (capsule, lane) = (&self.handoff.capsule, terms.lane);
        let ready = Ready::new(store, &drafts, staged, terms)?;
        let nonce = match gate {
            Gate::Own(wait) => wait().map(|()| store.state.clone)?,
            Gate::Claim { claim, nonce, ask } => self.claim(store, lane, claim, nonce, ask).inspect_err(|_| {
                // A claim that is still open may have won, and is finished from what is stored here.
                if store.state.lanes.get(&lane).is_some_and(|lane| lane.claim.is_some()) {
                    made.keep();
                }
            })?,
        };
        if !self.is_borrowed(options) {
            store.state.verdicts.decide(subject(capsule), Verdict::Accepted { nonce });
        }
        ready.decide(store);
        made.keep();
        store.save()?;
        report.surprises = ready.apply(store)?;
        report.kept = kept(&drafts);
        if is_owed {
            sequel::follow_landing(store, capsule.id, &mut report);
        }
        Ok(report)
    }

    /// A copy of a handoff that is still somebody else's to take.
    fn is_borrowed(&self, options: &Options) -> bool {
        options.keep && self.handoff.capsule.kind != Kind::Copy
    }

    /// The lane's key moves to the branch that it lands on.
    fn tie_to_branch(&self, store: &Store<'_>, moves: &mut crate::landing::journal::Moves) {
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

    fn terms(&self, store: &Store<'_>, peer: Peer, options: &Options) -> Terms {
        let (capsule, top, before) =
            (&self.handoff.capsule, self.top(), self.record(store).cloned().unwrap_or_default());
        let lineage = capsule.lineage.clone();
        let arrived =
            self.handoff.manifest.snapshots.iter().flat_map(|snapshot| &snapshot.stashes).map(|stash| stash.id);
        let stashes: std::collections::BTreeSet<_> = before.stashes.iter().copied().chain(arrived).collect();
        let landed = Lane {
            branch: self.branch.clone(),
            worktree: top.repo.worktree_name(),
            // A borrowed copy must not pass for the real one's descendant, which could lift its sender's fence.
            tenure: if self.is_borrowed(options) {
                Tenure { lineage, ..Tenure::default() }
            } else {
                Tenure::landed(lineage, capsule.link())
            },
            base: Some(capsule.id),
            // The way that we know to the other side is still good when it is the other side that dials.
            peer: before
                .peer
                .filter(|_| {
                    peer.address.is_none()
                        && before.tenure.decider() == Some(crate::custody::tenure::Decider::Clone(capsule.source.clone))
                })
                .or(Some(peer)),
            time: clock::now(),
            // The answer goes under the key that the handoff came under. A standby copy's says nothing of the lane's.
            key: (self.key.clone().filter(|_| capsule.kind != Kind::Standby).or(before.key))
                .filter(|name| name != crate::sidecar::key::DEFAULT),
            standby: before.standby,
            stashes: stashes.into_iter().collect(),
            ..Lane::default()
        };
        let mut lanes = std::collections::BTreeMap::new();
        if let Some((id, _)) = &self.parked {
            lanes.insert(*id, Some(crate::flow::park::parked(&store.state.lanes[id])));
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

    /// Records the claim, makes it, and returns its nonce if it won.
    fn claim(
        &self,
        store: &mut Store<'_>,
        lane: Id,
        claim: Claim,
        fresh: Id,
        ask: &mut dyn FnMut(&mut Store<'_>, Id, bool) -> Result<Verdict>,
    ) -> Result<Id> {
        let (id, peer) = (self.handoff.capsule.id, claim.peer.name.clone());
        progress::step(&format!("Claiming at {peer}"));
        let record = store.state.lanes.entry(lane).or_insert_with(|| Lane {
            branch: self.branch.clone(),
            worktree: self.top().repo.worktree_name(),
            ..Lane::default()
        });
        let is_first = !matches!(record.tenure.arrival, Some(Arrival::Claiming { .. }));
        let nonce = record.tenure.claim(id, fresh);
        (record.claim, record.time) = (Some(claim), clock::now());
        store.save()?;
        let (verdict, error) = match ask(store, nonce, is_first) {
            Ok(verdict) => (verdict, None),
            Err(error) if is_first && matches!(Stop::of(&error), Stop::Blocked(_)) => (Verdict::Refused, Some(error)),
            Err(error) => return Err(error),
        };
        let record = store.lane(lane);
        if record.tenure.hear_claim(id, verdict) {
            return Ok(nonce);
        }
        record.claim = None;
        store.save()?;
        let how = if verdict == Verdict::Refused { "its sender took it back" } else { "another clone took it first" };
        Err(error.unwrap_or_else(|| {
            Blocker::new("already-accepted", format!("the handoff is no longer on offer at {peer}: {how}"), AGAIN)
                .into()
        }))
    }
}
