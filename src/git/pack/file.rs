//! The file of a pack that is being written.

use std::{
    io::{self, BufReader, BufWriter, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::HEADER_LENGTH;
use crate::{
    base::{durable, write_behind::WriteBehind},
    git::{
        Oid,
        object::{HashKind, Hasher},
    },
};

const BUFFER: usize = 256 << 10;

/// Named as Git names its own, so that `git gc` clears one left by a crash.
pub fn temporary(folder: &Path) -> Result<NamedTempFile> {
    durable::temporary_named("tmp_pack_", folder, 0o444)
}

pub struct PackFile {
    out: BufWriter<WriteBehind>,
    temporary: NamedTempFile,
    length: u64,
}

impl PackFile {
    pub fn new(folder: &Path) -> Result<Self> {
        let temporary = temporary(folder)?;
        let out = BufWriter::with_capacity(BUFFER, WriteBehind::new(temporary.as_file().try_clone()?));
        let mut pack = Self { out, temporary, length: 0 };
        pack.append(&[0; HEADER_LENGTH as usize])?;
        Ok(pack)
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    pub fn cut_back_to(&mut self, length: u64) -> io::Result<()> {
        self.out.flush()?;
        self.length = self.temporary.seek(SeekFrom::Start(length))?;
        Ok(())
    }

    /// Writes the header, which has the number of objects, and the checksum that names the pack. It is not flushed yet.
    pub fn complete(self, objects: u32, hash: HashKind) -> Result<(NamedTempFile, Oid)> {
        let (behind, mut pack) = (self.out.into_inner().map_err(io::IntoInnerError::into_error)?, self.temporary);
        pack.as_file().set_len(self.length)?;
        pack.as_file().write_all_at(&gix::odb::pack::data::header::encode(Default::default(), objects), 0)?;
        pack.rewind()?;
        let mut hasher = Hasher::new(hash);
        io::copy(&mut BufReader::with_capacity(BUFFER, pack.as_file()), &mut hasher)?;
        let name = hasher.finish();
        pack.write_all(name.0.as_bytes())?;
        behind.finish()?;
        Ok((pack, name))
    }
}
