//! Reads files of JSON lines in bounded memory. A line that is torn or is no JSON is passed over.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::base::{digest::Digesting, interrupt};

/// A longer line is never held whole. It reads as a record whose only field is [`OVERSIZED`], its digest.
pub const LINE_LIMIT: usize = 4 << 20;
pub const OVERSIZED: &str = "git-handoff:oversized";
const CHUNK: usize = 32 << 10;

pub fn is_compressed(path: &Path) -> Result<bool> {
    let mut magic = [0; 4];
    let length = File::open(path).and_then(|file| file.read_at(&mut magic, 0)).with_context(|| unreadable(path))?;
    Ok(magic[..length] == [0x28, 0xb5, 0x2f, 0xfd])
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// The file's bytes, decompressed if they are Zstandard.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    let file = BufReader::with_capacity(CHUNK, File::open(path).with_context(|| unreadable(path))?);
    if !is_compressed(path)? {
        return Ok(Box::new(file));
    }
    let decoder = ruzstd::decoding::StreamingDecoder::new(file).with_context(|| unreadable(path))?;
    Ok(Box::new(BufReader::with_capacity(CHUNK, decoder)))
}

/// Reads the next line into `line`, without its end. Returns false when there is none.
pub fn next_line(source: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    let mut read_some = |line: &mut Vec<u8>| {
        line.clear();
        (&mut *source).take(LINE_LIMIT as u64).read_until(b'\n', line)
    };
    let is_cut = |line: &[u8]| line.len() == LINE_LIMIT && !line.ends_with(b"\n");
    if read_some(line)? == 0 {
        return Ok(false);
    }
    if is_cut(line) {
        let mut digesting = Digesting::new(io::sink());
        while is_cut(line) {
            digesting.write_all(line)?;
            read_some(line)?;
        }
        digesting.write_all(line.trim_ascii_end())?;
        *line = json!({ OVERSIZED: digesting.finish().1 }).to_string().into_bytes();
    }
    line.truncate(line.trim_ascii_end().len());
    Ok(true)
}

/// The first thing that `pick` makes of a line.
pub fn first_line<T>(path: &Path, mut pick: impl FnMut(&[u8]) -> Option<T>) -> Result<Option<T>> {
    let (mut source, mut line) = (open(path)?, Vec::new());
    while next_line(&mut source, &mut line).with_context(|| unreadable(path))? {
        interrupt::check()?;
        if let Some(picked) = pick(&line) {
            return Ok(Some(picked));
        }
    }
    Ok(None)
}

pub fn parse(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
}

/// Parses only a line that holds `needle`, which most do not.
pub fn parse_with(line: &[u8], needle: &str) -> Option<Value> {
    line.contains_str(needle).then(|| parse(line))?
}

pub fn each(path: &Path, visit: &mut dyn FnMut(&Value)) -> Result<()> {
    first_line(path, |line| {
        parse(line).and_then(|record| -> Option<()> {
            visit(&record);
            None
        })
    })
    .map(drop)
}

/// The first record; null if that is unreadable.
pub fn header(path: &Path) -> Result<Value> {
    Ok(first_line(path, |line| (!line.is_empty()).then(|| parse(line)))?.flatten().unwrap_or_default())
}

/// The last thing that `pick` makes of a record that holds `needle`, found from the end.
pub fn last<T>(path: &Path, needle: &str, pick: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
    let pick = |line: &[u8]| pick(&parse_with(line, needle)?);
    if is_compressed(path)? {
        let mut latest = None;
        first_line(path, |line| -> Option<()> {
            latest = pick(line).or(latest.take());
            None
        })?;
        return Ok(latest);
    }
    let file = File::open(path).with_context(|| unreadable(path))?;
    let (mut start, mut partial) = (file.metadata()?.len(), Vec::new());
    while start > 0 {
        let length = start.min(CHUNK.max(partial.len()) as u64);
        start -= length;
        let mut chunk = vec![0; length as usize];
        file.read_exact_at(&mut chunk, start).with_context(|| unreadable(path))?;
        chunk.append(&mut partial);
        let whole_from = if start == 0 { 0 } else { chunk.find_byte(b'\n').unwrap_or(chunk.len()) };
        if let Some(picked) = chunk[whole_from..].rsplit_str("\n").find_map(pick) {
            return Ok(Some(picked));
        }
        chunk.truncate(if whole_from > LINE_LIMIT { 0 } else { whole_from });
        partial = chunk;
    }
    Ok(None)
}

/// Lenient reading of records, whose formats change: what is missing or of another type is empty.
pub trait Fields {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    /// A message's text, whether it is a string or a list of blocks.
    fn prose(&self) -> String;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn prose(&self) -> String {
        let blocks = self.items().iter().map(|block| &block["text"]);
        let texts: Vec<&str> = blocks.chain([self]).filter_map(Value::as_str).collect();
        texts.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_directions_agree_whatever_the_line_lengths() {
        let (mut random, folder) = (fastrand::Rng::with_seed(6), tempfile::tempdir().unwrap());
        let path = folder.path().join("lines");
        for _ in 0..20 {
            let count = random.u64(1..8);
            let line = |n| format!("{}\r\n\n", json!({ "n": n, "pad": "x".repeat(random.usize(..3 * CHUNK)) }));
            std::fs::write(&path, (0..count).map(line).collect::<String>() + r#"{"n": 99, "torn"#).unwrap();
            let mut seen = Vec::new();
            each(&path, &mut |record| seen.push(record["n"].as_u64().unwrap())).unwrap();
            assert_eq!(seen, (0..count).collect::<Vec<_>>());
            let below = random.u64(1..=count);
            let found = last(&path, "\"n\"", |record| record["n"].as_u64().filter(|n| *n < below)).unwrap();
            assert_eq!(found, Some(below - 1));
        }
    }

    #[test]
    fn an_oversized_line_reads_as_its_digest() {
        let text = format!("{}\nnext", "x".repeat(LINE_LIMIT + 5));
        let (mut source, mut line) = (text.as_bytes(), Vec::new());
        assert!(next_line(&mut source, &mut line).unwrap());
        let digest = crate::base::digest::Digest::of(&text.as_bytes()[..LINE_LIMIT + 5]);
        assert_eq!(parse(&line).unwrap()[OVERSIZED], digest.to_string());
        assert!(next_line(&mut source, &mut line).unwrap());
        assert_eq!(line, b"next");
    }
}
