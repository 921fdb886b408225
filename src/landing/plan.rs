//! What to do with each path, from its three versions. No I/O.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    base::bytes::Bytes,
    git::{Item, Mode, Oid, index::Staging},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub item: Item,
    /// The id is of the file's very bytes, not of a blob that is checked out through filters.
    pub raw: bool,
}

/// One path in one snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Side {
    pub index: Staging,
    pub file: Option<Version>,
}

impl From<Option<Item>> for Side {
    fn from(item: Option<Item>) -> Self {
        Self { index: item.into(), file: item.map(|item| Version { item, raw: false }) }
    }
}

/// What the worktree has at a path. A plain folder counts as nothing, since what is in it has rows of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Nothing,
    /// `raw` is the id of its bytes and `added` the blob that Git would make of it, as far as either was needed.
    File {
        mode: Mode,
        raw: Option<Oid>,
        added: Option<Oid>,
    },
    /// A socket, say, or another repository.
    Foreign,
}

impl Found {
    /// Whether replacing it loses nothing that `version` does not have.
    pub fn matches(self, version: Option<Version>) -> bool {
        match (self, version) {
            (Self::Nothing, None) => true,
            // An empty folder is all that there is of a submodule that was never checked out.
            (Self::Nothing, Some(version)) => version.item.mode == Mode::Submodule && !version.raw,
            (Self::File { mode, raw, added }, Some(Version { item, .. })) => {
                mode == item.mode && [raw, added].contains(&Some(item.id))
            }
            _ => false,
        }
    }

    /// Whether writing `version` would change nothing.
    fn is(self, version: Option<Version>) -> bool {
        let needs_bytes = version.filter(|version| version.raw).map(|version| version.item.id);
        self.matches(version) && !matches!(self, Self::File { raw, .. } if needs_bytes.is_some() && raw != needs_bytes)
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub path: Bytes,
    pub index: Staging,
    pub found: Found,
    pub head: Option<Item>,
    /// The last snapshot of this lane that this worktree had, if the incoming one descends from it.
    pub base: Option<Side>,
    /// Another lane's stale copy, which is being parked.
    pub stale: Option<Side>,
    pub incoming: Side,
    /// The incoming side says nothing about the index, or nothing about the file.
    pub leave_index: bool,
    pub leave_file: bool,
    /// Absent is not deleted: an untracked file goes only where this is set.
    pub listed_as_deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    #[default]
    Refuse,
    Merge,
    Theirs,
    Ours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Already right, or none of our business.
    Leave,
    Take,
    /// Edited here, and stays so.
    Keep,
    Merge,
    Conflict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub index: Action,
    pub file: Action,
}

impl Decision {
    pub fn has(self, action: Action) -> bool {
        self.index == action || self.file == action
    }
}

impl Row {
    /// What the other side started from.
    pub fn origin(&self) -> Side {
        self.base.clone().unwrap_or_else(|| self.head.into())
    }

    /// The versions that are safe somewhere else.
    pub fn known(&self) -> impl Iterator<Item = Side> {
        [Some(self.head.into()), self.base.clone(), self.stale.clone()].into_iter().flatten()
    }

    fn index_is_known(&self) -> bool {
        let was_only_added = |side: &Side| side.file.is_some_and(|file| self.index.item() == Some(file.item));
        self.known().any(|side| side.index == self.index || was_only_added(&side))
    }

    fn file_is_known(&self) -> bool {
        self.known().any(|side| self.found.matches(side.file))
    }

    /// Whether the path has staged or unstaged changes that no snapshot accounts for.
    pub fn is_dirty(&self) -> bool {
        let is_submodule = self.index.item().is_some_and(|item| item.mode == Mode::Submodule);
        !self.index_is_known() || !(self.index.is_absent() || is_submodule || self.file_is_known())
    }

    fn decide_index(&self, resolution: Resolution) -> Action {
        if self.leave_index || self.index == self.incoming.index {
            Action::Leave
        } else if self.index_is_known() {
            Action::Take
        } else if self.incoming.index == self.origin().index {
            Action::Keep
        } else {
            match resolution {
                Resolution::Refuse => Action::Conflict,
                Resolution::Ours => Action::Keep,
                Resolution::Merge | Resolution::Theirs => Action::Take,
            }
        }
    }

    fn decide_file(&self, resolution: Resolution) -> Action {
        let (incoming, origin) = (self.incoming.file, self.origin().file);
        let is_unlisted = incoming.is_none() && self.index.is_absent() && !self.listed_as_deleted;
        if self.leave_file || is_unlisted || self.found.is(incoming) {
            return Action::Leave;
        }
        if self.file_is_known() || self.found.matches(incoming) {
            return Action::Take;
        }
        if incoming.map(|version| version.item) == origin.map(|version| version.item) {
            return Action::Keep;
        }
        match (resolution, self.found, incoming) {
            (Resolution::Ours, ..) => Action::Keep,
            (Resolution::Theirs, ..) => Action::Take,
            // As in Git, where one side deleted what the other edited, the edited version stays in the worktree.
            (Resolution::Merge, Found::Nothing, _) => Action::Take,
            (Resolution::Merge, Found::File { .. }, None) => Action::Keep,
            (Resolution::Merge, Found::File { mode, .. }, Some(theirs))
                if mode.is_regular() && theirs.item.mode.is_regular() =>
            {
                Action::Merge
            }
            _ => Action::Conflict,
        }
    }
}

/// One decision for each row. Fails if the incoming side needs one name as both a file and a folder.
pub fn plan(rows: &[Row], resolution: Resolution) -> Result<Vec<Decision>> {
    let mut files: Vec<Action> = rows.iter().map(|row| row.decide_file(resolution)).collect();
    let mut index: Vec<Action> = rows.iter().map(|row| row.decide_index(resolution)).collect();
    clear_the_way(rows, &mut files, resolution, |row| {
        let wants_folder =
            row.incoming.index.item().is_some_and(|item| item.mode == Mode::Submodule) && row.incoming.file.is_none();
        Presence {
            here: row.found != Found::Nothing,
            incoming: row.incoming.file.is_some(),
            wants_folder: wants_folder && !row.leave_index,
        }
    })?;
    let occupies = |staging: &Staging| matches!(staging, Staging::Staged(_) | Staging::IntentToAdd(_));
    clear_the_way(rows, &mut index, resolution, |row| Presence {
        here: occupies(&row.index),
        incoming: occupies(&row.incoming.index),
        wants_folder: false,
    })?;
    Ok(index.into_iter().zip(files).map(|(index, file)| Decision { index, file }).collect())
}

struct Presence {
    here: bool,
    incoming: bool,
    wants_folder: bool,
}

/// Finds what would stay in the way of what is taken: a file where a folder must be, or the other way round.
fn clear_the_way(
    rows: &[Row],
    actions: &mut [Action],
    resolution: Resolution,
    presence: impl Fn(&Row) -> Presence,
) -> Result<()> {
    let remains =
        |at: usize| if actions[at] == Action::Take { presence(&rows[at]).incoming } else { presence(&rows[at]).here };
    let remaining: BTreeMap<&[u8], usize> =
        (0..rows.len()).filter(|at| remains(*at)).map(|at| (&rows[at].path[..], at)).collect();
    let mut clashes = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        let wants_folder = presence(row).wants_folder;
        if remains(at) || wants_folder {
            let folders = row.path.folders().chain(wants_folder.then_some(&row.path[..]));
            clashes.extend(folders.filter_map(|folder| remaining.get(folder)).map(|above| (*above, at, wants_folder)));
        }
    }
    let planned = actions.to_vec();
    for (above, below, wants_folder) in clashes {
        let (taken, obstacle) = match (planned[above] == Action::Take, planned[below] == Action::Take || wants_folder) {
            (false, false) => continue,
            (true, _) => (above, below),
            (false, true) => (below, above),
        };
        let is_also_incoming = presence(&rows[obstacle]).incoming && taken != obstacle;
        ensure!(!is_also_incoming, "{} lies under the file or symlink {}", rows[below].path, rows[above].path);
        match resolution {
            Resolution::Theirs => actions[obstacle] = Action::Take,
            Resolution::Ours => actions[taken] = Action::Keep,
            Resolution::Refuse | Resolution::Merge => actions[obstacle] = Action::Conflict,
        }
    }
    Ok(())
}
