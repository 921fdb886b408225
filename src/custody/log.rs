//! `.git/handoff/log`: what became of each handoff, for people to read. Nothing depends on it.

use std::{fs::File, io::Write};

use anyhow::Result;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::lane::Lane;
use crate::{
    base::{clock, durable, id::Id},
    git::Repo,
};

const LARGEST: u64 = 512 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub time: u64,
    pub id: Option<Id>,
    pub branch: Option<String>,
    /// Such as "sent", "landed" or "aborted".
    pub event: String,
    pub peer: Option<String>,
    pub note: String,
}

/// A log that cannot be written is no reason to fail a handoff that has happened.
pub fn record(repo: &Repo, lane: &Lane, id: Option<Id>, event: &str, note: &str) {
    let peer = lane.peer.as_ref().map(|peer| peer.name.clone());
    let _ = append(
        repo,
        &Event { time: clock::now(), id, branch: lane.branch.clone(), event: event.into(), peer, note: note.into() },
    );
}

fn append(repo: &Repo, event: &Event) -> Result<()> {
    let path = repo.handoff_dir().join("log");
    let mut file = File::options().create(true).append(true).open(&path)?;
    file.write_all(format!("{}\n", serde_json::to_string(event)?).as_bytes())?;
    if file.metadata()?.len() > LARGEST {
        let all = std::fs::read(&path)?;
        durable::write(&path, all[all.len() / 2..].split_once_str("\n").unwrap_or_default().1, 0o666)?;
    }
    Ok(())
}

/// Oldest first. A line torn by a crash is passed over.
pub fn read(repo: &Repo) -> Result<Vec<Event>> {
    let text = durable::read_if_present(&repo.handoff_dir().join("log"))?.unwrap_or_default();
    Ok(text.lines().filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
