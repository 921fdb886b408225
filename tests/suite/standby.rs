//! Standby copies, and the ticks that keep them.

use crate::{
    conversations_fixture,
    schedulers::{TICK, auto_on, tick},
    support::{Machine, Route, Transport, World, assert_holder},
};

fn copied() -> World {
    let world = World::new();
    world.laptop.share_key_with(&world.desk);
    world.laptop.sh("save b.txt committed; edit a.txt 1 copied; echo new >new.txt");
    world.laptop.handoff("push --standby").done();
    world
}

/// Every file under `.git`, with its checksum.
fn git_folder(machine: &Machine) -> String {
    machine.sh("find .git | sort; find .git -type f -exec cksum {} + | sort")
}

fn failure(machine: &Machine) -> serde_json::Value {
    machine.handoff("status").json()["auto"]["failure"].take()
}

on_each_transport!(a_tick_with_nothing_new_changes_nothing);
fn a_tick_with_nothing_new_changes_nothing(transport: Transport) {
    let World { laptop, origin, .. } = &World::new();
    let _server = origin.serve(transport, &[laptop]);
    laptop.sh("echo .env >.handoffinclude; echo secret >.env");
    auto_on(laptop);
    let first = origin.git("for-each-ref");
    laptop.sh("edit a.txt 1 changed");
    tick(laptop);
    let before = (git_folder(laptop), origin.all_content());
    assert_ne!(origin.git("for-each-ref"), first);
    laptop.sh("touch a.txt .env");
    tick(laptop);
    laptop.handoff("push --standby").unchanged();
    assert!(before == (git_folder(laptop), origin.all_content()), "{}\n\n{}", before.0, git_folder(laptop));
}

#[test]
fn every_kind_of_change_is_copied() {
    let World { laptop, desk, origin } = &copied();
    for change in [
        "edit a.txt 1 COPIED",
        "git add a.txt",
        "chmod +x new.txt",
        "rm c.txt",
        "git commit -qm more",
        "rm new.txt",
        "git branch -m renamed",
        "git bisect start",
    ] {
        laptop.sh(change);
        assert_eq!(laptop.handoff("push --standby").field("outcome"), "done", "{change}");
        assert_eq!(laptop.handoff("push --standby").field("outcome"), "unchanged", "{change}");
    }
    origin.handoff_ref();
    desk.handoff("pull --yes").done();
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn many_changed_ticks_leave_few_packs() {
    let World { laptop, desk, .. } = &copied();
    laptop.sh("head -c 500000 /dev/urandom >large.bin");
    auto_on(laptop);
    for turn in 0..12 {
        laptop.sh(&format!("edit a.txt 2 {turn}"));
        tick(laptop);
    }
    let counted = laptop.git("count-objects -v");
    let number = |name| counted.lines().find_map(|line| line.strip_prefix(name)?.parse::<u32>().ok()).unwrap();
    assert!(number("packs: ") <= 3 && number("size-pack: ") < 1200, "{counted}");
    laptop.git("fsck --full");
    desk.handoff("pull --yes").done();
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn a_lane_without_work_loses_its_copy() {
    let World { laptop, desk, origin } = &copied();
    laptop.sh("git worktree add -q -b side ../side; cd ../side; save side.txt side");
    auto_on(laptop);
    assert_eq!(origin.handoff_refs().len(), 2);
    laptop.sh("git add .; git commit -qm done; git push -q");
    tick(laptop);
    assert_eq!(origin.handoff_refs().len(), 1);
    laptop.sh("git worktree remove ../side; git branch -D side");
    tick(laptop);
    assert!(origin.handoff_refs().is_empty());
    desk.handoff("pull --yes").unchanged();
}

#[test]
fn two_clones_copies_of_one_branch_stand_side_by_side() {
    let World { laptop, desk, origin } = &copied();
    desk.sh("echo scrap >scrap.txt");
    desk.handoff("push --standby").done();
    laptop.handoff("push --standby").unchanged();
    assert_eq!(origin.handoff_refs().len(), 2);
    desk.handoff("pull --yes").done();
    assert_eq!(desk.read("new.txt") + &desk.read("scrap.txt"), "new\nscrap\n");
}

#[test]
fn the_source_fences_itself_wherever_it_learns_that_its_copy_was_taken() {
    for command in ["status origin", "pull", "push", "push --standby", r#"push "$desk""#, "push --all", "auto off"] {
        let World { laptop, desk, .. } = &copied();
        desk.handoff("pull --yes").done();
        let learnt = laptop.handoff(command);
        assert_eq!(learnt.code, if command.starts_with("push") { 3 } else { 0 }, "{learnt}");
        assert!(!laptop.can_commit() && desk.can_commit(), "{learnt}");
    }
}

on_each_route!(a_return_before_the_source_has_noticed_keeps_its_later_edits);
fn a_return_before_the_source_has_noticed_keeps_its_later_edits(route: Route) {
    let World { laptop, desk, .. } = &copied();
    desk.handoff("pull --yes").done();
    desk.sh("edit a.txt 1 desk; git commit -qam desk");
    laptop.sh("echo later >c.txt");
    route.hand(desk, laptop);
    assert_eq!((laptop.read("a.txt"), laptop.read("c.txt")), (desk.read("a.txt"), "later\n".into()));
    laptop.handoff("push origin --standby").done();
    assert_holder(laptop, desk);
}

on_each_route!(a_real_handoff_ends_the_copy);
fn a_real_handoff_ends_the_copy(route: Route) {
    let World { laptop, desk, .. } = &copied();
    auto_on(laptop);
    route.hand(laptop, desk);
    if route == Route::Pull {
        desk.handoff("pull origin --yes").unchanged();
        tick(laptop);
    }
    let spare = laptop.new_clone("spare");
    laptop.share_key_with(&spare);
    spare.handoff("pull --yes").unchanged();
    assert_holder(desk, laptop);
}

#[test]
fn a_push_that_fails_leaves_the_copy_and_one_without_the_relay_names_it() {
    let World { laptop, desk, origin } = &copied();
    desk.sh("echo dirty >c.txt");
    laptop.handoff(r#"push "$desk""#).run_fix("lane-dirty");
    origin.handoff_ref();
    laptop.sh(r#"git config remote.origin.uploadpack false"#);
    laptop.handoff(r#"push "$desk""#).done().mentions("could not be withdrawn");
}

#[test]
fn a_copy_whose_reply_was_lost_counts_as_made() {
    let World { laptop, desk, origin } = &copied();
    laptop.sh("echo newer >new.txt");
    origin.lose_next_reply();
    laptop.handoff("push --standby").done();
    desk.handoff("pull --yes").done();
    laptop.handoff("status origin");
    assert_holder(desk, laptop);
}

#[test]
fn ticks_are_silent_offline_and_a_lasting_failure_shows_in_status() {
    let World { laptop, .. } = &copied();
    auto_on(laptop);
    laptop.sh("git config remote.origin.uploadpack false; echo offline >new.txt");
    let objects = laptop.git("count-objects -v");
    tick(laptop);
    assert!(failure(laptop).is_null());
    tick(laptop);
    laptop.try_sh("git handoff status").mentions("are failing").mentions("cannot reach origin");
    assert_eq!(laptop.git("count-objects -v"), objects);
    laptop.sh("git config --unset remote.origin.uploadpack");
    tick(laptop);
    assert!(failure(laptop).is_null());

    laptop.sh("mv ../app ../moved");
    tick(&laptop.at_home());
    assert_eq!(failure(&laptop.at_home().at("src/moved"))["fix"], "git handoff auto on");
}

#[test]
fn a_tick_hinders_neither_git_nor_a_handoff() {
    let World { laptop, desk, origin } = &copied();
    auto_on(laptop);
    laptop.sh("echo newer >new.txt");
    origin.hook("pre-receive", r#"rm "$0"; touch stalled; exec sleep 600"#);
    let mut ticking = laptop.start(TICK);
    assert!(ticking.runs_until(|| origin.has("stalled")));
    assert_eq!(laptop.sh("find .git -name '*.lock'"), "");
    laptop.sh("git add .; git commit -qm meanwhile");
    Route::Push.hand(laptop, desk);
    ticking.wait().exits(0);
    assert!(failure(laptop).is_null() && origin.handoff_refs().is_empty());
}

#[test]
fn a_commit_made_before_the_source_has_noticed_is_not_lost() {
    let World { laptop, desk, .. } = &copied();
    desk.sh("git handoff pull --yes; save c.txt desk; git handoff push");
    laptop.sh("git add .; git commit -qm meanwhile");
    let tip = laptop.git("rev-parse main");
    laptop.handoff("pull").run_fix("lane-diverged");
    assert_eq!(laptop.git("rev-parse main"), tip);
    assert_eq!(
        laptop.git(&format!("for-each-ref --points-at {} refs/heads", desk.git("rev-parse main"))).lines().count(),
        1
    );
}

#[test]
fn a_claim_loses_to_a_copy_that_was_withdrawn_meanwhile() {
    let World { laptop, desk, .. } = &copied();
    // Runs as the claim is about to be made.
    desk.sh(r#"program ~/late 'rm "$0"; cd "$laptop"; env -i PATH="$PATH" HOME="$world/laptop" git handoff auto off >&2; exec git receive-pack "$1"'
        git config remote.origin.receivepack ~/late"#);
    let before = desk.everything();
    desk.handoff("pull --yes").blocked("already-accepted");
    assert_eq!(desk.everything(), before);
    assert!(laptop.can_commit());
}

#[test]
fn a_conversation_is_copied_when_it_grows_even_on_a_shared_lane() {
    let World { laptop, desk, .. } = &conversations_fixture::world();
    laptop.share_key_with(desk);
    laptop.sh("git handoff push origin --key team; git handoff abort");
    auto_on(laptop);
    laptop.says("one more thing");
    tick(laptop);
    let before = git_folder(laptop);
    tick(laptop);
    assert_eq!(git_folder(laptop), before);
    assert_eq!(laptop.sh("ls .git/handoff/private").lines().count(), 1);
    desk.handoff("pull origin --yes").done();
    assert!(desk.transcript().contains("one more thing"));
}

#[test]
fn a_pull_from_the_machine_heeds_its_standby_copy() {
    let World { laptop, desk, .. } = &copied();
    desk.handoff("pull origin --yes").done();
    own_clone(desk).handoff("pull $laptop").blocked("lane-fenced");
    assert_holder(desk, laptop);

    let World { laptop, desk, .. } = &copied();
    own_clone(desk).handoff("pull $laptop").done();
    desk.handoff("pull origin --yes").unchanged();
    assert!(!laptop.can_commit());
}

fn own_clone(desk: &Machine) -> Machine {
    let spare = desk.new_clone("spare");
    desk.share_key_with(&spare);
    spare
}
