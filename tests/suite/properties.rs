//! Random work, from fixed seeds. `HANDOFF_TEST_SEEDS=<n>` tries more of them.

use fastrand::Rng;

use crate::support::{Route, World, assert_holder};

const PATHS: [&str; 8] = ["a.txt", "b.txt", "c.txt", "dir", "dir/d.txt", "dir/new", "new file", "b.txt/inner"];

const EDITS: [&str; 9] = [
    r#"mkdir -p "$(dirname "$p")" && [ ! -L "$p" ] && echo $n >"$p""#,
    r#"[ ! -L "$p" ] && echo $n >>"$p""#,
    "[ -f a.txt ] && [ ! -L a.txt ] && edit a.txt $((n % 20 + 1)) $n",
    r#"rm -rf "$p""#,
    r#"rm -rf "$p" && ln -s target$n "$p""#,
    r#"[ -f "$p" ] && chmod +x "$p""#,
    r#"git add -A -- "$p""#,
    r#"git add -N -- "$p""#,
    r#"git rm -r --cached -- "$p""#,
];

const OPERATIONS: [&str; 8] = [
    "git add -A && git commit -m $n",
    "git commit -m $n",
    "git rev-parse --verify HEAD~ && git commit --amend -m $n",
    "git reset",
    "git merge side",
    "git cherry-pick side",
    "git revert HEAD",
    "git rebase side",
];

pub fn for_each_seed(mut property: impl FnMut(&mut Rng)) {
    for seed in 0..std::env::var("HANDOFF_TEST_SEEDS").map_or(12, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        property(&mut Rng::with_seed(seed));
    }
}

fn random_script(rng: &mut Rng, menu: &[&str], steps: usize) -> String {
    random_script_on(rng, &PATHS, menu, steps)
}

/// A script of steps drawn from `menu`. A step that makes no sense where it falls fails, and is passed over.
pub fn random_script_on(rng: &mut Rng, paths: &[&str], menu: &[&str], steps: usize) -> String {
    let step = |_| {
        let (path, action) = (rng.choice(paths).unwrap(), rng.choice(menu).unwrap());
        format!("p='{path}' n={}; ({action}) || true\n", rng.u16(..))
    };
    let script = (0..steps).map(step).collect();
    println!("{script}");
    script
}

#[test]
fn any_work_arrives_whole_by_any_route() {
    let menu = [&EDITS[..], &OPERATIONS].concat();
    for_each_seed(|rng| {
        let World { laptop, desk, .. } = World::new();
        laptop.sh("git checkout -qb side; save b.txt side; save c.txt side; git checkout -qb topic main; save c.txt t");
        laptop.sh("git push -q origin side");
        desk.sh("git fetch -q origin side:side");
        let (mut holder, mut other) = (&laptop, &desk);
        for _ in 0..3 {
            holder.sh(&random_script(rng, &menu, 10));
            let (sent, work) = (holder.view(), holder.work());
            rng.choice(Route::ALL).unwrap().hand(holder, other);
            assert_eq!(other.view(), sent);
            assert_eq!(holder.work(), work);
            assert_holder(other, holder);
            (holder, other) = (other, holder);
        }
    });
}

#[test]
fn edits_on_both_sides_are_in_the_worktree_or_come_back_with_undo() {
    for_each_seed(|rng| {
        let World { laptop, desk, .. } = World::new();
        laptop.sh(&random_script(rng, &EDITS, 5));
        rng.choice(Route::ALL).unwrap().hand(&laptop, &desk);
        laptop.sh(&random_script(rng, &EDITS, 4));
        desk.sh(&random_script(rng, &EDITS, 6));
        let (mine, theirs) = (laptop.everything(), desk.work());
        let their_files = format!("{:?}", desk.files());
        let my_files = format!("{:?}", laptop.files());

        let home = rng.choice(Route::ALL).unwrap().between(&desk, &laptop);
        home.offer();
        for option in ["", rng.choice(["--merge", "--theirs"]).unwrap(), "--theirs"] {
            if home.landing(option).land().outcome_in(&["done", "conflict"]).code == 0 {
                // Only a merge may make a version that neither side had.
                for file in format!("{:?}", laptop.files()).lines().filter(|_| option != "--merge") {
                    assert!(their_files.contains(file) || my_files.contains(file), "{file} is from neither side");
                }
                break;
            }
            assert_eq!(laptop.everything(), mine);
        }
        assert_holder(&laptop, &desk);
        assert_eq!(desk.work(), theirs);
        laptop.handoff("undo").done();
        assert_eq!(laptop.everything(), mine);
    });
}
