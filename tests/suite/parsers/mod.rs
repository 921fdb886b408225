//! A short, seeded run of each fuzz target, on mutations of a real handoff.

mod targets;

use std::{fs, path::PathBuf, sync::LazyLock};

use git_handoff::{
    base::id::Id,
    custody::verdict::Verdict,
    flow::{
        Options,
        message::{Intent, Open, Reply, Request},
    },
    git::Repo,
    sidecar::{
        frames::{self, Kind, read_record},
        manifest::Manifest,
        payload::{Head, read_body},
    },
};

use crate::{hostile::forgery::genuine_payload, support::World};

const ROUNDS: usize = 3000;
const WORDS: [&[u8]; 14] = [
    b"..",
    b"/",
    b"/../",
    b".git/",
    b".GIT",
    b"\\\\xff",
    b"\\u0000",
    b"\n",
    b"\r",
    b"\nexec ",
    b"\"",
    b"null",
    b"18446744073709551615",
    &[0xff; 8],
];

/// A rebase that has stopped at a conflict, with a staged, an untracked and a deleted file, and a symlink.
static PAYLOAD: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let laptop = World::new().laptop;
    laptop.sh("git branch topic; save b.txt main; git checkout -q topic; save b.txt topic; save e.txt later
        fails git rebase -x true --strategy ort main
        echo staged >dir/d.txt; git add dir; echo untracked >notes; rm c.txt; ln -s a.txt link");
    genuine_payload(&laptop).0
});

fn record(place: usize) -> Vec<u8> {
    let mut rest = &PAYLOAD[..];
    std::iter::repeat_with(|| read_record(&mut rest, u64::MAX, "a record").unwrap()).nth(place).unwrap()
}

fn mutated(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let (end, from) = (bytes.len().min(start + random.usize(..12)), random.usize(..seed.len()));
        match random.u8(..12) {
            0 => bytes.truncate(start),
            1 => _ = bytes.drain(start..end),
            2 | 3 => _ = bytes.splice(start..end, seed[from..].iter().copied().take(end - start)),
            4..8 => _ = bytes.splice(start..start, WORDS[random.usize(..WORDS.len())].iter().copied()),
            _ => bytes.get_mut(start).into_iter().for_each(|byte| *byte ^= 1 << random.u8(..8)),
        }
    }
    bytes
}

/// With `GIT_HANDOFF_FUZZ_CORPUS`, also writes the seeds there for `cargo fuzz`.
fn run(name: &str, target: fn(&[u8]) -> bool, seeds: &[Vec<u8>]) {
    let corpus = std::env::var_os("GIT_HANDOFF_FUZZ_CORPUS").map(|folder| PathBuf::from(folder).join(name));
    for (at, seed) in seeds.iter().enumerate() {
        assert!(target(seed), "a seed is refused: {}", seed.escape_ascii());
        if let Some(corpus) = &corpus {
            fs::create_dir_all(corpus).and_then(|()| fs::write(corpus.join(format!("seed-{at}")), seed)).unwrap();
        }
    }
    let mut random = fastrand::Rng::with_seed(4);
    let is_accepted = |round: &usize| {
        let bytes = mutated(&seeds[round % seeds.len()], &mut random);
        std::panic::catch_unwind(|| target(&bytes)).unwrap_or_else(|_| panic!("on {}", bytes.escape_ascii()))
    };
    let accepted = (0..ROUNDS).filter(is_accepted).count();
    assert!((1..ROUNDS).contains(&accepted), "{accepted} were accepted, so the mutations try only one side");
}

#[test]
fn frames() {
    let plain = [(Kind::Data, &b"plain"[..]), (Kind::Heartbeat, b""), (Kind::End, b"")];
    let plain = plain.map(|(kind, body)| frames::encode(kind, body)).concat();
    run("frames", targets::frames, &[targets::framed(&record(0)), plain]);
}

#[test]
fn messages() {
    let messages = [
        serde_json::to_vec(&Request::Open(Open::default())),
        serde_json::to_vec(&Request::Offer { options: Options::default(), purpose: Intent::Land }),
        serde_json::to_vec(&Reply::Verdict(Verdict::Accepted { nonce: Id([1; 12]) })),
        serde_json::to_vec(&Reply::Done(Box::default())),
    ];
    let in_two_frames = |json: Vec<u8>| {
        [frames::encode(Kind::MessageStart, &json[..4]), frames::encode(Kind::Message, &json[4..])].concat()
    };
    run("messages", targets::messages, &messages.map(|json| in_two_frames(json.unwrap())));
}

#[test]
fn payload() {
    run("payload", targets::payload, std::slice::from_ref(&PAYLOAD));
}

#[test]
fn delta() {
    let numbers = |numbers: [u64; 2]| numbers.map(u64::to_be_bytes).concat();
    run(
        "delta",
        targets::delta,
        &[[numbers([4, 20]), numbers([u64::MAX, 3]), b"NEW".into(), numbers([0, 9])].concat()],
    );
}

#[test]
fn capsule() {
    run("capsule", targets::capsule, &[record(0)]);
}

#[test]
fn manifest() {
    run("manifest", targets::manifest, &[record(1)]);
}

#[test]
fn operation() {
    let manifest: Manifest = serde_json::from_slice(&record(1)).unwrap();
    let files = manifest.top().operation.files.iter().map(|(name, text)| [name.as_bytes(), b"\n", text].concat());
    let others = [
        "sequencer/opts\n[options]\n\tstrategy = ort\n\tsignoff = true\n",
        "rebase-apply/apply-opt\n '--whitespace=fix' '-p2'\n",
        "rebase-merge/refs-to-delete\nrefs/rewritten/onto\n",
        "BISECT_START\ntopic\n",
    ];
    run("operation", targets::operation, &files.chain(others.map(Vec::from)).collect::<Vec<_>>());
}

/// The body needs a repository and starts Git, so it has a run of its own.
#[test]
fn any_change_to_a_body_is_refused() {
    let World { laptop, desk, .. } = World::new();
    laptop.sh("echo staged >b.txt; git add b.txt; seq 30 >a.txt; echo x >notes");
    let (payload, repo) = (genuine_payload(&laptop).0, Repo::open(&desk.folder).unwrap());
    let mut body = &payload[..];
    let Head { handoff, needs } = Head::read(&mut body, targets::LIMITS).unwrap();
    let read = |mut body: &[u8]| read_body(&handoff, &needs, &[Some(&repo)], &mut body);
    let mut random = fastrand::Rng::with_seed(5);
    for changed in (0..300).map(|_| mutated(body, &mut random)).filter(|changed| changed != body) {
        assert!(read(&changed).is_err(), "{}", changed.escape_ascii());
    }
    read(body).unwrap();
}
