//! Handoffs through a remote that only stores objects, and each way in which such a remote goes wrong.

use std::any::Any;

use crate::support::{HttpServer, Route, Transport, World, assert_holder};

on_each_transport!(
    a_round_trip_makes_no_branch_and_runs_no_hook,
    one_of_two_pulls_and_an_abort_wins,
    an_offer_whose_reply_is_lost_stands,
    a_claim_whose_reply_is_lost_wins,
    an_abort_whose_reply_is_lost_lifts_the_fence,
    a_puller_that_dies_after_its_claim_finishes,
    a_deleted_ref_lifts_no_fence,
    a_ref_rolled_back_lands_nothing_twice,
    a_refused_ref_lifts_the_fence,
    a_refused_blob_lifts_the_fence,
    a_missing_or_wrong_key_is_named,
    altered_bytes_are_refused,
);

/// The laptop has work on `topic`, and shares its key with the desk.
fn ready(transport: Transport) -> (World, Box<dyn Any>) {
    let world = World::new();
    let server = world.origin.serve(transport, &[&world.laptop, &world.desk]);
    world.laptop.sh("git checkout -qb topic; save t 1; echo work >b.txt");
    world.laptop.share_key_with(&world.desk);
    (world, server)
}

fn offered(transport: Transport) -> (World, Box<dyn Any>) {
    let (world, server) = ready(transport);
    world.laptop.handoff("push origin").done();
    (world, server)
}

fn assert_landed(world: &World) {
    assert_eq!(world.desk.view(), world.laptop.view());
    assert_holder(&world.desk, &world.laptop);
}

fn a_round_trip_makes_no_branch_and_runs_no_hook(transport: Transport) {
    let (world, _server) = ready(transport);
    let World { laptop, desk, origin } = &world;
    laptop.hook("pre-push", "exit 1");
    laptop.sh("git tag -a -m tag v1 main; git config push.followTags true");
    laptop.git("handoff push origin");
    assert_eq!(laptop.lane_state("topic"), "offered");
    desk.handoff("status origin").exits(0).mentions("topic");
    desk.git("handoff pull");
    assert_landed(&world);
    assert_eq!(origin.git(&format!("ls-tree --name-only {}", origin.handoff_ref())), "state");

    desk.sh("save c.txt desk; git handoff push");
    laptop.git("handoff pull");
    assert_eq!(laptop.view(), desk.view());
    assert_eq!(origin.git("for-each-ref --format='%(refname)'"), format!("{}\nrefs/heads/main", origin.handoff_ref()));
}

fn one_of_two_pulls_and_an_abort_wins(transport: Transport) {
    let (World { laptop, desk, origin }, _server) = offered(transport);
    let spare = laptop.new_clone("spare");
    let _spare_server = origin.serve(transport, &[&spare]);
    laptop.share_key_with(&spare);
    // Holds each update until all three have read the offer and sent theirs.
    origin.hook(
        "pre-receive",
        "touch waiting.$$; for try in $(seq 400); do [ $(ls waiting.* | wc -l) -ge 3 ] && break; sleep 0.05; done",
    );
    let racers = [laptop.start_handoff("abort"), desk.start_handoff("pull origin"), spare.start_handoff("pull origin")];
    let outcomes = racers.map(|racer| racer.wait().field("outcome"));
    let holders = [&laptop, &desk, &spare].map(|machine| machine.can_commit_on("topic"));
    assert_eq!(holders.iter().filter(|holds| **holds).count(), 1, "{outcomes:?}");
    assert_eq!(outcomes.map(|outcome| outcome == "done"), holders);
}

fn an_offer_whose_reply_is_lost_stands(transport: Transport) {
    let (world, _server) = ready(transport);
    world.origin.lose_next_reply();
    world.laptop.handoff("push origin").done();
    world.desk.handoff("pull origin").done();
    assert_landed(&world);
}

fn a_claim_whose_reply_is_lost_wins(transport: Transport) {
    let (world, _server) = offered(transport);
    world.origin.lose_next_reply();
    world.desk.handoff("pull origin").done();
    assert_landed(&world);
}

fn an_abort_whose_reply_is_lost_lifts_the_fence(transport: Transport) {
    let (World { laptop, desk, origin }, _server) = offered(transport);
    origin.lose_next_reply();
    laptop.handoff("abort").done();
    desk.handoff("pull origin").unchanged();
    assert!(laptop.can_commit() && !desk.can_commit_on("topic"));
}

fn a_puller_that_dies_after_its_claim_finishes(transport: Transport) {
    let (world, _server) = offered(transport);
    world.origin.hook("post-receive", r#"rm "$0"; kill -9 $(cat "$world/puller")"#);
    world.desk.try_sh("echo $$ >$world/puller; exec git-handoff pull origin").exits(137);
    world.laptop.handoff("abort").blocked("already-accepted");
    world.desk.handoff("pull origin").done();
    assert_landed(&world);
}

fn a_deleted_ref_lifts_no_fence(transport: Transport) {
    let (world, _server) = offered(transport);
    world.desk.handoff("pull origin").done();
    world.origin.git(&format!("update-ref -d {}", world.origin.handoff_ref()));
    world.laptop.handoff("abort").unknown();
    world.laptop.handoff("release").fails();
    assert_landed(&world);
    Route::Relay.hand(&world.desk, &world.laptop);
    assert_holder(&world.laptop, &world.desk);
}

fn a_ref_rolled_back_lands_nothing_twice(transport: Transport) {
    let (World { laptop, desk, origin }, _server) = offered(transport);
    let name = origin.handoff_ref();
    let old_offer = origin.git(&format!("rev-parse {name}"));
    desk.handoff("pull origin").done();
    Route::Relay.hand(&desk, &laptop);
    origin.git(&format!("update-ref {name} {old_offer}"));
    let before = desk.everything();
    desk.handoff("pull origin").outcome_in(&["unchanged", "blocked", "unknown"]);
    desk.handoff("abort").fails();
    assert_eq!(desk.everything(), before);
    assert_holder(&laptop, &desk);
}

fn a_refused_ref_lifts_the_fence(transport: Transport) {
    let (world, _server) = ready(transport);
    let World { laptop, desk, origin } = &world;
    origin.hook("update", r#"case $1 in refs/heads/*) ;; *) echo "only branches here" >&2; exit 1;; esac"#);
    let before = laptop.everything();
    laptop.handoff("push origin").blocked("relay-refused").mentions("only branches here").mentions("handoffRefs");
    assert_eq!(laptop.everything(), before);

    for machine in [laptop, desk] {
        machine.git("config remote.origin.handoffRefs refs/heads/handoff");
    }
    Route::Relay.hand(laptop, desk);
    assert_landed(&world);
}

fn a_refused_blob_lifts_the_fence(transport: Transport) {
    let (World { laptop, origin, .. }, _server) = ready(transport);
    origin.hook(
        "pre-receive",
        "git cat-file --batch-all-objects --batch-check | awk '$3 > 100000 { print \"file too big\"; exit 1 }'",
    );
    laptop.sh("head -c 200000 /dev/urandom >big");
    laptop.handoff("push origin").blocked("relay-refused").mentions("file too big");
    assert!(laptop.can_commit());
    laptop.sh("rm big; git handoff push origin");
}

fn a_missing_or_wrong_key_is_named(transport: Transport) {
    let (World { laptop, desk, .. }, _server) = offered(transport);
    let before = desk.everything();
    std::fs::remove_file(desk.key_file()).unwrap();
    desk.handoff("pull origin").blocked("key-missing").mentions("pair");
    assert!(!desk.key_file().exists());
    desk.git("handoff pair");
    desk.handoff("pull origin").blocked("key-wrong");
    assert_eq!(desk.everything(), before);
    laptop.handoff("abort").done();
}

fn altered_bytes_are_refused(transport: Transport) {
    let (World { laptop, desk, origin }, _server) = offered(transport);
    let origin = origin.with("ref", &origin.handoff_ref());
    let offer = origin.git("rev-parse $ref");
    let before = desk.everything();
    for blob in ["part-000", "state"] {
        origin.with("offer", &offer).with("blob", blob).sh(r#"
            old=$(git rev-parse $offer:$blob)
            git cat-file blob $old >~/blob
            printf altered | dd of="$HOME/blob" bs=1 seek=$(($(wc -c <~/blob) - 30)) conv=notrunc
            tree=$(git ls-tree $offer | sed "s/$old/$(git hash-object -w ~/blob)/" | git mktree)
            git update-ref $ref $(git cat-file commit $offer | sed "1s/.*/tree $tree/" | git hash-object -w -t commit --stdin)"#);
        let altered = origin.git("rev-parse $ref");
        desk.handoff("pull origin").outcome_in(&["blocked"]);
        assert_eq!(desk.everything(), before);
        assert_eq!(origin.git("rev-parse $ref"), altered, "it was claimed");
    }
    laptop.handoff("abort").unknown();
    assert!(!laptop.can_commit());
}

#[test]
fn a_wrong_or_missing_password_neither_hangs_nor_shows() {
    let World { laptop, origin, .. } = World::new();
    let server = HttpServer::start(&origin);
    for credentials in ["", "tester:wrong-secret@"] {
        laptop.git(&format!("remote set-url origin {}", server.url(credentials)));
        for command in ["push origin -v".to_owned(), format!("push {}", server.url(credentials)), "pull origin".into()]
        {
            laptop.handoff(&command).refused().never_mentions("wrong-secret");
            assert!(laptop.can_commit());
        }
    }
}

#[test]
fn a_password_in_the_address_is_not_shown_or_stored() {
    let World { laptop, origin, .. } = World::new();
    let server = HttpServer::start(&origin);
    let url = server.url(&format!("{}:{}@", HttpServer::USER, HttpServer::PASSWORD));
    laptop.git(&format!("remote set-url origin {url}"));
    laptop.try_sh("git handoff push origin -v").exits(0).never_mentions(HttpServer::PASSWORD);
    laptop.try_sh("git handoff status; git handoff log; save b.txt x").fails().never_mentions(HttpServer::PASSWORD);
    laptop.sh(&format!("fails grep -r {} .git/handoff", HttpServer::PASSWORD));
}

#[test]
fn the_relay_holds_no_plaintext() {
    let World { laptop, desk, origin } = World::new();
    laptop.sh("git config user.name hush-author; git checkout -qb hush-branch; save hush-committed hush-message
        echo hush-staged >b.txt; git add b.txt; echo hush-content >hush-path");
    let private = [laptop.git("rev-parse HEAD"), laptop.git("rev-parse :b.txt"), "hush-".into(), "src/app".into()];
    Route::Relay.between(&laptop, &desk).sending("-m hush-note").complete();
    desk.sh("git config user.name hush-author; git handoff push origin -m hush-reply; git handoff abort");
    let content = origin.all_content();
    assert!(content.contains("part-000"));
    for text in private {
        assert!(!content.contains(&text), "the relay can read {text}");
    }
}

#[test]
fn only_what_the_remote_lacks_is_uploaded() {
    let World { laptop, origin, .. } = World::new();
    laptop.sh("head -c 1000000 /dev/urandom >big; git add big; git commit -qm big; git push -q; save b.txt x");
    laptop.handoff("push origin").done();
    let size: usize = origin.git(&format!("cat-file -s {}:part-000", origin.handoff_ref())).parse().unwrap();
    assert!(size < 50_000, "{size} bytes");
}

#[test]
fn nothing_waiting_is_nothing_to_do() {
    let (World { desk, .. }, _server) = ready(Transport::Path);
    desk.handoff("pull origin").unchanged();
}

#[test]
fn several_waiting_lanes_are_listed() {
    let (World { laptop, desk, .. }, _server) = offered(Transport::Path);
    laptop.sh("git worktree add -q -b second ../second; cd ../second; git handoff push origin");
    desk.handoff("pull origin").blocked("lane-ambiguous").mentions("topic").mentions("second");
    assert_eq!(desk.handoff("pull origin second").done().field("branch"), "second");
}

#[test]
fn an_open_offer_is_never_overwritten() {
    let (World { desk, origin, .. }, _server) = offered(Transport::Path);
    let refs = origin.git("for-each-ref");
    desk.sh("git checkout -qb topic; save d 1");
    desk.handoff("push origin").blocked("relay-occupied");
    assert_eq!(origin.git("for-each-ref"), refs);
    assert!(desk.can_commit());
}

#[test]
fn a_retry_to_another_address_is_a_blocker() {
    let (World { laptop, .. }, _server) = offered(Transport::Path);
    laptop.sh("git clone -q --bare $origin ~/other.git; git remote set-url origin ~/other.git");
    laptop.handoff("push origin").blocked("route-changed");
    assert!(!laptop.can_commit());
}

#[test]
fn an_unreachable_relay_lifts_no_fence() {
    let (World { laptop, .. }, _server) = offered(Transport::Path);
    laptop.sh("mv $origin $origin.away");
    laptop.handoff("abort").outcome_in(&["unknown", "blocked"]);
    assert!(!laptop.can_commit());
    laptop.sh("mv $origin.away $origin; git handoff abort; save t 2");
}
