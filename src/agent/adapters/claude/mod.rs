//! Claude Code: a file of JSON lines for each conversation, in a folder named after where it was launched.

mod store;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};

#[cfg(test)]
pub use self::store::project_name;
use self::store::{note_plans, root};
use super::{Agent, Wanted};
use crate::{
    agent::{
        Activity, Contents, Found, Site,
        brief::summary::Summary,
        guard::Hook,
        process,
        records::{self, Fields},
        run::{
            launch::{Level, Turn, option},
            supervisor::Report,
        },
        transfer::placement::{Incoming, Step},
    },
    base::blocker::Blocker,
};

pub struct Claude;

impl Agent for Claude {
    fn name(&self) -> &str {
        "claude"
    }

    fn label(&self) -> &str {
        "Claude"
    }

    fn installer(&self) -> String {
        "npm install -g @anthropic-ai/claude-code".into()
    }

    fn is_present(&self, site: &Site) -> bool {
        root(site).is_dir() || self.can_start(site)
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
        store::find(site, wanted)
    }

    fn activity(&self, site: &Site, found: &Found) -> Result<Activity> {
        store::activity(site, found)
    }

    fn is_caller(&self, site: &Site, id: &str) -> bool {
        let variable = |name| site.environment.get(name);
        variable("CLAUDECODE").is_some() && variable("CLAUDE_CODE_SESSION_ID").is_none_or(|caller| caller == id)
    }

    fn lasting_marks(&self) -> Option<&[&str]> {
        Some(&["planFilePath", "customTitle", "aiTitle", "TodoWrite", "TaskCreate", "TaskUpdate"])
    }

    fn turns(&self, record: &Value) -> Vec<String> {
        let is_turn = matches!(record["type"].text(), "user" | "assistant");
        is_turn.then(|| record.get("uuid").unwrap_or(record).to_string()).into_iter().collect()
    }

    fn summarise(&self, record: &Value, summary: &mut Summary) {
        note_plans(record, &mut summary.plans);
        let content = &record["message"]["content"];
        match record["type"].text() {
            _ if ["isCompactSummary", "isMeta", "isSidechain"].iter().any(|flag| record[flag] == true) => return,
            "custom-title" => summary.name(record["customTitle"].text()),
            "ai-title" if summary.title.is_none() => summary.name(record["aiTitle"].text()),
            "user" => summary.prompt(&content.prose()),
            "assistant" => summary.reply(&content.prose()),
            _ => return,
        }
        for block in content.items() {
            match block["type"].text() {
                "tool_use" => summary.tool(block["name"].text(), &block["input"]),
                "tool_result" if block["is_error"] == true => summary.errors.add(&block["content"].prose()),
                _ => {}
            }
        }
    }

    fn contents(&self, site: &Site, found: &Found, summary: &mut Summary) -> Result<Contents> {
        store::contents(site, found, summary)
    }

    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
        store::plan(site, incoming)
    }

    fn interactive(&self, site: &Site, folder: &Path, id: Option<&str>, prompt: Option<&str>) -> Result<Command> {
        let mut command = site.command(self.name(), folder)?;
        command.args(option("--resume", id)).args(option("--", prompt));
        Ok(command)
    }

    fn other_modes(&self) -> &[&str] {
        &["auto", "dontAsk", "manual", "default", "plan"]
    }

    fn obstacles(&self, site: &Site, turn: &Turn<'_>) -> Result<Vec<Blocker>> {
        let (_, status) = process::ask(site.command(self.name(), turn.folder)?.args(["auth", "status"]))?;
        let is_logged_out = records::parse(status.as_bytes()).is_some_and(|status| status["loggedIn"] == false);
        let is_refused = Level::of(turn.permissions) == Some(Level::Full)
            && rustix::process::geteuid().is_root()
            && site.environment.get("IS_SANDBOX").is_none();
        let as_root = || {
            Blocker::new(
                "run-permissions",
                "Claude refuses full permissions as root",
                site.rerun_with("--permissions edit"),
            )
        };
        let logged_out = is_logged_out.then(|| turn.logged_out("claude auth login"));
        let effort = turn.unknown_effort(site, &["low", "medium", "high", "xhigh", "max"]);
        Ok([logged_out, effort, is_refused.then(as_root)].into_iter().flatten().collect())
    }

    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command> {
        // Not `plan`, in which a classifier may let any command run.
        let mode = level.map_or(turn.permissions, |level| level.pick("dontAsk", "acceptEdits", "bypassPermissions"));
        let mut command = self.interactive(site, turn.folder, turn.id, None)?;
        command.args(["--print", "--output-format", "stream-json", "--verbose", "--permission-mode", mode]);
        command.args((level == Some(Level::ReadOnly)).then_some("--disallowedTools=Edit,Write,NotebookEdit"));
        command.args(option("--model", turn.model)).args(option("--effort", turn.effort));
        Ok(command)
    }

    fn report(&self, event: &Value) -> Vec<Report> {
        let message = &event["message"];
        match event["type"].text() {
            // Claude words its own errors as replies from this model.
            "assistant" if message["model"] != "<synthetic>" => {
                let calls = message["content"].items().iter().filter(|block| block["type"] == "tool_use");
                let calls = calls.map(|call| Report::tool(&call["name"], &call["input"]));
                [Report::Said(message["content"].prose())].into_iter().chain(calls).collect()
            }
            "result" if event["is_error"] == true || event["num_turns"] == 0 => {
                vec![Report::Failed(event["result"].as_str().map_or_else(|| event["errors"].to_string(), Into::into))]
            }
            "result" => {
                event["permission_denials"].items().iter().map(|_| Report::Denied).chain([Report::Finished]).collect()
            }
            _ => Vec::new(),
        }
    }

    fn hook(&self, site: &Site) -> Option<Hook> {
        Some(Hook::Settings { path: root(site).join("settings.json"), events: ["UserPromptSubmit", "PreToolUse"] })
    }

    fn end_of_turn(&self, message: &str) -> Option<Value> {
        let denial =
            json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": message });
        Some(json!({ "continue": false, "stopReason": message, "hookSpecificOutput": denial }))
    }

    fn skill_roots(&self, site: &Site) -> Vec<(&'static str, PathBuf)> {
        vec![("claude-skills", root(site).join("skills")), ("claude-agents", root(site).join("agents"))]
    }
}
