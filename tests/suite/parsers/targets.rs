//! What must hold of each parser for any bytes. Each target says whether they were accepted. `fuzz/` runs these too.

use std::{
    io::{self, Read, Write},
    sync::LazyLock,
    time::Duration,
};

use git_handoff::{
    base::digest::Digest,
    flow::message::{Reply, Request},
    route::{
        file::unframed,
        machine::link::{Link, PROTOCOL},
    },
    sidecar::{
        Handoff,
        capsule::{Capsule, Position},
        delta::Patched,
        frames::StreamWriter,
        limits::Limits,
        manifest::Manifest,
        operation::Operation,
        payload::Head,
    },
};

pub const LIMITS: Limits = Limits { bytes: 1 << 20, paths: 100, is_relay: false };
pub const DELTA_BASE: &[u8] = b"the earlier version of a file, which a delta copies from";

/// A stream comes out of its frames as it went in.
pub fn frames(bytes: &[u8]) -> bool {
    let mut stream = Vec::new();
    if unframed(bytes).take(LIMITS.bytes).read_to_end(&mut stream).is_err() {
        return false;
    }
    let mut again = Vec::new();
    unframed(&framed(&stream)[..]).read_to_end(&mut again).unwrap();
    assert!(again == stream);
    true
}

pub fn framed(stream: &[u8]) -> Vec<u8> {
    let mut framed = Vec::new();
    let mut writer =
        StreamWriter::new(|kind, body: &[u8]| framed.write_all(&git_handoff::sidecar::frames::encode(kind, body)));
    writer.write_all(stream).and_then(|()| writer.finish()).unwrap();
    framed
}

/// Whatever follows the banner, a link yields messages and then a fault, and never waits.
pub fn messages(bytes: &[u8]) -> bool {
    let said = [format!("git-handoff protocol {PROTOCOL}\n").as_bytes(), bytes].concat();
    let mut link = Link::new(io::Cursor::new(said), io::sink(), Duration::from_secs(60));
    let mut is_understood = false;
    while let Ok(message) = link.receive::<serde_json::Value>() {
        is_understood |= serde_json::from_value::<Request>(message.clone()).is_ok();
        is_understood |= serde_json::from_value::<Reply>(message).is_ok();
    }
    assert!(link.fault.is_some());
    is_understood
}

/// An accepted head promises no more than the limits.
pub fn payload(mut bytes: &[u8]) -> bool {
    let Ok(Head { handoff: Handoff { manifest, .. }, needs }) = Head::read(&mut bytes, LIMITS) else { return false };
    let pieces = (0..manifest.snapshots.len()).flat_map(|part| manifest.pieces(part)).map(|piece| piece.content.size);
    let sizes = pieces.chain(needs.parts.iter().map(|part| part.history_bytes));
    assert!(sizes.map(u128::from).sum::<u128>() <= LIMITS.bytes.into());
    true
}

/// A delta yields only bytes of its base or of its own.
pub fn delta(bytes: &[u8]) -> bool {
    static BASE: LazyLock<std::fs::File> = LazyLock::new(|| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(DELTA_BASE).map(|()| file).unwrap()
    });
    let mut target = Vec::new();
    let read = Patched::new(BASE.try_clone().unwrap(), &mut &bytes[..]).take(32).read_to_end(&mut target);
    assert!(target.iter().all(|byte| DELTA_BASE.contains(byte) || bytes.contains(byte)));
    read.is_ok()
}

/// Storing a capsule keeps its fingerprint.
pub fn capsule(bytes: &[u8]) -> bool {
    let Ok(capsule) = Capsule::parse(bytes) else { return false };
    let stored = Capsule::parse(&serde_json::to_vec_pretty(&capsule).unwrap()).unwrap();
    assert_eq!((stored.fingerprint(), stored.link()), (capsule.fingerprint(), capsule.link()));
    true
}

/// Under a capsule that vouches for it, an accepted manifest has only paths that stay in their folder.
pub fn manifest(bytes: &[u8]) -> bool {
    let Ok(claimed) = serde_json::from_slice::<Manifest>(bytes) else { return false };
    let id = "0".repeat(24);
    let capsule = serde_json::json!({
        "format": 1, "id": id, "time": 0, "kind": "handoff", "lane": id, "lineage": [],
        "source": { "clone": id, "machine": "", "user": "", "path": "" },
        "repository": { "remotes": [], "roots": [], "hash": "sha1" },
        "position": claimed.snapshots.first().map(|top| &top.position),
        "tally": git_handoff::sidecar::capsule::Tally::default(),
        "note": "", "brief": "", "conversations": [], "manifest": Digest::of(bytes),
    });
    let Ok(Handoff { manifest, .. }) = Handoff::parse(capsule.to_string().as_bytes(), bytes.into()) else {
        return false;
    };
    let mut paths: Vec<_> = manifest.attachments.iter().map(|attachment| &attachment.name).collect();
    for snapshot in &manifest.snapshots {
        paths.extend(snapshot.entries.iter().map(|entry| &entry.path));
        paths.extend(snapshot.retired.iter().map(|retired| &retired.path));
        paths.extend(snapshot.submodule.iter().flat_map(|submodule| [&submodule.path, &submodule.name]));
    }
    for name in paths.iter().flat_map(|path| path.split(|byte| *byte == b'/')) {
        assert!(!matches!(&name.to_ascii_lowercase()[..], b"" | b"." | b".." | b".git") && !name.contains(&0));
    }
    true
}

/// The bytes are a file's name, a line break and its text, on the branch `topic`. An accepted file hides no command,
/// and stays acceptable on a branch of another name.
pub fn operation(bytes: &[u8]) -> bool {
    let Some(at) = bytes.iter().position(|byte| *byte == b'\n') else { return false };
    let (name, text) = (String::from_utf8_lossy(&bytes[..at]).into_owned(), &bytes[at + 1..]);
    let commits = text.split(u8::is_ascii_whitespace).filter_map(|word| git_handoff::git::Oid::parse(word).ok());
    let operation =
        Operation { files: [(name.clone(), text.into())].into(), commits: commits.collect(), ..Operation::default() };
    let on = |branch: &str| Position { branch: Some(branch.into()), ..Position::default() };
    if operation.check(&on("topic")).is_err() {
        return false;
    }
    assert!(!name.contains("..") && name.matches('/').count() <= 1);
    if name.ends_with("todo") {
        let lines = text.split(|byte| *byte == b'\n');
        let commands = lines.filter_map(|line| line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty()));
        assert_eq!(commands.filter(|word| matches!(*word, b"exec" | b"x")).count(), operation.exec_lines().len());
    }
    operation.renamed(Some("topic"), Some("other")).check(&on("other")).unwrap();
    true
}
