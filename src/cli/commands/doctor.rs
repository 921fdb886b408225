use anyhow::Result;
use serde_json::json;

use crate::{
    base::{blocker::Stop, text::count},
    cli::output::{Outcome, Ui, columns},
    flow::doctor::{self, Finding},
};

/// Check Git, the repository, the key, the fence and the agents' guards, and say how to mend each fault
///
/// With a place, it also checks the way there, the versions, and whether both ends have the same key. It exits with 3
/// if anything is wrong.
#[derive(clap::Args)]
pub struct Doctor {
    /// Also check this machine, Git remote, file or sandbox [default: stay offline]
    #[arg(value_name = "where")]
    place: Option<String>,
}

impl Doctor {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        let findings = doctor::examine(self.place.as_deref())?;
        let row = |found: &Finding| {
            let mark = if found.fault.is_some() { "FAULT" } else { "ok" };
            vec![mark.into(), found.check.into(), found.summary.lines().next().unwrap_or_default().into()]
        };
        let faults: Vec<_> = findings.iter().filter_map(|found| found.fault.clone()).collect();
        let mut lines = columns(findings.iter().map(row).collect());
        let mut outcome = if faults.is_empty() {
            Outcome::new(json!({}), Vec::new())
        } else {
            lines.push(format!("Found {}.", count(faults.len(), "fault")));
            ui.report_stop(&Stop::Blocked(faults).into())
        };
        let check =
            |found: &Finding| json!({ "check": found.check, "ok": found.fault.is_none(), "summary": found.summary });
        outcome.json["checks"] = findings.iter().map(check).collect();
        outcome.lines = lines;
        Ok(outcome)
    }
}
