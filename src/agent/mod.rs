//! Coding agents: their conversations, briefs, skills, runs and guards. Nothing here prints or calls Git.
//!
//! All goes through one [`Agents`], made for a worktree from a [`Site`].
//!
//! | to | call |
//! |---|---|
//! | send | [`Agents::find`]; [`Agents::activity`] and [`Agents::busy`]; [`Agents::export`]; [`Agents::brief`] |
//! | receive | [`Agents::check`] before the landing, [`Agents::install`] after it, [`Agents::restore`] to undo |
//! | carry skills | [`Agents::export_skills`], [`Agents::check_skills`], [`Agents::install_skills`] |
//! | carry other files | [`Agents::export_extras`], [`Agents::check_extras`], [`Agents::install_extras`] |
//! | resume | [`Agents::resume`], with [`opening`] for its prompt |
//! | run | [`Agents::check_run`] before the landing, [`Agents::dispatch`] after it; [`supervise`]; [`Run`] |
//! | guard | [`Agents::guards`], [`Agents::install_guard`], [`Agents::remove_guard`]; in the hook, [`HookCall`] |
//!
//! A [`Conversation`] goes in the capsule, and its [`File`]s travel byte for byte. Every function that
//! takes them treats them as untrusted. Refusals are [`Stop`](crate::base::blocker::Stop)s.

mod adapters;
mod brief;
mod conversation;
#[cfg(test)]
mod fixture;
mod guard;
mod listing;
mod process;
mod records;
mod run;
mod site;
mod transfer;

use std::{collections::HashMap, path::PathBuf, sync::Mutex, time::SystemTime};

pub use adapters::custom::Custom;
use adapters::{Agent, BUILT_IN};
use anyhow::{Context, Result};
use brief::summary::Summary;
pub use brief::{Origin, opening};
pub use conversation::{Activity, Contents, Conversation, File, Found, Standing};
pub use guard::{GuardState, call::HookCall};
pub use run::{
    Run, RunState,
    launch::{Resumption, RunOptions},
    supervisor::supervise,
};
pub use site::{Environment, Site};
pub use transfer::send::Export;

use crate::base::text::printable;

/// "Claude" for `claude`, where no configuration is at hand.
pub fn label(agent: &str) -> String {
    let known = BUILT_IN.into_iter().find(|known| known.name() == agent);
    known.map_or_else(|| printable(agent), |agent| agent.label().into())
}

/// The agents as seen from one worktree. Exported files may be temporary, and last as long as this does.
pub struct Agents {
    site: Site,
    custom: Vec<Custom>,
    /// By each transcript's path, length and time.
    summaries: Mutex<HashMap<(PathBuf, u64, SystemTime), Summary>>,
}

impl Agents {
    /// Touches nothing. One of `custom` takes the place of a built-in agent of the same name.
    pub fn new(site: Site, custom: Vec<Custom>) -> Self {
        Self { site, custom, summaries: Mutex::default() }
    }

    /// "Claude" for `claude`: how a summary names the agent.
    pub fn label(&self, agent: &str) -> String {
        self.named(agent).map_or_else(|| label(agent), |agent| agent.label().into())
    }

    fn all(&self) -> impl Iterator<Item = &dyn Agent> {
        let is_kept = |agent: &&dyn Agent| self.custom.iter().all(|custom| custom.name != agent.name());
        BUILT_IN.into_iter().filter(is_kept).chain(self.custom.iter().map(|custom| custom as &dyn Agent))
    }

    fn named(&self, name: &str) -> Option<&dyn Agent> {
        self.all().find(|agent| agent.name() == name)
    }

    fn known(&self, name: &str) -> Result<&dyn Agent> {
        self.named(name).with_context(|| format!("no agent is called {name:?}"))
    }
}
