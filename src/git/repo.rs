//! Opening a repository, and finding its worktrees.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::{
    config::Config,
    index::Stamp,
    process::{Git, started_with},
};
use crate::base::{
    blocker::{AGAIN, Blocker, Stop},
    bytes::Bytes,
    durable,
    text::shell_word,
};

/// Extensions whose meaning we know. Git itself refuses a repository with any other.
const KNOWN_EXTENSIONS: [&str; 8] = [
    "noop",
    "noop-v1",
    "objectformat",
    "partialclone",
    "preciousobjects",
    "refstorage",
    "relativeworktrees",
    "worktreeconfig",
];

/// One worktree of a repository, or a bare repository.
pub struct Repo {
    shared: gix::ThreadSafeRepository,
    /// Handles with warm caches; each thread borrows one.
    idle: Mutex<Vec<gix::Repository>>,
    pub config: Config,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// The top of the worktree. A bare repository has its own folder here.
    pub root: PathBuf,
    pub is_bare: bool,
    /// How the configuration's files stood when it was read; `None` if one was too new to be sure of.
    config_stamps: Option<[Option<Stamp>; 3]>,
}

impl Repo {
    /// The repository in which the user started us.
    pub fn current() -> Result<Self> {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        match started_with() {
            [Some(git_dir), Some(root)] => Ok(Self::open(git_dir)?.with_root(root.canonicalize()?)),
            [Some(git_dir), None] => Self::open(git_dir),
            // Whoever is outside a repository is more often in the wrong folder than in want of a new one.
            [None, _] => Self::around(&here)
                .map_err(|error| Stop::of(&error).relocate_fixes(|_| format!("cd <repository> && {AGAIN}")).into()),
        }
    }

    /// The repository that `folder` lies in.
    pub fn around(folder: &Path) -> Result<Self> {
        let limits = gix::discover::upwards::Options { match_ceiling_dir_or_error: false, ..Default::default() };
        Self::from_gix(|| gix::discover_opts(folder, limits.apply_environment(), options()), folder)
    }

    /// The repository whose worktree or Git folder is exactly `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_gix(|| gix::open_opts(path, options()), path)
    }

    /// A Git folder that is known to be the user's. gix would distrust one whose worktree does not exist.
    pub fn open_inner(git_dir: &Path) -> Result<Self> {
        Self::from_gix(
            || gix::open_opts(git_dir, options().open_path_as_is(true).with_enforced_trust(gix::sec::Trust::Full)),
            git_dir,
        )
    }

    /// Whether `path` looks like a checkout or a bare repository, without opening it.
    pub fn is_at(path: &Path) -> bool {
        path.join(".git").exists() || (path.join("HEAD").is_file() && path.join("objects").is_dir())
    }

    fn from_gix(open: impl FnOnce() -> gix::Result<gix::Repository>, path: &Path) -> Result<Self> {
        let began = SystemTime::now();
        let repo = open().map_err(|error| {
            let title = format!("{} is not a Git repository that can be opened", Bytes::from(path));
            let fix = format!("git init {}", shell_word(Bytes::from(path)));
            Blocker::new("not-a-repository", title, fix).detail(error.to_string())
        })?;
        let config = Config::of(&repo);
        let git_dir = repo.git_dir().canonicalize()?;
        let common_dir = repo.common_dir().canonicalize()?;
        let root = repo.workdir().map(|root| root.canonicalize().unwrap_or_else(|_| root.into()));
        Ok(Self {
            config_stamps: config_stamps(&git_dir, &common_dir, began),
            shared: repo.clone().into_sync(),
            idle: Mutex::new(vec![repo]),
            is_bare: root.is_none(),
            root: root.unwrap_or_else(|| git_dir.clone()),
            config,
            git_dir,
            common_dir,
        })
    }

    /// The same repository with its files at `root`, which need not exist yet.
    pub fn with_root(self, root: PathBuf) -> Self {
        Self { root, is_bare: false, ..self }
    }

    /// The same worktree, with the configuration as it is now.
    pub fn reopen(&self) -> Result<Self> {
        let (root, is_bare, config_stamps) = (self.root.clone(), self.is_bare, self.config_stamps);
        if config_stamps.is_none()
            || config_stamps != self::config_stamps(&self.git_dir, &self.common_dir, SystemTime::now())
        {
            return Ok(Self { root, is_bare, ..Self::open_inner(&self.git_dir)? });
        }
        let (git_dir, common_dir, config) = (self.git_dir.clone(), self.common_dir.clone(), self.config.clone());
        Ok(Self {
            shared: self.shared.clone(),
            idle: Mutex::default(),
            config,
            git_dir,
            common_dir,
            root,
            is_bare,
            config_stamps,
        })
    }

    /// Refuses a kind of repository that we could carry only in part.
    pub fn check_supported(&self) -> Result<()> {
        let extensions = self.config.keys("extensions");
        let Some(unknown) = extensions.iter().find(|name| !KNOWN_EXTENSIONS.contains(&name.as_str())) else {
            return Ok(());
        };
        let title = format!("repositories with extensions.{unknown} are not supported");
        let fix = format!("git config --unset {}", shell_word(format!("extensions.{unknown}")));
        Err(Blocker::new("unsupported-repository", title, fix).into())
    }

    /// The top of the main worktree, where there is one.
    pub fn main_root(&self) -> &Path {
        if self.common_dir.ends_with(".git") { durable::folder_of(&self.common_dir) } else { &self.root }
    }

    /// Git's name for this worktree: empty for the main one.
    pub fn worktree_name(&self) -> Bytes {
        self.git_dir.strip_prefix(self.common_dir.join("worktrees")).map(Bytes::from).unwrap_or_default()
    }

    /// The worktree of that name, if its files are still there.
    pub fn worktree(&self, name: &Bytes) -> Result<Option<Self>> {
        if *name == self.worktree_name() {
            return if self.is_bare { Ok(None) } else { self.reopen().map(Some) };
        }
        if name.is_empty() {
            return Ok(Some(Self::open(&self.common_dir)?).filter(|main| !main.is_bare));
        }
        let folder = self.common_dir.join("worktrees").join(name.as_path());
        let Some(link) = durable::read_if_present(&folder.join("gitdir"))? else { return Ok(None) };
        let link = folder.join(Bytes::from(link.trim_end_with(|c| c == '\n')).as_path());
        link.exists().then(|| Self::open(durable::folder_of(&link))).transpose()
    }

    /// Every worktree that has files, the main one first.
    pub fn worktrees(&self) -> Result<Vec<Self>> {
        let linked = durable::list(&self.common_dir.join("worktrees"))?;
        let names = linked.iter().filter_map(|folder| folder.file_name()).map(|name| Bytes::from(Path::new(name)));
        [Bytes::default()].into_iter().chain(names).filter_map(|name| self.worktree(&name).transpose()).collect()
    }

    /// The submodule checked out at `path`, if there is one.
    pub fn submodule(&self, path: &Bytes) -> Result<Option<Self>> {
        let root = self.root.join(path.as_path());
        let is_real = root.canonicalize().is_ok_and(|real| real == root) && root.join(".git").exists();
        is_real.then(|| Ok(Self::open(&root)?.with_root(root))).transpose()
    }

    /// This repository's Git folders, where they lie in its worktree under another name than `.git`.
    pub fn own_folders_in_worktree(&self) -> Vec<Bytes> {
        let inside =
            [&self.common_dir, &self.git_dir].into_iter().filter_map(|folder| folder.strip_prefix(&self.root).ok());
        let mut folders: Vec<Bytes> = inside.filter(|folder| !folder.starts_with(".git")).map(Bytes::from).collect();
        folders.dedup_by(|inner, outer| inner.as_path().starts_with(outer.as_path()));
        folders
    }

    /// Where our own state lies. It is shared by all worktrees.
    pub fn handoff_dir(&self) -> PathBuf {
        self.common_dir.join("handoff")
    }

    pub(super) fn with_gix<T>(&self, work: impl FnOnce(&mut gix::Repository) -> T) -> T {
        let idle = self.idle.lock().ok().and_then(|mut idle| idle.pop());
        let mut handle = idle.unwrap_or_else(|| self.shared.to_thread_local());
        let result = work(&mut handle);
        if let Ok(mut idle) = self.idle.lock() {
            idle.push(handle);
        }
        result
    }

    pub(super) fn git(&self) -> Git {
        let mut git = Git::new().env("GIT_DIR", &self.git_dir);
        if !self.is_bare {
            // A submodule that is about to land has no folder yet.
            let root = if self.root.is_dir() { &self.root } else { &self.git_dir };
            git.command.current_dir(root).env("GIT_WORK_TREE", root);
        }
        git
    }
}

/// `None` if a file may have changed after `read_at`, by a clock as coarse as a file system's.
fn config_stamps(git_dir: &Path, common_dir: &Path, read_at: SystemTime) -> Option<[Option<Stamp>; 3]> {
    let files = [common_dir.join("config"), git_dir.join("config.worktree"), common_dir.join("handoff/fence.config")];
    let found = files.map(|file| file.metadata().ok());
    let is_settled =
        |found: &std::fs::Metadata| found.modified().is_ok_and(|time| time + Duration::from_secs(1) < read_at);
    found.iter().flatten().all(is_settled).then(|| found.map(|found| found.as_ref().map(Stamp::of)))
}

fn options() -> gix::open::Options {
    // This is how `git -c key=value handoff` passes its settings on.
    let given = std::env::var("GIT_CONFIG_PARAMETERS").ok().and_then(|words| shlex::split(&words)).unwrap_or_default();
    gix::open::Options::default()
        .bail_if_untrusted(true)
        .cli_overrides(given)
        .config_overrides(["gitoxide.objects.replaceRefBase=refs/handoff/no-replacements/"])
        .object_store_slots(gix::odb::store::init::Slots::AsNeededByDiskState { multiplier: 1.1, minimum: 256 })
}
