//! What destroying an instance would lose. The instance lists all that it holds; home strikes out what it has.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    agent::Run,
    base::{blocker::PEER, bytes::Bytes, durable, id::Id},
    custody::{instance::has_landed, store::State, tenure::Custody},
    flow::{
        Options,
        conversation::runs,
        drift::{edited_in, rescan},
        lanes::{Place, all_places, naming},
    },
    git::{
        Oid, Repo,
        history::Excluded,
        refs::{branch_ref, is_valid_ref},
    },
    sidecar::{Handoff, capsule::lane_name, store},
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// For the user, with the way to fetch it.
    pub what: String,
    pub proof: Option<Proof>,
}

/// What home must have for a holding to be safe there.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    Landed(Id),
    Ref(String, Oid),
    Stash(Oid),
}

fn first_refs_file(repo: &Repo) -> PathBuf {
    repo.handoff_dir().join("first-refs.json")
}

fn own_refs(repo: &Repo) -> Result<BTreeSet<(String, Oid)>> {
    let is_own =
        |name: &str| name != "refs/stash" && !name.starts_with("refs/remotes/") && !name.starts_with("refs/handoff/");
    Ok(repo.list_refs("refs/")?.into_iter().filter(|(name, _)| is_own(name)).collect())
}

/// Notes the refs that the checkout has before any lane arrives, which nobody made there.
pub fn note_first_refs(repo: &Repo) -> Result<()> {
    let file = first_refs_file(repo);
    if file.exists() { Ok(()) } else { durable::write(&file, &serde_json::to_vec(&own_refs(repo)?)?, 0o666) }
}

fn branch_holding(branch: Option<&str>, proof: Option<Proof>) -> Holding {
    let pull = naming(&format!("git handoff pull {PEER}"), branch);
    Holding { what: format!("{} ({pull})", lane_name(branch)), proof }
}

/// Run in the instance.
pub fn holdings(repo: &Repo, state: &State) -> Result<Vec<Holding>> {
    let noted = durable::read_if_present(&first_refs_file(repo))?.map(|json| serde_json::from_slice(&json));
    let mut accounted: BTreeSet<(String, Oid)> = noted.transpose()?.unwrap_or_default();
    let (mut holdings, mut sent_commits) = (Vec::new(), Vec::new());
    for place in all_places(repo, state)? {
        let (lane, branch) = (place.lane(state).map(|id| &state.lanes[&id]), place.position.branch.as_deref());
        let away = lane.filter(|lane| matches!(lane.tenure.custody, Custody::Away { .. }));
        let sent =
            away.and_then(|lane| lane.tenure.fencing_id()).map(|id| store::load(repo, id)).transpose()?.flatten();
        if let Some(sent) = &sent {
            holdings.push(branch_holding(branch, Some(Proof::Landed(sent.capsule.id))));
            holdings.extend(unsent(&place, sent)?.into_iter().map(|what| Holding { what, proof: None }));
            sent_commits.extend(sent.manifest.snapshots.iter().flat_map(|snapshot| snapshot.commits()));
        } else if lane.is_some_and(|lane| !lane.tenure.lineage.is_empty()) || has_new_work(&place, &accounted)? {
            holdings.push(branch_holding(branch, None));
        } else {
            continue;
        }
        accounted.extend(branch.map(branch_ref).zip(place.position.tip));
    }
    for lane in state.lanes.values() {
        let run = runs::folder_of_lane(repo, state, lane).map(|folder| Run::read(&folder)).transpose()?.flatten();
        let what = format!("an agent that is still at work on {}", lane.name());
        holdings.extend(run.filter(Run::is_working).map(|_| Holding { what, proof: None }));
    }
    let remote_branches = repo.list_refs("refs/remotes/")?;
    for (name, tip) in own_refs(repo)?.difference(&accounted) {
        let proof = Some(Proof::Ref(name.clone(), *tip));
        let Some(branch) = name.strip_prefix("refs/heads/") else {
            holdings.push(Holding { what: format!("{name} (no handoff carries it; push it from there)"), proof });
            continue;
        };
        let namesakes = remote_branches.iter().filter(|(remote, _)| remote.splitn(4, '/').nth(3) == Some(branch));
        if !repo.is_reached(*tip, &namesakes.map(|(_, tip)| *tip).collect::<Vec<_>>())? {
            holdings.push(branch_holding(Some(branch), proof));
        }
    }
    let stash = |(id, message)| Holding {
        what: format!("a stash, {message} (--stash sends it)"),
        proof: Some(Proof::Stash(id)),
    };
    holdings.extend(repo.stashes()?.into_iter().map(stash));
    holdings.extend(in_submodules(repo, &Excluded { commits: sent_commits, published: true })?);
    Ok(holdings)
}

/// A branch's commits are judged with the other refs, since a clone may have come with some that no remote has.
fn has_new_work(place: &Place, first_refs: &BTreeSet<(String, Oid)>) -> Result<bool> {
    let own_ref = place.position.branch.as_deref().map(branch_ref).zip(place.position.tip);
    match own_ref.is_some_and(|own_ref| first_refs.contains(&own_ref)) {
        true => place.has_changes(),
        false => place.has_work(),
    }
}

/// What a lane that was handed home has beyond that handoff.
fn unsent(place: &Place, sent: &Handoff) -> Result<Vec<String>> {
    let name = lane_name(place.position.branch.as_deref());
    let has_moved = place.position.commits() != sent.capsule.position.commits() && place.is_checked_out
        || place.position.tip != sent.capsule.position.tip;
    let mut unsent = Vec::from_iter(has_moved.then(|| format!("commits on {name}, made in spite of the fence")));
    let mut left_behind = sent.manifest.left_behind.clone();
    if place.is_checked_out {
        let now = rescan(place, Some(&sent.manifest), &Options::default())?;
        unsent.extend(edited_in(&now, sent)?.iter().map(|path| format!("{path} (edited since it was sent)")));
        left_behind.extend(now.left_behind);
    }
    // Stashes are listed by themselves.
    left_behind.retain(|left| !left.path.starts_with(b"stash@{"));
    unsent.extend(BTreeSet::from_iter(left_behind.iter().map(|left| format!("{} ({})", left.path, left.reason))));
    Ok(unsent)
}

fn in_submodules(repo: &Repo, safe: &Excluded) -> Result<Vec<Holding>> {
    let (mut holdings, mut pending) = (Vec::new(), repo.worktrees()?);
    while let Some(parent) = pending.pop() {
        for path in parent.read_index()?.submodules().keys() {
            let Some(submodule) = parent.submodule(path)? else { continue };
            let branches = submodule.list_refs("refs/heads/")?.into_iter().map(|(_, tip)| tip);
            let stashes = submodule.stashes()?.into_iter().map(|(id, _)| id);
            let tips: Vec<Oid> = branches.chain(stashes).chain(submodule.head()?.commit).collect();
            if !submodule.range(&tips, safe)?.commits.is_empty() {
                let what = format!("branches or stashes in the submodule {}", Bytes::from(submodule.root.as_path()));
                holdings.push(Holding { what, proof: None });
            }
            pending.push(submodule);
        }
    }
    Ok(holdings)
}

impl Holding {
    /// Run at home.
    pub fn is_home(&self, repo: &Repo, state: &State) -> Result<bool> {
        Ok(match &self.proof {
            None => false,
            Some(Proof::Landed(id)) => has_landed(&state.lanes, *id),
            Some(Proof::Ref(name, tip)) => is_valid_ref(name) && repo.resolve(name)? == Some(*tip),
            Some(Proof::Stash(id)) => repo.stashes()?.iter().any(|(stash, _)| stash == id),
        })
    }
}
