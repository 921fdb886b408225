//! Claims a handoff where another than this clone decides it.

use anyhow::Result;

use super::Reception;
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Stop},
        clock,
        id::Id,
        progress,
    },
    custody::{
        lane::{Claim, Lane},
        store::Store,
        tenure::Arrival,
        verdict::Verdict,
    },
};

impl Reception {
    /// Records the claim, makes it, and returns its nonce if it won.
    pub(super) fn claim(
        &self,
        store: &mut Store<'_>,
        lane: Id,
        claim: Claim,
        fresh: Id,
        ask: &mut dyn FnMut(&mut Store<'_>, Id, bool) -> Result<Verdict>,
    ) -> Result<Id> {
        let (id, peer) = (self.handoff.capsule.id, claim.peer.name.clone());
        progress::step(&format!("Claiming at {peer}"));
        let record = store.state.lanes.entry(lane).or_insert_with(|| Lane {
            branch: self.branch.clone(),
            worktree: self.top().repo.worktree_name(),
            ..Lane::default()
        });
        let is_first = !matches!(record.tenure.arrival, Some(Arrival::Claiming { .. }));
        let nonce = record.tenure.claim(id, fresh);
        (record.claim, record.time) = (Some(claim), clock::now());
        store.save()?;
        let (verdict, error) = match ask(store, nonce, is_first) {
            Ok(verdict) => (verdict, None),
            Err(error) if is_first && matches!(Stop::of(&error), Stop::Blocked(_)) => (Verdict::Refused, Some(error)),
            Err(error) => return Err(error),
        };
        let record = store.lane(lane);
        if record.tenure.hear_claim(id, verdict) {
            return Ok(nonce);
        }
        record.claim = None;
        store.save()?;
        let how = if verdict == Verdict::Refused { "its sender took it back" } else { "another clone took it first" };
        Err(error.unwrap_or_else(|| {
            Blocker::new("already-accepted", format!("the handoff is no longer on offer at {peer}: {how}"), AGAIN)
                .into()
        }))
    }
}
