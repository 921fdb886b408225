//! Reading where a worktree stands: its branch, upstream and unfinished operation.

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::{
    base::{bytes::Bytes, durable},
    git::{
        Oid, Repo,
        refs::{branch_ref, is_valid_branch},
    },
    sidecar::{
        capsule::Position,
        manifest::Upstream,
        operation::{self, Grammar, Instruction, Operation, grammar, instruction},
    },
};

pub fn position(repo: &Repo) -> Result<Position> {
    let head = repo.head()?;
    if head.branch.is_some() {
        return Ok(Position { branch: head.branch, tip: head.commit, detached: None });
    }
    for file in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
        let text = durable::read_if_present(&repo.git_dir.join(file))?.unwrap_or_default();
        let name = text.trim_ascii().to_str().unwrap_or_default();
        let branch = name.strip_prefix("refs/heads/").unwrap_or(name);
        if let Some(tip) = is_valid_branch(branch).then(|| repo.resolve(&branch_ref(branch))).transpose()?.flatten() {
            return Ok(Position { branch: Some(branch.into()), tip: Some(tip), detached: head.commit });
        }
    }
    Ok(Position { detached: head.commit, ..Position::default() })
}

pub fn upstream(repo: &Repo, branch: Option<&str>) -> Result<Option<Upstream>> {
    let setting = |key| repo.config.text(&format!("branch.{}.{key}", branch?));
    // A URL in place of a name could hold a password.
    let remote = setting("remote").filter(|remote| remote == "." || repo.remote_url(remote).is_some());
    let (Some(remote), Some(merge)) = (remote, setting("merge")) else { return Ok(None) };
    let merge = if merge.starts_with("refs/") { merge } else { branch_ref(&merge) };
    let tip = repo.tracking_ref(&remote, &merge).map(|name| repo.resolve(&name)).transpose()?.flatten();
    Ok(Some(Upstream { identity: repo.remote_identity(&remote), remote, merge, tip }))
}

/// The operation exactly as it lies on disk, with any files that are no known part of one.
pub fn raw_operation(repo: &Repo) -> Result<Operation> {
    let mut found = Operation::default();
    let mut paths = operation::FILES.map(|name| repo.git_dir.join(name)).to_vec();
    for folder in operation::FOLDERS {
        paths.extend(durable::list(&repo.git_dir.join(folder))?.into_iter().filter(|path| path.is_file()));
    }
    for path in paths {
        if let Some(text) = durable::read_if_present(&path)? {
            found.files.insert(path.strip_prefix(&repo.git_dir)?.to_string_lossy().into(), text.into());
        }
    }
    for name in operation::REFS {
        found.refs.extend(repo.resolve(name)?.map(|id| (name.into(), id)));
    }
    if found.name().is_some() {
        found.refs.extend(repo.resolve(operation::ORIG_HEAD)?.map(|id| (operation::ORIG_HEAD.into(), id)));
        for folder in operation::REF_FOLDERS {
            found.refs.extend(repo.list_refs(folder)?);
        }
    }
    let full_ids = found
        .files
        .iter()
        .filter(|(path, _)| grammar(path) != Some(Grammar::Inert))
        .flat_map(|(_, text)| text.fields());
    let named = full_ids.filter_map(|word| Oid::parse(word).ok()).chain(found.refs.values().copied());
    found.commits = named.filter(|id| repo.has_commit(*id)).collect();
    found.refs.retain(|_, id| found.commits.contains(id));
    Ok(found)
}

/// The operation in the form that travels: known files only, no comments in to-do lists, and every commit by its full
/// id, since a short one may be ambiguous elsewhere. Also returns the files that were left out.
pub fn portable_operation(repo: &Repo) -> Result<(Operation, Vec<String>)> {
    let mut found = raw_operation(repo)?;
    let unknown = found.files.extract_if(.., |path, _| grammar(path).is_none()).map(|(path, _)| path).collect();
    for (path, text) in &mut found.files {
        let lines: Vec<Line<'_>> = match grammar(path) {
            Some(Grammar::Commits) => text.lines().map(|line| (line, line.fields().collect())).collect(),
            Some(Grammar::Todo) => todo_lines(text)?,
            _ => continue,
        };
        let words: Vec<&[u8]> = lines.iter().flat_map(|(_, words)| words).copied().collect();
        let mut commits = repo.find_commits(&words)?.into_iter();
        let mut written = Vec::new();
        for (line, words) in &lines {
            let mut line = line.to_vec();
            for (word, commit) in words.iter().zip(commits.by_ref()) {
                found.commits.extend(commit);
                if grammar(path) == Some(Grammar::Commits)
                    || matches!(instruction(&line)?, Some(Instruction::Commit(_)))
                {
                    let commit =
                        commit.with_context(|| format!("{path} names {}, which is no commit", Bytes::from(*word)))?;
                    // The word follows the command and its flag, either of which could hold the same letters.
                    let at =
                        line.find([b" ", *word].concat()).or(line.find([b"\t", *word].concat())).map_or(0, |at| at + 1);
                    line.splice(at..at + word.len(), commit.to_string().into_bytes());
                }
            }
            written.extend(line.into_iter().chain([b'\n']));
        }
        *text = written.into();
    }
    Ok((found, unknown))
}

/// A line, with the words in it that may name commits.
type Line<'a> = (&'a [u8], Vec<&'a [u8]>);

fn todo_lines(todo: &[u8]) -> Result<Vec<Line<'_>>> {
    let mut lines = Vec::new();
    for line in todo.lines() {
        match instruction(line)? {
            Some(Instruction::Commit(word)) => lines.push((line, vec![word])),
            Some(Instruction::Labelled(words)) => lines.push((line, words)),
            Some(_) => lines.push((line, Vec::new())),
            None => {}
        }
    }
    Ok(lines)
}
