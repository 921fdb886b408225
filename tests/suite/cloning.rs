//! `pull --clone` on a machine that has no clone yet.

use crate::support::{Login, Machine, Sshd, World, assert_holder};

/// The laptop has work on `topic`, and the spare has only the key.
fn newcomer() -> (World, Machine) {
    let world = World::new();
    world.laptop.sh("git checkout -qb topic; save t 1; echo staged >b.txt; git add b.txt; echo new >notes");
    let spare = world.laptop.neighbour("spare", "").at_home();
    world.laptop.share_key_with(&spare);
    (world, spare)
}

/// A dry run makes nothing, the real one makes a whole clone, and another finds it finished.
#[track_caller]
fn clones(laptop: &Machine, spare: &Machine, place: &str) {
    spare.handoff(&format!("pull {place} --clone --dry-run")).done();
    assert_eq!(spare.sh("ls"), "");
    spare.handoff(&format!("pull {place} --clone")).done();
    let clone = spare.at("app");
    assert_eq!(clone.view(), laptop.view());
    assert_holder(&clone, laptop);
    clone.git("fsck");
    spare.handoff(&format!("pull {place} --clone")).unchanged();
}

#[test]
fn from_a_machine() {
    let (World { laptop, origin, .. }, spare) = newcomer();
    let _sshd = Sshd::start(&laptop, &Login::default());
    spare.handoff("pull laptop:src/nothing --clone").refused();
    clones(&laptop, &spare, "laptop:src/app");
    assert_eq!(spare.at("app").git("remote get-url origin"), origin.folder.to_str().unwrap());
}

#[test]
fn from_a_relay() {
    let (World { laptop, .. }, spare) = newcomer();
    laptop.handoff("push origin").done();
    clones(&laptop, &spare, "$origin");
    spare.at("app").handoff("push").done();
    laptop.handoff("pull").done();
}

#[test]
fn from_a_full_file() {
    let (World { laptop, .. }, spare) = newcomer();
    laptop.handoff("push $world/thin.bundle").done();
    spare.handoff("pull $world/thin.bundle --clone").blocked("history-missing");
    assert_eq!(spare.sh("ls"), "");
    laptop.handoff("push $world/full.bundle --full").finished();
    clones(&laptop, &spare, "$world/full.bundle");
}

#[test]
fn a_folder_that_holds_something_else_is_spared() {
    let (World { laptop, .. }, spare) = newcomer();
    laptop.handoff("push origin").done();
    for other in ["mkdir app; echo precious >app/file", "git init -q app; cd app; git add file; git commit -qm other"] {
        spare.sh(other);
        spare.handoff("pull $origin --clone").outcome_in(&["blocked"]);
        assert_eq!(spare.sh("ls app; cat app/file"), "file\nprecious");
    }
}
