//! Waiting on an agent, here or on another machine: `--wait` and `attach`. Neither holds a repository's lock meanwhile.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Stdio,
};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    WhenBusy,
    outbound::{Outbound, announce},
    runs,
};
use crate::{
    agent::Run,
    base::{
        blocker::{Blocker, Stop},
        bytes::Bytes,
        durable,
        id::Id,
        interrupt,
    },
    custody::{
        hooks,
        store::{State, Store},
    },
    flow::{
        Options,
        carrier::{
            Carrier,
            machine::{Machine, unexpected},
            name_peer,
        },
        lanes::{self, Place},
        message::{Reply, Request, Wanted},
        report::Report,
        sandbox, session,
    },
    git::Repo,
    route::{
        Destination, Route,
        machine::{dial::IsRelay, link::Link},
    },
    snapshot::position,
};

/// The last request of a connection. It is answered by any number of `Output`s, and then `Done`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Watch {
    /// Until the agents of that lane, or of every lane, are at rest.
    Rest { wanted: Option<Wanted>, options: Box<Options> },
    /// The output of that lane's run, else of the latest.
    Run(Option<Id>),
}

/// The agents of each of `places` that could leave.
fn outbounds(repo: &Repo, place: Option<Place>, options: &Options) -> Result<Vec<Outbound>> {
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
    super::sequel::check_route(destination, options).map_err(|error| name_peer(error, destination))?;
    let place = (!all).then(|| Place::of(repo)).transpose()?;
    let mut outbounds = outbounds(repo, place, options)?;
    for outbound in &outbounds {
        if let Some(caller) = outbound.busy_caller()? {
            // Said now, while somebody is listening. Gemini's tools have Git's hooks turned off in this way.
            if options.fences() && are_hooks_overridden() {
                return Err(hooks::overridden().into());
            }
            let log = defer(repo, outbound)?;
            let notice = format!(
                "The handoff will go when {caller}'s turn has ended, so end it now. How it went will be in {}",
                log.display()
            );
            return Ok(Some(Report { is_deferred: true, ..Report::done(position::position(repo)?.branch, notice) }));
        }
    }
    if options.agents.when_busy == WhenBusy::Wait {
        outbounds.iter_mut().try_for_each(|outbound| outbound.wait(&mut announce()))?;
    }
    Ok(None)
}

fn are_hooks_overridden() -> bool {
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let mut keys = (0..count).map_while(|at: usize| std::env::var(format!("GIT_CONFIG_KEY_{at}")).ok());
    keys.any(|key| key.eq_ignore_ascii_case("core.hooksPath"))
}

/// Starts this same command as nobody's tool, in a session of its own, and returns where its output goes.
fn defer(repo: &Repo, outbound: &Outbound) -> Result<PathBuf> {
    let path = repo.handoff_dir().join("deferred.log");
    durable::create_folders(&repo.handoff_dir())?;
    let log = File::create(&path)?;
    let mut command = outbound.agents.unmarked(&std::env::current_exe()?, &std::env::current_dir()?);
    let mut words = std::env::args_os();
    command.arg0(words.next().unwrap_or_default()).args(words);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn()?;
    Ok(path)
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

/// Copies a run's output to `out`, and says how the run stands when it has ended. `None` after Ctrl-C. With no machine
/// named, the run is where the lane is.
pub fn attach(repo: &Repo, named: Option<Destination>, out: &mut dyn Write) -> Result<Option<Run>> {
    let state = State::read(repo)?;
    let lane = state.lane_at(repo, &position::position(repo)?);
    let away = lane.map(|id| &state.lanes[&id]).filter(|lane| named.is_none() && lane.tenure.fencing_id().is_some());
    let holder = away.map(|lane| session::other_end(repo, &state, lane)).transpose()?.flatten();
    let run = match named.or(holder) {
        Some(machine) => {
            let mut show = |text: &[u8]| Ok(out.write_all(text).and_then(|()| out.flush())?);
            match ask(repo, &machine, Watch::Run(lane), &mut show) {
                // It is this machine's status that says where the lane is.
                Err(error) if Stop::of(&error).has_code("no-run") => Err(no_run().into()),
                answer => answer.map(|report| report.run),
            }
        }
        None => follow(repo, lane, out).map(Some),
    };
    if interrupt::requested() { Ok(None) } else { run }
}

fn follow(repo: &Repo, lane: Option<Id>, out: &mut dyn Write) -> Result<Run> {
    let (state, mut found) = (State::read(repo)?, Vec::new());
    for (id, record) in &state.lanes {
        if let Some(folder) = runs::folder_of_lane(repo, &state, record) {
            found.extend(Run::read(&folder)?.map(|run| (Some(*id) == lane, run.is_working(), run.started, folder)));
        }
    }
    Run::follow(&found.into_iter().max().ok_or_else(no_run)?.3, out)
}

fn no_run() -> Blocker {
    Blocker::new("no-run", "no agent has been started with --run", "git handoff status")
}

fn ask(repo: &Repo, place: &Destination, watch: Watch, show: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Report> {
    let place = &sandbox::of_this_lane(repo, place.clone())?;
    let Route::Machine(address) = &place.route else { bail!("{} is no machine, so nothing runs there", place.name) };
    let mut machine = Machine::dial(repo, place, address)?.open(&mut Store::lock(repo)?, &Options::default(), false)?;
    let listen = || {
        machine.send(&Request::Watch(watch))?;
        machine.greeting()?;
        loop {
            match machine.receive()? {
                Reply::Output(text) => show(&text)?,
                Reply::Done(report) => return Ok(*report),
                other => return unexpected(&other),
            }
        }
    };
    listen().map_err(|error| machine.explain(error))
}

/// The dialled side. It gives up when the other has gone.
pub(in crate::flow) fn answer(link: &mut Link, repo: &Repo, watch: Watch) -> Result<()> {
    let mut out = Relayed(link);
    let run = match watch {
        Watch::Run(lane) => Some(follow(repo, lane, &mut out)?),
        Watch::Rest { wanted, options } => {
            let state = State::read(repo)?;
            let place = wanted.map(|wanted| Place::wanted(repo, &state, &wanted)).transpose()?;
            for mut outbound in outbounds(repo, place, &options)? {
                outbound.wait(&mut |reason| Ok(out.write_all(reason.as_bytes()).and_then(|()| out.flush())?))?;
            }
            None
        }
    };
    ensure!(!interrupt::requested(), "interrupted");
    link.send(&Reply::Done(Box::new(Report { run, ..Report::default() })))
}

struct Relayed<'l>(&'l mut Link);

impl Write for Relayed<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.send(&Reply::Output(Bytes::from(text))).map_err(io::Error::other).map(|()| text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.check_open()
    }
}
