//! The zlib stream of an object, a block at a time.

use std::io;

use flate2::{Compress, Compression, FlushCompress, Status};

/// Whether deflating `bytes` is worth the time, judged by a sample. Media and archives are not.
pub fn is_compressible(bytes: &[u8]) -> bool {
    const SAMPLE: usize = 4096;
    let Some(sample) = bytes.get(bytes.len() / 2..).and_then(|half| half.get(..SAMPLE)) else { return true };
    let mut deflated = Vec::with_capacity(SAMPLE * 15 / 16);
    let status = Compress::new(Compression::fast(), false).compress_vec(sample, &mut deflated, FlushCompress::Finish);
    matches!(status, Ok(Status::StreamEnd))
}

#[derive(Default)]
pub struct Deflater {
    /// One that only stores, and one that deflates. Each takes long to make, and may never be needed.
    streams: [Option<Compress>; 2],
    is_deflating: bool,
    deflated: Vec<u8>,
}

impl Deflater {
    pub fn begin(&mut self, first_block: &[u8]) {
        self.is_deflating = is_compressible(first_block);
        self.streams[usize::from(self.is_deflating)].iter_mut().for_each(Compress::reset);
    }

    /// The next bytes of the stream.
    pub fn deflate(&mut self, block: &[u8], is_last: bool) -> io::Result<&[u8]> {
        let level = if self.is_deflating { Compression::fast() } else { Compression::none() };
        let zlib = self.streams[usize::from(self.is_deflating)].get_or_insert_with(|| Compress::new(level, true));
        self.deflated.clear();
        // Room for the worst case and for what zlib has held back, so that one call takes the whole block.
        self.deflated.reserve(block.len() + block.len() / 4 + (256 << 10));
        let (before, flush) = (zlib.total_in(), if is_last { FlushCompress::Finish } else { FlushCompress::None });
        let status = zlib.compress_vec(block, &mut self.deflated, flush)?;
        if zlib.total_in() - before != block.len() as u64 || (is_last && status != Status::StreamEnd) {
            return Err(io::Error::other("zlib stopped short"));
        }
        Ok(&self.deflated)
    }
}
