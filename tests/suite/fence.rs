//! No way of committing passes the fence, and it hinders nothing else.

use crate::support::{Machine, World, assert_holder, find_program, path_without_product};

/// A laptop whose `topic` was handed to the desk, after `set_up`. It also has a branch `side`, one commit ahead.
fn fenced_after(set_up: &str) -> World {
    let world = World::new();
    world.laptop.sh("git checkout -qb topic; save t 1; git checkout -qb side; save s 1; git checkout -q topic");
    world.laptop.sh(set_up);
    world.laptop.handoff("push $desk").done();
    world
}

#[track_caller]
fn assert_refused(machine: &Machine, script: &str) {
    let tip = machine.git("rev-parse topic");
    machine.try_sh(script).fails().mentions("git handoff");
    assert_eq!(machine.git("rev-parse topic"), tip);
}

macro_rules! refused {
    ($($name:ident: $script:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_refused(&fenced_after("").laptop, $script);
        }
    )*};
}

refused! {
    refuses_commit: "save b.txt x";
    refuses_commit_without_hooks: "git commit -n --allow-empty -m x";
    refuses_amend: "git commit -n --amend -m x";
    refuses_fast_forward: "git merge side";
    refuses_merge: "git merge --no-ff --no-verify side";
    refuses_pull: "git pull --ff-only . side";
    refuses_cherry_pick: "git cherry-pick side";
    refuses_revert: "git revert HEAD";
    refuses_rebase: "git rebase side";
    refuses_rebase_without_hooks: "git rebase --no-verify side";
    refuses_am: "git format-patch -1 --stdout side | git am";
    refuses_soft_reset: "git reset --soft HEAD~";
    refuses_hard_reset: "git reset --hard side";
    refuses_update_ref: "git update-ref refs/heads/topic side";
    refuses_forced_checkout: "git checkout -B topic side";
    refuses_forced_branch: "git checkout -q side; git branch -f topic side";
    refuses_fetch_into_it: "git checkout -q side; git fetch . side:topic";
    refuses_commit_from_a_subfolder: "cd dir; git commit -n --allow-empty -m x";
}

#[test]
fn names_the_holder_and_the_way_back() {
    let World { laptop, .. } = fenced_after("");
    laptop.try_sh("save b.txt x").fails().mentions("topic").mentions("desk").mentions("git handoff pull");
}

#[test]
fn a_refused_merge_touches_no_file() {
    let World { laptop, .. } = fenced_after("");
    let before = laptop.everything();
    laptop.sh("fails git merge side; fails git pull --ff-only . side; fails git rebase side");
    assert_eq!(laptop.everything(), before);
}

#[test]
fn work_comes_home_over_what_a_refused_cherry_pick_left() {
    let World { laptop, desk, .. } = fenced_after("");
    desk.sh("save b.txt desk");
    laptop.sh("fails git cherry-pick side");
    laptop.handoff("pull $desk").done();
    assert_eq!(laptop.git("rev-parse HEAD"), desk.git("rev-parse HEAD"));
    laptop.sh("save c.txt again");
}

#[test]
fn stops_a_rebase_that_was_handed_over() {
    let World { laptop, .. } = fenced_after("save s 2; fails git rebase side");
    let head = laptop.git("rev-parse HEAD");
    assert_refused(&laptop, "echo 3 >s; git add s; git rebase --continue");
    assert_eq!(laptop.git("rev-parse HEAD"), head);
}

#[test]
fn holds_with_a_hooks_path_and_runs_its_hooks() {
    let World { laptop, desk, .. } = fenced_after(
        "program .husky/_/pre-commit 'echo husky >>~/ran'; echo '*' >.husky/_/.gitignore
        git config core.hooksPath .husky/_",
    );
    assert_refused(&laptop, "git commit -n --allow-empty -m x");
    // Husky sets this again at each `npm install`.
    assert_refused(&laptop, "git config core.hooksPath .husky/_; git commit -n --allow-empty -m x");
    assert_eq!(laptop.sh("git checkout -q side; save s 2; git checkout -q topic; cat ~/ran"), "husky");
    laptop.handoff("pull $desk").done();
    assert_eq!(laptop.git("config core.hooksPath"), ".husky/_");
    assert_holder(&laptop, &desk);
}

#[test]
fn runs_the_users_hooks_with_their_arguments_input_and_verdict() {
    let World { laptop, .. } = fenced_after(
        r#"program .git/hooks/commit-msg 'if grep -q forbidden "$1"; then exit 1; fi'
        program .git/hooks/post-commit 'echo post-commit >>~/ran'
        program .git/hooks/pre-push 'echo "pre-push $1 $(cut -d" " -f1)" >>~/ran'
        program .git/hooks/reference-transaction 'cat >>~/transactions'
        cp -R .git/hooks ~/hooks"#,
    );
    assert!(!laptop.at_home().has("transactions") && !laptop.at_home().has("ran"), "a handoff ran a hook");
    laptop.sh("git checkout -q side; save s 2; git push -q origin side; fails save s forbidden");
    assert_eq!(laptop.sh("cat ~/ran"), "post-commit\npre-push origin refs/heads/side");
    laptop.sh("grep refs/heads/side ~/transactions; diff -r .git/hooks ~/hooks");
}

#[test]
fn follows_a_rename() {
    let World { laptop, .. } = fenced_after("");
    laptop.git("branch -m renamed");
    laptop.sh("fails git commit -n --allow-empty -m x");
    laptop.sh("git checkout -qb topic; save b.txt free; git checkout -q renamed");
    assert_eq!(laptop.lane_state("renamed"), "away");
    laptop.handoff("pull $desk").done();
    assert!(laptop.can_commit_on("renamed"));
}

#[test]
fn goes_with_a_deleted_branch() {
    let World { laptop, .. } = fenced_after("");
    laptop.sh("git checkout -q main; git branch -qD topic; git checkout -qb topic; save b.txt free");
}

#[test]
fn holds_after_the_repository_moved() {
    let World { laptop, desk, .. } = fenced_after("");
    laptop.at_home().sh("mv src/app 'new place'");
    let moved = laptop.at_home().at("new place");
    assert_refused(&moved, "git commit -n --allow-empty -m x");
    moved.handoff("pull $desk").done();
    assert_holder(&moved, &desk);
}

#[test]
fn holds_in_a_linked_worktree() {
    let World { laptop, .. } = fenced_after("");
    laptop.sh("git checkout -q side; git worktree add -q ../linked topic");
    assert_refused(&laptop.at("../linked"), "git commit -n --allow-empty -m x");
    laptop.sh("save s 2");
}

#[test]
fn holds_without_the_program() {
    let laptop = fenced_after("").laptop.with("PATH", path_without_product());
    assert_refused(&laptop, "git commit -n --allow-empty -m x");
    laptop.sh("git checkout -q side; save s 2");
}

#[test]
fn leaves_other_branches_and_housekeeping_alone() {
    let World { laptop, desk, .. } = fenced_after("echo x >b.txt");
    desk.sh("git push -q origin topic:news");
    for harmless in [
        "git stash -q; git stash pop -q",
        "git fetch -q; git tag v1",
        "git gc -q --prune=now; git pack-refs --all",
        "git checkout -qb topic2; save other 1; git merge -q side; git checkout -q topic",
        "git worktree add -q --detach ../linked; cd ../linked; save other 2",
    ] {
        assert_eq!(laptop.try_sh(harmless).exits(0).stderr, "", "{harmless}");
    }
    assert!(!laptop.can_commit());
    laptop.handoff("pull $desk").done();
    assert_eq!(laptop.view(), desk.view());
}

#[test]
fn is_gone_once_the_lane_is_home() {
    let World { laptop, .. } = fenced_after("");
    laptop.handoff("pull $desk").done();
    laptop.sh("fails git config core.hooksPath; save b.txt free");
}

#[test]
fn a_hook_installed_while_fenced_outlives_the_fence() {
    skip_unless!(find_program("git-lfs").is_some());
    let World { laptop, .. } = fenced_after("");
    laptop.git("lfs install --local");
    assert!(!laptop.can_commit());
    laptop.handoff("pull $desk").done();
    laptop.sh("grep -q lfs \"$(git rev-parse --git-path hooks/pre-push)\"");
}

#[test]
fn runs_the_hooks_that_a_branch_chooses() {
    let World { laptop, .. } = fenced_after(
        r#"program ~/of-side/post-commit 'echo side >>~/ran'; git config -f ~/side.config core.hooksPath ~/of-side
        program .git/hooks/post-commit 'echo usual >>~/ran'; git config includeIf.onbranch:side.path ~/side.config
        printf '[include]\npath = handoff/fence.config\n' >>.git/config"#,
    );
    laptop.sh("git checkout -q main; save m 1; sleep 0.1; save m 2; git checkout -q side; save s 2");
    assert_eq!(laptop.sh("cat ~/ran"), "usual\nusual\nside");
}

#[test]
fn holds_when_the_hooks_note_of_the_settings_is_cut_short() {
    let World { laptop, .. } = fenced_after("");
    assert_refused(&laptop, "sleep 0.1; : >.git/handoff/hook-settings/of-; git commit -n --allow-empty -m x");
}

#[test]
fn stays_with_a_renamed_branch_and_not_its_copies() {
    let World { laptop, .. } = fenced_after("git handoff push $desk; git handoff pull; git branch -c topic backup");
    laptop.sh("git branch -m work; git branch -c work aside");
    assert_eq!(laptop.lane_state("work"), "away");
    laptop.sh("fails git commit -n --allow-empty -m x");
    assert!(laptop.can_commit_on("backup") && laptop.can_commit_on("aside"));
}

#[test]
fn a_commit_whose_editor_is_open_holds_up_the_handoff() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(
        "echo x >b.txt; git add b.txt; mkfifo ~/opened ~/message; program ~/editor ': >~/opened; cat ~/message >$1'",
    );
    let commit = laptop.start("cd dir; GIT_EDITOR=~/editor git -c user.name=commit commit");
    laptop.sh("cat ~/opened");
    let refused = laptop.handoff("push $desk");
    laptop.sh("echo late >~/message");
    commit.wait().exits(0);
    refused.run_fix("busy");
    assert_eq!(desk.git("log -1 --format=%s"), "late");
}

#[test]
fn a_hook_of_a_commit_can_hand_off() {
    let World { laptop, desk, .. } = World::new();
    laptop.hook("post-commit", "git handoff push $desk");
    laptop.sh("save b.txt x");
    assert_holder(&desk, &laptop);
}
