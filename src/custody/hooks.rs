//! The folder of hooks that Git uses while a lane is fenced. It stands in for the user's own, and runs them all.

use std::{
    fs,
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::fence::{self, relative};
use crate::{
    base::{blocker::Blocker, bytes::Bytes, durable},
    git::{
        Repo,
        config::{self, ConfigEdit},
    },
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

pub fn is_ours(hooks: &Path) -> bool {
    hooks.ends_with("handoff/hooks")
}

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"\"", &text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n")[..], b"\""].concat()
}

fn hooks_path_setting(path: &Path) -> Vec<u8> {
    [b"[core]\n\thooksPath = ", &quoted(&Bytes::from(path))[..], b"\n"].concat()
}

/// A relative path holds when the repository moves, and an absolute one in linked worktrees and inside `.git`. So the
/// absolute one applies for as long as the repository is where it was.
pub fn settings(repo: &Repo) -> Vec<u8> {
    let main_root = if repo.git_dir == repo.common_dir { &repo.root } else { durable::folder_of(&repo.common_dir) };
    let main_root = if repo.common_dir.ends_with(".git") { durable::folder_of(&repo.common_dir) } else { main_root };
    let mut settings = hooks_path_setting(&relative(main_root, &repo.handoff_dir().join("hooks")));
    let escape =
        |byte: &u8| b"\\".iter().filter(|_| b"*?[\\".contains(byte)).chain([byte]).copied().collect::<Vec<_>>();
    let place: Vec<u8> =
        Bytes::from(repo.common_dir.as_path()).iter().flat_map(escape).collect::<Vec<_>>().replace("\n", "?");
    for ending in ["", "/worktrees/*"] {
        let condition = quoted(&[b"gitdir:", &place[..], ending.as_bytes()].concat());
        settings.extend([b"[includeIf ", &condition[..], b"]\n\tpath = unmoved.config\n"].concat());
    }
    settings
}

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
    let has_lfs = crate::base::user::find_program("git-lfs").is_some();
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
    put(folder.join("unmoved.config"), &hooks_path_setting(&hooks), 0o666)?;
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
    durable::remove(&folder.join("hook-settings"))
}

fn users_hooks(repo: &Repo) -> PathBuf {
    match repo.config.all("core.hooksPath").into_iter().rfind(|path| !is_ours(Path::new(path))) {
        Some(path) => match (path.strip_prefix("~/"), crate::base::user::home()) {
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

/// Has Git include the fence last, and checks that it does.
pub fn put_in_effect(repo: &Repo) -> Result<()> {
    let is_in_effect = |repo: &Repo| repo.config.text("core.hooksPath").is_some_and(|path| is_ours(Path::new(&path)));
    let fence = repo.handoff_dir().join(fence::FILE);
    for file in [repo.common_dir.join("config"), repo.git_dir.join("config.worktree")] {
        if is_in_effect(&repo.reopen()?) {
            return Ok(());
        }
        let from_file = relative(durable::folder_of(&file), &fence).to_string_lossy().into();
        config::edit_file(&file, &[ConfigEdit::IncludeLast(from_file)])?;
    }
    if is_in_effect(&repo.reopen()?) {
        return Ok(());
    }
    Err(overridden().into())
}

pub fn overridden() -> Blocker {
    let title = "core.hooksPath is set in the environment, which would let commits pass the fence";
    Blocker::new("fence-overridden", title, "unset GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS")
}
