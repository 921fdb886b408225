//! Names what was edited on a fenced lane after it was sent.

use std::collections::BTreeSet;

use anyhow::Result;

use super::lanes::Place;
use crate::{
    base::bytes::Bytes,
    sidecar::{Handoff, manifest::Entry},
    snapshot::{
        scan::{self, Wishes},
        worktree::raw_id,
    },
};

pub fn edited_since(place: &Place, sent: &Handoff) -> Result<Vec<Bytes>> {
    if !place.is_checked_out {
        return Ok(Vec::new());
    }
    let now = scan::scan(
        &place.repo,
        &Wishes { include: &[], stashes: false, previous: Some(&sent.manifest), number: 0, oldest_copy: 0 },
    )?;
    let mut edited = BTreeSet::new();
    for (part, repo) in now.parts.iter().zip(&now.repos) {
        let (now, folder) = (&part.snapshot, part.snapshot.path());
        let Some(then) = sent.manifest.snapshot_at(&folder) else { continue };
        let has_file: BTreeSet<&Bytes> = part.files.iter().map(|file| &file.path).collect();
        let differs = |entry: &&Entry| match (then.entry(&entry.path), now.entry(&entry.path)) {
            (Some(then), Some(now)) => {
                then.index != now.index || then.carried().is_some() != has_file.contains(&now.path)
            }
            _ => true,
        };
        edited.extend(then.entries.iter().chain(&now.entries).filter(differs).map(|entry| folder.join(&entry.path)));
        for file in &part.files {
            let Some(then) = then.entry(&file.path).and_then(Entry::carried) else { continue };
            let is_same = (then.mode, then.content.size) == (file.mode, file.found.len())
                && then.content.blob == Some(raw_id(repo, &repo.root.join(file.path.as_path()), &file.found)?);
            edited.extend((!is_same).then(|| folder.join(&file.path)));
        }
    }
    Ok(edited.into_iter().collect())
}
