//! A `*.bundle` file: one payload in one seal.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, ErrorKind, Read, Write},
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        bytes::Bytes,
        digest::Digest,
        durable, fail_point,
        text::shell_word,
        write_behind::{LONGEST_WRITE, WriteBehind},
    },
    sidecar::{
        frames::{self, StreamReader, StreamWriter},
        invalid,
        key::{self, Key},
        payload::Payload,
    },
};

const BUFFER: usize = 256 << 10;

pub fn seal(payload: Payload<'_>, key: &Key, out: impl Write) -> Result<()> {
    let mut sealed = key.seal(BufWriter::with_capacity(LONGEST_WRITE, out))?;
    let mut stream = StreamWriter::new(|kind, body: &[u8]| sealed.write_all(&frames::encode(kind, body)));
    payload.write_head(&mut stream)?;
    payload.write_body(&mut stream)?;
    stream.finish()?;
    Ok(sealed.finish()?.flush()?)
}

/// The payload inside an opened seal.
pub fn unframed(mut plain: impl Read) -> impl Read {
    StreamReader::new(move || {
        let frame = frames::read(&mut plain)?;
        // Reading on to the seal's own end proves that nothing was cut off or added.
        match frame.0 == frames::Kind::End && plain.read(&mut [0])? != 0 {
            true => Err(frames::malformed("it goes on past its end")),
            false => Ok(frame),
        }
    })
}

pub fn exists(path: &Path) -> Blocker {
    let name = Bytes::from(path);
    let mut aside = path.to_owned();
    while aside.symlink_metadata().is_ok() || aside == path {
        aside.set_extension("old.bundle");
    }
    let fix = format!("mv {} {}", shell_word(&name), shell_word(Bytes::from(aside.as_path())));
    Blocker::new("file-exists", format!("{name} exists, and is never overwritten"), fix)
}

/// Written beside `path`, and not yet under its name.
pub fn prepare(path: &Path, payload: Payload<'_>, key: &Key) -> Result<NamedTempFile> {
    let file = temporary_beside(path)?;
    let mut out = WriteBehind::new(file.as_file().try_clone()?);
    let written = seal(payload, key, &mut out)
        .and_then(|()| Ok(out.finish().and_then(|()| durable::flush_open(file.as_file()))?));
    written.map(|()| file).with_context(|| format!("cannot write {}", path.display()))
}

/// No sweep comes by there, so what a killed writer of the same file left is removed now. A live one holds its lock.
fn temporary_beside(path: &Path) -> Result<NamedTempFile> {
    let (folder, name) = (durable::folder_of(path), Bytes::from(path));
    let prefix = format!("{}{:.8}-", durable::TEMPORARY, Digest::of(name.file_name()));
    for left in durable::list(folder).unwrap_or_default() {
        let is_ours = Bytes::from(left.as_path()).file_name().starts_with(prefix.as_bytes()) && left.is_file();
        if is_ours && File::open(&left).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = durable::remove(&left);
        }
    }
    // Where nothing can be locked, nothing is removed either.
    durable::temporary_named(&prefix, folder, 0o666).inspect(|file| _ = file.as_file().try_lock())
}

/// Names the file. If this fails with a blocker, nothing was offered.
pub fn publish(file: NamedTempFile, path: &Path) -> Result<()> {
    fail_point::reach("before the file is named")?;
    match durable::rename_new(file.path(), path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists(path).into()),
        other => other.with_context(|| format!("cannot write {}", path.display()))?,
    }
    fail_point::reach("after the file is named")?;
    durable::flush(durable::folder_of(path))
}

/// The payload, and the key that opened it.
pub fn open(path: &Path) -> Result<(impl Read + use<>, Key)> {
    let source =
        || File::open(path).map(|file| BufReader::with_capacity(BUFFER, file)).map_err(|why| unreadable(path, &why));
    // A missing file is said first, even where there is no key to try.
    source()?;
    let keys = Key::all()?;
    for key in &keys {
        if let Some(plain) = key.open(source()?).map_err(invalid)? {
            return Ok((unframed(plain), key.clone()));
        }
    }
    Err(key::lacking(!keys.is_empty()).into())
}

fn unreadable(path: &Path, why: &io::Error) -> Blocker {
    let name = Bytes::from(path);
    let (fix, advice) = match why.kind() {
        ErrorKind::PermissionDenied => (format!("chmod u+r {}", shell_word(&name)), ""),
        _ => (AGAIN.into(), "\nCopy the file there, or mount its drive, first."),
    };
    Blocker::new("unreachable", format!("cannot read {name}"), fix).detail(format!("{why}{advice}"))
}
