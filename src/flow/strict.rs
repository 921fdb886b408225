//! The source's half of `--strict`.

use anyhow::Result;

use crate::{
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        text::{shell_word, some_of},
    },
    git::Repo,
    sidecar::manifest::Snapshot,
    snapshot::scan::Scan,
};

/// The lane must be clean, and equal to its upstream as the remote has it now.
pub fn check_published(top: &Repo, snapshot: &Snapshot, scan: &Scan, blockers: &mut Blockers) -> Result<()> {
    if scan.path_count() > 0 || scan.tally.operation.is_some() {
        let paths: Vec<Bytes> = scan
            .parts
            .iter()
            .flat_map(|part| part.snapshot.entries.iter().map(|entry| part.snapshot.path().join(&entry.path)))
            .collect();
        blockers.add(
            Blocker::new("lane-dirty", "--strict needs a clean lane", "git stash --include-untracked")
                .detail(some_of(&paths)),
        );
    }
    let remote = snapshot
        .upstream
        .as_ref()
        .map(|upstream| upstream.remote.clone())
        .or_else(|| top.origin())
        .unwrap_or("origin".into());
    let refspec = match (&snapshot.position.branch, &snapshot.upstream) {
        (Some(branch), Some(upstream)) if upstream.merge != crate::git::refs::branch_ref(branch) => {
            format!("HEAD:{}", upstream.merge)
        }
        _ => "HEAD".into(),
    };
    let publish = format!("git push -u {} {}", shell_word(&remote), shell_word(refspec));
    let theirs = snapshot
        .upstream
        .as_ref()
        .map(|upstream| top.fetch_branch(&upstream.remote, &upstream.merge))
        .transpose()?
        .flatten();
    match (snapshot.position.tip, theirs) {
        (Some(ours), Some(theirs)) if ours == theirs => {}
        (Some(ours), Some(theirs)) if top.is_reached(ours, &[theirs])? => {
            blockers.add(Blocker::new(
                "lane-behind",
                "--strict needs the lane at its upstream, and it is behind",
                "git handoff ff",
            ));
        }
        _ => blockers.add(Blocker::new("not-published", "--strict needs the lane's commits on its upstream", publish)),
    }
    Ok(())
}
