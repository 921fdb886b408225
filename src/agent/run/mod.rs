//! A run is one unattended turn. Its folder holds the order, its state and its output, and the supervisor's lock.

mod dispatch;
pub mod launch;
pub mod supervisor;

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::base::{bytes::Bytes, durable, interrupt};

const ORDER: &str = "order.json";
const PROMPT: &str = "prompt";
const OUTPUT: &str = "output";
const LOCK: &str = "lock";
const STATE: &str = "state.json";
const POLL: Duration = Duration::from_millis(25);

/// What the supervisor is to start. The environment, which may hold keys, is inherited and never written down.
#[derive(Serialize, Deserialize)]
struct Order {
    agent: String,
    is_custom: bool,
    program: Bytes,
    arguments: Vec<Bytes>,
    folder: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    Working,
    /// The turn has ended, having wanted something that its permissions did not allow.
    Waiting,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub agent: String,
    pub state: RunState,
    /// Whether the model has begun to answer.
    pub acknowledged: bool,
    /// In seconds since 1970.
    pub started: u64,
    pub ended: Option<u64>,
    /// The agent's last words, or why it failed: one line, redacted.
    pub last_message: String,
}

impl Run {
    /// The run in `folder`, if its prompt has been given, or may have been.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let mut run = Self::recorded(folder)?;
        if run.as_ref().is_some_and(Self::is_working) && File::open(folder.join(LOCK))?.try_lock_shared().is_ok() {
            // It may have ended between the two looks.
            run = Self::recorded(folder)?.map(|run| match run.is_working() {
                true => Self { state: RunState::Failed, last_message: "its supervisor was stopped".into(), ..run },
                false => run,
            });
        }
        Ok(run)
    }

    pub fn is_working(&self) -> bool {
        self.state == RunState::Working
    }

    /// Copies the run's output, which is safe to print, to `out` from its start until the run ends or Ctrl-C is
    /// pressed. Neither that nor an error here touches the run.
    pub fn follow(folder: &Path, out: &mut dyn Write) -> Result<Self> {
        let (mut output, mut buffer) = (File::open(folder.join(OUTPUT)).context("there is no run")?, [0; 8192]);
        loop {
            let run = Self::read(folder)?.context("there is no run")?;
            while let length @ 1.. = output.read(&mut buffer)? {
                out.write_all(&buffer[..length])?;
            }
            out.flush()?;
            if !run.is_working() || interrupt::requested() {
                return Ok(run);
            }
            std::thread::sleep(4 * POLL);
        }
    }

    fn recorded(folder: &Path) -> Result<Option<Self>> {
        let state = durable::read_if_present(&folder.join(STATE))?;
        state
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()
            .with_context(|| format!("cannot read the run in {}", folder.display()))
    }

    fn record(&self, folder: &Path) -> Result<()> {
        durable::write(&folder.join(STATE), &serde_json::to_vec(self)?, 0o600)
    }
}
