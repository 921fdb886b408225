//! Narrows a worktree down to the tracked paths that may differ from HEAD, without reading a file or starting Git.

use std::{collections::BTreeSet, os::fd::OwnedFd};

use anyhow::Result;
use bstr::ByteSlice;
use gix::index::{
    Entry,
    entry::{self, Flags, Stage},
    extension::Tree as CachedTree,
};
use rustix::fs::{AtFlags, Mode, OFlags};

use super::{Index, item};
use crate::{
    base::{bytes::Bytes, durable},
    git::{
        Oid, Repo,
        tree::{Node, Trees},
    },
};

/// Fewer entries than this are not worth a thread.
const SHARE: usize = 4000;

impl Index {
    /// Every path that is staged against the tree `head`.
    pub fn staged_paths(&self, repo: &Repo, head: Option<Oid>) -> Result<BTreeSet<Bytes>> {
        let (mut found, entries) = (BTreeSet::new(), self.state.entries());
        self.staged(&mut Trees::new(repo), head, entries, &Bytes::default(), self.state.tree(), &mut found)?;
        Ok(found)
    }

    /// Every path in the folder `root` whose stat data do not vouch for it.
    pub fn touched_paths(&self, root: &OwnedFd) -> Vec<Bytes> {
        let entries = self.state.entries();
        let threads =
            if entries.len() > SHARE { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        let mut shares = entries.chunks(entries.len().div_ceil(threads).max(SHARE));
        std::thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| scope.spawn(|| self.touched(root, share))).collect();
            self.touched(root, own).into_iter().chain(others.into_iter().flat_map(durable::joined)).collect()
        })
    }

    fn touched(&self, root: &OwnedFd, entries: &[Entry]) -> Vec<Bytes> {
        let is_overlooked = |entry: &Entry| {
            entry.flags.intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE) || entry.mode == entry::Mode::COMMIT
        };
        let (mut touched, mut open): (_, (Option<&[u8]>, Option<OwnedFd>)) = (Vec::new(), (None, None));
        for entry in entries.iter().filter(|entry| !is_overlooked(entry)) {
            let path = entry.path(&self.state);
            let (folder, name) = path.rsplit_once_str("/").unwrap_or((b".", path));
            // Looking up one name in an open folder is much cheaper than walking a whole path.
            if open.0 != Some(folder) {
                open = (
                    Some(folder),
                    rustix::fs::openat(
                        root,
                        folder,
                        OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                        Mode::empty(),
                    )
                    .ok(),
                );
            }
            let found =
                open.1.as_ref().and_then(|folder| rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok());
            if !found.is_some_and(|found| self.matches(entry, &stat(&found))) {
                touched.push(path.into());
            }
        }
        touched
    }

    /// Compares `entries`, which are all that lie under `folder`, with `tree`. Git's cached ids spare most of that.
    fn staged(
        &self,
        trees: &mut Trees<'_>,
        tree: Option<Oid>,
        mut entries: &[Entry],
        folder: &Bytes,
        cached: Option<&CachedTree>,
        found: &mut BTreeSet<Bytes>,
    ) -> Result<()> {
        if cached.is_some_and(|cached| cached.num_entries.is_some() && Some(Oid(cached.id)) == tree) {
            return Ok(());
        }
        let mut unmatched = (*trees.list(tree)?).clone();
        let start = folder.len() + usize::from(!folder.is_empty());
        while let Some(first) = entries.first() {
            let path = first.path(&self.state);
            let Some((name, rest)) = path[start..].split_once_str("/") else {
                let is_plain = first.stage() == Stage::Unconflicted && !first.flags.contains(Flags::INTENT_TO_ADD);
                if is_plain && unmatched.get(path[start..].as_bytes()).copied() == item(first).map(Node::Item) {
                    unmatched.remove(path[start..].as_bytes());
                } else {
                    found.insert(path.into());
                }
                entries = &entries[1..];
                continue;
            };
            let (inside, prefix) = (folder.join(name), &path[..=start + name.len()]);
            let (under, after) =
                entries.split_at(entries.partition_point(|entry| entry.path(&self.state).starts_with(prefix)));
            let subtree = if let Some(Node::Tree(id)) = unmatched.get(name) { Some(*id) } else { None };
            subtree.inspect(|_| _ = unmatched.remove(name));
            if rest.is_empty() {
                // In a sparse index, one entry stands for a whole folder.
                found.extend(
                    trees.changes(subtree, Some(Oid(first.id)))?.into_iter().map(|(path, _)| inside.join(path)),
                );
            } else {
                let cached =
                    cached.and_then(|cached| cached.children.iter().find(|child| child.name.as_slice() == name));
                self.staged(trees, subtree, under, &inside, cached, found)?;
            }
            entries = after;
        }
        for (name, node) in unmatched {
            match node {
                Node::Item(_) => _ = found.insert(folder.join(name)),
                Node::Tree(id) => found
                    .extend(trees.changes(Some(id), None)?.into_iter().map(|(path, _)| folder.join(&name).join(path))),
            }
        }
        Ok(())
    }
}

/// The index keeps the low 32 bits of each field, whose own widths vary with the system.
#[allow(clippy::unnecessary_cast)]
fn stat(found: &rustix::fs::Stat) -> entry::Stat {
    entry::Stat {
        mtime: entry::stat::Time { secs: found.st_mtime as u32, nsecs: found.st_mtime_nsec as u32 },
        ctime: entry::stat::Time { secs: found.st_ctime as u32, nsecs: found.st_ctime_nsec as u32 },
        dev: found.st_dev as u32,
        ino: found.st_ino as u32,
        uid: found.st_uid,
        gid: found.st_gid,
        size: found.st_size as u32,
    }
}
