//! Lets scheduled work hold the repository's lock without keeping a person from it. The work holds a second lock, on
//! `.git/handoff/background`, and stops as soon as a waiting command writes to that file.

use std::{fs::File, io::Write, path::PathBuf, time::Duration};

use anyhow::Result;

use crate::{
    base::{durable, interrupt},
    git::Repo,
};

fn path(repo: &Repo) -> PathBuf {
    repo.handoff_dir().join("background")
}

/// Makes this process give way until it ends. Says no if such work is going on already.
pub fn enter(repo: &Repo) -> Result<bool> {
    durable::create_folders(&repo.handoff_dir())?;
    let file = File::options().create(true).append(true).open(path(repo))?;
    if file.try_lock().is_err() {
        return Ok(false);
    }
    if file.metadata()?.len() > 0 {
        file.set_len(0)?;
    }
    std::thread::spawn(move || {
        loop {
            if file.metadata().is_ok_and(|found| found.len() > 0) {
                interrupt::request();
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    Ok(true)
}

/// Asks scheduled work to stop, and says whether any is going on.
pub(super) fn dismiss(repo: &Repo) -> bool {
    File::options().append(true).open(path(repo)).is_ok_and(|mut file| {
        let is_running = file.try_lock_shared().is_err();
        is_running && (file.metadata().is_ok_and(|found| found.len() > 0) || file.write_all(b"\n").is_ok())
    })
}
