//! The machine route, to whichever instance of a sandbox each lane has.

mod homecoming;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::{Carrier, Fetched, machine::Machine};
use crate::{
    agent::RunOptions,
    base::{
        blocker::{AGAIN, Blocker, Stop},
        id::Id,
        progress,
        text::shell_word,
    },
    custody::{
        instance::{Instance, Stage},
        lane::Claim,
        store::{State, Store},
        verdict::Verdict,
    },
    flow::{
        Options, Person,
        depart::Outgoing,
        install::Host,
        message::{Request, Wanted},
        report::Report,
        sandbox::{address, current_lane, instance_of, instances, lane_in, life},
        status::Remote,
    },
    git::Repo,
    landing::site::Site,
    route::{Destination, sandbox::Sandbox},
    sidecar::{capsule::Capsule, limits::Limits},
};

pub struct SandboxCarrier<'r> {
    repo: &'r Repo,
    destination: Destination,
    sandbox: Sandbox,
    connected: Option<(Instance, Machine<'r>)>,
    /// Where `list` found each branch that has no instance of its own.
    found_in: BTreeMap<String, Instance>,
    /// Where the last `fetch` or `claim` went.
    source: Option<Instance>,
}

impl<'r> SandboxCarrier<'r> {
    /// Nothing is dialled until it is known which lane is meant.
    pub fn new(repo: &'r Repo, destination: &Destination, sandbox: &Sandbox) -> Self {
        let (destination, sandbox) = (destination.clone(), sandbox.clone());
        Self { repo, destination, sandbox, connected: None, found_in: BTreeMap::new(), source: None }
    }

    /// `offer` holds the options of a handoff that is about to be offered.
    fn reach(
        &mut self,
        store: &mut Store<'_>,
        instance: &Instance,
        offer: Option<&Options>,
    ) -> Result<&mut Machine<'r>> {
        if !self.connected.as_ref().is_some_and(|(connected, _)| connected.is(instance)) {
            self.connected = None;
            let destination = life::destination(&self.sandbox, instance);
            self.prepare(&destination, instance)?;
            let machine = Machine::dial(self.repo, &destination, &address(&self.sandbox, instance))?;
            let machine = machine.open(store, offer.unwrap_or(&Options::default()), offer.is_some())?;
            self.connected = Some((instance.clone(), machine));
        }
        Ok(&mut self.connected.as_mut().expect("it was just connected").1)
    }

    fn reach_lane(&mut self, store: &mut Store<'_>, lane: Option<Id>) -> Result<&mut Machine<'r>> {
        let instance = instance_of(&store.state, &self.sandbox, lane).context("the lane's instance is not known")?;
        self.reach(store, &instance, None)
    }

    /// Sees that the instance is there, and gives it this version of the program.
    fn prepare(&self, destination: &Destination, instance: &Instance) -> Result<()> {
        let (host, name) = (Host::of(&self.repo.config, destination)?, instance.name());
        let abandon = format!("git handoff release --destroy --force {}", shell_word(&name));
        let survey = host.survey().map_err(|error| match Stop::of(&error) {
            Stop::Blocked(causes) => Blocker::new("unreachable", format!("cannot reach {name}"), AGAIN)
                .detail(format!(
                    "{}\nIf it has only stopped, start it. If it is gone for good, carry on from the copy here: {abandon}",
                    causes[0].detail
                ))
                .into(),
            _ => error,
        })?;
        if survey.git_version().is_none() {
            let advice =
                format!("Install Git 2.39 or later in it. Or mend its create command, and give it up: {abandon}");
            return Err(Blocker::new("git-missing", format!("{name} has no Git"), AGAIN).detail(advice).into());
        }
        if !survey.is_current() {
            progress::step(&host.install(&survey)?);
        }
        Ok(())
    }

    /// The instance to take a lane from: its own, else the one in which it can only have been begun.
    fn choose(&self, state: &State, lane: Option<Id>, branch: Option<&str>) -> Result<Option<Instance>> {
        let all = instances(state, &self.sandbox);
        let listed = branch.and_then(|branch| self.found_in.get(branch)).cloned();
        let named = all.last().filter(|_| self.sandbox.instance.is_some()).copied().cloned();
        let has_been_there =
            lane.and_then(|id| state.lanes.get(&id)).is_some_and(|lane| self.destination.is(lane.other_end()));
        let own = listed.or(named).or(instance_of(state, &self.sandbox, lane));
        if own.is_some() || has_been_there && lane.is_none_or(|id| !state.lanes[&id].tenure.is_fenced()) {
            return Ok(own);
        }
        match (instance_of(state, &self.sandbox, current_lane(self.repo, state)?), &all[..]) {
            (Some(instance), _) => Ok(Some(instance)),
            (None, []) => Ok(None),
            (None, [only]) => Ok(Some((*only).clone())),
            (None, several) => {
                let names: Vec<String> = several.iter().map(|instance| instance.name()).collect();
                let fix = format!(
                    "git handoff pull {} {}",
                    shell_word(&names[0]),
                    branch.map(shell_word).unwrap_or_default()
                );
                let title = format!("{} has several instances, and none is this lane's", self.sandbox.name);
                Err(Blocker::new("sandbox-ambiguous", title, fix.trim_end()).detail(names.join("\n")).into())
            }
        }
    }
}

impl Carrier for SandboxCarrier<'_> {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn limits(&self) -> Result<Limits> {
        Limits::of(&self.repo.config, false)
    }

    fn offer(
        &mut self,
        store: &mut Store<'_>,
        outgoing: &Outgoing,
        options: &Options,
        person: &dyn Person,
    ) -> Result<Report> {
        let (lane, name) = (outgoing.handoff.capsule.lane, self.sandbox.name.clone());
        ensure!(!options.standby, "a standby copy needs a relay, and {name} is a sandbox");
        let known = instance_of(&store.state, &self.sandbox, Some(lane)).filter(Instance::may_hold_work);
        if known.is_none() {
            ensure!(
                self.sandbox.instance.is_none(),
                "that is not this lane's instance; push to {name} for a fresh one"
            );
            ensure!(outgoing.is_first_attempt(), "the instance that it was offered to is not known any more");
            // History counts towards the limits too, and an instance may cost money.
            outgoing.payload(&outgoing.assumed(None, options.full), self.limits()?)?;
        }
        if options.dry_run && known.is_none() {
            let notices = vec![format!("A fresh instance of {name} would be made first.")];
            return Ok(Report { peer: Some(name), notices, ..Report::of(&outgoing.handoff) });
        }
        let instance = known.map_or_else(|| life::provide(store, &self.sandbox, lane), Ok)?;
        // An instance that was made for the lane has no other work to spare.
        let worktree = options.worktree && self.sandbox.create.is_none();
        let options = &Options { clone: true, worktree, ..options.clone() };
        let machine = self.reach(store, &instance, Some(options))?;
        if !options.dry_run {
            machine.greeting()?;
            machine.send(&Request::NoteFirstRefs).and_then(|()| machine.receive())?;
        }
        let mut report = machine.offer(store, outgoing, options, person)?;
        if !options.dry_run {
            life::advance(store, &instance, Stage::Used)?;
        }
        report.notices.push(format!("Its instance is {}.", instance.name()));
        Ok(report)
    }

    fn finish(&mut self, store: &mut Store<'_>, handoff: Id, run: Option<&RunOptions>) -> Result<Report> {
        let lane = store.state.lanes.iter().find(|(_, lane)| lane.last_snapshot() == Some(handoff)).map(|(id, _)| *id);
        self.reach_lane(store, lane)?.finish(store, handoff, run)
    }

    fn withdraw(&mut self, store: &mut Store<'_>, lane: Id) -> Result<Verdict> {
        self.reach_lane(store, Some(lane))?.withdraw(store, lane)
    }

    fn look(&mut self, store: &mut Store<'_>) -> Result<Remote> {
        let mut all = Remote::default();
        let live = instances(&store.state, &self.sandbox).into_iter().filter(|instance| instance.may_hold_work());
        for instance in live.cloned().collect::<Vec<_>>() {
            match self.reach(store, &instance, None).and_then(|machine| machine.look(store)) {
                Ok(remote) => all.lanes.extend(remote.lanes),
                Err(error) => all.problems.push(format!("{:#}", self.explain(error))),
            }
        }
        Ok(all)
    }

    fn list(&mut self, store: &mut Store<'_>, options: &Options) -> Result<Vec<Wanted>> {
        let mut all = Vec::new();
        for instance in instances(&store.state, &self.sandbox).into_iter().cloned().collect::<Vec<_>>() {
            if instance.may_hold_work() {
                // An instance that cannot be reached is reported with its own lane.
                let found = self.reach(store, &instance, None).and_then(|machine| machine.list(store, options));
                for wanted in found.into_iter().flatten().filter(|wanted| wanted.lane != Some(instance.lane)) {
                    if let Some(branch) = wanted.branch.clone().filter(|branch| !self.found_in.contains_key(branch))
                        && instance_of(&store.state, &self.sandbox, store.state.lane_of_branch(&branch)).is_none()
                    {
                        self.found_in.insert(branch, instance.clone());
                        all.push(wanted);
                    }
                }
            }
            let branch = store.state.lanes.get(&instance.lane).and_then(|lane| lane.branch.clone());
            all.insert(0, Wanted { branch, lane: Some(instance.lane), ..Wanted::default() });
        }
        Ok(all)
    }

    fn fetch(&mut self, store: &mut Store<'_>, site: Site, wanted: &Wanted, options: &Options) -> Result<Fetched> {
        let nothing = |notice: String| Ok(Fetched::Nothing(Box::new(Report::unchanged(wanted.branch.clone(), notice))));
        self.source = None;
        let Some(mut instance) = self.choose(&store.state, wanted.lane, wanted.branch.as_deref())? else {
            return nothing(format!("No instance of {} holds this lane.", self.sandbox.name));
        };
        if instance.stage == Stage::Ready && lane_in(&store.state, &instance).is_some() {
            instance = life::advance(store, &instance, Stage::Used)?;
        }
        match instance.stage {
            Stage::Used => self.source = Some(instance.clone()),
            Stage::Receipt(_) => {
                return nothing(format!("All of {} has come home.", self.source.insert(instance).name()));
            }
            _ => return nothing(format!("No lane has landed in {}.", instance.name())),
        }
        // With an instance named and no branch, it is that instance's lane that is meant.
        let lane = if wanted.branch.is_none() { Some(instance.lane) } else { wanted.lane };
        self.reach(store, &instance, None)?.fetch(store, site, &Wanted { lane, ..wanted.clone() }, options)
    }

    fn claim_terms(&self, store: &Store<'_>) -> Option<(Claim, Id)> {
        Some((Claim { peer: self.destination.peer(), reference: None }, store.state.clone))
    }

    fn claim(&mut self, store: &mut Store<'_>, capsule: &Capsule, nonce: Id, is_first: bool) -> Result<Verdict> {
        let fetched_from = self.source.take().filter(|_| is_first);
        let chosen =
            fetched_from.map_or_else(|| self.choose(&store.state, Some(capsule.lane), None), |from| Ok(Some(from)));
        let Some(instance) = chosen? else { bail!("the instance that offered the lane is not known any more") };
        self.source = Some(instance.clone());
        self.reach(store, &instance, None)?.claim(store, capsule, nonce, is_first)
    }

    fn decline(&mut self) -> Result<()> {
        self.connected.as_mut().map_or(Ok(()), |(_, machine)| machine.decline())
    }

    fn after_pull(&mut self, store: &mut Store<'_>, report: Report, options: &Options) -> Result<Report> {
        self.welcome(store, report, options)
    }

    fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        match &mut self.connected {
            Some((_, machine)) => machine.explain(error),
            None => error,
        }
    }
}
