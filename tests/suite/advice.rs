//! What a command says when it does less than was asked is true, and leads somewhere.

use crate::{
    conversations_fixture,
    support::{Machine, Output, Route, World, find_program, quote},
};

fn has_terminal() -> bool {
    cfg!(target_os = "linux") && find_program("script").is_some()
}

/// Runs `git handoff <arguments>` at a terminal, and types `answer`.
fn answering(machine: &Machine, answer: &str, arguments: &str) -> Output {
    let command = quote(format!("NO_COLOR=1 GIT_PAGER=cat git handoff {arguments}"));
    machine.try_sh(&format!("echo {answer} | script -qec {command} /dev/null"))
}

/// The command at the end of the hint that has `words`.
#[track_caller]
fn hinted(output: &Output, words: &str) -> String {
    let said = format!("{}{}", output.stdout, output.stderr);
    let hint = said.lines().find(|line| line.starts_with("hint:") && line.contains(words));
    let Some((_, command)) = hint.and_then(|hint| hint.rsplit_once(": ")) else { panic!("no hint {words:?}{output}") };
    command.trim().into()
}

#[test]
fn answering_no_is_no_error() {
    skip_unless!(has_terminal());
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo work >b.txt");
    for (machine, arguments) in [(&desk, "pull $laptop --review"), (&laptop, "release"), (&laptop, "push origin")] {
        let declined = answering(machine, "n", arguments);
        declined.exits(3).mentions("[y/N]").mentions("Cancelled: ").never_mentions("error:");
        machine.sh(&hinted(&declined, "to go ahead"));
    }
    assert_eq!(laptop.lane_state("main"), "offered");
}

#[test]
fn a_review_asks_only_if_the_handoff_can_land() {
    skip_unless!(has_terminal());
    for (obstacle, code, way) in [("echo mine >new", 4, "--theirs"), ("echo mine >c.txt", 3, "stash")] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh("echo work >new");
        desk.sh(obstacle);
        answering(&desk, "y", "pull $laptop --review")
            .exits(code)
            .mentions("+work")
            .mentions(way)
            .never_mentions("[y/N]");
        assert!(laptop.can_commit());
        desk.git("stash --include-untracked");
        answering(&desk, "y", "pull $laptop --review").exits(0).mentions("Take main?");
    }
}

#[test]
fn a_conflict_in_a_conversation_names_only_ways_that_work() {
    for (on_laptop, way) in [("", "the brief"), ("", "incoming side"), ("edit a.txt 1 laptop", "line by line")] {
        let World { laptop, desk, .. } = conversations_fixture::world();
        laptop.handoff("push desk").done();
        desk.says("there");
        desk.sh("edit a.txt 20 desk");
        laptop.says("here");
        let refused = laptop.try_sh(&format!("{on_laptop}\ngit handoff pull desk"));
        assert_eq!(refused.exits(4).mentions("1 conversation").contains("--merge"), !on_laptop.is_empty());
        laptop.sh(&format!("{}; grep desk a.txt", hinted(&refused, way)));
        assert_eq!(laptop.transcript().contains("\"here\""), way != "incoming side");
    }
}

#[test]
fn strict_with_the_destination_ahead_names_no_fast_forward() {
    for publish in ["", "git push -q"] {
        let World { laptop, desk, .. } = World::new();
        let handoff = Route::Relay.between(&laptop, &desk).landing("--strict");
        handoff.offer();
        desk.sh(&format!("save t 1; {publish}"));
        let tip = desk.git("rev-parse main");
        handoff.land().never_mentions("handoff ff").run_fix("lane-diverged");
        assert_eq!(desk.git("rev-parse main"), tip);
        assert_eq!(desk.git("rev-parse main-incoming"), laptop.git("rev-parse main"));
    }
}

#[test]
fn push_all_names_the_branches_that_it_skips() {
    let World { laptop, .. } = World::new();
    laptop.sh("git branch published; git switch -qc forgotten; save f 1
        git switch -q main; save t 1; git branch carried-by-main; save t 2");
    laptop.try_sh("git handoff push --all $desk -n").exits(0).mentions("no worktree: forgotten\n");
    assert_eq!(laptop.handoff("push --all $desk").done().paths("skipped"), ["forgotten"]);
    laptop.git("worktree add -q ../other forgotten");
    laptop.handoff("push --all $desk").done().mentions("forgotten").never_mentions("skipped");
}

#[test]
fn park_on_another_branch_names_the_lane_that_left() {
    let World { laptop, .. } = World::new();
    laptop.sh("echo work >b.txt; git handoff push $desk; git switch -qc other");
    laptop.handoff("park").blocked("not-fenced").mentions("main was handed off").never_mentions("only copy");
}

#[test]
fn park_says_what_becomes_of_a_moved_submodule() {
    for (work, stays) in [("", false), ("echo edit >>moved/f", true)] {
        for way_back in ["undo", "pull"] {
            let World { laptop, desk, .. } = World::new();
            laptop.sh("git init -q $world/lib; (cd $world/lib; save f 0)
                git submodule -q add $world/lib; git commit -qm lib; git push -q");
            desk.sh("git pull -q; git submodule -q update --init");
            laptop.sh(&format!("git mv lib moved; {work}"));
            let views = || [laptop.view(), laptop.at("moved").view()];
            let before = views();
            laptop.handoff("push $desk").done();
            let parked = laptop.handoff("park");
            parked.done().mentions("lib is back in the index");
            assert_eq!([laptop.has("moved"), parked.contains("no submodule at moved")], [stays; 2]);
            laptop.handoff(way_back).done();
            assert_eq!(views(), before);
        }
    }
}

#[test]
fn a_conflict_in_an_abort_names_no_option_that_abort_lacks() {
    let World { laptop, .. } = World::new();
    laptop.sh("echo sent >new; git handoff push origin; git handoff park; mkdir new; touch new/x");
    laptop.try_sh("git handoff abort").exits(4).mentions("out of the way").never_mentions("--merge");
    laptop.sh("mv new aside; git handoff abort; grep sent new");
}
