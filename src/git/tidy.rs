//! Keeps a command that runs every few minutes from piling up packs.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use gix::odb::pack::index;

use super::{Oid, Repo, tree::Trees};
use crate::base::durable;

/// A pack that has grown to this size is not written again.
const LARGEST_MERGED: u64 = 8 << 20;

struct Pack {
    index: PathBuf,
    objects: BTreeSet<Oid>,
}

impl Pack {
    fn remove(&self) -> Result<()> {
        // Git finds a pack by its index, so that goes first.
        ["idx", "pack", "rev"].into_iter().try_for_each(|ending| durable::remove(&self.index.with_extension(ending)))
    }
}

impl Repo {
    /// The pack that holds `commit`, unless it is large or Git has marked it or built anything on it.
    fn plain_pack_of(&self, commit: Oid, largest: u64) -> Result<Option<Pack>> {
        const MOST_OBJECTS: u32 = 50_000;
        let objects = self.common_dir.join("objects");
        let summaries = ["pack/multi-pack-index", "pack/multi-pack-index.d", "info/commit-graph", "info/commit-graphs"];
        let summarised = summaries.iter().filter_map(|name| objects.join(name).metadata().ok()?.modified().ok()).max();
        for path in durable::list(&objects.join("pack"))? {
            let is_marked =
                || ["keep", "promisor", "bitmap", "mtimes"].iter().any(|mark| path.with_extension(mark).exists());
            if path.extension().is_none_or(|ending| ending != "idx") || is_marked() {
                continue;
            }
            let index = index::File::at(&path, self.hash_kind().gix())?;
            if index.lookup(commit.0).is_some()
                && index.num_objects() <= MOST_OBJECTS
                && path.with_extension("pack").metadata()?.len() <= largest
                && summarised < Some(path.metadata()?.modified()?)
            {
                return Ok(Some(Pack { objects: index.iter().map(|entry| Oid(entry.oid)).collect(), index: path }));
            }
        }
        Ok(None)
    }

    /// Deletes a sealed commit that no ref names, if it has a pack to itself. Its blobs are like no others, so nothing
    /// else can have come to depend on them.
    pub fn drop_pack_of(&self, commit: Oid) -> Result<()> {
        let Some(pack) = self.plain_pack_of(commit, u64::MAX)? else { return Ok(()) };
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
        let packs = commits.iter().filter_map(|commit| self.plain_pack_of(*commit, LARGEST_MERGED).transpose());
        let mut packs = packs.collect::<Result<Vec<_>>>()?;
        packs.dedup_by(|one, other| one.index == other.index);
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
