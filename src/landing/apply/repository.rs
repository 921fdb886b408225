//! Sets a site's index, refs, HEAD, operation, configuration and stashes to what the journal says.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;

use crate::{
    base::{bytes::Bytes, durable, paths::relative},
    git::{
        Repo,
        config::ConfigEdit,
        index::{Index, IndexEdit},
        lock::GitLock,
        refs::RefEdit,
    },
    landing::journal::{Change, Moves, Part, Purpose, Step},
    sidecar::operation::{self, Operation},
};

/// For the reflog.
fn reason(purpose: &Purpose) -> &'static str {
    match purpose {
        Purpose::Land { .. } => "handoff: landing",
        Purpose::Park => "handoff: park",
        Purpose::FastForward => "handoff: fast-forward",
        Purpose::Undo { .. } => "handoff: undo",
    }
}

/// `surveyed` is the index on disk, if that is known.
pub fn apply_index(repo: &Repo, part: &Part, surveyed: Option<&Index>, _held: GitLock) -> Result<()> {
    if part.steps.is_empty() && !part.is_fresh {
        return Ok(());
    }
    let edit = |step: &Step| {
        // The file may have been edited since it was placed, above all after a crash.
        let clean = step.clean.and_then(|stamp| {
            let found = repo.root.join(step.path.as_path()).symlink_metadata().ok();
            found.filter(|found| found.is_file() && stamp.describes(found)).map(Box::new)
        });
        (step.path.clone(), IndexEdit { staging: step.index.after.clone(), hiding: step.hiding.after, clean })
    };
    let edits: BTreeMap<_, _> = part.steps.iter().map(edit).collect();
    match surveyed {
        Some(index) => index.write_edited(repo, &edits),
        None if part.is_fresh => repo.empty_index().write_edited(repo, &edits),
        None => repo.read_index()?.write_edited(repo, &edits),
    }
}

pub fn apply_moves(repo: &Repo, moves: &Moves, purpose: &Purpose, is_resumed: bool) -> Result<()> {
    let (after, head) = (&moves.position.after, repo.head()?);
    let mut refs: Vec<RefEdit> = moves.refs.iter().map(|(name, value)| (name.clone(), value.after)).collect();
    refs.extend(operation_refs(&moves.operation));
    if is_resumed {
        let with_head = refs.iter().map(|(name, value)| (name.as_str(), *value)).chain([("HEAD", after.commit())]);
        with_head.into_iter().try_for_each(|(name, value)| repo.clear_ref_lock(name, value))?;
    }
    // In Git's own words, by which `git status` and `git switch -` know what was checked out.
    let from = head.branch.clone().or(head.commit.map(String::from)).unwrap_or_default();
    let checkout = |to: &str| format!("checkout: moving from {from} to {to}");
    let mut moved_head = false;
    if let Some(commit) = after.detached.filter(|commit| head.branch.is_some() || head.commit != Some(*commit)) {
        repo.update_refs(&[("HEAD".into(), Some(commit))], &checkout(&commit.to_string()))?;
        moved_head = true;
    }
    repo.update_refs(&refs, reason(purpose))?;
    if let Some(branch) = after.branch.as_ref().filter(|_| after.detached.is_none() && head.branch != after.branch) {
        repo.attach_head(branch, &checkout(branch))?;
        moved_head = true;
    }
    let mut written = write_operation(repo, &moves.operation)?;
    let edit = |(key, value): &(String, Change<Option<String>>)| match &value.after {
        Some(value) => ConfigEdit::Set(key.clone(), value.clone()),
        None => ConfigEdit::Unset(key.clone()),
    };
    repo.edit_config(&moves.config.iter().map(edit).collect::<Vec<_>>())?;
    apply_stashes(repo, moves)?;
    if !moves.stashes.after.is_empty() {
        // The list of stashes is a reflog, which Git never flushes.
        let list = ["logs/refs/stash", "logs/refs"].map(|name| repo.common_dir.join(name));
        written.extend(list.into_iter().filter(|path| path.exists()).chain(repo.ref_folders(["refs/stash"])));
    }
    if moved_head {
        written.push(repo.git_dir.join("HEAD"));
    }
    if !refs.is_empty() || !written.is_empty() || is_resumed {
        written.extend(repo.ref_folders(refs.iter().map(|(name, _)| name.as_str()).chain(["HEAD"])));
    }
    durable::flush_all(&written)
}

fn operation_refs(change: &Change<Operation>) -> Vec<RefEdit> {
    let gone = change
        .before
        .refs
        .keys()
        .filter(|name| !change.after.refs.contains_key(*name) && *name != operation::ORIG_HEAD);
    let set = change.after.refs.iter().filter(|(name, id)| change.before.refs.get(*name) != Some(id));
    gone.map(|name| (name.clone(), None)).chain(set.map(|(name, id)| (name.clone(), Some(*id)))).collect()
}

/// Returns what has to be flushed.
fn write_operation(repo: &Repo, change: &Change<Operation>) -> Result<Vec<PathBuf>> {
    if change.before.files == change.after.files {
        return Ok(Vec::new());
    }
    // rerere's list belongs to the conflict that was here.
    for name in operation::FOLDERS.into_iter().chain(operation::FILES).chain(["MERGE_RR"]) {
        durable::remove(&repo.git_dir.join(name))?;
    }
    let mut written = BTreeSet::from([repo.git_dir.clone()]);
    for (name, text) in &change.after.files {
        let path = repo.git_dir.join(name);
        std::fs::create_dir_all(durable::folder_of(&path))?;
        std::fs::write(&path, text)?;
        written.extend([durable::folder_of(&path).into(), path]);
    }
    Ok(written.into_iter().collect())
}

fn apply_stashes(repo: &Repo, moves: &Moves) -> Result<()> {
    let place = |id| anyhow::Ok(repo.stashes()?.iter().position(|(here, _)| *here == id));
    for stash in &moves.stashes.before {
        place(stash.id)?.map(|place| repo.drop_stash(place)).transpose()?;
    }
    for stash in &moves.stashes.after {
        if place(stash.id)?.is_none() {
            repo.store_stash(stash.id, &stash.message)?;
        }
    }
    Ok(())
}

/// Ties a new submodule's folder to its repository, as `git submodule update --init` does.
pub fn connect_submodule(repo: &Repo) -> Result<()> {
    let back = relative(&repo.git_dir, &repo.root).to_string_lossy().into();
    repo.edit_config(&[ConfigEdit::Set("core.worktree".into(), back)])?;
    let link = [b"gitdir: ", &Bytes::from(relative(&repo.root, &repo.git_dir).as_path())[..], b"\n"].concat();
    durable::write(&repo.root.join(".git"), &link, 0o666)?;
    let parent = Repo::around(durable::folder_of(&repo.root))?;
    parent.register_submodule(&repo.root.strip_prefix(&parent.root)?.into(), repo.remotes().is_empty())
}

/// Takes back [`connect_submodule`]. The repository stays, as after `git submodule deinit`.
pub fn disconnect_submodule(repo: &Repo) -> Result<()> {
    durable::if_present(std::fs::remove_file(repo.root.join(".git")))?;
    repo.edit_config(&[ConfigEdit::Unset("core.worktree".into())])?;
    durable::flush_all(std::slice::from_ref(&repo.root))
}
