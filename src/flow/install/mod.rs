//! Puts the program on another machine, under the user's home folder.

mod download;
mod offer;
mod survey;

use std::{fs::File, io};

use anyhow::{Context, Result, bail};
pub use offer::offering;
pub use survey::Survey;

use super::report::Report;
use crate::{
    base::{
        blocker::{AGAIN, Blocker},
        progress,
        text::shell_word,
        user,
    },
    git::config::Config,
    route::{
        Destination, Route,
        machine::{Address, Via, dial::SEARCH_PATH, script::Answer},
    },
};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A machine that need not have the program.
pub struct Host<'a> {
    config: &'a Config,
    destination: &'a Destination,
    address: &'a Address,
}

/// How one source of the program fared: the folder that now has it, or why the next source is needed.
type Attempt = Result<Result<String, String>>;

impl<'a> Host<'a> {
    pub fn of(config: &'a Config, destination: &'a Destination) -> Result<Self> {
        match &destination.route {
            Route::Machine(address) => address.check_chosen().map(|()| Self { config, destination, address }),
            _ => bail!("{} is no machine: a relay or a file needs no program", destination.name),
        }
    }

    /// Names a folder there. The destination's own name may hold the path of a checkout.
    fn locate(&self, folder: &str) -> String {
        match &self.address.via {
            Via::Local => folder.into(),
            Via::Ssh { login, .. } => format!("{login}:{folder}"),
            Via::Sandbox(sandbox) => format!("{}:{folder}", sandbox.name),
        }
    }

    /// For a script that is quick, and reports `end` last.
    fn ask(&self, script: &str) -> Result<Answer> {
        // At a terminal, the login may be waiting for a password.
        let patience = Some(self.config.timeout()?).filter(|_| !user::is_attended());
        let answer =
            self.address.run_script(self.config, &format!("{SEARCH_PATH}\n{script}"), io::empty(), patience)?;
        match answer.fact("end") {
            Some(_) => Ok(answer),
            None if answer.fact("removed").is_some() => bail!("on {}: {}", self.destination.name, answer.complaints),
            None => Err(self.destination.unreachable(answer.complaints).into()),
        }
    }

    pub fn survey(&self) -> Result<Survey> {
        progress::step(&format!("Looking at {}", self.destination.name));
        self.ask(include_str!("survey.sh")).map(Survey)
    }

    pub fn set_up(&self, dry_run: bool) -> Result<Report> {
        let (name, survey) = (&self.destination.name, self.survey()?);
        let mut report = if survey.is_current() && survey.0.fact("lacks").is_none() {
            let place = survey.0.fact("program").unwrap_or_default();
            Report::unchanged(None, format!("{name} has git-handoff {VERSION} already, as {place}."))
        } else if dry_run {
            Report::unchanged(None, format!("Would install git-handoff {VERSION} in ~/.local/bin on {name}."))
        } else {
            let mut report = Report::done(None, self.install(&survey)?);
            report.notices.push("To run `git handoff` there yourself, have that folder on your PATH.".into());
            report
        };
        report.notices.extend(survey.git_version().is_none().then(|| format!("{name} needs Git too, and has none.")));
        Ok(Report { peer: Some(name.clone()), ..report })
    }

    /// Returns a sentence that says what was done.
    pub fn install(&self, survey: &Survey) -> Result<String> {
        let name = &self.destination.name;
        survey.0.fact("home").with_context(|| format!("HOME is not set on {name}, so there is nowhere to install"))?;
        let sources: [(&str, &dyn Fn() -> Attempt); 3] = [
            ("this machine's own program", &|| self.send_own(survey)),
            ("a release build", &|| self.send_release(survey)),
            ("cargo install", &|| self.build(survey)),
        ];
        let mut reasons = Vec::new();
        for (source, attempt) in sources {
            progress::step(&format!("Installing on {name}, from {source}"));
            match attempt()? {
                Ok(folder) => {
                    return Ok(format!("Installed git-handoff {VERSION} in {}, from {source}.", self.locate(&folder)));
                }
                Err(why) => reasons.push(format!("{source}: {why}")),
            }
        }
        let (kernel, processor) = survey.platform();
        let title = format!("there is no git-handoff {VERSION} for {name} ({kernel}, {processor})");
        let fix = format!("git config --global handoff.releaseUrl <where the release is> && {AGAIN}");
        reasons.push("Say where the release builds are, or install Rust there.".into());
        Err(Blocker::new("no-build", title, fix).detail(reasons.join("\n")).into())
    }

    fn send_own(&self, survey: &Survey) -> Attempt {
        let here = rustix::system::uname();
        let (kernel, processor) = (here.sysname().to_string_lossy(), here.machine().to_string_lossy());
        if survey.platform() != (&kernel, &processor) {
            return Ok(Err(format!("it is for {kernel} on {processor}")));
        }
        self.send(File::open(std::env::current_exe()?).context("cannot read this program")?)
    }

    fn send_release(&self, survey: &Survey) -> Attempt {
        let release = match download::Release::find(self.config)? {
            Ok(release) => release,
            Err(why) => return Ok(Err(why)),
        };
        let mut outcome = Err("the release has none for that platform".into());
        for target in survey.targets() {
            if outcome.is_err()
                && let Some(program) = release.program(&target)?
            {
                outcome = self.send(program)?;
            }
        }
        Ok(outcome)
    }

    fn send(&self, program: File) -> Attempt {
        let size = program.metadata()?.len();
        let obtain = format!(
            r#"cat >"$stage/bin/git-handoff"
            [ $(wc -c <"$stage/bin/git-handoff") -eq {size} ] || {{ echo 'the program arrived in part' >&2; exit 1; }}"#
        );
        self.place(&obtain, program)
    }

    fn build(&self, survey: &Survey) -> Attempt {
        if survey.0.fact("cargo").is_none() {
            return Ok(Err("that machine has no cargo".into()));
        }
        let cargo = format!("cargo install --quiet --locked --root \"$stage\" --version ={VERSION} git-handoff");
        self.place(&format!("{cargo} </dev/null >&2 || {{ report unfit yes; exit 1; }}"), io::empty())
    }

    fn place(&self, obtain: &str, input: impl io::Read + Send + 'static) -> Attempt {
        let wanted = shell_word(format!("git-handoff {VERSION}"));
        let script = format!("{SEARCH_PATH}\nwanted={wanted}\nobtain() {{\n{obtain}\n}}\n{}", include_str!("place.sh"));
        let answer = self.address.run_script(self.config, &script, input, None)?;
        match (answer.fact("installed"), answer.fact("unfit")) {
            (Some(folder), _) => Ok(Ok(folder.into())),
            (_, Some(_)) => Ok(Err(format!("it does not work there: {}", answer.complaints))),
            _ => bail!("cannot install on {}: {}", self.destination.name, answer.complaints),
        }
    }

    pub fn remove(&self, dry_run: bool) -> Result<Report> {
        let name = &self.destination.name;
        let answer =
            self.ask(&format!("dry_run={}\n{}", if dry_run { "yes" } else { "" }, include_str!("remove.sh")))?;
        let mut report = match answer.fact("removed") {
            Some(folder) if dry_run => {
                Report::unchanged(None, format!("Would remove git-handoff from {}.", self.locate(folder)))
            }
            Some(folder) => Report::done(None, format!("Removed git-handoff from {}.", self.locate(folder))),
            None => Report::unchanged(None, format!("{name} has no git-handoff in ~/.local/bin.")),
        };
        report
            .notices
            .extend(answer.fact("other").map(|path| format!("{path} was not installed by setup, and stays.")));
        Ok(Report { peer: Some(name.clone()), ..report })
    }
}
