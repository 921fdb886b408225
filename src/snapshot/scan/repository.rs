//! Scans one repository of a lane: where it stands, its operation and stashes, and then its files.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{Part, Scan, Wishes};
use crate::{
    base::{blocker::Blocker, bytes::Bytes, text::git_in, threads},
    git::{Oid, history::Excluded},
    sidecar::{
        content::Contents,
        limits::OPERATION_BYTES,
        manifest::{LeftBehind, Snapshot, Stash},
        operation::{Leaving, give_up},
    },
    snapshot::{
        changes::{changes, is_home_folder},
        lfs, position,
    },
};

pub(super) struct Scanner<'a> {
    pub contents: Contents<'a>,
    pub folder: &'a Bytes,
    pub wishes: &'a Wishes<'a>,
    pub scan: &'a mut Scan,
}

impl Scanner<'_> {
    pub fn leave(&mut self, path: &Bytes, reason: impl Into<String>) {
        self.scan.left_behind.push(LeftBehind { path: self.folder.join(path), reason: reason.into() });
    }

    /// Also returns its commits that no remote has.
    pub fn run(mut self, patterns: &[String]) -> Result<(Part, Vec<Oid>)> {
        let repo = self.contents.repo;
        let (changed, rest) = threads::both(
            || changes(repo),
            || {
                let snapshot = self.read_standing()?;
                let history = repo.range(&snapshot.commits(), &Excluded::PUBLISHED)?;
                let included = if patterns.is_empty() { Vec::new() } else { repo.untracked_matching(patterns)? };
                anyhow::Ok((snapshot, history, included))
            },
        );
        let ((status, index), (snapshot, history, included)) = (changed?, rest?);
        let mut part = Part { snapshot, index: None, files: Vec::new(), staged: BTreeMap::new(), unpublished: None };
        let mut entries = self.tracked(&status, &index, &mut part)?;
        self.untracked(&status, &index, &included.into_iter().collect(), &mut entries, &mut part)?;
        self.name_hidden_edits(&index)?;
        if is_home_folder(repo) {
            self.leave(&"*".into(), "untracked files of a home folder; --include sends those that it matches");
        }
        part.index = Some(index);
        part.snapshot.entries = entries.into_values().collect();
        part.snapshot.retired = self.retired(&part);
        part.snapshot.lfs = lfs::unpublished(self.contents, &history, part.staged.keys().copied())?;

        let snapshot = &part.snapshot;
        let others = snapshot.commits().len() > snapshot.position.commits().len() + 1 || !snapshot.stashes.is_empty();
        let own = match others || snapshot.operation.name().is_some() {
            true => repo.range(&snapshot.position.commits(), &Excluded::PUBLISHED)?,
            false => history.clone(),
        };
        self.scan.tally.commits += own.commits.len();
        part.unpublished = Some(history);
        Ok((part, own.commits))
    }

    /// All but the files.
    fn read_standing(&mut self) -> Result<Snapshot> {
        let repo = self.contents.repo;
        let mut snapshot = Snapshot::clean(repo.hash_kind(), position::position(repo)?);
        snapshot.line_ends = repo.line_ends();
        snapshot.upstream = position::upstream(repo, snapshot.position.branch.as_deref())?;
        let read = position::portable_operation(repo).and_then(|(operation, unknown)| {
            operation.check(&snapshot.position)?;
            let size: usize = operation.files.values().map(|text| text.len()).sum();
            ensure!(size as u64 <= OPERATION_BYTES, "its files are larger than 16 MiB");
            Ok((operation, unknown))
        });
        let (operation, unknown) = read.map_err(|why| {
            let name = position::raw_operation(repo).ok().and_then(|raw| raw.name()).unwrap_or("merge");

            let fix = format!("{} {}", git_in(self.folder), give_up(name, Leaving::FilesAndCommits));
            Blocker::new(
                "operation-unsafe",
                format!("the unfinished {name} cannot be continued on another machine"),
                fix,
            )
            .detail(format!("{why:#}\nFinish it here first, or give it up and keep its files and commits."))
        })?;
        unknown
            .iter()
            .for_each(|path| self.leave(&Bytes::from(".git").join(path), "not a known part of the operation"));
        self.scan.tally.operation = self.scan.tally.operation.take().or(operation.name().map(String::from));
        snapshot.operation = operation;

        self.read_stashes(&mut snapshot).map(|()| snapshot)
    }

    pub fn read_stashes(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let branch = snapshot.position.branch.as_deref().unwrap_or("(no branch)");
        let starts = [format!("WIP on {branch}: "), format!("On {branch}: ")];
        for (place, (id, message)) in self.contents.repo.stashes()?.into_iter().enumerate().rev() {
            match starts.iter().any(|start| message.starts_with(start)) {
                true if self.wishes.stashes => snapshot.stashes.push(Stash { id, message }),
                true => self.leave(&format!("stash@{{{place}}}").as_str().into(), "a stash; --stash sends it"),
                false => {}
            }
        }
        self.scan.tally.stashes += snapshot.stashes.len();
        Ok(())
    }
}
