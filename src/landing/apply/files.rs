//! Renames files into the worktree. Whatever stands in a file's place is moved aside first, so nothing is destroyed.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};

use super::Surprise;
use crate::{
    base::{bytes::Bytes, durable, fail_point},
    git::{Mode, Repo, index::Staging},
    landing::journal::{FileStep, Folder, Part},
    snapshot::worktree::Worktree,
};

/// Returns the folders that have changed, and have to be flushed.
pub fn apply(repo: &Repo, part: &Part, folder: &Folder) -> Result<Vec<PathBuf>> {
    let mut mover = Mover { root: &repo.root, folder, real: HashSet::new(), touched: BTreeSet::new() };
    durable::create_folders(&repo.root)?;
    let steps = || part.steps.iter().filter_map(|step| Some((&step.path, step.file.as_ref()?)));
    let mut worktree = Worktree::new(repo);
    let mut emptied = BTreeSet::new();
    for (path, step) in steps().filter(|(_, step)| step.after.is_none() && step.found.is_some()) {
        let is_done = folder.replaced_file(step.slot, path).symlink_metadata().is_ok();
        if !is_done && worktree.stat(path)?.is_some() {
            mover.put_aside(path, step.slot, path)?;
        }
        emptied.extend(path.folders().map(Bytes::from));
    }
    let is_submodule = |staging: &Staging| staging.items().iter().any(|(_, item)| item.mode == Mode::Submodule);
    emptied.extend(part.steps.iter().filter(|step| is_submodule(&step.index.before)).map(|step| step.path.clone()));
    // Symlinks go last, so that no other file can be written through one.
    let mut writes: Vec<_> = steps().filter(|(_, step)| step.after.is_some()).collect();
    writes.sort_by_key(|(_, step)| step.after.is_some_and(|after| after.item.mode == Mode::Symlink));
    let needed: HashSet<&[u8]> = writes.iter().flat_map(|(path, _)| path.folders()).collect();
    for path in emptied.iter().rev().filter(|path| !needed.contains(&path[..])) {
        // As in Git, a folder that is left empty goes, unless somebody stands in it.
        let full = worktree.full(path);
        if worktree.stat(path)?.is_some()
            && std::env::current_dir().is_ok_and(|current| current != full)
            && fs::remove_dir(&full).is_ok()
        {
            mover.touched.insert(durable::folder_of(&full).into());
        }
    }
    for (path, step) in writes {
        mover.place(path, step).with_context(|| format!("cannot write {path}"))?;
    }
    for step in part.steps.iter().filter(|step| is_submodule(&step.index.after) && !step.hiding.after.skip_worktree) {
        if step.file.as_ref().is_none_or(|file| file.after.is_none()) {
            mover.make_folders(&step.path.join("."), usize::MAX)?;
        }
    }
    mover.touched.extend([folder.new_files(), folder.replaced_files()]);
    Ok(mover.touched.into_iter().filter(|folder| folder.is_dir()).collect())
}

struct Mover<'a> {
    root: &'a Path,
    folder: &'a Folder,
    /// Folders that are known to be no symlinks.
    real: HashSet<Bytes>,
    touched: BTreeSet<PathBuf>,
}

impl Mover<'_> {
    /// Moves what is at `path` to the slot of the step for `of`, or beside it if that is taken.
    fn put_aside(&mut self, path: &Bytes, slot: usize, of: &Bytes) -> Result<()> {
        let (from, first) = (self.root.join(path.as_path()), self.folder.replaced_file(slot, of));
        self.touched.insert(durable::folder_of(&from).into());
        for attempt in usize::from(path != of).. {
            let to = if attempt == 0 { first.clone() } else { first.with_added_extension(format!("also-{attempt}")) };
            match durable::if_present(durable::move_new(&from, &to)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                other => {
                    other.with_context(|| format!("cannot move {path} aside"))?;
                    break;
                }
            }
        }
        fail_point::reach("a file is put aside")
    }

    fn make_folders(&mut self, path: &Bytes, slot: usize) -> Result<()> {
        for above in path.folders().filter(|above| !self.real.contains(*above)).map(Bytes::from).collect::<Vec<_>>() {
            let full = self.root.join(above.as_path());
            let found = durable::if_present(full.symlink_metadata())?;
            if !found.as_ref().is_some_and(fs::Metadata::is_dir) {
                if found.is_some() {
                    self.put_aside(&above, slot, path)?;
                }
                fs::create_dir(&full)?;
                self.touched.insert(durable::folder_of(&full).into());
            }
            self.real.insert(above);
        }
        Ok(())
    }

    fn place(&mut self, path: &Bytes, step: &FileStep) -> Result<()> {
        let (new, full) = (self.folder.new_file(step), self.root.join(path.as_path()));
        // A step that is done already may not have been flushed.
        self.touched.insert(durable::folder_of(&full).into());
        let Some(staged) = durable::if_present(new.symlink_metadata())? else { return Ok(()) };
        if step.source.is_some() && staged.is_file() {
            // Build tools must see that the file has changed. One that cannot be opened is put back all the same.
            let _ = fs::File::open(&new).and_then(|file| file.set_modified(SystemTime::now()));
        }
        self.make_folders(path, step.slot)?;
        loop {
            match durable::move_new(&new, &full) {
                Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty) => {
                    if full.is_symlink() || !remove_empty_folders(&full) {
                        self.put_aside(path, step.slot, path)?;
                    }
                }
                other => break other?,
            }
        }
        if staged.is_symlink() {
            self.real.clear();
        }
        fail_point::reach("a file is placed")
    }
}

/// Whether `path` was a folder with nothing but folders in it, and is gone.
fn remove_empty_folders(path: &Path) -> bool {
    let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    is_folder
        && durable::list(path).is_ok_and(|inside| inside.iter().all(|inner| remove_empty_folders(inner)))
        && fs::remove_dir(path).is_ok()
}

/// What was put aside and is not what the plan saw. Read from the disk, so that a crash hides none.
pub fn surprises(part: &Part, folder: &Folder) -> Result<Vec<Surprise>> {
    let steps: HashMap<usize, (&Bytes, &FileStep)> =
        part.steps.iter().filter_map(|step| step.file.as_ref().map(|file| (file.slot, (&step.path, file)))).collect();
    let mut surprises = Vec::new();
    for saved in durable::list(&folder.replaced_files())? {
        let name = saved.file_name().unwrap_or_default().to_string_lossy();
        let Some((path, step)) = name.split('-').next().and_then(|slot| steps.get(&slot.parse().ok()?)) else {
            continue;
        };
        let found = saved.symlink_metadata()?;
        if saved != folder.replaced_file(step.slot, path) || !step.found.is_some_and(|stamp| stamp.describes(&found)) {
            surprises.push((part.folder.join(path), saved.as_path().into()));
        }
    }
    Ok(surprises)
}
