//! OpenCode: one database, which also holds credentials, so conversations go through its export and import.

mod export;
mod store;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use rusqlite::OptionalExtension;
use serde_json::Value;

use super::{Agent, Wanted};
use crate::{
    agent::{
        Activity, Contents, Conversation, File, Found, Site,
        brief::summary::{Summary, note_path},
        guard::Hook,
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

pub struct OpenCode;

const PLUGIN: &str = r#"export const GitHandoff = async ({ directory, client }) => {
  const check = (endsTurn) => async ({ sessionID }) => {
    const message = refusal(directory);
    if (!message) return;
    client.tui.showToast({ body: { message, variant: "error" } }).catch(() => {});
    if (endsTurn) client.session.abort({ path: { id: sessionID } }).catch(() => {});
    throw new Error(message);
  };
  return { "chat.message": check(false), "tool.execute.before": check(true) };
};
"#;

fn config_folder(site: &Site) -> PathBuf {
    site.environment.folder("XDG_CONFIG_HOME", ".config").join("opencode")
}

fn is_unfinished(site: &Site, id: &str) -> Result<bool> {
    let query = "SELECT data FROM message WHERE session_id = ?1 ORDER BY time_created DESC, id DESC LIMIT 1";
    let last: Option<String> =
        store::ask(site, |database| database.query_row(query, [id], |row| row.get(0)).optional())?;
    Ok(last.and_then(|last| records::parse(last.as_bytes())).is_some_and(|last| last["time"]["completed"].is_null()))
}

impl Agent for OpenCode {
    fn name(&self) -> &str {
        "opencode"
    }

    fn label(&self) -> &str {
        "OpenCode"
    }

    fn installer(&self) -> String {
        "npm install -g opencode-ai".into()
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
        let session = store::candidates(site, wanted)?.into_iter().find(|session| site.holds(&session.folder));
        let found = |store::Session { id, folder, used }| Found {
            agent: self.name().into(),
            id,
            used,
            folder,
            path: store::path(site),
        };
        // Without the program nothing can be exported.
        Ok(session.filter(|_| self.can_start(site)).map(found))
    }

    fn activity(&self, site: &Site, found: &Found) -> Result<Activity> {
        for session in store::family(site, &found.id)?.iter().rev() {
            // One server may work in any folder.
            if is_unfinished(site, &session.id)? && process::is_running(self.name(), "/".as_ref()) {
                return Ok(if session.id == found.id { Activity::MidTurn } else { Activity::Subagent });
            }
        }
        Ok(Activity::Idle)
    }

    fn is_caller(&self, site: &Site, _id: &str) -> bool {
        site.environment.get("OPENCODE").is_some()
    }

    fn transcript(&self, site: &Site, found: &Found) -> Result<PathBuf> {
        store::exported(site, &found.id)
    }

    fn read(&self, transcript: &Path, visit: &mut dyn FnMut(&Value)) -> Result<()> {
        export::each(transcript, visit)
    }

    fn turns(&self, record: &Value) -> Vec<String> {
        record["parts"].items().iter().map(|part| format!("{} {}", part["id"], part["text"])).collect()
    }

    fn summarise(&self, record: &Value, summary: &mut Summary) {
        summary.name(record["session"]["title"].text());
        for part in record["parts"].items() {
            let state = &part["state"];
            match part["type"].text() {
                "text" if part["synthetic"] == true => {}
                "text" if record["info"]["role"] == "user" => summary.prompt(part["text"].text()),
                "text" => summary.reply(part["text"].text()),
                "patch" => part["files"].items().iter().for_each(|file| summary.files.add(file.text())),
                "tool" => {
                    summary.tool(part["tool"].text(), &state["input"]);
                    note_path(&mut summary.outside, &state["metadata"]["outputPath"]);
                    let has_failed = state["metadata"]["exit"].as_i64().is_some_and(|code| code != 0);
                    summary.errors.add(state[if has_failed { "output" } else { "error" }].text());
                }
                _ => {}
            }
        }
    }

    fn contents(&self, site: &Site, found: &Found, summary: &mut Summary) -> Result<Contents> {
        let mut contents = Contents::default();
        for session in store::family(site, &found.id)? {
            contents.files.push(File::new(format!("{}.json", session.id), store::exported(site, &session.id)?));
        }
        if summary.todos.iter().any(|todo| todo.is_open) {
            contents.leave("OpenCode's todo panel", "the todos are in the conversation and the brief");
        }
        Ok(contents)
    }

    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
        store::plan(site, incoming)
    }

    fn install(&self, site: &Site, incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
        store::install(site, incoming, steps, saved)
    }

    fn restore(&self, site: &Site, conversation: &Conversation, saved: &Saved) -> Result<()> {
        store::restore(site, &conversation.id, saved)
    }

    fn interactive(&self, site: &Site, folder: &Path, id: Option<&str>, prompt: Option<&str>) -> Result<Command> {
        let mut command = site.command(self.name(), folder)?;
        command.args(option("--session", id)).args(prompt.map(|prompt| format!("--prompt={prompt}")));
        Ok(command)
    }

    /// It ignores `--prompt` beside `--session`.
    fn reopens_with_prompt(&self) -> bool {
        false
    }

    fn obstacles(&self, site: &Site, turn: &Turn<'_>) -> Result<Vec<Blocker>> {
        // Only the models that it has a login for are listed.
        let (_, models) = process::ask(site.command(self.name(), turn.folder)?.arg("models"))?;
        Ok(match turn.model {
            _ if models.trim().is_empty() => vec![turn.logged_out("opencode auth login")],
            Some(model) if !models.lines().any(|known| known.trim() == model) => {
                vec![turn.unknown_model("opencode models")]
            }
            _ => Vec::new(),
        })
    }

    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command> {
        let mut command = site.command(self.name(), turn.folder)?;
        command.args(["run", "--format", "json"]).args(option("--session", turn.id));
        command.args(option("--model", turn.model)).args(option("--variant", turn.effort));
        match level {
            Some(Level::Full) => command.arg("--auto"),
            Some(Level::Edit) => command.env("OPENCODE_PERMISSION", r#"{"edit":"allow","bash":"ask"}"#),
            _ => command.env("OPENCODE_PERMISSION", r#"{"edit":"ask","bash":"ask"}"#),
        };
        Ok(command)
    }

    fn report(&self, event: &Value) -> Vec<Report> {
        let part = &event["part"];
        vec![match event["type"].text() {
            "step_start" | "text" => Report::Said(part["text"].text().into()),
            "tool_use" if part["state"]["error"].text().contains("rejected permission") => Report::Denied,
            "tool_use" => Report::tool(&part["tool"], &part["state"]["input"]),
            "step_finish" => Report::Finished,
            "error" => Report::Failed(event["error"]["data"]["message"].text().into()),
            _ => return Vec::new(),
        }]
    }

    fn hook(&self, site: &Site) -> Option<Hook> {
        Some(Hook::Script { path: config_folder(site).join("plugins/git-handoff.js"), body: PLUGIN })
    }

    fn skill_roots(&self, site: &Site) -> Vec<(&'static str, PathBuf)> {
        let config = config_folder(site);
        vec![("opencode-skills", config.join("skills")), ("opencode-agents", config.join("agents"))]
    }
}
