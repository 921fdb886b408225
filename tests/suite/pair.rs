//! Sharing the key.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{
    local_setup::Terminal,
    support::{Login, Machine, Output, Route, Sshd, World, find_program},
};

fn paste(machine: &Machine, code: &str) -> Output {
    machine.with("code", code).try_sh("printf %s \"$code\" | git handoff pair - --json")
}

#[test]
fn the_key_is_made_once_and_is_private() {
    let World { laptop, .. } = World::new();
    let code = laptop.git("handoff pair");
    assert!(!code.is_empty());
    assert_eq!(laptop.at_home().git("handoff pair"), code);
    assert_eq!(fs::metadata(laptop.key_file()).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_code_works_however_it_was_pasted() {
    let World { laptop, desk, .. } = World::new();
    let code = laptop.git("handoff pair");
    let broken_by = |gap| code.as_bytes().chunks(7).map(String::from_utf8_lossy).collect::<Vec<_>>().join(gap);
    for pasted in [
        code.to_lowercase(),
        code.to_uppercase(),
        broken_by(" "),
        broken_by("\r\n"),
        format!("\u{feff}\n\t {code} \n\n"),
    ] {
        paste(&desk, &pasted).done();
        assert_eq!(desk.git("handoff pair"), code, "{pasted:?}");
        fs::remove_file(desk.key_file()).unwrap();
    }
}

#[test]
fn a_mistyped_code_is_refused() {
    let World { laptop, desk, .. } = World::new();
    let code = laptop.git("handoff pair");
    let (start, last) = code.split_at(code.len() - 1);
    for wrong in ["", "not a code", start, &format!("{start}{}", if last == "7" { 8 } else { 7 })] {
        paste(&desk, wrong).blocked("key-invalid");
        assert!(!desk.key_file().exists());
    }
}

#[test]
fn a_terminal_never_shows_the_code_nor_waits_in_silence() {
    skip_unless!(find_program("tmux").is_some());
    let World { laptop, desk, .. } = World::new();
    let code = desk.git("handoff pair");
    let (start, end) = code.split_at(40);
    let mistyped = format!("{start}{}", end.chars().rev().collect::<String>());
    let terminal = Terminal::open(&laptop, "bash");
    for (keys, replies) in [
        (format!("{mistyped} Enter"), &["not a key's code", "end=3"][..]),
        (format!("{start} Enter"), &["Paste the rest"]),
        (format!("{start} Enter {end} Enter"), &["now has the key", "end=0"]),
        (format!("{code} Enter"), &["already", "end=0"]),
    ] {
        terminal.types("'clear; git handoff pair --yes -; echo end=$?' Enter", &["Paste the code"]);
        let screen = terminal.types(&keys, replies);
        assert!(!screen.contains(&start[20..]) && !screen.contains(end), "{screen}");
        if replies == ["Paste the rest"] {
            terminal.types("Enter", &["end=3"]);
        }
        terminal.types("'clear; stty -a' Enter", &[" echo "]);
    }
    assert_eq!(laptop.git("handoff pair"), code);
}

#[test]
fn another_key_is_not_replaced_unasked() {
    let World { laptop, desk, .. } = World::new();
    let own = desk.git("handoff pair");
    paste(&desk, &own).finished();
    paste(&desk, &laptop.git("handoff pair")).blocked("key-exists");
    assert_eq!(desk.git("handoff pair"), own);
}

#[test]
fn the_key_is_copied_to_a_machine() {
    let World { laptop, desk, .. } = World::new();
    let _sshd = Sshd::start(&desk, &Login::default());
    laptop.handoff("pair desk").done();
    assert_eq!(desk.git("handoff pair"), laptop.git("handoff pair"));
}

#[test]
fn the_key_can_come_from_the_environment() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >b.txt; git handoff push origin");
    desk.with("GIT_HANDOFF_KEY", &laptop.git("handoff pair")).handoff("pull origin").done();
    assert_eq!(desk.view(), laptop.view());
    assert!(!desk.key_file().exists());
}

#[test]
fn the_machine_route_needs_no_key() {
    let World { laptop, desk, .. } = World::new();
    Route::Push.hand(&laptop, &desk);
    assert!(!laptop.key_file().exists() && !desk.key_file().exists());
}

#[test]
fn a_code_is_found_among_quotes_and_is_never_dialled() {
    let World { laptop, desk, .. } = World::new();
    let code = laptop.git("handoff pair");
    desk.handoff(&format!("pair {code}")).blocked("key-invalid").never_mentions(&code);
    desk.sh(&format!("echo '> code: `{code}`' | git handoff pair -"));
    assert_eq!(desk.git("handoff pair"), code);
}
