//! Keeps handoffs from piling up packs, each of which slows every Git command a little.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use gix::{objs::Kind, odb::pack::index};

use super::{Oid, Repo, pack::MESSAGE, tree::Trees};
use crate::base::durable;

/// A pack that has grown to this size is not written again.
const LARGEST_MERGED: u64 = 8 << 20;

struct Pack {
    index: PathBuf,
    objects: BTreeSet<Oid>,
}

impl Pack {
    fn of((path, index): (PathBuf, index::File)) -> Self {
        Self { objects: index.iter().map(|entry| Oid(entry.oid)).collect(), index: path }
    }

    fn remove(&self) -> Result<()> {
        // Git finds a pack by its index, so that goes first.
        ["idx", "pack", "rev"].into_iter().try_for_each(|ending| durable::remove(&self.index.with_extension(ending)))
    }
}

impl Repo {
    /// The packs of up to `largest` bytes that Git has neither marked nor built anything on, with their indexes.
    fn plain_packs(&self, largest: u64) -> Result<Vec<(PathBuf, index::File)>> {
        const MOST_OBJECTS: u32 = 50_000;
        if self.config.flag("extensions.preciousObjects") == Some(true) {
            return Ok(Vec::new());
        }
        let (objects, mut packs) = (self.common_dir.join("objects"), Vec::new());
        let summaries = ["pack/multi-pack-index", "pack/multi-pack-index.d", "info/commit-graph", "info/commit-graphs"];
        let summarised = summaries.iter().filter_map(|name| objects.join(name).metadata().ok()?.modified().ok()).max();
        for path in durable::list(&objects.join("pack"))? {
            let is_marked =
                || ["keep", "promisor", "bitmap", "mtimes"].iter().any(|mark| path.with_extension(mark).exists());
            if path.extension().is_none_or(|ending| ending != "idx") || is_marked() {
                continue;
            }
            let is_small = path.with_extension("pack").metadata().is_ok_and(|found| found.len() <= largest);
            if is_small && summarised < Some(path.metadata()?.modified()?) {
                let index = index::File::at(&path, self.hash_kind().gix())?;
                packs.extend((index.num_objects() <= MOST_OBJECTS).then_some((path, index)));
            }
        }
        Ok(packs)
    }

    fn plain_packs_of(&self, commits: &[Oid], largest: u64) -> Result<Vec<Pack>> {
        let mut packs = self.plain_packs(largest)?;
        packs.retain(|(_, index)| commits.iter().any(|commit| index.lookup(commit.0).is_some()));
        Ok(packs.into_iter().map(Pack::of).collect())
    }

    /// Merges the packs that handoffs have written, once there are many. Git's automatic `gc` begins at fifty.
    pub fn merge_handoff_packs(&self) -> Result<()> {
        const MANY: usize = 24;
        if durable::list(&self.common_dir.join("objects/pack"))?.len() < 2 * MANY {
            return Ok(());
        }
        // The user is waiting, so a pack that would take long is left to `gc`.
        let mut packs = self.plain_packs(1 << 20)?;
        packs.retain(|(_, index)| {
            let last = index.iter().max_by_key(|entry| entry.pack_offset).map(|entry| Oid(entry.oid));
            let commit = last.filter(|id| self.has_commit(*id)).and_then(|id| self.read(id, Kind::Commit).ok());
            commit.is_some_and(|commit| commit.ends_with(MESSAGE.as_bytes()))
        });
        if packs.len() < MANY { Ok(()) } else { self.merge(&packs.into_iter().map(Pack::of).collect::<Vec<_>>()) }
    }

    /// Deletes a sealed commit that no ref names, if it has a pack to itself. Its blobs are like no others, so nothing
    /// else can have come to depend on them.
    pub fn drop_pack_of(&self, commit: Oid) -> Result<()> {
        let Some(pack) = self.plain_packs_of(&[commit], u64::MAX)?.pop() else { return Ok(()) };
        let mut own = BTreeSet::from([commit]);
        own.extend(Trees::new(self).of_commit(Some(commit))?);
        let listed = self.git().args(["ls-tree", "--object-only", &commit.to_string()]).text()?;
        own.extend(listed.lines().filter_map(|line| Oid::parse(line.as_bytes()).ok()));
        if pack.objects.is_subset(&own) && self.refs_reaching(commit, &["refs/"])?.is_empty() {
            pack.remove()?;
        }
        Ok(())
    }

    /// Makes one pack, with deltas, of the small packs that hold these commits. No object is dropped.
    pub fn merge_packs_of(&self, commits: &[Oid]) -> Result<()> {
        self.merge(&self.plain_packs_of(commits, LARGEST_MERGED)?)
    }

    fn merge(&self, packs: &[Pack]) -> Result<()> {
        if packs.len() < 2 {
            return Ok(());
        }
        let folder = self.common_dir.join("objects/pack");
        let objects: String = packs.iter().flat_map(|pack| &pack.objects).map(|id| format!("{id}\n")).collect();
        let git = self.git().config("pack.packSizeLimit=0").config("pack.writeReverseIndex=false");
        let git = git.args(["pack-objects", "-q", "--threads=1", "--delta-base-offset"]).arg(folder.join("pack"));
        let merged = folder.join(format!("pack-{}.idx", git.input(objects).text()?));
        durable::flush_all(&[merged.with_extension("pack"), merged.clone(), folder])?;
        packs.iter().filter(|pack| pack.index != merged).try_for_each(Pack::remove)
    }
}
