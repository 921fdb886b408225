//! Walking commits, and moving them as packs with deltas.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{Read, Seek},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{Mode, Oid, Repo, process::succeeded, tree::Trees};
use crate::base::{bytes::Bytes, durable, fail_point};

/// Commits that are taken as present on the other side, with all their ancestors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Excluded {
    pub commits: Vec<Oid>,
    /// Also whatever a remote-tracking branch reaches.
    pub published: bool,
}

impl Excluded {
    pub const PUBLISHED: Self = Self { commits: Vec::new(), published: true };
}

#[derive(Clone, Debug, Default)]
pub struct Range {
    pub commits: Vec<Oid>,
    /// The excluded commits that the range builds on, or that were asked for themselves.
    pub boundary: Vec<Oid>,
}

/// The commits that one side has for another.
pub struct History {
    tips: Vec<Oid>,
    excluded: Excluded,
    pub range: Range,
    /// A thin pack, unless the range is empty.
    pub pack: Option<File>,
}

impl History {
    /// The same again, to be read from its start, if it is the history that is asked for.
    pub fn again(&self, tips: &[Oid], excluded: &Excluded) -> Option<Self> {
        let mut pack = self.pack.as_ref().map(File::try_clone).transpose().ok()?;
        pack.as_mut().map(File::rewind).transpose().ok()?;
        let is_same = self.tips == tips && self.excluded == *excluded;
        is_same.then(|| Self { tips: tips.into(), excluded: excluded.clone(), range: self.range.clone(), pack })
    }
}

fn revisions<'a>(wanted: impl IntoIterator<Item = &'a Oid>, unwanted: impl IntoIterator<Item = &'a Oid>) -> String {
    wanted.into_iter().map(|id| format!("{id}\n")).chain(unwanted.into_iter().map(|id| format!("^{id}\n"))).collect()
}

fn ids(lines: &[u8]) -> Result<Vec<Oid>> {
    lines.lines().map(Oid::parse).collect()
}

impl Repo {
    /// What `tips` reach and `excluded` does not. Excluded commits that this clone lacks are passed over.
    pub fn range(&self, tips: &[Oid], excluded: &Excluded) -> Result<Range> {
        let mut range = Range::default();
        if tips.iter().any(|tip| !excluded.commits.contains(tip)) {
            let known = excluded.commits.iter().filter(|id| self.has_commit(**id));
            let walk = self.git().args(["rev-list", "--boundary", "--stdin"]).input(revisions(tips, known));
            for line in walk.args(["--not", "--remotes"].into_iter().filter(|_| excluded.published)).run()?.lines() {
                match line.strip_prefix(b"-") {
                    Some(id) => range.boundary.push(Oid::parse(id)?),
                    None => range.commits.push(Oid::parse(line)?),
                }
            }
        }
        let listed: BTreeSet<Oid> = range.commits.iter().chain(&range.boundary).copied().collect();
        range.boundary.extend(tips.iter().filter(|tip| !listed.contains(tip)).collect::<BTreeSet<_>>());
        Ok(range)
    }

    /// Whether `commit` is one of `tips`, or under one.
    pub fn is_reached(&self, commit: Oid, tips: &[Oid]) -> Result<bool> {
        Ok(self.is_near(commit, tips)
            || self.range(&[commit], &Excluded { commits: tips.into(), published: false })?.commits.is_empty())
    }

    /// Whether `commit` is one of `tips` or a few commits straight down from one, which takes no process to find.
    pub fn is_near(&self, commit: Oid, tips: &[Oid]) -> bool {
        let first_parent = |id: &Oid| self.has_commit(*id).then(|| self.read_commit(*id).ok()?.1.first().copied())?;
        let line = |tip: &Oid| std::iter::successors(Some(*tip), first_parent).take(16);
        tips.contains(&commit) || tips.iter().rev().take(4).flat_map(line).any(|id| id == commit)
    }

    /// The first few refs under `prefixes` that reach `commit`.
    pub fn refs_reaching(&self, commit: Oid, prefixes: &[&str]) -> Result<Vec<(String, Oid)>> {
        let containing = format!("--contains={commit}");
        self.for_each_ref(
            ["--count=4", "--sort=-committerdate", &containing].into_iter().chain(prefixes.iter().copied()),
        )
    }

    /// Commits by which another clone can tell what this one has: the recent ones, and the tips.
    pub fn landmarks(&self) -> Result<Vec<Oid>> {
        let list = |how: &[&str]| self.git().args(["rev-list", "--all", "--max-count=1000"]).args(how).run();
        Ok(BTreeSet::from_iter(ids(&[list(&[])?, list(&["--no-walk"])?].concat())?).into_iter().collect())
    }

    pub fn root_commits(&self) -> Result<Vec<Oid>> {
        ids(&self
            .git()
            .args(["rev-list", "--max-parents=0", "--first-parent", "--max-count=4", "HEAD", "--"])
            .output()?
            .stdout)
    }

    /// Packs `range`, which is what `tips` reach and `excluded` does not.
    pub fn history(&self, tips: &[Oid], excluded: &Excluded, range: Range) -> Result<History> {
        let pack = (!range.commits.is_empty()).then(|| self.pack_history(tips, &range.boundary)).transpose()?;
        Ok(History { tips: tips.into(), excluded: excluded.clone(), range, pack })
    }

    fn pack_history(&self, tips: &[Oid], boundary: &[Oid]) -> Result<File> {
        let mut pack = tempfile::tempfile_in(&self.common_dir)?;
        let git = self.git().config("pack.windowMemory=32m").config("pack.deltaCacheSize=16m");
        let mut git = git.args(["pack-objects", "-q", "--revs", "--thin", "--stdout", "--delta-base-offset"]);
        git.command.stdout(pack.try_clone()?);
        git.args(self.is_shallow().then_some("--shallow")).input(revisions(tips, boundary)).run()?;
        pack.rewind()?;
        Ok(pack)
    }

    pub fn add_history(&self, pack: &mut dyn Read) -> Result<()> {
        let git = self.git().config("pack.writeReverseIndex=false").args(["index-pack", "--stdin", "--fix-thin"]);
        succeeded(git.output_feeding(pack)?)?;
        // Git flushes the pack, but not its name.
        durable::flush(&self.common_dir.join("objects/pack"))?;
        fail_point::reach("history is stored")
    }

    /// Fails unless every object that `tips` reach is here, or is promised by a partial clone's remote.
    /// `whole` has commits that a ref reaches.
    pub fn check_connected(&self, tips: &[Oid], whole: &[Oid]) -> Result<()> {
        if self.promisor().is_none() && self.is_shortly_connected(tips, whole).unwrap_or(false) {
            return Ok(());
        }
        ensure!(tips.iter().all(|tip| self.has(*tip)), "an object that it names is missing");
        let walk = self.git().args(["rev-list", "--objects", "--quiet", "--stdin"]);
        let walk = walk.args(self.promisor().map(|_| "--exclude-promisor-objects")).args(["--not", "--all"]);
        walk.input(revisions(tips, [])).run().map(drop)
    }

    /// Proves it for a few commits from their differences alone, where Git would walk the whole tree below them.
    fn is_shortly_connected(&self, tips: &[Oid], whole: &[Oid]) -> Result<bool> {
        let (mut new, mut pending) = (BTreeMap::new(), tips.to_vec());
        while let Some(commit) = pending.pop() {
            if !whole.contains(&commit) && !new.contains_key(&commit) {
                if new.len() > 100 || !self.has_commit(commit) {
                    return Ok(false);
                }
                pending.extend(&new.entry(commit).or_insert(self.read_commit(commit)?).1);
            }
        }
        let mut trees = Trees::new(self);
        for (tree, parents) in new.values() {
            let changed = trees.changes(trees.of_commit(parents.first().copied())?, Some(*tree))?;
            if !changed
                .iter()
                .filter_map(|(_, item)| *item)
                .all(|item| item.mode == Mode::Submodule || self.has_blob(item.id))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The blobs that `tips` reach and `boundary` does not, up to `size` bytes each.
    pub fn small_blobs(&self, tips: &[Oid], boundary: &[Oid], size: u64) -> Result<Vec<Oid>> {
        let filter = format!("--filter=combine:object:type=blob+blob:limit={size}");
        let walk =
            self.git().args(["rev-list", "--objects", "--no-object-names", "--missing=allow-any", &filter, "--stdin"]);
        let listed = ids(&walk.input(revisions(tips, boundary)).run()?)?;
        Ok(listed.into_iter().filter(|id| self.has_blob(*id)).collect())
    }

    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// The commits whose parents this clone lacks on purpose.
    pub fn shallow_commits(&self) -> Result<Vec<Oid>> {
        ids(&durable::read_if_present(&self.common_dir.join("shallow"))?.unwrap_or_default())
    }

    pub fn add_shallow_commits(&self, commits: &[Oid]) -> Result<()> {
        let all: BTreeSet<Oid> = self.shallow_commits()?.into_iter().chain(commits.iter().copied()).collect();
        durable::write(&self.common_dir.join("shallow"), revisions(&all, []).as_bytes(), 0o666)
    }

    /// Whether merging `commit` into `upstream` would change nothing, as after a squash or rebase merge.
    pub fn is_merged_into(&self, commit: Oid, upstream: Oid) -> Result<bool> {
        if self.is_near(upstream, &[commit]) {
            return Ok(self.read_commit(commit)?.0 == self.read_commit(upstream)?.0);
        }
        if self.is_reached(commit, &[upstream])? {
            return Ok(true);
        }
        let merged =
            self.git().args(["merge-tree", "--write-tree", &upstream.to_string(), &commit.to_string()]).output()?;
        Ok(merged.status.success() && Oid::parse(merged.stdout.trim()).ok() == Some(self.read_commit(upstream)?.0))
    }

    /// Whether `path` had the content `blob` at some point between `since` and `tip`.
    pub fn ever_had(&self, path: &Bytes, blob: Oid, since: Option<Oid>, tip: Oid) -> Result<bool> {
        if self.is_near(tip, since.as_slice()) {
            return Ok(false);
        }
        let git = self.git().env("GIT_LITERAL_PATHSPECS", "1").args([
            "log",
            "-1",
            "--format=%H",
            "--no-show-signature",
            "--stdin",
        ]);
        let git = git.args([&format!("--find-object={blob}"), "--"]).arg(path);
        Ok(!git.input(revisions([&tip], &since)).run()?.is_empty())
    }
}
