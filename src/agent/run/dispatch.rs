//! Starts a run under its supervisor, at most once.

use std::{
    ffi::OsStr,
    fs::{self},
    os::unix::fs::DirBuilderExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};

use super::{ORDER, Order, POLL, PROMPT, Run};
use crate::{
    agent::{Agents, Conversation, RunOptions, process, site::RUN_MARK},
    base::{bytes::Bytes, durable, interrupt},
};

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
            supervisor = Some(start_supervisor(program, &turn, folder)?);
        }
        let started = Instant::now();
        loop {
            let exit = supervisor.as_mut().map(Child::try_wait).transpose()?.flatten();
            let has_failed = exit.is_some_and(|status| !status.success());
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
        let bytes = |word: &OsStr| Bytes::from(Path::new(word));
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

/// With the environment that `turn` is to have.
fn start_supervisor(program: &Path, turn: &Command, folder: &Path) -> Result<Child> {
    // Git sets these for the command that it runs, and they would tie the agent's own Git calls to ours.
    let is_gits =
        |name: &OsStr| ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"].iter().any(|set| name == *set);
    let variables = turn.get_envs().filter(|(name, _)| !is_gits(name)).filter_map(|(name, value)| Some((name, value?)));
    let mut command = Command::new(program);
    command.arg("supervise").arg(std::path::absolute(folder)?).current_dir("/");
    command.env_clear().envs(variables).env(RUN_MARK, folder);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().with_context(|| format!("cannot start {}", program.display()))
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;
    use crate::{
        agent::{
            fixture::Machine,
            run::{LOCK, RunState, supervisor::watch},
        },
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
        std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(|| watch(&folder).unwrap())).map(crate::base::threads::joined)
        });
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
