use std::{fs, time::SystemTime};

use serde_json::json;

use crate::{
    agent::{
        Activity, Agents, Conversation, Custom, Export, File, Standing,
        fixture::{ID, Machine, append, claude_says, lines, prompt},
        transfer::send::TRANSCRIPT_LIMIT,
    },
    base::blocker::Stop,
};

const OTHER: &str = "01a2d5e9-6000-7000-8000-000000000001";
const THIRD: &str = "01a2d5e9-7000-7000-8000-000000000002";

fn export(agents: &Agents) -> Export {
    agents.export(&agents.find(&[], &[]).unwrap()[0]).unwrap()
}

fn names(export: &Export) -> Vec<String> {
    export.files.iter().map(|file| file.name.to_string()).collect()
}

fn is_unsafe(agents: &Agents, conversation: &Conversation, files: &[File]) -> bool {
    agents.check(conversation, files).is_err_and(|error| Stop::of(&error).has_code("conversation-unsafe"))
}

#[test]
fn a_conversation_goes_there_and_back_and_a_conflict_writes_nothing() {
    for agent in ["claude", "gemini", "pi"] {
        let (laptop, desk) = (Machine::new(), Machine::new());
        let (here, there, saved) = (laptop.agents(), desk.agents(), laptop.home.join("saved"));
        let original = laptop.start(agent, ID, &laptop.worktree.join("sub"));
        append(&original, &[prompt(agent, "Flaky retry"), json!({ "type": "from the future" })]);
        let Export { conversation, files, .. } = export(&here);
        assert_eq!((conversation.title.as_str(), &*conversation.folder), ("Flaky retry", &b"sub"[..]));

        desk.program(&format!("bin/{agent}"), "exit 1");
        for expected in [Standing::New, Standing::Same] {
            assert_eq!(
                there.install(&conversation, &files, false, &desk.home.join("saved")).unwrap(),
                expected,
                "{agent}"
            );
        }
        let copy = there.find(&[], std::slice::from_ref(&conversation)).unwrap().remove(0);
        assert_eq!(copy.folder, desk.worktree.join("sub"));
        append(&copy.path, &[prompt(agent, "on the desk")]);
        let back = there.export(&copy).unwrap();

        // Merely closing the window adds records, but no turn.
        append(&original, &[json!({ "type": "last-prompt" })]);
        assert_eq!(here.check(&back.conversation, &back.files).unwrap(), Standing::Extends);
        append(&original, &[prompt(agent, "on the laptop")]);
        let diverged = fs::read(&original).unwrap();
        let refusal = here.install(&back.conversation, &back.files, false, &saved).unwrap_err();
        assert_eq!(Stop::of(&refusal), Stop::Conflict(vec![conversation.conflict_name()]));
        assert!(!saved.exists() && fs::read(&original).unwrap() == diverged);

        for expected in [Standing::Conflict, Standing::Same] {
            assert_eq!(here.install(&back.conversation, &back.files, true, &saved).unwrap(), expected);
        }
        assert!(fs::read_to_string(&original).unwrap().contains("on the desk"));
        here.restore(&saved).unwrap();
        assert_eq!(fs::read(&original).unwrap(), diverged);
        there.restore(&desk.home.join("saved")).unwrap();
        assert_eq!(there.local_copy(&conversation).unwrap(), None);
    }
}

#[test]
fn only_this_lanes_recent_conversations_are_found() {
    for agent in ["claude", "codex", "gemini", "pi"] {
        let laptop = Machine::new();
        let agents = laptop.agents();
        laptop.write("src/my app/linked/.git", "gitdir: ../.git/worktrees/linked\n");
        for elsewhere in ["src/my app/linked", "src/my app-2", "src/my-app"] {
            laptop.start(agent, OTHER, &laptop.home.join(elsewhere));
            assert_eq!(agents.find(&[], &[]).unwrap(), [], "{agent} in {elsewhere}");
        }
        let ours = laptop.start(agent, ID, &laptop.worktree);
        assert_eq!(agents.find(&[], &[]).unwrap()[0].id, ID);
        fs::File::open(ours).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(agents.find(&[], &[]).unwrap(), []);
        assert_eq!(agents.find(&[ID.into()], &[]).unwrap()[0].id, ID);
        assert!(Stop::of(&agents.find(&[OTHER.into()], &[]).unwrap_err()).has_code("conversation-unknown"));
    }
}

#[test]
fn claudes_companions_travel_and_nothing_else_can() {
    let (laptop, desk) = (Machine::new(), Machine::new());
    let plan = laptop.write(".claude/plans/bold-fox.md", "the plan");
    let transcript = laptop.claude_transcript(&[json!({ "attachment": { "planFilePath": plan } })]);
    fs::write(&transcript, fs::read_to_string(&transcript).unwrap() + r#"{"type":"user","torn"#).unwrap();
    laptop.write(&format!("{}/subagents/agent-1.jsonl", transcript.with_extension("").display()), "{}\n");
    laptop.write(&format!(".claude/tasks/{ID}/1.json"), "{}");
    laptop.write(&format!(".claude/tasks/{OTHER}/1.json"), "{}");
    std::os::unix::fs::symlink(&plan, laptop.home.join(format!(".claude/tasks/{ID}/link"))).unwrap();
    let sent = export(&laptop.agents());
    assert_eq!(
        names(&sent),
        ["transcript.jsonl", "session/subagents/agent-1.jsonl", "tasks/1.json", "plans/bold-fox.md"]
    );
    assert_eq!(sent.left_behind.len(), 1);

    let (there, theirs) = (desk.agents(), desk.write(".claude/plans/bold-fox.md", "another conversation's"));
    assert!(is_unsafe(&there, &sent.conversation, &sent.files));
    fs::remove_file(theirs).unwrap();
    for name in
        ["settings.json", "sessions/1.json", "session/../x", "/etc/x", "plans/other.md", "tasks//x", "Transcript.jsonl"]
    {
        assert!(is_unsafe(&there, &sent.conversation, &[sent.files[0].clone(), File::new(name, &plan)]), "{name}");
    }
    for (id, folder) in [("../x", ""), ("memory", ""), ("--help", ""), (ID, ".."), (ID, "/etc"), (ID, ".git")] {
        let conversation = Conversation { id: id.into(), folder: folder.into(), ..sent.conversation.clone() };
        assert!(is_unsafe(&there, &conversation, &sent.files), "{id} {folder}");
    }
    let link = desk.write(".claude/tasks/other", "").with_file_name(ID);
    std::os::unix::fs::symlink(&desk.home, &link).unwrap();
    assert!(is_unsafe(&there, &sent.conversation, &sent.files));
    fs::remove_file(link).unwrap();

    there.install(&sent.conversation, &sent.files, false, &desk.home.join("saved")).unwrap();
    let arrived = export(&there);
    assert_eq!(names(&arrived), names(&sent));
    assert_eq!(fs::read(&arrived.files[0].path).unwrap(), fs::read(transcript).unwrap());
}

#[test]
fn a_codex_thread_brings_its_subagents_and_its_base_and_no_other() {
    let (laptop, desk) = (Machine::new(), Machine::new());
    let base = laptop.rollout(ID, json!({ "cwd": "/elsewhere" }));
    let history = json!({ "thread_id": ID, "end_byte_offset": base.metadata().unwrap().len() });
    let fork = laptop.rollout(OTHER, json!({ "cwd": "/stale", "history_base": history }));
    let settings = json!({ "type": "thread_settings_applied", "thread_settings": { "cwd": laptop.worktree } });
    append(&fork, &[json!({ "type": "event_msg", "payload": settings }), prompt("codex", "Flaky retry")]);
    let compressed =
        ruzstd::encoding::compress_to_vec(&*fs::read(&fork).unwrap(), ruzstd::encoding::CompressionLevel::Fastest);
    fs::write(fork.with_extension("jsonl.zst"), compressed).unwrap();
    fs::remove_file(fork).unwrap();
    laptop.rollout(THIRD, json!({ "cwd": laptop.worktree, "parent_thread_id": OTHER }));
    let sent = export(&laptop.agents());
    assert_eq!(sent.conversation.title, "Flaky retry");
    assert_eq!(names(&sent).iter().map(|name| &name[28..64]).collect::<Vec<_>>(), [OTHER, THIRD, ID]);

    desk.program("bin/codex", "exit 1");
    let there = desk.agents();
    assert_eq!(there.check(&sent.conversation, &sent.files).unwrap(), Standing::New);
    assert!(is_unsafe(&there, &Conversation { id: ID.into(), ..sent.conversation.clone() }, &sent.files));
    for id in [ID, THIRD] {
        let unrelated = desk.rollout(id, json!({ "cwd": "/mine" }));
        assert!(is_unsafe(&there, &sent.conversation, &sent.files));
        fs::remove_file(unrelated).unwrap();
    }
}

#[test]
fn a_turn_is_under_way_only_while_its_agent_lives() {
    let laptop = Machine::new();
    let (agents, transcript) = (laptop.agents(), laptop.claude_transcript(&[]));
    let found = agents.find(&[], &[]).unwrap().remove(0);
    let activity = |pid: u32, status: &str| {
        laptop.write(".claude/sessions/1.json", &json!({ "pid": pid, "sessionId": ID, "status": status }).to_string());
        agents.activity(&found).unwrap()
    };
    let live = ["busy", "waiting", "idle"].map(|status| activity(std::process::id(), status));
    assert_eq!(live, [Activity::MidTurn, Activity::Approval, Activity::Open]);
    let subagent = format!("{}/subagents/agent-1.jsonl", transcript.with_extension("").display());
    laptop.write(&subagent, &lines(&[claude_says("user", "look".into())]));
    assert_eq!(activity(std::process::id(), "idle"), Activity::Subagent);
    assert_eq!(agents.busy(&found).unwrap().unwrap().fix, "git handoff push --wait");
    assert_eq!(activity(i32::MAX as u32, "busy"), Activity::Idle);
}

#[test]
fn a_transcript_past_the_limit_offers_the_brief() {
    let laptop = Machine::new();
    fs::File::options().write(true).open(laptop.claude_transcript(&[])).unwrap().set_len(TRANSCRIPT_LIMIT + 1).unwrap();
    let agents = laptop.agents();
    let error = agents.export(&agents.find(&[], &[]).unwrap()[0]).err().unwrap();
    let Stop::Blocked(blockers) = Stop::of(&error) else { panic!("{error}") };
    assert_eq!(blockers[0].fix, "git handoff push --conversation brief");
}

#[test]
fn any_other_agent_is_three_commands() {
    let (laptop, desk) = (Machine::new(), Machine::new());
    let [export_command, import, resume] =
        ["cat ~/chat || true", "cat > ~/chat", "echo \"$GIT_HANDOFF_PROMPT\""].map(|text| Some(text.into()));
    let custom = vec![Custom { name: "aider".into(), export: export_command, import, resume }];
    let (here, there, saved) = (laptop.agents_with(custom.clone()), desk.agents_with(custom), desk.home.join("saved"));
    assert_eq!(here.find(&[], &[]).unwrap(), []);
    laptop.write("chat", "one\ntwo\n");
    let Export { conversation, files, .. } = export(&here);
    assert_eq!(desk.agents().check(&conversation, &files).unwrap(), Standing::AgentMissing);
    let chat = desk.write("chat", "two\n");
    assert_eq!(there.install(&conversation, &files, true, &saved).unwrap(), Standing::Conflict);
    assert_eq!(fs::read_to_string(&chat).unwrap(), "one\ntwo\n");
    there.restore(&saved).unwrap();
    assert_eq!(fs::read_to_string(&chat).unwrap(), "two\n");
    assert_eq!(
        there.resume("aider", Some(&conversation), Some("$(x)")).unwrap().command.output().unwrap().stdout,
        b"$(x)\n"
    );
}
