//! Making repositories and worktrees for a handoff to land in.

use std::path::Path;

use anyhow::Result;

use super::{Oid, Repo, object::HashKind, process::Git};
use crate::base::bytes::Bytes;

impl Repo {
    /// An empty checkout at `root`.
    pub fn init(root: &Path, hash: HashKind) -> Result<Self> {
        Git::new().args(["init", "-q", "--object-format", hash.name(), "--"]).arg(root).run()?;
        Self::open(root)
    }

    /// An empty repository at `git_dir`, for a submodule whose files will be at `root`.
    pub fn init_apart(git_dir: &Path, root: &Path, hash: HashKind) -> Result<Self> {
        Git::new().args(["init", "-q", "--bare", "--object-format", hash.name(), "--"]).arg(git_dir).run()?;
        Git::new().env("GIT_DIR", git_dir).args(["config", "core.bare", "false"]).run()?;
        Ok(Self::open(git_dir)?.with_root(root.into()))
    }

    /// A new linked worktree at `root`, detached at `commit`.
    pub fn add_worktree(&self, root: &Path, commit: Oid) -> Result<Self> {
        // Twice forced, so that the record of one that was deleted by hand is no obstacle.
        let git = self.git().args(["worktree", "add", "-q", "--force", "--force", "--detach", "--"]);
        git.arg(root).arg(commit.to_string()).run()?;
        Self::open(root)
    }

    /// Takes back [`Repo::add_worktree`].
    pub fn remove_worktree(&self, root: &Path) -> Result<()> {
        self.git().args(["worktree", "remove", "--force", "--"]).arg(root).run().map(drop)
    }

    /// Gives the submodule at `path` the settings that `git submodule update --init` would. Nothing is fetched.
    pub fn register_submodule(&self, path: &Bytes, needs_origin: bool) -> Result<()> {
        // A gitlink that .gitmodules does not list has no settings to get.
        for step in ["init"].into_iter().chain(needs_origin.then_some("sync")) {
            self.git().env("GIT_LITERAL_PATHSPECS", "1").args(["submodule", "-q", step, "--"]).arg(path).output()?;
        }
        Ok(())
    }
}
