//! Which paths of a worktree differ from HEAD. An ordinary worktree is compared here, for two thirds of the processor
//! time that `git status` takes. Any other is left to Git, and so is what is ignored.

use anyhow::Result;

use super::worktree::{Worktree, raw_id};
use crate::{
    base::{bytes::Bytes, threads, user},
    git::{
        Item, Mode, Repo,
        index::Index,
        status::{Change, Status, Untracked},
        tree::Trees,
    },
};

/// Each of these changes how Git looks at a worktree.
const SPECIAL_SETTINGS: [(&str, bool); 5] = [
    ("core.fsmonitor", false),
    ("core.sparseCheckout", false),
    ("core.ignoreCase", false),
    ("core.precomposeUnicode", false),
    ("core.trustCtime", true),
];

/// What `git status` would say, and the index that it is of.
pub fn changes(repo: &Repo) -> Result<(Status, Index)> {
    // Taken first, so that its being unchanged later proves that Git saw the index that we read.
    let stamp = repo.index_stamp();
    let untracked = if is_home_folder(repo) { Untracked::Skip } else { Untracked::List };
    let ask_git = || repo.status(untracked);
    let is_special =
        |(key, usual): (&str, bool)| repo.config.text(key).is_some() && repo.config.flag(key) != Some(usual);
    let is_special = SPECIAL_SETTINGS.into_iter().any(is_special) || repo.config.text("core.checkStat").is_some();
    let (status, index) = if is_special || untracked == Untracked::Skip {
        let (status, index) = threads::both(ask_git, || repo.read_index());
        (status?, index?)
    } else {
        let index = repo.read_index()?;
        // Git words any fault better, if it meets the same one.
        (without_git_status(repo, &index).ok().flatten().map_or_else(ask_git, Ok)?, index)
    };
    Ok((status, index.as_of(stamp)))
}

/// A repository of dotfiles, whose untracked files are all else that the user owns, and no work of its own.
pub fn is_home_folder(repo: &Repo) -> bool {
    let hides_untracked = repo.config.flag("status.showUntrackedFiles") == Some(false);
    hides_untracked && user::home().is_ok_and(|home| home.canonicalize().is_ok_and(|home| home.starts_with(&repo.root)))
}

/// `None` where it meets anything out of the ordinary.
pub fn without_git_status(repo: &Repo, index: &Index) -> Result<Option<Status>> {
    if !index.is_plain() || !are_submodules_unmoved(repo, index)? {
        return Ok(None);
    }
    let mut trees = Trees::new(repo);
    let head = trees.of_commit(repo.head()?.commit)?;
    let (staged, walked) = (index.staged_paths(repo, head)?, index.walk(&repo.root, Untracked::List));
    if walked.is_partial || walked.strangers.iter().any(|path| path.file_name() == b".git") {
        return Ok(None);
    }
    let tracked = || {
        let mut comparison =
            Comparison { worktree: Worktree::new(repo), index, changes: Vec::new(), doubtful: Vec::new() };
        for path in staged.union(&walked.touched) {
            let (indexed, committed) = (index.get(path, &mut trees)?.0.item(), trees.get(head, path)?);
            if !comparison.add(path, indexed, committed, walked.touched.contains(path))? {
                return Ok(None);
            }
        }
        comparison.settle_doubts()
    };
    let (untracked, changes) = threads::both(|| repo.untracked_among(&walked.strangers), tracked);
    let untracked = untracked?;
    Ok(changes?.map(|changes| Status { changes, ..untracked }))
}

fn are_submodules_unmoved(repo: &Repo, index: &Index) -> Result<bool> {
    let mut worktree = Worktree::new(repo);
    for (path, item) in index.submodules() {
        let is_folder = worktree.stat(&path)?.is_some_and(|found| found.is_dir());
        let commit = repo.submodule(&path)?.map(|inner| inner.head()).transpose()?.map(|head| head.commit);
        if !is_folder || commit.is_some_and(|commit| commit != Some(item.id)) {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Comparison<'a> {
    worktree: Worktree<'a>,
    index: &'a Index,
    changes: Vec<Change>,
    /// Regular files of the recorded length and mode, by their place in `changes`, with their entries.
    doubtful: Vec<(usize, Item)>,
}

impl Comparison<'_> {
    /// Says `false` for a folder, a socket or the like in the place of a tracked file.
    fn add(&mut self, path: &Bytes, indexed: Option<Item>, committed: Option<Item>, is_touched: bool) -> Result<bool> {
        let mut change = Change {
            path: path.clone(),
            staged: indexed != committed,
            unstaged: false,
            in_head: committed.map(|item| item.id),
            file_mode: indexed.map(|item| item.mode),
        };
        if let Some(item) = indexed.filter(|_| is_touched) {
            let found = self.worktree.stat(path)?;
            change.file_mode = found.as_ref().and_then(|found| self.worktree.mode(found, Some(item.mode)));
            change.unstaged = match &found {
                None => true,
                Some(_) if change.file_mode.is_none() => return Ok(false),
                Some(_) if change.file_mode != Some(item.mode) => true,
                Some(found) if self.index.vouches_for(path, found) => false,
                Some(found) if self.index.has_other_length(path, found) => true,
                Some(found) => {
                    self.doubtful.extend((item.mode != Mode::Symlink).then_some((self.changes.len(), item)));
                    raw_id(self.worktree.repo, &self.worktree.full(path), found)? != item.id
                }
            };
        }
        self.changes.push(change);
        Ok(true)
    }

    /// A file's own bytes say nothing if a filter or its line ends come between it and its blob.
    fn settle_doubts(mut self) -> Result<Option<Vec<Change>>> {
        let paths: Vec<&Bytes> = self.doubtful.iter().map(|(at, _)| &self.changes[*at].path).collect();
        for (added, (at, item)) in
            self.worktree.repo.ids_if_converted(&paths, self.index)?.into_iter().zip(&self.doubtful)
        {
            let Some(added) = added else { continue };
            let change = &mut self.changes[*at];
            // A blob that has CRLF keeps it, which only a Git that has read the index knows.
            if added != item.id && !change.unstaged {
                return Ok(None);
            }
            change.unstaged = added != item.id;
        }
        self.changes.retain(|change| change.staged || change.unstaged);
        Ok(Some(self.changes))
    }
}
