//! A refusal changes nothing, leaves no fence, and prints a fix that clears it.

use crate::support::{Output, Route, World, assert_holder};

/// Runs a `git handoff` on the laptop that must be blocked by `code`.
#[track_caller]
fn blocked(world: &World, arguments: &str, code: &str) -> Output {
    let before = (world.laptop.everything(), world.desk.everything());
    let output = world.laptop.handoff(arguments).blocked(code).clone();
    assert_eq!((world.laptop.everything(), world.desk.everything()), before);
    assert!(world.laptop.can_commit());
    output
}

fn world_after(on_laptop: &str, on_desk: &str) -> World {
    let world = World::new();
    world.laptop.sh(&format!("echo work >b.txt; {on_laptop}"));
    world.desk.sh(on_desk);
    world
}

#[track_caller]
fn the_fix_clears(world: &World, code: &str) {
    blocked(world, "push $desk", code).run_fix(code);
    world.laptop.handoff("push $desk").finished();
    assert!(!world.laptop.can_commit());
}

#[test]
fn not_a_repository() {
    World::new().laptop.at_home().handoff("push $desk").blocked("not-a-repository");
}

#[test]
fn no_destination() {
    blocked(&world_after("git remote remove origin", ""), "push", "no-destination");
}

#[test]
fn unreachable() {
    blocked(&world_after("", ""), "push nowhere:src/app", "unreachable").mentions("nowhere");
}

#[test]
fn repository_missing() {
    let world = world_after("", "");
    blocked(&world, "push $spare", "repository-missing").run_fix("repository-missing");
    assert_eq!(world.laptop.neighbour("spare", "src/app").view(), world.laptop.view());
}

#[test]
fn repository_mismatch() {
    let world = world_after("git init -q $spare; cd $spare; save unrelated 1", "");
    blocked(&world, "push $spare", "repository-mismatch");
}

#[test]
fn same_clone() {
    let world = world_after("git worktree add -q --detach ../linked", "");
    blocked(&world, "push $laptop", "same-clone");
    blocked(&world, "push $laptop/../linked", "same-clone");
}

#[test]
fn unsupported_repository() {
    let World { laptop, desk, .. } = World::new();
    desk.sh("git config core.repositoryFormatVersion 1; git config extensions.futureThing true");
    laptop.handoff("push $desk").blocked("unsupported-repository");
    assert!(laptop.can_commit());
}

#[test]
fn index_locked_there() {
    the_fix_clears(&world_after("", ": >.git/index.lock"), "index-locked");
}

#[test]
fn index_locked_here() {
    the_fix_clears(&world_after(": >.git/index.lock", ""), "index-locked");
}

#[test]
fn lane_dirty() {
    for change in ["echo mine >c.txt", "echo mine >c.txt; git add c.txt"] {
        let world = world_after("", change);
        the_fix_clears(&world, "lane-dirty");
        world.desk.sh("grep mine c.txt || git stash show -p | grep mine");
    }
}

#[test]
fn lane_diverged() {
    let world = world_after("save t laptop", "save d desk");
    let tip = world.desk.git("rev-parse main");
    let output = blocked(&world, "push $desk", "lane-diverged");
    output.mentions("--as").run_fix("lane-diverged");
    assert_eq!(world.desk.git("rev-parse main"), tip);
    world.desk.git(&format!("branch --contains {} | grep .", world.laptop.git("rev-parse HEAD")));
}

#[test]
fn lane_missing() {
    blocked(&world_after("", ""), "pull $desk no-such-branch", "lane-missing");
}

#[test]
fn all_causes_are_listed_at_once() {
    let world = world_after("save t laptop", "save d desk; echo mine >c.txt; : >.git/index.lock");
    blocked(&world, "push $desk", "lane-diverged").blocked("lane-dirty").blocked("index-locked");
}

#[test]
fn a_fix_keeps_users_text_as_text() {
    let World { laptop, desk, .. } = World::new();
    let branch = "git checkout -qb 'a$(>oops);b'";
    laptop.sh(&format!("{branch}; save t laptop"));
    desk.sh(&format!("{branch}; save d desk; mv $desk \"$HOME/it's here\""));
    laptop.handoff("push \"$world/desk/it's here\"").run_fix("lane-diverged");
    assert_eq!(laptop.sh("find $world -name oops"), "");
}

#[test]
fn the_text_form_names_the_fix() {
    let world = world_after("", "echo mine >c.txt");
    let fix = blocked(&world, "push $desk", "lane-dirty").fix("lane-dirty");
    world.laptop.try_sh("git handoff push $desk").exits(3).mentions(&fix);
}

#[test]
fn bad_usage_is_exit_2() {
    let World { laptop, .. } = World::new();
    for arguments in ["frobnicate", "push --frobnicate", "pull $desk --merge --theirs"] {
        laptop.try_sh(&format!("git handoff {arguments}")).exits(2);
    }
}

on_each_route!(exec_lines_need_consent, a_dirty_destination_leaves_the_handoff_to_be_taken);

fn exec_lines_need_consent(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("save t 1; GIT_SEQUENCE_EDITOR='sed -i.old 1s/^pick/edit/' git rebase -i -x 'touch ~/ran' HEAD~");
    let before = desk.everything();
    let handoff = route.between(&laptop, &desk);
    handoff.run().blocked("operation-exec").mentions("--yes");
    assert_eq!(desk.everything(), before);
    handoff.landing("--yes").land().done();
    desk.sh("test ! -e ~/ran; git rebase --continue; test -e ~/ran");
}

fn a_dirty_destination_leaves_the_handoff_to_be_taken(route: Route) {
    let World { laptop, desk, .. } = world_after("", "echo mine >c.txt; echo harmless >untracked");
    let before = desk.everything();
    let handoff = route.between(&laptop, &desk);
    handoff.run().blocked("lane-dirty");
    assert_eq!(desk.everything(), before);
    desk.git("checkout -q c.txt");
    handoff.land().done();
    assert_eq!([desk.read("b.txt"), desk.read("untracked")], ["work\n", "harmless\n"]);
    assert_holder(&desk, &laptop);
}

#[test]
fn a_rebase_with_its_own_strategy_is_unsafe() {
    let set_up = "git commit -qam work; program $world/bin/git-merge-mine 'exit 1'
        GIT_SEQUENCE_EDITOR='sed -i.old 1s/^pick/edit/' git rebase -i -s mine HEAD~";
    blocked(&world_after(set_up, ""), "push $desk --yes", "operation-unsafe");
}
