//! How conversations, skills and files from outside lie in a handoff: each is one group of its attachments.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::{
    agent::{Conversation, File},
    base::id::Id,
    git::Repo,
    sidecar::{
        Handoff,
        capsule::Capsule,
        content::{Contents, Locator},
        invalid,
        manifest::Attachment,
    },
};

pub const SKILLS: &str = "skills";
pub const EXTRAS: &str = "with";

/// The same in each handoff, so that a transcript is sent as its difference from the last one.
pub fn group(conversation: &Conversation) -> String {
    format!("conversation/{}/{}", conversation.agent, conversation.id)
}

pub fn conversations(capsule: &Capsule) -> Result<Vec<Conversation>> {
    let read = |value| Conversation::deserialize(value).context("a conversation is malformed").map_err(invalid);
    capsule.conversations.iter().map(read).collect()
}

pub fn attachments<'h>(handoff: &'h Handoff, group: &'h str) -> impl Iterator<Item = &'h Attachment> {
    handoff.manifest.attachments.iter().filter(move |attachment| attachment.group == group)
}

/// A group's files, where this clone has stored them.
pub fn files(top: &Repo, handoff: &Handoff, group: &str) -> Result<Vec<File>> {
    let stored = |Attachment { name, content, executable, .. }: &Attachment| {
        let path = Contents { top, repo: top }.path(Locator::Private(content.sha256))?;
        let path = path.with_context(|| format!("{name}, which came with the lane, is gone"))?;
        Ok(File { name: name.clone(), path, is_executable: *executable })
    };
    attachments(handoff, group).map(stored).collect()
}

/// Where the files that `--with` sent land, and from where they travel on.
pub fn extras_folder(repo: &Repo, lane: Id) -> PathBuf {
    repo.handoff_dir().join(EXTRAS).join(lane.to_string())
}
