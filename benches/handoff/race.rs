//! The same work moved from the laptop to the desk by several ways, turn about.

use crate::{
    lab::Lab,
    support::git_is_at_least,
    work::{Work, settle},
};

pub struct Way {
    pub name: &'static str,
    pub on_laptop: &'static str,
    pub on_desk: &'static str,
    /// It carries commits and staging as they were, not only the files' bytes.
    pub is_whole: bool,
}

pub const PUSH: Way = Way { name: "handoff push", on_laptop: "git handoff push desk", on_desk: "", is_whole: true };
const PULL: Way = Way { name: "handoff pull", on_laptop: "", on_desk: "git handoff pull laptop", is_whole: true };
const RELAY: Way = Way {
    name: "handoff through a relay",
    on_laptop: "git handoff push origin",
    on_desk: "git handoff pull origin",
    is_whole: true,
};
const WIP: Way = Way {
    name: "wip commit",
    on_laptop: "git add --all; git commit --quiet --no-verify -m wip; git push --quiet desk:src/app HEAD:refs/wip/tip
        ssh desk 'cd src/app && git reset --quiet --hard refs/wip/tip && git reset --quiet HEAD^'",
    on_desk: "",
    is_whole: false,
};
const WIP_RELAY: Way = Way {
    name: "wip commit through a relay",
    on_laptop: "git add --all; git commit --quiet --no-verify -m wip; git push --quiet origin HEAD:refs/wip/tip",
    on_desk: "git fetch --quiet origin refs/wip/tip; git reset --quiet --hard FETCH_HEAD; git reset --quiet HEAD^",
    is_whole: false,
};
const STASH: Way = Way {
    name: "git stash export",
    on_laptop: "git stash --quiet --include-untracked; git stash export --to-ref refs/wip/stashes
        git push --quiet desk:src/app HEAD:refs/wip/tip refs/wip/stashes
        ssh desk 'cd src/app && git merge --quiet --ff-only refs/wip/tip &&
            git stash import refs/wip/stashes && git stash pop --quiet --index'",
    on_desk: "",
    is_whole: true,
};
const RSYNC: Way = Way {
    name: "rsync of the changed files",
    on_laptop: "git --no-optional-locks status --porcelain --untracked-files=all --no-renames -z |
        tr '\\0' '\\n' | cut -c 4- | rsync --archive --ignore-times --files-from=- . desk:src/app",
    on_desk: "",
    is_whole: false,
};

pub fn direct(lab: &Lab) {
    if git_is_at_least(51) {
        race(lab, &[PUSH, WIP, STASH, RSYNC]);
    } else {
        race(lab, &[PUSH, WIP, RSYNC]);
        println!("  git stash export was left out: it needs Git 2.51 on PATH");
    }
}

pub fn relay(lab: &Lab) {
    race(lab, &[RELAY, WIP_RELAY]);
}

pub fn pull(lab: &Lab) {
    race(lab, &[PULL, PUSH]);
}

/// Compares the first way with each of the others.
pub fn race(lab: &Lab, ways: &[Way]) {
    let table = lab.rounds(|round| {
        for way in ways {
            let work = Work::fresh(lab);
            let steps = [(&lab.laptop, way.on_laptop), (&lab.desk, way.on_desk)];
            round.time_steps(way.name, &steps.into_iter().filter(|(_, script)| !script.is_empty()).collect::<Vec<_>>());
            if way.is_whole { work.assert_whole_on(&lab.desk) } else { work.assert_files_on(&lab.desk) }
        }
        round.time("(one SSH login)", &lab.laptop, "ssh desk true");
        round.time("(one git status)", &lab.laptop, "git status --porcelain -uall");
    });
    ways[1..].iter().for_each(|other| table.compare(ways[0].name, other.name));
}

pub fn second(lab: &Lab) {
    let table = lab.rounds(|round| {
        let work = Work::fresh(lab);
        round.time("first push", &lab.laptop, "git handoff push desk");
        work.assert_whole_on(&lab.desk);
        let work = work.continued_on(&lab.desk);
        round.time("pull back", &lab.laptop, "git handoff pull desk");
        work.assert_whole_on(&lab.laptop);
        let work = work.continued_on(&lab.laptop);
        settle(&[&lab.desk]);
        round.time("second push", &lab.laptop, "git handoff push desk");
        work.assert_whole_on(&lab.desk);
    });
    table.compare("pull back", "first push");
    table.compare("second push", "first push");
}
