//! `auto on` and `auto off`, with each scheduler. No test reaches the real user's crontab, units or agents.

use crate::support::{Machine, Output, World, find_program, quote};

/// A folder name that means something to the shell, cron, systemd and XML.
const AWKWARD: &str = r#"it's 100% "$HOME" \ <a&b> `x`"#;

/// Stands in for each scheduler's program. The crontab is `$world/crontab`, and systemd runs only if `has_systemd`.
pub fn install_schedulers(machine: &Machine, has_systemd: bool) {
    machine.sh(&format!(
        r#"program "$world/bin/crontab" "[ \"\$1\" = -l ] || exec cp \"\$1\" '$world/crontab'
            cat '$world/crontab' 2>/dev/null || {{ echo 'no crontab for you' >&2; exit 1; }}"
        program "$world/bin/systemctl" "echo \"\$*\" >>'$world/calls'; {has_systemd}"
        program "$world/bin/launchctl" "echo \"\$*\" >>'$world/calls'""#
    ));
}

pub fn auto_on(machine: &Machine) -> Output {
    install_schedulers(machine, false);
    machine.handoff("auto on --scheduler cron").done().clone()
}

/// Runs the crontab's line with as little environment as cron gives.
pub const TICK: &str =
    r#"cd /; exec env -i PATH=/nowhere /bin/sh -c "$(sed -n 's|^\*/5 \* \* \* \* ||p' "$world/crontab")""#;

#[track_caller]
pub fn tick(machine: &Machine) {
    let tick = machine.try_sh(TICK);
    assert_eq!((tick.code, tick.stdout.as_str(), tick.stderr.as_str()), (0, "", ""));
}

/// A laptop whose config folder has an awkward name, and the words that its scheduler should run.
fn awkward_laptop(world: &World) -> (Machine, Vec<String>) {
    let config = world.laptop.home.join(AWKWARD);
    let laptop = world.laptop.with("XDG_CONFIG_HOME", config.to_str().unwrap());
    let folder = config.join("git-handoff/auto").to_str().unwrap().into();
    let words = vec![laptop.sh("command -v git-handoff"), "auto".into(), "run".into(), folder];
    (laptop, words)
}

#[test]
fn one_crontab_line_serves_several_repositories_and_leaves_the_rest_alone() {
    let world = World::new();
    let (laptop, _) = awkward_laptop(&world);
    laptop.sh(&format!(r#"git clone -q "$origin" {}"#, quote(format!("../{AWKWARD}"))));
    let other = laptop.at("..").at(AWKWARD);
    let own = "MAILTO=me\n# mine\n\n0 3 * * * backup \\% 'x'\n";
    std::fs::write(laptop.world().join("crontab"), own).unwrap();
    for repository in [&laptop, &other, &laptop] {
        auto_on(repository);
    }
    let table = laptop.sh(r#"cat "$world/crontab""#);
    assert_eq!(table.strip_prefix(own).unwrap().lines().count(), 1, "{table}");

    laptop.sh("echo one >new.txt");
    other.sh("echo two >new.txt");
    tick(&laptop);
    assert_eq!(world.origin.handoff_refs().len(), 2);
    laptop.handoff("auto off").done();
    assert_eq!(world.origin.handoff_refs().len(), 1);
    assert_eq!(laptop.sh(r#"cat "$world/crontab""#), table);
    other.handoff("auto off").done();
    other.handoff("auto off").unchanged();
    assert!(world.origin.handoff_refs().is_empty());
    assert_eq!(laptop.sh(r#"cat "$world/crontab""#), own.trim_end());
}

#[test]
fn a_crontab_that_cannot_be_read_is_not_overwritten() {
    let World { laptop, .. } = &World::new();
    laptop.sh(r#"program "$world/bin/crontab" "[ \$1 = -l ] || touch '$world/written'; echo 'I/O error' >&2; exit 1""#);
    laptop.handoff("auto on --scheduler cron").refused().mentions("I/O error");
    assert!(!laptop.has(laptop.world().join("written")));
}

#[test]
fn a_real_cron_leaves_the_copy() {
    let world = World::new();
    let (laptop, _) = awkward_laptop(&world);
    skip_unless!(rustix::process::geteuid().is_root() && find_program("cron").is_some());
    skip_unless!(laptop.try_sh("unshare --mount --pid --fork true").code == 0);
    // This cron sees no table but its own. `@reboot` spares the wait for the next fifth minute.
    let script = format!(
        r#"for folder in /var/spool/cron /run /etc/cron.d; do mount -t tmpfs -o mode=755 none $folder; done
        [ ! -e /etc/crontab ] || mount --bind /dev/null /etc/crontab
        mkdir -m 1730 /var/spool/cron/crontabs
        git handoff auto on --scheduler cron
        echo unpushed >new.txt
        crontab -l | sed 's|^\*/5 \* \* \* \* |@reboot |' >"$world/table"
        crontab "$world/table"
        env -i {} -f &
        until [ -n "$(git -C "$origin" for-each-ref refs/handoff)" ]; do sleep 0.1; done
        git handoff auto off
        [ -z "$(crontab -l)" ]"#,
        quote(find_program("cron").unwrap())
    );
    let ran = laptop.sh(&format!("unshare --mount --pid --fork --kill-child sh -ec {}", quote(script)));
    assert!(ran.contains("Removed the standby copy of main"), "{ran}");
    assert!(world.origin.handoff_refs().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn systemd_is_chosen_where_it_runs_and_accepts_the_units() {
    let world = World::new();
    let (laptop, words) = awkward_laptop(&world);
    install_schedulers(&laptop, false);
    laptop.handoff("auto on").done().mentions("cron will");
    install_schedulers(&laptop, true);
    laptop.handoff("auto on").done().mentions("systemd will");
    assert_eq!(laptop.sh(r#"cat "$world/crontab""#), "");
    assert!(laptop.sh(r#"cat "$world/calls""#).ends_with("--user enable --now git-handoff.timer"));

    let units = laptop.at(laptop.home.join(AWKWARD)).at("systemd/user");
    assert!(units.read("git-handoff.timer").contains("\nOnCalendar=*:0/5\n"));
    let service = units.read("git-handoff.service");
    let line = service.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let started = shlex::split(&line.replace("%%", "%").replace("$$", "$")).unwrap();
    assert_eq!(started, [["/bin/sh", "-c", r#"exec "$@""#, "sh"].map(String::from).to_vec(), words].concat());
    if find_program("systemd-analyze").is_some() {
        units.sh(r#"mkdir "$world/units"; cp git-handoff.* "$world/units""#);
        let verified = laptop.try_sh(r#"systemd-analyze verify "$world"/units/*"#);
        verified.exits(0).never_mentions("git-handoff");
    }
    laptop.handoff("auto off").done();
    assert_eq!(units.sh("ls"), "");
    assert!(laptop.sh(r#"cat "$world/calls""#).contains("--user disable --now git-handoff.timer"));
}

#[test]
fn the_launchd_agent_is_a_property_list() {
    skip_unless!(find_program("python3").is_some());
    let world = World::new();
    let (laptop, words) = awkward_laptop(&world);
    install_schedulers(&laptop, false);
    laptop.handoff("auto on --scheduler launchd").done();
    let plist = laptop.home.join("Library/LaunchAgents/git-handoff.auto.plist");
    let read = "import json, plistlib, sys; print(json.dumps(plistlib.load(sys.stdin.buffer)))";
    assert_eq!(
        laptop.try_sh(&format!("python3 -c '{read}' <{}", quote(&plist))).json(),
        serde_json::json!({ "Label": "git-handoff.auto", "ProgramArguments": words, "StartInterval": 300 })
    );
    let domain = format!("gui/{}", laptop.sh("id -u"));
    assert_eq!(laptop.sh(r#"tail -n 1 "$world/calls""#), format!("bootstrap {domain} {}", plist.display()));
    laptop.handoff("auto off").done();
    assert_eq!(laptop.sh(r#"tail -n 1 "$world/calls""#), format!("bootout {domain}/git-handoff.auto"));
    assert!(!plist.exists());
}

#[test]
fn auto_on_refuses_what_a_scheduler_could_not_do() {
    let World { laptop, .. } = &World::new();
    install_schedulers(laptop, false);
    laptop.handoff(r#"auto on "$desk" --scheduler cron"#).refused().mentions("needs a relay");
    laptop.handoff("auto on --scheduler systemd").blocked("no-scheduler");
    assert!(!laptop.has(laptop.world().join("crontab")));
    let keyed = laptop.with("GIT_HANDOFF_KEY", &laptop.git("handoff pair --key other"));
    keyed.handoff("auto on --scheduler cron").run_fix("key-missing");
    auto_on(&keyed);
}
