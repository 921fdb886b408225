//! A checkout where we can run `git-handoff serve`: over the user's own SSH, or at a local path.

pub mod dial;
pub mod link;
pub mod script;

use std::path::Path;

use anyhow::{Result, ensure};

use super::{relay, sandbox::Sandbox};
use crate::base::{bytes::Bytes, text::shell_word};

#[derive(Clone)]
pub struct Address {
    pub via: Via,
    /// `None` where the machine has to find the checkout itself.
    pub path: Option<Bytes>,
    /// The same place as a relay, which only a probe can tell it from.
    pub or_relay: Option<relay::Address>,
}

#[derive(Clone, PartialEq)]
pub enum Via {
    Local,
    Ssh { login: String, port: Option<u16> },
    Sandbox(Box<Sandbox>),
}

impl Address {
    pub fn local(path: &Path) -> Self {
        Self { via: Via::Local, path: Some(path.into()), or_relay: None }
    }

    pub fn ssh(login: &str, port: Option<u16>, path: Option<Bytes>) -> Result<Self> {
        let is_odd = |c: char| c.is_control() || c.is_whitespace() || "'\"`$;&|<>(){}\\".contains(c);
        ensure!(
            !login.is_empty() && !login.starts_with('-') && !login.contains(is_odd),
            "{login:?} is no host, remote or path"
        );
        Ok(Self { via: Via::Ssh { login: login.into(), port }, path, or_relay: None })
    }

    pub fn of_sandbox(sandbox: Sandbox) -> Self {
        Self { path: sandbox.path.clone(), via: Via::Sandbox(Box::new(sandbox)), or_relay: None }
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        if let Via::Sandbox(sandbox) = &self.via { Some(sandbox) } else { None }
    }

    /// Refuses a sandbox of which no instance has been chosen.
    pub fn check_chosen(&self) -> Result<()> {
        match self.sandbox().filter(|sandbox| sandbox.instance.is_none()) {
            Some(sandbox) => {
                anyhow::bail!("this lane has no instance of the sandbox {}; a push makes one", sandbox.name)
            }
            None => Ok(()),
        }
    }

    pub fn text(&self) -> String {
        let path = self.path.clone().unwrap_or_default();
        match &self.via {
            Via::Local => path.to_string(),
            Via::Sandbox(sandbox) => format!("sandbox {}", sandbox.name),
            Via::Ssh { login, port } => {
                format!("{login}:{}:{path}", port.map(|port| port.to_string()).unwrap_or_default())
            }
        }
    }

    /// The machine alone, whichever checkout on it is meant.
    pub fn host(&self) -> String {
        Self { path: None, ..self.clone() }.text()
    }

    /// What a user types here to run the shell command `command` there.
    pub fn command_line(&self, command: &str) -> String {
        match &self.via {
            Via::Local => command.into(),
            Via::Sandbox(sandbox) => sandbox.command_line(command),
            Via::Ssh { login, port } => {
                let port = port.map(|port| format!("-p {port} ")).unwrap_or_default();
                format!("ssh {port}{} {}", shell_word(login), shell_word(command))
            }
        }
    }
}
