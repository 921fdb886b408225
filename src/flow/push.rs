//! Sends a lane, on any route.

use anyhow::Result;

use super::{
    Options, Person,
    carrier::{self, Carrier},
    conversation::{guard, sequel, watch},
    depart::{Departure, Outgoing, Packing},
    drift::edited_since,
    due::has_something_to_send,
    lanes::{self, Place},
    report::{LaneOutcome, Report},
    session::route_changed,
    standby::{self, Copied},
};
use crate::{
    base::{blocker::Stop, interrupt},
    custody::{
        lane::Lane,
        log,
        store::Store,
        tenure::{Custody, Decider},
    },
    git::Repo,
    route::{Destination, Route},
    sidecar::{capsule::Kind, store},
};

pub fn push(repo: &Repo, destination: Destination, options: &Options, person: &dyn Person) -> Result<Report> {
    if options.standby {
        return standby::copy(repo, destination, options);
    }
    if let Some(deferred) = watch::before_push(repo, &destination, false, options)? {
        return Ok(deferred);
    }
    let peer = destination.peer();
    carrier::with(repo, destination, options, true, |session, carrier| {
        let (store, place) = (&mut session.store, Place::of(repo)?);
        let copied = Copied::check(store, std::slice::from_ref(&place))?;
        if let Some(refusal) = copied.refusal(store, &place) {
            return Err(refusal);
        }
        send(store, carrier, &place, options, person).map(|report| copied.withdraw(store, &place, report))
    })
    .inspect_err(|error| watch::log_if_deferred(repo, None, &peer, error))
}

/// Every lane that has something to hand over, through one connection.
pub fn push_all(
    repo: &Repo,
    destination: Destination,
    options: &Options,
    person: &dyn Person,
) -> Result<Vec<LaneOutcome>> {
    if options.standby {
        return standby::copy_all(repo, destination, options);
    }
    if let Some(deferred) = watch::before_push(repo, &destination, true, options)? {
        return Ok(vec![(deferred.branch.clone(), Ok(deferred))]);
    }
    let peer = destination.peer();
    carrier::with(repo, destination, options, true, |session, carrier| {
        let store = &mut session.store;
        let (mut outcomes, places) = (Vec::new(), lanes::all_places(repo, &store.state)?);
        let copied = Copied::check(store, &places)?;
        let taken: Vec<_> = places.iter().map(|place| copied.refusal(store, place)).collect();
        carrier.begin_many(store, options)?;
        for (place, taken) in places.iter().zip(taken) {
            interrupt::check()?;
            let is_due = match place.lane(&store.state).map(|id| &store.state.lanes[&id]) {
                Some(lane) if lane.tenure.is_fenced() => {
                    // Its run may not have been started yet.
                    let may_run = options.agents.run.is_some() && carrier.destination().is(lane.peer.as_ref());
                    Ok(may_run || !matches!(lane.tenure.custody, Custody::Here | Custody::Away { .. }))
                }
                _ => has_something_to_send(place, &store.state, options),
            };
            // Each lane gets a worktree of its own there, as it has here.
            let worktree = options.worktree || !place.repo.worktree_name().is_empty() || !place.is_checked_out;
            let outcome = match (taken, is_due) {
                (None, Ok(false)) => continue,
                (Some(error), _) | (_, Err(error)) => Err(error),
                (None, Ok(true)) => send(store, carrier, place, &Options { worktree, ..options.clone() }, person)
                    .map(|report| copied.withdraw(store, place, report)),
            };
            let explained =
                |error| place.locate_fixes(repo, carrier::name_peer(carrier.explain(error), carrier.destination()));
            let outcome =
                outcome.map_err(explained).inspect_err(|error| watch::log_if_deferred(repo, Some(place), &peer, error));
            outcomes.push((place.position.branch.clone(), outcome));
        }
        Ok(outcomes)
    })
    .inspect_err(|error| watch::log_if_deferred(repo, None, &peer, error))
}

fn send(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    place: &Place,
    options: &Options,
    person: &dyn Person,
) -> Result<Report> {
    sequel::check_route(carrier.destination(), options)?;
    let report = hand_over(store, carrier, place, options, person)?;
    let mut report = sequel::finish_there(store, carrier, report, options)?;
    guard::offer(&place.repo, &mut report, options, person);
    Ok(report)
}

fn hand_over(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    place: &Place,
    options: &Options,
    person: &dyn Person,
) -> Result<Report> {
    if let Some(lane) = place.lane(&store.state).map(|id| store.state.lanes[&id].clone())
        && let Some(report) = finish_earlier(store, carrier, place, &lane, options, person)?
    {
        return Ok(report);
    }
    let mut departure = Departure::begin(store, place, carrier.destination().peer(), options)?;
    if matches!(&carrier.destination().route, Route::Machine(address) if address.sandbox().is_none()) {
        departure.packing = Packing::WithCapture;
    }
    let mut attempt = || {
        carrier.begin_offer(store, place, departure.lane, options)?;
        let outgoing = departure.capture(store, place, options, carrier.limits()?)?;
        let report = carrier.offer(store, &outgoing, options, person)?;
        let capsule = &outgoing.handoff.capsule;
        if !options.dry_run {
            let event = if capsule.kind == Kind::Copy { "copied" } else { "sent" };
            log::record(store.repo, &store.state.lanes[&departure.lane], Some(capsule.id), event, &capsule.note);
        }
        Ok(report)
    };
    attempt().or_else(|error: anyhow::Error| {
        departure.cancel(store)?;
        let lane = store.state.lanes.get(&departure.lane).filter(|lane| options.fences() && lane.tenure.is_fenced());
        Err(if let Some(lane) = lane { unknown(carrier.explain(error), lane) } else { error })
    })
}

/// The same command finishes the same handoff, or finds it finished.
fn finish_earlier(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    place: &Place,
    lane: &Lane,
    options: &Options,
    person: &dyn Person,
) -> Result<Option<Report>> {
    let destination = carrier.destination();
    let Some(id) =
        lane.tenure.fencing_id().filter(|_| options.kind() == Kind::Handoff && lane.tenure.arrival.is_none())
    else {
        return Ok(None);
    };
    let is_file_again =
        lane.tenure.decider() == Some(Decider::Nobody) && matches!(destination.route, Route::File(_)) && options.full;
    if !destination.is(lane.peer.as_ref()) && !is_file_again {
        return if lane.peer.as_ref().is_some_and(|peer| peer.address.is_some() && peer.name == destination.name) {
            Err(route_changed(lane, destination).into())
        } else {
            Ok(None)
        };
    }
    let mut report = if matches!(lane.tenure.custody, Custody::Offered { .. }) && !options.dry_run {
        let outgoing = Outgoing::stored(store.repo, lane, id)?;
        carrier.begin_offer(store, place, outgoing.handoff.capsule.lane, options)?;
        match carrier.offer(store, &outgoing, options, person) {
            Ok(report) => report,
            Err(error) => {
                store.reload()?;
                return match store
                    .state
                    .lanes
                    .get(&outgoing.handoff.capsule.lane)
                    .filter(|lane| lane.tenure.is_fenced())
                {
                    Some(lane) => Err(unknown(carrier.explain(error), lane)),
                    // That handoff is refused for good, so the lane is free to go as it is now.
                    None => Ok(None),
                };
            }
        }
    } else {
        let sent = store::load(store.repo, id)?.as_ref().map(Report::of).unwrap_or_default();
        Report { unchanged: true, branch: lane.branch.clone(), peer: Some(destination.name.clone()), ..sent }
    };
    if let Some(sent) = store::load(store.repo, id)?.filter(|_| !lane.parked) {
        // The handoff stands, whatever keeps us from looking at the worktree now.
        report.edited_since = edited_since(place, &sent).unwrap_or_default();
    }
    Ok(Some(report))
}

/// Any failure that leaves the lane on offer means that nobody here knows who holds it.
pub(super) fn unknown(error: anyhow::Error, lane: &Lane) -> anyhow::Error {
    use crate::base::blocker::{AGAIN, Blocker};
    let cause = match Stop::of(&error) {
        Stop::Unknown(_) => return error,
        stop if stop.has_code("file-exists") || stop.has_code("too-large") => return error,
        Stop::Blocked(blockers) => blockers
            .iter()
            .map(|blocker| format!("{}\n{}", blocker.title, blocker.detail))
            .collect::<Vec<_>>()
            .join("\n"),
        other => other.to_string(),
    };
    let title =
        format!("it is not known whether {} changed hands with {}, so it stays fenced", lane.name(), lane.peer_name());
    Stop::Unknown(Blocker::new("outcome-unknown", title, AGAIN).detail(cause.trim())).into()
}
