//! Finds what waits on a relay, and reads it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::RelayCarrier;
use crate::{
    base::{
        blocker::{Blocker, PEER, Stop},
        id::Id,
        text::shell_word,
    },
    custody::{store::Store, tenure::Decider, verdict::Verdict},
    flow::{
        Options,
        carrier::{Carrier, Fetched},
        depart::settle,
        message::Wanted,
        pair,
        receive::intake_sealed,
        report::Report,
        status::{Remote, Waiting},
        unpark,
    },
    landing::site::Site,
    route::relay::Entry,
    sidecar::{
        capsule::{Capsule, Kind},
        invalid,
        key::{self, Key},
    },
    snapshot::position,
};

/// What waits for this clone, and the first ref that could not be read.
struct Offers {
    entries: Vec<(Capsule, Entry)>,
    unreadable: Option<anyhow::Error>,
}

impl RelayCarrier<'_> {
    /// Settles this clone's offers by our copies of their refs.
    pub(super) fn settle_all(&self, store: &mut Store<'_>) -> Result<()> {
        let keys = Key::all()?;
        for (id, lane) in store.state.lanes.clone() {
            self.notice_standby_taken(store, id)?;
            let (Some(handoff), Some(offer)) = (lane.tenure.fencing_id(), &lane.relay) else { continue };
            let key = keys
                .iter()
                .find(|key| offer.reference.starts_with(&key.tag("key")))
                .filter(|_| self.destination.is(lane.peer.as_ref()));
            let entry = key.and_then(|key| self.entry(store, &offer.reference, key).ok().flatten());
            if let Some(verdict) = entry.and_then(|entry| entry.record.slot.verdicts.get(handoff)) {
                settle(store, id, handoff, Decider::Relay, verdict)?;
            }
        }
        Ok(())
    }

    fn offers(&mut self, store: &mut Store<'_>) -> Result<Offers> {
        let keys = Key::all()?;
        if !self.has_all && !keys.is_empty() {
            self.fetch_refs(
                &keys.iter().map(|key| key.tag("key")).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>(),
                &[],
            )?;
            self.has_all = true;
            self.settle_all(store)?;
        }
        let mut offers = Offers { entries: Vec::new(), unreadable: None };
        for reference in self.relay()?.fetched()?.into_keys() {
            let Some(key) = keys.iter().find(|key| reference.starts_with(&key.tag("key"))) else { continue };
            match self.entry(store, &reference, key) {
                Ok(Some(mut entry)) if !entry.record.slot.is_rolled_back(self.seen(store, &reference)) => {
                    offers.entries.extend(entry.record.capsule.take().map(|capsule| (capsule, entry)));
                }
                Ok(_) => {}
                Err(error) => offers.unreadable = offers.unreadable.or(Some(error)),
            }
        }
        let state = &store.state;
        let has_had = |capsule: &Capsule| {
            state.verdicts.get(capsule.id).is_some()
                || state.lanes.values().any(|lane| lane.tenure.lineage.iter().any(|link| link.id == capsule.id))
        };
        // Its source has handed the lane on since, and could not withdraw the copy.
        let is_outdated = |capsule: &Capsule| {
            let mut links = state.lanes.get(&capsule.lane).into_iter().flat_map(|lane| &lane.tenure.lineage);
            capsule.kind == Kind::Standby
                && links.any(|link| link.sender == capsule.source.clone && link.number >= capsule.link().number)
        };
        offers.entries.retain(|(capsule, _)| {
            !has_had(capsule)
                && !is_outdated(capsule)
                && (capsule.kind == Kind::Handoff || capsule.source.clone != state.clone)
        });
        store.save()?;
        Ok(offers)
    }

    /// How many handoffs wait under keys that this machine lacks. Others' refs are fetched only for this.
    fn count_locked(&self) -> Result<usize> {
        self.fetch_refs(&[String::new()], &[])?;
        let (relay, keys) = (self.relay()?, Key::all()?);
        let is_ours = |reference: &String| keys.iter().any(|key| reference.starts_with(&key.tag("key")));
        Ok(relay
            .fetched()?
            .into_iter()
            .filter(|(reference, commit)| !is_ours(reference) && relay.has_payload(*commit))
            .count())
    }

    pub(super) fn survey(&mut self, store: &mut Store<'_>) -> Result<Remote> {
        let Offers { entries, unreadable } = self.offers(store)?;
        let locked = if entries.is_empty() { self.count_locked()? } else { 0 };
        let problems = unreadable.iter().map(|error| match Stop::of(error) {
            Stop::Blocked(blockers) => blockers[0].detail.lines().next().unwrap_or_default().into(),
            other => other.to_string(),
        });
        Ok(Remote {
            waiting: entries.iter().map(|(capsule, _)| Waiting::of(capsule)).collect(),
            locked,
            problems: problems.collect(),
            ..Remote::default()
        })
    }

    pub(super) fn all_waiting(&mut self, store: &mut Store<'_>) -> Result<Vec<Wanted>> {
        let own = store.state.clone;
        let theirs = self
            .offers(store)?
            .entries
            .into_iter()
            .map(|(capsule, _)| capsule)
            .filter(|capsule| capsule.source.clone != own);
        Ok(theirs
            .map(|capsule| Wanted { branch: capsule.position.branch, lane: Some(capsule.lane), ..Wanted::default() })
            .collect())
    }

    pub(super) fn take(
        &mut self,
        store: &mut Store<'_>,
        site: Site,
        wanted: &Wanted,
        options: &Options,
    ) -> Result<Fetched> {
        let Offers { mut entries, unreadable } = self.offers(store)?;
        let here = position::position(self.repo)?.branch;
        let branch = wanted.branch.as_ref().or(here.as_ref());
        let own = store.state.clone;
        let is_lane = |capsule: &Capsule| Some(capsule.lane) == wanted.lane;
        let is_branch = |capsule: &Capsule| branch.is_some() && capsule.position.branch.as_ref() == branch;
        let is_other = |capsule: &Capsule| wanted.branch.is_none() && capsule.source.clone != own;
        // The first of these that fits anything has the say, and a real handoff comes before a standby copy.
        let fits: [&dyn Fn(&Capsule) -> bool; 3] = [&is_lane, &is_branch, &is_other];
        let choices = [false, true].into_iter().flat_map(|standby| {
            fits.map(|fit| move |capsule: &Capsule| fit(capsule) && (capsule.kind == Kind::Standby) == standby)
        });
        let Some(fit) = choices.into_iter().find(|fit| entries.iter().any(|(capsule, _)| fit(capsule))) else {
            return match (unreadable, self.count_locked()?) {
                (Some(error), _) => Err(error),
                (None, 0) => Ok(Fetched::Nothing(Box::new(Report::unchanged(
                    branch.cloned(),
                    format!("Nothing is waiting on {}.", self.destination.name),
                )))),
                (None, _) => Err(key::lacking(!Key::all()?.is_empty()).into()),
            };
        };
        entries.retain(|(capsule, _)| fit(capsule));
        entries.sort_by_key(|(capsule, _)| std::cmp::Reverse(capsule.time));
        if entries.iter().any(|(capsule, _)| capsule.position.branch != entries[0].0.position.branch) {
            let lines: Vec<String> = entries.iter().map(|(capsule, _)| Waiting::of(capsule).line()).collect();
            let fix = format!(
                "git handoff pull {PEER} {}",
                entries[0].0.position.branch.as_deref().map_or("--all".into(), shell_word)
            );
            return Err(Blocker::new("lane-ambiguous", "several lanes are waiting; name one, or use --all", fix)
                .detail(lines.join("\n"))
                .into());
        }
        let (capsule, entry) = entries.swap_remove(0);
        if store.state.lanes.get(&capsule.lane).is_some_and(|lane| lane.tenure.fencing_id() == Some(capsule.id)) {
            return self.take_back(store, &capsule, entry, options).map(|report| Fetched::Nothing(Box::new(report)));
        }
        let mut fetched =
            intake_sealed(store, site, &mut self.relay()?.open_payload(&entry)?, self.limits()?, options, &entry.key)?;
        if matches!(&fetched, Fetched::Handoff(reception, _) if (reception.handoff.capsule.id, reception.handoff.capsule.fingerprint()) != (capsule.id, capsule.fingerprint()))
        {
            return Err(invalid(anyhow::anyhow!("its content belongs to another handoff than its state names")));
        }
        if let Fetched::Handoff(_, report) = &mut fetched
            && entry.record.is_shared
        {
            report.notices.extend(pair::warn_if_default(&entry.key, &capsule.source.user)?);
        }
        self.taken = Some((entry.reference, entry.key, true));
        Ok(fetched)
    }

    /// Pulling one's own offer, which nobody has taken, is an abort.
    fn take_back(&self, store: &mut Store<'_>, capsule: &Capsule, entry: Entry, options: &Options) -> Result<Report> {
        let (branch, id): (_, Id) = (capsule.position.branch.clone(), capsule.id);
        if options.dry_run || options.keep {
            return Ok(Report::unchanged(
                branch,
                format!("This clone's own offer of {} is waiting, and nobody has taken it.", capsule.lane_name()),
            ));
        }
        let verdict = self.decide(store, Some(entry), id, Verdict::Refused)?;
        settle(store, capsule.lane, id, Decider::Relay, verdict)?;
        Ok(match verdict {
            Verdict::Refused => {
                let notice = format!("Nobody had taken {}, so it is yours again.", capsule.lane_name());
                unpark::put_back(store, capsule.lane, Report::done(branch, notice))?
            }
            Verdict::Accepted { .. } => Report::unchanged(
                branch,
                format!("{} has just been taken, and has not come back yet.", capsule.lane_name()),
            ),
        })
    }
}
