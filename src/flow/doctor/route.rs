//! The checks of a `<where>`: the way there, the versions, and the key.

use anyhow::Result;

use super::{Findings, too_old};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        id::Id,
        text::{count, shell_word},
    },
    flow::{
        carrier::{
            Carrier,
            machine::{Machine, unexpected},
        },
        install::{Host, Survey, VERSION},
        message::{Reply, Request},
        session, status,
    },
    git::{Repo, config::Config},
    route::{
        Destination, Route,
        machine::{Address, Via},
    },
    sidecar::key::{self, DEFAULT, Key},
};

/// `None` on a machine without the default key.
pub fn key_tag(nonce: Id) -> Result<Option<String>> {
    Ok(Key::load(DEFAULT)?.map(|key| key.tag(&format!("doctor {nonce}"))))
}

pub fn examine(repo: Option<&Repo>, typed: &str, findings: &mut Findings) {
    let before = findings.0.len();
    findings.check("route", |faults| match repo {
        Some(repo) => way(repo, typed, faults),
        None => session::destination_from_anywhere(typed).map(|(_, destination)| destination.address()),
    });
    let is_beyond_reach = |fault: &Blocker| fault.code == "unreachable" || fault.code.starts_with("program-");
    // Resolved again, since the probe may have found a relay.
    let Ok((config, destination)) = session::destination_from_anywhere(typed) else { return };
    let Route::Machine(address) = &destination.route else { return };
    if address.check_chosen().is_err() || findings.0[before..].iter().flat_map(|one| &one.fault).any(is_beyond_reach) {
        return;
    }
    let mut can_talk = false;
    findings.check("versions", |faults| {
        let survey = Host::of(&config, &destination)?.survey()?;
        // A folder on this machine is served by this very program.
        if address.via != Via::Local {
            can_talk = survey.speaks_our_protocol();
            faults.extend(program_fault(&destination.name, &survey));
        }
        versions(&destination.name, &survey, faults)
    });
    if can_talk && address.sandbox().is_none() {
        findings.check("pairing", |faults| pairing(&config, &destination, address, faults));
    }
}

fn way(repo: &Repo, typed: &str, faults: &mut Vec<Blocker>) -> Result<String> {
    let destination = session::destination(repo, Some(typed))?;
    if matches!(&destination.route, Route::File(path) if !path.exists()) {
        return Ok(format!("{} is a file that a push would make", destination.name));
    }
    let remote = status::with_remote(repo, destination)?.remote.unwrap_or_default();
    faults.extend((remote.locked > 0).then(|| key::lacking(Key::all().is_ok_and(|keys| !keys.is_empty()))));
    let advice = format!("`git handoff pull {}` says how to mend it.", shell_word(typed));
    faults.extend(remote.problems.iter().map(|problem| Blocker::new("route-problem", problem, AGAIN).detail(&advice)));
    // Resolved again, since the probe may have found a relay.
    let destination = session::destination(repo, Some(typed))?;
    Ok(match destination.route {
        Route::Machine(address) if address.sandbox().is_some() => {
            format!("{} is a sandbox; its instances have {}", remote.name, count(remote.lanes.len(), "lane"))
        }
        Route::Machine(_) => format!("{} is a machine with a checkout of this repository", remote.name),
        Route::Relay(_) => {
            format!("{} is a relay, with {} waiting", remote.name, count(remote.waiting.len(), "handoff"))
        }
        Route::File(_) => format!("{} is a file that opens with a key of this machine", remote.name),
    })
}

fn program_fault(name: &str, survey: &Survey) -> Option<Blocker> {
    let (code, title) = match survey.version() {
        _ if survey.is_current() => return None,
        Some(VERSION) => ("program-version", format!("the git-handoff on {name} speaks another protocol")),
        Some(other) => {
            ("program-version", format!("{name} has another version of git-handoff: {other}, where this is {VERSION}"))
        }
        None => ("program-missing", format!("git-handoff is not installed on {name}")),
    };
    Some(Blocker::new(code, title, format!("git handoff setup {}", shell_word(name))))
}

fn versions(name: &str, survey: &Survey, faults: &mut Vec<Blocker>) -> Result<String> {
    let Some(git) = survey.git_version() else {
        let blocker = Blocker::new("git-missing", format!("{name} has no Git"), AGAIN);
        return Err(blocker.detail("Install it there first.").into());
    };
    let mut numbers = git.split('.').map_while(|number| number.parse().ok());
    faults.extend(numbers.next().zip(numbers.next()).and_then(|version| too_old(version, name)));
    Ok(format!("{name} has Git {git}, git-handoff {VERSION}"))
}

fn pairing(config: &Config, destination: &Destination, address: &Address, faults: &mut Vec<Blocker>) -> Result<String> {
    let (name, nonce, mut machine) =
        (&destination.name, Id::random(), Machine::dial_with(config, destination, address)?);
    let answer = machine.send(&Request::KeyTag(nonce)).and_then(|()| machine.receive());
    let theirs = match answer.map_err(|error| machine.explain(error))? {
        Reply::KeyTag(tag) => tag,
        other => return unexpected(&other),
    };
    let pair = format!("git handoff pair {}", shell_word(name));
    Ok(match (key_tag(nonce)?, theirs) {
        (Some(ours), Some(theirs)) if ours == theirs => "both ends have the same key".into(),
        (Some(_), Some(_)) => {
            let blocker = Blocker::new("key-wrong", format!("{name} has another key"), format!("{pair} --yes"));
            faults.push(blocker.detail("Neither can open what the other leaves on a relay or in a file."));
            String::new()
        }
        (None, Some(_)) => format!("only {name} has a key; for a relay or a file, run `git handoff pair` there"),
        (_, None) => format!("{name} has no key; for a relay or a file, run `{pair}`"),
    })
}
