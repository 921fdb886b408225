//! `--wait`: before a push or a pull, waits until the source's agents are at rest.

use anyhow::Result;

use super::{Watch, ask, deferred::defer};
use crate::{
    custody::store::State,
    flow::{
        Options,
        carrier::name_peer,
        conversation::{
            WhenBusy,
            outbound::{Outbound, announce},
            sequel,
        },
        lanes::{self, Place},
        message::Wanted,
        report::Report,
        sandbox,
    },
    git::Repo,
    route::{Destination, Route, machine::dial::IsRelay},
    snapshot::position,
};

/// The agents of each of `places` that could leave.
pub(super) fn outbounds(repo: &Repo, place: Option<Place>, options: &Options) -> Result<Vec<Outbound>> {
    let state = State::read(repo)?;
    let places = place.map_or_else(|| lanes::all_places(repo, &state), |place| Ok(vec![place]))?;
    let is_here = |place: &&Place| place.lane(&state).is_none_or(|id| state.lanes[&id].tenure.fencing_id().is_none());
    places.iter().filter(is_here).map(|place| Outbound::new(place, &state, options)).collect()
}

/// Comes before a push of this lane, or of `all`. With a report, the push is left to a process that outlasts the turn.
pub fn before_push(repo: &Repo, destination: &Destination, all: bool, options: &Options) -> Result<Option<Report>> {
    if !matches!(options.agents.when_busy, WhenBusy::Wait | WhenBusy::Stop) || options.dry_run {
        return Ok(None);
    }
    sequel::check_route(destination, options).map_err(|error| name_peer(error, destination))?;
    let place = (!all).then(|| Place::of(repo)).transpose()?;
    let mut outbounds = outbounds(repo, place, options)?;
    for outbound in &outbounds {
        if let Some(caller) = outbound.busy_caller()? {
            return defer(repo, destination, outbound, &caller, options).map(Some);
        }
    }
    if options.agents.when_busy == WhenBusy::Wait {
        outbounds.iter_mut().try_for_each(|outbound| outbound.wait(&mut announce()))?;
    }
    Ok(None)
}

/// Comes before a pull of `branch`, of this lane, or of `all`.
pub fn before_pull(
    repo: &Repo,
    source: &Destination,
    branch: Option<&str>,
    all: bool,
    options: &Options,
) -> Result<()> {
    if options.agents.when_busy != WhenBusy::Wait || options.dry_run || !matches!(source.route, Route::Machine(_)) {
        return Ok(());
    }
    let state = State::read(repo)?;
    let lane = match branch {
        Some(branch) => state.lane_of_branch(branch),
        None => state.lane_at(repo, &position::position(repo)?),
    };
    let wanted = (!all).then(|| Wanted { branch: branch.map(Into::into), lane, ..Wanted::default() });
    let mut tell = announce();
    for machine in sandbox::machines(&state, source, lane.filter(|_| !all)) {
        let watch = Watch::Rest { wanted: wanted.clone(), options: Box::new(options.clone()) };
        match ask(repo, &machine, watch, &mut |reason| tell(&String::from_utf8_lossy(reason))) {
            Err(error) if !error.is::<IsRelay>() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
