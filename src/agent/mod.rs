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
//! A [`Conversation`] or [`Skills`] goes in the capsule, and its [`File`]s travel byte for byte. Every function that
//! takes them treats them as untrusted. Refusals are [`Stop`](crate::base::blocker::Stop)s.

mod adapter;
mod brief;
mod claude;
mod codex;
mod conversation;
mod custom;
mod extras;
#[cfg(test)]
mod fixture;
mod gemini;
mod guard;
mod hook_settings;
mod launch;
mod opencode;
mod pi;
mod placement;
mod process;
mod receive;
mod records;
mod redact;
mod relation;
mod run;
mod saved;
mod send;
mod site;
mod skills;
mod summary;
mod supervisor;

use std::{collections::HashMap, path::PathBuf, sync::Mutex, time::SystemTime};

use adapter::Agent;
pub use brief::{BRIEF_LIMIT, Origin, opening};
pub use conversation::{Activity, Conversation, File, Found, Standing};
pub use custom::Custom;
pub use guard::{Guard, GuardState, HookCall, Refusal};
pub use launch::{Resumption, RunOptions};
pub use redact::redact;
pub use run::{Run, RunState};
pub use send::{Export, TRANSCRIPT_LIMIT};
pub use site::{Environment, Site};
pub use skills::{Skills, SkillsExport};
pub use supervisor::supervise;

const BUILT_IN: [&dyn Agent; 5] = [&claude::Claude, &codex::Codex, &opencode::OpenCode, &gemini::Gemini, &pi::Pi];

/// "Claude" for `claude`, where no configuration is at hand.
pub fn label(agent: &str) -> String {
    let known = BUILT_IN.into_iter().find(|known| known.name() == agent);
    known.map_or_else(|| crate::base::text::printable(agent), |agent| agent.label().into())
}

/// The agents as seen from one worktree. Exported files may be temporary, and last as long as this does.
pub struct Agents {
    site: Site,
    custom: Vec<Custom>,
    /// By each transcript's path, length and time.
    summaries: Mutex<HashMap<(PathBuf, u64, SystemTime), summary::Summary>>,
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

    fn known(&self, name: &str) -> anyhow::Result<&dyn Agent> {
        self.named(name).ok_or_else(|| anyhow::anyhow!("no agent is called {name:?}"))
    }
}
