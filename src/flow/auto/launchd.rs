//! A launchd agent, as launchd.plist(5) describes it.

use std::path::PathBuf;

use anyhow::Result;

use super::scheduler::{MINUTES, call};
use crate::base::{durable, user};

const LABEL: &str = "git-handoff.auto";

fn file() -> Result<PathBuf> {
    Ok(user::home()?.join(format!("Library/LaunchAgents/{LABEL}.plist")))
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

pub fn install(job: &[String]) -> Result<()> {
    let escaped = |word: &String| word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let words: String = job.iter().map(|word| format!("    <string>{}</string>\n", escaped(word))).collect();
    let seconds = MINUTES * 60;
    let plist = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>
  <string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>
{words}  </array>
  <key>StartInterval</key>
  <integer>{seconds}</integer>
</dict>
</plist>
"#
    );
    // launchd reads the file only when the agent is loaded.
    uninstall()?;
    durable::write(&file()?, plist.as_bytes(), 0o644)?;
    call("launchctl", &["bootstrap", &domain(), &file()?.to_string_lossy()]).map(drop)
}

pub fn uninstall() -> Result<()> {
    // It fails if the agent is not loaded, which is what is wanted.
    let _ = call("launchctl", &["bootout", &format!("{}/{LABEL}", domain())]);
    durable::remove(&file()?)
}
