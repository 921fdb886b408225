//! `doctor` names each fault, and its fix clears it.

use crate::support::{Login, Machine, Sshd, World, quote};

/// Without the agents that the machine running the tests may have.
fn world() -> World {
    let mut world = World::new();
    world.laptop.sh(r#"ln -s "$(command -v git)" "$(command -v git-handoff)" "$world/bin""#);
    world.laptop = world.laptop.with("PATH", &format!("{}/bin:/usr/bin:/bin", world.laptop.world().display()));
    world
}

#[track_caller]
fn mends(machine: &Machine, place: &str, code: &str) {
    machine.handoff(&format!("doctor {place}")).run_fix(code);
    machine.handoff(&format!("doctor {place}")).done();
}

#[test]
fn a_sound_clone_passes_and_is_left_alone() {
    let World { laptop, .. } = world();
    laptop.try_sh("git handoff doctor").exits(0).mentions("no lane is fenced").never_mentions("FAULT");
    assert!(!laptop.has(".git/handoff") && !laptop.key_file().exists());
    laptop.at_home().handoff("doctor").done();
    for place in ["origin", "$desk", "new.bundle"] {
        laptop.handoff(&format!("doctor {place}")).done();
    }
}

#[test]
fn each_fault_of_a_clone_is_mended_by_its_fix() {
    let World { laptop, .. } = world();
    laptop.sh("git handoff pair; git handoff push $desk");
    for (damage, code) in [
        ("chmod 644 ~/.config/git-handoff/keys/default", "key-exposed"),
        ("echo scribble >~/.config/git-handoff/keys/default", "key-invalid"),
        ("touch .git/index.lock", "stale-lock"),
        ("touch .git/refs/heads/main.lock", "stale-lock"),
        ("rm .git/handoff/hooks/reference-transaction", "hooks-damaged"),
        ("chmod -x .git/handoff/hooks/reference-transaction", "hooks-damaged"),
        ("rm .git/handoff/fence.config", "hooks-damaged"),
        ("printf '[core]\\nhooksPath = .husky\\n' >>.git/config", "fence-overridden"),
        ("git config core.repositoryFormatVersion 0; git config extensions.novel true", "unsupported-repository"),
    ] {
        laptop.sh(damage);
        mends(&laptop, "", code);
        assert!(!laptop.can_commit(), "{damage}");
    }
}

#[test]
fn every_fault_is_listed_at_once() {
    let World { laptop, .. } = world();
    let old = "echo git version 2.30.1";
    laptop.sh(&format!("touch .git/index.lock; program ~/old/git {}; program $world/bin/claude true", quote(old)));
    let output = laptop.try_sh("PATH=~/old:$PATH git-handoff doctor --json");
    output.blocked("git-too-old").blocked("stale-lock");
    assert_eq!(output.fix("guard-missing"), "git handoff setup");
}

#[cfg(debug_assertions)]
#[test]
fn whatever_a_crash_leaves_is_mended() {
    let world = world();
    let World { laptop, desk, .. } = &world;
    desk.sh("echo work >b.txt");
    world.save();
    let mut codes = std::collections::BTreeSet::new();
    for arguments in ["pull $desk", "push $spare --clone"] {
        for n in 1.. {
            world.restore();
            if laptop.handoff_failing_at(&format!("main:{n}:kill"), arguments).1.is_none() {
                break;
            }
            let json = laptop.handoff("doctor").json();
            for fault in json["blockers"].as_array().into_iter().flatten() {
                codes.insert(fault["code"].as_str().unwrap().to_owned());
                laptop.sh(fault["fix"].as_str().unwrap());
            }
            laptop.handoff("doctor").done();
        }
    }
    for code in ["claim-unfinished", "landing-unfinished", "handoff-unfinished", "outcome-unknown"] {
        assert!(codes.contains(code), "{code} is not among {codes:?}");
    }
}

#[test]
fn the_way_the_versions_and_the_keys_are_checked() {
    let World { laptop, desk, .. } = world();
    laptop.handoff("doctor desk").blocked("unreachable");
    let _sshd = Sshd::start(&desk, &Login { noise: "Welcome!", ..Login::without_product() });
    mends(&laptop, "desk", "program-missing");
    desk.sh(r#"mv ~/.local/bin/git-handoff ~
        program ~/.local/bin/git-handoff 'test "$1" = serve && exec ~/git-handoff serve; echo git-handoff 0.0.1'"#);
    mends(&laptop, "desk", "program-version");
    laptop.git("handoff pair");
    laptop.handoff("doctor desk").done().mentions("desk has no key");
    desk.sh("echo work >b.txt; git handoff push origin");
    laptop.handoff("doctor origin").blocked("key-wrong");
    mends(&laptop, "desk", "key-wrong");
    laptop.handoff("doctor desk").mentions("the same key");
    laptop.handoff("doctor desk:src/nothing").blocked("repository-missing");
}
