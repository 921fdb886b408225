//! A snapshot as this machine would have it: the version of any path, and where its bytes are to be had.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;

use super::{
    line_ends,
    plan::{Side, Version},
};
use crate::{
    base::bytes::Bytes,
    git::{Item, Oid, Repo, checkout::LineEnds, tree::Trees},
    sidecar::{
        content::{Contents, Locator},
        manifest::{CarriedFile, Entry, FileState, Snapshot},
    },
};

#[derive(Default)]
pub struct View {
    pub tree: Option<Oid>,
    /// The paths that are not simply as the tree has them.
    pub listed: BTreeMap<Bytes, Listed>,
    /// Untracked files that it no longer has.
    pub deleted: BTreeSet<Bytes>,
    /// It says nothing about any other path.
    pub is_partial: bool,
}

#[derive(Clone, Default)]
pub struct Listed {
    pub side: Side,
    pub supply: Supply,
    pub leave_index: bool,
    pub leave_file: bool,
    pub private: bool,
    pub owner_only: bool,
}

#[derive(Clone, Default)]
pub enum Supply {
    /// The version's blob, through Git's filters.
    #[default]
    Checkout,
    Content {
        locator: Locator,
        size: u64,
        to_crlf: Option<bool>,
    },
    /// A file that an earlier landing put aside.
    Saved(PathBuf),
}

impl View {
    pub fn of_commit(repo: &Repo, commit: Option<Oid>) -> Result<Self> {
        Ok(Self { tree: Trees::new(repo).of_commit(commit)?, ..Self::default() })
    }

    /// `before` is what this worktree had, by which a file that only went there and back keeps its own line ends.
    pub fn of(contents: Contents<'_>, snapshot: &Snapshot, before: Option<&Snapshot>) -> Result<Self> {
        let mut view = Self::of_commit(contents.repo, snapshot.position.commit())?;
        let ours = contents.repo.line_ends();
        let list = |entry: &Entry| {
            let listed = match &entry.file {
                FileState::Carried(file) => {
                    let own = before.filter(|before| before.line_ends == ours && ours != snapshot.line_ends);
                    let own =
                        own.and_then(|before| before.entry(&entry.path)?.carried()).filter(|own| own.mode == file.mode);
                    let as_they_got_it =
                        own.map(|own| converted(contents, entry, own, ours, snapshot.line_ends)).transpose()?;
                    match own.filter(|_| as_they_got_it.flatten() == file.content.blob) {
                        Some(own) => carried(contents, entry, own, ours)?,
                        None => carried(contents, entry, file, snapshot.line_ends)?,
                    }
                }
                state => {
                    let file = Side::from(entry.index.item()).file.filter(|_| *state == FileState::Indexed);
                    let side = Side { index: entry.index.clone(), file };
                    Listed { side, leave_file: *state == FileState::Stays, ..Listed::default() }
                }
            };
            Ok((entry.path.clone(), listed))
        };
        // A map that is collected takes half the memory of one that is filled in order.
        view.listed = snapshot.entries.iter().map(list).collect::<Result<_>>()?;
        let deleted = snapshot.entries.iter().filter(|entry| entry.file == FileState::Deleted).map(|entry| &entry.path);
        view.deleted = deleted.chain(snapshot.retired.iter().map(|retired| &retired.path)).cloned().collect();
        Ok(view)
    }

    pub fn get(&self, path: &Bytes, trees: &mut Trees<'_>) -> Result<Listed> {
        Ok(match self.listed.get(path) {
            Some(listed) => listed.clone(),
            None if self.is_partial => Listed { leave_index: true, leave_file: true, ..Listed::default() },
            None => Listed { side: trees.get(self.tree, path)?.into(), ..Listed::default() },
        })
    }

    /// Its untracked files that are neither ignored nor secret: what parking clears.
    pub fn untracked(&self) -> impl Iterator<Item = &Bytes> {
        let is_untracked = |listed: &Listed| listed.side.file.is_some() && !listed.private;
        self.listed.iter().filter(move |(_, listed)| is_untracked(listed)).map(|(path, _)| path)
    }
}

/// The id that the file has once it has gone from a machine like `from` to one like `to`.
fn converted(
    contents: Contents<'_>,
    entry: &Entry,
    file: &CarriedFile,
    from: LineEnds,
    to: LineEnds,
) -> Result<Option<Oid>> {
    let to_crlf = to.writes_crlf(file.text);
    if to_crlf == from.writes_crlf(file.text) || !file.mode.is_regular() || file.private {
        return Ok(file.content.blob);
    }
    let staged = entry.index.item().filter(|item| item.mode.is_regular()).map(|item| item.id);
    Ok(line_ends::converted_id(contents, file.locator(), file.text, staged, to_crlf)?.or(file.content.blob))
}

fn carried(contents: Contents<'_>, entry: &Entry, file: &CarriedFile, from: LineEnds) -> Result<Listed> {
    let ours = contents.repo.line_ends();
    let id = converted(contents, entry, file, from, ours)?;
    let version = id.map(|id| Version { item: Item { mode: file.mode, id }, raw: true });
    Ok(Listed {
        side: Side { index: entry.index.clone(), file: version },
        supply: Supply::Content {
            locator: file.locator(),
            size: file.content.size,
            to_crlf: (id != file.content.blob).then(|| ours.writes_crlf(file.text)),
        },
        private: file.private,
        owner_only: file.owner_only,
        ..Listed::default()
    })
}
