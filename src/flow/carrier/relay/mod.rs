//! Handing off through a relay. Every change there is one compare-and-swap, and after any error the ref is read back,
//! since forges do apply updates whose reply was lost.

mod offer;
mod standby;
mod take;
pub mod watch;

use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};

use super::{Carrier, Fetched};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Stop},
        id::Id,
        interrupt,
        text::shell_word,
    },
    custody::{
        lane::{Claim, Lane},
        slot::Decision,
        store::Store,
        verdict::Verdict,
    },
    flow::{
        Options, Person,
        depart::Outgoing,
        lanes,
        lanes::Place,
        message::Wanted,
        pair::{key_name, key_of_reference},
        report::{LaneOutcome, Report},
        status::Remote,
    },
    git::{Oid, Repo, transport::Pushed},
    landing::site::Site,
    route::{
        Destination,
        relay::{Address, Entry, Relay, reference},
    },
    sidecar::{
        capsule::{Capsule, Kind},
        key,
        key::Key,
        limits::Limits,
    },
};

pub struct RelayCarrier<'r> {
    repo: &'r Repo,
    destination: Destination,
    address: Address,
    /// A fetch that runs while the lane is scanned.
    fetching: Option<JoinHandle<Result<()>>>,
    /// The relay's branches that were fetched with it.
    branches: Vec<String>,
    /// All the refs of this user's keys have been fetched.
    has_all: bool,
    /// The key of the lane that is being offered.
    key: Option<Key>,
    /// The ref of what was fetched and may be claimed, and whether our copy of that ref is fresh.
    taken: Option<(String, Key, bool)>,
}

impl<'r> RelayCarrier<'r> {
    pub fn new(repo: &'r Repo, destination: &Destination, address: &Address) -> Self {
        let (destination, address) = (destination.clone(), address.clone());
        Self {
            repo,
            destination,
            address,
            fetching: None,
            branches: Vec::new(),
            has_all: false,
            key: None,
            taken: None,
        }
    }

    fn relay(&self) -> Result<Relay<'_>> {
        Relay::new(self.repo, &self.address)
    }

    fn fetch_refs(&self, starts: &[String], branches: &[String]) -> Result<()> {
        self.relay()?.fetch(starts, branches).map_err(|why| self.unreachable(&why))
    }

    fn unreachable(&self, why: &anyhow::Error) -> anyhow::Error {
        if interrupt::requested() {
            anyhow!("interrupted")
        } else {
            self.destination.unreachable(format!("{why:#}")).into()
        }
    }

    fn sequence_key(&self, reference: &str) -> String {
        format!("{} {reference}", self.address.text())
    }

    /// The highest sequence number that this clone has read on the ref.
    fn seen(&self, store: &Store<'_>, reference: &str) -> u64 {
        store.state.sequences.get(&self.sequence_key(reference)).copied().unwrap_or(0)
    }

    fn note_sequence(&self, store: &mut Store<'_>, reference: &str, sequence: u64) {
        let seen = store.state.sequences.entry(self.sequence_key(reference)).or_default();
        *seen = sequence.max(*seen);
    }

    /// Our copy of the ref.
    fn entry(&self, store: &mut Store<'_>, reference: &str, key: &Key) -> Result<Option<Entry>> {
        let entry = self.relay()?.entry(reference, key)?;
        entry.iter().for_each(|entry| self.note_sequence(store, reference, entry.record.slot.sequence));
        Ok(entry)
    }

    fn read_back(&self, store: &mut Store<'_>, reference: &str, key: &Key) -> Result<Option<Entry>> {
        self.fetch_refs(&[reference.into()], &[])?;
        self.entry(store, reference, key)
    }

    fn refused(&self, said: &str) -> Blocker {
        if said.contains("stale info") {
            return Blocker::new(
                "relay-occupied",
                format!("another machine moved the lane's ref on {} just now", self.destination.name),
                AGAIN,
            );
        }
        let fix = match &self.address.remote {
            Some(name) if self.repo.config.text(&format!("remote.{name}.handoffRefs")).is_none() => {
                format!("git config {} refs/heads/handoff/", shell_word(format!("remote.{name}.handoffRefs")))
            }
            _ => AGAIN.into(),
        };
        Blocker::new("relay-refused", format!("{} refused the update", self.destination.name), fix)
            .detail(format!("{said}\nA host that accepts only branches needs handoffRefs, on both machines."))
    }

    /// Claims or withdraws `id`, from `entry` on, and returns the verdict that stands. A blocker means that the
    /// relay certainly did not apply our wish.
    fn decide(&self, store: &mut Store<'_>, mut entry: Option<Entry>, id: Id, wish: Verdict) -> Result<Verdict> {
        let mut failure: Option<(Oid, anyhow::Error)> = None;
        loop {
            let decision =
                entry.as_ref().map(|entry| entry.record.slot.decide(id, wish, self.seen(store, &entry.reference)));
            let (Some(Entry { reference, commit, key, .. }), Some(Decision::Swap(slot))) = (&entry, decision.clone())
            else {
                let Some(Decision::Stands(verdict)) = decision else { return Err(self.vanished()) };
                return Ok(verdict);
            };
            if let Some((_, error)) = failure.take_if(|(over, _)| over == commit) {
                return Err(error);
            }
            let (relay, sequence) = (self.relay()?, slot.sequence);
            let error =
                match relay.swap(reference, key, Some(*commit), Some(relay.commit(reference, key, slot, None)?))? {
                    Pushed::Applied => {
                        self.note_sequence(store, reference, sequence);
                        return Ok(wish);
                    }
                    Pushed::Unreachable(said) => return Err(self.destination.unreachable(said).into()),
                    Pushed::Refused(said) => self.refused(&said).into(),
                    Pushed::Unknown(said) => anyhow!("{said}"),
                };
            failure = Some((*commit, error));
            entry = self.read_back(store, reference, key).map_err(|why| anyhow!("{why:#}"))?;
        }
    }

    fn vanished(&self) -> anyhow::Error {
        let title = format!("{} neither has the handoff nor knows what became of it", self.destination.name);
        let blocker = Blocker::new("outcome-unknown", title, "git handoff release --force");
        Stop::Unknown(
            blocker.detail("Its ref was deleted or rolled back. Look at the other machines before you lift the fence."),
        )
        .into()
    }
}

fn stored_key(lane: &Lane) -> Result<Key> {
    let name = lane.key.as_deref().unwrap_or(key::DEFAULT);
    Key::load(name)?.ok_or_else(|| key::lacking(false).into())
}

impl Carrier for RelayCarrier<'_> {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn limits(&self) -> Result<Limits> {
        Limits::of(&self.repo.config, true)
    }

    fn begin_many(&mut self, store: &mut Store<'_>, options: &Options) -> Result<()> {
        let mut keys = Key::all()?;
        if keys.is_empty() && !options.dry_run {
            return Ok(());
        }
        let places = lanes::all_places(self.repo, &store.state)?;
        let tips: Vec<_> = places.iter().flat_map(|place| place.position.commits()).collect();
        self.branches = self.relay()?.likely_branches(&tips)?;
        keys.dedup_by_key(|key| key.tag("key"));
        self.fetch_refs(&keys.iter().map(|key| key.tag("key")).collect::<Vec<_>>(), &self.branches)?;
        self.has_all = true;
        self.settle_all(store)
    }

    fn begin_offer(&mut self, store: &Store<'_>, place: &Place, lane: Id, options: &Options) -> Result<()> {
        let record = store.state.lanes.get(&lane);
        let name = key_name(record, options);
        let key = Key::load(name)?;
        let known = record.and_then(|lane| lane.relay.as_ref().map(|offer| offer.reference.clone()));
        let own = known.or_else(|| Some(reference(key.as_ref()?, place.position.branch.as_deref(), lane)));
        self.key = key;
        if !self.has_all {
            self.branches = self.relay()?.likely_branches(&place.position.commits())?;
            let (repo, address, branches) = (self.repo.reopen()?, self.address.clone(), self.branches.clone());
            let starts = Vec::from_iter(own);
            self.fetching = Some(std::thread::spawn(move || Relay::new(&repo, &address)?.fetch(&starts, &branches)));
        }
        Ok(())
    }

    fn offer(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        person: &dyn Person,
    ) -> Result<Report> {
        if let Some(fetching) = self.fetching.take() {
            fetching.join().map_err(|_| anyhow!("the fetch crashed"))?.map_err(|why| self.unreachable(&why))?;
        }
        self.put(store, outgoing, options, person)
    }

    fn keep_copies(&mut self, store: &mut Store<'_>, places: &[Place], options: &Options) -> Result<Vec<LaneOutcome>> {
        self.refresh_copies(store, places, options)
    }

    fn withdraw(&mut self, store: &mut Store<'_>, lane: Id) -> Result<Verdict> {
        let lane = store.state.lanes[&lane].clone();
        let (id, offer) = lane.tenure.fencing_id().zip(lane.relay.as_ref()).context("nothing is on offer there")?;
        let entry = self.read_back(store, &offer.reference, &stored_key(&lane)?)?;
        self.decide(store, entry, id, Verdict::Refused)
    }

    fn look(&mut self, store: &mut Store<'_>) -> Result<Remote> {
        self.survey(store)
    }

    fn list(&mut self, store: &mut Store<'_>, _: &Options) -> Result<Vec<Wanted>> {
        self.all_waiting(store)
    }

    fn fetch(&mut self, store: &mut Store<'_>, site: Site, wanted: &Wanted, options: &Options) -> Result<Fetched> {
        self.take(store, site, wanted, options)
    }

    fn claim_terms(&self, _: &Store<'_>) -> Option<(Claim, Id)> {
        let reference = self.taken.as_ref().map(|(reference, ..)| reference.clone());
        Some((Claim { peer: self.destination.peer(), reference }, Id::random()))
    }

    fn resume_claim(&mut self, claim: &Claim, _: &Lane) -> Result<()> {
        let reference = claim.reference.clone().context("the claim names no ref")?;
        let Some(key) = key_of_reference(&reference)? else {
            return Err(key::lacking(!Key::all()?.is_empty()).into());
        };
        self.taken = Some((reference, key, false));
        Ok(())
    }

    fn claim(&mut self, store: &mut Store<'_>, capsule: &Capsule, nonce: Id, _: bool) -> Result<Verdict> {
        let (reference, key, is_fresh) = self.taken.take().context("nothing was fetched")?;
        let entry =
            if is_fresh { self.entry(store, &reference, &key) } else { self.read_back(store, &reference, &key) }?;
        match self.decide(store, entry, capsule.id, Verdict::Accepted { nonce }) {
            // A standby copy is withdrawn by deleting its ref, which its source never does to one that was taken.
            Err(error) if capsule.kind == Kind::Standby && matches!(Stop::of(&error), Stop::Unknown(_)) => {
                Ok(Verdict::Refused)
            }
            verdict => verdict,
        }
    }
}

impl Drop for RelayCarrier<'_> {
    fn drop(&mut self) {
        // No Git of ours may still be writing refs once the lock is given up.
        self.fetching.take().map(JoinHandle::join);
    }
}
