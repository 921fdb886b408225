//! The detached process that gives an agent its prompt, reads its output to the end, and records how it went.

use std::{
    fs::{self, File},
    io::{BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{LOCK, ORDER, OUTPUT, Order, PROMPT};
use crate::{
    agent::{
        Custom, Run, RunState,
        adapters::{Agent, BUILT_IN},
        brief::{redact::redact, summary::one_line},
        process,
        records::{self, Fields},
    },
    base::{clock, text::printable},
};

const MESSAGE_LIMIT: usize = 300;

/// What a line of an agent's output tells. The first three show that the model has taken the turn.
pub enum Report {
    Said(String),
    /// A further piece of a message.
    Saying(String),
    Called(String),
    /// A tool call lacked permission.
    Denied,
    Finished,
    Failed(String),
}

impl Report {
    pub fn tool(name: &Value, input: &Value) -> Self {
        let subject = ["command", "file_path", "filePath", "path", "pattern", "description"]
            .iter()
            .find_map(|key| input[key].as_str());
        Self::Called(one_line(&format!("{} {}", name.text(), subject.unwrap_or_default()), MESSAGE_LIMIT))
    }
}

/// The whole of `git-handoff supervise <folder>`. Leaves the caller's session, so that it outlives an SSH connection,
/// and returns when the turn has ended.
pub fn supervise(folder: &Path) -> Result<()> {
    // It fails only for a process that already leads its own group.
    let _ = rustix::process::setsid();
    watch(folder)
}

pub fn watch(folder: &Path) -> Result<()> {
    let append = |name| File::options().append(true).create(true).open(folder.join(name));
    let lock = append(LOCK)?;
    lock.lock()?;
    if Run::recorded(folder)?.is_some() {
        return Ok(());
    }
    let order: Order = serde_json::from_slice(&fs::read(folder.join(ORDER))?)?;
    let (agent, state) = (order.agent.clone(), RunState::Working);
    let run =
        Run { agent, state, acknowledged: false, started: clock::now(), ended: None, last_message: String::new() };
    let mut turn = Watch { run, output: append(OUTPUT)?, message: String::new(), is_denied: false, outcome: None };
    // On disk before the agent starts: from here on, no retry prompts again.
    turn.run.record(folder)?;
    match turn.follow(&order, folder) {
        Ok(()) => turn.run.state = if turn.is_denied { RunState::Waiting } else { RunState::Done },
        Err(error) => {
            turn.run.state = RunState::Failed;
            turn.run.last_message = one_line(&redact(&format!("{error:#}")), MESSAGE_LIMIT);
            turn.show(&format!("failed: {error:#}\n"));
        }
    }
    turn.run.ended = Some(clock::now());
    turn.run.record(folder)
}

struct Watch {
    run: Run,
    output: File,
    /// The message that is arriving in pieces.
    message: String,
    is_denied: bool,
    outcome: Option<Result<(), String>>,
}

impl Watch {
    fn follow(&mut self, order: &Order, folder: &Path) -> Result<()> {
        let custom = Custom::default();
        let agent: &dyn Agent =
            BUILT_IN.into_iter().find(|agent| agent.name() == order.agent && !order.is_custom).unwrap_or(&custom);
        let errors = folder.join("errors");
        let mut command = Command::new(&order.program);
        command.args(&order.arguments).current_dir(order.folder.as_path());
        command.stdin(File::open(folder.join(PROMPT))?).stdout(Stdio::piped()).stderr(File::create(&errors)?);
        let mut child = command.spawn().with_context(|| format!("cannot start {}", order.program))?;
        let (mut output, mut line) =
            (BufReader::new(child.stdout.take().context("the agent has no output")?), Vec::new());
        while records::next_line(&mut output, &mut line)? {
            let event = records::parse(&line).unwrap_or_else(|| String::from_utf8_lossy(&line).into());
            let before = self.run.clone();
            agent.report(&event).into_iter().for_each(|report| self.take(report));
            if self.run != before {
                // A full disk must not stop the reading, or the turn would be cut.
                let _ = self.run.record(folder);
            }
        }
        self.end_message();
        let status = child.wait()?;
        self.run.acknowledged |= order.is_custom && status.success();
        match self.outcome.take().or(order.is_custom.then_some(Ok(()))) {
            Some(Ok(())) if status.success() && self.run.acknowledged => Ok(()),
            Some(Err(why)) if !why.is_empty() => Err(anyhow::anyhow!(why)),
            _ => {
                let errors = process::start_of(File::open(errors)?)?;
                let last: Vec<&str> = errors.lines().rev().filter(|line| !line.trim().is_empty()).take(2).collect();
                let last: Vec<&str> = last.into_iter().rev().collect();
                Err(anyhow::anyhow!("it stopped early ({status}) {}", last.join(" ")))
            }
        }
    }

    fn take(&mut self, report: Report) {
        self.run.acknowledged |= matches!(report, Report::Said(_) | Report::Saying(_) | Report::Called(_));
        if !matches!(report, Report::Saying(_)) {
            self.end_message();
        }
        match report {
            Report::Said(text) => {
                self.say(text.trim_end());
                self.end_message();
            }
            Report::Saying(piece) => self.say(&piece),
            Report::Called(call) => self.show(&format!("> {call}\n")),
            Report::Denied => self.is_denied = true,
            Report::Finished => self.outcome = Some(Ok(())),
            Report::Failed(why) => self.outcome = Some(Err(why)),
        }
    }

    fn say(&mut self, piece: &str) {
        self.show(piece);
        if self.message.len() < records::LINE_LIMIT {
            self.message.push_str(piece);
        }
    }

    fn end_message(&mut self) {
        let message = std::mem::take(&mut self.message);
        if !message.is_empty() {
            self.show("\n");
            self.run.last_message = one_line(&redact(&message), MESSAGE_LIMIT);
        }
    }

    fn show(&mut self, text: &str) {
        let _ = self.output.write_all(printable(text).as_bytes());
    }
}
