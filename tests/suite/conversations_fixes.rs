//! The agents' blockers that need more of a stage than a row of `fixes.rs` has. Each runs its fix, and then succeeds.

use crate::{
    conversations_fixture::{ID, OTHER_ID, world, world_without_agent},
    support::{Machine, Route, World, find_program, quote},
};

const RUN: &str = "--run --permissions edit";

/// Its server calls the guard trusted once it has been started by hand.
const CODEX: &str = r#"
test "$1" = app-server || exec touch ~/trusted
test -e ~/trusted && trust=trusted || trust=untrusted
hooks="[{\"command\":\"git-handoff guard codex\",\"trustStatus\":\"$trust\"}]"
while read -r call; do
    id=$(echo "$call" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    test -z "$id" || echo "{\"id\":$id,\"result\":{\"data\":[{\"hooks\":$hooks}]}}"
done
"#;

/// With `name` as its only agent, whichever the machine that runs the tests may have.
fn laptop_with(name: &str, script: &str) -> Machine {
    let laptop = world_without_agent().laptop;
    laptop.sh(r#"ln -s "$(command -v git)" "$(command -v git-handoff)" "$world/bin""#);
    laptop.sh(&format!("program $world/bin/{name} {}", quote(script)));
    laptop.with("PATH", &format!("{}/bin:/usr/bin:/bin", laptop.world().display()))
}

#[test]
fn a_missing_guard_is_installed() {
    let laptop = laptop_with("claude", "true");
    laptop.handoff("doctor").run_fix("guard-missing");
    laptop.handoff("doctor").done().mentions("guarded: Claude");
}

#[test]
fn an_untrusted_guard_is_trusted() {
    let laptop = laptop_with("codex", CODEX);
    laptop.handoff("doctor").run_fix("guard-missing");
    laptop.handoff("doctor").run_fix("guard-untrusted");
    laptop.handoff("doctor").done().mentions("guarded: Codex");
}

#[test]
fn unreadable_settings_are_edited() {
    let laptop = laptop_with("claude", "true").with("EDITOR", "mend");
    laptop.sh(r#"git handoff setup; cp ~/.claude/settings.json ~/sound; echo '{ "model": ' >~/.claude/settings.json
        program $world/bin/mend 'cp ~/sound "$1"'"#);
    laptop.handoff("doctor").run_fix("guard-unreadable");
    laptop.handoff("doctor").done().mentions("guarded: Claude");
}

#[test]
fn a_missing_agent_is_installed() {
    skip_unless!(find_program("claude").is_none());
    let World { laptop, desk, .. } = &world();
    laptop.sh(r#"mv $world/bin/claude $world/claude; cp $world/bin/login $world/bin/ssh
        program $world/bin/npm 'test "$3" = @anthropic-ai/claude-code && mkdir -p ~/.local/bin && cp $world/claude ~/.local/bin'"#);
    laptop.handoff(&format!("push desk {RUN}")).run_fix("agent-missing");
    laptop.handoff(&format!("push desk {RUN}")).done();
    laptop.handoff("pull desk --wait").done();
    assert_eq!(desk.prompts(), 1);

    laptop.handoff("resume").run_fix("agent-missing");
    assert!(laptop.git("handoff resume").ends_with(ID));
}

#[test]
fn a_mistyped_path_is_found_in_the_listing() {
    let World { laptop, desk, .. } = &world();
    laptop.sh("mkdir ~/design; echo draft >~/design/plan.md");
    for (typed, meant) in [("~/design/pan.md", "plan.md"), ("~/desing/old/plan.md", "design")] {
        let fix = laptop.handoff(&format!("push desk --with {typed}")).blocked("with-missing").fix("with-missing");
        laptop.try_sh(&fix).exits(0).mentions(meant);
    }
    laptop.handoff("push desk --with ~/design/plan.md").done();
    assert_eq!(desk.sh("cat .git/handoff/with/*/plan.md"), "draft");
}

#[test]
fn status_tells_where_the_run_is() {
    let World { laptop, .. } = &world();
    laptop.new_clone("spare");
    laptop.handoff(&format!("push desk {RUN}")).done();
    let fix = laptop.handoff("attach spare").blocked("no-run").fix("no-run");
    laptop.try_sh(&fix).exits(0).mentions("desk");
    laptop.try_sh("git handoff attach desk").exits(0).mentions("All done");
}

#[test]
fn a_conversation_with_no_safe_place_gives_way_to_the_brief() {
    for route in [Route::Push, Route::Pull] {
        let World { laptop, desk, .. } = &world();
        laptop.sh(&format!("mkdir -p ~/.claude/tasks/{ID}; echo todo >~/.claude/tasks/{ID}/1.json"));
        desk.sh(&format!("mkdir -p ~/elsewhere ~/.claude/tasks; ln -s ~/elsewhere ~/.claude/tasks/{ID}"));
        let attempt = if route == Route::Push { laptop.handoff("push desk") } else { desk.handoff("pull laptop") };
        attempt.run_fix("conversation-unsafe");
        desk.try_sh("grep edit b.txt; git handoff resume --print").exits(0).mentions("Flaky retry");
        assert_eq!(desk.sh("ls ~/elsewhere"), "");
    }
}

#[test]
fn a_conversation_that_the_handoff_lacks_gives_way_to_the_brief() {
    let World { laptop, desk, .. } = &world();
    laptop.share_key_with(desk);
    laptop.handoff("push origin").done();
    desk.handoff(&format!("pull origin --conversation {OTHER_ID}")).run_fix("conversation-unknown");
    desk.try_sh("grep edit b.txt; git handoff resume --print").exits(0).mentions("Flaky retry");
}

#[test]
fn resume_follows_a_run_to_its_end_first() {
    let World { laptop, desk, .. } = &world();
    desk.sh("touch ~/hold");
    laptop.handoff(&format!("push desk {RUN}")).done();
    let blocked = desk.handoff("resume");
    desk.sh("rm ~/hold");
    blocked.run_fix("agent-busy");
    assert!(desk.git("handoff resume").ends_with(ID));
}

#[test]
fn stop_with_no_guard_waits_at_the_source() {
    let World { laptop, desk, .. } = &world();
    let turn = laptop.start(&format!("touch ~/hold; claude --resume {ID} --print"));
    laptop.wait_until("grep -qs busy ~/.claude/sessions/*");
    let blocked = laptop.handoff("push desk --stop");
    laptop.sh("rm ~/hold");
    blocked.run_fix("guard-missing");
    turn.wait().exits(0);
    assert!(desk.has("result.txt"));
}
