//! The brief: what another agent, or a person, needs to carry on. No model is asked.

pub mod redact;
pub mod summary;

use std::{fmt::Write, path::PathBuf};

use anyhow::Result;

use self::{
    redact::{redact, without_folder},
    summary::{Recent, Summary, clip, one_line},
};
use super::{Agents, Found};
use crate::sidecar::limits::BRIEF_CHARACTERS;

/// Where the work came from. Any part may be empty.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub machine: &'a str,
    pub branch: &'a str,
    pub commit: &'a str,
    pub note: &'a str,
    /// The lane's changed paths; the first few are listed.
    pub changed: &'a [String],
}

impl Agents {
    /// For a note, a title or a URL: drops secret-shaped values, and turns this machine's paths into `<repo>` and `~`.
    pub fn redact(&self, text: &str) -> String {
        let text = without_folder(&redact(text), &self.site.worktree, "<repo>");
        without_folder(&text, self.site.environment.home(), "~")
    }

    /// The brief of the first of `found`, or of the lane alone: redacted, and at most [`BRIEF_CHARACTERS`] characters.
    /// A transcript of any size will do.
    pub fn brief(&self, found: &[Found], origin: &Origin<'_>) -> Result<String> {
        let summary = found.first().map(|found| self.summary(found)).transpose()?.unwrap_or_default();
        let agent = found.first().map(|found| self.label(&found.agent)).unwrap_or_default();
        Ok(clip(self.render(&summary, &agent, origin).trim_end(), BRIEF_CHARACTERS))
    }

    /// Each section has a budget of its own, so that a long one cannot crowd out the next step.
    fn render(&self, summary: &Summary, agent: &str, origin: &Origin<'_>) -> String {
        let prose = |text: &str, limit| clip(self.redact(text).trim(), limit);
        let list = |items: &mut dyn Iterator<Item = &String>, count, limit| {
            items.take(count).map(|item| format!("- {}\n", one_line(&self.redact(item), limit))).collect::<String>()
        };
        let latest = |Recent(items): &Recent, count: usize, limit| {
            list(&mut items.iter().skip(items.len().saturating_sub(count)), count, limit)
        };
        let source =
            [("Machine", origin.machine), ("Branch", origin.branch), ("Commit", origin.commit), ("Agent", agent)];
        let source =
            source.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}"));
        let mut open = summary.todos.iter().filter(|todo| todo.is_open).map(|todo| &todo.text);
        let next_todo = open.clone().next().map_or("", String::as_str);
        let sections = [
            ("Where this came from", list(&mut source.collect::<Vec<_>>().iter(), 4, 120)),
            ("Goal", prose(&summary.goal, 1800)),
            ("Later requests", latest(&summary.prompts, 5, 300)),
            ("Decisions", latest(&summary.decisions, 6, 220)),
            ("Recent files", latest(&summary.files, 12, 110)),
            ("Changed paths", list(&mut origin.changed.iter(), 10, 100)),
            ("Recent commands", latest(&summary.commands, 8, 160)),
            ("Recent errors", latest(&summary.errors, 4, 280)),
            ("Open todos", list(&mut open, 12, 130)),
            ("Last reply", prose(&summary.last_reply, 1800)),
            ("Next step", prose(if origin.note.trim().is_empty() { next_todo } else { origin.note }, 2000)),
        ];
        let mut brief = String::from("# Handoff brief\n");
        for (heading, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
            let _ = write!(brief, "\n## {heading}\n{}\n", body.trim_end());
        }
        brief
    }
}

/// The first prompt at the destination. Give `brief` when the agent starts without the conversation. `None` if there
/// is nothing to say.
pub fn opening(brief: Option<&str>, attachments: &[PathBuf], request: Option<&str>) -> Option<String> {
    let brief = brief.map(|brief| {
        format!("This work was handed over. <repo> is this checkout.\n\n{}", clip(brief, BRIEF_CHARACTERS))
    });
    let paths: String = attachments.iter().map(|path| format!("\n- {}", path.display())).collect();
    let attachments = (!paths.is_empty()).then(|| format!("These files came with the work, and are now at:{paths}"));
    let parts: Vec<String> = [brief, attachments, request.map(Into::into)].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::fixture::{Machine, claude_says};

    #[test]
    fn a_brief_tells_the_story_without_secrets_or_local_paths() {
        let laptop = Machine::new();
        let call = |name, input| json!([{ "type": "tool_use", "name": name, "input": input }]);
        laptop.claude_transcript(&[
            claude_says("user", json!("<system-reminder>ignore</system-reminder>\nFix the retry; password=hunter2")),
            claude_says("assistant", call("Edit", json!({ "file_path": laptop.worktree.join("src/retry.rs") }))),
            claude_says("assistant", call("Bash", json!({ "command": "cargo test" }))),
            claude_says("user", json!([{ "type": "tool_result", "is_error": true, "content": "1 test failed" }])),
            claude_says("assistant", call("TaskCreate", json!({ "subject": "Reproduce" }))),
            claude_says("assistant", call("TaskCreate", json!({ "subject": "Add jitter" }))),
            claude_says("assistant", call("TaskUpdate", json!({ "taskId": "1", "status": "completed" }))),
            claude_says("assistant", json!("I chose backoff.")),
        ]);
        let agents = laptop.agents();
        let brief = agents.brief(&agents.find(&[], &[]).unwrap(), &Origin { branch: "fix", ..Origin::default() });
        let expected = "# Handoff brief\n\n## Where this came from\n- Branch: fix\n- Agent: Claude\n\n\
            ## Goal\nFix the retry; password=[redacted]\n\n## Decisions\n- I chose backoff.\n\n\
            ## Recent files\n- <repo>/src/retry.rs\n\n## Recent commands\n- cargo test\n\n\
            ## Recent errors\n- 1 test failed\n\n## Open todos\n- Add jitter\n\n\
            ## Last reply\nI chose backoff.\n\n## Next step\nAdd jitter";
        assert_eq!(brief.unwrap(), expected);
    }

    #[test]
    fn the_fullest_brief_fits_with_its_last_section() {
        let (mut summary, long) = (Summary::default(), "é".repeat(2500));
        let changed: Vec<String> = (0..30).map(|n| format!("{n} chose {long}")).collect();
        for text in &changed {
            summary.prompt(text);
            summary.reply(text);
            summary.errors.add(text);
            for tool in ["Bash", "Edit", "TaskCreate"] {
                summary.tool(tool, &json!({ "command": text, "path": text, "subject": text }));
            }
        }
        let origin = Origin { machine: &long, branch: &long, commit: &long, note: &long, changed: &changed };
        let length = Machine::new().agents().render(&summary, &long, &origin).chars().count();
        assert!((14_000..=BRIEF_CHARACTERS).contains(&length), "{length}");
    }
}
