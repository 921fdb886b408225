//! The command that the user typed, for a fix that is that command again.

use std::{ffi::OsString, fmt};

use crate::{
    base::{
        blocker::{AGAIN, AGAIN_AT, HOST, PEER},
        text::shell_word,
    },
    git::url::without_credentials,
};

#[derive(Clone, Default)]
pub struct CommandLine {
    /// Those after `git handoff`, quoted for a shell.
    words: Vec<String>,
    /// Its `<where>`, quoted likewise.
    place: Option<String>,
}

fn quoted(word: &str) -> String {
    shell_word(without_credentials(word))
}

impl CommandLine {
    pub fn new(words: &[OsString], place: Option<&str>) -> Self {
        Self { words: words.iter().map(|word| quoted(&word.to_string_lossy())).collect(), place: place.map(quoted) }
    }

    pub fn subcommand(&self) -> Option<&str> {
        self.words.iter().map(String::as_str).find(|word| !word.starts_with('-'))
    }

    pub fn has(&self, option: &str) -> bool {
        self.words.iter().any(|word| word == option)
    }

    #[must_use]
    pub fn without(&self, option: &str) -> Self {
        let mut rest = self.clone();
        rest.words.retain(|word| word != option);
        rest
    }

    /// Fills in the placeholders of a blocker's fix.
    pub fn expand(&self, fix: &str) -> String {
        let fix = fix.replace(PEER, "<where>").replace(HOST, "<host>:");
        match fix.strip_prefix(AGAIN_AT) {
            Some(place) => self.at(place).to_string(),
            None => fix.replace(AGAIN, &self.to_string()),
        }
    }

    /// With `place` for its `<where>`.
    fn at(&self, place: &str) -> Self {
        let mut moved = self.clone();
        let typed = moved.words.iter_mut().rfind(|word| Some(&**word) == self.place.as_ref());
        match typed {
            Some(typed) => *typed = place.into(),
            // It was typed as `--on=<machine>`, and the last of two wins.
            None if self.place.is_some() => moved.words.push(format!("--on {place}")),
            None => moved.words.push(place.into()),
        }
        moved
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("git handoff")?;
        self.words.iter().try_for_each(|word| write!(out, " {word}"))
    }
}
