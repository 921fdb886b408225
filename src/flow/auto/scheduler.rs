//! The system's schedulers, and the choice between them.

use std::{
    fmt,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{cron, launchd, systemd};
use crate::base::{
    blocker::{AGAIN, Blocker},
    durable, user,
};

pub const MINUTES: u32 = 5;
/// The file that says which one has the entry.
const IN_USE: &str = "scheduler";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    #[value(alias = "systemd-timer")]
    Systemd,
    #[value(alias = "launchctl")]
    Launchd,
    #[value(alias = "crontab")]
    Cron,
}

impl fmt::Display for Scheduler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Systemd => "systemd",
            Self::Launchd => "launchd",
            Self::Cron => "cron",
        })
    }
}

impl Scheduler {
    pub(super) fn choose(wished: Option<Self>) -> Result<Self> {
        let usual = if cfg!(target_os = "macos") { &[Self::Launchd][..] } else { &[Self::Systemd, Self::Cron] };
        let candidates = if wished.is_some() { wished.as_slice() } else { usual };
        candidates.iter().copied().find(|scheduler| scheduler.is_available()).ok_or_else(|| {
            let names: Vec<String> = candidates.iter().map(Self::to_string).collect();
            let fix = if wished.is_some() { "git handoff auto on" } else { AGAIN };
            Blocker::new("no-scheduler", format!("this user has no {} to keep a schedule", names.join(" or ")), fix)
                .detail("Install one first, or have any other scheduler run: git handoff push --all --standby")
                .into()
        })
    }

    fn is_available(self) -> bool {
        match self {
            Self::Systemd => call("systemctl", &["--user", "list-timers"]).is_ok(),
            Self::Launchd => user::find_program("launchctl").is_some(),
            Self::Cron => user::find_program("crontab").is_some(),
        }
    }

    fn in_use(folder: &Path) -> Result<Option<Self>> {
        Ok(durable::read_if_present(&folder.join(IN_USE))?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Takes the place of any earlier entry, in whichever scheduler.
    pub(super) fn install(self, folder: &Path, job: &[String]) -> Result<()> {
        if Self::in_use(folder)? != Some(self) {
            Self::uninstall(folder)?;
            durable::write(&folder.join(IN_USE), &serde_json::to_vec(&self)?, 0o666)?;
        }
        match self {
            Self::Systemd => systemd::install(job),
            Self::Launchd => launchd::install(job),
            Self::Cron => cron::set(Some(job)),
        }
    }

    pub(super) fn uninstall(folder: &Path) -> Result<()> {
        match Self::in_use(folder)? {
            Some(Self::Systemd) => systemd::uninstall()?,
            Some(Self::Launchd) => launchd::uninstall()?,
            Some(Self::Cron) if Self::Cron.is_available() => cron::set(None)?,
            _ => {}
        }
        durable::remove(&folder.join(IN_USE))
    }
}

/// The words of the scheduled command.
pub fn job(folder: &Path) -> Result<Vec<String>> {
    let real = std::env::current_exe()?.canonicalize()?;
    // A package manager's link outlasts an upgrade, and the file behind it does not.
    let linked = user::find_program("git-handoff")
        .filter(|link| link.is_absolute() && link.canonicalize().is_ok_and(|target| target == real));
    let text = |path: &Path| {
        let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
        text.with_context(|| format!("no scheduler can run {path:?}: it is not one line of UTF-8"))
    };
    Ok(vec![text(&linked.unwrap_or(real))?, "auto".into(), "run".into(), text(folder)?])
}

/// Runs a scheduler's own program, and returns what it printed.
pub fn call(program: &str, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new(program).args(arguments).env("LC_ALL", "C").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
