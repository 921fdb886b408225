//! The user's own ssh, as Git would start it.

use std::{
    process::{Command, Stdio},
    sync::OnceLock,
};

use tempfile::TempDir;

use super::{
    config::Config,
    url::{self, Address},
};
use crate::base::{bytes::Bytes, text::shell_word};

pub struct Ssh {
    /// A shell command, where the user has chosen one.
    own: Option<String>,
}

impl Ssh {
    pub fn of(config: &Config) -> Self {
        let own = std::env::var("GIT_SSH_COMMAND").ok().or_else(|| config.text("core.sshCommand"));
        Self { own: own.or_else(|| std::env::var("GIT_SSH").ok().map(shell_word)).filter(|own| !own.trim().is_empty()) }
    }

    fn line(&self) -> &str {
        self.own.as_deref().unwrap_or("ssh")
    }

    /// Whether it takes OpenSSH's options, judged by its name as Git judges it.
    pub fn is_openssh(&self) -> bool {
        self.line().split_whitespace().next().is_some_and(|name| name.rsplit('/').next() == Some("ssh"))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(if self.own.is_some() { "sh" } else { "ssh" });
        command.args(self.own.iter().flat_map(|own| ["-c".into(), format!("{own} \"$@\""), "ssh".into()]));
        command
    }
}

/// One login for all that a command does with a relay over SSH: reading the ref and moving it are two Git processes.
/// It ends with the command. A user who shares connections already keeps their own arrangement.
#[derive(Default)]
pub struct SharedLogin(OnceLock<Option<Master>>);

struct Master {
    ssh: Ssh,
    login: String,
    folder: TempDir,
}

impl Master {
    fn plan(config: &Config, url: &str) -> Option<Self> {
        let Address::Ssh { login, .. } = url::parse(&config.rewrite_url(url)).ok()? else { return None };
        let ssh = Some(Ssh::of(config)).filter(|ssh| ssh.is_openssh() && !login.starts_with('-'))?;
        let settings = ssh.command().args(["-G", &login]).stdin(Stdio::null()).output().ok()?;
        let settings = String::from_utf8_lossy(&settings.stdout);
        let is_unshared =
            settings.lines().any(|line| line == "controlmaster false") && !settings.contains("\ncontrolpath ");
        // A socket's path is limited to about 100 bytes, and ssh reads its own escapes in it.
        let folder = tempfile::Builder::new()
            .prefix("handoff-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .ok()?;
        let is_plain = folder
            .path()
            .to_str()
            .is_some_and(|path| path.len() < 80 && !path.contains(['%', '$', ' ', '"', '\'', '\\']));
        (is_unshared && is_plain).then_some(Self { ssh, login, folder })
    }

    fn path_option(&self) -> String {
        format!("-oControlPath={}", Bytes::from(self.folder.path().join("s").as_path()))
    }
}

impl SharedLogin {
    /// The value for `GIT_SSH_COMMAND`, if `url` is reached by an ssh that can share.
    pub(super) fn command_line(&self, config: &Config, url: &str) -> Option<String> {
        let master = self.0.get_or_init(|| Master::plan(config, url)).as_ref()?;
        // Should we be killed, the login ends by itself after these seconds.
        Some(format!(
            "{} -oControlMaster=auto -oControlPersist=10 {}",
            master.ssh.line(),
            shell_word(master.path_option())
        ))
    }

    /// The next use logs in anew.
    pub(super) fn hang_up(&self) {
        if let Some(master) =
            self.0.get().and_then(Option::as_ref).filter(|master| master.folder.path().join("s").exists())
        {
            let _ = master
                .ssh
                .command()
                .args([&master.path_option(), "-Oexit", &master.login])
                .stdin(Stdio::null())
                .output();
        }
    }
}

impl Drop for SharedLogin {
    fn drop(&mut self) {
        self.hang_up();
    }
}
