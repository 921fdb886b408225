//! Finding or making the checkout, worktree and branch to land in.

use crate::support::{Login, Machine, Output, Route, Sshd, World, assert_holder};

on_each_route!(
    the_worktree_that_has_the_branch_is_chosen,
    a_busy_worktree_is_spared,
    a_new_worktree_can_be_asked_for,
    a_stale_copy_makes_way,
    another_name_is_the_same_lane,
);

fn on_topic() -> World {
    let world = World::new();
    world.laptop.sh("git checkout -qb topic; save t 1; echo work >b.txt");
    world
}

/// The lane landed whole in another folder than the desk's checkout.
#[track_caller]
fn landed_elsewhere(World { laptop, desk, .. }: &World, landing: &Output) -> Machine {
    let worktree = desk.at(landing.done().field("path"));
    assert_ne!(worktree.folder, desk.folder);
    assert_eq!(worktree.view(), laptop.view());
    assert_holder(&worktree, laptop);
    worktree
}

fn the_worktree_that_has_the_branch_is_chosen(route: Route) {
    let world = on_topic();
    world.desk.git("worktree add -q -b topic ~/linked");
    assert!(landed_elsewhere(&world, &route.hand(&world.laptop, &world.desk)).folder.ends_with("linked"));
}

fn a_busy_worktree_is_spared(route: Route) {
    let world = on_topic();
    world.desk.sh("echo mine >b.txt");
    let before = world.desk.view();
    let worktree = landed_elsewhere(&world, &route.hand(&world.laptop, &world.desk));
    assert_eq!(world.desk.view(), before);
    route.hand(&worktree, &world.laptop);
    assert_holder(&world.laptop, &worktree);
}

fn a_new_worktree_can_be_asked_for(route: Route) {
    let world = on_topic();
    landed_elsewhere(&world, &route.between(&world.laptop, &world.desk).landing("--worktree").run());
    assert_eq!(world.desk.git("branch --show-current"), "main");
}

fn a_stale_copy_makes_way(route: Route) {
    let World { laptop, desk, .. } = on_topic();
    let spare = laptop.new_clone("spare");
    desk.sh("echo stale >c.txt; echo stale >notes; git handoff push $spare");
    let handoff = route.between(&laptop, &desk);
    handoff.landing(if route == Route::Push { "" } else { "topic" }).run().done();
    assert_eq!(desk.view(), laptop.view());
    assert!(!desk.can_commit_on("main") && spare.can_commit());
}

fn another_name_is_the_same_lane(route: Route) {
    let World { laptop, desk, .. } = on_topic();
    route.between(&laptop, &desk).landing("--as theirs").run().done();
    assert_eq!(desk.git("branch --show-current"), "theirs");
    assert_eq!(desk.files(), laptop.files());
    desk.sh("save t 2");
    route.hand(&desk, &laptop);
    assert_eq!(laptop.git("rev-parse topic"), desk.git("rev-parse theirs"));
    assert_holder(&laptop, &desk);
}

/// A desk behind an sshd, whose checkout `script` has rearranged.
fn desk_after(script: &str) -> (World, Sshd) {
    let world = on_topic();
    world.desk.at_home().sh(script);
    let sshd = Sshd::start(&world.desk, &Login::default());
    (world, sshd)
}

#[test]
fn a_checkout_is_found_by_its_origin_in_another_spelling() {
    let (world, _sshd) = desk_after(
        "mkdir code; mv src/app code/renamed; git -C code/renamed remote set-url origin forge.invalid:team/app.git
        git clone -q $origin code/fork",
    );
    world.laptop.git("remote set-url origin https://user:token@forge.invalid/team/app");
    assert!(landed_elsewhere(&world, &world.laptop.handoff("push desk")).folder.ends_with("code/renamed"));
}

#[test]
fn a_checkout_is_found_by_its_root_commit() {
    let (world, _sshd) = desk_after("mv src/app renamed; git -C renamed remote remove origin");
    assert!(landed_elsewhere(&world, &world.laptop.handoff("push desk")).folder.ends_with("renamed"));
}

#[test]
fn several_checkouts_are_a_blocker_until_one_was_used() {
    let (World { laptop, .. }, _sshd) = desk_after("mv src/app first; git clone -q $origin second");
    laptop.handoff("push desk").blocked("repository-ambiguous").mentions("first").mentions("second");
    laptop.sh("git handoff push desk:second; git handoff pull");
    assert!(laptop.handoff("push desk").done().field("path").ends_with("second"));
}

#[test]
fn clone_makes_the_checkout_at_the_same_path() {
    let (World { laptop, desk, origin }, _sshd) = desk_after("rm -rf src");
    laptop.handoff("push desk").blocked("repository-missing").mentions("--clone");
    laptop.handoff("push desk --clone --dry-run").finished();
    assert!(!desk.folder.exists());
    laptop.handoff("push desk --clone").done();
    assert_eq!(desk.view(), laptop.view());
    assert_eq!(desk.git("remote get-url origin"), origin.folder.to_str().unwrap());
    laptop.handoff("pull").done();
    laptop.handoff("push desk --clone").done();
}

#[test]
fn clone_takes_history_from_the_sender_and_no_credentials() {
    let World { laptop, .. } = on_topic();
    let server = crate::support::HttpServer::start(&laptop.neighbour("empty-forge", ""));
    laptop.git(&format!("remote set-url origin {}", server.url("user:hush-token@")));
    laptop.handoff("push $spare --clone").done();
    let spare = laptop.neighbour("spare", "src/app");
    assert_eq!(spare.view(), laptop.view());
    spare.sh("git fsck; fails grep -r hush-token .git");
}

#[test]
fn clone_spares_a_folder_that_holds_something_else() {
    let World { laptop, .. } = on_topic();
    laptop.sh("mkdir -p $spare; echo precious >$spare/file");
    laptop.handoff("push $spare --clone").outcome_in(&["blocked"]);
    assert_eq!(laptop.sh("ls -A $spare; cat $spare/file"), "file\nprecious");
    assert!(laptop.can_commit());
}

#[cfg(debug_assertions)]
#[test]
fn clone_can_be_retried_after_a_crash_at_any_point() {
    let world = on_topic();
    let (laptop, spare) = (&world.laptop, world.laptop.neighbour("spare", "src/app"));
    world.save();
    let mut n = 1;
    while let (_, Some(point)) = laptop.handoff_failing_at(&format!("serve:{n}:kill"), "push $spare --clone") {
        laptop.handoff("push $spare --clone").finished();
        assert_eq!(spare.view(), laptop.view(), "{point}");
        assert_eq!(laptop.sh("ls -A $spare/.."), "app", "{point}");
        world.restore();
        n += 1;
    }
    assert!(n > 1, "no fail point was reached");
}
