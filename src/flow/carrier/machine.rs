//! The dialling side of a connection to a machine.

use anyhow::{Result, bail};

use super::{Carrier, Fetched, name_peer};
use crate::{
    agent::RunOptions,
    base::{
        blocker::{AGAIN, Blocker, PEER, Stop},
        bytes::Bytes,
        id::Id,
        progress,
        text::shell_word,
        user,
    },
    custody::{
        lane::Claim,
        store::Store,
        tenure::{Custody, Decider},
        verdict::{Subject, Verdict},
    },
    flow::{
        Options, Person,
        depart::{Outgoing, settle, subject},
        lanes::LANE_GONE,
        message::{Asker, Cloning, Greeting, Intent, Lack, Open, Refused, Reply, Request, Wanted},
        receive::{Intake, intake},
        report::Report,
        session,
        status::Remote,
    },
    git::{Repo, config::Config, url},
    landing::site::Site,
    route::{
        Destination,
        machine::{
            Address, Via,
            dial::{Connection, IsRelay},
        },
    },
    sidecar::{capsule::Capsule, limits::Limits, payload::Payload},
};

pub struct Machine<'c> {
    config: &'c Config,
    destination: Destination,
    address: Address,
    connection: Connection,
    /// The answer to `Open`, which is waited for as late as can be.
    greeting: Option<Result<Greeting, Stop>>,
    /// The other side said that it could open no checkout, and so reads no offer.
    was_turned_away: bool,
    /// The other side has fenced a lane for us, and waits for a claim.
    is_offering: bool,
}

impl<'c> Machine<'c> {
    pub fn dial(repo: &'c Repo, destination: &Destination, address: &Address) -> Result<Self> {
        Self::dial_with(&repo.config, destination, address)
    }

    pub fn dial_with(config: &'c Config, destination: &Destination, address: &Address) -> Result<Self> {
        let (connection, destination, address) = (address.dial(config)?, destination.clone(), address.clone());
        Ok(Self {
            config,
            destination,
            address,
            connection,
            greeting: None,
            was_turned_away: false,
            is_offering: false,
        })
    }

    /// Asks for the other side's checkout of this repository, and does not wait.
    pub fn open(mut self, store: &mut Store<'_>, options: &Options, will_offer: bool) -> Result<Self> {
        let repo = store.repo;
        let main = repo.main_root();
        let same_path = Bytes::from(user::under_home(main).unwrap_or(main));
        let hints = store.state.checkouts.get(&self.address.host()).cloned().into_iter().chain([same_path]).collect();
        let origin = repo.origin().and_then(|name| repo.remote_url(&name)).map(|url| url::without_credentials(&url));
        let clone = (options.clone && will_offer).then_some(Cloning { origin, dry_run: options.dry_run });
        self.send_open(Open {
            hints,
            identity: Some(session::identity(store)?),
            clone,
            expect_offer: will_offer,
            asker: Some(store.state.clone),
            ..Open::default()
        })?;
        Ok(self)
    }

    pub fn send_open(&mut self, open: Open) -> Result<()> {
        self.send(&Request::Open(Open {
            path: self.address.path.clone(),
            is_local: self.address.via == Via::Local,
            patience: self.config.timeout()?.as_secs(),
            ..open
        }))
    }

    pub fn send(&mut self, request: &Request) -> Result<()> {
        self.connection.link.send(request)
    }

    /// A refusal becomes an error here, but for what it says of the handoff's id, which `refused` gets.
    fn receive_noting(&mut self, refused: &mut Refused) -> Result<Reply> {
        match self.connection.link.receive()? {
            Reply::Relay => Err(IsRelay.into()),
            Reply::Stopped { stop, refused: proven } => {
                *refused = proven;
                Err(match stop.relocate_fixes(|fix| self.address.command_line(fix)) {
                    Stop::Failed(why) => Stop::Failed(format!("on {}: {why}", self.destination.name)).into(),
                    stop => stop.into(),
                })
            }
            reply => Ok(reply),
        }
    }

    pub fn receive(&mut self) -> Result<Reply> {
        self.receive_noting(&mut Refused::Unproven)
    }

    pub fn greeting(&mut self) -> Result<Greeting> {
        if self.greeting.is_none() {
            progress::step(&format!("Waiting for {}", self.destination.name));
            let reply = self.receive();
            self.was_turned_away = reply.as_ref().is_err_and(|error| error.is::<Stop>() || error.is::<IsRelay>());
            self.greeting = Some(match reply.map_err(|error| self.explain(error)) {
                Ok(Reply::Greeting(greeting)) => Ok(greeting),
                Ok(other) => return unexpected(&other),
                Err(error) if error.is::<IsRelay>() => return Err(error),
                Err(error) => Err(Stop::of(&error)),
            });
        }
        Ok(self.greeting.clone().expect("it was just set")?)
    }

    fn meet(&mut self, store: &mut Store<'_>) -> Result<Decider> {
        let greeting = self.greeting()?;
        store.state.checkouts.insert(self.address.host(), greeting.root);
        // A sandbox is never met twice, and would only be remembered for ever.
        if matches!(self.address.via, Via::Local | Via::Ssh { .. }) {
            store.state.clones.insert(self.address.text(), greeting.clone);
        }
        Ok(Decider::Clone(greeting.clone))
    }

    /// Only the clone that a lane was offered to can say what became of it.
    fn meet_decider(&mut self, store: &mut Store<'_>, lane: Id) -> Result<Decider> {
        let met = self.meet(store)?;
        if store.state.lanes.get(&lane).and_then(|lane| lane.tenure.decider()).is_none_or(|decider| decider == met) {
            return Ok(met);
        }
        let title = format!("{} is another clone than the one that the lane was offered to", self.destination.name);
        Err(Stop::Unknown(Blocker::new("outcome-unknown", title, "git handoff release --force")).into())
    }

    pub fn deliver(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        purpose: Intent,
    ) -> Result<Report> {
        let capsule = &outgoing.handoff.capsule;
        let is_recorded = !options.dry_run && purpose == Intent::Land;
        let mut lack: Option<Lack> = None;
        loop {
            let payload = Payload::prepare(
                &outgoing.handoff,
                &outgoing.repos,
                &outgoing.assumed(lack.as_ref(), options.full),
                self.limits()?,
            );
            // Only a payload that was sent could have been accepted.
            let payload =
                payload.or_else(|error| self.refused(store, outgoing, outgoing.is_first_attempt()).and(Err(error)))?;
            progress::step(&format!("Sending to {}", self.destination.name));
            self.send(&Request::Offer { options: options.clone(), purpose })?;
            self.connection.link.send_stream(usize::from(self.greeting.is_none()), |out| {
                payload.write_head(out)?;
                payload.write_body(out)
            })?;
            if is_recorded && lack.is_none() {
                outgoing.pin(store)?;
            }
            let decider = if is_recorded { self.commit(store, outgoing)? } else { self.meet(store)? };
            if !is_recorded {
                self.send(&Request::Commit(decider))?;
            }
            progress::step(&format!("Landing on {}", self.destination.name));
            let mut refused = Refused::Unproven;
            match self.receive_noting(&mut refused) {
                Ok(Reply::Lack(said)) if lack.is_none() => lack = Some(said),
                Ok(Reply::Lack(_)) => {
                    let title = format!("{} lacks commits that the lane builds on", self.destination.name);
                    let blocker = Blocker::new("history-missing", title, format!("{AGAIN} --full"));
                    return self.refused(store, outgoing, outgoing.is_first_attempt()).and(Err(blocker.into()));
                }
                Ok(Reply::Done(report)) => {
                    if is_recorded {
                        settle(store, capsule.lane, capsule.id, decider, Verdict::Accepted { nonce: capsule.id })?;
                    }
                    return Ok(Report { peer: Some(self.destination.name.clone()), ..*report });
                }
                Ok(other) => return unexpected(&other),
                Err(error) => {
                    let is_definite =
                        refused == Refused::ForGood || (refused == Refused::ThisTime && outgoing.is_first_attempt());
                    return self.refused(store, outgoing, is_definite).and(Err(error));
                }
            }
        }
    }

    /// Records the offer, and lets the other side decide it. Its greeting takes a round trip longer than the first sign
    /// of life, so the clone that was there last time is addressed at that sign; any other ignores the word.
    fn commit(&mut self, store: &mut Store<'_>, outgoing: &Outgoing) -> Result<Decider> {
        let lane = outgoing.handoff.capsule.lane;
        let known = store.state.clones.get(&self.address.text()).copied().map(Decider::Clone);
        let guess = known.filter(|_| self.greeting.is_none() && outgoing.is_first_attempt());
        if let Some(guess) = guess {
            self.connection.link.wait_for_banner()?;
            outgoing.record_offer(store, self.destination.peer(), guess)?;
            self.send(&Request::Commit(guess))?;
            match self.meet(store) {
                Ok(met) if met == guess => return Ok(met),
                Ok(_) => store.lane(lane).tenure.readdress(),
                Err(error) => return self.refused(store, outgoing, self.was_turned_away).and(Err(error)),
            }
        }
        let decider = self.meet_decider(store, lane)?;
        outgoing.record_offer(store, self.destination.peer(), decider)?;
        self.send(&Request::Commit(decider)).map(|()| decider)
    }

    fn refused(&mut self, store: &mut Store<'_>, outgoing: &Outgoing, is_definite: bool) -> Result<()> {
        let capsule = &outgoing.handoff.capsule;
        match store.state.lanes.get(&capsule.lane).and_then(|lane| lane.tenure.decider()).filter(|_| is_definite) {
            Some(decider) => settle(store, capsule.lane, capsule.id, decider, Verdict::Refused),
            None => Ok(()),
        }
    }

    fn status(&mut self, store: &mut Store<'_>, with_work: bool) -> Result<Remote> {
        let is_open = |custody: &Custody| matches!(custody, Custody::Offered { .. });
        let open = store.state.lanes.iter().filter(|(_, lane)| is_open(&lane.tenure.custody));
        let open: Vec<(Id, Id)> =
            open.filter_map(|(lane, record)| Some((*lane, record.tenure.fencing_id()?))).collect();
        self.send(&Request::Status { about: open.iter().map(|(_, id)| *id).collect(), with_work })?;
        let decider = self.meet(store)?;
        let (lanes, verdicts) = match self.receive()? {
            Reply::Status { lanes, verdicts } => (lanes, verdicts),
            other => return unexpected(&other),
        };
        for (lane, id) in open {
            if let Some((_, verdict)) = verdicts.iter().find(|(about, _)| *about == id) {
                settle(store, lane, id, decider, *verdict)?;
            }
        }
        Ok(Remote { lanes, ..Remote::default() })
    }

    /// The other side does not know what the user calls it.
    fn named(&self, mut report: Box<Report>) -> Box<Report> {
        report
            .notices
            .iter_mut()
            .for_each(|notice| *notice = notice.replace(PEER, &shell_word(&self.destination.name)));
        report
    }

    fn verdict(&mut self) -> Result<Verdict> {
        match self.receive()? {
            Reply::Verdict(verdict) => Ok(verdict),
            other => unexpected(&other),
        }
    }
}

/// Two refusals of a pull are not cleared by a command on the other machine alone.
fn for_the_puller(mut error: anyhow::Error) -> anyhow::Error {
    for blocker in error.downcast_mut().into_iter().flat_map(Stop::blockers_mut) {
        match blocker.code.as_str() {
            LANE_GONE => blocker.fix = "git handoff release".into(),
            "lane-fenced" => blocker.fix = format!("({}) && {AGAIN}", blocker.fix),
            _ => {}
        }
    }
    error
}

pub fn unexpected<T>(reply: &Reply) -> Result<T> {
    bail!("the other side answered out of turn: {:.80}", format!("{reply:?}"))
}

impl Carrier for Machine<'_> {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn limits(&self) -> Result<Limits> {
        Limits::of(self.config, false)
    }

    fn begin_many(&mut self, store: &mut Store<'_>, _: &Options) -> Result<()> {
        self.meet(store).map(drop)
    }

    fn offer(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        _: &dyn Person,
    ) -> Result<Report> {
        self.deliver(store, outgoing, options, Intent::Land)
    }

    fn finish(&mut self, _: &mut Store<'_>, handoff: Id, run: Option<&RunOptions>) -> Result<Report> {
        self.send(&Request::Finish { handoff, run: run.cloned() })?;
        self.greeting()?;
        progress::step(&format!("Finishing on {}", self.destination.name));
        match self.receive()? {
            Reply::Done(report) => Ok(*report),
            other => unexpected(&other),
        }
    }

    fn withdraw(&mut self, store: &mut Store<'_>, lane: Id) -> Result<Verdict> {
        let Some(id) = store.state.lanes[&lane].tenure.fencing_id() else { bail!("nothing was offered") };
        self.meet_decider(store, lane)?;
        self.send(&Request::Withdraw(Subject { id, sender: store.state.clone, lane }))?;
        self.verdict()
    }

    fn look(&mut self, store: &mut Store<'_>) -> Result<Remote> {
        self.status(store, false)
    }

    fn list(&mut self, store: &mut Store<'_>) -> Result<Vec<Wanted>> {
        let owed: Vec<Id> =
            store.state.lanes.iter().filter(|(_, lane)| lane.tenure.is_fenced()).map(|(id, _)| *id).collect();
        let lanes = self
            .status(store, true)?
            .lanes
            .into_iter()
            .filter(|lane| ["here", "preparing"].contains(&lane.state.as_str()));
        let lanes = lanes.filter(|lane| lane.has_work || lane.lane.is_some_and(|id| owed.contains(&id)));
        Ok(lanes.map(|lane| Wanted { branch: lane.branch, lane: lane.lane, ..Wanted::default() }).collect())
    }

    fn fetch(&mut self, store: &mut Store<'_>, site: Site, wanted: &Wanted, options: &Options) -> Result<Fetched> {
        let latest = store.state.lanes.values().filter_map(|lane| Some(lane.tenure.lineage.last()?.id)).collect();
        let root = Bytes::from(store.repo.root.as_path()).to_string();
        let name = if self.address.via == Via::Local { root } else { user::host_name() };
        let asker = Asker { clone: store.state.clone, name, latest };
        self.send(&Request::Fetch { wanted: wanted.clone(), options: options.clone(), asker })?;
        self.meet(store)?;
        let (mut site, limits) = (Some(site), self.limits()?);
        let purpose = if wanted.commits_only { Intent::FastForward } else { Intent::Land };
        loop {
            let from_source = match self.receive().map_err(for_the_puller)? {
                Reply::Offered(report) => self.named(report),
                Reply::Done(report) => return Ok(Fetched::Nothing(self.named(report))),
                other => return unexpected(&other),
            };
            self.is_offering = true;
            progress::step(&format!("Receiving from {}", self.destination.name));
            let taken = self
                .connection
                .link
                .read_stream(|stream| intake(store, &mut site, stream, limits, options, purpose, None));
            match &taken {
                Ok(Intake::Lack(lack)) => self.send(&Request::Lack(lack.clone()))?,
                Ok(Intake::Stored(_)) => {}
                // Said at once, so that the rest is not sent.
                _ => self.send(&Request::Decline)?,
            }
            match taken {
                Ok(Intake::Lack(_)) => {}
                Ok(Intake::Stored(reception)) => return Ok(Fetched::Handoff(reception, from_source)),
                ended => {
                    self.is_offering = false;
                    let heard = self.verdict();
                    let Intake::Landed(report) = ended? else { unreachable!("the others were met above") };
                    return heard.map(|_| Fetched::Nothing(report));
                }
            }
        }
    }

    fn claim_terms(&self, store: &Store<'_>) -> Option<(Claim, Id)> {
        Some((Claim { peer: self.destination.peer(), reference: None }, store.state.clone))
    }

    fn claim(&mut self, store: &mut Store<'_>, capsule: &Capsule, nonce: Id, _: bool) -> Result<Verdict> {
        if self.meet(store)? != Decider::Clone(capsule.source.clone) {
            bail!("{} is another clone than the one that offered the lane", self.destination.name);
        }
        self.is_offering = false;
        self.send(&Request::Claim { subject: subject(capsule), claimant: nonce })?;
        self.verdict()
    }

    fn decline(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_offering) {
            self.send(&Request::Decline)?;
            self.verdict()?;
        }
        Ok(())
    }

    fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        let is_explained =
            error.is::<Stop>() || error.is::<IsRelay>() || error.to_string().starts_with("lost the link");
        let error = if is_explained {
            error
        } else {
            self.connection.explain(error, &self.destination.name, &self.address, self.config)
        };
        name_peer(error, &self.destination)
    }
}
