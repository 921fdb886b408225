//! What coding agents add to a handoff: conversations, the brief, files from outside, skills, runs and guards.
//!
//! The sender waits for its agents ([`outbound`]) and packs their files ([`pack`]). The receiver checks them before the
//! landing ([`inbound`]), and after it takes the steps that are still owed ([`sequel`]).

pub(super) mod cargo;
pub mod guard;
pub(super) mod inbound;
pub(super) mod outbound;
pub(super) mod pack;
pub mod resume;
pub mod runs;
pub(super) mod sequel;
pub mod watch;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    agent::{Agents, Custom, Environment, RunOptions, Site},
    base::{blocker::AGAIN, bytes::Bytes, user},
    git::config::Config,
};

/// What the user asked about agents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wishes {
    pub extent: Extent,
    /// Absolute, or from the source's home folder.
    pub with: Vec<Bytes>,
    pub skills: bool,
    pub when_busy: WhenBusy,
    pub run: Option<RunOptions>,
}

/// Which conversations travel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    #[default]
    Newest,
    These(Vec<String>),
    Brief,
    Nothing,
}

/// What to do about an agent that is at work in the lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhenBusy {
    #[default]
    Refuse,
    Wait,
    Stop,
    /// Take its conversation as far as it has got, since the lane stays where it is.
    Ignore,
}

/// The built-in agents and those of `handoff.agent.<name>.*`, as seen from `worktree`.
pub fn agents(config: &Config, worktree: &Path) -> Result<Agents> {
    let custom = |section: String| {
        let command = |key| config.text(&format!("handoff.{section}.{key}")).filter(|text| !text.trim().is_empty());
        let name = section.strip_prefix("agent.").filter(|name| !name.is_empty())?.into();
        Some(Custom { name, export: command("export"), import: command("import"), resume: command("resume") })
    };
    let custom = config.subsections("handoff").into_iter().filter_map(custom).collect();
    Ok(Agents::new(Site::new(Environment::current()?, worktree, AGAIN), custom))
}

/// `git-handoff` itself, also when one of its sibling executables is running. By its name on PATH if it has one,
/// since a package manager's symlink outlives the version that it points to.
pub fn program() -> Result<PathBuf> {
    let running = std::env::current_exe()?;
    let running = running.canonicalize().unwrap_or(running);
    let main = Some(running.with_file_name("git-handoff")).filter(|main| main.is_file()).unwrap_or(running);
    let is_it = |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|real| real == main);
    Ok(user::find_program("git-handoff").filter(is_it).unwrap_or(main))
}
