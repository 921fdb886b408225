//! What each agent must answer. The defaults suit one that keeps a conversation in files of JSON lines.

pub mod claude;
mod codex;
pub mod custom;
mod gemini;
mod opencode;
pub mod pi;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::Value;

use super::{
    Activity, Contents, Conversation, Found, Site,
    brief::summary::Summary,
    guard::Hook,
    records,
    run::{
        launch::{Level, Turn},
        supervisor::Report,
    },
    transfer::{
        placement::{self, Incoming, Step},
        saved::Saved,
    },
};
use crate::base::blocker::Blocker;

pub const BUILT_IN: [&dyn Agent; 5] = [&claude::Claude, &codex::Codex, &opencode::OpenCode, &gemini::Gemini, &pi::Pi];

/// Which of the lane's conversations to look for.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// The newest, if it was used since this time.
    Since(u64),
    /// `folder` is where it was last known to run, for a transcript that does not say so itself.
    Id { id: &'a str, folder: &'a Path },
}

impl<'a> Wanted<'a> {
    pub fn id(self) -> Option<&'a str> {
        match self {
            Self::Since(_) => None,
            Self::Id { id, .. } => Some(id),
        }
    }

    pub fn since(self) -> u64 {
        match self {
            Self::Since(time) => time,
            Self::Id { .. } => 0,
        }
    }

    /// The folders in which a conversation that has not run here yet may have been installed.
    pub fn likely_folders(self, site: &'a Site) -> [&'a Path; 2] {
        match self {
            Self::Since(_) => [&site.worktree; 2],
            Self::Id { folder, .. } => [folder, &site.worktree],
        }
    }
}

pub trait Agent: Sync {
    /// The name in capsules and options, and of the program.
    fn name(&self) -> &str;
    fn label(&self) -> &str;
    /// The command that installs the program.
    fn installer(&self) -> String;

    fn can_start(&self, site: &Site) -> bool {
        site.environment.program(self.name()).is_some()
    }

    /// Whether a conversation can be installed here.
    fn is_present(&self, site: &Site) -> bool {
        self.can_start(site)
    }

    fn find(&self, site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>>;
    fn activity(&self, site: &Site, found: &Found) -> Result<Activity>;
    /// Whether this process was started by a tool call of conversation `id`.
    fn is_caller(&self, site: &Site, id: &str) -> bool;

    /// The main transcript, as a file.
    fn transcript(&self, _site: &Site, found: &Found) -> Result<PathBuf> {
        Ok(found.path.clone())
    }

    /// Visits a transcript's records in order.
    fn read(&self, transcript: &Path, visit: &mut dyn FnMut(&Value)) -> Result<()> {
        records::each(transcript, visit)
    }

    /// Words that are in each record that a summary needs however old it is: a title, a plan, a todo. `None` for a
    /// transcript that is not JSON lines, and so can only be read from its start to its end.
    fn lasting_marks(&self) -> Option<&[&str]> {
        None
    }

    /// What identifies each turn in a record. Nothing, for the bookkeeping that merely opening a conversation adds.
    fn turns(&self, record: &Value) -> Vec<String>;
    fn summarise(&self, record: &Value, summary: &mut Summary);
    /// May add to `summary` what the main transcript does not hold.
    fn contents(&self, site: &Site, found: &Found, summary: &mut Summary) -> Result<Contents>;

    /// Decides where each incoming file goes, and refuses any that is not this conversation's own.
    fn plan(&self, site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>>;

    fn install(&self, _site: &Site, _incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
        placement::write(steps, saved)
    }

    fn restore(&self, _site: &Site, _conversation: &Conversation, saved: &Saved) -> Result<()> {
        saved.put_back()
    }

    /// Opens conversation `id`, or a new one, on the user's terminal.
    fn interactive(&self, site: &Site, folder: &Path, id: Option<&str>, prompt: Option<&str>) -> Result<Command>;
    /// Whether a conversation that is reopened on a terminal can be given its next prompt.
    fn reopens_with_prompt(&self) -> bool {
        true
    }
    /// The agent's own permission modes that are none of the three levels.
    fn other_modes(&self) -> &[&str] {
        &[]
    }
    /// What would keep `turn` from being taken: the login, the model, the effort.
    fn obstacles(&self, site: &Site, turn: &Turn<'_>) -> Result<Vec<Blocker>>;
    /// Takes one turn with no terminal, and reads the prompt from standard input.
    fn headless(&self, site: &Site, turn: &Turn<'_>, level: Option<Level>) -> Result<Command>;
    /// Interprets one line of a headless turn's output.
    fn report(&self, event: &Value) -> Vec<Report>;

    fn hook(&self, site: &Site) -> Option<Hook>;

    /// Whether the agent will run the guard that its settings name.
    fn trusts_guard(&self, _site: &Site) -> bool {
        true
    }

    /// The answer to a tool call's hook that also ends the turn, where exit status 2 would only refuse the call.
    fn end_of_turn(&self, _message: &str) -> Option<Value> {
        None
    }

    /// The folders that hold the user's skills and agent definitions, each with its portable name.
    fn skill_roots(&self, site: &Site) -> Vec<(&'static str, PathBuf)>;
}
