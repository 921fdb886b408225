//! What a brief needs from a transcript, gathered in one pass and in bounded memory.

use std::collections::{BTreeSet, VecDeque};

use serde_json::Value;

use crate::{agent::records::Fields, base::text::printable};

/// Far more than a brief shows of any item, so that a secret is still whole when it is looked for.
const ITEM_LIMIT: usize = 8000;
const RECENT_LIMIT: usize = 20;
const LIST_LIMIT: usize = 500;
const DECISION_MARKS: [&str; 9] =
    ["decided", "decision", "instead of", "rather than", "we'll use", "i'll use", "going with", "chose", "root cause"];

/// The latest few distinct items, oldest first.
#[derive(Clone, Default)]
pub struct Recent(pub VecDeque<String>);

impl Recent {
    pub fn add(&mut self, item: &str) {
        let item = start(item.trim(), ITEM_LIMIT);
        if !item.is_empty() {
            self.0.retain(|known| known != item);
            self.0.push_back(item.into());
            self.0.drain(..self.0.len().saturating_sub(RECENT_LIMIT));
        }
    }
}

#[derive(Clone)]
pub struct Todo {
    pub text: String,
    pub is_open: bool,
}

#[derive(Clone, Default)]
pub struct Summary {
    pub title: Option<String>,
    /// The first prompt.
    pub goal: String,
    /// Those after the first.
    pub prompts: Recent,
    pub decisions: Recent,
    pub files: Recent,
    pub commands: Recent,
    pub errors: Recent,
    pub todos: Vec<Todo>,
    pub last_reply: String,
    /// Paths of plans, as the transcript gives them.
    pub plans: BTreeSet<String>,
    /// Files that the transcript points to, and that cannot travel.
    pub outside: BTreeSet<String>,
}

impl Summary {
    pub fn name(&mut self, title: &str) {
        if !title.trim().is_empty() {
            self.title = Some(start(title, ITEM_LIMIT).into());
        }
    }

    pub fn prompt(&mut self, text: &str) {
        let text = text.trim();
        // Agents put their own context and commands in the user's turns, wrapped in a tag such as `<session_context>`.
        let tag = text.strip_prefix('<').and_then(|rest| rest.split_once('>')).map(|(tag, _)| tag);
        if let Some(tag) = tag.filter(|tag| tag.contains(['-', '_']) && !tag.contains(' ')) {
            let after = text.rsplit_once(&format!("</{tag}>")).map_or("", |(_, after)| after);
            return self.prompt(start(after, ITEM_LIMIT));
        }
        match self.goal.is_empty() {
            true => self.goal = start(text, ITEM_LIMIT).into(),
            false => self.prompts.add(text),
        }
    }

    pub fn reply(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        self.last_reply = start(text.trim(), ITEM_LIMIT).into();
        for line in self.last_reply.lines() {
            let lower = line.to_lowercase();
            if DECISION_MARKS.iter().any(|mark| lower.contains(mark)) {
                self.decisions.add(line.trim_start_matches(['-', '*', ' ']));
            }
        }
    }

    /// A tool call, by the names that the agents give their tools and arguments.
    pub fn tool(&mut self, name: &str, input: &Value) {
        let first = |keys: &[&str]| keys.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
        match name.to_ascii_lowercase().as_str() {
            "bash" | "run_shell_command" => self.commands.add(first(&["command"])),
            "write" | "edit" | "multiedit" | "notebookedit" | "write_file" | "replace" => {
                self.files.add(first(&["file_path", "filePath", "path", "notebook_path"]));
            }
            "todowrite" | "write_todos" | "update_plan" => {
                self.todos.clear();
                input["todos"].items().iter().chain(input["plan"].items()).for_each(|todo| self.todo(todo));
            }
            "taskcreate" => self.todo(input),
            "taskupdate" if input["status"].is_string() => {
                // Tasks are numbered from 1 as they are made.
                let at = first(&["taskId"]).parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                if let Some(todo) = at.and_then(|at| self.todos.get_mut(at)) {
                    todo.is_open = is_open(input);
                }
            }
            _ => {}
        }
    }

    fn todo(&mut self, todo: &Value) {
        let text = ["content", "subject", "step", "description"].iter().find_map(|key| todo[key].as_str());
        if self.todos.len() < LIST_LIMIT {
            self.todos.push(Todo { text: start(text.unwrap_or_default(), ITEM_LIMIT).into(), is_open: is_open(todo) });
        }
    }
}

fn is_open(todo: &Value) -> bool {
    !matches!(todo["status"].text(), "completed" | "cancelled" | "deleted")
}

/// Adds a path from a transcript to one of a summary's lists.
pub fn note_path(paths: &mut BTreeSet<String>, path: &Value) {
    if (1..ITEM_LIMIT).contains(&path.text().len()) && paths.len() < LIST_LIMIT {
        paths.insert(path.text().into());
    }
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most `limit` characters, safe to print.
pub fn clip(text: &str, limit: usize) -> String {
    let text = printable(text);
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => text,
    }
}

pub fn one_line(text: &str, limit: usize) -> String {
    clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), limit)
}
