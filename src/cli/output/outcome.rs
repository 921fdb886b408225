//! What a command has to say, as text and as JSON.

use serde_json::{Value, json};

use crate::{
    base::{bytes::Bytes, text::some_of},
    flow::report::Report,
};

#[derive(Default)]
pub struct Outcome {
    /// The fields of the `--json` object.
    pub json: Value,
    /// For standard output.
    pub lines: Vec<String>,
    pub(super) hints: Vec<String>,
    /// It is the answer that was asked for, so `--quiet` leaves it.
    pub(super) is_answer: bool,
    pub code: u8,
}

impl Outcome {
    pub fn new(mut json: Value, lines: Vec<String>) -> Self {
        json["outcome"] = "done".into();
        Self { json, lines, ..Self::default() }
    }

    /// A report's fields, and its plain sentences.
    pub fn of(report: &Report) -> Self {
        let mut json =
            json!({ "outcome": if report.unchanged { "unchanged" } else { "done" }, "branch": report.branch });
        let mut put = |name: &str, value: Value| {
            if !value.is_null() && value != json!([]) {
                json[name] = value;
            }
        };
        put("path", json!(report.path));
        put("peer", json!(report.peer));
        put("conflicts", json!(report.marked));
        put("kept", json!(report.kept));
        put("edited_since", json!(report.edited_since));
        put("saved", report.surprises.iter().map(|(path, saved)| json!({ "path": path, "saved_as": saved })).collect());
        put("run", json!(report.run));
        put("deferred", json!(report.is_deferred.then_some(true)));
        put("notices", json!(report.notices));
        if let Some(handoff) = &report.handoff {
            for (name, value) in json!(handoff).as_object().into_iter().flatten() {
                put(name, value.clone());
            }
            json["left_behind"] = handoff.left_behind.iter().map(|left| json!(left.path)).collect();
        }
        Self { json, lines: [report.notices.clone(), path_lines(report)].concat(), ..Self::default() }
    }

    #[must_use]
    pub fn hint(mut self, hint: String) -> Self {
        self.hints.push(hint);
        self
    }

    #[must_use]
    pub fn always_shown(self) -> Self {
        Self { is_answer: true, ..self }
    }
}

pub(super) fn path_lines(report: &Report) -> Vec<String> {
    let listed = |label: &str, paths: &[Bytes]| (!paths.is_empty()).then(|| format!("  {label}: {}", some_of(paths)));
    let marked = report.marked.iter().map(|path| format!("  merged, with conflict markers to resolve: {path}"));
    let saved = report
        .surprises
        .iter()
        .map(|(path, saved)| format!("  {path} changed during the landing; that version is {saved}"));
    let lists =
        [listed("edits kept", &report.kept), listed("edited since it was sent, and not sent", &report.edited_since)];
    lists.into_iter().flatten().chain(marked).chain(saved).collect()
}
