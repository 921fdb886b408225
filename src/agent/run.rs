//! A run is one unattended turn. Its folder holds the order, its state and its output, and the supervisor's lock.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Agents, Conversation, RunOptions, process, site::RUN_MARK};
use crate::base::{bytes::Bytes, durable, interrupt};

pub const ORDER: &str = "order.json";
pub const PROMPT: &str = "prompt";
pub const OUTPUT: &str = "output";
pub const LOCK: &str = "lock";
const STATE: &str = "state.json";
const POLL: Duration = Duration::from_millis(25);

/// What the supervisor is to start. The environment, which may hold keys, is inherited and never written down.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub agent: String,
    pub is_custom: bool,
    pub program: Bytes,
    pub arguments: Vec<Bytes>,
    pub folder: Bytes,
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

    pub(super) fn recorded(folder: &Path) -> Result<Option<Self>> {
        let state = durable::read_if_present(&folder.join(STATE))?;
        state
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()
            .with_context(|| format!("cannot read the run in {}", folder.display()))
    }

    pub(super) fn record(&self, folder: &Path) -> Result<()> {
        durable::write(&folder.join(STATE), &serde_json::to_vec(self)?, 0o600)
    }
}

impl Agents {
    /// Starts one turn under `<program> supervise <folder>`, detached, and waits for the agent to acknowledge it.
    /// The turn is taken in `conversation` if that is the agent's own, else in a new one.
    ///
    /// `folder` is for this handoff alone: however often this is called with it, the prompt is given at most once.
    /// Fails if the agent ended without taking the turn. If the model is silent for two minutes, returns a run that
    /// is not yet `acknowledged`.
    pub fn dispatch(
        &self,
        options: &RunOptions,
        conversation: Option<&Conversation>,
        prompt: &str,
        folder: &Path,
        program: &Path,
    ) -> Result<Run> {
        let mut supervisor = None;
        if Run::recorded(folder)?.is_none() {
            let turn = self.headless(options, conversation, prompt)?;
            self.write_order(options, &turn, prompt, folder)?;
            let mut command = Command::new(program);
            command.arg("supervise").arg(std::path::absolute(folder)?).current_dir("/").env_clear();
            // Git sets these for the command that it runs, and they would tie the agent's own Git calls to ours.
            let is_gits = |name: &std::ffi::OsStr| {
                ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"].iter().any(|set| name == *set)
            };
            command.envs(
                turn.get_envs().filter(|(name, _)| !is_gits(name)).filter_map(|(name, value)| Some((name, value?))),
            );
            command.env(RUN_MARK, folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            supervisor = Some(command.spawn().with_context(|| format!("cannot start {}", program.display()))?);
        }
        let started = Instant::now();
        loop {
            let has_failed = supervisor
                .as_mut()
                .map(|child| child.try_wait())
                .transpose()?
                .flatten()
                .is_some_and(|status| !status.success());
            let is_late = started.elapsed() > process::PATIENCE;
            match Run::read(folder)? {
                Some(run) if run.acknowledged || run.is_working() && is_late => return Ok(run),
                Some(run) if !run.is_working() => {
                    bail!("{} did not take the turn: {}", self.label(&run.agent), run.last_message)
                }
                Some(_) => {}
                None => ensure!(!has_failed && !is_late, "the run's supervisor did not start"),
            }
            interrupt::check()?;
            std::thread::sleep(POLL);
        }
    }

    /// Whether the turn of the run in `folder` is running this command.
    pub fn is_in_run(&self, folder: &Path) -> bool {
        self.site.environment.get(RUN_MARK).is_some_and(|own| Path::new(own).file_name() == folder.file_name())
    }

    fn write_order(&self, options: &RunOptions, turn: &Command, prompt: &str, folder: &Path) -> Result<()> {
        let bytes = |word: &std::ffi::OsStr| Bytes::from(Path::new(word));
        let order = Order {
            agent: options.agent.clone(),
            is_custom: self.custom.iter().any(|custom| custom.name == options.agent),
            program: bytes(turn.get_program()),
            arguments: turn.get_args().map(bytes).collect(),
            folder: turn.get_current_dir().unwrap_or(&self.site.worktree).into(),
        };
        durable::create_folders(durable::folder_of(folder))?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        durable::flush(durable::folder_of(folder))?;
        durable::write(&folder.join(PROMPT), prompt.as_bytes(), 0o600)?;
        durable::write(&folder.join(ORDER), &serde_json::to_vec(&order)?, 0o600)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        agent::{fixture::Machine, supervisor::watch},
        base::blocker::Stop,
    };

    const REPLY: &str = r#"{"type":"assistant","message":{"content":[{"type":"text","text":"ok token=abc"}]}}"#;

    fn options(permissions: Option<&str>) -> RunOptions {
        RunOptions { agent: "claude".into(), permissions: permissions.map(Into::into), ..RunOptions::default() }
    }

    /// Has two supervisors race over one order, and then dispatches it again.
    fn run(desk: &Machine, output: &str) -> Result<Run> {
        desk.program("bin/claude", &format!("cat >> prompts\necho '{output}'"));
        let (agents, folder, options) = (desk.agents(), desk.home.join("run"), options(Some("edit")));
        agents.write_order(&options, &agents.headless(&options, None, "go")?, "go", &folder)?;
        std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(|| watch(&folder).unwrap())).map(durable::joined));
        agents.dispatch(&options, None, "go", &folder, "/missing/git-handoff".as_ref())
    }

    #[test]
    fn the_prompt_is_given_once_and_the_output_can_be_followed() {
        let desk = Machine::new();
        let run = run(&desk, &format!("{REPLY}\n{}", r#"{"type":"result","is_error":false,"num_turns":1}"#)).unwrap();
        assert_eq!((run.state, run.last_message.as_str()), (RunState::Done, "ok token=[redacted]"));
        assert_eq!(fs::read_to_string(desk.worktree.join("prompts")).unwrap(), "go");
        let mut output = Vec::new();
        assert_eq!(Run::follow(&desk.home.join("run"), &mut output).unwrap(), run);
        assert_eq!(output, b"ok token=abc\n");
    }

    #[test]
    fn a_run_says_how_it_ended() {
        let denied = r#"{"type":"result","is_error":false,"num_turns":2,"permission_denials":[{}]}"#;
        assert_eq!(run(&Machine::new(), &format!("{REPLY}\n{denied}")).unwrap().state, RunState::Waiting);
        assert_eq!(run(&Machine::new(), REPLY).unwrap().state, RunState::Failed);
        let error = run(&Machine::new(), r#"{"type":"result","is_error":true,"result":"no credit"}"#).unwrap_err();
        assert_eq!(error.to_string(), "Claude did not take the turn: no credit");
    }

    #[test]
    fn a_run_without_its_supervisor_has_failed() {
        let desk = Machine::new();
        let folder = desk.home.join("run");
        Run { state: RunState::Working, ..run(&desk, REPLY).unwrap() }.record(&folder).unwrap();
        let lock = File::open(folder.join(LOCK)).unwrap();
        lock.lock().unwrap();
        assert_eq!(Run::read(&folder).unwrap().unwrap().state, RunState::Working);
        lock.unlock().unwrap();
        assert_eq!(Run::read(&folder).unwrap().unwrap().state, RunState::Failed);
    }

    #[test]
    fn every_obstacle_is_named_at_once() {
        let desk = Machine::new();
        desk.program("bin/claude", r#"echo '{"loggedIn": false}'; exit 1"#);
        let stop = Stop::of(
            &desk.agents().check_run(&RunOptions { effort: Some("heroic".into()), ..options(None) }).unwrap_err(),
        );
        assert!(["run-permissions", "run-login", "run-effort"].iter().all(|code| stop.has_code(code)), "{stop:?}");
    }
}
