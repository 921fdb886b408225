use std::io::{IsTerminal, Read};

use anyhow::Result;
use serde_json::json;

use crate::{
    base::{blocker::Blocker, interrupt, text::shell_word},
    cli::{
        keyboard,
        output::{Outcome, say},
    },
    flow::{pair, report::Report, session},
    sidecar::key::{CODE_START, DEFAULT, Key},
};

/// How many letters and digits a code has.
const CODE_CHARACTERS: usize = 71;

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

fn read_key(name: &str) -> Result<Key> {
    let parse = |code: &str| Key::from_code(name, code, "what was pasted");
    if !std::io::stdin().is_terminal() {
        let mut code = Vec::new();
        std::io::stdin().take(64 << 10).read_to_end(&mut code)?;
        return parse(&String::from_utf8_lossy(&code));
    }
    let (_hidden, mut code) = (keyboard::Hidden::begin()?, String::new());
    say("Paste the code (it is not shown): ");
    while let Some(line) = keyboard::read_line().filter(|line| !line.trim().is_empty()) {
        code += &format!("{line}\n");
        if !is_short(&code) {
            break;
        }
        // A mail or a chat may have broken it into lines.
        say("That is not a whole code. Paste the rest, or press Enter to stop: ");
    }
    interrupt::check()?;
    parse(&code)
}

/// Whether more text could still make a code of it.
fn is_short(typed: &str) -> bool {
    let typed = typed.to_uppercase();
    let code = &typed[typed.find(CODE_START).unwrap_or(0)..];
    code.chars().filter(char::is_ascii_alphanumeric).count() < CODE_CHARACTERS
}
