//! What else can happen while a handoff runs: silence, a second command, an edit, an abort.

use rustix::process::Signal;

use crate::support::{Paused, World, assert_holder};

/// Holds `side` of a push to the desk at each of its points in turn.
fn at_each_point(side: &str, set_up: &str, check: impl Fn(&World, Paused)) {
    let world = World::new();
    world.laptop.sh(&format!("git checkout -qb topic; save t 1; echo work >b.txt; {set_up}"));
    world.save();
    for n in 1.. {
        let Some(paused) = world.laptop.handoff_paused_at(side, n, "push $desk") else {
            return assert!(n > 1, "no fail point was reached");
        };
        println!("point {n}, {}", paused.point);
        check(&world, paused);
        world.restore();
    }
}

#[test]
fn a_second_command_does_not_disturb_the_first() {
    at_each_point("main", "git clone -q $origin $spare", |World { laptop, desk, .. }, first| {
        laptop.handoff("push $spare").outcome_in(&["blocked"]);
        laptop.handoff("status").exits(0);
        first.resume().done();
        assert_eq!(desk.view(), laptop.view());
        assert_holder(desk, laptop);
        laptop.sh("cd $spare; fails git rev-parse --verify topic");
    });
}

#[test]
fn a_second_command_is_told_that_the_first_is_busy() {
    let World { laptop, .. } = World::new();
    let first = laptop.handoff_paused_at("main", 2, "push $desk").expect("a fail point");
    let second = laptop.handoff("push $desk");
    first.resume().done();
    second.run_fix("busy");
}

#[test]
fn a_signal_that_git_passes_on_is_no_second_ctrl_c() {
    let World { laptop, .. } = World::new();
    let push = laptop.handoff_paused_at("main", 2, "push $desk").expect("a fail point");
    // Two kinds, since a process that stands still gets only one of each.
    push.signal(Signal::INT);
    push.signal(Signal::TERM);
    push.resume().outcome_in(&["failed", "unknown", "done"]);
}

#[test]
fn a_file_that_changes_during_capture_arrives_in_one_version_and_is_not_lost() {
    at_each_point("main", "", |World { laptop, desk, .. }, push| {
        laptop.sh("echo 'changed meanwhile' >b.txt");
        if push.resume().code != 0 {
            laptop.handoff("push $desk").finished();
        }
        assert!(["work\n", "changed meanwhile\n"].contains(&desk.read("b.txt").as_str()));
        laptop.handoff("pull $desk").done();
        assert_eq!(laptop.read("b.txt"), "changed meanwhile\n");
    });
}

#[test]
fn an_abort_after_a_crash_leaves_one_holder() {
    at_each_point("serve", "", |World { laptop, desk, .. }, push| {
        push.signal(Signal::KILL);
        push.wait();
        if laptop.handoff("abort").code == 0 {
            assert!(laptop.can_commit() && !desk.can_commit_on("topic"));
        }
        laptop.handoff("push $desk").finished();
        assert_eq!(desk.view(), laptop.view());
        assert_holder(desk, laptop);
    });
}

#[test]
fn a_link_that_never_answers_leaves_no_fence() {
    let World { laptop, .. } = World::new();
    laptop.sh("git config handoff.timeout 1; program ~/mute 'cat >/dev/null'; git config core.sshCommand ~/mute");
    laptop.handoff("push desk:src/app").blocked("unreachable");
    assert!(laptop.can_commit());
}

#[test]
fn a_link_that_goes_silent_after_the_offer_keeps_the_fence() {
    let World { laptop, desk, .. } = World::new();
    // The link carries all that the laptop says, but nothing back once the desk has begun to land.
    laptop.sh(r#"git checkout -qb topic; echo work >notes; git config handoff.timeout 3; git config ssh.variant simple
        program ~/link 'for command; do :; done; cd "$desk"; sh -c "$command" 2>/dev/null | {
            while dd bs=65536 count=1 of="$HOME/chunk" 2>/dev/null && [ -s "$HOME/chunk" ]; do
                [ -e notes ] || cat "$HOME/chunk"
            done
        }'; git config core.sshCommand ~/link"#);
    laptop.handoff("push desk:$desk").unknown();
    assert!(!laptop.can_commit());
    laptop.sh("program ~/link 'for command; do :; done; exec sh -c \"$command\"'");
    laptop.handoff("push desk:$desk").finished();
    assert_holder(&desk, &laptop);
}

#[test]
fn a_read_only_folder_fails_until_it_is_mended() {
    skip_unless!(crate::support::bound_by_permissions(land_in_a_read_only_folder));
}

fn land_in_a_read_only_folder() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git checkout -qb topic; echo work >dir/d.txt; chmod a-w $desk/dir");
    laptop.handoff("push $desk").fails().mentions("dir");
    assert!(!(laptop.can_commit() && desk.can_commit_on("topic")));
    laptop.sh("chmod u+w $desk/dir");
    laptop.handoff("push $desk").finished();
    assert_eq!(desk.view(), laptop.view());
}
