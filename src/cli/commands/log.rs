use anyhow::Result;
use serde_json::json;

use crate::{
    base::clock,
    cli::output::{Outcome, columns},
    custody::log,
    git::Repo,
    sidecar::capsule::lane_name,
};

/// List this repository's handoffs and how each ended, newest first
#[derive(clap::Args)]
pub struct Log {
    /// Show only this many
    #[arg(short = 'n', long, value_name = "number")]
    max_count: Option<usize>,
}

impl Log {
    pub fn run(self) -> Result<Outcome> {
        let events: Vec<_> = as_they_happened(log::read(&Repo::current()?)?)
            .into_iter()
            .rev()
            .take(self.max_count.unwrap_or(usize::MAX))
            .collect();
        let row = |event: &log::Event| {
            let (id, note) = (event.id.map(|id| format!("{id:.8}")), event.note.lines().next().unwrap_or_default());
            let branch = lane_name(event.branch.as_deref());
            vec![
                id.unwrap_or_default(),
                clock::ago(event.time),
                branch.into(),
                event.event.clone(),
                event.peer.clone().unwrap_or_default(),
                note.into(),
            ]
        };
        let lines =
            if events.is_empty() { vec!["No handoffs yet.".into()] } else { columns(events.iter().map(row).collect()) };
        Ok(Outcome::new(json!({ "handoffs": events }), lines))
    }
}

/// A push is recorded once it has succeeded, and by then a machine's answer to it is in the log.
fn as_they_happened(mut events: Vec<log::Event>) -> Vec<log::Event> {
    for at in 1..events.len() {
        if let [answer, push] = &mut events[at - 1..=at]
            && (answer.event.as_str(), push.event.as_str(), answer.id) == ("accepted", "sent", push.id)
        {
            push.time = answer.time;
            std::mem::swap(answer, push);
        }
    }
    events
}
