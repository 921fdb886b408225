//! A partial clone that cannot reach the remote which has its missing files.

use crate::support::{Route, World};

on_each_route!(a_missing_file_blocks_until_the_remote_is_back);

fn a_missing_file_blocks_until_the_remote_is_back(route: Route) {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("save c.txt newer; git push -q; git switch -qc topic HEAD~; echo work >b.txt
        git clone -q --bare $origin $world/promisor; git -C $world/promisor config uploadpack.allowFilter true");
    desk.at_home().sh("rm -rf $desk; git clone -q --filter=blob:none -o promisor file://$world/promisor $desk
        git -C $desk remote add origin $origin; mv $world/promisor $world/away");
    let (handoff, before) = (route.between(&laptop, &desk), desk.view());
    let refused = handoff.run();
    refused.blocked("unreachable").mentions("is a partial clone");
    assert_eq!(desk.view(), before);
    assert!(route.rests() || laptop.can_commit());
    laptop.sh("mv $world/away $world/promisor");
    refused.run_fix("unreachable");
    assert_eq!([desk.read("b.txt"), desk.read("c.txt")], ["work\n", "c\n"]);
}
