//! The sender's half of any handoff: fence, capture, and record the offer.

use anyhow::{Context, Result};

use super::{
    Options,
    conversation::outbound::Outbound,
    lanes::{Place, check_submodule_is_held, refusal},
    message::Lack,
    session,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Blockers},
        clock,
        id::Id,
        progress, user,
    },
    custody::{
        lane::{Lane, Peer, SubmoduleSite},
        log,
        store::Store,
        tenure::{Custody, Decider},
        verdict::{Subject, Verdict},
    },
    git::{Oid, Repo, history::Excluded},
    landing::sweep,
    sidecar::{
        FORMAT, Handoff,
        capsule::{Capsule, Kind, Link, Source, next_number},
        limits::{Limits, NOTE_CHARACTERS},
        manifest::{Manifest, Snapshot},
        payload::Assumed,
        store::{self, sidecar_ref},
    },
    snapshot::{
        capture::capture,
        scan::{Scan, Wishes},
    },
};

/// A captured handoff.
pub struct Outgoing {
    pub handoff: Handoff,
    /// One for each snapshot.
    pub repos: Vec<Repo>,
    /// What this worktree last sent or landed.
    pub basis: Option<Handoff>,
    /// Empty for one that was stored by an earlier attempt.
    sidecars: Vec<Oid>,
}

/// A lane that is on its way out, and its record from before.
pub struct Departure {
    pub lane: Id,
    before: Option<Lane>,
    peer: Peer,
    /// `None` for commits that are only read.
    agents: Option<Outbound>,
}

pub fn subject(capsule: &Capsule) -> Subject {
    Subject { id: capsule.id, sender: capsule.source.clone, lane: capsule.lane }
}

impl Departure {
    /// Fences the lane durably, unless it is only to be copied or looked at.
    pub fn begin(store: &mut Store<'_>, place: &Place, peer: Peer, options: &Options) -> Result<Self> {
        if options.fences() && crate::custody::fence::is_fenced_by_parent(&place.repo)? {
            let fix = "git -C \"$(git rev-parse --show-superproject-working-tree)\" handoff pull";
            return Err(Blocker::new("lane-fenced", "this submodule was handed off with its parent", fix).into());
        }
        let known = place.lane(&store.state);
        let before = known.map(|id| store.state.lanes[&id].clone());
        if let Some(lane) = &before {
            lane.tenure.clone().prepare().map_err(|why| refusal(why, lane))?;
            if lane.has_only_parked_work() {
                return Err(super::unpark::still_parked(lane).into());
            }
        }
        let mut agents = Outbound::new(place, &store.state, options)?;
        let may_fence = agents.prepare()?;
        let lane = if options.dry_run {
            known.unwrap_or_else(Id::random)
        } else {
            store.ensure_lane(&place.repo, &place.position)?
        };
        let mut departure = Self { lane, before, peer, agents: None };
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
        Self { lane: lane.unwrap_or_else(Id::random), before: None, peer, agents: None }
    }

    /// Lifts a fence under which nothing was offered.
    pub fn cancel(&self, store: &mut Store<'_>) -> Result<()> {
        store.reload()?;
        if let Some(lane) =
            store.state.lanes.get_mut(&self.lane).filter(|lane| lane.tenure.custody == Custody::Preparing)
        {
            lane.tenure.cancel();
            (lane.peer, lane.submodules) = (self.before.as_ref().and_then(|before| before.peer.clone()), Vec::new());
        }
        store.save()
    }

    pub fn capture(&self, store: &mut Store<'_>, place: &Place, options: &Options, limits: Limits) -> Result<Outgoing> {
        progress::step("Scanning");
        let (top, record) = (&place.repo, self.before.clone().unwrap_or_default());
        let basis = record.base.map(|id| store::load(top, id)).transpose()?.flatten();
        let previous = basis.as_ref().filter(|_| record.worktree == top.worktree_name()).map(|basis| &basis.manifest);
        let (number, clone) = (next_number(&record.tenure.lineage), store.state.clone);
        let wishes = Wishes {
            include: &options.include,
            stashes: options.stash,
            previous,
            number,
            oldest_copy: oldest_copy(&record.tenure.lineage, clone),
        };
        let mut blockers = Blockers::default();
        if options.note.chars().count() > NOTE_CHARACTERS {
            let title = format!("the note is longer than {NOTE_CHARACTERS} characters");
            blockers.add(Blocker::new("too-large", title, format!("{AGAIN} -m ''")).detail("Put the rest in a file."));
        }
        let scanned = blockers.absorb(place.scan(&wishes))?;
        let packed = self.agents.as_ref().map(|agents| agents.pack(place, self.lane, scanned.as_ref(), limits));
        let packed = blockers.absorb(packed.transpose())?.flatten().unwrap_or_default();
        if let Some(scanned) = &scanned {
            for (repo, part) in scanned.repos.iter().zip(&scanned.parts).skip(1) {
                blockers.absorb(check_submodule_is_held(repo, &part.snapshot.position))?;
            }
            blockers.absorb(limits.check_paths(scanned.path_count() + packed.attached.len()))?;
            blockers.absorb(limits.check_sizes([scanned.sizes(), packed.sizes()].concat()))?;
            if options.strict {
                super::strict::check_published(top, &scanned.parts[0].snapshot, scanned, &mut blockers)?;
            }
        }
        blockers.check()?;
        let Scan { repos, parts, tally, mut left_behind } = scanned.context("the scan found nothing")?;
        left_behind.extend(packed.left_behind);
        if options.fences() && parts.len() > 1 {
            let site =
                |snapshot: &Snapshot| SubmoduleSite { path: snapshot.path(), position: snapshot.position.clone() };
            store.lane(self.lane).submodules = parts[1..].iter().map(|part| site(&part.snapshot)).collect();
            store.save()?;
        }
        progress::step("Capturing");
        let (id, repository) = (Id::random(), session::identity(store)?);
        let captured = capture(id, &repos, parts, &packed.attached, previous)?;
        let position = captured.snapshots[0].position.clone();
        let manifest = Manifest { snapshots: captured.snapshots, attachments: captured.attachments, left_behind };
        let handoff = Handoff::new(manifest, |manifest| Capsule {
            format: FORMAT,
            id,
            time: clock::now(),
            kind: options.kind(),
            lane: self.lane,
            lineage: record.tenure.lineage.clone(),
            source: source(top, clone),
            repository,
            position,
            tally,
            note: packed.note.chars().take(NOTE_CHARACTERS).collect(),
            brief: packed.brief,
            conversations: packed.conversations,
            manifest,
        })?;
        let written =
            captured.writers.into_iter().enumerate().map(|(part, writer)| store::write(&handoff, part, writer));
        let sidecars = written.collect::<Result<_>>()?;
        Ok(Outgoing { handoff, repos, basis, sidecars })
    }
}

/// A few recent handoffs count as unheard of in any case, since one may have been a copy that never arrived.
fn oldest_copy(lineage: &[Link], own: Id) -> u64 {
    let last_sends: std::collections::BTreeMap<Id, u64> =
        lineage.iter().map(|link| (link.sender, link.number)).collect();
    let others = last_sends.into_iter().filter(|(sender, _)| *sender != own).map(|(_, number)| number);
    others.fold(next_number(lineage).saturating_sub(3), u64::min)
}

fn source(top: &Repo, clone: Id) -> Source {
    let name = top.config.text("user.name").or_else(|| std::env::var("USER").ok()).unwrap_or_else(|| "somebody".into());
    Source {
        clone,
        machine: user::host_name(),
        user: name,
        path: user::under_home(&top.root).unwrap_or(&top.root).into(),
    }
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
        Ok(Self { handoff, repos, basis: None, sidecars: Vec::new() })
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

    /// What a machine is taken to have: a guess, or what it has said.
    pub fn assumed(&self, lack: Option<&Lack>, full: bool) -> Assumed<'_> {
        let basis = self.basis.as_ref().filter(|_| !full && lack.is_none_or(|lack| lack.has_basis));
        let history = self.handoff.manifest.snapshots.iter().enumerate().map(|(part, snapshot)| {
            match lack.and_then(|lack| lack.landmarks.get(part)?.as_ref()) {
                Some(landmarks) => Excluded { commits: landmarks.clone(), published: false },
                None => {
                    let before = self
                        .basis
                        .as_ref()
                        .filter(|_| !full)
                        .and_then(|basis| basis.manifest.snapshot_at(&snapshot.path()));
                    Excluded { commits: before.map(Snapshot::commits).unwrap_or_default(), published: !full }
                }
            }
        });
        Assumed { history: history.collect(), basis }
    }

    /// What anybody can get from origin. A submodule that origin's commits lack has to travel whole.
    pub fn assumed_from_origin(&self, full: bool) -> Result<Assumed<'_>> {
        let mut history: Vec<Excluded> = Vec::new();
        let mut trees = crate::git::tree::Trees::new(&self.repos[0]);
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
        Ok(Assumed { history, basis: None })
    }
}

/// Takes in the verdict on a lane's open offer, durably.
pub fn settle(store: &mut Store<'_>, lane: Id, id: Id, from: Decider, verdict: Verdict) -> Result<()> {
    let (repo, lane) = (store.repo, store.lane(lane));
    if lane.tenure.settle(id, from, verdict) {
        let is_accepted = verdict != Verdict::Refused;
        lane.base = Some(id).filter(|_| is_accepted || lane.parked).or(lane.base);
        lane.submodules.retain(|_| is_accepted);
        lane.relay = None;
        log::record(repo, lane, Some(id), if is_accepted { "accepted" } else { "taken back" }, "");
    }
    store.save()
}
