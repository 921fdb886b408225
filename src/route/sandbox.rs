//! A machine that is made for one lane and thrown away after it, by the user's own three shell commands.

use std::{
    fs::File,
    os::unix::ffi::OsStrExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

use super::machine::script;
use crate::{
    base::{blocker::Blocker, bytes::Bytes, child::wait_or_end, text::shell_word, user},
    git::config::Config,
    sidecar::key,
};

/// `handoff.sandbox.<name>.*`, and one instance of it.
#[derive(Clone, PartialEq)]
pub struct Sandbox {
    pub name: String,
    /// `None` until a lane's instance has been chosen.
    pub instance: Option<String>,
    /// Where the checkout is to be, if the user has said.
    pub path: Option<Bytes>,
    pub create: Option<String>,
    connect: String,
    pub destroy: Option<String>,
    variables: Vec<String>,
}

impl Sandbox {
    /// The sandbox that `typed` names, as `<name>` or `<name>:<instance>`.
    pub fn named(config: &Config, typed: &str) -> Result<Option<Self>> {
        let (name, instance) = typed.split_once(':').unwrap_or((typed, ""));
        if !config.subsections("handoff").contains(&format!("sandbox.{name}")) {
            return Ok(None);
        }
        let key = |setting: &str| format!("handoff.sandbox.{name}.{setting}");
        let setting = |setting| config.text(&key(setting)).filter(|text| !text.trim().is_empty());
        let Some(connect) = setting("connect") else {
            let fix = format!("git config {} '<a command that runs $CMD in instance $ID>'", shell_word(key("connect")));
            return Err(
                Blocker::new("sandbox-invalid", format!("the sandbox {name} has no connect command"), fix).into()
            );
        };
        let lists = config.all(&key("env")).join(" ").replace(',', " ");
        let variables: Vec<String> = lists.split_whitespace().map(String::from).collect();
        for variable in &variables {
            let is_name = !variable.starts_with(|c: char| c.is_ascii_digit())
                && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            // What follows an equals sign may be a secret.
            let shown = variable.split('=').next().unwrap_or_default();
            ensure!(is_name, "{} takes only the names of variables; look at the entry for {shown:?}", key("env"));
            ensure!(variable != key::VARIABLE, "{} names {variable}, and the key never enters a sandbox", key("env"));
        }
        Ok(Some(Self {
            name: name.into(),
            instance: Some(instance.to_owned()).filter(|instance| !instance.is_empty()),
            path: setting("path").map(|path| path.trim().into()),
            create: setting("create"),
            destroy: setting("destroy"),
            connect,
            variables,
        }))
    }

    #[must_use]
    pub fn at(&self, instance: &str) -> Self {
        Self { instance: Some(instance.into()), ..self.clone() }
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).env("ID", self.instance.as_deref().unwrap_or_default()).env_remove(key::VARIABLE);
        command
    }

    /// Runs the shell command `script` in the instance.
    pub(super) fn command(&self, script: &str) -> Command {
        let mut command = self.shell(&self.connect);
        command.env("CMD", script);
        command
    }

    pub(super) fn command_line(&self, script: &str) -> String {
        let instance = shell_word(self.instance.as_deref().unwrap_or_default());
        format!("env ID={instance} CMD={} sh -c {}", shell_word(script), shell_word(&self.connect))
    }

    /// Commands that set the named variables. They go over the pipe, since any user can read a command line.
    pub(super) fn exports(&self) -> Vec<u8> {
        let export = |name: &String| {
            let value = script::word(std::env::var_os(name)?.as_bytes());
            Some([format!("export {name}=").as_bytes(), &value, b"; "].concat())
        };
        self.variables.iter().filter_map(export).flatten().collect()
    }

    /// Runs `create`, which writes its standard output to `printed`.
    pub fn run_create(&self, printed: File) -> Result<()> {
        self.create.as_ref().map_or(Ok(()), |script| self.run("create", script, printed.into()))
    }

    pub fn run_destroy(&self) -> Result<()> {
        self.destroy.as_ref().map_or(Ok(()), |script| self.run("destroy", script, Stdio::null()))
    }

    fn run(&self, which: &str, script: &str, stdout: Stdio) -> Result<()> {
        let complaints = tempfile::tempfile()?;
        // Making an instance can take minutes, and may have its own progress to show.
        let stderr = if user::is_attended() { Stdio::inherit() } else { complaints.try_clone()?.into() };
        let child = self.shell(script).stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn();
        match wait_or_end(&mut child.context("cannot start sh")?, None)? {
            Some(status) if !status.success() => {
                let said = script::last_words(complaints)?;
                bail!("{}", format!("handoff.sandbox.{}.{which} failed ({status})\n{said}", self.name).trim_end())
            }
            _ => Ok(()),
        }
    }
}

/// The id that `create` printed as its last line. A line that could be no id, such as a sentence, is passed over.
pub fn printed_id(printed: File) -> Result<Option<String>> {
    let printed = script::last_words(printed)?;
    let is_id = |line: &&str| {
        line.len() <= 255 && !line.starts_with('-') && !line.contains(|c: char| c.is_whitespace() || c.is_control())
    };
    Ok(printed.lines().next_back().map(str::trim).filter(is_id).map(String::from))
}
