//! Release builds. They are fetched and checked on this machine, so the other one needs no network and no tools.

use std::{
    fs::File,
    io::Seek,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::VERSION;
use crate::{
    base::{child::wait_or_end, digest::Digest, interrupt, user},
    git::{config::Config, url::without_credentials},
    route::machine::script::last_words,
};

const LARGEST_DOWNLOAD: &str = "268435456";

pub struct Release {
    /// The folder that holds `SHA256SUMS` and the archives.
    url: String,
    sums: String,
    patience: Duration,
}

impl Release {
    /// The inner error says why this version's release cannot be had.
    pub fn find(config: &Config) -> Result<Result<Self, String>> {
        let repository = Some(env!("CARGO_PKG_REPOSITORY").trim_end_matches('/')).filter(|url| !url.is_empty());
        let own = config.text("handoff.releaseUrl").filter(|url| !url.trim().is_empty());
        let Some(url) = own.or(repository.map(|url| format!("{url}/releases/download/v{VERSION}"))) else {
            return Ok(Err("handoff.releaseUrl is not set".into()));
        };
        let url = url.trim().trim_end_matches('/').replace("{version}", VERSION);
        let release = Self { url, sums: String::new(), patience: config.timeout()? };
        let sums = release.fetch("SHA256SUMS").and_then(last_words);
        interrupt::check()?;
        Ok(sums.map(|sums| Self { sums, ..release }).map_err(|why| format!("{why:#}")))
    }

    /// The program for `target`, if the release has one. An archive that fails its checksum is an error.
    pub fn program(&self, target: &str) -> Result<Option<File>> {
        let folder = format!("git-handoff-{VERSION}-{target}");
        let name = format!("{folder}.tar.gz");
        let Some(listed) = listed_sum(&self.sums, &name) else { return Ok(None) };
        let mut archive = self.fetch(&name)?;
        let found = Digest::of_reader(&archive)?.to_string();
        ensure!(
            found.eq_ignore_ascii_case(listed),
            "{name} fails its checksum, so nothing was installed: SHA256SUMS has {listed}, and the download {found}"
        );
        archive.rewind()?;
        let member = format!("{folder}/bin/git-handoff");
        let program = output_of(Command::new("tar").args(["-xzOf", "-", &member]).stdin(archive));
        program.map(Some).with_context(|| format!("cannot read {member} from {name}"))
    }

    fn fetch(&self, name: &str) -> Result<File> {
        let (url, seconds) = (format!("{}/{name}", self.url), self.patience.as_secs().to_string());
        let mut command = Command::new(user::find_program("curl").context("this machine has no curl")?);
        command.args(["--fail", "--silent", "--show-error", "--location", "--proto-redir", "=https", "--globoff"]);
        command.args(["--connect-timeout", &seconds, "--speed-limit", "1", "--speed-time", &seconds]);
        command.args(["--max-filesize", LARGEST_DOWNLOAD, "--url", &url]).stdin(Stdio::null());
        output_of(&mut command).with_context(|| format!("cannot download {}", without_credentials(&url)))
    }
}

fn listed_sum<'a>(sums: &'a str, name: &str) -> Option<&'a str> {
    sums.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let (sum, file) = line.trim().split_once(char::is_whitespace)?;
        (file.trim().trim_start_matches('*').trim_start_matches("./") == name).then_some(sum)
    })
}

fn output_of(command: &mut Command) -> Result<File> {
    let (mut output, complaints) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = command.stdout(output.try_clone()?).stderr(complaints.try_clone()?).spawn()?;
    ensure!(wait_or_end(&mut child, None)?.is_some_and(|status| status.success()), "{}", last_words(complaints)?);
    output.rewind()?;
    Ok(output)
}
