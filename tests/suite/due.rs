//! Which lanes `--all` takes and standby copies keep, where `git status` is clean.

use crate::support::{Machine, World, assert_holder, quote};

/// Both clones ignore `.env`, and have published that it travels.
fn including_env() -> World {
    let world = World::new();
    world.laptop.sh("echo .env >>.gitignore; echo .env >.handoffinclude; git add .; git commit -qm env; git push -q");
    world.desk.git("pull -q");
    world
}

/// Both ways of moving every lane from `from` to `to`.
fn all_ways() -> [fn(&Machine, &Machine, &str) -> String; 2] {
    [
        |from, to, options| from.handoff(&format!("push --all {} {options}", quote(&to.folder))).field("outcome"),
        |from, to, options| to.handoff(&format!("pull --all {} {options}", quote(&from.folder))).field("outcome"),
    ]
}

#[test]
fn an_included_file_makes_its_lane_due() {
    for move_all in all_ways() {
        let World { laptop, desk, .. } = &including_env();
        assert_eq!(move_all(laptop, desk, ""), "unchanged");
        laptop.sh("echo first >.env");
        assert_eq!(move_all(laptop, desk, ""), "done");
        assert_eq!(desk.sh("cat .env"), "first");
        assert_holder(desk, laptop);
    }
}

#[test]
fn an_included_file_is_still_due_after_a_handoff_that_left_none_there() {
    for earlier in [
        "git handoff push $desk; git -C $desk handoff undo; git handoff abort",
        "git handoff push --keep ../backup.bundle",
    ] {
        for move_all in all_ways() {
            let World { laptop, desk, .. } = &including_env();
            laptop.sh(&format!("echo first >.env; {earlier}"));
            assert!(!desk.has(".env"));
            assert_eq!(move_all(laptop, desk, ""), "done", "{earlier}");
            assert_eq!(desk.sh("cat .env"), "first");
        }
    }
}

#[test]
fn what_the_command_asks_for_makes_a_lane_due() {
    let cases = [
        ("mkdir -p .git/info; echo out >.git/info/exclude; echo kept >out", "--include out", "cat out"),
        ("echo kept >a.txt; git stash -q", "--stash", "git show stash:a.txt"),
    ];
    for move_all in all_ways() {
        for (work, option, read) in cases {
            let World { laptop, desk, .. } = &World::new();
            assert_eq!(move_all(laptop, desk, option), "unchanged", "{option}");
            laptop.sh(work);
            assert_eq!(move_all(laptop, desk, ""), "unchanged", "{option}");
            assert_eq!(move_all(laptop, desk, option), "done", "{option}");
            assert_eq!(desk.sh(read), "kept");
        }
    }
}

#[test]
fn an_ignored_file_that_came_with_a_lane_goes_back_once_edited() {
    let World { laptop, desk, .. } = &World::new();
    for machine in [laptop, desk] {
        machine.sh("mkdir -p .git/info; echo out >.git/info/exclude");
    }
    laptop.sh("echo first >out");
    laptop.handoff(&format!("push {} --include out", quote(&desk.folder))).done();
    desk.sh("echo second >out");
    desk.handoff(&format!("push --all {}", quote(&laptop.folder))).done();
    assert_eq!(laptop.sh("cat out"), "second");
}

#[test]
fn an_included_file_is_reason_enough_for_a_standby_copy() {
    let World { laptop, desk, .. } = &including_env();
    laptop.share_key_with(desk);
    laptop.sh("echo only-here >.env");
    laptop.handoff("push --standby --all").done();
    desk.handoff("pull --yes").done();
    assert_eq!(desk.sh("cat .env"), "only-here");
}

#[test]
fn a_standby_copy_goes_to_origin_after_a_handoff_to_a_machine() {
    let World { laptop, origin, .. } = &World::new();
    laptop.sh("echo new >new.txt; git handoff push $desk; git handoff pull");
    assert_eq!(laptop.handoff("push --standby").done().field("peer"), "origin");
    origin.handoff_ref();
}

#[test]
fn deleting_an_included_file_there_leaves_the_one_here() {
    let World { laptop, desk, .. } = &including_env();
    laptop.sh("echo only-here >.env; git handoff push $desk");
    desk.git("clean -qfx");
    laptop.handoff("pull").done();
    assert_eq!(laptop.sh("cat .env"), "only-here");
}

#[test]
fn a_linked_worktrees_lane_leaves_the_main_checkout_alone() {
    for move_all in all_ways() {
        let World { laptop, desk, .. } = &including_env();
        laptop.sh("git worktree add -qb one ../app-one; echo first >../app-one/.env");
        assert_eq!(move_all(laptop, desk, ""), "done");
        assert_eq!(desk.sh("git branch --show-current; cat ../app-one/.env"), "main\nfirst");
        assert!(!desk.has(".env"));
    }
}

#[test]
fn undo_names_the_pull_that_takes_a_linked_worktrees_lane_again() {
    let World { laptop, desk, .. } = &World::new();
    laptop.sh("git worktree add -qb one ../app-one; echo first >../app-one/new");
    desk.handoff("pull --all $laptop").done();
    let landed = desk.at("../app-one");
    let said = landed.git("handoff undo");
    landed.sh(said.split('`').rfind(|part| part.starts_with("git handoff pull")).unwrap());
    assert_eq!(landed.sh("cat new"), "first");
    assert!(laptop.can_commit());
}
