//! The commits that a payload builds on: saying which are lacking, or getting them from origin.

use anyhow::Result;

use super::Reception;
use crate::{
    base::{blocker::Blocker, durable, id::Id, text::shell_word},
    flow::message::Lack,
    git::{Oid, Repo, config::Config, tree::Trees, url},
    landing::site::{Site, parent_of},
    sidecar::{content::Contents, payload::Needs, store},
};

fn missing(repo: &Repo, commits: &[Oid]) -> Vec<Oid> {
    commits.iter().copied().filter(|commit| !repo.has_commit(*commit)).collect()
}

fn fetch_from_origin(repo: &Repo, commits: &[Oid]) -> Result<()> {
    let Some(origin) = repo.origin() else { return Ok(()) };
    let by_id: Vec<String> = missing(repo, commits).into_iter().map(String::from).collect();
    repo.fetch(&origin, &by_id).or_else(|_| repo.fetch(&origin, &[]))
}

impl Reception {
    pub(super) fn lack(&self, needs: &Needs) -> Result<Option<Lack>> {
        let mut landmarks = Vec::new();
        for (site, needs) in self.sites.iter().zip(&needs.parts) {
            let lacks = |site: &&Site| !missing(&site.repo, &needs.commits).is_empty();
            if let Some(shallow) = site.as_ref().filter(|site| site.repo.is_shallow()).filter(lacks) {
                // If origin cannot supply them, the sender does.
                let _ = fetch_from_origin(&shallow.repo, &needs.commits);
            }
            let lacking = site.as_ref().filter(lacks);
            // A shallow clone has a commit without having what lies under it, so the sender may assume nothing of it.
            let known = |repo: &Repo| if repo.is_shallow() { Ok(Vec::new()) } else { repo.landmarks() };
            landmarks.push(lacking.map(|site| known(&site.repo)).transpose()?);
        }
        let has_basis = needs.basis.map(|id| self.has_content_of(id)).transpose()?;
        let is_enough = has_basis != Some(false) && landmarks.iter().all(Option::is_none);
        Ok((!is_enough).then_some(Lack { landmarks, has_basis: has_basis == Some(true) }))
    }

    fn has_content_of(&self, id: Id) -> Result<bool> {
        let top = &self.top().repo;
        let Some(basis) = store::load(top, id)? else { return Ok(false) };
        Ok(basis.manifest.snapshots.iter().enumerate().all(|(part, snapshot)| {
            let site = self.sites.iter().flatten().find(|site| site.folder == snapshot.path());
            site.is_none_or(|site| {
                basis.manifest.pieces(part).iter().all(|piece| Contents { top, repo: &site.repo }.has(piece.locator))
            })
        }))
    }

    /// Only addresses that this clone already had are dialled.
    pub(super) fn fetch_history(&mut self, needs: &Needs) -> Result<()> {
        let all = needs;
        for (part, needs) in needs.parts.iter().enumerate() {
            let Some(site) = &self.sites[part] else { continue };
            let (repo, lacks) = (&site.repo, || !missing(&site.repo, &needs.commits).is_empty());
            let mut failure = None;
            if repo.origin().is_some() && lacks() {
                failure = fetch_from_origin(repo, &needs.commits).err();
            } else if let Some(url) =
                (part > 0 && lacks()).then(|| self.submodule_url(part, all)).transpose()?.flatten()
            {
                failure = repo.fetch_for_submodule(&url).err();
            }
            let Some(commit) = missing(repo, &needs.commits).pop() else { continue };
            let place = if part == 0 { String::new() } else { format!(" of {}", site.folder) };
            if site.is_fresh
                && self.handoff.manifest.snapshots[part].submodule.as_ref().is_some_and(|submodule| submodule.pristine)
            {
                let command = format!("git submodule update --init --recursive {}", shell_word(&site.folder));
                self.notices
                    .push(format!("The submodule {} has no changes, and is not checked out: {command}", site.folder));
                let folder = site.folder.clone();
                self.sites
                    .iter_mut()
                    .for_each(|site| _ = site.take_if(|site| site.folder.as_path().starts_with(folder.as_path())));
                continue;
            }
            let title = format!("this clone lacks commit {}{place}, which the handoff builds on", commit.short());
            let cause = failure.map(|why| format!("Fetching it failed: {why:#}\n")).unwrap_or_default();
            let detail =
                format!("{cause}On the machine that sent it, --full writes the same handoff with all history.");
            return Err(Blocker::new("history-missing", title, "git handoff push --full").detail(detail).into());
        }
        Ok(())
    }

    /// From a `.gitmodules` that this clone had before the handoff: checked out, or in a commit that it builds on.
    fn submodule_url(&self, part: usize, needs: &Needs) -> Result<Option<String>> {
        let manifest = &self.handoff.manifest;
        let (Some(parent), Some(submodule)) =
            (&self.sites[parent_of(manifest, part)], &manifest.snapshots[part].submodule)
        else {
            return Ok(None);
        };
        let key = format!("submodule.{}.url", submodule.name.as_bstr());
        let listed =
            Config::parse(&durable::read_if_present(&parent.repo.root.join(".gitmodules"))?.unwrap_or_default())?;
        let mut url = parent.repo.config.text(&key).or(listed.text(&key));
        let mut trees = Trees::new(&parent.repo);
        for commit in &needs.parts[parent_of(manifest, part)].commits {
            if let Some(file) = trees.get(trees.of_commit(Some(*commit))?, b".gitmodules")? {
                url = url.or(Config::parse(&parent.repo.read_blob(file.id)?)?.text(&key));
            }
        }
        let origin = match parent.repo.origin() {
            None if parent.is_fresh => self.submodule_url(parent_of(manifest, part), needs)?,
            name => name.and_then(|name| parent.repo.remote_url(&name)),
        };
        Ok(url.map(|url| url::resolve_relative(origin.as_deref().unwrap_or_default(), &url)))
    }
}
