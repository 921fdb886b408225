use anyhow::Result;

use crate::{
    base::{
        clock,
        text::{count, shell_word},
    },
    cli::output::{Outcome, columns, run},
    custody::store::State,
    flow::{
        auto::{self, Health},
        sandbox::{self, Survivor},
        session,
        status::{self, LaneStatus, Remote},
    },
    git::Repo,
    sidecar::capsule::lane_name,
};

/// Say who holds each lane, what is waiting, and what to do next
#[derive(clap::Args, Default)]
pub struct Status {
    /// Also ask this machine, Git remote or file [default: stay offline]
    #[arg(value_name = "where")]
    place: Option<String>,
}

impl Status {
    pub fn run(self) -> Result<Outcome> {
        let repo = Repo::current()?;
        session::check_worktree(&repo)?;
        let status = match &self.place {
            Some(typed) => status::with_remote(&repo, session::destination(&repo, Some(typed))?)?,
            None => status::local(&repo)?,
        };
        let mut lines = status.resumed.as_ref().map(|report| Outcome::of(report).lines).unwrap_or_default();
        lines.extend(table(&status.lanes, true));
        lines.extend(status.remote.iter().flat_map(remote));
        let auto = auto::health(&repo)?;
        lines.extend(auto.iter().flat_map(schedule));
        let survivors = sandbox::survivors(&State::read(&repo)?);
        lines.extend(instances(&survivors));
        if status.remote.is_none() {
            lines.extend(status.lanes.iter().find(|lane| lane.current).and_then(|lane| how_to_push(&repo, lane)));
        }
        let mut json = serde_json::to_value(&status)?;
        json["auto"] = serde_json::to_value(auto)?;
        json["sandboxes"] = serde_json::to_value(survivors)?;
        Ok(Outcome::new(json, lines).always_shown())
    }
}

fn how_to_push(repo: &Repo, lane: &LaneStatus) -> Option<String> {
    // A peer that dialled us has only a name of its own choosing, which may lead nowhere.
    let can_be_dialled = |peer: &&String| session::destination(repo, None).is_ok_and(|found| found.name == **peer);
    let place = || lane.peer.as_ref().filter(can_be_dialled).map_or("<where>".into(), shell_word);
    (lane.state == "here").then(|| format!("Hand it off with: git handoff push {}", place()))
}

fn table(lanes: &[LaneStatus], is_local: bool) -> Vec<String> {
    let row = |lane: &LaneStatus| {
        let (peer, when) =
            (lane.peer.as_deref().unwrap_or("another machine"), lane.time.map(clock::ago).unwrap_or_default());
        let story = match lane.state.as_str() {
            "here" if lane.peer.is_none() => "free to commit".into(),
            "here" => format!("free to commit; last handoff with {peer} {when}"),
            "preparing" => format!("fenced; a handoff to {peer} was begun {when}"),
            "offered" => format!("fenced; offered to {peer} {when}"),
            "arriving" => format!("fenced; began to arrive from {peer} {when}"),
            "finished" => "fenced; what was sent is all in upstream".into(),
            _ => format!("fenced; handed to {peer} {when}"),
        };
        let mark = if lane.current { "*" } else { " " };
        let next = lane.next.as_ref().filter(|_| is_local).map(|next| format!("next: {next}")).unwrap_or_default();
        let state = if is_local || lane.state != "here" { &lane.state } else { "there" };
        vec![
            format!("{mark} {}", lane_name(lane.branch.as_deref())),
            state.into(),
            story + if lane.parked { ", parked" } else { "" },
            next,
        ]
    };
    let with_run = |(line, lane): (String, &LaneStatus)| {
        [vec![line], lane.run.as_ref().map(run::lines).unwrap_or_default()].concat()
    };
    columns(lanes.iter().map(row).collect()).into_iter().zip(lanes).flat_map(with_run).collect()
}

fn schedule(health: &Health) -> Vec<String> {
    let Some(failure) = &health.failure else {
        return vec![format!("Standby copies go to {} every five minutes.", health.relay)];
    };
    let since = if failure.since == 0 { String::new() } else { format!(" (first {})", clock::ago(failure.since)) };
    vec![
        format!("Standby copies to {} are failing{since}:", health.relay),
        format!("  {}", failure.cause),
        format!("  next: {}", failure.fix),
    ]
}

fn instances(survivors: &[Survivor]) -> Vec<String> {
    let row = |one: &Survivor| {
        let story = format!("made {}; {}", clock::ago(one.time), one.story);
        let branch = one.branch.clone().unwrap_or_default();
        vec![format!("  {}:{}", one.sandbox, one.id), branch, story, format!("next: {}", one.next)]
    };
    let heading = (!survivors.is_empty()).then(|| "Sandbox instances:".to_owned());
    heading.into_iter().chain(columns(survivors.iter().map(row).collect())).collect()
}

fn remote(remote: &Remote) -> Vec<String> {
    let mut lines = vec![format!("On {}:", remote.name)];
    lines.extend(table(&remote.lanes, false));
    for waiting in &remote.waiting {
        let branch = waiting.branch.as_deref().map(shell_word).unwrap_or_default();
        lines.push(format!("  {}  next: git handoff pull {} {branch}", waiting.line(), shell_word(&remote.name)));
        lines.extend(waiting.handoff.note.lines().next().map(|note| format!("    note: {note}")));
    }
    lines.extend((remote.locked > 0).then(|| {
        format!("  {} under a key that this machine lacks  next: git handoff pair -", count(remote.locked, "handoff"))
    }));
    lines.extend(remote.problems.iter().map(|problem| format!("  {problem}")));
    if lines.len() == 1 {
        lines.push("  nothing is waiting".into());
    }
    lines
}
