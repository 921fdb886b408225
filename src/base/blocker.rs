//! The ways in which a command stops short on purpose. Any other error is a plain failure.

use serde::{Deserialize, Serialize};

use super::{bytes::Bytes, text::count};

/// In a fix, stands for the command that the user typed, which only the command line knows.
pub const AGAIN: &str = "{again}";

/// Begins a fix that is the same command, with what follows in place of its `<where>`.
pub const AGAIN_AT: &str = "{again at}";

/// In a fix, stands for the other machine as the user named it.
pub const PEER: &str = "{peer}";

/// In a fix, stands for what goes before an absolute path on the other machine, such as `desk:`.
pub const HOST: &str = "{host}";

/// One cause of a refusal, with the command that clears it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocker {
    pub code: String,
    pub title: String,
    pub detail: String,
    /// A shell command, in which users' text is already quoted.
    pub fix: String,
}

impl Blocker {
    pub fn new(code: &str, title: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code: code.into(), title: title.into(), detail: String::new(), fix: fix.into() }
    }

    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

/// Travels inside an [`anyhow::Error`], and across a link, until the command line picks the exit code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// Nothing changed.
    Blocked(Vec<Blocker>),
    /// Both sides changed these paths. Nothing changed.
    Conflict(Vec<Bytes>),
    /// The other side may or may not hold the lane, so the fence stays.
    Unknown(Blocker),
    Failed(String),
}

impl Stop {
    /// The deliberate stop inside `error`, else its whole chain of causes as a failure.
    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::Failed(format!("{error:#}")))
    }

    /// Rewrites each fix that is a command for the machine where it arose, and not the user's own command again.
    #[must_use]
    pub fn relocate_fixes(mut self, relocate: impl Fn(&str) -> String) -> Self {
        let is_for_here = |fix: &str| [AGAIN, AGAIN_AT, PEER].iter().any(|placeholder| fix.contains(placeholder));
        for blocker in self.blockers_mut().iter_mut().filter(|blocker| !is_for_here(&blocker.fix)) {
            blocker.fix = relocate(&blocker.fix);
        }
        self
    }

    pub fn blockers_mut(&mut self) -> &mut [Blocker] {
        match self {
            Self::Blocked(blockers) => blockers,
            Self::Unknown(blocker) => std::slice::from_mut(blocker),
            Self::Conflict(_) | Self::Failed(_) => &mut [],
        }
    }

    /// Those of the deliberate stop inside `error`; none for a plain failure.
    pub fn blockers_in(error: &mut anyhow::Error) -> &mut [Blocker] {
        error.downcast_mut().map_or(&mut [], Self::blockers_mut)
    }

    pub fn has_code(&self, code: &str) -> bool {
        matches!(self, Self::Blocked(blockers) if blockers.iter().any(|blocker| blocker.code == code))
    }
}

impl std::fmt::Display for Stop {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Blocked(blockers) => {
                let titles: Vec<&str> = blockers.iter().map(|blocker| blocker.title.as_str()).collect();
                out.write_str(&titles.join("; "))
            }
            Self::Conflict(paths) => write!(out, "both sides changed {}", count(paths.len(), "path")),
            Self::Unknown(blocker) => out.write_str(&blocker.title),
            Self::Failed(message) => out.write_str(message),
        }
    }
}

impl std::error::Error for Stop {}

impl From<Blocker> for anyhow::Error {
    fn from(blocker: Blocker) -> Self {
        Stop::Blocked(vec![blocker]).into()
    }
}

/// Gathers every cause of a refusal, so that the user sees them all at once.
#[derive(Debug, Default)]
pub struct Blockers(Vec<Blocker>);

impl Blockers {
    pub fn add(&mut self, blocker: Blocker) {
        if !self.0.contains(&blocker) {
            self.0.push(blocker);
        }
    }

    /// Keeps the blockers of a blocked step and carries on; any other error ends the search.
    pub fn absorb<T>(&mut self, step: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match step {
            Ok(value) => Ok(Some(value)),
            Err(error) => match error.downcast_ref::<Stop>() {
                Some(Stop::Blocked(blockers)) => {
                    blockers.iter().cloned().for_each(|blocker| self.add(blocker));
                    Ok(None)
                }
                _ => Err(error),
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with all that was gathered, if anything was.
    pub fn check(&mut self) -> anyhow::Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Stop::Blocked(std::mem::take(&mut self.0)).into()) }
    }
}

impl From<Blockers> for Vec<Blocker> {
    fn from(blockers: Blockers) -> Self {
        blockers.0
    }
}
