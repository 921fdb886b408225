//! Trials with the five real agents, against a stub model, in a network namespace that has loopback alone.
//!
//! `GIT_HANDOFF_AGENTS=<npm prefix> cargo test --test agents [-- <part of a trial's name>...]`

mod machine;
mod stub;
#[path = "../support/mod.rs"]
mod support;
mod trials;

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
    sync::Mutex,
    thread,
};

const AGENTS: [&str; 5] = ["claude", "codex", "opencode", "gemini", "pi"];

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    if let ["isolated", filters @ ..] = &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        return run_trials(filters);
    }
    let mut unshare = Command::new("unshare");
    // Not as a pretended root, under which sshd cannot drop its privileges.
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    // The process namespace ends whatever a failed trial leaves running.
    unshare.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare.args(["sh", "-c", r#"ip link set lo up && exec setpriv --ambient-caps=-all "$@""#, "sh"]);
    panic!("cannot run unshare: {}", unshare.arg(env::current_exe().unwrap()).arg("isolated").args(words).exec())
}

fn run_trials(filters: &[&str]) -> ExitCode {
    let all = trials::ALL
        .iter()
        .flat_map(|(name, agents, trial)| agents.iter().map(move |agent| (format!("{agent}::{name}"), *agent, *trial)));
    let queue =
        Mutex::new(all.filter(|(name, ..)| filters.is_empty() || filters.iter().any(|filter| name.contains(filter))));
    let failures = Mutex::new(0);
    let work = || {
        while let Some((name, agent, trial)) = { || queue.lock().unwrap().next() }() {
            let has_passed =
                thread::Builder::new().name(name.clone()).spawn(move || trial(agent)).unwrap().join().is_ok();
            println!("test {name} ... {}", if has_passed { "ok" } else { "FAILED" });
            *failures.lock().unwrap() += u8::from(!has_passed);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(2, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });
    failures.into_inner().unwrap().into()
}
