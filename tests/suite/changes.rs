//! Our own comparison of a worktree, with `git status` as the oracle.

use git_handoff::{
    git::{Repo, status::Untracked},
    snapshot::changes::without_git_status,
};

use crate::{
    properties::{for_each_seed, random_script_on},
    support::{Machine, World},
};

const PATHS: [&str; 14] = [
    "a.txt",
    "b.txt",
    "dir",
    "dir.c",
    "dir/d.txt",
    "dir/deep",
    "dir/deep/e.log",
    "dir/deep/er/f",
    "new file",
    "*",
    ":x",
    "b.txt/inner",
    "out/kept",
    "out/made",
];

const STEPS: [&str; 22] = [
    r#"mkdir -p "$(dirname "$p")" && [ ! -L "$p" ] && echo $n >"$p""#,
    r#"mkdir -p "$(dirname "$p")" && [ ! -L "$p" ] && echo $((n % 3)) >"$p""#,
    r#"[ ! -L "$p" ] && printf '%s\r\n' $((n % 3)) >"$p""#,
    r#"[ ! -L "$p" ] && : >"$p""#,
    r#"[ -f "$p" ] && touch -t 20200101$((10 + n % 10))00 "$p""#,
    r#"rm -rf "$p""#,
    r#"rm -rf "$p" && mkdir -p "$p""#,
    r#"rm -rf "$p" && ln -s $((n % 3)) "$p""#,
    r#"[ ! -L "$p" ] && mv "$p" ~/moved$n && ln -s ~/moved$n "$p""#,
    r#"[ -f "$p" ] && chmod +x "$p""#,
    r#"git update-index --chmod=+x -- "$p""#,
    r#"git add -Af -- "$p""#,
    r#"git add -Af -- "$p" && git commit -m $n"#,
    r#"git rm -r --cached -- "$p""#,
    r#"[ ! -e "$p" ] && git init "$p" && git -C "$p" commit --allow-empty -m $n"#,
    r#"echo "/$p" >>.gitignore"#,
    r#"echo "!$(basename "$p")" >>"$(dirname "$p")/.gitignore""#,
    "echo '* text=auto' >.gitattributes",
    "git config core.fileMode false",
    "git status",
    "git reset",
    "git reset --soft HEAD~",
];

/// Says whether we could tell without Git.
fn agrees_with_git(machine: &Machine) -> bool {
    let repo = Repo::open(&machine.folder).unwrap();
    let Some(mut ours) = without_git_status(&repo, &repo.read_index().unwrap()).unwrap() else { return false };
    let mut gits = repo.status(Untracked::List).unwrap();
    for status in [&mut ours, &mut gits] {
        status.untracked.sort();
        status.nested_repositories.sort();
    }
    assert_eq!(ours, gits);
    true
}

#[test]
fn any_worktree_reads_as_git_reads_it() {
    let (mut answered, mut asked) = (0, 0);
    for_each_seed(|rng| {
        let laptop = World::new().laptop.with("GIT_LITERAL_PATHSPECS", "1");
        laptop.sh("mkdir -p dir/deep/er out; printf 'out/\n*.log\n' >.gitignore
            for file in dir.c dir/deep/er/f out/kept; do echo 1 >$file; done; git add -Af; git commit -qm more");
        for _ in 0..12 {
            laptop.sh(&random_script_on(rng, &PATHS, &STEPS, 3));
            answered += usize::from(agrees_with_git(&laptop));
            asked += 1;
        }
    });
    assert!(answered * 2 > asked, "only {answered} of {asked} worktrees were compared");
}

#[test]
fn many_untracked_files_read_as_git_reads_them() {
    let laptop = World::new().laptop;
    laptop.sh("echo '*5' >.gitignore; touch $(seq 300); mkdir new; touch new/5 new/6; git init -q nested");
    assert!(agrees_with_git(&laptop));
}

#[test]
fn an_edit_of_the_same_length_and_time_is_seen() {
    let laptop = World::new().laptop;
    laptop.sh("echo one >x; touch -t 202001010000 x; git add x; git commit -qm x; sleep 1.1; echo two >x; touch -t 202001010000 x");
    assert!(agrees_with_git(&laptop));
    assert_eq!(laptop.git("status --porcelain"), " M x");
}
