//! Writes the new version of each file: carried bytes, a blob through Git's filters, or a merge.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    draft::Draft,
    journal::Folder,
    line_ends,
    plan::{Action, Found, Row, Version},
    view::{Listed, Supply},
};
use crate::{
    base::{
        bytes::Bytes,
        durable, interrupt, progress, threads,
        write_behind::{LONGEST_WRITE, WriteBehind},
    },
    git::{
        Item, Mode,
        checkout::{AttributesFrom, is_attribute_file},
        tree::Trees,
    },
    sidecar::content::{Contents, Locator},
    snapshot::worktree::Worktree,
};

/// A file that needs nothing of Git but its bytes.
struct Plain {
    path: Bytes,
    to: PathBuf,
    mode: Mode,
    owner_only: bool,
    locator: Locator,
    is_large: bool,
    to_crlf: Option<bool>,
}

pub struct Writer<'a> {
    contents: Contents<'a>,
    draft: &'a Draft<'a>,
    folder: &'a Folder,
    /// Blobs to be checked out, which are done together.
    checkouts: Vec<(Bytes, Item, PathBuf)>,
    plain: Vec<Plain>,
}

impl<'a> Writer<'a> {
    pub fn new(contents: Contents<'a>, draft: &'a Draft<'a>, folder: &'a Folder) -> Self {
        Self { contents, draft, folder, checkouts: Vec::new(), plain: Vec::new() }
    }

    /// The file is there after [`Writer::write_all`].
    pub fn add(&mut self, path: &Bytes, listed: &Listed, to: PathBuf) -> Result<()> {
        let Some(Version { item, .. }) = listed.side.file else { return Ok(fs::write(to, "")?) };
        match listed.supply {
            Supply::Content { locator, size, to_crlf } => {
                self.plain.push(Plain {
                    path: path.clone(),
                    to,
                    mode: item.mode,
                    owner_only: listed.owner_only,
                    locator,
                    is_large: size > 8 << 20,
                    to_crlf,
                });
            }
            _ => self.checkouts.push((path.clone(), item, to)),
        }
        Ok(())
    }

    pub fn write_all(&mut self) -> Result<()> {
        self.check_out()?;
        let (mut plain, contents) = (std::mem::take(&mut self.plain), self.contents);
        // A large file goes to the disk while the small ones are still being written.
        plain.sort_by_key(|file| !file.is_large);
        // More would wait for each other on the folder, and each may hold a blob in memory.
        let threads = (plain.len().div_ceil(64) + plain.iter().filter(|file| file.is_large).count()).min(3);
        threads::try_each(&plain, threads, |file| {
            Self::create(contents, file).with_context(|| format!("cannot write {}", file.path))
        })
    }

    fn create(contents: Contents<'_>, &Plain { ref to, mode, owner_only, locator, to_crlf, .. }: &Plain) -> Result<()> {
        interrupt::check()?;
        let mut source = contents.open(locator)?;
        if mode == Mode::Symlink && Worktree::new(contents.repo).has_symlinks {
            let mut target = Vec::new();
            source.take(4096).read_to_end(&mut target)?;
            return Ok(std::os::unix::fs::symlink(Bytes::from(target).as_path(), to)?);
        }
        let permissions = if mode == Mode::Executable { 0o777 } else { 0o666 } & if owner_only { 0o700 } else { 0o777 };
        let file = File::options().write(true).create_new(true).mode(permissions).open(to)?;
        let mut file = BufWriter::with_capacity(LONGEST_WRITE, WriteBehind::new(file));
        match to_crlf {
            Some(to_crlf) => line_ends::convert(source, to_crlf, &mut file)?,
            None => progress::bytes(io::copy(&mut source, &mut file)? as usize),
        }
        Ok(file.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
    }

    /// The attribute files that the worktree will have, and whether those that it has now will do.
    fn attribute_files(&self) -> (BTreeMap<Bytes, Item>, AttributesFrom) {
        let mut files = self.draft.site.survey().index.attribute_files();
        let mut from =
            if self.draft.site.is_fresh { AttributesFrom::GivenFilesAlone } else { AttributesFrom::Worktree };
        for (row, decision) in
            self.draft.rows.iter().zip(&self.draft.decisions).filter(|(row, _)| is_attribute_file(&row.path))
        {
            if decision.file == Action::Take {
                from = AttributesFrom::GivenFilesAlone;
            }
            match row
                .incoming
                .file
                .map(|file| file.item)
                .filter(|item| self.contents.repo.has(item.id))
                .or(row.incoming.index.item())
            {
                Some(item) => files.insert(row.path.clone(), item),
                None => files.remove(&row.path),
            };
        }
        (files, from)
    }

    fn check_out(&mut self) -> Result<()> {
        let (repo, checkouts) = (self.contents.repo, std::mem::take(&mut self.checkouts));
        if checkouts.is_empty() {
            return Ok(());
        }
        repo.fetch_missing(checkouts.iter().map(|(_, item, _)| item.id))?;
        let (attribute_files, from) = self.attribute_files();
        let conversions = repo.conversions(checkouts.iter().map(|(path, ..)| path), &attribute_files, from)?;
        let (mut filtered, mut targets) = (BTreeMap::new(), Vec::new());
        for ((path, item, to), conversion) in checkouts.into_iter().zip(conversions) {
            if conversion.on_checkout && item.mode.is_regular() {
                filtered.insert(path.clone(), item);
                targets.push((path, to));
            } else {
                self.plain.push(Plain {
                    path,
                    to,
                    mode: item.mode,
                    owner_only: false,
                    locator: Locator::Blob(item.id),
                    is_large: false,
                    to_crlf: None,
                });
            }
        }
        if !filtered.is_empty() {
            let scratch = self.folder.0.join("filtered");
            repo.check_out_under(&scratch, &filtered, &attribute_files, from)?;
            targets.iter().try_for_each(|(path, to)| fs::rename(scratch.join(path.as_path()), to))?;
            durable::remove(&scratch)?;
        }
        Ok(())
    }

    /// Replaces the staged file `theirs` by its merge with the one here. `None` if they are not text; else whether the
    /// result has conflict markers.
    pub fn merge(&mut self, row: &Row, theirs: &Path, their_name: &str) -> Result<Option<bool>> {
        let repo = self.contents.repo;
        let mut origin = match &self.draft.goal.base {
            Some(base) => base.get(&row.path, &mut Trees::new(repo))?,
            None => Listed { side: row.origin(), ..Listed::default() },
        };
        let is_at_hand = !matches!(origin.supply, Supply::Content { locator, .. } if !self.contents.has(locator));
        origin.side.file = origin.side.file.filter(|version| version.item.mode.is_regular() && is_at_hand);
        let (base, ours) = (theirs.with_extension("base"), repo.root.join(row.path.as_path()));
        self.add(&row.path, &origin, base.clone())?;
        self.write_all()?;
        let merged = repo.merge_file([&ours, &base, theirs], their_name)?;
        durable::remove(&base)?;
        let Some((text, has_markers)) = merged else { return Ok(None) };
        fs::write(theirs, text)?;
        if matches!(row.found, Found::File { mode, .. } if origin.side.file.is_some_and(|base| base.item.mode != mode))
        {
            fs::set_permissions(theirs, ours.metadata()?.permissions())?;
        }
        Ok(Some(has_markers))
    }
}
