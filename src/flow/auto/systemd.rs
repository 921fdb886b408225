//! A systemd user timer, and the service that it starts.

use std::path::PathBuf;

use anyhow::Result;

use super::scheduler::{MINUTES, call};
use crate::base::{durable, user};

const TIMER: &str = "git-handoff.timer";
const SERVICE: &str = "git-handoff.service";
const HEAD: &str = "# Written by `git handoff auto on`.\n[Unit]\nDescription=Standby copies of work in progress\n";

fn folder() -> Result<PathBuf> {
    Ok(user::folder("XDG_CONFIG_HOME", ".config")?.join("systemd/user"))
}

pub fn install(job: &[String]) -> Result<()> {
    let words: Vec<String> = job.iter().map(|word| quoted(word)).collect();
    // Through a shell, since systemd allows any character in an argument but not in a program's name.
    let service = format!(
        "{HEAD}\n[Service]\nType=oneshot\nNice=10\nExecStart=/bin/sh -c 'exec \"$$@\"' sh {}\n",
        words.join(" ")
    );
    let timer =
        format!("{HEAD}\n[Timer]\nOnCalendar=*:0/{MINUTES}\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n");
    durable::write(&folder()?.join(SERVICE), service.as_bytes(), 0o644)?;
    durable::write(&folder()?.join(TIMER), timer.as_bytes(), 0o644)?;
    call("systemctl", &["--user", "daemon-reload"])?;
    call("systemctl", &["--user", "enable", "--now", TIMER]).map(drop)
}

pub fn uninstall() -> Result<()> {
    // Where systemd is not running for this user, removing the files is all there is to do.
    let _ = call("systemctl", &["--user", "disable", "--now", TIMER]);
    for name in [TIMER, SERVICE, &format!("timers.target.wants/{TIMER}")] {
        durable::remove(&folder()?.join(name))?;
    }
    let _ = call("systemctl", &["--user", "daemon-reload"]);
    Ok(())
}

/// As "Command lines" in systemd.service(5) has it.
fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$"))
}
