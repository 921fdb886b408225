use std::{fs, io::Write, os::unix::fs::MetadataExt, thread, time::Duration};

use git_handoff::{
    agent::{Activity, Environment, GuardState, Run, RunOptions, RunState, Standing},
    base::blocker::Stop,
};
use serde_json::json;

use crate::{
    AGENTS,
    machine::Machine,
    stub::REPLY,
    support::{Login, Route, Sshd, World},
};

type Trial = (&'static str, &'static [&'static str], fn(&'static str));

pub const ALL: [Trial; 11] = [
    ("second_clone", &AGENTS, second_clone),
    ("read_only", &AGENTS, read_only),
    ("logged_out", &["claude", "codex", "gemini", "pi"], logged_out),
    ("there_and_back", &AGENTS, there_and_back),
    ("hands_itself_off", &AGENTS, hands_itself_off),
    ("guard", &AGENTS, guard),
    ("subagent", &["claude", "codex", "opencode"], subagent),
    ("fork", &["codex"], fork),
    ("conflict_and_undo", &AGENTS, conflict_and_undo),
    ("long_and_undone", &["claude", "codex"], long_and_undone),
    ("unknown_model", &["opencode", "pi"], unknown_model),
];

fn alone(agent: &'static str) -> Machine {
    Machine::new(agent, World::new().laptop)
}

/// The desk has its checkout at another path, and a real sshd.
fn pair(agent: &'static str) -> (Machine, Machine, Sshd) {
    let World { laptop, desk, .. } = World::new();
    desk.at_home().sh("mkdir wörk; mv src/app 'wörk/my app.2'");
    let desk = Machine::new(agent, desk.at_home().at("wörk/my app.2"));
    let sshd = Sshd::start(&desk.shell, &Login::default());
    (Machine::new(agent, laptop), desk, sshd)
}

fn assert_holds(request: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|prompt| assert!(request.contains(prompt), "the model was not told of {prompt}"));
    absent.iter().for_each(|prompt| assert!(!request.contains(prompt), "the model was told of {prompt}"));
}

fn there_and_back(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    let id = laptop.found().id;
    let request = desk.with_tool(|| {
        assert_eq!(laptop.handoff_and_run("push desk -m PROMPT-TWO").done().json()["conversations"][0]["id"], id);
        laptop.shell.try_sh("git handoff attach desk").exits(0).mentions("tools.ran").mentions(REPLY);
    });
    assert_holds(&request, &["PROMPT-ONE", "PROMPT-TWO"], &["Handoff brief"]);
    let status = laptop.shell.handoff("status desk").done().json();
    let run = &status["remote"]["lanes"][0]["run"];
    assert_eq!((&run["state"], &run["last_message"]), (&json!("done"), &json!(REPLY)));

    let shown = laptop.shell.handoff("show desk").done().field("fingerprint");
    let request = laptop.with_tool(|| {
        laptop.handoff_and_run(&format!("pull desk --expect {shown}")).done();
        laptop.shell.handoff("attach").done();
    });
    assert_holds(&request, &["PROMPT-ONE", "PROMPT-TWO", "Continue the task"], &["Handoff brief"]);
    assert_eq!(laptop.found().id, id);
    let brief = laptop.shell.git("handoff resume --print");
    assert_holds(&brief, &["## Goal\nPROMPT-ONE", "- PROMPT-TWO", "tools.ran", "## Last reply\nnoted"], &[]);
}

fn conflict_and_undo(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    let conversation = laptop.conversation();
    Route::Relay.hand(&laptop.shell, &desk.shell);
    desk.turn(Some(&conversation), "ON-DESK");
    laptop.turn(Some(&conversation), "ON-LAPTOP");
    laptop.shell.handoff("pull desk").conflicts(&[&conversation.conflict_name().to_string()]);
    laptop.shell.handoff("pull desk --theirs").done();
    assert_holds(&laptop.turn(Some(&conversation), "next"), &["PROMPT-ONE", "ON-DESK"], &["ON-LAPTOP"]);
    laptop.shell.handoff("undo").done();
    assert_holds(&laptop.turn(Some(&conversation), "next"), &["PROMPT-ONE", "ON-LAPTOP"], &["ON-DESK"]);
}

/// A large transcript is added to in place, and saved for `undo` as a length.
fn long_and_undone(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    let conversation = laptop.conversation();
    let transcript = laptop.agents().export(&laptop.found()).unwrap().files.remove(0).path;
    writeln!(fs::File::options().append(true).open(&transcript).unwrap(), "{}", " ".repeat(2 << 20)).unwrap();
    let inode = transcript.metadata().unwrap().ino();
    laptop.shell.handoff("push desk").done();
    desk.turn(Some(&conversation), "ON-DESK");
    laptop.shell.handoff("pull desk").done();
    assert_eq!(transcript.metadata().unwrap().ino(), inode);
    assert_holds(&laptop.turn(Some(&conversation), "next"), &["PROMPT-ONE", "ON-DESK"], &[]);
    laptop.shell.handoff("undo").done();
    assert_holds(&laptop.turn(Some(&conversation), "next"), &["PROMPT-ONE"], &["ON-DESK"]);
}

/// `--stop` fences the lane while a tool runs: the next tool call is refused, and then so is a prompt.
fn guard(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    let agents = laptop.agents();
    agents.install_guard(agent, &laptop.program()).unwrap();
    if agent == "codex" {
        assert_eq!(agents.guard_state(agent).unwrap(), Some(GuardState::Untrusted));
        // What `/hooks` writes when the user says yes.
        let mut config = fs::File::options().append(true).open(laptop.home.join(".codex/config.toml")).unwrap();
        for hook in laptop.ask_codex("hooks/list", json!({}))["data"][0]["hooks"].as_array().unwrap() {
            writeln!(config, "[hooks.state.{}]\ntrusted_hash = {}", hook["key"], hook["currentHash"]).unwrap();
        }
    }
    assert_eq!(agents.guard_state(agent).unwrap(), Some(GuardState::Installed));

    fs::write(
        laptop.worktree.join("step"),
        "env >.git/seen; mv .git/seen .git/env; until git handoff status | grep -q preparing; do sleep 0.1; done",
    )
    .unwrap();
    laptop.queue_shell("sh step");
    laptop.queue_shell("touch too-late");
    let run = laptop.start(None, "PROMPT-ONE").unwrap();
    while !laptop.worktree.join(".git/env").exists() {
        assert!(Run::read(&run).unwrap().unwrap().is_working());
        thread::sleep(Duration::from_millis(50));
    }
    let (found, variables) = (laptop.found(), fs::read_to_string(laptop.worktree.join(".git/env")).unwrap());
    assert_eq!(agents.activity(&found).unwrap(), Activity::MidTurn);
    let in_tool = Environment::new(laptop.home.clone(), variables.lines().filter_map(|line| line.split_once('=')));
    assert!(laptop.agents_in(in_tool).is_caller(&found) && !agents.is_caller(&found));

    laptop.shell.handoff("push desk").blocked("agent-busy");
    laptop.shell.handoff("push desk --stop").done().never_mentions("guard");
    assert_eq!(desk.found().id, found.id);
    Run::follow(&run, &mut Vec::new()).unwrap();
    assert!(!laptop.worktree.join("too-late").exists());
    assert!(!agents.activity(&found).unwrap().is_busy());
    // Codex lets a hook refuse a call but not end the turn, so its model is asked once more.
    let requests = laptop.stub.requests().len();
    assert_eq!(requests, if agent == "codex" { 3 } else { 2 });
    assert!(laptop.start(None, "PROMPT-TWO").is_err());
    assert_eq!(laptop.stub.requests().len(), requests);
}

/// The command returns to the agent at once, and the process that it leaves behind outlasts the turn.
fn hands_itself_off(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    laptop.queue_shell("git handoff push desk --wait");
    laptop.queue_shell("touch afterwards");
    Run::follow(&laptop.start(None, "PROMPT-ONE").unwrap(), &mut Vec::new()).unwrap();
    let request = laptop.stub.requests().pop().unwrap();
    if agent == "gemini" {
        return assert_holds(&request, &["would let commits pass the fence"], &["turn has ended"]);
    }
    assert_holds(&request, &["turn has ended"], &[]);
    laptop
        .shell
        .try_sh("until test -s .git/handoff/deferred.log; do sleep 0.1; done; cat .git/handoff/deferred.log")
        .mentions("Handed main");
    assert!(desk.shell.has("afterwards"));
    assert_eq!(desk.found().id, laptop.found().id);
}

fn subagent(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    let task = |kind| json!({ "description": "look", "prompt": "SUBTASK", "subagent_type": kind });
    match agent {
        "claude" => laptop.stub.queue("Agent", task("general-purpose")),
        "opencode" => laptop.stub.queue("task", task("general")),
        _ => laptop.stub.queue("multi_agent_v1.spawn_agent", json!({ "message": "SUBTASK" })),
    }
    Run::follow(&laptop.start(None, "PROMPT-ONE").unwrap(), &mut Vec::new()).unwrap();
    let (conversation, files) = laptop.hand_to(&desk, Standing::New);
    assert!(files > 1);
    desk.turn(Some(&conversation), "PROMPT-TWO");
    assert_eq!(desk.hand_to(&laptop, Standing::Extends).1, files);
}

fn fork(agent: &'static str) {
    let (laptop, desk, _sshd) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    let fork = laptop.ask_codex("thread/fork", json!({ "threadId": laptop.found().id }));
    let (conversation, files) = laptop.hand_to(&desk, Standing::New);
    assert_eq!((conversation.id.as_str(), files), (fork["thread"]["id"].as_str().unwrap(), 2));
    assert_holds(&desk.turn(Some(&conversation), "PROMPT-TWO"), &["PROMPT-ONE"], &[]);
    desk.hand_to(&laptop, Standing::Extends);
}

fn unknown_model(agent: &'static str) {
    let desk = alone(agent);
    let options = RunOptions { model: Some("stub/absent".into()), ..desk.options() };
    assert!(Stop::of(&desk.agents().check_run(&options).unwrap_err()).has_code("run-model"));
}

/// Two clones under one home share the agent's files.
fn second_clone(agent: &'static str) {
    let first = alone(agent);
    let mut second = first.clone();
    second.worktree = first.home.join("other/app");
    assert!(first.command("git").args(["clone", "-q", "."]).arg(&second.worktree).status().unwrap().success());
    first.turn(None, "PROMPT-ONE");
    let is_shared = matches!(agent, "codex" | "opencode");
    let (conversation, _) = first.hand_to(&second, if is_shared { Standing::Same } else { Standing::New });
    second.turn(Some(&conversation), "PROMPT-TWO");
    second.hand_to(&first, if is_shared { Standing::Same } else { Standing::Extends });
    assert_holds(&first.turn(Some(&conversation), "next"), &["PROMPT-ONE", "PROMPT-TWO"], &[]);
}

fn read_only(agent: &'static str) {
    let desk = alone(agent);
    if agent == "claude" {
        fs::remove_file(desk.home.join(".claude/settings.json")).unwrap();
    }
    desk.queue_shell("touch written");
    let (options, folder) =
        (RunOptions { permissions: Some("read-only".into()), ..desk.options() }, desk.home.join("run"));
    desk.agents().dispatch(&options, None, "PROMPT-ONE", &folder, &desk.program()).unwrap();
    let run = Run::follow(&folder, &mut Vec::new()).unwrap();
    assert!(!desk.worktree.join("written").exists());
    let can_tell = matches!(agent, "claude" | "opencode");
    assert_eq!(run.state, if can_tell { RunState::Waiting } else { RunState::Done }, "{run:?}");
}

fn logged_out(agent: &'static str) {
    let desk = alone(agent);
    let path = desk
        .command("sh")
        .get_envs()
        .find(|(name, _)| *name == "PATH")
        .and_then(|(_, path)| path.map(ToOwned::to_owned));
    let nobody = desk.agents_in(Environment::new(desk.worktree.clone(), [("PATH", path.unwrap())]));
    assert!(Stop::of(&nobody.check_run(&desk.options()).unwrap_err()).has_code("run-login"));
}
