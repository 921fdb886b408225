//! Commands that are still running, and the fail points that stop them.

use std::{
    fs,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{self, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, setsid};

use super::{Machine, Output};

/// Turns a hang into a failure. No test measures time.
const PATIENCE: Duration = Duration::from_secs(120);
const GLANCE: Duration = Duration::from_millis(5);

/// A script in a session of its own, which ends when this is dropped.
pub struct Running {
    group: Pid,
    machine: Machine,
    script: String,
    ending: mpsc::Receiver<process::Output>,
    ended: Option<Output>,
}

impl Running {
    pub(super) fn start(mut command: Command, machine: &Machine, script: &str) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: `setsid` is async-signal-safe. It leaves the script without a terminal to prompt on.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        let child = command.spawn().unwrap_or_else(|error| panic!("no shell in {:?}: {error}", machine.folder));
        let group = Pid::from_child(&child);
        let (sender, ending) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        Self { group, machine: machine.clone(), script: script.into(), ending, ended: None }
    }

    fn ends_within(&mut self, time: Duration) -> bool {
        if self.ended.is_none() {
            self.ended = self.ending.recv_timeout(time).ok().map(|ended| Output {
                machine: self.machine.clone(),
                script: self.script.clone(),
                code: ended.status.code().unwrap_or_else(|| 128 + ended.status.signal().unwrap()),
                stdout: String::from_utf8_lossy(&ended.stdout).into_owned(),
                stderr: String::from_utf8_lossy(&ended.stderr).into_owned(),
            });
        }
        self.ended.is_some()
    }

    /// Polls until `condition` holds (true) or the script ends (false).
    #[track_caller]
    pub fn runs_until(&mut self, mut condition: impl FnMut() -> bool) -> bool {
        for _ in 0..PATIENCE.as_millis() / GLANCE.as_millis() {
            if condition() {
                return true;
            }
            if self.ends_within(GLANCE) {
                return false;
            }
        }
        panic!("{} hangs in: {}", self.machine.name, self.script);
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        assert!(self.ends_within(PATIENCE), "{} hangs in: {}", self.machine.name, self.script);
        self.ended.clone().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.ends_within(Duration::ZERO) {
            kill_process_group(self.group, Signal::KILL).ok();
        }
    }
}

/// A `git handoff` of which one process stands still at a fail point.
pub struct Paused {
    pub point: String,
    process: Pid,
    running: Running,
}

impl Paused {
    pub fn signal(&self, signal: Signal) {
        kill_process(self.process, signal).ok();
    }

    #[track_caller]
    pub fn resume(mut self) -> Output {
        // The process reports its point just before it stops, so one signal could come too early.
        self.running.runs_until(|| kill_process(self.process, Signal::CONT).is_err());
        self.running.wait()
    }

    /// Waits for the command to give up on the process that stands still.
    #[track_caller]
    pub fn wait(self) -> Output {
        self.running.wait()
    }
}

impl Machine {
    fn fail_log(&self) -> PathBuf {
        self.home.join("fail-point")
    }

    fn failing_at(&self, order: &str) -> Self {
        fs::remove_file(self.fail_log()).ok();
        self.with("GIT_HANDOFF_FAIL", order).with("GIT_HANDOFF_FAIL_LOG", self.fail_log().to_str().unwrap())
    }

    fn point_reached(&self) -> Option<(Pid, String)> {
        let log = fs::read_to_string(self.fail_log()).ok()?;
        let (process, point) = log.split_once(' ')?;
        Some((Pid::from_raw(process.parse().ok()?)?, point.to_owned()))
    }

    /// Runs a handoff command that fails at `order` (`<side>:<n>:<how>`). Gives the point's name, if there is one.
    #[track_caller]
    pub fn handoff_failing_at(&self, order: &str, arguments: &str) -> (Output, Option<String>) {
        // All descendants inherit descriptor 9, so this also waits for those that outlive a killed parent.
        let output = self.failing_at(order).try_sh(&format!("exec 9>&2; git handoff {arguments} --json"));
        (output, self.point_reached().map(|(_, point)| point))
    }

    /// Starts a handoff command and holds `side` at its `n`th point, unless the command ends sooner.
    #[track_caller]
    pub fn handoff_paused_at(&self, side: &str, n: usize, arguments: &str) -> Option<Paused> {
        let mut running = self.failing_at(&format!("{side}:{n}:stop")).start_handoff(arguments);
        running.runs_until(|| self.point_reached().is_some());
        self.point_reached().map(|(process, point)| Paused { point, process, running })
    }
}
