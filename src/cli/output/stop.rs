//! Prints why a command stopped, and picks the exit code.

use anstyle::{AnsiColor, Style};
use serde_json::json;

use super::{Outcome, Ui, say};
use crate::base::{
    blocker::{AGAIN, AGAIN_AT, PEER, Stop},
    interrupt,
    text::{count, printable},
};

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const HINT: Style = AnsiColor::Yellow.on_default();

pub struct Stopped(Stop);

impl Ui {
    pub(super) fn stopped(&self, error: &anyhow::Error) -> Stopped {
        let mut stop = match Stop::of(error) {
            Stop::Failed(_) | Stop::Blocked(_) if interrupt::requested() => {
                Stop::Failed("interrupted; the same command carries on from here".into())
            }
            stop => stop,
        };
        for blocker in stop.blockers_mut() {
            if let Some(place) = blocker.fix.strip_prefix(AGAIN_AT) {
                let mut words: Vec<&str> = self.again.split(' ').collect();
                let typed = words.iter().rposition(|word| Some(*word) == place.split(':').next());
                words.splice(typed.map_or(words.len()..words.len(), |at| at..at + 1), [place]);
                blocker.fix = words.join(" ");
            }
            blocker.fix = blocker.fix.replace(PEER, "<where>").replace(AGAIN, &self.again);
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
        let indented = |text: &str| printable(text).lines().for_each(|line| say(&format!("  {line}\n")));
        match &self.0 {
            Stop::Failed(why) => ui.labelled("error", ERROR, why),
            Stop::Conflict(paths) => {
                ui.labelled(
                    "error",
                    ERROR,
                    &format!("both sides changed {}, so nothing was written", count(paths.len(), "path")),
                );
                paths.iter().for_each(|path| indented(&path.to_string()));
                let again = ui.again.replace(" --merge", "");
                let advice = match ui.again.split(' ').find(|word| ["undo", "ff"].contains(word)) {
                    Some("undo") => format!("put those edits aside, and undo: {again} --force"),
                    Some(_) => "move them out of the way, then run the same command".into(),
                    None if again != ui.again => {
                        format!("these cannot be merged by lines; let the incoming side win: {again} --theirs")
                    }
                    None => format!(
                        "merge line by line:           {again} --merge\nor let the incoming side win: {again} --theirs\n`git handoff undo` takes either back"
                    ),
                };
                ui.labelled("hint", HINT, &advice);
            }
            stop => {
                for blocker in stop.clone().blockers_mut() {
                    ui.labelled("error", ERROR, &blocker.title);
                    indented(&blocker.detail);
                    ui.labelled("hint", HINT, &blocker.fix);
                }
            }
        }
    }
}
