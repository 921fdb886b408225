//! The dialling side of a connection to a machine.

mod offer;
mod survey;
mod take;

use anyhow::{Result, bail};

use super::{Carrier, Fetched, name_peer};
use crate::{
    agent::RunOptions,
    base::{
        blocker::{AGAIN, Blocker, Stop},
        bytes::Bytes,
        id::Id,
        progress, user,
    },
    custody::{
        lane::Claim,
        store::Store,
        tenure::Decider,
        verdict::{Subject, Verdict},
    },
    flow::{
        Options, Person,
        depart::{Outgoing, subject},
        message::{Cloning, Greeting, Intent, Open, Refused, Reply, Request, Wanted},
        report::Report,
        session,
        status::Remote,
    },
    git::{Repo, config::Config},
    landing::site::Site,
    route::{
        Destination,
        machine::{
            Address, Via,
            dial::{Connection, IsRelay},
        },
    },
    sidecar::{capsule::Capsule, limits::Limits},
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
        let origin = repo.origin_to_share();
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

    fn verdict(&mut self) -> Result<Verdict> {
        match self.receive()? {
            Reply::Verdict(verdict) => Ok(verdict),
            other => unexpected(&other),
        }
    }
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
        self.status(store, None)
    }

    fn list(&mut self, store: &mut Store<'_>, options: &Options) -> Result<Vec<Wanted>> {
        self.lanes_to_take(store, options)
    }

    fn fetch(&mut self, store: &mut Store<'_>, site: Site, wanted: &Wanted, options: &Options) -> Result<Fetched> {
        self.take(store, site, wanted, options)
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
        let mut error = if is_explained {
            error
        } else {
            self.connection.explain(error, &self.destination.name, &self.address, self.config)
        };
        // Nothing rests on this route, so it is sent anew.
        let blockers = Stop::blockers_in(&mut error).iter_mut();
        blockers.filter(|blocker| blocker.code == "handoff-invalid").for_each(|blocker| blocker.fix = AGAIN.into());
        name_peer(error, &self.destination)
    }
}
