//! What a command did, and assertions on it that show the whole of it when they fail.

use std::fmt;

use serde_json::Value;

use super::Machine;

#[derive(Clone)]
pub struct Output {
    pub machine: Machine,
    pub script: String,
    /// As a shell reports it: 128 and the signal for a killed process.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\n{}$ {}\n{}{}[exit {}]", self.machine.name, self.script, self.stdout, self.stderr, self.code)
    }
}

impl Output {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code == code, "expected exit {code}{self}");
        self
    }

    #[track_caller]
    pub fn fails(&self) -> &Self {
        assert!(self.code != 0, "expected a failure{self}");
        self
    }

    pub fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn mentions(&self, text: &str) -> &Self {
        assert!(self.contains(text), "expected a mention of {text:?}{self}");
        self
    }

    #[track_caller]
    pub fn never_mentions(&self, text: &str) -> &Self {
        assert!(!self.contains(text), "expected no mention of {text:?}{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected one JSON object: {error}{self}"),
        }
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> String {
        let json = self.json();
        let Some(text) = json[name].as_str() else { panic!("expected the field {name}{self}") };
        text.to_owned()
    }

    /// A list of paths, sorted. A missing list is an empty one.
    #[track_caller]
    pub fn paths(&self, name: &str) -> Vec<String> {
        let mut paths: Vec<String> =
            serde_json::from_value::<Option<_>>(self.json()[name].take()).unwrap().unwrap_or_default();
        paths.sort();
        paths
    }

    /// The exit code and the `outcome` agree, and the outcome is one of `allowed`.
    #[track_caller]
    pub fn outcome_in(&self, allowed: &[&str]) -> &Self {
        let outcome = self.field("outcome");
        assert!(allowed.contains(&outcome.as_str()), "expected an outcome in {allowed:?}{self}");
        self.exits(match outcome.as_str() {
            "failed" => 1,
            "blocked" => 3,
            "conflict" => 4,
            "unknown" => 5,
            _ => 0,
        })
    }

    #[track_caller]
    pub fn done(&self) -> &Self {
        self.outcome_in(&["done"])
    }

    #[track_caller]
    pub fn unchanged(&self) -> &Self {
        self.outcome_in(&["unchanged"])
    }

    /// A command that was run again has finished its handoff, or found it finished.
    #[track_caller]
    pub fn finished(&self) -> &Self {
        self.outcome_in(&["done", "unchanged"])
    }

    #[track_caller]
    pub fn unknown(&self) -> &Self {
        self.outcome_in(&["unknown"])
    }

    /// Blocked or failed, where the contract does not say which.
    #[track_caller]
    pub fn refused(&self) -> &Self {
        self.outcome_in(&["blocked", "failed"])
    }

    #[track_caller]
    pub fn conflicts(&self, paths: &[&str]) -> &Self {
        assert_eq!(self.outcome_in(&["conflict"]).paths("conflicts"), paths, "{self}");
        self
    }

    #[track_caller]
    pub fn blocked(&self, code: &str) -> &Self {
        assert!(!self.outcome_in(&["blocked"]).fix(code).is_empty(), "{code} has no fix{self}");
        self
    }

    #[track_caller]
    pub fn fix(&self, code: &str) -> String {
        let json = self.json();
        let blocker = json["blockers"].as_array().into_iter().flatten().find(|blocker| blocker["code"] == code);
        let Some(blocker) = blocker else { panic!("expected the blocker {code}{self}") };
        blocker["fix"].as_str().unwrap_or_default().to_owned()
    }

    /// Runs the fix of the blocker `code` in a shell, where the blocked command ran. It must succeed.
    #[track_caller]
    pub fn run_fix(&self, code: &str) {
        self.machine.sh(&self.blocked(code).fix(code));
    }
}
