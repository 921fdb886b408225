//! Fetches a lane from a machine, which keeps it on offer until it is claimed or declined.

use anyhow::Result;

use super::{Machine, unexpected};
use crate::{
    base::{
        blocker::{AGAIN, PEER, Stop},
        bytes::Bytes,
        progress,
        text::shell_word,
        user,
    },
    custody::store::Store,
    flow::{
        Options,
        carrier::{Carrier, Fetched},
        lanes::LANE_GONE,
        message::{Asker, Intent, Reply, Request, Wanted},
        receive::{Intake, intake},
        report::Report,
    },
    landing::site::Site,
    route::machine::Via,
};

impl Machine<'_> {
    pub(super) fn take(
        &mut self,
        store: &mut Store<'_>,
        site: Site,
        wanted: &Wanted,
        options: &Options,
    ) -> Result<Fetched> {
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

    /// The other side does not know what the user calls it.
    fn named(&self, mut report: Box<Report>) -> Box<Report> {
        report
            .notices
            .iter_mut()
            .for_each(|notice| *notice = notice.replace(PEER, &shell_word(&self.destination.name)));
        report
    }
}

/// Two refusals of a pull are not cleared by a command on the other machine alone.
fn for_the_puller(mut error: anyhow::Error) -> anyhow::Error {
    for blocker in Stop::blockers_in(&mut error) {
        match blocker.code.as_str() {
            LANE_GONE => blocker.fix = "git handoff release".into(),
            "lane-fenced" => blocker.fix = format!("({}) && {AGAIN}", blocker.fix),
            _ => {}
        }
    }
    error
}
