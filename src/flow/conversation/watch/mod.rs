//! Waiting on an agent, here or on another machine: `--wait` and `attach`. Neither holds a repository's lock meanwhile.

mod attach;
mod deferred;
mod rest;

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use self::{
    attach::attach,
    deferred::log_if_deferred,
    rest::{before_pull, before_push},
};
use self::{attach::follow, rest::outbounds};
use crate::{
    base::{bytes::Bytes, id::Id, interrupt},
    custody::store::{State, Store},
    flow::{
        Options,
        carrier::{
            Carrier,
            machine::{Machine, unexpected},
        },
        lanes::Place,
        message::{Reply, Request, Wanted},
        report::Report,
        sandbox,
    },
    git::Repo,
    route::{Destination, Route, machine::link::Link},
};

/// The last request of a connection. It is answered by any number of `Output`s, and then `Done`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Watch {
    /// Until the agents of that lane, or of every lane, are at rest.
    Rest { wanted: Option<Wanted>, options: Box<Options> },
    /// The output of that lane's run, else of the latest.
    Run(Option<Id>),
}

fn ask(repo: &Repo, place: &Destination, watch: Watch, show: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Report> {
    let place = &sandbox::of_this_lane(repo, place.clone())?;
    let Route::Machine(address) = &place.route else { bail!("{} is no machine, so nothing runs there", place.name) };
    let mut machine = Machine::dial(repo, place, address)?.open(&mut Store::lock(repo)?, &Options::default(), false)?;
    let listen = || {
        machine.send(&Request::Watch(watch))?;
        machine.greeting()?;
        loop {
            match machine.receive()? {
                Reply::Output(text) => show(&text)?,
                Reply::Done(report) => return Ok(*report),
                other => return unexpected(&other),
            }
        }
    };
    listen().map_err(|error| machine.explain(error))
}

/// The dialled side. It gives up when the other has gone.
pub(in crate::flow) fn answer(link: &mut Link, repo: &Repo, watch: Watch) -> Result<()> {
    let mut out = Relayed(link);
    let run = match watch {
        Watch::Run(lane) => Some(follow(repo, lane, &mut out)?),
        Watch::Rest { wanted, options } => {
            let state = State::read(repo)?;
            let place = wanted.map(|wanted| Place::wanted(repo, &state, &wanted)).transpose()?;
            for mut outbound in outbounds(repo, place, &options)? {
                outbound.wait(&mut |reason| Ok(out.write_all(reason.as_bytes()).and_then(|()| out.flush())?))?;
            }
            None
        }
    };
    ensure!(!interrupt::requested(), "interrupted");
    link.send(&Reply::Done(Box::new(Report { run, ..Report::default() })))
}

struct Relayed<'l>(&'l mut Link);

impl Write for Relayed<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.send(&Reply::Output(Bytes::from(text))).map_err(io::Error::other).map(|()| text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.check_open()
    }
}
