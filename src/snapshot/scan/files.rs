//! Chooses the files of one repository that travel, and names those that stay behind.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{FoundFile, Part, repository::Scanner};
use crate::{
    base::{bytes::Bytes, text::shell_word},
    git::{
        Mode, Oid,
        index::{Index, Staging},
        status::Status,
        tree::{Trees, check_path},
    },
    sidecar::manifest::{Entry, FileState, Retired},
    snapshot::{
        selection::looks_secret,
        worktree::{Worktree, raw_id},
    },
};

const OWN_REPOSITORY: &str = "a repository of its own";

impl Scanner<'_> {
    pub(super) fn tracked(
        &mut self,
        status: &Status,
        whole_index: &Index,
        part: &mut Part,
    ) -> Result<BTreeMap<Bytes, Entry>> {
        let repo = self.contents.repo;
        let (mut worktree, mut trees, mut entries) = (Worktree::new(repo), Trees::new(repo), BTreeMap::new());
        for change in &status.changes {
            let (path, tally) = (&change.path, &mut self.scan.tally);
            let (index, hiding) = whole_index.get(path, &mut trees)?;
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
                (Some(_), None) if worktree.full(path).join(".git").exists() => {
                    self.leave(path, OWN_REPOSITORY);
                    FileState::Deleted
                }
                _ => FileState::Deleted,
            };
            entries.insert(path.clone(), Entry { path: path.clone(), index, file });
        }
        Ok(entries)
    }

    pub(super) fn untracked(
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
        let mut git_folders = repo.own_folders_in_worktree();
        // Git lists the files of a bare repository, or of another worktree's Git folder, like any others.
        for head in status.untracked.iter().filter(|path| path.file_name() == b"HEAD") {
            let Some(folder) = head.folders().next_back().map(Bytes::from) else { continue };
            let is_repository = ["objects", "refs"].iter().all(|name| worktree.full(&folder).join(name).is_dir());
            if is_repository && !git_folders.iter().any(|known| folder.as_path().starts_with(known.as_path())) {
                self.leave(&folder, OWN_REPOSITORY);
                git_folders.push(folder);
            }
        }
        let is_work = |path: &&Bytes| !git_folders.iter().any(|folder| path.as_path().starts_with(folder.as_path()));
        for path in candidates.into_iter().filter(is_work) {
            let Some(found) = worktree.stat(path)? else { continue };
            let before = previous.and_then(|snapshot| snapshot.entry(path)?.carried());
            let Some(mode) = worktree.mode(&found, before.map(|file| file.mode)) else { continue };
            if !index.get(path, &mut trees)?.0.is_absent() {
                continue;
            }
            if check_path(path, mode).is_err() {
                self.leave(path, "some file systems would take its name for .git; rename it to send it");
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
        status.nested_repositories.iter().for_each(|path| self.leave(path, OWN_REPOSITORY));
        status.unreadable.iter().for_each(|path| self.leave(path, "cannot be read"));
        Ok(())
    }

    pub(super) fn name_hidden_edits(&mut self, index: &Index) -> Result<()> {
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
    pub(super) fn retired(&self, part: &Part) -> Vec<Retired> {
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
