//! Coming home to a fenced copy that was edited all the same.

use crate::support::{Route, World, assert_holder};

on_each_route!(
    a_conflict_lists_every_path_and_writes_nothing,
    edits_that_do_not_collide_are_kept,
    merge_joins_lines_and_can_be_undone,
    theirs_wins_and_can_be_undone,
    a_reset_here_cannot_erase_the_returning_work,
    an_ignored_file_in_the_way_is_a_conflict,
);

/// The laptop sent an edit of `a.txt` and the untracked `notes`; then each side ran its script.
fn edited_on_both(route: Route, on_laptop: &str, on_desk: &str) -> World {
    let world = World::new();
    world.laptop.sh("edit a.txt 10 sent; echo sent >notes");
    route.hand(&world.laptop, &world.desk);
    world.laptop.sh(on_laptop);
    world.desk.sh(on_desk);
    world
}

fn a_conflict_lists_every_path_and_writes_nothing(route: Route) {
    let World { laptop, desk, .. } = edited_on_both(
        route,
        "edit a.txt 1 laptop; echo laptop >notes; rm b.txt; echo laptop >new",
        "edit a.txt 20 desk; rm notes; save b.txt desk; echo desk >new; echo desk >c.txt",
    );
    let before = laptop.everything();
    let home = route.between(&desk, &laptop);
    home.run().conflicts(&["a.txt", "b.txt", "new", "notes"]);
    assert_eq!(laptop.everything(), before);
    assert!(!laptop.can_commit());
    if route == Route::Relay {
        desk.handoff("abort").done();
    }
    assert_eq!(desk.can_commit(), route != Route::File);
}

fn edits_that_do_not_collide_are_kept(route: Route) {
    let World { laptop, desk, .. } = edited_on_both(
        route,
        "echo laptop >b.txt; echo laptop >mine; echo same >c.txt",
        "echo desk >notes; echo same >c.txt",
    );
    route.hand(&desk, &laptop).mentions("b.txt");
    assert_eq!(laptop.sh("cat b.txt mine c.txt notes"), "laptop\nlaptop\nsame\ndesk");
    assert_holder(&laptop, &desk);
}

fn merge_joins_lines_and_can_be_undone(route: Route) {
    let World { laptop, desk, .. } = edited_on_both(route, "edit a.txt 1 laptop", "edit a.txt 20 desk");
    let before = laptop.everything();
    route.between(&desk, &laptop).landing("--merge").run().done();
    assert_eq!(laptop.sh("grep '[a-z]' a.txt"), "laptop\nsent\ndesk");
    assert_holder(&laptop, &desk);
    laptop.handoff("undo").done();
    assert_eq!(laptop.everything(), before);
}

fn theirs_wins_and_can_be_undone(route: Route) {
    let World { laptop, desk, .. } = edited_on_both(
        route,
        "echo staged >b.txt; git add b.txt; echo laptop >b.txt; echo laptop >notes; mkdir new; echo x >new/inner",
        "save b.txt desk; rm notes; echo desk >new",
    );
    let before = laptop.everything();
    route.between(&desk, &laptop).landing("--theirs").run().done();
    assert_eq!(laptop.view(), desk.view());
    laptop.sh("git gc -q --prune=now");
    laptop.handoff("undo").done();
    assert_eq!(laptop.everything(), before);
    assert!(!laptop.can_commit());
}

fn a_reset_here_cannot_erase_the_returning_work(route: Route) {
    for reset in ["git reset -q --hard; git clean -qfd", "git stash -qu"] {
        let World { laptop, desk, .. } = edited_on_both(route, reset, "echo desk >b.txt");
        route.hand(&desk, &laptop);
        assert_eq!(laptop.view(), desk.view(), "{reset}");
    }
}

fn an_ignored_file_in_the_way_is_a_conflict(route: Route) {
    let World { laptop, desk, .. } = edited_on_both(route, "echo laptop >x.log", "echo desk >x.log; git add -f x.log");
    route.between(&desk, &laptop).run().conflicts(&["x.log"]);
    assert_eq!(laptop.read("x.log"), "laptop\n");
}

#[test]
fn merge_leaves_gits_markers_where_lines_collide() {
    let World { laptop, .. } =
        edited_on_both(Route::Push, "git config merge.conflictStyle diff3; edit a.txt 10 laptop", "edit a.txt 10 desk");
    laptop.handoff("pull --merge").done().mentions("a.txt");
    assert_eq!(laptop.sh("sed -n 10,16p a.txt | cut -c1-7"), "<<<<<<<\nlaptop\n|||||||\nsent\n=======\ndesk\n>>>>>>>");
}

#[test]
fn merge_does_not_guess_at_binary_files() {
    let World { laptop, .. } = edited_on_both(Route::Push, r"printf 'l\0' >notes", r"printf 'd\0' >notes");
    laptop.handoff("pull --merge").conflicts(&["notes"]);
}

#[test]
fn an_untracked_file_in_the_way_of_a_first_landing_is_a_conflict() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo laptop >new");
    desk.sh("echo desk >new");
    laptop.handoff("push $desk").conflicts(&["new"]);
    assert_eq!(desk.read("new"), "desk\n");
    assert!(laptop.can_commit());
}
