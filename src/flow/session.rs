//! What every command that changes anything begins and ends with.

use anyhow::Result;

use super::{conversation::sequel, report::Report};
use crate::{
    base::blocker::{AGAIN, Blocker},
    custody::{
        lane::Lane,
        store::{State, Store},
    },
    git::{Repo, config::Config},
    landing::{apply, journal::Purpose, sweep},
    route::Destination,
    sidecar::{capsule::Identity, store},
    snapshot::position,
};

/// The lock on a repository's custody. Dropping it tidies up.
pub struct Session<'r> {
    pub store: Store<'r>,
    /// An interrupted landing that had to be finished first.
    pub resumed: Option<(Purpose, Report)>,
}

impl<'r> Session<'r> {
    pub fn begin(repo: &'r Repo) -> Result<Self> {
        Self::with(Store::lock(repo)?)
    }

    pub fn with(mut store: Store<'r>) -> Result<Self> {
        let repo = store.repo;
        repo.check_supported()?;
        let resumed = apply::resume(&mut store)?;
        sequel::catch_up(&store);
        let Some((journal, surprises)) = resumed else { return Ok(Self { store, resumed: None }) };
        let handoff =
            if let Purpose::Land { handoff, .. } = journal.purpose { store::load(repo, handoff)? } else { None };
        let report = Report {
            branch: journal.parts[0].moves.position.after.branch.clone(),
            path: repo.worktree(&journal.worktree)?.map(|worktree| worktree.root.as_path().into()),
            surprises,
            is_unfinished: handoff.as_ref().is_some_and(|handoff| !handoff.manifest.attachments.is_empty()),
            notices: vec!["Finished a landing that was interrupted.".into()],
            ..handoff.as_ref().map(Report::of).unwrap_or_default()
        };
        Ok(Self { store, resumed: Some((journal.purpose, report)) })
    }

    /// The report of the interrupted landing, if it was the same command's as the one now running.
    pub fn take_resumed(&mut self, is_same: impl Fn(&Purpose) -> bool) -> Option<Report> {
        self.resumed.take_if(|(purpose, _)| is_same(purpose)).map(|(_, report)| report)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // What is left now is swept by the next command. Only the saved state may say what is no longer needed.
        let _ = self.store.reload().and_then(|()| sweep::sweep(&mut self.store));
        let _ = self.store.repo.merge_handoff_packs();
    }
}

/// Refuses a bare repository, which has no lanes.
pub fn check_worktree(repo: &Repo) -> Result<()> {
    if repo.is_bare {
        let title = "this is a bare repository, and a handoff needs a worktree";
        return Err(Blocker::new("not-a-repository", title, "git worktree list").into());
    }
    Ok(())
}

/// Resolves `<where>`, or finds what it stands for when it was left out.
pub fn destination(repo: &Repo, typed: Option<&str>) -> Result<Destination> {
    check_worktree(repo)?;
    let (state, position) = (State::read(repo)?, position::position(repo)?);
    let last = state
        .lane_at(repo, &position)
        .and_then(|id| state.lanes[&id].other_end().filter(|peer| peer.address.is_some()));
    let of_branch = || {
        position::upstream(repo, position.branch.as_deref()).ok()?.map(|up| up.remote).filter(|remote| remote != ".")
    };
    let name = typed.map(String::from).or(last.map(|peer| peer.name.clone()));
    let Some(name) = name.or_else(|| repo.config.text("handoff.default")).or_else(of_branch).or_else(|| repo.origin())
    else {
        let blocker = Blocker::new("no-destination", "there is nowhere to hand off to yet", format!("{AGAIN} <where>"));
        return Err(blocker
            .detail("Name a host, a path, a Git remote or a *.bundle file, or set handoff.default.")
            .into());
    };
    Destination::resolve(&repo.config, &repo.root, &name, &state.relays)
}

/// For a command that needs no repository, but heeds the one that it is in.
pub fn destination_from_anywhere(typed: &str) -> Result<(Config, Destination)> {
    if let Some(repo) = Repo::current().ok().filter(|repo| !repo.is_bare) {
        let destination = super::sandbox::of_this_lane(&repo, destination(&repo, Some(typed))?)?;
        return Ok((repo.config, destination));
    }
    let config = Config::global()?;
    Destination::resolve(&config, ".".as_ref(), typed, &[]).map(|destination| (config, destination))
}

/// The other end of a lane's last handoff, which must still be the same place.
pub fn other_end(repo: &Repo, state: &State, lane: &Lane) -> Result<Option<Destination>> {
    let Some(peer) = lane.peer.as_ref().filter(|peer| peer.address.is_some()) else { return Ok(None) };
    let destination = Destination::resolve(&repo.config, &repo.root, &peer.name, &state.relays)?;
    if destination.is(Some(peer)) { Ok(Some(destination)) } else { Err(route_changed(lane, &destination).into()) }
}

pub fn route_changed(lane: &Lane, now: &Destination) -> Blocker {
    let then = lane.peer.as_ref().and_then(|peer| peer.address.clone()).unwrap_or_default();
    Blocker::new(
        "route-changed",
        format!("{} is no longer the place that {} was offered to", now.name, lane.name()),
        "git handoff release --force",
    )
    .detail(format!(
        "It was the {then}, and is now the {}.\nPoint it back, or carry on here whoever holds the lane.",
        now.address()
    ))
}

pub fn identity(store: &mut Store<'_>) -> Result<Identity> {
    let repo = store.repo;
    if store.state.roots.is_empty() {
        store.state.roots = repo.root_commits()?;
    }
    let origin = repo.origin();
    let names = origin.iter().cloned().chain(repo.remotes().into_iter().filter(|name| Some(name) != origin.as_ref()));
    Ok(Identity {
        remotes: names.filter_map(|name| repo.remote_identity(&name)).collect(),
        roots: store.state.roots.clone(),
        hash: repo.hash_kind(),
    })
}
