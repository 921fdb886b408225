//! This machine, and the user's folders on it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn home() -> Result<PathBuf> {
    std::env::home_dir().context("HOME is not set")
}

/// The folder that `variable` names, else `default` under the home folder.
pub fn folder(variable: &str, default: &str) -> Result<PathBuf> {
    match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(folder) => Ok(folder.into()),
        None => Ok(home()?.join(default)),
    }
}

pub fn config_folder() -> Result<PathBuf> {
    Ok(folder("XDG_CONFIG_HOME", ".config")?.join("git-handoff"))
}

/// `path` less the home folder, if it lies under it.
pub fn under_home(path: &Path) -> Option<&Path> {
    let home = home().ok()?;
    path.strip_prefix(&home).ok().or_else(|| path.strip_prefix(home.canonicalize().ok()?).ok())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Where `program` is on PATH.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(runs)
}

/// Whether somebody is there to answer a question.
pub fn is_attended() -> bool {
    use std::io::IsTerminal;
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}
