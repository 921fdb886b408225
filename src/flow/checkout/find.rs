//! Finding the checkout of a repository on this machine.

use std::{
    fs::{self, DirEntry},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    base::{
        blocker::{AGAIN, AGAIN_AT, Blocker, HOST, Stop},
        bytes::Bytes,
        durable,
        text::shell_word,
        user,
    },
    flow::message::Open,
    git::Repo,
    route::machine::dial::IsRelay,
    sidecar::capsule::Identity,
};

const SEARCH_DEPTH: usize = 5;
const SEARCH_TIME: Duration = Duration::from_secs(3);
const SKIPPED: [&str; 7] = ["node_modules", "target", "vendor", "Library", "Applications", "snap", "venv"];

pub enum Found {
    Checkout(Box<Repo>),
    /// Where one would be made.
    Missing(PathBuf),
}

fn has_origin(repo: &Repo, identity: &Identity) -> bool {
    repo.remotes().iter().filter_map(|name| repo.remote_identity(name)).any(|remote| identity.remotes.contains(&remote))
}

fn has_root(repo: &Repo, identity: &Identity) -> bool {
    identity.roots.iter().any(|root| repo.has_commit(*root))
}

fn is_related(repo: &Repo, identity: &Identity) -> bool {
    has_origin(repo, identity) || has_root(repo, identity)
}

/// As `git init` left it.
fn is_blank(repo: &Repo) -> Result<bool> {
    Ok(repo.head()?.commit.is_none() && repo.list_refs("refs/heads/")?.is_empty() && repo.remotes().is_empty())
}

pub fn check_same_repository(repo: &Repo, identity: &Identity) -> Result<()> {
    if repo.hash_kind() == identity.hash && (is_related(repo, identity) || is_blank(repo)?) {
        return Ok(());
    }
    let title = format!("{} holds another repository", Bytes::from(repo.root.as_path()));
    let why = if repo.hash_kind() == identity.hash {
        "They share no remote and no first commit."
    } else {
        "They use different hash functions."
    };
    Err(Blocker::new("repository-mismatch", title, format!("{AGAIN_AT}<where>")).detail(why).into())
}

/// As [`at`]. A push that finds another repository there can go on in a new checkout beside it.
fn at_or_beside(path: &Path, open: &Open) -> Result<Found> {
    let mut error = match at(path, open.identity.as_ref()) {
        Err(error) if open.expect_offer && Stop::of(&error).has_code("repository-mismatch") => error,
        found => return found,
    };
    let mut beside = (2..).map(|n| path.with_added_extension(n.to_string()));
    let free = beside.find(|path| path.symlink_metadata().is_err()).context("no name is free")?;
    for blocker in Stop::blockers_in(&mut error) {
        blocker.detail += "\nName the right checkout, or make a new one beside it.";
        blocker.fix = format!("{AGAIN_AT}{HOST}{} --clone", shell_word(Bytes::from(free.as_path())));
    }
    Err(error)
}

/// The checkout that `open` asks for. A bare repository is the error [`IsRelay`].
pub fn find(open: &Open) -> Result<Found> {
    let full =
        |path: &Bytes| anyhow::Ok(user::home()?.join(path.as_path().strip_prefix("~").unwrap_or(path.as_path())));
    if let Some(path) = &open.path {
        return at_or_beside(&full(path)?, open);
    }
    let identity = open.identity.as_ref().context("name the path of the repository there, as host:path")?;
    let hints = open.hints.iter().map(full).collect::<Result<Vec<_>>>()?;
    for hint in &hints {
        if let Ok(found @ Found::Checkout(_)) = at(hint, Some(identity)) {
            return Ok(found);
        }
    }
    let mut found = search(&user::home()?);
    let by_origin = found.iter().any(|repo| has_origin(repo, identity));
    found.retain(|repo| if by_origin { has_origin(repo, identity) } else { has_root(repo, identity) });
    match found.len() {
        0 => at_or_beside(hints.last().context("there is no path to look at")?, open),
        1 => Ok(Found::Checkout(Box::new(found.remove(0)))),
        _ => {
            let paths: Vec<Bytes> = found.iter().map(|repo| repo.root.as_path().into()).collect();
            let fix = format!("{AGAIN_AT}{HOST}{}", shell_word(&paths[0]));
            let lines: Vec<String> = paths.iter().map(Bytes::to_string).collect();
            Err(Blocker::new("repository-ambiguous", "that machine has several checkouts of this repository", fix)
                .detail(lines.join("\n"))
                .into())
        }
    }
}

pub(super) fn at(path: &Path, identity: Option<&Identity>) -> Result<Found> {
    if !path.exists() && Repo::is_at(&path.with_added_extension("git")) {
        return Err(IsRelay.into());
    }
    if path.symlink_metadata().is_err() || (path.is_dir() && durable::list(path)?.is_empty()) {
        return Ok(Found::Missing(path.into()));
    }
    // A subfolder stands for its checkout, but a folder that merely lies in some other repository is none.
    let is_ours = |around: &Repo| identity.is_some_and(|identity| is_related(around, identity));
    let repo = Repo::open(path).or_else(|error| Repo::around(path).ok().filter(is_ours).ok_or(error))?;
    if repo.is_bare {
        return Err(IsRelay.into());
    }
    identity.map(|identity| check_same_repository(&repo, identity)).transpose()?;
    Ok(Found::Checkout(Box::new(repo)))
}

/// One checkout of each repository near the top of the home folder.
fn search(home: &Path) -> Vec<Repo> {
    let began = Instant::now();
    let (mut found, mut level) = (Vec::<Repo>::new(), vec![home.to_owned()]);
    for _ in 0..SEARCH_DEPTH {
        let listings = level.iter().take_while(|_| began.elapsed() < SEARCH_TIME).flat_map(fs::read_dir);
        let folders = listings.flatten().flatten().filter(is_worth_a_look).map(|entry| entry.path());
        let (checkouts, plain): (Vec<PathBuf>, _) = folders.partition(|path| path.join(".git").exists());
        found.extend(checkouts.iter().filter_map(|path| Repo::open(path).ok()).filter(|repo| !repo.is_bare));
        level = plain;
    }
    found.sort_by_key(|repo| (repo.common_dir.clone(), repo.git_dir.clone()));
    found.dedup_by(|later, first| later.common_dir == first.common_dir);
    found
}

fn is_worth_a_look(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    entry.file_type().is_ok_and(|kind| kind.is_dir()) && !name.starts_with('.') && !SKIPPED.contains(&name.as_str())
}

pub fn missing(path: &Path) -> Blocker {
    let (code, title) = if path.exists() {
        ("not-a-repository", "is an empty folder")
    } else {
        ("repository-missing", "does not exist")
    };
    Blocker::new(code, format!("{} {title}", Bytes::from(path)), format!("{AGAIN} --clone"))
        .detail("--clone makes the repository there.")
}
