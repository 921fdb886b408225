//! Codex's transcript files, and how they point to each other.

use std::{
    collections::BTreeSet,
    fs::DirEntry,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::ByteSlice;
use serde_json::Value;

use crate::agent::{
    conversation::{is_id, is_uuid},
    listing::{entries, file_name},
    records::{self, Fields},
};

/// A file named `rollout-<time>-<thread>[_<segment>].jsonl[.zst]`.
#[derive(Clone)]
pub struct Rollout {
    pub name: String,
    pub path: PathBuf,
}

const THREAD: Range<usize> = 28..64;

impl Rollout {
    pub fn new(name: &str, path: PathBuf) -> Option<Self> {
        let rollout = Self { name: name.into(), path };
        let is_dated = || name[8..18].split('-').map(str::len).eq([4, 2, 2]) && !name[8..18].contains('.');
        let is_named = is_id(name) && name.starts_with("rollout-") && rollout.plain_name().ends_with(".jsonl");
        (is_named && name.get(THREAD).is_some_and(is_uuid) && is_dated()).then_some(rollout)
    }

    pub fn thread(&self) -> &str {
        &self.name[THREAD]
    }

    /// The same whether it is compressed or not.
    pub fn plain_name(&self) -> &str {
        self.name.trim_end_matches(".zst")
    }

    /// What others name when their history begins in this file.
    fn key(&self) -> &str {
        self.name[THREAD.end..].strip_prefix('_').and_then(|rest| rest.split('.').next()).unwrap_or(self.thread())
    }

    /// Its place under `sessions`.
    pub fn place(&self) -> String {
        format!("{}/{}", self.name[8..18].replace('-', "/"), self.name)
    }

    /// The thread whose subagent this is.
    pub fn parent(&self) -> Result<Option<String>> {
        let header = records::first_line(&self.path, |line| Some(records::parse_with(line, "parent_thread_id")))?;
        let about = &header.flatten().unwrap_or_default()["payload"];
        let spawn = &about["source"]["subagent"]["thread_spawn"];
        Ok([about, spawn].iter().find_map(|holder| holder["parent_thread_id"].as_str()).map(Into::into))
    }

    /// Where its tools run. The header's folder goes stale when the thread moves.
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        let folder = |record: &Value| {
            let about = &record["payload"];
            match record["type"].text() {
                "session_meta" | "turn_context" => about["cwd"].as_str().map(PathBuf::from),
                _ if about["type"] == "thread_settings_applied" => {
                    about["thread_settings"]["cwd"].as_str().map(PathBuf::from)
                }
                _ => None,
            }
        };
        records::last(&self.path, "\"cwd\"", folder)
    }

    pub fn is_mid_turn(&self) -> Result<bool> {
        let state = |record: &Value| match record["payload"]["type"].text() {
            "task_started" => Some(true),
            "task_complete" | "turn_aborted" => Some(false),
            _ => None,
        };
        Ok(records::last(&self.path, "\"event_msg\"", state)?.unwrap_or(false))
    }
}

/// Every rollout under `folder`, by name alone.
pub fn list(folder: &Path, rollouts: &mut Vec<Rollout>) -> Result<()> {
    for path in entries(folder, |_| true)?.iter().map(DirEntry::path) {
        match file_name(&path) {
            name if name.as_bytes().find_not_byteset("0123456789").is_none() => list(&path, rollouts)?,
            name => rollouts.extend(Rollout::new(name, path.clone())),
        }
    }
    Ok(())
}

/// All the files that one thread needs.
#[derive(Default)]
pub struct Family {
    /// The thread's own segments, newest first; then its subagents'.
    pub own: Vec<Rollout>,
    /// Other threads' files in which that history begins, each with how many of its bytes are needed.
    pub bases: Vec<(Rollout, u64)>,
    /// Keys of bases that are nowhere to be found.
    pub missing: Vec<String>,
}

impl Family {
    pub fn of(thread: &str, all: &[Rollout]) -> Result<Self> {
        let mut own: Vec<Rollout> = all.iter().filter(|rollout| rollout.thread() == thread).cloned().collect();
        if own.is_empty() {
            return Ok(Self::default());
        }
        own.sort_by(|one, other| (other.key() != thread, other.key()).cmp(&(one.key() != thread, one.key())));
        // Version 7 ids sort by time, and a subagent is younger than its parent: older files need not be opened.
        let is_older =
            |other: &str| [thread, other].iter().all(|id| id.as_bytes()[14] == b'7') && other[..13] < thread[..13];
        let mut children = Vec::new();
        for rollout in all.iter().filter(|rollout| rollout.thread() != thread && !is_older(rollout.thread())) {
            // Another thread's unreadable file is no reason to fail.
            children.extend(rollout.parent().ok().flatten().map(|parent| (parent, rollout)));
        }
        children.sort_by_key(|(_, child)| &child.name);
        let mut threads = BTreeSet::from([thread]);
        while let Some(at) = children.iter().position(|(parent, _)| threads.contains(parent.as_str())) {
            let (_, child) = children.remove(at);
            threads.insert(child.thread());
            own.push(child.clone());
        }
        let mut family = Self { own, ..Self::default() };
        family.add_bases(all)?;
        Ok(family)
    }

    fn add_bases(&mut self, all: &[Rollout]) -> Result<()> {
        let mut unread = self.own.clone();
        while let Some(rollout) = unread.pop() {
            let header = records::header(&rollout.path)?;
            let base = &header["payload"]["history_base"];
            let (key, needed) = (base["thread_id"].text(), base["end_byte_offset"].as_u64().unwrap_or(u64::MAX));
            if key.is_empty() || self.own.iter().any(|own| own.key() == key) {
                continue;
            }
            if let Some((_, most)) = self.bases.iter_mut().find(|(known, _)| known.key() == key) {
                *most = needed.max(*most);
            } else if let Some(found) = all.iter().find(|other| other.key() == key) {
                self.bases.push((found.clone(), needed));
                unread.push(found.clone());
            } else {
                self.missing.push(key.into());
            }
        }
        Ok(())
    }
}
