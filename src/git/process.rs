//! Starts `git`: in one place, in a fixed locale, and with no hooks.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Output, Stdio},
    sync::{Mutex, OnceLock},
};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use crate::base::threads;

/// Git streams a blob above this size, and so do we.
pub const LARGE_BLOB: u64 = 24 << 20;

const SETTINGS: [&str; 8] = [
    "core.hooksPath=/dev/null",
    "core.bigFileThreshold=24m",
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=48m",
    "core.deltaBaseCacheLimit=32m",
    "core.fsync=committed,reference",
    "gc.auto=0",
    "maintenance.auto=false",
];

static STARTED_WITH: OnceLock<[Option<OsString>; 2]> = OnceLock::new();

/// Clears the variables that tie Git to one repository, since we work on several and may be called from a hook.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn forget_repository_variables() {
    STARTED_WITH.get_or_init(|| ["GIT_DIR", "GIT_WORK_TREE"].map(std::env::var_os));
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_REFLOG_ACTION"] {
        // SAFETY: the caller vouches that this is the only thread.
        unsafe { std::env::remove_var(name) };
    }
}

/// `GIT_DIR` and `GIT_WORK_TREE` as the user gave them.
pub(super) fn started_with() -> [Option<&'static Path>; 2] {
    STARTED_WITH.get().map_or([None; 2], |given| given.each_ref().map(|value| value.as_deref().map(Path::new)))
}

/// Such as `(2, 47)`.
pub fn version() -> Result<(u32, u32)> {
    let text = Git::new().arg("version").text()?;
    let mut numbers = text.trim_start_matches("git version ").split('.').map_while(|number| number.parse().ok());
    numbers.next().zip(numbers.next()).with_context(|| format!("cannot read Git's version from {text:?}"))
}

pub(super) struct Git {
    pub command: Command,
    input: Option<Vec<u8>>,
}

impl Git {
    pub fn new() -> Self {
        let mut command = Command::new("git");
        command.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_REPLACE_OBJECTS", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        SETTINGS.into_iter().fold(Self { command, input: None }, Self::config)
    }

    /// Must come before the subcommand.
    pub fn config(self, setting: impl AsRef<OsStr>) -> Self {
        self.arg("-c").arg(setting)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        Self { input: Some(input.into()), ..self }
    }

    pub fn spawn(&mut self) -> Result<Child> {
        // macOS marks a new pipe close-on-exec in a second step. A Git that another thread started between the two
        // would hold the pipe open, and so would any daemon that it leaves behind.
        static STARTING: Mutex<()> = Mutex::new(());
        let _alone = cfg!(target_os = "macos").then(|| STARTING.lock());
        self.command.spawn().context("cannot start git")
    }

    /// Runs to the end, whatever the exit status.
    pub fn output(mut self) -> Result<Output> {
        match self.input.take() {
            Some(input) => self.output_feeding(&mut input.as_slice()),
            None => Ok(self.spawn()?.wait_with_output()?),
        }
    }

    /// Runs to the end with `source` as standard input. What Git leaves unread stays in `source`.
    pub fn output_feeding(mut self, source: &mut dyn Read) -> Result<Output> {
        self.command.stdin(Stdio::piped());
        let mut child = self.spawn()?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        std::thread::scope(|scope| {
            let output = scope.spawn(|| child.wait_with_output());
            let fed = io::copy(source, &mut stdin).and_then(|_| stdin.flush());
            drop(stdin);
            let output = threads::joined(output)?;
            match fed {
                // Git's own message says why it stopped reading.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(output),
            }
        })
    }

    /// Standard output, or Git's complaint as the error.
    pub fn run(self) -> Result<Vec<u8>> {
        succeeded(self.output()?)
    }

    pub fn text(self) -> Result<String> {
        Ok(self.run()?.trim_end_with(|c| c == '\n').to_str_lossy().into_owned())
    }
}

pub(super) fn succeeded(output: Output) -> Result<Vec<u8>> {
    if !output.status.success() {
        match output.stderr.trim() {
            [] => bail!("git ended with {}", output.status),
            said => bail!("git: {}", said.as_bstr()),
        }
    }
    Ok(output.stdout)
}
