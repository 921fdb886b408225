//! Codex: a family of rollout files for each thread, and an index that only its own server may change.

mod rollout;
mod server;
mod store;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};

use self::{
    rollout::Family,
    server::Server,
    store::{is_loaded, rollouts, root},
};
use super::{Agent, Wanted};
use crate::{
    agent::{
        Activity, Contents, Conversation, File, Found, Site,
        brief::summary::Summary,
        guard::{Hook, hook_settings},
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
    base::{blocker::Blocker, text::printable},
};

pub struct Codex;

fn summarise_item(item: &Value, summary: &mut Summary) {
    match item["type"].text() {
        "UserMessage" => summary.prompt(&item["content"].prose()),
        "AgentMessage" => summary.reply(&item["content"].prose()),
        "FileChange" => item["changes"].as_object().into_iter().flatten().for_each(|(path, _)| summary.files.add(path)),
        "CommandExecution" => {
            // The last word of `bash -lc <script>`.
            let command = item["command"].items().last().unwrap_or(&item["command"]).text();
            summary.commands.add(command);
            if item["exit_code"].as_i64().is_some_and(|code| code != 0) {
                summary.errors.add(&format!("{command}: {}", item["aggregated_output"].text()));
            }
        }
        _ => {}
    }
}

impl Agent for Codex {
    fn name(&self) -> &str {
        "codex"
    }

    fn label(&self) -> &str {
        "Codex"
    }

    fn installer(&self) -> String {
        "npm install -g @openai/codex".into()
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
        store::find(site, wanted)
    }

    fn activity(&self, site: &Site, found: &Found) -> Result<Activity> {
        if !is_loaded(site, &found.id) {
            return Ok(Activity::Idle);
        }
        for rollout in Family::of(&found.id, &rollouts(site)?)?.own {
            let is_subagent = rollout.thread() != found.id && is_loaded(site, rollout.thread());
            if (is_subagent || rollout.path == found.path) && rollout.is_mid_turn()? {
                return Ok(if is_subagent { Activity::Subagent } else { Activity::MidTurn });
            }
        }
        Ok(Activity::Open)
    }

    fn is_caller(&self, site: &Site, id: &str) -> bool {
        site.environment.get("CODEX_THREAD_ID").is_some_and(|caller| caller == id)
    }

    fn lasting_marks(&self) -> Option<&[&str]> {
        Some(&["update_plan"])
    }

    fn turns(&self, record: &Value) -> Vec<String> {
        let is_item = record["type"] == "response_item" || record["payload"]["type"] == "item_completed";
        // A fork's header stands for the turns that it inherits.
        (is_item || record["payload"]["history_base"].is_object()).then(|| record.to_string()).into_iter().collect()
    }

    fn summarise(&self, record: &Value, summary: &mut Summary) {
        let payload = &record["payload"];
        match payload["type"].text() {
            "item_completed" => summarise_item(&payload["item"], summary),
            "user_message" => summary.prompt(payload["message"].text()),
            "agent_message" => summary.reply(payload["message"].text()),
            "function_call" if payload["name"] == "update_plan" => {
                summary
                    .tool("update_plan", &records::parse(payload["arguments"].text().as_bytes()).unwrap_or_default());
            }
            _ => {}
        }
    }

    fn contents(&self, site: &Site, found: &Found, summary: &mut Summary) -> Result<Contents> {
        let titles = root(site).join("session_index.jsonl");
        if titles.is_file() {
            let title = |entry: &Value| (entry["id"] == found.id).then(|| entry["thread_name"].text().to_owned());
            summary.name(&records::last(&titles, &found.id, title)?.unwrap_or_default());
        }
        let Family { own, bases, missing } = Family::of(&found.id, &rollouts(site)?)?;
        let all = own.into_iter().chain(bases.into_iter().map(|(base, _)| base));
        let files = all.map(|rollout| File::new(rollout.name, rollout.path)).collect();
        let mut contents = Contents { files, ..Contents::default() };
        for key in missing {
            contents.leave(format!("the start of the thread, in {}", printable(&key)), "not found here");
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
        command.args(option("resume", id)).arg("--cd").arg(folder).args(option("--", prompt));
        Ok(command)
    }

    fn obstacles(&self, site: &Site, turn: &Turn<'_>) -> Result<Vec<Blocker>> {
        let login = Server::start(site)?.call("account/read", json!({}))?;
        let is_logged_out = login["requiresOpenaiAuth"] == true
            && login["account"].is_null()
            && site.environment.get("CODEX_API_KEY").is_none();
        let effort = turn.unknown_effort(site, &["none", "minimal", "low", "medium", "high", "xhigh", "max"]);
        Ok(is_logged_out.then(|| turn.logged_out("codex login")).into_iter().chain(effort).collect())
    }

    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command> {
        let sandbox = level.map(|level| level.pick("read-only", "workspace-write", "danger-full-access"));
        let effort = turn.effort.map(|effort| format!("model_reasoning_effort=\"{effort}\""));
        let mut command = site.command(self.name(), turn.folder)?;
        command.args(["exec", "--json", "--config", "approval_policy=\"never\"", "--cd"]).arg(turn.folder);
        command.args(option("--sandbox", sandbox)).args(option("--model", turn.model));
        command.args(option("--config", effort.as_deref())).args(option("resume", turn.id)).arg("-");
        Ok(command)
    }

    fn report(&self, event: &Value) -> Vec<Report> {
        let item = &event["item"];
        vec![match (event["type"].text(), item["type"].text()) {
            ("item.completed", "agent_message") => Report::Said(item["text"].text().into()),
            ("item.completed", _) if item["status"] == "declined" => Report::Denied,
            ("item.started", "command_execution" | "mcp_tool_call") | ("item.completed", "file_change") => {
                Report::tool(&item["type"], item)
            }
            ("item.completed", "reasoning") => Report::Said(String::new()),
            ("turn.completed", _) => Report::Finished,
            ("turn.failed", _) => Report::Failed(event["error"]["message"].text().into()),
            _ => return Vec::new(),
        }]
    }

    fn hook(&self, site: &Site) -> Option<Hook> {
        Some(Hook::Settings { path: root(site).join("hooks.json"), events: ["UserPromptSubmit", "PreToolUse"] })
    }

    fn trusts_guard(&self, site: &Site) -> bool {
        let ask =
            || Server::start(site)?.call("hooks/list", json!({ "cwds": [site.environment.home().to_string_lossy()] }));
        ask().is_ok_and(|list| {
            let hooks = list["data"][0]["hooks"].items().iter();
            let ours: Vec<&Value> =
                hooks.filter(|hook| hook_settings::is_guard(hook["command"].text(), "codex")).collect();
            !ours.is_empty() && ours.iter().all(|hook| matches!(hook["trustStatus"].text(), "trusted" | "managed"))
        })
    }

    fn skill_roots(&self, site: &Site) -> Vec<(&'static str, PathBuf)> {
        let (root, shared) = (root(site), site.environment.home().join(".agents/skills"));
        vec![("codex-skills", root.join("skills")), ("codex-agents", root.join("agents")), ("shared-skills", shared)]
    }
}
