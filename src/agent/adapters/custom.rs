//! Any other agent, through the three shell commands of `handoff.agent.<name>.*`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Agent, Wanted};
use crate::{
    agent::{
        Activity, Contents, Conversation, Found, Site,
        brief::summary::Summary,
        guard::Hook,
        process, records,
        run::{
            launch::{Level, Turn},
            supervisor::Report,
        },
        transfer::{
            placement::{Incoming, Step, Unsafe},
            relation::Relation,
            saved::Saved,
        },
    },
    base::{blocker::Blocker, text::shell_word},
};

/// Such an agent has one conversation in a lane.
const ID: &str = "current";

/// Each command runs in the worktree, under `sh -c`.
#[derive(Clone, Debug, Default)]
pub struct Custom {
    pub name: String,
    /// Prints the lane's conversation, or nothing if there is none.
    pub export: Option<String>,
    /// Reads that from standard input.
    pub import: Option<String>,
    /// Continues it, with `$GIT_HANDOFF_PROMPT` if there is something to say.
    pub resume: Option<String>,
}

impl Custom {
    fn shell(&self, site: &Site, key: &str, script: Option<&String>) -> Result<Command> {
        let script = script.with_context(|| format!("handoff.agent.{}.{key} is not set", self.name))?;
        let mut command = site.environment.command("/bin/sh".as_ref(), &site.worktree);
        command.arg("-c").arg(script);
        Ok(command)
    }

    /// A path with nothing at it, if there is no conversation.
    fn exported(&self, site: &Site) -> Result<PathBuf> {
        let path = site.scratch_file()?;
        if self.export.is_some() && site.worktree.is_dir() {
            process::run(&mut self.shell(site, "export", self.export.as_ref())?, None, Some(&path))?;
            if path.metadata()?.len() == 0 {
                std::fs::remove_file(&path)?;
            }
        }
        Ok(path)
    }

    fn import(&self, site: &Site, source: &Path) -> Result<()> {
        process::run(&mut self.shell(site, "import", self.import.as_ref())?, Some(source), None)
    }
}

impl Agent for Custom {
    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self) -> &str {
        &self.name
    }

    fn installer(&self) -> String {
        format!("git config --global {} <command>", shell_word(format!("handoff.agent.{}.resume", self.name)))
    }

    fn is_present(&self, _site: &Site) -> bool {
        self.import.is_some()
    }

    fn can_start(&self, _site: &Site) -> bool {
        self.resume.is_some()
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
        if wanted.id().is_some_and(|id| id != ID && id != self.name) {
            return Ok(None);
        }
        let (path, folder) = (self.exported(site)?, site.worktree.clone());
        // When it was used is unknown, and the present time would make the order of conversations unsteady.
        Ok(path.exists().then(|| Found { agent: self.name.clone(), id: ID.into(), used: 0, folder, path }))
    }

    fn activity(&self, _site: &Site, _found: &Found) -> Result<Activity> {
        Ok(Activity::Idle)
    }

    fn is_caller(&self, _site: &Site, _id: &str) -> bool {
        false
    }

    /// The format is unknown, so each line counts as a turn, and so does its place.
    fn read(&self, transcript: &Path, visit: &mut dyn FnMut(&Value)) -> Result<()> {
        let mut number = 0u64;
        let each = |line: &[u8]| -> Option<()> {
            number += 1;
            visit(&format!("{number} {}", line.escape_ascii()).into());
            None
        };
        records::first_line(transcript, each).map(drop)
    }

    fn turns(&self, record: &Value) -> Vec<String> {
        vec![record.to_string()]
    }

    fn summarise(&self, _record: &Value, summary: &mut Summary) {
        summary.title.get_or_insert_with(|| self.name.clone());
    }

    fn contents(&self, _site: &Site, found: &Found, _summary: &mut Summary) -> Result<Contents> {
        Ok(Contents::of("export", &found.path))
    }

    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
        let [file] = incoming.files else { return Err(Unsafe("it has more than an export".into()).into()) };
        Ok(vec![Step::transcript(self, file, self.exported(site)?)?])
    }

    fn install(&self, site: &Site, _incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
        steps.iter().filter(|step| step.relation != Relation::Same).try_for_each(|step| {
            saved.keep([(ID.as_ref(), step.target.as_path())])?;
            self.import(site, &step.source)
        })
    }

    /// The three commands cannot delete, so a conversation that was new stays.
    fn restore(&self, site: &Site, _conversation: &Conversation, saved: &Saved) -> Result<()> {
        saved.copies().filter_map(|(_, copy)| copy).try_for_each(|copy| {
            saved.keep_undone([(ID.as_ref(), self.exported(site)?.as_path())])?;
            self.import(site, &copy)
        })
    }

    fn interactive(&self, site: &Site, _folder: &Path, _id: Option<&str>, prompt: Option<&str>) -> Result<Command> {
        let mut command = self.shell(site, "resume", self.resume.as_ref())?;
        command.env("GIT_HANDOFF_PROMPT", prompt.unwrap_or_default());
        Ok(command)
    }

    fn obstacles(&self, _site: &Site, _turn: &Turn<'_>) -> Result<Vec<Blocker>> {
        Ok(Vec::new())
    }

    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command> {
        let mut command = self.interactive(site, turn.folder, turn.id, Some(turn.prompt))?;
        command.env("GIT_HANDOFF_PERMISSIONS", level.map_or("", |level| level.pick("read-only", "edit", "full")));
        command.env("GIT_HANDOFF_MODEL", turn.model.unwrap_or_default());
        command.env("GIT_HANDOFF_EFFORT", turn.effort.unwrap_or_default());
        Ok(command)
    }

    /// Its output is plain text, which reaches here as a string for each line.
    fn report(&self, event: &Value) -> Vec<Report> {
        vec![Report::Said(event.as_str().map_or_else(|| event.to_string(), Into::into))]
    }

    fn hook(&self, _site: &Site) -> Option<Hook> {
        None
    }

    fn skill_roots(&self, _site: &Site) -> Vec<(&'static str, PathBuf)> {
        Vec::new()
    }
}
