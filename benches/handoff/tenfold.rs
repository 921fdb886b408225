//! Ten times the usual size, in one direction at a time.

use std::{fmt::Write, time::Instant};

use git_handoff::base::text::size;

use crate::{
    lab::{Lab, feed, run},
    work::Work,
};

pub fn there_and_back(lab: &Lab) {
    lab.rounds(|round| {
        let work = Work::fresh(lab);
        round.time("push", &lab.laptop, "git handoff push desk");
        work.assert_whole_on(&lab.desk);
        let work = work.continued_on(&lab.desk);
        round.time("pull back", &lab.laptop, "git handoff pull desk");
        work.assert_whole_on(&lab.laptop);
        round.time("status", &lab.laptop, "git handoff status");
        round.time("(one git status)", &lab.laptop, "git status --porcelain -uall");
    });
    println!("  the index is {}", size(lab.laptop.folder.join(".git/index").metadata().unwrap().len()));
}

/// Each is a tracking branch with a commit of its own.
pub fn refs(lab: &Lab) {
    let mut import = String::new();
    for n in 0..lab.options.scaled(50_000) {
        let committer = format!("committer Test <test@example.invalid> {} +0000", 1_700_000_000 + n);
        write!(import, "commit refs/remotes/origin/topic{n}\n{committer}\ndata 0\nfrom refs/tags/start^0\n").unwrap();
    }
    for machine in [&lab.laptop, &lab.desk] {
        feed(machine, "git -c core.fsync=none fast-import --quiet; git gc -q", &import);
    }
    there_and_back(lab);
}

/// Git's automatic `gc` is off, so it never merges the packs.
pub fn growth(lab: &Lab) {
    let Lab { laptop, desk, .. } = lab;
    let used = |folder| {
        let printed = run(laptop, &format!("du -sk {folder}"));
        size(printed.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10)
    };
    println!("  {:>10}{:>10}{:>15}{:>15}{:>15}", "handoffs", "push ms", ".git/handoff", ".git/objects", "handoff refs");
    let trips = lab.options.scaled(250);
    for trip in 1..=trips {
        let [push, _] = [(laptop, desk, "push"), (desk, laptop, "pull")].map(|(from, to, command)| {
            run(from, "git reset -q --hard start; git clean -qfd");
            let (work, start) = (Work::make(lab, from), Instant::now());
            run(laptop, &format!("git handoff {command} desk"));
            let took = start.elapsed().as_millis();
            work.assert_whole_on(to);
            took
        });
        if trip.is_power_of_two() || trip == trips {
            let refs = run(laptop, "git for-each-ref refs/handoff").lines().count();
            println!("  {:>10}{push:>10}{:>15}{:>15}{refs:>15}", 2 * trip, used(".git/handoff"), used(".git/objects"));
        }
    }
}
