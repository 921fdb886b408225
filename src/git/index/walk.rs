//! Compares the index with the worktree's folders, without reading a file or starting Git.

use std::{collections::BTreeSet, fs::File, path::Path};

use bstr::ByteSlice;
use gix::index::{
    Entry,
    entry::{self, Flags},
};
use rustix::{
    fd::{AsFd, BorrowedFd, OwnedFd},
    fs::{AtFlags, Dir, Mode, OFlags},
    io::Errno,
};

use super::Index;
use crate::{
    base::{bytes::Bytes, threads},
    git::status::Untracked,
};

/// Fewer entries than this are not worth a thread.
const SHARE: usize = 4000;

#[derive(Default)]
pub struct Walked {
    /// The tracked paths whose stat data do not vouch for them.
    pub touched: BTreeSet<Bytes>,
    /// The files and folders, ignored or not, that lie in a tracked folder and are not tracked.
    pub strangers: Vec<Bytes>,
    /// A tracked folder could not be read, so there may be more strangers.
    pub is_partial: bool,
}

/// A folder that has tracked files in it or below it.
struct Folder<'i> {
    /// With a slash at its end, unless it is the top.
    prefix: &'i [u8],
    /// What lies directly in it: a file with its entry, or a folder.
    names: Vec<(&'i [u8], Option<&'i Entry>)>,
}

impl Index {
    /// Runs at a low priority, since whatever runs beside it is a chain of steps that cannot share the processors.
    pub fn walk(&self, root: &Path, untracked: Untracked) -> Walked {
        let Ok(root) = File::open(root) else {
            return Walked {
                touched: self.paths().map(Bytes::from).collect(),
                strangers: Vec::new(),
                is_partial: true,
            };
        };
        let shares = self.state.entries().len().div_ceil(SHARE);
        let mut all = Walked::default();
        for found in
            threads::map_in_background(&self.folders(), shares, |folder| self.look(root.as_fd(), folder, untracked))
        {
            all.touched.extend(found.touched);
            all.strangers.extend(found.strangers);
            all.is_partial |= found.is_partial;
        }
        all
    }

    fn folders(&self) -> Vec<Folder<'_>> {
        let (mut folders, mut open) = (vec![Folder { prefix: b"", names: Vec::new() }], vec![0]);
        for entry in self.state.entries().iter().filter(|entry| !entry.flags.contains(Flags::SKIP_WORKTREE)) {
            let path = entry.path(&self.state).as_bytes();
            while open.pop_if(|at| !path.starts_with(folders[*at].prefix)).is_some() {}
            loop {
                let holder = &mut folders[open[open.len() - 1]];
                let (start, rest) = (holder.prefix.len(), &path[holder.prefix.len()..]);
                let Some(slash) = rest.find_byte(b'/') else { break holder.names.push((rest, Some(entry))) };
                holder.names.push((&rest[..slash], None));
                open.push(folders.len());
                folders.push(Folder { prefix: &path[..=start + slash], names: Vec::new() });
            }
        }
        folders
    }

    fn look(&self, root: BorrowedFd<'_>, folder: &Folder<'_>, untracked: Untracked) -> Walked {
        let mut found = Walked::default();
        let path = folder.prefix.strip_suffix(b"/").unwrap_or(b".");
        // Looking up one name in an open folder is much cheaper than walking a whole path.
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = match rustix::fs::openat(root, path, flags, Mode::empty()) {
            Ok(opened) => opened,
            Err(why) => {
                // All that lies below is touched, though a symlink here may lead to the very same files.
                let below = self.state.prefixed_entries(folder.prefix.into()).unwrap_or_default();
                let below = below.iter().filter(|entry| !is_overlooked(entry));
                found.touched.extend(below.map(|entry| entry.path(&self.state).into()));
                found.strangers.extend((why != Errno::NOENT).then(|| path.into()));
                found.is_partial = !matches!(why, Errno::NOENT | Errno::NOTDIR | Errno::LOOP);
                return found;
            }
        };
        for (name, entry) in &folder.names {
            let Some(entry) = entry.filter(|entry| !is_overlooked(entry)) else { continue };
            let seen = rustix::fs::statat(&opened, *name, AtFlags::SYMLINK_NOFOLLOW);
            if !seen.is_ok_and(|seen| self.matches(entry, &stat(&seen)) && has_mode(entry, &seen)) {
                found.touched.insert(entry.path(&self.state).into());
            }
        }
        if untracked == Untracked::List {
            found.is_partial = folder.list_strangers(opened, &mut found.strangers).is_err();
        }
        found
    }
}

impl Folder<'_> {
    fn list_strangers(&self, opened: OwnedFd, strangers: &mut Vec<Bytes>) -> rustix::io::Result<()> {
        let mut tracked: Vec<&[u8]> = self.names.iter().map(|(name, _)| *name).collect();
        // The index sorts a folder as if its name ended in a slash.
        tracked.sort_unstable();
        for listed in Dir::new(opened)? {
            let listed = listed?;
            let name = listed.file_name().to_bytes();
            let is_own_repository = name == b".git" && self.prefix.is_empty();
            if !matches!(name, b"." | b"..") && !is_own_repository && tracked.binary_search(&name).is_err() {
                strangers.push([self.prefix, name].concat().into());
            }
        }
        Ok(())
    }
}

fn is_overlooked(entry: &Entry) -> bool {
    entry.flags.intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE) || entry.mode == entry::Mode::COMMIT
}

/// `git update-index --chmod` changes an entry's mode and keeps its stat data.
#[allow(clippy::useless_conversion)]
fn has_mode(entry: &Entry, found: &rustix::fs::Stat) -> bool {
    crate::git::Mode::from_bits(found.st_mode.into()) == crate::git::Mode::from_bits(entry.mode.bits())
}

/// The index keeps the low 32 bits of each field, whose own widths vary with the system.
#[allow(clippy::unnecessary_cast)]
fn stat(found: &rustix::fs::Stat) -> entry::Stat {
    entry::Stat {
        mtime: entry::stat::Time { secs: found.st_mtime as u32, nsecs: found.st_mtime_nsec as u32 },
        ctime: entry::stat::Time { secs: found.st_ctime as u32, nsecs: found.st_ctime_nsec as u32 },
        dev: found.st_dev as u32,
        ino: found.st_ino as u32,
        uid: found.st_uid,
        gid: found.st_gid,
        size: found.st_size as u32,
    }
}
