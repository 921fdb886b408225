//! From a plan to a landed lane, by way of the one write that decides the handoff.

use anyhow::Result;

use super::{
    Reception,
    planning::{Plan, exec_blocker},
};
use crate::{
    base::{blocker::Stop, bytes::Bytes, id::Id, progress, threads},
    custody::{
        lane::{Claim, Peer},
        store::Store,
        verdict::Verdict,
    },
    flow::{Options, Person, conversation::sequel, depart::subject, report::Report},
    landing::{
        apply::Ready,
        draft::Draft,
        plan::Action,
        stage::{Staged, stage},
    },
    sidecar::Handoff,
};

/// Who decides, once everything else is ready.
pub enum Gate<'a> {
    /// This clone, as soon as the function returns.
    Own(&'a mut dyn FnMut() -> Result<()>),
    /// The source or a relay. `ask` gets the nonce, and whether this is the first attempt.
    Claim { claim: Claim, nonce: Id, ask: &'a mut dyn FnMut(&mut Store<'_>, Id, bool) -> Result<Verdict> },
}

struct Prepared<'s> {
    drafts: Vec<Draft<'s>>,
    staged: Staged,
    /// Conversations or other attachments have to be installed afterwards.
    is_owed: bool,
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
        // Nothing that is staged counts until the objects behind it are known to be whole.
        let (connected, prepared) =
            threads::both(|| self.check_connected(), || self.prepare(store, base.as_ref(), &peer, options, person));
        let (mut report, prepared) = connected.and(prepared)?;
        let Some(Prepared { drafts, staged, is_owed }) = prepared else { return Ok(report) };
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

    /// Plans the landing and stages its files. A dry run only plans.
    fn prepare(
        &self,
        store: &Store<'_>,
        base: Option<&Handoff>,
        peer: &Peer,
        options: &Options,
        person: &dyn Person,
    ) -> Result<(Report, Option<Prepared<'_>>)> {
        let Plan { mut drafts, mut blockers, agents } = self.plan(store, base, options)?;
        let commands = self.foreign_commands(base);
        if !commands.is_empty() && !options.yes {
            let blocker = exec_blocker(&commands);
            if person.confirm(&format!("{}\n{}\nTake it?", blocker.title, blocker.detail)) != Some(true) {
                blockers.add(blocker);
            }
        }
        blockers.check()?;
        let conflicts: Vec<Bytes> =
            drafts.iter().flat_map(|draft| draft.paths_with(Action::Conflict)).chain(agents.conflicts).collect();
        if !conflicts.is_empty() {
            return Err(Stop::Conflict(conflicts).into());
        }
        let root = self.unmade_worktree.as_ref().unwrap_or(&self.top().repo.root);
        let report = Report {
            branch: self.branch.clone(),
            path: Some(root.as_path().into()),
            peer: Some(peer.name.clone()),
            notices: [self.notices.clone(), self.remarks(store, &drafts), agents.notices].concat(),
            ..Report::of(&self.handoff)
        };
        if options.dry_run {
            return Ok((Report { kept: kept(&drafts), ..report }, None));
        }
        self.tie_to_branch(store, &mut drafts[0].moves);
        let staged = stage(&self.top().repo, &drafts, &self.handoff.capsule.source.machine)?;
        let is_owed = agents.owed.record(store.repo, self.handoff.capsule.id, staged.id)?;
        Ok((report, Some(Prepared { drafts, staged, is_owed })))
    }
}
