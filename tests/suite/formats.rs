//! What an earlier run stored, in `tests/fixtures`, still opens. `docs/formats.md` says how the fixtures are made.

use crate::support::{Machine, World};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const WORK: &str = "git checkout -qb topic; save e.txt committed; echo staged >b.txt; git add b.txt
    echo edited >b.txt; echo untracked >notes; rm c.txt";
const STATUS: &str = "## topic\nMM b.txt\n D c.txt\n?? notes";

/// A clone, with the stored key, of an origin on which the stored relay ref waits.
fn restored() -> Machine {
    let desk = World::new().desk.with("fixtures", FIXTURES);
    desk.at_home().sh(r#"rm -rf $origin; git clone -q --mirror "$fixtures/relay.git-bundle" $origin
        git -C $origin symbolic-ref HEAD refs/heads/main
        mkdir -p .config/git-handoff/keys; cp "$fixtures/key" .config/git-handoff/keys/default"#);
    desk.clone_again("");
    desk
}

/// That clone, with the refs and the `.git/handoff` of the stored `side`.
fn restored_as(side: &str) -> Machine {
    let machine = restored();
    machine.sh(&format!(
        r#"git fetch -qu "$fixtures/{side}.git-bundle" 'refs/*:refs/*'; cp -R "$fixtures/{side}" .git/handoff"#
    ));
    machine
}

#[track_caller]
fn assert_has_the_work(machine: &Machine) {
    assert_eq!(machine.git("status -sb"), STATUS);
    assert_eq!(machine.sh("git show HEAD:e.txt :b.txt; cat b.txt notes"), "committed\nstaged\nedited\nuntracked");
}

#[test]
fn a_bundle_opens_with_its_key() {
    let desk = restored();
    desk.handoff(r#"pull "$fixtures/handoff.bundle""#).done().mentions("by file");
    assert_has_the_work(&desk);
}

#[test]
fn a_relay_ref_is_claimed() {
    let desk = restored();
    desk.handoff("pull origin").done().mentions("by relay");
    assert_has_the_work(&desk);
}

#[test]
fn a_senders_state_fence_log_and_sidecar_are_read() {
    let laptop = restored_as("sender");
    let state: serde_json::Value = serde_json::from_str(&laptop.read(".git/handoff/state.json")).unwrap();
    let lane = state["lanes"].as_object().unwrap().keys().next().unwrap();
    laptop.sh(&format!(
        "git checkout -q topic; git config branch.topic.handoffLane {lane}
        echo staged >b.txt; git add b.txt; echo edited >b.txt; echo untracked >notes; rm c.txt"
    ));
    assert_eq!(laptop.lane_state("topic"), "offered");
    laptop.handoff("log").exits(0).mentions("by relay");
    // Only the sidecar can say that these changes were all sent.
    laptop.handoff("park").done();
    assert!(!laptop.has("notes"));

    laptop.sh(r#"git switch -q topic; cp "$fixtures/sender/fence.config" .git/handoff"#);
    laptop.try_sh("git commit --allow-empty -m late").fails().mentions("topic was handed to origin");
}

#[test]
fn an_interrupted_landing_is_finished_and_undone() {
    let desk = restored_as("receiver");
    let before = desk.view();
    // Git stores no empty folder.
    desk.sh("cd .git/handoff/landings/*; mkdir replaced");
    desk.handoff(r#"pull "$fixtures/handoff.bundle""#).done().mentions("interrupted");
    assert_has_the_work(&desk);
    desk.handoff("undo").done();
    assert_eq!(desk.view(), before);
}

#[test]
#[cfg(debug_assertions)]
#[ignore = "rewrites the fixtures"]
fn regenerate() {
    let world = World::new();
    let (laptop, desk) = (world.laptop.with("fixtures", FIXTURES), world.desk.with("fixtures", FIXTURES));
    laptop.share_key_with(&desk);
    laptop.sh(WORK);
    world.save();
    laptop.sh(r#"rm -rf "$fixtures"; mkdir -p "$fixtures/sender" "$fixtures/receiver"
        cp ~/.config/git-handoff/keys/default "$fixtures/key"
        git handoff push origin -m 'by relay'
        git -C $origin bundle create -q "$fixtures/relay.git-bundle" --all
        git bundle create -q "$fixtures/sender.git-bundle" topic --glob=refs/handoff/snapshots
        cd .git/handoff; cp state.json fence.config log "$fixtures/sender""#);
    world.restore();
    laptop.sh(r#"git handoff push $world/handoff.bundle -m 'by file'; cp $world/handoff.bundle "$fixtures""#);
    world.save();
    for n in 1.. {
        let (_, point) = desk.handoff_failing_at(&format!("main:{n}:kill"), "pull $world/handoff.bundle");
        assert!(point.is_some(), "no point follows the decision");
        if desk.try_sh(r#"grep -q '"landing":"' .git/handoff/state.json"#).code == 0 {
            break;
        }
        world.restore();
    }
    desk.sh(r#"git bundle create -q "$fixtures/receiver.git-bundle" --glob=refs/handoff
        cd .git/handoff; cp -R state.json landings "$fixtures/receiver"; rmdir "$fixtures"/receiver/landings/*/replaced"#);
}
