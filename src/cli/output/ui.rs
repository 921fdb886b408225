//! The terminal: what is printed where, in which colour, and questions.

use std::{
    io::{self, IsTerminal, Write},
    sync::Mutex,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use super::{Outcome, progress, review, say};
use crate::{
    base::{text::printable, user},
    cli::{Global, command_line::CommandLine, current_config, keyboard},
    flow::{Person, Review},
};

const ERROR: Style = AnsiColor::Red.on_default().bold();
const HINT: Style = AnsiColor::Yellow.on_default();

pub struct Ui {
    global: Global,
    pub(super) typed: CommandLine,
    /// The questions that were answered no.
    declined: Mutex<Vec<String>>,
}

impl Ui {
    pub(in crate::cli) fn new(global: Global, typed: CommandLine) -> Self {
        if !global.quiet && (global.verbose || io::stderr().is_terminal()) {
            progress::show(global.verbose);
        }
        Self { global, typed, declined: Mutex::default() }
    }

    pub fn wants_json(&self) -> bool {
        self.global.json
    }

    /// By Git's rules: `color.ui`, else only on a terminal, and there not under `NO_COLOR`.
    pub fn is_coloured(&self, stream: &impl IsTerminal) -> bool {
        let setting = current_config().map(|config| (config.text("color.ui"), config.flag("color.ui")));
        let (choice, flag) = setting.unwrap_or_default();
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var("TERM").is_ok_and(|name| name == "dumb");
        match choice.map(|choice| choice.to_lowercase()).as_deref() {
            Some("always") => true,
            Some("never") => false,
            _ => flag != Some(false) && stream.is_terminal() && !is_plain,
        }
    }

    pub(super) fn error(&self, text: &str) {
        self.labelled("error", ERROR, text);
    }

    pub fn hint(&self, text: &str) {
        self.labelled("hint", HINT, text);
    }

    /// Says each line of `text` after `label`, as Git does.
    fn labelled(&self, label: &str, style: Style, text: &str) {
        let style = if self.is_coloured(&io::stderr()) { style } else { Style::new() };
        printable(text).lines().for_each(|line| say(&format!("{style}{label}:{style:#} {line}\n")));
    }

    pub(super) fn declined(&self) -> Vec<String> {
        self.declined.lock().map(|questions| questions.clone()).unwrap_or_default()
    }

    /// Prints how a command ended, and gives its exit code.
    pub(in crate::cli) fn finish(&self, outcome: Result<Outcome>) -> u8 {
        progress::clear();
        let outcome = outcome.unwrap_or_else(|error| self.report_stop(&error));
        let text: String = match self.global.json {
            true => format!("{}\n", outcome.json),
            false if self.global.quiet && !outcome.is_answer => String::new(),
            false => outcome.lines.iter().map(|line| printable(line) + "\n").collect(),
        };
        let written = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush());
        if !self.global.quiet {
            outcome.hints.iter().for_each(|hint| self.hint(hint));
        }
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.error(&format!("cannot write to standard output: {error}"));
                outcome.code.max(1)
            }
            _ => outcome.code,
        }
    }
}

impl Person for Ui {
    fn confirm(&self, question: &str) -> Option<bool> {
        if !user::is_attended() {
            return None;
        }
        say(&format!("{} [y/N] ", printable(question)));
        let answer = keyboard::read_line().unwrap_or_else(|| {
            // Nobody pressed Enter.
            say("\n");
            String::new()
        });
        let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        if !is_yes && let Ok(mut declined) = self.declined.lock() {
            declined.push(question.into());
        }
        Some(is_yes)
    }

    fn show(&self, review: &Review) -> Result<()> {
        if self.global.json {
            review::write(review, true, false, &mut io::stderr())
        } else {
            review::page(self, review, true)
        }
    }
}
