//! `.git/handoff/fence.config`. While it exists, Git includes it and so runs our hooks; its comment lines tell them
//! what is fenced. With no fenced lane there is no such file, and Git behaves as if we had never been there.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::ByteSlice;

use super::{hooks, lane::Lane, redirect, store::State, tenure::Arrival};
use crate::{
    base::{bytes::Bytes, durable, id::Id, paths::relative},
    git::{Oid, Repo},
};

pub const FILE: &str = "fence.config";
const LANE: &str = "#lane\t";
const SUBMODULE: &str = "#submodule\t";

/// The lines that each repository's file should have, by its Git folder.
pub struct Fences {
    top: PathBuf,
    wanted: BTreeMap<PathBuf, BTreeSet<String>>,
}

/// The same for two states exactly if they need the same fences.
pub fn outline(state: &State) -> Vec<String> {
    let fenced = state.lanes.iter().filter(|(_, lane)| lane.tenure.is_fenced());
    let describe = |id: Id, lane: &Lane| line(lane, Some(id), lane.branch.as_deref(), &lane.worktree, lane.pinned, "");
    fenced.map(|(id, lane)| format!("{} {:?}", describe(*id, lane), lane.submodules)).collect()
}

/// Adds to the fences whatever `state` needs, durably, and removes nothing.
pub fn raise(top: &Repo, state: &State) -> Result<Fences> {
    let mut wanted: BTreeMap<PathBuf, BTreeSet<String>> = BTreeMap::from([(top.common_dir.clone(), BTreeSet::new())]);
    let mut sites = Vec::new();
    for (id, lane) in state.lanes.iter().filter(|(_, lane)| lane.tenure.is_fenced()) {
        // An arriving lane's branch may not have its key yet.
        let key = Some(*id).filter(|_| lane.tenure.arrival.is_none());
        let mut lines = vec![line(lane, key, lane.branch.as_deref(), &lane.worktree, lane.pinned, "strict")];
        let is_special = !lane.submodules.is_empty() || redirect::may_differ_by_worktree(top);
        let worktree = if is_special { top.worktree(&lane.worktree)? } else { None };
        for site in &lane.submodules {
            let Some(repo) = worktree.as_ref().map(|worktree| worktree.submodule(&site.path)).transpose()?.flatten()
            else {
                continue;
            };
            let (branch, pinned) = (site.position.branch.as_deref(), site.position.detached);
            let own = line(lane, None, branch, &repo.worktree_name(), pinned, "lenient");
            wanted.entry(repo.common_dir.clone()).or_default().insert(own);
            lines.push(format!(
                "{SUBMODULE}{}",
                serde_json::to_string(&Bytes::from(relative(&top.common_dir, &repo.common_dir).as_path()))?
            ));
            sites.push(repo);
        }
        wanted.entry(top.common_dir.clone()).or_default().extend(lines);
        if let Some(worktree) = worktree {
            sites.push(worktree);
        } else if !sites.iter().any(|site| site.git_dir == top.git_dir) {
            sites.push(top.reopen()?);
        }
    }
    // A fenced branch may be checked out later in a worktree whose own settings would override ours.
    if !sites.is_empty() && top.config.flag("extensions.worktreeConfig") == Some(true) {
        sites.extend(top.worktrees()?);
    }
    // The top's file lists the submodules that have to be lifted later, so it is written first.
    sites.sort_by_key(|repo| repo.common_dir != top.common_dir);

    for repo in &sites {
        let standing = read(&repo.common_dir)?;
        let is_guarded = |line: &String| standing.lines.iter().any(|old| subject(old) == subject(line));
        let settings = redirect::settings(repo);
        if standing.settings != settings || !wanted[&repo.common_dir].iter().all(is_guarded) || !hooks::are_intact(repo)
        {
            hooks::install(repo)?;
            // A landing's fence is down again within moments.
            if state.landing.is_none() {
                hooks::foresee_settings(&repo.reopen()?)?;
            }
            write(&repo.common_dir, &settings, wanted[&repo.common_dir].union(&standing.lines))?;
        }
        redirect::put_in_effect(repo)?;
    }
    Ok(Fences { top: top.common_dir.clone(), wanted })
}

impl Fences {
    /// Makes each file say exactly what is wanted.
    pub fn lower_the_rest(mut self) -> Result<()> {
        for line in read(&self.top)?.lines {
            if let Some(folder) = line.strip_prefix(SUBMODULE).and_then(|json| serde_json::from_str::<Bytes>(json).ok())
            {
                let folder = self.top.join(folder.as_path());
                self.wanted.entry(folder.canonicalize().unwrap_or(folder)).or_default();
            }
        }
        let top = self.wanted.remove_entry(&self.top);
        for (git_dir, mut lines) in self.wanted.into_iter().chain(top) {
            let standing = read(&git_dir)?;
            // A submodule's file has its parent's lines and its own, and each leaves the other's alone.
            lines.extend(standing.lines.iter().filter(|line| is_parents(line) == (git_dir == self.top)).cloned());
            if lines.is_empty() && !standing.settings.is_empty() {
                hooks::hand_over_foreign(&git_dir)?;
                // No flush: if a power cut brings it back, the next command removes it again.
                durable::remove(&git_dir.join("handoff").join(FILE))?;
            } else if lines != standing.lines {
                write(&git_dir, &standing.settings, lines.iter())?;
            }
        }
        Ok(())
    }
}

fn is_parents(line: &str) -> bool {
    subject(line).last() == Some(&"lenient")
}

/// Whether the repository is a submodule of a lane that is fenced.
pub fn is_fenced_by_parent(repo: &Repo) -> Result<bool> {
    Ok(read(&repo.common_dir)?.lines.iter().any(|line| is_parents(line)))
}

/// Whether the repository has a fence of any kind.
pub fn is_up(repo: &Repo) -> bool {
    repo.handoff_dir().join(FILE).exists()
}

/// The fields are as `fence.sh` reads them. None is empty, since the shell would run two tabs together.
fn line(
    lane: &Lane,
    key: Option<Id>,
    branch: Option<&str>,
    worktree: &Bytes,
    pinned: Option<Oid>,
    mode: &str,
) -> String {
    // Preparing, offered and away read alike, so that the file need not be written again between them.
    let (what, way_back) = match lane.tenure.arrival {
        Some(Arrival::Landing { .. }) => ("began a landing".into(), "git handoff status".into()),
        Some(Arrival::Claiming { .. }) => (format!("began to arrive from {}", lane.peer_name()), lane.way_back()),
        None => (format!("was handed to {}", lane.peer_name()), lane.way_back()),
    };
    let (key, pinned) = (key.map_or("-".into(), |id| id.to_string()), pinned.map_or("-".into(), String::from));
    let (branch, worktree) =
        (format!("refs/heads/{}", branch.unwrap_or_default()), format!("worktrees/{}", worktree.as_bstr()));
    let fields =
        [key, branch, worktree, pinned, mode.into(), lane.time.to_string(), lane.name().into(), what, way_back];
    format!("{LANE}{}", fields.map(|field| field.replace(char::is_control, "?")).join("\t"))
}

/// What a line fences, without the words of its message.
fn subject(line: &str) -> Vec<&str> {
    line.split('\t').take(6).collect()
}

#[derive(Default)]
struct Standing {
    settings: Vec<u8>,
    lines: BTreeSet<String>,
}

fn read(git_dir: &Path) -> Result<Standing> {
    let mut standing = Standing::default();
    for line in
        durable::read_if_present(&git_dir.join("handoff").join(FILE))?.unwrap_or_default().lines_with_terminator()
    {
        match line.starts_with(b"#") {
            true => _ = standing.lines.insert(line.trim_end_with(|c| c == '\n').to_str_lossy().into()),
            false => standing.settings.extend(line),
        }
    }
    Ok(standing)
}

fn write<'a>(git_dir: &Path, settings: &[u8], lines: impl Iterator<Item = &'a String>) -> Result<()> {
    let lines: String = lines.map(|line| format!("{line}\n")).collect();
    durable::write(&git_dir.join("handoff").join(FILE), &[lines.as_bytes(), settings].concat(), 0o666)
}
