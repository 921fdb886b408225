//! Making a checkout for a handoff, and removing it again if nothing lands.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        durable, fail_point, interrupt, progress,
        text::{shell_word, size},
    },
    custody::store::State,
    git::{Repo, config::ConfigEdit, object::HashKind},
};

const CLONE_SPACE: u64 = 1 << 30;

/// Returns a warning where the free space cannot be learnt.
pub fn check_room(root: &Path) -> Result<Option<String>> {
    let existing = root.ancestors().find(|above| above.exists()).context("no folder above it exists")?;
    let place = Bytes::from(existing);
    if !existing.is_dir() || rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_err() {
        let fix = format!("chmod u+w {}", shell_word(&place));
        return Err(Blocker::new("read-only", format!("cannot make a folder in {place}"), fix).into());
    }
    match rustix::fs::statvfs(existing).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
        Ok(free) if free < CLONE_SPACE => {
            let title = format!("{place} has {} free, and a clone needs {}", size(free), size(CLONE_SPACE));
            Err(Blocker::new("disk-full", title, AGAIN).detail("Make room there first.").into())
        }
        Ok(_) => Ok(None),
        Err(why) => Ok(Some(format!("The free space in {place} is not known: {why}."))),
    }
}

/// A repository that was made for a handoff. It goes again if it is still empty when the command ends.
pub struct NewCheckout {
    pub root: PathBuf,
    /// An empty folder stood there, and is to stay.
    pub(super) had_folder: bool,
    pub(super) fate: Fate,
}

pub(super) enum Fate {
    /// It was there already.
    Stays,
    GoesIfEmpty,
    /// It was made for a dry run.
    Goes,
}

impl NewCheckout {
    /// Clones `origin` if asked and able. Otherwise the repository is empty, and history comes with the handoff. It is
    /// made beside its place and renamed, so that one that is there is a finished one. Without `hash`, only a clone
    /// will do.
    pub(in crate::flow) fn make(
        root: &Path,
        hash: Option<HashKind>,
        origin: Option<&str>,
        may_dial: bool,
        patience: Duration,
    ) -> Result<Self> {
        check_room(root)?.inspect(|warning| progress::notice(warning));
        progress::step("Cloning");
        let name = root.file_name().context("the path has no last part")?.to_string_lossy();
        let partial = root.with_file_name(format!("{}{name}", durable::TEMPORARY));
        durable::create_folders(durable::folder_of(root))?;
        durable::remove(&partial)?;
        let make = || {
            let url = origin.filter(|_| may_dial).context("there is no origin to clone");
            let cloned = url.and_then(|url| Repo::clone_from(url, &partial, patience)).map(|repo| repo.hash_kind());
            match (hash, cloned) {
                (None, cloned) => _ = cloned?,
                (Some(wanted), Ok(found)) if found == wanted => {}
                (Some(wanted), _) => make_empty(&partial, wanted, origin)?,
            }
            fail_point::reach("a clone is made")?;
            let had_folder = root.exists();
            std::fs::rename(&partial, root).with_context(|| format!("cannot make {}", root.display()))?;
            durable::flush(durable::folder_of(root))?;
            anyhow::Ok(Self { root: root.into(), had_folder, fate: Fate::GoesIfEmpty })
        };
        make().inspect_err(|_| _ = durable::remove(&partial))
    }

    fn is_empty(&self) -> Result<bool> {
        let repo = Repo::open(&self.root)?;
        Ok(durable::list(&self.root)?.len() == 1
            && repo.list_refs("refs/")?.is_empty()
            && State::read(&repo)?.lanes.is_empty()
            && repo.read_index()?.paths().next().is_none())
    }
}

/// In place of whatever a clone left at `path`.
fn make_empty(path: &Path, hash: HashKind, origin: Option<&str>) -> Result<()> {
    interrupt::check()?;
    durable::remove(path)?;
    let set = |key: &str, value: &str| ConfigEdit::Set(format!("remote.origin.{key}"), value.into());
    let remote = origin.map(|url| vec![set("url", url), set("fetch", "+refs/heads/*:refs/remotes/origin/*")]);
    Repo::init(path, hash)?.edit_config(&remote.unwrap_or_default())
}

impl Drop for NewCheckout {
    fn drop(&mut self) {
        let goes = match self.fate {
            Fate::Stays => false,
            Fate::GoesIfEmpty => self.is_empty().unwrap_or(false),
            Fate::Goes => true,
        };
        if goes {
            // A repository that cannot be removed is used by the next attempt.
            let made =
                if self.had_folder { durable::list(&self.root).unwrap_or_default() } else { vec![self.root.clone()] };
            made.iter().for_each(|path| _ = durable::remove(path));
        }
    }
}
