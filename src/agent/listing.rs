//! Looks through an agent's folders.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};

use super::adapters::Wanted;
use crate::base::{clock, durable};

/// The entries of `folder` whose names pass `keep`; none if it is missing.
pub fn entries(folder: &Path, keep: impl Fn(&str) -> bool) -> Result<Vec<fs::DirEntry>> {
    let listing =
        durable::if_present(fs::read_dir(folder)).with_context(|| format!("cannot list {}", folder.display()))?;
    Ok(listing.into_iter().flatten().flatten().filter(|entry| entry.file_name().to_str().is_some_and(&keep)).collect())
}

/// Those of `entries` that are files with something in them and recent enough, newest first, each with its time.
pub fn newest_first(entries: Vec<fs::DirEntry>, wanted: Wanted<'_>) -> Vec<(u64, PathBuf)> {
    let dated = |entry: fs::DirEntry| {
        let time = entry.metadata().ok().filter(|found| found.is_file() && found.len() > 0)?.modified().ok()?;
        (clock::seconds(time) >= wanted.since()).then_some((time, entry))
    };
    let mut dated: Vec<(SystemTime, fs::DirEntry)> = entries.into_iter().filter_map(dated).collect();
    dated.sort_by_key(|(time, _)| Reverse(*time));
    dated.into_iter().map(|(time, entry)| (clock::seconds(time), entry.path())).collect()
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
