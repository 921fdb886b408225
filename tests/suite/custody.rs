//! Who holds a lane: round trips, copies, dry runs and what `status` and `log` say.

use crate::support::{Route, World, assert_holder};

on_each_route!(
    ten_round_trips_leave_one_holder,
    a_lane_goes_round_three_machines,
    a_kept_copy_fences_nobody,
    a_dry_run_changes_nothing,
    the_same_command_finds_it_finished,
    stashes_travel_once_and_only_when_asked,
);

fn ten_round_trips_leave_one_holder(route: Route) {
    let World { laptop, desk, .. } = World::new();
    let changes = [
        "save b.txt $turn; echo $turn >>notes",
        "echo $turn >c.txt; git commit -qa --amend -m amended",
        "echo $turn >dir/d.txt; git add dir; edit a.txt $turn edited; rm -f notes",
    ];
    let (mut holder, mut other) = (&laptop, &desk);
    for turn in 0..20 {
        holder.with("turn", &(turn + 1).to_string()).sh(changes[turn % changes.len()]);
        let sent = holder.view();
        route.hand(holder, other);
        (holder, other) = (other, holder);
        assert_eq!(holder.view(), sent, "turn {turn}");
        assert_holder(holder, other);
    }
}

fn a_lane_goes_round_three_machines(route: Route) {
    let World { laptop, desk, .. } = World::new();
    let spare = laptop.new_clone("spare");
    laptop.sh("save b.txt laptop; echo x >scratch");
    route.hand(&laptop, &desk);
    desk.sh("rm scratch; git commit -q --amend -m desk; echo desk >c.txt");
    route.hand(&desk, &spare);
    spare.sh("save new.txt spare");
    let sent = spare.view();
    route.hand(&spare, &laptop);
    assert_eq!(laptop.view(), sent);
    assert_holder(&laptop, &spare);
    assert!(!desk.can_commit());
}

fn a_kept_copy_fences_nobody(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("save b.txt one; echo x >c.txt");
    let before = laptop.everything();
    route.between(&laptop, &desk).sending("--keep").complete();
    assert_eq!(desk.view(), laptop.view());
    assert_eq!(laptop.everything(), before);
    assert!(laptop.can_commit() && desk.can_commit());
}

fn a_dry_run_changes_nothing(route: Route) {
    let World { laptop, desk, origin } = World::new();
    laptop.sh("save b.txt one; echo x >c.txt");
    let before = (laptop.everything(), desk.everything());
    let handoff = route.between(&laptop, &desk);
    handoff.sending("--dry-run").send().finished();
    assert_eq!((laptop.everything(), desk.everything()), before);
    assert!(laptop.can_commit() && origin.handoff_refs().is_empty());
    laptop.sh("fails ls $world/*.bundle");

    handoff.offer().landing("--dry-run").land().finished();
    assert_eq!(desk.everything(), before.1);
    handoff.land().done();
}

fn the_same_command_finds_it_finished(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >b.txt");
    let handoff = route.between(&laptop, &desk);
    handoff.complete();
    desk.sh("echo newer >b.txt");
    let before = desk.everything();
    handoff.land().unchanged();
    handoff.send().unchanged();
    assert_eq!(desk.everything(), before);
    assert_holder(&desk, &laptop);
}

fn stashes_travel_once_and_only_when_asked(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git checkout -qb other; echo 0 >b.txt; git stash -qm elsewhere; git checkout -q main
        echo 1 >b.txt; git stash -qm older; echo 2 >b.txt; echo u >untracked; git stash -qum newer");
    let stashes = "stash list --format='%H %gs'";
    let all = laptop.git(stashes);
    route.between(&laptop, &desk).complete().mentions("stash");
    assert_eq!(desk.git(stashes), "");
    route.hand(&desk, &laptop);

    route.between(&laptop, &desk).sending("--stash").complete();
    assert_eq!(desk.git(stashes).lines().collect::<Vec<_>>(), all.lines().take(2).collect::<Vec<_>>());
    route.between(&desk, &laptop).sending("--stash").complete();
    assert_eq!(laptop.git(stashes), all);
}

#[test]
fn routes_can_be_mixed() {
    let World { laptop, desk, .. } = World::new();
    for (out, home) in Route::ALL.into_iter().zip(Route::ALL.into_iter().rev()) {
        laptop.sh("echo out >>b.txt");
        out.hand(&laptop, &desk);
        desk.sh("echo home >>b.txt");
        home.hand(&desk, &laptop);
        assert_eq!(laptop.view(), desk.view());
        assert_holder(&laptop, &desk);
    }
}

#[test]
fn status_and_log_follow_a_round_trip() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >b.txt");
    let out = laptop.handoff("push $desk");
    assert_eq!(out.done().field("branch"), "main");
    assert_eq!(out.field("path"), desk.folder.to_str().unwrap());
    assert_eq!([laptop.lane_state("main"), desk.lane_state("main")], ["away", "here"]);
    laptop.try_sh("git handoff").exits(0).mentions("main").mentions("git handoff pull");

    let home = laptop.handoff("pull");
    assert_eq!([laptop.lane_state("main"), desk.lane_state("main")], ["here", "away"]);
    laptop.handoff("log").exits(0).mentions(&out.field("id")).mentions(&home.done().field("id"));
    laptop.try_sh("git handoff log").exits(0).mentions("main");
}

#[test]
fn the_destination_can_be_a_remote_or_the_default() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git remote add desk $desk; git config handoff.default desk; echo x >b.txt");
    laptop.git("handoff push");
    assert_holder(&desk, &laptop);
    laptop.git("handoff pull desk");
    assert_holder(&laptop, &desk);
}

#[test]
fn the_short_programs_are_the_subcommands() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >b.txt; git handoff-push $desk");
    assert_holder(&desk, &laptop);
    laptop.git("handoff-pull $desk");
    assert_holder(&laptop, &desk);
    desk.sh("cd $laptop; git checkout -q .; git handoff-ff");
}

#[test]
fn a_fenced_lane_sends_nothing_new_and_takes_no_copy() {
    let World { laptop, desk, .. } = World::new();
    let spare = laptop.new_clone("spare");
    laptop.git("handoff push $desk");
    desk.sh("echo x >b.txt");
    let before = (laptop.everything(), spare.everything());
    laptop.handoff("push $spare").blocked("lane-fenced");
    desk.handoff("push $laptop --keep").blocked("lane-fenced");
    spare.handoff("push $laptop").blocked("lane-fenced");
    assert_eq!((laptop.everything(), spare.everything()), before);
}

#[test]
fn a_lane_comes_home_after_the_other_side_moved_to_a_new_branch() {
    let World { laptop, desk, .. } = World::new();
    laptop.git("handoff push $desk");
    desk.sh("save b.txt desk; git checkout -qb next; save c.txt next");
    laptop.try_sh("git handoff pull $desk").exits(0).mentions("next");
    assert_eq!(laptop.git("rev-parse HEAD"), desk.git("rev-parse main"));
    assert!(laptop.can_commit() && desk.can_commit_on("next") && !desk.can_commit_on("main"));
}

#[test]
fn a_push_reaches_the_new_clone_at_a_known_address() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git handoff push $desk; git handoff pull; echo x >>a.txt");
    desk.clone_again("");
    laptop.handoff("push $desk").done();
    assert_eq!(desk.view(), laptop.view());
    assert_holder(&desk, &laptop);

    laptop.sh("git handoff pull; rm -rf $desk");
    laptop.handoff("push $desk").blocked("repository-missing");
    assert!(laptop.can_commit());
}
