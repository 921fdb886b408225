//! Each row meets a blocker, runs the fix that it prints, and then succeeds.

use crate::{
    conversations_fixture::{ID, world},
    support::{bound_by_permissions, quote},
};

/// `desk <script>` runs in the other clone. The laptop has an edit to `b.txt`, and a conversation.
const HELPERS: &str = r#"
desk() { ssh desk "cd src/app; $*"; }
pair() { git handoff pair | desk git handoff pair -; }
# session <machine> <status>: Claude has the conversation open there, in a process that outlives the script.
session() {
    mkdir -p $world/$1/.claude/sessions
    echo "{\"pid\":$PPID,\"sessionId\":\"$ID\",\"status\":\"$2\"}" >$world/$1/.claude/sessions/1.json
}
arrived() { desk grep edit b.txt; }
damage_relay() { git -C $origin update-ref $(git -C $origin for-each-ref --format='%(refname)' refs/handoff) main; }
# fill <text>: run the fix, with that in its <gap>.
fill() { eval "${FIX%%<*}$1${FIX##*>}"; }
# on_desk <program> <script>: a login there finds it before any other.
on_desk() { program $world/desk/.local/bin/$1 "$2"; }
"#;

/// `then` runs in the same shell as the fix. In it, `again` is the blocked command and `fix` is the printed one.
fn check(code: &str, set_up: &str, command: &str, then: &str) {
    let laptop = world().laptop.with("ID", ID);
    laptop.sh(&format!("cp $world/bin/login $world/bin/ssh; {HELPERS}{set_up}"));
    let fix = laptop.try_sh(&format!("{HELPERS}{command} --json")).blocked(code).fix(code);
    laptop.sh(&format!("{HELPERS}FIX={}\nfix() {{ eval \"$FIX\"; }}\nagain() {{ {command}; }}\n{then}", quote(fix)));
}

macro_rules! fixes {
    ($($name:ident: $code:literal, $set_up:literal, $command:literal, $then:literal;)*) => {
        $(
            #[test]
            fn $name() {
                check($code, $set_up, $command, $then);
            }
        )*
    };
}

// Places.
fixes! {
    empty_folder: "not-a-repository", "mkdir ~/empty", "git handoff push ~/empty", "fix; grep edit ~/empty/b.txt";
    no_repository: "not-a-repository", "mkdir ~/plain", "cd ~/plain; git handoff status",
        "cd ~/plain; fill $laptop; test ! -e ~/plain/.git";
    no_destination: "no-destination", "git remote remove origin", "git handoff push",
        "fill desk; arrived";
    unreachable: "unreachable", "mv $world/bin/login ~; program $world/bin/login 'exit 255'", "git handoff push desk",
        "mv ~/login $world/bin; fix; arrived";
    another_repository: "repository-mismatch", "git init -q ~/other; cd ~/other; save x 1", "git handoff push ~/other",
        "fix; grep edit ~/other.2/b.txt";
    another_repository_on_a_host: "repository-mismatch", "git init -q $world/desk/other; cd $world/desk/other; save x 1",
        "git handoff push desk:other -m 'a desk:other b'", "fix; grep edit $world/desk/other.2/b.txt";
    another_repository_at_the_usual_path: "repository-mismatch", "rm -rf $desk; git init -q $desk; cd $desk; save x 1",
        "git handoff push desk", "fix; grep edit $desk.2/b.txt";
    another_repository_to_pull_from: "repository-mismatch",
        "git checkout -q .; desk 'echo there >c.txt'; git init -q ~/other; cd ~/other; save x 1", "git handoff pull ~/other",
        "fill desk; grep there c.txt";
    same_clone: "same-clone", "", "git handoff push $laptop", "fill desk; arrived";
    several_checkouts_to_push_to: "repository-ambiguous", "cd $world/desk; mv src/app a; git clone -q $origin b",
        "git handoff push desk", "fix; grep edit $world/desk/a/b.txt";
    several_checkouts_to_pull_from: "repository-ambiguous",
        "git checkout -q .; cd $world/desk; mv src/app a; git clone -q $origin b; echo there >a/c.txt",
        "git handoff pull desk", "fix; grep there c.txt";
    branch_name_not_utf8: "unsupported-repository", r#"git checkout -qb "$(printf 'caf\351')""#,
        "git handoff push desk", "fix; again";
    no_scheduler: "no-scheduler",
        "program $world/bin/systemctl 'exit 1'; program $world/bin/launchctl true
        program $world/bin/crontab 'touch $world/table; test $1 = -l && exec cat $world/table; cp $1 $world/table'",
        "git handoff auto on --scheduler systemd", "fix; git handoff status --json | grep '\"relay\":\"origin\"'";
    bare_repository: "not-a-repository", "git clone -q --bare . ~/bare; git -C ~/bare worktree add -q ~/work main",
        "cd ~/bare; git handoff status", "cd ~/bare; cd $(fix | sed -n '2s/ .*//p'); git handoff status";
    ambiguous_for_ff: "repository-ambiguous", "save c.txt new; cd $world/desk; mv src/app a; git clone -q $origin b",
        "git handoff ff --on=desk", "fix; grep new $world/desk/a/c.txt";
    no_build: "no-build",
        r#"name=$(git-handoff --version | tr ' ' -)-riscv64-unknown-linux-musl
        mkdir ~/release; cd ~/release; program $name/bin/git-handoff "exec '$(command -v git-handoff)' \"\$@\""
        tar -czf $name.tar.gz $name; { sha256sum $name.tar.gz || shasum -a 256 $name.tar.gz; } >SHA256SUMS
        git config --global handoff.releaseUrl file://$world/nowhere
        on_desk uname 'test $1 = -m && echo riscv64 || echo Linux'; on_desk cargo 'exit 101'; on_desk git-handoff 'exit 2'"#,
        "git handoff setup desk", "fill file://$HOME/release; git handoff push desk; arrived";
    newer_format: "program-version",
        r#"git handoff push origin; git handoff abort; cp .git/handoff/state.json ~
        sed 's/"format":[0-9]*/"format":999/' ~/state.json >.git/handoff/state.json"#, "git handoff push desk --yes",
        "fails fix; test ! -e $world/desk/.local/bin; cp ~/state.json .git/handoff; fix; arrived";
    git_missing: "git-missing",
        r#"git config handoff.sandbox.box.connect 'ssh desk "$CMD"'; on_desk git 'exit 127'"#, "git handoff push box",
        "fails fix; rm $world/desk/.local/bin/git; fix; arrived";
    several_instances: "sandbox-ambiguous",
        r#"git config handoff.sandbox.box.create 'mkdir $world/$ID'; git config handoff.sandbox.box.connect 'ssh $ID "$CMD"'
        for lane in x y; do git worktree add -qb $lane ../$lane; git -C ../$lane handoff push box; done"#,
        "git handoff pull box", "fix; git -C ../x commit --allow-empty -m free";
    sandbox_invalid: "sandbox-invalid", "git config handoff.sandbox.box.path src/app", "git handoff push box",
        r#"eval "${FIX%% \'<*}" "'ssh desk \"\$CMD\"'"; again; arrived"#;
}

// Custody.
fixes! {
    fenced_and_away: "lane-fenced", "git handoff push desk", "git handoff push origin", "fix; again";
    fenced_and_on_offer: "lane-fenced", "git handoff push origin", "git handoff push desk", "fix; again; arrived";
    already_accepted: "already-accepted", "git handoff push desk", "git handoff abort", "fix; git commit -qam free";
    cannot_abort: "cannot-abort", "git handoff push ~/x.bundle", "git handoff abort", "fix; git commit -qam free";
    not_fenced: "not-fenced", "", "git handoff park", "fix; again; git diff --quiet";
    route_changed: "route-changed",
        "git handoff push origin; git clone -q --bare $origin ~/new.git; git remote set-url origin ~/new.git",
        "git handoff push origin", "fix; again";
    fence_overridden: "fence-overridden", "",
        "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=none; git handoff push desk",
        "fails again; fix; git handoff push desk; fails git commit -qam fenced";
    operation_exec: "operation-exec",
        "git commit -qam edit; GIT_SEQUENCE_EDITOR='sed -i.old 1s/^pick/edit/' git rebase -i -x true HEAD~",
        "git handoff push desk", "fix; desk git rebase --continue";
    operation_unsafe: "operation-unsafe",
        "git commit -qam edit; program $world/bin/git-merge-mine 'exit 1'
        GIT_SEQUENCE_EDITOR='sed -i.old 1s/^pick/edit/' git rebase -i -s mine HEAD~",
        "git handoff push desk", "fix; again";
    fence_stale: "fence-stale",
        "git handoff push desk; cp .git/handoff/fence.config ~; git handoff pull; cp ~/fence.config .git/handoff",
        "git handoff doctor", "fix; git commit -qam free";
    fenced_lane_left: "not-fenced", "git handoff push desk; git switch -qc other", "git handoff park",
        "fix; git diff --quiet; git handoff pull; grep edit b.txt";
    fenced_head_left: "not-fenced", "git switch -q --detach; git handoff push desk; git switch -q main", "git handoff park",
        "fix; git diff --quiet";
    lane_parked: "lane-parked",
        "echo sent >new; git handoff push origin; git handoff park; mkdir new; touch new/x; fails git handoff abort; rm -r new",
        "git handoff push desk", "fix; again; arrived; desk grep sent new";
    undo_after_a_commit: "cannot-undo", "git handoff push desk; desk 'echo since >new; git add new; git commit -qm since'",
        "desk git handoff undo",
        r#"desk "$FIX"; again; fails arrived; desk 'git log --branches --format=%s' | grep since"#;
    undo_after_a_switch: "cannot-undo", "git handoff push desk; desk git switch -qc other", "desk git handoff undo",
        r#"desk "$FIX"; again; fails arrived"#;
    undo_after_a_detached_commit: "cannot-undo",
        "git switch -q --detach; git handoff push desk; desk git commit -q --allow-empty -m since", "desk git handoff undo",
        r#"desk "$FIX"; again; fails arrived; desk 'git log --branches --format=%s' | grep since"#;
    undo_of_a_lane_on_offer: "cannot-undo", "git handoff push desk; desk git handoff push origin", "desk git handoff undo",
        r#"desk "$FIX"; again; fails arrived"#;
    undo_of_a_lane_that_went_on: "cannot-undo", "git handoff push desk; desk git handoff push $spare --clone",
        "desk git handoff undo", r#"desk "$FIX" | grep b.txt"#;
    undo_in_a_lost_worktree: "cannot-undo",
        "git checkout -q .; git switch -qc topic; touch new; git handoff push desk --worktree; rm -r $desk-topic",
        "desk git handoff undo", r#"desk "$FIX""#;
    no_such_lane_there: "lane-missing", "git checkout -q .; desk 'git switch -qc topic; echo there >c.txt'",
        "git handoff pull desk topik", r#"git handoff pull desk $(fix | sed -n 's/^\* //p'); grep there c.txt"#;
    no_such_lane_here: "lane-missing", "git handoff push origin", "git handoff abort mian",
        r#"git handoff abort $(fix | sed -n 's/^\* //p'); git commit -qam free"#;
    already_landed: "already-landed", "git handoff push ~/x.bundle", "git handoff pull ~/x.bundle", "fix; git commit -qam free";
    fingerprint_changed: "fingerprint-changed", "git checkout -q .; desk 'echo there >c.txt'",
        "git handoff pull desk --yes --expect 0123456789abcdef", "fix; grep there c.txt";
}

// Strictness, fast-forwards and limits.
fixes! {
    strict_and_dirty: "lane-dirty", "echo new >new", "git handoff push desk --strict", "fix; again";
    ff_and_dirty: "lane-dirty", "desk 'git commit -q --allow-empty -m new; git push -q'", "git handoff ff", "fix; again";
    ff_and_detached: "not-fast-forward", "git switch -q --detach", "git handoff ff", "fix; again";
    ff_and_diverged: "not-fast-forward", "git commit -qam edit; desk 'git commit -q --allow-empty -m new; git push -q'",
        "git handoff ff", "fix; again";
    ff_and_unpublished: "not-published", "git switch -qc topic", "git handoff ff", "fix; again";
    ff_and_no_remote: "no-destination", "git checkout -q .; git remote remove origin; desk 'echo new >c.txt; git commit -qam new'",
        "git handoff ff", "fill desk; grep new c.txt";
    ff_and_upstream_gone: "not-published", "git push -qu origin main:other; git -C $origin branch -D other",
        "git handoff ff", "fix; again";
    ff_from_a_relay_without_it: "not-published", "git remote remove origin; git init -q --bare ~/new.git",
        "git handoff ff ~/new.git", "fix; again";
    ff_from_a_machine_without_a_commit: "not-published", "git switch -qc topic; desk git switch -q --orphan topic",
        "git handoff ff desk", "fix; again";
    unexpected_commit: "unexpected-commit", "git checkout -q .; desk 'echo new >c.txt; git commit -qam new; git push -q'",
        "git handoff ff --expect $(git rev-parse HEAD)", "fix; grep new c.txt";
    too_many_bytes: "too-large", "git config handoff.maxSize 100k; seq 99999 >big", "git handoff push desk", "fix; again";
    too_many_for_a_relay: "too-large", "git config handoff.maxRelaySize 100k; seq 99999 >big",
        "git handoff push origin", "fix; again";
    too_many_paths: "too-large", "git config handoff.maxPaths 2; touch 1 2 3", "git handoff push desk", "fix; again";
    note_too_long: "too-large", "", "git handoff push desk -m $(seq -s. 2000)", "fix; arrived";
}

// Relays, files and keys.
fixes! {
    file_exists: "file-exists", "echo first >~/x.old.bundle; echo second >~/x.bundle", "git handoff push ~/x.bundle",
        "fix; again; grep first ~/x.old.bundle; grep second ~/x.*.bundle";
    damaged_file: "handoff-invalid", "pair; git handoff push $world/x.bundle; echo scribble >>$world/x.bundle",
        "desk git handoff pull $world/x.bundle",
        "export TMPDIR=~/new; mkdir ~/new; fix; cp ~/new/*/*.bundle $world/x.bundle; again; arrived";
    file_cut_short: "handoff-invalid", "pair; git handoff push ~/x.bundle; head -c 300 ~/x.bundle >~/cut; mv ~/cut ~/x.bundle",
        "desk git handoff pull $HOME/x.bundle",
        "export TMPDIR=~/new; mkdir ~/new; fix; cp ~/new/*/*.bundle ~/x.bundle; again; arrived";
    file_missing: "unreachable", "pair; git handoff push ~/x.bundle", "desk git handoff pull $world/x.bundle",
        r#"cp ~/x.bundle $world; desk "$FIX"; arrived"#;
    file_holds_another_lane: "lane-missing", "pair; git handoff push $world/x.bundle",
        "desk git handoff pull $world/x.bundle other", r#"desk "$FIX"; arrived"#;
    history_missing: "history-missing",
        "pair; save c.txt 1; git push -q; rm -rf $origin; git handoff push $world/x.bundle",
        "desk git handoff pull $world/x.bundle", "fix; again; arrived";
    key_missing: "key-missing", "git handoff push origin", "desk git handoff pull origin",
        r#"git handoff pair | desk "$FIX"; again; arrived"#;
    key_wrong: "key-wrong", "git handoff push origin; desk git handoff pair", "desk git handoff pull origin",
        r#"git handoff pair | fails desk "$FIX"; git handoff pair | desk "$FIX --yes"; again; arrived"#;
    key_exists: "key-exists", "git handoff pair; desk git handoff pair >~/code", "git handoff pair - <~/code",
        "fix <~/code; git handoff pair | cmp - ~/code";
    key_invalid: "key-invalid", "", "echo scribble | git handoff pair -", "desk git handoff pair | fix; git handoff pair";
    relay_refused: "relay-refused", "program $origin/hooks/update 'case $1 in refs/heads/*) ;; *) exit 1;; esac'",
        "git handoff push origin", "fix; again";
    relay_ref_damaged: "handoff-invalid", "pair; git handoff push origin; damage_relay", "desk git handoff pull origin",
        r#"desk "$FIX"; fails git commit -qam fenced; git handoff release --force; git handoff push origin; again; arrived"#;
    relay_occupied: "relay-occupied", "pair; git handoff push origin", "desk git handoff push origin",
        r#"desk "$FIX"; arrived; again"#;
    several_lanes: "lane-ambiguous",
        "pair; for lane in x y; do git worktree add -qb $lane ../$lane; git -C ../$lane handoff push origin; done",
        "desk git handoff pull origin", r#"desk "$FIX"; desk git branch | grep ' [xy]$'"#;
}

// What only `doctor` finds. It also wants the guard of the stand-in agent.
fixes! {
    old_git_there: "git-too-old",
        r#"git handoff setup; on_desk git "test \$1 = version && exec echo git version 2.30.1; exec '$(command -v git)' \"\$@\"""#,
        "git handoff doctor desk", "fails fix; rm $world/desk/.local/bin/git; fix";
    old_git_here: "git-too-old", "git handoff setup; program ~/old/git 'echo git version 2.30.1'",
        "export PATH=$HOME/old:$PATH; git-handoff doctor", "fails sh -c 'PATH=$HOME/old:$PATH git-handoff doctor'; rm ~/old/git; fix";
    no_git_there: "git-missing", "git handoff setup; on_desk git 'exit 127'", "cd ~; git handoff doctor desk",
        "cd ~; fails fix; rm $world/desk/.local/bin/git; fix";
    check_failed: "check-failed", "git handoff setup; git handoff push desk; cp .git/handoff/state.json ~
        echo scribble >.git/handoff/state.json", "git handoff doctor", "fails fix; cp ~/state.json .git/handoff; fix";
    relay_ref_unreadable: "route-problem", "git handoff setup; git handoff push origin; git handoff abort; damage_relay",
        "git handoff doctor origin", r#"fails fix; eval "$(git handoff pull origin 2>&1 | sed -n 's/^hint: //p')"; fix"#;
    stopped_instance: "route-problem",
        r#"git handoff setup; git config handoff.sandbox.box.connect 'test -e ~/stopped && exit 255; ssh desk "$CMD"'
        git handoff push box; touch ~/stopped"#, "git handoff doctor box", "fails fix; rm ~/stopped; fix";
}

// Agents.
fixes! {
    run_route: "run-route", "", "git handoff push origin --run --permissions edit", "fix; fails git commit -qam fenced";
    run_permissions: "run-permissions", "", "git handoff push desk --run", "fix; git handoff attach desk";
    run_effort: "run-effort", "", "git handoff push desk --run --permissions edit --effort heroic",
        "fix; git handoff attach desk";
    agent_unknown: "agent-unknown", "", "git handoff push desk --run --permissions edit --agent nobody",
        "fix; git handoff attach desk";
    agent_busy: "agent-busy", "touch $world/desk/hold; git handoff push desk --run --permissions edit",
        "git handoff pull desk", "rm $world/desk/hold; fix; test -e result.txt";
    nothing_to_resume: "nothing-to-resume", "pair; git handoff push origin", "desk git handoff resume --print",
        r#"desk "$FIX"; again"#;
    only_a_note_to_resume: "nothing-to-resume", "rm -r $world/bin/claude ~/.claude; git handoff push desk -m flaky",
        "cd $desk; PATH=$(git --exec-path) $(command -v git-handoff) resume", "cd $desk; fix | grep flaky";
    only_work_to_resume: "nothing-to-resume", "rm -r $world/bin/claude ~/.claude; git handoff push desk",
        "cd $desk; PATH=$(git --exec-path) $(command -v git-handoff) resume", "cd $desk; fix | grep b.txt";
    transcript_too_large: "conversation-too-large",
        "dd if=/dev/null of=$(ls ~/.claude/projects/*/$ID.jsonl) bs=1048576 seek=257", "git handoff push desk",
        "fix; arrived";
    stop_without_a_guard: "guard-missing", "touch $world/desk/hold; git handoff push desk --run --permissions edit",
        "git handoff pull desk --stop", "rm $world/desk/hold; fix; test -e result.txt";
    run_login: "run-login", "touch $world/desk/logged-out; mv $world/bin/claude $world/real
        program $world/bin/claude 'test \"$2\" = login && exec rm ~/logged-out; exec $world/real \"$@\"'",
        "git handoff push desk --run --permissions edit", "fix; again; git handoff attach desk";
    run_model: "run-model", "", "git handoff push desk --run --permissions edit --model 'a b'", "fix; git handoff attach desk";
    agent_approval: "agent-approval", "session laptop waiting", "git handoff push desk", "session laptop idle; fix; arrived";
    agent_subagent: "agent-subagent",
        "session laptop idle; cd ~/.claude/projects/*; mkdir -p $ID/subagents; cp $ID.jsonl $ID/subagents/agent-1.jsonl",
        "git handoff push desk", "rm ~/.claude/sessions/1.json; fix; arrived";
    conversation_in_use: "conversation-in-use", "git handoff push desk; desk record $ID more; session laptop busy",
        "git handoff pull desk", "session laptop idle; fix; grep more ~/.claude/projects/*/$ID.jsonl";
    conversation_unreadable: "conversation-unreadable", "git config handoff.agent.mine.export 'echo broken >&2; exit 1'",
        "git handoff push desk", "fix; arrived";
    with_same_name: "with-same-name", "mkdir ~/a ~/b; touch ~/a/x ~/b/x", "git handoff push desk --with ~/a/x --with ~/b/x",
        "fix; git handoff push desk --with ~/a/x --with ~/b/x.2";
    skill_differs: "skill-differs",
        "for home in laptop desk; do program $world/$home/.claude/skills/tidy/SKILL.md $home; done",
        "git handoff push desk --with-skills", "fix; again; grep laptop $world/desk/.claude/skills/tidy/SKILL.md";
}

#[test]
fn read_only() {
    skip_unless!(bound_by_permissions(|| {
        check("read-only", "mkdir ~/shut; chmod a-w ~/shut", "git handoff push ~/shut/app --clone", "fix; again");
    }));
}

#[test]
fn file_unreadable() {
    let set_up = "pair; git handoff push $world/x.bundle; chmod a-r $world/x.bundle";
    skip_unless!(bound_by_permissions(|| {
        check("unreachable", set_up, "desk git handoff pull $world/x.bundle", "fix; again; arrived");
    }));
}

#[test]
fn disk_full() {
    let laptop = world().laptop;
    skip_unless!(laptop.try_sh("unshare -rm mount -t tmpfs disk $world/bin").code == 0);
    // Each script gets a disk of its own, which nothing else can see.
    let on_disk = |size: &str, command: &str| {
        let script = format!("mount -t tmpfs -o size={size} disk ~/disk; {command}");
        laptop.try_sh(&format!("mkdir -p ~/disk; unshare -rm sh -ec {}", quote(script)))
    };
    let fix = on_disk("10m", "git handoff push ~/disk/app --clone --json").blocked("disk-full").fix("disk-full");
    on_disk("2g", &format!("{fix}; grep edit ~/disk/app/b.txt")).exits(0);
}

#[cfg(debug_assertions)]
#[test]
fn still_changing() {
    // At the source, and then at the destination.
    for (point, command) in [("files are captured", "push desk"), ("a landing is staged", "pull laptop")] {
        let world = world();
        let machine = if command == "push desk" { &world.laptop } else { &world.desk };
        world.save();
        for n in 1.. {
            world.restore();
            let paused = machine.handoff_paused_at("main", n, command).expect("that point");
            if paused.point.trim() == point {
                machine.git("update-index --force-remove c.txt");
                let refused = paused.resume();
                machine.git("add c.txt");
                machine.sh(&refused.blocked("still-changing").fix("still-changing"));
                break;
            }
            paused.resume();
        }
        world.desk.sh("grep edit b.txt");
    }
}

#[cfg(debug_assertions)]
#[test]
fn worktree_missing() {
    let world = world();
    let (laptop, desk) = (&world.laptop, &world.desk);
    laptop.git("checkout -qb topic");
    desk.git("worktree add -qb topic ../linked");
    world.save();
    for n in 1.. {
        world.restore();
        desk.handoff_failing_at(&format!("main:{n}:kill"), "pull laptop topic").1.expect("a point in the landing");
        if desk.handoff("doctor").contains("landing-unfinished") {
            break;
        }
    }
    desk.sh("rm -r ../linked");
    desk.handoff("pull laptop topic").run_fix("worktree-missing");
    desk.handoff("pull laptop topic").finished();
    assert_eq!(desk.at("../linked").view(), laptop.view());
}
