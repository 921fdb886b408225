//! Finding the checkout of a repository on this machine, or making one.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{
    carrier::{Carrier, machine::Machine},
    message::Open,
};
use crate::{
    base::{
        blocker::{AGAIN, AGAIN_AT, Blocker, PEER},
        bytes::Bytes,
        durable, progress,
        text::{shell_word, size},
        user,
    },
    git::{
        Repo,
        config::{Config, ConfigEdit},
        object::HashKind,
    },
    route::{Destination, Route, machine::dial::IsRelay},
    sidecar::{capsule::Identity, limits::Limits, payload::Head},
};

const SEARCH_DEPTH: usize = 5;
const SEARCH_TIME: Duration = Duration::from_secs(3);
const SKIPPED: [&str; 7] = ["node_modules", "target", "vendor", "Library", "Applications", "snap", "venv"];
const CLONE_SPACE: u64 = 1 << 30;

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

pub fn check_same_repository(repo: &Repo, identity: &Identity) -> Result<()> {
    let is_empty = || {
        anyhow::Ok(
            repo.head()?.commit.is_none() && repo.list_refs("refs/heads/")?.is_empty() && repo.remotes().is_empty(),
        )
    };
    if repo.hash_kind() == identity.hash && (has_origin(repo, identity) || has_root(repo, identity) || is_empty()?) {
        return Ok(());
    }
    let title = format!("{} holds another repository", Bytes::from(repo.root.as_path()));
    let why = if repo.hash_kind() == identity.hash {
        "They share no remote and no first commit."
    } else {
        "They use different hash functions."
    };
    let fix = format!("{AGAIN} --clone # with another path in place of {PEER}");
    Err(Blocker::new("repository-mismatch", title, fix).detail(why).into())
}

/// The checkout that `open` asks for. A bare repository is the error [`IsRelay`].
pub(super) fn find(open: &Open) -> Result<Found> {
    let full =
        |path: &Bytes| anyhow::Ok(user::home()?.join(path.as_path().strip_prefix("~").unwrap_or(path.as_path())));
    if let Some(path) = &open.path {
        return at(&full(path)?, open.identity.as_ref());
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
        0 => at(hints.last().context("there is no path to look at")?, Some(identity)),
        1 => Ok(Found::Checkout(Box::new(found.remove(0)))),
        _ => {
            let paths: Vec<Bytes> = found.iter().map(|repo| repo.root.as_path().into()).collect();
            let fix = format!("{AGAIN_AT}{PEER}:{}", shell_word(&paths[0]));
            let lines: Vec<String> = paths.iter().map(Bytes::to_string).collect();
            Err(Blocker::new("repository-ambiguous", "that machine has several checkouts of this repository", fix)
                .detail(lines.join("\n"))
                .into())
        }
    }
}

fn at(path: &Path, identity: Option<&Identity>) -> Result<Found> {
    if !path.exists() && Repo::is_at(&path.with_added_extension("git")) {
        return Err(IsRelay.into());
    }
    if path.symlink_metadata().is_err() || (path.is_dir() && durable::list(path)?.is_empty()) {
        return Ok(Found::Missing(path.into()));
    }
    // A subfolder stands for its checkout, but a folder that merely lies in some other repository is none.
    let is_ours =
        |around: &Repo| identity.is_some_and(|identity| has_origin(around, identity) || has_root(around, identity));
    let repo = Repo::open(path).or_else(|error| Repo::around(path).ok().filter(is_ours).ok_or(error))?;
    if repo.is_bare {
        return Err(IsRelay.into());
    }
    identity.map(|identity| check_same_repository(&repo, identity)).transpose()?;
    Ok(Found::Checkout(Box::new(repo)))
}

/// One checkout of each repository near the top of the home folder.
fn search(home: &Path) -> Vec<Repo> {
    let (began, mut found, mut level) = (Instant::now(), Vec::<Repo>::new(), vec![home.to_owned()]);
    for _ in 0..SEARCH_DEPTH {
        let inside =
            level.iter().take_while(|_| began.elapsed() < SEARCH_TIME).flat_map(std::fs::read_dir).flatten().flatten();
        let is_worth_a_look = |entry: &std::fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !name.starts_with('.')
                && !SKIPPED.contains(&name.as_str())
        };
        let (checkouts, folders): (Vec<PathBuf>, _) =
            inside.filter(is_worth_a_look).map(|entry| entry.path()).partition(|path| path.join(".git").exists());
        found.extend(checkouts.iter().filter_map(|path| Repo::open(path).ok()).filter(|repo| !repo.is_bare));
        level = folders;
    }
    found.sort_by_key(|repo| (repo.common_dir.clone(), repo.git_dir.clone()));
    found.dedup_by(|later, first| later.common_dir == first.common_dir);
    found
}

pub(super) fn missing(path: &Path) -> Blocker {
    let (code, title) = if path.exists() {
        ("not-a-repository", "is an empty folder")
    } else {
        ("repository-missing", "does not exist")
    };
    Blocker::new(code, format!("{} {title}", Bytes::from(path)), format!("{AGAIN} --clone"))
        .detail("--clone makes the repository there.")
}

/// Returns a warning where the free space cannot be learnt.
pub(super) fn check_room(root: &Path) -> Result<Option<String>> {
    let existing = root.ancestors().find(|above| above.exists()).context("no folder above it exists")?;
    let place = Bytes::from(existing);
    if !existing.is_dir() || rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_err() {
        return Err(Blocker::new(
            "read-only",
            format!("cannot make a folder in {place}"),
            format!("chmod u+w {}", shell_word(&place)),
        )
        .into());
    }
    match rustix::fs::statvfs(existing).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
        Ok(free) if free < CLONE_SPACE => {
            let title = format!("{place} has {} free, and a clone needs {}", size(free), size(CLONE_SPACE));
            Err(Blocker::new("disk-full", title, format!("df -h {}", shell_word(&place))).into())
        }
        Ok(_) => Ok(None),
        Err(why) => Ok(Some(format!("The free space in {place} is not known: {why}."))),
    }
}

/// A repository that was made for a handoff. It goes again if it is still empty when the command ends.
pub struct NewCheckout {
    pub root: PathBuf,
    /// An empty folder stood there, and is to stay.
    had_folder: bool,
    fate: Fate,
}

#[derive(PartialEq)]
enum Fate {
    /// It was there already.
    Stays,
    GoesIfEmpty,
    /// It was made for a dry run.
    Goes,
}

impl NewCheckout {
    /// Clones `origin` if asked and able. Otherwise the repository is empty, and history comes with the handoff. It is
    /// made beside its place and renamed, so that one that is there is a finished one. Without `hash`, only a clone
    /// will do.
    pub(super) fn make(
        root: &Path,
        hash: Option<HashKind>,
        origin: Option<&str>,
        may_dial: bool,
        patience: Duration,
    ) -> Result<Self> {
        check_room(root)?.inspect(|warning| progress::notice(warning));
        progress::step("Cloning");
        let name = root.file_name().context("the path has no last part")?.to_string_lossy();
        let partial = root.with_file_name(format!("{}{name}", durable::TEMPORARY));
        durable::create_folders(durable::folder_of(root))?;
        durable::remove(&partial)?;
        let make = || {
            let cloned = origin.filter(|_| may_dial).context("there is no origin to clone");
            let cloned = cloned.and_then(|url| Repo::clone_from(url, &partial, patience)).map(|repo| repo.hash_kind());
            let hash = match hash {
                None => cloned.map(|_| None)?,
                Some(hash) => (cloned.ok() != Some(hash)).then_some(hash),
            };
            if let Some(hash) = hash {
                crate::base::interrupt::check()?;
                durable::remove(&partial)?;
                let remote = origin
                    .map(|url| [("url", url), ("fetch", "+refs/heads/*:refs/remotes/origin/*")])
                    .into_iter()
                    .flatten();
                let edits: Vec<_> =
                    remote.map(|(key, value)| ConfigEdit::Set(format!("remote.origin.{key}"), value.into())).collect();
                Repo::init(&partial, hash)?.edit_config(&edits)?;
            }
            crate::base::fail_point::reach("a clone is made")?;
            let had_folder = root.exists();
            std::fs::rename(&partial, root).with_context(|| format!("cannot make {}", root.display()))?;
            durable::flush(durable::folder_of(root)).map(|()| Self {
                root: root.into(),
                had_folder,
                fate: Fate::GoesIfEmpty,
            })
        };
        make().inspect_err(|_| _ = durable::remove(&partial))
    }

    /// For `pull --clone` outside any repository: a new folder here, named as the source's is.
    pub fn for_pull(config: &Config, mut destination: Destination, dry_run: bool) -> Result<(Self, Destination)> {
        let here = std::env::current_dir()?;
        let (mut source, mut identity) = (None, None);
        if let Route::Machine(address) = destination.route.clone() {
            let mut machine = Machine::dial_with(config, &destination, &address)?;
            machine.send_open(Open::default())?;
            match (machine.greeting().map_err(|error| machine.explain(error)), address.or_relay) {
                (Err(error), Some(relay)) if error.is::<IsRelay>() => destination.route = Route::Relay(relay),
                (greeting, _) => {
                    source = Some(greeting.map(|greeting| (greeting.root, greeting.hash, greeting.origin))?)
                }
            }
        }
        let (path, hash, origin) = match &destination.route {
            Route::Relay(relay) => (
                relay.url.trim_end_matches('/').trim_end_matches(".git").replace(':', "/").as_str().into(),
                None,
                Some(relay.url.clone()),
            ),
            Route::File(file) => {
                let capsule =
                    Head::read(&mut crate::route::file::open(file)?.0, Limits::of(config, false)?)?.handoff.capsule;
                (capsule.source.path, Some(identity.insert(capsule.repository).hash), None)
            }
            Route::Machine(_) => {
                source.map(|(path, hash, origin)| (path, Some(hash), origin)).context("the machine did not answer")?
            }
        };
        let name = Bytes::from(path.file_name());
        crate::git::tree::check_path(&name, crate::git::Mode::File)?;
        let root = here.join(name.as_path());
        if let Found::Checkout(repo) = at(&root, identity.as_ref())? {
            // A machine checks for itself that the two are one repository.
            if let Route::Relay(relay) = &destination.route {
                let remotes = vec![crate::git::url::normalise(&config.rewrite_url(&relay.url))];
                check_same_repository(&repo, &Identity { remotes, roots: Vec::new(), hash: repo.hash_kind() })?;
            }
            return Ok((Self { root, had_folder: true, fate: Fate::Stays }, destination));
        }
        let mut made = Self::make(&root, hash, origin.as_deref(), hash.is_none(), config.timeout()?)?;
        if dry_run {
            made.fate = Fate::Goes;
        }
        Ok((made, destination))
    }
}

impl Drop for NewCheckout {
    fn drop(&mut self) {
        let is_empty = || {
            let repo = Repo::open(&self.root)?;
            anyhow::Ok(
                durable::list(&self.root)?.len() == 1
                    && repo.list_refs("refs/")?.is_empty()
                    && crate::custody::store::State::read(&repo)?.lanes.is_empty()
                    && repo.read_index()?.paths().next().is_none(),
            )
        };
        if self.fate == Fate::Goes || (self.fate == Fate::GoesIfEmpty && is_empty().unwrap_or(false)) {
            // A repository that stays is used by the next attempt.
            let made =
                if self.had_folder { durable::list(&self.root).unwrap_or_default() } else { vec![self.root.clone()] };
            made.iter().for_each(|path| _ = durable::remove(path));
        }
    }
}
