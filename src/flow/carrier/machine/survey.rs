//! Asks a machine what it holds.

use anyhow::Result;

use super::{Machine, unexpected};
use crate::{
    base::id::Id,
    custody::{store::Store, tenure::Custody},
    flow::{
        Options,
        depart::settle,
        message::{Reply, Request, Wanted},
        status::Remote,
    },
};

impl Machine<'_> {
    /// Also settles the offers that it has decided.
    pub(super) fn status(&mut self, store: &mut Store<'_>, work_for: Option<&Options>) -> Result<Remote> {
        let is_open = |custody: &Custody| matches!(custody, Custody::Offered { .. });
        let open = store.state.lanes.iter().filter(|(_, lane)| is_open(&lane.tenure.custody));
        let open: Vec<(Id, Id)> =
            open.filter_map(|(lane, record)| Some((*lane, record.tenure.fencing_id()?))).collect();
        let (about, options) = (open.iter().map(|(_, id)| *id).collect(), work_for.cloned().unwrap_or_default());
        self.send(&Request::Status { about, with_work: work_for.is_some(), options })?;
        let decider = self.meet(store)?;
        let (lanes, verdicts) = match self.receive()? {
            Reply::Status { lanes, verdicts } => (lanes, verdicts),
            other => return unexpected(&other),
        };
        for (lane, id) in open {
            if let Some((_, verdict)) = verdicts.iter().find(|(about, _)| *about == id) {
                settle(store, lane, id, decider, *verdict)?;
            }
        }
        Ok(Remote { lanes, ..Remote::default() })
    }

    /// Those that it holds and that have work, or are fenced here.
    pub(super) fn lanes_to_take(&mut self, store: &mut Store<'_>, options: &Options) -> Result<Vec<Wanted>> {
        let owed: Vec<Id> =
            store.state.lanes.iter().filter(|(_, lane)| lane.tenure.is_fenced()).map(|(id, _)| *id).collect();
        let lanes = self
            .status(store, Some(options))?
            .lanes
            .into_iter()
            .filter(|lane| ["here", "preparing"].contains(&lane.state.as_str()));
        let lanes = lanes.filter(|lane| lane.has_work || lane.lane.is_some_and(|id| owed.contains(&id)));
        Ok(lanes
            .map(|lane| Wanted { branch: lane.branch, lane: lane.lane, is_apart: !lane.current, ..Wanted::default() })
            .collect())
    }
}
