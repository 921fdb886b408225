//! The recipes of docs/recipes.md, each from its first command to its last.

use serde_json::{Value, json};

use crate::{
    conversations_fixture,
    schedulers::{auto_on, tick},
    support::{Login, Machine, Output, Sshd, Transport, World, assert_holder, quote},
};

#[test]
fn the_laptop_was_shut_before_anyone_pushed() {
    let World { laptop, desk, origin } = &World::new();
    let _servers = (origin.serve(Transport::Ssh, &[laptop, desk]), Sshd::start(desk, &Login::default()));
    laptop.handoff("pair desk").done();
    auto_on(laptop);
    laptop.sh("git switch -qc fix/retry; save b.txt begun; edit a.txt 1 unpushed; echo new >new.txt");
    tick(laptop);
    assert!(laptop.can_commit() && !origin.all_content().contains("unpushed"));
    let copied = laptop.view();
    laptop.sh("edit a.txt 20 after; echo after >c.txt");

    desk.handoff("pull").mentions("standby copy of fix/retry just now").run_fix("needs-confirmation");
    assert_eq!(desk.view(), copied);
    desk.sh("edit a.txt 1 home; git commit -qam home");

    tick(laptop);
    assert_holder(desk, laptop);
    desk.handoff("push").done();
    laptop.handoff("pull").conflicts(&["a.txt"]);
    assert_eq!(laptop.handoff("pull --merge").done().paths("kept"), ["c.txt"]);
    assert_eq!(laptop.sh("sed -n '1p;20p' a.txt; cat c.txt"), "home\nafter\nafter");
    assert_holder(laptop, desk);

    tick(laptop);
    laptop.handoff("auto off").done().mentions("Removed the standby copy of fix/retry");
    assert_eq!(desk.handoff("status origin").json()["remote"]["waiting"], json!([]));
    assert_eq!(laptop.sh(r#"cat "$world/crontab""#), "");
}

const LANES: [&str; 3] = ["api", "docs", "ui"];

fn three_worktrees(laptop: &Machine) {
    for lane in LANES {
        laptop.sh(&format!(
            "git worktree add -qb {lane} ../app-{lane}; cd ../app-{lane}; save b.txt {lane}; echo {lane} >new.txt"
        ));
    }
}

fn worktree(machine: &Machine, lane: &str) -> Machine {
    machine.at(format!("../app-{lane}"))
}

fn outcomes(output: &Output) -> Value {
    let json = output.json();
    let lanes = json["lanes"].as_array().unwrap_or_else(|| panic!("expected lanes{output}")).iter();
    lanes.map(|lane| (lane["branch"].as_str().unwrap().to_owned(), lane["outcome"].clone())).collect()
}

fn assert_all_held(holder: &Machine, other: &Machine) {
    for lane in LANES {
        assert_holder(&worktree(holder, lane), &worktree(other, lane));
        assert_eq!(worktree(holder, lane).view(), worktree(other, lane).view());
    }
}

#[test]
fn three_worktrees_go_to_a_box_for_the_night() {
    let World { laptop, desk, .. } = &World::new();
    let sshd = Sshd::start(desk, &Login::default());
    three_worktrees(laptop);
    let table = laptop.git("handoff push --all desk");
    assert_eq!(table.lines().filter(|line| line.contains("sent  1 commit, 1 untracked")).count(), 3, "{table}");
    assert_eq!(sshd.connections(), 1);
    assert_all_held(desk, laptop);
    assert_eq!(desk.git("branch --show-current"), "main");

    for lane in LANES {
        worktree(desk, lane).sh("save c.txt overnight; echo overnight >new.txt");
    }
    let there = laptop.handoff("status desk").json()["remote"]["lanes"].take();
    assert_eq!((there.as_array().unwrap().len(), sshd.connections()), (4, 2));

    worktree(laptop, "docs").sh("echo clash >new.txt");
    let pulled = laptop.handoff("pull --all desk");
    assert_eq!(outcomes(pulled.exits(4)), json!({ "api": "done", "docs": "conflict", "ui": "done" }));
    assert_eq!(sshd.connections(), 3);
    assert_eq!(outcomes(laptop.handoff("pull --all desk --theirs").done()), json!({ "docs": "done" }));
    assert_all_held(laptop, desk);
    laptop.handoff("pull --all desk").unchanged();

    // The next night one lane is blocked at each end.
    worktree(laptop, "api").sh(r#"touch "$(git rev-parse --git-dir)/index.lock""#);
    worktree(desk, "docs").sh(r#"touch "$(git rev-parse --git-dir)/index.lock""#);
    let pushed = laptop.handoff("push --all desk");
    assert_eq!(outcomes(pushed.exits(3)), json!({ "api": "blocked", "docs": "blocked", "ui": "done" }));
    for lane in 0..2 {
        laptop.sh(pushed.json()["lanes"][lane]["blockers"][0]["fix"].as_str().unwrap());
    }
    assert_eq!(outcomes(laptop.handoff("push --all desk").done()), json!({ "api": "done", "docs": "done" }));
    assert_all_held(desk, laptop);
}

#[test]
fn three_agents_work_on_a_box_overnight() {
    let World { laptop, desk, .. } = &conversations_fixture::world();
    let sshd = Sshd::start(desk, &Login::default());
    laptop.sh("git config --global --unset core.sshCommand; git checkout -q b.txt");
    three_worktrees(laptop);
    for (number, lane) in LANES.iter().enumerate() {
        worktree(laptop, lane).sh(&format!("record {number}{} 'work on {lane}'", &conversations_fixture::ID[1..]));
    }
    let all_done = json!({ "api": "done", "docs": "done", "ui": "done" });
    desk.sh("touch ~/hold");
    assert_eq!(outcomes(laptop.handoff("push --all desk --run --permissions edit").done()), all_done);
    let status = laptop.git("handoff status desk");
    assert_eq!(status.matches("Claude: working").count(), 3, "{status}");
    desk.sh("rm ~/hold");
    LANES.iter().for_each(|lane| _ = worktree(desk, lane).git("handoff attach"));
    assert_eq!(outcomes(laptop.handoff("pull --all desk").done()), all_done);
    assert_eq!((sshd.connections(), desk.prompts()), (3, 3));
    assert_all_held(laptop, desk);
    assert!(LANES.iter().all(|lane| worktree(laptop, lane).has("result.txt")));
}

#[test]
fn three_worktrees_go_through_a_relay() {
    let World { laptop, desk, .. } = &World::new();
    laptop.share_key_with(desk);
    three_worktrees(laptop);
    let all_done = json!({ "api": "done", "docs": "done", "ui": "done" });
    assert_eq!(outcomes(laptop.handoff("push --all --dry-run").done()), all_done);
    assert_eq!(outcomes(laptop.handoff("push --all").done()), all_done);
    laptop.handoff("push --all").unchanged();
    desk.sh("git switch -qc ui; save c.txt diverged; git switch -q main");
    let pulled = desk.handoff("pull --all --worktree");
    assert_eq!(outcomes(pulled.exits(3)), json!({ "api": "done", "docs": "done", "ui": "blocked" }));
    desk.git("branch -D ui");
    desk.handoff("pull --all --worktree").done();
    assert_all_held(desk, laptop);
    worktree(desk, "api").sh("save c.txt overnight");
    assert_eq!(outcomes(desk.handoff("push --all").done()), all_done);
    assert_eq!(outcomes(laptop.handoff("pull --all").done()), all_done);
    assert_all_held(laptop, desk);
}

/// What `machine` can read on the relay, as `<branch> <kind>`.
fn readable(machine: &Machine) -> Vec<String> {
    let status = machine.handoff("status origin").json();
    let waiting = status["remote"]["waiting"].as_array().unwrap().iter();
    waiting.map(|one| format!("{} {}", one["branch"].as_str().unwrap(), one["kind"].as_str().unwrap())).collect()
}

fn two_people_pass_a_branch(their_name_for_the_key: &str) -> Output {
    let World { laptop, desk, .. } = &World::new();
    let colleague = &laptop.new_clone("spare");
    laptop.git("config user.name Ana");
    laptop.share_key_with(desk);
    laptop.sh("git worktree add -qb private ../private; cd ../private; echo mine >new.txt; git handoff push origin");
    laptop.sh("git switch -qc shared; save b.txt ours; echo draft >new.txt");
    auto_on(laptop);

    let code = laptop.git("handoff pair --key team");
    colleague.sh(&format!("echo {} | git handoff pair {their_name_for_the_key} -", quote(code)));
    laptop.handoff("push --key team -m 'over to you'").done().mentions("Whoever has the key team");
    assert_eq!(readable(colleague), ["shared handoff"]);
    let taken = colleague.try_sh("git handoff pull");
    taken.exits(0).mentions("sent by Ana on").mentions("note: over to you");
    assert_eq!(colleague.view(), laptop.view());
    assert_holder(colleague, laptop);

    colleague.sh("save c.txt theirs; git handoff push -m 'and back'");
    assert_eq!(laptop.handoff("pull").done().field("note"), "and back");
    laptop.sh("echo 'not ready to show' >new.txt");
    tick(laptop);
    assert!(readable(colleague).is_empty());
    assert!(readable(desk).contains(&"shared standby".into()));

    laptop.handoff("push").done();
    assert_eq!(readable(colleague), ["shared handoff"]);
    laptop.handoff("abort").done();
    laptop.handoff("push --key default").done();
    assert!(readable(colleague).is_empty());
    taken
}

#[test]
fn a_colleague_shares_one_lane_under_another_name_for_the_key() {
    two_people_pass_a_branch("--key ana").never_mentions("the default one");
}

#[test]
fn a_colleague_who_paired_the_key_as_their_default_is_warned() {
    two_people_pass_a_branch("").mentions("here it is the default one");
}

#[test]
fn a_landing_is_in_the_reflogs_of_head_and_branch() {
    let World { laptop, desk, .. } = World::new();
    let before = desk.git("rev-parse HEAD");
    desk.git("pack-refs --all");
    laptop.sh("save b.txt more");
    laptop.handoff("push $desk").done();
    for name in ["HEAD", "main"] {
        assert_eq!(desk.git(&format!("rev-parse {name}@{{1}}")), before);
        assert_eq!(
            desk.git(&format!("log -g -1 --format='%gs %gn %ge' {name}")),
            "handoff: landing Test test@example.invalid"
        );
    }
    desk.git("fsck --strict");
}
