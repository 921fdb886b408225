//! What two machines say to each other. The dialling side asks, and never waits before it must:
//!
//! ```text
//! push:  Open, Offer, payload  ->     pull:  Open, Fetch  ->
//!        Commit ->                           <- Greeting, Offered, payload
//!        <- Greeting, Done                   Claim ->
//!                                            <- Verdict
//! ```
//!
//! `Commit` waits for the other side's banner, and on a first meeting for its greeting.
//! A payload is sent on a guess at what the other side has. `Lack` says that the guess was wrong, and it is sent again.

use serde::{Deserialize, Serialize};

use super::{Options, conversation::watch::Watch, report::Report, status::LaneStatus};
use crate::{
    agent::RunOptions,
    base::{blocker::Stop, bytes::Bytes, id::Id},
    custody::{
        tenure::Decider,
        verdict::{Subject, Verdict},
    },
    git::{Oid, object::HashKind},
    sidecar::capsule::Identity,
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Open(Open),
    /// A payload follows.
    Offer {
        options: Options,
        purpose: Intent,
    },
    /// The sender's fence is durable, so the offer may be decided, by this clone alone.
    Commit(Decider),
    Fetch {
        wanted: Wanted,
        options: Options,
        asker: Asker,
    },
    Lack(Lack),
    Claim {
        subject: Subject,
        claimant: Id,
    },
    /// The puller does not want what was offered.
    Decline,
    Withdraw(Subject),
    /// With the handoffs whose verdicts are wanted.
    Status {
        about: Vec<Id>,
        with_work: bool,
        /// Says what else counts as work.
        #[serde(default)]
        options: Options,
    },
    /// Take the steps that are left of a handoff that has landed, and with `run` start its turn.
    Finish {
        handoff: Id,
        run: Option<RunOptions>,
    },
    Watch(Watch),
    /// To a sandbox, before a lane first lands there.
    NoteFirstRefs,
    /// To a sandbox, before it is destroyed.
    Holdings,
    /// In place of `Open`: a name for the default key that tells nothing of it, to compare with our own.
    KeyTag(Id),
    Pair {
        name: String,
        code: String,
        replace: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Greeting(Greeting),
    /// The path is a bare repository.
    Relay,
    /// A payload follows. The report has what the source wants to add.
    Offered(Box<Report>),
    Lack(Lack),
    Done(Box<Report>),
    Verdict(Verdict),
    Holdings(Vec<super::sandbox::leftovers::Holding>),
    KeyTag(Option<String>),
    /// A piece of what is being watched.
    Output(Bytes),
    Status {
        lanes: Vec<LaneStatus>,
        verdicts: Vec<(Id, Verdict)>,
    },
    Stopped {
        stop: Stop,
        refused: Refused,
    },
}

/// What a stop proves about the handoff that was offered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refused {
    /// It may have landed all the same.
    Unproven,
    /// This copy of it did not land, and will not.
    ThisTime,
    /// Its id is refused durably, so no earlier copy can land either.
    ForGood,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Intent {
    Land,
    FastForward,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Open {
    pub path: Option<Bytes>,
    /// Where to look first when there is no path.
    pub hints: Vec<Bytes>,
    /// `None` from a side that has no repository yet.
    pub identity: Option<Identity>,
    /// Make the repository if it is missing.
    pub clone: Option<Cloning>,
    /// A landing is on its way, so the worktree is worth scanning at once.
    pub expect_offer: bool,
    /// The dialling clone, which holds its own lock meanwhile.
    pub asker: Option<Id>,
    /// The dialling side is a folder on the same machine.
    pub is_local: bool,
    pub patience: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cloning {
    /// Without credentials.
    pub origin: Option<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub clone: Id,
    pub root: Bytes,
    pub hash: HashKind,
    /// Without credentials, and only for a side that has no repository yet.
    pub origin: Option<String>,
}

/// Which lane a pull is after.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wanted {
    pub branch: Option<String>,
    /// The puller's own lane, which is taken if the other side has it and no branch is named.
    pub lane: Option<Id>,
    /// The clone that this branch was handed to, which must not answer with another in its place.
    pub owed_by: Option<Id>,
    /// For `ff`.
    pub commits_only: bool,
    /// It is not in the checkout that was dialled, so `--all` keeps it out of this one too.
    #[serde(skip)]
    pub is_apart: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Asker {
    pub clone: Id,
    pub name: String,
    /// The last handoff of each of its lanes.
    pub latest: Vec<Id>,
}

/// What the receiver really has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lack {
    /// For each snapshot; `None` where what was assumed is there.
    pub landmarks: Vec<Option<Vec<Oid>>>,
    pub has_basis: bool,
}
