//! `.git/handoff/auto.json`: where a repository's copies go, and why they are not getting there.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        blocker::{AGAIN, Stop},
        clock, durable,
    },
    flow::report::LaneOutcome,
    git::Repo,
    sidecar::capsule::lane_name,
};

/// Blockers that as a rule are gone by the next tick.
const PASSING: [&str; 3] = ["unreachable", "index-locked", "still-changing"];
/// It tries at once, says all that is wrong, and records the environment anew.
const TRY_AGAIN: &str = "git handoff auto on";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub relay: String,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub since: u64,
    pub cause: String,
    pub fix: String,
    lasting: bool,
}

pub(super) fn failure(lane: Option<&str>, error: &anyhow::Error) -> Failure {
    let mut stop = Stop::of(error);
    let lasting = !PASSING.iter().any(|code| stop.has_code(code));
    let title = stop.to_string();
    let blocker = stop.blockers_mut().first();
    let detail = blocker.as_ref().and_then(|blocker| blocker.detail.lines().next());
    let cause = lane.into_iter().chain(title.lines().next()).chain(detail).collect::<Vec<_>>().join(": ");
    let fix = blocker.map(|blocker| blocker.fix.clone()).filter(|fix| !fix.contains(AGAIN));
    Failure { since: clock::now(), cause, fix: fix.unwrap_or(TRY_AGAIN.into()), lasting }
}

pub(super) fn failure_of(lanes: &[LaneOutcome]) -> Option<Failure> {
    lanes
        .iter()
        .find_map(|(branch, outcome)| Some(failure(Some(lane_name(branch.as_deref())), outcome.as_ref().err()?)))
}

impl Health {
    pub(super) fn new(relay: &str) -> Self {
        Self { relay: relay.into(), failure: None }
    }

    fn path(repo: &Repo) -> PathBuf {
        repo.handoff_dir().join("auto.json")
    }

    pub(super) fn read(repo: &Repo) -> Result<Option<Self>> {
        let path = Self::path(repo);
        let parsed = durable::read_if_present(&path)?.map(|json| serde_json::from_slice(&json));
        parsed.transpose().with_context(|| format!("{} is damaged; delete it", path.display()))
    }

    pub(super) fn remove(repo: &Repo) -> Result<()> {
        durable::remove(&Self::path(repo))
    }

    /// Records how a tick ended, if that is news. Any failure lasts once it has happened twice running.
    pub(super) fn after(self, repo: &Repo, failure: Option<Failure>) -> Result<()> {
        let failure = match (failure, self.failure) {
            (Some(now), Some(first)) => Some(Failure { since: first.since, lasting: true, ..now }),
            (now, _) => now,
        };
        let health = Self { relay: self.relay, failure };
        if Self::read(repo)?.as_ref() == Some(&health) {
            return Ok(());
        }
        durable::write(&Self::path(repo), &serde_json::to_vec(&health)?, 0o666)
    }

    pub(super) fn for_status(self, is_enrolled: bool) -> Self {
        let lost = || Failure {
            since: 0,
            cause: "this repository is not on the schedule; it may have been moved or copied".into(),
            fix: TRY_AGAIN.into(),
            lasting: true,
        };
        Self {
            failure: if is_enrolled { self.failure.filter(|failure| failure.lasting) } else { Some(lost()) },
            ..self
        }
    }
}
