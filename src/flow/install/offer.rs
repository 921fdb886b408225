//! Installing the program in the middle of a push or a pull.

use anyhow::Result;

use super::{Host, VERSION};
use crate::{
    base::{
        blocker::{Blocker, Stop},
        progress,
    },
    flow::{Options, Person},
    git::config::Config,
    route::Destination,
};

/// Runs `work`. Where the machine lacks the program or has another version, offers to install it and carry on.
pub fn offering<T>(
    config: &Config,
    destination: &Destination,
    options: &Options,
    person: &dyn Person,
    work: impl Fn(Destination) -> Result<T>,
) -> Result<T> {
    let error = match work(destination.clone()) {
        Err(error) if !options.dry_run => error,
        ended => return ended,
    };
    let stop = Stop::of(&error);
    let question = format!("{stop}. Install git-handoff {VERSION} in ~/.local/bin there?");
    // Not for a newer stored format, which has the same code, and which this version cannot read there either.
    let asks_for_setup =
        |blocker: &Blocker| blocker.code.starts_with("program-") && blocker.fix.starts_with("git handoff setup ");
    let is_cure = matches!(&stop, Stop::Blocked(blockers) if blockers.iter().any(asks_for_setup));
    if !is_cure || !(options.yes || person.confirm(&question) == Some(true)) {
        return Err(error);
    }
    let host = Host::of(config, destination)?;
    progress::notice(&format!("{}\n", host.install(&host.survey()?)?));
    work(destination.clone())
}
