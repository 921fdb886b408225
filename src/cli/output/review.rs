//! Shows a handoff for review, through the user's pager.

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    process::{Command, Stdio},
};

use anstyle::Style;
use anyhow::{Context, Result};
use serde_json::json;

use super::{Outcome, Ui, handoff, progress};
use crate::{
    base::{bytes::Bytes, clock, text::printable},
    flow::Review,
    git::Repo,
    sidecar::capsule::lane_name,
};

pub fn outcome(ui: &Ui, review: &Review, with_patch: bool) -> Result<Outcome> {
    if !ui.wants_json() {
        return page(ui, review, with_patch).map(|()| Outcome::default());
    }
    let mut outcome = Outcome::of(&review.report);
    let paths: Vec<_> = review.paths.iter().map(|(status, path)| json!({ "status": status, "path": path })).collect();
    outcome.json["paths"] = paths.into();
    outcome.json["brief"] = json!(review.brief);
    outcome.json["commits"] = json!(review.commits);
    outcome.json["conflicts"] = json!(review.conflicts);
    outcome.json["blockers"] = json!(review.blockers);
    outcome.json["will_run"] = json!(review.will_run);
    if with_patch {
        let mut patch = Vec::new();
        write_patch(review, false, &mut patch)?;
        outcome.json["patch"] = String::from_utf8_lossy(&patch).into();
    }
    Ok(outcome)
}

pub fn page(ui: &Ui, review: &Review, with_patch: bool) -> Result<()> {
    progress::clear();
    let coloured = ui.is_coloured(&io::stdout());
    let write = |out: &mut dyn Write| write(review, with_patch, coloured, out);
    let pager = if io::stdout().is_terminal() { Repo::current()?.pager()? } else { None };
    let written = match pager {
        Some(pager) => through_pager(&pager, write),
        None => write(&mut io::stdout().lock()),
    };
    let has_seen_enough = |cause: &io::Error| cause.kind() == ErrorKind::BrokenPipe;
    match written {
        Err(error) if error.downcast_ref().is_some_and(has_seen_enough) => Ok(()),
        written => written,
    }
}

fn through_pager(pager: &str, write: impl Fn(&mut dyn Write) -> Result<()>) -> Result<()> {
    let gits_defaults =
        [("LESS", "FRX"), ("LV", "-c")].into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let child = Command::new("sh").args(["-c", pager]).envs(gits_defaults).stdin(Stdio::piped()).spawn();
    let mut child = child.context("cannot start the pager")?;
    let written = write(&mut child.stdin.take().context("the pager has no input")?);
    child.wait()?;
    written
}

pub fn write(review: &Review, with_patch: bool, coloured: bool, out: &mut dyn Write) -> Result<()> {
    let Some(summary) = &review.report.handoff else { return Ok(()) };
    let lane = lane_name(review.report.branch.as_deref());
    let mut lines = vec![
        format!("{lane}, from {}, {}", summary.sender, clock::ago(summary.time)),
        format!("fingerprint {}", summary.fingerprint),
        format!("  {}", handoff::contents(summary)),
    ];
    lines.extend(handoff::left_behind(summary, "there"));
    let text = |text: &str| text.lines().map(String::from).collect::<Vec<_>>();
    let paths = |paths: &[Bytes]| paths.iter().map(ToString::to_string).collect();
    let obstacles = review.blockers.iter().flat_map(|blocker| text(&format!("{}\n{}", blocker.title, blocker.detail)));
    let sections = [
        ("Note", text(&summary.note)),
        ("Brief", text(&review.brief)),
        ("Commits", review.commits.clone()),
        ("Paths", review.paths.iter().map(|(status, path)| format!("{status} {path}")).collect()),
        ("Files that tools may run; read them first", paths(&review.will_run)),
        ("Conflicts with edits here", paths(&review.conflicts)),
        ("In the way", obstacles.collect()),
    ];
    let bold = if coloured { Style::new().bold() } else { Style::new() };
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(out, "\n{bold}{title}:{bold:#}")?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
    }
    if with_patch {
        writeln!(out)?;
        write_patch(review, coloured, out)?;
    }
    Ok(out.flush()?)
}

fn write_patch(review: &Review, coloured: bool, out: &mut dyn Write) -> Result<()> {
    review.patches.iter().try_for_each(|(repo, from, to)| repo.write_patch(*from, *to, coloured, out))
}
