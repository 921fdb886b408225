//! Agents' conversations, as generated files in the shapes that Claude Code and Codex keep.

use std::{
    fs,
    path::{Path, PathBuf},
};

use git_handoff::base::clock;
use serde_json::json;

use crate::{
    lab::{Lab, run},
    support::Machine,
    work::{Work, append, code},
};

/// One conversation in this many belongs to the lane.
const PROJECTS: usize = 100;

fn uuid() -> String {
    let (start, end) = (fastrand::u32(..), fastrand::u64(..1 << 48));
    format!("{start:08x}-0000-4000-8000-{end:012x}")
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn claude_file(machine: &Machine, folder: &Path, id: &str) -> PathBuf {
    let project = folder.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    machine.home.join(format!(".claude/projects/{project}/{id}.jsonl"))
}

/// Finished turns, of at least `bytes` in all.
fn claude_turns(folder: &Path, bytes: usize) -> String {
    let mut lines = String::new();
    while lines.len() < bytes {
        for (role, text) in [("user", "Carry on".into()), ("assistant", code(4_000))] {
            let message = json!({ "role": role, "content": [{ "type": "text", "text": text }] });
            lines += &format!("{}\n", json!({ "type": role, "uuid": uuid(), "cwd": folder, "message": message }));
        }
    }
    lines
}

/// A conversation is installed only where its agent is, though nothing here runs the agent.
fn install_agents(lab: &Lab) {
    lab.laptop.sh(r#"program "$world/bin/claude" 'exit 1'; program "$world/bin/codex" 'exit 1'"#);
}

pub fn search(lab: &Lab) {
    install_agents(lab);
    let laptop = &lab.laptop;
    let [claude, codex] = ["claude", "codex"].map(|name| laptop.home.join(format!(".{name}")));
    fs::create_dir_all(&codex).unwrap();
    let index = rusqlite::Connection::open(codex.join("state_5.sqlite")).unwrap();
    let schema =
        "CREATE TABLE threads (id TEXT PRIMARY KEY, rollout_path TEXT, cwd TEXT, archived INT, updated_at_ms INT);
        BEGIN";
    index.execute_batch(schema).unwrap();
    let (count, mut newest) = (lab.options.scaled(5_000), String::new());
    for n in (0..count).rev() {
        let elsewhere = laptop.home.join(format!("src/project{}", n % PROJECTS));
        let folder = if n % PROJECTS == 0 { &laptop.folder } else { &elsewhere };
        let used = clock::now() - 60 * (n as u64 + 1);
        // Version 7, as Codex makes them: the time comes first.
        let id = format!("{:08x}-{:04x}-7{}", (used * 1000) >> 16, (used * 1000) & 0xffff, &uuid()[15..]);
        let transcript = claude_file(laptop, folder, &id);
        write(&transcript, &claude_turns(folder, 8_000));
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(used);
        fs::File::open(transcript).unwrap().set_modified(time).unwrap();

        let day = n % 28 + 1;
        let rollout = codex.join(format!("sessions/2026/01/{day:02}/rollout-2026-01-{day:02}T09-00-00-{id}.jsonl"));
        let prompt = json!({ "type": "UserMessage", "id": uuid(), "content": [{ "text": code(8_000) }] });
        let header = json!({ "type": "session_meta", "payload": { "id": id, "cwd": folder } });
        let turn = json!({ "type": "event_msg", "payload": { "type": "item_completed", "item": prompt } });
        write(&rollout, &format!("{header}\n{turn}\n"));
        let row = (&id, rollout.to_str(), folder.to_str(), used as i64 * 1000);
        index.execute("INSERT INTO threads VALUES (?1, ?2, ?3, 0, ?4)", row).unwrap();
        newest = id;
    }
    index.execute_batch("COMMIT").unwrap();

    Work::fresh(lab);
    let only = |claude: &Path, codex: &Path| {
        laptop.with("CLAUDE_CONFIG_DIR", claude.to_str().unwrap()).with("CODEX_HOME", codex.to_str().unwrap())
    };
    let nowhere = lab.file("nowhere");
    let (baseline, script) = ("push --dry-run, no conversations", r#"git handoff push "$desk" --dry-run --json"#);
    let agents = [("among Claude's", only(&claude, &nowhere)), ("among Codex's", only(&nowhere, &codex))];
    let table = lab.rounds(|round| {
        round.time(baseline, &only(&nowhere, &nowhere), script);
        for (name, machine) in &agents {
            let report = round.time(name, machine, script);
            assert!(report.contains(&newest), "{newest} was not found {name}: {report}");
        }
    });
    agents.iter().for_each(|(name, _)| table.compare(name, baseline));
}

pub fn transcript(lab: &Lab) {
    install_agents(lab);
    let (Lab { laptop, desk, .. }, id) = (lab, uuid());
    let [here, there] = [laptop, desk].map(|machine| claude_file(machine, &machine.folder, &id));
    let assert_same = || assert!(fs::read(&here).unwrap() == fs::read(&there).unwrap(), "the transcripts differ");
    lab.rounds(|round| {
        run(desk, "rm -rf ~/.claude; mkdir ~/.claude");
        write(&here, &claude_turns(&laptop.folder, lab.options.scaled(200 << 20)));
        Work::fresh(lab);
        round.time("going", laptop, "git handoff push desk");
        assert_same();
        append(&there, &claude_turns(&desk.folder, 100 << 10));
        round.time("returning with 100 KiB more", laptop, "git handoff pull desk");
        assert_same();
        append(&here, &claude_turns(&laptop.folder, 100 << 10));
        append(&there, "{\"type\":\"last-prompt\"}\n");
        round.time("going again, over a closing record", laptop, "git handoff push desk");
        assert_same();
        round.time("(rsync of it, going)", laptop, r#"rsync --archive ~/.claude/projects desk:.claude/copy"#);
    });
}
