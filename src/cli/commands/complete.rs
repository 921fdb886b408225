use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use clap::{Arg, Command, builder::StyledStr};
use serde_json::json;

use crate::{
    base::user,
    cli::{self, output::Outcome},
    git::Repo,
};

/// How many `Include`s deep an SSH configuration is read, which also ends a loop of them.
const INCLUDE_DEPTH: usize = 4;

/// What the scripts in completions/ ask: each candidate for the last word, with a tab and its description
#[derive(clap::Args)]
pub struct Complete {
    #[arg(last = true)]
    words: Vec<String>,
}

/// A word, and what it stands for.
type Candidate = (String, String);

impl Complete {
    pub fn run(mut self) -> Result<Outcome> {
        let typed = self.words.pop().unwrap_or_default();
        let mut definition = cli::definition();
        definition.build();
        let mut seen = BTreeSet::new();
        let lines = candidates(&definition, &self.words, &typed)
            .into_iter()
            .filter(|(word, _)| word.starts_with(&typed) && seen.insert(word.clone()))
            .map(|(word, about)| format!("{word}\t{about}"));
        Ok(Outcome::new(json!({}), lines.collect()))
    }
}

fn candidates(definition: &Command, before: &[String], typed: &str) -> Vec<Candidate> {
    let (mut command, mut positionals, mut open_option) = (definition, 0, None);
    for word in before {
        if open_option.take().is_some() || word == "help" && command.has_subcommands() {
            continue;
        }
        match command.find_subcommand(word) {
            Some(subcommand) => command = subcommand,
            None if word.len() > 1 && word.starts_with('-') => open_option = option_with_value(command, word),
            None => positionals += 1,
        }
    }
    if let Some(option) = open_option {
        return values(option);
    }
    if let Some((name, _)) = typed.split_once('=') {
        let values = option_with_value(command, name).into_iter().flat_map(values);
        return values.map(|(word, about)| (format!("{name}={word}"), about)).collect();
    }
    if typed.starts_with('-') {
        let options = command.get_arguments().filter(|option| !option.is_hide_set());
        return options
            .filter_map(|option| Some((format!("--{}", option.get_long()?), brief(option.get_help()))))
            .collect();
    }
    let commands = command.get_subcommands().filter(|command| !command.is_hide_set());
    let commands = commands.map(|command| (command.get_name().into(), brief(command.get_about())));
    commands.chain(command.get_positionals().nth(positionals).into_iter().flat_map(values)).collect()
}

/// Less its default.
fn brief(help: Option<&StyledStr>) -> String {
    help.map(ToString::to_string).unwrap_or_default().split(" [default").next().unwrap_or_default().into()
}

fn option_with_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |option: &&Arg| match word.strip_prefix("--") {
        Some(long) => option.get_long() == Some(long),
        None => option.get_short().is_some_and(|short| word == format!("-{short}")),
    };
    command.get_arguments().find(is_named).filter(|option| option.get_action().takes_values())
}

/// An argument's value name says what it takes.
fn values(argument: &Arg) -> Vec<Candidate> {
    let labelled =
        |words: Vec<String>, about: &'static str| words.into_iter().map(move |word| (word, about.to_owned()));
    let hosts = || {
        let folder = user::home().unwrap_or_default().join(".ssh");
        labelled(ssh_hosts(&folder, &folder.join("config"), INCLUDE_DEPTH), "SSH host")
    };
    let places = || -> Result<Vec<Candidate>> {
        let config = cli::current_config()?;
        let sections = config.subsections("handoff");
        let sandboxes = sections.iter().filter_map(|name| name.strip_prefix("sandbox.")).map(Into::into).collect();
        Ok(labelled(config.subsections("remote"), "Git remote")
            .chain(labelled(sandboxes, "sandbox"))
            .chain(hosts())
            .collect())
    };
    match argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        Some("where" | "machine") => places().unwrap_or_default(),
        Some("branch") => {
            let refs = Repo::current().and_then(|repo| repo.list_refs("refs/heads/")).unwrap_or_default();
            labelled(refs.iter().map(|(name, _)| name.trim_start_matches("refs/heads/").into()).collect(), "branch")
                .collect()
        }
        _ => {
            let choices = argument.get_possible_values().into_iter().filter(|choice| !choice.is_hide_set());
            choices.map(|choice| (choice.get_name().into(), brief(choice.get_help()))).collect()
        }
    }
}

/// The names on `Host` lines that are not patterns.
fn ssh_hosts(ssh_folder: &Path, file: &Path, depth: usize) -> Vec<String> {
    let text = std::fs::read(file).unwrap_or_default();
    let mut hosts = Vec::new();
    for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
        let mut words = shlex::split(&line.replacen('=', " ", 1)).unwrap_or_default().into_iter();
        match words.next().unwrap_or_default().to_lowercase().as_str() {
            "host" => hosts.extend(words.filter(|name| !name.contains(['*', '?', '!']))),
            "include" if depth > 0 => {
                // `~` is the folder above `.ssh`.
                let from_ssh = |word: String| word.strip_prefix("~/").map_or(word.clone(), |rest| format!("../{rest}"));
                let patterns = words.map(|word| ssh_folder.join(from_ssh(word)));
                let files = patterns.filter_map(|pattern| glob::glob(pattern.to_str()?).ok()).flatten().flatten();
                hosts.extend(files.flat_map(|file| ssh_hosts(ssh_folder, &file, depth - 1)));
            }
            _ => {}
        }
    }
    hosts
}
