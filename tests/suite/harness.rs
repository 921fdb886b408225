//! The harness itself, with plain Git: a probe or a server that lied would make other tests pass for nothing.

use crate::support::{HttpServer, Login, Sshd, Transport, World};

on_each_transport!(a_relay_takes_pushes, a_lost_reply_is_an_applied_update);

fn a_relay_takes_pushes(transport: Transport) {
    let World { laptop, desk, origin } = World::new();
    let _server = origin.serve(transport, &[&laptop, &desk]);
    laptop.sh("head -c 2000000 /dev/urandom >big; git add big; git commit -qm big; git push -q");
    desk.git("pull -q");
    assert_eq!(desk.view(), laptop.view());
}

fn a_lost_reply_is_an_applied_update(transport: Transport) {
    let World { laptop, origin, .. } = World::new();
    let _server = origin.serve(transport, &[&laptop]);
    origin.lose_next_reply();
    laptop.sh("save b.txt new; fails git push");
    assert_eq!(origin.git("rev-parse main"), laptop.git("rev-parse main"));
    laptop.sh("save b.txt newer; git push");
}

#[test]
fn the_http_server_needs_its_password() {
    let World { laptop, origin, .. } = World::new();
    let _server = origin.serve(Transport::Http, &[&laptop]);
    HttpServer::store_password(&laptop, "wrong");
    laptop.try_sh("git fetch").fails();
}

#[test]
fn a_login_lands_in_that_machine_and_no_other_host_is_reached() {
    let World { laptop, desk, .. } = World::new();
    let sshd = Sshd::start(&desk, &Login { noise: "hello\n", ..Login::without_product() });
    let home = desk.home.display();
    assert_eq!(
        laptop.sh("ssh desk 'pwd; echo $HOME; command -v git-handoff || true'"),
        format!("hello\n{home}\n{home}")
    );
    assert_eq!(sshd.connections(), 1);
    laptop.try_sh("ssh elsewhere true").exits(255);
}

#[test]
fn the_commit_probe_follows_the_hooks_and_changes_nothing() {
    let World { laptop, .. } = World::new();
    for state in ["echo x >b.txt", "git checkout -q --detach", "git checkout -q --orphan new"] {
        laptop.sh(state);
        let before = (laptop.everything(), laptop.git("reflog --all"));
        assert!(laptop.can_commit() && laptop.can_commit_on("main") && !laptop.can_commit_on("absent"));
        laptop.hook("reference-transaction", "exit 1");
        assert!(!laptop.can_commit() && !laptop.can_commit_on("main"));
        laptop.remove_hook("reference-transaction");
        assert_eq!((laptop.everything(), laptop.git("reflog --all")), before);
    }
}

#[test]
fn a_view_tells_states_apart_and_a_saved_world_comes_back() {
    let world = World::new();
    let clean = world.laptop.view();
    assert_eq!(world.desk.view(), clean);
    world.save();
    let mut seen = vec![clean.clone()];
    for change in ["echo 1 >new", "echo 2 >new", "chmod +x new", "git add -N new", "git add new", "git commit -qm n"] {
        world.laptop.sh(change);
        let view = world.laptop.view();
        assert!(!seen.contains(&view), "{change} went unseen");
        seen.push(view);
    }
    world.restore();
    assert_eq!(world.laptop.view(), clean);
}

#[test]
fn a_folder_on_the_path_loses_only_the_product() {
    let World { laptop, .. } = World::new();
    laptop.sh("for name in git-handoff git-handoff-push other; do program ~/bin/$name 'echo ran'; done");
    let links = crate::support::without_product(laptop.home.join("bin"));
    assert_eq!(laptop.at(&links).sh("ls; ./other"), "other\nran");
    std::fs::remove_dir_all(links).unwrap();
}
