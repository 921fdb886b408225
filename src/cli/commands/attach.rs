use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use crate::{
    agent::RunState,
    base::text::printable,
    cli::output::{Outcome, Ui, run, say},
    flow::{conversation::watch, session},
    git::Repo,
};

/// Follow an agent that --run started
///
/// Shows the run's output from its start until the turn ends. Ctrl-C only detaches.
#[derive(clap::Args)]
pub struct Attach {
    /// [default: wherever this lane is]
    #[arg(value_name = "machine")]
    machine: Option<String>,
}

impl Attach {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        let repo = Repo::current()?;
        let machine = self.machine.as_deref().map(|typed| session::destination(&repo, Some(typed))).transpose()?;
        let mut screen = Screen { is_beside_json: ui.wants_json(), partial: Vec::new() };
        let Some(ended) = watch::attach(&repo, machine, &mut screen)? else {
            return Ok(Outcome::new(json!({ "detached": true }), vec!["Detached; the run goes on.".into()]));
        };
        let mut outcome = Outcome::new(json!({ "run": ended }), vec![run::state(&ended)]);
        if ended.state == RunState::Failed {
            (outcome.json["outcome"], outcome.code) = ("failed".into(), 1);
        }
        Ok(outcome)
    }
}

/// Shows another machine's text, which may arrive cut in the middle of a character.
struct Screen {
    is_beside_json: bool,
    partial: Vec<u8>,
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.extend(bytes);
        let whole = match std::str::from_utf8(&self.partial) {
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            _ => self.partial.len(),
        };
        let text = printable(&String::from_utf8_lossy(self.partial.drain(..whole).as_slice()));
        // Also clears the line of progress.
        say(if self.is_beside_json { &text } else { "" });
        if !self.is_beside_json {
            io::stdout().write_all(text.as_bytes())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
