//! The sender's half of any handoff: it begins with the fence.

mod capturing;
mod outgoing;

use anyhow::Result;
pub use outgoing::{Outgoing, settle, subject};

use super::{
    Options,
    conversation::outbound::Outbound,
    lanes::{Place, refusal},
    unpark,
};
use crate::{
    base::{blocker::Blocker, clock, id::Id},
    custody::{
        fence,
        lane::{Lane, Peer},
        store::Store,
        tenure::Custody,
    },
};

/// A lane that is on its way out, and its record from before.
pub struct Departure {
    pub lane: Id,
    before: Option<Lane>,
    peer: Peer,
    /// `None` for commits that are only read.
    agents: Option<Outbound>,
    pub packing: Packing,
}

/// When the lane's commits are packed.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// Once the route has said what the other side has.
    Later,
    /// On a guess of what a machine has.
    WithCapture,
    /// Sooner still, for a machine that is waiting already, so that no login hides the time.
    WithScan,
}

impl Departure {
    /// Fences the lane durably, unless it is only to be copied or looked at.
    pub fn begin(store: &mut Store<'_>, place: &Place, peer: Peer, options: &Options) -> Result<Self> {
        if options.fences() && fence::is_fenced_by_parent(&place.repo)? {
            let fix = "git -C \"$(git rev-parse --show-superproject-working-tree)\" handoff pull";
            return Err(Blocker::new("lane-fenced", "this submodule was handed off with its parent", fix).into());
        }
        let known = place.lane(&store.state);
        let before = known.map(|id| store.state.lanes[&id].clone());
        if let Some(lane) = &before {
            lane.tenure.clone().prepare().map_err(|why| refusal(why, lane))?;
            if lane.has_only_parked_work() {
                return Err(unpark::still_parked(lane).into());
            }
        }
        let mut agents = Outbound::new(place, &store.state, options)?;
        let may_fence = agents.prepare()?;
        let lane = if options.dry_run {
            known.unwrap_or_else(Id::random)
        } else {
            store.ensure_lane(&place.repo, &place.position)?
        };
        let mut departure = Self { lane, before, peer, agents: None, packing: Packing::Later };
        if options.fences() && may_fence {
            let record = store.lane(lane);
            record.tenure.custody = Custody::Preparing;
            (record.peer, record.time, record.pinned) =
                (Some(departure.peer.clone()), clock::now(), place.position.detached);
            if place.is_checked_out && record.worktree != place.repo.worktree_name() {
                (record.worktree, record.base) = (place.repo.worktree_name(), None);
            }
            if let Err(error) = store.save().and_then(|()| agents.await_stop()) {
                return departure.cancel(store).and(Err(error));
            }
        }
        departure.agents = Some(agents);
        Ok(departure)
    }

    /// For commits that are only read, which concerns no lane's custody.
    pub fn unrecorded(lane: Option<Id>, peer: Peer) -> Self {
        Self { lane: lane.unwrap_or_else(Id::random), before: None, peer, agents: None, packing: Packing::Later }
    }

    /// Lifts a fence under which nothing was offered. A place that did not take the lane is not its other end.
    pub fn cancel(&self, store: &mut Store<'_>) -> Result<()> {
        store.reload()?;
        if let Some(lane) = store.state.lanes.get_mut(&self.lane) {
            lane.tenure.cancel();
            let before = self.before.clone().unwrap_or_default();
            if !lane.tenure.is_fenced() && lane.tenure.lineage == before.tenure.lineage {
                (lane.peer, lane.time, lane.submodules) = (before.peer, before.time, Vec::new());
            }
        }
        store.save()
    }
}
