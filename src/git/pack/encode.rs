//! Turns an object into an entry of a pack, a block at a time.

use std::io;

use flate2::{Compress, Compression, Crc, FlushCompress, Status};
use gix::{objs::Kind, odb::pack::data::entry::Header};

/// Whether deflating `bytes` is worth the time, judged by a sample. Media and archives are not.
pub fn is_compressible(bytes: &[u8]) -> bool {
    const SAMPLE: usize = 4096;
    let Some(sample) = bytes.get(bytes.len() / 2..).and_then(|half| half.get(..SAMPLE)) else { return true };
    let mut deflated = Vec::with_capacity(SAMPLE * 15 / 16);
    let status = Compress::new(Compression::fast(), false).compress_vec(sample, &mut deflated, FlushCompress::Finish);
    matches!(status, Ok(Status::StreamEnd))
}

pub struct Encoder {
    deflating: Compress,
    storing: Compress,
    is_deflating: bool,
    /// Waits for the entry's first block.
    header: Vec<u8>,
    encoded: Vec<u8>,
    checksum: Crc,
}

impl Encoder {
    pub fn new() -> Self {
        Self {
            deflating: Compress::new(Compression::fast(), true),
            storing: Compress::new(Compression::none(), true),
            is_deflating: true,
            header: Vec::new(),
            encoded: Vec::new(),
            checksum: Crc::new(),
        }
    }

    pub fn begin(&mut self, kind: Kind, size: u64, first_block: &[u8]) -> io::Result<()> {
        self.is_deflating = is_compressible(first_block);
        if self.is_deflating { &mut self.deflating } else { &mut self.storing }.reset();
        self.checksum.reset();
        self.header.clear();
        let header = match kind {
            Kind::Tree => Header::Tree,
            Kind::Commit => Header::Commit,
            Kind::Blob | Kind::Tag => Header::Blob,
        };
        header.write_to(size, &mut self.header).map(drop)
    }

    /// The next bytes of the entry.
    pub fn encode(&mut self, block: &[u8], is_last: bool) -> io::Result<&[u8]> {
        self.encoded.clear();
        self.encoded.append(&mut self.header);
        // Room for the worst case and for what zlib has held back, so that one call takes the whole block.
        self.encoded.reserve(block.len() + block.len() / 4 + (256 << 10));
        let zlib = if self.is_deflating { &mut self.deflating } else { &mut self.storing };
        let (before, flush) = (zlib.total_in(), if is_last { FlushCompress::Finish } else { FlushCompress::None });
        let status = zlib.compress_vec(block, &mut self.encoded, flush)?;
        if zlib.total_in() - before != block.len() as u64 || (is_last && status != Status::StreamEnd) {
            return Err(io::Error::other("zlib stopped short"));
        }
        self.checksum.update(&self.encoded);
        Ok(&self.encoded)
    }

    /// Of the whole entry, for the pack's index.
    pub fn checksum(&self) -> u32 {
        self.checksum.sum()
    }
}
