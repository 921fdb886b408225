//! Gemini CLI: a file of JSON lines for each conversation, under a short name that stands for the launch folder.

mod store;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};

use self::store::root;
use super::{Agent, Wanted};
use crate::{
    agent::{
        Activity, Contents, Found, Site,
        brief::summary::Summary,
        guard::{Hook, hook_settings},
        process,
        records::{self, Fields},
        run::{
            launch::{Level, Turn, option},
            supervisor::Report,
        },
        transfer::{
            placement::{Incoming, Step},
            saved::Saved,
        },
    },
    base::blocker::Blocker,
};

pub struct Gemini;

const LOGIN_VARIABLES: [&str; 4] =
    ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"];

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
        store::find(site, wanted)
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
        store::contents(found)
    }

    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
        store::plan(site, incoming)
    }

    fn install(&self, site: &Site, incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
        store::install(site, incoming, steps, saved)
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
