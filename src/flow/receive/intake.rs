//! Reads a payload as far as it is wanted, and stores it.

use std::io::Read;

use anyhow::{Result, anyhow};

use super::Reception;
use crate::{
    base::blocker::{AGAIN, Blocker},
    custody::{lane::Lane, store::Store, verdict::Verdict},
    flow::{
        Options,
        carrier::Fetched,
        message::{Intent, Lack},
        report::Report,
    },
    git::Repo,
    landing::site::Site,
    sidecar::{
        Handoff, invalid,
        key::Key,
        limits::Limits,
        payload::{Head, read_body},
        store,
    },
};

pub enum Intake {
    Stored(Box<Reception>),
    /// The payload counts on what this clone does not have. Its body was not read.
    Lack(Lack),
    /// It has landed here before.
    Landed(Box<Report>),
}

/// Reads a payload. `key` is given for a sealed one, whose sender cannot be asked for more.
pub fn intake(
    store: &Store<'_>,
    site: &mut Option<Site>,
    source: &mut dyn Read,
    limits: Limits,
    options: &Options,
    purpose: Intent,
    key: Option<&Key>,
) -> Result<Intake> {
    intake_head(store, site, Head::read(source, limits)?, source, options, purpose, key)
}

pub fn intake_head(
    store: &Store<'_>,
    site: &mut Option<Site>,
    Head { handoff, needs }: Head,
    source: &mut dyn Read,
    options: &Options,
    purpose: Intent,
    key: Option<&Key>,
) -> Result<Intake> {
    let site = site.take().map_or_else(|| Ok(Site::new(store.repo.reopen()?, Default::default())), anyhow::Ok)?;
    let mut reception = match purpose {
        Intent::FastForward => Reception::for_commits(handoff, site),
        Intent::Land if has_landed(store, &handoff)? => {
            let notice = format!("{} has landed here already.", handoff.capsule.lane_name());
            return Ok(Intake::Landed(Box::new(Report {
                unchanged: true,
                notices: vec![notice],
                ..Report::of(&handoff)
            })));
        }
        Intent::Land => Reception::open(store, site, handoff, options, key.map(|key| key.name.clone()))?,
    };
    if key.is_some() {
        reception.fetch_history(&needs)?;
    } else if let Some(lack) = reception.lack(&needs)? {
        return Ok(Intake::Lack(lack));
    }
    let repos: Vec<Option<&Repo>> = reception.sites.iter().map(|site| site.as_ref().map(|site| &site.repo)).collect();
    reception.sidecars = read_body(&reception.handoff, &needs, &repos, source)?;
    Ok(Intake::Stored(Box::new(reception)))
}

pub fn intake_sealed(
    store: &Store<'_>,
    site: Site,
    source: &mut dyn Read,
    limits: Limits,
    options: &Options,
    key: &Key,
) -> Result<Fetched> {
    match intake(store, &mut Some(site), source, limits, options, Intent::Land, Some(key))? {
        Intake::Stored(reception) => Ok(Fetched::Handoff(reception, Box::default())),
        Intake::Landed(report) => Ok(Fetched::Nothing(report)),
        Intake::Lack(_) => unreachable!("what a sealed payload needs is fetched, or refused"),
    }
}

/// An id is bound to one fingerprint, and never lands twice.
fn has_landed(store: &Store<'_>, handoff: &Handoff) -> Result<bool> {
    let (capsule, state) = (&handoff.capsule, &store.state);
    if store::load(store.repo, capsule.id)?.is_some_and(|stored| stored.capsule.fingerprint() != capsule.fingerprint())
    {
        return Err(invalid(anyhow!("its id is that of another handoff, with other content")));
    }
    let is_past = |lane: &Lane| lane.tenure.has_seen(capsule.id) && lane.tenure.fencing_id() != Some(capsule.id);
    match state.verdicts.get(capsule.id) {
        Some(Verdict::Refused) => Err(Blocker::new("already-accepted", "that handoff was taken back", AGAIN).into()),
        verdict => Ok((verdict.is_some() && capsule.source.clone != state.clone) || state.lanes.values().any(is_past)),
    }
}
