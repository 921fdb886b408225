//! `abort`, `release`, `park` and `undo`.

use crate::support::{Route, World, assert_holder};

const WORK: &str = "git checkout -qb topic; save t 1; echo staged >b.txt; git add b.txt; rm c.txt; echo x >notes";

fn handed() -> World {
    let world = World::new();
    world.laptop.sh(&format!("{WORK}; git handoff push $desk"));
    world
}

#[test]
fn abort_and_release_take_back_an_open_offer() {
    for command in ["abort", "release"] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh(WORK);
        let before = laptop.everything();
        let handoff = Route::Relay.between(&laptop, &desk);
        handoff.offer();
        laptop.handoff(command).done();
        assert_eq!(laptop.everything(), before);
        laptop.handoff(command).unchanged();
        handoff.land().unchanged();
        assert!(laptop.can_commit() && !desk.can_commit_on("topic"));
    }
}

#[test]
fn an_accepted_handoff_is_released_only_by_force() {
    let World { laptop, .. } = handed();
    let before = laptop.work();
    laptop.handoff("abort").blocked("already-accepted");
    let refusal = laptop.handoff("release");
    assert!(!laptop.can_commit());
    refusal.run_fix("needs-force");
    assert!(laptop.can_commit());
    assert_eq!(laptop.work(), before);
}

#[test]
fn release_can_discard_the_stale_copy() {
    let World { laptop, .. } = handed();
    laptop.handoff("release --force --discard").done();
    assert_eq!(laptop.git("status --porcelain"), "");
    assert!(laptop.can_commit());
}

#[test]
fn work_merged_upstream_from_the_other_machine_is_finished() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("save t 1; echo x >b.txt; echo x >notes; git handoff push $desk");
    desk.sh("git add -A; git commit -qm done; git push -q");
    assert_eq!(laptop.lane_state("main"), "away");
    laptop.git("fetch -q");
    assert_eq!(laptop.lane_state("main"), "finished");
    laptop.try_sh("git handoff status").mentions("git handoff release");
    laptop.handoff("release --discard").done();
    laptop.git("pull -q --ff-only");
    assert_eq!(laptop.view(), desk.view());
}

#[test]
fn park_clears_only_what_was_sent_and_can_be_undone() {
    let World { laptop, .. } = handed();
    laptop.sh("echo since >notes; echo since >a.txt");
    let before = laptop.everything();
    laptop.handoff("park").done();
    assert_eq!(laptop.git("status --porcelain"), " M a.txt\n?? notes");
    assert!(!laptop.can_commit());
    laptop.handoff("undo").done();
    assert_eq!(laptop.everything(), before);
}

#[test]
fn a_parked_lane_comes_home_after_the_worktree_served_another_branch() {
    let World { laptop, desk, .. } = handed();
    laptop.sh("git handoff park; git checkout -q main; save other 1");
    laptop.handoff("pull $desk topic").done();
    assert_eq!(laptop.view(), desk.view());
    assert_holder(&laptop, &desk);
}

#[test]
fn park_spares_a_lane_that_is_not_fenced() {
    let World { laptop, .. } = World::new();
    laptop.sh(WORK);
    let before = laptop.everything();
    laptop.handoff("park").outcome_in(&["unchanged", "blocked"]);
    assert_eq!(laptop.everything(), before);
}

on_each_route!(undo_puts_back_what_a_first_landing_replaced);

fn undo_puts_back_what_a_first_landing_replaced(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(WORK);
    desk.sh("echo mine >untracked");
    let before = desk.everything();
    route.hand(&laptop, &desk);
    desk.try_sh("git handoff undo").exits(0).mentions("release");
    assert_eq!(desk.everything(), before);
}

#[test]
fn undoing_a_landing_from_a_relay_names_a_way_that_works() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >notes");
    Route::Relay.hand(&laptop, &desk);
    desk.handoff("undo").done().mentions("release --force").mentions("push it again").never_mentions("handoff pull");
    laptop.handoff("release --force").done();
    Route::Relay.hand(&laptop, &desk);
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn undo_loses_no_work_done_since_the_landing() {
    let World { desk, .. } = handed();
    desk.sh("echo since >notes");
    desk.handoff("undo");
    assert_eq!(desk.read("notes"), "since\n");

    let World { desk, .. } = handed();
    desk.sh("save since 1");
    let before = desk.everything();
    desk.handoff("undo").blocked("cannot-undo");
    assert_eq!(desk.everything(), before);
}

#[test]
fn taking_back_a_parked_offer_puts_its_work_back() {
    for (clear, take_back) in
        [("park", "abort"), ("park", "release"), ("park", "pull"), ("pull $desk main", "abort topic")]
    {
        let World { laptop, desk, .. } = World::new();
        laptop.sh(WORK);
        let before = laptop.view();
        Route::Relay.between(&laptop, &desk).offer();
        laptop.handoff(clear).done();
        assert!(!laptop.has("notes"));
        laptop.handoff(take_back).done().mentions("parked work is back");
        assert_eq!(laptop.view(), before);
        assert!(laptop.can_commit());
        laptop.handoff("abort").unchanged();
    }
}

#[test]
fn a_park_can_be_undone_after_a_forced_release() {
    let World { laptop, .. } = handed();
    let before = laptop.view();
    laptop.sh("git handoff park; git handoff release --force; git handoff undo");
    assert_eq!(laptop.view(), before);
    assert!(laptop.can_commit());
}

#[test]
fn a_lane_that_the_holder_undid_is_not_answered_with_another() {
    let World { laptop, desk, .. } = handed();
    desk.handoff("undo").done();
    laptop.handoff("pull").run_fix("lane-gone");
    assert!(laptop.can_commit() && desk.can_commit() && laptop.has("notes"));
}

#[test]
fn a_lane_whose_worktree_has_moved_is_not_taken_for_a_clean_one() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(&format!("{WORK}; git handoff push $desk --worktree"));
    desk.sh("mv ../app-topic ../moved");
    let refusal = laptop.handoff("pull");
    assert_eq!(laptop.read("b.txt").trim(), "staged");
    refusal.run_fix("worktree-missing");
    laptop.handoff("pull").done().mentions("no longer has the edits to b.txt");
}

#[test]
fn the_fix_for_a_lane_that_went_further_brings_it_home() {
    let World { laptop, desk, .. } = handed();
    let spare = desk.new_clone("spare");
    desk.handoff("push $spare").done();
    laptop.handoff("pull").run_fix("lane-fenced");
    assert_holder(&laptop, &spare);
}

#[test]
fn old_landings_keep_as_files_only_what_git_lacks() {
    let World { laptop, desk, .. } = handed();
    laptop.sh("echo precious >notes");
    desk.sh("echo other >notes");
    laptop.handoff("pull --theirs").done();
    for round in 0..13 {
        laptop.sh(&format!("echo out{round} >notes; git handoff push; echo back >$desk/notes; git handoff pull"));
    }
    assert_eq!(laptop.sh("ls .git/handoff/landings | wc -l").trim(), "11");
    laptop.sh("grep -rq precious .git/handoff/landings");
    laptop.sh("git for-each-ref --format='%(refname):files/notes' refs/handoff/snapshots | git cat-file --batch | grep -x out0");
}

#[test]
fn the_packs_of_many_handoffs_are_merged_and_no_object_goes() {
    let crate::support::World { laptop, desk, .. } = crate::support::World::new();
    let objects = || laptop.git("cat-file --batch-all-objects --batch-check");
    let trips = |count| {
        laptop.sh(&format!(
            "for n in $(seq {count}); do
                echo here >>b.txt; git handoff push $desk; echo there >>$desk/b.txt; git handoff pull
            done"
        ))
    };
    trips(10);
    let before = objects();
    trips(3);
    let after = objects();
    assert!(before.lines().all(|object| after.contains(object)));
    assert!(laptop.sh("ls .git/objects/pack/*.pack").lines().count() < 10);
    laptop.git("fsck");
    laptop.handoff("undo").done();
    assert_eq!(laptop.read("b.txt").lines().count() + 1, desk.read("b.txt").lines().count());
}
