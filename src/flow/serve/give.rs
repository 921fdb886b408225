//! Gives a lane to the side that pulls it. This side decides, so if that side goes away the fence just comes down.

use anyhow::{Result, bail};

use super::Server;
use crate::{
    base::{blocker, id::Id, text::shell_word},
    custody::{
        lane::Peer,
        log,
        tenure::Decider,
        verdict::{Subject, Verdict},
    },
    flow::{
        Options,
        conversation::guard,
        depart::{Departure, Outgoing, Packing},
        drift::edited_since,
        lanes::Place,
        message::{Asker, Reply, Request, Wanted},
        report::Report,
        standby::Copied,
    },
    sidecar::{capsule::Capsule, limits::Limits},
};

impl Server<'_, '_> {
    pub(super) fn give(&mut self, wanted: &Wanted, options: &Options, asker: &Asker) -> Result<Reply> {
        let store = &mut self.session.store;
        let place = Place::wanted(store.repo, &store.state, wanted)?;
        let mut extra = Report::default();
        let current = Place::of(store.repo)?.position.branch.filter(|_| !place.is_checked_out && !wanted.commits_only);
        if let Some(current) = current {
            extra.notices.push(format!(
                "That machine has moved on to {current}. Fetch it with: git handoff pull {} {}",
                blocker::PEER,
                shell_word(&current)
            ));
        }
        let lane = place.lane(&store.state).map(|id| &store.state.lanes[&id]).filter(|_| !wanted.commits_only);
        if let Some((lane, id)) = lane
            .filter(|lane| lane.tenure.decider() == Some(Decider::Clone(asker.clone)))
            .and_then(|lane| Some((lane, lane.tenure.fencing_id()?)))
        {
            if asker.latest.contains(&id) {
                let notice = format!("{} is here already.", lane.name());
                return Ok(Reply::Done(Box::new(Report {
                    unchanged: true,
                    branch: lane.branch.clone(),
                    notices: [vec![notice], extra.notices].concat(),
                    ..extra
                })));
            }
            // It is the asker's already, and was undone or never arrived.
            let outgoing = Outgoing::stored(store.repo, lane, id)?;
            extra.edited_since = edited_since(&place, &outgoing.handoff).unwrap_or_default();
            return self.offer(&outgoing, options, asker, &extra);
        }
        let options = &Options { dry_run: options.dry_run || wanted.commits_only, ..options.clone() };
        let copied = Copied::check(store, std::slice::from_ref(&place))?;
        if let Some(refusal) = copied.refusal(store, &place).filter(|_| !wanted.commits_only) {
            return Err(refusal);
        }
        let peer = Peer { name: asker.name.clone(), address: None };
        let mut departure = if wanted.commits_only {
            Departure::unrecorded(None, peer)
        } else {
            Departure::begin(store, &place, peer, options)?
        };
        departure.packing = Packing::WithScan;
        // Before the offer, since the puller hears nothing after its claim. The next tick replaces a copy that went in vain.
        extra = copied.withdraw(store, &place, extra);
        let limits = Limits::of(&store.repo.config, false);
        let answer = limits.and_then(|limits| departure.capture(store, &place, options, limits)).and_then(|outgoing| {
            extra.notices.extend(guard::missing_at_source(&place.repo, &outgoing.handoff.capsule, options));
            self.offer(&outgoing, options, asker, &extra)
        });
        departure.cancel(&mut self.session.store).and(answer)
    }

    fn offer(&mut self, outgoing: &Outgoing, options: &Options, asker: &Asker, extra: &Report) -> Result<Reply> {
        let (mut lack, capsule) = (None, &outgoing.handoff.capsule);
        loop {
            let store = &mut self.session.store;
            let limits = Limits::of(&store.repo.config, false)?;
            let payload = outgoing.payload(&outgoing.assumed(lack.as_ref(), options.full), limits)?;
            self.link.send(&Reply::Offered(Box::new(extra.clone())))?;
            self.link.send_stream(0, |out| payload.write_head(out).and_then(|()| payload.write_body(out)))?;
            if lack.is_none() && !options.dry_run {
                outgoing.pin(store)?;
                if options.keep && outgoing.is_first_attempt() {
                    outgoing.record_offer(store, Peer { name: asker.name.clone(), address: None }, Decider::Nobody)?;
                }
            }
            match self.link.receive()? {
                Request::Lack(said) if lack.is_none() => lack = Some(said),
                Request::Claim { subject, claimant } if options.fences() => {
                    return self.answer_claim(subject, claimant, Some(capsule)).map(Reply::Verdict);
                }
                Request::Decline => return Ok(Reply::Verdict(Verdict::Refused)),
                other => bail!("{other:?} came out of turn"),
            }
        }
    }

    pub(super) fn answer_claim(
        &mut self,
        subject: Subject,
        claimant: Id,
        on_offer: Option<&Capsule>,
    ) -> Result<Verdict> {
        let store = &mut self.session.store;
        let mut forgotten = Default::default();
        let lane = store.state.lanes.get_mut(&subject.lane).unwrap_or(&mut forgotten);
        let was_open = lane.tenure.fencing_id().is_none();
        let verdict = lane.tenure.answer_claim(
            &mut store.state.verdicts,
            subject,
            claimant,
            on_offer.map(|capsule| capsule.link()),
        );
        let given = (was_open && lane.tenure.fencing_id() == Some(subject.id)).then(|| {
            lane.base = Some(subject.id);
            lane.clone()
        });
        store.save()?;
        given.inspect(|lane| {
            log::record(
                store.repo,
                lane,
                Some(subject.id),
                "pulled from here",
                on_offer.map_or("", |capsule| &capsule.note),
            )
        });
        Ok(verdict)
    }
}
