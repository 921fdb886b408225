//! Writes every new file beside the journal and flushes it, so that all that is left after the decision is renaming.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    draft::Draft,
    journal::{self, Change, FileStep, Folder, Part, Step},
    plan::{Action, Found, Row, Version},
    view::Supply,
    writer::Writer,
};
use crate::{
    base::{blocker::Stop, bytes::Bytes, durable, id::Id, paths::relative},
    git::{
        Item, Repo,
        index::{Hiding, Stamp},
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
        let mut writer = Writer::new(Contents { top, repo }, draft, &folder);
        let mut merges = Vec::new();
        for (at, step) in &steps {
            let Some(file) = step.file.as_ref().filter(|file| file.after.is_some() && file.source.is_none()) else {
                continue;
            };
            writer.add(&step.path, &draft.details[*at].incoming, folder.new_file(file))?;
            if draft.decisions[*at].file == Action::Merge {
                merges.push((&draft.rows[*at], folder.new_file(file)));
            }
        }
        writer.write_all()?;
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
    let mut steps = Vec::with_capacity(draft.rows.len());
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
            && detail.stamp.is_none()
            && is_indexed(row.incoming.file.filter(|version| !version.raw))
            && (detail.hiding.skip_worktree || is_outside());
        let hiding = match is_skipped {
            true => Hiding { skip_worktree: true, ..detail.hiding },
            // A flag would hide the edit that has just arrived.
            false if takes_file && (!is_indexed(row.incoming.file) || detail.stamp.is_none()) => Hiding::default(),
            false => detail.hiding,
        };
        let file = (takes_file && !is_skipped).then(|| FileStep {
            slot: slots.next().unwrap_or_default(),
            found: detail.stamp,
            is_also_stored: is_also_stored(&draft.site.repo, row),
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
                clean: detail.stamp.filter(|_| equals_index),
                file,
            },
        ));
    }
    Ok(steps)
}

fn is_also_stored(repo: &Repo, row: &Row) -> bool {
    let Found::File { raw, added, .. } = row.found else { return false };
    raw.or(added)
        .is_some_and(|id| row.known().any(|side| side.file.is_some_and(|file| file.item.id == id)) && repo.has(id))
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
