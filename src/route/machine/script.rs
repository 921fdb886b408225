//! Runs a shell script on a machine that may lack the program. The remote command stays constant: the script is the
//! first line of its input, and what it reports is marked, since login scripts print too.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::Address;
use crate::{base::child::wait_or_end, git::config::Config};

/// A shell reads a pipe byte by byte, so all that follows the line is left for the script.
pub(super) const RUN_FIRST_LINE: &str = "exec sh -c 'IFS= read -r script && eval \"$script\"'";
const MARK: &str = "git-handoff reports ";
const LONGEST_OUTPUT: u64 = 1 << 20;

/// One shell word on one line, byte for byte. It holds only in the `commands` of [`first_line`].
pub(crate) fn word(text: &[u8]) -> Vec<u8> {
    [b"'", &text.replace("'", r"'\''").replace("\n", "'\"$newline\"'")[..], b"'"].concat()
}

pub(super) fn first_line(commands: &[u8]) -> Vec<u8> {
    [br"newline=$(printf '\n.'); newline=${newline%.}; ", commands, b"\n"].concat()
}

/// What a script said. Not every way of connecting passes an exit status on, so none is relied upon.
pub struct Answer {
    facts: BTreeMap<String, String>,
    pub complaints: String,
}

impl Answer {
    /// The value of the script's `report <name> <value>`, unless it is empty.
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.facts.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

impl Address {
    /// `script` can read `input`, and call `report`. Without `patience` it may take any time.
    pub fn run_script(
        &self,
        config: &Config,
        script: &str,
        input: impl Read + Send + 'static,
        patience: Option<Duration>,
    ) -> Result<Answer> {
        let script = format!("report() {{ printf '\\n{MARK}%s %s\\n' \"$1\" \"$2\"; }}\n{script}");
        let mut input = io::Cursor::new(first_line(&[b"eval ", &word(script.as_bytes())[..]].concat())).chain(input);
        // Files, since a process that stays behind, such as an ssh master, would hold a pipe open.
        let (printed, complaints) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut command = self.command(config, RUN_FIRST_LINE);
        command.stdin(Stdio::piped()).stdout(printed.try_clone()?).stderr(complaints.try_clone()?);
        let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let mut stdin = child.stdin.take().context("the connection has no pipes")?;
        // The script itself notices input that was cut short.
        std::thread::spawn(move || io::copy(&mut input, &mut stdin));
        let ending =
            wait_or_end(&mut child, patience)?.map_or("it gave no answer in time".into(), |end| end.to_string());
        let (printed, complaints) = (last_words(printed)?, last_words(complaints)?);
        let facts = printed.lines().filter_map(|line| {
            let fact = line.strip_prefix(MARK)?;
            let (name, value) = fact.split_once(' ').unwrap_or((fact, ""));
            Some((name.into(), value.trim().into()))
        });
        Ok(Answer { facts: facts.collect(), complaints: if complaints.is_empty() { ending } else { complaints } })
    }
}

/// The end of what a program wrote to `file`.
pub(crate) fn last_words(mut file: File) -> Result<String> {
    let mut text = Vec::new();
    file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(LONGEST_OUTPUT)))?;
    file.take(LONGEST_OUTPUT).read_to_end(&mut text)?;
    Ok(text.trim().to_str_lossy().into())
}
