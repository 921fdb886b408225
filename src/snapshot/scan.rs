//! Finds what a lane has to send, from names and sizes alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
};

use anyhow::Result;

use super::{
    gitlinks, lfs, position,
    selection::{self, looks_secret},
    worktree::{Worktree, raw_id},
};
use crate::{
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        durable,
        text::shell_word,
    },
    git::{
        Mode, Oid, Repo,
        config::Config,
        history::Excluded,
        index::{Index, Staging},
        refs::branch_ref,
        status::{Status, Untracked},
        tree::Trees,
    },
    sidecar::{
        capsule::{Position, Tally},
        content::Contents,
        limits::OPERATION_BYTES,
        manifest::{Entry, FileState, LeftBehind, Manifest, Retired, Snapshot, Stash, Submodule},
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
    let mut pending = BTreeMap::from([(Bytes::default(), (top.reopen()?, None, patterns))]);
    while let Some((folder, (repo, link, patterns))) = pending.pop_first() {
        blockers.absorb(repo.check_supported())?;
        blockers.absorb(repo.check_index_unlocked())?;
        let scanner = Scanner { contents: Contents { top, repo: &repo }, folder: &folder, wishes, scan: &mut scan };
        let Some((mut part, unpublished)) = blockers.absorb(scanner.run(&patterns))? else { continue };
        let (is_published, mut links) =
            (unpublished.is_empty(), gitlinks::named_by(&repo, &part.snapshot, &unpublished)?);
        if let Some((name, commit, linked)) = link {
            let snapshot = &mut part.snapshot;
            snapshot.linked = gitlinks::only_here(&repo, &linked, snapshot.commits())?;
            let is_idle =
                snapshot.entries.is_empty() && snapshot.operation.name().is_none() && snapshot.stashes.is_empty();
            let pristine =
                is_published && is_idle && snapshot.linked.is_empty() && snapshot.position.commit() == Some(commit);
            snapshot.submodule = Some(Submodule { path: folder.clone(), name, pristine });
            for above in scan.parts.iter_mut().filter_map(|part| part.snapshot.submodule.as_mut()) {
                above.pristine &= pristine || !folder.folders().any(|folder| folder == &above.path[..]);
            }
        }
        for (path, item) in part.index.iter().flat_map(Index::submodules) {
            if let Some(submodule) = repo.submodule(&path)? {
                let mut inside = selection::standing_patterns(&submodule.root)?;
                inside.extend(selection::patterns_inside(&patterns, &path));
                let link = (submodule_name(&repo, &path)?, item.id, links.remove(&path).unwrap_or_default());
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
    let history = top.range(&snapshot.position.commits(), &Excluded { commits: Vec::new(), published: true })?;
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
    scan.parts.push(Part { snapshot, index: None, files: Vec::new(), staged: BTreeMap::new() });
    Ok(scan)
}

fn submodule_name(parent: &Repo, path: &Bytes) -> Result<Bytes> {
    let modules = Config::parse(&durable::read_if_present(&parent.root.join(".gitmodules"))?.unwrap_or_default())?;
    let is_here =
        |name: &String| modules.text(&format!("submodule.{name}.path")).is_some_and(|at| at.as_bytes() == &path[..]);
    Ok(modules
        .subsections("submodule")
        .into_iter()
        .find(is_here)
        .map_or_else(|| path.clone(), |name| name.as_str().into()))
}

struct Scanner<'a> {
    contents: Contents<'a>,
    folder: &'a Bytes,
    wishes: &'a Wishes<'a>,
    scan: &'a mut Scan,
}

impl Scanner<'_> {
    fn leave(&mut self, path: &Bytes, reason: impl Into<String>) {
        self.scan.left_behind.push(LeftBehind { path: self.folder.join(path), reason: reason.into() });
    }

    /// Also returns its commits that no remote has.
    fn run(mut self, patterns: &[String]) -> Result<(Part, Vec<Oid>)> {
        let repo = self.contents.repo;
        let (status, rest) = std::thread::scope(|scope| {
            // Taken first, so that its being unchanged later proves that Git's scan saw the index that we read.
            let stamp = repo.index_stamp();
            let status = scope.spawn(|| repo.status(Untracked::List));
            let mut rest = || {
                let snapshot = self.read_standing()?;
                let history = repo.range(&snapshot.commits(), &Excluded { commits: Vec::new(), published: true })?;
                let included = if patterns.is_empty() { Vec::new() } else { repo.untracked_matching(patterns)? };
                anyhow::Ok((snapshot, history, included, repo.read_index()?.as_of(stamp)))
            };
            let rest = rest();
            (durable::joined(status), rest)
        });
        let (status, (snapshot, history, included, index)) = (status?, rest?);
        let mut part = Part { snapshot, index: None, files: Vec::new(), staged: BTreeMap::new() };
        let mut entries = self.tracked(&status, &index, &mut part)?;
        self.untracked(&status, &index, &included.into_iter().collect(), &mut entries, &mut part)?;
        self.name_hidden_edits(&index)?;
        part.index = Some(index);
        part.snapshot.entries = entries.into_values().collect();
        part.snapshot.retired = self.retired(&part);
        part.snapshot.lfs = lfs::unpublished(self.contents, &history, part.staged.keys().copied())?;

        let snapshot = &part.snapshot;
        let others = snapshot.commits().len() > snapshot.position.commits().len() + 1 || !snapshot.stashes.is_empty();
        let own = match others || snapshot.operation.name().is_some() {
            true => repo.range(&snapshot.position.commits(), &Excluded { commits: Vec::new(), published: true })?,
            false => history,
        };
        self.scan.tally.commits += own.commits.len();
        Ok((part, own.commits))
    }

    /// All but the files.
    fn read_standing(&mut self) -> Result<Snapshot> {
        let repo = self.contents.repo;
        let mut snapshot = Snapshot::clean(repo.hash_kind(), position::position(repo)?);
        snapshot.line_ends = repo.line_ends();
        snapshot.upstream = position::upstream(repo, snapshot.position.branch.as_deref())?;
        let read = position::portable_operation(repo).and_then(|(operation, unknown)| {
            operation.check(&snapshot.position)?;
            let size: usize = operation.files.values().map(|text| text.len()).sum();
            anyhow::ensure!(size as u64 <= OPERATION_BYTES, "its files are larger than 16 MiB");
            Ok((operation, unknown))
        });
        let (operation, unknown) = read.map_err(|why| {
            let name = position::raw_operation(repo).ok().and_then(|raw| raw.name()).unwrap_or("merge");
            let git = if self.folder.is_empty() { "git".into() } else { format!("git -C {}", shell_word(self.folder)) };
            let fix = format!("{git} {name} {}", if name == "bisect" { "reset" } else { "--quit" });
            Blocker::new(
                "operation-unsafe",
                format!("the unfinished {name} cannot be continued on another machine"),
                fix,
            )
            .detail(format!("{why:#}\nFinish it here first, or give it up and keep its files and commits."))
        })?;
        unknown
            .iter()
            .for_each(|path| self.leave(&Bytes::from(".git").join(path), "not a known part of the operation"));
        self.scan.tally.operation = self.scan.tally.operation.take().or(operation.name().map(String::from));
        snapshot.operation = operation;

        self.read_stashes(&mut snapshot).map(|()| snapshot)
    }

    fn read_stashes(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let branch = snapshot.position.branch.as_deref().unwrap_or("(no branch)");
        let starts = [format!("WIP on {branch}: "), format!("On {branch}: ")];
        for (place, (id, message)) in self.contents.repo.stashes()?.into_iter().enumerate().rev() {
            match starts.iter().any(|start| message.starts_with(start)) {
                true if self.wishes.stashes => snapshot.stashes.push(Stash { id, message }),
                true => self.leave(&format!("stash@{{{place}}}").as_str().into(), "a stash; --stash sends it"),
                false => {}
            }
        }
        self.scan.tally.stashes += snapshot.stashes.len();
        Ok(())
    }

    fn tracked(&mut self, status: &Status, entries_of: &Index, part: &mut Part) -> Result<BTreeMap<Bytes, Entry>> {
        let repo = self.contents.repo;
        let (mut worktree, mut trees, mut entries) = (Worktree::new(repo), Trees::new(repo), BTreeMap::new());
        for change in &status.changes {
            let (path, tally) = (&change.path, &mut self.scan.tally);
            let (index, hiding) = entries_of.get(path, &mut trees)?;
            let recorded = index.items().last().map(|(_, item)| item.mode);
            let unmerged = matches!(index, Staging::Unmerged(_));
            tally.unmerged += usize::from(unmerged);
            tally.staged += usize::from(change.staged && !unmerged);
            tally.modified += usize::from(change.unstaged && !unmerged);
            for (_, item) in index.items() {
                if item.mode != Mode::Submodule && Some(item.id) != change.in_head {
                    part.staged.insert(item.id, (repo.blob_size(item.id)?, self.folder.join(path)));
                }
            }
            let found = worktree.stat(path)?;
            let mode = found.as_ref().and_then(|found| worktree.mode(found, change.file_mode.or(recorded)));
            let file = match (found, mode) {
                _ if hiding.any() && !change.unstaged => FileState::Indexed,
                // Whether it travels is settled with the other untracked files.
                (Some(_), Some(_)) if index.is_absent() => FileState::Stays,
                (Some(found), Some(mode)) => {
                    part.files.push(FoundFile { path: path.clone(), found, mode, private: false });
                    FileState::Indexed
                }
                (Some(found), None) if found.is_dir() && recorded == Some(Mode::Submodule) => FileState::Indexed,
                (Some(_), None) if worktree.full(path).join(".git").exists() && index.is_absent() => FileState::Stays,
                _ => FileState::Deleted,
            };
            entries.insert(path.clone(), Entry { path: path.clone(), index, file });
        }
        Ok(entries)
    }

    fn untracked(
        &mut self,
        status: &Status,
        index: &Index,
        included: &BTreeSet<Bytes>,
        entries: &mut BTreeMap<Bytes, Entry>,
        part: &mut Part,
    ) -> Result<()> {
        let repo = self.contents.repo;
        let (mut worktree, mut trees) = (Worktree::new(repo), Trees::new(repo));
        let previous = self.wishes.previous.and_then(|manifest| manifest.snapshot_at(self.folder));
        let came_with_lane =
            previous.iter().flat_map(|snapshot| &snapshot.entries).filter(|entry| entry.carried().is_some());
        let listed: BTreeSet<&Bytes> = status.untracked.iter().collect();
        let candidates: BTreeSet<&Bytes> =
            came_with_lane.map(|entry| &entry.path).chain(included).chain(&status.untracked).collect();
        for path in candidates {
            let Some(found) = worktree.stat(path)? else { continue };
            let before = previous.and_then(|snapshot| snapshot.entry(path)?.carried());
            let Some(mode) = worktree.mode(&found, before.map(|file| file.mode)) else { continue };
            if !index.get(path, &mut trees)?.0.is_absent() {
                continue;
            }
            let is_secret = looks_secret(path);
            if is_secret && before.is_none() && !included.contains(path) {
                self.leave(path, format!("looks secret; --include {} sends it", shell_word(self.folder.join(path))));
                continue;
            }
            let private = is_secret || (!listed.contains(path) && before.is_none_or(|file| file.private));
            self.scan.tally.untracked += 1;
            part.files.push(FoundFile { path: path.clone(), found, mode, private });
            entries.insert(path.clone(), Entry { path: path.clone(), index: Staging::Absent, file: FileState::Stays });
        }
        status.nested_repositories.iter().for_each(|path| self.leave(path, "a repository of its own"));
        status.unreadable.iter().for_each(|path| self.leave(path, "cannot be read"));
        Ok(())
    }

    fn name_hidden_edits(&mut self, index: &Index) -> Result<()> {
        let repo = self.contents.repo;
        let mut worktree = Worktree::new(repo);
        // In a sparse checkout Git itself reports a skipped file that is present.
        let is_sparse = repo.config.flag("core.sparseCheckout") == Some(true);
        let mut suspects = Vec::new();
        for (path, item) in index.hidden(!is_sparse) {
            let Some(found) = worktree.stat(&path)?.filter(|found| !found.is_dir()) else { continue };
            if !index.vouches_for(&path, &found) && raw_id(repo, &worktree.full(&path), &found)? != item.id {
                suspects.push((path, item.id, found.is_file()));
            }
        }
        let files: Vec<&Bytes> = suspects.iter().filter(|(_, _, is_file)| *is_file).map(|(path, ..)| path).collect();
        let added: BTreeMap<&Bytes, Oid> = files.iter().copied().zip(repo.ids_when_added(&files)?).collect();
        for (path, ..) in suspects.iter().filter(|(path, id, _)| added.get(path) != Some(id)) {
            self.leave(path, "its edits are hidden by assume-unchanged or skip-worktree");
        }
        Ok(())
    }

    /// Each is listed until every clone that had the file has sent the lane again, and so has heard of it.
    fn retired(&self, part: &Part) -> Vec<Retired> {
        let Some(previous) = self.wishes.previous.and_then(|manifest| manifest.snapshot_at(self.folder)) else {
            return Vec::new();
        };
        let untracked = previous
            .entries
            .iter()
            .filter(|entry| entry.index.is_absent() && entry.carried().is_some_and(|file| !file.private));
        let newly = untracked.map(|entry| Retired { path: entry.path.clone(), since: self.wishes.number });
        let still = previous.retired.iter().filter(|retired| retired.since > self.wishes.oldest_copy).cloned();
        let travelling: BTreeSet<&Bytes> = part
            .files
            .iter()
            .map(|file| &file.path)
            .filter(|path| part.snapshot.entry(path).is_some_and(|entry| entry.index.is_absent()))
            .collect();
        still.chain(newly).filter(|retired| !travelling.contains(&retired.path)).collect()
    }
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
