//! Asks agents' programs short questions, and finds out which are running.

use std::{
    fs::{self, File},
    io::{Read, Seek},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};
use rustix::process::{Pid, test_kill_process};

use crate::base::{child::wait_or_end, processes, text::printable};

/// How long an agent's program gets for anything that involves no model.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn start_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(4 << 20).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Output goes to files, since some of these programs exit before a pipe has drained.
fn finish(command: &mut Command, input: Stdio, output: &File) -> Result<(ExitStatus, String)> {
    let errors = tempfile::tempfile()?;
    let child = command.stdin(input).stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn();
    let status = child.and_then(|mut child| wait_or_end(&mut child, Some(PATIENCE))).map_err(anyhow::Error::from);
    let status =
        status.and_then(|status| status.with_context(|| format!("no answer in {} seconds", PATIENCE.as_secs())));
    Ok((status.with_context(|| format!("cannot run {}", describe(command)))?, start_of(errors)?))
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    printable(&words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}

/// Runs `command`, which must succeed, reading the file `input` and writing the file `output`.
pub fn run(command: &mut Command, input: Option<&Path>, output: Option<&Path>) -> Result<()> {
    let input = input.map(File::open).transpose()?.map_or_else(Stdio::null, Stdio::from);
    let (status, errors) = finish(command, input, &output.map_or_else(tempfile::tempfile, File::create)?)?;
    ensure!(status.success(), "{} failed ({status}): {}", describe(command), printable(errors.trim()));
    Ok(())
}

/// Whether `command` succeeded, and what it printed.
pub fn ask(command: &mut Command) -> Result<(bool, String)> {
    let output = tempfile::tempfile()?;
    let (status, _) = finish(command, Stdio::null(), &output)?;
    Ok((status.success(), start_of(output)?))
}

/// An agent's own index, which is only ever read.
pub fn database(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

/// Whether process `pid` lives. `started`, its start in clock ticks, tells it from a later one with the same id.
pub fn is_alive(pid: i64, started: Option<u64>) -> bool {
    let start_now = || {
        let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        status.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse::<u64>().ok()
    };
    let known = i32::try_from(pid).ok().filter(|pid| *pid > 0).and_then(Pid::from_raw);
    known.is_some_and(|pid| test_kill_process(pid).is_ok())
        && started.zip(start_now()).is_none_or(|(recorded, actual)| recorded == actual)
}

/// Whether `program` is running at or under `folder`. A transcript that ends in mid-turn cannot say whether its agent
/// is thinking or was killed.
pub fn is_running(program: &str, folder: &Path) -> bool {
    processes::at_or_under(folder).iter().any(|process| {
        let mut words = process.words.iter().filter(|word| !word.starts_with('-')).take(2);
        words.any(|word| Path::new(word.trim()).file_stem().is_some_and(|stem| stem == program))
    })
}
