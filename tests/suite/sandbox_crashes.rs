//! A crash at each step of a sandbox's life, on either side.

use crate::{
    sandbox_fixture::{has_bubblewrap, with_sandbox},
    support::{Machine, World, assert_holder},
};

/// After each crash of `arguments` there is at most one holder, and the same command finishes.
fn sweep(side: &str, arguments: &str, check: impl Fn(&Machine, &str)) {
    skip_unless!(has_bubblewrap());
    let world = with_sandbox(World::new());
    // The instance must be told where to fail, and be able to say that it has.
    let mut laptop = world.laptop.clone();
    laptop.home = laptop.world().join("shared");
    laptop.set_sandbox("env", "GIT_HANDOFF_FAIL GIT_HANDOFF_FAIL_LOG");
    laptop.set_sandbox("create", r#"echo create >>"$world/calls"; basename "$(mktemp -d "$world/boxes/XXXXXX")""#);
    if arguments == "pull box" {
        laptop.handoff("push box").done();
        laptop.inside().sh("echo result >made");
    }
    world.save();
    for n in 1.. {
        let (output, point) = laptop.handoff_failing_at(&format!("{side}:{n}:kill"), arguments);
        let Some(point) = point else { return assert!(n > 1 && output.code == 0, "{output}") };
        let point = format!("point {n}, {point}");
        if laptop.boxes().is_empty() {
            assert!(arguments == "push box" || laptop.has("made"), "destroyed too soon at {point}");
        } else {
            assert!(!laptop.survivors().is_empty(), "forgotten at {point}");
            let inside = laptop.inside();
            assert!(!(inside.has(".git") && inside.can_commit_on("topic") && laptop.can_commit()), "{point}");
        }
        laptop.handoff(arguments).finished();
        check(&laptop, &point);
        world.restore();
    }
}

fn going_out(side: &str) {
    sweep(side, "push box", |laptop, point| {
        assert_eq!(laptop.calls(), "create", "{point}");
        assert_eq!(laptop.inside().view(), laptop.view(), "{point}");
        assert_holder(&laptop.inside(), laptop);
        laptop.handoff("pull box").done().mentions("Destroyed");
    });
}

fn coming_home(side: &str) {
    sweep(side, "pull box", |laptop, point| {
        assert!(laptop.has("made") && laptop.can_commit(), "{point}");
        assert!(laptop.boxes().is_empty() && laptop.survivors().is_empty(), "{point}");
        assert!(!laptop.calls().contains("destroy 0"), "no receipt at {point}");
    });
}

#[test]
fn going_out_killed() {
    going_out("main");
}

#[test]
fn going_out_server_killed() {
    going_out("serve");
}

#[test]
fn coming_home_killed() {
    coming_home("main");
}

#[test]
fn coming_home_server_killed() {
    coming_home("serve");
}
