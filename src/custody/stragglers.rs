//! Git reads its settings when it starts, so one that began before a fence went up would pass it: a commit whose message
//! is still open in an editor, say.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::base::{
    blocker::{AGAIN, Blocker},
    bytes::Bytes,
    interrupt,
    processes::{self, Process},
};

const COMMITTING: [&str; 7] = ["am", "cherry-pick", "commit", "merge", "pull", "rebase", "revert"];
const PATIENCE: Duration = Duration::from_secs(1);

/// Waits a moment for each such Git in the worktree `root`, whose fence is up already.
pub fn wait_for(root: &Path) -> Result<()> {
    let (began, mut running) = (Instant::now(), committing_in(root));
    // One that runs us from a hook or an `exec` line is the user's own doing.
    running.retain(|(id, _)| !processes::is_ancestor(*id));
    while let Some((id, command)) = running.first() {
        if began.elapsed() > PATIENCE {
            let title = format!("git {command} is still at work in {}, as process {id}", Bytes::from(root));
            let detail = "It could commit in spite of the fence. Let it finish, or close its editor.";
            return Err(Blocker::new("busy", title, AGAIN).detail(detail).into());
        }
        interrupt::check()?;
        std::thread::sleep(Duration::from_millis(10));
        let still = committing_in(root);
        running.retain(|git| still.contains(git));
    }
    Ok(())
}

/// Git moves to the top of its worktree.
fn committing_in(root: &Path) -> Vec<(u32, &'static str)> {
    let here = processes::at_or_under(root).into_iter().filter(|process| process.folder == root);
    here.filter_map(|process| Some((process.id, committing_command(&process)?))).collect()
}

fn committing_command(process: &Process) -> Option<&'static str> {
    let mut words = process.words.iter().map(String::as_str);
    words.next().filter(|program| Path::new(program).ends_with("git"))?;
    loop {
        match words.next()? {
            "-C" | "-c" | "--git-dir" | "--work-tree" | "--namespace" => _ = words.next(),
            option if option.starts_with('-') => {}
            command => return COMMITTING.into_iter().find(|known| *known == command),
        }
    }
}
