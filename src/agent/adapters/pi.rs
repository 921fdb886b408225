//! pi: a file of JSON lines for each conversation, whose first line says where its tools run.

use std::{
    fs::DirEntry,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use serde_json::Value;

use super::{Agent, Wanted};
use crate::{
    agent::{
        Activity, Contents, Found, Site,
        brief::summary::{Summary, note_path},
        conversation::is_id,
        guard::Hook,
        listing::{entries, file_name, newest_first},
        process,
        records::{self, Fields},
        run::{
            launch::{Level, Turn, option},
            supervisor::Report,
        },
        transfer::placement::{Incoming, Step, Unsafe, beneath, foreign},
    },
    base::blocker::Blocker,
};

pub struct Pi;

const EXTENSION: &str = r#"export default function (pi) {
  pi.on("input", async (_event, context) => {
    const message = refusal(context.cwd);
    if (!message) return { action: "continue" };
    if (context.hasUI) context.ui.notify(message, "error");
    else console.error(message);
    return { action: "handled" };
  });
  pi.on("tool_call", async (_event, context) => {
    const reason = refusal(context.cwd);
    if (reason) return { block: true, reason, terminate: true };
  });
}
"#;

fn root(site: &Site) -> PathBuf {
    site.environment.folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

pub fn project_name(folder: &Path) -> String {
    format!("--{}--", folder.to_string_lossy().trim_start_matches('/').replace(['/', '\\', ':'], "-"))
}

/// The one folder for all conversations, where the user has chosen one.
fn shared_folder(site: &Site) -> Option<PathBuf> {
    site.environment.get("PI_CODING_AGENT_SESSION_DIR").map(PathBuf::from)
}

/// The id in `<time>_<id>.jsonl`.
fn id_in(name: &str) -> Option<&str> {
    Some(name.strip_suffix(".jsonl")?.split_once('_')?.1).filter(|id| is_id(id) && !name.contains('/'))
}

/// The first line with `folder` as its `cwd` and every other byte as it was. pi runs its tools there and has no option
/// to override it, so this is the one change that is ever made to a transcript.
fn moved_header(transcript: &Path, folder: &Path) -> Result<Option<Vec<u8>>> {
    let new = Value::from(folder.to_string_lossy()).to_string();
    let moved = |line: &[u8]| {
        let old = records::parse(line)?.get("cwd")?.to_string();
        let key = line.find("\"cwd\"")?;
        Some([&line[..key], &line[key..].replacen(old, &new, 1), b"\n"].concat())
    };
    Ok(records::first_line(transcript, |line| Some(moved(line)))?.flatten())
}

fn calls(message: &Value) -> impl Iterator<Item = &Value> {
    message["content"].items().iter().filter(|block| block["type"] == "toolCall")
}

impl Agent for Pi {
    fn name(&self) -> &str {
        "pi"
    }

    fn label(&self) -> &str {
        "pi"
    }

    fn installer(&self) -> String {
        "npm install -g @earendil-works/pi-coding-agent".into()
    }

    fn is_present(&self, site: &Site) -> bool {
        root(site).is_dir() || self.can_start(site)
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
        let ours = project_name(&site.worktree);
        let near = entries(&root(site).join("sessions"), |name| name.starts_with(&ours[..ours.len() - 1]))?;
        let mut transcripts = Vec::new();
        for project in near.iter().map(DirEntry::path).chain(shared_folder(site)) {
            let is_wanted = |name: &str| id_in(name).is_some_and(|id| wanted.id().is_none_or(|wanted| wanted == id));
            transcripts.extend(entries(&project, is_wanted)?);
        }
        for (used, path) in newest_first(transcripts, wanted) {
            let is_here = |folder: &&Path| path.parent().is_some_and(|project| project.ends_with(project_name(folder)));
            let likely = || wanted.likely_folders(site).into_iter().find(is_here).map(PathBuf::from);
            let folder = records::header(&path)?["cwd"].as_str().map(PathBuf::from).or_else(likely);
            if let Some(folder) = folder.filter(|folder| site.holds(folder)) {
                let id = id_in(file_name(&path)).unwrap_or_default().into();
                return Ok(Some(Found { agent: self.name().into(), id, used, folder, path }));
            }
        }
        Ok(None)
    }

    fn activity(&self, _site: &Site, found: &Found) -> Result<Activity> {
        let unfinished = |record: &Value| match record["message"]["role"].text() {
            "user" | "toolResult" => Some(true),
            "assistant" => Some(record["message"]["stopReason"] == "toolUse"),
            _ => None,
        };
        let is_unfinished = records::last(&found.path, "\"role\"", unfinished)? == Some(true);
        Ok(if is_unfinished && process::is_running(self.name(), &found.folder) {
            Activity::MidTurn
        } else {
            Activity::Idle
        })
    }

    fn is_caller(&self, site: &Site, id: &str) -> bool {
        site.environment.get("PI_SESSION_ID").is_some_and(|caller| caller == id)
    }

    fn lasting_marks(&self) -> Option<&[&str]> {
        Some(&["fullOutputPath", "session_info"])
    }

    fn turns(&self, record: &Value) -> Vec<String> {
        let is_turn = record["type"] == "message" && record["message"]["role"] != "system";
        is_turn.then(|| record.to_string()).into_iter().collect()
    }

    fn summarise(&self, record: &Value, summary: &mut Summary) {
        let message = &record["message"];
        note_path(&mut summary.outside, &message["details"]["fullOutputPath"]);
        match message["role"].text() {
            "user" => summary.prompt(&message["content"].prose()),
            "assistant" => {
                summary.reply(&message["content"].prose());
                calls(message).for_each(|call| summary.tool(call["name"].text(), &call["arguments"]));
            }
            "toolResult" if message["isError"] == true => summary.errors.add(&message["content"].prose()),
            _ if record["type"] == "session_info" => summary.name(record["name"].text()),
            _ => {}
        }
    }

    fn contents(&self, _site: &Site, found: &Found, _summary: &mut Summary) -> Result<Contents> {
        Ok(Contents::of(file_name(&found.path), &found.path))
    }

    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
        let [file] = incoming.files else { return Err(Unsafe("it has more than a transcript".into()).into()) };
        let claimed = records::header(&file.path)?;
        let is_own = file.name.to_str().ok().and_then(id_in) == Some(incoming.id);
        ensure!(is_own && claimed["id"].as_str().is_none_or(|id| id == incoming.id), foreign(&file.name));
        let project =
            shared_folder(site).unwrap_or_else(|| root(site).join("sessions").join(project_name(&incoming.folder)));
        let local = entries(&project, |name| id_in(name) == Some(incoming.id))?.pop();
        let name = local.map_or_else(|| file.name.to_vec(), |local| local.file_name().into_encoded_bytes());
        let step = Step::transcript(self, file, beneath(&project, name)?)?;
        Ok(vec![Step { header: moved_header(&file.path, &incoming.folder)?, ..step }])
    }

    fn interactive(&self, site: &Site, folder: &Path, id: Option<&str>, prompt: Option<&str>) -> Result<Command> {
        // A word that starts with `@` names a file to attach.
        let prompt = prompt.map(|prompt| if prompt.starts_with('@') { format!(" {prompt}") } else { prompt.into() });
        let mut command = site.command(self.name(), folder)?;
        command.args(option("--session", id)).args(option("--", prompt.as_deref()));
        Ok(command)
    }

    fn obstacles(&self, site: &Site, turn: &Turn<'_>) -> Result<Vec<Blocker>> {
        // Only the models that pi has a login for are listed, under a row of headings.
        let lists_any = |search: Option<&str>| -> Result<bool> {
            let (_, table) = process::ask(site.command(self.name(), turn.folder)?.arg("--list-models").args(search))?;
            Ok(table.lines().any(|row| row.starts_with("provider ")))
        };
        let model = turn.model.map(|model| model.split(':').next().unwrap_or(model));
        let unusable = match lists_any(model)? {
            true => None,
            false if model.is_some() && lists_any(None)? => Some(turn.unknown_model("pi --list-models")),
            false => Some(turn.logged_out("pi auth login")),
        };
        let effort = turn.unknown_effort(site, &["off", "minimal", "low", "medium", "high", "xhigh", "max"]);
        Ok(unusable.into_iter().chain(effort).collect())
    }

    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command> {
        let tools =
            level.and_then(|level| level.pick(Some("read,grep,find,ls"), Some("read,grep,find,ls,edit,write"), None));
        let mut command = self.interactive(site, turn.folder, turn.id, None)?;
        command.args(["--mode", "json", "--print"]).args(option("--tools", tools));
        command.args(option("--model", turn.model)).args(option("--thinking", turn.effort));
        Ok(command)
    }

    fn report(&self, event: &Value) -> Vec<Report> {
        let message = &event["message"];
        if event["type"] != "message_end" || message["role"] != "assistant" {
            return Vec::new();
        }
        if matches!(message["stopReason"].text(), "error" | "aborted") {
            return vec![Report::Failed(message["errorMessage"].text().into())];
        }
        let tools = calls(message).map(|call| Report::tool(&call["name"], &call["arguments"]));
        [Report::Said(message["content"].prose())].into_iter().chain(tools).chain([Report::Finished]).collect()
    }

    fn hook(&self, site: &Site) -> Option<Hook> {
        Some(Hook::Script { path: root(site).join("extensions/git-handoff.js"), body: EXTENSION })
    }

    fn skill_roots(&self, site: &Site) -> Vec<(&'static str, PathBuf)> {
        vec![("pi-skills", root(site).join("skills"))]
    }
}
