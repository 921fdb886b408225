//! Advances a clean lane that is strictly behind. It trusts no earlier look, and never resets.

use anyhow::{Context, Result, bail};

use super::{
    Options,
    carrier::{self, Carrier, Fetched, machine::Machine},
    depart::Departure,
    lanes::{Place, refusal},
    message::{Intent, Wanted},
    park,
    report::Report,
    session::Session,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Blockers, Stop},
        bytes::Bytes,
        id::Id,
        text::{shell_word, some_of},
    },
    custody::{store::Store, tenure::Refusal},
    git::{Oid, Repo, refs::branch_ref},
    landing::{
        apply::{Ready, Terms},
        journal::Purpose,
        plan::{Action, Resolution},
        site::Site,
        stage::stage,
    },
    route::{Destination, Route},
    sidecar::{
        capsule::Capsule,
        operation::{Leaving, give_up},
    },
    snapshot::position,
};

fn branch_of(place: &Place) -> Result<&str> {
    let blocker = || {
        Blocker::new("not-fast-forward", "HEAD is detached, and only a branch can be fast-forwarded", "git switch -")
    };
    place.position.branch.as_deref().ok_or_else(|| blocker().into())
}

fn no_upstream(repo: &Repo, branch: &str) -> Blocker {
    let Some(remote) = repo.origin() else {
        let title = format!("{branch} has no upstream to follow, and this repository has no remote");
        return Blocker::new("no-destination", title, format!("{AGAIN} <where>"))
            .detail("Name a host, a path or a URL that has the branch.");
    };
    let fix = format!("git push -u {} HEAD", shell_word(remote));
    Blocker::new("not-published", format!("{branch} has no upstream to follow"), fix)
}

/// The tip of `reference` at `remote`, which the user knows as `name`.
fn published(repo: &Repo, remote: &str, name: &str, reference: &str) -> Result<Result<Oid, Blocker>> {
    Ok(repo.fetch_branch(remote, reference)?.ok_or_else(|| {
        let title = format!("{name} has no branch {}", reference.trim_start_matches("refs/heads/"));
        let fix = format!("git push {} {}", shell_word(name), shell_word(format!("HEAD:{reference}")));
        Blocker::new("not-published", title, fix)
    }))
}

/// To this lane's upstream, or to the same branch at `source`.
pub fn fast_forward(repo: &Repo, source: Option<Destination>, options: &Options) -> Result<Report> {
    let branch = branch_of(&Place::of(repo)?)?.to_owned();
    let finish = |session: &mut Session<'_>, target: Result<Oid, Blocker>, name: &str| {
        if let Some(report) = session.take_resumed(|purpose| *purpose == Purpose::FastForward) {
            return Ok(report);
        }
        let (place, target) = (Place::of(repo)?, target?);
        let ahead = place.position.tip.filter(|tip| *tip != target && options.expect.is_none());
        if ahead.map(|tip| repo.is_reached(target, &[tip])).transpose()? == Some(true) {
            return Ok(Report::unchanged(
                place.position.branch,
                format!("{branch} is ahead of {name}, and has all of it."),
            ));
        }
        advance(&mut session.store, &place, target, options)
    };
    let Some(source) = source else {
        let target = match position::upstream(repo, Some(&branch))? {
            Some(upstream) => published(repo, &upstream.remote, &upstream.remote, &upstream.merge)?,
            None => Err(no_upstream(repo, &branch)),
        };
        return finish(&mut Session::begin(repo)?, target, "its upstream");
    };
    carrier::with(repo, source, options, false, |session, carrier| {
        let Destination { name, route } = carrier.destination().clone();
        let target = match route {
            Route::Relay(relay) => {
                published(repo, relay.remote.as_ref().unwrap_or(&relay.url), &name, &branch_ref(&branch))?
            }
            Route::File(_) => bail!("a file holds a handoff, not a branch: take it with `git handoff pull`"),
            Route::Machine(_) => {
                let wanted = Wanted {
                    branch: Some(branch.clone()),
                    lane: session.store.state.lane_of_branch(&branch),
                    commits_only: true,
                    ..Wanted::default()
                };
                let site = Site::new(repo.reopen()?, Bytes::default());
                let Fetched::Handoff(reception, _) = carrier.fetch(&mut session.store, site, &wanted, options)? else {
                    bail!("{name} sent no commits")
                };
                carrier.decline().and(reception.check_connected())?;
                reception.handoff.capsule.position.tip.ok_or_else(|| {
                    let fix = format!("git handoff ff --on {}", shell_word(&name));
                    Blocker::new("not-published", format!("{name} has no commit on {branch}"), fix)
                })
            }
        };
        finish(session, target, &name)
    })
}

/// `--on`: that machine's lane, to this one's commit.
pub fn fast_forward_on(repo: &Repo, destination: &Destination, options: &Options) -> Result<Report> {
    let destination = &super::sandbox::of_this_lane(repo, destination.clone())?;
    let Route::Machine(address) = &destination.route else {
        bail!("--on needs a machine, and {} is none", destination.name)
    };
    let machine = Machine::dial(repo, destination, address)?;
    let (mut session, place) = (Session::begin(repo)?, Place { is_checked_out: false, ..Place::of(repo)? });
    branch_of(&place)?;
    let store = &mut session.store;
    let mut machine = machine.open(store, options, false)?;
    let departure = Departure::unrecorded(place.lane(&store.state), destination.peer());
    let outgoing =
        departure.capture(store, &place, &Options { dry_run: true, ..Options::default() }, machine.limits()?)?;
    machine.deliver(store, &outgoing, options, Intent::FastForward).map_err(|error| machine.explain(error))
}

/// The dialled side of `--on`.
pub(super) fn follow(store: &mut Store<'_>, capsule: &Capsule, options: &Options) -> Result<Report> {
    let known = store.state.lanes.get(&capsule.lane).and_then(|lane| lane.branch.clone());
    let branch = known.or(capsule.position.branch.clone()).context("it names no branch")?;
    advance(
        store,
        &Place::of_branch(store.repo, &branch)?,
        capsule.position.tip.context("the branch has no commit")?,
        options,
    )
}

fn advance(store: &mut Store<'_>, place: &Place, target: Oid, options: &Options) -> Result<Report> {
    let (repo, branch) = (&place.repo, branch_of(place)?);
    let mut blockers = Blockers::default();
    if let Some(expected) = &options.expect
        && repo.find_commits(&[expected.trim().as_bytes()])? != [Some(target)]
    {
        let title = format!("{branch} would arrive at {}, not at {expected}", target.short());
        let blocker = Blocker::new("unexpected-commit", title, format!("{AGAIN} --expect {target}"));
        blockers.add(blocker.detail(format!("Look at it first: git log {}", target.short())));
    }
    let (tip, id) = (place.position.tip, place.lane(&store.state));
    let lane = id.map(|id| store.state.lanes[&id].clone());
    if tip == Some(target) {
        return blockers
            .check()
            .map(|()| Report::unchanged(Some(branch.into()), format!("{branch} is at {} already.", target.short())));
    }
    if tip.is_some_and(|tip| !repo.is_reached(tip, &[target]).unwrap_or(false)) {
        let title = format!("{branch} has commits that {} lacks, so it cannot be fast-forwarded", target.short());
        let rebase = format!("git rebase {target} {}", shell_word(branch));
        let way_back =
            lane.as_ref().filter(|lane| lane.tenure.is_fenced()).map(|lane| format!("{} && ", lane.way_back()));
        blockers.add(Blocker::new("not-fast-forward", title, way_back.unwrap_or_default() + &rebase));
    }
    if let Some(lane) = lane.as_ref().filter(|lane| lane.tenure.arrival.is_some()) {
        blockers.add(refusal(Refusal::Arriving, lane));
    }
    let verb = if options.dry_run { "Would fast-forward" } else { "Fast-forwarded" };
    let mut report = Report::done(Some(branch.into()), format!("{verb} {branch} to {}.", target.short()));
    if !place.is_checked_out {
        blockers.check()?;
        return if options.dry_run { Ok(report) } else { repo.advance_branch(branch, tip, target).map(|()| report) };
    }

    blockers.absorb(repo.check_index_unlocked())?;
    let sent = lane.as_ref().map(|lane| park::stale_copy(repo, lane, lane.tenure.fencing_id())).transpose()?.flatten();
    let sites = park::sites(repo, sent.as_ref())?;
    let drafts = park::clean_drafts(&sites, sent.as_ref(), Some(target), Resolution::Refuse)?;
    let operation = sites[0]
        .survey()
        .operation
        .name()
        .filter(|name| sent.as_ref().is_none_or(|sent| sent.manifest.top().operation.name() != Some(name)));
    if let Some(name) = operation {
        let fix = format!("git {}", give_up(name, Leaving::Nothing));
        blockers.add(Blocker::new("lane-dirty", format!("a {name} is unfinished"), fix));
    }
    let dirty: Vec<Bytes> = drafts.iter().flat_map(|draft| draft.dirty_paths()).collect();
    if !dirty.is_empty() {
        blockers.add(
            Blocker::new("lane-dirty", format!("{branch} has uncommitted changes"), "git stash")
                .detail(some_of(&dirty)),
        );
    }
    blockers.check()?;
    let conflicts: Vec<Bytes> = drafts.iter().flat_map(|draft| draft.paths_with(Action::Conflict)).collect();
    if !conflicts.is_empty() {
        return Err(Stop::Conflict(conflicts).into());
    }
    report.path = Some(repo.root.as_path().into());
    if sent.as_ref().is_some_and(|sent| sent.manifest.snapshots.iter().any(|part| !part.entries.is_empty())) {
        report
            .notices
            .push("The stale copy of what was handed off makes way for that; `git handoff undo` puts it back.".into());
    }
    if !options.dry_run {
        let after = lane.map(|lane| if sent.is_some() { park::parked(&lane) } else { lane });
        let id = id.unwrap_or_else(Id::random);
        let terms = Terms { purpose: Purpose::FastForward, lane: id, lanes: vec![(id, after)], pins: Vec::new() };
        report.surprises = Ready::new(store, &drafts, stage(repo, &drafts, "")?, terms)?.decide_and_apply(store)?;
    }
    Ok(report)
}
