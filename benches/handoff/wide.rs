//! Every command besides the plain handoff, and what a handoff costs Git afterwards.

use crate::{
    lab::{Lab, feed, run},
    race::{self, Way},
    support::{Machine, quote},
    work::{self, Work},
};

const STATUS: &str = "git status --porcelain -uall";

pub fn commands(lab: &Lab) {
    let Lab { laptop, desk, .. } = lab;
    lab.rounds(|round| {
        let work = Work::fresh(lab);
        round.time("(one git status)", laptop, STATUS);
        round.time("(one SSH login)", laptop, "ssh desk true");
        round.time("push --dry-run", laptop, "git handoff push desk --dry-run");
        assert_eq!(run(desk, STATUS), "");
        run(laptop, "git handoff push desk");
        assert!(round.time("status", laptop, "git handoff status").contains("fenced"));
        assert!(round.time("status desk", laptop, "git handoff status desk").contains("main"));
        assert!(round.time("log", laptop, "git handoff log").contains("desk"));
        round.time("park", laptop, "git handoff park");
        assert_eq!(run(laptop, STATUS), "");
        round.time("undo of a park", laptop, "git handoff undo");
        work.assert_whole_on(laptop);
        let work = work.continued_on(desk);
        assert!(round.time("show -p", laptop, "git handoff show desk -p").contains("+let item"));
        round.time("pull --dry-run", laptop, "git handoff pull desk --dry-run");
        work.assert_whole_on(desk);
        round.time("undo of a landing", desk, "git handoff undo --force");
        assert_eq!(run(desk, STATUS), "");

        for (name, script) in [("ff", "git handoff ff"), ("(git pull --ff-only)", "git pull -q --ff-only")] {
            work::reset(lab);
            Work::make(lab, desk);
            run(desk, "git commit -qam Published; git push -qf origin main");
            work::settle(&[laptop]);
            round.time(name, laptop, script);
            assert_eq!(laptop.git("rev-parse HEAD"), desk.git("rev-parse HEAD"));
        }
        run(desk, "git push -qf origin start:main");
        run(laptop, "git fetch -q");
    });
}

pub fn lanes(lab: &Lab) {
    let Lab { laptop, desk, .. } = lab;
    let add = |n| {
        run(laptop, &format!("git worktree add -q -b lane{n} ../lane{n}"));
        (format!("lane{n}"), laptop.at(format!("../lane{n}")))
    };
    let lanes: Vec<(String, Machine)> = (0..10).map(add).collect();
    let on_desk =
        |branch: &str| desk.at(desk.git(&format!("for-each-ref --format='%(worktreepath)' refs/heads/{branch}")));
    lab.rounds(|round| {
        let works: Vec<Work> = lanes.iter().map(|(_, lane)| Work::make(lab, lane)).collect();
        work::settle(&lanes.iter().map(|(_, lane)| lane).collect::<Vec<_>>());
        round.time("push --all", laptop, "git handoff push desk --all");
        lanes.iter().zip(&works).for_each(|((branch, _), work)| work.assert_whole_on(&on_desk(branch)));
        assert!(round.time("status", laptop, "git handoff status").matches("fenced").count() >= lanes.len());
        round.time("pull --all", laptop, "git handoff pull desk --all");
        for ((_, lane), work) in lanes.iter().zip(&works) {
            work.assert_whole_on(lane);
            run(lane, "git add --all; git commit -qm 'Finish the step'");
        }
        round.time("(one SSH login)", laptop, "ssh desk true");
    });
}

pub fn file(lab: &Lab) {
    let file = Way {
        name: "handoff through a file",
        on_laptop: r#"git handoff push "$world/lane.bundle""#,
        on_desk: r#"git handoff pull "$world/lane.bundle"; rm "$world/lane.bundle""#,
        is_whole: true,
    };
    race::race(lab, &[file, race::PUSH]);
}

pub fn fence(lab: &Lab) {
    const COMMIT: &str = "commit -q --allow-empty -m Step";
    let (laptop, other, refs) = (&lab.laptop, lab.laptop.at("../other"), lab.options.scaled(5_000));
    run(laptop, "git worktree add -q -b other ../other");
    // What Git takes to start the same hooks is the floor for any fence.
    let empty_hooks = r#""$world/empty-hooks""#;
    laptop.sh(&format!("for hook in pre-commit reference-transaction; do program {empty_hooks}/$hook ''; done"));
    let creations: String = (0..refs).map(|n| format!("create refs/many/{n} refs/heads/main\n")).collect();
    feed(&lab.forge, "git update-ref --stdin; git pack-refs --all", &creations);
    let table = lab.rounds(|round| {
        Work::fresh(lab);
        // The first commit after new work is slower, whatever its hooks.
        run(&other, &format!("git {COMMIT}"));
        round.time("commit, empty hooks", &other, &format!("git -c core.hooksPath={empty_hooks} {COMMIT}"));
        for state in ["no fence", "fenced"] {
            if state == "fenced" {
                run(laptop, "git handoff push desk");
            }
            assert_eq!(laptop.can_commit(), state != "fenced");
            round.time(&format!("commit, {state}"), &other, &format!("git {COMMIT}"));
            let fetch = r#"git fetch -q "$origin" 'refs/many/*:refs/remotes/many/*'"#;
            round.time(&format!("fetch, {state}"), &other, fetch);
            let deletions = run(&other, "git for-each-ref --format='delete %(refname)' refs/remotes/many");
            assert_eq!(deletions.lines().count(), refs);
            feed(&other, "git -c core.hooksPath=/dev/null update-ref --stdin", &deletions);
        }
    });
    table.compare("commit, fenced", "commit, no fence");
    table.compare("commit, empty hooks", "commit, no fence");
    table.compare("fetch, fenced", "fetch, no fence");
}

pub fn landed(lab: &Lab) {
    let table = lab.rounds(|round| {
        let work = Work::fresh(lab);
        run(&lab.laptop, "git handoff push desk");
        round.time("first git status", &lab.desk, STATUS);
        round.time("second git status", &lab.desk, STATUS);
        work.assert_whole_on(&lab.desk);
    });
    table.compare("first git status", "second git status");
}

/// An instance is a home folder of its own, so the figures leave out a container's start.
pub fn sandbox(lab: &Lab) {
    let laptop = &lab.laptop;
    let commands = [
        ("create", r#"mkdir "$world/$ID" && cp ~/.gitconfig "$world/$ID""#),
        ("connect", r#"cd "$world/$ID" && HOME=$PWD sh -c "$CMD""#),
        ("destroy", r#"rm -r "$world/${ID:?}""#),
    ];
    for (key, command) in commands {
        run(laptop, &format!("git config handoff.sandbox.box.{key} {}", quote(command)));
    }
    lab.rounds(|round| {
        let work = Work::fresh(lab);
        round.time("push", laptop, "git handoff push box");
        run(laptop, "git handoff park");
        round.time("pull", laptop, "git handoff pull box");
        work.assert_whole_on(laptop);
        round.time("(git clone)", laptop, r#"git clone -q forge:app.git "$world/plain""#);
        round.time("(removing a clone)", laptop, r#"rm -r "$world/plain""#);
    });
}
