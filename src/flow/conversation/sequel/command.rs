//! What a push or a pull does about the steps that follow its landing.

use anyhow::{Result, anyhow};

use super::{Sequel, finish, holder, landed};
use crate::{
    agent::RunOptions,
    base::{
        blocker::{AGAIN, Blocker, PEER, Stop},
        id::Id,
    },
    custody::store::Store,
    flow::{Options, carrier::Carrier, report::Report},
    route::{Destination, Route},
    sidecar::capsule::lane_name,
};

/// A relay or a file has no agent to start.
pub fn check_route(destination: &Destination, options: &Options) -> Result<()> {
    if options.agents.run.is_none() || !matches!(destination.route, Route::Relay(_) | Route::File(_)) {
        return Ok(());
    }
    let title = format!("--run needs a machine, and nothing runs on {}", destination.name);
    let fix = format!("git handoff push {}", PEER);
    Err(Blocker::new("run-route", title, fix).detail("Give --run to the pull that takes it.").into())
}

/// Has the other side of a push finish. A plain handoff asks nothing.
pub fn finish_there(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    report: Report,
    options: &Options,
) -> Result<Report> {
    complete(report, options, |id, run| carrier.finish(store, id, run).map_err(|error| carrier.explain(error)))
}

/// Finishes a pull.
pub fn finish_here(store: &Store<'_>, report: Report, options: &Options) -> Result<Report> {
    if report.unchanged { Ok(report) } else { complete(report, options, |id, run| finish(store, id, run)) }
}

fn complete(
    mut report: Report,
    options: &Options,
    finish: impl FnOnce(Id, Option<&RunOptions>) -> Result<Report>,
) -> Result<Report> {
    let Some(handoff) = report.handoff.as_ref().filter(|_| !options.dry_run) else { return Ok(report) };
    let run = options.agents.run.as_ref();
    if run.is_none() && !report.is_unfinished && !(report.unchanged && handoff.has_attachments()) {
        return Ok(report);
    }
    // Not a blocker, which would say that nothing has changed.
    let finished = finish(handoff.id, run).map_err(|error| {
        let mut stop = Stop::of(&error);
        let fixes = stop.blockers_mut().iter().filter(|blocker| !blocker.fix.contains(AGAIN));
        let fixes: String = fixes.map(|blocker| format!("\n{}", blocker.fix)).collect();
        anyhow!(
            "{} has landed, but {stop}{fixes}\nThe same command carries on, and never prompts twice; `git handoff resume` at the destination continues by hand.",
            lane_name(report.branch.as_deref())
        )
    })?;
    report.notices.extend(finished.notices);
    Ok(Report { run: finished.run, is_unfinished: false, ..report })
}

/// The landings that an interrupted pull has left unfinished: those of `lane`, and those whose run is asked for again.
pub fn unfinished(store: &Store<'_>, lane: Option<Id>, branch: Option<&str>, options: &Options) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for Sequel { handoff, owed, .. } in Sequel::all(store)?.into_iter().filter(|_| !options.dry_run) {
        let is_own = lane.is_some_and(|lane| store.state.lanes[&lane].base == Some(handoff));
        if (is_own && owed.has_files()) || (owed.run && options.agents.run.is_some() && (is_own || branch.is_none())) {
            let (top, came) = landed(store, handoff)?;
            let branch = holder(store, handoff).and_then(|lane| lane.branch.clone());
            reports.push(Report {
                branch,
                path: Some(top.root.as_path().into()),
                is_unfinished: true,
                ..Report::of(&came)
            });
        }
    }
    Ok(reports)
}
