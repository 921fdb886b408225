//! Every command besides the plain handoff, and what a handoff costs Git afterwards.

use git_handoff::base::text::size;

use crate::{
    lab::{Lab, feed, run},
    race::{self, Way},
    support::Machine,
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
    let (laptop, other, refs) = (&lab.laptop, lab.laptop.at("../other"), lab.options.scaled(5_000));
    run(laptop, "git worktree add -q -b other ../other");
    let creations: String = (0..refs).map(|n| format!("create refs/many/{n} refs/heads/main\n")).collect();
    feed(&lab.forge, "git update-ref --stdin; git pack-refs --all", &creations);
    let table = lab.rounds(|round| {
        Work::fresh(lab);
        for state in ["no fence", "fenced"] {
            if state == "fenced" {
                run(laptop, "git handoff push desk");
            }
            assert_eq!(laptop.can_commit(), state != "fenced");
            round.time(&format!("commit, {state}"), &other, "git commit -q --allow-empty -m Step");
            let fetch = r#"git fetch -q "$origin" 'refs/many/*:refs/remotes/many/*'"#;
            round.time(&format!("fetch, {state}"), &other, fetch);
            let deletions = run(&other, "git for-each-ref --format='delete %(refname)' refs/remotes/many");
            assert_eq!(deletions.lines().count(), refs);
            feed(&other, "git -c core.hooksPath=/dev/null update-ref --stdin", &deletions);
        }
    });
    table.compare("commit, fenced", "commit, no fence");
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

pub fn growth(lab: &Lab) {
    let Lab { laptop, desk, .. } = lab;
    let used = |folder| {
        let printed = run(laptop, &format!("du -sk {folder}"));
        size(printed.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10)
    };
    println!("  {:>10}{:>15}{:>15}{:>15}", "handoffs", ".git/handoff", ".git/objects", "handoff refs");
    let trips = lab.options.scaled(100);
    for trip in 1..=trips {
        for (from, to, command) in [(laptop, desk, "push"), (desk, laptop, "pull")] {
            run(from, "git reset -q --hard start; git clean -qfd");
            let work = Work::make(lab, from);
            run(laptop, &format!("git handoff {command} desk"));
            work.assert_whole_on(to);
        }
        if trip.is_power_of_two() || trip == trips {
            let refs = run(laptop, "git for-each-ref refs/handoff").lines().count();
            println!("  {:>10}{:>15}{:>15}{refs:>15}", 2 * trip, used(".git/handoff"), used(".git/objects"));
        }
    }
}
