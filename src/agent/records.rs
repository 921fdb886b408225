//! Reads files of JSON lines in bounded memory. A line that is torn or is no JSON is passed over.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use regex::bytes::Regex;
use serde_json::{Value, json};

use crate::base::{digest::Digesting, interrupt};

/// A longer line is never held whole. It reads as a record whose only field is [`OVERSIZED`], its digest.
pub const LINE_LIMIT: usize = 4 << 20;
pub const OVERSIZED: &str = "git-handoff:oversized";
const CHUNK: usize = 32 << 10;
/// How much of each end of a file [`skim`] reads in full.
const SKIM_HEAD: u64 = 1 << 20;
const SKIM_TAIL: u64 = 8 << 20;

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
    open_at(path, 0)
}

/// `offset` is 0 for a file that may be compressed.
pub fn open_at(path: &Path, offset: u64) -> Result<Box<dyn BufRead>> {
    let mut file = BufReader::with_capacity(CHUNK, File::open(path).with_context(|| unreadable(path))?);
    if offset > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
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
        let mut digesting = Digesting::default();
        while is_cut(line) {
            digesting.write_all(line)?;
            read_some(line)?;
        }
        digesting.write_all(line.trim_ascii_end())?;
        *line = json!({ OVERSIZED: digesting.finish() }).to_string().into_bytes();
    }
    line.truncate(line.trim_ascii_end().len());
    Ok(true)
}

/// The first thing that `pick` makes of a line.
pub fn first_line<T>(path: &Path, pick: impl FnMut(&[u8]) -> Option<T>) -> Result<Option<T>> {
    first_line_from(path, 0, pick)
}

fn first_line_from<T>(path: &Path, offset: u64, mut pick: impl FnMut(&[u8]) -> Option<T>) -> Result<Option<T>> {
    let (mut source, mut line) = (open_at(path, offset)?, Vec::new());
    while next_line(&mut source, &mut line).with_context(|| unreadable(path))? {
        interrupt::check()?;
        if let Some(picked) = pick(&line) {
            return Ok(Some(picked));
        }
    }
    Ok(None)
}

/// Where the line begins that goes on at `offset`, unless that is far back.
pub fn line_start(path: &Path, offset: u64) -> Result<Option<u64>> {
    let from = offset.saturating_sub(LINE_LIMIT as u64);
    let mut before = vec![0; (offset - from) as usize];
    File::open(path).and_then(|file| file.read_exact_at(&mut before, from)).with_context(|| unreadable(path))?;
    Ok(before.rfind_byte(b'\n').map(|end| from + end as u64 + 1))
}

pub fn parse(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
}

/// Parses only a line that holds `needle`, which most do not.
pub fn parse_with(line: &[u8], needle: &str) -> Option<Value> {
    line.contains_str(needle).then(|| parse(line))?
}

pub fn each(path: &Path, visit: &mut dyn FnMut(&Value)) -> Result<()> {
    each_from(path, 0, visit)
}

pub fn each_from(path: &Path, offset: u64, visit: &mut dyn FnMut(&Value)) -> Result<()> {
    let pick_none = |line: &[u8]| -> Option<()> {
        visit(&parse(line)?);
        None
    };
    first_line_from(path, offset, pick_none).map(drop)
}

/// Like [`each`], but in the middle of a long file it visits only the records whose lines hold one of `marks`.
pub fn skim(path: &Path, marks: &[&str], visit: &mut dyn FnMut(&Value)) -> Result<()> {
    let file = File::open(path).with_context(|| unreadable(path))?;
    let length = file.metadata()?.len();
    let middle = SKIM_HEAD..length.saturating_sub(SKIM_TAIL);
    if middle.is_empty() || is_compressed(path)? {
        return each(path, visit);
    }
    let marks = Regex::new(&marks.iter().map(|mark| regex::escape(mark)).collect::<Vec<_>>().join("|"))?;
    let (mut source, mut line) = (BufReader::with_capacity(8 * CHUNK, file).take(length), Vec::new());
    loop {
        interrupt::check()?;
        let position = length - source.limit();
        if middle.contains(&position) {
            let ahead = source.fill_buf().with_context(|| unreadable(path))?;
            let ahead = &ahead[..ahead.len().min((middle.end - position) as usize)];
            let unmarked = &ahead[..marks.find(ahead).map_or(ahead.len(), |mark| mark.start())];
            let passed = unmarked.rfind_byte(b'\n').map_or(0, |end| end + 1);
            source.consume(passed);
        }
        let is_in_middle = middle.contains(&(length - source.limit()));
        if !next_line(&mut source, &mut line).with_context(|| unreadable(path))? {
            return Ok(());
        }
        if !is_in_middle || marks.is_match(&line) {
            parse(&line).inspect(|record| visit(record));
        }
    }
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
    use crate::base::digest::Digest;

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
    fn a_skim_sees_both_ends_and_every_marked_record() {
        let (mut random, file) = (fastrand::Rng::with_seed(7), tempfile::NamedTempFile::new().unwrap());
        let (mut text, mut starts) = (String::new(), Vec::new());
        while text.len() < 14 << 20 {
            let mark = if random.u8(..4) == 0 { "a.mark" } else { "a mark" };
            let pad = "x".repeat(if random.u8(..30) == 0 { 9 * CHUNK } else { random.usize(..CHUNK) });
            starts.push((text.len() as u64, mark));
            text += &format!("{{\"n\":{},\"pad\":\"{pad}{mark}\"}}\n", text.len());
        }
        std::fs::write(file.path(), &text).unwrap();
        let mut seen = Vec::new();
        skim(file.path(), &["other", "a.mark"], &mut |record| seen.push(record["n"].as_u64().unwrap())).unwrap();
        starts.retain(|(at, mark)| *mark == "a.mark" || !(SKIM_HEAD..text.len() as u64 - SKIM_TAIL).contains(at));
        assert_eq!(seen, starts.iter().map(|(at, _)| *at).collect::<Vec<_>>());
    }

    #[test]
    fn an_oversized_line_reads_as_its_digest() {
        let text = format!("{}\nnext", "x".repeat(LINE_LIMIT + 5));
        let (mut source, mut line) = (text.as_bytes(), Vec::new());
        assert!(next_line(&mut source, &mut line).unwrap());
        let digest = Digest::of(&text.as_bytes()[..LINE_LIMIT + 5]);
        assert_eq!(parse(&line).unwrap()[OVERSIZED], digest.to_string());
        assert!(next_line(&mut source, &mut line).unwrap());
        assert_eq!(line, b"next");
    }
}
