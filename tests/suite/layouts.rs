//! Repositories whose Git folder, worktree or branches are not where they usually are.

use crate::support::{World, assert_holder};

const MOVE_GIT_FOLDER: &str = "git init -q --separate-git-dir=meta";

#[test]
fn a_git_folder_in_the_worktree_neither_travels_nor_is_parked() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(&format!("{MOVE_GIT_FOLDER}; echo new >notes; echo '*' >.handoffinclude"));
    laptop.handoff("push $desk").done();
    assert!(desk.has("notes") && !desk.has("meta"));
    laptop.handoff("park").done();
    assert!(!laptop.has("notes"));
    laptop.git("fsck");
}

#[test]
fn nothing_lands_in_a_git_folder_in_the_worktree() {
    let World { laptop, desk, .. } = World::new();
    desk.sh(&format!("{MOVE_GIT_FOLDER}; mkdir -p meta/info; echo /meta >>meta/info/exclude"));
    laptop.sh("echo file >meta");
    laptop.handoff("push $desk --theirs").blocked("path-reserved");
    laptop.sh("rm meta; program meta/hooks/post-commit 'touch ~/ran'");
    laptop.handoff("push $desk --theirs").run_fix("path-reserved");
    assert!(!desk.has("meta/hooks/post-commit"));
    assert!(desk.has("../app-main-incoming/meta/hooks/post-commit"));
}

#[test]
fn a_home_folder_sends_only_what_is_tracked_or_included() {
    let World { laptop, desk, .. } = World::new();
    let laptop = laptop.with("HOME", laptop.folder.to_str().unwrap());
    laptop.sh("git config status.showUntrackedFiles no; echo edit >b.txt; echo mine >diary; echo new >notes");
    assert!(laptop.git("handoff push $desk --include notes").contains("untracked files of a home folder"));
    assert!(desk.has("notes") && !desk.has("diary"));
    laptop.handoff("park").done();
    assert!(laptop.has("diary"));
}

#[test]
fn untracked_files_that_status_hides_travel_from_any_other_folder() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git config status.showUntrackedFiles no; echo new >notes");
    laptop.handoff("push $desk").done();
    assert!(desk.has("notes"));
}

#[test]
fn a_name_that_could_be_taken_for_git_stays_and_is_named() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo x >'git~1'; echo new >notes");
    assert_eq!(laptop.handoff("push $desk").done().json()["left_behind"], serde_json::json!(["git~1"]));
    assert!(desk.has("notes"));
}

#[test]
fn a_repository_in_the_place_of_a_file_is_named() {
    let laptop = World::new().laptop;
    laptop.sh("rm b.txt; git init -q b.txt; git -C b.txt commit -q --allow-empty -m x");
    assert_eq!(laptop.handoff("push $desk").done().json()["left_behind"], serde_json::json!(["b.txt"]));
}

#[test]
fn a_symbolic_branch_is_not_replaced() {
    let World { laptop, desk, .. } = World::new();
    desk.git("symbolic-ref refs/heads/master refs/heads/main");
    laptop.sh("git switch -qc master; save b.txt x");
    laptop.handoff("push $desk").run_fix("lane-diverged");
    assert_eq!(desk.git("symbolic-ref refs/heads/master"), "refs/heads/main");
}

#[test]
fn a_clone_is_made_from_an_origin_that_is_a_relative_path() {
    let laptop = World::new().laptop;
    laptop.sh("git remote set-url origin ../../../forge/app.git; echo edit >b.txt");
    laptop.handoff("push ~/far/down/below/app --clone").done();
    assert_holder(&laptop.at_home().at("far/down/below/app"), &laptop);
}

#[test]
fn a_place_that_refused_is_not_remembered() {
    let laptop = World::new().laptop;
    let spare = laptop.new_clone("spare");
    laptop.sh("git handoff push $desk; git handoff pull; echo edit >b.txt");
    spare.sh("save c.txt its-own");
    laptop.handoff("push $spare").blocked("lane-diverged");
    laptop.handoff("push").done().mentions("desk");
}

#[test]
fn another_repositorys_git_folder_stays_and_is_named() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(
        "git clone -q --bare . backup.git; git clone -q --separate-git-dir $laptop/store . ../else; echo x >dir/HEAD",
    );
    let report = laptop.handoff("push $desk").done().json();
    assert_eq!(report["left_behind"], serde_json::json!(["backup.git", "store"]));
    assert!(desk.has("dir/HEAD") && !desk.has("store"));
    laptop.handoff("park").done();
    laptop.sh("git -C ../else fsck; git -C backup.git fsck");
}

#[test]
fn a_git_folder_that_was_staged_by_mistake_is_parked_only_in_the_index() {
    let laptop = World::new().laptop;
    laptop.sh(&format!("{MOVE_GIT_FOLDER}; git add meta/HEAD meta/config"));
    laptop.handoff("push $desk").done();
    laptop.handoff("park").done();
    assert_eq!(laptop.git("ls-files meta"), "");
    laptop.git("fsck");
}

#[test]
fn the_removal_of_a_committed_git_folder_comes_home_and_spares_it() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(&format!("{MOVE_GIT_FOLDER}; git add meta/HEAD meta/config; git commit -qm oops"));
    laptop.handoff("push $desk").done();
    desk.sh("git rm -rqf meta; git commit -qm mend");
    laptop.handoff("pull $desk").done();
    assert_eq!(laptop.git("log -1 --format=%s"), "mend");
    laptop.git("fsck");
}
