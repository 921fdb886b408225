//! Gemini's files: which project folder stands for a launch folder, and what a conversation has in it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use serde::Deserialize;

use super::Gemini;
use crate::{
    agent::{
        Contents, Found, Site,
        adapters::Wanted,
        conversation::{is_id, is_uuid},
        listing::{entries, file_name, newest_first},
        records::{self, Fields},
        transfer::{
            placement::{self, Incoming, Step, Unsafe, beneath, foreign},
            saved::Saved,
        },
    },
    base::{bytes::Bytes, durable},
};

/// Says which launch folder a project folder stands for. Gemini adopts one that it has not registered yet.
const MARKER: &str = ".project_root";

pub fn root(site: &Site) -> PathBuf {
    site.environment.folder("GEMINI_CLI_HOME", "").join(".gemini")
}

#[derive(Default, Deserialize)]
struct Registry {
    projects: BTreeMap<String, String>,
}

impl Registry {
    fn read(root: &Path) -> Result<Self> {
        let bytes = durable::read_if_present(&root.join("projects.json"))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// The project folder that stands for `folder`, or else a free one.
    fn project(&self, root: &Path, folder: &Path) -> PathBuf {
        if let Some(slug) = self.projects.get(&*folder.to_string_lossy()) {
            return root.join("tmp").join(slug);
        }
        let lower = file_name(folder).to_ascii_lowercase();
        let words: Vec<&str> =
            lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let base = if words.is_empty() { "project".into() } else { words.join("-") };
        let is_usable = |slug: &String| {
            let owners = ["tmp", "history"].map(|kind| fs::read_to_string(root.join(kind).join(slug).join(MARKER)));
            owners.iter().flatten().all(|owner| Path::new(owner.trim()) == folder)
                && !self.projects.values().any(|taken| taken == slug)
        };
        let mut slugs = [base.clone()].into_iter().chain((1..).map(|number: u32| format!("{base}-{number}")));
        root.join("tmp").join(slugs.find(is_usable).unwrap_or_default())
    }
}

/// What lies in the project folder for conversation `id`, by portable name.
fn companions(id: &str) -> [(&'static str, String); 3] {
    [
        ("subagents", format!("chats/{id}")),
        ("session", id.into()),
        ("tool-outputs", format!("tool-outputs/session-{id}")),
    ]
}

/// `session-<time>-<the first eight of the id>.jsonl`.
fn is_transcript(name: &str, id: Option<&str>) -> bool {
    let short = name.strip_suffix(".jsonl").and_then(|stem| stem.rsplit('-').next());
    name.starts_with("session-")
        && is_id(name)
        && short.is_some_and(|short| id.is_none_or(|id| id.get(..8) == Some(short)))
}

pub fn find(site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
    let root = root(site);
    if !root.is_dir() {
        return Ok(None);
    }
    let registry = Registry::read(&root)?;
    let folders = registry.projects.keys().map(Path::new).chain(wanted.likely_folders(site));
    let folders = folders.filter(|folder| site.holds(folder));
    let chats: BTreeMap<PathBuf, &Path> =
        folders.map(|folder| (registry.project(&root, folder).join("chats"), folder)).collect();
    let mut transcripts = Vec::new();
    for folder in chats.keys() {
        transcripts.extend(entries(folder, |name| is_transcript(name, wanted.id()))?);
    }
    for (used, path) in newest_first(transcripts, wanted) {
        let header = records::header(&path)?;
        let id = header["sessionId"].text();
        if is_uuid(id) && header["kind"] != "subagent" && wanted.id().is_none_or(|wanted| wanted == id) {
            let folder = chats[durable::folder_of(&path)].into();
            return Ok(Some(Found { agent: "gemini".into(), id: id.into(), used, folder, path }));
        }
    }
    Ok(None)
}

pub fn contents(found: &Found) -> Result<Contents> {
    let mut contents = Contents::of(file_name(&found.path), &found.path);
    let project = durable::folder_of(durable::folder_of(&found.path));
    for (name, place) in companions(&found.id) {
        contents.add(&name.into(), &project.join(place))?;
    }
    Ok(contents)
}

pub fn plan(site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
    let (root, id) = (root(site), incoming.id);
    ensure!(is_uuid(id), Unsafe(format!("{id} is not a UUID")));
    let project = Registry::read(&root)?.project(&root, &incoming.folder);
    let (main, rest): (Vec<_>, Vec<_>) = incoming.files.iter().partition(|file| !file.name.contains(&b'/'));
    let [main] = main[..] else { return Err(Unsafe("it has not exactly one transcript".into()).into()) };
    ensure!(is_transcript(&main.name.to_str_lossy(), Some(id)), foreign(&main.name));
    let target = beneath(&project, Bytes::from("chats").join(&main.name))?;
    // The name holds only the start of the id.
    for transcript in [&main.path, &target].into_iter().filter(|path| path.exists()) {
        ensure!(records::header(transcript)?["sessionId"] == id, foreign(&main.name));
    }
    let mut steps = vec![Step::transcript(&Gemini, main, target)?];
    for file in rest {
        let (kind, name) = file.name.split_once_str("/").unwrap_or_default();
        let place = companions(id).into_iter().find(|(known, _)| known.as_bytes() == kind);
        let (_, place) = place.ok_or_else(|| foreign(&file.name))?;
        steps.push(Step::by_name(&Gemini, file, beneath(&project, Bytes::from(place.as_str()).join(name))?)?);
    }
    Ok(steps)
}

pub fn install(site: &Site, incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
    let marker = Registry::read(&root(site))?.project(&root(site), &incoming.folder).join(MARKER);
    if !marker.exists() {
        durable::write(&marker, &Bytes::from(incoming.folder.as_path()), 0o644)?;
    }
    placement::write(steps, saved)
}
