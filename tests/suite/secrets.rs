//! What stays behind, and how to make it travel.

use crate::support::{Route, World};

on_each_route!(secrets_and_ignored_files_stay, included_files_travel_outside_the_object_store);

fn secrets_and_ignored_files_stay(route: Route) {
    let World { laptop, desk, .. } = World::new();
    let secrets = [".env", ".env.local", ".netrc", ".npmrc", "dir/id_ed25519", "server.key"];
    laptop.sh(&format!("for name in {} .env.example debug.log; do echo hush >$name; done", secrets.join(" ")));
    let before = laptop.files();
    assert_eq!(route.between(&laptop, &desk).complete().paths("left_behind"), secrets);
    assert_eq!(desk.git("status --porcelain --ignored -uall"), "?? .env.example");
    route.hand(&desk, &laptop);
    assert_eq!(laptop.files(), before);
}

fn included_files_travel_outside_the_object_store(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo hush >.env; mkdir build; echo hush >build/keep.db; echo x >build/junk");
    route.between(&laptop, &desk).sending("--include .env --include 'build/*.db'").complete();
    assert_eq!(desk.sh("cat .env build/*"), "hush\nhush");

    // What arrived with the lane keeps travelling with it.
    desk.sh("echo hush-again >.env");
    route.hand(&desk, &laptop);
    assert_eq!(laptop.sh("cat .env build/junk build/keep.db"), "hush-again\nx\nhush");
    for machine in [laptop, desk] {
        assert_eq!(machine.git("cat-file --batch-all-objects --batch | grep -a hush || true"), "");
    }
}

#[test]
fn a_tracked_file_is_no_secret() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("save .env one; echo two >.env; echo x >.npmrc; git add .npmrc");
    assert!(Route::Push.hand(&laptop, &desk).paths("left_behind").is_empty());
    assert_eq!(desk.view(), laptop.view());
}

#[test]
fn standing_patterns_work_however_the_file_was_saved() {
    for saved in [r".env\n*.log\n!no.log\n", r"\357\273\277.env\r\n\r\n# why\r\n*.log  \r\n!no.log"] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh(&format!("printf '{saved}' >.handoffinclude; touch .env .npmrc dir/yes.log no.log"));
        assert_eq!(Route::Push.hand(&laptop, &desk).paths("left_behind"), [".npmrc"]);
        assert_eq!(desk.git("ls-files --others"), ".env\n.handoffinclude\ndir/yes.log");
    }
}

#[test]
fn a_file_that_becomes_ignored_is_not_deleted() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo 1 >notes; git handoff push $desk");
    desk.sh("echo notes >>.gitignore; echo 2 >notes");
    laptop.git("handoff pull");
    assert_eq!(laptop.read("notes"), "2\n");
}

#[test]
fn nested_repositories_hooks_and_configuration_stay() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git config alias.mine status; mkfifo pipe; git init -q inner; cd inner; save x 1");
    laptop.hook("post-checkout", "true");
    let left = Route::Push.hand(&laptop, &desk).paths("left_behind");
    assert!(left.iter().any(|path| path.trim_end_matches('/') == "inner"), "{left:?}");
    desk.sh("test ! -e inner; test ! -e pipe; test ! -e .git/hooks/post-checkout; fails git config alias.mine");
}
