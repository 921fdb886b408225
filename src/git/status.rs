//! Asks Git which paths differ from HEAD, and which are untracked.

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::{Mode, Oid, Repo, process::succeeded};
use crate::base::bytes::Bytes;

#[derive(Debug, Default, PartialEq)]
pub struct Status {
    pub changes: Vec<Change>,
    pub untracked: Vec<Bytes>,
    /// Untracked repositories, and folders that could not be read.
    pub nested_repositories: Vec<Bytes>,
    pub unreadable: Vec<Bytes>,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub path: Bytes,
    pub staged: bool,
    pub unstaged: bool,
    /// The blob or commit that HEAD has at this path.
    pub in_head: Option<Oid>,
    /// The file's mode as Git sees it; `None` where Git sees no file.
    pub file_mode: Option<Mode>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Untracked {
    List,
    Skip,
}

impl Status {
    pub fn is_clean(&self) -> bool {
        self.changes.is_empty()
    }

    fn with_complaints(said: &[u8]) -> Self {
        let complaints = said.lines().filter_map(|line| line.strip_prefix(b"warning: could not open directory '"));
        let unreadable = complaints.filter_map(|rest| Some(rest.rsplit_once_str("': ")?.0.into())).collect();
        Self { unreadable, ..Self::default() }
    }

    fn add_untracked(&mut self, path: &[u8]) {
        match path.strip_suffix(b"/") {
            Some(folder) => self.nested_repositories.push(folder.into()),
            None => self.untracked.push(path.into()),
        }
    }
}

impl Repo {
    /// Submodules are not entered, and show only when staged or at another commit.
    pub fn status(&self, untracked: Untracked) -> Result<Status> {
        let asked = self.git().args(["status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=dirty"]);
        let child = asked.arg(if untracked == Untracked::List { "-uall" } else { "-uno" }).spawn()?;
        // Git scans on up to twenty threads, which would starve the login that runs beside it.
        let own = rustix::process::getpriority_process(None).unwrap_or(0);
        let _ = rustix::process::setpriority_process(Some(rustix::process::Pid::from_child(&child)), own + 10);
        let output = child.wait_with_output()?;
        let mut status = Status::with_complaints(&output.stderr);
        for record in succeeded(output)?.split_str("\0") {
            match record {
                [b'?', b' ', path @ ..] => status.add_untracked(path),
                [b'1' | b'u', ..] => status.changes.push(change(record).context("cannot read git status")?),
                _ => {}
            }
        }
        Ok(status)
    }

    /// What is untracked and not ignored, given every file and folder that could be or hold such a thing.
    pub fn untracked_among(&self, strangers: &[Bytes]) -> Result<Status> {
        /// Git compares each name that it meets with each of them.
        const MOST_PATHSPECS: usize = 200;
        if strangers.is_empty() {
            return Ok(Status::default());
        }
        let mut git =
            self.git().args(["--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard", "--"]);
        if strangers.len() <= MOST_PATHSPECS {
            // Nothing under these is tracked, so Git is spared reading the index.
            git = git.env("GIT_INDEX_FILE", self.handoff_dir().join("no-index")).args(strangers);
        }
        let output = git.output()?;
        let mut status = Status::with_complaints(&output.stderr);
        succeeded(output)?.split_str("\0").filter(|path| !path.is_empty()).for_each(|path| status.add_untracked(path));
        Ok(status)
    }

    /// Untracked files, ignored or not, that match any of these gitignore patterns.
    pub fn untracked_matching(&self, patterns: &[String]) -> Result<Vec<Bytes>> {
        let patterns = patterns.iter().map(|pattern| format!("--exclude={pattern}"));
        let listed = self.git().args(["ls-files", "-z", "--others", "--ignored"]).args(patterns).run()?;
        Ok(listed.split_str("\0").filter(|path| !path.is_empty() && !path.ends_with(b"/")).map(Bytes::from).collect())
    }
}

fn change(record: &[u8]) -> Option<Change> {
    let unmerged = record[0] == b'u';
    let fields: Vec<&[u8]> = record.splitn_str(if unmerged { 11 } else { 9 }, " ").collect();
    let (file_mode, in_head) = if unmerged { (6, 8) } else { (5, 6) };
    let [staged, unstaged] = *fields.get(1)? else { return None };
    Some(Change {
        path: (*fields.last()?).into(),
        staged: *staged != b'.',
        unstaged: *unstaged != b'.',
        in_head: Oid::parse(fields.get(in_head)?).ok().filter(|id| !id.0.is_null()),
        file_mode: Mode::from_bits(u32::from_str_radix(fields.get(file_mode)?.to_str().ok()?, 8).ok()?),
    })
}
