//! The machine route through a real sshd.

use crate::support::{Login, Sshd, World, assert_holder, find_program, product_folder, quote};

fn round_trip(world: &World, login: &Login, place: &str) {
    let World { laptop, desk, .. } = world;
    let sshd = Sshd::start(desk, login);
    laptop.sh("save b.txt one; edit a.txt 1 staged; git add a.txt; head -c 200000 /dev/urandom >blob");
    laptop.handoff(&format!("push {place} -m '$(touch oops); `touch oops`'")).done();
    assert_eq!(desk.view(), laptop.view());
    assert_holder(desk, laptop);

    desk.sh("save c.txt two; rm blob");
    let before = sshd.connections();
    laptop.handoff("pull").done();
    assert_eq!(sshd.connections() - before, 1);
    assert_eq!(laptop.view(), desk.view());
    assert_holder(laptop, desk);
    assert_eq!(laptop.sh("find $world -name oops"), "");
}

#[test]
fn a_host_alone() {
    round_trip(&World::new(), &Login::default(), "desk");
}

#[test]
fn a_host_and_path() {
    for place in ["desk:src/app", "'desk:~/src/app'", "desk:$desk", "ssh://desk$desk"] {
        round_trip(&World::new(), &Login::default(), place);
    }
}

#[test]
fn a_git_remote() {
    let world = World::new();
    world.laptop.git("remote add work desk:src/app");
    round_trip(&world, &Login::default(), "work");
}

#[test]
fn a_path_that_a_shell_would_read() {
    let mut world = World::new();
    let name = "it's $(touch oops) here";
    world.desk.sh(&format!("mv $desk ~/{}", quote(name)));
    world.desk = world.desk.at_home().at(name);
    round_trip(&world, &Login::default(), &quote(format!("desk:{name}")));
}

#[test]
fn a_login_script_that_prints() {
    round_trip(&World::new(), &Login { noise: "Welcome!\n\x1b[1mno line break", ..Login::default() }, "desk");
}

#[test]
fn any_login_shell_finds_the_program_outside_its_path() {
    for (shell, folder) in [("sh", ".cargo/bin"), ("bash", ".local/bin"), ("zsh", ".cargo/bin"), ("fish", ".local/bin")]
    {
        if find_program(shell).is_some() {
            let world = World::new();
            let program = quote(product_folder().join("git-handoff"));
            world.desk.sh(&format!("mkdir -p ~/{folder}; ln -s {program} ~/{folder}"));
            round_trip(&world, &Login { shell, ..Login::without_product() }, "desk");
        }
    }
}

#[test]
fn the_users_own_ssh_command_is_used() {
    let World { laptop, desk, .. } = World::new();
    let _sshd = Sshd::start(&desk, &Login::default());
    laptop.sh(r#"program ~/my/ssh 'echo "$1" >>~/calls; shift; exec ssh "$@"'
        git config core.sshCommand "$HOME/my/ssh config"; git config ssh.variant ssh"#);
    laptop.handoff("push desk").done();
    laptop.with("GIT_SSH_COMMAND", "~/my/ssh environment").handoff("pull desk").done();
    assert_eq!(laptop.sh("uniq ~/calls"), "config\nenvironment");
}

#[test]
fn a_missing_program_is_a_blocker() {
    let World { laptop, desk, .. } = World::new();
    let _sshd = Sshd::start(&desk, &Login::without_product());
    let before = laptop.everything();
    laptop.handoff("push desk:src/app").blocked("program-missing").mentions("git handoff setup");
    assert_eq!(laptop.everything(), before);
}
