//! A site's plan, checked against what this file system allows. Nothing is written yet.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{
    journal::Moves,
    moves::under_another_name,
    observe::{Detail, Goal, observe, observe_paths},
    plan::{Action, Decision, Resolution, Row, plan},
    site::Site,
};
use crate::{
    base::{blocker::Blocker, bytes::Bytes, durable, text::shell_word},
    git::{
        Mode,
        tree::{Trees, check_path},
    },
    sidecar::invalid,
    snapshot::worktree::{Worktree, folded},
};

pub struct Draft<'s> {
    pub site: &'s Site,
    pub goal: Goal,
    pub moves: Moves,
    pub rows: Vec<Row>,
    pub details: Vec<Detail>,
    pub decisions: Vec<Decision>,
}

impl<'s> Draft<'s> {
    /// `earlier` has the drafts of the sites above this one.
    pub fn new(site: &'s Site, goal: Goal, moves: Moves, resolution: Resolution, earlier: &[Self]) -> Result<Self> {
        let removed = earlier.iter().filter(|_| site.is_fresh).flat_map(|draft| {
            let rows = draft.taken_files().filter(|row| row.incoming.file.is_none());
            rows.map(|row| draft.site.repo.root.join(row.path.as_path()))
        });
        let vacated: BTreeSet<PathBuf> = removed.collect();
        if site.is_fresh {
            check_way_to(site, earlier, &vacated).map_err(invalid)?;
        }
        let (rows, details) = observe(site, &goal, &vacated)?;
        let decisions = plan(&rows, resolution).map_err(invalid)?;
        let draft = Self { site, goal, moves, rows, details, decisions };
        draft.check_git_folder_is_spared()?;
        draft.check_names().map_err(invalid)?;
        Ok(draft)
    }

    fn rows_where(&self, wanted: impl Fn(Decision) -> bool) -> impl Iterator<Item = &Row> {
        self.rows.iter().zip(&self.decisions).filter(move |(_, decision)| wanted(**decision)).map(|(row, _)| row)
    }

    fn taken_files(&self) -> impl Iterator<Item = &Row> {
        self.rows_where(|decision| decision.file == Action::Take)
    }

    /// From the top of the lane.
    pub fn paths_with(&self, action: Action) -> impl Iterator<Item = Bytes> {
        self.rows_where(move |decision| decision.has(action)).map(|row| self.site.folder.join(&row.path))
    }

    /// The paths with changes that no snapshot accounts for, from the top of the lane.
    pub fn dirty_paths(&self) -> impl Iterator<Item = Bytes> {
        // What the user has told Git to overlook is never a suspect.
        let is_suspect = |path| self.site.survey().staged.contains(path) || self.site.survey().touched().contains(path);
        self.rows
            .iter()
            .filter(move |row| is_suspect(&row.path) && row.is_dirty())
            .map(|row| self.site.folder.join(&row.path))
    }

    /// Every path whose edits stay, those that the plan had no need to look at included.
    pub fn kept(&self) -> Result<Vec<Bytes>> {
        let is_unplanned = |path: &&Bytes| self.rows.binary_search_by(|row| row.path.cmp(path)).is_err();
        let others: BTreeSet<Bytes> = self.site.survey().touched().iter().filter(is_unplanned).cloned().collect();
        let rows = if others.is_empty() {
            Vec::new()
        } else {
            observe_paths(self.site, &self.goal, &BTreeSet::new(), others)?.0
        };
        let edited = rows
            .iter()
            .filter(|row| is_unplanned(&&row.path) && row.is_dirty())
            .map(|row| self.site.folder.join(&row.path));
        Ok(self.paths_with(Action::Keep).chain(edited).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The files whose uncommitted edits, which left from here, come back neither edited nor committed.
    pub fn dropped_edits(&self) -> impl Iterator<Item = Bytes> {
        let is_dropped = |row: &&Row| row.base.is_some() && !row.index.is_absent() && row.incoming == row.head.into();
        self.taken_files().filter(is_dropped).map(|row| self.site.folder.join(&row.path))
    }

    /// Even with `--theirs`, since a landing could otherwise bring hooks, or put the repository itself aside.
    fn check_git_folder_is_spared(&self) -> Result<()> {
        for folder in self.site.repo.own_folders_in_worktree() {
            let is_inside = |row: &&Row| Path::new(&folded(&row.path)).starts_with(folded(&folder));
            let mut written = self.rows_where(|decision| !matches!(decision.file, Action::Leave | Action::Keep));
            if let Some(row) = written.find(is_inside) {
                let title = format!("{} lies in the destination's Git folder", self.site.folder.join(&row.path));
                let branch = self.moves.position.after.branch.as_deref().unwrap_or("detached");
                let blocker =
                    Blocker::new("path-reserved", title, format!("{} --worktree", under_another_name(branch)));
                return Err(blocker.detail("Move it at the source, or land in a worktree of its own.").into());
            }
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let mut arriving = Vec::new();
        for row in self.rows_where(|decision| decision.has(Action::Take)) {
            let staged = row.incoming.index.items().into_iter().map(|(_, item)| item.mode);
            for mode in staged.chain(row.incoming.file.map(|file| file.item.mode)) {
                check_path(&row.path, mode)?;
                ensure!(row.path.split_str("/").all(|name| name.len() <= 255), "a name in {} is too long", row.path);
                ensure!(!cfg!(target_os = "macos") || row.path.is_utf8(), "macOS takes only UTF-8 names: {}", row.path);
                arriving.push(&row.path[..]);
            }
        }
        if !Worktree::new(&self.site.repo).folds_case {
            return Ok(());
        }
        let is_leaving = |row: &&Row| row.incoming.index.is_absent() && row.incoming.file.is_none();
        let leaving: BTreeSet<&[u8]> = self
            .rows_where(|decision| decision.index == Action::Take)
            .filter(is_leaving)
            .map(|row| &row.path[..])
            .collect();
        let staying = self.site.survey().index.paths().filter(|path| !leaving.contains(path));
        let mut files: HashMap<String, &[u8]> = staying.map(|path| (folded(path), path)).collect();
        for path in &arriving {
            let other = *files.entry(folded(path)).or_insert(path);
            ensure!(
                other == *path,
                "this file system takes {} and {} for one name",
                Bytes::from(other),
                Bytes::from(*path)
            );
        }
        for path in arriving.into_iter().map(Bytes::from) {
            let clash = path.folders().find(|folder| files.get(&folded(folder)).is_some_and(|file| file != folder));
            ensure!(clash.is_none(), "this file system takes a folder of {path} for a file of another letter case");
        }
        Ok(())
    }

    /// Finds before the decision what would stop the landing after it.
    pub fn check_writable(&self) -> Result<()> {
        let repo = &self.site.repo;
        let files = self.rows_where(|decision| matches!(decision.file, Action::Take | Action::Merge));
        let holders = files.map(|row| repo.root.join(row.path.as_path())).chain([repo.git_dir.join("index")]);
        let holders: BTreeSet<PathBuf> = holders.map(|path| durable::folder_of(&path).into()).collect();
        for folder in holders.iter().filter_map(|folder| folder.ancestors().find(|above| above.is_dir())) {
            if let Err(why) = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK) {
                let folder = Bytes::from(folder);
                let blocker = Blocker::new(
                    "read-only",
                    format!("cannot write in {folder}"),
                    format!("chmod u+w {}", shell_word(&folder)),
                );
                return Err(blocker.detail(std::io::Error::from(why).to_string()).into());
            }
        }
        self.moves
            .refs
            .iter()
            .map(|(name, _)| name.as_str())
            .chain(["HEAD"])
            .try_for_each(|name| repo.check_ref_unlocked(name))
    }
}

/// The draft of the nearest repository above `site`.
pub fn parent_of<'d, 's>(site: &Site, earlier: &'d [Draft<'s>]) -> Option<&'d Draft<'s>> {
    earlier.iter().rfind(|draft| site.repo.root.starts_with(&draft.site.repo.root))
}

/// A submodule must land where its parent will have a gitlink, and so through no symlink and in no other repository.
pub fn check_way_to(site: &Site, earlier: &[Draft<'_>], vacated: &BTreeSet<PathBuf>) -> Result<()> {
    let parent = parent_of(site, earlier);
    let parent = parent.ok_or_else(|| anyhow::anyhow!("the submodule {} has no parent", site.folder))?;
    let path = Bytes::from(site.repo.root.strip_prefix(&parent.site.repo.root)?);
    let listed = parent.goal.incoming.get(&path, &mut Trees::new(&parent.site.repo))?;
    let is_gitlink = listed.side.index.items().iter().any(|(_, item)| item.mode == Mode::Submodule);
    ensure!(
        is_gitlink && listed.side.file.is_none_or(|file| !file.raw),
        "its parent has no submodule at {}",
        site.folder
    );
    let mut way = site.repo.root.ancestors().take_while(|above| *above != parent.site.repo.root);
    ensure!(way.all(|above| !above.is_symlink() || vacated.contains(above)), "{} lies behind a symlink", site.folder);
    Ok(())
}
