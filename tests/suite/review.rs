//! `show`, and landing only what it displayed.

use crate::support::{Route, World, assert_holder};

#[test]
fn show_takes_and_fences_nothing_and_expect_lands_what_it_showed() {
    for route in [Route::Pull, Route::Relay, Route::File] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh("save t committed-line; echo edited-line >b.txt; echo untracked-line >new");
        let handoff = route.between(&laptop, &desk);
        let (place, before) = (&handoff.offer().place, desk.everything());
        desk.try_sh(&format!("git handoff show {place}")).exits(0).mentions("Save t").mentions("b.txt");
        let patch = desk.try_sh(&format!("git handoff show -p {place}"));
        patch.exits(0).mentions("+committed-line").mentions("+edited-line").mentions("+untracked-line");
        let fingerprint = desk.handoff(&format!("show {place}")).exits(0).field("fingerprint");
        assert_eq!(desk.everything(), before);
        assert_eq!(laptop.can_commit(), !route.rests());

        let landed = handoff.landing(&format!("--expect {fingerprint}")).land();
        assert_eq!(landed.done().field("fingerprint"), fingerprint);
        assert_holder(&desk, &laptop);
    }
}

#[test]
fn expect_refuses_work_that_changed_since_it_was_shown() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo 1 >b.txt");
    let fingerprint = desk.handoff("show $laptop").field("fingerprint");
    laptop.sh("echo 2 >b.txt");
    let before = desk.everything();
    desk.handoff(&format!("pull $laptop --expect {fingerprint}")).blocked("fingerprint-changed");
    assert_eq!(desk.everything(), before);
    assert!(laptop.can_commit());
}

#[test]
fn the_patch_starts_where_the_lane_left_and_conflicts_are_foreseen() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo before-leaving >b.txt; git handoff push $desk; echo laptop >c.txt");
    desk.sh("echo after-leaving >c.txt");
    laptop.try_sh("git handoff show -p").mentions("+after-leaving").never_mentions("+before-leaving");
    assert_eq!(laptop.handoff("show").paths("conflicts"), ["c.txt"]);
}

#[test]
fn the_note_is_shown_as_text() {
    let World { laptop, desk, .. } = World::new();
    Route::Relay.between(&laptop, &desk).sending(r#"-m "$(printf 'still flaky\033[2J')""#).offer();
    desk.try_sh("git handoff show origin").exits(0).mentions("still flaky").never_mentions("\x1b");
}

#[test]
fn review_without_a_terminal_names_its_flag() {
    let World { laptop, desk, .. } = World::new();
    desk.handoff("pull $laptop --review").blocked("needs-confirmation").mentions("--");
    assert!(laptop.can_commit());
}
