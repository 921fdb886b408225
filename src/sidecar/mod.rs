//! What a handoff consists of, and how it is stored, sent, verified and sealed.

pub mod capsule;
pub mod content;
pub mod delta;
pub mod frames;
mod growing;
pub mod key;
pub mod limits;
pub mod manifest;
pub mod operation;
pub mod payload;
pub mod store;

use anyhow::{Context, Result, ensure};
use capsule::Capsule;
use manifest::Manifest;

use crate::base::{
    blocker::{Blocker, Stop},
    digest::Digest,
};

/// The version of capsule, manifest and payload.
pub const FORMAT: u32 = 1;

/// A capsule and the manifest that it names, checked against each other.
pub struct Handoff {
    pub capsule: Capsule,
    pub manifest: Manifest,
    /// Kept as it came, since the capsule names these very bytes.
    manifest_json: Vec<u8>,
}

impl Handoff {
    /// `describe` is given the manifest's digest.
    pub fn new(manifest: Manifest, describe: impl FnOnce(Digest) -> Capsule) -> Result<Self> {
        let manifest_json = serde_json::to_vec(&manifest)?;
        Ok(Self { capsule: describe(Digest::of(&manifest_json)), manifest, manifest_json })
    }

    /// Reads untrusted input, and makes every check that needs no repository.
    pub fn parse(capsule_json: &[u8], manifest_json: Vec<u8>) -> Result<Self> {
        let capsule = Capsule::parse(capsule_json)?;
        ensure!(Digest::of(&manifest_json) == capsule.manifest, "the manifest is not the one that the capsule names");
        let manifest: Manifest = serde_json::from_slice(&manifest_json).context("the manifest is malformed")?;
        manifest.check()?;
        ensure!(manifest.top().position == capsule.position, "capsule and manifest name different commits");
        Ok(Self { capsule, manifest, manifest_json })
    }
}

/// Turns a failed check into the refusal of a handoff. Deliberate stops, and faults of disk or link, pass through.
pub fn invalid(error: anyhow::Error) -> anyhow::Error {
    use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    let is_local_fault = |cause: &std::io::Error| !matches!(cause.kind(), InvalidData | InvalidInput | UnexpectedEof);
    let said = format!("{error:#}");
    let git_could_not_write =
        ["No space left", "Permission denied", "Read-only file", "quota"].iter().any(|words| said.contains(words));
    if error.is::<Stop>()
        || git_could_not_write
        || error.chain().any(|cause| cause.downcast_ref().is_some_and(is_local_fault))
    {
        return error;
    }
    Blocker::new(
        "handoff-invalid",
        "the handoff is damaged or unsafe, and was not taken",
        "git handoff release && git handoff push",
    )
    .detail(format!("{said}\nSend it again, from the machine that it came from."))
    .into()
}
