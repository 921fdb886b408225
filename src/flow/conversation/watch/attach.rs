//! `attach`: follows the output of a run, wherever it is.

use std::io::Write;

use anyhow::Result;

use super::{Watch, ask};
use crate::{
    agent::Run,
    base::{
        blocker::{Blocker, Stop},
        id::Id,
        interrupt,
    },
    custody::store::State,
    flow::{conversation::runs, session},
    git::Repo,
    route::Destination,
    snapshot::position,
};

/// Copies a run's output to `out`, and says how the run stands when it has ended. `None` after Ctrl-C. With no machine
/// named, the run is where the lane is.
pub fn attach(repo: &Repo, named: Option<Destination>, out: &mut dyn Write) -> Result<Option<Run>> {
    let state = State::read(repo)?;
    let lane = state.lane_at(repo, &position::position(repo)?);
    let away = lane.map(|id| &state.lanes[&id]).filter(|lane| named.is_none() && lane.tenure.fencing_id().is_some());
    let holder = away.map(|lane| session::other_end(repo, &state, lane)).transpose()?.flatten();
    let run = match named.or(holder) {
        Some(machine) => {
            let mut show = |text: &[u8]| Ok(out.write_all(text).and_then(|()| out.flush())?);
            match ask(repo, &machine, Watch::Run(lane), &mut show) {
                // It is this machine's status that says where the lane is.
                Err(error) if Stop::of(&error).has_code("no-run") => Err(no_run().into()),
                answer => answer.map(|report| report.run),
            }
        }
        None => follow(repo, lane, out).map(Some),
    };
    if interrupt::requested() { Ok(None) } else { run }
}

pub(super) fn follow(repo: &Repo, lane: Option<Id>, out: &mut dyn Write) -> Result<Run> {
    let (state, mut found) = (State::read(repo)?, Vec::new());
    for (id, record) in &state.lanes {
        if let Some(folder) = runs::folder_of_lane(repo, &state, record) {
            found.extend(Run::read(&folder)?.map(|run| (Some(*id) == lane, run.is_working(), run.started, folder)));
        }
    }
    Run::follow(&found.into_iter().max().ok_or_else(no_run)?.3, out)
}

fn no_run() -> Blocker {
    Blocker::new("no-run", "no agent has been started with --run", "git handoff status")
}
