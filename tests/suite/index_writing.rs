//! The index that a landing writes, with Git as the oracle for its entries and its caches.

use std::collections::BTreeMap;

use git_handoff::{
    base::bytes::Bytes,
    git::{
        Item, Mode, Oid, Repo,
        index::{Hiding, IndexEdit, Staging},
    },
};

use crate::{
    properties::for_each_seed,
    support::{Machine, World},
};

/// Version 4 needs two bytes to cut off more than 127 of a path.
fn paths() -> Vec<String> {
    let long = format!("dir/{0}/{0}/file", "n".repeat(100));
    ["a.txt", "b.txt", "dir.c", "dir/d.txt", "dir/deep/e", "dir/deep/er/f", &long, "dir0", "new/g", "z"]
        .map(String::from)
        .into()
}

fn seen_by_git(machine: &Machine) -> String {
    machine.sh("git ls-files -stv; git status --porcelain; git status --porcelain -uall
        git write-tree 2>/dev/null || true; git fsck --no-dangling 2>&1")
}

fn edits_agree_with_git(rng: &mut fastrand::Rng, version: u8) {
    let (ours, paths) = (World::new().laptop, paths());
    ours.sh(&format!(
        r#"for p in {}; do mkdir -p "$(dirname $p)"; echo $p >$p; done; git add .; git commit -qm all
        git config core.untrackedCache {}; git update-index --index-version {version}; cp -a . ../oracle"#,
        paths.join(" "),
        rng.bool(),
    ));
    let oracle = ours.at("../oracle");
    let blobs = ["a.txt", "z"].map(|path| Oid::parse(ours.git(&format!("rev-parse :{path}")).as_bytes()).unwrap());
    for _ in 0..4 {
        // Git trusts no cache of a folder that is as new as the index.
        ours.sh("find . -name .git -prune -o -type d -exec touch -t 202001010000 {} +; git status >/dev/null");
        let (mut edits, mut script) = (BTreeMap::new(), String::new());
        for path in rng.choose_multiple(&paths, 3) {
            let id = blobs[rng.usize(..2)];
            let (item, skip_worktree) = (Item { mode: Mode::File, id }, rng.u8(..4) == 0);
            script += &format!("git update-index --force-remove {path}\n");
            let staging = match rng.u8(..8) {
                0..3 => Staging::Absent,
                3 => Staging::Unmerged(Box::new([None, Some(item), Some(item)])),
                _ => Staging::Staged(item),
            };
            for (stage, _) in staging.items() {
                script += &format!("printf '100644 {id} {stage}\\t{path}\\n' | git update-index --index-info\n");
            }
            if skip_worktree && staging.item().is_some() {
                script += &format!("git update-index --skip-worktree {path}\n");
            }
            let hiding = Hiding { skip_worktree, assume_unchanged: false };
            edits.insert(Bytes::from(path.as_str()), IndexEdit { staging, hiding, clean: None });
        }
        oracle.sh(&script);
        let repo = Repo::open(&ours.folder).unwrap();
        let has_cache = || ours.try_sh("grep -q UNTR .git/index").code == 0;
        let had_cache = has_cache();
        repo.read_index().unwrap().write_edited(&repo, &edits).unwrap();
        assert_eq!(has_cache(), had_cache);
        assert_eq!(std::fs::read(ours.folder.join(".git/index")).unwrap()[7] == 4, version == 4);
        assert_eq!(seen_by_git(&ours), seen_by_git(&oracle), "{script}");
    }
}

#[test]
fn any_edits_read_as_gits_own_in_version_2() {
    for_each_seed(|rng| edits_agree_with_git(rng, 2));
}

#[test]
fn any_edits_read_as_gits_own_in_version_4() {
    for_each_seed(|rng| edits_agree_with_git(rng, 4));
}

#[test]
fn an_edit_as_old_as_the_index_stays_visible() {
    let laptop = World::new().laptop;
    laptop.sh("git config core.trustCtime false; echo one >x; touch -t 202001010000 x; git add x; git commit -qm x
        echo two >x; touch -t 202001010000 x .git/index");
    let repo = Repo::open(&laptop.folder).unwrap();
    repo.read_index().unwrap().write_edited(&repo, &BTreeMap::new()).unwrap();
    assert_eq!(laptop.git("status --porcelain"), " M x");
}

#[test]
fn a_sparse_index_that_is_split_takes_work_outside_its_cone() {
    let World { laptop, desk, .. } = World::new();
    desk.sh("git config core.splitIndex true; git sparse-checkout set --sparse-index elsewhere; git status");
    laptop.sh("echo x >dir/d.txt; git add dir; git handoff push $desk");
    assert_eq!(desk.git("status --porcelain"), "M  dir/d.txt");
    assert_eq!(desk.git("write-tree"), laptop.git("write-tree"));
    desk.sh("echo y >dir/d.txt; git add --sparse dir; git handoff push $laptop");
    assert_eq!(laptop.git("show :dir/d.txt"), "y");
}

#[test]
fn conflicts_make_a_sparse_index_full_as_in_git() {
    let World { laptop, desk, .. } = World::new();
    desk.git("sparse-checkout set --sparse-index elsewhere");
    laptop.sh("git switch -qc other; save a.txt 1; git switch -q main; save a.txt 2; fails git merge other
        git handoff push $desk");
    assert_eq!(desk.sh("git fsck --no-dangling 2>&1; git status --porcelain"), "UU a.txt");
    desk.sh("fails grep -q sdir .git/index; test ! -e dir");
}
