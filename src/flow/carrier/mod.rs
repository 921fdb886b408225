//! What a route does for the flows: offer, withdraw, fetch and claim.

mod file;
pub mod machine;
mod relay;
mod sandbox;

use anyhow::Result;
pub use relay::watch::{check_copies, withdraw_copies};

use super::{
    Options, Person,
    depart::Outgoing,
    lanes::Place,
    message::Wanted,
    receive::Reception,
    report::{LaneOutcome, Report},
    session::Session,
    status::Remote,
};
use crate::{
    agent::RunOptions,
    base::{
        blocker::{HOST, PEER, Stop},
        id::Id,
        text::shell_word,
    },
    custody::{
        lane::{Claim, Lane},
        store::Store,
        verdict::Verdict,
    },
    git::Repo,
    landing::site::Site,
    route::{
        Destination, Route,
        machine::{Address, dial::IsRelay},
    },
    sidecar::{capsule::Capsule, limits::Limits},
};

pub enum Fetched {
    /// Verified and stored, with what its source had to add.
    Handoff(Box<Reception>, Box<Report>),
    Nothing(Box<Report>),
}

pub trait Carrier {
    fn destination(&self) -> &Destination;
    fn limits(&self) -> Result<Limits>;

    /// Called once before several lanes are offered.
    fn begin_many(&mut self, _store: &mut Store<'_>, _options: &Options) -> Result<()> {
        Ok(())
    }

    /// Starts whatever can go on while the lane is scanned.
    fn begin_offer(&mut self, _store: &Store<'_>, _place: &Place, _lane: Id, _options: &Options) -> Result<()> {
        Ok(())
    }

    /// Records the offer before anybody can take it, and settles it on any verdict.
    fn offer(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        person: &dyn Person,
    ) -> Result<Report>;

    /// Has the other side take the steps that follow the landing of that handoff, where there is a program to do so.
    fn finish(&mut self, _store: &mut Store<'_>, _handoff: Id, _run: Option<&RunOptions>) -> Result<Report> {
        Ok(Report::default())
    }

    /// Brings the standby copies of `places` up to date, and withdraws those that are stale.
    fn keep_copies(&mut self, store: &mut Store<'_>, _places: &[Place], options: &Options) -> Result<Vec<LaneOutcome>> {
        // What was dialled as a machine may turn out to be a relay.
        self.begin_many(store, options)?;
        anyhow::bail!("a standby copy needs a relay, such as a Git remote, and {} is none", self.destination().name)
    }

    /// Writes a refusal of the lane's handoff at the deciding place, and returns the verdict that stands there.
    fn withdraw(&mut self, store: &mut Store<'_>, lane: Id) -> Result<Verdict>;

    /// What is there, after settling this clone's offers by it.
    fn look(&mut self, store: &mut Store<'_>) -> Result<Remote>;

    /// The lanes that `pull --all` takes.
    fn list(&mut self, store: &mut Store<'_>, options: &Options) -> Result<Vec<Wanted>>;

    fn fetch(&mut self, store: &mut Store<'_>, site: Site, wanted: &Wanted, options: &Options) -> Result<Fetched>;

    /// Where what was fetched is claimed, and a nonce for that. `None` where nothing can arbitrate.
    fn claim_terms(&self, store: &Store<'_>) -> Option<(Claim, Id)>;

    /// Gets ready to make an interrupted claim again.
    fn resume_claim(&mut self, _claim: &Claim, _lane: &Lane) -> Result<()> {
        Ok(())
    }

    /// Returns the verdict that stands. On the first attempt, a blocker means that no claim was made.
    fn claim(&mut self, store: &mut Store<'_>, capsule: &Capsule, nonce: Id, is_first: bool) -> Result<Verdict>;

    /// Lets go of what was fetched, unless it was claimed.
    fn decline(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called once a pull has ended well.
    fn after_pull(&mut self, _store: &mut Store<'_>, report: Report, _options: &Options) -> Result<Report> {
        Ok(report)
    }

    /// Puts a fault of the route in the user's terms.
    fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        error
    }
}

/// Dials, takes the repository's lock meanwhile, and runs `work`. An address that turns out to be a relay is
/// remembered as one, and `work` runs again.
pub fn with<T>(
    repo: &Repo,
    mut destination: Destination,
    options: &Options,
    will_offer: bool,
    mut work: impl FnMut(&mut Session<'_>, &mut dyn Carrier) -> Result<T>,
) -> Result<T> {
    let mut session = None;
    loop {
        let mut carrier = open(repo, &destination, options, will_offer, &mut session)?;
        let Some(session) = session.as_mut() else { unreachable!("opening a carrier begins the session") };
        let error = match work(session, carrier.as_mut()) {
            Ok(done) => return Ok(done),
            Err(error) => carrier.explain(error),
        };
        let Route::Machine(Address { or_relay: Some(relay), .. }) = destination.route.clone() else {
            return Err(name_peer(error, &destination));
        };
        if !error.is::<IsRelay>() {
            return Err(name_peer(error, &destination));
        }
        session.store.reload()?;
        session.store.state.relays.push(relay.text());
        session.store.save()?;
        destination.route = Route::Relay(relay);
    }
}

/// For a session that has begun already.
pub fn within<'r, T>(
    session: &mut Session<'r>,
    destination: &Destination,
    work: impl FnOnce(&mut Store<'r>, &mut dyn Carrier) -> Result<T>,
) -> Result<T> {
    let mut carrier = match &destination.route {
        Route::Machine(address) if address.sandbox().is_none() => {
            let machine = machine::Machine::dial(session.store.repo, destination, address)?;
            Box::new(machine.open(&mut session.store, &Options::default(), false)?)
        }
        _ => still(session.store.repo, destination),
    };
    work(&mut session.store, carrier.as_mut()).map_err(|error| name_peer(carrier.explain(error), destination))
}

fn open<'r>(
    repo: &'r Repo,
    destination: &Destination,
    options: &Options,
    will_offer: bool,
    session: &mut Option<Session<'r>>,
) -> Result<Box<dyn Carrier + 'r>> {
    let dialled = if let Route::Machine(address) = &destination.route
        && address.sandbox().is_none()
    {
        Some(machine::Machine::dial(repo, destination, address)?)
    } else {
        None
    };
    let session = match session {
        Some(session) => session,
        None => session.insert(Session::begin(repo)?),
    };
    Ok(match dialled {
        Some(machine) => Box::new(machine.open(&mut session.store, options, will_offer)?),
        None => still(repo, destination),
    })
}

/// A route with nothing to dial ahead of time.
fn still<'r>(repo: &'r Repo, destination: &Destination) -> Box<dyn Carrier + 'r> {
    match &destination.route {
        Route::Relay(address) => Box::new(relay::RelayCarrier::new(repo, destination, address)),
        Route::File(path) => Box::new(file::FileCarrier { repo, destination: destination.clone(), path: path.clone() }),
        Route::Machine(address) => {
            let sandbox = address.sandbox().expect("any other machine is dialled");
            Box::new(sandbox::SandboxCarrier::new(repo, destination, sandbox))
        }
    }
}

pub fn name_peer(mut error: anyhow::Error, destination: &Destination) -> anyhow::Error {
    for blocker in Stop::blockers_in(&mut error) {
        blocker.fix =
            blocker.fix.replace(PEER, &shell_word(&destination.name)).replace(HOST, &destination.host_prefix());
    }
    error
}
