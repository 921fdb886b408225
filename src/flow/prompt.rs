//! The few words that a shell prompt shows for a fenced lane. No lock, no network and no write.

use anyhow::Result;

use crate::{
    custody::{fence, store::State},
    git::Repo,
    snapshot::position,
};

/// `None` unless this worktree's lane is fenced.
pub fn words(repo: &Repo) -> Result<Option<String>> {
    if !fence::is_up(repo) {
        return Ok(None);
    }
    let state = State::read(repo)?;
    let lane = state.lane_at(repo, &position::position(repo)?).map(|id| &state.lanes[&id]);
    Ok(lane.filter(|lane| lane.tenure.is_fenced()).map(|lane| {
        let way = if lane.tenure.arrival.is_some() { "arriving from" } else { "handed to" };
        format!("{} {way} {}", inert(lane.branch.as_deref().unwrap_or("HEAD")), inert(lane.peer_name()))
    }))
}

/// Without any character that some shell or prompt would expand.
fn inert(name: &str) -> String {
    name.chars().map(|c| if c.is_alphanumeric() || " -_./:@+".contains(c) { c } else { '?' }).collect()
}
