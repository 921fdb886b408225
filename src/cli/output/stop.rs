//! Prints why a command stopped, and picks the exit code.

use serde_json::json;

use super::{Outcome, Ui, conflict, say};
use crate::base::{
    blocker::{Blocker, Stop},
    interrupt,
    text::printable,
};

/// The blockers that stand for a question.
const QUESTIONS: [&str; 5] =
    ["needs-confirmation", "needs-force", "operation-exec", "program-missing", "program-version"];

pub struct Stopped(Stop);

impl Ui {
    /// Says why a command stopped, and gives its JSON and exit code.
    pub fn report_stop(&self, error: &anyhow::Error) -> Outcome {
        let stopped = self.stopped(error);
        stopped.print(self);
        stopped.outcome()
    }

    pub(super) fn stopped(&self, error: &anyhow::Error) -> Stopped {
        let mut stop = match Stop::of(error) {
            Stop::Failed(_) | Stop::Blocked(_) if interrupt::requested() => {
                Stop::Failed("interrupted; the same command carries on from here".into())
            }
            stop => stop,
        };
        for blocker in stop.blockers_mut() {
            blocker.fix = self.typed.expand(&blocker.fix);
        }
        Stopped(stop)
    }
}

impl Stopped {
    /// The JSON's word for it, and the exit code.
    pub fn kind(&self) -> (&'static str, u8) {
        match self.0 {
            Stop::Failed(_) => ("failed", 1),
            Stop::Blocked(_) => ("blocked", 3),
            Stop::Conflict(_) => ("conflict", 4),
            Stop::Unknown(_) => ("unknown", 5),
        }
    }

    pub fn outcome(&self) -> Outcome {
        let (word, code) = self.kind();
        let json = match &self.0 {
            Stop::Failed(why) => json!({ "outcome": word, "error": why }),
            Stop::Blocked(blockers) => json!({ "outcome": word, "blockers": blockers }),
            Stop::Conflict(paths) => json!({ "outcome": word, "conflicts": paths }),
            Stop::Unknown(blocker) => json!({ "outcome": word, "blockers": [blocker] }),
        };
        Outcome { json, code, ..Outcome::default() }
    }

    pub fn summary(&self) -> String {
        self.0.to_string().lines().next().unwrap_or_default().into()
    }

    pub fn print(&self, ui: &Ui) {
        match &self.0 {
            Stop::Failed(why) => ui.error(why),
            Stop::Blocked(blockers) => blockers.iter().for_each(|blocker| print_blocker(ui, blocker)),
            Stop::Unknown(blocker) => print_blocker(ui, blocker),
            Stop::Conflict(names) => {
                ui.error(&conflict::title(names));
                names.iter().for_each(|name| indented(&name.to_string()));
                ui.hint(&conflict::advice(names, &ui.typed));
            }
        }
    }
}

fn print_blocker(ui: &Ui, blocker: &Blocker) {
    let declined = ui.declined();
    if declined.is_empty() || !QUESTIONS.contains(&blocker.code.as_str()) {
        ui.error(&blocker.title);
        indented(&blocker.detail);
        return ui.hint(&blocker.fix);
    }
    // To answer no is no error, and what the question said is still on the screen.
    say(&format!("Cancelled: {}.\n", printable(&blocker.title)));
    if !declined.iter().any(|question| question.contains(&blocker.detail)) {
        indented(&blocker.detail);
    }
    ui.hint(&format!("to go ahead: {}", blocker.fix));
}

fn indented(text: &str) {
    printable(text).lines().for_each(|line| say(&format!("  {line}\n")));
}
