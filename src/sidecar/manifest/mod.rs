//! All that a lane has beyond its commits, path by path.

mod check;

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    capsule::Position,
    content::{Content, Locator},
    operation::Operation,
};
use crate::{
    base::bytes::Bytes,
    git::{
        Item, Mode, Oid,
        checkout::{LineEnds, Text},
        index::Staging,
        object::HashKind,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The lane itself, then its submodules, each after the one that holds it.
    pub snapshots: Vec<Snapshot>,
    pub attachments: Vec<Attachment>,
    pub left_behind: Vec<LeftBehind>,
}

/// One repository's part of a lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// `None` for the lane itself.
    pub submodule: Option<Submodule>,
    pub hash: HashKind,
    pub line_ends: LineEnds,
    pub position: Position,
    pub upstream: Option<Upstream>,
    pub operation: Operation,
    /// In order of path. A path that is not here is as the commit has it.
    pub entries: Vec<Entry>,
    /// The staged blobs that the commit lacks.
    pub staged: Vec<Content>,
    pub retired: Vec<Retired>,
    pub lfs: Vec<Content>,
    /// Oldest first.
    pub stashes: Vec<Stash>,
    /// In a submodule, other unpublished commits that its parent points to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub linked: Vec<Oid>,
    /// The clean filters that the source has for the files that it carries.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub filters: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submodule {
    /// From the top of the lane.
    pub path: Bytes,
    /// The name under `.git/modules/`.
    pub name: Bytes,
    /// It has nothing that its remote lacks, and stands where its parent's index says.
    pub pristine: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// The submodule's remote whose address `.gitmodules` gives, and which a new clone of it would call `origin`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub remote: String,
    /// A commit that the snapshot builds on, and that this remote has.
    pub base: Option<Oid>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upstream {
    pub remote: String,
    /// The remote's normalised URL, by which it is found under another name. It is never dialled.
    pub identity: Option<String>,
    pub merge: String,
    pub tip: Option<Oid>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub path: Bytes,
    #[serde(default, skip_serializing_if = "Staging::is_absent")]
    pub index: Staging,
    pub file: FileState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileState {
    Deleted,
    /// As the index has it: outside a sparse checkout, say, or a submodule.
    Indexed,
    /// The source has a file here that does not travel, so the destination keeps its own.
    Stays,
    Carried(CarriedFile),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CarriedFile {
    pub mode: Mode,
    #[serde(flatten)]
    pub content: Content,
    /// Ignored or secret-looking: kept out of the object store, and never deleted by a landing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owner_only: bool,
    #[serde(default, skip_serializing_if = "Text::is_unspecified")]
    pub text: Text,
}

/// A path that once travelled as an untracked file and no longer does, being deleted or committed since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retired {
    pub path: Bytes,
    /// The number of the first handoff without it.
    pub since: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stash {
    pub id: Oid,
    pub message: String,
}

/// A file from outside the repository: part of a conversation, a skill, or one given by `--with`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    /// Which of those it belongs to. The receiver chooses the folder for each.
    pub group: String,
    pub name: Bytes,
    pub executable: bool,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftBehind {
    pub path: Bytes,
    pub reason: String,
}

/// A piece of content that a handoff carries.
pub struct Piece<'m> {
    pub locator: Locator,
    pub content: &'m Content,
    /// What it is a version of, for finding an earlier version to send a delta against.
    pub name: Option<(&'m str, &'m Bytes)>,
}

impl CarriedFile {
    /// Only on a checked manifest, where every file has its blob id.
    pub fn item(&self) -> Option<Item> {
        Some(Item { mode: self.mode, id: self.content.blob? })
    }

    pub fn locator(&self) -> Locator {
        self.content.blob.filter(|_| !self.private).map_or(Locator::Private(self.content.sha256), Locator::Blob)
    }
}

impl Entry {
    pub fn carried(&self) -> Option<&CarriedFile> {
        if let FileState::Carried(file) = &self.file { Some(file) } else { None }
    }
}

impl Snapshot {
    /// A clean checkout of `position`.
    pub fn clean(hash: HashKind, position: Position) -> Self {
        Self {
            submodule: None,
            hash,
            line_ends: Default::default(),
            position,
            upstream: None,
            operation: Operation::default(),
            entries: Vec::new(),
            staged: Vec::new(),
            retired: Vec::new(),
            lfs: Vec::new(),
            stashes: Vec::new(),
            linked: Vec::new(),
            filters: BTreeSet::new(),
        }
    }

    /// Its folder, from the top of the lane.
    pub fn path(&self) -> Bytes {
        self.submodule.as_ref().map(|submodule| submodule.path.clone()).unwrap_or_default()
    }

    pub fn entry(&self, path: &[u8]) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.path[..].cmp(path)).ok().map(|at| &self.entries[at])
    }

    /// Every commit that must arrive with it.
    pub fn commits(&self) -> Vec<Oid> {
        let others =
            self.operation.commits.iter().chain(&self.linked).copied().chain(self.stashes.iter().map(|stash| stash.id));
        let all = self.position.commits().into_iter().chain(others).chain(self.upstream.iter().filter_map(|up| up.tip));
        let mut seen = BTreeSet::new();
        all.filter(|id| seen.insert(*id)).collect()
    }
}

impl Manifest {
    pub fn top(&self) -> &Snapshot {
        &self.snapshots[0]
    }

    pub fn snapshot_at(&self, path: &Bytes) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.path() == *path)
    }

    /// What travels for the snapshot at `part`, each piece once, in the order of the payload.
    pub fn pieces(&self, part: usize) -> Vec<Piece<'_>> {
        let snapshot = &self.snapshots[part];
        let lfs =
            snapshot.lfs.iter().map(|content| Piece { locator: Locator::Lfs(content.sha256), content, name: None });
        let files = snapshot.entries.iter().filter_map(|entry| {
            let file = entry.carried()?;
            Some(Piece { locator: file.locator(), content: &file.content, name: Some(("", &entry.path)) })
        });
        let staged_at: HashMap<Oid, &Bytes> =
            snapshot.entries.iter().filter_map(|entry| Some((entry.index.item()?.id, &entry.path))).collect();
        let staged = snapshot.staged.iter().filter_map(|content| {
            let id = content.blob?;
            Some(Piece { locator: Locator::Blob(id), content, name: staged_at.get(&id).map(|path| ("", *path)) })
        });
        let attachments =
            self.attachments.iter().filter(|_| part == 0).map(|Attachment { group, name, content, .. }| Piece {
                locator: Locator::Private(content.sha256),
                content,
                name: Some((group, name)),
            });
        // The whole description is compared, so that each claim about the same blob is verified.
        let mut seen = HashSet::new();
        lfs.chain(files)
            .chain(staged)
            .chain(attachments)
            .filter(|piece| seen.insert((piece.locator, piece.content)))
            .collect()
    }
}
