//! Moving refs, durably and with their logs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use gix::{
    actor::SignatureRef,
    lock::acquire::Fail,
    refs::transaction::{self, PreviousValue},
};

use super::branch_ref;
use crate::{
    base::{clock, durable, fail_point},
    git::{Oid, Repo},
};

/// As long as Git waits for a ref's lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

/// A ref and its new value; `None` deletes it.
pub type RefEdit = (String, Option<Oid>);

impl Repo {
    /// Makes all the edits, durably. `reason` goes in the reflog.
    pub fn update_refs(&self, edits: &[RefEdit], reason: &str) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        fail_point::reach("before refs move")?;
        let set = edits.iter().filter(|(_, value)| value.is_some());
        let folders = set.flat_map(|(name, _)| name.match_indices('/').map(|(at, _)| &name[..at]));
        let is_there = |folder: &&str| self.ref_path(folder).is_dir();
        let unmade: Vec<&str> = folders.filter(|folder| !is_there(folder)).collect();
        if !self.move_without_git(edits, reason)? {
            let line = |(name, value): &RefEdit| match value {
                Some(id) => format!("update {name}\0{id}\0\0"),
                None => format!("delete {name}\0\0"),
            };
            let input: String = edits.iter().map(line).collect();
            self.git().args(["update-ref", "--no-deref", "-m", reason, "-z", "--stdin"]).input(input).run()?;
        }
        // Only here is it known which folders have just been made, and their names have to last too.
        durable::flush_all(&self.ref_folders(unmade.into_iter().filter(is_there)))?;
        fail_point::reach("after refs move")
    }

    /// Moves branches that exist, which is all that most landings ask. Says `false` if any edit is another kind.
    fn move_without_git(&self, edits: &[RefEdit], reason: &str) -> Result<bool> {
        let is_plain = !self.has_reftable() && self.config.text("core.sharedRepository").is_none();
        let (true, Some(name), Some(email)) = (is_plain, self.committer("name"), self.committer("email")) else {
            return Ok(false);
        };
        // In UTC, since gix would list the whole time zone database to find the local one.
        let time = format!("{} +0000", clock::now());
        let committer = SignatureRef { name: name.as_str().into(), email: email.as_str().into(), time: &time };
        let (checked_out, mut moves) = (self.head()?.branch.as_deref().map(branch_ref), Vec::new());
        for (name, value) in edits {
            let is_branch = name.starts_with("refs/heads/") || name.starts_with("refs/remotes/");
            let (Some(id), true, Some(_)) = (value, is_branch, self.resolve(name)?) else { return Ok(false) };
            // By way of HEAD, the move is in its log too.
            let through_head = checked_out.as_ref() == Some(name);
            let name = if through_head { "HEAD" } else { name };
            let edit = transaction::RefEdit::update(name.try_into()?, id.0, PreviousValue::Any, reason);
            moves.push(transaction::RefEdit { deref: through_head, ..edit });
        }
        self.with_gix(|repo| {
            let patience = Fail::AfterDurationWithBackoff(LOCK_PATIENCE);
            let prepared = repo.refs.transaction().prepare(moves, patience, patience)?;
            let locks = edits.iter().map(|(name, _)| self.ref_lock(name)).filter(|lock| lock.exists());
            durable::flush_all(&locks.collect::<Vec<_>>())?;
            prepared.commit(committer)?;
            Ok(true)
        })
    }

    /// The `name` or `email` for a reflog, if it is given and fits there as it is.
    fn committer(&self, field: &str) -> Option<String> {
        let configured = || ["committer", "user"].iter().find_map(|who| self.config.text(&format!("{who}.{field}")));
        let given = std::env::var(format!("GIT_COMMITTER_{}", field.to_uppercase())).ok().or_else(configured)?;
        (!given.contains(['<', '>', '\n', '\t'])).then_some(given)
    }

    /// Makes durable edits to refs that only we write, and that have no log. Loose ones take no process.
    pub fn set_own_refs(&self, edits: &[RefEdit]) -> Result<()> {
        let mut through_git = Vec::new();
        for (name, value) in edits {
            let file = self.common_dir.join(name);
            match value {
                _ if self.has_reftable() => through_git.push((name.clone(), *value)),
                Some(id) => {
                    // Git passes over a name that begins with a dot, as the temporary one does.
                    durable::write(&file, format!("{id}\n").as_bytes(), 0o666)?;
                }
                None => {
                    durable::remove(&file)?;
                    // Only a folder that is left empty goes.
                    let _ = name.matches('/').nth(3).map(|_| std::fs::remove_dir(durable::folder_of(&file)));
                    through_git.extend(self.resolve(name)?.map(|_| (name.clone(), None)));
                }
            }
        }
        self.update_refs(&through_git, "handoff")?;
        if self.has_reftable() { durable::flush_all(&self.ref_folders([])) } else { Ok(()) }
    }

    /// Git flushes a ref's content but not its name. These folders must be flushed for that.
    pub fn ref_folders<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<PathBuf> {
        let holders = |name| [durable::folder_of(&self.ref_path(name)).into(), self.ref_home(name).join("reftable")];
        let all: BTreeSet<PathBuf> = names.into_iter().flat_map(holders).collect();
        all.into_iter().filter(|folder| folder.is_dir()).collect()
    }

    /// Each worktree has its own HEAD, and its own refs for a bisect or a rebase.
    fn ref_home(&self, name: &str) -> &Path {
        let is_shared = name.starts_with("refs/") && !matches!(name.split('/').nth(1), Some("bisect" | "rewritten"));
        if is_shared { &self.common_dir } else { &self.git_dir }
    }

    pub(super) fn ref_path(&self, name: &str) -> PathBuf {
        self.ref_home(name).join(name)
    }

    /// Moves a branch that no worktree has, only if it is still at `from`.
    pub fn advance_branch(&self, branch: &str, from: Option<Oid>, to: Oid) -> Result<()> {
        let values = [to.to_string(), from.map(String::from).unwrap_or_default()];
        self.git().args(["update-ref", "-m", "handoff: fast-forward", &branch_ref(branch)]).args(values).run().map(drop)
    }

    pub fn attach_head(&self, branch: &str, reason: &str) -> Result<()> {
        self.git().args(["symbolic-ref", "-m", reason, "HEAD", &branch_ref(branch)]).run()?;
        fail_point::reach("after HEAD moves")
    }
}
