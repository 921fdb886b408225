//! What a guard asks, and telling the user where there is none.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;

use super::cargo;
use crate::{
    agent::{Conversation, GuardState},
    base::user,
    custody::{store::State, tenure::Custody},
    flow::{Nobody, Options, Person, report::Report},
    git::Repo,
    sidecar::capsule::Capsule,
    snapshot::position,
};

/// Why an agent must not work in `folder`, if it must not. Takes no lock, and starts no process.
pub fn objection(folder: &Path) -> Result<Option<String>> {
    let repo = Repo::around(folder)?;
    let state = State::read(&repo)?;
    if state.lanes.values().any(|lane| lane.tenure.is_fenced()) {
        let lane = state.lane_at(&repo, &position::position(&repo)?).map(|id| &state.lanes[&id]);
        if let Some(lane) = lane.filter(|lane| lane.tenure.is_fenced()) {
            let (name, peer) = (lane.name(), lane.peer_name());
            return Ok(Some(match lane.tenure.custody {
                _ if lane.tenure.arrival.is_some() => {
                    format!("{name} has not finished arriving from {peer}. Finish with: {}", lane.way_back())
                }
                Custody::Preparing => format!("{name} is being handed to {peer}, so work on it ends here."),
                _ => format!(
                    "{name} was handed to {peer}, so it is fenced here. Bring it back with: {}",
                    lane.way_back()
                ),
            }));
        }
    }
    // A submodule is part of the lane that holds it.
    let is_submodule = !repo.common_dir.ends_with(".git") && repo.common_dir.iter().any(|part| part == "modules");
    repo.root.parent().filter(|_| is_submodule).map_or(Ok(None), objection)
}

/// After a push that carried conversations, offers the guards that are missing here, or says that they are.
pub(in crate::flow) fn offer(repo: &Repo, report: &mut Report, options: &Options, person: &dyn Person) {
    if let Some(handoff) = report.handoff.as_ref().filter(|_| options.fences() && !report.unchanged) {
        let is_agreed = options.yes && user::is_attended();
        report.notices.extend(notices(repo, &handoff.conversations, "here", is_agreed, person));
    }
}

/// For the side that is pulled from.
pub(in crate::flow) fn missing_at_source(repo: &Repo, capsule: &Capsule, options: &Options) -> Vec<String> {
    let conversations = cargo::conversations(capsule).ok().filter(|_| options.fences()).unwrap_or_default();
    notices(repo, &conversations, "at the source", false, &Nobody)
}

fn notices(repo: &Repo, sent: &[Conversation], place: &str, is_agreed: bool, person: &dyn Person) -> Vec<String> {
    let notice = |name: &str| {
        let agents = super::agents(&repo.config, &repo.root)?;
        let label = agents.label(name);
        if agents.guards().iter().all(|guard| guard.agent != name) {
            return Ok(None);
        }
        let question = format!("Install a guard, so that {label} refuses to work in a lane that was handed off?");
        let mut state = agents.guard_state(name)?;
        if state == Some(GuardState::Missing) && (is_agreed || person.confirm(&question) == Some(true)) {
            agents.install_guard(name, &super::program()?)?;
            state = agents.guard_state(name)?;
        }
        anyhow::Ok(match state {
            Some(GuardState::Missing) => Some(format!(
                "{label} has no guard {place}, so it can still edit the fenced lane. `git handoff setup` installs one."
            )),
            Some(GuardState::Untrusted) => {
                Some(format!("{label} skips its guard {place} until you trust it with /hooks."))
            }
            _ => None,
        })
    };
    let names: BTreeSet<&str> = sent.iter().map(|conversation| conversation.agent.as_str()).collect();
    // The handoff stands, whatever is wrong with an agent's settings.
    let told = |name| notice(name).unwrap_or_else(|error| Some(format!("The guard of {name} {place}: {error:#}")));
    names.into_iter().filter_map(told).collect()
}
