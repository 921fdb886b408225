//! Colour, the pager and pipes follow Git's habits.

use crate::support::{Machine, World, find_program};

const SHOW: &str = "git handoff show -p $laptop";
const GREEN: &str = "\x1b[32m";

/// The desk, from which the laptop's edit can be reviewed.
fn reviewer() -> Machine {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo novelty >>b.txt");
    desk.with("TERM", "xterm").with("GIT_PAGER", "cat >~/paged")
}

#[test]
fn on_a_terminal_a_patch_is_paged_and_coloured_unless_that_is_turned_off() {
    skip_unless!(cfg!(target_os = "linux") && find_program("script").is_some());
    let desk = reviewer();
    for (choice, is_coloured) in [
        ("", true),
        ("export NO_COLOR=1", false),
        ("export NO_COLOR=", true),
        ("export TERM=dumb", false),
        ("git config color.ui never", false),
        ("git config color.ui false", false),
        ("git config color.ui always; export NO_COLOR=1", true),
    ] {
        desk.try_sh(&format!("rm -f ~/paged; {choice}\nscript -qec '{SHOW}' /dev/null"))
            .exits(0)
            .never_mentions("novelty");
        let paged = desk.read("../../paged");
        assert!(paged.contains("novelty"), "{choice}: {paged}");
        assert_eq!([paged.contains(GREEN), paged.contains('\x1b')], [is_coloured; 2], "{choice}: {paged}");
    }
}

#[test]
fn a_pipe_gets_no_pager_and_no_colour_unless_it_is_asked_for() {
    let desk = reviewer();
    desk.try_sh(SHOW).exits(0).mentions("+novelty").never_mentions("\x1b");
    desk.try_sh("git handoff park").exits(3).mentions("error:").never_mentions("\x1b");
    desk.git("config color.ui always");
    desk.try_sh(SHOW).exits(0).mentions(GREEN);
    desk.try_sh("git handoff park").exits(3).mentions("\x1b[31m");
    desk.handoff("show -p $laptop").done().mentions("+novelty").never_mentions("\\u001b");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let desk = reviewer();
    let laptop = &desk.environment["laptop"];
    for arguments in
        [&["show", "-p", laptop][..], &["status"], &["status", "--json"], &["-h"], &["pull", laptop], &["log"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = desk.command("git").arg("handoff").args(arguments).stdout(writer).output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""), "{arguments:?}");
    }
    assert_eq!(desk.read("b.txt"), "b\nnovelty\n");
}

#[test]
fn a_reader_that_leaves_in_mid_patch_ends_it_quietly() {
    let desk = reviewer();
    let output = desk.try_sh(&format!("seq 100000 >$laptop/long; {{ {SHOW}; echo $? >&2; }} | head -n 30"));
    assert_eq!(output.mentions("diff --git").stderr, "0\n");
}

#[test]
fn the_log_has_a_handoffs_answer_after_its_sending() {
    let World { laptop, .. } = World::new();
    laptop.sh("echo x >b.txt; git handoff push $desk -m note");
    let log = laptop.handoff("log").json()["handoffs"].take();
    assert_eq!([&log[0]["event"], &log[1]["event"], &log[1]["note"]], ["accepted", "sent", "note"]);
    laptop.handoff("log -n 1").mentions("accepted").never_mentions("sent");
}
