//! The zlib stream of an object, a block at a time.

use std::io;

use flate2::{Compress, Compression, FlushCompress, Status};

/// Whether deflating `bytes` is worth the time, judged by a sample. Media and archives are not.
pub fn is_compressible(bytes: &[u8], zlib: &mut Compress) -> bool {
    const SAMPLE: usize = 4096;
    let Some(sample) = bytes.get(bytes.len() / 2..).and_then(|half| half.get(..SAMPLE)) else { return true };
    let mut deflated = Vec::with_capacity(SAMPLE * 15 / 16);
    zlib.reset();
    let status = zlib.compress_vec(sample, &mut deflated, FlushCompress::Finish);
    matches!(status, Ok(Status::StreamEnd))
}

pub struct Deflater {
    deflating: Compress,
    /// Takes long to make, and is seldom needed.
    storing: Option<Compress>,
    is_deflating: bool,
    deflated: Vec<u8>,
}

impl Default for Deflater {
    fn default() -> Self {
        let deflating = Compress::new(Compression::fast(), true);
        Self { deflating, storing: None, is_deflating: true, deflated: Vec::new() }
    }
}

impl Deflater {
    pub fn begin(&mut self, first_block: &[u8]) {
        self.is_deflating = is_compressible(first_block, &mut self.deflating);
        self.parts().0.reset();
    }

    fn parts(&mut self) -> (&mut Compress, &mut Vec<u8>) {
        let zlib = match self.is_deflating {
            true => &mut self.deflating,
            false => self.storing.get_or_insert_with(|| Compress::new(Compression::none(), true)),
        };
        (zlib, &mut self.deflated)
    }

    /// The next bytes of the stream.
    pub fn deflate(&mut self, block: &[u8], is_last: bool) -> io::Result<&[u8]> {
        let (zlib, deflated) = self.parts();
        deflated.clear();
        // Room for the worst case and for what zlib has held back, so that one call takes the whole block.
        deflated.reserve(block.len() + block.len() / 4 + (256 << 10));
        let (before, flush) = (zlib.total_in(), if is_last { FlushCompress::Finish } else { FlushCompress::None });
        let status = zlib.compress_vec(block, deflated, flush)?;
        if zlib.total_in() - before != block.len() as u64 || (is_last && status != Status::StreamEnd) {
            return Err(io::Error::other("zlib stopped short"));
        }
        Ok(deflated)
    }
}
