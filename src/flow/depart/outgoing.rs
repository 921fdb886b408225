//! A captured handoff: what to send of it, and the record of its offer and its fate.

use anyhow::{Context, Result};

use crate::{
    base::{bytes::Bytes, id::Id},
    custody::{
        lane::{Lane, Peer},
        log,
        store::Store,
        tenure::Decider,
        verdict::{Subject, Verdict},
    },
    flow::{lanes::refusal, message::Lack},
    git::{
        Oid, Repo,
        history::{Excluded, History},
        tree::Trees,
    },
    landing::sweep,
    sidecar::{
        Handoff,
        capsule::{Capsule, Kind},
        limits::Limits,
        manifest::Snapshot,
        payload::{Assumed, Payload},
        store::{self, sidecar_ref},
    },
};

pub struct Outgoing {
    pub handoff: Handoff,
    /// One for each snapshot.
    pub repos: Vec<Repo>,
    /// What this worktree last sent or landed.
    pub basis: Option<Handoff>,
    pub(super) packed: Option<History>,
    /// Empty for one that was stored by an earlier attempt.
    pub(super) sidecars: Vec<Oid>,
}

pub fn subject(capsule: &Capsule) -> Subject {
    Subject { id: capsule.id, sender: capsule.source.clone, lane: capsule.lane }
}

/// The commits of the repository at `folder` that a machine is taken to have, until it says otherwise.
pub(super) fn guess(basis: Option<&Handoff>, folder: &Bytes, full: bool) -> Excluded {
    let before = basis.filter(|_| !full).and_then(|basis| basis.manifest.snapshot_at(folder));
    Excluded { commits: before.map(Snapshot::commits).unwrap_or_default(), published: !full }
}

impl Outgoing {
    /// The handoff that an earlier attempt captured.
    pub fn stored(top: &Repo, lane: &Lane, id: Id) -> Result<Self> {
        let top = top.worktree(&lane.worktree)?.map_or_else(|| top.reopen(), Ok)?;
        let handoff = store::load(&top, id)?
            .with_context(|| format!("{} is gone; `git handoff abort` takes the lane back", sidecar_ref(id)))?;
        let submodule = |snapshot: &Snapshot| {
            top.submodule(&snapshot.path())?.with_context(|| format!("the submodule {} is gone", snapshot.path()))
        };
        let mut repos = handoff.manifest.snapshots[1..].iter().map(submodule).collect::<Result<Vec<_>>>()?;
        repos.insert(0, top);
        Ok(Self { handoff, repos, basis: None, packed: None, sidecars: Vec::new() })
    }

    pub fn is_first_attempt(&self) -> bool {
        !self.sidecars.is_empty()
    }

    /// Names the sidecars, so that they outlast `git gc`. Comes before [`Outgoing::record_offer`].
    pub fn pin(&self, store: &Store<'_>) -> Result<()> {
        let name = sidecar_ref(self.handoff.capsule.id);
        self.repos
            .iter()
            .zip(&self.sidecars)
            .try_for_each(|(repo, sidecar)| sweep::pin(store, repo, vec![(name.clone(), Some(*sidecar))]))
    }

    /// From here on somebody may take the handoff, and only a verdict lifts the fence.
    pub fn record_offer(&self, store: &mut Store<'_>, peer: Peer, decider: Decider) -> Result<()> {
        let capsule = &self.handoff.capsule;
        let lane = store.lane(capsule.lane);
        match capsule.kind {
            _ if lane.tenure.has_seen(capsule.id) => {}
            Kind::Handoff => lane.tenure.offer(capsule.link(), decider).map_err(|why| refusal(why, lane))?,
            Kind::Copy => {
                lane.tenure.extend(capsule.link());
                (lane.base, lane.worktree, lane.peer, lane.time) =
                    (Some(capsule.id), self.repos[0].worktree_name(), Some(peer), capsule.time);
            }
            Kind::Standby => {}
        }
        store.save()
    }

    pub fn payload(&self, assumed: &Assumed<'_>, limits: Limits) -> Result<Payload<'_>> {
        Payload::prepare(&self.handoff, &self.repos, assumed, limits)
    }

    /// What a machine is taken to have: a guess, or what it has said.
    pub fn assumed(&self, lack: Option<&Lack>, full: bool) -> Assumed<'_> {
        let basis = self.basis.as_ref().filter(|_| !full && lack.is_none_or(|lack| lack.has_basis));
        let history = self.handoff.manifest.snapshots.iter().enumerate().map(|(part, snapshot)| {
            match lack.and_then(|lack| lack.landmarks.get(part)?.as_ref()) {
                Some(landmarks) => Excluded { commits: landmarks.clone(), published: false },
                None => guess(self.basis.as_ref(), &snapshot.path(), full),
            }
        });
        Assumed { history: history.collect(), basis, packed: self.packed.as_ref() }
    }

    /// What anybody can get from origin. A submodule that origin's commits lack has to travel whole.
    pub fn assumed_from_origin(&self, full: bool) -> Result<Assumed<'_>> {
        let mut history: Vec<Excluded> = Vec::new();
        let mut trees = Trees::new(&self.repos[0]);
        let mut published_tree = None;
        for (snapshot, repo) in self.handoff.manifest.snapshots.iter().zip(&self.repos) {
            let tracked = repo
                .origin()
                .filter(|_| !full)
                .map(|origin| repo.list_refs(&format!("refs/remotes/{origin}/")))
                .transpose()?;
            let mut excluded =
                Excluded { commits: tracked.into_iter().flatten().map(|(_, tip)| tip).collect(), published: false };
            let path = snapshot.path();
            if path.is_empty() && self.repos.len() > 1 {
                published_tree =
                    trees.of_commit(repo.range(&snapshot.position.commits(), &excluded)?.boundary.first().copied())?;
            }
            let mut is_known = path.is_empty();
            for above in path.folders().chain([&path[..]]) {
                is_known |= trees.get(published_tree, above)?.is_some();
            }
            excluded.commits.retain(|_| is_known);
            history.push(excluded);
        }
        Ok(Assumed { history, ..Assumed::default() })
    }
}

/// Takes in the verdict on a lane's open offer, durably.
pub fn settle(store: &mut Store<'_>, lane: Id, id: Id, from: Decider, verdict: Verdict) -> Result<()> {
    let (repo, lane) = (store.repo, store.lane(lane));
    if lane.settle(id, from, verdict) {
        log::record(repo, lane, Some(id), if verdict == Verdict::Refused { "taken back" } else { "accepted" }, "");
    }
    store.save()
}
