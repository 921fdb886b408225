//! Finds what a lane has to send, from names and sizes alone.

mod files;
mod listing;
mod repository;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
};

use anyhow::Result;
use listing::Listing;
use repository::Scanner;

use super::{gitlinks, lfs, position, selection};
use crate::{
    base::{blocker::Blockers, bytes::Bytes, durable},
    git::{
        Mode, Oid, Repo,
        history::{Excluded, Range},
        index::Index,
        refs::branch_ref,
    },
    sidecar::{
        capsule::{Position, Tally},
        content::Contents,
        manifest::{LeftBehind, Manifest, Snapshot, Submodule},
    },
};

pub struct Wishes<'a> {
    pub include: &'a [String],
    pub stashes: bool,
    /// What this worktree last sent or landed. Whatever came with it travels on.
    pub previous: Option<&'a Manifest>,
    /// This handoff's number, and the lowest with which any clone last sent the lane.
    pub number: u64,
    pub oldest_copy: u64,
}

/// One repository's part, with its files not yet read.
pub struct Part {
    pub snapshot: Snapshot,
    /// `None` for a branch that no worktree has.
    pub index: Option<Index>,
    pub files: Vec<FoundFile>,
    /// Staged blobs that the commit lacks, with their sizes.
    pub staged: BTreeMap<Oid, (u64, Bytes)>,
    /// What the snapshot's commits reach and no remote has, where the scan had to find that.
    pub unpublished: Option<Range>,
}

pub struct FoundFile {
    pub path: Bytes,
    pub found: Metadata,
    pub mode: Mode,
    pub private: bool,
}

#[derive(Default)]
pub struct Scan {
    pub repos: Vec<Repo>,
    pub parts: Vec<Part>,
    pub tally: Tally,
    pub left_behind: Vec<LeftBehind>,
}

/// Scans the worktree `top` and its submodules.
pub fn scan(top: &Repo, wishes: &Wishes<'_>) -> Result<Scan> {
    let (mut scan, mut blockers) = (Scan::default(), Blockers::default());
    let mut patterns = selection::standing_patterns(&top.root)?;
    patterns.extend_from_slice(wishes.include);
    // In order of path, which puts each submodule after the one that holds it.
    let mut pending = BTreeMap::from([(Bytes::default(), (top.reopen()?, None::<(Listing, _, _)>, patterns))]);
    while let Some((folder, (repo, link, patterns))) = pending.pop_first() {
        blockers.absorb(repo.check_supported())?;
        blockers.absorb(repo.check_index_unlocked())?;
        let scanner = Scanner { contents: Contents { top, repo: &repo }, folder: &folder, wishes, scan: &mut scan };
        let Some((mut part, unpublished)) = blockers.absorb(scanner.run(&patterns))? else { continue };
        let (is_published, mut links) =
            (unpublished.is_empty(), gitlinks::named_by(&repo, &part.snapshot, &unpublished)?);
        if let Some((listing, commit, linked)) = link {
            let snapshot = &mut part.snapshot;
            snapshot.linked = gitlinks::only_here(&repo, &linked, snapshot.commits())?;
            let is_idle =
                snapshot.entries.is_empty() && snapshot.operation.name().is_none() && snapshot.stashes.is_empty();
            let pristine =
                is_published && is_idle && snapshot.linked.is_empty() && snapshot.position.commit() == Some(commit);
            let origin = listing.origin(&repo, snapshot, part.unpublished.as_ref())?;
            snapshot.submodule = Some(Submodule { path: folder.clone(), name: listing.name, pristine, origin });
            for above in scan.parts.iter_mut().filter_map(|part| part.snapshot.submodule.as_mut()) {
                above.pristine &= pristine || !folder.folders().any(|folder| folder == &above.path[..]);
            }
        }
        for (path, item) in part.index.iter().flat_map(Index::submodules) {
            if let Some(submodule) = repo.submodule(&path)? {
                let mut inside = selection::standing_patterns(&submodule.root)?;
                inside.extend(selection::patterns_inside(&patterns, &path));
                let link = (Listing::of(&repo, &path)?, item.id, links.remove(&path).unwrap_or_default());
                pending.insert(folder.join(&path), (submodule, Some(link), inside));
            } else if durable::list(&repo.root.join(path.as_path())).is_ok_and(|inside| !inside.is_empty()) {
                let reason = "files in the folder of a submodule that is not checked out".into();
                scan.left_behind.push(LeftBehind { path: folder.join(&path), reason });
            }
        }
        for (path, commits) in links {
            if gitlinks::are_stranded(&repo, &commits)? {
                let reason = "unpublished commits of a submodule that is not checked out there".into();
                scan.left_behind.push(LeftBehind { path: folder.join(&path), reason });
            }
        }
        scan.parts.push(part);
        scan.repos.push(repo);
    }
    blockers.check().map(|()| scan)
}

/// The commits and stashes of a branch, and nothing of any worktree.
pub fn scan_branch(top: &Repo, branch: &str, wishes: &Wishes<'_>) -> Result<Scan> {
    let position = Position { branch: Some(branch.into()), tip: top.resolve(&branch_ref(branch))?, detached: None };
    let mut snapshot =
        Snapshot { upstream: position::upstream(top, Some(branch))?, ..Snapshot::clean(top.hash_kind(), position) };
    let history = top.range(&snapshot.position.commits(), &Excluded::PUBLISHED)?;
    snapshot.lfs = lfs::unpublished(Contents { top, repo: top }, &history, std::iter::empty())?;
    let mut scan = Scan { repos: vec![top.reopen()?], ..Scan::default() };
    scan.tally.commits = history.commits.len();
    let mut scanner =
        Scanner { contents: Contents { top, repo: top }, folder: &Bytes::default(), wishes, scan: &mut scan };
    scanner.read_stashes(&mut snapshot)?;
    for (path, commits) in gitlinks::named_by(top, &snapshot, &history.commits)? {
        if gitlinks::are_stranded(top, &commits)? {
            scanner.leave(&path, "unpublished commits of a submodule; they travel when the branch is checked out");
        }
    }
    scan.parts.push(Part { snapshot, index: None, files: Vec::new(), staged: BTreeMap::new(), unpublished: None });
    Ok(scan)
}

impl Scan {
    /// What each path would add to the handoff.
    pub fn sizes(&self) -> Vec<(u64, Bytes)> {
        let mut sizes = Vec::new();
        for part in &self.parts {
            let folder = part.snapshot.path();
            let files: BTreeSet<(u64, Bytes)> =
                part.files.iter().map(|file| (file.found.len(), folder.join(&file.path))).collect();
            // A staged file that has its size in the worktree is most likely the same bytes.
            sizes.extend(part.staged.values().filter(|staged| !files.contains(staged)).cloned());
            sizes.extend(files);
            sizes.extend(part.snapshot.lfs.iter().map(|object| (object.size, folder.join("(an LFS object)"))));
        }
        sizes
    }

    pub fn path_count(&self) -> usize {
        self.parts.iter().map(|part| part.snapshot.entries.len()).sum()
    }
}
