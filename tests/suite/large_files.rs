//! Files that are stored as objects of their own.

use crate::support::{Route, World};

fn large_files_are_objects_that_git_can_read(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("head -c 5000000 /dev/urandom >noise; cp noise twin; seq 900000 >text; git add text; echo more >>text");
    for (machine, arguments) in route.between(&laptop, &desk).steps() {
        machine.git(&format!("handoff {arguments}"));
    }
    for machine in [&laptop, &desk] {
        machine.sh(
            r#"git fsck --strict --no-dangling; test -z "$(find .git/objects -name 'tmp_*')"; git gc -q --prune=now
            for file in noise twin text; do git cat-file blob $(git hash-object $file) | cmp - $laptop/$file; done"#,
        );
    }
    assert_eq!(desk.git("rev-parse :text"), laptop.git("rev-parse :text"));
}

on_each_route!(large_files_are_objects_that_git_can_read);

#[test]
fn a_shared_repository_stays_writable_for_its_group() {
    let World { laptop, desk, .. } = World::new();
    desk.sh("git gc -q; git config core.sharedRepository group; chmod -R g+w .git");
    laptop.sh("head -c 5000000 /dev/urandom >noise; umask 022; git handoff push $desk");
    assert_eq!(desk.sh("find .git/objects -type d ! -perm -g+w"), "");
    desk.sh("test -f .git/objects/$(git hash-object noise | sed 's,..,&/,')");
}
