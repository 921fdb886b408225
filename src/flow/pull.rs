//! Takes a lane, on any route: fetch, verify and plan, then claim, then land.

use anyhow::Result;

use super::{
    Options, Person,
    carrier::{self, Carrier, Fetched},
    conversation::{WhenBusy, inbound, sequel, watch},
    message::Wanted,
    push::unknown,
    receive::{Gate, Reception, review::Review},
    report::{LaneOutcome, Report},
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Stop},
        clock, interrupt,
    },
    custody::{
        store::Store,
        tenure::{Arrival, Decider},
    },
    git::Repo,
    landing::{journal::Purpose, site::Site},
    route::Destination,
    sidecar::{capsule::Kind, store},
    snapshot::position,
};

fn wanted(store: &Store<'_>, branch: Option<&str>) -> Result<Wanted> {
    let lane = match branch {
        Some(branch) => store.state.lane_of_branch(branch),
        None => store.state.lane_at(store.repo, &position::position(store.repo)?),
    };
    let record = lane.map(|id| &store.state.lanes[&id]).filter(|lane| lane.branch.is_some());
    let owed_by = if let Some(Decider::Clone(clone)) = record.and_then(|lane| lane.tenure.decider()) {
        Some(clone)
    } else {
        None
    };
    Ok(Wanted { branch: branch.map(String::from), lane, owed_by, ..Wanted::default() })
}

pub fn pull(
    repo: &Repo,
    destination: Destination,
    branch: Option<&str>,
    options: &Options,
    person: &dyn Person,
) -> Result<Report> {
    watch::before_pull(repo, &destination, branch, false, options)?;
    carrier::with(repo, destination, options, false, |session, carrier| {
        let resumed = session.take_resumed(|purpose| matches!(purpose, Purpose::Land { .. }));
        let store = &mut session.store;
        let wanted = wanted(store, branch)?;
        if let Some(report) = resumed.or(sequel::unfinished(store, wanted.lane, branch, options)?.pop()) {
            let report = Report { peer: Some(carrier.destination().name.clone()), ..report };
            return finish(store, carrier, report, options);
        }
        if let Some(report) = finish_claims(store, carrier, branch, options, person)?.pop() {
            return finish(store, carrier, report, options);
        }
        take(store, carrier, &wanted, options, person)
    })
}

pub fn pull_all(
    repo: &Repo,
    destination: Destination,
    options: &Options,
    person: &dyn Person,
) -> Result<Vec<LaneOutcome>> {
    watch::before_pull(repo, &destination, None, true, options)?;
    carrier::with(repo, destination, options, false, |session, carrier| {
        let store = &mut session.store;
        let mut finished = sequel::unfinished(store, None, None, options)?;
        finished.extend(finish_claims(store, carrier, None, options, person)?);
        let mut outcomes: Vec<LaneOutcome> = finished
            .into_iter()
            .map(|report| (report.branch.clone(), finish(store, carrier, report, options)))
            .collect();
        for wanted in carrier.list(store, options)? {
            interrupt::check()?;
            // The first may take this worktree; a later one must not turn it out again.
            let here = repo.root.as_path().into();
            let is_taken = outcomes
                .iter()
                .any(|(_, outcome)| outcome.as_ref().is_ok_and(|report| report.path.as_ref() == Some(&here)));
            let outcome = take(
                store,
                carrier,
                &wanted,
                &Options { worktree: options.worktree || wanted.is_apart || is_taken, ..options.clone() },
                person,
            );
            outcomes.push((
                wanted.branch,
                outcome.map_err(|error| carrier::name_peer(carrier.explain(error), carrier.destination())),
            ));
        }
        Ok(outcomes)
    })
}

/// Looks at a handoff without taking or fencing it. The report says why, if there is none.
pub fn show(
    repo: &Repo,
    destination: Destination,
    branch: Option<&str>,
    options: &Options,
) -> Result<Result<Review, Report>> {
    let mut options = Options { dry_run: true, ..options.clone() };
    options.agents.when_busy = WhenBusy::Ignore;
    let options = &options;
    carrier::with(repo, destination, options, false, |session, carrier| {
        let store = &mut session.store;
        let shown = match carrier.fetch(store, surveyed(repo)?, &wanted(store, branch)?, options)? {
            Fetched::Handoff(mut reception, _) => reception.review(store, options).map(Ok),
            Fetched::Nothing(report) => Ok(Err(*report)),
        };
        carrier.decline().and(shown)
    })
}

fn surveyed(repo: &Repo) -> Result<Site> {
    let mut site = Site::new(repo.reopen()?, Default::default());
    site.begin_survey().map(|()| site)
}

fn take(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    wanted: &Wanted,
    options: &Options,
    person: &dyn Person,
) -> Result<Report> {
    let taken = carrier.fetch(store, surveyed(store.repo)?, wanted, options).and_then(|fetched| match fetched {
        Fetched::Nothing(report) => Ok(*report),
        Fetched::Handoff(mut reception, from_source) => {
            inbound::check_asked_for(&reception.handoff, carrier.destination(), options)?;
            check_consent(store, &mut reception, options, person)?;
            let mut report = land(store, carrier, *reception, options, person)?;
            report.notices.extend(from_source.notices);
            report.edited_since = from_source.edited_since;
            Ok(report)
        }
    });
    // The source lifts its fence before we return. If it cannot be told, it does so when the link ends.
    let _ = carrier.decline();
    finish(store, carrier, taken?, options)
}

fn finish(store: &mut Store<'_>, carrier: &mut dyn Carrier, report: Report, options: &Options) -> Result<Report> {
    let report = sequel::finish_here(store, report, options)?;
    carrier.after_pull(store, report, options)
}

fn check_consent(store: &Store<'_>, reception: &mut Reception, options: &Options, person: &dyn Person) -> Result<()> {
    let capsule = reception.handoff.capsule.clone();
    let fingerprint = capsule.fingerprint().to_string();
    if let Some(expected) =
        options.expect.as_ref().filter(|expected| !fingerprint.starts_with(&expected.trim().to_lowercase()))
    {
        let title = format!(
            "the handoff is not the one that was shown: its fingerprint is {fingerprint:.16}, not {expected:.16}"
        );
        return Err(
            Blocker::new("fingerprint-changed", title, format!("{AGAIN} --review --expect {fingerprint:.16}")).into()
        );
    }
    let question = if capsule.kind == Kind::Standby && !options.keep {
        let (name, machine, age) = (capsule.lane_name(), &capsule.source.machine, clock::ago(capsule.time));
        format!(
            "No handoff is waiting, but {machine} left a standby copy of {name} {age}. {machine} can still commit until it sees the copy taken. Take it?"
        )
    } else if options.review {
        format!("Take {}?", capsule.lane_name())
    } else {
        return Ok(());
    };
    if options.review {
        let review = reception.review(store, options)?;
        person.show(&review)?;
        if !options.yes {
            review.check_can_land()?;
        }
    }
    if options.yes || options.dry_run || person.confirm(&question) == Some(true) {
        return Ok(());
    }
    Err(Blocker::new("needs-confirmation", "the handoff was not taken", format!("{AGAIN} --yes"))
        .detail(question)
        .into())
}

fn land(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    reception: Reception,
    options: &Options,
    person: &dyn Person,
) -> Result<Report> {
    let (capsule, peer) = (reception.handoff.capsule.clone(), carrier.destination().peer());
    let landed = match carrier.claim_terms(store).filter(|_| capsule.kind != Kind::Copy && !options.keep) {
        Some((claim, nonce)) => {
            let mut ask = |store: &mut Store<'_>, nonce, is_first| carrier.claim(store, &capsule, nonce, is_first);
            reception.land(store, peer, options, person, Gate::Claim { claim, nonce, ask: &mut ask })
        }
        None => reception.land(store, peer, options, person, Gate::Own(&mut || Ok(()))),
    };
    landed.or_else(|error| {
        store.reload()?;
        let is_open = |arrival| matches!(arrival, Arrival::Claiming { id, .. } if id == capsule.id);
        let is_plan = matches!(Stop::of(&error), Stop::Conflict(_) | Stop::Blocked(_))
            && !Stop::of(&error).has_code("unreachable");
        match store.state.lanes.values().find(|lane| lane.tenure.arrival.is_some_and(is_open)) {
            Some(lane) if !is_plan => Err(unknown(carrier.explain(error), lane)),
            _ => Err(error),
        }
    })
}

/// A claim that was interrupted may have won, so it is made again, from what was stored before it.
fn finish_claims(
    store: &mut Store<'_>,
    carrier: &mut dyn Carrier,
    branch: Option<&str>,
    options: &Options,
    person: &dyn Person,
) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for lane in store.state.lanes.clone().into_values().filter(|_| !options.dry_run) {
        let (Some(Arrival::Claiming { id, .. }), Some(claim)) = (lane.tenure.arrival, &lane.claim) else { continue };
        if !carrier.destination().is(Some(&claim.peer))
            || branch.is_some_and(|branch| lane.branch.as_deref() != Some(branch))
        {
            continue;
        }
        let handoff =
            store::load(store.repo, id)?.ok_or_else(|| anyhow::anyhow!("{} is gone", store::sidecar_ref(id)))?;
        let options =
            &Options { keep: false, as_branch: options.as_branch.clone().or(lane.branch.clone()), ..options.clone() };
        carrier.resume_claim(claim, &lane)?;
        let key = claim.reference.as_deref().map(super::pair::key_of_reference).transpose()?.flatten();
        let reception = Reception::open(store, surveyed(store.repo)?, handoff, options, key.map(|key| key.name))?;
        match land(store, carrier, reception, options, person) {
            Err(error) if Stop::of(&error).has_code("already-accepted") => {}
            other => reports.push(other?),
        }
    }
    Ok(reports)
}
