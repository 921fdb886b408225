//! What a clone remembers of a sandbox instance, from before it is made until it is known to be gone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lane::Lane;
use crate::base::{bytes::Bytes, id::Id};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub sandbox: String,
    pub id: String,
    /// The lane that it was made for, which it may outlive.
    pub lane: Id,
    /// The checkout in it.
    pub path: Bytes,
    pub time: u64,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// `create` may have run.
    Creating,
    /// `create` failed, and may have left a part.
    Broken,
    /// No lane is known to have landed in it.
    Ready,
    Used,
    /// All that it held has landed here, by these handoffs. Only this allows `destroy`.
    Receipt(Vec<Id>),
}

pub fn has_landed(lanes: &BTreeMap<Id, Lane>, handoff: Id) -> bool {
    lanes.values().any(|lane| lane.tenure.arrival.is_none() && lane.tenure.has_seen(handoff))
}

impl Instance {
    /// A receipt is void once a landing that it names has been undone.
    pub(super) fn check_receipt(&mut self, lanes: &BTreeMap<Id, Lane>) {
        if matches!(&self.stage, Stage::Receipt(handoffs) if !handoffs.iter().all(|id| has_landed(lanes, *id))) {
            self.stage = Stage::Used;
        }
    }

    pub fn has_receipt(&self) -> bool {
        matches!(self.stage, Stage::Receipt(_))
    }

    pub fn may_hold_work(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Used)
    }

    pub fn is(&self, other: &Self) -> bool {
        (&self.sandbox, &self.id, self.lane) == (&other.sandbox, &other.id, other.lane)
    }

    /// As a `<where>`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.sandbox, self.id)
    }
}
