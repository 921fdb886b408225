//! The sender's half of any handoff: it fences the lane, and captures it.

mod outgoing;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
pub use outgoing::{Outgoing, settle, subject};

use super::{
    Options,
    conversation::outbound::Outbound,
    lanes::{Place, check_submodule_is_held, refusal},
    session, strict, unpark,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Blockers},
        bytes::Bytes,
        clock,
        id::Id,
        progress, threads, user,
    },
    custody::{
        fence,
        lane::{Lane, Peer, SubmoduleSite},
        store::Store,
        stragglers,
        tenure::Custody,
    },
    git::{
        Repo,
        history::{Excluded, History},
    },
    sidecar::{
        FORMAT, Handoff,
        capsule::{Capsule, Link, Source, next_number},
        limits::{Limits, NOTE_CHARACTERS},
        manifest::{Manifest, Snapshot},
        store::{self},
    },
    snapshot::{
        capture::capture,
        position,
        scan::{Scan, Wishes},
    },
};

/// A lane that is on its way out, and its record from before.
pub struct Departure {
    pub lane: Id,
    before: Option<Lane>,
    peer: Peer,
    /// `None` for commits that are only read.
    agents: Option<Outbound>,
    /// A machine is waiting already, so no login hides the time that packing takes.
    pub is_awaited: bool,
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
        let mut departure = Self { lane, before, peer, agents: None, is_awaited: false };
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
        Self { lane: lane.unwrap_or_else(Id::random), before: None, peer, agents: None, is_awaited: false }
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

    pub fn capture(&self, store: &mut Store<'_>, place: &Place, options: &Options, limits: Limits) -> Result<Outgoing> {
        progress::step("Scanning");
        let base = self.before.as_ref().and_then(|lane| lane.base);
        let basis = base.map(|id| store::load(&place.repo, id)).transpose()?.flatten();
        let guess = outgoing::guess(basis.as_ref(), &Bytes::default(), options.full);
        let pack_ahead = || self.is_awaited.then(|| short_history(place, &guess).ok().flatten()).flatten();
        let (packed, outgoing) = threads::both(pack_ahead, || self.capture_on(basis, store, place, options, limits));
        Ok(Outgoing { packed, ..outgoing? })
    }

    fn capture_on(
        &self,
        basis: Option<Handoff>,
        store: &mut Store<'_>,
        place: &Place,
        options: &Options,
        limits: Limits,
    ) -> Result<Outgoing> {
        let (top, record) = (&place.repo, self.before.clone().unwrap_or_default());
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
        if options.fences() && place.is_checked_out {
            blockers.absorb(stragglers::wait_for(&top.root))?;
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
                strict::check_published(top, &scanned.parts[0].snapshot, scanned, &mut blockers)?;
            }
        }
        blockers.check()?;
        let Scan { repos, parts, tally, mut left_behind } = scanned.context("the scan found nothing")?;
        left_behind.extend(packed.left_behind);
        if options.fences() && parts.len() > 1 {
            store.lane(self.lane).submodules =
                parts[1..].iter().map(|part| SubmoduleSite::of(&part.snapshot)).collect();
            store.save()?;
            repos[1..].iter().try_for_each(|submodule| stragglers::wait_for(&submodule.root))?;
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
        Ok(Outgoing { handoff, repos, basis, packed: None, sidecars })
    }
}

/// The history of a lane that has no operation or stash to add to it. A long one waits until the limits are checked.
fn short_history(place: &Place, excluded: &Excluded) -> Result<Option<History>> {
    const MOST_COMMITS: usize = 100;
    let (repo, position) = (&place.repo, place.position.clone());
    let upstream = position::upstream(repo, position.branch.as_deref())?;
    let tips = Snapshot { upstream, ..Snapshot::clean(repo.hash_kind(), position) }.commits();
    let range = repo.range(&tips, excluded)?;
    (range.commits.len() <= MOST_COMMITS).then(|| repo.history(&tips, excluded, range)).transpose()
}

/// A few recent handoffs count as unheard of in any case, since one may have been a copy that never arrived.
fn oldest_copy(lineage: &[Link], own: Id) -> u64 {
    let last_sends: BTreeMap<Id, u64> = lineage.iter().map(|link| (link.sender, link.number)).collect();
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
