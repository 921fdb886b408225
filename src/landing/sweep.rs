//! Drops what no lane and no landing needs any more, so that `.git/handoff` and `refs/handoff` do not grow for ever.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::journal::{self, Folder};
use crate::{
    base::{clock, durable, id::Id},
    custody::{lane::Lane, store::Store},
    git::{Oid, Repo, refs::RefEdit},
    sidecar::{content::private_folder, store::SIDECARS},
};

/// Keeps the commits and staged blobs that a landing replaced.
const UNDO: &str = "refs/handoff/undo/";

/// How many landings in a row `undo` can take back.
const UNDO_DEPTH: usize = 10;

fn needed_by_lanes<'a>(store: &'a Store<'_>) -> impl Iterator<Item = Id> + 'a {
    store.state.lanes.values().flat_map(Lane::snapshots)
}

/// Sets `pins` durably, and deletes the refs of ours that have served their time.
pub fn pin(store: &Store<'_>, repo: &Repo, mut pins: Vec<RefEdit>) -> Result<()> {
    if pins.is_empty() {
        return Ok(());
    }
    let state = &store.state;
    let of_landings = state.landings.iter().flat_map(|past| past.snapshots.iter().copied().chain([past.journal]));
    let live: BTreeSet<String> =
        needed_by_lanes(store).chain(of_landings).chain(state.landing).map(|id| id.to_string()).collect();
    let set: Vec<String> = pins.iter().map(|(name, _)| name.clone()).collect();
    for prefix in [SIDECARS, UNDO] {
        repo.clear_ref_locks_under(prefix)?;
        let is_dead = |name: &String| {
            !set.contains(name) && name[prefix.len()..].split('/').next().is_some_and(|id| !live.contains(id))
        };
        pins.extend(repo.list_refs(prefix)?.into_iter().map(|(name, _)| name).filter(is_dead).map(|name| (name, None)));
    }
    repo.set_own_refs(&pins)
}

/// Removes expired landings, those that were never decided, private content and temporary files.
pub fn sweep(store: &mut Store<'_>) -> Result<()> {
    let expiry = clock::now().saturating_sub(clock::RETENTION);
    if store.state.landings.iter().any(|past| past.time < expiry) {
        store.state.landings.retain(|past| past.time >= expiry);
        store.save()?;
    }
    thin(store)?;
    if let Some(last) = store.state.landings.last() {
        // Empty by now, but for what a crash left.
        durable::remove(&Folder::of(store.repo, last.journal).new_files())?;
    }
    let name = |path: &Path| path.file_name().and_then(|name| name.to_str()?.parse::<Id>().ok());
    let live: BTreeSet<Id> = store.state.landings.iter().map(|past| past.journal).chain(store.state.landing).collect();
    for path in durable::list(&journal::landings(store.repo))? {
        if name(&path).is_some_and(|id| !live.contains(&id)) {
            // Should the state ever be lost, what a landing replaced is still kept for its full time.
            let is_expired = clock::seconds(path.metadata()?.modified()?) < expiry;
            if is_expired || durable::list(&Folder(path.clone()).replaced_files())?.is_empty() {
                durable::remove(&path)?;
            }
        }
    }
    let last_landing = store.state.landings.last().into_iter().flat_map(|past| past.snapshots.iter().copied());
    let live: BTreeSet<Id> = needed_by_lanes(store).chain(last_landing).collect();
    let private = durable::list(&private_folder(store.repo))?
        .into_iter()
        .filter(|path| name(path).is_some_and(|id| !live.contains(&id)));
    let is_temporary =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(durable::TEMPORARY));
    private
        .chain(durable::list(&store.repo.handoff_dir())?.into_iter().filter(is_temporary))
        .try_for_each(|path| durable::remove(&path))
}

/// Of a landing that lies too far back to be undone, only what Git's objects lack is kept as files.
fn thin(store: &mut Store<'_>) -> Result<()> {
    let mut undoable = store.state.landings.iter_mut().rev().filter(|past| past.can_undo);
    let Some(past) = undoable.nth(UNDO_DEPTH) else { return Ok(()) };
    past.can_undo = false;
    let folder = Folder::of(store.repo, past.journal);
    store.save()?;
    for step in folder.read_journal()?.parts.iter().flat_map(|part| &part.steps) {
        let Some((file, stamp)) =
            step.file.as_ref().filter(|file| file.is_also_stored).and_then(|file| Some((file, file.found?)))
        else {
            continue;
        };
        let saved = folder.replaced_file(file.slot, &step.path);
        if saved.symlink_metadata().is_ok_and(|found| !found.is_dir() && stamp.describes(&found)) {
            durable::remove(&saved)?;
        }
    }
    let is_spare =
        |path: &PathBuf| *path == folder.journal() || path.read_dir().is_ok_and(|mut inside| inside.next().is_none());
    if durable::list(&folder.0)?.iter().all(is_spare) { durable::remove(&folder.0) } else { Ok(()) }
}

/// The ref that keeps `object` for as long as `landing` is remembered.
pub fn undo_pin(landing: Id, object: Oid) -> RefEdit {
    (format!("{UNDO}{landing}/{object}"), Some(object))
}
