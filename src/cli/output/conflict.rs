//! What to say of a conflict, and the ways out of it.

use crate::{
    base::{bytes::Bytes, text::count},
    cli::command_line::CommandLine,
};

/// Among paths, a conversation is named `<agent> conversation <id>`.
fn is_conversation(name: &Bytes) -> bool {
    matches!(name.to_string().split(' ').collect::<Vec<_>>()[..], [_, "conversation", _])
}

fn conversations(conflicts: &[Bytes]) -> usize {
    conflicts.iter().filter(|name| is_conversation(name)).count()
}

pub fn title(conflicts: &[Bytes]) -> String {
    let conversations = conversations(conflicts);
    let kinds = [(conflicts.len() - conversations, "path"), (conversations, "conversation")];
    let counts: Vec<_> =
        kinds.into_iter().filter(|(number, _)| *number > 0).map(|(number, kind)| count(number, kind)).collect();
    format!("both sides changed {}, so nothing was written", counts.join(" and "))
}

pub fn advice(conflicts: &[Bytes], typed: &CommandLine) -> String {
    let (again, conversations) = (typed.without("--merge"), conversations(conflicts));
    let theirs = format!("let the incoming side win: {again} --theirs");
    let first_way = match typed.subcommand() {
        Some("undo") => return format!("put those edits aside, and undo: {again} --force"),
        Some("ff" | "abort" | "release") => return "move them out of the way, then run the same command".into(),
        _ if conversations == conflicts.len() => format!("leave it, and take the brief: {typed} --conversation brief"),
        _ if typed.has("--merge") => return format!("these cannot be merged by lines; {theirs}"),
        _ if conversations > 0 => format!("merge the files line by line: {again} --merge --conversation brief"),
        _ => format!("merge line by line:           {again} --merge"),
    };
    format!("{first_way}\nor {theirs}\n`git handoff undo` takes either back")
}
