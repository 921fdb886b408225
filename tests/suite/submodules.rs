//! Submodules travel with their parent, all or nothing.

use crate::support::{Machine, Route, View, World, assert_holder};

on_each_route!(nested_work_goes_out_and_comes_home, a_conflict_inside_stops_the_whole_landing, a_missing_one_is_made);

/// Both clones have `lib`, which has `lib/deep`.
fn with_submodules() -> World {
    let world = World::new();
    world.laptop.sh("git init -q $world/deep; cd $world/deep; save f 0
        git init -q $world/lib; cd $world/lib; save f 0; git submodule -q add $world/deep; git commit -qm deep
        cd $laptop; git submodule -q add $world/lib; git commit -qm lib; git push -q
        git submodule -q update --init --recursive");
    world.desk.sh("git pull -q; git submodule -q update --init --recursive");
    world
}

/// The desk has never checked them out.
fn with_submodules_on_laptop() -> World {
    let world = with_submodules();
    world.desk.clone_again("");
    world
}

const WORK: &str = "(cd lib/deep; save f 1; echo x >notes)
    (cd lib; git checkout -qb feature; save f 1; echo staged >f; git add f; echo edited >f)
    git add lib; echo x >b.txt";

fn views(machine: &Machine) -> [View; 3] {
    [".", "lib", "lib/deep"].map(|folder| machine.at(folder).view())
}

/// Empty folders and `.git` files included.
fn status_and_paths(machine: &Machine) -> String {
    machine.sh("git status --porcelain; find . -path ./.git -prune -o -print | sort")
}

fn nested_work_goes_out_and_comes_home(route: Route) {
    let World { laptop, desk, .. } = with_submodules();
    let more = "(cd lib/deep; rm notes; save f 2); (cd lib; git commit -qam more); git commit -qam bump";
    for (from, to, work) in [(&laptop, &desk, WORK), (&desk, &laptop, more)] {
        from.sh(work);
        let sent = views(from);
        route.hand(from, to);
        assert_eq!(views(to), sent);
        for folder in [".", "lib", "lib/deep"] {
            assert_holder(&to.at(folder), &from.at(folder));
        }
    }
}

fn a_conflict_inside_stops_the_whole_landing(route: Route) {
    let World { laptop, desk, .. } = with_submodules();
    laptop.sh(WORK);
    desk.sh("echo mine >lib/deep/notes");
    let before = views(&desk);
    route.between(&laptop, &desk).run().conflicts(&["lib/deep/notes"]);
    assert_eq!(views(&desk), before);
}

/// The claim may have won, and then the new repository has the receiver's only copy of the submodule's work.
#[cfg(debug_assertions)]
#[test]
fn a_missing_one_outlasts_a_claim_that_fails() {
    let world = with_submodules();
    let World { laptop, desk, .. } = &world;
    desk.clone_again("");
    laptop.sh(WORK);
    world.save();
    for n in 1.. {
        let (output, point) = desk.handoff_failing_at(&format!("serve:{n}:kill"), "pull $laptop");
        assert!(point.is_some(), "no point lies inside the claim");
        if desk.lane_state("main") == "arriving" && laptop.lane_state("main") == "away" {
            output.unknown();
            desk.handoff("pull $laptop").done();
            return assert_eq!(views(desk), views(laptop));
        }
        world.restore();
    }
}

fn a_missing_one_is_made(route: Route) {
    let World { laptop, desk, .. } = with_submodules();
    desk.clone_again("");
    laptop.sh(WORK);
    route.hand(&laptop, &desk);
    assert_eq!(views(&desk), views(&laptop));
}

on_each_route!(a_commit_that_only_the_parent_points_to_travels);
fn a_commit_that_only_the_parent_points_to_travels(route: Route) {
    let World { laptop, desk, .. } = with_submodules();
    let bump = |text: &str| format!("(cd lib; git checkout -q --detach origin/HEAD; save f {text}); git add lib");
    laptop.sh(&format!("{}; git commit -qm bump; {}; git -C lib checkout -q origin/HEAD", bump("one"), bump("two")));
    route.hand(&laptop, &desk);
    assert_eq!(desk.sh("git -C lib show $(git rev-parse HEAD:lib):f $(git rev-parse :lib):f"), "one\ntwo");
}

#[test]
fn unpublished_commits_of_one_that_is_not_checked_out_are_named() {
    let World { laptop, .. } = with_submodules();
    laptop.sh("(cd lib; save f 1); git commit -qam bump; git submodule -q deinit -f lib");
    assert_eq!(laptop.handoff("push $desk").done().paths("left_behind"), ["lib"]);
}

#[test]
fn one_that_was_deinitialised_is_used_again() {
    let World { laptop, desk, .. } = with_submodules();
    desk.sh("git -C lib/deep branch kept; git submodule -q deinit -f lib");
    laptop.sh(WORK);
    laptop.handoff("push $desk").done();
    assert_eq!(views(&desk), views(&laptop));
    desk.git("-C lib/deep rev-parse kept");
}

#[test]
fn its_own_fence_and_its_parents_leave_each_other_alone() {
    let World { laptop, desk, .. } = with_submodules();
    let (here, there) = (laptop.at("lib"), desk.at("lib"));
    here.sh("echo x >>f; git handoff push $desk/lib");
    let refusal = laptop.handoff("push $desk");
    assert_holder(&there, &here);
    refusal.run_fix("lane-fenced");
    there.sh("git handoff release --force --discard");
    laptop.handoff("push $desk").done();
    here.sh("git handoff status");
    here.handoff("push $world/lib").blocked("lane-fenced");
    assert_holder(&there, &here);
}

on_each_route!(one_that_was_made_knows_what_is_published);
fn one_that_was_made_knows_what_is_published(route: Route) {
    let World { laptop, desk, .. } = with_submodules_on_laptop();
    laptop.sh("(cd lib; git checkout -q main; save f 1); (cd lib/deep; save f 1)");
    route.hand(&laptop, &desk);
    for (folder, standing) in [("lib", "## main...origin/main [ahead 1]"), ("lib/deep", "## HEAD (no branch)")] {
        let made = desk.at(folder);
        assert_eq!(made.sh("git status -sb | head -n 1"), standing);
        assert_eq!(made.git("rev-list --count HEAD --not --remotes"), "1", "{folder}");
    }
    assert_eq!(desk.handoff("push --dry-run --keep ../copy.bundle").json()["tally"]["commits"], 2);
    let fetched = desk.at("lib/deep").sh("git fetch -q --prune; git for-each-ref --format='%(refname)' refs/remotes");
    assert!(fetched.contains("origin/main") && !fetched.contains("handoff-base"), "{fetched}");
}

#[test]
fn one_that_was_made_counts_as_published_only_what_its_own_origin_has() {
    let fork = "git clone -q --bare $world/lib $world/fork";
    for (arrange, unpublished, upstream) in [
        ("git remote rename origin up".into(), "1", "origin/main"),
        ("git checkout -qb topic --track main".into(), "1", ""),
        (format!("{fork}; git remote add fork $world/fork; save f 2; git push -qu fork main"), "2", ""),
        (format!("{fork}; git remote set-url origin $world/fork; save f 2; git push -q"), "4", ""),
    ] {
        let World { laptop, desk, .. } = with_submodules_on_laptop();
        laptop.at("lib").sh(&format!("git checkout -q main; {arrange}; save f 1"));
        Route::Push.hand(&laptop, &desk);
        let made = desk.at("lib");
        assert_eq!(made.git("rev-list --count HEAD --not --remotes"), unpublished, "{arrange}");
        assert_eq!(made.git("branch --format='%(upstream:short)'"), upstream, "{arrange}");
        assert_eq!(made.sh("git remote; git remote get-url origin"), made.sh("echo origin; echo $world/lib"));
    }
}

#[test]
fn the_fix_for_a_branch_of_one_that_is_deinitialised_renames_that_branch() {
    let World { laptop, desk, .. } = with_submodules();
    desk.sh("(cd lib; git checkout -q main; save f mine); git submodule -q deinit -f lib");
    laptop.sh("cd lib; git checkout -q main; save f 1");
    laptop.handoff("push $desk").run_fix("lane-diverged");
    laptop.handoff("push $desk").done();
    assert_eq!(desk.sh("git branch --format='%(refname:short)'; git -C lib show main-here:f"), "main\nmine");
}

on_each_route!(undo_takes_away_the_checkout_of_one_that_was_made);
fn undo_takes_away_the_checkout_of_one_that_was_made(route: Route) {
    let World { laptop, desk, .. } = with_submodules_on_laptop();
    let before = status_and_paths(&desk);
    laptop.sh(WORK);
    route.hand(&laptop, &desk);
    desk.sh("echo later >lib/deep/notes");
    desk.handoff("undo").conflicts(&["lib/deep/notes"]);
    desk.sh("echo x >lib/deep/notes");
    desk.handoff("undo").done();
    assert_eq!(status_and_paths(&desk), before);
    laptop.handoff("release --force").done();
    Route::Push.hand(&laptop, &desk);
    assert_eq!(views(&desk), views(&laptop));
}

#[test]
fn undo_spares_a_clone_that_took_the_place_of_one_that_was_made() {
    let World { laptop, desk, .. } = with_submodules_on_laptop();
    laptop.sh("cd lib; save f 1");
    Route::Push.hand(&laptop, &desk);
    desk.sh("rm -r lib; git clone -q $world/lib; cd lib; save f mine");
    let mine = desk.at("lib").view();
    desk.handoff("undo").done();
    assert_eq!(desk.at("lib").view(), mine);
}

// Release builds hold no fail points.
#[cfg(debug_assertions)]
#[test]
fn undo_of_one_that_was_made_finishes_after_any_crash() {
    let world = with_submodules_on_laptop();
    let World { laptop, desk, .. } = &world;
    let before = status_and_paths(desk);
    laptop.sh(WORK);
    Route::Push.hand(laptop, desk);
    world.save();
    for n in 1.. {
        let (output, point) = desk.handoff_failing_at(&format!("main:{n}:kill"), "undo");
        let Some(point) = point else { return assert!(n > 1 && output.code == 0, "{output}") };
        desk.handoff("undo").finished();
        assert_eq!(status_and_paths(desk), before, "{point}");
        world.restore();
    }
}

#[test]
fn undo_puts_back_the_files_whose_place_one_has_taken() {
    for (files, read) in [("save lib old", "cat lib"), ("mkdir lib; save lib/f old", "cat lib/f")] {
        let World { laptop, desk, .. } = World::new();
        laptop.sh(&format!(
            "{files}; git push -q; git -C $desk pull -q; git rm -qr lib
            git init -q $world/lib; (cd $world/lib; save f new); git submodule -q add $world/lib"
        ));
        Route::Push.hand(&laptop, &desk);
        desk.handoff("undo --force").done();
        assert_eq!(desk.sh(read), "old");
    }
}

#[test]
fn undo_keeps_what_was_staged_since_in_one_that_was_made() {
    let World { laptop, desk, .. } = with_submodules_on_laptop();
    laptop.sh("echo edited >lib/f");
    Route::Push.hand(&laptop, &desk);
    let blob = desk.sh("cd lib; echo mine >n; git add n; rm n; git rev-parse :n");
    desk.handoff("undo").conflicts(&["lib/n"]);
    desk.handoff("undo --force").done();
    let kept = desk.sh(&format!("git submodule -q update --init; cd lib; git gc -q --prune=now; git show {blob}"));
    assert_eq!(kept, "mine");
}

#[test]
fn an_unfinished_rebase_in_one_that_is_deinitialised_holds_up_the_landing() {
    let World { laptop, desk, .. } = with_submodules();
    desk.sh("(cd lib; save f one; save g kept; echo edited >g; fails git rebase -q --autostash --exec false HEAD~)
        git submodule -q deinit -f lib");
    laptop.sh("echo edited >lib/f");
    laptop.handoff("push $desk").run_fix("lane-dirty");
    laptop.handoff("push $desk").done();
    assert_eq!(desk.at("lib").sh("git status --porcelain; git show stash:g"), " M f\nedited");
}
