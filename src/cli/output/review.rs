//! Shows a handoff for review, through the user's pager.

use std::{
    io::{ErrorKind, IsTerminal, Write},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::json;

use super::{Outcome, Ui, handoff, progress};
use crate::{
    base::{clock, text::printable},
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
    let Review { brief, commits, conflicts, blockers, will_run, .. } = review;
    let mut fields = json!({ "brief": brief, "commits": commits, "paths": paths, "conflicts": conflicts, "blockers": blockers, "will_run": will_run });
    if with_patch {
        let mut patch = Vec::new();
        write_patch(review, false, &mut patch)?;
        fields["patch"] = String::from_utf8_lossy(&patch).into();
    }
    fields.as_object().into_iter().flatten().for_each(|(name, value)| outcome.json[name] = value.clone());
    Ok(outcome)
}

pub fn page(ui: &Ui, review: &Review, with_patch: bool) -> Result<()> {
    progress::clear();
    let coloured = ui.is_coloured(&std::io::stdout());
    let written = match std::io::stdout().is_terminal().then(|| Repo::current()?.pager()).transpose()?.flatten() {
        None => write(review, with_patch, coloured, &mut std::io::stdout().lock()),
        Some(pager) => {
            let defaults =
                [("LESS", "FRX"), ("LV", "-c")].into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
            let mut child = Command::new("sh")
                .args(["-c", &pager])
                .envs(defaults)
                .stdin(Stdio::piped())
                .spawn()
                .context("cannot start the pager")?;
            let written =
                write(review, with_patch, coloured, &mut child.stdin.take().context("the pager has no input")?);
            child.wait()?;
            written
        }
    };
    // The reader has seen enough.
    written.or_else(|error| {
        if error.downcast_ref().is_some_and(|cause: &std::io::Error| cause.kind() == ErrorKind::BrokenPipe) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub fn write(review: &Review, with_patch: bool, coloured: bool, out: &mut dyn Write) -> Result<()> {
    let Some(summary) = &review.report.handoff else { return Ok(()) };
    let mut lines = vec![
        format!(
            "{}, from {}, {}",
            lane_name(review.report.branch.as_deref()),
            summary.sender,
            clock::ago(summary.time)
        ),
        format!("fingerprint {}", summary.fingerprint),
        format!("  {}", handoff::contents(summary)),
    ];
    lines.extend(handoff::left_behind(summary, "there"));
    let text = |text: &str| text.lines().map(String::from).collect::<Vec<_>>();
    let paths = |paths: &[crate::base::bytes::Bytes]| paths.iter().map(ToString::to_string).collect();
    let sections = [
        ("Note", text(&summary.note)),
        ("Brief", text(&review.brief)),
        ("Commits", review.commits.clone()),
        ("Paths", review.paths.iter().map(|(status, path)| format!("{status} {path}")).collect()),
        ("Files that tools may run; read them first", paths(&review.will_run)),
        ("Conflicts with edits here", paths(&review.conflicts)),
        (
            "In the way",
            review
                .blockers
                .iter()
                .flat_map(|blocker| [vec![blocker.title.clone()], text(&blocker.detail)].concat())
                .collect(),
        ),
    ];
    let bold = if coloured { anstyle::Style::new().bold() } else { anstyle::Style::new() };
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
