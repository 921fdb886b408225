//! Work past a limit is refused by name, before anything is fenced or sent.

use std::fs::File;

use crate::support::{Route, World};

on_each_route!(a_huge_stray_file_is_named, the_limits_can_be_set);

fn a_huge_stray_file_is_named(route: Route) {
    let World { laptop, desk, .. } = World::new();
    File::create(laptop.folder.join("stray.iso")).unwrap().set_len(11_000_000_000).unwrap();
    route.between(&laptop, &desk).send().blocked("too-large").mentions("stray.iso");
    assert!(laptop.can_commit());
    laptop.sh("echo stray.iso >>.gitignore");
    route.hand(&laptop, &desk);
}

fn the_limits_can_be_set(route: Route) {
    let size = if route == Route::Relay { "handoff.maxRelaySize 100k" } else { "handoff.maxSize 100k" };
    for limit in [size, "handoff.maxPaths 5"] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh("head -c 200000 /dev/urandom >big; touch 1 2 3 4 5 6");
        for machine in [&laptop, &desk] {
            machine.git(&format!("config {limit}"));
        }
        route.between(&laptop, &desk).send().blocked("too-large");
        assert!(laptop.can_commit());
        laptop.sh("rm big 1 2 3");
        route.hand(&laptop, &desk);
    }
}

#[test]
fn a_relay_takes_less_than_a_machine() {
    let World { laptop, .. } = World::new();
    File::create(laptop.folder.join("video")).unwrap().set_len(201 << 20).unwrap();
    laptop.handoff("push origin").blocked("too-large").mentions("video");
}

#[test]
fn a_note_is_limited_in_characters() {
    let World { laptop, .. } = World::new();
    let push = |length| laptop.with("note", &"é".repeat(length)).handoff("push $desk -m \"$note\"");
    push(4001).blocked("too-large");
    push(4000).done();
}
