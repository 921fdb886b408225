//! The source's half of `--strict`.

use anyhow::Result;

use crate::{
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        text::{shell_word, some_of},
    },
    git::{Repo, refs::branch_ref},
    sidecar::manifest::Snapshot,
    snapshot::scan::Scan,
};

/// The lane must be clean, and equal to its upstream as the remote has it now.
pub fn check_published(top: &Repo, snapshot: &Snapshot, scan: &Scan, blockers: &mut Blockers) -> Result<()> {
    if scan.path_count() > 0 || scan.tally.operation.is_some() {
        let paths: Vec<Bytes> = scan.parts.iter().flat_map(|part| paths_of(&part.snapshot)).collect();
        let blocker = Blocker::new("lane-dirty", "--strict needs a clean lane", "git stash --include-untracked");
        blockers.add(blocker.detail(some_of(&paths)));
    }
    let published = match &snapshot.upstream {
        Some(upstream) => top.fetch_branch(&upstream.remote, &upstream.merge)?,
        None => None,
    };
    match (snapshot.position.tip, published) {
        (Some(tip), Some(published)) if tip == published => {}
        (Some(tip), Some(published)) if top.is_reached(tip, &[published])? => {
            let title = "--strict needs the lane at its upstream, and it is behind";
            blockers.add(Blocker::new("lane-behind", title, "git handoff ff"));
        }
        _ => {
            let title = "--strict needs the lane's commits on its upstream";
            blockers.add(Blocker::new("not-published", title, how_to_publish(top, snapshot)));
        }
    }
    Ok(())
}

/// From the top of the lane.
fn paths_of(snapshot: &Snapshot) -> impl Iterator<Item = Bytes> {
    snapshot.entries.iter().map(|entry| snapshot.path().join(&entry.path))
}

fn how_to_publish(top: &Repo, snapshot: &Snapshot) -> String {
    let upstream = snapshot.upstream.as_ref();
    let Some(remote) = upstream.map(|upstream| upstream.remote.clone()).or_else(|| top.origin()) else {
        return "git remote add origin <url> && git push -u origin HEAD".into();
    };
    let refspec = match (&snapshot.position.branch, upstream) {
        (Some(branch), Some(upstream)) if upstream.merge != branch_ref(branch) => format!("HEAD:{}", upstream.merge),
        _ => "HEAD".into(),
    };
    format!("git push -u {} {}", shell_word(remote), shell_word(refspec))
}
