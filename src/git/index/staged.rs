//! Compares the index with a tree, without starting Git.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::ByteSlice;
use gix::index::{
    Entry,
    entry::{Flags, Stage},
    extension::Tree as CachedTree,
};

use super::{Index, item};
use crate::{
    base::bytes::Bytes,
    git::{
        Oid, Repo,
        tree::{Node, Trees},
    },
};

impl Index {
    /// Every path that is staged against the tree `head`.
    pub fn staged_paths(&self, repo: &Repo, head: Option<Oid>) -> Result<BTreeSet<Bytes>> {
        let (mut found, entries) = (BTreeSet::new(), self.state.entries());
        self.staged(&mut Trees::new(repo), head, entries, &Bytes::default(), self.state.tree(), &mut found)?;
        Ok(found)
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
