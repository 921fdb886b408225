//! A transcript so large that only what it gains is stored, sent and written.

use std::os::unix::fs::MetadataExt;

use crate::{
    conversations_fixture::{ID, between, hand, world},
    support::{Machine, Route, World},
};

const FILE: &str = "$(ls ~/.claude/projects/*/*.jsonl)";

/// The desk has the lane, and both have the same 1.5 MB of turns.
fn world_after_going() -> World {
    let world = world();
    let padding = "x".repeat(1500);
    world.laptop.sh(&format!(r#"seq 1000 | sed 's/.*/{{"type":"user","uuid":"turn-&","pad":"{padding}"}}/' >>{FILE}"#));
    hand(Route::Push, &world.laptop, &world.desk);
    world
}

fn inode(machine: &Machine) -> u64 {
    std::fs::metadata(machine.sh(&format!("echo {FILE}"))).unwrap().ino()
}

#[track_caller]
fn assert_same(one: &Machine, other: &Machine) {
    assert!(one.transcript() == other.transcript(), "the transcripts differ");
}

#[test]
fn it_is_added_to_in_place_stored_once_and_can_be_undone() {
    let World { laptop, desk, .. } = &world_after_going();
    let file = inode(laptop);
    for (route, from, to) in [(Route::Pull, desk, laptop), (Route::Push, laptop, desk), (Route::Push, desk, laptop)] {
        from.says("one more turn");
        hand(route, from, to);
        assert_same(from, to);
    }
    assert_eq!(inode(laptop), file);
    for machine in [laptop, desk] {
        let stored = machine.sh("find .git/handoff -type f -size +1000 -exec ls -i {} + | awk '{print $1}' | sort -u");
        assert_eq!(stored.lines().count(), 1);
    }
    let mut turns: Vec<String> = desk.transcript().lines().map(Into::into).collect();
    turns.pop();
    // What `undo` puts back does not depend on what has become of the agent's file.
    laptop.sh(&format!("echo scribble >{FILE}"));
    laptop.handoff("undo").done();
    assert!(laptop.transcript() == turns.join("\n"));
}

#[test]
fn a_start_rewritten_to_the_same_length_and_time_is_noticed_on_either_side() {
    let rewrite = format!(
        "sed s/turn-900/turn-X00/ {FILE} >~/new; touch -r {FILE} ~/new; cat ~/new >{FILE}; touch -r ~/new {FILE}"
    );
    for is_at_source in [true, false] {
        let World { laptop, desk, .. } = &world_after_going();
        (if is_at_source { desk } else { laptop }).sh(&rewrite);
        desk.says("one more turn");
        let own = laptop.transcript();
        laptop.handoff("pull desk").conflicts(&[&format!("claude conversation {ID}")]);
        laptop.handoff("pull desk --theirs").done();
        assert_same(laptop, desk);
        laptop.handoff("undo").done();
        assert!(laptop.transcript() == own);
    }
}

#[test]
fn one_that_was_cut_short_travels_as_it_is() {
    let cut = format!("head -n 900 {FILE} >~/new; cat ~/new >{FILE}");
    let World { laptop, desk, .. } = &world_after_going();
    desk.sh(&cut);
    laptop.handoff("pull desk").conflicts(&[&format!("claude conversation {ID}")]);
    laptop.handoff("pull desk --theirs").done();
    assert_eq!(laptop.transcript().lines().count(), 900);

    laptop.says("one more turn");
    desk.sh(&format!("head -c 1200000 {FILE} >~/new; cat ~/new >{FILE}"));
    hand(Route::Push, laptop, desk);
    assert_same(laptop, desk);
}

#[test]
fn growth_on_both_sides_is_a_conflict_unless_one_is_only_bookkeeping() {
    let World { laptop, desk, .. } = &world_after_going();
    desk.says("on the desk");
    laptop.sh(&format!(r#"echo '{{"type":"last-prompt"}}' >>{FILE}"#));
    hand(Route::Pull, desk, laptop);
    assert_same(laptop, desk);

    laptop.says("on the laptop");
    desk.says("on the desk again");
    let (own, back) = (desk.transcript(), between(Route::Push, laptop, desk));
    back.run().conflicts(&[&format!("claude conversation {ID}")]);
    assert!(desk.transcript() == own);
    back.landing("--theirs").run().done();
    assert_same(laptop, desk);
    desk.handoff("undo").done();
    assert!(desk.transcript() == own);
}

#[test]
fn a_version_that_was_only_looked_at_leaves_no_trace_in_the_one_that_landed() {
    let World { laptop, desk, .. } = &world_after_going();
    let landed = desk.transcript();
    desk.says("only looked at");
    laptop.handoff("show desk").done();
    desk.sh(&format!("rm {FILE}"));
    assert!(desk.git("handoff resume").ends_with(ID));
    assert!(desk.transcript() == landed);
    desk.says("another way");
    hand(Route::Pull, desk, laptop);
    assert_same(laptop, desk);
}

#[test]
fn damage_to_the_stored_start_never_reaches_a_transcript() {
    let damage = "printf '#' | dd of=$(find .git/handoff/private -type f -size +1000) bs=1 seek=99999 conv=notrunc";
    let World { laptop, desk, .. } = &world_after_going();
    desk.says("one more turn");
    laptop.sh(damage);
    let own = laptop.transcript();
    laptop.handoff("pull desk").blocked("handoff-invalid");
    assert!(laptop.transcript() == own);
    laptop.handoff("pull desk").done();
    assert_same(laptop, desk);

    let World { laptop, desk, .. } = &world_after_going();
    desk.says("one more turn");
    desk.sh(damage);
    hand(Route::Pull, desk, laptop);
    assert_same(laptop, desk);
}

/// Wherever either side is stopped, the same command brings every turn home, and `undo` takes them out again.
#[cfg(debug_assertions)]
#[test]
fn a_return_can_be_stopped_anywhere() {
    let world = world_after_going();
    let World { laptop, desk, .. } = &world;
    desk.says("one more turn");
    let (before, after) = (laptop.transcript(), desk.transcript());
    world.save();
    for (side, how) in [("main", "kill"), ("main", "full"), ("serve", "kill")] {
        for n in 1.. {
            world.restore();
            let Some(point) = laptop.handoff_failing_at(&format!("{side}:{n}:{how}"), "pull desk").1 else { break };
            println!("{side} {how} at point {n}, {point}");
            assert!([&before, &after].contains(&&laptop.transcript()));
            laptop.handoff("pull desk").finished();
            assert!(laptop.transcript() == after);
            laptop.handoff("undo").done();
            assert!(laptop.transcript() == before);
        }
    }
}
