mod abort;
mod attach;
mod auto;
mod complete;
mod doctor;
mod ff;
mod guard;
mod log;
mod pair;
mod park;
pub mod prompt;
mod pull;
mod push;
mod release;
mod resume;
pub mod serve;
mod setup;
mod show;
mod status;
mod supervise;
mod undo;

use anyhow::Result;

use super::output::{Outcome, Ui};

#[derive(clap::Subcommand)]
pub enum Command {
    Push(push::Push),
    Pull(pull::Pull),
    Status(status::Status),
    Show(show::Show),
    Resume(resume::Resume),
    Attach(attach::Attach),
    Ff(ff::Ff),
    Abort(abort::Abort),
    Release(release::Release),
    Undo(undo::Undo),
    Park(park::Park),
    Log(log::Log),
    Pair(pair::Pair),
    Setup(setup::Setup),
    Auto(auto::Auto),
    Prompt(prompt::Prompt),
    Doctor(doctor::Doctor),
    #[command(hide = true)]
    Serve(serve::Serve),
    #[command(hide = true)]
    Guard(guard::Guard),
    #[command(hide = true)]
    Supervise(supervise::Supervise),
    #[command(hide = true)]
    Complete(complete::Complete),
}

impl Default for Command {
    fn default() -> Self {
        Self::Status(status::Status::default())
    }
}

impl Command {
    pub fn run(self, ui: &Ui) -> Result<Outcome> {
        match self {
            Self::Push(command) => command.run(ui),
            Self::Pull(command) => command.run(ui),
            Self::Status(command) => command.run(),
            Self::Show(command) => command.run(ui),
            Self::Resume(command) => command.run(),
            Self::Attach(command) => command.run(ui),
            Self::Guard(command) => command.run(),
            Self::Supervise(command) => command.run(),
            Self::Ff(command) => command.run(),
            Self::Abort(command) => command.run(),
            Self::Release(command) => command.run(ui),
            Self::Undo(command) => command.run(),
            Self::Park(command) => command.run(),
            Self::Log(command) => command.run(),
            Self::Pair(command) => command.run(),
            Self::Setup(command) => command.run(),
            Self::Complete(command) => command.run(),
            Self::Auto(command) => command.run(ui),
            Self::Prompt(command) => Ok(command.run()),
            Self::Doctor(command) => command.run(ui),
            Self::Serve(command) => command.run(),
        }
    }
}
