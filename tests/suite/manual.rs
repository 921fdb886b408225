//! The man pages and the short help. `UPDATE_MAN=1 cargo test --test suite manual` writes man/ anew.

use std::{fs, path::Path};

use git_handoff::cli::{self, manual};

use crate::support::World;

#[test]
fn the_committed_pages_are_current() {
    let (folder, mut pages) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("man"), manual::pages());
    if std::env::var_os("UPDATE_MAN").is_some() {
        fs::remove_dir_all(&folder).ok();
        fs::create_dir(&folder).unwrap();
        pages.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    }
    let read = |file: fs::DirEntry| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap());
    let mut committed: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(read).collect();
    committed.sort();
    pages.sort();
    assert!(committed == pages, "man/ is stale; run: UPDATE_MAN=1 cargo test --test suite manual");
}

#[test]
fn each_page_has_gits_sections_and_examples_that_parse() {
    let machine = World::new().laptop.with("MANWIDTH", "200");
    for (name, text) in manual::pages() {
        fs::write(machine.folder.join(&name), text).unwrap();
        let page = machine.sh(&format!("man ./{name} | col -b"));
        for section in ["SYNOPSIS", "DESCRIPTION", "OPTIONS", "EXAMPLES", "CONFIGURATION", "EXIT STATUS"] {
            assert!(page.lines().any(|line| line == section), "{name} lacks {section}: see src/cli/manual/notes.rs");
        }
        let examples = page.lines().skip_while(|line| *line != "EXAMPLES").take_while(|line| *line != "CONFIGURATION");
        for example in examples.filter_map(|line| line.trim().strip_prefix("git ")) {
            let words = shlex::split(example.split(" && ").next().unwrap()).unwrap();
            cli::definition().try_get_matches_from(words).unwrap_or_else(|error| panic!("git {example}: {error}"));
        }
    }
}

#[test]
fn short_help_describes_the_everyday_commands_and_names_the_rest() {
    let laptop = World::new().laptop;
    let short = laptop.try_sh("git handoff -h");
    short.exits(0).mentions("\n  push ").never_mentions("\n  park ").mentions(" park").never_mentions("serve");
    laptop.try_sh("git handoff help").exits(0).mentions("\n  park ");
}
