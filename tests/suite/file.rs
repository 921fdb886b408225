//! Handoffs in a `*.bundle` file.

use crate::support::{World, assert_holder};

fn paired() -> World {
    let world = World::new();
    world.laptop.sh("git checkout -qb hush-branch; save hush-path hush-content; echo hush-edit >b.txt");
    world.laptop.share_key_with(&world.desk);
    world
}

#[test]
fn crosses_an_air_gap_under_another_name() {
    let World { laptop, desk, .. } = paired();
    laptop.git("handoff push ../stick.bundle");
    laptop.sh("mv ../stick.bundle \"$world/my copy.bundle\"; rm -rf $origin");
    desk.handoff("pull \"$world/my copy.bundle\"").done();
    assert_eq!(desk.view(), laptop.view());
    assert_holder(&desk, &laptop);
}

#[test]
fn holds_no_plaintext() {
    paired().laptop.sh("git handoff push ~/x.bundle -m hush-note; test -s ~/x.bundle; fails grep -a hush- ~/x.bundle");
}

#[test]
fn never_overwrites_another_file() {
    let World { laptop, .. } = paired();
    laptop.sh("echo precious >~/x.bundle");
    laptop.handoff("push ~/x.bundle").blocked("file-exists");
    assert_eq!(laptop.sh("cat ~/x.bundle"), "precious");
    assert!(laptop.can_commit());
}

#[test]
fn cannot_be_aborted() {
    let World { laptop, .. } = paired();
    laptop.git("handoff push ~/x.bundle");
    laptop.handoff("abort").blocked("cannot-abort").mentions("release");
    assert!(!laptop.can_commit());
}

#[test]
fn a_folder_that_cannot_be_written_leaves_no_fence() {
    let World { laptop, .. } = paired();
    laptop.handoff("push $world/ssh_config/x.bundle").refused();
    assert!(laptop.can_commit());
}

#[test]
fn missing_history_names_the_option_that_includes_it() {
    let World { laptop, desk, .. } = World::new();
    laptop.share_key_with(&desk);
    laptop.sh("save b.txt pushed; git push -q; rm -rf $origin; echo x >c.txt; git handoff push $world/thin.bundle");
    let before = desk.everything();
    desk.handoff("pull $world/thin.bundle").blocked("history-missing").mentions("--full");
    assert_eq!(desk.everything(), before);

    laptop.sh("git handoff release --force; git handoff push $world/full.bundle --full");
    desk.handoff("pull $world/full.bundle").done();
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn a_missing_or_wrong_key_is_named() {
    let World { laptop, desk, .. } = World::new();
    laptop.git("handoff push $world/x.bundle");
    desk.handoff("pull $world/x.bundle").blocked("key-missing");
    desk.git("handoff pair");
    desk.handoff("pull $world/x.bundle").blocked("key-wrong");
}

#[test]
fn damage_is_refused() {
    let World { laptop, desk, .. } = paired();
    laptop.git("handoff push $world/good.bundle");
    let good = std::fs::read(laptop.world().join("good.bundle")).unwrap();
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    let before = desk.everything();
    let end = good.len() - 1;
    for damaged in [flipped(end / 2), flipped(end), good[..end].to_vec(), good[..end / 2].to_vec(), Vec::new()] {
        std::fs::write(laptop.world().join("bad.bundle"), damaged).unwrap();
        desk.handoff("pull $world/bad.bundle").blocked("handoff-invalid");
        assert_eq!(desk.everything(), before);
    }
    desk.handoff("pull $world/good.bundle").done();
}

#[test]
fn an_old_file_never_lands_again() {
    let World { laptop, desk, .. } = paired();
    laptop.git("handoff push $world/out.bundle");
    desk.sh("git handoff pull $world/out.bundle; git handoff push $world/home.bundle");
    laptop.git("handoff pull $world/home.bundle");
    desk.handoff("pull $world/out.bundle").outcome_in(&["unchanged", "blocked"]);
    assert_holder(&laptop, &desk);
}

#[cfg(debug_assertions)]
#[test]
fn what_a_killed_push_left_beside_the_file_goes_with_the_next() {
    let laptop = World::new().laptop;
    laptop.sh(r#"mkdir ~/drive; echo x >a.txt; git handoff pair; n=0
        while [ -z "$(ls -A ~/drive)" ]; do
            n=$((n + 1)); git handoff abort; fails env GIT_HANDOFF_FAIL=main:$n:kill git handoff push ~/drive/work.bundle
        done"#);
    assert!(laptop.sh("ls -A ~/drive").starts_with(".handoff-tmp-"));
    assert_eq!(laptop.sh("git handoff push -q ~/drive/work.bundle; ls -A ~/drive"), "work.bundle");
}
