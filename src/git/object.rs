//! Object ids, modes and Git's hashes.

use std::{
    fmt,
    io::{self, Write},
};

use anyhow::{Context, Result};
use gix::objs::Kind;
use serde::{Deserialize, Serialize};
use sha2::Digest as _;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Oid(pub(super) gix::ObjectId);

impl Oid {
    pub fn parse(hex: &[u8]) -> Result<Self> {
        gix::ObjectId::from_hex(hex).map(Self).ok().with_context(|| format!("{} is no object id", hex.escape_ascii()))
    }

    pub fn short(self) -> String {
        self.0.to_hex_with_len(8).to_string()
    }
}

impl TryFrom<String> for Oid {
    type Error = anyhow::Error;
    fn try_from(hex: String) -> Result<Self> {
        Self::parse(hex.as_bytes())
    }
}

impl From<Oid> for String {
    fn from(id: Oid) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.short())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "100644")]
    File,
    #[serde(rename = "100755")]
    Executable,
    #[serde(rename = "120000")]
    Symlink,
    #[serde(rename = "160000")]
    Submodule,
}

impl Mode {
    /// `None` for a folder.
    pub(super) fn from_bits(bits: u32) -> Option<Self> {
        match bits & 0o170_000 {
            0o100_000 if bits & 0o100 != 0 => Some(Self::Executable),
            0o100_000 => Some(Self::File),
            0o120_000 => Some(Self::Symlink),
            0o160_000 => Some(Self::Submodule),
            _ => None,
        }
    }

    pub(super) fn bits(self) -> u32 {
        match self {
            Self::File => 0o100_644,
            Self::Executable => 0o100_755,
            Self::Symlink => 0o120_000,
            Self::Submodule => 0o160_000,
        }
    }

    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

/// One version of one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Item {
    pub mode: Mode,
    pub id: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HashKind {
    Sha1,
    Sha256,
}

impl HashKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
        }
    }

    pub(super) fn gix(self) -> gix::hash::Kind {
        match self {
            Self::Sha1 => gix::hash::Kind::Sha1,
            Self::Sha256 => gix::hash::Kind::Sha256,
        }
    }

    pub fn made(self, id: Oid) -> bool {
        id.0.kind() == self.gix()
    }

    /// The id of the blob that the `size` bytes written to the hasher would be.
    pub fn blob_hasher(self, size: u64) -> Hasher {
        Hasher::of_object(self, Kind::Blob, size)
    }

    pub fn blob_id(self, bytes: &[u8]) -> Oid {
        let mut hasher = self.blob_hasher(bytes.len() as u64);
        hasher.update(bytes);
        hasher.finish()
    }
}

/// Git's hash, by the processor's SHA instructions. gix's collision-detecting SHA-1 is several times slower, and
/// whatever arrives is checked by SHA-256 as well.
pub enum Hasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub(super) fn new(kind: HashKind) -> Self {
        match kind {
            HashKind::Sha1 => Self::Sha1(sha1::Sha1::new()),
            HashKind::Sha256 => Self::Sha256(sha2::Sha256::new()),
        }
    }

    pub(super) fn of_object(hash: HashKind, kind: Kind, size: u64) -> Self {
        let mut hasher = Self::new(hash);
        hasher.update(&gix::objs::encode::loose_header(kind, size));
        hasher
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub fn finish(self) -> Oid {
        Oid(match self {
            Self::Sha1(hasher) => gix::ObjectId::from_bytes_or_panic(&hasher.finalize()),
            Self::Sha256(hasher) => gix::ObjectId::from_bytes_or_panic(&hasher.finalize()),
        })
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
