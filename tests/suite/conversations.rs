//! Conversations, the brief, files from outside and skills, there and back.

use crate::{
    conversations_fixture::{ID, OTHER_ID, between, hand, world, world_without_agent},
    support::{Route, World, find_program},
};

on_each_route!(there_and_back, a_diverged_conversation_is_a_conflict, outside_files_and_skills_travel);

fn there_and_back(route: Route) {
    let World { laptop, desk, .. } = &world();
    laptop.sh(&format!(
        "mkdir -p ~/.claude/tasks/{ID}; echo todo >~/.claude/tasks/{ID}/1.json; echo key >~/.claude/.credentials.json"
    ));
    let sent = between(route, laptop, desk).complete();
    assert_eq!(sent.mentions("Claude has no guard").json()["conversations"][0]["title"], "Flaky retry");
    assert_eq!(desk.transcript(), laptop.transcript());
    assert!(
        desk.at_home().has(format!(".claude/tasks/{ID}/1.json")) && !desk.at_home().has(".claude/.credentials.json")
    );
    assert_eq!(desk.git("handoff resume"), format!("opened in {} with --resume {ID}", desk.folder.display()));
    laptop.handoff("resume").blocked("lane-fenced");

    // The one that came with the lane goes home beside a newer one.
    desk.says("second turn");
    desk.sh(&format!("touch -t 202001010000 ~/.claude/projects/*/{ID}.jsonl; record {OTHER_ID} 'another topic'"));
    assert_eq!(hand(route, desk, laptop).json()["conversations"].as_array().unwrap().len(), 2);
    assert_eq!(laptop.transcript().lines().count(), 2);
    assert_eq!(laptop.transcript(), desk.transcript());
}

fn a_diverged_conversation_is_a_conflict(route: Route) {
    let World { laptop, desk, .. } = &world();
    hand(route, laptop, desk);
    desk.says("on the desk");
    desk.sh("echo new >new.txt");
    laptop.says("on the laptop");
    let (own, home) = (laptop.transcript(), between(route, desk, laptop));
    home.run().conflicts(&[&format!("claude conversation {ID}")]);
    assert!(laptop.transcript() == own && !laptop.has("new.txt"));
    home.landing("--theirs").land().done();
    assert_eq!(laptop.transcript(), desk.transcript());
    laptop.handoff("undo").done();
    assert!(laptop.transcript() == own && !laptop.has("new.txt"));
}

fn outside_files_and_skills_travel(route: Route) {
    let World { laptop, desk, .. } = &world();
    laptop.sh(
        "cd; mkdir design; echo draft >design/plan.md; echo K=1 >design/.env; program .claude/skills/go/run 'true'",
    );
    between(route, laptop, desk).sending("--with ~/design --with-skills").complete().mentions("design/.env");
    assert_eq!(desk.sh("cd .git/handoff/with/*/design; ls -A; cat plan.md; ~/.claude/skills/go/run"), "plan.md\ndraft");
    assert!(desk.git("handoff resume").contains("/design"));
    desk.sh("cd .git/handoff/with/*/design; echo better >plan.md");
    hand(route, desk, laptop);
    assert_eq!(laptop.sh("cat .git/handoff/with/*/design/plan.md ~/design/plan.md"), "better\ndraft");
}

#[test]
fn a_conversation_that_went_on_only_at_home_is_kept() {
    let World { laptop, desk, .. } = &world();
    hand(Route::Push, laptop, desk);
    laptop.says("an afterthought");
    hand(Route::Pull, desk, laptop).mentions("was kept");
    assert!(laptop.transcript().contains("an afterthought"));
}

#[test]
fn the_summary_names_the_conversation_and_the_options_choose_it() {
    let World { laptop, desk, .. } = &world();
    laptop.try_sh("git handoff push desk -n").exits(0).mentions("1 modified; Claude conversation \"Flaky retry\"");
    laptop.sh(&format!("touch -t 202001010000 ~/.claude/projects/*/{ID}.jsonl"));
    assert!(laptop.handoff("push desk -n").done().json()["conversations"].is_null());
    laptop.handoff(&format!("push desk -n --conversation {OTHER_ID}")).run_fix("conversation-unknown");
    laptop.handoff("push desk --with absent").blocked("with-missing");
    laptop.handoff(&format!("push desk --conversation {ID}")).done();
    assert_eq!(desk.transcript(), laptop.transcript());
}

#[test]
fn the_brief_goes_alone_when_asked_and_under_a_named_key() {
    let World { laptop, desk, .. } = &world();
    laptop.says("use token=hunter2");
    laptop.handoff("push desk --keep --conversation none").done();
    assert_eq!(desk.git("handoff resume --print"), "");
    laptop.handoff(r#"push desk --keep --conversation brief -m "see $PWD/b.txt""#).done();
    let brief = desk.try_sh("git handoff resume --print");
    brief.mentions("## Goal\nFlaky retry").mentions("see <repo>/b.txt").never_mentions("hunter2");
    desk.try_sh("git handoff resume").mentions("-- This work was handed over").never_mentions("--resume");

    let code = laptop.git("handoff pair --key team");
    desk.sh(&format!("echo '{code}' | git handoff pair --key team -"));
    laptop.handoff("push origin --key team").done().mentions("the Claude conversation");
    desk.handoff("pull origin").done();
    assert_eq!(desk.transcript(), "");
    desk.says("private");
    assert!(desk.handoff("push origin").done().json()["conversations"].is_null());
}

#[test]
fn a_missing_agent_gets_its_conversation_later_or_passes_it_on() {
    skip_unless!(find_program("claude").is_none());
    let World { laptop, desk, .. } = &world();
    let spare = laptop.new_clone("spare");
    laptop.sh("mv $world/bin/claude $world/claude");
    hand(Route::Push, laptop, desk).mentions("Claude is not installed");
    desk.handoff("resume").blocked("agent-missing");
    hand(Route::Push, desk, &spare);
    laptop.sh("mv $world/claude $world/bin");
    assert!(spare.git("handoff resume").ends_with(ID));
    assert_eq!(spare.transcript(), laptop.transcript());
}

#[test]
fn a_transcript_counts_against_the_limit_but_never_stops_a_standby_copy() {
    let World { laptop, .. } = &world();
    laptop.sh("seq 200000 >>$(ls ~/.claude/projects/*/*.jsonl); git config handoff.maxRelaySize 100k");
    laptop.handoff("push origin").blocked("too-large").mentions(ID);
    laptop.handoff("push origin --standby").done().mentions("the conversations");
    laptop.handoff("push origin --conversation brief").done();
}

#[test]
fn the_same_conversation_gives_the_same_fingerprint() {
    let World { laptop, desk, .. } = &world();
    laptop.handoff("push origin --standby").done();
    laptop.handoff("push origin --standby").unchanged();
    laptop.says("more");
    laptop.handoff("push origin --standby").done();
    let shown = desk.handoff("show laptop").mentions("Flaky retry").field("fingerprint");
    desk.handoff(&format!("pull laptop --expect {shown}")).done();
}

#[test]
fn any_other_agent_is_three_commands() {
    let World { laptop, desk, .. } = &world_without_agent();
    for machine in [laptop, desk] {
        machine.sh(r#"git config handoff.agent.my.own.export 'cat ~/chat 2>/dev/null || true'
            git config handoff.agent.my.own.import 'cat >~/chat'
            git config handoff.agent.my.own.resume 'echo "heard $GIT_HANDOFF_PROMPT" | tee -a ~/chat'"#);
    }
    laptop.sh("echo one >~/chat");
    laptop.handoff("push desk --run --permissions edit -m two").done();
    laptop.handoff("pull desk --wait").done();
    assert_eq!(laptop.sh("cat ~/chat"), "one\nheard two");
    assert_eq!(laptop.git("handoff resume").trim(), "heard");
}

#[test]
fn each_lane_of_all_takes_its_own() {
    let World { laptop, desk, .. } = &world();
    laptop.sh(&format!("git worktree add -q ../side; cd ../side; echo x >x; record {OTHER_ID} 'side topic'"));
    let lanes = laptop.handoff("push desk --all --run --permissions edit").done().json()["lanes"].take();
    let ids: Vec<_> = lanes.as_array().unwrap().iter().map(|lane| lane["conversations"][0]["id"].clone()).collect();
    assert_eq!(ids, [ID, OTHER_ID]);
    laptop.handoff("push desk --all --run --permissions edit").unchanged();
    assert_eq!(desk.prompts(), 2);
    laptop.handoff("pull desk --all --wait").done();
    assert_eq!(laptop.sh("cat ~/.claude/projects/*/*.jsonl | grep -c 'turn of the run'"), "2");
}

#[test]
fn a_returning_transcript_costs_only_its_new_turns() {
    let World { laptop, desk, .. } = &world();
    laptop.sh("head -c 2000000 /dev/urandom | base64 >>$(ls ~/.claude/projects/*/*.jsonl)");
    hand(Route::Push, laptop, desk);
    desk.says("one more turn");
    laptop.sh(r#"program $world/bin/tapped 'login "$@" | tee ~/heard'; git config core.sshCommand tapped"#);
    hand(Route::Pull, desk, laptop);
    assert!(laptop.transcript() == desk.transcript());
    assert!(laptop.sh("wc -c <~/heard").trim().parse::<u32>().unwrap() < 300_000);
}
