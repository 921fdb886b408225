//! Every working state goes out whole, can be carried on with, and comes home whole.

use crate::support::{Route, World, assert_holder};

/// `name: set-up on the laptop => how the desk carries on`.
macro_rules! states {
    ($($(#[$condition:meta])* $name:ident: $set_up:expr => $carry_on:expr;)*) => {$(
        $(#[$condition])*
        fn $name(route: Route) {
            round_trip(route, $set_up, $carry_on);
        }
        $(#[$condition])*
        on_each_route!($name);
    )*};
}

/// Leaves `topic` checked out. Both it and `side` have three commits, of which only the second ones conflict.
const FORK: &str = "fork() {
    git checkout -qb side; save s1 1; save b.txt side; save s3 3
    git checkout -qb topic main; save t1 1; save b.txt topic; save t3 3
}
resolve() { echo resolved >b.txt; git add b.txt; }
rebase_with() { todo=$1; shift; GIT_SEQUENCE_EDITOR=\"sed -i.old '$todo'\" git rebase -i \"$@\"; }
";

const COMMIT: &str = "git add -A; git commit -q --allow-empty -m 'Carry on'; echo more >>more.txt";

fn round_trip(route: Route, set_up: &str, carry_on: &str) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(&format!("{FORK}{set_up}"));
    let (sent, work) = (laptop.view(), laptop.work());

    route.hand(&laptop, &desk);
    assert_eq!(desk.view(), sent);
    assert_eq!(laptop.work(), work, "sending changed the source");
    assert_holder(&desk, &laptop);

    desk.sh(&format!("git fsck --no-dangling; {FORK}{carry_on}"));
    let returning = desk.view();
    route.hand(&desk, &laptop);
    assert_eq!(laptop.view(), returning);
    assert_holder(&laptop, &desk);
}

states! {
    clean: "git checkout -qb topic" => COMMIT;
    unpushed_commits: "save b.txt one; save new.txt two" => COMMIT;
    amended_elsewhere: "save b.txt one" => "git commit -q --amend -m reworded";
    rebased_elsewhere: "save b.txt one; save c.txt two" => "git rebase -q --onto HEAD~2 HEAD~1";
    published_branch: "git checkout -qb topic; save b.txt one; git push -qu origin topic; save b.txt two" => "git push -q";
    upstream_moved_on: "save b.txt one; git push -q; git reset -q --hard HEAD~; save c.txt two" => "git rebase -q";
    merge_commit: "fork; git merge -q -X ours side" => COMMIT;
    staged_and_unstaged: "edit a.txt 1 staged; git add a.txt; edit a.txt 20 unstaged; echo x >b.txt" => COMMIT;
    staged_then_put_back: "echo x >b.txt; git add b.txt; echo b >b.txt" => COMMIT;
    added_then_deleted: "echo x >new; git add new; rm new" => COMMIT;
    untracked: "mkdir -p x/y; echo 1 >x/y/z; : >empty" => "rm empty; echo 2 >x/y/z";
    intent_to_add: "echo x >planned; git add -N planned; : >empty; git add empty" => COMMIT;
    deletions: "git rm -q b.txt; rm -r dir; git rm -q --cached c.txt" => "git reset -q --hard";
    renames: "git mv a.txt moved.txt; edit moved.txt 3 x; git mv dir folder" => COMMIT;
    modes: "chmod +x b.txt; git update-index --chmod=+x c.txt; program run true" => "chmod -x run";
    symlinks: "ln -s a.txt link; git add link; ln -s nowhere broken; ln -s dir folder; rm b.txt; ln -s c.txt b.txt"
        => "rm link; echo file >link";
    file_and_folder_swap: "rm -r dir b.txt; echo file >dir; mkdir b.txt; echo x >b.txt/inner" => "git reset -q --hard";
    folder_becomes_symlink: "mv dir real; ln -s real dir" => COMMIT;
    binary_and_line_ends: r"head -c 300000 /dev/urandom >blob; printf 'a\r\nb\n\0c' >b.txt; printf end >c.txt" => COMMIT;
    same_size_edit_just_after_staging: "echo 1 >b.txt; git add b.txt; echo 2 >b.txt" => "echo 3 >b.txt";
    force_added_ignored_file: "echo x >kept.log; git add -f kept.log; echo y >kept.log" => COMMIT;
    many_files: "mkdir many; for n in $(seq 300); do echo $n >many/$n; done; git add 'many/1*'" => "rm many/2*";
    odd_names: r#"for name in 'a b' ' lead' -dash 'q"uote' 'back\slash' '*' '$(id)' '%41' ':colon' 日本語 "$(printf 'new\nline\tx')"
        do echo x >"./$name"; done; git add ./-dash 'a b'"# => COMMIT;
    // The file systems of macOS refuse such names.
    #[cfg(target_os = "linux")]
    non_utf8_names: r#"echo 1 >"$(printf 'caf\351')"; git add .; mkdir "$(printf '\377')"; echo 2 >"$(printf '\377/\376')""#
        => COMMIT;
    odd_branch_name: "git checkout -qb 'fix/a$(id);b\"é'; save b.txt one" => COMMIT;
    detached_head: "git checkout -q --detach; save b.txt one; echo x >c.txt" => COMMIT;
    unborn_branch: "git checkout -q --orphan fresh; git rm -qf b.txt; echo x >new" => COMMIT;

    merge_conflict: "fork; fails git merge side" => "resolve; git commit -q --no-edit; git rev-parse HEAD^2";
    merge_left_unfinished: "fork; fails git merge side" => "echo half >>b.txt";
    merge_aborted: "fork; fails git merge side" => "git merge --abort";
    merge_not_committed: "fork; git merge -q --no-commit -X ours side" => "git merge --continue; git rev-parse HEAD^2";
    merge_with_autostash: "fork; echo mine >c.txt; fails git merge --autostash side"
        => "resolve; git commit -q --no-edit; grep mine c.txt";
    squash_merge: "fork; fails git merge --squash side" => "resolve; git commit -q --no-edit; git log -1 | grep Squashed";
    add_and_delete_conflicts: "git checkout -qb side; save both side; save b.txt side
        git checkout -qb topic main; git rm -q b.txt; save both topic; fails git merge side" => COMMIT;
    stash_conflict: "echo x >b.txt; git stash -q; save b.txt y; fails git stash apply; git stash drop -q" => COMMIT;
    cherry_pick: "fork; fails git cherry-pick side~" => "resolve; git cherry-pick --continue";
    cherry_pick_series: "fork; fails git cherry-pick main..side" => "resolve; git cherry-pick --continue; test -f s3";
    revert: "save b.txt one; save b.txt two; fails git revert HEAD~" => "resolve; git revert --continue";
    revert_series: "save t1 1; save b.txt one; save b.txt two; fails git revert HEAD~ HEAD~2"
        => "resolve; git revert --continue; test ! -f t1";
    am: "fork; git format-patch --stdout main..side >~/mail; fails git am ~/mail"
        => "resolve; git am --continue; test -f s3";
    am_three_way_aborted: "fork; git format-patch --stdout main..side >~/mail; fails git am -3 ~/mail"
        => "git am --abort; test ! -f s1";
    rebase_conflict: "fork; fails git rebase side" => "resolve; git rebase --continue; test -f t3; git symbolic-ref HEAD";
    rebase_left_unfinished: "fork; fails git rebase side" => "resolve";
    rebase_aborted: "fork; fails git rebase side" => "git rebase --abort; test -f t3; git symbolic-ref HEAD";
    rebase_by_patches: "fork; fails git rebase --apply side" => "resolve; git rebase --continue; test -f t3";
    rebase_edit: "fork; rebase_with 2s/^pick/edit/ main; echo x >c.txt"
        => "git commit -qa --amend --no-edit; git rebase --continue; test -f t3";
    rebase_squash: "fork; fails rebase_with 2s/^pick/squash/ side"
        => "resolve; git rebase --continue; test $(git rev-list --count HEAD) = 6";
    rebase_autostash: "fork; echo mine >c.txt; fails git rebase --autostash side"
        => "resolve; git rebase --continue; grep mine c.txt";
    rebase_merges: "fork; git checkout -qb inner HEAD~; save i 1; git checkout -q topic; git merge -q --no-ff inner
        git branch -qD inner; fails git rebase --rebase-merges side"
        => "resolve; git rebase --continue; git rev-parse HEAD^2; test -f i";
    bisect: "git checkout -qb topic; for n in 1 2 3 4 5 6; do save n $n; done; git bisect start HEAD main"
        => "git bisect run sh -c 'test $(cat n) -lt 5'; git log -1 refs/bisect/bad | grep 'n: 5'; git bisect reset";
}
