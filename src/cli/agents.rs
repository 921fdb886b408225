//! The options of `push` and `pull` that concern coding agents.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    agent::RunOptions,
    base::{bytes::Bytes, user},
    flow::conversation::{Extent, WhenBusy, Wishes, runs},
    git::Repo,
};

// What travels, which `show` takes too.
#[derive(clap::Args)]
pub struct Selection {
    /// This conversation in place of the newest; `brief` for no transcript; `none` for nothing
    #[arg(long, value_name = "id|brief|none", help_heading = HEADING)]
    conversation: Vec<String>,
    /// Also carry a file or folder from outside the repository
    #[arg(long, value_name = "path", hide_short_help = true, help_heading = HEADING)]
    with: Vec<PathBuf>,
    /// Also carry your own skills and agent definitions, less their API keys
    #[arg(long, hide_short_help = true, help_heading = HEADING)]
    with_skills: bool,
}

#[derive(clap::Args)]
pub struct AgentOptions {
    #[command(flatten)]
    selection: Selection,
    /// Wait for the agent's turn to end
    #[arg(long, overrides_with = "stop", help_heading = HEADING)]
    wait: bool,
    /// End the agent's turn at its next tool call
    #[arg(long, overrides_with = "wait", conflicts_with = "keep", help_heading = HEADING)]
    stop: bool,
    /// Start the next turn at the destination, detached, with the note as its prompt
    #[arg(long, help_heading = HEADING)]
    run: bool,
    /// The agent to run [default: handoff.run.agent, else the one whose conversation travels]
    #[arg(long, value_name = "name", requires = "run", hide_short_help = true, help_heading = HEADING)]
    agent: Option<String>,
    /// The model to run [default: handoff.run.model]
    #[arg(long, value_name = "name", requires = "run", hide_short_help = true, help_heading = HEADING)]
    model: Option<String>,
    /// Its reasoning effort [default: handoff.run.effort]
    #[arg(long, value_name = "level", requires = "run", hide_short_help = true, help_heading = HEADING)]
    effort: Option<String>,
    /// What the run may do: read-only, edit or full [default: handoff.run.permissions]
    #[arg(long, value_name = "mode", requires = "run", help_heading = HEADING)]
    permissions: Option<String>,
}

const HEADING: &str = "Coding agents";

impl Selection {
    pub fn wishes(&self) -> Result<Wishes> {
        let words = || self.conversation.iter().map(|word| word.trim());
        // These win over ids, and the last over the others, so that a fix can add one to any command.
        let extent = words().rev().find_map(|word| match word.to_lowercase().as_str() {
            "brief" => Some(Extent::Brief),
            "none" => Some(Extent::Nothing),
            _ => None,
        });
        let ids = (!self.conversation.is_empty()).then(|| Extent::These(words().map(Into::into).collect()));
        // From the home folder, so that in a pull it names the same place on the other machine.
        let portable = |path: &PathBuf| {
            let path = path.strip_prefix("~").map_or_else(|_| std::path::absolute(path), |rest| Ok(rest.into()))?;
            Ok(Bytes::from(user::under_home(&path).unwrap_or(Path::new(&path))))
        };
        Ok(Wishes {
            extent: extent.or(ids).unwrap_or_default(),
            with: self.with.iter().map(portable).collect::<Result<_>>()?,
            skills: self.with_skills,
            ..Wishes::default()
        })
    }
}

impl AgentOptions {
    pub fn wishes(&self, repo: &Repo) -> Result<Wishes> {
        let run = || RunOptions {
            agent: self.agent.clone().unwrap_or_default(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            permissions: self.permissions.clone(),
        };
        Ok(Wishes {
            when_busy: match (self.wait, self.stop) {
                (true, _) => WhenBusy::Wait,
                (_, true) => WhenBusy::Stop,
                _ => WhenBusy::Refuse,
            },
            run: self.run.then(|| runs::with_defaults(run(), &repo.config)),
            ..self.selection.wishes()?
        })
    }
}
