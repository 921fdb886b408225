//! One repository that a landing changes, as it was found: the lane's own, or a submodule's.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    thread::JoinHandle,
};

use anyhow::{Result, anyhow};

use crate::{
    base::{
        bytes::Bytes,
        id::Id,
        text::{git_in, shell_word},
    },
    git::{Repo, index::Index, object::HashKind, status::Untracked, tree::Trees},
    sidecar::{
        capsule::Position,
        manifest::{Manifest, Submodule},
        operation::Operation,
    },
    snapshot::position,
};

pub struct Site {
    pub repo: Repo,
    /// From the top of the lane.
    pub folder: Bytes,
    /// A submodule that has a repository but no checkout yet.
    pub is_fresh: bool,
    survey: Surveying,
}

enum Surveying {
    NotBegun,
    Running(JoinHandle<Result<Survey>>),
    Done(Box<Survey>),
}

pub struct Survey {
    pub position: Position,
    pub operation: Operation,
    pub index: Arc<Index>,
    pub staged: BTreeSet<Bytes>,
    /// Found in the background, since a landing that has a base needs them only to name them.
    touched: LazyLock<BTreeSet<Bytes>, Box<dyn FnOnce() -> BTreeSet<Bytes> + Send>>,
}

impl Survey {
    fn take(repo: &Repo, is_fresh: bool) -> Result<Self> {
        if is_fresh {
            // `git submodule deinit` leaves an unfinished operation in the repository.
            let ((position, staged), operation) = (Default::default(), position::raw_operation(repo)?);
            let touched = LazyLock::new(Box::new(BTreeSet::new) as _);
            return Ok(Self { position, operation, index: repo.empty_index().into(), staged, touched });
        }
        let (position, index) = (position::position(repo)?, Arc::new(repo.read_index()?));
        let (root, shared) = (repo.root.clone(), index.clone());
        let scan = std::thread::spawn(move || shared.walk(&root, Untracked::Skip).touched);
        let wait = move || scan.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let staged = index.staged_paths(repo, Trees::new(repo).of_commit(position.commit())?)?;
        Ok(Self {
            position,
            operation: position::raw_operation(repo)?,
            index,
            staged,
            touched: LazyLock::new(Box::new(wait)),
        })
    }

    /// The tracked files that may differ from the index.
    pub fn touched(&self) -> &BTreeSet<Bytes> {
        &self.touched
    }

    /// Whether the index and HEAD are still as they were found.
    pub fn still_holds(&self, repo: &Repo) -> Result<bool> {
        Ok((self.index.is_current() || self.index.has_same_entries(&repo.read_index()?))
            && position::position(repo)? == self.position)
    }
}

impl Site {
    pub fn new(repo: Repo, folder: Bytes) -> Self {
        Self { repo, folder, is_fresh: false, survey: Surveying::NotBegun }
    }

    /// Scans in the background, so that it is done while the other side logs in or sends.
    pub fn begin_survey(&mut self) -> Result<()> {
        if matches!(self.survey, Surveying::NotBegun) {
            let (repo, is_fresh) = (self.repo.reopen()?, self.is_fresh);
            self.survey = Surveying::Running(std::thread::spawn(move || Survey::take(&repo, is_fresh)));
        }
        Ok(())
    }

    /// Waits for the scan, and makes it anew if Git has been at work since.
    pub fn finish_survey(&mut self) -> Result<&Survey> {
        let earlier = match std::mem::replace(&mut self.survey, Surveying::NotBegun) {
            Surveying::NotBegun => None,
            Surveying::Running(thread) => Some(thread.join().map_err(|_| anyhow!("the scan crashed"))??),
            Surveying::Done(survey) => Some(*survey),
        };
        let survey = match earlier {
            Some(survey) if self.is_fresh || survey.still_holds(&self.repo)? => survey,
            _ => Survey::take(&self.repo, self.is_fresh)?,
        };
        self.survey = Surveying::Done(Box::new(survey));
        Ok(self.survey())
    }

    /// The start of a Git command for this site, from the top of the lane.
    pub fn git_command(&self) -> String {
        // In a folder with no checkout, Git would find the parent.
        let [git_dir, root] = [&self.repo.git_dir, &self.repo.root].map(|path| shell_word(Bytes::from(path.as_path())));
        match self.is_fresh {
            true => format!("git --git-dir={git_dir} --work-tree={root}"),
            false => git_in(&self.folder),
        }
    }

    /// Only after [`Site::finish_survey`].
    pub fn survey(&self) -> &Survey {
        match &self.survey {
            Surveying::Done(survey) => survey,
            _ => unreachable!("the survey is finished before anything is planned"),
        }
    }
}

/// A site for each submodule of `manifest` that is to land under `top`, in the manifest's order. One that has nothing
/// of its own is passed over where this clone chose not to check it out, unless `all`. Repositories that had to be made
/// are added to `made`.
pub fn submodule_sites(
    top: &Repo,
    manifest: &Manifest,
    all: bool,
    made: &mut Vec<PathBuf>,
) -> Result<Vec<Option<Site>>> {
    let mut sites: Vec<Option<Site>> = Vec::new();
    for (at, snapshot) in manifest.snapshots.iter().enumerate() {
        let Some(Submodule { path, name, pristine, .. }) = &snapshot.submodule else { continue };
        let root = top.root.join(path.as_path());
        let parent = match parent_of(manifest, at) {
            0 => Some(top),
            parent => sites[parent - 1].as_ref().map(|site| &site.repo),
        };
        let site = match (top.submodule(path)?, parent) {
            (Some(repo), _) => Some(Site::new(repo, path.clone())),
            (None, Some(parent)) if !*pristine || all || !root.exists() => {
                let git_dir = parent.git_dir.join("modules").join(name.as_path());
                // A name such as `lib/hooks` must not lead into another submodule's repository.
                let mut above = git_dir.ancestors().skip(1).take_while(|folder| *folder != parent.git_dir);
                anyhow::ensure!(
                    !above.any(|folder| folder.join("HEAD").exists()),
                    "the submodule name {name} lies inside another"
                );
                let repo = if git_dir.join("HEAD").exists() {
                    Repo::open_inner(&git_dir)?.with_root(root)
                } else {
                    made.push(git_dir.clone());
                    Repo::init_apart(&git_dir, &root, snapshot.hash)?
                };
                let is_in_use =
                    repo.config.text("core.worktree").is_some_and(|at| git_dir.join(at).join(".git").exists());
                let repo = if is_in_use { set_apart(&git_dir, &repo, snapshot.hash, made)? } else { repo };
                Some(Site { is_fresh: true, ..Site::new(repo, path.clone()) })
            }
            _ => None,
        };
        anyhow::ensure!(
            site.is_some() || *pristine,
            "the submodule {path} has changes, but its parent claims to have none"
        );
        sites.push(site);
    }
    Ok(sites)
}

/// A submodule that was moved is still checked out at its old path here, so the new path gets a repository of its own.
fn set_apart(git_dir: &Path, repo: &Repo, hash: HashKind, made: &mut Vec<PathBuf>) -> Result<Repo> {
    let apart = git_dir.with_added_extension(Id::random().to_string());
    made.push(apart.clone());
    Repo::init_apart(&apart, &repo.root, hash)
}

/// The place in `manifest` of the snapshot that holds the one at `at`.
pub fn parent_of(manifest: &Manifest, at: usize) -> usize {
    let path = manifest.snapshots[at].path();
    (1..at).rfind(|above| path.folders().any(|folder| folder == &manifest.snapshots[*above].path()[..])).unwrap_or(0)
}
