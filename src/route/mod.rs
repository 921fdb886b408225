//! The ways to the other side. A route only supplies offer, claim, withdraw and read; the flows do the rest.

pub mod file;
pub mod machine;
pub mod relay;
pub mod sandbox;

use std::path::{Path, PathBuf};

use anyhow::Result;
use machine::Via;

use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        text::shell_word,
        user,
    },
    custody::lane::Peer,
    git::{
        Repo,
        config::Config,
        url::{self, Address},
    },
};

/// A `<where>`, resolved.
#[derive(Clone)]
pub struct Destination {
    /// As it can be typed again, less any password.
    pub name: String,
    pub route: Route,
}

#[derive(Clone)]
pub enum Route {
    Machine(machine::Address),
    Relay(relay::Address),
    File(PathBuf),
}

impl Destination {
    /// `known_relays` has the addresses at which an earlier probe found a relay.
    pub fn resolve(config: &Config, root: &Path, typed: &str, known_relays: &[String]) -> Result<Self> {
        let typed = typed.trim();
        if let Some(sandbox) = sandbox::Sandbox::named(config, typed)? {
            return Ok(Self {
                name: sandbox.name.clone(),
                route: Route::Machine(machine::Address::of_sandbox(sandbox)),
            });
        }
        let remote_url = |key| config.all(&format!("remote.{typed}.{key}")).into_iter().next();
        let (url, remote) = match remote_url("pushurl").or_else(|| remote_url("url")) {
            Some(url) => (url, Some(typed.to_owned())),
            None => (typed.to_owned(), None),
        };
        let named = |route| Self { name: url::without_credentials(typed), route };
        if remote.is_none() && typed.to_lowercase().ends_with(".bundle") && !typed.contains("://") {
            let path = absolute(Path::new(typed), None)?;
            return Ok(Self { name: path.to_string_lossy().into(), route: Route::File(path) });
        }
        let is_bare_word =
            remote.is_none() && !typed.trim_end_matches(':').contains(['/', ':']) && !typed.starts_with(['.', '~']);
        if is_bare_word && !Repo::is_at(Path::new(typed)) {
            return Ok(named(Route::Machine(machine::Address::ssh(typed.trim_end_matches(':'), None, None)?)));
        }
        let as_relay = |url: String| relay::Address { url, remote: remote.clone(), login: Default::default() };
        Ok(match url::parse(&config.rewrite_url(&url))? {
            Address::Other => named(Route::Relay(as_relay(url))),
            Address::Local(path) => Self::local(absolute(&path, remote.as_ref().map(|_| root))?, remote),
            Address::Ssh { .. } if known_relays.contains(&as_relay(url.clone()).text()) => {
                named(Route::Relay(as_relay(url)))
            }
            Address::Ssh { login, port, path } => {
                let address = machine::Address::ssh(&login, port, Some(path).filter(|path| !path.is_empty()))?;
                named(Route::Machine(machine::Address { or_relay: Some(as_relay(url)), ..address }))
            }
        })
    }

    /// A checkout is a machine, and a bare repository a relay, whose `.git` can be left out as it can for Git.
    fn local(path: PathBuf, remote: Option<String>) -> Self {
        let with_ending = path.with_added_extension("git");
        let path = if !path.exists() && Repo::is_at(&with_ending) { with_ending } else { path };
        let url = path.to_string_lossy().into_owned();
        let name = remote.clone().unwrap_or_else(|| url.clone());
        let route = match Repo::is_at(&path) && Repo::open(&path).is_ok_and(|repo| repo.is_bare) {
            true => Route::Relay(relay::Address { url, remote, login: Default::default() }),
            false => Route::Machine(machine::Address::local(&path)),
        };
        Self { name, route }
    }

    /// The same for the same place and kind, however it was typed.
    pub fn address(&self) -> String {
        match &self.route {
            Route::Machine(machine) => format!("machine {}", machine.text()),
            Route::Relay(relay) => format!("relay {}", relay.text()),
            Route::File(path) => format!("file {}", Bytes::from(path.as_path())),
        }
    }

    /// What a user types before an absolute path to name it on the same machine, quoted for a shell.
    pub fn host_prefix(&self) -> String {
        match &self.route {
            Route::Machine(machine::Address { via: Via::Ssh { login, port }, .. }) => match port {
                Some(port) => shell_word(format!("ssh://{login}:{port}")),
                None => format!("{}:", shell_word(login)),
            },
            Route::Machine(machine::Address { via: Via::Local, .. }) => String::new(),
            _ => "<host>:".into(),
        }
    }

    pub fn sandbox(&self) -> Option<&sandbox::Sandbox> {
        if let Route::Machine(address) = &self.route { address.sandbox() } else { None }
    }

    pub fn peer(&self) -> Peer {
        Peer { name: self.name.clone(), address: Some(self.address()) }
    }

    pub fn is(&self, peer: Option<&Peer>) -> bool {
        peer.is_some_and(|peer| peer.address == Some(self.address()))
    }

    pub fn unreachable(&self, why: impl Into<String>) -> Blocker {
        Blocker::new("unreachable", format!("cannot reach {}", self.name), AGAIN).detail(why)
    }
}

/// By its address, as [`Destination::address`] words it.
pub fn is_relay(peer: &Peer) -> bool {
    peer.address.as_ref().is_some_and(|address| address.starts_with("relay "))
}

/// With symlinks and `..` resolved as far as the path exists.
fn absolute(path: &Path, from: Option<&Path>) -> Result<PathBuf> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => user::home()?.join(rest),
        Err(_) => std::path::absolute(from.map_or_else(|| path.into(), |from| from.join(path)))?,
    };
    let real = path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    Ok(real.unwrap_or(path).components().collect())
}
