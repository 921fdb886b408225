//! The bytes of an index file. gix writes one only from a whole copy in memory, and never in version 4.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use gix::index::{
    Entry, State, Version,
    entry::Flags,
    extension::{Tree as CachedTree, sparse},
    write::{Extensions, Options},
};

use crate::{
    base::tee::Tee,
    git::object::{HashKind, Hasher},
};

const HEADER_LENGTH: usize = 12;

fn header(version: Version, entries: u32) -> Vec<u8> {
    [*b"DIRC", (version as u32).to_be_bytes(), entries.to_be_bytes()].concat()
}

#[derive(Default)]
pub struct Extras<'a> {
    pub tree: Option<&'a CachedTree>,
    pub untracked_cache: Vec<u8>,
    pub is_sparse: bool,
}

/// Each entry comes with the state that has its path.
pub fn write<'s>(
    hash: HashKind,
    earlier: Version,
    entries: impl Iterator<Item = (Entry, &'s State)> + Clone,
    extras: Extras<'_>,
    out: &mut dyn Write,
) -> Result<()> {
    let (count, flags) = entries.clone().fold((0, Flags::empty()), |(n, all), (entry, _)| (n + 1, all | entry.flags));
    let version = match earlier {
        Version::V4 => Version::V4,
        _ if flags.contains(Flags::EXTENDED) => Version::V3,
        _ => Version::V2,
    };
    let mut sum = Hasher::new(hash);
    let mut body = BufWriter::with_capacity(64 << 10, Tee(&mut sum, &mut *out));
    body.write_all(&header(version, count))?;
    let (mut encoded, mut previous): (_, &[u8]) = (Vec::new(), b"");
    for (entry, state) in entries {
        encoded.clear();
        entry.write_to(&mut encoded, state)?;
        if version == Version::V4 {
            shorten_path(&mut encoded, entry.path(state), previous);
            previous = entry.path(state);
        } else {
            encoded.resize(encoded.len().next_multiple_of(8), 0);
        }
        body.write_all(&encoded)?;
    }
    extras.tree.map(|tree| tree.write_to(&mut body)).transpose()?;
    body.write_all(&extras.untracked_cache)?;
    extras.is_sparse.then(|| sparse::write_to(&mut body)).transpose()?;
    body.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(out.write_all(sum.finish().0.as_bytes())?)
}

/// Version 4 says how many bytes to cut off the previous path, and what to add.
fn shorten_path(encoded: &mut Vec<u8>, path: &[u8], previous: &[u8]) {
    let shared = path.iter().zip(previous).take_while(|(a, b)| a == b).count();
    let (start, mut cut) = (encoded.len() - path.len() - 1, previous.len() - shared);
    encoded.splice(start..start + shared, [cut as u8 & 0x7f]);
    while cut > 0x7f {
        cut = (cut >> 7) - 1;
        encoded.insert(start, cut as u8 | 0x80);
    }
}

/// That extension, if there is one. gix gives it only near the end of a whole file.
pub fn untracked_cache(state: &State) -> Result<Vec<u8>> {
    const SPARSE_MARK_LENGTH: usize = 8;
    if state.untracked().is_none() {
        return Ok(Vec::new());
    }
    let fixed = 42 + state.object_hash().len_in_bytes();
    let length = |entry: &Entry| {
        (fixed + 2 * usize::from(entry.flags.contains(Flags::EXTENDED)) + entry.path(state).len() + 1)
            .next_multiple_of(8)
    };
    let entries: usize = state.entries().iter().filter(|entry| !entry.flags.contains(Flags::REMOVE)).map(length).sum();
    let mut end = End { unwanted: HEADER_LENGTH + entries, bytes: Vec::new() };
    let extensions = Extensions::Given { tree_cache: false, untracked_cache: true, end_of_index_entry: false };
    state.write_to(&mut end, Options { extensions, skip_hash: true })?;
    end.bytes.truncate(end.bytes.len() - if state.is_sparse() { SPARSE_MARK_LENGTH } else { 0 });
    Ok(end.bytes)
}

/// A state with no entries, that has the time and the untracked cache of this one.
pub fn emptied(state: &State) -> Result<State> {
    let hash = state.object_hash();
    let file = [&header(Version::V2, 0), &untracked_cache(state)?, hash.null().as_bytes()].concat();
    Ok(State::from_bytes(&file, state.timestamp(), hash, Default::default())?.0)
}

/// Keeps what is written after the first bytes.
struct End {
    unwanted: usize,
    bytes: Vec<u8>,
}

impl Write for End {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let passed = self.unwanted.min(bytes.len());
        self.unwanted -= passed;
        self.bytes.extend(&bytes[passed..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
