//! The summary of a push or a pull.

use std::path::Path;

use super::{Outcome, outcome::path_lines, run};
use crate::{
    agent::Conversation,
    base::{
        clock,
        text::{count, shell_word},
    },
    flow::{
        Options,
        report::{Report, Summary},
    },
    sidecar::capsule::{Kind, Tally, lane_name},
};

/// "3 commits, 2 staged, 5 modified, 1 untracked".
fn tally(tally: &Tally) -> String {
    let counts = [
        (tally.staged, "staged"),
        (tally.modified, "modified"),
        (tally.unmerged, "unmerged"),
        (tally.untracked, "untracked"),
    ];
    let mut parts = Vec::from_iter((tally.commits > 0).then(|| count(tally.commits, "commit")));
    parts.extend(counts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}")));
    parts.extend((tally.stashes > 0).then(|| format!("{} stashed", tally.stashes)));
    parts.extend(tally.operation.iter().map(|name| format!("an unfinished {name}")));
    if parts.is_empty() { "no changes".into() } else { parts.join(", ") }
}

/// The tally, and what the agents added.
pub fn contents(handoff: &Summary) -> String {
    let files = [(handoff.with_files, "from outside the repository"), (handoff.skill_files, "of skills")];
    let files = files
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("{} {what}", count(*number, "file")));
    let conversations = handoff.conversations.iter().map(Conversation::describe);
    [tally(&handoff.tally)].into_iter().chain(conversations).chain(files).collect::<Vec<_>>().join("; ")
}

pub fn left_behind(handoff: &Summary, place: &str) -> Vec<String> {
    const SHOWN: usize = 20;
    let lines =
        handoff.left_behind.iter().take(SHOWN).map(|left| format!("  left {place}: {} ({})", left.path, left.reason));
    let more = handoff.left_behind.len().checked_sub(SHOWN).filter(|more| *more > 0);
    lines.chain(more.map(|more| format!("  and {more} more; --json lists them all"))).collect()
}

fn details(report: &Report, handoff: &Summary, place: &str) -> Vec<String> {
    [vec![format!("  {}", contents(handoff))], left_behind(handoff, place), path_lines(report), report.notices.clone()]
        .concat()
}

pub fn sent(report: &Report, peer: &str, dry_run: bool) -> Outcome {
    let Some(handoff) = &report.handoff else { return Outcome::of(report) };
    let lane = lane_name(report.branch.as_deref());
    let place = match report.path.as_ref().filter(|path| !peer.contains(':') && path.as_path() != Path::new(peer)) {
        Some(path) if peer.starts_with('/') => path.to_string(),
        Some(path) => format!("{peer}:{path}"),
        None => peer.into(),
    };
    let headline = match handoff.kind {
        _ if dry_run => format!("Would send {lane} to {place}"),
        Kind::Handoff if report.unchanged => format!("{lane} was handed to {place} {}", clock::ago(handoff.time)),
        Kind::Handoff => format!("Handed {lane} to {place}"),
        Kind::Copy => format!("Sent a copy of {lane} to {place}"),
        Kind::Standby if report.unchanged => format!("The standby copy of {lane} on {place} is up to date"),
        Kind::Standby => format!("Left a standby copy of {lane} on {place}"),
    };
    let pull = format!("git handoff pull {}", shell_word(peer));
    let last = match handoff.kind {
        _ if dry_run => None,
        Kind::Handoff if report.waiting => {
            Some(format!("It is fenced here. Take it on the other machine with: {pull}"))
        }
        Kind::Handoff => Some(format!("It is fenced here. Bring it back with: {pull}")),
        Kind::Copy => Some("It is not fenced, so both clones can commit on it.".into()),
        Kind::Standby => None,
    };
    let mut lines = vec![headline];
    lines.extend(details(report, handoff, "here"));
    lines.extend(report.run.as_ref().map(|started| run::started(started, Some(peer))));
    lines.extend(last);
    Outcome { lines, ..Outcome::of(report) }
}

pub fn taken(report: &Report, peer: &str, here: &Path, options: &Options) -> Outcome {
    let Some(handoff) = report.handoff.as_ref().filter(|_| !report.unchanged) else { return Outcome::of(report) };
    let is_copy = options.keep || handoff.kind == Kind::Copy;
    let (verb, what) = (if options.dry_run { "Would take" } else { "Took" }, if is_copy { "a copy of " } else { "" });
    let elsewhere =
        report.path.as_ref().filter(|path| path.as_path() != here).map(|path| format!(", into the worktree {path}"));
    let mut lines = vec![
        format!("{verb} {what}{} from {peer}{}", lane_name(report.branch.as_deref()), elsewhere.unwrap_or_default()),
        format!("  sent by {} {}", handoff.sender, clock::ago(handoff.time)),
    ];
    lines.extend(handoff.note.lines().map(|line| format!("  note: {line}")));
    lines.extend(details(report, handoff, "there"));
    lines.extend(match handoff.kind {
        _ if options.dry_run => None,
        _ if is_copy => Some("Ownership has not moved, so both clones can commit on it.".into()),
        Kind::Standby => {
            Some("It was a standby copy, so its source can commit too until it sees that it was taken.".into())
        }
        _ => None,
    });
    let is_resumable = !handoff.conversations.is_empty() && !options.dry_run;
    let resume = is_resumable.then(|| "Continue the conversation with: git handoff resume".into());
    lines.extend(report.run.as_ref().map(|started| run::started(started, None)).or(resume));
    Outcome { lines, ..Outcome::of(report) }
}
