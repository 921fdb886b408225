//! The steps that follow a landing: installing what the agents added (`chat_ready`), and starting the run
//! (`dispatched`). What is owed is on disk before the landing is decided, and until it has all been done.

mod command;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use self::command::{check_route, finish_here, finish_there, unfinished};
use super::{
    cargo::{self, EXTRAS, SKILLS},
    runs,
};
use crate::{
    agent::{Conversation, Run, RunOptions},
    base::{blocker::Stop, bytes::Bytes, durable, id::Id, progress},
    custody::{lane::Lane, store::Store},
    flow::report::Report,
    git::Repo,
    landing::journal::Folder,
    sidecar::{Handoff, store},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Owed {
    pub(super) conversations: Vec<Conversation>,
    pub(super) extras: BTreeSet<Bytes>,
    pub(super) skills: bool,
    pub(super) theirs: bool,
    /// Only the command that asked for the run starts it, so how to run is not kept.
    pub(super) run: bool,
}

#[derive(Serialize, Deserialize)]
struct Sequel {
    handoff: Id,
    journal: Id,
    owed: Owed,
}

fn folder(repo: &Repo) -> PathBuf {
    repo.handoff_dir().join("sequels")
}

/// Holds a folder for each install, in order, with what it replaced.
fn saved_folder(repo: &Repo, journal: Id) -> PathBuf {
    Folder::of(repo, journal).0.join("conversations")
}

/// A retry saves anew, since the agent may have been used in between.
pub(super) fn next_saved(repo: &Repo, journal: Id) -> Result<PathBuf> {
    let folder = saved_folder(repo, journal);
    Ok(folder.join(format!("{:06}", durable::list(&folder)?.len())))
}

impl Owed {
    fn has_files(&self) -> bool {
        !self.conversations.is_empty() || !self.extras.is_empty() || self.skills
    }

    /// Comes before the landing with that journal is decided. Says whether anything is owed.
    pub fn record(self, repo: &Repo, handoff: Id, journal: Id) -> Result<bool> {
        let is_owed = self.has_files() || self.run;
        if is_owed {
            Sequel { handoff, journal, owed: self }.save(repo)?;
        }
        Ok(is_owed)
    }
}

impl Sequel {
    fn path(&self, repo: &Repo) -> PathBuf {
        folder(repo).join(self.journal.to_string())
    }

    fn save(&self, repo: &Repo) -> Result<()> {
        if self.owed.has_files() || self.owed.run {
            return durable::write(&self.path(repo), &serde_json::to_vec(self)?, 0o600);
        }
        durable::remove(&self.path(repo))?;
        durable::flush(&folder(repo))
    }

    /// Drops those whose landing was never decided, was undone, or has been overtaken.
    fn all(store: &Store<'_>) -> Result<Vec<Self>> {
        let mut live = Vec::new();
        for path in durable::list(&folder(store.repo))? {
            let is_live = |sequel: &Self| {
                holder(store, sequel.handoff).is_some()
                    && store.state.landings.iter().any(|past| past.journal == sequel.journal && past.can_undo)
            };
            match serde_json::from_slice(&std::fs::read(&path)?).ok().filter(is_live) {
                Some(sequel) if sequel.path(store.repo) == path => live.push(sequel),
                _ => durable::remove(&path)?,
            }
        }
        Ok(live)
    }

    fn install(&mut self, store: &Store<'_>) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        if !self.owed.has_files() {
            return Ok(notices);
        }
        progress::step("Installing the conversation");
        let (top, handoff) = landed(store, self.handoff)?;
        let (agents, saved) = (super::agents(&top.config, &top.root)?, || next_saved(&top, self.journal));
        let mut extras = cargo::files(&top, &handoff, EXTRAS)?;
        extras.retain(|file| self.owed.extras.contains(&file.name));
        let folder = cargo::extras_folder(&top, handoff.capsule.lane);
        agents.install_extras(&folder, &extras, &saved()?)?;
        for conversation in &self.owed.conversations {
            let files = cargo::files(&top, &handoff, &cargo::group(conversation))?;
            match agents.install(conversation, &files, self.owed.theirs, &saved()?) {
                Err(error) if matches!(Stop::of(&error), Stop::Conflict(_)) => notices.push(format!(
                    "The {} has gone on at the destination since the landing, and that copy was kept.",
                    conversation.describe()
                )),
                other => _ = other.with_context(|| format!("cannot install the {}", conversation.describe()))?,
            }
        }
        if self.owed.skills {
            agents.install_skills(&cargo::files(&top, &handoff, SKILLS)?, &saved()?)?;
        }
        self.owed = Owed { run: self.owed.run, ..Owed::default() };
        self.save(store.repo).map(|()| notices)
    }
}

/// The lane on which that handoff was the last to land, while it has not left again.
fn holder<'s>(store: &'s Store<'_>, handoff: Id) -> Option<&'s Lane> {
    store.state.lanes.values().find(|lane| lane.base == Some(handoff) && lane.tenure.fencing_id().is_none())
}

/// Its worktree, and the handoff itself.
pub(super) fn landed(store: &Store<'_>, id: Id) -> Result<(Repo, Handoff)> {
    let lane = holder(store, id).context("the lane has moved on since it landed")?;
    let top = store.repo.worktree(&lane.worktree)?.context("the worktree that the lane landed in is gone")?;
    let handoff = store::load(&top, id)?.with_context(|| format!("{} is gone", store::sidecar_ref(id)))?;
    Ok((top, handoff))
}

/// Installs what an interrupted command left. What still fails stays owed, and its own command says why.
pub fn catch_up(store: &Store<'_>) {
    Sequel::all(store).into_iter().flatten().for_each(|mut sequel| _ = sequel.install(store));
}

/// Installs what a landing that has just finished owes. The lane has landed whatever becomes of this.
pub fn follow_landing(store: &Store<'_>, handoff: Id, report: &mut Report) {
    match finish(store, handoff, None) {
        Ok(finished) => report.notices.extend(finished.notices),
        Err(_) => report.is_unfinished = true,
    }
}

/// Takes the steps that are left of a handoff that has landed here, and with `run` starts its turn, at most once.
pub fn finish(store: &Store<'_>, handoff: Id, run: Option<&RunOptions>) -> Result<Report> {
    let mut report = Report::default();
    let mut sequel = Sequel::all(store)?.into_iter().find(|sequel| sequel.handoff == handoff);
    if let Some(sequel) = &mut sequel {
        report.notices = sequel.install(store)?;
    }
    let Some(run) = run else { return Ok(report) };
    let dispatched = runs::dispatch(store, handoff, run);
    // A turn that the agent refused is over too, since a prompt is never given twice.
    let is_over = |run: Run| run.acknowledged || !run.is_working();
    if let Some(mut sequel) = sequel
        && Run::read(&runs::folder(store.repo, handoff))?.is_some_and(is_over)
    {
        sequel.owed.run = false;
        sequel.save(store.repo)?;
    }
    report.run = Some(dispatched?);
    Ok(report)
}

/// Puts back what the installs after that landing replaced. May be repeated.
pub fn restore(top: &Repo, journal: Id) -> Result<()> {
    for saved in durable::list(&saved_folder(top, journal))?.iter().rev() {
        super::agents(&top.config, &top.root)?.restore(saved)?;
    }
    Ok(())
}
