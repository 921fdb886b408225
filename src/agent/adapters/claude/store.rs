//! Claude's files: finding a conversation, telling whether it is at work, and where each of its files goes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use serde_json::Value;

use super::Claude;
use crate::{
    agent::{
        Activity, Contents, Found, Site,
        adapters::Wanted,
        brief::summary::{Summary, note_path},
        conversation::{is_id, is_uuid},
        listing::{entries, file_name, newest_first},
        process,
        records::{self, Fields},
        transfer::{
            placement::{Incoming, Step, Unsafe, beneath, foreign},
            relation::Relation,
        },
    },
    base::{bytes::Bytes, clock, durable},
};

const TRANSCRIPT: &str = "transcript.jsonl";
/// Folders of the config folder that have a subfolder for each conversation.
const BY_ID: [&str; 3] = ["tasks", "file-history", "image-cache"];
const NAME_LIMIT: usize = 200;
/// A subagent that has written nothing for this many seconds was abandoned.
const SUBAGENT_SILENCE: u64 = 15 * 60;

pub fn root(site: &Site) -> PathBuf {
    site.environment.folder("CLAUDE_CONFIG_DIR", ".claude")
}

/// The name of the folder that holds the conversations launched in `folder`.
pub fn project_name(folder: &Path) -> String {
    let units: Vec<u16> = folder.to_string_lossy().encode_utf16().collect();
    let plain = |unit: &u16| u8::try_from(*unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let name: String = units.iter().take(NAME_LIMIT).map(plain).collect();
    if units.len() <= NAME_LIMIT {
        return name;
    }
    let hash = units.iter().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(i32::from(*unit)));
    let rests = std::iter::successors(Some(hash.unsigned_abs()), |rest| (*rest >= 36).then_some(rest / 36));
    let digits: Vec<char> = rests.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{name}-{}", digits.iter().rev().collect::<String>())
}

/// Different folders can share a project name, so the transcript decides. One that was carried here and has not run
/// yet records only other machines' folders.
fn launch_folder(site: &Site, transcript: &Path, wanted: Wanted<'_>) -> Result<Option<PathBuf>> {
    let fits = |folder: &Path| project_name(folder) == file_name(durable::folder_of(transcript));
    let cwd = |record: &Value| record["cwd"].as_str().map(PathBuf::from);
    let first = records::first_line(transcript, |line| cwd(&records::parse_with(line, "\"cwd\"")?))?;
    let recorded = match first.filter(|folder| fits(folder)) {
        Some(folder) if site.holds(&folder) => Some(folder),
        // The latest record may be from below the launch folder, after a `cd`.
        first => records::last(transcript, "\"cwd\"", cwd)?
            .and_then(|latest| latest.ancestors().find(|folder| fits(folder)).map(PathBuf::from))
            .or(first),
    };
    let likely = wanted.likely_folders(site).into_iter().find(|folder| fits(folder)).map(PathBuf::from);
    // Asked for by id, it is ours unless the folder that shares our name is really here.
    let recorded = recorded.filter(|folder| wanted.id().is_none() || folder.exists());
    Ok(recorded.or(likely).filter(|folder| site.holds(folder)))
}

fn is_unfinished(transcript: &Path) -> Result<bool> {
    let unfinished = |record: &Value| match record["type"].text() {
        "user" => Some(!record["message"]["content"].prose().starts_with("[Request interrupted")),
        "assistant" => Some(record["message"]["content"].items().iter().any(|block| block["type"] == "tool_use")),
        _ => None,
    };
    Ok(records::last(transcript, "\"message\"", unfinished)?.unwrap_or(false))
}

pub fn note_plans(record: &Value, plans: &mut BTreeSet<String>) {
    let inputs = record["message"]["content"].items().iter().map(|block| &block["input"]);
    inputs.chain([record, &record["attachment"]]).for_each(|holder| note_path(plans, &holder["planFilePath"]));
}

fn names_plan(transcript: &Path, name: &str) -> Result<bool> {
    let names_it = |line: &[u8]| {
        let mut plans = BTreeSet::new();
        note_plans(&records::parse_with(line, "planFilePath")?, &mut plans);
        plans.iter().any(|plan| file_name(plan.as_ref()) == name).then_some(())
    };
    Ok(transcript.exists() && records::first_line(transcript, names_it)?.is_some())
}

fn is_plan_name(name: &str) -> bool {
    is_id(name) && name.ends_with(".md")
}

pub fn find(site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
    let ours = project_name(&site.worktree);
    let ours = &ours[..ours.len().min(NAME_LIMIT)];
    let is_near = |name: &str| name.strip_prefix(ours).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    let is_wanted = |id: &str| is_uuid(id) && wanted.id().is_none_or(|wanted| wanted == id);
    let mut transcripts = Vec::new();
    for project in entries(&root(site).join("projects"), is_near)? {
        transcripts.extend(entries(&project.path(), |name| name.strip_suffix(".jsonl").is_some_and(is_wanted))?);
    }
    for (used, path) in newest_first(transcripts, wanted) {
        if let Some(folder) = launch_folder(site, &path, wanted)? {
            let id = file_name(&path).trim_end_matches(".jsonl").into();
            return Ok(Some(Found { agent: "claude".into(), id, used, folder, path }));
        }
    }
    Ok(None)
}

pub fn activity(site: &Site, found: &Found) -> Result<Activity> {
    let mut activity = Activity::Idle;
    for entry in entries(&root(site).join("sessions"), |name| name.ends_with(".json"))? {
        let live =
            durable::read_if_present(&entry.path())?.and_then(|bytes| records::parse(&bytes)).unwrap_or_default();
        let started = live["procStart"].as_u64().or_else(|| live["procStart"].text().parse().ok());
        if live["sessionId"] == found.id && process::is_alive(live["pid"].as_i64().unwrap_or(0), started) {
            match live["status"].text() {
                "busy" => return Ok(Activity::MidTurn),
                "waiting" => return Ok(Activity::Approval),
                "idle" => activity = Activity::Open,
                _ if is_unfinished(&found.path)? => return Ok(Activity::MidTurn),
                _ => activity = Activity::Open,
            }
        }
    }
    if activity == Activity::Open {
        let subagents = entries(&found.path.with_extension("").join("subagents"), |name| name.ends_with(".jsonl"))?;
        for (_, subagent) in newest_first(subagents, Wanted::Since(clock::now() - SUBAGENT_SILENCE)) {
            if is_unfinished(&subagent)? {
                return Ok(Activity::Subagent);
            }
        }
    }
    Ok(activity)
}

pub fn contents(site: &Site, found: &Found, summary: &mut Summary) -> Result<Contents> {
    let (root, mut contents) = (root(site), Contents::of(TRANSCRIPT, &found.path));
    contents.add(&"session".into(), &found.path.with_extension(""))?;
    for kind in BY_ID {
        contents.add(&kind.into(), &root.join(kind).join(&found.id))?;
    }
    // After a move the transcript still has the plan's path on the other machine.
    let names: BTreeSet<&str> = summary.plans.iter().map(|plan| file_name(plan.as_ref())).collect();
    for name in names {
        let path = root.join("plans").join(name);
        let named = summary.plans.iter().map(Path::new).filter(|plan| file_name(plan) == name);
        if is_plan_name(name) && path.exists() {
            contents.add(&Bytes::from("plans").join(name), &path)?;
        } else if let Some(plan) = named.into_iter().find(|plan| plan.exists() && !plan.starts_with(&site.worktree)) {
            contents.leave(Bytes::from(plan), "a plan outside Claude's folder; --with sends it");
        }
    }
    Ok(contents)
}

pub fn plan(site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
    let (root, id) = (root(site), incoming.id);
    ensure!(is_uuid(id), Unsafe(format!("{id} is not a UUID")));
    let project = root.join("projects").join(project_name(&incoming.folder));
    let main = incoming.files.iter().find(|file| *file.name == *TRANSCRIPT.as_bytes());
    let main = main.ok_or_else(|| Unsafe("it has no transcript".into()))?;
    let mut steps = vec![Step::transcript(&Claude, main, beneath(&project, format!("{id}.jsonl"))?)?];
    for file in incoming.files.iter().filter(|file| *file != main) {
        let (kind, rest) = file.name.split_once_str("/").ok_or_else(|| foreign(&file.name))?;
        let (kind, own) = (kind.to_str_lossy(), Bytes::from(id).join(rest));
        let step = match &*kind {
            "session" => Step::by_name(&Claude, file, beneath(&project, own)?)?,
            kind if BY_ID.contains(&kind) => Step::companion(file, beneath(&root.join(kind), own)?)?,
            "plans" => {
                // All conversations share this folder, so a plan replaces only one that is this conversation's.
                let name = rest.to_str().ok().filter(|name| is_plan_name(name)).ok_or_else(|| foreign(&file.name))?;
                let step = Step::companion(file, beneath(&root.join("plans"), name)?)?;
                let is_free = step.relation <= Relation::New || names_plan(&steps[0].target, name)?;
                ensure!(is_free && names_plan(&main.path, name)?, foreign(&file.name));
                step
            }
            _ => return Err(foreign(&file.name)),
        };
        steps.push(step);
    }
    Ok(steps)
}
