//! Converts a carried file's line ends, where the two machines' Git would check its path out differently.

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::Result;
use bstr::ByteSlice;

use crate::{
    git::{Oid, checkout::Text},
    sidecar::content::{Contents, Locator},
};

/// Passes `source` to `sink` in blocks that never end between a CR and its LF.
fn each_block(source: impl Read, mut sink: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut source = BufReader::with_capacity(64 << 10, source);
    loop {
        let mut block = source.fill_buf()?.to_vec();
        source.consume(block.len());
        if block.ends_with(b"\r") && source.fill_buf()?.starts_with(b"\n") {
            source.consume(1);
            block.push(b'\n');
        }
        if block.is_empty() {
            return Ok(());
        }
        sink(&block)?;
    }
}

pub fn convert(source: impl Read, to_crlf: bool, sink: &mut dyn Write) -> io::Result<()> {
    each_block(source, |block| {
        let plain = block.replace("\r\n", "\n");
        sink.write_all(&if to_crlf { plain.replace("\n", "\r\n") } else { plain })
    })
}

#[derive(Default)]
struct Census {
    size: u64,
    crlf: u64,
    lone_lf: u64,
    is_binary: bool,
}

fn census(source: impl Read) -> io::Result<Census> {
    let mut census = Census::default();
    each_block(source, |block| {
        let count = |what: &str| block.find_iter(what).count() as u64;
        let crlf = count("\r\n");
        census.size += block.len() as u64;
        census.crlf += crlf;
        census.lone_lf += count("\n") - crlf;
        census.is_binary |= count("\0") > 0 || count("\r") > crlf;
        Ok(())
    })?;
    Ok(census)
}

/// The id of the converted content, or `None` where Git would leave it alone. `staged` is the path's blob in the index.
pub fn converted_id(
    contents: Contents<'_>,
    locator: Locator,
    text: Text,
    staged: Option<Oid>,
    to_crlf: bool,
) -> Result<Option<Oid>> {
    let found = census(contents.open(locator)?)?;
    // Unless told that a file is text, Git converts neither a binary one nor one that was committed with CRLF.
    if text != Text::Always {
        let committed =
            staged.map(|id| anyhow::Ok(census(contents.repo.open_blob(id)?)?)).transpose()?.unwrap_or_default();
        if found.is_binary || committed.crlf > 0 || (to_crlf && found.crlf > 0) {
            return Ok(None);
        }
    }
    let size = if to_crlf { found.size + found.lone_lf } else { found.size - found.crlf };
    if size == found.size {
        return Ok(None);
    }
    let mut hasher = contents.repo.hash_kind().blob_hasher(size);
    convert(contents.open(locator)?, to_crlf, &mut hasher)?;
    Ok(Some(hasher.finish()))
}
