//! Handing off through a file. Nothing can arbitrate there, so an offer is never settled until the lane comes home.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Carrier, Fetched};
use crate::{
    base::{
        blocker,
        blocker::{Blocker, Stop},
        durable,
        id::Id,
    },
    custody::{lane::Claim, store::Store, tenure::Decider, verdict::Verdict},
    flow::{
        Options, Person,
        depart::{Outgoing, settle},
        lanes::Place,
        message::Wanted,
        pair,
        pair::key_for,
        receive::intake_sealed,
        report::Report,
        status::{Remote, Waiting},
    },
    git::Repo,
    landing::site::Site,
    route::{Destination, file},
    sidecar::{capsule::Capsule, limits::Limits, payload::Head},
};

pub struct FileCarrier<'r> {
    pub repo: &'r Repo,
    pub destination: Destination,
    pub path: PathBuf,
}

impl FileCarrier<'_> {
    fn capsule(&self) -> Result<Capsule> {
        Ok(Head::read(&mut file::open(&self.path)?.0, self.limits()?)?.handoff.capsule)
    }
}

impl Carrier for FileCarrier<'_> {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn limits(&self) -> Result<Limits> {
        Limits::of(&self.repo.config, false)
    }

    fn begin_offer(&mut self, store: &Store<'_>, _: &Place, lane: Id, _: &Options) -> Result<()> {
        let on_offer = store.state.lanes.get(&lane).and_then(|lane| lane.tenure.fencing_id());
        if self.path.symlink_metadata().is_ok()
            && !on_offer.is_some_and(|id| self.capsule().is_ok_and(|found| found.id == id))
        {
            return Err(file::exists(&self.path).into());
        }
        Ok(())
    }

    fn offer(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        _: &dyn Person,
    ) -> Result<Report> {
        let capsule = &outgoing.handoff.capsule;
        let mut report =
            Report { peer: Some(self.destination.name.clone()), waiting: true, ..Report::of(&outgoing.handoff) };
        let is_written = !outgoing.is_first_attempt() && self.path.exists();
        if is_written && !options.full {
            return durable::flush(durable::folder_of(&self.path)).map(|()| Report { unchanged: true, ..report });
        }
        let payload = outgoing.payload(&outgoing.assumed_from_origin(options.full)?, self.limits()?)?;
        if options.dry_run {
            return Ok(report);
        }
        let (key, is_new) = key_for(store, capsule.lane, options)?;
        report.notices.extend(is_new.then(|| pair::how_to_pair(&key)));
        let written = file::prepare(&self.path, payload, &key)?;
        outgoing.pin(store)?;
        outgoing.record_offer(store, self.destination.peer(), Decider::Nobody)?;
        match if is_written { durable::publish(written, &self.path) } else { file::publish(written, &self.path) } {
            Err(error) if outgoing.is_first_attempt() && !self.capsule().is_ok_and(|found| found.id == capsule.id) => {
                settle(store, capsule.lane, capsule.id, Decider::Nobody, Verdict::Refused).and(Err(error))
            }
            published => published.map(|()| report),
        }
    }

    fn withdraw(&mut self, _: &mut Store<'_>, _: Id) -> Result<Verdict> {
        let blocker = Blocker::new(
            "cannot-abort",
            "a file cannot be taken back, since a copy of it may have landed",
            "git handoff release --force",
        );
        Err(blocker.detail("If you know that nobody has pulled it, delete it and lift the fence.").into())
    }

    /// A file's handoff cannot be taken back, but the sender can write the same one again.
    fn explain(&mut self, mut error: anyhow::Error) -> anyhow::Error {
        let blockers = Stop::blockers_in(&mut error).iter_mut();
        for blocker in blockers.filter(|blocker| blocker.code == "handoff-invalid") {
            blocker.fix = "git handoff push \"$(mktemp -d)/handoff.bundle\" --full".into();
        }
        error
    }

    fn look(&mut self, _: &mut Store<'_>) -> Result<Remote> {
        Ok(Remote { waiting: vec![Waiting::of(&self.capsule()?)], ..Remote::default() })
    }

    fn list(&mut self, _: &mut Store<'_>, _: &Options) -> Result<Vec<Wanted>> {
        Ok(vec![Wanted { branch: self.capsule()?.position.branch, ..Wanted::default() }])
    }

    fn fetch(&mut self, store: &mut Store<'_>, site: Site, wanted: &Wanted, options: &Options) -> Result<Fetched> {
        if wanted.branch.is_some() {
            let capsule = self.capsule()?;
            if capsule.position.branch != wanted.branch && Some(capsule.lane) != wanted.lane {
                let title = format!("the file holds {}", capsule.lane_name());
                return Err(Blocker::new("lane-missing", title, format!("git handoff pull {}", blocker::PEER)).into());
            }
        }
        let (mut payload, key) = file::open(&self.path)?;
        let mut fetched = intake_sealed(store, site, &mut payload, self.limits()?, options, &key)?;
        if let (Fetched::Handoff(_, report), false) = (&mut fetched, options.keep) {
            report.notices.push("Pull this file in no other clone: nothing could stop both from committing.".into());
        }
        Ok(fetched)
    }

    fn claim_terms(&self, _: &Store<'_>) -> Option<(Claim, Id)> {
        None
    }

    fn claim(&mut self, _: &mut Store<'_>, _: &Capsule, _: Id, _: bool) -> Result<Verdict> {
        bail!("a file takes no claims")
    }
}
