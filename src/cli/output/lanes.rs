//! The summary of `--all`: one row for each lane.

use serde_json::json;

use super::{Outcome, Ui, columns, handoff, outcome::path_lines, run, say};
use crate::{
    base::text::printable,
    flow::report::{LaneOutcome, Report},
    sidecar::capsule::lane_name,
};

/// What the command does with a lane.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Sent,
    Copied,
    Taken,
}

/// The outcome is the worst of the lanes'.
pub fn table(ui: &Ui, outcomes: Vec<LaneOutcome>, verb: Verb, dry_run: bool) -> Outcome {
    let (mut rows, mut lanes, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    let (mut has_changed, mut worst_stop) = (false, None);
    for (branch, outcome) in outcomes {
        let name = lane_name(branch.as_deref());
        let mut json = match outcome {
            Ok(report) => {
                has_changed |= !report.unchanged;
                let contents = report.handoff.as_ref().map(handoff::contents).unwrap_or_default();
                let path = report.path.as_ref().map(ToString::to_string).unwrap_or_default();
                rows.push(vec![name.into(), what_happened(&report, verb, dry_run), contents, path]);
                notes.extend(remarks(&report, verb).iter().map(|line| format!("{name}: {}", line.trim_start())));
                Outcome::of(&report).json
            }
            Err(error) => {
                let stopped = ui.stopped(&error);
                say(&format!("{}:\n", printable(name)));
                stopped.print(ui);
                let (word, code) = stopped.kind();
                worst_stop = worst_stop.max(Some((code, word)));
                rows.push(vec![name.into(), word.into(), stopped.summary()]);
                stopped.outcome().json
            }
        };
        json["branch"] = json!(branch);
        lanes.push(json);
    }
    let mut lines = [columns(rows), notes].concat();
    if lines.is_empty() {
        lines.push("No lane has anything to hand over.".into());
    }
    let (code, word) = worst_stop.unwrap_or((0, if has_changed { "done" } else { "unchanged" }));
    Outcome { json: json!({ "outcome": word, "lanes": lanes }), lines, code, ..Outcome::default() }
}

fn what_happened(report: &Report, verb: Verb, dry_run: bool) -> String {
    let verb = match verb {
        _ if report.unchanged => return "unchanged".into(),
        _ if report.is_deferred => return "deferred".into(),
        _ if report.handoff.is_none() => return "done".into(),
        Verb::Sent => "sent",
        Verb::Copied => "copied",
        Verb::Taken => "taken",
    };
    if dry_run { format!("would be {verb}") } else { verb.into() }
}

/// What does not fit in a lane's row.
fn remarks(report: &Report, verb: Verb) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(summary) = &report.handoff {
        if verb == Verb::Taken {
            lines.extend(summary.note.lines().map(|line| format!("note from {}: {line}", summary.sender)));
        }
        lines.extend(handoff::left_behind(summary, "behind"));
    }
    lines.extend(path_lines(report));
    lines.extend(report.notices.iter().cloned());
    lines.extend(report.run.as_ref().map(run::state));
    lines
}
