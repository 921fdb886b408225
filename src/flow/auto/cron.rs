//! One line in the user's crontab. Every other line stays as it is.

use std::io::Write;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::scheduler::{MINUTES, call};

/// To the shell, a comment.
const MARK: &str = "# git handoff auto";

/// Adds or replaces the line, or with no job removes it.
pub fn set(job: Option<&[String]>) -> Result<()> {
    let before = match call("crontab", &["-l"]) {
        // After any other failure, writing the table would erase entries that we could not read.
        Err(error) if ["no crontab", "No such file"].iter().any(|words| error.to_string().contains(words)) => {
            Vec::new()
        }
        listed => listed?,
    };
    let others = before.lines_with_terminator().filter(|line| !line.trim_ascii_end().ends_with(MARK.as_bytes()));
    let mut table: Vec<u8> = others.flatten().copied().collect();
    if let Some(job) = job {
        table.extend(table.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        let words: Vec<String> = job.iter().map(|word| quoted(word)).collect();
        writeln!(table, "*/{MINUTES} * * * * {} {MARK}", words.join(" "))?;
    }
    if table == before {
        return Ok(());
    }
    // Some crontabs cut a long file name short.
    let mut file = tempfile::NamedTempFile::new_in("/tmp").or_else(|_| tempfile::NamedTempFile::new())?;
    file.write_all(&table)?;
    call("crontab", &[file.path().to_str().context("the temporary folder's name is not UTF-8")?]).map(drop)
}

/// Cron reads `%` and `\` before the shell does, and not every cron alike, so those are left for `printf` to write.
fn quoted(word: &str) -> String {
    if !word.contains(['%', '\\', '\'']) {
        return format!("'{word}'");
    }
    let escaped = |c: char| if "%\\'".contains(c) { format!("\\{:03o}", u32::from(c)) } else { c.into() };
    format!("\"$(printf '{}')\"", word.chars().map(escaped).collect::<String>())
}
