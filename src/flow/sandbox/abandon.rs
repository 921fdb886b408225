//! `release --destroy`: giving up an instance, and whatever is in it.

use anyhow::{Result, bail};

use super::{current_lane, lane_in, life};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        text::shell_word,
    },
    custody::{instance::Instance, store::Store},
    flow::{
        Person,
        release::{Release, lift},
        report::Report,
        session::Session,
    },
    git::Repo,
    route::sandbox::Sandbox,
};

/// `named` is a branch, or an instance as `status` names it.
pub fn abandon(repo: &Repo, named: Option<&str>, how: Release, person: &dyn Person) -> Result<Report> {
    let mut session = Session::begin(repo)?;
    let state = session.store.state.clone();
    let lane = named.map_or_else(|| current_lane(repo, &state), |branch| Ok(state.lane_of_branch(branch)))?;
    let is_meant = |instance: &&Instance| Some(instance.lane) == lane || named == Some(&instance.name());
    let doomed: Vec<&Instance> = state.instances.iter().filter(is_meant).collect();
    let Some(first) = doomed.first() else {
        if let Some(lane) = lane.map(|id| &state.lanes[&id]).filter(|lane| lane.tenure.is_fenced()) {
            bail!("{} is in no sandbox; leave out --destroy to lift its fence", lane.name());
        }
        return Ok(Report::unchanged(None, "There is no such sandbox instance; `git handoff status` lists them."));
    };
    let branch = state.lanes.get(&first.lane).and_then(|lane| lane.branch.clone());
    let names = doomed.iter().map(|instance| instance.name()).collect::<Vec<_>>().join(" and ");
    if how.dry_run {
        return Ok(Report::unchanged(branch, format!("Would destroy {names}, with all that is in it.")));
    }
    let risk = format!("{names} may hold work that has not come home, which would be lost");
    if let Some(risky) = doomed.iter().find(|instance| instance.may_hold_work())
        && !how.force
        && person.confirm(&format!("{risk}. Destroy it all the same?")) != Some(true)
    {
        let pull = format!("To bring it home instead: git handoff pull {}", shell_word(risky.name()));
        return Err(Blocker::new("needs-force", risk, format!("{AGAIN} --force")).detail(pull).into());
    }
    let mut report = Report { branch, ..Report::default() };
    for instance in doomed {
        report.notices.push(end(&mut session.store, instance)?);
        if let Some(lane) = lane_in(&state, instance) {
            report.notices.push(format!("{} is yours again, as it is here.", lane.name()));
            report = lift(&mut session.store, instance.lane, lane, how.discard, "sandbox abandoned", report)?;
        }
        life::forget(&mut session.store, instance)?;
    }
    Ok(report)
}

/// The instance goes before the fence does, so that the two are never both free to commit.
fn end(store: &mut Store<'_>, instance: &Instance) -> Result<String> {
    let (repo, name) = (store.repo, instance.name());
    let Some(sandbox) = Sandbox::named(&repo.config, &instance.sandbox)? else {
        return Ok(format!("{} is no longer configured, so {name} is only forgotten.", instance.sandbox));
    };
    match life::destroy(repo, &sandbox, instance) {
        Err(why) if !life::answers(repo, &sandbox, &life::as_printed(repo, instance)?)? => {
            Ok(format!("{name} does not answer, so it is taken to be gone. If it is not, remove it yourself: {why:#}"))
        }
        ended => ended,
    }
}
