use std::io::{BufRead, IsTerminal, Read};

use anyhow::Result;
use serde_json::json;

use crate::{
    base::{blocker::Blocker, text::shell_word},
    cli::output::{Outcome, say},
    flow::{pair, report::Report, session},
    sidecar::key::{CODE_START, DEFAULT, Key},
};

/// Share the key that seals handoffs on a Git remote or in a file
///
/// With a machine, copies the key there. With nothing, prints it as a code. With -, reads a code from standard input.
/// Whoever has the code can read and forge your handoffs, so pass it on as you would a password.
#[derive(clap::Args)]
pub struct Pair {
    /// A host, or - to read a code
    #[arg(value_name = "machine")]
    machine: Option<String>,
    /// A separate key, to share with a colleague
    #[arg(long, value_name = "name", default_value = DEFAULT, hide_default_value = true)]
    key: String,
    /// Use this key in place of another of the same name, which is kept for opening what it sealed
    #[arg(short, long)]
    yes: bool,
}

impl Pair {
    pub fn run(self) -> Result<Outcome> {
        let report = match self.machine.as_deref() {
            None => {
                let code = Key::load_or_make(&self.key)?.code();
                let named = if self.key == DEFAULT { String::new() } else { format!(" --key {}", self.key) };
                let outcome = Outcome::new(json!({ "code": code }), vec![code]).always_shown();
                return Ok(
                    outcome.hint(format!("on the other machine, run `git handoff pair{named} -` and paste this code"))
                );
            }
            // As a host name it would go to a name server.
            Some(word) if word.to_uppercase().contains(CODE_START) => {
                let fix = format!("git handoff pair --key {} -", shell_word(&self.key));
                let blocker =
                    Blocker::new("key-invalid", "a code is read from standard input, never from the command line", fix);
                return Err(blocker.detail("Take it out of your shell's history too.").into());
            }
            Some("-") => match read_key(&self.key)?.save(self.yes)? {
                true => Report::done(None, "This machine now has the key."),
                false => Report::unchanged(None, "This machine has that key already."),
            },
            Some(machine) => {
                let (config, destination) = session::destination_from_anywhere(machine)?;
                pair::share(&config, &destination, &self.key, self.yes)?
            }
        };
        Ok(Outcome::of(&report))
    }
}

/// At a terminal it ends as soon as the code is whole, or at an empty line.
fn read_key(name: &str) -> Result<Key> {
    let (mut input, mut code) = (std::io::stdin().lock().take(64 << 10), Vec::new());
    let is_typed = std::io::stdin().is_terminal();
    if is_typed {
        say("Paste the code: ");
    }
    loop {
        let count = input.read_until(b'\n', &mut code)?;
        let key = Key::from_code(name, &String::from_utf8_lossy(&code), "what was pasted");
        if count == 0 || (is_typed && (key.is_ok() || count == 1)) {
            return key;
        }
    }
}
