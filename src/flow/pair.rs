//! Which key seals a lane, and sharing it.

use anyhow::{Result, bail};

use super::{
    Options,
    carrier::{
        Carrier,
        machine::{Machine, unexpected},
    },
    message::{Reply, Request},
    report::Report,
};
use crate::{
    base::{
        bytes::Bytes,
        id::Id,
        text::{shell_word, some_of},
    },
    custody::{lane::Lane, store::Store},
    git::config::Config,
    route::{Destination, Route},
    sidecar::{
        Handoff,
        key::{self, DEFAULT, Key},
    },
};

pub(super) fn key_name<'a>(lane: Option<&'a Lane>, options: &'a Options) -> &'a str {
    // A colleague who shares the lane's key is to see only what is pushed on purpose.
    if options.standby {
        return DEFAULT;
    }
    // A handoff that is on offer stays under the key that sealed it.
    let given = options.key.as_deref().filter(|_| lane.is_none_or(|lane| lane.tenure.fencing_id().is_none()));
    given.or(lane.and_then(|lane| lane.key.as_deref())).unwrap_or(DEFAULT)
}

/// The lane's key, and whether it had to be made. The lane remembers it.
pub(super) fn key_for(store: &mut Store<'_>, lane: Id, options: &Options) -> Result<(Key, bool)> {
    let name = key_name(store.state.lanes.get(&lane), options).to_owned();
    let is_new = Key::load(&name)?.is_none();
    let key = Key::load_or_make(&name)?;
    store.lane(lane).key = Some(key.name.clone()).filter(|name| name != DEFAULT);
    Ok((key, is_new))
}

/// The key that a relay's ref is named by, if this user has it.
pub(super) fn key_of_reference(reference: &str) -> Result<Option<Key>> {
    Ok(Key::all()?.into_iter().find(|key| reference.starts_with(&key.tag("key"))))
}

/// A lane remembers a shared key, so each push under one says so, and names the private files that it carries.
pub(super) fn who_can_read(key: &Key, handoff: &Handoff) -> Option<String> {
    (key.name != DEFAULT).then(|| {
        let private: Vec<_> = (handoff.manifest.snapshots.iter())
            .flat_map(|part| {
                let entries = part.entries.iter().filter(|entry| entry.carried().is_some_and(|file| file.private));
                entries.map(|entry| part.path().join(&entry.path))
            })
            .collect();
        let with = if private.is_empty() { String::new() } else { format!(", {} included", some_of(&private)) };
        format!("Whoever has the key {} can read it{with}. A push with --key default is for you alone.", key.name)
    })
}

/// For a key that `sender` shares, and that here may seal everything.
pub(super) fn warn_if_default(key: &Key, sender: &str) -> Result<Option<String>> {
    let [own, apart] = [key::path(DEFAULT)?, key::path("shared")?].map(|path| shell_word(Bytes::from(path.as_path())));
    Ok((key.name == DEFAULT).then(|| {
        format!(
            "{sender} shares this key, but here it is the default one, which seals all your handoffs and standby copies.\n\
             To keep those private: mv -i {own} {apart}, and send this lane with --key shared."
        )
    }))
}

pub(super) fn how_to_pair(key: &Key) -> String {
    let named = if key.name == DEFAULT { String::new() } else { format!(" --key {}", shell_word(&key.name)) };
    format!(
        "It is sealed with a new key. Give that to the other machine with `git handoff pair{named} <machine>`, or print its code with `git handoff pair{named}`."
    )
}

/// Copies the key to a machine, over the connection and never on a command line.
pub fn share(config: &Config, destination: &Destination, name: &str, replace: bool) -> Result<Report> {
    let Route::Machine(address) = &destination.route else {
        bail!("{} is no machine, and a key never goes to a relay or a file", destination.name)
    };
    anyhow::ensure!(address.sandbox().is_none(), "{} is a sandbox, and a key never enters one", destination.name);
    let mut machine = Machine::dial_with(config, destination, address)?;
    let key = Key::load_or_make(name)?;
    let answer = machine
        .send(&Request::Pair { name: key.name.clone(), code: key.code(), replace })
        .and_then(|()| machine.receive());
    match answer.map_err(|error| machine.explain(error))? {
        Reply::Done(report) if report.unchanged => {
            Ok(Report::unchanged(None, format!("{} has this key already.", destination.name)))
        }
        Reply::Done(_) => Ok(Report::done(None, format!("{} now has the key.", destination.name))),
        other => unexpected(&other),
    }
}
