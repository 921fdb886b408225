//! What `.gitmodules` says of a submodule.

use anyhow::Result;

use crate::{
    base::{bytes::Bytes, durable},
    git::{
        Repo,
        config::Config,
        history::{Excluded, Range},
        url,
    },
    sidecar::manifest::{Origin, Snapshot},
};

pub(super) struct Listing {
    pub name: Bytes,
    /// Its normalised address.
    identity: Option<String>,
}

impl Listing {
    pub fn of(parent: &Repo, path: &Bytes) -> Result<Self> {
        let modules = Config::parse(&durable::read_if_present(&parent.root.join(".gitmodules"))?.unwrap_or_default())?;
        let setting = |name: &str, key: &str| modules.text(&format!("submodule.{name}.{key}"));
        let is_here = |name: &String| setting(name, "path").is_some_and(|at| at.as_bytes() == &path[..]);
        let Some(name) = modules.subsections("submodule").into_iter().find(is_here) else {
            return Ok(Self { name: path.clone(), identity: None });
        };
        let above = parent.origin_to_share().unwrap_or_default();
        let identity = setting(&name, "url").map(|listed| parent.identity_of(&url::resolve_relative(&above, &listed)));
        Ok(Self { name: name.as_str().into(), identity })
    }

    /// `unpublished` has the commits of `snapshot` that no remote of `repo` has.
    pub fn origin(&self, repo: &Repo, snapshot: &Snapshot, unpublished: Option<&Range>) -> Result<Option<Origin>> {
        let remotes = repo.remotes();
        let is_listed = |name: &&String| self.identity.is_some() && repo.remote_identity(name) == self.identity;
        let Some(remote) = remotes.iter().find(is_listed) else { return Ok(None) };
        let boundary = match unpublished.filter(|_| remotes.len() == 1) {
            Some(range) => range.boundary.clone(),
            None => {
                let tips = repo.list_refs(&format!("refs/remotes/{remote}/"))?.into_iter().map(|(_, tip)| tip);
                repo.range(&snapshot.commits(), &Excluded { commits: tips.collect(), published: false })?.boundary
            }
        };
        Ok(Some(Origin { remote: remote.clone(), base: boundary.first().copied() }))
    }
}
