//! `pull --clone` outside any repository: a new folder here, named as the source's is.

use anyhow::Result;

use super::{
    find::{self, Found, check_same_repository},
    make::{Fate, NewCheckout},
};
use crate::{
    base::bytes::Bytes,
    flow::{
        carrier::{Carrier, machine::Machine},
        message::Open,
    },
    git::{Mode, config::Config, object::HashKind, tree::check_path, url},
    route::{Destination, Route, file, machine::dial::IsRelay},
    sidecar::{capsule::Identity, limits::Limits, payload::Head},
};

/// What can be learnt of the source's repository before there is one here.
#[derive(Default)]
struct Source {
    path: Bytes,
    hash: Option<HashKind>,
    origin: Option<String>,
    identity: Option<Identity>,
}

/// Gives the destination back, since what was dialled as a machine may turn out to be a relay.
pub fn for_pull(config: &Config, mut destination: Destination, dry_run: bool) -> Result<(NewCheckout, Destination)> {
    let source = look(config, &mut destination)?;
    let name = Bytes::from(source.path.file_name());
    check_path(&name, Mode::File)?;
    let root = std::env::current_dir()?.join(name.as_path());
    if let Found::Checkout(repo) = find::at(&root, source.identity.as_ref())? {
        // A machine checks for itself that the two are one repository.
        if let Route::Relay(relay) = &destination.route {
            let remotes = vec![url::normalise(&config.rewrite_url(&relay.url))];
            check_same_repository(&repo, &Identity { remotes, roots: Vec::new(), hash: repo.hash_kind() })?;
        }
        return Ok((NewCheckout { root, had_folder: true, fate: Fate::Stays }, destination));
    }
    // No address is dialled that the user did not type.
    let may_dial = matches!(destination.route, Route::Relay(_));
    let mut made = NewCheckout::make(&root, source.hash, source.origin.as_deref(), may_dial, config.timeout()?)?;
    if dry_run {
        made.fate = Fate::Goes;
    }
    Ok((made, destination))
}

fn look(config: &Config, destination: &mut Destination) -> Result<Source> {
    match destination.route.clone() {
        Route::Machine(address) => {
            let mut machine = Machine::dial_with(config, destination, &address)?;
            machine.send_open(Open::default())?;
            match (machine.greeting().map_err(|error| machine.explain(error)), address.or_relay) {
                (Ok(greeting), _) => Ok(Source {
                    path: greeting.root,
                    hash: Some(greeting.hash),
                    origin: greeting.origin,
                    identity: None,
                }),
                (Err(error), Some(relay)) if error.is::<IsRelay>() => {
                    destination.route = Route::Relay(relay);
                    look(config, destination)
                }
                (Err(error), _) => Err(error),
            }
        }
        Route::Relay(relay) => {
            let path = relay.url.trim_end_matches('/').trim_end_matches(".git").replace(':', "/");
            Ok(Source { path: path.as_str().into(), origin: Some(relay.url), ..Source::default() })
        }
        Route::File(path) => {
            let (mut payload, _) = file::open(&path)?;
            let capsule = Head::read(&mut payload, Limits::of(config, false)?)?.handoff.capsule;
            let hash = Some(capsule.repository.hash);
            Ok(Source { path: capsule.source.path, hash, origin: None, identity: Some(capsule.repository) })
        }
    }
}
