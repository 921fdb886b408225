//! Unusual repositories, on either side or both.

use crate::support::{Machine, Route, World, assert_holder, find_program, git_is_at_least};

on_each_route!(
    sha256,
    linked_worktrees,
    a_worktree_of_a_bare_repository,
    a_subfolder_and_a_symlink,
    hidden_edits_stay_and_are_named,
    a_sparse_destination_takes_work_outside_its_cone,
    lfs_objects_that_were_never_pushed,
    clean_and_smudge_filters,
    line_ends_follow_each_machine,
    modes_that_git_is_told_to_ignore,
);

const WORK: &str = "save dir/t 1; edit a.txt 1 staged; git add a.txt; edit a.txt 2 x; rm c.txt; echo x >dir/notes
    echo x >planned; git add -N planned";
const MORE_WORK: &str = "git commit -qm staged; echo y >dir/d.txt; git add dir; echo y >b.txt";

/// What agrees however sparse or shallow a clone is.
fn changes(machine: &Machine) -> String {
    machine.sh(
        "git rev-parse HEAD; git status --porcelain=v2 -uall; git diff --full-index; git diff --full-index --cached",
    )
}

#[track_caller]
fn round_trip(route: Route, laptop: &Machine, desk: &Machine) {
    for (from, to, work) in [(laptop, desk, WORK), (desk, laptop, MORE_WORK)] {
        from.sh(work);
        let sent = changes(from);
        route.hand(from, to);
        assert_eq!(changes(to), sent);
        assert_holder(to, from);
        // Not `fsck`, which finds fault with a healthy sparse index.
        to.git("rev-list --quiet --objects --all --missing=allow-promisor");
    }
}

/// `name (oldest Git): options of git clone, what follows it => what must still hold afterwards`.
macro_rules! kinds {
    ($($name:ident ($minor:literal): $options:literal, $set_up:literal => $still:literal;)*) => {$(
        fn $name(route: Route) {
            skip_unless!(git_is_at_least($minor));
            on_either_side_or_both(route, $options, $set_up, $still);
        }
        on_each_route!($name);
    )*};
}

fn on_either_side_or_both(route: Route, options: &str, set_up: &str, still: &str) {
    for unusual in [[true, false], [false, true], [true, true]] {
        println!("unusual on the laptop, the desk: {unusual:?}");
        let World { laptop, desk, origin } = World::new();
        origin.git("config uploadpack.allowFilter true");
        laptop.sh("mkdir far; save far/f old; save far/f new; git push -q");
        desk.git("pull -q");
        let chosen = || [&laptop, &desk].into_iter().zip(unusual).filter_map(|(machine, is)| is.then_some(machine));
        for machine in chosen() {
            machine.clone_again(options);
            machine.sh(&format!("{set_up}\n{still}"));
        }
        round_trip(route, &laptop, &desk);
        chosen().for_each(|machine| drop(machine.sh(still)));
    }
}

kinds! {
    sparse (39): "", "git sparse-checkout set dir" => "test ! -e far; git ls-files -t far | grep ^S";
    sparse_index (39): "", "git sparse-checkout set --sparse-index dir" => "test ! -e far; git ls-files -t far | grep ^S";
    shallow (39): "--depth 1", "" => "git rev-parse --is-shallow-repository | grep true; git log";
    partial (39): "--filter=blob:none", "" => "git rev-list --objects --missing=print HEAD | grep '^?'";
    treeless (39): "--filter=tree:0", "" => "git config remote.origin.promisor";
    reftable (45): "--ref-format=reftable", "" => "git rev-parse --show-ref-format | grep reftable";
    split_index (39): "-c core.splitIndex=true", "" => "git ls-files | grep a.txt";
    index_version_4 (39): "-c feature.manyFiles=true", "git update-index --index-version 4" => "git ls-files | grep a.txt";
    untracked_cache (39): "-c core.untrackedCache=true", "git status" => "touch fresh; git status | grep fresh; rm fresh";
    fsmonitor (39): "", r#"program ~/monitor 'printf "token\0/\0"'; git config core.fsmonitor ~/monitor"# => "git status";
    shared_objects (39): "--reference $origin", "" => "test -s .git/objects/info/alternates";
    separate_git_folder (39): "--separate-git-dir $HOME/store", "" => "test -f .git";
}

fn sha256(route: Route) {
    let World { laptop, desk, .. } = World::with_init_options("--object-format=sha256");
    round_trip(route, &laptop, &desk);
}

fn linked_worktrees(route: Route) {
    let World { laptop, desk, .. } = World::new();
    let [from, to] = [&laptop, &desk].map(|machine| {
        machine.sh("git worktree add -q -b topic ../linked; echo mine >b.txt");
        machine.at(machine.home.join("src/linked"))
    });
    let before = (laptop.view(), desk.view());
    round_trip(route, &from, &to);
    assert_eq!((laptop.view(), desk.view()), before);
    assert!(laptop.can_commit() && desk.can_commit());
}

fn a_worktree_of_a_bare_repository(route: Route) {
    let World { laptop, desk, .. } = World::new();
    desk.at_home().sh("rm -rf src/app; git clone -q --bare $origin store; git -C store worktree add -q $desk main");
    round_trip(route, &laptop, &desk);
}

fn a_subfolder_and_a_symlink(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh(&format!("{WORK}; ln -s $laptop ~/link; ln -s $desk $world/desk/link"));
    let [from, to] = [&laptop, &desk].map(|machine| machine.at_home().at("link/dir"));
    route.hand(&from, &to);
    assert_eq!(desk.view(), laptop.view());
    assert_holder(&desk, &laptop);
}

fn hidden_edits_stay_and_are_named(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git update-index --assume-unchanged b.txt; git update-index --skip-worktree c.txt
        echo hidden >b.txt; echo hidden >c.txt; edit a.txt 1 x");
    assert_eq!(route.between(&laptop, &desk).complete().paths("left_behind"), ["b.txt", "c.txt"]);
    assert_eq!(desk.sh("cat b.txt c.txt"), "b\nc");
    desk.sh("save t 1");
    route.hand(&desk, &laptop);
    assert_eq!(laptop.sh("cat b.txt c.txt; git ls-files -v b.txt c.txt"), "hidden\nhidden\nh b.txt\nS c.txt");
}

fn a_sparse_destination_takes_work_outside_its_cone(route: Route) {
    let World { laptop, desk, .. } = World::new();
    desk.git("sparse-checkout set --sparse-index elsewhere");
    laptop.sh("save dir/t 1; echo x >dir/d.txt; echo x >dir/notes");
    let sent = laptop.view();
    route.hand(&laptop, &desk);
    assert_eq!(changes(&desk), changes(&laptop));
    route.hand(&desk, &laptop);
    assert_eq!(laptop.view(), sent);
}

fn lfs_objects_that_were_never_pushed(route: Route) {
    skip_unless!(find_program("git-lfs").is_some());
    let World { laptop, desk, .. } = World::new();
    desk.git("lfs install --skip-repo");
    laptop.sh("git lfs install --skip-repo; git lfs track '*.bin'; git add .gitattributes
        save one.bin older; save one.bin committed; echo staged >two.bin; git add two.bin; echo edited >two.bin");
    route.hand(&laptop, &desk);
    assert_eq!(desk.view(), laptop.view());
    assert_eq!(desk.sh("git cat-file --filters HEAD~:one.bin; git cat-file --filters :two.bin"), "older\nstaged");
}

fn clean_and_smudge_filters(route: Route) {
    let World { laptop, desk, .. } = World::new();
    for machine in [&laptop, &desk] {
        machine.sh("git config filter.case.clean 'tr a-z A-Z'; git config filter.case.smudge 'tr A-Z a-z'");
    }
    laptop.sh("save .gitattributes '*.up filter=case'; save one.up committed; echo staged >two.up; git add .; echo MiXed >two.up");
    route.hand(&laptop, &desk);
    assert_eq!(desk.view(), laptop.view());
}

fn line_ends_follow_each_machine(route: Route) {
    let World { laptop, desk, .. } = World::new();
    desk.clone_again("-c core.autocrlf=true");
    laptop.sh(r"save .gitattributes 'c.txt eol=lf'; save t 1; echo x >b.txt; echo x >c.txt; printf '\0\n' >binary");
    let sent = laptop.view();
    route.hand(&laptop, &desk);
    assert_eq!(changes(&desk), changes(&laptop));
    assert_eq!(["t", "b.txt", "c.txt", "binary"].map(|path| desk.read(path)), ["1\r\n", "x\r\n", "x\n", "\0\n"]);
    route.hand(&desk, &laptop);
    assert_eq!(laptop.view(), sent);
}

fn modes_that_git_is_told_to_ignore(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("git config core.fileMode false; chmod +x b.txt c.txt; echo x >b.txt");
    route.hand(&laptop, &desk);
    assert_eq!(desk.git_view(), laptop.git_view());
}

#[test]
fn a_shallow_clone_takes_a_branch_that_forks_below_its_depth() {
    for cut_off in ["", "mv $origin $origin.gone"] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh("git branch old; save newer 1; git push -q; git checkout -q old; echo x >>a.txt");
        desk.clone_again("--depth 1");
        desk.sh(cut_off);
        laptop.handoff("push $desk").done();
        assert_eq!(changes(&desk), changes(&laptop));
    }
}

#[test]
fn a_filter_that_the_destination_lacks_is_named() {
    let World { laptop, .. } = World::new();
    laptop
        .sh("git config filter.rot.clean 'tr a-z n-za-m'; echo '*.enc filter=rot' >.gitattributes; echo hello >x.enc");
    laptop.handoff("push $desk").done().mentions("lacks the filter rot");
}
