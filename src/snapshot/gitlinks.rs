//! The submodule commits that a lane's unpublished commits and index point to. They may be on no branch, and the
//! submodule may stand elsewhere by now, or be checked out no more.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::{
    base::bytes::Bytes,
    git::{Mode, Oid, Repo, history::Excluded, tree::Trees},
    sidecar::manifest::Snapshot,
};

/// Beyond these, a repository has no remote, and its old commits are not work in progress.
const MOST_COMMITS: usize = 1000;

pub type Gitlinks = BTreeMap<Bytes, BTreeSet<Oid>>;

pub fn named_by(repo: &Repo, snapshot: &Snapshot, unpublished: &[Oid]) -> Result<Gitlinks> {
    let mut links = Gitlinks::new();
    if !repo.git_dir.join("modules").exists() && !repo.root.join(".gitmodules").exists() {
        return Ok(links);
    }
    let mut add = |path: &Bytes, mode, id| {
        _ = (mode == Mode::Submodule).then(|| links.entry(path.clone()).or_default().insert(id))
    };
    for entry in &snapshot.entries {
        entry.index.items().into_iter().for_each(|(_, item)| add(&entry.path, item.mode, item.id));
    }
    let mut trees = Trees::new(repo);
    for commit in unpublished.iter().take(MOST_COMMITS) {
        let (tree, parents) = repo.read_commit(*commit)?;
        let before = trees.of_commit(parents.first().copied().filter(|parent| repo.has(*parent)))?;
        for (path, item) in trees.changes(before, Some(tree))? {
            item.inspect(|item| add(&path, item.mode, item.id));
        }
    }
    Ok(links)
}

/// Those of `commits` that `submodule` has, and that neither its remotes nor `travelling` reach.
pub fn only_here(submodule: &Repo, commits: &BTreeSet<Oid>, travelling: Vec<Oid>) -> Result<Vec<Oid>> {
    let mut here: Vec<Oid> = commits.iter().copied().filter(|commit| submodule.has_commit(*commit)).collect();
    let unpublished = submodule.range(&here, &Excluded { commits: travelling, published: true })?.commits;
    here.retain(|commit| unpublished.contains(commit));
    Ok(here)
}

/// Whether one of `commits` lies only in a repository under `.git/modules`.
pub fn are_stranded(parent: &Repo, commits: &BTreeSet<Oid>) -> Result<bool> {
    let mut folders = walkdir::WalkDir::new(parent.git_dir.join("modules")).into_iter();
    while let Some(Ok(folder)) = folders.next() {
        if folder.file_type().is_dir() && folder.path().join("HEAD").is_file() {
            folders.skip_current_dir();
            if !only_here(&Repo::open_inner(folder.path())?, commits, Vec::new())?.is_empty() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
