//! A sandbox instance's life: made for one lane, and destroyed once all that it holds has come home.

pub mod abandon;
pub(super) mod leftovers;
pub(super) mod life;

use anyhow::Result;
use serde::Serialize;

use crate::{
    base::{id::Id, text::shell_word},
    custody::{
        instance::{Instance, Stage},
        lane::Lane,
        store::State,
    },
    git::Repo,
    route::{Destination, Route, machine::Address, sandbox::Sandbox},
    snapshot::position,
};

/// The instances that `sandbox` stands for: all of them, or the one that the user named.
pub(super) fn instances<'s>(state: &'s State, sandbox: &Sandbox) -> Vec<&'s Instance> {
    let is_meant = |instance: &&Instance| {
        instance.sandbox == sandbox.name && sandbox.instance.as_ref().is_none_or(|id| *id == instance.id)
    };
    state.instances.iter().filter(is_meant).collect()
}

/// The newest, since one that could not be destroyed may linger.
pub(super) fn instance_of(state: &State, sandbox: &Sandbox, lane: Option<Id>) -> Option<Instance> {
    instances(state, sandbox).into_iter().rfind(|instance| Some(instance.lane) == lane).cloned()
}

pub(super) fn current_lane(repo: &Repo, state: &State) -> Result<Option<Id>> {
    Ok(state.lane_at(repo, &position::position(repo)?))
}

pub(super) fn address(sandbox: &Sandbox, instance: &Instance) -> Address {
    Address { path: Some(instance.path.clone()), ..Address::of_sandbox(sandbox.at(&instance.id)) }
}

/// A sandbox becomes this lane's instance of it, if there is one. Any other destination stays as it is.
pub fn of_this_lane(repo: &Repo, destination: Destination) -> Result<Destination> {
    let Some(sandbox) = destination.sandbox() else { return Ok(destination) };
    let state = State::read(repo)?;
    let named = instances(&state, sandbox).pop().filter(|_| sandbox.instance.is_some()).cloned();
    let instance = named.or(instance_of(&state, sandbox, current_lane(repo, &state)?));
    let route = instance.map(|instance| Route::Machine(address(sandbox, &instance)));
    Ok(Destination { route: route.unwrap_or(destination.route), name: destination.name })
}

/// The machines behind `destination`: itself, or a sandbox's instance for `lane`, or else all that are in use.
pub(super) fn machines(state: &State, destination: &Destination, lane: Option<Id>) -> Vec<Destination> {
    let Some(sandbox) = destination.sandbox() else { return vec![destination.clone()] };
    let own = instance_of(state, sandbox, lane);
    let is_meant = |instance: &&Instance| {
        own.as_ref().is_none_or(|own| own.is(instance))
            && (instance.stage == Stage::Used || lane_in(state, instance).is_some())
    };
    instances(state, sandbox)
        .into_iter()
        .filter(is_meant)
        .map(|instance| life::destination(sandbox, instance))
        .collect()
}

/// The instance's lane, if it is fenced because it went there.
pub(super) fn lane_in<'s>(state: &'s State, instance: &Instance) -> Option<&'s Lane> {
    let lane = state.lanes.get(&instance.lane)?;
    (lane.tenure.is_fenced() && lane.peer_name() == instance.sandbox && !instance.has_receipt()).then_some(lane)
}

/// An instance that has not been destroyed.
#[derive(Debug, Serialize)]
pub struct Survivor {
    pub sandbox: String,
    pub id: String,
    pub branch: Option<String>,
    /// `unfinished`, `holding`, `kept` or `spent`.
    pub state: &'static str,
    pub time: u64,
    pub next: String,
    #[serde(skip)]
    pub story: &'static str,
}

pub fn survivors(state: &State) -> Vec<Survivor> {
    let describe = |instance: &Instance| {
        let name = shell_word(instance.name());
        let (pull, abandon) = (format!("git handoff pull {name}"), format!("git handoff release --destroy {name}"));
        let (word, story, next) = match instance.stage {
            Stage::Creating | Stage::Broken => ("unfinished", "may not have been made in full", abandon),
            Stage::Receipt(_) => ("spent", "all has come home, but it is not destroyed yet", pull),
            _ if lane_in(state, instance).is_some() => ("holding", "holds the lane", pull),
            Stage::Ready => ("kept", "no lane is known to have landed in it", abandon),
            Stage::Used => ("kept", "may hold work that has not come home", pull),
        };
        Survivor {
            sandbox: instance.sandbox.clone(),
            id: instance.id.clone(),
            branch: state.lanes.get(&instance.lane).and_then(|lane| lane.branch.clone()),
            state: word,
            time: instance.time,
            next,
            story,
        }
    };
    state.instances.iter().map(describe).collect()
}
