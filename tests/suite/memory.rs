//! Memory does not grow with the size of a file.

use std::process::Stdio;

use crate::support::{Machine, Route, World};

const LIMIT: u64 = 128 << 20;

/// The most memory that the command, or any one process under it, had at once.
fn peak_bytes(machine: &Machine, arguments: &str) -> u64 {
    let mut shell = machine.command("/bin/sh");
    let script = format!("git handoff {arguments} -q");
    let id = shell.args(["-c", &script]).stdin(Stdio::null()).spawn().unwrap().id() as libc::pid_t;
    // SAFETY: `rusage` is plain numbers, and both pointers outlive the call.
    let (mut status, mut usage): (_, libc::rusage) = (0, unsafe { std::mem::zeroed() });
    assert_eq!(unsafe { libc::wait4(id, &mut status, 0, &mut usage) }, id);
    assert_eq!(status, 0, "{script}");
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}

fn stays_small(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("dd if=/dev/null of=large bs=1000000 seek=300 2>/dev/null; echo end >>large");
    for (machine, arguments) in route.between(&laptop, &desk).steps() {
        let peak = peak_bytes(machine, &arguments);
        println!("{route:?}, on {}: {} MiB", machine.name, peak >> 20);
        assert!(peak < LIMIT, "{arguments} took {} MiB", peak >> 20);
    }
    desk.sh("cmp large $laptop/large");
}

#[test]
fn a_300_mb_file_to_a_machine() {
    stays_small(Route::Push);
}

#[test]
fn a_300_mb_file_through_a_file() {
    stays_small(Route::File);
}
