//! A handoff that is taken back was never anybody else's, so if its copy here was parked, that was the only one.

use anyhow::{Context, Result};

use super::{
    Nobody, Options,
    lanes::naming,
    receive::{Gate, Reception},
    report::Report,
};
use crate::{
    base::{blocker::Blocker, bytes::Bytes, id::Id},
    custody::{
        lane::{Lane, Peer},
        store::Store,
    },
    landing::site::Site,
    sidecar::store,
};

/// Nothing new may be sent from such a lane, since that would be the end of what is parked.
pub(super) fn still_parked(lane: &Lane) -> Blocker {
    let title = format!("{} was taken back, but its uncommitted work is still parked", lane.name());
    Blocker::new("lane-parked", title, command(lane))
        .detail("Put it back first, or drop it with `git handoff release --discard`.")
}

pub(super) fn command(lane: &Lane) -> String {
    naming("git handoff abort", lane.branch.as_deref())
}

/// Lands the lane's own handoff again, as a copy, if the lane needs that; and adds to `report`.
pub(super) fn put_back(store: &mut Store<'_>, id: Id, mut report: Report) -> Result<Report> {
    let lane = store.state.lanes[&id].clone();
    let Some(sent) = lane.base.filter(|_| lane.has_only_parked_work()) else { return Ok(report) };
    let handoff = store::load(store.repo, sent)?.with_context(|| format!("{} is gone", store::sidecar_ref(sent)))?;
    let worktree = store.repo.worktree(&lane.worktree)?.map_or_else(|| store.repo.reopen(), Ok)?;
    let options = Options { keep: true, yes: true, ..Options::default() };
    let peer = lane.peer.clone().unwrap_or(Peer { name: "this clone".into(), address: None });
    let landed = Reception::open(store, Site::new(worktree, Bytes::default()), handoff, &options, lane.key.clone())?
        .land(store, peer, &options, &Nobody, Gate::Own(&mut || Ok(())))?;
    report.notices.extend(landed.path.iter().map(|path| format!("Its parked work is back in {path}.")));
    Ok(Report { unchanged: false, path: landed.path, kept: landed.kept, surprises: landed.surprises, ..report })
}
