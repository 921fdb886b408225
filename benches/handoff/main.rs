//! Times handoffs between machines that it sets up on loopback, beside what people do without git-handoff.

#[path = "../../tests/support/mod.rs"]
mod support;

mod conversations;
mod lab;
mod proxy;
mod race;
mod table;
mod tenfold;
mod wide;
mod work;

use std::path::PathBuf;

use clap::{Parser, builder::PossibleValue};
use lab::{Lab, Site};
use proxy::Link;
use work::Load;

/// Times git-handoff over a real sshd. Run it as: cargo bench --bench handoff -- <scenario>...
#[derive(Parser)]
pub struct Options {
    /// What to time [default: all]
    #[arg(value_parser = names())]
    scenarios: Vec<String>,
    /// Timed rounds. One more warms up, and another counts bytes and memory
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// A real repository, in place of the generated tree
    #[arg(long, value_name = "path")]
    repo: Option<PathBuf>,
    /// Files in the generated tree, in place of the scenario's number
    #[arg(long)]
    files: Option<usize>,
    /// Added round trip in milliseconds, in place of the scenario's
    #[arg(long)]
    rtt: Option<u64>,
    /// Megabits a second, in place of the scenario's
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    mbit: Option<u64>,
    /// Time the programs in this folder, in place of those that Cargo just built
    #[arg(long, value_name = "folder")]
    product: Option<PathBuf>,
    /// A twentieth of each size, to see that the benchmark works
    #[arg(long)]
    small: bool,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn scaled(&self, size: usize) -> usize {
        if self.small { size.div_ceil(20) } else { size }
    }
}

struct Scenario {
    name: &'static str,
    group: &'static str,
    about: &'static str,
    site: Site,
    run: fn(&Lab),
}

const USUAL: Site = Site { files: 2_000, link: Link { rtt: 0, mbit: None }, load: Load::DAY };
const LARGE: Site = Site { files: 80_000, ..USUAL };
const FAR: Site = Site { link: Link { rtt: 40, mbit: None }, ..USUAL };
const BULK: Site = Site { load: Load::BULK, ..USUAL };
const NARROW: Site = Site { link: Link { rtt: 40, mbit: Some(50) }, load: Load::BIG_EDIT, ..USUAL };

#[rustfmt::skip]
const SCENARIOS: &[Scenario] = &[
    Scenario { name: "day", group: "race", about: "a day's work", site: USUAL, run: race::direct },
    Scenario { name: "far", group: "race", about: "a day's work, far away", site: FAR, run: race::direct },
    Scenario { name: "large", group: "race", about: "a day's work in a large tree", site: LARGE, run: race::direct },
    Scenario { name: "bulk", group: "race", about: "50 commits, 2,000 changed files, 100 MB", site: BULK, run: race::direct },
    Scenario { name: "big-edit", group: "race", about: "a few lines added to a 20 MB file, on a narrow link", site: NARROW, run: race::direct },
    Scenario { name: "relay", group: "race", about: "a day's work in a large tree, through a relay", site: LARGE, run: race::relay },
    Scenario { name: "pull", group: "again", about: "pull beside push", site: USUAL, run: race::pull },
    Scenario { name: "second", group: "again", about: "later handoffs of a bulky lane, each after one edit", site: BULK, run: race::second },
    Scenario { name: "commands", group: "wide", about: "status, log, show, ff, undo, park and --dry-run", site: USUAL, run: wide::commands },
    Scenario { name: "lanes", group: "wide", about: "--all with ten lanes", site: USUAL, run: wide::lanes },
    Scenario { name: "file", group: "wide", about: "through a file", site: USUAL, run: wide::file },
    Scenario { name: "sandbox", group: "wide", about: "into a new sandbox, and home", site: USUAL, run: wide::sandbox },
    Scenario { name: "fence", group: "wide", about: "the fence's cost to another branch, and to a fetch of 5,000 refs", site: USUAL, run: wide::fence },
    Scenario { name: "landed", group: "wide", about: "the first and second git status after a landing", site: LARGE, run: wide::landed },
    Scenario { name: "search", group: "wide", about: "finding a conversation among 5,000", site: USUAL, run: conversations::search },
    Scenario { name: "transcript", group: "wide", about: "a 200 MiB conversation, going and returning", site: USUAL, run: conversations::transcript },
    Scenario { name: "files", group: "tenfold", about: "800,000 files", site: Site { files: 800_000, ..USUAL }, run: tenfold::there_and_back },
    Scenario { name: "changes", group: "tenfold", about: "20,000 changed files", site: Site { files: 20_000, load: Load::MANY_CHANGES, ..USUAL }, run: tenfold::there_and_back },
    Scenario { name: "commits", group: "tenfold", about: "500 commits", site: Site { load: Load::MANY_COMMITS, ..USUAL }, run: tenfold::there_and_back },
    Scenario { name: "size", group: "tenfold", about: "a file of 1,000 MB", site: Site { load: Load::HUGE_FILE, ..USUAL }, run: tenfold::there_and_back },
    Scenario { name: "refs", group: "tenfold", about: "50,000 refs", site: USUAL, run: tenfold::refs },
    Scenario { name: "growth", group: "tenfold", about: "time and disk over 500 handoffs", site: USUAL, run: tenfold::growth },
];

fn names() -> Vec<PossibleValue> {
    let members = |group| SCENARIOS.iter().filter(move |one| one.group == group).map(|one| one.name);
    let group = |name| PossibleValue::new(name).help(members(name).collect::<Vec<_>>().join(", "));
    let scenarios = SCENARIOS.iter().map(|one| PossibleValue::new(one.name).help(one.about));
    scenarios.chain(["race", "again", "wide", "tenfold"].map(group)).collect()
}

fn main() {
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let options = Options::parse();
    if cfg!(debug_assertions) && options.product.is_none() || options.small {
        println!("A debug build or small sizes: these figures say nothing of the product's speed.");
    }
    let is_chosen = |one: &&Scenario| {
        options.scenarios.is_empty() || options.scenarios.iter().any(|name| name == one.name || name == one.group)
    };
    for scenario in SCENARIOS.iter().filter(is_chosen) {
        println!("\n{}: {}", scenario.name, scenario.about);
        (scenario.run)(&Lab::new(&options, scenario.site));
    }
}
