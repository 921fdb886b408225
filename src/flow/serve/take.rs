//! Takes a handoff that is pushed here. This side decides it.

use std::path::Path;

use anyhow::{Result, bail};

use super::Server;
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Stop},
        id::Id,
        user,
    },
    custody::{
        lane::Peer,
        tenure::Decider,
        verdict::{Subject, Verdict},
    },
    flow::{
        Nobody, Options,
        depart::subject,
        fast_forward,
        message::{Intent, Refused, Reply, Request},
        receive::{Gate, Intake, intake_head},
        report::Report,
    },
    git::config::Config,
    landing::journal::Purpose,
    route::machine::link::Link,
    sidecar::{capsule::Capsule, limits::Limits, payload::Head},
};

fn wait_for_commit(link: &mut Link, own: Id) -> Result<()> {
    loop {
        match link.receive()? {
            Request::Commit(decider) if decider == Decider::Clone(own) => return Ok(()),
            // The sender guessed wrongly who is here, and will say it again.
            Request::Commit(_) => {}
            other => bail!("{other:?} came out of turn"),
        }
    }
}

/// A dry run into a repository that is not there yet.
pub fn pretend(link: &mut Link, root: &Path) -> Result<()> {
    loop {
        if let Request::Offer { .. } = link.receive()? {
            let limits = Limits::of(&Config::global()?, false)?;
            let report = Report::of(&link.read_stream(|stream| Head::read(stream, limits))?.handoff);
            let notices = vec!["The repository would be made there first.".into()];
            link.send(&Reply::Done(Box::new(Report { path: Some(root.into()), notices, ..report })))?;
        }
    }
}

impl Server<'_, '_> {
    pub(super) fn take(&mut self, options: &Options, purpose: Intent) -> Result<Reply> {
        let (store, site, mut capsule) = (&self.session.store, &mut self.site, None);
        let taken = self.link.read_stream(|stream| {
            let head = Head::read(stream, Limits::of(&store.repo.config, false)?)?;
            capsule = Some(head.handoff.capsule.clone());
            intake_head(store, site, head, stream, options, purpose, None)
        });
        let own = self.session.store.state.clone;
        let landed = taken.and_then(|taken| match taken {
            Intake::Lack(lack) => Ok(Reply::Lack(lack)),
            Intake::Landed(report) => {
                let id = capsule.as_ref().map(|capsule| capsule.id);
                let resumed = self
                    .session
                    .take_resumed(|purpose| matches!(purpose, Purpose::Land { handoff, .. } if Some(*handoff) == id));
                Ok(Reply::Done(resumed.map_or(report, Box::new)))
            }
            Intake::Stored(reception) if purpose == Intent::FastForward => {
                reception.check_connected()?;
                wait_for_commit(self.link, own)?;
                fast_forward::follow(&mut self.session.store, &reception.handoff.capsule, options)
                    .map(|report| Reply::Done(Box::new(report)))
            }
            Intake::Stored(mut reception) => {
                reception.is_dialled = true;
                let peer = self.peer(&reception.handoff.capsule);
                let gate = Gate::Own(&mut || wait_for_commit(self.link, own));
                reception
                    .land(&mut self.session.store, peer, options, &Nobody, gate)
                    .map(|report| Reply::Done(Box::new(report)))
            }
        });
        match (landed, capsule) {
            // A link that was lost is no reason to refuse the same handoff on the next.
            (Err(error), Some(capsule)) if self.link.fault.is_none() && !options.dry_run && purpose == Intent::Land => {
                self.turn_down(&error, &capsule)
            }
            (Err(error), None) => self.stopped(&error, Refused::ThisTime),
            (answer, _) => answer,
        }
    }

    fn peer(&self, capsule: &Capsule) -> Peer {
        let (source, home) = (&capsule.source, user::home().unwrap_or_default());
        let name = if self.is_local {
            home.join(source.path.as_path()).to_string_lossy().into()
        } else {
            source.machine.clone()
        };
        Peer { name, address: None }
    }

    fn turn_down(&mut self, error: &anyhow::Error, capsule: &Capsule) -> Result<Reply> {
        let is_known = self.session.store.reload().is_ok();
        let is_decided =
            self.session.store.state.verdicts.get(capsule.id).is_some_and(|verdict| verdict != Verdict::Refused);
        if !is_known || is_decided {
            let blocker = Blocker::new(
                "outcome-unknown",
                "the destination has taken the lane, but has not finished landing it",
                AGAIN,
            );
            return Ok(Reply::Stopped {
                stop: Stop::Unknown(blocker.detail(format!("{error:#}"))),
                refused: Refused::Unproven,
            });
        }
        let is_recorded = self.refuse(subject(capsule)).is_ok_and(|verdict| verdict == Verdict::Refused);
        self.stopped(error, if is_recorded { Refused::ForGood } else { Refused::ThisTime })
    }

    /// Writes a refusal unless the handoff is decided already, so that a late copy of it loses.
    pub(super) fn refuse(&mut self, subject: Subject) -> Result<Verdict> {
        let store = &mut self.session.store;
        let lanes = || store.state.lanes.values();
        if lanes().any(|lane| lane.tenure.arrival.is_some_and(|arrival| arrival.id() == subject.id)) {
            bail!("a pull of that handoff is unfinished there");
        }
        if store.state.verdicts.get(subject.id).is_none() && lanes().any(|lane| lane.tenure.has_seen(subject.id)) {
            return Ok(Verdict::Accepted { nonce: store.state.clone });
        }
        let verdict = store.state.verdicts.decide(subject, Verdict::Refused);
        store.save().map(|()| verdict)
    }
}
