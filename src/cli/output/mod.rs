//! Turns what a command did into text or JSON, and an exit code.

pub mod handoff;
mod progress;
pub mod review;
pub mod run;
mod stop;

use std::{
    ffi::OsString,
    io::{BufRead, IsTerminal, Write},
    os::unix::ffi::OsStrExt,
    process::ExitCode,
};

use anstyle::Style;
use anyhow::Result;
use serde_json::{Value, json};

use super::Global;
use crate::{
    base::{
        bytes::Bytes,
        text::{printable, shell_word, some_of},
        user,
    },
    flow::{Person, Review, report::Report},
    git::{Repo, config::Config},
};

/// What a command has to say.
#[derive(Default)]
pub struct Outcome {
    /// The fields of the `--json` object.
    pub json: Value,
    /// For standard output.
    pub lines: Vec<String>,
    hints: Vec<String>,
    /// It is the answer that was asked for, so `--quiet` leaves it.
    is_answer: bool,
    pub code: u8,
}

impl Outcome {
    pub fn new(mut json: Value, lines: Vec<String>) -> Self {
        json["outcome"] = "done".into();
        Self { json, lines, ..Self::default() }
    }

    /// A report's fields, and its plain sentences.
    pub fn of(report: &Report) -> Self {
        let mut json =
            json!({ "outcome": if report.unchanged { "unchanged" } else { "done" }, "branch": report.branch });
        let mut put = |name: &str, value: Value| {
            if !value.is_null() && value != json!([]) {
                json[name] = value;
            }
        };
        put("path", json!(report.path));
        put("peer", json!(report.peer));
        put("conflicts", json!(report.marked));
        put("kept", json!(report.kept));
        put("edited_since", json!(report.edited_since));
        put("saved", report.surprises.iter().map(|(path, saved)| json!({ "path": path, "saved_as": saved })).collect());
        put("run", json!(report.run));
        put("deferred", json!(report.is_deferred.then_some(true)));
        put("notices", json!(report.notices));
        if let Some(handoff) = &report.handoff {
            for (name, value) in json!(handoff).as_object().into_iter().flatten() {
                put(name, value.clone());
            }
            json["left_behind"] = handoff.left_behind.iter().map(|left| json!(left.path)).collect();
        }
        Self { json, lines: [report.notices.clone(), path_lines(report)].concat(), ..Self::default() }
    }

    #[must_use]
    pub fn hint(mut self, hint: String) -> Self {
        self.hints.push(hint);
        self
    }

    #[must_use]
    pub fn always_shown(self) -> Self {
        Self { is_answer: true, ..self }
    }
}

fn path_lines(report: &Report) -> Vec<String> {
    let listed = |label: &str, paths: &[Bytes]| (!paths.is_empty()).then(|| format!("  {label}: {}", some_of(paths)));
    let marked = report.marked.iter().map(|path| format!("  merged, with conflict markers to resolve: {path}"));
    let saved = report
        .surprises
        .iter()
        .map(|(path, saved)| format!("  {path} changed during the landing; that version is {saved}"));
    let lists =
        [listed("edits kept", &report.kept), listed("edited since it was sent, and not sent", &report.edited_since)];
    lists.into_iter().flatten().chain(marked).chain(saved).collect()
}

/// Pads each column but the last to its widest cell.
pub fn columns(rows: Vec<Vec<String>>) -> Vec<String> {
    let width =
        |at: usize| rows.iter().filter_map(|row| row.get(at)).map(|cell| cell.chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .filter(|(_, width)| **width > 0)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

/// To standard error. A closed pipe is no reason to stop.
pub fn say(text: &str) {
    progress::clear();
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn usage(error: &clap::Error, wants_json: bool) -> ExitCode {
    let _ = error.print();
    if wants_json && error.use_stderr() {
        let _ = writeln!(
            std::io::stdout(),
            "{}",
            json!({ "outcome": "failed", "error": error.to_string().lines().next() })
        );
    }
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
}

pub struct Ui {
    global: Global,
    /// The user's own command, for a fix that is that command again.
    again: String,
}

impl Ui {
    pub(super) fn new(global: Global, words: &[OsString]) -> Self {
        if !global.quiet && (global.verbose || std::io::stderr().is_terminal()) {
            progress::show(global.verbose);
        }
        let words = words
            .iter()
            .map(|word| shell_word(crate::git::url::without_credentials(&String::from_utf8_lossy(word.as_bytes()))));
        Self { global, again: ["git handoff".into()].into_iter().chain(words).collect::<Vec<_>>().join(" ") }
    }

    pub fn wants_json(&self) -> bool {
        self.global.json
    }

    /// By Git's rules: `color.ui`, else only on a terminal, and there not under `NO_COLOR`.
    pub fn is_coloured(&self, stream: &impl IsTerminal) -> bool {
        let config = Repo::current().map(|repo| repo.config).or_else(|_| Config::global());
        let (choice, flag) =
            config.map(|config| (config.text("color.ui"), config.flag("color.ui"))).unwrap_or_default();
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var("TERM").is_ok_and(|name| name == "dumb");
        match choice.map(|choice| choice.to_lowercase()).as_deref() {
            Some("always") => true,
            Some("never") => false,
            _ => flag != Some(false) && stream.is_terminal() && !is_plain,
        }
    }

    /// Says each line of `text` after `label`, as Git does.
    fn labelled(&self, label: &str, style: Style, text: &str) {
        let style = if self.is_coloured(&std::io::stderr()) { style } else { Style::new() };
        printable(text).lines().for_each(|line| say(&format!("{style}{label}:{style:#} {line}\n")));
    }

    /// Says why a command stopped, and gives its JSON and exit code.
    pub fn report_stop(&self, error: &anyhow::Error) -> Outcome {
        let stopped = self.stopped(error);
        stopped.print(self);
        stopped.outcome()
    }

    pub(super) fn finish(&self, outcome: Result<Outcome>) -> ExitCode {
        progress::clear();
        let outcome = outcome.unwrap_or_else(|error| self.report_stop(&error));
        let text: String = match self.global.json {
            true => format!("{}\n", outcome.json),
            false if self.global.quiet && !outcome.is_answer => String::new(),
            false => outcome.lines.iter().map(|line| printable(line) + "\n").collect(),
        };
        let written = std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
        for hint in outcome.hints.iter().filter(|_| !self.global.quiet) {
            self.labelled("hint", stop::HINT, hint);
        }
        match written {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                self.labelled("error", stop::ERROR, &format!("cannot write to standard output: {error}"));
                ExitCode::from(outcome.code.max(1))
            }
            _ => ExitCode::from(outcome.code),
        }
    }
}

impl Person for Ui {
    fn confirm(&self, question: &str) -> Option<bool> {
        if !user::is_attended() {
            return None;
        }
        say(&format!("{} [y/N] ", printable(question)));
        // On a thread of its own, so that Ctrl-C is an answer too.
        let (sender, answer) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(std::io::stdin().lock().lines().next().and_then(Result::ok)));
        while !crate::base::interrupt::requested() {
            if let Ok(line) = answer.recv_timeout(std::time::Duration::from_millis(50)) {
                return Some(line.is_some_and(|line| ["y", "yes"].contains(&line.trim().to_lowercase().as_str())));
            }
        }
        Some(false)
    }

    fn show(&self, review: &Review) -> Result<()> {
        if self.global.json {
            review::write(review, true, false, &mut std::io::stderr())
        } else {
            review::page(self, review, true)
        }
    }
}
