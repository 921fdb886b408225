//! The list of stashes, which is the log of `refs/stash`.

use anyhow::{Context, Result};

use crate::git::{Oid, Repo};

impl Repo {
    /// The stashes, newest first, each with its message.
    pub fn stashes(&self) -> Result<Vec<(Oid, String)>> {
        if self.resolve("refs/stash")?.is_none() {
            return Ok(Vec::new());
        }
        let listed =
            self.git().args(["log", "-g", "--no-show-signature", "--format=%H %gs", "refs/stash", "--"]).text()?;
        let pairs = listed.lines().map(|line| line.split_once(' ').context("cannot read the list of stashes"));
        pairs.map(|pair| pair.and_then(|(id, message)| Ok((Oid::parse(id.as_bytes())?, message.into())))).collect()
    }

    pub fn store_stash(&self, id: Oid, message: &str) -> Result<()> {
        self.git().args(["update-ref", "--create-reflog", "-m", message, "refs/stash", &id.to_string()]).run().map(drop)
    }

    /// Drops the stash at this place in [`Repo::stashes`].
    pub fn drop_stash(&self, place: usize) -> Result<()> {
        self.git().args(["stash", "drop", "-q", &format!("stash@{{{place}}}")]).run().map(drop)
    }
}
