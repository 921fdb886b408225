//! Fetching and pushing, by stock Git and the user's own credentials. Nothing here can hang or show a password.

use std::{
    io::Read,
    os::unix::process::CommandExt,
    path::Path,
    process::Output,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use rustix::process::{Pid, Signal};

use super::{Oid, Repo, process::Git, refs::RefEdit, ssh::SharedLogin, url::without_credentials};
use crate::base::{
    blocker::{AGAIN, Blocker},
    bytes::Bytes,
    fail_point, interrupt, user,
};

/// A remote of our own making, so that no tracking branch moves and no `mirror` or second URL applies.
const ALIAS: &str = "git-handoff-relay";

/// A repository that Git can reach.
pub struct Remote<'r> {
    pub repo: &'r Repo,
    pub url: &'r str,
    /// The configured remote whose transport settings apply.
    pub name: Option<&'r str>,
    pub login: &'r SharedLogin,
}

/// How a push ended. Only with `Unknown` may it have been applied unseen.
pub enum Pushed {
    Applied,
    Refused(String),
    /// It failed before anything was sent.
    Unreachable(String),
    Unknown(String),
}

impl Remote<'_> {
    fn git(&self) -> Git {
        // Through the environment, so that a password in the URL does not show in the list of processes.
        let mut git = self
            .repo
            .git()
            .env("GIT_HANDOFF_URL", self.url)
            .arg(format!("--config-env=remote.{ALIAS}.url=GIT_HANDOFF_URL"));
        for key in ["uploadpack", "receivepack", "proxy", "proxyAuthMethod", "vcs"] {
            if let Some(value) = self.name.and_then(|name| self.repo.config.text(&format!("remote.{name}.{key}"))) {
                git = git.config(format!("remote.{ALIAS}.{key}={value}"));
            }
        }
        match self.login.command_line(&self.repo.config, self.url) {
            Some(shared) => git.env("GIT_SSH_COMMAND", shared),
            None => git,
        }
    }

    /// After a failure the link may be dead, and must not be used again.
    fn watch(&self, git: Git) -> Result<Output> {
        let output = watch(git, self.repo.config.timeout()?);
        if !output.as_ref().is_ok_and(|output| output.status.success()) {
            self.login.hang_up();
        }
        output
    }

    /// Makes the local side of each refspec equal to the remote side.
    pub fn mirror(&self, refspecs: &[String]) -> Result<()> {
        let git = self.git().config("fetch.unpackLimit=1").args(FETCH).args(["--prune", "--force", ALIAS]);
        complete(self.watch(git.args(refspecs))?)
    }

    /// Makes each edit only if the remote's ref still has the value beside it. The answer is about the first edit.
    pub fn swap(&self, edits: &[(RefEdit, Option<Oid>)]) -> Result<Pushed> {
        let hex = |id: &Option<Oid>| id.map(|id| id.to_string()).unwrap_or_default();
        // Sealed bytes neither deflate nor resemble each other.
        let git = self.git().config("pack.compression=0").config("pack.window=0").config("push.pushOption=");
        let git = git.args(["push", "--porcelain", "--progress", "--no-verify", "--no-follow-tags", "--no-signed"]);
        let git = git.args(["--recurse-submodules=no", "--no-force-if-includes"]);
        let git = git.args(edits.iter().map(|((name, _), old)| format!("--force-with-lease={name}:{}", hex(old))));
        let git = git.arg(ALIAS).args(edits.iter().map(|((name, new), _)| format!("{}:{name}", hex(new))));
        fail_point::reach("before a relay update")?;
        let output = match self.watch(git) {
            Ok(output) => output,
            Err(error) => return Ok(Pushed::Unknown(format!("{error:#}"))),
        };
        fail_point::reach("after a relay update")?;
        let ours = format!(":{}\t", edits.first().context("nothing to push")?.0.0);
        let verdict = output.stdout.lines().find(|line| line.contains_str(&ours)).unwrap_or_default();
        let reason = verdict.rsplit_once_str("\t").unwrap_or_default().1.to_str_lossy();
        let said = format!("{reason}\n{}", complaint(&output)).trim().to_owned();
        Ok(match verdict.first() {
            Some(b'!') if reason.contains("rejected]") => Pushed::Refused(said),
            None if output.status.code().is_some() && !output.stderr.contains_str("Enumerating objects") => {
                Pushed::Unreachable(said)
            }
            Some(b'!') | None => Pushed::Unknown(said),
            Some(_) => Pushed::Applied,
        })
    }
}

const FETCH: [&str; 8] = [
    "fetch",
    "--progress",
    "--no-tags",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
    "--no-auto-maintenance",
    "--no-write-commit-graph",
    "--no-show-forced-updates",
];

impl Repo {
    fn complete(&self, git: Git) -> Result<()> {
        complete(watch(git, self.config.timeout()?)?)
    }

    /// `git fetch <remote> [<refspec>...]`.
    pub fn fetch(&self, remote: &str, refspecs: &[String]) -> Result<()> {
        // One pack takes one flush, and loose objects take one each.
        self.complete(
            self.git()
                .config("fetch.unpackLimit=1")
                .args(FETCH)
                .args(["--no-prune", "--end-of-options", remote])
                .args(refspecs),
        )
    }

    /// The tip of the ref `name` as `remote` has it now. Its tracking branch moves too, as with any fetch.
    pub fn fetch_branch(&self, remote: &str, name: &str) -> Result<Option<Oid>> {
        if remote == "." {
            return self.resolve(name);
        }
        let local = self.tracking_ref(remote, name).unwrap_or("refs/handoff/fetched".into());
        match self.fetch(remote, &[format!("+{name}:{local}")]) {
            Err(error) if error.to_string().contains("couldn't find remote ref") => Ok(None),
            Err(error) => {
                let title = format!("cannot reach {}", without_credentials(remote));
                Err(Blocker::new("unreachable", title, AGAIN).detail(error.to_string()).into())
            }
            Ok(()) => self.resolve(&local),
        }
    }

    /// Fetches from the address that this clone's own `.gitmodules` gives for a submodule.
    pub fn fetch_for_submodule(&self, url: &str) -> Result<()> {
        let git = self.git().env("GIT_PROTOCOL_FROM_USER", "0").args(FETCH);
        self.complete(git.args(["--end-of-options", url, "+refs/heads/*:refs/remotes/origin/*"]))
    }

    /// `git clone`, which never asks for a password.
    pub fn clone_from(url: &str, root: &Path, patience: Duration) -> Result<Self> {
        let output =
            watch(Git::new().args(["clone", "--progress", "--no-recurse-submodules", "--", url]).arg(root), patience)?;
        complete(output)?;
        Self::open(root)
    }

    /// The remote that a partial clone gets missing objects from.
    pub fn promisor(&self) -> Option<String> {
        let promises = |name: &String| self.config.flag(&format!("remote.{name}.promisor")) == Some(true);
        self.config.text("extensions.partialClone").or_else(|| self.remotes().into_iter().find(promises))
    }

    /// In a partial clone, fetches in one go those of `blobs` that are not here.
    pub fn fetch_missing(&self, blobs: impl IntoIterator<Item = Oid>) -> Result<()> {
        let Some(remote) = self.promisor() else { return Ok(()) };
        let missing: Vec<String> = blobs.into_iter().filter(|id| !self.has(*id)).map(String::from).collect();
        for batch in missing.chunks(2000) {
            let git = self.git().config("fetch.negotiationAlgorithm=noop").args(FETCH);
            self.complete(git.args(["--filter=blob:none", "--end-of-options", &remote]).args(batch)).map_err(
                |error| {
                    let (clone, remote) = (Bytes::from(self.root.as_path()), without_credentials(&remote));
                    let title =
                        format!("{clone} is a partial clone, and cannot get the files that it lacks from {remote}");
                    anyhow::Error::from(Blocker::new("unreachable", title, AGAIN).detail(error.to_string()))
                },
            )?;
        }
        Ok(())
    }
}

fn complete(output: Output) -> Result<()> {
    if !output.status.success() {
        bail!("{}", complaint(&output));
    }
    Ok(())
}

/// What Git said, less its progress meters.
fn complaint(output: &Output) -> String {
    let is_meter = |line: &&[u8]| {
        line.contains(&b'\r')
            || line.ends_with(b"done.")
            || ["Total ", "Delta compression", "forced update"].iter().any(|word| line.contains_str(word))
    };
    let said = bstr::join("\n", output.stderr.lines().map(<[u8]>::trim_ascii).filter(|line| !is_meter(line)));
    without_credentials(&said.trim().to_str_lossy()).replace(ALIAS, "the remote")
}

/// Runs Git, and ends it on Ctrl-C or once it has been silent for `patience`.
fn watch(mut git: Git, patience: Duration) -> Result<Output> {
    // At a terminal, silence may be a password prompt.
    let attended = user::is_attended();
    if !attended {
        git.command.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        // SAFETY: `setsid` is a plain system call. With no controlling terminal, ssh cannot prompt either.
        unsafe { git.command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    }
    let mut child = git.spawn()?;
    let (sender, heard) = mpsc::channel();
    let pipes: [Box<dyn Read + Send>; 2] = [
        Box::new(child.stdout.take().context("git has no output")?),
        Box::new(child.stderr.take().context("git has no output")?),
    ];
    for (which, mut pipe) in pipes.into_iter().enumerate() {
        let sender = sender.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let _ = sender.send((which, buffer[..count].to_vec()));
            }
        });
    }
    drop(sender);
    let (mut said, mut last_heard) = ([Vec::new(), Vec::new()], Instant::now());
    loop {
        match heard.recv_timeout(Duration::from_millis(50)) {
            Ok((which, bytes)) => {
                said[which].extend(bytes);
                last_heard = Instant::now();
            }
            // A persistent SSH master may keep the pipes open after Git has gone.
            Err(error) if error == mpsc::RecvTimeoutError::Disconnected || child.try_wait()?.is_some() => break,
            Err(_) => {}
        }
        let may_be_prompting = attended && said[1].is_empty();
        if interrupt::requested() || (last_heard.elapsed() > patience && !may_be_prompting) {
            let end = if attended { rustix::process::kill_process } else { rustix::process::kill_process_group };
            end(Pid::from_child(&child), Signal::TERM)?;
            child.wait()?;
            interrupt::check()?;
            bail!("the remote was silent for {} seconds", patience.as_secs());
        }
    }
    let [stdout, stderr] = said;
    Ok(Output { status: child.wait()?, stdout, stderr })
}
