//! The sidecar: a commit under `refs/handoff/snapshots/` that stock Git can read, and that keeps a handoff's objects.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Handoff, content::ContentWriter, manifest::Snapshot};
use crate::{
    base::{bytes::Bytes, id::Id},
    git::{Mode, Oid, Repo, index::Staging, tree::Trees},
};

pub const SIDECARS: &str = "refs/handoff/snapshots/";

pub fn sidecar_ref(id: Id) -> String {
    format!("{SIDECARS}{id}")
}

/// Completes the writer of the snapshot at `part` with its sidecar, which no ref names yet.
pub fn write(handoff: &Handoff, part: usize, mut writer: ContentWriter<'_>) -> Result<Oid> {
    let mut leaves = leaves(&handoff.manifest.snapshots[part]);
    // Git refuses to commit beside an intent-to-add entry unless the empty blob exists.
    if handoff.manifest.snapshots[part].entries.iter().any(|entry| matches!(entry.index, Staging::IntentToAdd(_))) {
        leaves.insert("empty".into(), writer.pack.add_bytes(b"")?);
    }
    let capsule = serde_json::to_vec_pretty(&handoff.capsule)?;
    leaves.insert("capsule.json".into(), writer.pack.add_bytes(&capsule)?);
    if part == 0 {
        leaves.insert("manifest.json".into(), writer.pack.add_bytes(&handoff.manifest_json)?);
    }
    let tree = writer.pack.add_tree(&leaves)?;
    let commit = writer.pack.add_commit(tree, &handoff.manifest.snapshots[part].commits(), handoff.capsule.time)?;
    writer.finish()?;
    Ok(commit)
}

fn leaves(snapshot: &Snapshot) -> BTreeMap<Bytes, Oid> {
    let mut leaves = BTreeMap::new();
    for entry in &snapshot.entries {
        if let Some(id) = entry.carried().filter(|file| !file.private).and_then(|file| file.content.blob) {
            leaves.insert(Bytes::from("files").join(&entry.path), id);
        }
        for (stage, item) in entry.index.items().into_iter().filter(|(_, item)| item.mode != Mode::Submodule) {
            let folder = if stage == 0 { "index".into() } else { format!("stage-{stage}") };
            leaves.insert(Bytes::from(folder.as_str()).join(&entry.path), item.id);
        }
    }
    leaves
}

/// The stored handoff of that id, if this clone still has it.
pub fn load(top: &Repo, id: Id) -> Result<Option<Handoff>> {
    let Some(commit) = top.resolve(&sidecar_ref(id))? else { return Ok(None) };
    let mut trees = Trees::new(top);
    let tree = trees.of_commit(Some(commit))?;
    let mut read = |name: &str| top.read_blob(trees.get(tree, name.as_bytes())?.context("a file is missing")?.id);
    let handoff = read("capsule.json").and_then(|capsule| Handoff::parse(&capsule, read("manifest.json")?));
    handoff.map(Some).with_context(|| format!("cannot read {}", sidecar_ref(id)))
}
