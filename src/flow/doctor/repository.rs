//! The checks of one clone. They take no lock and mend nothing, so they see it as Git does.

use std::{ffi::OsString, fs::File, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Result;

use super::Findings;
use crate::{
    base::{
        blocker::Blocker,
        bytes::Bytes,
        text::{count, shell_word},
    },
    custody::{
        fence, hooks, redirect,
        store::State,
        tenure::{Arrival, Custody, Decider},
    },
    flow::{lanes::naming, sandbox, session::check_worktree},
    git::Repo,
};

/// Any command that takes the lock raises or lowers the fence as need be, and finishes a landing.
const MEND: &str = "git handoff status";

pub fn examine(repo: &Repo, findings: &mut Findings) {
    findings.check("repository", |_| kind(repo));
    let lock = File::open(repo.handoff_dir().join("lock"));
    if lock.is_ok_and(|lock| lock.try_lock_shared().is_err()) {
        return findings.check("handoffs", |_| Ok("another git handoff is at work, so nothing more is checked".into()));
    }
    findings.check("locks", |faults| locks(repo, faults));
    match State::read(repo) {
        Ok(state) => {
            findings.check("fence", |faults| fence(repo, &state, faults));
            findings.check("handoffs", |faults| Ok(unfinished(&state, faults)));
        }
        Err(error) => findings.check("handoffs", |_| Err(error)),
    }
}

fn kind(repo: &Repo) -> Result<String> {
    check_worktree(repo)?;
    repo.check_supported()?;
    let traits = [
        (!repo.worktree_name().is_empty(), "linked worktree"),
        (repo.is_shallow(), "shallow"),
        (repo.promisor().is_some(), "partial"),
        (repo.config.flag("core.sparseCheckout") == Some(true), "sparse"),
        (repo.has_reftable(), "reftable"),
        (repo.root.join(".gitmodules").exists(), "with submodules"),
    ];
    let traits: String = traits.into_iter().filter(|(is, _)| *is).map(|(_, name)| format!(", {name}")).collect();
    Ok(format!("{} ({}{traits})", Bytes::from(repo.root.as_path()), repo.hash_kind().name()))
}

fn locks(repo: &Repo, faults: &mut Vec<Blocker>) -> Result<String> {
    let folders = [(repo.common_dir.clone(), 1), (repo.common_dir.join("worktrees"), 2)];
    let refs = ["refs", "reftable"].map(|name| (repo.common_dir.join(name), usize::MAX));
    for (folder, depth) in folders.into_iter().chain(refs) {
        for entry in walkdir::WalkDir::new(folder).max_depth(depth).into_iter().flatten() {
            if entry.path().extension().is_some_and(|ending| ending == "lock") && !entry.file_type().is_dir() {
                let path = Bytes::from(entry.path());
                let blocker =
                    Blocker::new("stale-lock", format!("{path} is in the way"), format!("rm {}", shell_word(&path)));
                faults.push(blocker.detail("Remove it only if no Git is running in this repository."));
            }
        }
    }
    Ok("none".into())
}

fn fence(repo: &Repo, state: &State, faults: &mut Vec<Blocker>) -> Result<String> {
    let fenced: Vec<_> = state.lanes.values().filter(|lane| lane.tenure.is_fenced()).collect();
    if fenced.is_empty() {
        let title = "the fence's hooks are in effect, though no lane is fenced";
        faults.extend(fence::is_up(repo).then(|| Blocker::new("fence-stale", title, MEND)));
        return Ok("no lane is fenced".into());
    }
    for lane in &fenced {
        let worktree = repo.worktree(&lane.worktree)?.map_or_else(|| repo.reopen(), Ok)?;
        let submodules = lane.submodules.iter().filter_map(|site| worktree.submodule(&site.path).transpose());
        for site in submodules.collect::<Result<Vec<_>>>()?.iter().chain([&worktree]) {
            faults.extend(breach(site).filter(|fault| !faults.contains(fault)));
        }
    }
    Ok(format!("in effect on {}", count(fenced.len(), "lane")))
}

/// Why Git would not run the fence in this worktree.
fn breach(site: &Repo) -> Option<Blocker> {
    let (root, hook) = (Bytes::from(site.root.as_path()), site.handoff_dir().join("hooks/reference-transaction"));
    let fault = |code, why: &str, fix: &str| {
        Some(Blocker::new(code, format!("commits can pass the fence in {root}"), fix).detail(why))
    };
    let from_environment = |(name, value): (OsString, OsString)| {
        name.to_string_lossy().starts_with("GIT_CONFIG_")
            && value.to_string_lossy().to_lowercase().contains("core.hookspath")
    };
    if !fence::is_up(site) || !hooks::are_intact(site) {
        fault("hooks-damaged", "Its hooks are missing or were changed.", MEND)
    } else if hook.metadata().is_ok_and(|found| found.permissions().mode() & 0o100 == 0) {
        let fix = format!("chmod +x {}", shell_word(Bytes::from(hook.as_path())));
        fault("hooks-damaged", "Its hook is not executable.", &fix)
    } else if site.config.text("core.hooksPath").is_some_and(|path| redirect::is_ours(Path::new(&path))) {
        None
    } else if std::env::vars_os().any(from_environment) {
        fault(
            "fence-overridden",
            "core.hooksPath is set in the environment.",
            "unset GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS",
        )
    } else {
        fault("fence-overridden", "core.hooksPath no longer leads to it.", MEND)
    }
}

fn unfinished(state: &State, faults: &mut Vec<Blocker>) -> String {
    faults.extend(state.landing.map(|_| Blocker::new("landing-unfinished", "a landing was interrupted", MEND)));
    for lane in state.lanes.values() {
        let (name, peer) = (lane.name(), lane.peer_name());
        let named = |command: &str| naming(command, lane.branch.as_deref());
        let (code, title, fix) = match (lane.tenure.arrival, &lane.tenure.custody) {
            (Some(Arrival::Claiming { .. }), _) => {
                ("claim-unfinished", format!("{name} has not finished arriving from {peer}"), named(&lane.way_back()))
            }
            (None, Custody::Preparing) => {
                ("handoff-unfinished", format!("{name} is fenced, but was never offered"), named("git handoff abort"))
            }
            (None, Custody::Offered { decider: Decider::Clone(_), .. }) => {
                // One or the other brings it back, whichever way it went.
                let fix = format!("{} || {}", named("git handoff abort"), named(&lane.way_back()));
                ("outcome-unknown", format!("it is not known whether {peer} took {name}"), fix)
            }
            _ => continue,
        };
        faults.push(Blocker::new(code, title, fix));
    }
    let survivors = sandbox::survivors(state);
    for stray in survivors.iter().filter(|survivor| ["unfinished", "spent"].contains(&survivor.state)) {
        faults.push(Blocker::new(
            "sandbox-stray",
            format!("{}:{}: {}", stray.sandbox, stray.id, stray.story),
            &stray.next,
        ));
    }
    "none is unfinished".into()
}
