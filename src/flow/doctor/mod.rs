//! Looks for what would stop a handoff or let a commit past the fence, and says how to mend it.

mod repository;
mod route;

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
pub(super) use route::key_tag;

use crate::{
    agent::GuardState,
    base::{
        blocker::{AGAIN, Blocker, Stop},
        bytes::Bytes,
        durable, interrupt,
        text::shell_word,
        user,
    },
    flow::{conversation, install},
    git::{self, Repo, config::Config},
    sidecar::key::{self, Key},
};

const OLDEST_GIT: (u32, u32) = (2, 39);

pub struct Finding {
    /// What was looked at.
    pub check: &'static str,
    pub summary: String,
    pub fault: Option<Blocker>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// Records what `look` finds. It returns a summary for when it adds no fault, and its own failure is a fault.
    fn check(&mut self, check: &'static str, look: impl FnOnce(&mut Vec<Blocker>) -> Result<String>) {
        let mut faults = Vec::new();
        match look(&mut faults).map_err(|error| Stop::of(&error)) {
            Ok(summary) if faults.is_empty() => self.0.push(Finding { check, summary, fault: None }),
            Ok(_) => {}
            Err(Stop::Blocked(blockers)) => faults.extend(blockers),
            Err(Stop::Unknown(blocker)) => faults.push(blocker),
            Err(other) => faults.push(Blocker::new("check-failed", other.to_string(), AGAIN)),
        }
        self.0.extend(faults.into_iter().map(|fault| Finding {
            check,
            summary: fault.title.clone(),
            fault: Some(fault),
        }));
    }
}

/// Outside a repository it checks what does not need one.
pub fn examine(place: Option<&str>) -> Result<Vec<Finding>> {
    let (mut findings, repo) = (Findings::default(), Repo::current());
    findings.check("git", |faults| {
        let (major, minor) = git::version()?;
        faults.extend(too_old((major, minor), "this machine"));
        Ok(format!("Git {major}.{minor}, git-handoff {}", install::VERSION))
    });
    let repo = match repo {
        Ok(repo) => Some(repo),
        Err(error) => {
            let is_inside = std::env::current_dir()?.ancestors().any(|folder| folder.join(".git").exists());
            findings.check("repository", |_| if is_inside { Err(error) } else { Ok("none here".into()) });
            None
        }
    };
    repo.iter().for_each(|repo| repository::examine(repo, &mut findings));
    findings.check("key", keys);
    findings.check("agents", |faults| agents(repo.as_ref(), faults));
    place.iter().for_each(|place| route::examine(repo.as_ref(), place, &mut findings));
    interrupt::check()?;
    Ok(findings.0)
}

fn too_old((major, minor): (u32, u32), machine: &str) -> Option<Blocker> {
    let title =
        format!("{machine} has Git {major}.{minor}, and {}.{} is the oldest that works", OLDEST_GIT.0, OLDEST_GIT.1);
    ((major, minor) < OLDEST_GIT).then(|| Blocker::new("git-too-old", title, AGAIN).detail("Upgrade Git there first."))
}

fn keys(faults: &mut Vec<Blocker>) -> Result<String> {
    for path in durable::list(&key::folder()?)? {
        if path.metadata()?.permissions().mode() & 0o077 != 0 {
            let path = Bytes::from(path.as_path());
            let title = format!("other users have access to the key {path}");
            faults.push(Blocker::new("key-exposed", title, format!("chmod 600 {}", shell_word(&path))));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if key::is_valid_name(&name)
            && Key::from_code(&name, &String::from_utf8_lossy(&std::fs::read(&path)?), "").is_err()
        {
            let aside = Bytes::from(user::config_folder()?.join(format!("damaged-key-{name}")).as_path());
            let path = Bytes::from(path.as_path());
            let fix = format!("mv {} {}", shell_word(&path), shell_word(&aside));
            let blocker = Blocker::new("key-invalid", format!("{path} is not a key's code"), fix);
            faults.push(blocker.detail("Then pair again from a machine that has the key."));
            return Ok(String::new());
        }
    }
    let names: Vec<String> = Key::all()?.into_iter().map(|key| key.name).collect();
    Ok(match names.is_empty() {
        true => "none yet; only a relay or a file needs one, and the first push there makes it".into(),
        false => names.join(", "),
    })
}

fn agents(repo: Option<&Repo>, faults: &mut Vec<Blocker>) -> Result<String> {
    let agents = match repo {
        Some(repo) => conversation::agents(&repo.config, &repo.root)?,
        None => conversation::agents(&Config::global()?, &std::env::current_dir()?)?,
    };
    let mut guarded = Vec::new();
    for guard in agents.guards() {
        let (label, path) = (agents.label(&guard.agent), Bytes::from(guard.path.as_path()));
        match agents.guard_state(&guard.agent) {
            Ok(Some(GuardState::Installed)) => guarded.push(label),
            Ok(Some(GuardState::Missing)) => faults.push(
                Blocker::new("guard-missing", format!("{label} has no guard"), "git handoff setup")
                    .detail("It can go on editing a lane that was handed off."),
            ),
            Ok(Some(GuardState::Untrusted)) => faults.push(
                Blocker::new("guard-untrusted", format!("{label} skips its guard"), shell_word(&guard.agent))
                    .detail("Start it, and trust the guard with /hooks."),
            ),
            Ok(None) => {}
            Err(why) => {
                let fix = format!("\"${{EDITOR:-vi}}\" {}", shell_word(&path));
                faults.push(
                    Blocker::new("guard-unreadable", format!("cannot read {path}"), fix).detail(format!("{why:#}")),
                );
            }
        }
    }
    Ok(if guarded.is_empty() { "none found".into() } else { format!("guarded: {}", guarded.join(", ")) })
}
