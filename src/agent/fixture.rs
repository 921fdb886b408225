//! A scratch home and worktree, with transcripts of the shapes that the real agents write.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{
    Agents, Custom, Environment, Site,
    adapters::{claude, pi},
};
use crate::base::id::Id;

pub const ID: &str = "01a2d5e9-5691-7083-ac8f-ba3589a4a206";

pub struct Machine {
    pub home: PathBuf,
    pub worktree: PathBuf,
    _folder: tempfile::TempDir,
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

pub fn append(path: &Path, records: &[Value]) {
    fs::write(path, fs::read_to_string(path).unwrap() + &lines(records)).unwrap();
}

pub fn claude_says(role: &str, content: Value) -> Value {
    json!({ "type": role, "uuid": Id::random(), "message": { "role": role, "content": content } })
}

/// A prompt, as `agent` records it.
pub fn prompt(agent: &str, text: &str) -> Value {
    match agent {
        "claude" => claude_says("user", text.into()),
        "gemini" => json!({ "id": Id::random(), "type": "user", "content": [{ "text": text }] }),
        "pi" => {
            json!({ "type": "message", "id": Id::random(), "message": { "role": "user", "content": [{ "text": text }] } })
        }
        _ => {
            let item = json!({ "type": "UserMessage", "id": Id::random(), "content": [{ "text": text }] });
            json!({ "type": "event_msg", "payload": { "type": "item_completed", "item": item } })
        }
    }
}

impl Machine {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let worktree = home.join("src/my app");
        fs::create_dir_all(worktree.join(".git")).unwrap();
        Self { home, worktree, _folder: folder }
    }

    pub fn agents(&self) -> Agents {
        self.agents_with(Vec::new())
    }

    pub fn agents_with(&self, custom: Vec<Custom>) -> Agents {
        let path = format!("{}/bin:/usr/bin:/bin", self.home.display());
        Agents::new(
            Site::new(Environment::new(self.home.clone(), [("PATH", path)]), &self.worktree, "git handoff push"),
            custom,
        )
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn program(&self, name: &str, script: &str) -> PathBuf {
        // Copied by another process: a file that we held open while another test forked could not be run.
        let (draft, path) =
            (self.write(&format!("{name}.draft"), &format!("#!/bin/sh\n{script}\n")), self.home.join(name));
        assert!(std::process::Command::new("cp").args([&draft, &path]).status().unwrap().success());
        fs::remove_file(draft).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn claude_transcript(&self, records: &[Value]) -> PathBuf {
        let path = self.start("claude", ID, &self.worktree);
        append(&path, records);
        path
    }

    /// Begins conversation `id` of `agent` in `folder`, with no turn yet.
    pub fn start(&self, agent: &str, id: &str, folder: &Path) -> PathBuf {
        fs::create_dir_all(folder).unwrap();
        let (name, header) = match agent {
            "claude" => (
                format!(".claude/projects/{}/{id}.jsonl", claude::project_name(folder)),
                json!({ "type": "attachment", "cwd": folder }),
            ),
            "pi" => (
                format!(".pi/agent/sessions/{}/2027-01-02T10-19-31-243Z_{id}.jsonl", pi::project_name(folder)),
                json!({ "type": "session", "id": id, "cwd": folder }),
            ),
            "gemini" => {
                self.write(
                    ".gemini/projects.json",
                    &json!({ "projects": { folder.to_str().unwrap(): id } }).to_string(),
                );
                (
                    format!(".gemini/tmp/{id}/chats/session-2027-01-02T10-19-{}.jsonl", &id[..8]),
                    json!({ "sessionId": id }),
                )
            }
            _ => return self.rollout(id, json!({ "id": id, "cwd": folder })),
        };
        self.write(&name, &lines(&[header]))
    }

    pub fn rollout(&self, id: &str, about: Value) -> PathBuf {
        let name = format!(".codex/sessions/2027/01/02/rollout-2027-01-02T10-19-28-{id}.jsonl");
        self.write(&name, &lines(&[json!({ "type": "session_meta", "payload": about })]))
    }
}
