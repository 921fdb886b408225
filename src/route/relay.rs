//! A remote that only stores objects. Each lane has one ref there, which names a commit whose tree holds the sealed
//! `state` and, while a handoff waits, its sealed payload as `part-000` and so on.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, Read, Seek},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::file;
use crate::{
    base::{
        blocker::{Blocker, Stop},
        bytes::Bytes,
        clock,
        digest::Digest,
        id::Id,
        progress,
        text::shell_word,
    },
    custody::slot::Slot,
    git::{
        Oid, Repo,
        history::Excluded,
        pack::PackWriter,
        refs,
        ssh::SharedLogin,
        transport::{Pushed, Remote},
        tree::Trees,
        url,
    },
    sidecar::{
        FORMAT,
        capsule::{Capsule, check_format},
        invalid, key,
        key::Key,
        limits::CAPSULE_BYTES,
        payload::Payload,
    },
};

/// Well under the 100 MB that forges allow a file.
const PART: u64 = 32 << 20;

#[derive(Clone)]
pub struct Address {
    pub url: String,
    pub remote: Option<String>,
    pub login: Arc<SharedLogin>,
}

impl Address {
    pub fn text(&self) -> String {
        url::without_credentials(&self.url)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// Its own ref, so that it cannot be passed off under another lane's.
    reference: String,
    /// Makes each commit unique: Git reports success for pushing a commit that the ref has, whatever the lease.
    nonce: Id,
    pub time: u64,
    pub slot: Slot,
    /// Its writer keeps this key apart from their own, for sharing.
    #[serde(default)]
    pub is_shared: bool,
    /// Of the handoff that waits.
    pub capsule: Option<Capsule>,
}

/// A lane's ref as it was last fetched.
pub struct Entry {
    /// `<key>/<lane>`, both as keyed hashes.
    pub reference: String,
    pub commit: Oid,
    pub key: Key,
    pub record: Record,
}

pub struct Relay<'r> {
    repo: &'r Repo,
    address: &'r Address,
    prefix: String,
    /// Where this clone keeps its copy of the refs.
    mirror: String,
}

/// The ref of a branch, or of a detached lane.
pub fn reference(key: &Key, branch: Option<&str>, lane: Id) -> String {
    format!(
        "{}/{}",
        key.tag("key"),
        key.tag(&branch.map_or_else(|| format!("lane {lane}"), |branch| format!("branch {branch}")))
    )
}

impl<'r> Relay<'r> {
    pub fn new(repo: &'r Repo, address: &'r Address) -> Result<Self> {
        let moved = address.remote.as_ref().and_then(|name| repo.config.text(&format!("remote.{name}.handoffRefs")));
        let prefix =
            moved.map_or("refs/handoff".into(), |prefix| prefix.trim().trim_end_matches(['/', '*']).to_owned()) + "/";
        ensure!(
            refs::is_valid_ref(&format!("{prefix}x")),
            "handoffRefs must be like refs/heads/handoff/, not {prefix}"
        );
        let mirror =
            format!("refs/handoff/relays/{:.16}/", Digest::of(format!("{} {prefix}", address.text()).as_bytes()));
        Ok(Self { repo, address, prefix, mirror })
    }

    fn remote(&self) -> Remote<'_> {
        Remote {
            repo: self.repo,
            url: &self.address.url,
            name: self.address.remote.as_deref(),
            login: &self.address.login,
        }
    }

    /// Fetches, in one connection, the refs whose references begin with one of `starts`, and the given branches.
    pub fn fetch(&self, starts: &[String], branches: &[String]) -> Result<()> {
        progress::step("Reading the relay");
        // As patterns, so that one that is missing is no error.
        let lanes = starts.iter().map(|start| format!("+{}{start}*:{}lanes/{start}*", self.prefix, self.mirror));
        let branches = branches.iter().map(|branch| format!("+refs/heads/{branch}*:{}heads/{branch}*", self.mirror));
        self.repo.clear_ref_locks_under(&self.mirror)?;
        self.remote().mirror(&lanes.chain(branches).collect::<Vec<_>>())
    }

    /// The branches on the relay that are most likely to share history with `tips`, for [`Relay::fetch`].
    pub fn likely_branches(&self, tips: &[Oid]) -> Result<Vec<String>> {
        let Some(remote) = &self.address.remote else { return Ok(vec![String::new()]) };
        let prefix = format!("refs/remotes/{remote}/");
        let mut tracked = self.repo.list_refs(&prefix)?;
        if tracked.is_empty() {
            return Ok(vec![String::new()]);
        }
        if tracked.len() > 4 {
            let excluded = Excluded { commits: tracked.iter().map(|(_, tip)| *tip).collect(), published: false };
            tracked.retain(|(name, _)| name.ends_with("/main") || name.ends_with("/master"));
            for base in self.repo.range(tips, &excluded)?.boundary.into_iter().take(4) {
                tracked.extend(self.repo.refs_reaching(base, &[&prefix])?);
            }
        }
        let mut names: Vec<String> =
            tracked.into_iter().map(|(name, _)| name[prefix.len()..].into()).filter(|name| name != "HEAD").collect();
        names.sort();
        // The shorter one's pattern covers the longer.
        names.dedup_by(|longer, shorter| longer.starts_with(shorter.as_str()));
        Ok(names)
    }

    /// The tips of the given branches, as just fetched: commits that the relay certainly has.
    pub fn tips(&self, branches: &[String]) -> Result<Vec<Oid>> {
        let prefix = format!("{}heads/", self.mirror);
        let is_asked = |name: &str| {
            branches.iter().any(|branch| name.starts_with(branch))
                && !format!("refs/heads/{name}").starts_with(&self.prefix)
        };
        Ok(self
            .repo
            .list_refs(&prefix)?
            .into_iter()
            .filter(|(name, _)| is_asked(&name[prefix.len()..]))
            .map(|(_, tip)| tip)
            .collect())
    }

    /// The fetched refs, by reference.
    pub fn fetched(&self) -> Result<BTreeMap<String, Oid>> {
        let prefix = format!("{}lanes/", self.mirror);
        Ok(self
            .repo
            .list_refs(&prefix)?
            .into_iter()
            .map(|(name, commit)| (name[prefix.len()..].into(), commit))
            .collect())
    }

    /// Makes our copy of a ref say what we have just made the relay's say.
    pub fn remember(&self, reference: &str, commit: Option<Oid>) -> Result<()> {
        self.repo.update_refs(&[(format!("{}lanes/{reference}", self.mirror), commit)], "handoff")
    }

    fn blob(&self, commit: Oid, name: &str) -> Result<Option<Oid>> {
        let mut trees = Trees::new(self.repo);
        let tree = trees.of_commit(Some(commit))?;
        Ok(trees.get(tree, name.as_bytes())?.map(|item| item.id))
    }

    /// Tells, without its key, whether a handoff waits in this commit.
    pub fn has_payload(&self, commit: Oid) -> bool {
        self.blob(commit, &part_name(0)).is_ok_and(|part| part.is_some())
    }

    /// The fetched ref of that reference, if there is one.
    pub fn entry(&self, reference: &str, key: &Key) -> Result<Option<Entry>> {
        let Some(commit) = self.repo.resolve(&format!("{}lanes/{reference}", self.mirror))? else { return Ok(None) };
        let read = || {
            let sealed = self.blob(commit, "state")?.context("it has no state")?;
            ensure!(self.repo.blob_size(sealed)? <= 2 * CAPSULE_BYTES, "its state is too large");
            let mut json = Vec::new();
            key.open(&self.repo.read_blob(sealed)?[..])?.context("its seal is broken")?.read_to_end(&mut json)?;
            check_format(&json, FORMAT, "the relay's ref")?;
            let record: Record = serde_json::from_slice(&json)?;
            ensure!(record.reference == reference, "it was made for another ref");
            ensure!(
                record.capsule.as_ref().map(|capsule| capsule.id) == record.slot.waiting.map(|(open, _)| open.id),
                "it is malformed"
            );
            Ok(record)
        };
        let record = read().with_context(|| format!("cannot read {}{reference}", self.prefix));
        let record = record.map_err(|error| self.damaged(error, reference, commit))?;
        Ok(Some(Entry { reference: reference.into(), commit, key: key.clone(), record }))
    }

    /// No push overwrites a ref that it cannot read, so the ref has to go. That lifts no fence.
    fn damaged(&self, error: anyhow::Error, reference: &str, commit: Oid) -> anyhow::Error {
        let (cause, error) = (format!("{error:#}"), invalid(error));
        if !Stop::of(&error).has_code("handoff-invalid") {
            return error;
        }
        let name = shell_word(format!("{}{reference}", self.prefix));
        let relay = shell_word(self.address.remote.clone().unwrap_or_else(|| self.address.text()));
        let fix = format!("git push --force-with-lease={name}:{commit} {relay} :{name}");
        let advice =
            "Delete it. If a handoff waited in it, its sender still has the work: release and push again there.";
        Blocker::new("handoff-invalid", "a ref on the relay is damaged", fix)
            .detail(format!("{cause}\n{advice}"))
            .into()
    }

    pub fn open_payload(&self, entry: &Entry) -> Result<impl Read + use<'r>> {
        let mut parts = Vec::new();
        while let Some(part) = self.blob(entry.commit, &part_name(parts.len()))? {
            parts.push(part);
        }
        let sealed = Parts { repo: self.repo, rest: parts.into_iter(), current: Box::new(io::empty()) };
        let opened = entry
            .key
            .open(BufReader::with_capacity(256 << 10, sealed))
            .and_then(|plain| plain.context("its seal is broken"));
        Ok(file::unframed(opened.map_err(invalid)?))
    }

    /// Makes the commit for `slot`. An offer has its capsule, its payload, and parents that the relay already has.
    pub fn commit(
        &self,
        reference: &str,
        key: &Key,
        slot: Slot,
        offer: Option<(&Capsule, Payload<'_>, &[Oid])>,
    ) -> Result<Oid> {
        let (mut pack, mut blobs) = (PackWriter::new(self.repo)?, BTreeMap::new());
        let mut record = Record {
            format: FORMAT,
            reference: reference.into(),
            nonce: Id::random(),
            time: clock::now(),
            slot,
            is_shared: key.name != key::DEFAULT,
            capsule: None,
        };
        let mut parents: &[Oid] = &[];
        if let Some((capsule, payload, bases)) = offer {
            progress::step("Sealing");
            (record.capsule, parents) = (Some(capsule.clone()), bases);
            let mut sealed = tempfile::tempfile_in(&self.repo.common_dir)?;
            file::seal(payload, key, &sealed)?;
            let length = sealed.stream_position()?;
            sealed.rewind()?;
            for start in (0..length).step_by(PART as usize) {
                let part = pack.add_blob(PART.min(length - start), &mut sealed, &mut io::sink())?;
                blobs.insert(Bytes::from(part_name(blobs.len()).as_str()), part);
            }
        }
        blobs.insert("state".into(), pack.add_bytes(&key.seal_bytes(&serde_json::to_vec(&record)?)?)?);
        let tree = pack.add_tree(&blobs)?;
        let commit = pack.add_commit(tree, parents, record.time)?;
        pack.finish().map(|()| commit)
    }

    /// Moves the ref from `old` to `new`, or deletes it. Refs that were settled long ago go in the same connection.
    pub fn swap(&self, reference: &str, key: &Key, old: Option<Oid>, new: Option<Oid>) -> Result<Pushed> {
        progress::step("Updating the relay");
        let is_spent =
            |entry: &Entry| entry.record.slot.waiting.is_none() && entry.record.time + clock::RETENTION < clock::now();
        let others =
            self.fetched()?.into_keys().filter(|other| other != reference && other.starts_with(&key.tag("key")));
        let spent: Vec<Entry> =
            others.filter_map(|other| self.entry(&other, key).ok().flatten().filter(is_spent)).collect();
        let pruned =
            spent.iter().map(|entry| ((format!("{}{}", self.prefix, entry.reference), None), Some(entry.commit)));
        let pushed = self.remote().swap(
            &[((format!("{}{reference}", self.prefix), new), old)].into_iter().chain(pruned).collect::<Vec<_>>(),
        )?;
        let forgotten: Vec<_> =
            spent.iter().map(|entry| (format!("{}lanes/{}", self.mirror, entry.reference), None)).collect();
        // The swap has happened, whatever becomes of our copy of the other refs.
        let _ = self.repo.update_refs(&forgotten, "handoff");
        Ok(pushed)
    }
}

fn part_name(number: usize) -> String {
    format!("part-{number:03}")
}

struct Parts<'r> {
    repo: &'r Repo,
    rest: std::vec::IntoIter<Oid>,
    current: Box<dyn Read + Send>,
}

impl Read for Parts<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            let Some(next) = (count == 0 && !buffer.is_empty()).then(|| self.rest.next()).flatten() else {
                return Ok(count);
            };
            self.current = self.repo.open_blob(next).map_err(io::Error::other)?;
        }
    }
}
