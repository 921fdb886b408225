//! Turns a finished landing's journal round, into the goals and moves of another landing.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    journal::{Change, Folder, Journal, Moves, Part},
    observe::Goal,
    plan::{Side, Version},
    site::Site,
    view::{Listed, Supply, View},
};
use crate::{
    base::bytes::Bytes,
    git::{Item, Mode, Oid, Repo, index::Staging, tree::Trees},
    snapshot::worktree::{self, Worktree},
};

/// A submodule that the landing checked out is left alone if the user has since replaced it, or if its parent has files
/// to put back in its place.
pub fn reversible_parts<'j>(top: &Repo, journal: &'j Journal) -> Result<Vec<&'j Part>> {
    let mut parts = Vec::new();
    for (at, part) in journal.parts.iter().enumerate() {
        let is_contested = || journal.parts[..at].iter().any(|above| replaced_files_at(above, &part.folder));
        if !part.is_fresh || (!is_contested() && is_checked_out(top, part)?) {
            parts.push(part);
        }
    }
    Ok(parts)
}

/// Whether the landing of `part` put a file aside at `folder`, above it or in it.
fn replaced_files_at(part: &Part, folder: &Bytes) -> bool {
    let replaced = part.steps.iter().filter(|step| step.file.as_ref().is_some_and(|file| file.found.is_some()));
    let (mut paths, folder) = (replaced.map(|step| part.folder.join(&step.path)), folder.as_path());
    paths.any(|path| path.as_path().starts_with(folder) || folder.starts_with(path.as_path()))
}

/// Whether the submodule's folder has a checkout of that very repository.
fn is_checked_out(top: &Repo, part: &Part) -> Result<bool> {
    let own = top.git_dir.join(part.git_dir.as_path()).canonicalize().ok();
    Ok(top.submodule(&part.folder)?.is_some_and(|found| found.git_dir.canonicalize().ok() == own))
}

/// What has been staged at new paths in a submodule that is to lose its checkout. Its index will not keep that, since the
/// next checkout writes a new one.
pub fn staged_since(site: &Site, part: &Part) -> Result<Vec<(Bytes, Oid)>> {
    let (survey, mut trees, mut staged) = (site.survey(), Trees::new(&site.repo), Vec::new());
    if part.is_fresh {
        let landed: BTreeSet<&Bytes> = part.steps.iter().map(|step| &step.path).collect();
        for path in survey.staged.iter().filter(|path| !landed.contains(path)) {
            let items = survey.index.get(path, &mut trees)?.0.items().into_iter();
            let blobs = items.filter(|(_, item)| item.mode != Mode::Submodule);
            staged.extend(blobs.map(|(_, item)| (site.folder.join(path), item.id)));
        }
    }
    Ok(staged)
}

/// The site must still be where the landing left it.
pub fn reverse(site: &Site, part: &Part, folder: &Folder) -> Result<(Goal, Moves)> {
    let (repo, survey, moves) = (&site.repo, site.survey(), &part.moves);
    let mut before = View { is_partial: true, ..View::default() };
    let mut after = View { is_partial: true, ..View::default() };
    for step in &part.steps {
        let is_skipped = |skip: bool, index: &Staging| Side::from(index.item().filter(|_| skip)).file;
        let mut was = Listed {
            side: Side {
                index: step.index.before.clone(),
                file: is_skipped(step.hiding.before.skip_worktree, &step.index.before),
            },
            leave_index: step.index.before == step.index.after,
            leave_file: step.file.is_none(),
            ..Listed::default()
        };
        let saved = step.file.as_ref().map(|file| folder.replaced_file(file.slot, &step.path));
        if let Some((saved, found)) = saved.and_then(|saved| saved.symlink_metadata().ok().map(|found| (saved, found)))
        {
            let item = match Worktree::new(repo).mode(&found, None) {
                Some(mode) => Item { mode, id: worktree::raw_id(repo, &saved, &found)? },
                // A folder or a socket, which is only moved back.
                None => Item { mode: Mode::Submodule, id: repo.hash_kind().blob_id(b"") },
            };
            (was.side.file, was.supply) = (Some(Version { item, raw: true }), Supply::Saved(saved));
        }
        before.deleted.insert(step.path.clone());
        before.listed.insert(step.path.clone(), was);
        let side = Side { index: step.index.after.clone(), file: step.file.as_ref().and_then(|file| file.after) };
        after.listed.insert(step.path.clone(), Listed { side, ..Listed::default() });
    }
    let mut refs = Vec::new();
    // What was learnt about a remote stays true.
    for (name, value) in moves.refs.iter().filter(|(name, _)| !name.starts_with("refs/remotes/")) {
        refs.push((name.clone(), Change { before: repo.resolve(name)?, after: value.before }));
    }
    let settings = moves.config.iter().filter(|(key, _)| !key.starts_with("remote."));
    let reversed = Moves {
        position: moves.position.reversed(),
        operation: Change { before: survey.operation.clone(), after: moves.operation.before.clone() },
        config: settings.map(|(key, value)| (key.clone(), value.reversed())).collect(),
        stashes: moves.stashes.reversed(),
        refs,
    };
    Ok((Goal { incoming: before, base: Some(after), stale: None }, reversed))
}
