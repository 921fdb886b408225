//! Where agents are looked for: a user's environment, and one worktree.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::base::{digest::Digest, durable, id::Id, user};

/// Where installers put programs, which the PATH of a non-interactive login often lacks.
const PROGRAM_FOLDERS: [&str; 8] = [
    ".local/bin",
    ".claude/local",
    ".opencode/bin",
    ".npm-global/bin",
    ".bun/bin",
    ".volta/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
];
/// Names the folder of the run that a process belongs to.
pub const RUN_MARK: &str = "GIT_HANDOFF_RUN";
/// What agents set for their tools. An agent that we start is nobody's tool.
const CALLER_MARKS: [&str; 7] =
    [RUN_MARK, "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "OPENCODE", "GEMINI_CLI", "PI_SESSION_ID"];

/// The variables that decide where each agent keeps its files, and that its program is started with.
#[derive(Clone)]
pub struct Environment {
    home: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    pub fn current() -> Result<Self> {
        Ok(Self::new(user::home()?, std::env::vars_os()))
    }

    pub fn new(home: PathBuf, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        Self { home, variables: variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect() }
    }

    pub(super) fn home(&self) -> &Path {
        &self.home
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(super) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.home.join(self.get(variable).unwrap_or(default.as_ref()))
    }

    fn path(&self) -> impl Iterator<Item = PathBuf> {
        self.get("PATH").into_iter().flat_map(std::env::split_paths)
    }

    pub(super) fn program(&self, name: &str) -> Option<PathBuf> {
        let nvm = std::iter::once_with(|| durable::list(&self.folder("NVM_DIR", ".nvm").join("versions/node")));
        let nvm = nvm.flatten().flat_map(|versions| versions.into_iter().rev()).map(|version| version.join("bin"));
        // A relative entry of PATH would find a program that came with the handoff.
        let folders = self.path().filter(|folder| folder.is_absolute());
        let folders = folders.chain(PROGRAM_FOLDERS.iter().map(|folder| self.home.join(folder))).chain(nvm);
        folders.map(|folder| folder.join(name)).find(|path| path.is_file() && is_executable(path))
    }

    /// Starts `program` in `folder`, with this environment and no other.
    pub(super) fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command = Command::new(program);
        let is_inherited = |(name, _): &(&OsString, &OsString)| CALLER_MARKS.iter().all(|mark| name != mark);
        command.env_clear().envs(self.variables.iter().filter(is_inherited));
        command.env("HOME", &self.home).env("PWD", folder).current_dir(folder);
        // A script finds its `node` beside it.
        if let Ok(path) = std::env::join_paths(self.path().chain([durable::folder_of(program).into()])) {
            command.env("PATH", path);
        }
        command
    }
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
}

pub struct Site {
    pub(super) environment: Environment,
    pub(super) worktree: PathBuf,
    rerun: String,
    scratch: OnceLock<TempDir>,
}

impl Site {
    /// `worktree` is absolute, and need not exist yet. `rerun` is the user's command, quoted for a shell
    /// (`git handoff push desk`): a blocker's fix adds an option to it.
    pub fn new(environment: Environment, worktree: &Path, rerun: impl Into<String>) -> Self {
        Self { environment, worktree: real_path(worktree), rerun: rerun.into(), scratch: OnceLock::new() }
    }

    pub(super) fn rerun_with(&self, option: &str) -> String {
        format!("{} {option}", self.rerun)
    }

    /// Whether `folder` is the worktree, or lies in it and in no other checkout than a submodule.
    pub(super) fn holds(&self, folder: &Path) -> bool {
        let mut between = folder.ancestors().take_while(|above| *above != self.worktree);
        folder.starts_with(&self.worktree) && folder.is_dir() && !between.any(is_other_checkout)
    }

    /// The agent's program, to be run in `folder` or, until that exists, at home.
    pub(super) fn command(&self, agent: &str, folder: &Path) -> Result<Command> {
        let program = self.environment.program(agent).with_context(|| format!("{agent} is not installed"))?;
        Ok(self.environment.command(&program, if folder.is_dir() { folder } else { self.environment.home() }))
    }

    /// A free name in a private folder that goes away with this value.
    pub(super) fn scratch_file(&self) -> Result<PathBuf> {
        Ok(self.scratch_folder()?.join(Id::random().to_string()))
    }

    /// A scratch file that `make` writes the first time that `key` is asked for.
    pub(super) fn made_once(&self, key: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let path = self.scratch_folder()?.join(Digest::of(key.as_bytes()).to_string());
        if !path.exists() {
            let draft = self.scratch_file()?;
            make(&draft)?;
            fs::rename(draft, &path)?;
        }
        Ok(path)
    }

    fn scratch_folder(&self) -> Result<&Path> {
        let folder = match self.scratch.get() {
            Some(folder) => folder,
            None => {
                let private = fs::Permissions::from_mode(0o700);
                let made = tempfile::Builder::new().prefix("git-handoff-").permissions(private).tempdir();
                let made = made.context("cannot make a temporary folder")?;
                self.scratch.get_or_init(|| made)
            }
        };
        Ok(folder.path())
    }
}

/// Resolves symlinks in as much of `path` as exists, since agents record real paths.
pub fn real_path(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    }
}

fn is_other_checkout(folder: &Path) -> bool {
    let marker = folder.join(".git");
    match fs::read_to_string(&marker) {
        Ok(link) => {
            let target = link.trim_start_matches("gitdir:").trim();
            !target.contains("/modules/") || folder.join(target).join("commondir").exists()
        }
        Err(_) => marker.is_dir(),
    }
}
