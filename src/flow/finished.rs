//! Tells, offline, whether the work that a fenced lane sent has since been merged upstream.

use anyhow::Result;

use crate::{
    custody::lane::Lane,
    git::{Item, Oid, Repo, tree::Trees},
    sidecar::{
        manifest::{FileState, Snapshot},
        store,
    },
    snapshot::position,
};

pub fn is_finished(repo: &Repo, lane: &Lane) -> Result<bool> {
    let Some(id) = lane.tenure.fencing_id().filter(|_| lane.tenure.arrival.is_none()) else { return Ok(false) };
    let sent = store::load(repo, id)?;
    let Some(sent) = sent.filter(|sent| sent.capsule.tally.operation.is_none()) else { return Ok(false) };
    let (top, submodules) = (sent.manifest.top(), &sent.manifest.snapshots[1..]);
    if submodules.iter().any(|snapshot| !snapshot.entries.is_empty()) {
        return Ok(false);
    }
    // A lane that left with nothing of its own proves nothing by being in its upstream: its holder may be at work.
    if top.entries.is_empty() && sent.capsule.tally.commits == 0 {
        return Ok(false);
    }
    let upstream_when_sent = top.upstream.as_ref().and_then(|upstream| upstream.tip);
    for upstream in upstreams(repo, lane)?.into_iter().filter(|upstream| Some(*upstream) != upstream_when_sent) {
        if has_changes(repo, top, upstream)?
            && top.position.commit().map_or(Ok(true), |commit| repo.is_merged_into(commit, upstream))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The tips that the lane may have been merged into: its own upstream's, and that of origin's main branch.
fn upstreams(repo: &Repo, lane: &Lane) -> Result<Vec<Oid>> {
    let mut tips = Vec::from_iter(position::upstream(repo, lane.branch.as_deref())?.and_then(|upstream| upstream.tip));
    if let Some(origin) = repo.origin() {
        for name in ["HEAD", "main", "master"] {
            tips.extend(repo.resolve(&format!("refs/remotes/{origin}/{name}"))?.filter(|tip| !tips.contains(tip)));
        }
    }
    Ok(tips)
}

/// Whether each uncommitted change is in `upstream`, or was on the way there.
fn has_changes(repo: &Repo, sent: &Snapshot, upstream: Oid) -> Result<bool> {
    let mut trees = Trees::new(repo);
    let tree = trees.of_commit(Some(upstream))?;
    for entry in &sent.entries {
        let wanted = match &entry.file {
            FileState::Carried(file) if file.private => continue,
            FileState::Carried(file) => file.item(),
            FileState::Indexed => entry.index.item(),
            FileState::Deleted | FileState::Stays => None,
        };
        let was_there = |item: Item| repo.ever_had(&entry.path, item.id, sent.position.commit(), upstream);
        if trees.get(tree, &entry.path)? != wanted && !wanted.map_or(Ok(false), was_there)? {
            return Ok(false);
        }
    }
    Ok(true)
}
