//! Writes every new file beside the journal and flushes it, so that all that is left after the decision is renaming.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    draft::Draft,
    journal::{self, Change, FileStep, Folder, Part, Step},
    line_ends,
    plan::{Action, Found, Row, Version},
    view::{Listed, Supply},
};
use crate::{
    base::{blocker::Stop, bytes::Bytes, durable, id::Id, interrupt, progress},
    custody::fence::relative,
    git::{
        Item, Mode, Repo,
        checkout::{AttributesFrom, is_attribute_file},
        index::{Hiding, Stamp},
        tree::Trees,
    },
    sidecar::content::Contents,
    snapshot::worktree::Worktree,
};

/// The new files of a landing that is not decided. If it never is, the next sweep removes them.
pub struct Staged {
    pub id: Id,
    pub parts: Vec<Part>,
    /// Merged, with conflict markers in them.
    pub marked: Vec<Bytes>,
    /// What still has to be flushed.
    pub written: Vec<PathBuf>,
}

pub fn stage(top: &Repo, drafts: &[Draft<'_>], their_name: &str) -> Result<Staged> {
    let mut staged = Staged { id: Id::random(), parts: Vec::new(), marked: Vec::new(), written: Vec::new() };
    let folder = Folder::of(top, staged.id);
    durable::create_folders(&journal::landings(top))?;
    for made in [folder.0.clone(), folder.new_files(), folder.replaced_files()] {
        fs::create_dir(&made).with_context(|| format!("cannot create {}", made.display()))?;
    }
    let (mut slots, mut unmergeable) = (0.., Vec::new());
    for draft in drafts {
        let repo = &draft.site.repo;
        let mut steps = steps(top, draft, &mut slots)?;
        let mut writer = Writer { contents: Contents { top, repo }, draft, checkouts: Vec::new(), folder: &folder };
        let mut merges = Vec::new();
        for (at, step) in &steps {
            let Some(file) = step.file.as_ref().filter(|file| file.after.is_some() && file.source.is_none()) else {
                continue;
            };
            interrupt::check()?;
            writer.write(&step.path, &draft.details[*at].incoming, folder.new_file(file))?;
            if draft.decisions[*at].file == Action::Merge {
                merges.push((&draft.rows[*at], folder.new_file(file)));
            }
        }
        writer.check_out()?;
        for (row, theirs) in merges {
            match writer.merge(row, &theirs, their_name)? {
                None => unmergeable.push(draft.site.folder.join(&row.path)),
                Some(has_markers) => staged.marked.extend(has_markers.then(|| draft.site.folder.join(&row.path))),
            }
        }
        for (at, step) in &mut steps {
            let Some(file) = step.file.as_mut().filter(|file| file.after.is_some() && file.source.is_none()) else {
                continue;
            };
            let new = folder.new_file(file);
            let found = new.symlink_metadata()?;
            if draft.decisions[*at].file == Action::Merge {
                let id = repo.hash_kind().blob_id(&fs::read(&new)?);
                file.after =
                    Worktree::new(repo).mode(&found, None).map(|mode| Version { item: Item { mode, id }, raw: true });
            }
            step.clean =
                file.after.filter(|after| Some(after.item) == step.index.after.item()).map(|_| Stamp::of(&found));
            staged.written.extend(found.is_file().then_some(new));
        }
        staged.parts.push(Part {
            folder: draft.site.folder.clone(),
            git_dir: relative(&top.git_dir, &repo.git_dir).as_path().into(),
            is_fresh: draft.site.is_fresh,
            moves: draft.moves.clone(),
            steps: steps.into_iter().map(|(_, step)| step).collect(),
        });
    }
    if !unmergeable.is_empty() {
        return Err(Stop::Conflict(unmergeable).into());
    }
    staged.written.extend([folder.new_files(), folder.0.clone(), journal::landings(top)]);
    Ok(staged)
}

/// The steps of one site, each with the place of its row.
fn steps(top: &Repo, draft: &Draft<'_>, slots: &mut std::ops::RangeFrom<usize>) -> Result<Vec<(usize, Step)>> {
    let sparse = sparse_patterns(&draft.site.repo)?;
    let mut steps = Vec::new();
    for (at, ((row, detail), decision)) in draft.rows.iter().zip(&draft.details).zip(&draft.decisions).enumerate() {
        let takes_file = matches!(decision.file, Action::Take | Action::Merge);
        if !takes_file && decision.index != Action::Take {
            continue;
        }
        let index = if decision.index == Action::Take { &row.incoming.index } else { &row.index };
        let is_indexed =
            |version: Option<Version>| version.is_some() && version.map(|version| version.item) == index.item();
        let is_outside = || {
            sparse.as_ref().is_some_and(|cone| !cone.matched_path_or_any_parents(row.path.as_path(), false).is_ignore())
        };
        let is_skipped = takes_file
            && detail.stat.is_none()
            && is_indexed(row.incoming.file.filter(|version| !version.raw))
            && (detail.hiding.skip_worktree || is_outside());
        let hiding = match is_skipped {
            true => Hiding { skip_worktree: true, ..detail.hiding },
            // A flag would hide the edit that has just arrived.
            false if takes_file && (!is_indexed(row.incoming.file) || detail.stat.is_none()) => Hiding::default(),
            false => detail.hiding,
        };
        let file = (takes_file && !is_skipped).then(|| FileStep {
            slot: slots.next().unwrap_or_default(),
            found: detail.stat.as_ref().map(Stamp::of),
            after: row.incoming.file,
            source: match &detail.incoming.supply {
                Supply::Saved(path) => Some(relative(&journal::landings(top), path).as_path().into()),
                _ => None,
            },
        });
        let equals_index = !takes_file && row.found.matches(index.item().map(|item| Version { item, raw: false }));
        steps.push((
            at,
            Step {
                path: row.path.clone(),
                index: Change { before: row.index.clone(), after: index.clone() },
                hiding: Change { before: detail.hiding, after: hiding },
                clean: detail.stat.as_ref().filter(|_| equals_index).map(Stamp::of),
                file,
            },
        ));
    }
    Ok(steps)
}

/// Cone patterns are gitignore patterns too, in which a match means "checked out".
fn sparse_patterns(repo: &Repo) -> Result<Option<Gitignore>> {
    let file = repo.git_dir.join("info/sparse-checkout");
    if repo.config.flag("core.sparseCheckout") != Some(true) || !file.exists() {
        return Ok(None);
    }
    let mut patterns = GitignoreBuilder::new("");
    // Git too passes over a pattern that it cannot parse.
    patterns.add(file);
    Ok(Some(patterns.build()?))
}

struct Writer<'a> {
    contents: Contents<'a>,
    draft: &'a Draft<'a>,
    folder: &'a Folder,
    /// Blobs to be checked out, which are done together.
    checkouts: Vec<(Bytes, Item, PathBuf)>,
}

impl Writer<'_> {
    fn write(&mut self, path: &Bytes, listed: &Listed, to: PathBuf) -> Result<()> {
        let Some(Version { item, .. }) = listed.side.file else { return Ok(fs::write(to, "")?) };
        match listed.supply {
            Supply::Content { locator, to_crlf } => {
                self.create(&to, item.mode, listed.owner_only, self.contents.open(locator)?, to_crlf)
            }
            _ => {
                self.checkouts.push((path.clone(), item, to));
                Ok(())
            }
        }
        .with_context(|| format!("cannot write {path}"))
    }

    fn create(
        &self,
        to: &Path,
        mode: Mode,
        owner_only: bool,
        mut source: Box<dyn Read + Send>,
        to_crlf: Option<bool>,
    ) -> Result<()> {
        if mode == Mode::Symlink && Worktree::new(self.contents.repo).has_symlinks {
            let mut target = Vec::new();
            source.take(4096).read_to_end(&mut target)?;
            return Ok(std::os::unix::fs::symlink(Bytes::from(target).as_path(), to)?);
        }
        let permissions = if mode == Mode::Executable { 0o777 } else { 0o666 } & if owner_only { 0o700 } else { 0o777 };
        let mut file = BufWriter::with_capacity(
            256 << 10,
            File::options().write(true).create_new(true).mode(permissions).open(to)?,
        );
        match to_crlf {
            Some(to_crlf) => line_ends::convert(source, to_crlf, &mut file)?,
            None => progress::bytes(io::copy(&mut source, &mut file)? as usize),
        }
        Ok(file.flush()?)
    }

    /// The attribute files that the worktree will have, and whether those that it has now will do.
    fn attribute_files(&self) -> (BTreeMap<Bytes, Item>, AttributesFrom) {
        let mut files = self.draft.site.survey().index.attribute_files();
        let mut from =
            if self.draft.site.is_fresh { AttributesFrom::GivenFilesAlone } else { AttributesFrom::Worktree };
        for (row, decision) in
            self.draft.rows.iter().zip(&self.draft.decisions).filter(|(row, _)| is_attribute_file(&row.path))
        {
            if decision.file == Action::Take {
                from = AttributesFrom::GivenFilesAlone;
            }
            match row
                .incoming
                .file
                .map(|file| file.item)
                .filter(|item| self.contents.repo.has(item.id))
                .or(row.incoming.index.item())
            {
                Some(item) => files.insert(row.path.clone(), item),
                None => files.remove(&row.path),
            };
        }
        (files, from)
    }

    fn check_out(&mut self) -> Result<()> {
        let (repo, checkouts) = (self.contents.repo, std::mem::take(&mut self.checkouts));
        if checkouts.is_empty() {
            return Ok(());
        }
        repo.fetch_missing(checkouts.iter().map(|(_, item, _)| item.id))?;
        let (attribute_files, from) = self.attribute_files();
        let conversions = repo.conversions(checkouts.iter().map(|(path, ..)| path), &attribute_files, from)?;
        let (mut filtered, mut targets) = (BTreeMap::new(), Vec::new());
        for ((path, item, to), conversion) in checkouts.into_iter().zip(conversions) {
            interrupt::check()?;
            if conversion.on_checkout && item.mode.is_regular() {
                filtered.insert(path.clone(), item);
                targets.push((path, to));
            } else {
                self.create(&to, item.mode, false, repo.open_blob(item.id)?, None)
                    .with_context(|| format!("cannot write {path}"))?;
            }
        }
        if !filtered.is_empty() {
            let scratch = self.folder.0.join("filtered");
            repo.check_out_under(&scratch, &filtered, &attribute_files, from)?;
            targets.iter().try_for_each(|(path, to)| fs::rename(scratch.join(path.as_path()), to))?;
            durable::remove(&scratch)?;
        }
        Ok(())
    }

    /// Replaces the staged file `theirs` by its merge with the one here. `None` if they are not text; else whether the
    /// result has conflict markers.
    fn merge(&mut self, row: &Row, theirs: &Path, their_name: &str) -> Result<Option<bool>> {
        let repo = self.contents.repo;
        let mut origin = match &self.draft.goal.base {
            Some(base) => base.get(&row.path, &mut Trees::new(repo))?,
            None => Listed { side: row.origin(), ..Listed::default() },
        };
        let is_at_hand = !matches!(origin.supply, Supply::Content { locator, .. } if !self.contents.has(locator));
        origin.side.file = origin.side.file.filter(|version| version.item.mode.is_regular() && is_at_hand);
        let (base, ours) = (theirs.with_extension("base"), repo.root.join(row.path.as_path()));
        self.write(&row.path, &origin, base.clone())?;
        self.check_out()?;
        let merged = repo.merge_file([&ours, &base, theirs], their_name)?;
        durable::remove(&base)?;
        let Some((text, has_markers)) = merged else { return Ok(None) };
        fs::write(theirs, text)?;
        if matches!(row.found, Found::File { mode, .. } if origin.side.file.is_some_and(|base| base.item.mode != mode))
        {
            fs::set_permissions(theirs, ours.metadata()?.permissions())?;
        }
        Ok(Some(has_markers))
    }
}
