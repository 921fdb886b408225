//! Gemini CLI: a file of JSON lines for each conversation, under a short name that stands for the launch folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Activity, Found, Site,
    adapter::{Agent, Contents, Wanted},
    conversation::{entries, file_name, is_id, is_uuid, newest_first},
    guard::Hook,
    hook_settings,
    launch::{Level, Turn, option},
    placement::{self, Incoming, Step, Unsafe, beneath, foreign},
    process,
    records::{self, Fields},
    saved::Saved,
    summary::Summary,
    supervisor::Report,
};
use crate::base::{blocker::Blocker, bytes::Bytes, durable};

pub struct Gemini;

/// Says which launch folder a project folder stands for. Gemini adopts one that it has not registered yet.
const MARKER: &str = ".project_root";
const LOGIN_VARIABLES: [&str; 4] =
    ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"];

fn root(site: &Site) -> PathBuf {
    site.environment.folder("GEMINI_CLI_HOME", "").join(".gemini")
}

#[derive(Default, Deserialize)]
struct Registry {
    projects: BTreeMap<String, String>,
}

impl Registry {
    fn read(root: &Path) -> Result<Self> {
        let bytes = durable::read_if_present(&root.join("projects.json"))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// The project folder that stands for `folder`, or else a free one.
    fn project(&self, root: &Path, folder: &Path) -> PathBuf {
        if let Some(slug) = self.projects.get(&*folder.to_string_lossy()) {
            return root.join("tmp").join(slug);
        }
        let lower = file_name(folder).to_ascii_lowercase();
        let words: Vec<&str> =
            lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let base = if words.is_empty() { "project".into() } else { words.join("-") };
        let is_usable = |slug: &String| {
            let owners = ["tmp", "history"].map(|kind| fs::read_to_string(root.join(kind).join(slug).join(MARKER)));
            owners.iter().flatten().all(|owner| Path::new(owner.trim()) == folder)
                && !self.projects.values().any(|taken| taken == slug)
        };
        let mut slugs = [base.clone()].into_iter().chain((1..).map(|number: u32| format!("{base}-{number}")));
        root.join("tmp").join(slugs.find(is_usable).unwrap_or_default())
    }
}

/// What lies in the project folder for conversation `id`, by portable name.
fn companions(id: &str) -> [(&'static str, String); 3] {
    [
        ("subagents", format!("chats/{id}")),
        ("session", id.into()),
        ("tool-outputs", format!("tool-outputs/session-{id}")),
    ]
}

/// `session-<time>-<the first eight of the id>.jsonl`.
fn is_transcript(name: &str, id: Option<&str>) -> bool {
    let short = name.strip_suffix(".jsonl").and_then(|stem| stem.rsplit('-').next());
    name.starts_with("session-")
        && is_id(name)
        && short.is_some_and(|short| id.is_none_or(|id| id.get(..8) == Some(short)))
}

/// The messages in a record, which is one message or a checkpoint of all.
fn messages(record: &Value) -> impl Iterator<Item = &Value> {
    let all = [record].into_iter().chain(record["$set"]["messages"].items());
    all.filter(|message| matches!(message["type"].text(), "user" | "gemini"))
}

impl Agent for Gemini {
    fn name(&self) -> &str {
        "gemini"
    }

    fn label(&self) -> &str {
        "Gemini"
    }

    fn installer(&self) -> String {
        "npm install -g @google/gemini-cli".into()
    }

    fn is_present(&self, site: &Site) -> bool {
        root(site).is_dir() || self.can_start(site)
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
        let root = root(site);
        if !root.is_dir() {
            return Ok(None);
        }
        let registry = Registry::read(&root)?;
        let folders = registry.projects.keys().map(Path::new).chain(wanted.likely_folders(site));
        let folders = folders.filter(|folder| site.holds(folder));
        let chats: BTreeMap<PathBuf, &Path> =
            folders.map(|folder| (registry.project(&root, folder).join("chats"), folder)).collect();
        let mut transcripts = Vec::new();
        for folder in chats.keys() {
            transcripts.extend(entries(folder, |name| is_transcript(name, wanted.id()))?);
        }
        for (used, path) in newest_first(transcripts, wanted) {
            let header = records::header(&path)?;
            let id = header["sessionId"].text();
            if is_uuid(id) && header["kind"] != "subagent" && wanted.id().is_none_or(|wanted| wanted == id) {
                let folder = chats[durable::folder_of(&path)].into();
                return Ok(Some(Found { agent: self.name().into(), id: id.into(), used, folder, path }));
            }
        }
        Ok(None)
    }

    fn activity(&self, _site: &Site, found: &Found) -> Result<Activity> {
        let state = |record: &Value| {
            let any_call = |status: &str| record["toolCalls"].items().iter().any(|call| call["status"] == status);
            Some(match record["type"].as_str()? {
                "user" if record["content"].prose().starts_with("<session_context>") => Activity::Idle,
                "user" => Activity::MidTurn,
                "gemini" if any_call("awaiting_approval") => Activity::Approval,
                "gemini" if any_call("cancelled") => Activity::Idle,
                "gemini" if !record["toolCalls"].items().is_empty() || record["content"] == "" => Activity::MidTurn,
                _ => Activity::Idle,
            })
        };
        let state = records::last(&found.path, "\"type\"", state)?;
        Ok(state
            .filter(|state| state.is_busy() && process::is_running(self.name(), &found.folder))
            .unwrap_or(Activity::Idle))
    }

    fn is_caller(&self, site: &Site, _id: &str) -> bool {
        site.environment.get("GEMINI_CLI").is_some()
    }

    fn lasting_marks(&self) -> Option<&[&str]> {
        Some(&["\"summary\"", "write_todos"])
    }

    fn turns(&self, record: &Value) -> Vec<String> {
        // Each start writes its own context under one id.
        let turns = messages(record).filter(|message| !message["content"].prose().starts_with("<session_context>"));
        turns.map(|message| format!("{} {}", message["id"], message["content"].prose())).collect()
    }

    fn summarise(&self, record: &Value, summary: &mut Summary) {
        summary.name(record["$set"]["summary"].text());
        match record["type"].text() {
            "user" => summary.prompt(&record["content"].prose()),
            "gemini" => summary.reply(&record["content"].prose()),
            "error" => summary.errors.add(&record["content"].prose()),
            _ => {}
        }
        for call in record["toolCalls"].items() {
            summary.tool(call["name"].text(), &call["args"]);
            if call["status"] == "error" {
                summary.errors.add(call["resultDisplay"].text());
            }
        }
    }

    fn contents(&self, _site: &Site, found: &Found, _summary: &mut Summary) -> Result<Contents> {
        let mut contents = Contents::of(file_name(&found.path), &found.path);
        let project = durable::folder_of(durable::folder_of(&found.path));
        for (name, place) in companions(&found.id) {
            contents.add(&name.into(), &project.join(place))?;
        }
        Ok(contents)
    }

    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
        let (root, id) = (root(site), incoming.id);
        ensure!(is_uuid(id), Unsafe(format!("{id} is not a UUID")));
        let project = Registry::read(&root)?.project(&root, &incoming.folder);
        let (main, rest): (Vec<_>, Vec<_>) = incoming.files.iter().partition(|file| !file.name.contains(&b'/'));
        let [main] = main[..] else { return Err(Unsafe("it has not exactly one transcript".into()).into()) };
        ensure!(is_transcript(&main.name.to_str_lossy(), Some(id)), foreign(&main.name));
        let target = beneath(&project, Bytes::from("chats").join(&main.name))?;
        // The name holds only the start of the id.
        for transcript in [&main.path, &target].into_iter().filter(|path| path.exists()) {
            ensure!(records::header(transcript)?["sessionId"] == id, foreign(&main.name));
        }
        let mut steps = vec![Step::transcript(self, main, target)?];
        for file in rest {
            let (kind, name) = file.name.split_once_str("/").unwrap_or_default();
            let place = companions(id).into_iter().find(|(known, _)| known.as_bytes() == kind);
            let (_, place) = place.ok_or_else(|| foreign(&file.name))?;
            steps.push(Step::by_name(self, file, beneath(&project, Bytes::from(place.as_str()).join(name))?)?);
        }
        Ok(steps)
    }

    fn install(&self, site: &Site, incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
        let marker = Registry::read(&root(site))?.project(&root(site), &incoming.folder).join(MARKER);
        if !marker.exists() {
            durable::write(&marker, &Bytes::from(incoming.folder.as_path()), 0o644)?;
        }
        placement::write(steps, saved)
    }

    fn interactive(&self, site: &Site, folder: &Path, id: Option<&str>, prompt: Option<&str>) -> Result<Command> {
        let mut command = site.command(self.name(), folder)?;
        command.args(option("--resume", id)).args(prompt.map(|prompt| format!("--prompt-interactive={prompt}")));
        Ok(command)
    }

    fn other_modes(&self) -> &[&str] {
        &["default"]
    }

    /// It would send the prompt before it has loaded the earlier turns.
    fn reopens_with_prompt(&self) -> bool {
        false
    }

    fn obstacles(&self, site: &Site, turn: &Turn<'_>) -> Result<Vec<Blocker>> {
        let settings = hook_settings::read(&root(site).join("settings.json"))?;
        let has_login = settings["security"]["auth"]["selectedType"].is_string()
            || LOGIN_VARIABLES.iter().any(|name| site.environment.get(name).is_some())
            || [root(site).join(".env"), site.environment.home().join(".env")].iter().any(|file| file.exists());
        Ok((!has_login).then(|| turn.logged_out("gemini")).into_iter().chain(turn.unknown_effort(site, &[])).collect())
    }

    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command> {
        let mode = level.map_or(turn.permissions, |level| level.pick("plan", "auto_edit", "yolo"));
        let mut command = self.interactive(site, turn.folder, turn.id, None)?;
        command.args(["--output-format", "stream-json", "--approval-mode", mode]).args(option("--model", turn.model));
        Ok(command)
    }

    fn report(&self, event: &Value) -> Vec<Report> {
        vec![match event["type"].text() {
            "message" if event["role"] == "assistant" => Report::Saying(event["content"].text().into()),
            "tool_use" => Report::tool(&event["tool_name"], &event["parameters"]),
            "tool_result" if event["error"]["type"] == "policy_violation" => Report::Denied,
            "result" if event["status"] == "success" => Report::Finished,
            "result" => Report::Failed(event["error"]["message"].text().into()),
            _ => return Vec::new(),
        }]
    }

    fn hook(&self, site: &Site) -> Option<Hook> {
        Some(Hook::Settings { path: root(site).join("settings.json"), events: ["BeforeAgent", "BeforeTool"] })
    }

    fn end_of_turn(&self, message: &str) -> Option<Value> {
        Some(json!({ "continue": false, "stopReason": message, "decision": "deny", "reason": message }))
    }

    fn skill_roots(&self, site: &Site) -> Vec<(&'static str, PathBuf)> {
        vec![("gemini-skills", root(site).join("skills")), ("gemini-agents", root(site).join("agents"))]
    }
}
