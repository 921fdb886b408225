//! Edits the `hooks` of an agent's JSON settings, and leaves every other byte, comments too, as it was.

use std::{os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstObject, CstRootNode},
    json,
};
use serde_json::Value;

use crate::{
    agent::{records::Fields, site::real_path},
    base::durable,
};

const BOM: &str = "\u{feff}";

/// Whether a hook's command is `<git-handoff, wherever it is> guard <agent>`.
pub fn is_guard(command: &str, agent: &str) -> bool {
    match shlex::split(command).as_deref() {
        Some([program, verb, name]) => program.contains("git-handoff") && verb == "guard" && name == agent,
        _ => false,
    }
}

fn load(path: &Path) -> Result<(String, CstRootNode)> {
    let parse = || {
        let text = String::from_utf8(durable::read_if_present(path)?.unwrap_or_default())?;
        let root = CstRootNode::parse(text.trim_start_matches(BOM), &ParseOptions::default())?;
        anyhow::Ok((text, root))
    };
    parse().with_context(|| format!("cannot read the settings in {}", path.display()))
}

/// Null if there are none.
pub fn read(path: &Path) -> Result<Value> {
    Ok(load(path)?.1.to_serde_value().unwrap_or_default())
}

/// The guard's command for `event`, if it has one.
pub fn guard_command<'a>(settings: &'a Value, event: &str, agent: &str) -> Option<&'a str> {
    let hooks = settings["hooks"][event].items().iter().flat_map(|group| group["hooks"].items());
    hooks.map(|hook| hook["command"].text()).find(|command| is_guard(command, agent))
}

/// Makes `command`, or nothing, the only guard for each of `events`. Returns whether that changed the file.
pub fn set(path: &Path, events: [&str; 2], agent: &str, command: Option<&str>) -> Result<bool> {
    // Settings are often a symlink into a repository of dotfiles.
    let path = real_path(path);
    let (text, root) = load(&path)?;
    let settings = root.to_serde_value().unwrap_or_default();
    if events.iter().all(|event| guard_command(&settings, event, agent) == command) {
        return Ok(false);
    }
    let unexpected = || format!("the hooks in {} are not in the shape that {agent} reads", path.display());
    let top = root.object_value_or_create().with_context(unexpected)?;
    let hooks = top.object_value_or_create("hooks").with_context(unexpected)?;
    for event in events {
        let groups = hooks.array_value_or_create(event).with_context(unexpected)?;
        groups.elements().iter().filter_map(|group| group.as_object()).for_each(|group| remove_guard(group, agent));
        if let Some(command) = command {
            groups.append(json!({ "hooks": [{ "type": "command", "command": (command) }] }));
        } else if let Some(emptied) = hooks.get(event).filter(|_| groups.elements().is_empty()) {
            emptied.remove();
        }
    }
    if let Some(emptied) = top.get("hooks").filter(|_| hooks.properties().is_empty()) {
        emptied.remove();
    }
    let mode = path.metadata().map_or(0o600, |found| found.permissions().mode() & 0o777);
    durable::write(&path, format!("{}{root}", if text.starts_with(BOM) { BOM } else { "" }).as_bytes(), mode)?;
    Ok(true)
}

fn remove_guard(group: CstObject, agent: &str) {
    let hooks = group.array_value("hooks").map(|hooks| hooks.elements()).unwrap_or_default();
    let (ours, others): (Vec<_>, Vec<_>) = hooks
        .into_iter()
        .partition(|hook| hook.to_serde_value().is_some_and(|hook| is_guard(hook["command"].text(), agent)));
    if others.is_empty() && !ours.is_empty() {
        group.remove();
    } else {
        ours.into_iter().for_each(|hook| hook.remove());
    }
}
