//! An unfinished merge, rebase, am, cherry-pick, revert or bisect. Git acts on these files, and some can make it run
//! programs or move branches, so each has a grammar and nothing outside the grammar is ever written.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::capsule::Position;
use crate::{
    base::bytes::Bytes,
    git::{
        Oid,
        config::Config,
        refs::{branch_ref, is_valid_ref},
    },
};

pub const FOLDERS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
pub const FILES: [&str; 10] = [
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "SQUASH_MSG",
    "BISECT_START",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_TERMS",
    "BISECT_ANCESTORS_OK",
    "BISECT_FIRST_PARENT",
];
pub const REFS: [&str; 6] =
    ["CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH", "BISECT_HEAD", "BISECT_EXPECTED_REV"];
pub const REF_FOLDERS: [&str; 2] = ["refs/bisect/", "refs/rewritten/"];
/// `am --abort` goes back to it. Outside an operation it is a leftover, and stays where it is.
pub const ORIG_HEAD: &str = "ORIG_HEAD";

const INERT: &str = "allow_rerere_autoupdate applying author-script cdate_is_adate current-fixups dirtyindex done \
    drop_redundant_commits dropped end final-commit git-rebase-todo.backup gpg_sign_opt ignore_date info interactive \
    keep keep_redundant_commits last message message-fixup message-squash messageid msg msgnum next \
    no-reschedule-failed-exec patch quiet quoted-cr rebasing rerere-autoupdate reschedule-failed-exec scissors sign \
    signoff strategy_opts threeway trailer utf8 verbose";
const STRATEGIES: [&str; 6] = ["ort", "recursive", "resolve", "octopus", "ours", "subtree"];
const APPLY_OPTIONS: [&str; 9] = [
    "--whitespace=",
    "--ignore-space-change",
    "--ignore-whitespace",
    "--directory=",
    "--exclude=",
    "--include=",
    "--reject",
    "-C",
    "-p",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// By path under the worktree's Git folder.
    pub files: BTreeMap<String, Bytes>,
    pub refs: BTreeMap<String, Oid>,
    /// Every commit that they name. No ref reaches some, such as an autostash.
    pub commits: BTreeSet<Oid>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    /// Git only shows it, or treats it as data.
    Inert,
    Commits,
    /// Commits that were rewritten, of which some may be gone.
    PastCommits,
    HeadName,
    BisectStart,
    Todo,
    Strategy,
    SequencerOptions,
    ApplyOptions,
    Labels,
    OtherBranches,
}

/// `None` for a file that is no known part of an operation.
pub fn grammar(path: &str) -> Option<Grammar> {
    let Some((folder, name)) = path.split_once('/') else {
        return FILES.contains(&path).then_some(match path {
            "MERGE_HEAD" => Grammar::Commits,
            "BISECT_START" => Grammar::BisectStart,
            _ => Grammar::Inert,
        });
    };
    let is_patch = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit());
    FOLDERS.contains(&folder).then_some(match name {
        "onto" | "orig-head" | "autostash" | "amend" | "stopped-sha" | "squash-onto" | "head" | "original-commit" => {
            Grammar::Commits
        }
        "rewritten" | "rewritten-list" | "rewritten-pending" | "abort-safety" => Grammar::PastCommits,
        "head-name" => Grammar::HeadName,
        "git-rebase-todo" | "todo" => Grammar::Todo,
        "strategy" => Grammar::Strategy,
        "opts" => Grammar::SequencerOptions,
        "apply-opt" => Grammar::ApplyOptions,
        "refs-to-delete" => Grammar::Labels,
        "update-refs" => Grammar::OtherBranches,
        _ if is_patch || INERT.split(' ').any(|inert| inert == name) => Grammar::Inert,
        _ => return None,
    })
}

/// One line of a to-do list.
#[derive(Debug, PartialEq)]
pub enum Instruction<'a> {
    /// Names a commit by this word of the line.
    Commit(&'a [u8]),
    /// Names commits by label, or by these words.
    Labelled(Vec<&'a [u8]>),
    Exec,
    UpdateRef,
    Plain,
}

/// `None` for a blank line or a comment, whatever the comment character.
pub fn instruction(line: &[u8]) -> Result<Option<Instruction<'_>>> {
    let mut words = line.split(|byte| b" \t\r".contains(byte)).filter(|word| !word.is_empty()).peekable();
    let Some(command) = words.next().filter(|word| word[0].is_ascii_alphanumeric()) else { return Ok(None) };
    let has_flag = words.next_if(|word| matches!(*word, b"-C" | b"-c")).is_some();
    Ok(Some(match command.to_str().unwrap_or_default() {
        "pick" | "p" | "revert" | "edit" | "e" | "reword" | "r" | "fixup" | "f" | "squash" | "s" | "drop" | "d" => {
            Instruction::Commit(words.next().context("a to-do line names no commit")?)
        }
        "merge" | "m" if has_flag => Instruction::Commit(words.next().context("a to-do line names no commit")?),
        "merge" | "m" | "reset" | "t" => Instruction::Labelled(words.take_while(|word| *word != b"#").collect()),
        "exec" | "x" => Instruction::Exec,
        "update-ref" | "u" => Instruction::UpdateRef,
        "label" | "l" | "break" | "b" | "noop" => Instruction::Plain,
        _ => bail!("the to-do line {} is not understood", Bytes::from(line)),
    }))
}

impl Operation {
    /// Git's word for what is under way.
    pub fn name(&self) -> Option<&'static str> {
        let has = |start: &str| self.files.keys().chain(self.refs.keys()).any(|name| name.starts_with(start));
        let signs = [
            ("rebase-apply/applying", "am"),
            ("rebase-", "rebase"),
            ("MERGE_HEAD", "merge"),
            ("REVERT_HEAD", "revert"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("sequencer/", "cherry-pick"),
            ("BISECT_START", "bisect"),
        ];
        signs.into_iter().find(|(sign, _)| has(sign)).map(|(_, name)| name)
    }

    fn files_of(&self, wanted: Grammar) -> impl Iterator<Item = &Bytes> {
        self.files.iter().filter(move |(path, _)| grammar(path) == Some(wanted)).map(|(_, text)| text)
    }

    /// The commands that continuing would run.
    pub fn exec_lines(&self) -> Vec<Bytes> {
        let lines = self.files_of(Grammar::Todo).flat_map(|todo| todo.lines());
        lines.filter(|line| matches!(instruction(line), Ok(Some(Instruction::Exec)))).map(Bytes::from).collect()
    }

    /// The same operation on a branch of another name.
    #[must_use]
    pub fn renamed(&self, from: Option<&str>, to: Option<&str>) -> Self {
        let mut renamed = self.clone();
        let (Some(from), Some(to)) = (from, to) else { return renamed };
        for (path, text) in &mut renamed.files {
            match grammar(path) {
                Some(Grammar::HeadName) if text.starts_with(b"refs/") => {
                    *text = format!("{}\n", branch_ref(to)).as_str().into()
                }
                Some(Grammar::BisectStart) if text.trim_ascii() == from.as_bytes() => {
                    *text = format!("{to}\n").as_str().into()
                }
                _ => {}
            }
        }
        renamed
    }

    /// Fails unless continuing or aborting would run only Git itself and the `exec` lines, and move only this lane.
    pub fn check(&self, position: &Position) -> Result<()> {
        for (name, id) in &self.refs {
            let in_folder = REF_FOLDERS.iter().any(|folder| name.starts_with(folder)) && is_valid_ref(name);
            ensure!(
                in_folder || name == ORIG_HEAD || REFS.contains(&name.as_str()),
                "an operation has no ref {name:?}"
            );
            ensure!(self.commits.contains(id), "{name} names a commit that does not travel");
        }
        self.files
            .iter()
            .try_for_each(|(path, text)| self.check_file(path, text, position).with_context(|| format!("in {path:?}")))
    }

    fn check_file(&self, path: &str, text: &[u8], position: &Position) -> Result<()> {
        let travels = |word: &[u8]| {
            ensure!(self.commits.contains(&Oid::parse(word)?), "a commit that it names does not travel");
            Ok(())
        };
        let is_built_in = |name: &[u8]| {
            ensure!(
                STRATEGIES.iter().any(|known| known.as_bytes() == name),
                "the strategy {} is not built in",
                Bytes::from(name)
            );
            Ok(())
        };
        let (word, branch) = (text.strip_suffix(b"\n").unwrap_or(text), position.branch.as_deref());
        match grammar(path).context("an operation has no such file")? {
            Grammar::Inert => {}
            Grammar::Commits => text.fields().try_for_each(travels)?,
            Grammar::PastCommits => text.fields().try_for_each(|word| Oid::parse(word).map(drop))?,
            Grammar::HeadName => {
                let is_ours =
                    word == b"detached HEAD" || branch.is_some_and(|branch| word == branch_ref(branch).as_bytes());
                ensure!(is_ours, "the rebase is of another branch, {}", Bytes::from(word));
            }
            Grammar::BisectStart if branch.is_some_and(|branch| word == branch.as_bytes()) => {}
            Grammar::BisectStart => travels(word).context("the bisect began on another branch")?,
            Grammar::Todo => {
                for line in text.lines() {
                    match instruction(line)?.context("it has a comment")? {
                        Instruction::Commit(word) => travels(word)?,
                        Instruction::UpdateRef => bail!("the rebase would move another branch: {}", Bytes::from(line)),
                        _ => {}
                    }
                }
            }
            Grammar::Strategy => is_built_in(word)?,
            Grammar::SequencerOptions => {
                Config::parse(text)?
                    .all("options.strategy")
                    .iter()
                    .try_for_each(|name| is_built_in(name.as_bytes()))?;
            }
            Grammar::ApplyOptions => {
                for option in shlex::bytes::split(text).context("its quoting is malformed")? {
                    let is_known = APPLY_OPTIONS.iter().any(|known| option.starts_with(known.as_bytes()));
                    ensure!(is_known, "git am has no option {}", Bytes::from(option));
                }
            }
            Grammar::Labels => {
                let is_label = |line: &[u8]| {
                    line.to_str().is_ok_and(|name| name.starts_with(REF_FOLDERS[1]) && is_valid_ref(name))
                };
                ensure!(text.lines().all(is_label), "the rebase would delete a ref that is not its own");
            }
            Grammar::OtherBranches => ensure!(word.is_empty(), "the rebase would move other branches"),
        }
        Ok(())
    }
}

/// What is left of an operation that is given up.
#[derive(Clone, Copy)]
pub enum Leaving {
    Nothing,
    FilesAndCommits,
}

/// The arguments with which `git` gives up the operation of that name.
pub fn give_up(name: &str, leaving: Leaving) -> String {
    match (name, leaving) {
        ("bisect", _) => "bisect reset".into(),
        (_, Leaving::Nothing) => format!("{name} --abort"),
        (_, Leaving::FilesAndCommits) => format!("{name} --quit"),
    }
}
