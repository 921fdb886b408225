//! Three clones and a relay, reduced to what each has on disk about one lane.

use git_handoff::{
    base::id::Id,
    custody::{
        slot::Slot,
        tenure::{Custody, Tenure},
        verdict::{Subject, Verdicts},
    },
    sidecar::capsule::{Link, next_number},
};

pub const CLONES: usize = 3;

pub fn clone_id(clone: usize) -> Id {
    Id([clone as u8; 12])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    PushedTo(usize),
    PulledBy(usize),
    Relay,
}

/// A capsule. Once it exists, a message about it may turn up at any time, any number of times.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handoff {
    pub sender: usize,
    pub route: Route,
    pub link: Link,
    pub lineage: Vec<Link>,
}

impl Handoff {
    pub fn subject(&self) -> Subject {
        Subject { id: self.link.id, sender: self.link.sender, lane: Id([0xff; 12]) }
    }
}

/// The part of a lane's record that a landing replaces and `undo` puts back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    pub tenure: Tenure,
    /// The relay's sequence number, which stands for its commit, before the open offer; and whether it was seen there.
    pub relay_offer: Option<(u64, bool)>,
    /// A clone that never had the lane is free to commit, but not on this lane.
    pub has_held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Checkout {
    pub record: Record,
    pub verdicts: Verdicts,
    pub seen: u64,
    /// The journals: each landed handoff, and the record from before it.
    pub landings: Vec<(Id, Record)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub clones: [Checkout; CLONES],
    pub handoffs: Vec<std::rc::Rc<Handoff>>,
    pub slot: Slot,
    /// Updates on their way to the relay, each leased on its present value.
    pub swaps: Vec<Slot>,
    /// A landing from the relay was undone. The relay has dropped the content, so `undo` names `release --force`.
    pub needs_force: bool,
}

impl World {
    pub fn first() -> Self {
        let mut world = Self::default();
        world.clones[0].record.has_held = true;
        world
    }

    pub fn tenure(&mut self, clone: usize) -> &mut Tenure {
        &mut self.clones[clone].record.tenure
    }

    pub fn handoff(&self, id: Id) -> std::rc::Rc<Handoff> {
        self.handoffs.iter().find(|handoff| handoff.link.id == id).expect("ids come from handoffs").clone()
    }

    /// `Departure::capture`.
    pub fn capture(&mut self, sender: usize, route: Route) -> std::rc::Rc<Handoff> {
        let (id, lineage) = (Id([0x10 + self.handoffs.len() as u8; 12]), self.tenure(sender).lineage.clone());
        let link = Link { id, number: next_number(&lineage), sender: clone_id(sender), commits: Vec::new() };
        self.handoffs.push(Handoff { sender, route, link, lineage }.into());
        self.handoff(id)
    }

    pub fn holders(&self) -> usize {
        self.clones.iter().filter(|clone| clone.record.has_held && !clone.record.tenure.is_fenced()).count()
    }

    /// Somebody can work, and no clone is left in the middle of anything.
    pub fn is_at_rest(&self) -> bool {
        let is_idle = |tenure: &Tenure| {
            tenure.arrival.is_none() && matches!(tenure.custody, Custody::Here | Custody::Away { .. })
        };
        self.holders() == 1 && self.clones.iter().all(|clone| is_idle(&clone.record.tenure))
    }
}
