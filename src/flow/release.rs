//! Lifting a fence: by taking the handoff back where that can be done, else on a person's word.

use anyhow::{Result, anyhow};

use super::{
    Person, carrier,
    depart::settle,
    finished::is_finished,
    lanes::{Place, refusal},
    park,
    push::unknown,
    report::Report,
    session::{self, Session},
    unpark,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Stop},
        id::Id,
    },
    custody::{
        lane::Lane,
        log,
        store::Store,
        tenure::{Custody, Decider, Refusal},
        verdict::Verdict,
    },
    git::Repo,
    sidecar::capsule::lane_name,
};

#[derive(Clone, Copy, Default)]
pub struct Release {
    pub force: bool,
    /// Clear the stale copy first.
    pub discard: bool,
    pub dry_run: bool,
}

/// The named branch's lane or this worktree's, if it is fenced; else the report that there is nothing to do.
fn fenced_lane(session: &Session<'_>, branch: Option<&str>) -> Result<Result<(Id, Lane), Report>> {
    let (repo, state) = (session.store.repo, &session.store.state);
    let place = branch.map_or_else(|| Place::of(repo), |branch| Place::of_branch(repo, branch))?;
    let own = place.lane(state).filter(|id| state.lanes[id].tenure.is_fenced() || state.lanes[id].parked);
    // A detached lane that its worktree has left can be named in no other way.
    let was_left =
        |lane: &Lane| lane.branch.is_none() && lane.worktree == repo.worktree_name() && lane.tenure.is_fenced();
    let left = || state.lanes.iter().find(|(_, lane)| branch.is_none() && was_left(lane)).map(|(id, _)| *id);
    let notice = format!("{} is not fenced.", lane_name(place.position.branch.as_deref()));
    Ok(own
        .or_else(left)
        .map(|id| (id, state.lanes[&id].clone()))
        .ok_or(Report::unchanged(place.position.branch, notice)))
}

fn taken_back(lane: &Lane) -> String {
    format!("Took back {}. It is yours again.", lane.name())
}

pub fn abort(repo: &Repo, branch: Option<&str>, dry_run: bool) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    let (id, lane) = match fenced_lane(&session, branch)? {
        Ok(fenced) => fenced,
        Err(report) => return Ok(report),
    };
    if dry_run {
        let notice = format!("Would ask {} to refuse the handoff of {}.", lane.peer_name(), lane.name());
        return Ok(Report::unchanged(lane.branch, notice));
    }
    take_back(&mut session, id)?;
    let report = Report::done(lane.branch.clone(), taken_back(&lane));
    unpark::put_back(&mut session.store, id, report)
}

/// Succeeds only if the lane is free afterwards, and nobody else can ever hold it by this handoff.
fn take_back(session: &mut Session<'_>, id: Id) -> Result<()> {
    let (repo, lane) = (session.store.repo, session.store.state.lanes[&id].clone());
    let accepted = || {
        let title = format!("{} has been accepted at {} already", lane.name(), lane.peer_name());
        anyhow::Error::from(Blocker::new("already-accepted", title, lane.way_back()))
    };
    if lane.tenure.arrival.is_some() {
        return Err(refusal(Refusal::Arriving, &lane).into());
    }
    let Some((handoff, decider)) = lane.tenure.fencing_id().zip(lane.tenure.decider()) else {
        session.store.lane(id).tenure.cancel();
        return session.store.save();
    };
    let is_away = matches!(lane.tenure.custody, Custody::Away { .. });
    // Only a machine can give a lane up again, by `undo`.
    let destination = session::other_end(repo, &session.store.state, &lane)?
        .filter(|_| !is_away || decider != Decider::Relay)
        .ok_or_else(accepted)?;
    let verdict = match carrier::within(session, &destination, |store, carrier| carrier.withdraw(store, id)) {
        Ok(verdict) => verdict,
        Err(error) if Stop::of(&error).has_code("cannot-abort") => return Err(error),
        Err(_) if is_away => return Err(accepted()),
        Err(error) => return Err(unknown(error, &lane)),
    };
    if verdict == Verdict::Refused {
        session.store.lane(id).tenure.take_back(handoff, decider);
    }
    settle(&mut session.store, id, handoff, decider, verdict)?;
    if verdict == Verdict::Refused { Ok(()) } else { Err(accepted()) }
}

pub fn release(repo: &Repo, branch: Option<&str>, how: Release, person: &dyn Person) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    let (id, lane) = match fenced_lane(&session, branch)? {
        Ok(fenced) => fenced,
        Err(report) => return Ok(report),
    };
    let (name, peer) = (lane.name(), lane.peer_name());
    if how.dry_run {
        let notice = format!("Would lift the fence on {name}, which was handed to {peer}.");
        return Ok(Report::unchanged(lane.branch.clone(), notice));
    }
    let is_finished = is_finished(repo, &lane)?;
    // An open offer is withdrawn even so, lest somebody take it later.
    let is_settled = matches!(lane.tenure.custody, Custody::Away { .. }) && (how.force || is_finished);
    let withdrawal = if is_settled { Err(anyhow!("it was accepted")) } else { take_back(&mut session, id) };
    session.store.reload()?;
    let notice = match &withdrawal {
        Ok(()) => taken_back(&lane),
        Err(_) if is_finished => format!("What was sent of {name} is all in upstream, so its fence is lifted."),
        Err(why) => {
            let risk = format!("{peer} may hold {name}, and both could then commit");
            if !how.force && person.confirm(&format!("{risk}. Lift the fence all the same?")) != Some(true) {
                let way_back = lane.way_back();
                let detail =
                    format!("It could not be taken back: {why:#}.\nTo bring the work home instead: {way_back}");
                return Err(Blocker::new("needs-force", risk, format!("{AGAIN} --force")).detail(detail).into());
            }
            format!("Lifted the fence on {name} by force. {peer} may hold it too, so two clones can now commit on it.")
        }
    };
    let event = if is_finished { "finished upstream" } else { "released by force" };
    lift(&mut session.store, id, &lane, how.discard, event, Report::done(lane.branch.clone(), notice))
}

/// Frees the lane, whose record was `lane`, and adds to `report`. With `discard` its stale copy is cleared first.
pub(super) fn lift(
    store: &mut Store<'_>,
    id: Id,
    lane: &Lane,
    discard: bool,
    event: &str,
    mut report: Report,
) -> Result<Report> {
    let repo = store.repo;
    let place = Place::of_lane(repo, lane).ok().flatten().filter(|place| place.is_checked_out && discard);
    if let Some(place) = place {
        let cleared = park::clear(store, &place.repo, id, lane.tenure.fencing_id(), false)?;
        report = Report { notices: [cleared.notices, report.notices].concat(), unchanged: false, ..cleared };
    }
    let record = store.lane(id);
    if !discard && !record.tenure.is_fenced() {
        return unpark::put_back(store, id, report);
    }
    if std::mem::take(&mut record.parked) && !discard {
        report.notices.push("Its uncommitted work was parked. `git handoff undo` puts that back.".into());
    }
    if record.tenure.is_fenced() {
        record.base = record.last_snapshot();
        record.tenure.release();
        (record.relay, record.claim, record.submodules) = (None, None, Vec::new());
        log::record(repo, record, lane.tenure.fencing_id(), event, "");
    }
    store.save().map(|()| report)
}
