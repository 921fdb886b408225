//! After a pull: take stock of the instance, write the receipt, and only then destroy.

use anyhow::{Context, Result};

use super::SandboxCarrier;
use crate::{
    base::{blocker::PEER, text::shell_word},
    custody::{
        instance::{Instance, Stage},
        store::Store,
    },
    flow::{
        Options,
        carrier::{Carrier, machine::unexpected},
        message::{Reply, Request},
        report::Report,
        sandbox::{current_lane, instance_of, lane_in, leftovers::Proof, life},
    },
};

impl SandboxCarrier<'_> {
    /// Adds to the report of a pull what became of the instance.
    pub(super) fn welcome(&mut self, store: &mut Store<'_>, mut report: Report, options: &Options) -> Result<Report> {
        let lane = report
            .branch
            .as_deref()
            .map_or_else(|| current_lane(self.repo, &store.state), |branch| Ok(store.state.lane_of_branch(branch)))?;
        let resumed = || instance_of(&store.state, &self.sandbox, lane).filter(|_| !report.unchanged);
        let Some(instance) = self.source.take().or_else(resumed).filter(|_| !options.dry_run) else {
            return Ok(report);
        };
        if options.keep || !report.marked.is_empty() {
            let pull = format!("git handoff pull {}", shell_word(instance.name()));
            report.notices.push(format!("Kept {}. When you are done with it: {pull}", instance.name()));
            return Ok(report);
        }
        match self.close(store, instance).map_err(|error| self.explain(error)) {
            Ok((is_gone, lines)) => {
                report.unchanged &= !is_gone || report.handoff.is_some();
                report.notices.extend(lines);
            }
            Err(error) if report.unchanged => return Err(error),
            // The lane is home, and that is what the command was for.
            Err(error) => {
                store.reload()?;
                report
                    .notices
                    .push(format!("The instance is not destroyed, and the same command tries again: {error:#}"));
            }
        }
        Ok(report)
    }

    /// Writes the receipt if all has come home. Otherwise returns what has not.
    fn take_stock(&mut self, store: &mut Store<'_>, instance: &Instance) -> Result<Result<Instance, Vec<String>>> {
        let machine = self.reach(store, instance, None)?;
        machine.greeting()?;
        machine.send(&Request::Holdings)?;
        let holdings = match machine.receive()? {
            Reply::Holdings(holdings) => holdings,
            other => return unexpected(&other),
        };
        let (mut left, mut handoffs) = (Vec::new(), Vec::new());
        for holding in holdings {
            match holding.proof {
                _ if !holding.is_home(self.repo, &store.state)? => {
                    left.push(holding.what.replace(PEER, &shell_word(instance.name())));
                }
                Some(Proof::Landed(id)) => handoffs.push(id),
                _ => {}
            }
        }
        // Whatever answers there need not be the checkout that took the lane.
        left.extend(lane_in(&store.state, instance).filter(|_| left.is_empty()).map(|lane| lane.name().to_owned()));
        if !left.is_empty() {
            return Ok(Err(left));
        }
        life::advance(store, instance, Stage::Receipt(handoffs)).map(Ok)
    }

    /// Returns whether the instance is gone, and what to tell the user.
    fn close(&mut self, store: &mut Store<'_>, instance: Instance) -> Result<(bool, Vec<String>)> {
        const SHOWN: usize = 20;
        let name = shell_word(instance.name());
        match if instance.has_receipt() { Ok(instance) } else { self.take_stock(store, &instance)? } {
            Ok(spent) => {
                self.connected = None;
                let said = life::destroy(self.repo, &self.sandbox, &spent).with_context(|| {
                    format!("if {name} is gone already, forget it with `git handoff release --destroy {name}`")
                })?;
                life::forget(store, &spent).map(|()| (true, vec![said]))
            }
            Err(left) => {
                let mut lines = vec![format!("Kept {name}, since not all that it holds has come home:")];
                lines.extend(left.iter().take(SHOWN).map(|what| format!("  {what}")));
                lines.extend((left.len() > SHOWN).then(|| format!("  and {} more", left.len() - SHOWN)));
                lines.push(format!(
                    "To fetch files or stashes, push the lane there again and pull it. To give them up: git handoff release --destroy {name}"
                ));
                Ok((false, lines))
            }
        }
    }
}
