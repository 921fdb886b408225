//! The options that `push` and `pull` share.

use std::path::Path;

use anyhow::Result;

use super::agents::AgentOptions;
use crate::{flow::Options, git::Repo, landing::plan::Resolution};

#[derive(clap::Args)]
pub struct Transfer {
    /// Say what would happen, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Answer yes to every question
    #[arg(short, long)]
    pub yes: bool,
    /// Every lane that has something to hand over; a blocked one does not stop the rest
    #[arg(long, conflicts_with = "as_branch")]
    pub all: bool,
    /// A copy: no fence, and ownership stays where it is
    #[arg(long)]
    keep: bool,
    /// Also carry the ignored or secret-looking files that match this gitignore pattern
    #[arg(long, value_name = "pattern")]
    include: Vec<String>,
    /// Also carry this branch's stashes
    #[arg(long)]
    stash: bool,
    /// On a conflict, merge line by line
    #[arg(long, conflicts_with = "theirs")]
    merge: bool,
    /// On a conflict, let the incoming side win
    #[arg(long)]
    theirs: bool,
    /// Land in a new worktree
    #[arg(long, hide_short_help = true)]
    worktree: bool,
    /// Land under another branch name
    #[arg(long = "as", value_name = "branch", hide_short_help = true)]
    as_branch: Option<String>,
    /// Create the repository where it is missing
    #[arg(long)]
    pub clone: bool,
    /// Refuse unless the source is clean and published, and the destination is at its commit
    #[arg(long, hide_short_help = true)]
    strict: bool,
    #[command(flatten)]
    agents: AgentOptions,
}

impl Transfer {
    pub fn options(&self, repo: &Repo) -> Result<Options> {
        let here = std::env::current_dir()?;
        let subfolder = here.strip_prefix(&repo.root).unwrap_or("".as_ref());
        let from_top = |pattern: &String| from_top(pattern.trim(), &repo.root, subfolder);
        Ok(Options {
            dry_run: self.dry_run,
            yes: self.yes,
            keep: self.keep,
            strict: self.strict,
            include: self.include.iter().map(from_top).collect(),
            stash: self.stash,
            resolution: match (self.merge, self.theirs) {
                (true, _) => Resolution::Merge,
                (_, true) => Resolution::Theirs,
                _ => Resolution::Refuse,
            },
            worktree: self.worktree,
            as_branch: self.as_branch.clone(),
            clone: self.clone,
            agents: self.agents.wishes(repo)?,
            ..Options::default()
        })
    }
}

/// A path typed in a subfolder starts from there, as any other path that Git is given. Other patterns stay as they are.
fn from_top(pattern: &str, root: &Path, subfolder: &Path) -> String {
    if pattern.starts_with('/') {
        return pattern.strip_prefix(&*root.to_string_lossy()).unwrap_or(pattern).into();
    }
    let is_path = pattern.trim_end_matches('/').contains('/') && !pattern.starts_with(['!', '*']);
    if !is_path {
        return pattern.into();
    }
    let subfolder = subfolder.to_string_lossy();
    let mut parts: Vec<&str> = subfolder.split('/').filter(|part| !part.is_empty()).collect();
    for part in pattern.split('/') {
        match part {
            "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}
