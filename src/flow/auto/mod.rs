//! Standby copies on a schedule. One entry in the system's scheduler serves all of a user's repositories.

mod cron;
mod enrolment;
mod health;
mod launchd;
mod scheduler;
mod systemd;

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use enrolment::Enrolment;
pub use health::Health;
pub use scheduler::Scheduler;

use super::{
    Options, carrier, lanes,
    report::{LaneOutcome, Report},
    session::{self, Session},
    standby,
};
use crate::{
    base::{
        blocker::{Blocker, Stop},
        interrupt,
    },
    custody::{
        background,
        lane::{Lane, Peer},
        store::{State, Store},
    },
    git::Repo,
    route::{Destination, Route},
    sidecar::key::{DEFAULT, Key},
};

fn options() -> Options {
    Options { standby: true, ..Options::default() }
}

/// Where the schedule leaves its copies, or would.
fn usual_relay(repo: &Repo) -> Result<Option<String>> {
    let is_relay = |name: &String| {
        session::destination(repo, Some(name)).is_ok_and(|found| matches!(found.route, Route::Relay(_)))
    };
    let before = Health::read(repo)?.map(|health| health.relay);
    Ok(before.or_else(|| repo.config.text("handoff.default").filter(is_relay)).or_else(|| repo.origin()))
}

/// For a standby copy with no `<where>`: that of a handoff, unless past handoffs have shown it to be no relay.
pub fn standby_destination(repo: &Repo) -> Result<Destination> {
    let of_handoff = session::destination(repo, None)?;
    let is_known = State::read(repo)?.lanes.values().any(|lane| of_handoff.is(lane.other_end()));
    if !is_known || matches!(of_handoff.route, Route::Relay(_)) {
        return Ok(of_handoff);
    }
    session::destination(repo, usual_relay(repo)?.as_deref())
}

/// The first copies are made at once, which also proves that the relay is one, and can be reached.
pub fn on(repo: &Repo, typed: Option<&str>, wished: Option<Scheduler>) -> Result<(Vec<LaneOutcome>, Report)> {
    check_key_is_stored()?;
    let folder = enrolment::folder()?;
    let (scheduler, job) = (Scheduler::choose(wished)?, scheduler::job(&folder)?);
    let destination = session::destination(repo, typed.map(String::from).or(usual_relay(repo)?).as_deref())?;
    withdraw(repo, |copy| !destination.is(Some(copy)))?;
    let lanes = standby::copy_all(repo, destination.clone(), &options())?;

    let _lock = enrolment::lock(&folder)?;
    scheduler.install(&folder, &job)?;
    Enrolment::of(repo).save(&folder)?;
    Health::new(&destination.name).after(repo, health::failure_of(&lanes))?;
    let notice = format!(
        "Every five minutes, {scheduler} will leave a standby copy of each changed lane on {}.",
        destination.name
    );
    Ok((lanes, Report { peer: Some(destination.name), ..Report::done(None, notice) }))
}

/// A scheduler does not have the variable, and would seal with another key.
fn check_key_is_stored() -> Result<()> {
    if Key::load(DEFAULT)?.map(|key| key.code()) == Key::load_stored(DEFAULT)?.map(|key| key.code()) {
        return Ok(());
    }
    let fix = r#"printf %s "$GIT_HANDOFF_KEY" | git handoff pair - --yes"#;
    Err(Blocker::new("key-missing", "a scheduler cannot read the key from GIT_HANDOFF_KEY", fix).into())
}

/// The schedule goes first, so that it ends even where the relay is out of reach.
pub fn off(repo: &Repo, typed: Option<&str>) -> Result<Report> {
    let folder = enrolment::folder()?;
    let was_on = Health::read(repo)?.is_some() || Enrolment::load(&folder, repo)?.is_some();
    if folder.exists() {
        let _lock = enrolment::lock(&folder)?;
        Enrolment::remove(&folder, &repo.common_dir)?;
        let others = Enrolment::all(&folder)?;
        if !others.iter().any(|other| other.git_dir.as_path().exists()) {
            Scheduler::uninstall(&folder)?;
            others.iter().try_for_each(|other| Enrolment::remove(&folder, other.git_dir.as_path()))?;
        }
    }
    let relay = Health::read(repo)?.map(|health| health.relay);
    let mut notices = withdraw(repo, |_| true)?;
    if let Some(name) = typed.or(relay.as_deref()) {
        // No lane knows of the copy of a branch that was deleted.
        let destination = session::destination(repo, Some(name))?;
        carrier::with(repo, destination, &options(), false, |session, carrier| {
            carrier.keep_copies(&mut session.store, &[], &options())
        })?;
    }
    Health::remove(repo)?;
    if !was_on && notices.is_empty() {
        return Ok(Report::unchanged(None, "This repository keeps no standby copies."));
    }
    notices.push("This repository is off the schedule.".into());
    Ok(Report { notices, ..Report::default() })
}

/// Removes the copies at the relays that `is_left` picks, and says what became of each.
fn withdraw(repo: &Repo, is_left: impl Fn(&Peer) -> bool) -> Result<Vec<String>> {
    let is_stale = |lane: &Lane| lane.standby.as_ref().is_some_and(|copy| is_left(&copy.peer));
    if !State::read(repo)?.lanes.values().any(is_stale) {
        return Ok(Vec::new());
    }
    let store = &mut Session::begin(repo)?.store;
    let mut before = store.state.lanes.clone();
    before.retain(|_, lane| is_stale(lane));
    carrier::check_copies(store)?;
    carrier::withdraw_copies(store, &|_, lane| is_stale(lane))?;
    let told = before.iter().map(|(id, lane)| match &store.state.lanes[id] {
        now if now.tenure.fencing_id() != lane.tenure.fencing_id() || now.standby.is_some() => {
            format!("The standby copy of {} had been taken. Bring it back: {}", now.name(), now.way_back())
        }
        now => format!("Removed the standby copy of {}.", now.name()),
    });
    Ok(told.collect())
}

/// Gives each repository a process with the environment that it was enrolled in. It says nothing, since cron would
/// mail it.
pub fn run(folder: &Path) -> Result<()> {
    let program = std::env::current_exe()?;
    for enrolment in Enrolment::all(folder)? {
        interrupt::check()?;
        let mut tick = Command::new(&program);
        tick.args(["auto", "tick"]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // A repository may be on a disk that is not mounted now. Any other failure is in its own `status`.
        let _ = enrolment.prepare(&mut tick).status();
    }
    Ok(())
}

pub fn tick(found: &Repo) -> Result<()> {
    let Some(repo) = &found.worktrees()?.into_iter().next() else { return Ok(()) };
    let Some(health) = Health::read(repo)? else { return Ok(()) };
    if !background::enter(repo)? {
        return Ok(());
    }
    let store = match Store::lock_within(repo, Duration::ZERO) {
        Err(error) if Stop::of(&error).has_code("busy") => return Ok(()),
        store => store,
    };
    // Finishing a landing changes files, which is for a person's command to do.
    let is_paused = |store: &Store<'_>| store.state.landing.is_some();
    if Enrolment::load(&enrolment::folder()?, repo)?.is_none() || store.as_ref().is_ok_and(is_paused) {
        return Ok(());
    }
    let copied = store.and_then(Session::with).and_then(|mut session| {
        let destination = Destination::resolve(&repo.config, &repo.root, &health.relay, &session.store.state.relays)?;
        anyhow::ensure!(matches!(destination.route, Route::Relay(_)), "{} is no longer a relay", destination.name);
        let places = lanes::all_places(repo, &session.store.state)?;
        carrier::within(&mut session, &destination, |store, carrier| carrier.keep_copies(store, &places, &options()))
    });
    // Having given way to a person is no failure, and that person may have run `auto off`.
    if interrupt::requested() || Health::read(repo)?.is_none() {
        return Ok(());
    }
    let failure = match copied {
        Ok(lanes) => health::failure_of(&lanes),
        Err(error) => Some(health::failure(None, &error)),
    };
    health.after(repo, failure)
}

/// What `status` says of the schedule, if this repository was put on it.
pub fn health(repo: &Repo) -> Result<Option<Health>> {
    let Some(health) = Health::read(repo)? else { return Ok(None) };
    Ok(Some(health.for_status(Enrolment::load(&enrolment::folder()?, repo)?.is_some())))
}
