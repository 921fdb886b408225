//! A large file as its differences from an earlier version. Both are streamed: they are cut where their content says,
//! so that an insertion changes only the chunks around it.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
};

use fastcdc::v2020::StreamCDC;

use super::{
    content::copy_exactly,
    frames::{malformed, read_number, write_number},
};
use crate::base::{interrupt, progress, threads};

/// Below this, a delta saves too little to be worth reading the base.
pub const WORTHWHILE: u64 = 128 << 10;
/// In place of an offset in the base: the bytes follow.
const LITERAL: u64 = u64::MAX;

fn chunks(source: impl Read, size: u64) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    // Larger files get larger chunks, so that the table of the base stays small.
    let average = (size >> 15).next_power_of_two().clamp(8 << 10, 1 << 20) as usize;
    StreamCDC::new(source, average / 2, average, average * 4).map(|chunk| interrupt::check().and(Ok(chunk?.data)))
}

/// It need not withstand an attacker: what is rebuilt is checked by SHA-256.
fn key(chunk: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(chunk)
}

/// Whether two large files have anything in common near their start. A file that was made anew, as an archive or a
/// model is, gains nothing from being compared to its end.
pub fn are_related(base: impl Read, target: impl Read, size: u64) -> io::Result<bool> {
    const PROBE: u64 = 2 << 20;
    let mut known = HashSet::new();
    for (ours, theirs) in chunks(base.take(PROBE), size).zip(chunks(target.take(PROBE), size)) {
        let (ours, theirs) = (key(&ours?), key(&theirs?));
        known.extend([(ours, true), (theirs, false)]);
        if known.contains(&(theirs, true)) || known.contains(&(ours, false)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Writes `target`, of `size` bytes, as a run of (offset, length) copies from `base` and literals.
pub fn write(base: impl Read + Send, target: impl Read, size: u64, out: &mut dyn Write) -> io::Result<()> {
    std::thread::scope(|scope| {
        let indexing = scope.spawn(|| {
            let (mut offsets, mut offset) = (HashMap::new(), 0);
            for chunk in chunks(base, size) {
                let chunk = chunk?;
                offsets.entry(key(&chunk)).or_insert(offset);
                offset += chunk.len() as u64;
            }
            io::Result::Ok(offsets)
        });
        let mut hashed = chunks(target, size).map(|chunk| chunk.map(|chunk| (key(&chunk), chunk)));
        // The target's first part is hashed while the base is.
        let (mut ahead, mut buffered) = (Vec::new(), 0);
        while let Some(chunk) = (buffered < 24 << 20 && !indexing.is_finished()).then(|| hashed.next()).flatten() {
            buffered += chunk.as_ref().map_or(0, |(_, bytes)| bytes.len());
            ahead.push(chunk);
        }
        let offsets = threads::joined(indexing)?;
        for chunk in ahead.into_iter().chain(hashed) {
            let (digest, bytes) = chunk?;
            let offset = offsets.get(&digest).copied();
            write_number(out, offset.unwrap_or(LITERAL))?;
            write_number(out, bytes.len() as u64)?;
            out.write_all(if offset.is_some() { &[] } else { &bytes })?;
            progress::bytes(bytes.len());
        }
        Ok(())
    })
}

/// Writes a target of `size` bytes that is the first `kept` of its base, and then at least one from `rest`.
pub fn write_growth(kept: u64, rest: &mut dyn Read, size: u64, out: &mut dyn Write) -> io::Result<()> {
    [0, kept, LITERAL, size - kept].into_iter().try_for_each(|number| write_number(out, number))?;
    copy_exactly(size - kept, rest, out)
}

/// Reads the target. The caller knows its size, and reads no further.
pub struct Patched<'a> {
    base: File,
    delta: &'a mut dyn Read,
    offset: u64,
    left: u64,
}

impl<'a> Patched<'a> {
    pub fn new(base: File, delta: &'a mut dyn Read) -> Self {
        Self { base, delta, offset: 0, left: 0 }
    }
}

impl Read for Patched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            (self.offset, self.left) = (read_number(self.delta)?, read_number(self.delta)?);
        }
        let length = self.left.min(buffer.len() as u64) as usize;
        let count = match self.offset {
            LITERAL => self.delta.read(&mut buffer[..length])?,
            offset => self.base.read_at(&mut buffer[..length], offset).inspect(|count| self.offset += *count as u64)?,
        };
        self.left -= count as u64;
        if count == 0 { Err(malformed("a delta reaches past its base")) } else { Ok(count) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_edit_to_a_large_file_costs_little_and_comes_back_whole() {
        let mut random = fastrand::Rng::with_seed(2);
        let base: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(2 << 20).collect();
        let target = [&base[..700_000], b"inserted", &base[700_100..], b"appended"].concat();
        let mut delta = Vec::new();
        write(&base[..], &target[..], target.len() as u64, &mut delta).unwrap();
        assert!(delta.len() < 100_000, "{} bytes", delta.len());

        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&base).unwrap();
        let mut rebuilt = vec![0; target.len()];
        Patched::new(file, &mut &delta[..]).read_exact(&mut rebuilt).unwrap();
        assert!(rebuilt == target);
    }
}
