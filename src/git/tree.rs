//! Looking into trees, and which paths are safe to write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use gix::{objs::Kind, validate::path::component};

use super::{Item, Mode, Oid, Repo};
use crate::base::bytes::Bytes;

const LONGEST_PATH: usize = 4096;
/// A few small trees can name each other so as to describe billions of files.
const MOST_PATHS: usize = 5_000_000;

/// Fails for a path that could leave the worktree or enter a `.git` folder on any file system.
pub fn check_path(path: &Bytes, mode: Mode) -> Result<()> {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let last_mode = (mode == Mode::Symlink).then_some(component::Mode::Symlink);
    let is_safe = |(from_end, name): (usize, &[u8])| {
        !matches!(name, b"." | b"..") && component(name.into(), last_mode.filter(|_| from_end == 0), options).is_ok()
    };
    let safe = path.len() <= LONGEST_PATH && !path.contains(&0) && path.rsplit_str("/").enumerate().all(is_safe);
    ensure!(safe, "the path {path} is not safe to write");
    Ok(())
}

/// A tree that Git would never make.
#[derive(Debug)]
pub struct UnsoundTree(String);

impl std::fmt::Display for UnsoundTree {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Node {
    Item(Item),
    Tree(Oid),
}

pub(super) type Listing = Rc<BTreeMap<Bytes, Node>>;

/// Reads each tree once. A missing tree, as of an unborn branch, is `None` and is empty.
pub struct Trees<'r> {
    repo: &'r Repo,
    listings: HashMap<Oid, Listing>,
}

impl<'r> Trees<'r> {
    pub fn new(repo: &'r Repo) -> Self {
        Self { repo, listings: HashMap::new() }
    }

    pub fn of_commit(&self, commit: Option<Oid>) -> Result<Option<Oid>> {
        commit.map(|commit| Ok(self.repo.read_commit(commit)?.0)).transpose()
    }

    pub(super) fn list(&mut self, tree: Option<Oid>) -> Result<Listing> {
        let Some(tree) = tree else { return Ok(Listing::default()) };
        if let Some(listing) = self.listings.get(&tree) {
            return Ok(listing.clone());
        }
        let bytes = self.repo.read(tree, Kind::Tree)?;
        let mut listing = BTreeMap::new();
        for entry in gix::objs::TreeRefIter::from_bytes(&bytes, tree.0.kind()) {
            let entry = entry?;
            let id = Oid(entry.oid.into());
            let node =
                Mode::from_bits(entry.mode.value().into()).map_or(Node::Tree(id), |mode| Node::Item(Item { mode, id }));
            let is_sound = !entry.filename.contains(&b'/') && listing.insert(entry.filename.into(), node).is_none();
            ensure!(
                is_sound && !entry.filename.is_empty(),
                UnsoundTree(format!("the tree {tree} has a malformed or repeated name"))
            );
        }
        // Paths are looked up in order, so a tree that was read long ago is not needed again.
        if self.listings.len() > 1024 {
            self.listings.clear();
        }
        Ok(self.listings.entry(tree).or_insert(Rc::new(listing)).clone())
    }

    pub fn get(&mut self, root: Option<Oid>, path: &[u8]) -> Result<Option<Item>> {
        let mut node = root.map(Node::Tree);
        for name in path.split_str("/") {
            let Some(Node::Tree(tree)) = node else { return Ok(None) };
            node = self.list(Some(tree))?.get(name).copied();
        }
        Ok(split(node).0)
    }

    /// The paths that differ between two trees, each with its version in `new`.
    pub fn changes(&mut self, old: Option<Oid>, new: Option<Oid>) -> Result<Vec<(Bytes, Option<Item>)>> {
        let (mut changes, mut pending, mut seen) = (Vec::new(), vec![(Bytes::default(), old, new)], 0);
        while let Some((folder, old, new)) = pending.pop() {
            let (old, new) = (self.list(old)?, self.list(new)?);
            let differs = |name: &&Bytes| old.get(*name) != new.get(*name);
            for name in old.keys().chain(new.keys()).filter(differs).collect::<BTreeSet<_>>() {
                let path = folder.join(name);
                seen += 1;
                ensure!(
                    path.len() <= LONGEST_PATH && seen <= MOST_PATHS,
                    UnsoundTree(format!("a tree is too deep or too large at {path}"))
                );
                let ((old_item, old_tree), (new_item, new_tree)) =
                    (split(old.get(name).copied()), split(new.get(name).copied()));
                if old_tree != new_tree {
                    pending.push((path.clone(), old_tree, new_tree));
                }
                if old_item != new_item {
                    changes.push((path, new_item));
                }
            }
        }
        Ok(changes)
    }
}

fn split(node: Option<Node>) -> (Option<Item>, Option<Oid>) {
    match node {
        Some(Node::Item(item)) => (Some(item), None),
        Some(Node::Tree(tree)) => (None, Some(tree)),
        None => (None, None),
    }
}
