//! `ff`, and `--strict` with its fixes.

use crate::support::{World, assert_holder};

/// The laptop has pushed one commit that the desk has not fetched.
fn desk_behind() -> World {
    let world = World::new();
    world.laptop.sh("echo x >b.txt; git rm -q c.txt; echo n >new.txt; git add .; git commit -qm next; git push -q");
    world
}

#[test]
fn fetches_and_advances_to_the_upstream() {
    let World { laptop, desk, .. } = desk_behind();
    desk.handoff("ff").done();
    assert_eq!(desk.view(), laptop.view());
    desk.handoff("ff").unchanged();
}

#[test]
fn advances_to_a_machines_branch_or_on_it_and_moves_no_ownership() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("save b.txt one");
    desk.handoff("ff $laptop").done();
    assert_eq!(desk.view(), laptop.view());
    laptop.sh("save b.txt two");
    laptop.handoff("ff --on $desk").done();
    assert_eq!(desk.view(), laptop.view());
    assert!(laptop.can_commit() && desk.can_commit());
}

#[test]
fn changes_only_a_clean_lane_that_is_strictly_behind() {
    for (set_up, code) in [
        ("echo mine >a.txt", "lane-dirty"),
        ("echo mine >a.txt; git add a.txt", "lane-dirty"),
        ("git bisect start", "lane-dirty"),
        ("save mine 1", "not-fast-forward"),
    ] {
        let World { laptop, desk, .. } = desk_behind();
        desk.sh(&format!("git fetch -q; {set_up}"));
        let before = desk.everything();
        desk.handoff("ff").blocked(code);
        laptop.handoff("ff --on $desk").blocked(code);
        assert_eq!(desk.everything(), before, "{set_up}");
    }
}

#[test]
fn the_reflog_says_which_command_moved_the_branch() {
    let World { desk, .. } = desk_behind();
    desk.sh("git handoff ff; git handoff undo");
    assert_eq!(desk.git("log -g -2 --format=%gs main"), "handoff: undo\nhandoff: fast-forward");
}

#[test]
fn never_moves_a_lane_back() {
    let World { laptop, .. } = World::new();
    laptop.sh("save b.txt ahead");
    let before = laptop.everything();
    laptop.handoff("ff").outcome_in(&["unchanged", "blocked"]);
    assert_eq!(laptop.everything(), before);
}

#[test]
fn spares_an_untracked_file_in_the_way() {
    let World { desk, .. } = desk_behind();
    desk.sh("echo mine >new.txt");
    desk.handoff("ff").conflicts(&["new.txt"]);
    assert_eq!(desk.read("new.txt"), "mine\n");
}

#[test]
fn arrives_only_at_the_expected_commit() {
    let World { laptop, desk, .. } = desk_behind();
    let (old, seen) = (desk.git("rev-parse HEAD"), laptop.git("rev-parse HEAD"));
    laptop.sh("save b.txt newer; git push -q");
    desk.handoff(&format!("ff --expect {seen}")).blocked("unexpected-commit");
    assert_eq!(desk.git("rev-parse HEAD"), old);
    desk.handoff(&format!("ff --expect {}", laptop.git("rev-parse --short HEAD"))).done();
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn a_dry_run_advances_nothing() {
    let World { desk, .. } = desk_behind();
    let before = (desk.files(), desk.git("rev-parse HEAD"));
    desk.handoff("ff --dry-run").finished();
    assert_eq!((desk.files(), desk.git("rev-parse HEAD")), before);
}

#[test]
fn a_fenced_lane_parks_follows_its_upstream_and_stays_fenced() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >b.txt; git handoff push $desk");
    desk.sh("save b.txt final; git push -q");
    laptop.handoff("ff").done();
    assert_eq!(laptop.view(), desk.view());
    assert_holder(&desk, &laptop);
}

#[test]
fn strict_needs_a_clean_source() {
    let World { laptop, .. } = World::new();
    laptop.sh("echo x >b.txt");
    laptop.handoff("push $desk --strict").blocked("lane-dirty");
    assert!(laptop.can_commit());
}

#[test]
fn strict_needs_a_published_source() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git checkout -qb topic; save t 1");
    laptop.handoff("push $desk --strict").run_fix("not-published");
    laptop.handoff("push $desk --strict").done();
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn strict_asks_the_remote_whether_the_source_is_behind() {
    let World { laptop, desk, .. } = desk_behind();
    desk.handoff("push $laptop --strict").run_fix("lane-behind");
    desk.handoff("push $laptop --strict").done();
    assert_holder(&laptop, &desk);
}

#[test]
fn strict_needs_a_level_destination() {
    let World { laptop, desk, .. } = desk_behind();
    laptop.handoff("push $desk --strict").mentions("--on").run_fix("lane-behind");
    laptop.handoff("push $desk --strict").done();
    assert_holder(&desk, &laptop);
}
