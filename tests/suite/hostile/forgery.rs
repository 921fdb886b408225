//! Handoffs that no honest sender would make, sealed with the right key.

use std::{collections::HashMap, fs, io::Write};

use git_handoff::{
    base::digest::Digest,
    git::{Mode, Oid, index::Staging, object::HashKind},
    route::file::unframed,
    sidecar::{
        capsule::Capsule,
        content::Content,
        frames::{self, Kind, read_record, write_record},
        key::Key,
        manifest::{CarriedFile, Entry, FileState, Manifest, Snapshot, Submodule},
        payload::{Needs, PartNeeds},
    },
};

use crate::support::{Machine, Output, World};

/// The payload of a file that `machine` pushes from its checkout, and the key that it was sealed with.
pub fn genuine_payload(machine: &Machine) -> (Vec<u8>, Key) {
    machine.git("handoff push $world/genuine.bundle");
    let key = Key::from_code("default", &fs::read_to_string(machine.key_file()).unwrap(), "the key").unwrap();
    let (sealed, mut payload) = (fs::read(machine.world().join("genuine.bundle")).unwrap(), Vec::new());
    std::io::copy(&mut unframed(key.open(&sealed[..]).unwrap().unwrap()), &mut payload).unwrap();
    (payload, key)
}

/// Begins as an honest handoff of a clean branch `topic`, from `laptop` to `desk`.
#[derive(Clone)]
pub struct Forgery {
    pub laptop: Machine,
    pub desk: Machine,
    pub capsule: Capsule,
    pub manifest: Manifest,
    pub needs: Needs,
    /// The bytes that are sent for each digest.
    pub contents: HashMap<Digest, Vec<u8>>,
    history: Vec<u8>,
    key: Key,
}

impl Forgery {
    pub fn new() -> Self {
        let World { laptop, desk, .. } = World::new();
        laptop.share_key_with(&desk);
        laptop.sh("git checkout -qb topic; mkdir $world/outside; echo precious >$world/outside/file");
        let (payload, key) = genuine_payload(&laptop);
        let mut rest = &payload[..];
        let mut record = || read_record(&mut rest, u64::MAX, "a record").unwrap();
        let capsule = serde_json::from_slice(&record()).unwrap();
        let manifest = serde_json::from_slice(&record()).unwrap();
        let needs = serde_json::from_slice(&record()).unwrap();
        let mut forgery =
            Self { laptop, desk, capsule, manifest, needs, contents: HashMap::new(), history: Vec::new(), key };
        forgery.capsule.id = git_handoff::base::id::Id::random();
        forgery
    }

    /// A copy that `change` has been at.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    pub fn top(&mut self) -> &mut Snapshot {
        &mut self.manifest.snapshots[0]
    }

    pub fn tip(&self) -> Oid {
        self.manifest.top().position.tip.unwrap()
    }

    /// Adds a file to the last snapshot.
    pub fn carry(&mut self, path: &str, mode: Mode, text: &str) -> &mut Content {
        let (sha256, blob) = (Digest::of(text.as_bytes()), Some(HashKind::Sha1.blob_id(text.as_bytes())));
        self.contents.insert(sha256, text.into());
        let content = Content { size: text.len() as u64, sha256, blob };
        let file = CarriedFile { mode, content, private: false, owner_only: false, text: Default::default() };
        let FileState::Carried(file) = &mut self.list(path, FileState::Carried(file)).file else { unreachable!() };
        &mut file.content
    }

    pub fn list(&mut self, path: &str, file: FileState) -> &mut Entry {
        let entries = &mut self.manifest.snapshots.last_mut().unwrap().entries;
        let at = entries.partition_point(|entry| entry.path[..] < *path.as_bytes());
        entries.insert(at, Entry { path: path.into(), index: Staging::Absent, file });
        &mut entries[at]
    }

    /// Adds a commit whose tree also has `entries`, as (mode, name, object). Git would refuse to make most such trees.
    pub fn commit(&mut self, entries: &[(&str, &str, Oid)]) {
        let listed = self.laptop.git("ls-tree HEAD");
        let old = listed.lines().map(|line| {
            let words: Vec<&str> = line.split([' ', '\t']).collect();
            (words[0].trim_start_matches('0'), words[3], Oid::parse(words[2].as_bytes()).unwrap())
        });
        let mut entries: Vec<_> = old.chain(entries.iter().copied()).collect();
        entries.sort_by_key(|(_, name, _)| *name);
        let (tree, who) = (self.tree(&entries), "A <a@example.invalid> 1 +0000");
        let text = format!("tree {tree}\nparent {}\nauthor {who}\ncommitter {who}\n\nforged\n", self.tip());
        let commit = self.object("commit", text.as_bytes());
        self.top().position.tip = Some(commit);
        // Every object that is here, so that one that is not stays missing.
        self.laptop.sh(
            "git cat-file --batch-all-objects --batch-check='%(objectname)' | git pack-objects -q --stdout >~/pack",
        );
        self.history = fs::read(self.laptop.home.join("pack")).unwrap();
        self.needs.parts[0].history_bytes = self.history.len() as u64;
    }

    pub fn tree(&self, entries: &[(&str, &str, Oid)]) -> Oid {
        let entry = |(mode, name, id): &(&str, &str, Oid)| {
            [format!("{mode} {name}\0").into_bytes(), hex::decode(id.to_string()).unwrap()].concat()
        };
        self.object("tree", &entries.iter().flat_map(entry).collect::<Vec<u8>>())
    }

    pub fn object(&self, kind: &str, bytes: &[u8]) -> Oid {
        fs::write(self.laptop.home.join("object"), bytes).unwrap();
        Oid::parse(self.laptop.git(&format!("hash-object -w --literally -t {kind} ~/object")).as_bytes()).unwrap()
    }

    /// Adds the snapshot of a submodule on an unborn branch, with one file.
    pub fn submodule(&mut self, path: &str, name: &str) {
        let position = git_handoff::sidecar::capsule::Position { branch: Some("new".into()), ..Default::default() };
        let submodule = Some(Submodule { path: path.into(), name: name.into(), pristine: false, origin: None });
        self.manifest.snapshots.push(Snapshot { submodule, ..Snapshot::clean(HashKind::Sha1, position) });
        self.needs.parts.push(PartNeeds::default());
        self.carry("planted", Mode::File, "planted");
    }

    pub fn payload(&self) -> Vec<u8> {
        let manifest = serde_json::to_vec(&self.manifest).unwrap();
        let position = self.manifest.top().position.clone();
        let capsule = Capsule { manifest: Digest::of(&manifest), position, ..self.capsule.clone() };
        let mut payload = Vec::new();
        for record in [serde_json::to_vec(&capsule).unwrap(), manifest, serde_json::to_vec(&self.needs).unwrap()] {
            write_record(&mut payload, &record).unwrap();
        }
        payload.extend(&self.history);
        for piece in (0..self.manifest.snapshots.len()).flat_map(|part| self.manifest.pieces(part)) {
            const WHOLE: u8 = 1;
            payload.push(WHOLE);
            payload.extend(&self.contents[&piece.content.sha256]);
        }
        payload
    }

    pub fn framed(payload: &[u8]) -> Vec<u8> {
        [frames::encode(Kind::Data, payload), frames::encode(Kind::End, &[])].concat()
    }

    fn pull_frames(&self, frames: &[u8], options: &str) -> Output {
        let mut sealed = self.key.seal(fs::File::create(self.desk.world().join("forged.bundle")).unwrap()).unwrap();
        sealed.write_all(frames).unwrap();
        sealed.finish().unwrap();
        self.desk.handoff(&format!("pull $world/forged.bundle {options}"))
    }

    pub fn pull(&self, options: &str) -> Output {
        self.pull_frames(&Self::framed(&self.payload()), options)
    }

    /// Pulls `frames`, which must change no file, ref, hook or setting, in the checkout or around it.
    #[track_caller]
    pub fn pull_in_vain(&self, frames: &[u8], options: &str) -> Output {
        let look = || {
            let around = self.desk.sh(
                r#"git for-each-ref; cd "$world"
                find desk outside \( -path '*/.git/objects' -o -path '*/.git/handoff' \) -prune -o -type f -exec cksum {} + | sort"#,
            );
            (self.desk.files(), around)
        };
        let before = look();
        let output = self.pull_frames(frames, options);
        assert_eq!(look(), before, "something was written{output}");
        output
    }

    /// Not even the options that give way to the incoming side let it in.
    #[track_caller]
    pub fn is_refused(&self, cause: &str) {
        self.pull_in_vain(&Self::framed(&self.payload()), "--theirs --yes").blocked("handoff-invalid").mentions(cause);
    }
}
