//! The repositories on the schedule: one file each, in the user's config folder.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    base::{bytes::Bytes, digest::Digest, durable, user},
    git::Repo,
};

/// What finds Git, its settings, its credentials, the network and the agents' files. A scheduler sets few of these.
const VARIABLES: &str = "HOME PATH XDG_CONFIG_HOME XDG_CACHE_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS GNUPGHOME \
    SSH_AUTH_SOCK GIT_SSH GIT_SSH_COMMAND GIT_SSH_VARIANT GIT_PROXY_COMMAND GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM \
    GIT_CONFIG_NOSYSTEM GIT_SSL_CAINFO GIT_SSL_CAPATH GIT_SSL_CERT GIT_SSL_KEY SSL_CERT_FILE SSL_CERT_DIR \
    CURL_CA_BUNDLE KRB5CCNAME GH_CONFIG_DIR http_proxy https_proxy all_proxy no_proxy HTTPS_PROXY ALL_PROXY NO_PROXY \
    XDG_DATA_HOME CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME PI_CODING_AGENT_DIR PI_CODING_AGENT_SESSION_DIR";

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    /// The folder that all its worktrees share, since any one of them may be removed.
    pub git_dir: Bytes,
    environment: BTreeMap<String, Bytes>,
}

pub fn folder() -> Result<PathBuf> {
    Ok(std::path::absolute(user::config_folder()?.join("auto"))?)
}

/// Held while the schedule changes.
pub fn lock(folder: &Path) -> Result<File> {
    durable::create_folders(folder)?;
    let lock = File::options().create(true).append(true).open(folder.join("lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn path(folder: &Path, git_dir: &Path) -> PathBuf {
    folder.join(format!("{:.16}.json", Digest::of(&Bytes::from(git_dir))))
}

impl Enrolment {
    pub fn of(repo: &Repo) -> Self {
        let value = |name: &str| Some((name.into(), Path::new(&std::env::var_os(name)?).into()));
        Self {
            git_dir: repo.common_dir.as_path().into(),
            environment: VARIABLES.split(' ').filter_map(value).collect(),
        }
    }

    /// A damaged file counts as none, so that it stops no other repository and `auto on` mends it.
    fn read(path: &Path) -> Result<Option<Self>> {
        Ok(durable::read_if_present(path)?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub fn load(folder: &Path, repo: &Repo) -> Result<Option<Self>> {
        Self::read(&path(folder, &repo.common_dir))
    }

    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let files = durable::list(folder)?.into_iter().filter(|path| path.extension().is_some_and(|end| end == "json"));
        files.filter_map(|path| Self::read(&path).transpose()).collect()
    }

    /// For its owner alone, since a proxy's address may hold a password.
    pub fn save(&self, folder: &Path) -> Result<()> {
        durable::write(&path(folder, self.git_dir.as_path()), &serde_json::to_vec_pretty(self)?, 0o600)
    }

    pub fn remove(folder: &Path, git_dir: &Path) -> Result<()> {
        durable::remove(&path(folder, git_dir))
    }

    /// Makes `command` run in the repository, and unable to open any dialogue.
    pub fn prepare<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        // An agent's socket goes with its login session, and the scheduler may know the new one.
        let is_current = |(name, value): &(&String, &Bytes)| *name != "SSH_AUTH_SOCK" || value.as_path().exists();
        command.envs(self.environment.iter().filter(is_current).map(|(name, value)| (name, value.as_path())));
        command.env("GIT_ASKPASS", "").env("SSH_ASKPASS_REQUIRE", "never");
        for name in ["SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY", "GIT_HANDOFF_KEY", "GIT_WORK_TREE"] {
            command.env_remove(name);
        }
        command.env("GIT_DIR", self.git_dir.as_path()).current_dir(self.git_dir.as_path())
    }
}
