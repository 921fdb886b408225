//! The settings that point Git at our hooks, for as long as the fence's file exists.

use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use super::fence;
use crate::{
    base::{blocker::Blocker, bytes::Bytes, durable, paths::relative},
    git::{
        Repo,
        config::{self, ConfigEdit},
    },
};

/// Has the absolute path of our hooks.
pub(super) const UNMOVED: &str = "unmoved.config";

pub fn is_ours(hooks: &Path) -> bool {
    hooks.ends_with("handoff/hooks")
}

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"\"", &text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n")[..], b"\""].concat()
}

pub(super) fn hooks_path_setting(path: &Path) -> Vec<u8> {
    [b"[core]\n\thooksPath = ", &quoted(&Bytes::from(path))[..], b"\n"].concat()
}

/// A relative path holds when the repository moves, and an absolute one in linked worktrees and inside `.git`. So the
/// absolute one applies for as long as the repository is where it was.
pub fn settings(repo: &Repo) -> Vec<u8> {
    // A linked worktree cannot tell where the main one is, if the Git folder lies apart from it.
    let main_root =
        if repo.worktree_name().is_empty() { repo.main_root() } else { durable::folder_of(&repo.common_dir) };
    let mut settings = hooks_path_setting(&relative(main_root, &repo.handoff_dir().join("hooks")));
    let escape =
        |byte: &u8| b"\\".iter().filter(|_| b"*?[\\".contains(byte)).chain([byte]).copied().collect::<Vec<_>>();
    let place: Vec<u8> =
        Bytes::from(repo.common_dir.as_path()).iter().flat_map(escape).collect::<Vec<_>>().replace("\n", "?");
    for ending in ["", "/worktrees/*"] {
        let condition = quoted(&[b"gitdir:", &place[..], ending.as_bytes()].concat());
        settings.extend([b"[includeIf ", &condition[..], b"]\n\tpath = ", UNMOVED.as_bytes(), b"\n"].concat());
    }
    settings
}

/// Whether one worktree could have another `core.hooksPath` than the next.
pub fn may_differ_by_worktree(repo: &Repo) -> bool {
    let is_users =
        |condition: &String| repo.config.all(&format!("includeIf.{condition}.path")).iter().any(|path| path != UNMOVED);
    repo.config.flag("extensions.worktreeConfig") == Some(true)
        || repo.config.subsections("includeIf").iter().any(is_users)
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
