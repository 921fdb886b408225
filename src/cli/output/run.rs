//! How a run is doing, in words.

use crate::{
    agent::{Run, RunState, label},
    base::{clock, text::shell_word},
    flow::conversation::runs::RunStatus,
};

/// "Claude: working, started 5 minutes ago".
pub fn state(run: &Run) -> String {
    let word = match run.state {
        RunState::Working => "working",
        RunState::Waiting => "waiting for a permission that the run lacked",
        RunState::Done => "done",
        RunState::Failed => "failed",
    };
    let ended = run.ended.map(|time| format!(", ended {}", clock::ago(time))).unwrap_or_default();
    format!("{}: {word}, started {}{ended}", label(&run.agent), clock::ago(run.started))
}

/// Goes under its lane, in `status`.
pub fn lines(status: &RunStatus) -> Vec<String> {
    let changes = if status.diffstat.is_empty() { "no changes" } else { &status.diffstat };
    let said = Some(&status.run.last_message).filter(|said| !said.is_empty()).map(|said| format!("    last: {said}"));
    [format!("    {}; {changes}", state(&status.run))].into_iter().chain(said).collect()
}

/// Ends the summary of a handoff with `--run`. `machine` is `None` for this one.
pub fn started(run: &Run, machine: Option<&str>) -> String {
    let attach = format!("git handoff attach {}", machine.map(shell_word).unwrap_or_default());
    let how = match run.state {
        RunState::Working if run.acknowledged => "is working",
        RunState::Working => "was started, and its model has not answered yet",
        RunState::Failed => "took the turn, and failed",
        RunState::Waiting | RunState::Done => "has taken its turn",
    };
    format!("{} {how}. See its output with: {}", label(&run.agent), attach.trim_end())
}
