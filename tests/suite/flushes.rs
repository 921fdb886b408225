//! The order of flushes, as the kernel sees it. A power cut may take back whatever has not been flushed.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::support::{Machine, Route, World};

#[derive(Debug, PartialEq)]
enum Call {
    Flush(PathBuf),
    /// A rename or a link from the first path, or a new folder.
    Name(Option<PathBuf>, PathBuf),
}

fn can_trace(machine: &Machine) -> bool {
    machine.try_sh("strace -o /dev/null -e status=successful true").code == 0
}

fn trace(machine: &Machine, arguments: &str) -> Vec<Call> {
    let calls = "'/^(fsync|rename.*|link.*|mkdir.*)$'";
    machine.sh(&format!(
        "strace -fyqq -o ~/trace -e signal=none -e status=successful -e trace={calls} git handoff {arguments}"
    ));
    let call = |line: &str| {
        let mut paths: Vec<PathBuf> = line.split('"').skip(1).step_by(2).map(PathBuf::from).collect();
        match paths.pop() {
            Some(name) => Some(Call::Name(paths.pop(), name)),
            None => Some(Call::Flush(line.split(['<', '>']).nth(1)?.into())),
        }
    };
    machine.at_home().read("trace").lines().filter_map(call).collect()
}

/// Each write of a checkout's state counts on all that came before it there: content, and every new name.
fn check_order(calls: &[Call], root: &Path) {
    let (mut flushed, mut owed) = (BTreeSet::new(), BTreeSet::<PathBuf>::new());
    let (git, mut states) = (root.join(".git"), 0);
    // Reflogs are Git's own affair, and our copies of a relay's refs are fetched anew each time.
    let matters = |name: &Path| {
        name.starts_with(root)
            && !name.starts_with(git.join("logs"))
            && !name.starts_with(git.join("refs/handoff/relays"))
    };
    for call in calls {
        match call {
            Call::Flush(path) => _ = (flushed.insert(path), owed.remove(path)),
            Call::Name(from, name) if matters(name) => {
                if name.ends_with("handoff/state.json") {
                    assert!(owed.is_empty(), "the state was written before {owed:?} were flushed");
                    states += 1;
                }
                let is_new = |from: &&PathBuf| from.starts_with(&git) && !flushed.contains(from);
                if let Some(from) = from.as_ref().filter(is_new) {
                    // Git names this one without a flush, so ours comes just after.
                    assert!(from.ends_with("HEAD.lock"), "{from:?} was named before it was flushed");
                    owed.insert(name.clone());
                }
                owed.insert(name.parent().unwrap().into());
            }
            Call::Name(..) => {}
        }
    }
    assert!(states > 0 && owed.is_empty(), "{owed:?} were never flushed");
}

fn all_is_flushed_before_the_state_counts_on_it(route: Route) {
    let World { laptop, desk, .. } = World::new();
    skip_unless!(can_trace(&laptop));
    laptop.sh("git checkout -qb fix/retry; save e.txt 1; echo s >b.txt; git stash -q; echo x >a.txt; mkdir -p x/y; echo x >x/y/z");
    laptop.sh("seq 900000 >large");
    let steps = route.between(&laptop, &desk).sending("--stash");
    let calls: Vec<Call> = steps.steps().iter().flat_map(|(machine, arguments)| trace(machine, arguments)).collect();
    check_order(&calls, &laptop.folder);
    check_order(&calls, &desk.folder);
    // Every stash but the newest has its only name in the reflog.
    assert!(calls.contains(&Call::Flush(desk.folder.join(".git/logs/refs/stash"))));
}

each_case!(all_is_flushed_before_the_state_counts_on_it: Route { push: Push, pull: Pull, file: File });

#[test]
fn a_state_whose_writer_was_killed_before_its_flush_is_flushed_before_it_is_used() {
    let laptop = World::new().laptop;
    skip_unless!(can_trace(&laptop));
    let folder = laptop.folder.join(".git/handoff");
    laptop.sh("fails strace -fqq -o /dev/null -P $laptop/.git/handoff -e inject=fsync:signal=KILL git handoff abort");
    assert!(laptop.has(".git/handoff/state.json"));
    assert_eq!(trace(&laptop, "abort"), [Call::Flush(folder)]);
    assert_eq!(trace(&laptop, "abort"), []);
}
