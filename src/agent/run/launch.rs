//! Starting an agent: on the user's terminal for `resume`, or unattended for `--run`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    agent::{Agents, Conversation, Site, adapters::Agent},
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        text::shell_word,
    },
};

/// How `--run` was asked to run. It comes from the user's options and config, never from a capsule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunOptions {
    pub agent: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// `read-only`, `edit` or `full`, or the agent's own name for a mode.
    pub permissions: Option<String>,
}

pub struct Resumption {
    pub command: Command,
    /// The prompt, where the agent cannot be given one: show it to the user, to paste.
    pub unsent: Option<String>,
}

/// What an unattended agent may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    ReadOnly,
    Edit,
    Full,
}

impl Level {
    /// Each agent's own name for a level does for all.
    pub fn of(mode: &str) -> Option<Self> {
        match mode.trim().to_ascii_lowercase().as_str() {
            "read-only" | "plan" => Some(Self::ReadOnly),
            "edit" | "acceptedits" | "workspace-write" | "auto_edit" => Some(Self::Edit),
            "full" | "bypasspermissions" | "danger-full-access" | "yolo" => Some(Self::Full),
            _ => None,
        }
    }

    pub fn pick<T>(self, read_only: T, edit: T, full: T) -> T {
        match self {
            Self::ReadOnly => read_only,
            Self::Edit => edit,
            Self::Full => full,
        }
    }
}

/// One unattended turn, in conversation `id` or a new one.
pub struct Turn<'a> {
    pub label: &'a str,
    pub folder: &'a Path,
    pub id: Option<&'a str>,
    pub prompt: &'a str,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub permissions: &'a str,
}

impl Turn<'_> {
    pub fn logged_out(&self, fix: &str) -> Blocker {
        Blocker::new("run-login", format!("{} is not logged in at the destination", self.label), fix)
            .detail("log in there")
    }

    pub fn unknown_model(&self, list: &str) -> Blocker {
        let title =
            format!("{} has no model {} at the destination", self.label, Bytes::from(self.model.unwrap_or_default()));
        Blocker::new("run-model", title, list).detail("this lists its models there; give one to --model")
    }

    pub fn unknown_effort(&self, site: &Site, known: &[&str]) -> Option<Blocker> {
        let effort = self.effort.filter(|effort| !known.contains(effort))?;
        let title = format!("{} has no effort {}", self.label, Bytes::from(effort));
        Some(match known {
            [] => Blocker::new("run-effort", title, site.rerun_with("--effort ''")),
            _ => Blocker::new("run-effort", title, site.rerun_with("--effort high"))
                .detail(format!("it has {}", known.join(", "))),
        })
    }
}

/// `flag value`, or nothing.
pub fn option<'a>(flag: &'a str, value: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    value.into_iter().flat_map(move |value| [flag, value])
}

impl Agents {
    /// The command, for the caller to `exec`, that opens `agent` in `conversation` (which must be installed), or in
    /// a new conversation if there is none or it is another agent's. Drop `self` first, to clear its temporary files.
    pub fn resume(&self, agent: &str, conversation: Option<&Conversation>, prompt: Option<&str>) -> Result<Resumption> {
        let agent = self.startable(agent)?;
        let (folder, id) = self.destination(agent, conversation)?;
        let (sent, unsent) = if id.is_none() || agent.reopens_with_prompt() { (prompt, None) } else { (None, prompt) };
        Ok(Resumption { command: agent.interactive(&self.site, &folder, id, sent)?, unsent: unsent.map(Into::into) })
    }

    /// The agent to start where the user has named none: that of the first of `came` that is installed, else of its
    /// first, else any that is installed.
    pub fn likeliest(&self, came: &[Conversation]) -> String {
        let mut names = came.iter().map(|conversation| conversation.agent.as_str());
        let can_start = |name: &&str| self.named(name).is_some_and(|agent| agent.can_start(&self.site));
        let name = names.clone().find(can_start).or(names.next());
        name.or_else(|| self.all().map(Agent::name).find(can_start)).unwrap_or_default().into()
    }

    /// Starts `program` without the marks by which [`Self::is_caller`] knows an agent's tool call.
    pub fn unmarked(&self, program: &Path, folder: &Path) -> Command {
        self.site.environment.command(program, folder)
    }

    /// Blocked, with every cause, unless the agent is installed and logged in, and takes the options. Asks no model.
    pub fn check_run(&self, options: &RunOptions) -> Result<()> {
        let mut blockers = Blockers::default();
        let agent = blockers.absorb(self.startable(&options.agent))?;
        blockers.absorb(self.level(options))?;
        if let Some(agent) = agent {
            // At home, since the checkout is yet to land.
            let turn = turn(agent, options, self.site.environment.home(), None, "");
            agent.obstacles(&self.site, &turn)?.into_iter().for_each(|blocker| blockers.add(blocker));
            if turn.model.is_some_and(|model| {
                model.starts_with('-') || model.contains(|c: char| c.is_whitespace() || c.is_control())
            }) {
                let title = format!("{} is not a model's name", Bytes::from(turn.model.unwrap_or_default()));
                blockers.add(Blocker::new("run-model", title, self.site.rerun_with("--model ''")));
            }
        }
        blockers.check()
    }

    pub(in crate::agent) fn headless(
        &self,
        options: &RunOptions,
        conversation: Option<&Conversation>,
        prompt: &str,
    ) -> Result<Command> {
        let agent = self.startable(&options.agent)?;
        let (folder, id) = self.destination(agent, conversation)?;
        agent.headless(&self.site, &turn(agent, options, &folder, id, prompt), self.level(options)?)
    }

    /// `None` for a mode that only this agent has.
    fn level(&self, options: &RunOptions) -> Result<Option<Level>> {
        let mode = options.permissions.as_deref().unwrap_or_default().trim();
        if self.named(&options.agent).is_some_and(|agent| agent.other_modes().contains(&mode)) {
            return Ok(None);
        }
        if let Some(level) = Level::of(mode) {
            return Ok(Some(level));
        }
        let title = match mode {
            "" => "--run needs a permission mode, since nobody is there to approve".into(),
            _ => format!("{} is not a permission mode", Bytes::from(mode)),
        };
        let blocker = Blocker::new("run-permissions", title, self.site.rerun_with("--permissions edit"));
        Err(blocker.detail("the modes are read-only, edit and full; handoff.run.permissions sets the default").into())
    }

    fn startable(&self, name: &str) -> Result<&dyn Agent> {
        match self.named(name) {
            Some(agent) if agent.can_start(&self.site) => Ok(agent),
            Some(agent) => {
                Err(Blocker::new("agent-missing", format!("{} is not installed", agent.label()), agent.installer())
                    .into())
            }
            None => {
                let names: Vec<&str> = self.all().map(Agent::name).collect();
                let usable = self.all().find(|agent| agent.can_start(&self.site)).map_or("claude", Agent::name);
                let title = if name.is_empty() {
                    "no agent was chosen".into()
                } else {
                    format!("no agent is called {}", Bytes::from(name))
                };
                let fix = self.site.rerun_with(&format!("--agent {}", shell_word(usable)));
                Err(Blocker::new("agent-unknown", title, fix)
                    .detail(format!("the agents are {}", names.join(", ")))
                    .into())
            }
        }
    }

    fn destination<'a>(
        &self,
        agent: &dyn Agent,
        conversation: Option<&'a Conversation>,
    ) -> Result<(PathBuf, Option<&'a str>)> {
        match conversation.filter(|conversation| conversation.agent == agent.name()) {
            Some(conversation) => Ok((self.launch_folder(conversation)?, Some(&conversation.id))),
            None => Ok((self.site.worktree.clone(), None)),
        }
    }
}

fn turn<'a>(
    agent: &'a dyn Agent,
    options: &'a RunOptions,
    folder: &'a Path,
    id: Option<&'a str>,
    prompt: &'a str,
) -> Turn<'a> {
    let given = |value: &'a Option<String>| value.as_deref().map(str::trim).filter(|value| !value.is_empty());
    let (model, effort, permissions) = (given(&options.model), given(&options.effort), given(&options.permissions));
    Turn { label: agent.label(), folder, id, prompt, model, effort, permissions: permissions.unwrap_or_default() }
}
