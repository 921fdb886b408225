use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    agent::Resumption,
    base::text::printable,
    cli::output::{Outcome, say},
    flow::{conversation::resume, session},
    git::Repo,
};

/// Continue the conversation that came with this lane
///
/// Opens its agent in this worktree. Any other agent starts a new conversation from the brief.
#[derive(clap::Args)]
pub struct Resume {
    /// claude, codex, opencode, gemini, pi, or one of handoff.agent.* [default: the one whose conversation came]
    #[arg(long, value_name = "name")]
    agent: Option<String>,
    /// Print the brief, for an agent or a person to start from
    #[arg(long, conflicts_with = "agent")]
    print: bool,
}

impl Resume {
    pub fn run(self) -> Result<Outcome> {
        let repo = Repo::current()?;
        session::check_worktree(&repo)?;
        if self.print {
            let text = resume::text(&repo)?;
            return Ok(Outcome::new(json!({ "brief": text }), vec![text]).always_shown());
        }
        let Resumption { mut command, unsent } = resume::resume(&repo, self.agent.as_deref())?;
        if let Some(prompt) = unsent {
            say(&format!(
                "This agent cannot be reopened with a prompt. Paste this into it:\n\n{}\n\n",
                printable(&prompt)
            ));
        }
        Err(command.exec()).with_context(|| format!("cannot start {}", command.get_program().display()))
    }
}
