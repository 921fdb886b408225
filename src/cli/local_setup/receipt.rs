//! The list of files that `setup` wrote, so that `--remove` takes those and none that came with a package.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result};

use crate::base::{durable, user};

#[derive(Default)]
pub struct Receipt(BTreeSet<PathBuf>);

fn path() -> Result<PathBuf> {
    Ok(user::folder("XDG_STATE_HOME", ".local/state")?.join("git-handoff/setup.json"))
}

impl Receipt {
    /// Whether `setup` has been run or offered.
    pub fn exists() -> bool {
        path().is_ok_and(|path| path.exists())
    }

    pub fn open() -> Result<Self> {
        let path = path()?;
        let files = durable::read_if_present(&path)?.map(|text| serde_json::from_slice(&text)).transpose();
        let files = files.with_context(|| format!("{} is damaged; remove it, and run this again", path.display()))?;
        Ok(Self(files.unwrap_or_default()))
    }

    pub fn save(&self) -> Result<()> {
        durable::write(&path()?, &serde_json::to_vec_pretty(&self.0)?, 0o644)
    }

    /// Writes those of `files` that are missing or differ, and says whether there were any.
    pub fn install(&mut self, mut files: Vec<(PathBuf, String)>) -> Result<bool> {
        files.retain(|(path, text)| !std::fs::read(path).is_ok_and(|there| there == text.as_bytes()));
        if files.is_empty() {
            return Ok(false);
        }
        // Listed first, so that an interruption leaves no file unlisted.
        self.0.extend(files.iter().map(|(path, _)| path.clone()));
        self.save()?;
        files.iter().try_for_each(|(path, text)| durable::write(path, text.as_bytes(), 0o644)).map(|()| true)
    }

    /// Returns the folders that the files were in. The receipt stays, empty, so that `setup` is not offered again.
    pub fn remove_all(self) -> Result<BTreeSet<PathBuf>> {
        self.0.iter().filter(|file| file.is_file()).try_for_each(|file| durable::remove(file))?;
        Self::default().save()?;
        Ok(self.0.iter().map(|file| durable::folder_of(file).into()).collect())
    }
}
