//! A checkout as Git and the file system see it, with no help from the program under test.

use std::{fmt, fs, os::unix::fs::PermissionsExt, path::Path};

use sha2::{Digest, Sha256};

use super::{Machine, quote};

/// Text to compare, which prints unescaped.
#[derive(Clone, PartialEq, Eq)]
pub struct View(String);

impl fmt::Debug for View {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\n{}", self.0)
    }
}

/// Where a HEAD was detached from is told by each clone's own reflog.
const GIT_VIEW: &str = r#"export GIT_OPTIONAL_LOCKS=0
    status=$(git status -uall)
    printf '%s\n' "$status" | sed -e 's/^HEAD detached.*/HEAD detached/' -e '/sparse checkout/d' -e '/^$/d'
    git diff --full-index
    git diff --full-index --cached
    git ls-files --stage
    git log --format='%H %s' 2>/dev/null || echo 'no commits'
"#;

const BRANCHES_AND_STASHES: &str = "git for-each-ref refs/heads refs/tags; git stash list --format='%H %gs'\n";

impl Machine {
    /// `git status`, both diffs, the index and the log.
    #[track_caller]
    pub fn git_view(&self) -> View {
        View(self.sh(GIT_VIEW))
    }

    /// All that a handoff makes equal: Git's view, and every file's mode and bytes.
    #[track_caller]
    pub fn view(&self) -> View {
        self.view_and("")
    }

    /// All that sending must leave alone: the view, branches and stashes.
    #[track_caller]
    pub fn work(&self) -> View {
        self.view_and(BRANCHES_AND_STASHES)
    }

    /// All that "nothing changed" covers: the work, and the hooks in effect.
    #[track_caller]
    pub fn everything(&self) -> View {
        self.view_and(&format!("{BRANCHES_AND_STASHES}git config core.hooksPath || true"))
    }

    #[track_caller]
    fn view_and(&self, script: &str) -> View {
        View(format!("{}\n{}", self.sh(&format!("{GIT_VIEW}{script}")), self.files().0))
    }

    /// Every file outside `.git`, ignored or not.
    pub fn files(&self) -> View {
        let mut listing = String::new();
        list_files(&self.folder, Path::new(""), &mut listing);
        View(listing)
    }

    /// Whether Git would move HEAD to a new commit. The transaction is prepared, which runs the hooks, then dropped.
    pub fn can_commit(&self) -> bool {
        self.can_move("HEAD")
    }

    /// Whether `branch` exists here and could take a commit, checked out or not.
    pub fn can_commit_on(&self, branch: &str) -> bool {
        let name = format!("refs/heads/{branch}");
        self.try_sh(&format!("git show-ref -q --verify {}", quote(&name))).code == 0 && self.can_move(&name)
    }

    fn can_move(&self, reference: &str) -> bool {
        let script = format!(
            r#"ref={}
            if tip=$(git rev-parse -q --verify "$ref"); then set -- "$tip^{{tree}}" -p "$tip"; else set -- $(git mktree); fi
            probe=$(git -c user.name=Probe -c user.email=probe@example.invalid commit-tree -m probe "$@")
            printf 'start\nupdate %s %s\nprepare\nabort\n' "$ref" "$probe" | git update-ref --stdin || true"#,
            quote(reference)
        );
        self.sh(&script).contains("prepare: ok")
    }
}

#[track_caller]
pub fn assert_holder(holder: &Machine, other: &Machine) {
    assert!(holder.can_commit(), "{} should be free to commit", holder.name);
    assert!(!other.can_commit(), "{} should be fenced", other.name);
}

fn list_files(root: &Path, folder: &Path, listing: &mut String) {
    let mut names: Vec<_> = fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    for path in names.into_iter().filter(|name| name != ".git").map(|name| folder.join(name)) {
        let full = root.join(&path);
        let metadata = full.symlink_metadata().unwrap();
        if metadata.is_dir() {
            list_files(root, &path, listing);
        } else if metadata.is_symlink() {
            *listing += &format!("{path:?} -> {:?}\n", fs::read_link(full).unwrap());
        } else if metadata.is_file() {
            let kind = if metadata.permissions().mode() & 0o100 == 0 { "file" } else { "program" };
            *listing += &format!("{path:?} {kind} {}\n", hex::encode(&Sha256::digest(fs::read(full).unwrap())[..8]));
        }
    }
}
