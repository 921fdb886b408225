//! Reading refs: in this process where gix can, else through Git.

mod locks;
mod stash;
mod write;

use anyhow::Result;
use bstr::ByteSlice;
use gix::refs::Target;
use serde::{Deserialize, Serialize};
pub use write::RefEdit;

use super::{Oid, Repo};
use crate::base::blocker::Blocker;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// `None` when detached.
    pub branch: Option<String>,
    /// `None` when unborn.
    pub commit: Option<Oid>,
}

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

    pub fn is_symbolic(&self, name: &str) -> Result<bool> {
        if self.has_reftable() {
            return Ok(self.git().args(["symbolic-ref", "-q", name]).output()?.status.success());
        }
        let found = self.with_gix(|repo| repo.refs.try_find_loose(name))?;
        Ok(found.is_some_and(|found| matches!(found.target, Target::Symbolic(_))))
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
}
