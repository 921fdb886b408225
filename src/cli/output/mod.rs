//! Turns what a command did into text or JSON, and an exit code.

mod conflict;
pub mod handoff;
pub mod lanes;
mod outcome;
mod progress;
pub mod review;
pub mod run;
mod stop;
mod ui;

use std::{
    io::{self, Write},
    process::ExitCode,
};

pub use outcome::Outcome;
use serde_json::json;
pub use ui::Ui;

/// Pads each column but the last to its widest cell. A column with nothing in it takes no room.
pub fn columns(rows: Vec<Vec<String>>) -> Vec<String> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let padded: String = cells.map(|(cell, width)| format!("{cell:width$}  ")).collect();
        padded.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// To standard error. A closed pipe is no reason to stop.
pub fn say(text: &str) {
    progress::clear();
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints wrong usage, or the help that was asked for.
pub fn usage(error: &clap::Error, wants_json: bool) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if wants_json {
        let failure = json!({ "outcome": "failed", "error": error.to_string().lines().next() });
        let _ = writeln!(io::stdout(), "{failure}");
    }
    ExitCode::from(2)
}
