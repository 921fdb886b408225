//! A sandbox's whole life.

use crate::{
    conversations_fixture,
    sandbox_fixture::{has_bubblewrap, with_sandbox},
    support::{Machine, World, assert_holder},
};

macro_rules! laptop {
    () => {{
        skip_unless!(has_bubblewrap());
        with_sandbox(World::new()).laptop
    }};
}

fn pushed(laptop: &Machine) -> Machine {
    laptop.handoff("push box").done();
    laptop.inside()
}

#[track_caller]
fn assert_closed(laptop: &Machine) {
    assert!(laptop.boxes().is_empty() && laptop.survivors().is_empty() && laptop.can_commit());
}

#[test]
fn a_bare_instance_is_made_used_and_destroyed() {
    let laptop = laptop!().with_bare_instances();
    laptop.sh("mv $world/forge $world/hidden");
    laptop.handoff("push box --dry-run").done();
    assert_eq!(laptop.calls(), "");
    let inside = pushed(&laptop);
    assert_eq!(inside.view(), laptop.view());
    assert_holder(&inside, &laptop);
    assert_eq!(laptop.survivors(), ["holding"]);
    laptop.handoff("push box").unchanged();

    inside.sh("test -x ~/.local/bin/git-handoff; save t 2; echo result >made; echo junk >build.log");
    laptop.try_sh("git handoff show -p").exits(0).mentions("+result");
    assert_eq!(laptop.handoff("status box").json()["remote"]["lanes"][0]["branch"], "topic");
    laptop.handoff("doctor box").done();
    laptop.handoff("abort").blocked("already-accepted");
    laptop.handoff("pull --dry-run").done();
    let there = inside.git_view();
    laptop.handoff("pull").done().mentions("Destroyed");
    assert_eq!(laptop.git_view(), there);
    assert_closed(&laptop);
    laptop.handoff("pull").unchanged();
    assert_eq!(laptop.calls(), "create, destroy 1");
}

#[test]
fn each_lane_gets_its_own_instance_under_the_id_that_create_prints() {
    let laptop = laptop!();
    laptop.set_sandbox("create", r#"mkdir "$world/boxes/own-$ID"; echo making it; echo "own-$ID"; echo"#);
    laptop.sh("git worktree add -q -b second ~/second; echo more >~/second/more");
    laptop.handoff("push box --all").done();
    assert_eq!(
        laptop.sh("for box in $world/boxes/own-*; do git -C $box/src/app branch --show-current; done | sort"),
        "second\ntopic"
    );
    laptop.sh("for box in $world/boxes/*; do echo done >$box/src/app/done; done");
    laptop.handoff("pull box").done();
    laptop.handoff("pull box").unchanged();
    assert_eq!(laptop.survivors(), ["holding"]);
    laptop.handoff("push box").done();
    laptop.handoff("pull box --all").done();
    assert!(laptop.has("done") && laptop.at_home().has("second/done"));
    assert_closed(&laptop);
}

#[test]
fn nothing_is_made_for_work_past_a_limit() {
    let laptop = laptop!();
    laptop.sh("git config handoff.maxSize 100k; head -c 200000 /dev/urandom >big");
    laptop.handoff("push box").blocked("too-large");
    laptop.sh("git add big; git commit -qm big");
    laptop.handoff("push box").blocked("too-large");
    assert_eq!(laptop.calls(), "");
    assert_closed(&laptop);
}

#[test]
fn only_the_named_variables_enter_and_never_the_key() {
    let laptop = laptop!();
    let (key, token) = (laptop.git("handoff pair"), "it's \"$(touch oops)\"\n\\ two lines\n");
    let laptop = laptop.with("GIT_HANDOFF_KEY", &key).with("TOKEN", token).with("OTHER", "not-named");
    laptop.set_sandbox("env", "TOKEN, UNSET");
    laptop.sh(r#"program $world/bin/git-handoff 'printf %s "$TOKEN" >~/token; env >~/env; exec '"$PRODUCT"'/git-handoff "$@"'
        git config handoff.sandbox.box.connect "echo \"\$CMD \$GIT_HANDOFF_KEY\" >>\$world/seen; $(git config handoff.sandbox.box.connect)""#);
    let inside = pushed(&laptop);
    assert_eq!(inside.read("../../token"), token);
    inside.sh("fails grep -rq -e not-named -e AGE-SECRET ~; fails grep -q -e AGE-SECRET -e 'two lines' $world/seen");
    laptop.handoff("pair box").refused().mentions("never enters");
    laptop.set_sandbox("env", "GIT_HANDOFF_KEY");
    laptop.handoff("pull").refused().mentions("never enters");
}

#[test]
fn what_has_not_come_home_keeps_the_instance() {
    let world = {
        skip_unless!(has_bubblewrap());
        with_sandbox(World::new())
    };
    let (laptop, inside) = (&world.laptop, pushed(&world.laptop));
    world.save();
    for (script, named) in [
        ("git branch idea $(git commit-tree -m idea HEAD^{tree})", "idea"),
        ("git branch label", "label"),
        ("git tag mark main", "refs/tags/mark"),
        ("echo aside >c.txt; git stash -q -- c.txt", "a stash"),
        ("echo secret >.env", ".env"),
        ("git init -q nested; cd nested; save n 1", "nested"),
        ("git worktree add -q --detach ~/more main; echo x >~/more/x", "detached"),
    ] {
        inside.sh(script);
        laptop.handoff("pull").done().mentions("Kept").mentions(named);
        laptop.handoff("pull").unchanged().mentions(named);
        assert_eq!((laptop.calls().as_str(), laptop.survivors()), ("create", vec!["kept".into()]));
        world.restore();
    }
}

#[test]
fn the_instance_goes_once_the_rest_is_fetched() {
    let laptop = laptop!();
    laptop.sh("git tag old $(git commit-tree -m old HEAD^{tree}); git push -q origin old; git tag -d old");
    let inside = pushed(&laptop);
    inside.sh("echo secret >.env; echo aside >c.txt; git stash -q -- c.txt; git branch idea $(git commit-tree -p HEAD -m idea HEAD^{tree})");
    laptop.handoff("pull").done().mentions("Kept");
    inside.sh("echo late >late");
    laptop.handoff("pull box idea --worktree").done().mentions("late (edited since");
    laptop.handoff("push box").done();
    laptop.handoff("pull box --stash --include .env").done().mentions("Destroyed");
    assert_eq!(
        laptop.sh("cat .env late; git stash list | wc -l | tr -d ' '; git log -1 --format=%s idea"),
        "secret\nlate\n1\nidea"
    );
    assert_eq!(laptop.calls(), "create, destroy 1");
}

#[test]
fn a_conflict_or_a_copy_keeps_the_instance() {
    let laptop = laptop!();
    laptop.handoff("push box --keep").done();
    laptop.inside().sh("echo theirs >b.txt");
    laptop.handoff("pull box --keep").done();
    laptop.inside().sh("echo theirs again >b.txt");
    laptop.sh("echo ours >b.txt");
    laptop.handoff("pull box").conflicts(&["b.txt"]);
    assert_eq!(laptop.calls(), "create");
    laptop.handoff("pull box --theirs").done();
    assert_closed(&laptop);
}

#[test]
fn a_retry_that_finds_the_receipt_only_destroys() {
    let laptop = laptop!();
    let destroy = laptop.git("config handoff.sandbox.box.destroy");
    pushed(&laptop).sh("echo result >made");
    laptop.set_sandbox("destroy", "echo quota >&2; false");
    laptop.handoff("pull").done().mentions("quota");
    assert_eq!(laptop.survivors(), ["spent"]);
    laptop.handoff("pull").refused().mentions("quota");

    // Undoing the landing voids the receipt.
    laptop.handoff("undo").done();
    assert_eq!(laptop.survivors(), ["holding"]);
    laptop.handoff("pull").done();
    assert!(laptop.has("made"));

    laptop.set_sandbox("destroy", &destroy);
    laptop.set_sandbox("connect", r#"echo connect >>"$world/calls""#);
    laptop.handoff("doctor").run_fix("sandbox-stray");
    assert_eq!(laptop.calls(), "create, destroy 1");
    assert_closed(&laptop);
}

#[test]
fn release_destroy_abandons_an_instance() {
    let laptop = laptop!();
    let before = laptop.everything();
    pushed(&laptop);
    laptop.handoff("release --destroy --dry-run").unchanged();
    let refused = laptop.handoff("release --destroy");
    assert_eq!(laptop.calls(), "create");
    refused.run_fix("needs-force");
    assert_eq!(laptop.everything(), before);
    assert_closed(&laptop);

    // One whose branch is gone is named by its id.
    laptop.sh("git handoff push box --keep; git checkout -qf main; git branch -D topic");
    laptop.handoff(&format!("release --destroy --force box:{}", laptop.boxes()[0])).done();
    assert_closed(&laptop);
}

#[test]
fn a_vanished_instance_keeps_the_fence_until_it_is_given_up() {
    let laptop = laptop!();
    pushed(&laptop);
    laptop.set_sandbox("destroy", r#"rm -r "$world/boxes/$ID""#);
    laptop.sh("rm -rf $world/boxes/*");
    let refused = laptop.handoff("pull");
    refused.blocked("unreachable");
    laptop.handoff("status box").done().mentions("cannot reach");
    assert!(!laptop.can_commit());
    let detail = refused.json()["blockers"][0]["detail"].as_str().unwrap().to_owned();
    laptop.sh(detail.rsplit("here: ").next().unwrap());
    assert_closed(&laptop);
    assert_eq!(pushed(&laptop).view(), laptop.view());
}

#[test]
fn a_create_that_fails_leaves_no_fence_and_is_tried_again() {
    let laptop = laptop!();
    let create = laptop.git("config handoff.sandbox.box.create");
    laptop.set_sandbox("create", "echo no capacity >&2; exit 7");
    laptop.handoff("push box").refused().mentions("no capacity");
    assert!(laptop.can_commit());
    assert_eq!(laptop.survivors(), ["unfinished"]);
    laptop.set_sandbox("create", &create);
    pushed(&laptop);
    assert_eq!(laptop.survivors(), ["holding"]);
}

#[test]
fn connect_alone_is_enough() {
    let laptop = laptop!();
    laptop.sh(r#"git config --unset handoff.sandbox.box.create; git config --unset handoff.sandbox.box.destroy
        git config handoff.sandbox.box.connect "ID=fixed; $(git config handoff.sandbox.box.connect)"; mkdir $world/boxes/fixed"#);
    for round in ["first", "second"] {
        pushed(&laptop).sh(&format!("touch {round}"));
        laptop.handoff("pull").done();
        assert!(laptop.has(round) && laptop.survivors().is_empty());
    }
}

#[test]
fn an_agent_runs_in_it_and_its_conversation_comes_home() {
    skip_unless!(has_bubblewrap());
    let laptop = with_sandbox(conversations_fixture::world()).laptop;
    laptop.handoff("push box --run --permissions edit -m finish").done();
    laptop.try_sh("git handoff attach").exits(0).mentions("All done");
    laptop.handoff("push box --run --permissions edit -m finish").finished();
    assert_eq!(laptop.inside().prompts(), 1);
    laptop.handoff("pull --wait").done().mentions("Destroyed");
    assert!(laptop.has("result.txt") && laptop.transcript().contains("the turn of the run"));
    laptop.handoff("pull --wait").unchanged();
}
