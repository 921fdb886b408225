//! What the index holds for one path.

use gix::index::{Entry, entry::Flags};
use serde::{Deserialize, Serialize};

use crate::git::{Item, Mode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Staging {
    #[default]
    Absent,
    Staged(Item),
    IntentToAdd(Mode),
    /// Base, ours and theirs.
    Unmerged(Box<[Option<Item>; 3]>),
}

impl Staging {
    pub fn item(&self) -> Option<Item> {
        if let Self::Staged(item) = self { Some(*item) } else { None }
    }

    /// Each version, with its stage number.
    pub fn items(&self) -> Vec<(u32, Item)> {
        match self {
            Self::Staged(item) => vec![(0, *item)],
            Self::Unmerged(stages) => {
                (1..).zip(stages.iter()).filter_map(|(stage, item)| Some((stage, (*item)?))).collect()
            }
            Self::Absent | Self::IntentToAdd(_) => Vec::new(),
        }
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::Absent
    }
}

impl From<Option<Item>> for Staging {
    fn from(item: Option<Item>) -> Self {
        item.map_or(Self::Absent, Self::Staged)
    }
}

/// The flags by which a user tells Git not to look at a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hiding {
    pub assume_unchanged: bool,
    pub skip_worktree: bool,
}

impl Hiding {
    pub fn any(self) -> bool {
        self.assume_unchanged || self.skip_worktree
    }

    pub(super) fn of(entry: &Entry) -> Self {
        let has = |flag| entry.flags.contains(flag);
        Self { assume_unchanged: has(Flags::ASSUME_VALID), skip_worktree: has(Flags::SKIP_WORKTREE) }
    }
}
