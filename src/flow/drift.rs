//! Names what was edited on a fenced lane after it was sent.

use std::{collections::BTreeSet, fs::File};

use anyhow::Result;

use super::{Options, conversation::outbound::Outbound, lanes::Place};
use crate::{
    base::{bytes::Bytes, digest::Digest},
    custody::store::State,
    sidecar::{
        Handoff,
        limits::Limits,
        manifest::{Entry, Manifest, Snapshot},
    },
    snapshot::{
        capture::AttachedFile,
        scan::{Scan, Wishes},
        worktree::raw_id,
    },
};

pub fn edited_since(place: &Place, sent: &Handoff) -> Result<Vec<Bytes>> {
    if !place.is_checked_out {
        return Ok(Vec::new());
    }
    edited_in(&rescan(place, Some(&sent.manifest), &Options::default())?, sent)
}

/// Whether sending the lane again would send the same work. Nothing is stored to find out.
pub fn is_as_sent(place: &Place, state: &State, sent: &Handoff, options: &Options) -> Result<bool> {
    let now = rescan(place, Some(&sent.manifest), options)?;
    let stands_alike = |(now, then): (&Snapshot, &Snapshot)| {
        (now.path(), &now.position, &now.operation) == (then.path(), &then.position, &then.operation)
            && (!options.stash || now.stashes == then.stashes)
    };
    Ok(now.parts.len() == sent.manifest.snapshots.len()
        && now.parts.iter().map(|part| &part.snapshot).zip(&sent.manifest.snapshots).all(stands_alike)
        && edited_in(&now, sent)?.is_empty()
        && has_same_conversations(place, state, &now, sent, options)?)
}

fn has_same_conversations(place: &Place, state: &State, now: &Scan, sent: &Handoff, options: &Options) -> Result<bool> {
    let agents = Outbound::new(place, state, options)?;
    let packed = agents.pack(place, sent.capsule.lane, Some(now), Limits::of(&place.repo.config, true)?)?;
    let is_same = |file: &AttachedFile| {
        let then = sent.manifest.attachments.iter().find(|then| (&then.group, &then.name) == (&file.group, &file.name));
        then.is_some_and(|then| File::open(&file.source).and_then(Digest::of_reader).ok() == Some(then.content.sha256))
    };
    Ok(packed.conversations == sent.capsule.conversations
        && packed.attached.len() == sent.manifest.attachments.len()
        && packed.attached.iter().all(is_same))
}

/// What a handoff after `previous` would carry. It is only to be looked at, so it has no number.
pub(super) fn rescan(place: &Place, previous: Option<&Manifest>, options: &Options) -> Result<Scan> {
    place.scan(&Wishes { include: &options.include, stashes: options.stash, previous, number: 0, oldest_copy: 0 })
}

pub(super) fn edited_in(now: &Scan, sent: &Handoff) -> Result<Vec<Bytes>> {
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
