//! A checkout where we can run `git-handoff serve`: over the user's own SSH, or at a local path.

pub mod dial;
pub mod link;

use std::path::Path;

use anyhow::{Result, ensure};

use super::relay;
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

    pub fn text(&self) -> String {
        let path = self.path.clone().unwrap_or_default();
        match &self.via {
            Via::Local => path.to_string(),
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
            Via::Ssh { login, port } => {
                let port = port.map(|port| format!("-p {port} ")).unwrap_or_default();
                format!("ssh {port}{} {}", shell_word(login), shell_word(command))
            }
        }
    }
}
