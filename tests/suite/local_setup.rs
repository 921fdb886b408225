//! `setup` on this machine, seen from real shells in a real terminal.

use std::fs;

use crate::support::{Machine, World, find_program, path_without_product, product_folder, quote};

/// A laptop that has the program where `cargo install` puts it.
fn installed() -> Machine {
    let laptop = World::new().laptop;
    let (program, bin) = (quote(product_folder().join("git-handoff")), laptop.home.join(".cargo/bin"));
    laptop.sh(&format!("mkdir -p ~/.cargo/bin; ln {program} ~/.cargo/bin 2>/dev/null || cp {program} ~/.cargo/bin"));
    laptop.with("PATH", &format!("{}:{}", bin.display(), path_without_product()))
}

/// An interactive shell in a tmux server of its own, which ends when this is dropped.
pub struct Terminal(Machine);

impl Terminal {
    pub fn open(machine: &Machine, shell: &str) -> Self {
        let terminal = Self(machine.with("SHELL", "/bin/sh"));
        terminal.tmux(&format!("-f /dev/null new-session -d -x 160 -y 50 {}", quote(shell)));
        terminal.shows("'echo $HOME/ready' Enter", &["laptop/ready"]);
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.sh(&format!(r#"tmux -S "$world/tmux" {arguments}"#))
    }

    /// Types `keys` on a clear screen, and waits for all of `texts` to be on it.
    #[track_caller]
    pub fn shows(&self, keys: &str, texts: &[&str]) -> String {
        self.types(&format!("C-u C-l {keys}"), texts)
    }

    #[track_caller]
    pub fn types(&self, keys: &str, texts: &[&str]) -> String {
        self.tmux(&format!("send-keys {keys}"));
        let mut screen = String::new();
        for _ in 0..300 {
            screen = self.tmux("capture-pane -p");
            if texts.iter().all(|text| screen.contains(text)) {
                return screen;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        panic!("after {keys}, expected {texts:?} on:\n{screen}");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.try_sh(r#"tmux -S "$world/tmux" kill-server"#);
    }
}

fn completes_in(shell: &str) {
    skip_unless!(find_program(shell).is_some() && find_program("tmux").is_some());
    let laptop = installed();
    laptop.sh(r#"mkdir -p ~/.ssh/more ~/.local/share/fish/generated_completions
        printf 'Include more/*\r\n  HOST desk *.lan\r\n' >~/.ssh/config; echo 'Host=attic' >~/.ssh/more/hosts
        git config handoff.sandbox.crate.connect true; git branch 'odd$(name)'; touch work.bundle
        echo 'autoload -Uz compinit; compinit -u' >~/.zshrc
        for prefix in /usr /usr/local /opt/homebrew; do
            script=$prefix/share/bash-completion/bash_completion
            if [ -f $script ]; then echo ". $script" >~/.bashrc; fi
        done"#);
    laptop.handoff("setup").done();
    let terminal = Terminal::open(&laptop, shell);
    // bash lists candidates on the second press.
    let list = if shell == "bash" { "Tab Tab" } else { "Tab" };
    terminal.shows(&format!("'git handoff pu' {list}"), &["push", "pull"]);
    let places = terminal.shows(&format!("'git handoff push ' {list}"), &["origin", "desk", "attic", "crate"]);
    assert!(!places.contains(".lan"), "{places}");
    terminal.shows("'git handoff push -m note --dry' Tab", &["note --dry-run"]);
    terminal.shows("'git handoff ff --on=att' Tab", &["--on=attic"]);
    terminal.shows("'git handoff pull desk od' Tab", &[r"desk odd\$\(name\)"]);
    terminal.shows("'git handoff pull ./wor' Tab", &["./work.bundle"]);
    terminal.shows("'git-handoff rele' Tab", &["git-handoff release"]);
}

#[test]
fn bash_completes() {
    completes_in("bash");
}

#[test]
fn zsh_completes() {
    completes_in("zsh");
}

#[test]
fn fish_completes() {
    completes_in("fish");
}

#[test]
fn help_opens_the_manual_until_it_is_removed() {
    let laptop = installed();
    laptop.handoff("setup").done().never_mentions("MANPATH");
    laptop.try_sh("git handoff --help | col -b").mentions("EXIT STATUS");
    laptop.try_sh("man git-handoff-push | col -b").mentions("--dry-run");
    laptop.handoff("setup").unchanged();
    laptop.handoff("setup --remove").done();
    assert_eq!(laptop.sh("find ~/.cargo/share ~/.local/share -type f -name '*git-handoff*'"), "");
    laptop.handoff("setup --remove").unchanged();
}

#[test]
fn removing_leaves_the_users_own_files_as_they_were() {
    let home = installed().at_home();
    let (startup, settings) = ("# mine\r\nalias g=git\n", "{\n  \"model\": \"mine\"\n}\n");
    home.sh("mkdir dotfiles .claude; ln -s dotfiles/zshrc .zshrc");
    fs::write(home.folder.join("dotfiles/zshrc"), startup).unwrap();
    fs::write(home.folder.join(".claude/settings.json"), settings).unwrap();
    home.handoff("setup").done();
    assert!(home.read("dotfiles/zshrc").contains("_git-handoff"));
    assert!(home.read(".claude/settings.json").contains(".cargo/bin/git-handoff guard claude"));
    home.handoff("setup --remove").done();
    assert_eq!((home.read(".zshrc").as_str(), home.read(".claude/settings.json").as_str()), (startup, settings));
}

#[test]
fn broken_agent_settings_are_named_and_the_rest_is_installed() {
    let home = installed().at_home();
    home.sh("mkdir .claude; echo '{ broken' >.claude/settings.json");
    home.handoff("setup").outcome_in(&["failed"]).mentions("settings.json");
    assert!(home.has(".cargo/share/man/man1/git-handoff.1"));
    assert_eq!(home.read(".claude/settings.json"), "{ broken\n");
}

const OFFER: &str = "Set up the manual";

#[test]
fn the_first_run_at_a_terminal_offers_setup_once() {
    skip_unless!(find_program("tmux").is_some());
    for (answer, reply) in [("y Enter", "Installed"), ("n Enter", "git handoff setup"), ("C-c", "git handoff setup")] {
        let laptop = installed();
        let terminal = Terminal::open(&laptop, "bash");
        let screen = terminal.shows("'git handoff; echo first=$?' Enter", &[OFFER]);
        assert!(screen.split(OFFER).next().unwrap().contains("free to commit"), "{screen}");
        // After Ctrl-C the shell drops the rest of the line.
        terminal.types(answer, &[reply, if answer == "C-c" { "^C" } else { "first=0" }]);
        assert_eq!(laptop.at_home().has(".cargo/share/man/man1/git-handoff.1"), reply == "Installed");
        assert!(!terminal.shows("'clear; git handoff; echo second=$?' Enter", &["second=0"]).contains(OFFER));
    }
}

#[test]
fn the_offer_waits_for_a_command_that_may_ask() {
    skip_unless!(find_program("tmux").is_some());
    let laptop = installed();
    laptop.try_sh("git handoff").exits(0).never_mentions(OFFER);
    let terminal = Terminal::open(&laptop, "bash");
    let commands = [
        "git handoff --json",
        "git handoff -q",
        "git handoff | cat",
        "git handoff </dev/null",
        "git handoff & wait",
        "git handoff prompt",
        "git handoff prompt -v",
        "git handoff complete -- pu",
        "git handoff auto tick",
        "git handoff park",
        "git handoff undo --yes",
        "git handoff undo --dry-run",
    ];
    for (n, command) in commands.into_iter().enumerate() {
        let screen = terminal.shows(&format!("'clear; {command}; echo end$(({n})).' Enter"), &[&format!("end{n}.")]);
        assert!(!screen.contains(OFFER), "{screen}");
    }
    terminal.shows("'git handoff log' Enter", &[OFFER]);
}
