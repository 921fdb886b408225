//! Large attachments, of which each version is mostly the last one and some more, as a transcript is.
//!
//! The versions share one file, which is only ever appended to. Each has a hard link to it, named
//! `growing/<sha256>-<size>` in its handoff's private folder, and is the first `size` bytes of it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use sha2::{Digest as _, Sha256, digest::common::hazmat::SerializableState};
use tempfile::{NamedTempFile, TempPath};

use crate::base::{digest::Digest, durable};

/// Below this, a copy costs next to nothing.
pub const WORTHWHILE: u64 = 1 << 20;
pub const FOLDER: &str = "growing";
/// The extension of a file beside a version, which has the state of its hash before that was finished.
const HASH_STATE: &str = "hash";

pub struct Version {
    pub path: PathBuf,
    pub digest: Digest,
    pub size: u64,
}

/// Whether the bytes that are stored already are hashed again.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// The new content may have been read from the stored file, so their being equal shows nothing.
    Hash,
    /// It was read from elsewhere.
    Compare,
}

impl Version {
    /// Those in the private folders of `handoffs`.
    pub fn all(handoffs: &[PathBuf]) -> Result<Vec<Self>> {
        let mut versions = Vec::new();
        for folder in handoffs {
            versions.extend(durable::list(&folder.join(FOLDER))?.into_iter().filter_map(Self::at));
        }
        Ok(versions)
    }

    fn at(path: PathBuf) -> Option<Self> {
        let (digest, size) = path.file_name()?.to_str()?.split_once('-')?;
        let (digest, size) = (Digest(hex::FromHex::from_hex(digest).ok()?), size.parse().ok()?);
        Some(Self { path, digest, size })
    }

    pub fn new(folder: &Path, digest: Digest, size: u64) -> Self {
        Self { path: folder.join(format!("{digest}-{size}")), digest, size }
    }

    pub fn open(&self) -> io::Result<io::Take<File>> {
        Ok(File::open(&self.path)?.take(self.size))
    }

    /// A file that has this version and no more. One that has been overtaken is copied out.
    pub fn exact_file(self) -> Result<PathBuf> {
        if self.path.metadata()?.len() == self.size {
            return Ok(self.path);
        }
        let handoff = durable::folder_of(durable::folder_of(&self.path));
        let (mut copy, path) = (durable::temporary(handoff, 0o600)?, handoff.join(self.digest.to_string()));
        let copied = io::copy(&mut self.open()?, copy.as_file_mut())?;
        ensure!(copied == self.size, "{} has been cut short", self.path.display());
        durable::publish(copy, &path).map(|()| path)
    }

    pub fn is_start_of(&self, later: &Self) -> bool {
        let identity = |version: &Self| version.path.metadata().ok().map(|found| (found.dev(), found.ino()));
        self.size < later.size && identity(self).is_some() && identity(self) == identity(later)
    }

    /// It needs no flush, since finishing it shows whether it is right.
    fn hash_state(&self) -> Option<Sha256> {
        let saved = fs::read(self.path.with_extension(HASH_STATE)).ok()?;
        let state = Sha256::deserialize(saved.as_slice().try_into().ok()?).ok()?;
        (Digest(state.clone().finalize().into()) == self.digest).then_some(state)
    }

    fn begins_with(&self, start: &[u8]) -> bool {
        let mut own = vec![0; start.len()];
        self.open().and_then(|mut file| file.read_exact(&mut own)).is_ok() && own == start
    }

    /// A new name in `folder` for its file, which nobody else appends to while that is open.
    fn take_up(&self, folder: &Path) -> io::Result<NamedTempFile> {
        let file = File::options().read(true).write(true).open(&self.path)?;
        file.try_lock()?;
        let link =
            tempfile::Builder::new().prefix(durable::TEMPORARY).make_in(folder, |to| fs::hard_link(&self.path, to))?;
        Ok(NamedTempFile::from_parts(file, link.into_temp_path()))
    }
}

/// Stores a new version. It writes only what an earlier one's file lacks, for as long as the two agree.
pub struct Grower {
    folder: PathBuf,
    file: NamedTempFile,
    /// The length that the file had. Those bytes may be other versions', and are never changed.
    stored: u64,
    position: u64,
    hasher: Sha256,
    /// How many bytes the hasher has had, which may be more than have been compared yet.
    hashed: u64,
    block: Vec<u8>,
}

impl Grower {
    /// For content of `size` bytes that begins with `start`. `folder` exists.
    pub fn new(folder: &Path, earlier: Vec<Version>, start: &[u8], size: u64, check: Check) -> Result<Self> {
        let alike = earlier.into_iter().filter(|version| version.size <= size && version.begins_with(start));
        let base = alike.max_by_key(|version| version.size);
        let (base, file) = base.and_then(|base| base.take_up(folder).ok().map(|file| (base, file))).unzip();
        let file = file.map_or_else(|| durable::temporary(folder, 0o600), Ok)?;
        let stored = file.as_file().metadata()?.len();
        let resumable = base.filter(|base| check == Check::Compare && base.size <= stored);
        let (hasher, hashed) = resumable.and_then(|base| Some((base.hash_state()?, base.size))).unwrap_or_default();
        Ok(Self { folder: folder.into(), file, stored, position: 0, hasher, hashed, block: Vec::new() })
    }

    /// The version, and the file that is to be flushed and then given that version's path.
    pub fn finish(self) -> Result<(Version, TempPath)> {
        let state = self.hasher.serialize();
        let version = Version::new(&self.folder, Digest(self.hasher.finalize().into()), self.position);
        fs::write(version.path.with_extension(HASH_STATE), state)?;
        Ok((version, self.file.into_temp_path()))
    }

    /// Goes on in a file of its own, with the bytes that have agreed so far.
    fn part_ways(&mut self) -> io::Result<()> {
        let own = durable::temporary(&self.folder, 0o600).map_err(io::Error::other)?;
        let (shared, agreed) = (std::mem::replace(&mut self.file, own), self.position);
        (self.stored, self.position, self.hasher, self.hashed) = (0, 0, Sha256::new(), 0);
        // Every other access to the shared file names its offset, so this one starts at the beginning.
        io::copy(&mut io::BufReader::with_capacity(256 << 10, shared.take(agreed)), self).map(drop)
    }
}

impl Write for Grower {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let position = self.position;
        let count_before = |end: u64| end.saturating_sub(position).min(bytes.len() as u64) as usize;
        let (known, new) = bytes.split_at(count_before(self.stored));
        self.block.resize(known.len(), 0);
        self.file.as_file().read_exact_at(&mut self.block, position)?;
        if self.block != known {
            return self.part_ways().and_then(|()| self.write(bytes));
        }
        self.file.as_file().write_all_at(new, position + known.len() as u64)?;
        self.hasher.update(&bytes[count_before(self.hashed)..]);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(handoff: &Path, earlier: &[PathBuf], bytes: &[u8], check: Check) -> (Version, TempPath) {
        let folder = handoff.join(FOLDER);
        fs::create_dir_all(&folder).unwrap();
        let earlier = Version::all(earlier).unwrap();
        let mut grower = Grower::new(&folder, earlier, &bytes[..8], bytes.len() as u64, check).unwrap();
        bytes.chunks(37).for_each(|block| grower.write_all(block).unwrap());
        grower.finish().unwrap()
    }

    #[test]
    fn every_version_stays_whole_whatever_follows_it() {
        let (mut random, root) = (fastrand::Rng::with_seed(9), tempfile::tempdir().unwrap());
        let (mut handoffs, mut kept, mut shared) = (Vec::new(), Vec::<(Version, Vec<u8>)>::new(), 0);
        for number in 0..150 {
            let recent = kept.iter().rev().nth(random.usize(..2));
            let mut bytes = recent.map_or_else(|| vec![7; 100], |(_, bytes)| bytes.clone());
            let at = random.usize(8..bytes.len());
            match random.u8(..8) {
                0 => bytes[at] ^= 1,
                1 => bytes.truncate(at + 1),
                2 => {}
                _ => bytes.extend(std::iter::repeat_with(|| random.u8(..)).take(at % 90)),
            }
            let handoff = root.path().join(number.to_string());
            let check = if random.bool() { Check::Hash } else { Check::Compare };
            let (version, file) = store(&handoff, &handoffs, &bytes, check);
            assert_eq!((version.digest, version.size), (Digest::of(&bytes), bytes.len() as u64));
            handoffs.push(handoff);
            match random.u8(..8) {
                // A crash before it was named leaves a tail that is no version's.
                0 => continue,
                1 => fs::write(version.path.with_extension(HASH_STATE), Sha256::new().serialize()).unwrap(),
                _ => {}
            }
            file.persist(&version.path).unwrap();
            shared += usize::from(kept.iter().any(|(earlier, _)| earlier.is_start_of(&version)));
            kept.push((version, bytes));
        }
        assert!(shared > 30, "only {shared} versions share a file");
        for (version, bytes) in kept {
            assert_eq!(fs::read(version.exact_file().unwrap()).unwrap(), bytes);
        }
    }
}
