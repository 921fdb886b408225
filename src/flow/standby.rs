//! `push --standby`, and what a real push does about the copies that it leaves behind.

use anyhow::Result;

use super::{
    Options, carrier,
    lanes::{self, Place, refusal},
    report::{LaneOutcome, Report},
};
use crate::{
    base::id::Id,
    custody::{store::Store, tenure::Refusal},
    git::Repo,
    route::Destination,
    sidecar::capsule::lane_name,
};

pub(super) fn copy(repo: &Repo, destination: Destination, options: &Options) -> Result<Report> {
    carrier::with(repo, destination, options, false, |session, carrier| {
        let (store, places) = (&mut session.store, [Place::of(repo)?]);
        let outcome = carrier.keep_copies(store, &places, options)?.pop();
        let lane = places[0].lane(&store.state).map(|id| &store.state.lanes[&id]);
        if let Some(lane) = lane.filter(|lane| lane.tenure.is_fenced()) {
            return Err(refusal(Refusal::Fenced, lane).into());
        }
        let branch = places[0].position.branch.clone();
        let idle = format!("{} has nothing to send, so it needs no standby copy.", lane_name(branch.as_deref()));
        outcome.map_or(Ok(Report::unchanged(branch, idle)), |(_, outcome)| outcome)
    })
}

pub(super) fn copy_all(repo: &Repo, destination: Destination, options: &Options) -> Result<Vec<LaneOutcome>> {
    carrier::with(repo, destination, options, false, |session, carrier| {
        let places = lanes::all_places(repo, &session.store.state)?;
        carrier.keep_copies(&mut session.store, &places, options)
    })
}

/// The lanes that had standby copies when a push began.
pub(super) struct Copied(Vec<Id>);

impl Copied {
    /// Fences those of `places` whose copy was taken. Where none has a copy, it does nothing at all.
    pub fn check(store: &mut Store<'_>, places: &[Place]) -> Result<Self> {
        let is_copied = |id: &Id| store.state.lanes[id].standby.is_some() && !store.state.lanes[id].tenure.is_fenced();
        let lanes: Vec<Id> = places.iter().filter_map(|place| place.lane(&store.state)).filter(is_copied).collect();
        // A relay that is out of reach must not stop a handoff to a machine that is not.
        if !lanes.is_empty() && carrier::check_copies(store).is_err() {
            return store.reload().map(|()| Self(Vec::new()));
        }
        Ok(Self(lanes))
    }

    /// The refusal for a lane whose copy has turned out to be taken.
    pub fn refusal(&self, store: &Store<'_>, place: &Place) -> Option<anyhow::Error> {
        let lane = &store.state.lanes[&place.lane(&store.state).filter(|id| self.0.contains(id))?];
        let detail = "Its standby copy was taken. Edits made here since then are kept, or named, when it returns.";
        lane.tenure.is_fenced().then(|| refusal(Refusal::Fenced, lane).detail(detail).into())
    }

    /// Comes after the handoff, so that a push that fails leaves the copy standing.
    pub fn withdraw(&self, store: &mut Store<'_>, place: &Place, mut report: Report) -> Report {
        let Some(sent) = place.lane(&store.state).filter(|id| store.state.lanes[id].tenure.is_fenced()) else {
            return report;
        };
        if self.0.contains(&sent) {
            // The lane's record says whether it worked.
            let _ = carrier::withdraw_copies(store, &|id, _| id == sent);
        }
        report.notices.extend(store.state.lanes[&sent].standby.as_ref().map(|copy| {
            format!(
                "Its older standby copy could not be withdrawn from {}, and another clone may take it.",
                copy.peer.name
            )
        }));
        report
    }
}
