//! Plans a landed branch's upstream, and the tracking branches that say what is published.

use anyhow::Result;

use super::journal::Moves;
use crate::{
    git::Repo,
    sidecar::manifest::{Snapshot, Upstream},
};

impl Moves {
    /// Gives the branch the same upstream, and brings the tracking branch forward, never back.
    pub(super) fn follow(&mut self, repo: &Repo, branch: &str, upstream: &Upstream) -> Result<()> {
        let remotes = repo.remotes();
        let is_same = |name: &&String| upstream.identity.is_some() && repo.remote_identity(name) == upstream.identity;
        let namesake = remotes.iter().find(|name| **name == upstream.remote);
        let Some(remote) = namesake
            .filter(is_same)
            .or(remotes.iter().find(is_same))
            .or(namesake)
            .map(String::as_str)
            .or((upstream.remote == ".").then_some("."))
        else {
            return Ok(());
        };
        let tracking = repo.tracking_ref(remote, &upstream.merge).filter(|name| name.starts_with("refs/remotes/"));
        self.follow_at(repo, branch, upstream, remote, tracking)
    }

    /// Gives a new submodule what a clone of its origin would have. With no tracking branch, its whole history would
    /// count as unpublished, and travel again.
    pub(super) fn track_origin(&mut self, repo: &Repo, snapshot: &Snapshot) -> Result<()> {
        let tracking = |branch: &str| format!("refs/remotes/origin/{branch}");
        self.set_config(repo, "remote.origin.fetch".into(), Some(format!("+refs/heads/*:{}", tracking("*"))));
        let Some(origin) = snapshot.submodule.as_ref().and_then(|submodule| submodule.origin.as_ref()) else {
            return Ok(());
        };
        let upstream = snapshot.upstream.as_ref().filter(|upstream| upstream.remote == origin.remote);
        if let (Some(branch), Some(upstream)) = (&snapshot.position.branch, upstream) {
            self.follow_at(repo, branch, upstream, "origin", upstream.merge.strip_prefix("refs/heads/").map(tracking))?;
        }
        let has_any = self.refs.iter().any(|(name, _)| name.starts_with("refs/remotes/"))
            || !repo.list_refs("refs/remotes/")?.is_empty();
        match origin.base {
            Some(commit) if !has_any && repo.has_commit(commit) && repo.is_reached(commit, &snapshot.commits())? => {
                self.set_ref(repo, tracking("handoff-base"), Some(commit))
            }
            _ => Ok(()),
        }
    }

    fn follow_at(
        &mut self,
        repo: &Repo,
        branch: &str,
        upstream: &Upstream,
        remote: &str,
        tracking: Option<String>,
    ) -> Result<()> {
        self.set_config(repo, format!("branch.{branch}.remote"), Some(remote.into()));
        self.set_config(repo, format!("branch.{branch}.merge"), Some(upstream.merge.clone()));
        if let (Some(name), Some(tip)) = (tracking, upstream.tip) {
            let is_ahead = match repo.resolve(&name)? {
                Some(here) => here != tip && repo.is_reached(here, &[tip])?,
                None => repo.ref_in_the_way(&name)?.is_none(),
            };
            if is_ahead {
                self.set_ref(repo, name, Some(tip))?;
            }
        }
        Ok(())
    }
}
