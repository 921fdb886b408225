//! The turn that `--run` starts. Each handoff has at most one, in a folder named by its id.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{cargo, resume::extras, sequel};
use crate::{
    agent::{Agents, Conversation, Run, RunOptions, opening},
    base::{blocker::Blocker, clock, durable, id::Id, progress},
    custody::{
        lane::Lane,
        store::{State, Store},
    },
    flow::receive::review::worktree_tree,
    git::{Repo, config::Config},
    sidecar::store,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStatus {
    #[serde(flatten)]
    pub run: Run,
    /// Of the worktree since the landing, in Git's words.
    pub diffstat: String,
}

pub(super) fn folder(repo: &Repo, handoff: Id) -> PathBuf {
    repo.handoff_dir().join("runs").join(handoff.to_string())
}

/// The handoff that brought the lane here, if a run was started for it. Copies may have been sent since.
fn handoff_with_run(repo: &Repo, state: &State, lane: &Lane) -> Option<Id> {
    let arrival = lane.tenure.lineage.iter().rev().find(|link| link.sender != state.clone).map(|link| link.id);
    lane.base.into_iter().chain(arrival).find(|id| folder(repo, *id).exists())
}

pub(in crate::flow) fn folder_of_lane(repo: &Repo, state: &State, lane: &Lane) -> Option<PathBuf> {
    handoff_with_run(repo, state, lane).map(|id| folder(repo, id))
}

/// Blocked while the lane's run is at work, since a second agent would share its worktree.
pub fn check_ended(repo: &Repo, state: &State, lane: &Lane) -> Result<()> {
    match folder_of_lane(repo, state, lane).as_deref().map(Run::read).transpose()?.flatten() {
        Some(run) if run.is_working() => {
            Err(Blocker::new("agent-busy", "the turn that --run started has not ended", "git handoff attach").into())
        }
        _ => Ok(()),
    }
}

/// The run of a lane that is still here.
pub fn status(repo: &Repo, state: &State, lane: &Lane) -> Result<Option<RunStatus>> {
    let Some(id) = handoff_with_run(repo, state, lane).filter(|_| lane.tenure.fencing_id().is_none()) else {
        return Ok(None);
    };
    let Some(run) = Run::read(&folder(repo, id))? else { return Ok(None) };
    let diffstat = || {
        let (top, landed) = (repo.worktree(&lane.worktree).ok()??, store::load(repo, id).ok()??);
        top.diffstat_since(worktree_tree(&top, landed.manifest.top()).ok()?).ok()
    };
    // The agent is changing the worktree meanwhile, and its state matters more than the count.
    Ok(Some(RunStatus { run, diffstat: diffstat().unwrap_or_default() }))
}

/// `given`, with `handoff.run.*` for what it leaves open.
pub fn with_defaults(given: RunOptions, config: &Config) -> RunOptions {
    let or = |value: Option<String>, key| value.or_else(|| config.text(&format!("handoff.run.{key}")));
    RunOptions {
        agent: or(Some(given.agent).filter(|agent| !agent.is_empty()), "agent").unwrap_or_default().trim().into(),
        model: or(given.model, "model"),
        effort: or(given.effort, "effort"),
        permissions: or(given.permissions, "permissions"),
    }
}

/// What is still open falls to the destination's settings, and the agent to the one whose conversation came.
pub(super) fn completed(given: &RunOptions, top: &Repo, agents: &Agents, came: &[Conversation]) -> RunOptions {
    let mut options = with_defaults(given.clone(), &top.config);
    if options.agent.is_empty() {
        options.agent = agents.likeliest(came);
    }
    options
}

pub(super) fn dispatch(store: &Store<'_>, id: Id, given: &RunOptions) -> Result<Run> {
    let (top, handoff) = sequel::landed(store, id)?;
    let (capsule, agents) = (&handoff.capsule, super::agents(&top.config, &top.root)?);
    let came = cargo::conversations(capsule)?;
    let (options, folder) = (completed(given, &top, &agents, &came), folder(&top, id));
    let mut conversation = None;
    if let Some(own) = came.iter().find(|conversation| conversation.agent == options.agent) {
        conversation = agents.local_copy(own)?.map(|_| own);
    }
    let brief = Some(capsule.brief.as_str()).filter(|brief| conversation.is_none() && !brief.is_empty());
    let request = Some(capsule.note.trim()).filter(|note| !note.is_empty()).unwrap_or("Continue the task");
    let prompt = opening(brief, &extras(&top, capsule.lane)?, Some(request)).unwrap_or_default();
    forget_old(&folder)?;
    progress::step(&format!("Starting {}", agents.label(&options.agent)));
    agents.dispatch(&options, conversation, &prompt, &folder, &super::program()?)
}

fn forget_old(kept: &Path) -> Result<()> {
    let expiry = clock::now().saturating_sub(clock::RETENTION);
    let is_old = |folder: &PathBuf| {
        let run = Run::read(folder).ok().flatten();
        folder != kept && run.is_some_and(|run| !run.is_working() && run.ended.unwrap_or(run.started) < expiry)
    };
    durable::list(durable::folder_of(kept))?.into_iter().filter(is_old).try_for_each(|folder| durable::remove(&folder))
}
