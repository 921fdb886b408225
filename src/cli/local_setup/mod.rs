//! `setup` on this machine: the manual, completions and agent guards, from the program alone and for this user.

mod receipt;
mod zshrc;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
pub use receipt::Receipt;
use serde_json::json;

use super::{
    manual,
    output::{Outcome, columns},
};
use crate::{
    agent::{Agents, Environment, GuardState, Site},
    base::{durable, text::shell_word, user},
    flow::conversation,
};

const ZSH_FOLDER: &str = "zsh/site-functions";
/// Each shell, the script's place under the user's data folder, and the script.
const COMPLETIONS: [(&str, &str, &str); 3] = [
    ("bash", "bash-completion/completions/git-handoff", include_str!("../../../completions/git-handoff.bash")),
    ("zsh", "zsh/site-functions/_git-handoff", include_str!("../../../completions/_git-handoff")),
    ("fish", "fish/vendor_conf.d/git-handoff.fish", include_str!("../../../completions/git-handoff.fish")),
];

/// What became of each part. One that fails does not stop the rest.
#[derive(Default)]
struct Parts {
    changed: Vec<(String, PathBuf)>,
    failures: Vec<String>,
    hints: Vec<String>,
}

impl Parts {
    fn note(&mut self, part: impl Into<String>, path: &Path, changed: Result<bool>) {
        match changed {
            Ok(changed) => self.changed.extend(changed.then(|| (part.into(), path.into()))),
            Err(error) => self.failures.push(format!("{}: {error:#}", part.into())),
        }
    }

    fn outcome(self, done: &str, unchanged: &str) -> Result<Outcome> {
        anyhow::ensure!(self.failures.is_empty(), "{}\nAll else was done.", self.failures.join("\n"));
        let shown = |path: &Path| user::under_home(path).map_or(path.into(), |rest| Path::new("~").join(rest));
        let row = |(part, path): &(String, PathBuf)| vec![format!("  {part}"), shown(path).display().to_string()];
        let heading = if self.changed.is_empty() { unchanged } else { done };
        let lines = [vec![heading.into()], columns(self.changed.iter().map(row).collect())].concat();
        let changed: Vec<_> =
            self.changed.iter().map(|(part, path)| json!({ "part": part, "path": path.to_string_lossy() })).collect();
        let mut outcome = Outcome::new(json!({ "changed": changed }), lines);
        if changed.is_empty() {
            outcome.json["outcome"] = "unchanged".into();
        }
        Ok(self.hints.into_iter().fold(outcome, Outcome::hint))
    }
}

pub fn run(remove: bool) -> Result<Outcome> {
    let agents = Agents::new(Site::new(Environment::current()?, &user::home()?, "git handoff setup"), Vec::new());
    if remove { uninstall(&agents) } else { install(&agents) }
}

fn install(agents: &Agents) -> Result<Outcome> {
    let (mut parts, mut receipt) = (Parts::default(), Receipt::open()?);
    let (data, program) = (user::folder("XDG_DATA_HOME", ".local/share")?, conversation::program()?);

    let man = man_folder(&program)?;
    let pages = manual::pages().into_iter().map(|(name, text)| (man.join("man1").join(name), text));
    parts.note("manual", &man, receipt.install(pages.collect()));
    let lookup = Command::new("man").args(["-w", "git-handoff"]).output();
    if lookup.is_ok_and(|lookup| !lookup.status.success()) {
        let export = format!("export MANPATH={}:$MANPATH", shell_word(man.as_os_str().as_encoded_bytes()));
        parts.hints.push(format!("man does not look there yet; add to your shell's profile: {export}"));
    }

    for (shell, place, script) in COMPLETIONS {
        let path = data.join(place);
        parts.note(format!("{shell} completion"), &path, receipt.install(vec![(path.clone(), script.into())]));
    }
    let (startup, line) = (zshrc::path()?, zshrc::line(&data.join(ZSH_FOLDER)));
    match zshrc::add(&startup, &line) {
        Err(error) => parts.hints.push(format!("{error:#}; for completion in zsh, add this to it:\n{line}")),
        added => parts.note("one line for zsh", &startup, added),
    }
    if !parts.changed.is_empty() {
        parts.hints.push("completion starts in the next shell that you open".into());
    }

    for guard in agents.guards() {
        let label = agents.label(&guard.agent);
        parts.note(format!("{label} guard"), &guard.path, agents.install_guard(&guard.agent, &program));
        if agents.guard_state(&guard.agent).is_ok_and(|state| state == Some(GuardState::Untrusted)) {
            parts.hints.push(format!("{label} skips its guard until you trust it there, with /hooks"));
        }
    }
    parts.outcome("Installed for this user (git handoff setup --remove undoes it):", "Everything is set up already.")
}

fn uninstall(agents: &Agents) -> Result<Outcome> {
    let mut parts = Parts::default();
    for folder in Receipt::open()?.remove_all()? {
        parts.note("our files in", &folder, Ok(true));
    }
    let startup = zshrc::path()?;
    parts.note("one line for zsh", &startup, zshrc::remove(&startup));
    for guard in agents.guards() {
        parts.note(format!("{} guard", agents.label(&guard.agent)), &guard.path, agents.remove_guard(&guard.agent));
    }
    parts.outcome("Removed:", "Nothing was set up here.")
}

/// man looks in `<prefix>/share/man` for each `<prefix>/bin` on PATH.
fn man_folder(program: &Path) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_searched = |bin: &Path| std::env::split_paths(&path).any(|folder| folder == bin);
    let (local, bin) = (user::home()?.join(".local"), durable::folder_of(program));
    let prefix = durable::folder_of(bin);
    // /usr is the package manager's, even for root.
    let is_ours = prefix != "/usr" && prefix != "/" && rustix::fs::access(prefix, rustix::fs::Access::WRITE_OK).is_ok();
    let is_beside = !is_searched(&local.join("bin")) && is_searched(bin) && is_ours;
    Ok(if is_beside { prefix } else { &local }.join("share/man"))
}
