//! Decides a landing with one write, and rolls it forward. Every step after that write can be taken again.

mod files;
mod repository;

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::{
    draft::Draft,
    journal::{self, Change, Folder, Journal, Purpose},
    site::Site,
    stage::Staged,
    sweep,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        clock, durable, fail_point,
        id::Id,
        progress, text, threads,
    },
    custody::{
        lane::{Lane, SubmoduleSite},
        log,
        store::{PastLanding, State, Store},
    },
    git::{Mode, Oid, Repo, lock::GitLock, refs::RefEdit},
};

/// A landing whose files and journal are durable, and whose indexes are locked.
pub struct Ready<'s> {
    journal: Journal,
    top: &'s Repo,
    held: Vec<(&'s Site, GitLock)>,
}

/// A file that had changed since it was planned for, and where that version is now.
pub type Surprise = (Bytes, Bytes);

pub struct Terms {
    pub purpose: Purpose,
    pub lane: Id,
    /// Each lane's record once it has finished.
    pub lanes: Vec<(Id, Option<Lane>)>,
    /// For each site, refs that keep the objects that it needs.
    pub pins: Vec<Vec<RefEdit>>,
}

impl<'s> Ready<'s> {
    pub fn new(store: &Store<'_>, drafts: &[Draft<'s>], staged: Staged, terms: Terms) -> Result<Self> {
        let top = &drafts[0].site.repo;
        let before = |id: &Id| store.state.lanes.get(id).cloned().map(without_arrival);
        let lanes = terms.lanes.into_iter().map(|(id, after)| (id, Change { before: before(&id), after })).collect();
        let (id, worktree) = (staged.id, top.worktree_name());
        let journal = Journal {
            format: journal::FORMAT,
            id,
            purpose: terms.purpose,
            worktree,
            lane: terms.lane,
            lanes,
            parts: staged.parts,
        };
        let (folder, mut written) = (Folder::of(top, id), staged.written);
        folder.write_journal(&journal).context("cannot write the landing's journal")?;
        written.push(folder.journal());
        let pin = |(at, draft): (usize, &Draft<'_>)| {
            let replaced = replaced_objects(draft).into_iter();
            let kept = replaced.map(|object| sweep::undo_pin(id, object));
            sweep::pin(store, &draft.site.repo, kept.chain(terms.pins.get(at).into_iter().flatten().cloned()).collect())
        };
        let (flushed, pinned) =
            threads::both(|| durable::flush_all(&written), || drafts.iter().enumerate().try_for_each(pin));
        pinned.and(flushed)?;
        fail_point::reach("a landing is staged")?;
        let mut held = Vec::new();
        for Draft { site, .. } in drafts {
            held.push((*site, site.repo.lock_index()?));
            if !site.is_fresh && !site.survey().still_holds(&site.repo)? {
                return Err(Blocker::new(
                    "still-changing",
                    "Git changed the destination while the landing was prepared",
                    AGAIN,
                )
                .into());
            }
        }
        Ok(Self { journal, top, held })
    }

    /// Puts the decision in the state. The caller adds its own part of it, and saves.
    pub fn decide(&self, store: &mut Store<'_>) {
        let journal = &self.journal;
        store.state.landing = Some(journal.id);
        let subject = if let Purpose::Land { handoff, .. } = journal.purpose { handoff } else { journal.id };
        let lane = store.lane(journal.lane);
        lane.tenure.begin_landing(subject);
        (lane.worktree, lane.time) = (journal.worktree.clone(), clock::now());
        let [top, submodules @ ..] = &journal.parts[..] else { return };
        (lane.branch, lane.pinned) = (top.moves.position.after.branch.clone(), top.moves.position.before.detached);
        let site = |part: &journal::Part| SubmoduleSite {
            path: part.folder.clone(),
            position: part.moves.position.before.clone(),
        };
        lane.submodules = submodules.iter().filter(|part| !part.is_fresh).map(site).collect();
    }

    /// Only once the decision is saved.
    pub fn apply(self, store: &mut Store<'_>) -> Result<Vec<Surprise>> {
        roll_forward(store, self.top, &self.journal, Some(self.held))
            .context("the landing is decided but has not finished")
    }

    /// For a landing that nobody else has a say in.
    pub fn decide_and_apply(self, store: &mut Store<'_>) -> Result<Vec<Surprise>> {
        self.decide(store);
        store.save()?;
        self.apply(store)
    }
}

fn without_arrival(mut lane: Lane) -> Lane {
    (lane.tenure.arrival, lane.claim) = (None, None);
    lane
}

/// The commits and staged blobs that the landing lets go of, and that `undo` would need.
fn replaced_objects(draft: &Draft<'_>) -> BTreeSet<Oid> {
    let (moves, repo) = (&draft.moves, &draft.site.repo);
    let tips = moves.refs.iter().filter_map(|(name, tip)| tip.before.filter(|_| name.starts_with("refs/heads/")));
    let commits = tips.chain(moves.position.before.detached).chain(moves.operation.before.commits.iter().copied());
    let after = moves.position.after.commits();
    let commits = commits.filter(|commit| !repo.is_near(*commit, &after));
    let own = draft.rows.iter().filter(|row| {
        row.known().all(|side| side.index != row.index) || row.stale.is_some() && row.index != row.head.into()
    });
    let blobs = own.flat_map(|row| row.index.items()).filter(|(_, item)| item.mode != Mode::Submodule);
    commits.chain(blobs.map(|(_, item)| item.id)).collect()
}

/// Finishes a landing that was decided and then interrupted, if there is one.
pub fn resume(store: &mut Store<'_>) -> Result<Option<(Journal, Vec<Surprise>)>> {
    let Some(id) = store.state.landing else { return Ok(None) };
    let journal = Folder::of(store.repo, id).read_journal()?;
    let surprises = match store.repo.worktree(&journal.worktree)? {
        Some(top) => roll_forward(store, &top, &journal, None).context("cannot finish an interrupted landing")?,
        None => {
            let title = format!("an interrupted landing needs the worktree {}, which is missing", journal.worktree);
            let commit = journal.parts[0].moves.position.before.commit().map(String::from).unwrap_or_default();
            let fix = format!(
                "git worktree prune && git worktree add --detach ../{} {commit}",
                text::shell_word(&journal.worktree)
            );
            return Err(Blocker::new("worktree-missing", title, fix).into());
        }
    };
    Ok(Some((journal, surprises)))
}

fn roll_forward(
    store: &mut Store<'_>,
    top: &Repo,
    journal: &Journal,
    held: Option<Vec<(&Site, GitLock)>>,
) -> Result<Vec<Surprise>> {
    progress::step("Landing");
    let finished = once_finished(store.state.clone(), journal);
    let ((), surprises) = threads::both(|| store.foresee(&finished), || apply_parts(top, journal, held));
    let surprises = surprises?;
    store.state = finished;
    store.save()?;
    record(store, journal);
    Ok(surprises)
}

/// `held` is `None` for a landing that was interrupted.
fn apply_parts(top: &Repo, journal: &Journal, held: Option<Vec<(&Site, GitLock)>>) -> Result<Vec<Surprise>> {
    let (folder, is_resumed) = (Folder::of(top, journal.id), held.is_none());
    let mut held = held.into_iter().flatten();
    let mut surprises = Vec::new();
    let parts = journal.parts.iter().map(|part| (part, held.next()));
    // Innermost first, so that each parent finds the folder empty.
    let (leaving, staying): (Vec<_>, Vec<_>) = parts.partition(|(part, _)| part.loses_its_checkout());
    for (part, held) in leaving.into_iter().rev().chain(staying) {
        let reopened;
        let (repo, index, lock) = match held {
            Some((site, lock)) => (&site.repo, Some(&*site.survey().index).filter(|index| index.is_current()), lock),
            None => {
                reopened = part.open(top)?;
                (&reopened, None, reopened.lock_index()?)
            }
        };
        let place_files = || {
            let touched = files::apply(repo, part, &folder)?;
            let flush_and_compare = || durable::flush_all(&touched).and_then(|()| files::surprises(part, &folder));
            let (surprises, indexed) =
                threads::both(flush_and_compare, || repository::apply_index(repo, part, index, lock));
            indexed.and(surprises)
        };
        let (moved, placed) =
            threads::both(|| repository::apply_moves(repo, &part.moves, &journal.purpose, is_resumed), place_files);
        surprises.extend(placed?);
        moved?;
        if part.is_fresh {
            repository::connect_submodule(repo)?;
        } else if part.loses_its_checkout() {
            repository::disconnect_submodule(repo)?;
        }
    }
    Ok(surprises)
}

fn once_finished(mut state: State, journal: &Journal) -> State {
    for (id, record) in &journal.lanes {
        match &record.after {
            Some(lane) => state.lanes.insert(*id, lane.clone()),
            None => state.lanes.remove(id),
        };
    }
    if let Purpose::Undo { journal: undone, handoff } = journal.purpose {
        state.landings.iter_mut().filter(|past| past.journal == undone).for_each(|past| past.can_undo = false);
        handoff.inspect(|id| state.verdicts.forget(*id));
    }
    let snapshots = journal.lanes.iter().filter_map(|(_, record)| record.before.as_ref()).flat_map(Lane::snapshots);
    state.landing = None;
    state.landings.push(PastLanding {
        journal: journal.id,
        time: clock::now(),
        worktree: journal.worktree.clone(),
        can_undo: !matches!(journal.purpose, Purpose::Undo { .. }),
        snapshots: snapshots.collect(),
    });
    state
}

fn record(store: &Store<'_>, journal: &Journal) {
    let (event, handoff, note) = match &journal.purpose {
        Purpose::Land { handoff, note } => ("landed", Some(*handoff), note.as_str()),
        Purpose::Park => ("parked", None, ""),
        Purpose::FastForward => ("fast-forwarded", None, ""),
        Purpose::Undo { handoff, .. } => ("undone", *handoff, ""),
    };
    let unrecorded = Lane { branch: journal.parts[0].moves.position.after.branch.clone(), ..Lane::default() };
    log::record(store.repo, store.state.lanes.get(&journal.lane).unwrap_or(&unrecorded), handoff, event, note);
}
