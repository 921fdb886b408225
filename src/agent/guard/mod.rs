//! Guards: each agent's own hook, which runs `git-handoff guard <agent>` before a prompt and before a tool call.

pub mod call;
pub mod hook_settings;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Agents, adapters::Agent, site::is_executable};
use crate::base::{durable, text::shell_word};

const SCRIPT_MARK: &str = "// Written by `git handoff setup`, and removed by `git handoff setup --remove`.\n";
const PROGRAM_LINE: &str = "const program = ";

/// How an agent takes hooks.
pub enum Hook {
    /// Commands in its JSON settings, for the events of a prompt and of a tool call.
    Settings { path: PathBuf, events: [&'static str; 2] },
    /// A JavaScript file of our own, in which `body` can call `refusal(cwd)`.
    Script { path: PathBuf, body: &'static str },
}

impl Hook {
    /// Whether it has the guard of `agent`, and the program that it names is still there.
    fn runs_a_guard(&self, agent: &str) -> Result<bool> {
        let is_usable = |program: Option<String>| program.is_some_and(|program| is_executable(program.as_ref()));
        match self {
            Self::Settings { path, events } => {
                let settings = hook_settings::read(path)?;
                let words = |event| shlex::split(hook_settings::guard_command(&settings, event, agent)?);
                Ok(events.iter().all(|event| is_usable(words(event).and_then(|words| words.into_iter().next()))))
            }
            Self::Script { path, .. } => {
                let script = durable::read_if_present(path)?.unwrap_or_default();
                let script = String::from_utf8_lossy(&script);
                let quoted = script.lines().find_map(|line| line.strip_prefix(PROGRAM_LINE)?.strip_suffix(';'));
                Ok(is_usable(quoted.and_then(|quoted| serde_json::from_str(quoted).ok())))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardState {
    /// Also when the program that it names is gone.
    Missing,
    /// The agent skips it until the user trusts it (in Codex, with `/hooks`).
    Untrusted,
    Installed,
}

/// An agent of this machine that can take a guard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub agent: String,
    /// The file that holds the guard, or would.
    pub path: PathBuf,
}

impl Agents {
    pub fn guards(&self) -> Vec<Guard> {
        let guard = |agent: &dyn Agent| {
            let (Hook::Settings { path, .. } | Hook::Script { path, .. }) = agent.hook(&self.site)?;
            (path.exists() || agent.is_present(&self.site)).then(|| Guard { agent: agent.name().into(), path })
        };
        self.all().filter_map(guard).collect()
    }

    /// `None` for an agent that takes no guard. Starts Codex, if its guard is there, to ask whether it is trusted.
    pub fn guard_state(&self, agent: &str) -> Result<Option<GuardState>> {
        let agent = self.known(agent)?;
        let Some(hook) = agent.hook(&self.site) else { return Ok(None) };
        Ok(Some(match hook.runs_a_guard(agent.name())? {
            false => GuardState::Missing,
            true if agent.trusts_guard(&self.site) => GuardState::Installed,
            true => GuardState::Untrusted,
        }))
    }

    /// `program` is the absolute path of `git-handoff`. Returns whether anything changed.
    pub fn install_guard(&self, agent: &str, program: &Path) -> Result<bool> {
        let program = program.to_str().filter(|path| path.starts_with('/') && path.contains("git-handoff"));
        self.set_guard(agent, Some(program.context("a guard needs the absolute path of git-handoff, in UTF-8")?))
    }

    /// Returns whether there was one.
    pub fn remove_guard(&self, agent: &str) -> Result<bool> {
        self.set_guard(agent, None)
    }

    fn set_guard(&self, agent: &str, program: Option<&str>) -> Result<bool> {
        match self.known(agent)?.hook(&self.site) {
            None => Ok(false),
            Some(Hook::Settings { path, events }) => {
                let command = program.map(|program| format!("{} guard {agent}", shell_word(program)));
                hook_settings::set(&path, events, agent, command.as_deref())
            }
            Some(Hook::Script { path, body }) => {
                let old = durable::read_if_present(&path)?;
                let is_ours = old.as_ref().is_none_or(|old| old.starts_with(SCRIPT_MARK.as_bytes()));
                ensure!(is_ours || program.is_none(), "{} is in the way, and is not ours", path.display());
                match program.map(|program| script(program, agent, body).into_bytes()) {
                    new if new == old || !is_ours => Ok(false),
                    Some(new) => durable::write(&path, &new, 0o644).map(|()| true),
                    None => durable::remove(&path).map(|()| true),
                }
            }
        }
    }
}

fn script(program: &str, agent: &str, body: &str) -> String {
    let program = Value::from(program);
    format!(
        r#"{SCRIPT_MARK}import {{ spawnSync }} from "node:child_process";

{PROGRAM_LINE}{program};

function refusal(cwd) {{
  const guard = spawnSync(program, ["guard", "{agent}"], {{ input: JSON.stringify({{ cwd }}), encoding: "utf8" }});
  return guard.status === 2 ? guard.stderr.trim() : "";
}}

{body}"#
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::agent::fixture::Machine;

    #[test]
    fn a_guard_comes_and_goes_and_leaves_the_settings_as_they_were() {
        let laptop = Machine::new();
        let (old, program) = (laptop.program("old/git-handoff", ""), laptop.program("it's here/git-handoff", ""));
        let own = "\u{feff}{\r\n  // mine\r\n  \"z\": 1.50,\r\n  \"hooks\": {\r\n    \"PreToolUse\": [\r\n      \
            { \"hooks\": [{ \"command\": \"lint\" }] }\r\n    ]\r\n  }\r\n}\r\n";
        let dotfile = laptop.write("dotfiles/claude.json", own);
        fs::create_dir(laptop.home.join(".claude")).unwrap();
        std::os::unix::fs::symlink(&dotfile, laptop.home.join(".claude/settings.json")).unwrap();
        let agents = laptop.agents();
        for agent in ["claude", "gemini", "opencode", "pi"] {
            assert_eq!(agents.guard_state(agent).unwrap(), Some(GuardState::Missing));
            assert!(agents.install_guard(agent, &old).unwrap());
            assert!(agents.install_guard(agent, &program).unwrap());
            assert!(!agents.install_guard(agent, &program).unwrap());
            assert_eq!(agents.guard_state(agent).unwrap(), Some(GuardState::Installed));
        }
        assert_eq!(fs::read_to_string(&dotfile).unwrap().matches("guard claude").count(), 2);
        for agent in ["claude", "gemini", "opencode", "pi"] {
            assert!(agents.remove_guard(agent).unwrap());
            assert!(!agents.remove_guard(agent).unwrap());
        }
        assert_eq!(fs::read_to_string(&dotfile).unwrap(), own);
    }

    #[test]
    fn settings_that_cannot_be_read_are_left_alone() {
        let laptop = Machine::new();
        for broken in ["{ \"model\": ", "{ \"hooks\": [] }"] {
            let path = laptop.write(".claude/settings.json", broken);
            assert!(laptop.agents().install_guard("claude", "/bin/git-handoff".as_ref()).is_err());
            assert_eq!(fs::read_to_string(path).unwrap(), broken);
        }
    }
}
