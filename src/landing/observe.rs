//! Gathers, for every path that a landing might touch, the facts that the plan decides from.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    path::PathBuf,
};

use anyhow::Result;

use super::{
    plan::{Found, Row},
    site::Site,
    view::{Listed, View},
};
use crate::{
    base::{bytes::Bytes, durable},
    git::{
        Item, Mode, Oid,
        index::{Hiding, Stamp},
        status::Untracked,
        tree::Trees,
    },
    snapshot::worktree::{Worktree, raw_id},
};

/// What a site is to become, and what it may be assumed to hold.
#[derive(Default)]
pub struct Goal {
    pub incoming: View,
    pub base: Option<View>,
    /// A fenced lane's copy, which is cleared.
    pub stale: Option<View>,
}

/// What staging and the journal need beyond the row.
pub struct Detail {
    pub hiding: Hiding,
    /// `None` where nothing is there, or a plain folder.
    pub stamp: Option<Stamp>,
    pub incoming: Listed,
}

/// `vacated` has the files that the parent's landing removes, which a new submodule then finds gone.
pub fn observe(site: &Site, goal: &Goal, vacated: &BTreeSet<PathBuf>) -> Result<(Vec<Row>, Vec<Detail>)> {
    let (repo, survey) = (&site.repo, site.survey());
    let mut trees = Trees::new(repo);
    let head = trees.of_commit(survey.position.commit())?;
    let mut paths: BTreeSet<Bytes> = goal.incoming.listed.keys().cloned().collect();
    if !goal.incoming.is_partial {
        paths.extend(trees.changes(head, goal.incoming.tree)?.into_iter().map(|(path, _)| path));
        paths.extend(survey.staged.iter().chain(&goal.incoming.deleted).cloned());
        match &goal.base {
            // An edit to any other path is kept whatever it is.
            Some(base) => paths.extend(trees.changes(head, base.tree)?.into_iter().map(|(path, _)| path)),
            None => paths.extend(survey.touched().iter().cloned()),
        }
        paths.extend(goal.base.iter().chain(&goal.stale).flat_map(|view| view.listed.keys().cloned()));
    }
    observe_paths(site, goal, vacated, paths)
}

pub fn observe_paths(
    site: &Site,
    goal: &Goal,
    vacated: &BTreeSet<PathBuf>,
    mut paths: BTreeSet<Bytes>,
) -> Result<(Vec<Row>, Vec<Detail>)> {
    let (repo, survey) = (&site.repo, site.survey());
    let trees = Trees::new(repo);
    let head = trees.of_commit(survey.position.commit())?;
    let parked: BTreeSet<&Bytes> = goal.stale.iter().flat_map(View::untracked).collect();
    let mut observer = Observer {
        site,
        goal,
        trees,
        head,
        worktree: Worktree::new(repo),
        submodules: survey.index.submodules(),
        git_folders: repo.own_folders_in_worktree(),
        vacated,
    };
    let (mut rows, mut details) = (Vec::<Row>::with_capacity(paths.len()), Vec::with_capacity(paths.len()));
    while let Some(path) = paths.pop_first() {
        // Only an obstacle above a path comes out of order.
        let Err(at) = rows.binary_search_by(|row| row.path.cmp(&path)) else { continue };
        let (mut row, detail) = observer.look(&path)?;
        row.listed_as_deleted = goal.incoming.deleted.contains(&path) || parked.contains(&path);
        if row.incoming.file.is_some() || is_submodule(row.incoming.index.item()) {
            paths.extend(observer.obstacles(&row)?);
        }
        rows.insert(at, row);
        details.insert(at, detail);
    }
    add_filtered_ids(site, &mut rows, &details)?;
    Ok((rows, details))
}

fn is_submodule(item: Option<Item>) -> bool {
    item.is_some_and(|item| item.mode == Mode::Submodule)
}

struct Observer<'a> {
    site: &'a Site,
    goal: &'a Goal,
    trees: Trees<'a>,
    head: Option<Oid>,
    worktree: Worktree<'a>,
    submodules: BTreeMap<Bytes, Item>,
    git_folders: Vec<Bytes>,
    vacated: &'a BTreeSet<PathBuf>,
}

impl Observer<'_> {
    fn stat(&mut self, path: &Bytes) -> Result<Option<Metadata>> {
        let full = self.worktree.full(path);
        let is_gone = !self.vacated.is_empty() && full.ancestors().any(|above| self.vacated.contains(above));
        if is_gone
            || path
                .folders()
                .any(|folder| self.submodules.contains_key(folder) && self.worktree.full(folder).join(".git").exists())
        {
            return Ok(None);
        }
        self.worktree.stat(path)
    }

    fn look(&mut self, path: &Bytes) -> Result<(Row, Detail)> {
        let (index, hiding) = self.site.survey().index.get(path, &mut self.trees)?;
        let mut incoming = self.goal.incoming.get(path, &mut self.trees)?;
        let mut side_of = |view: &Option<View>| view.as_ref().map(|view| view.get(path, &mut self.trees)).transpose();
        let (base, stale) = (side_of(&self.goal.base)?, side_of(&self.goal.stale)?);
        // An ignored or secret file is the user's own on each machine, once it is there.
        incoming.leave_file |= incoming.side.file.is_none() && base.as_ref().is_some_and(|base| base.private);
        // A submodule's files are its own site's business; here it needs only a folder.
        let is_staying_submodule =
            incoming.side.file.is_some_and(|file| file.item.mode == Mode::Submodule && !file.raw)
                || incoming.side.index.items().iter().any(|(_, item)| item.mode == Mode::Submodule)
                    && incoming.side.file.is_none();
        if is_staying_submodule {
            incoming.side.file = None;
        }
        let mut row = Row {
            path: path.clone(),
            found: Found::Nothing,
            head: self.trees.get(self.head, path)?,
            base: base.map(|listed| listed.side),
            stale: stale.map(|listed| listed.side),
            incoming: incoming.side.clone(),
            leave_index: incoming.leave_index,
            leave_file: incoming.leave_file,
            listed_as_deleted: false,
            index,
        };
        // Files of the Git folder that were added by mistake change only in the index.
        let is_in_git_folder = self.git_folders.iter().any(|folder| path.as_path().starts_with(folder.as_path()));
        row.leave_file |= is_in_git_folder && (row.incoming.file.is_none() || row.head.is_some());
        let stat = self.stat(path)?;
        let is_repository = || !is_staying_submodule && self.worktree.full(path).join(".git").exists();
        let stat = stat.filter(|found| !found.is_dir() || is_repository());
        row.found = match &stat {
            Some(found) if found.is_dir() => self.repository(&row)?,
            Some(found) => self.file(&row, found)?,
            None => match row.index.item().filter(|_| hiding.skip_worktree) {
                Some(item) if item.mode != Mode::Submodule => {
                    Found::File { mode: item.mode, raw: None, added: Some(item.id) }
                }
                _ => Found::Nothing,
            },
        };
        row.leave_file |= row.found == Found::Foreign && row.incoming.file.is_none() && is_submodule(row.index.item());
        Ok((row, Detail { hiding, stamp: stat.as_ref().map(Stamp::of), incoming }))
    }

    /// A submodule may be put aside only if its repository lies elsewhere and its folder has nothing but a checkout.
    fn repository(&self, row: &Row) -> Result<Found> {
        let item = row.index.item().filter(|item| item.mode == Mode::Submodule);
        let (Some(item), Some(inner)) = (item, self.site.repo.submodule(&row.path)?) else { return Ok(Found::Foreign) };
        let is_bare_checkout = inner.root.join(".git").is_file()
            && inner.status(Untracked::Skip)?.is_clean()
            && inner.untracked_matching(&["*".into()])?.is_empty();
        Ok(if is_bare_checkout {
            Found::File { mode: item.mode, raw: None, added: Some(item.id) }
        } else {
            Found::Foreign
        })
    }

    fn file(&self, row: &Row, found: &Metadata) -> Result<Found> {
        let sides = || row.known().chain([row.incoming.clone()]).filter_map(|side| side.file);
        let recorded =
            row.index.items().last().map(|(_, item)| item.mode).or(sides().last().map(|version| version.item.mode));
        let Some(mode) = self.worktree.mode(found, recorded) else { return Ok(Found::Foreign) };
        let added =
            row.index.item().filter(|_| self.site.survey().index.vouches_for(&row.path, found)).map(|item| item.id);
        let needs_bytes = sides().any(|version| version.raw || added.is_none());
        Ok(Found::File {
            mode,
            added,
            raw: needs_bytes.then(|| raw_id(&self.site.repo, &self.worktree.full(&row.path), found)).transpose()?,
        })
    }

    /// What lies where the row's file, or a folder above it, must go.
    fn obstacles(&mut self, row: &Row) -> Result<Vec<Bytes>> {
        for folder in row.path.folders().map(Bytes::from) {
            match self.worktree.is_folder(&folder)? {
                true if !self.submodules.contains_key(&folder) => {}
                _ => return Ok(self.stat(&folder)?.map(|_| folder).into_iter().collect()),
            }
        }
        let is_folder = row.found == Found::Nothing && self.stat(&row.path)?.is_some_and(|found| found.is_dir());
        let (mut inside, mut pending) =
            (Vec::new(), Vec::from_iter((is_folder && row.incoming.file.is_some()).then(|| row.path.clone())));
        while let Some(folder) = pending.pop() {
            for entry in durable::list(&self.worktree.full(&folder))? {
                let path = folder.join(Bytes::from(entry.as_path()).file_name());
                let is_plain_folder = entry.is_dir() && !entry.is_symlink() && !entry.join(".git").exists();
                if is_plain_folder { pending.push(path) } else { inside.push(path) }
            }
        }
        Ok(inside)
    }
}

/// Where a file's bytes match no version but a filter or its line ends could explain that, Git is asked.
fn add_filtered_ids(site: &Site, rows: &mut [Row], details: &[Detail]) -> Result<()> {
    let is_unexplained = |row: &Row| {
        matches!(row.found, Found::File { raw: Some(_), added: None, .. })
            && !row.known().any(|side| row.found.matches(side.file))
            && !row.found.matches(row.incoming.file)
    };
    let is_file = |detail: &Detail| detail.stamp.is_some_and(Stamp::is_of_file);
    let doubtful: Vec<&mut Row> = rows
        .iter_mut()
        .zip(details)
        .filter(|(row, detail)| is_unexplained(row) && is_file(detail))
        .map(|(row, _)| row)
        .collect();
    let paths: Vec<&Bytes> = doubtful.iter().map(|row| &row.path).collect();
    let ids = site.repo.ids_if_converted(&paths, &site.survey().index)?;
    for (row, id) in doubtful.into_iter().zip(ids) {
        if let Found::File { added, .. } = &mut row.found {
            *added = id;
        }
    }
    Ok(())
}
