//! Scans a lane that is leaving, checks it against the limits, and stores it as a handoff.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Departure, Outgoing, Packing, outgoing};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Blockers},
        bytes::Bytes,
        clock,
        id::Id,
        progress, threads, user,
    },
    custody::{lane::SubmoduleSite, store::Store, stragglers},
    flow::{
        Options,
        conversation::pack::Packed,
        lanes::{Place, check_submodule_is_held},
        session, strict,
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

impl Departure {
    pub fn capture(&self, store: &mut Store<'_>, place: &Place, options: &Options, limits: Limits) -> Result<Outgoing> {
        progress::step("Scanning");
        let base = self.before.as_ref().and_then(|lane| lane.base);
        let basis = base.map(|id| store::load(&place.repo, id)).transpose()?.flatten();
        let guess = outgoing::guess(basis.as_ref(), &Bytes::default(), options.full);
        let pack = || short_history(place, &guess).ok().flatten();
        let (packed, outgoing) = threads::both_if(self.packing == Packing::WithScan, pack, || {
            self.capture_on(basis, &guess, store, place, options, limits)
        });
        outgoing.map(|outgoing| Outgoing { packed: packed.flatten().or(outgoing.packed), ..outgoing })
    }

    /// What would travel, or every reason why it cannot. No file's content is read yet.
    fn scan(&self, place: &Place, wishes: &Wishes<'_>, options: &Options, limits: Limits) -> Result<(Scan, Packed)> {
        let mut blockers = Blockers::default();
        if options.note.chars().count() > NOTE_CHARACTERS {
            let title = format!("the note is longer than {NOTE_CHARACTERS} characters");
            blockers.add(Blocker::new("too-large", title, format!("{AGAIN} -m ''")).detail("Put the rest in a file."));
        }
        if options.fences() && place.is_checked_out {
            blockers.absorb(stragglers::wait_for(&place.repo.root))?;
        }
        let scanned = blockers.absorb(place.scan(wishes))?;
        let packed = self.agents.as_ref().map(|agents| agents.pack(place, self.lane, scanned.as_ref(), limits));
        let packed = blockers.absorb(packed.transpose())?.flatten().unwrap_or_default();
        if let Some(scanned) = &scanned {
            for (repo, part) in scanned.repos.iter().zip(&scanned.parts).skip(1) {
                blockers.absorb(check_submodule_is_held(repo, &part.snapshot.position))?;
            }
            blockers.absorb(limits.check_paths(scanned.path_count() + packed.attached.len()))?;
            blockers.absorb(limits.check_sizes([scanned.sizes(), packed.sizes()].concat()))?;
            if options.strict {
                strict::check_published(&place.repo, &scanned.parts[0].snapshot, scanned, &mut blockers)?;
            }
        }
        blockers.check()?;
        Ok((scanned.context("the scan found nothing")?, packed))
    }

    fn capture_on(
        &self,
        basis: Option<Handoff>,
        guess: &Excluded,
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
        let (Scan { repos, mut parts, tally, mut left_behind }, packed) = self.scan(place, &wishes, options, limits)?;
        left_behind.extend(packed.left_behind);
        if options.fences() && parts.len() > 1 {
            store.lane(self.lane).submodules =
                parts[1..].iter().map(|part| SubmoduleSite::of(&part.snapshot)).collect();
            store.save()?;
            repos[1..].iter().try_for_each(|submodule| stragglers::wait_for(&submodule.root))?;
        }
        progress::step("Capturing");
        let (id, repository) = (Id::random(), session::identity(store)?);
        let (tips, known) = (parts[0].snapshot.commits(), parts[0].unpublished.take());
        let pack = || {
            let range = known.filter(|_| *guess == Excluded::PUBLISHED).map_or_else(|| top.range(&tips, guess), Ok);
            // A fault is met again when the payload is made.
            range.and_then(|range| top.history(&tips, guess, range)).ok()
        };
        let (history, captured) = threads::both_if(self.packing == Packing::WithCapture, pack, || {
            capture(id, &repos, parts, &packed.attached, previous)
        });
        let captured = captured?;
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
        Ok(Outgoing { handoff, repos, basis, packed: history.flatten(), sidecars })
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
