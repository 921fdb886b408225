//! Installing the program on a machine that has only SSH and Git.

use std::io::{BufRead, BufReader, Write};

use crate::support::{Listener, Login, Machine, Sshd, World, assert_holder, find_program, product_folder, quote};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NAMES: &str = "git-handoff\ngit-handoff-ff\ngit-handoff-pull\ngit-handoff-push";

/// The desk lacks the program, and its `cargo` fails without asking any registry.
fn bare_desk(shell: &'static str) -> (World, Sshd) {
    let world = World::new();
    world.desk.sh("program ~/.cargo/bin/cargo 'echo no such crate >&2; exit 101'");
    world.laptop.sh("git checkout -qb topic; echo work >b.txt");
    let login = Login { shell, noise: "Welcome!\n\x1b[1mno line break", ..Login::without_product() };
    let sshd = Sshd::start(&world.desk, &login);
    (world, sshd)
}

fn installed(machine: &Machine) -> String {
    machine.sh("ls -A ~/.local/bin 2>/dev/null || true")
}

/// The desk says that it has another processor, so the laptop's program is not tried.
fn foreign_desk() -> (World, Sshd) {
    let (world, sshd) = bare_desk("sh");
    world.desk.sh(r#"program ~/.cargo/bin/uname 'test "$1" = -m && echo riscv64 || echo Linux'"#);
    (world, sshd)
}

/// Serves a release with a build for each of `targets`, made of that script, and tells the laptop where.
fn serve_release(laptop: &Machine, targets: &[(&str, &str)]) -> Listener {
    for (target, script) in targets {
        let name = format!("git-handoff-{VERSION}-riscv64-unknown-linux-{target}");
        laptop.at_home().sh(&format!(
            r#"mkdir -p release; cd release; program {name}/bin/git-handoff {}; tar -czf {name}.tar.gz {name}
            sum=$(sha256sum {name}.tar.gz 2>/dev/null || shasum -a 256 {name}.tar.gz); printf '%s\r\n' "$sum" >>SHA256SUMS"#,
            quote(script)
        ));
    }
    let folder = laptop.home.clone();
    let server = Listener::start(move |mut stream| {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let path = request.first().and_then(|line| line.split(' ').nth(1)?.strip_prefix('/'));
        let found = path.and_then(|path| std::fs::read(folder.join(path)).ok());
        let (status, body) = found.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), &body].concat()).ok();
    });
    laptop.git(&format!("config handoff.releaseUrl http://127.0.0.1:{}/release/", server.port));
    server
}

fn real_program() -> String {
    format!(r#"exec {} "$@""#, quote(product_folder().join("git-handoff")))
}

#[test]
fn this_program_is_installed_under_any_login_shell_and_removed() {
    for shell in ["dash", "zsh", "fish"].into_iter().filter(|shell| find_program(shell).is_some()) {
        let (World { laptop, desk, .. }, _sshd) = bare_desk(shell);
        laptop.handoff("setup desk --dry-run").unchanged();
        assert_eq!(installed(&desk), "");
        laptop.handoff("push desk").run_fix("program-missing");
        assert_eq!(installed(&desk), NAMES);
        desk.try_sh("~/.local/bin/git-handoff-pull -h").exits(0).mentions("Take a lane");
        laptop.at_home().handoff("setup desk").unchanged();
        laptop.handoff("push desk").done();
        assert_holder(&desk, &laptop);
        laptop.handoff("setup desk --remove").done();
        assert_eq!(installed(&desk), "");
        laptop.handoff("setup desk --remove").unchanged();
    }
}

#[test]
fn yes_installs_and_carries_on() {
    let (World { laptop, desk, .. }, _sshd) = bare_desk("sh");
    laptop.handoff("push desk --yes --dry-run").blocked("program-missing");
    laptop.sh("git-handoff-push desk --yes");
    assert_eq!(desk.view(), laptop.view());
    desk.sh("rm ~/.local/bin/*");
    laptop.handoff("pull --yes").done();
    assert_holder(&laptop, &desk);
}

#[test]
fn a_terminal_is_asked() {
    skip_unless!(cfg!(target_os = "linux") && find_program("script").is_some());
    let (World { laptop, desk, .. }, _sshd) = bare_desk("sh");
    let answer = |word| laptop.try_sh(&format!("echo {word} | script -qec 'git handoff push desk:src/app' /dev/null"));
    answer("n").exits(3).mentions("Install git-handoff").never_mentions("not found");
    assert_eq!(installed(&desk), "");
    answer("y").exits(0).mentions(&format!(" in desk:{}/.local/bin, from", desk.home.display()));
    assert_holder(&desk, &laptop);
}

#[test]
fn another_version_is_replaced() {
    for old in ["echo git-handoff protocol 0; cat >/dev/null", "echo unknown command >&2; exit 2"] {
        let (World { laptop, desk, .. }, _sshd) = bare_desk("sh");
        desk.sh(&format!("program ~/.local/bin/git-handoff {}", quote(old)));
        let refused = laptop.handoff("push desk");
        assert!(laptop.can_commit());
        refused.run_fix("program-version");
        laptop.handoff("push desk").done();
    }
}

#[test]
fn a_release_build_that_runs_there_is_installed() {
    let (World { laptop, desk, .. }, _sshd) = foreign_desk();
    let _server = serve_release(&laptop, &[("musl", "exit 126"), ("gnu", &real_program())]);
    laptop.handoff("setup desk").done().mentions("a release build");
    assert_eq!(installed(&desk), NAMES);
    laptop.handoff("push desk").done();
}

#[test]
fn a_release_that_fails_its_checksum_replaces_nothing() {
    let (World { laptop, desk, .. }, _sshd) = foreign_desk();
    let _server = serve_release(&laptop, &[("musl", &real_program())]);
    desk.sh("program ~/.local/bin/git-handoff 'echo old'");
    laptop.sh("for archive in ~/release/*.gz; do echo more >>$archive; done");
    laptop.handoff("setup desk").refused().mentions("checksum");
    assert_eq!(desk.sh("ls -A ~/.local/bin; ~/.local/bin/git-handoff"), "git-handoff\nold");
}

#[test]
fn cargo_is_the_last_resort() {
    let (World { laptop, desk, .. }, _sshd) = foreign_desk();
    let _server = serve_release(&laptop, &[]);
    laptop.handoff("setup desk").blocked("no-build").mentions("404").mentions("no such crate");
    assert_eq!(installed(&desk), "");
    let cargo = r#"echo "$*" >~/asked; until test "$1" = --root; do shift; done; cp ~/built "$2/bin/git-handoff""#;
    desk.sh(&format!("program ~/built {}; program ~/.cargo/bin/cargo {}", quote(real_program()), quote(cargo)));
    laptop.handoff("setup desk").done().mentions("cargo install");
    desk.try_sh("cat ~/asked").mentions("--locked").mentions(&format!("--version ={VERSION} git-handoff"));
    laptop.handoff("push desk").done();
}

#[test]
fn a_program_that_arrives_in_part_is_not_installed() {
    let (World { laptop, desk, .. }, _sshd) = bare_desk("sh");
    desk.sh("program ~/.cargo/bin/cat 'exec head -c 1000'");
    laptop.handoff("setup desk").refused().mentions("in part");
    assert_eq!(installed(&desk), "");
}

#[test]
fn only_a_machine_that_answers_can_be_set_up() {
    let World { laptop, .. } = World::new();
    laptop.handoff("setup origin").refused().mentions("no machine");
    laptop.handoff("setup nowhere").blocked("unreachable");
}
