//! A push that an agent asks for in its own turn, and that goes when the turn has ended.

use std::{fs::File, os::unix::process::CommandExt, path::PathBuf, process::Stdio};

use anyhow::Result;

use crate::{
    base::{blocker::Stop, durable, text::printable},
    custody::{
        lane::{Lane, Peer},
        log, redirect,
    },
    flow::{Options, conversation::outbound::Outbound, lanes::Place, report::Report},
    git::Repo,
    route::Destination,
    snapshot::position,
};

/// Set for the process that a push was left to.
const MARK: &str = "GIT_HANDOFF_DEFERRED";

/// Leaves the push to another process, and tells `caller` so.
pub(super) fn defer(
    repo: &Repo,
    destination: &Destination,
    outbound: &Outbound,
    caller: &str,
    options: &Options,
) -> Result<Report> {
    // Said now, while somebody is listening. Gemini's tools have Git's hooks turned off in this way.
    if options.fences() && are_hooks_overridden() {
        return Err(redirect::overridden().into());
    }
    let output = start_again(repo, outbound)?;
    let lane = Lane { branch: position::position(repo)?.branch, peer: Some(destination.peer()), ..Lane::default() };
    log::record(repo, &lane, None, "deferred", &format!("until {caller}'s turn ends; see {}", output.display()));
    let notice = format!(
        "The handoff will go when {caller}'s turn has ended, so end it now. How it went will be in {}",
        output.display()
    );
    Ok(Report { is_deferred: true, ..Report::done(lane.branch, notice) })
}

/// Nobody hears a deferred push fail, so the log says it. With no `place`, it is this worktree's lane.
pub fn log_if_deferred(repo: &Repo, place: Option<&Place>, peer: &Peer, error: &anyhow::Error) {
    if std::env::var_os(MARK).is_none() {
        return;
    }
    let branch = place.map_or_else(|| position::position(repo).ok()?.branch, |place| place.position.branch.clone());
    let stop = Stop::of(error);
    let event = if matches!(stop, Stop::Unknown(_)) { "outcome unknown" } else { "failed" };
    let lane = Lane { branch, peer: Some(peer.clone()), ..Lane::default() };
    log::record(repo, &lane, None, event, &printable(&stop.to_string()));
}

fn are_hooks_overridden() -> bool {
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let mut keys = (0..count).map_while(|at: usize| std::env::var(format!("GIT_CONFIG_KEY_{at}")).ok());
    keys.any(|key| key.eq_ignore_ascii_case("core.hooksPath"))
}

/// Starts this same command as nobody's tool, in a session of its own, and returns where its output goes.
fn start_again(repo: &Repo, outbound: &Outbound) -> Result<PathBuf> {
    let path = repo.handoff_dir().join("deferred.log");
    durable::create_folders(&repo.handoff_dir())?;
    let log = File::create(&path)?;
    let mut command = outbound.agents.unmarked(&std::env::current_exe()?, &std::env::current_dir()?);
    let mut words = std::env::args_os();
    command.arg0(words.next().unwrap_or_default()).args(words).env(MARK, "1");
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn()?;
    Ok(path)
}
