//! Tells whether a file has been touched, without reading it.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

use serde::{Deserialize, Serialize};

/// Inode, length, the seconds and nanoseconds of the last change, and mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64, u32);

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        Self(found.ino(), found.len(), found.mtime(), found.mtime_nsec(), found.mode())
    }

    /// Whether it is a regular file's.
    pub fn is_of_file(self) -> bool {
        self.4 & 0o170_000 == 0o100_000
    }

    /// Whether it is the same file untouched, though perhaps moved to another file system since.
    pub fn describes(self, found: &Metadata) -> bool {
        let moved = Self(self.0, found.len(), found.mtime(), found.mtime_nsec(), found.mode());
        self == moved || (self.4 == found.mode() && !found.is_file())
    }
}
