use std::{fs, io::Write, thread, time::Duration};

use git_handoff::{
    agent::{Activity, Environment, GuardState, Origin, Run, RunOptions, RunState, Standing},
    base::blocker::Stop,
};
use serde_json::json;

use crate::{
    AGENTS,
    machine::{FENCE, Machine},
};

type Trial = (&'static str, &'static [&'static str], fn(&'static str));

pub const ALL: [Trial; 9] = [
    ("second_clone", &AGENTS, second_clone),
    ("read_only", &AGENTS, read_only),
    ("logged_out", &["claude", "codex", "gemini", "pi"], logged_out),
    ("there_and_back", &AGENTS, there_and_back),
    ("guard", &AGENTS, guard),
    ("subagent", &["claude", "codex", "opencode"], subagent),
    ("fork", &["codex"], fork),
    ("conflict_and_undo", &AGENTS, conflict_and_undo),
    ("unknown_model", &["opencode", "pi"], unknown_model),
];

fn pair(agent: &'static str) -> (Machine, Machine) {
    (Machine::new(agent, "src/app"), Machine::new(agent, "wörk/my app.2"))
}

fn assert_holds(request: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|prompt| assert!(request.contains(prompt), "the model was not told of {prompt}"));
    absent.iter().for_each(|prompt| assert!(!request.contains(prompt), "the model was told of {prompt}"));
}

fn there_and_back(agent: &'static str) {
    let (laptop, desk) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    assert!(!laptop.agents().activity(&laptop.found()).unwrap().is_busy());
    desk.agents().check_run(&desk.options()).unwrap();
    let (conversation, _) = laptop.hand_to(&desk, Standing::New);
    assert_eq!(desk.found().id, conversation.id);
    assert_holds(&desk.turn(Some(&conversation), "PROMPT-TWO"), &["PROMPT-ONE", "PROMPT-TWO"], &[]);
    assert_eq!(desk.hand_to(&laptop, Standing::Extends).0.id, conversation.id);
    assert_holds(&laptop.turn(Some(&conversation), "PROMPT-THREE"), &["PROMPT-ONE", "PROMPT-TWO", "PROMPT-THREE"], &[]);
    let brief = laptop.agents().brief(&[laptop.found()], &Origin::default()).unwrap();
    assert_holds(&brief, &["## Goal\nPROMPT-ONE", "- PROMPT-THREE", "tools.ran", "## Last reply\nnoted"], &[]);
}

fn conflict_and_undo(agent: &'static str) {
    let (laptop, desk) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    let (conversation, _) = laptop.hand_to(&desk, Standing::New);
    desk.turn(Some(&conversation), "ON-DESK");
    laptop.turn(Some(&conversation), "ON-LAPTOP");
    desk.hand_to(&laptop, Standing::Conflict);
    assert_holds(&laptop.turn(Some(&conversation), "next"), &["PROMPT-ONE", "ON-DESK"], &["ON-LAPTOP"]);
    laptop.agents().restore(&laptop.home.join("saved")).unwrap();
    assert_holds(&laptop.turn(Some(&conversation), "next"), &["PROMPT-ONE", "ON-LAPTOP"], &["ON-DESK"]);
    desk.agents().restore(&desk.home.join("saved")).unwrap();
    assert_eq!(desk.agents().find(&[], &[]).unwrap(), []);
}

/// The lane is fenced while a tool runs: the next tool call is refused, and then so is a prompt.
fn guard(agent: &'static str) {
    let laptop = Machine::new(agent, "src/app");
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
        format!("env > seen; mv seen env; until test -e {FENCE}; do sleep 0.1; done"),
    )
    .unwrap();
    laptop.queue_shell("sh step");
    laptop.queue_shell("touch too-late");
    let run = laptop.start(None, "PROMPT-ONE").unwrap();
    while !laptop.worktree.join("env").exists() {
        assert!(Run::read(&run).unwrap().unwrap().is_working());
        thread::sleep(Duration::from_millis(50));
    }
    let (found, variables) = (laptop.found(), fs::read_to_string(laptop.worktree.join("env")).unwrap());
    assert_eq!(agents.activity(&found).unwrap(), Activity::MidTurn);
    let in_tool = Environment::new(laptop.home.clone(), variables.lines().filter_map(|line| line.split_once('=')));
    assert!(laptop.agents_in(in_tool).is_caller(&found) && !agents.is_caller(&found));

    fs::write(laptop.worktree.join(FENCE), "").unwrap();
    Run::follow(&run, &mut Vec::new()).unwrap();
    assert!(!laptop.worktree.join("too-late").exists());
    assert!(!agents.activity(&found).unwrap().is_busy());
    // Codex lets a hook refuse a call but not end the turn, so its model is asked once more.
    let requests = laptop.stub.requests().len();
    assert_eq!(requests, if agent == "codex" { 3 } else { 2 });
    assert!(laptop.start(None, "PROMPT-TWO").is_err());
    assert_eq!(laptop.stub.requests().len(), requests);
}

fn subagent(agent: &'static str) {
    let (laptop, desk) = pair(agent);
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
    let (laptop, desk) = pair(agent);
    laptop.turn(None, "PROMPT-ONE");
    let fork = laptop.ask_codex("thread/fork", json!({ "threadId": laptop.found().id }));
    let (conversation, files) = laptop.hand_to(&desk, Standing::New);
    assert_eq!((conversation.id.as_str(), files), (fork["thread"]["id"].as_str().unwrap(), 2));
    assert_holds(&desk.turn(Some(&conversation), "PROMPT-TWO"), &["PROMPT-ONE"], &[]);
    desk.hand_to(&laptop, Standing::Extends);
}

fn unknown_model(agent: &'static str) {
    let desk = Machine::new(agent, "app");
    let options = RunOptions { model: Some("stub/absent".into()), ..desk.options() };
    assert!(Stop::of(&desk.agents().check_run(&options).unwrap_err()).has_code("run-model"));
}

/// Two clones under one home share the agent's files.
fn second_clone(agent: &'static str) {
    let first = Machine::new(agent, "src/app");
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
    let desk = Machine::new(agent, "app");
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
    let desk = Machine::new(agent, "app");
    let path = desk
        .command("sh")
        .get_envs()
        .find(|(name, _)| *name == "PATH")
        .and_then(|(_, path)| path.map(ToOwned::to_owned));
    let nobody = desk.agents_in(Environment::new(desk.worktree.clone(), [("PATH", path.unwrap())]));
    assert!(Stop::of(&nobody.check_run(&desk.options()).unwrap_err()).has_code("run-login"));
}
