//! One call of a guard: what the agent tells it, and how it refuses.

use std::{
    io::{BufReader, Read},
    path::PathBuf,
};

use serde::Deserialize;

use crate::agent::adapters::BUILT_IN;

/// What an agent tells its guard. To allow it, print nothing and exit 0.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct HookCall {
    /// Where the agent is working. Without it, use the hook's own folder.
    pub cwd: Option<PathBuf>,
    hook_event_name: String,
}

/// What the guard prints, and its exit status.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub stdout: String,
    pub stderr: String,
    pub status: u8,
}

impl HookCall {
    /// Reads the hook's standard input. What cannot be understood counts as empty.
    pub fn read(input: impl Read) -> Self {
        Self::deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(input))).unwrap_or_default()
    }

    /// Refuses the prompt or tool call with `message`, and ends the turn where the agent lets a hook do so.
    pub fn refusal(&self, agent: &str, message: &str) -> Refusal {
        let is_tool_call = matches!(self.hook_event_name.as_str(), "PreToolUse" | "BeforeTool");
        let agent = BUILT_IN.into_iter().find(|known| known.name() == agent).filter(|_| is_tool_call);
        match agent.and_then(|agent| agent.end_of_turn(message)) {
            Some(answer) => Refusal { stdout: format!("{answer}\n"), stderr: String::new(), status: 0 },
            None => Refusal { stdout: String::new(), stderr: format!("{message}\n"), status: 2 },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_prompt_is_refused_and_a_tool_call_ends_the_turn() {
        let call =
            |event| HookCall::read(format!(r#"{{"cwd":"/a b","hook_event_name":"{event}","more":[1]}}"#).as_bytes());
        assert_eq!(call("UserPromptSubmit").cwd.unwrap(), Path::new("/a b"));
        let refusal = call("UserPromptSubmit").refusal("claude", "desk has it");
        assert_eq!((refusal.status, refusal.stderr.as_str()), (2, "desk has it\n"));
        assert!(call("PreToolUse").refusal("claude", "desk has it").stdout.contains(r#""continue":false"#));
        assert_eq!(HookCall::read(&b"not json"[..]).cwd, None);
    }
}
