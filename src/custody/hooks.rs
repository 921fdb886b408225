//! The folder of hooks that Git uses while a lane is fenced. It stands in for the user's own, and runs them all.

use std::{
    fs,
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::{
    redirect::{UNMOVED, hooks_path_setting, is_ours, may_differ_by_worktree},
    state::lane_key,
};
use crate::{
    base::{durable, user},
    git::Repo,
};

const SCRIPT: &str = include_str!("fence.sh");
const STUB: &str = "#!/bin/sh\n. \"${0%/*}/../fence.sh\"\n";
/// These refuse; the others only pass on to the user's.
const GUARDS: [&str; 4] = ["reference-transaction", "pre-commit", "pre-rebase", "applypatch-msg"];
const OTHERS: &str = "pre-applypatch post-applypatch pre-merge-commit prepare-commit-msg commit-msg post-commit \
    post-checkout post-merge pre-push pre-receive update post-receive post-update pre-auto-gc post-rewrite \
    sendemail-validate post-index-change p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit";
/// `git lfs install` fails unless each of these is missing or is its own.
const OF_LFS: [&str; 4] = ["pre-push", "post-checkout", "post-commit", "post-merge"];
/// Git behaves differently if these merely exist.
const BY_PRESENCE: [&str; 2] = ["push-to-checkout", "proc-receive"];

/// Whether the lock itself is in place.
pub fn are_intact(repo: &Repo) -> bool {
    let has =
        |name: &str, text: &str| fs::read(repo.handoff_dir().join(name)).is_ok_and(|found| found == text.as_bytes());
    has("fence.sh", SCRIPT) && has("hooks/reference-transaction", STUB)
}

/// Writes what is missing, durably. Usually nothing is.
pub fn install(repo: &Repo) -> Result<()> {
    let (folder, hooks) = (repo.handoff_dir(), repo.handoff_dir().join("hooks"));
    durable::create_folders(&hooks)?;
    hand_over_foreign(&repo.common_dir)?;
    let custom = repo.config.all("core.hooksPath").into_iter().rfind(|path| !is_ours(Path::new(path)));
    let theirs = users_hooks(repo);
    let has_lfs = user::find_program("git-lfs").is_some();
    let mut written = Vec::new();
    let mut put = |path: PathBuf, text: &[u8], mode| {
        if path.is_symlink() || !fs::read(&path).is_ok_and(|found| found == text) {
            let fresh = path.with_extension("new");
            let file = fs::File::options().write(true).create(true).truncate(true).mode(mode).open(&fresh);
            std::io::Write::write_all(&mut file?, text)?;
            written.push((fresh, path));
        }
        std::io::Result::Ok(())
    };
    put(folder.join("fence.sh"), SCRIPT.as_bytes(), 0o666)?;
    put(folder.join(UNMOVED), &hooks_path_setting(&hooks), 0o666)?;
    for name in GUARDS.into_iter().chain(OTHERS.split(' ')).chain(BY_PRESENCE) {
        let ours = hooks.join(name);
        let is_lfs = custom.is_none() && OF_LFS.contains(&name);
        let own = fs::read(theirs.join(name)).ok();
        if is_lfs && own.is_none() && has_lfs {
            durable::remove(&ours)?;
        } else if GUARDS.contains(&name)
            || own.is_some_and(|text| !(is_lfs && text.contains_str("git lfs")))
            || (custom.is_some() && !BY_PRESENCE.contains(&name))
        {
            put(ours, STUB.as_bytes(), 0o777)?;
        } else if !ours.is_symlink() {
            // Git passes over a dangling link at no cost, and an installer that writes to it makes the user's own hook.
            durable::remove(&ours)?;
            symlink(format!("../../hooks/{name}"), &ours).or_else(|_| put(ours, STUB.as_bytes(), 0o777))?;
        }
    }
    if !written.is_empty() {
        durable::flush_all(&written.iter().map(|(fresh, _)| fresh.clone()).collect::<Vec<_>>())?;
        written
            .iter()
            .try_for_each(|(fresh, path)| fs::rename(fresh, path))
            .context("cannot install the fence's hooks")?;
        durable::flush_all(&[folder.clone(), hooks])?;
    }
    // The hooks keep Git's answers there, and cannot see every file that might have changed them.
    let answers = folder.join("hook-settings");
    durable::create_folders(&answers)?;
    durable::list(&answers)?.iter().try_for_each(|answer| durable::remove(answer))
}

/// Gives the hooks the answer that Git would, where it is plain and the same in every worktree. Only after [`install`].
pub fn foresee_settings(repo: &Repo) -> Result<()> {
    let has_usual_hooks = repo.config.all("core.hooksPath").iter().all(|path| is_ours(Path::new(path)));
    if !has_usual_hooks || may_differ_by_worktree(repo) {
        return Ok(());
    }
    let line =
        |branch: String| Some(format!("branch.{branch}.handofflane {}\n", repo.config.text(&lane_key(&branch))?));
    let answer: String = repo.config.subsections("branch").into_iter().filter_map(line).collect();
    Ok(fs::write(repo.handoff_dir().join("hook-settings/foreseen"), answer + "end\n")?)
}

fn users_hooks(repo: &Repo) -> PathBuf {
    match repo.config.all("core.hooksPath").into_iter().rfind(|path| !is_ours(Path::new(path))) {
        Some(path) => match (path.strip_prefix("~/"), user::home()) {
            (Some(rest), Ok(home)) => home.join(rest),
            _ => repo.root.join(path),
        },
        None => repo.common_dir.join("hooks"),
    }
}

/// A hook installer writes to wherever Git looks for hooks. What it put in our folder belongs in the user's.
pub fn hand_over_foreign(git_dir: &Path) -> Result<()> {
    for path in durable::list(&git_dir.join("handoff/hooks"))? {
        let is_link_of_ours = path.read_link().is_ok_and(|target| target.starts_with("../../hooks"));
        if is_link_of_ours
            || path.extension().is_some_and(|ending| ending == "new")
            || fs::read(&path).is_ok_and(|text| text == STUB.as_bytes())
        {
            continue;
        }
        let theirs = users_hooks(&Repo::open_inner(git_dir)?).join(path.file_name().unwrap_or_default());
        durable::create_folders(durable::folder_of(&theirs))?;
        let mut free_names =
            (0..100).map(|n| if n == 0 { theirs.clone() } else { theirs.with_extension(format!("while-fenced-{n}")) });
        if let Some(free) = free_names.find(|name| name.symlink_metadata().is_err()) {
            durable::move_new(&path, &free)?;
        }
    }
    Ok(())
}
