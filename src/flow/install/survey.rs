//! What survey.sh found on a machine.

use super::VERSION;
use crate::route::machine::{link::PROTOCOL, script::Answer};

/// What a machine is, and what it has.
pub struct Survey(pub(super) Answer);

impl Survey {
    /// Of git-handoff there.
    pub fn version(&self) -> Option<&str> {
        self.0.fact("version")?.strip_prefix("git-handoff ")
    }

    pub fn speaks_our_protocol(&self) -> bool {
        self.0.fact("protocol") == Some(&PROTOCOL.to_string())
    }

    pub fn is_current(&self) -> bool {
        self.version() == Some(VERSION) && self.speaks_our_protocol()
    }

    /// Such as `2.47.1`.
    pub fn git_version(&self) -> Option<&str> {
        self.0.fact("git")?.strip_prefix("git version ")
    }

    /// As `uname` has them.
    pub(super) fn platform(&self) -> (&str, &str) {
        (self.0.fact("kernel").unwrap_or_default(), self.0.fact("processor").unwrap_or_default())
    }

    /// The targets whose builds may run there, the least demanding first.
    pub(super) fn targets(&self) -> Vec<String> {
        let (kernel, processor) = self.platform();
        let processor = if processor == "arm64" { "aarch64" } else { processor };
        let systems: &[&str] = match kernel {
            "Linux" => &["unknown-linux-musl", "unknown-linux-gnu"],
            "Darwin" => &["apple-darwin"],
            _ => &[],
        };
        systems.iter().map(|system| format!("{processor}-{system}")).collect()
    }
}
