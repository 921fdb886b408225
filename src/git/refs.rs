//! Refs are read in this process where gix can, and always written by Git, which keeps their logs.

use anyhow::{Context, Result};
use bstr::ByteSlice;
use gix::refs::Target;
use serde::{Deserialize, Serialize};

use super::{Oid, Repo};
use crate::base::{blocker::Blocker, durable, fail_point};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// `None` when detached.
    pub branch: Option<String>,
    /// `None` when unborn.
    pub commit: Option<Oid>,
}

/// A ref and its new value; `None` deletes it.
pub type RefEdit = (String, Option<Oid>);

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub fn is_valid_ref(name: &str) -> bool {
    name.starts_with("refs/") && gix::validate::reference::name(name.into()).is_ok()
}

pub fn is_valid_branch(branch: &str) -> bool {
    branch != "HEAD" && is_valid_ref(&branch_ref(branch))
}

impl Repo {
    pub fn has_reftable(&self) -> bool {
        self.config.text("extensions.refStorage").is_some_and(|format| format != "files")
    }

    pub fn head(&self) -> Result<Head> {
        let target = if self.has_reftable() {
            Some(self.git().args(["symbolic-ref", "-q", "HEAD"]).output()?.stdout.trim().to_vec())
        } else {
            match self.with_gix(|repo| repo.refs.find_loose("HEAD"))?.target {
                Target::Symbolic(name) => Some(name.as_bstr().to_vec()),
                Target::Object(_) => None,
            }
        };
        let branch = target.as_deref().and_then(|name| name.strip_prefix(b"refs/heads/")).map(|name| {
            let title = format!("the branch name {} is not UTF-8", name.escape_ascii());
            String::from_utf8(name.into())
                .map_err(|_| Blocker::new("unsupported-repository", title, "git branch -m renamed"))
        });
        Ok(Head { branch: branch.transpose()?, commit: self.resolve("HEAD")? })
    }

    /// The value of a ref, given by its full name.
    pub fn resolve(&self, name: &str) -> Result<Option<Oid>> {
        if self.has_reftable() {
            let found = self.git().args(["show-ref", "--verify", "--hash", name]).output()?;
            return found.status.success().then(|| Oid::parse(found.stdout.trim())).transpose();
        }
        self.with_gix(|repo| {
            let mut name = gix::refs::FullName::try_from(name)?;
            for _ in 0..5 {
                match repo.refs.try_find(name.as_ref())?.filter(|found| found.name == name).map(|found| found.target) {
                    Some(Target::Symbolic(next)) => name = next,
                    Some(Target::Object(id)) => return Ok(Some(Oid(id))),
                    None => break,
                }
            }
            Ok(None)
        })
    }

    /// The refs in the folder `prefix`, which ends in a slash.
    pub fn list_refs(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        // gix takes only a prefix that would be a path on Windows too.
        let Some(folder) = <&gix::path::RelativePath>::try_from(prefix).ok().filter(|_| !self.has_reftable()) else {
            return self.for_each_ref([prefix]);
        };
        self.with_gix(|repo| {
            let platform = repo.refs.iter()?;
            let found = platform.prefixed(folder)?.filter_map(Result::ok);
            Ok(found.filter_map(|found| Some((found.name.to_string(), Oid(found.target.try_id()?.into())))).collect())
        })
    }

    /// A ref that stops `name` from being made, as `refs/heads/a` stops `refs/heads/a/b`.
    pub fn ref_in_the_way(&self, name: &str) -> Result<Option<String>> {
        for above in name.match_indices('/').skip(2).map(|(at, _)| &name[..at]) {
            if self.resolve(above)?.is_some() {
                return Ok(Some(above.into()));
            }
        }
        Ok(self.list_refs(&format!("{name}/"))?.into_iter().next().map(|(below, _)| below))
    }

    pub(super) fn for_each_ref<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Vec<(String, Oid)>> {
        let listed = self.git().args(["for-each-ref", "--format=%(objectname) %(refname)"]).args(args).text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(id, name)| Ok((name.into(), Oid::parse(id.as_bytes())?))).collect()
    }

    /// The commit that each revision, such as `HEAD~2` or a short id, names.
    pub fn find_commits(&self, revisions: &[&[u8]]) -> Result<Vec<Option<Oid>>> {
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        let input: Vec<u8> =
            revisions.iter().flat_map(|name| [&name.replace("\n", " "), &b"^{commit}\n"[..]].concat()).collect();
        let found = self.git().args(["cat-file", "--batch-check=%(objectname)"]).input(input).run()?;
        Ok(found.lines().map(|line| Oid::parse(line).ok()).collect())
    }

    /// Makes all the edits, durably. `reason` goes in the reflog.
    pub fn update_refs(&self, edits: &[RefEdit], reason: &str) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        let line = |(name, value): &RefEdit| match value {
            Some(id) => format!("update {name}\0{id}\0\0"),
            None => format!("delete {name}\0\0"),
        };
        fail_point::reach("before refs move")?;
        let input: String = edits.iter().map(line).collect();
        let set = edits.iter().filter(|(_, value)| value.is_some());
        let folders = set.flat_map(|(name, _)| name.match_indices('/').map(|(at, _)| &name[..at]));
        let is_there = |folder: &&str| self.ref_path(folder).is_dir();
        let unmade: Vec<&str> = folders.filter(|folder| !is_there(folder)).collect();
        self.git().args(["update-ref", "--no-deref", "-m", reason, "-z", "--stdin"]).input(input).run()?;
        // Only here is it known which folders Git has just made, and their names have to last too.
        durable::flush_all(&self.ref_folders(unmade.into_iter().filter(is_there)))?;
        fail_point::reach("after refs move")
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
    pub fn ref_folders<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<std::path::PathBuf> {
        let holders = |name| [durable::folder_of(&self.ref_path(name)).into(), self.ref_home(name).join("reftable")];
        let all: std::collections::BTreeSet<std::path::PathBuf> = names.into_iter().flat_map(holders).collect();
        all.into_iter().filter(|folder| folder.is_dir()).collect()
    }

    /// Each worktree has its own HEAD, and its own refs for a bisect or a rebase.
    fn ref_home(&self, name: &str) -> &std::path::Path {
        let is_shared = name.starts_with("refs/") && !matches!(name.split('/').nth(1), Some("bisect" | "rewritten"));
        if is_shared { &self.common_dir } else { &self.git_dir }
    }

    fn ref_path(&self, name: &str) -> std::path::PathBuf {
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

    fn ref_lock(&self, name: &str) -> std::path::PathBuf {
        self.ref_path(name).with_added_extension("lock")
    }

    pub fn check_ref_unlocked(&self, name: &str) -> Result<()> {
        let lock = self.ref_lock(name);
        if lock.exists() { Err(super::lock::held(&lock).into()) } else { Ok(()) }
    }

    /// For refs that only we write, under our own lock: a lock on one of them was left by a crash.
    pub fn clear_ref_locks_under(&self, prefix: &str) -> Result<()> {
        let files = walkdir::WalkDir::new(self.common_dir.join(prefix)).into_iter().filter_map(Result::ok);
        files
            .filter(|file| {
                file.path().extension().is_some_and(|ending| ending == "lock")
                    || file.file_name().to_string_lossy().starts_with(durable::TEMPORARY)
            })
            .try_for_each(|lock| durable::remove(lock.path()))
    }

    /// Removes the lock that a Git of ours left on a ref when it was killed while setting it to `value`.
    pub fn clear_ref_lock(&self, name: &str, value: Option<Oid>) -> Result<()> {
        let lock = self.ref_lock(name);
        let Some(held) = durable::read_if_present(&lock)? else { return Ok(()) };
        let is_ours = held.is_empty() || Oid::parse(held.trim()).ok() == value || held.starts_with(b"ref: ");
        let is_old = lock.metadata()?.modified()?.elapsed().is_ok_and(|age| age.as_millis() > 500);
        if is_ours && !is_old {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        if is_ours && durable::read_if_present(&lock)? == Some(held) { durable::remove(&lock) } else { Ok(()) }
    }

    /// The stashes, newest first, each with its message.
    pub fn stashes(&self) -> Result<Vec<(Oid, String)>> {
        if self.resolve("refs/stash")?.is_none() {
            return Ok(Vec::new());
        }
        let listed =
            self.git().args(["log", "-g", "--no-show-signature", "--format=%H %gs", "refs/stash", "--"]).text()?;
        let pairs = listed.lines().map(|line| line.split_once(' ').context("cannot read the list of stashes"));
        pairs.map(|pair| pair.and_then(|(id, message)| Ok((Oid::parse(id.as_bytes())?, message.into())))).collect()
    }

    pub fn store_stash(&self, id: Oid, message: &str) -> Result<()> {
        self.git().args(["update-ref", "--create-reflog", "-m", message, "refs/stash", &id.to_string()]).run().map(drop)
    }

    /// Drops the stash at this place in [`Repo::stashes`].
    pub fn drop_stash(&self, place: usize) -> Result<()> {
        self.git().args(["stash", "drop", "-q", &format!("stash@{{{place}}}")]).run().map(drop)
    }
}
