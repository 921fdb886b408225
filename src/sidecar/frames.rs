//! Bounded frames: a kind, a length and a body. They carry messages and streams, over a link or inside a seal.

use std::io::{self, ErrorKind, Read, Write};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use crate::git::deflate::is_compressible;

const BLOCK: usize = 256 << 10;
const LARGEST: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Message = 1,
    /// Says only that the other side is still at work.
    Heartbeat,
    Data,
    Deflated,
    End,
    /// The sender gave up on this stream.
    Broken,
    /// A message that goes on in the next frame.
    MessageStart,
}

pub type Frame = (Kind, Vec<u8>);

pub fn malformed(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

pub fn encode(kind: Kind, body: &[u8]) -> Vec<u8> {
    [&[kind as u8][..], &(body.len() as u32).to_be_bytes(), body].concat()
}

pub fn read(source: &mut impl Read) -> io::Result<Frame> {
    let mut header = [0; 5];
    source.read_exact(&mut header)?;
    let [kind, length @ ..] = header;
    let kinds =
        [Kind::Message, Kind::Heartbeat, Kind::Data, Kind::Deflated, Kind::End, Kind::Broken, Kind::MessageStart];
    let kind =
        kinds.into_iter().find(|known| *known as u8 == kind).ok_or_else(|| malformed("a frame of unknown kind"))?;
    let length = u32::from_be_bytes(length) as usize;
    if length > LARGEST {
        return Err(malformed("a frame claims more than the limit"));
    }
    let mut body = Vec::with_capacity(length);
    source.take(length as u64).read_to_end(&mut body)?;
    if body.len() == length { Ok((kind, body)) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// Cuts a stream into frames, deflating those that gain by it.
pub struct StreamWriter<S> {
    send: S,
    block: Vec<u8>,
    zlib: Compress,
}

impl<S: FnMut(Kind, &[u8]) -> io::Result<()>> StreamWriter<S> {
    pub fn new(send: S) -> Self {
        Self { send, block: Vec::with_capacity(BLOCK), zlib: Compress::new(Compression::fast(), false) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        (self.send)(Kind::End, &[])
    }
}

impl<S: FnMut(Kind, &[u8]) -> io::Result<()>> Write for StreamWriter<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK {
            self.flush()?;
        }
        let taken = bytes.len().min(BLOCK - self.block.len());
        self.block.extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        let mut deflated = Vec::with_capacity(self.block.len());
        let gained = (self.block.len() < BLOCK || is_compressible(&self.block, &mut self.zlib)) && {
            self.zlib.reset();
            self.zlib.compress_vec(&self.block, &mut deflated, FlushCompress::Finish)? == Status::StreamEnd
        };
        if gained { (self.send)(Kind::Deflated, &deflated) } else { (self.send)(Kind::Data, &self.block) }?;
        self.block.clear();
        Ok(())
    }
}

pub struct StreamReader<N> {
    next: N,
    block: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl<N: FnMut() -> io::Result<Frame>> StreamReader<N> {
    pub fn new(next: N) -> Self {
        Self { next, block: io::Cursor::default(), ended: false }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }
}

impl<N: FnMut() -> io::Result<Frame>> Read for StreamReader<N> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.ended && self.block.position() == self.block.get_ref().len() as u64 {
            let (kind, body) = (self.next)()?;
            self.ended = matches!(kind, Kind::End | Kind::Broken);
            self.block = io::Cursor::new(match kind {
                Kind::Data => body,
                Kind::Deflated => inflate(&body)?,
                Kind::End | Kind::Heartbeat => Vec::new(),
                Kind::Broken => return Err(io::Error::other(String::from_utf8_lossy(&body))),
                Kind::Message | Kind::MessageStart => return Err(malformed("a message in the middle of a stream")),
            });
        }
        self.block.read(buffer)
    }
}

fn inflate(deflated: &[u8]) -> io::Result<Vec<u8>> {
    let mut block = Vec::with_capacity(BLOCK + 1);
    match Decompress::new(false).decompress_vec(deflated, &mut block, FlushDecompress::Finish) {
        Ok(Status::StreamEnd) => Ok(block),
        _ => Err(malformed("a frame does not inflate within the limit")),
    }
}

pub fn write_number(out: &mut dyn Write, number: u64) -> io::Result<()> {
    out.write_all(&number.to_be_bytes())
}

pub fn read_number(source: &mut dyn Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    source.read_exact(&mut bytes).map(|()| u64::from_be_bytes(bytes))
}

pub fn write_record(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    write_number(out, bytes.len() as u64).and_then(|()| out.write_all(bytes))
}

/// Refuses a record that claims more than `limit`, before reading any of it.
pub fn read_record(source: &mut dyn Read, limit: u64, what: &str) -> io::Result<Vec<u8>> {
    let length = read_number(source)?;
    if length > limit {
        return Err(malformed(&format!("{what} claims {length} bytes, and the limit is {limit}")));
    }
    let mut bytes = Vec::new();
    source.take(length).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
