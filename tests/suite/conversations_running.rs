//! Agents at work: runs, waiting, stopping and guards.

use crate::{
    conversations_fixture::{ID, between, world, world_without_agent},
    support::{Login, Machine, Route, Running, Sshd, World},
};

const RUN: &str = "--run --permissions edit";

/// Starts a turn that lasts until `~/hold` is removed.
fn begin_turn(machine: &Machine) -> Running {
    let turn = machine.start(&format!("touch ~/hold; claude --resume {ID} --print"));
    machine.wait_until("grep -qs busy ~/.claude/sessions/*");
    turn
}

#[test]
fn a_run_outlives_the_connection_and_can_be_watched() {
    let World { laptop, desk, .. } = &world();
    let _sshd = Sshd::start(desk, &Login::default());
    laptop.git("config --global --unset core.sshCommand");
    desk.sh("touch ~/hold; echo 'echo line >made.txt' >~/tool");
    laptop.git("config handoff.run.model opus");
    laptop.try_sh(&format!("git handoff push desk {RUN} -m 'make it pass'")).exits(0).mentions("Claude is working");
    assert_eq!(desk.sh("cat ~/prompt"), "make it pass");
    desk.try_sh("cat ~/arguments").mentions(&format!("--resume {ID}")).mentions("acceptEdits --model opus");
    laptop.handoff("pull desk").blocked("agent-busy");
    laptop.handoff("show desk").done();
    desk.handoff("resume").blocked("agent-busy");
    laptop.new_clone("spare").handoff(&format!("push desk --keep {RUN}")).blocked("agent-busy");

    let follower = laptop.start("sh -c 'echo $$ >~/follower; exec git-handoff attach desk >~/seen'");
    laptop.wait_until("grep -qs 'On it' ~/seen && test -s $desk/made.txt");
    let status = laptop.try_sh("git handoff status desk");
    status.exits(0).mentions("Claude: working").mentions("1 file changed, 1 insertion(+)").mentions("last: On it");
    laptop.sh("kill -INT $(cat ~/follower)");
    follower.wait().exits(0);

    let mut pull = laptop.start("git handoff pull desk --wait -v 2>~/steps");
    assert!(pull.runs_until(|| laptop.try_sh("grep -s 'middle of a turn' ~/steps").code == 0));
    assert_eq!(laptop.handoff("status desk").json()["remote"]["lanes"][0]["run"]["state"], "working");
    desk.sh("rm ~/hold");
    pull.wait().exits(0);
    assert!(laptop.has("result.txt") && laptop.transcript().contains("the turn of the run"));
    laptop.try_sh("git handoff attach desk").exits(0).mentions("On it\nAll done\nClaude: done");
}

#[test]
fn a_run_is_checked_before_the_landing() {
    let World { laptop, desk, .. } = &world();
    desk.sh("touch ~/logged-out");
    laptop.handoff("push desk --run").blocked("run-permissions").blocked("run-login");
    laptop.handoff(&format!("push desk {RUN} --agent nobody")).blocked("agent-unknown");
    laptop.handoff(&format!("push origin {RUN}")).blocked("run-route");
    assert_eq!(
        (laptop.lane_state("main"), desk.git("status -s"), desk.transcript()),
        ("here".into(), "".into(), "".into())
    );
    desk.handoff("attach").blocked("no-run");
}

#[test]
fn a_turn_that_is_refused_is_not_prompted_again() {
    let World { laptop, desk, .. } = &world();
    desk.sh("touch ~/broke");
    for _ in 0..2 {
        laptop.handoff(&format!("push desk {RUN}")).exits(1).mentions("has landed").mentions("no credit");
    }
    assert_eq!((desk.prompts(), laptop.lane_state("main").as_str()), (1, "away"));
}

#[test]
fn a_pull_runs_from_the_brief_where_no_transcript_came() {
    let World { laptop, desk, .. } = &world();
    between(Route::Relay, laptop, desk).sending("--conversation brief").landing(RUN).run().done();
    desk.try_sh("git handoff attach; cat ~/prompt")
        .mentions("All done")
        .mentions("Flaky retry")
        .mentions("Continue the task");
    desk.handoff(&format!("pull origin {RUN}")).unchanged();
    assert_eq!(desk.prompts(), 1);
}

#[test]
fn a_busy_agent_blocks_all_but_a_standby_copy_until_it_is_waited_for() {
    let World { laptop, desk, .. } = &world();
    let turn = begin_turn(laptop);
    laptop.handoff("push desk --strict").blocked("agent-busy").blocked("lane-dirty");
    laptop.handoff("push desk --stop").blocked("guard-missing");
    let mut push = laptop.start("git handoff push desk --wait -v 2>~/steps");
    assert!(push.runs_until(|| laptop.try_sh("grep -s 'middle of a turn' ~/steps").code == 0));
    assert_eq!(laptop.handoff("push origin --standby").done().json()["conversations"][0]["id"], ID);
    laptop.sh("rm ~/hold");
    push.wait().exits(0);
    turn.wait().exits(0);
    assert!(desk.has("result.txt") && desk.transcript() == laptop.transcript());
}

#[test]
fn an_agent_can_hand_off_its_own_lane() {
    let World { laptop, desk, .. } = &world();
    laptop.sh("echo 'git handoff push desk --wait' >~/tool");
    let turn = begin_turn(laptop);
    laptop.wait_until("grep -qs \"when Claude's turn has ended\" ~/tool-output");
    assert_eq!(laptop.lane_state("main"), "here");
    laptop.sh("rm ~/hold");
    turn.wait().exits(0);
    laptop.wait_until("grep -q 'Handed main' .git/handoff/deferred.log");
    assert!(desk.transcript().contains("the turn of the run"));
    let log = laptop.handoff("log").json()["handoffs"].take();
    assert_eq!([&log[0]["event"], &log[log.as_array().unwrap().len() - 1]["event"]], ["accepted", "deferred"]);
}

#[test]
fn the_log_says_why_a_deferred_push_did_not_go() {
    for option in ["", "--all"] {
        let World { laptop, desk, .. } = &world();
        desk.sh("echo own >>b.txt");
        laptop.sh(&format!("echo 'git handoff push desk --wait {option}' >~/tool; claude --resume {ID} --print"));
        laptop.wait_until("grep -qs 'error:' .git/handoff/deferred.log");
        let last = laptop.handoff("log").json()["handoffs"][0].take();
        assert_eq!([&last["event"], &last["branch"], &last["peer"]], ["failed", "main", "desk"]);
        assert!(laptop.read(".git/handoff/deferred.log").contains(last["note"].as_str().unwrap()));
    }
}

#[test]
fn a_run_of_any_agent_can_hand_its_lane_back() {
    let World { laptop, desk, .. } = &world_without_agent();
    desk.git("config handoff.agent.own.resume 'git handoff push laptop --wait && echo late >late.txt'");
    laptop.handoff(&format!("push desk {RUN} --agent own")).done();
    desk.wait_until("grep -qs 'Handed main' .git/handoff/deferred.log");
    assert_eq!((laptop.lane_state("main"), laptop.read("late.txt")), ("here".into(), "late\n".into()));
}

#[test]
fn a_guard_names_the_holder_and_lets_stop_end_a_turn() {
    let World { laptop, desk, .. } = &world();
    laptop.sh(r#"hook="[{\"hooks\":[{\"type\":\"command\",\"command\":\"$(command -v git-handoff) guard claude\"}]}]"
        echo "{\"hooks\":{\"UserPromptSubmit\":$hook,\"PreToolUse\":$hook}}" >~/.claude/settings.json"#);
    let ask = |folder: &str| {
        laptop.at_home().try_sh(&format!(r#"echo "{{\"cwd\":\"{folder}\"}}" | git-handoff guard claude"#))
    };
    ask("$laptop/dir").exits(0);
    let turn = begin_turn(laptop);
    desk.handoff("pull laptop --stop").done().never_mentions("no guard");
    turn.wait().exits(0);
    assert!(desk.has("result.txt"));
    ask("$laptop/dir").exits(2).mentions("main was handed to").mentions("git handoff pull");
    ask("$desk").exits(0);
    ask("$world").exits(0);
}

/// Wherever the landing side is stopped, the same command installs the conversation and prompts exactly once.
#[cfg(debug_assertions)]
fn sweep(route: Route, side: &str, how: &str) {
    let world = world();
    let World { laptop, desk, .. } = &world;
    let handoff = between(route, laptop, desk).landing(RUN);
    let (machine, arguments) = handoff.offer().steps().pop().unwrap();
    world.save();
    for n in 1.. {
        let Some(point) = machine.handoff_failing_at(&format!("{side}:{n}:{how}"), &arguments).1 else { break };
        println!("point {n}, {point}");
        machine.handoff(&arguments).finished();
        desk.try_sh("git handoff attach").exits(0).mentions("All done");
        assert_eq!(desk.prompts(), 1);
        assert!(desk.transcript().starts_with(&laptop.transcript()) && desk.transcript().lines().count() == 2);
        assert_eq!(desk.sh("ls .git/handoff/sequels"), "");
        world.restore();
    }
}

#[cfg(debug_assertions)]
mod fail_points {
    use super::{Route, sweep};

    #[test]
    fn push_server_killed() {
        sweep(Route::Push, "serve", "kill");
    }

    #[test]
    fn push_server_disk_full() {
        sweep(Route::Push, "serve", "full");
    }

    #[test]
    fn push_killed() {
        sweep(Route::Push, "main", "kill");
    }

    #[test]
    fn pull_killed() {
        sweep(Route::Pull, "main", "kill");
    }

    #[test]
    fn relay_disk_full() {
        sweep(Route::Relay, "main", "full");
    }
}
