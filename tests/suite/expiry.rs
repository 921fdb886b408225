//! What is kept for 30 days goes after them, and not before.

use std::{
    fs::{self, File},
    io::Read,
    time::{Duration, SystemTime},
};

use git_handoff::{base::clock::DAY, custody::store::State, route::relay::Record, sidecar::key::Key};

use crate::support::{Machine, Relay, Route, World};

/// Seals the state in `reference` anew, as if it had been written `days` earlier.
fn age_ref(origin: &Relay, reference: &str, key: &Key, days: u64) {
    let file = origin.home.join("state");
    origin.git(&format!("cat-file blob {reference}:state >~/state"));
    let mut json = Vec::new();
    key.open(&fs::read(&file).unwrap()[..]).unwrap().unwrap().read_to_end(&mut json).unwrap();
    let mut record: Record = serde_json::from_slice(&json).unwrap();
    record.time -= days * DAY;
    fs::write(file, key.seal_bytes(&serde_json::to_vec(&record).unwrap()).unwrap()).unwrap();
    origin.sh(&format!(
        r#"tree=$(git ls-tree {reference} | sed "/state$/s/blob [0-9a-f]*/blob $(git hash-object -w ~/state)/" | git mktree)
        git update-ref {reference} "$(git commit-tree -m aged -p main "$tree")""#
    ));
}

#[test]
fn a_relay_loses_only_refs_that_were_settled_over_30_days_ago() {
    let World { laptop, desk, origin } = World::new();
    laptop.share_key_with(&desk);
    let key = Key::from_code("default", &laptop.git("handoff pair"), "the key").unwrap();
    let offer = |branch: &str| {
        let before = origin.handoff_refs();
        laptop.sh(&format!("git worktree add -qb {branch} ../{branch}; cd ../{branch}; git handoff push origin"));
        origin.handoff_refs().into_iter().find(|name| !before.contains(name)).unwrap()
    };
    let [old, recent, waiting] = ["old", "recent", "waiting"].map(offer);
    desk.sh("git handoff pull origin old; git handoff pull origin recent --worktree");
    laptop.git("handoff status origin");
    for (reference, days) in [(&old, 31), (&recent, 29), (&waiting, 31)] {
        age_ref(&origin, reference, &key, days);
    }
    let mut kept = vec![offer("new"), recent, waiting];
    // A plain push reads only its own lane's ref, so the pruning is left to a pull.
    desk.handoff("pull origin new --worktree").done();
    kept.sort();
    assert_eq!(origin.handoff_refs(), kept);
    desk.handoff("pull origin waiting --worktree").done();
}

fn age_landings(machine: &Machine, days: u64) {
    let file = machine.folder.join(".git/handoff/state.json");
    let mut state: State = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    for landing in &mut state.landings {
        landing.time -= days * DAY;
        let folder = File::open(file.with_file_name(format!("landings/{}", landing.journal))).unwrap();
        folder.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(landing.time)).unwrap();
    }
    fs::write(file, serde_json::to_vec(&state).unwrap()).unwrap();
}

#[test]
fn what_a_landing_replaced_is_kept_for_30_days() {
    let World { laptop, desk, .. } = World::new();
    desk.sh("save b.txt old");
    Route::Push.hand(&desk, &laptop);
    laptop.sh("echo new >b.txt; git commit -qa --amend --no-edit");
    Route::Push.hand(&laptop, &desk);
    let landing = desk.sh("ls .git/handoff/landings");
    let replaced = || desk.sh(&format!("cat .git/handoff/landings/{landing}/replaced/* || true"));
    let pins = || desk.git(&format!("for-each-ref refs/handoff/undo/{landing}"));

    age_landings(&desk, 29);
    desk.handoff("ff $laptop").unchanged();
    assert_eq!(replaced(), "old");
    assert_ne!(pins(), "");
    desk.handoff("undo --dry-run").done();

    age_landings(&desk, 2);
    desk.handoff("ff $laptop").unchanged();
    assert_eq!(desk.sh("ls .git/handoff/landings"), "");
    desk.handoff("undo").outcome_in(&["blocked", "unchanged"]);
    assert_eq!(desk.read("b.txt"), "new\n");
    Route::Push.hand(&desk, &laptop);
    assert_eq!(pins(), "");
}
