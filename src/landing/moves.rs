//! Plans what happens to a site's branch, HEAD, upstream, operation and stashes.

use anyhow::Result;

use super::{
    journal::{Change, Moves},
    site::Site,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        text::{count, shell_word},
    },
    git::{Oid, Repo, history::Excluded, refs::branch_ref},
    sidecar::{capsule::Position, manifest::Snapshot},
    snapshot::position,
};

impl Moves {
    /// Takes `site` to `snapshot`, on `branch`. `seen` has the stashes that came before and are not to come again.
    pub fn towards(site: &Site, snapshot: &Snapshot, branch: Option<&str>, seen: &[Oid]) -> Result<Self> {
        let (repo, survey) = (&site.repo, site.survey());
        let mut after = Position { branch: branch.map(String::from), ..snapshot.position.clone() };
        if snapshot.position.branch.is_none() && branch.is_some() {
            after.tip = after.detached.take();
        }
        let operation = snapshot.operation.renamed(snapshot.position.branch.as_deref(), branch);
        let mut moves = Self {
            operation: Change { before: survey.operation.clone(), after: operation },
            position: Change { before: survey.position.clone(), after: after.clone() },
            ..Self::default()
        };
        if let Some(branch) = branch {
            moves.set_ref(repo, branch_ref(branch), after.tip)?;
        }
        if site.is_fresh && repo.remotes().is_empty() {
            moves.track_origin(repo, snapshot)?;
        } else if let (Some(branch), Some(upstream)) = (branch, &snapshot.upstream) {
            moves.follow(repo, branch, upstream)?;
        }
        if !snapshot.stashes.is_empty() {
            let here: Vec<Oid> = repo.stashes()?.into_iter().map(|(id, _)| id).collect();
            moves.stashes.after = snapshot
                .stashes
                .iter()
                .filter(|stash| !here.contains(&stash.id) && !seen.contains(&stash.id))
                .cloned()
                .collect();
        }
        Ok(moves)
    }

    pub(super) fn set_ref(&mut self, repo: &Repo, name: String, after: Option<Oid>) -> Result<()> {
        let before = repo.resolve(&name)?;
        self.refs.extend((before != after).then_some((name, Change { before, after })));
        Ok(())
    }

    pub fn set_config(&mut self, repo: &Repo, key: String, after: Option<String>) {
        let before = repo.config.text(&key);
        self.config.extend((before != after).then_some((key, Change { before, after })));
    }

    /// Refuses to move a branch or a detached HEAD off a commit that is neither in its upstream nor under `safe`.
    pub fn check_nothing_is_lost(&self, site: &Site, safe: &[Oid]) -> Result<()> {
        let (repo, Change { before, after }) = (&site.repo, &self.position);
        let name = after.branch.as_deref();
        let mut safe = [safe, &after.commits()].concat();
        if let Some(branch) = name {
            let here = repo.resolve(&branch_ref(branch))?;
            if let Some(other) = here.is_none().then(|| repo.ref_in_the_way(&branch_ref(branch))).transpose()?.flatten()
            {
                return Err(Blocker::new(
                    "lane-diverged",
                    format!("{other} is in the way of the branch {branch}"),
                    under_another_name(branch),
                )
                .into());
            }
            if repo.is_symbolic(&branch_ref(branch))? {
                let title = format!("{branch} is only another name for a branch at the destination");
                return Err(Blocker::new("lane-diverged", title, under_another_name(branch)).into());
            }
            safe.extend(position::upstream(repo, name)?.and_then(|upstream| upstream.tip));
            safe.extend(
                self.refs.iter().filter(|(name, _)| name.starts_with("refs/remotes/")).filter_map(|(_, tip)| tip.after),
            );
            if let Some(here) = here.filter(|here| !safe.contains(here)) {
                let lost = repo
                    .range(&[here], &Excluded { commits: safe.clone(), published: !site.folder.is_empty() })?
                    .commits;
                if !lost.is_empty() {
                    let (place, fix) = match site.folder.is_empty() {
                        true => (String::new(), under_another_name(branch)),
                        false => (
                            format!(" of {}", site.folder),
                            format!("{} branch -m {1} {1}-here", site.git_command(), shell_word(branch)),
                        ),
                    };
                    let title = format!(
                        "{branch}{place} has {} at the destination that the handoff lacks",
                        count(lost.len(), "commit")
                    );
                    return Err(Blocker::new("lane-diverged", title, fix)
                        .detail(repo.describe_commits(&lost[..lost.len().min(5)])?.join("\n"))
                        .into());
                }
            }
        }
        match before.detached {
            Some(head) if !repo.is_reached(head, &safe)? && !is_on_a_ref(repo, head)? => {
                let title = format!(
                    "the destination's HEAD is detached at {}, which no branch and no handoff has",
                    head.short()
                );
                let git = site.git_command();
                Err(Blocker::new("lane-diverged", title, format!("{git} branch detached-{0} {0}", head.short())).into())
            }
            _ => Ok(()),
        }
    }
}

pub fn is_on_a_ref(repo: &Repo, commit: Oid) -> Result<bool> {
    Ok(!repo.refs_reaching(commit, &["refs/heads", "refs/remotes", "refs/tags"])?.is_empty())
}

/// The fix for a branch that cannot be moved.
pub fn under_another_name(branch: &str) -> String {
    format!("{AGAIN} --as {}", shell_word(format!("{}-incoming", branch.replace('/', "-"))))
}
