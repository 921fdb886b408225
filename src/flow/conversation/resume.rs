//! Continues the conversation that came with a lane.

use std::path::PathBuf;

use anyhow::Result;

use super::{cargo, runs, sequel};
use crate::{
    agent::{Agents, Conversation, Resumption, Standing, opening},
    base::{blocker::Blocker, durable, id::Id},
    custody::{
        lane::Lane,
        store::{State, Store},
        tenure::Refusal,
    },
    flow::{lanes::refusal, session::Session},
    git::Repo,
    sidecar::{Handoff, store},
    snapshot::position,
};

/// Where the files and folders that `--with` sent are now.
pub(super) fn extras(repo: &Repo, lane: Id) -> Result<Vec<PathBuf>> {
    durable::list(&cargo::extras_folder(repo, lane))
}

fn last_handoff<'s>(repo: &Repo, state: &'s State) -> Result<(&'s Lane, Handoff)> {
    let lane = state.lane_at(repo, &position::position(repo)?).map(|id| &state.lanes[&id]);
    let handoff = lane.and_then(Lane::last_snapshot).map(|id| store::load(repo, id)).transpose()?.flatten();
    let none = || Blocker::new("nothing-to-resume", "no handoff has brought this lane here", "git handoff pull").into();
    lane.zip(handoff).ok_or_else(none)
}

/// The first prompt for an agent that starts without the conversation.
pub fn text(repo: &Repo) -> Result<String> {
    let capsule = last_handoff(repo, &State::read(repo)?)?.1.capsule;
    let brief = Some(capsule.brief.as_str()).filter(|brief| !brief.is_empty());
    let note = Some(capsule.note.as_str()).filter(|note| brief.is_none() && !note.is_empty());
    Ok(opening(brief, &extras(repo, capsule.lane)?, note).unwrap_or_default())
}

/// The command that opens `agent`, else the agent whose conversation came. The repository's lock is free by then.
pub fn resume(repo: &Repo, agent: Option<&str>) -> Result<Resumption> {
    let session = Session::begin(repo)?;
    let store = &session.store;
    let (lane, handoff) = last_handoff(repo, &store.state)?;
    if lane.tenure.is_fenced() {
        return Err(refusal(Refusal::Fenced, lane).into());
    }
    runs::check_ended(repo, &store.state, lane)?;
    sequel::finish(store, handoff.capsule.id, None)?;
    let (agents, came) = (super::agents(&repo.config, &repo.root)?, cargo::conversations(&handoff.capsule)?);
    let agent = agent.map_or_else(|| agents.likeliest(&came), Into::into);
    if agent.is_empty() {
        return Err(no_conversation(!text(repo)?.is_empty()).into());
    }
    let mut own = None;
    for conversation in came.iter().rev().filter(|conversation| conversation.agent == agent) {
        install_late(store, &agents, &handoff, conversation)?;
        own = agents.local_copy(conversation)?.map(|_| conversation).or(own);
    }
    let prompt = match own {
        Some(_) => opening(None, &extras(repo, handoff.capsule.lane)?, None),
        None => Some(text(repo)?).filter(|text| !text.is_empty()),
    };
    agents.resume(&agent, own, prompt.as_deref())
}

fn no_conversation(has_text: bool) -> Blocker {
    let (detail, fix) = match has_text {
        true => {
            ("What did come can be printed, for a person or any agent to start from.", "git handoff resume --print")
        }
        false => ("The work itself is here, and needs no resuming.", "git status"),
    };
    let title = "no conversation came with this lane, and no agent is installed to start one";
    Blocker::new("nothing-to-resume", title, fix).detail(detail)
}

/// For an agent that was missing when the lane landed. A local copy with turns of its own stays.
fn install_late(store: &Store<'_>, agents: &Agents, handoff: &Handoff, conversation: &Conversation) -> Result<()> {
    let files = cargo::files(store.repo, handoff, &cargo::group(conversation))?;
    if matches!(agents.check(conversation, &files)?, Standing::New | Standing::Extends) {
        // With the landing, so that `undo` takes it out again. Where that has expired, the next sweep drops it.
        let worktree = store.repo.worktree_name();
        let landing = store.state.landings.iter().rev().find(|past| past.can_undo && past.worktree == worktree);
        let saved = sequel::next_saved(store.repo, landing.map_or_else(Id::random, |past| past.journal))?;
        agents.install(conversation, &files, false, &saved)?;
    }
    Ok(())
}
