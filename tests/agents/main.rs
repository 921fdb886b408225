//! Trials with the five real agents, against a stub model, in a network namespace that has loopback alone.
//!
//! `GIT_HANDOFF_AGENTS=<npm prefix> cargo test --test agents [-- <part of a trial's name>...]`

mod machine;
mod stub;
mod trials;

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
    sync::Mutex,
    thread,
};

use git_handoff::agent::{HookCall, supervise};

const AGENTS: [&str; 5] = ["claude", "codex", "opencode", "gemini", "pi"];

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // This program stands in for the two hidden commands, so that the trials need no handoff.
        ["supervise", folder] => supervise(folder.as_ref()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        ["guard", agent] => guard(agent),
        ["isolated", ref filters @ ..] => run_trials(filters),
        _ => {
            // The process namespace ends whatever a failed trial leaves running.
            let mut unshare = Command::new("unshare");
            unshare.args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
            panic!(
                "cannot run unshare: {}",
                unshare.arg(env::current_exe().unwrap()).arg("isolated").args(words).exec()
            )
        }
    }
}

fn guard(agent: &str) -> ExitCode {
    let call = HookCall::read(std::io::stdin());
    if !call.cwd.as_ref().expect("the agent names its folder").join(machine::FENCE).exists() {
        return ExitCode::SUCCESS;
    }
    let refusal = call.refusal(agent, "this lane was handed to desk");
    print!("{}", refusal.stdout);
    eprint!("{}", refusal.stderr);
    refusal.status.into()
}

fn run_trials(filters: &[&str]) -> ExitCode {
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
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
