//! How much may travel.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    base::{blocker::Blocker, bytes::Bytes, text},
    git::config::Config,
};

pub const NOTE_CHARACTERS: usize = 4_000;
pub const BRIEF_CHARACTERS: usize = 16_000;
pub const CAPSULE_BYTES: u64 = 1 << 20;
pub const OPERATION_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub bytes: u64,
    pub paths: u64,
    pub is_relay: bool,
}

impl Limits {
    pub fn of(config: &Config, is_relay: bool) -> Result<Self> {
        let bytes = config.number(size_key(is_relay))?.unwrap_or(if is_relay { 200 << 20 } else { 2 << 30 });
        Ok(Self { bytes, paths: config.number("handoff.maxPaths")?.unwrap_or(200_000), is_relay })
    }

    /// The most that a manifest within these limits needs.
    pub fn manifest_bytes(&self) -> u64 {
        self.paths.saturating_mul(512).saturating_add(2 * OPERATION_BYTES)
    }

    pub fn check_paths(&self, count: usize) -> Result<()> {
        if count as u64 <= self.paths {
            return Ok(());
        }
        let title = format!("{count} paths have changed, and the limit is {}", self.paths);
        let blocker = Blocker::new("too-large", title, format!("git config handoff.maxPaths {}", count * 2));
        Err(blocker.detail("Add what need not travel to .gitignore, or raise the limit on both machines.").into())
    }

    /// Refuses too many bytes, naming the largest paths.
    pub fn check_sizes(&self, mut sizes: Vec<(u64, Bytes)>) -> Result<()> {
        let total = sizes.iter().fold(0, |total: u64, (size, _)| total.saturating_add(*size));
        if total <= self.bytes {
            return Ok(());
        }
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let largest: String =
            sizes.iter().take(5).map(|(size, path)| format!("{:>10}  {path}\n", text::size(*size))).collect();
        let title = format!("the handoff is {}, and the limit is {}", text::size(total), text::size(self.bytes));
        let fix = format!("git config {} {}m", size_key(self.is_relay), (total >> 20) + (total >> 23) + 1);
        let advice = "Move or ignore what need not travel, or raise the limit on both machines.";
        Err(Blocker::new("too-large", title, fix).detail(largest + advice).into())
    }
}

fn size_key(is_relay: bool) -> &'static str {
    if is_relay { "handoff.maxRelaySize" } else { "handoff.maxSize" }
}
