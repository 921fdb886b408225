//! `git handoff prompt`, and the documented lines in the real shells.

use crate::support::{Machine, Route, World, find_program, quote};

/// A branch name that would run a command, or be expanded, in a careless prompt.
const BRANCH: &str = "$(>ran)`>ran`%n!";
const SHOWN: &str = "???ran???ran??n? handed to origin";

fn fenced() -> World {
    let world = World::new();
    world.laptop.sh(&format!("git switch -qc {}; git handoff push origin", quote(BRANCH)));
    world
}

/// Writes the block of the docs that follows the line `# <file>`.
fn write_recipe(machine: &Machine, file: &str) {
    let (_, rest) = include_str!("../../docs/recipes.md").split_once(&format!("# ~/{file}\n")).unwrap();
    let path = machine.home.join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, rest.split_once("```").unwrap().0).unwrap();
}

fn assert_shown_by(file: &str, command: &str) {
    let World { laptop, .. } = &fenced();
    write_recipe(laptop, file);
    laptop.try_sh(command).mentions(SHOWN);
    assert!(!laptop.has("ran"));
    laptop.git("switch -q main");
    laptop.try_sh(command).exits(0).never_mentions("handed");
}

#[test]
fn it_speaks_only_of_this_worktrees_fenced_lane() {
    let World { laptop, desk, .. } = &World::new();
    let said = |machine: &Machine| machine.sh("git handoff prompt 2>&1");
    assert_eq!(said(laptop) + &said(&laptop.at_home()), "");
    assert!(!laptop.has(".git/handoff"));
    Route::Relay.hand(laptop, desk);
    assert_eq!(said(&laptop.at("dir")), "main handed to origin");
    laptop.sh("git branch -m trunk; git worktree add -qb side ../side");
    assert_eq!((said(laptop), said(&laptop.at("../side"))), ("trunk handed to origin".into(), String::new()));

    let lock = std::fs::File::open(laptop.folder.join(".git/handoff/lock")).unwrap();
    lock.lock().unwrap();
    assert_eq!(laptop.sh(r#"program=$(command -v git-handoff); PATH= "$program" prompt"#), "trunk handed to origin");
    lock.unlock().unwrap();
    Route::Relay.hand(desk, laptop);
    assert_eq!(said(laptop), "");
}

#[test]
fn in_bash() {
    assert_shown_by(".bashrc", "echo exit | bash -i");
}

#[test]
fn in_zsh() {
    skip_unless!(find_program("zsh").is_some());
    assert_shown_by(".zshrc", "echo exit | zsh -i");
}

#[test]
fn in_fish() {
    skip_unless!(find_program("fish").is_some());
    assert_shown_by(".config/fish/config.fish", "fish -c fish_right_prompt");
}

#[test]
fn in_starship() {
    skip_unless!(find_program("starship").is_some());
    // A busy machine must not make it give up on the command.
    let patient = "{ echo 'command_timeout = 60000'; cat ~/.config/starship.toml; } >~/patient.toml";
    assert_shown_by(
        ".config/starship.toml",
        &format!("{patient}; TERM=xterm STARSHIP_CONFIG=~/patient.toml starship prompt"),
    );
}
