//! What a handoff would do here, for a person to judge.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::ByteSlice;

use super::{Reception, planning::exec_blocker};
use crate::{
    base::{
        blocker::{Blocker, Stop},
        bytes::Bytes,
    },
    custody::store::Store,
    flow::{Options, report::Report},
    git::{Item, Mode, Oid, Repo, history::Excluded, index::Staging, tree::Trees},
    landing::{plan::Action, site::Site},
    sidecar::{
        capsule::Position,
        manifest::{Entry, FileState, Snapshot},
    },
};

#[derive(Default)]
pub struct Review {
    pub report: Report,
    pub brief: String,
    /// "1a2b3c4 Subject", for those that are new here.
    pub commits: Vec<String>,
    /// With their letters as in `git status --short`.
    pub paths: Vec<(String, Bytes)>,
    pub conflicts: Vec<Bytes>,
    pub blockers: Vec<Blocker>,
    /// Changed files that tools run without being asked.
    pub will_run: Vec<Bytes>,
    /// For each repository, its worktree as it left here and as it would arrive.
    pub patches: Vec<(Repo, Oid, Oid)>,
}

impl Review {
    /// Stops as the landing would, so that nobody is asked in vain. A rebase's commands are only a further question.
    pub fn check_can_land(&self) -> Result<()> {
        if self.blockers.iter().any(|blocker| blocker.code != "operation-exec") {
            return Err(Stop::Blocked(self.blockers.clone()).into());
        }
        if self.conflicts.is_empty() { Ok(()) } else { Err(Stop::Conflict(self.conflicts.clone()).into()) }
    }

    /// Adds what `snapshot` brings to `site`, from which `sent` left.
    fn add(&mut self, site: &Site, sent: Option<&Snapshot>, snapshot: &Snapshot) -> Result<()> {
        let (repo, here) = (&site.repo, site.survey().position.clone());
        let new = repo.range(&snapshot.position.commits(), &Excluded { commits: here.commits(), published: true })?;
        self.commits.extend(repo.describe_commits(&new.commits[..new.commits.len().min(200)])?);
        let mut trees = Trees::new(repo);
        let tree = trees.of_commit(snapshot.position.commit())?;
        for entry in &snapshot.entries {
            self.paths.push((letters(entry, trees.get(tree, &entry.path)?), site.folder.join(&entry.path)));
        }
        let start = match self.report.branch == here.branch {
            true => here,
            false => Position { detached: new.boundary.first().copied().or(here.commit()), ..here },
        };
        let from = worktree_tree(repo, sent.unwrap_or(&Snapshot::clean(snapshot.hash, start)))?;
        let to = worktree_tree(repo, snapshot)?;
        let written = trees.changes(Some(from), Some(to))?.into_iter().filter_map(|(path, item)| item.map(|_| path));
        let private = snapshot.entries.iter().filter(|entry| entry.carried().is_some_and(|file| file.private));
        let arriving = written.chain(private.map(|entry| entry.path.clone()));
        self.will_run.extend(arriving.filter(will_run).map(|path| site.folder.join(path)));
        self.patches.push((repo.reopen()?, from, to));
        Ok(())
    }
}

const RUN_FOLDERS: [&str; 8] =
    [".githooks", ".husky", ".lefthook", ".vscode", ".claude", ".codex", ".devcontainer", ".cargo"];
const RUN_FILES: [&str; 9] = [
    ".envrc",
    "lefthook.yml",
    ".lefthook.yml",
    ".pre-commit-config.yaml",
    ".mcp.json",
    "mise.toml",
    ".mise.toml",
    ".gitattributes",
    ".gitmodules",
];

fn will_run(path: &Bytes) -> bool {
    let is_among = |names: &[&str], name: &[u8]| names.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name));
    path.split_str("/").any(|name| is_among(&RUN_FOLDERS, name)) || is_among(&RUN_FILES, path.file_name())
}

impl Reception {
    pub fn review(&mut self, store: &Store<'_>, options: &Options) -> Result<Review> {
        self.check_connected()?;
        self.finish_surveys()?;
        let base = self.base(store)?;
        let mut plan = self.plan(store, base.as_ref(), options)?;
        let commands = self.foreign_commands(base.as_ref());
        if !commands.is_empty() {
            plan.blockers.add(exec_blocker(&commands));
        }
        let conflicts = plan.drafts.iter().flat_map(|draft| draft.paths_with(Action::Conflict));
        let mut review = Review {
            report: Report { branch: self.branch.clone(), ..Report::of(&self.handoff) },
            brief: self.handoff.capsule.brief.clone(),
            conflicts: conflicts.chain(plan.agents.conflicts).collect(),
            blockers: plan.blockers.into(),
            ..Review::default()
        };
        for (site, snapshot) in self.sites.iter().zip(&self.handoff.manifest.snapshots) {
            if let Some(site) = site.as_ref().filter(|site| !site.is_fresh) {
                let before = base.as_ref().and_then(|base| base.manifest.snapshot_at(&site.folder));
                review.add(site, before, snapshot)?;
            }
        }
        Ok(review)
    }
}

fn letters(entry: &Entry, committed: Option<Item>) -> String {
    let letter = |before: Option<Item>, after: Option<Item>| match (before, after) {
        _ if before == after => ' ',
        (None, _) => 'A',
        (_, None) => 'D',
        _ => 'M',
    };
    let staged = entry.index.item();
    let file = if entry.file == FileState::Indexed { staged } else { entry.carried().and_then(|file| file.item()) };
    match &entry.index {
        Staging::Unmerged(_) => "UU".into(),
        Staging::IntentToAdd(_) => " A".into(),
        Staging::Absent if committed.is_none() => "??".into(),
        Staging::Absent => "D ".into(),
        Staging::Staged(_) => format!("{}{}", letter(committed, staged), letter(staged, file)),
    }
}

/// The tree of a snapshot's files. Ignored and secret ones are left out, and so never enter the object store.
pub fn worktree_tree(repo: &Repo, snapshot: &Snapshot) -> Result<Oid> {
    let version = |entry: &Entry| match &entry.file {
        FileState::Carried(file) => file.item().filter(|_| !file.private),
        FileState::Indexed => entry.index.item(),
        FileState::Deleted | FileState::Stays => entry.index.item().filter(|item| item.mode == Mode::Submodule),
    };
    let changes: BTreeMap<Bytes, Option<Item>> =
        snapshot.entries.iter().map(|entry| (entry.path.clone(), version(entry))).collect();
    repo.tree_with(snapshot.position.commit(), &changes)
}
