//! Who holds each lane, what is waiting, and what to do next.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Options, carrier,
    conversation::runs::{self, RunStatus},
    due::has_something_to_send,
    finished::is_finished,
    lanes::{self, Place},
    report::{Report, Summary},
    session::Session,
};
use crate::{
    base::{bytes::Bytes, clock, id::Id, text::shell_word},
    custody::{
        lane::Lane,
        store::{State, Store},
        tenure::{Custody, Decider},
    },
    git::Repo,
    route::Destination,
    sidecar::capsule::{Capsule, Kind, lane_name},
};

#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub lanes: Vec<LaneStatus>,
    /// What is at `<where>`, if that was given.
    pub remote: Option<Remote>,
    #[serde(skip)]
    pub resumed: Option<Report>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaneStatus {
    pub branch: Option<String>,
    /// `here`, `preparing`, `offered`, `away`, `arriving` or `finished`.
    pub state: String,
    pub peer: Option<String>,
    pub time: Option<u64>,
    /// Its worktree, if it is checked out.
    pub path: Option<Bytes>,
    pub current: bool,
    pub parked: bool,
    pub next: Option<String>,
    pub lane: Option<Id>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_work: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunStatus>,
}

#[derive(Debug, Default, Serialize)]
pub struct Remote {
    pub name: String,
    /// On a machine.
    pub lanes: Vec<LaneStatus>,
    /// On a relay, or in a file.
    pub waiting: Vec<Waiting>,
    /// How many more wait under keys that this machine lacks.
    pub locked: usize,
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Waiting {
    pub branch: Option<String>,
    #[serde(flatten)]
    pub handoff: Summary,
}

impl Waiting {
    pub fn of(capsule: &Capsule) -> Self {
        Self { branch: capsule.position.branch.clone(), handoff: Summary::of_capsule(capsule) }
    }

    pub fn line(&self) -> String {
        let what = match self.handoff.kind {
            Kind::Handoff => "",
            Kind::Copy => "a copy ",
            Kind::Standby => "a standby copy ",
        };
        format!(
            "{}: {what}from {}, {}",
            lane_name(self.branch.as_deref()),
            self.handoff.sender,
            clock::ago(self.handoff.time)
        )
    }
}

/// Offline. It also finishes an interrupted landing and mends the fence, unless another command is at work.
pub fn local(repo: &Repo) -> Result<Status> {
    let store = repo.handoff_dir().exists().then(|| Store::lock_within(repo, Duration::ZERO).ok()).flatten();
    let resumed = store.map(Session::with).transpose()?.and_then(|mut session| session.take_resumed(|_| true));
    Ok(Status { lanes: lanes(repo, &State::read(repo)?, false, None)?, remote: None, resumed })
}

pub fn with_remote(repo: &Repo, destination: Destination) -> Result<Status> {
    carrier::with(repo, destination, &Options::default(), false, |session, carrier| {
        let remote = Remote { name: carrier.destination().name.clone(), ..carrier.look(&mut session.store)? };
        let resumed = session.take_resumed(|_| true);
        Ok(Status { lanes: lanes(repo, &session.store.state, false, None)?, remote: Some(remote), resumed })
    })
}

/// This worktree's lane and those that were ever handed off; with `every_worktree`, the other worktrees' too.
pub(super) fn lanes(
    repo: &Repo,
    state: &State,
    every_worktree: bool,
    work_for: Option<&Options>,
) -> Result<Vec<LaneStatus>> {
    let (mut found, places) = (Vec::new(), lanes::all_places(repo, state)?);
    for place in &places {
        let id = place.lane(state);
        let lane = id.map(|id| &state.lanes[&id]).filter(|lane| {
            lane.tenure.is_fenced() || lane.parked || !lane.tenure.lineage.is_empty() || lane.standby.is_some()
        });
        let current = place.is_checked_out && place.repo.git_dir == repo.git_dir;
        if lane.is_some() || current || every_worktree {
            // A lane that cannot be judged is offered, so that its pull names the cause and the others go on.
            let has_work = work_for.is_some_and(|options| has_something_to_send(place, state, options).unwrap_or(true));
            let run = lane.map(|lane| runs::status(repo, state, lane)).transpose()?.flatten();
            found.push(LaneStatus { lane: id, has_work, run, ..describe(repo, lane, Some(place), current)? });
        }
    }
    for (id, lane) in state
        .lanes
        .iter()
        .filter(|(id, lane)| lane.tenure.is_fenced() && places.iter().all(|place| place.lane(state) != Some(**id)))
    {
        found.push(LaneStatus { lane: Some(*id), ..describe(repo, Some(lane), None, false)? });
    }
    Ok(found)
}

fn describe(repo: &Repo, lane: Option<&Lane>, place: Option<&Place>, current: bool) -> Result<LaneStatus> {
    let branch = place.map_or_else(|| lane.and_then(|lane| lane.branch.clone()), |place| place.position.branch.clone());
    let named = |command: &str| match branch.as_ref().filter(|_| !current) {
        Some(branch) => format!("{command} {}", shell_word(branch)),
        None => command.into(),
    };
    let (state, next) = match lane {
        Some(lane) if is_finished(repo, lane)? => ("finished", Some(named("git handoff release --discard"))),
        Some(lane) if lane.tenure.is_fenced() => {
            let next = match (&lane.tenure.custody, lane.tenure.arrival) {
                (Custody::Preparing, None) => named("git handoff abort"),
                (Custody::Offered { decider: Decider::Clone(_), .. }, None) if current => {
                    format!("git handoff push {}", shell_word(lane.peer_name()))
                }
                _ => named(&lane.way_back()),
            };
            (lane.state(), Some(next))
        }
        Some(lane) if lane.has_only_parked_work() => ("here", Some(super::unpark::command(lane))),
        _ => ("here", None),
    };
    Ok(LaneStatus {
        state: state.into(),
        peer: lane.and_then(Lane::other_end).map(|peer| peer.name.clone()),
        time: lane.map(|lane| lane.time).filter(|time| *time > 0),
        path: place.filter(|place| place.is_checked_out).map(|place| place.repo.root.as_path().into()),
        parked: lane.is_some_and(|lane| lane.parked),
        lane: None,
        has_work: false,
        run: None,
        branch,
        current,
        next,
    })
}
