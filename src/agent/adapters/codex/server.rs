//! `codex app-server`: the way to change Codex's index, and to ask about its login and hooks. It calls no model.

use std::{
    io::{BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::{
    agent::{
        Site, process,
        records::{self, Fields},
    },
    base::{child::wait_or_end, text::printable},
};

pub struct Server {
    child: Child,
    replies: Receiver<Value>,
    calls: u64,
}

impl Server {
    pub fn start(site: &Site) -> Result<Self> {
        // At home, so that no settings that came with a checkout are in force.
        let mut command = site.command("codex", site.environment.home())?;
        command.arg("app-server").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start codex app-server")?;
        let mut output = BufReader::new(child.stdout.take().context("codex app-server has no output")?);
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while records::next_line(&mut output, &mut line).unwrap_or(false) {
                let reply = records::parse(&line).filter(|message| message.get("method").is_none());
                if reply.is_some_and(|reply| sender.send(reply).is_err()) {
                    break;
                }
            }
        });
        let mut server = Self { child, replies, calls: 0 };
        server.call(
            "initialize",
            json!({ "clientInfo": { "name": "git-handoff", "version": env!("CARGO_PKG_VERSION") } }),
        )?;
        server.send(&json!({ "method": "initialized" }))?;
        Ok(server)
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        let input = self.child.stdin.as_mut().context("codex app-server has no input")?;
        input.write_all(format!("{message}\n").as_bytes()).context("codex app-server has stopped")
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.calls += 1;
        self.send(&json!({ "id": self.calls, "method": method, "params": parameters }))?;
        let started = Instant::now();
        loop {
            let reply = self.replies.recv_timeout(process::PATIENCE.saturating_sub(started.elapsed()));
            let mut reply = reply.with_context(|| format!("codex app-server did not answer {method}"))?;
            match reply.get("error") {
                _ if reply["id"] != self.calls => {}
                Some(error) => bail!("Codex refused {method}: {}", printable(error["message"].text())),
                None => return Ok(reply["result"].take()),
            }
        }
    }
}

impl Drop for Server {
    /// At the end of its input it writes out what it holds, and frees its threads' locks.
    fn drop(&mut self) {
        self.child.stdin.take();
        let _ = wait_or_end(&mut self.child, Some(Duration::from_secs(20)));
    }
}
