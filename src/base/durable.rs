//! Writes that survive a power cut: content is flushed before it gets its name, and the name before we go on.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::{
    fs::{CWD, RenameFlags},
    io::Errno,
};
use tempfile::NamedTempFile;

use super::{fail_point, threads};

/// The start of every temporary name, by which one left by a crash is recognised.
pub const TEMPORARY: &str = ".handoff-tmp-";
/// Flushes wait on the disk, not the processor, and a journalling file system commits concurrent ones together.
const FLUSH_THREADS: usize = 16;

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An empty file in `folder`, with `mode` less the umask, that goes away unless it is published.
pub fn temporary(folder: &Path, mode: u32) -> Result<NamedTempFile> {
    temporary_named(TEMPORARY, folder, mode)
}

/// The same, with a name that begins with `prefix`.
pub fn temporary_named(prefix: &str, folder: &Path, mode: u32) -> Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// Replaces `path` whole or not at all, making its folders if need be.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    Replacement::with(path, bytes, mode)?.publish()
}

/// Flushes `file` and renames it over `path`, durably.
pub fn publish(file: NamedTempFile, path: &Path) -> Result<()> {
    Replacement::of(file, path)?.publish()
}

/// A file that is flushed, and lacks only its name.
pub struct Replacement {
    file: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    pub fn with(path: &Path, bytes: &[u8], mode: u32) -> Result<Self> {
        create_folders(folder_of(path))?;
        let mut file = temporary(folder_of(path), mode)?;
        file.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
        Self::of(file, path)
    }

    fn of(file: NamedTempFile, path: &Path) -> Result<Self> {
        flush_open(file.as_file()).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, path: path.into() })
    }

    pub fn publish(self) -> Result<()> {
        let Self { file, path } = self;
        fail_point::reach("before a durable write")?;
        file.persist(&path).map_err(|error| error.error).with_context(|| format!("cannot write {}", path.display()))?;
        flush(folder_of(&path))?;
        fail_point::reach("after a durable write")
    }
}

/// Like `create_dir_all`, and flushes the name of each folder that it makes.
pub fn create_folders(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_folders(folder_of(path))?;
    match fs::create_dir(path) {
        Err(error) if !path.is_dir() => Err(error).with_context(|| format!("cannot create {}", path.display())),
        _ => flush(folder_of(path)),
    }
}

/// Flushes a file or a folder.
pub fn flush(path: &Path) -> Result<()> {
    flush_by(path, flush_open)
}

fn flush_by(path: &Path, how: impl Fn(&File) -> io::Result<()>) -> Result<()> {
    File::open(path).and_then(|file| how(&file)).with_context(|| format!("cannot flush {}", path.display()))
}

pub fn flush_open(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| fall_back_to_fsync(file, error))
}

/// Flushes the bytes of a file, and not its times.
pub fn flush_content(file: &File) -> io::Result<()> {
    file.sync_data().or_else(|error| fall_back_to_fsync(file, error))
}

/// On macOS a flush is `F_FULLFSYNC`, which network shares and some external disks lack.
fn fall_back_to_fsync(file: &File, error: io::Error) -> io::Result<()> {
    match Errno::from_io_error(&error) {
        Some(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) if cfg!(target_os = "macos") => Ok(rustix::fs::fsync(file)?),
        _ => Err(error),
    }
}

pub fn flush_all(paths: &[PathBuf]) -> Result<()> {
    // For this many, flushing each whole file system once is quicker, whatever else is waiting to be written there.
    #[cfg(target_os = "linux")]
    if paths.len() > 4096 {
        return flush_each_device(paths, |file| Ok(rustix::fs::syncfs(file)?));
    }
    // Starting a thread takes about as long as a flush on a fast disk.
    let at_once = FLUSH_THREADS.min(paths.len()).min(2 + paths.len() / 8);
    // There each flush empties the drive's whole cache. One does so for all that `fsync` has handed to the drive.
    if cfg!(target_os = "macos") {
        threads::try_each(paths, at_once, |path| flush_by(path, |file| Ok(rustix::fs::fsync(file)?)))?;
        return flush_each_device(paths, flush_open);
    }
    threads::try_each(paths, at_once, |path| flush(path))
}

fn flush_each_device(paths: &[PathBuf], how: impl Fn(&File) -> io::Result<()>) -> Result<()> {
    let mut devices = BTreeSet::new();
    for path in paths {
        if devices.insert(path.metadata()?.dev()) {
            flush_by(path, &how)?;
        }
    }
    Ok(())
}

/// Renames, and fails with `AlreadyExists` in place of replacing anything.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOTSUP) => match to.symlink_metadata() {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(from, to),
        },
        other => Ok(other?),
    }
}

/// Moves a file or a symlink to a free name, on another file system too. The caller flushes both folders.
pub fn move_new(from: &Path, to: &Path) -> io::Result<()> {
    match rename_new(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            if from.is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
            } else {
                let copy = tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(folder_of(to))?;
                fs::copy(from, copy.path())?;
                copy.as_file().set_modified(from.metadata()?.modified()?)?;
                flush_open(copy.as_file())?;
                copy.persist_noclobber(to)?;
            }
            flush_open(&File::open(folder_of(to))?)?;
            fs::remove_file(from)
        }
        other => other,
    }
}

/// `None` where the path, or a folder above it, does not exist.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    if_present(fs::read(path)).with_context(|| format!("cannot read {}", path.display()))
}

/// The entries of a folder, in order; none if it is missing.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = if_present(fs::read_dir(folder)).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removal = path.symlink_metadata().and_then(|found| match found.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    if_present(removal).map(drop).with_context(|| format!("cannot remove {}", path.display()))
}
