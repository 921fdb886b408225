//! Which lanes `--all` takes, and which need a standby copy.

use anyhow::Result;

use super::{Options, drift::rescan, lanes::Place};
use crate::{
    custody::store::State,
    sidecar::{manifest::Entry, store},
    snapshot::selection::standing_patterns,
};

pub fn has_something_to_send(place: &Place, state: &State, options: &Options) -> Result<bool> {
    Ok(place.has_work()? || has_extras(place, state, options)?)
}

/// Stashes and ignored files, of which `git status` says nothing. A file counts even if it is as it was last sent, since
/// that handoff may have been undone, or have gone elsewhere.
fn has_extras(place: &Place, state: &State, options: &Options) -> Result<bool> {
    let repo = &place.repo;
    let lane = place.lane(state).map(|id| &state.lanes[&id]).filter(|lane| lane.worktree == repo.worktree_name());
    let last = lane.and_then(|lane| lane.base).map(|id| store::load(repo, id)).transpose()?.flatten();
    let previous = last.as_ref().map(|last| &last.manifest);
    let entries = previous.iter().flat_map(|manifest| &manifest.snapshots).flat_map(|snapshot| &snapshot.entries);
    // A submodule may have patterns of its own.
    let may_have_any = options.stash
        || !options.include.is_empty()
        || entries.filter_map(Entry::carried).next().is_some()
        || !standing_patterns(&repo.root)?.is_empty()
        || repo.root.join(".gitmodules").exists();
    if !may_have_any {
        return Ok(false);
    }
    let tally = rescan(place, previous, options)?.tally;
    Ok(tally.stashes + tally.untracked > 0)
}
