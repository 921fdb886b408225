//! What a person reads about commits and changes, in Git's own form.

use std::{collections::BTreeMap, process::Stdio};

use anyhow::Result;

use super::{Item, Oid, Repo, index, process::Git};
use crate::base::{bytes::Bytes, durable};

impl Repo {
    /// "1a2b3c4 Subject" for each commit, in the order given.
    pub fn describe_commits(&self, commits: &[Oid]) -> Result<Vec<String>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = commits.iter().map(|id| format!("{id}\n")).collect();
        let git =
            self.git().args(["rev-list", "--no-walk=unsorted", "--no-commit-header", "--format=%h %s", "--stdin"]);
        Ok(git.input(input).text()?.lines().map(String::from).collect())
    }

    /// The tree of `commit` with these paths replaced or removed.
    pub fn tree_with(&self, commit: Option<Oid>, changes: &BTreeMap<Bytes, Option<Item>>) -> Result<Oid> {
        let scratch = durable::temporary(&self.git_dir, 0o600)?;
        index::encode_to(self, &index::state_of(self, []), &mut std::fs::File::create(&scratch)?)?;
        let git = || -> Git {
            let git = self.git().config("core.sparseCheckout=false").config("core.splitIndex=false");
            git.config("core.fsmonitor=false").env("GIT_INDEX_FILE", scratch.path())
        };
        if let Some(commit) = commit {
            git().args(["read-tree", &commit.to_string()]).run()?;
        }
        let line = |(path, item): (&Bytes, &Option<Item>)| {
            let (mode, id) = item.map_or((0, self.hash_kind().gix().null()), |item| (item.mode.bits(), item.id.0));
            [format!("{mode:o} {id}\t").as_bytes(), path, b"\0"].concat()
        };
        let input: Vec<u8> = changes.iter().flat_map(line).collect();
        git().args(["update-index", "--replace", "-z", "--index-info"]).input(input).run()?;
        Oid::parse(git().args(["write-tree", "--missing-ok"]).text()?.as_bytes())
    }

    /// Writes the patch between two trees to `out`.
    pub fn write_patch(&self, from: Oid, to: Oid, coloured: bool, out: &mut dyn std::io::Write) -> Result<()> {
        let colour = if coloured { "--color=always" } else { "--no-color" };
        let mut git = self.git().args(["diff", "--no-ext-diff", colour, &from.to_string(), &to.to_string(), "--"]);
        git.command.stderr(Stdio::inherit());
        let mut child = git.spawn()?;
        let copied = child.stdout.take().map(|mut patch| std::io::copy(&mut patch, out)).transpose();
        child.wait()?;
        Ok(copied.map(drop)?)
    }

    /// "2 files changed, 5 insertions(+)": the worktree, untracked files included, against `tree`. Empty if equal.
    pub fn diffstat_since(&self, tree: Oid) -> Result<String> {
        let (folder, own) = (tempfile::tempdir()?, self.git_dir.join("index"));
        let index = folder.path().join("index");
        if let Some(found) = durable::if_present(own.metadata())? {
            std::fs::copy(&own, &index)?;
            // Git tells by the index's own time which of its entries to trust.
            std::fs::File::open(&index)?.set_modified(found.modified()?)?;
        }
        let git = || self.git().env("GIT_INDEX_FILE", &index);
        git().args(["add", "--intent-to-add", "."]).run()?;
        Ok(git().args(["diff", "--no-ext-diff", "--shortstat", &tree.to_string(), "--"]).text()?.trim().into())
    }

    /// The user's pager, as a shell command.
    pub fn pager(&self) -> Result<Option<String>> {
        let pager = self.git().args(["var", "GIT_PAGER"]).text()?;
        Ok(Some(pager).filter(|pager| !pager.is_empty() && pager != "cat"))
    }
}
