//! Tells, offline, whether the work that a fenced lane sent has since been merged upstream.

use anyhow::Result;

use crate::{
    custody::lane::Lane,
    git::{Oid, Repo, tree::Trees},
    sidecar::{
        manifest::{FileState, Snapshot},
        store,
    },
    snapshot::position,
};

pub fn is_finished(repo: &Repo, lane: &Lane) -> Result<bool> {
    let sent = lane
        .tenure
        .fencing_id()
        .filter(|_| lane.tenure.arrival.is_none())
        .map(|id| store::load(repo, id))
        .transpose()?
        .flatten();
    let Some(sent) = sent.filter(|sent| sent.capsule.tally.operation.is_none()) else { return Ok(false) };
    let (top, submodules) = (sent.manifest.top(), &sent.manifest.snapshots[1..]);
    if submodules.iter().any(|snapshot| !snapshot.entries.is_empty()) {
        return Ok(false);
    }
    let mut upstreams =
        Vec::from_iter(position::upstream(repo, lane.branch.as_deref())?.and_then(|upstream| upstream.tip));
    for name in repo
        .origin()
        .iter()
        .flat_map(|origin| ["HEAD", "main", "master"].map(|name| format!("refs/remotes/{origin}/{name}")))
    {
        upstreams.extend(repo.resolve(&name)?.filter(|tip| !upstreams.contains(tip)));
    }
    // A lane that left with nothing of its own proves nothing by being in its upstream: its holder may be at work.
    let had_work = !top.entries.is_empty() || sent.capsule.tally.commits > 0;
    let then = top.upstream.as_ref().and_then(|upstream| upstream.tip);
    for upstream in upstreams.into_iter().filter(|upstream| had_work && Some(*upstream) != then) {
        if has_changes(repo, top, upstream)?
            && top.position.commit().map_or(Ok(true), |commit| repo.is_merged_into(commit, upstream))?
        {
            return Ok(true);
        }
    }
    Ok(false)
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
        let found = trees.get(tree, &entry.path)?;
        if found != wanted
            && !wanted
                .map_or(Ok(false), |item| repo.ever_had(&entry.path, item.id, sent.position.commit(), upstream))?
        {
            return Ok(false);
        }
    }
    Ok(true)
}
