//! The conversations of a lane that is leaving, and waiting for their agents to come to rest.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use super::{Extent, WhenBusy, cargo, runs};
use crate::{
    agent::{Activity, Agents, Found, GuardState, Run},
    base::{
        blocker::{AGAIN, Blocker, Blockers, Stop},
        interrupt, progress,
    },
    custody::store::State,
    flow::{Options, lanes::Place, pair::key_name},
    sidecar::{Handoff, content::private_folder, key, store},
};

const POLL: Duration = Duration::from_millis(200);

pub struct Outbound {
    pub(super) agents: Agents,
    pub(super) options: Options,
    pub(super) is_checked_out: bool,
    /// Sealed with a key that somebody else may have.
    pub(super) is_shared: bool,
    /// What this worktree last sent or landed, if it had conversations.
    pub(super) earlier: Option<Handoff>,
    pub(super) found: Vec<Found>,
    /// What keeps the lane from leaving.
    pub(super) obstacles: Vec<Blocker>,
    /// The folder of the run that the lane came with.
    run: Option<PathBuf>,
}

/// An agent that is at work in the lane.
struct Busy {
    agent: String,
    blocker: Blocker,
    /// It is running this very command.
    is_caller: bool,
    needs_answer: bool,
}

impl Outbound {
    /// Takes no lock, and writes nothing.
    pub fn new(place: &Place, state: &State, options: &Options) -> Result<Self> {
        let (repo, lane) = (&place.repo, place.lane(state).map(|id| &state.lanes[&id]));
        let base = lane.and_then(|lane| lane.base).filter(|id| private_folder(repo).join(id.to_string()).exists());
        let earlier = base.map(|id| store::load(repo, id)).transpose()?.flatten();
        // The conversations of a lane that has lost its worktree are still where it was.
        let former = lane.filter(|_| !place.is_checked_out).map(|lane| repo.worktree(&lane.worktree));
        let former = former.transpose()?.flatten();
        let mut outbound = Self {
            agents: super::agents(&repo.config, &former.as_ref().unwrap_or(repo).root)?,
            options: options.clone(),
            is_checked_out: place.is_checked_out,
            is_shared: key_name(lane, options) != key::DEFAULT,
            earlier: earlier.filter(|earlier| !earlier.capsule.conversations.is_empty()),
            found: Vec::new(),
            obstacles: Vec::new(),
            run: lane.and_then(|lane| runs::folder_of_lane(repo, state, lane)),
        };
        outbound.find()?;
        Ok(outbound)
    }

    fn find(&mut self) -> Result<()> {
        let carried = self.earlier.as_ref().map(|earlier| cargo::conversations(&earlier.capsule));
        let carried = carried.transpose()?.unwrap_or_default();
        let found = match &self.options.agents.extent {
            Extent::Nothing => Ok(Vec::new()),
            Extent::These(ids) => self.agents.find(ids, &carried),
            _ if self.is_checked_out => self.agents.find(&[], &carried),
            _ => carried.iter().filter_map(|known| self.agents.local_copy(known).transpose()).collect(),
        };
        (self.found, self.obstacles) = match found {
            Ok(found) => (found, Vec::new()),
            Err(error) => (Vec::new(), Stop::of(&unreadable(error)).blockers_mut().to_vec()),
        };
        Ok(())
    }

    fn busy(&self) -> Result<Vec<Busy>> {
        let mut busy = Vec::new();
        if self.options.standby || self.options.agents.when_busy == WhenBusy::Ignore {
            return Ok(busy);
        }
        for found in &self.found {
            if let Some(blocker) = self.agents.busy(found).map_err(unreadable)? {
                let needs_answer = self.agents.activity(found)? == Activity::Approval;
                let is_caller = self.agents.is_caller(found);
                busy.push(Busy { agent: found.agent.clone(), blocker, is_caller, needs_answer });
            }
        }
        let run = self.run.as_deref().map(Run::read).transpose()?.flatten();
        if let Some(run) = run.filter(|run| run.is_working() && busy.iter().all(|busy| busy.agent != run.agent)) {
            let title = format!("{} is in the middle of a turn", self.agents.label(&run.agent));
            let blocker = Blocker::new("agent-busy", title, format!("{AGAIN} --wait"))
                .detail("--run started it, and `git handoff attach` follows it");
            let is_caller = self.run.as_deref().is_some_and(|folder| self.agents.is_in_run(folder));
            busy.push(Busy { agent: run.agent, blocker, is_caller, needs_answer: false });
        }
        Ok(busy)
    }

    /// The agent that is running this command, and whose turn therefore cannot end before the command has.
    pub(super) fn busy_caller(&self) -> Result<Option<String>> {
        Ok(self.busy()?.iter().find(|busy| busy.is_caller).map(|busy| self.agents.label(&busy.agent)))
    }

    /// Returns when no agent is at work, or only one that would wait for ever. `tell` is told who still is.
    pub(super) fn wait(&mut self, tell: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        loop {
            let busy = self.busy()?;
            if busy.is_empty() || busy.iter().any(|busy| busy.is_caller) {
                return Ok(());
            }
            while let Some(busy) = self.busy()?.first() {
                tell(&format!("Waiting, since {}", busy.blocker.title))?;
                interrupt::check()?;
                std::thread::sleep(POLL);
            }
            // The turn may have been the first of a new conversation.
            self.find()?;
        }
    }

    /// Comes before the fence, at which a guard would end the turn. Says whether the fence may go up; if not,
    /// [`Self::pack`] gives the reasons, along with the lane's others.
    pub fn prepare(&mut self) -> Result<bool> {
        let (when_busy, dry_run) = (self.options.agents.when_busy, self.options.dry_run);
        if when_busy == WhenBusy::Wait && !dry_run && self.obstacles.is_empty() {
            self.wait(&mut announce())?;
        }
        let mut blockers = Blockers::default();
        for Busy { agent, blocker, is_caller, needs_answer } in blockers.absorb(self.busy())?.unwrap_or_default() {
            match when_busy {
                WhenBusy::Wait if dry_run => {}
                WhenBusy::Stop if !is_caller && !needs_answer => {
                    if self.agents.guard_state(&agent)? != Some(GuardState::Installed) {
                        let title = format!("--stop needs a guard in {}, which has none", self.agents.label(&agent));
                        let detail = "`git handoff setup` installs guards, for the next time.";
                        blockers.add(Blocker::new("guard-missing", title, format!("{AGAIN} --wait")).detail(detail));
                    }
                }
                _ => blockers.add(blocker),
            }
        }
        if let Err(error) = blockers.check() {
            self.obstacles.extend_from_slice(Stop::of(&error).blockers_mut());
        }
        Ok(self.obstacles.is_empty() || self.options.standby)
    }

    /// `--stop`: with the fence up, each guard ends its agent's turn at the next tool call.
    pub fn await_stop(&mut self) -> Result<()> {
        if self.options.agents.when_busy == WhenBusy::Stop { self.wait(&mut announce()) } else { Ok(()) }
    }
}

/// Shows each new reason for waiting as a step.
pub(super) fn announce() -> impl FnMut(&str) -> Result<()> {
    let mut shown = String::new();
    move |reason| {
        if reason != shown {
            progress::step(reason);
            shown = reason.into();
        }
        Ok(())
    }
}

/// An agent's damaged files must not keep the work from leaving.
pub(super) fn unreadable(error: anyhow::Error) -> anyhow::Error {
    if error.is::<Stop>() {
        return error;
    }
    let fix = format!("{AGAIN} --conversation none");
    Blocker::new("conversation-unreadable", "an agent's conversation cannot be read", fix)
        .detail(format!("{error:#}"))
        .into()
}
