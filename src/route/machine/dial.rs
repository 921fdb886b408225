//! Starts `git-handoff serve` on a machine, and says why if that fails.

use std::{
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    Address, Via,
    link::{Fault, Link},
    script,
};
use crate::{
    base::{
        blocker::{AGAIN, Blocker, PEER},
        child, interrupt, progress,
        text::shell_word,
        user,
    },
    git::{config::Config, ssh::Ssh},
};

/// A non-interactive PATH often lacks the folders where a user installs programs.
pub const SEARCH_PATH: &str = "PATH=\"$HOME/.local/bin:$HOME/.cargo/bin:$PATH:/usr/local/bin:/opt/homebrew/bin\"";

pub struct Connection {
    pub link: Link,
    child: Child,
    complaints: Arc<Mutex<Vec<u8>>>,
}

/// Whether a connection failed because its address is a relay.
#[derive(Debug)]
pub struct IsRelay;

impl std::fmt::Display for IsRelay {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("it is a bare repository, not a checkout")
    }
}

impl std::error::Error for IsRelay {}

impl Address {
    /// Runs the constant shell command `script` there.
    pub fn command(&self, config: &Config, script: &str) -> Command {
        if let Some(sandbox) = self.sandbox() {
            return sandbox.command(script);
        }
        let Via::Ssh { login, port } = &self.via else {
            let mut command = Command::new("sh");
            command.args(["-c", script]);
            return command;
        };
        let ssh = Ssh::of(config);
        let mut command = ssh.command();
        if ssh.is_openssh() {
            command.arg("-T").args((!user::is_attended()).then_some("-oBatchMode=yes"));
        }
        command.args(port.iter().flat_map(|port| ["-p".into(), port.to_string()])).args([login, script]);
        command
    }

    /// Returns at once: the login goes on while the caller works.
    pub fn dial(&self, config: &Config) -> Result<Connection> {
        self.check_chosen()?;
        // Constant, so that nothing a user typed is ever parsed by a shell there, and plain enough for any login shell.
        // A missing program is told by the exit code alone, since a terminal shows all that the shell says.
        let serve = format!(
            "exec sh -c '{SEARCH_PATH}; command -v git-handoff >/dev/null || exit 127; exec git-handoff serve'"
        );
        let mut command = self.command(config, if self.sandbox().is_some() { script::RUN_FIRST_LINE } else { &serve });
        if self.via == Via::Local {
            command = Command::new(std::env::current_exe()?);
            command.arg0("git-handoff").arg("serve");
        }
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), mut stderr) = pipes.context("the connection has no pipes")?;
        #[cfg(target_os = "linux")]
        let _ = (rustix::pipe::fcntl_setpipe_size(&stdin, 1 << 20), rustix::pipe::fcntl_setpipe_size(&stdout, 1 << 20));
        let complaints = Arc::new(Mutex::new(Vec::new()));
        let heard = complaints.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = stderr.read(&mut buffer) {
                // At a terminal ssh may be asking for a key to be touched, or a link to be opened.
                if user::is_attended() {
                    progress::notice(&String::from_utf8_lossy(&buffer[..count]));
                } else if let Some(mut all) = heard.lock().ok().filter(|all| all.len() < 8192) {
                    all.extend(&buffer[..count]);
                }
            }
        });
        if let Some(sandbox) = self.sandbox() {
            // If it has gone, the link says so.
            let _ = stdin.write_all(&script::first_line(&[&sandbox.exports()[..], serve.as_bytes()].concat()));
        }
        let mut link = Link::new(stdout, stdin, config.timeout()?);
        link.may_prompt = user::is_attended();
        Ok(Connection { link, child, complaints })
    }

    /// Asks a machine that lacks the program whether its path is a bare repository.
    fn is_bare(&self, config: &Config) -> Result<bool> {
        let path = self.path.clone().unwrap_or_default();
        let path = shell_word(path.strip_prefix(b"~/").unwrap_or(&path));
        let script =
            format!("for p in {path} {path}.git; do git --git-dir=\"$p\" config core.bare | sed 's/^/bare=/'; done\n");
        let mut child =
            self.command(config, "sh").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        child.stdin.take().context("the connection has no pipes")?.write_all(script.as_bytes())?;
        Ok(String::from_utf8_lossy(&child.wait_with_output()?.stdout).contains("bare=true"))
    }
}

impl Connection {
    fn exit_code(&mut self, patience: Duration) -> Option<i32> {
        child::wait(&mut self.child, Some(patience)).ok().flatten().map(|status| status.code().unwrap_or(-1))
    }

    /// Puts a fault of the link in the user's terms. Any other error passes through.
    pub fn explain(&mut self, error: anyhow::Error, name: &str, address: &Address, config: &Config) -> anyhow::Error {
        let Some(fault) = self.link.fault.clone().filter(|_| !interrupt::requested()) else {
            return error;
        };
        let code = self.exit_code(Duration::from_secs(u64::from(fault == Fault::Closed)));
        // Its last words may still be in the pipe.
        std::thread::sleep(Duration::from_millis(10));
        let said =
            self.complaints.lock().map(|said| String::from_utf8_lossy(&said).trim().to_owned()).unwrap_or_default();
        let detail = match code {
            _ if !said.is_empty() => said,
            Some(127) => "It is not on the PATH there, nor in ~/.local/bin or ~/.cargo/bin.".into(),
            _ => fault.to_string(),
        };
        let setup = format!("git handoff setup {PEER}");
        let is_relay = || address.or_relay.is_some() && (code == Some(127) && address.is_bare(config).unwrap_or(false));
        let blocker = match (&fault, code) {
            _ if self.link.has_met() => return anyhow::anyhow!("lost the link to {name}: {detail}"),
            (Fault::OtherProtocol(_), _) => {
                Blocker::new("program-version", format!("{name} has another version of git-handoff"), setup)
            }
            (Fault::Silent(_), _) | (_, None | Some(255 | -1)) => {
                Blocker::new("unreachable", format!("cannot reach {name}"), AGAIN)
            }
            _ if is_relay() => return IsRelay.into(),
            (_, Some(126 | 127)) => {
                Blocker::new("program-missing", format!("git-handoff is not installed on {name}"), setup)
            }
            // A forge logs us in, and then refuses any command but Git's own.
            _ if address.or_relay.is_some()
                && address
                    .command(config, "exit 42")
                    .stdin(Stdio::null())
                    .output()
                    .is_ok_and(|ran| ran.status.code() != Some(42)) =>
            {
                return IsRelay.into();
            }
            _ => Blocker::new(
                "program-version",
                format!("the git-handoff on {name} does not speak this one's protocol"),
                setup,
            ),
        };
        blocker.detail(detail).into()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let has_met = self.link.has_met() && self.link.fault.is_none();
        if has_met {
            self.link.close();
        }
        // A sound ssh ends by itself a round trip later, and may be the master of the user's other sessions.
        if !has_met && self.exit_code(Duration::ZERO).is_none() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}
