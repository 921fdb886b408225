//! zsh searches no folder of the user's for completions, so its startup file gets a line that names ours.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use crate::base::{durable, text::shell_word, user};

const MARK: &str = "# added by git handoff setup";

pub fn path() -> Result<PathBuf> {
    Ok(user::folder("ZDOTDIR", "")?.join(".zshrc"))
}

/// Works before `compinit` and after it.
pub fn line(folder: &Path) -> String {
    let folder = shell_word(folder.as_os_str().as_encoded_bytes());
    let register = "(( ! $+functions[compdef] )) || compdef _git-handoff git-handoff";
    format!("fpath+=({folder}); autoload -Uz _git-handoff; {register}")
}

/// Makes the file only for somebody whose shell is zsh, and then turns completion on as well.
pub fn add(path: &Path, line: &str) -> Result<bool> {
    let uses_zsh = std::env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("zsh"));
    let text = match durable::read_if_present(path)? {
        Some(text) if text.contains_str(line) => return Ok(false),
        Some(text) => without_ours(&text),
        None if uses_zsh => format!("autoload -Uz compinit && compinit {MARK}\n").into_bytes(),
        None => return Ok(false),
    };
    let line_break = if text.is_empty() || text.ends_with(b"\n") { "" } else { "\n" };
    replace(path, &[text, format!("{line_break}{line} {MARK}\n").into_bytes()].concat()).map(|()| true)
}

pub fn remove(path: &Path) -> Result<bool> {
    let text = durable::read_if_present(path)?.unwrap_or_default();
    let rest = without_ours(&text);
    if rest == text { Ok(false) } else { replace(path, &rest).map(|()| true) }
}

fn without_ours(text: &[u8]) -> Vec<u8> {
    text.lines_with_terminator().filter(|line| !line.trim_end().ends_with_str(MARK)).flatten().copied().collect()
}

/// Through a symlink, as into a folder of dotfiles, and with the same mode.
fn replace(path: &Path, text: &[u8]) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let mode = real.metadata().map_or(0o644, |found| found.permissions().mode() & 0o777);
    ensure!(mode & 0o200 != 0 && !real.is_symlink(), "cannot write {}", path.display());
    durable::write(&real, text, mode)
}
