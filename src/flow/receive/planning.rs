//! Plans a received handoff in each of its sites, and finds every reason not to land it.

use anyhow::Result;

use super::Reception;
use crate::{
    base::{
        blocker::{AGAIN, Blocker, Blockers, PEER},
        bytes::Bytes,
        text::{git_in, shell_word, some_of},
    },
    custody::{lane::Lane, store::Store},
    flow::{
        Options,
        conversation::{
            inbound::{Checked, Inbound},
            runs,
        },
        lanes,
    },
    git::{Oid, refs::branch_ref, tree::UnsoundTree},
    landing::{
        draft::{Draft, check_way_to},
        journal::Moves,
        moves::under_another_name,
        observe::Goal,
        site::Site,
        view::View,
    },
    sidecar::{
        Handoff,
        content::Contents,
        invalid, key,
        manifest::Snapshot,
        operation::{Leaving, give_up},
        store,
    },
};

pub struct Plan<'s> {
    pub drafts: Vec<Draft<'s>>,
    pub blockers: Blockers,
    pub agents: Checked,
}

impl Reception {
    pub(super) fn finish_surveys(&mut self) -> Result<()> {
        self.sites.iter_mut().flatten().try_for_each(|site| site.finish_survey().map(drop))
    }

    pub(super) fn record<'s>(&self, store: &'s Store<'_>) -> Option<&'s Lane> {
        self.records.first().map(|id| &store.state.lanes[id])
    }

    /// The last snapshot that this worktree sent or landed, if the incoming lineage holds it.
    pub(super) fn base(&self, store: &Store<'_>) -> Result<Option<Handoff>> {
        let (capsule, top) = (&self.handoff.capsule, &self.top().repo);
        let Some(lane) = self.record(store).filter(|lane| lane.worktree == top.worktree_name()) else {
            return Ok(None);
        };
        // Its own id is the base of a handoff that was taken as a copy before.
        let own = Some(capsule.id).filter(|id| lane.base == Some(*id));
        let last = capsule.lineage.iter().rev().map(|link| link.id).find(|id| lane.snapshots().any(|had| had == *id));
        Ok(own.or(last).map(|id| store::load(top, id)).transpose()?.flatten())
    }

    /// Only after [`Reception::finish_surveys`].
    pub(super) fn plan(&self, store: &Store<'_>, base: Option<&Handoff>, options: &Options) -> Result<Plan<'_>> {
        let mut plan = Plan { drafts: Vec::new(), blockers: Blockers::default(), agents: Checked::default() };
        let top = &self.top().repo;
        let mut safe: Vec<Oid> = self.handoff.capsule.lineage.iter().flat_map(|link| link.commits.clone()).collect();
        let seen_stashes = self.record(store).map_or(&[][..], |lane| &lane.stashes);
        for (site, snapshot) in self.sites.iter().zip(&self.handoff.manifest.snapshots) {
            let Some(site) = site else { continue };
            let contents = Contents { top, repo: &site.repo };
            let is_here = |earlier: &&Snapshot| {
                !site.is_fresh && earlier.position.commit().is_none_or(|commit| site.repo.has_commit(commit))
            };
            let base = base.and_then(|base| base.manifest.snapshot_at(&site.folder)).filter(is_here);
            let stale =
                self.parked.as_ref().and_then(|(_, sent)| sent.manifest.snapshot_at(&site.folder)).filter(is_here);
            safe.extend(base.into_iter().chain(stale).flat_map(Snapshot::commits));
            safe.extend(site.survey().index.submodules().values().map(|item| item.id));

            let branch = if site.folder.is_empty() { &self.branch } else { &snapshot.position.branch };
            let moves = Moves::towards(site, snapshot, branch.as_deref(), seen_stashes)?;
            plan.blockers.absorb(moves.check_nothing_is_lost(site, &safe))?;
            if !site.folder.is_empty() && !site.is_fresh {
                plan.blockers.absorb(lanes::check_submodule_is_held(&site.repo, &site.survey().position))?;
            }
            if options.strict && site.folder.is_empty() {
                self.check_level(site, snapshot, &mut plan.blockers)?;
            }
            if self.unmade_worktree.is_some() {
                break;
            }
            plan.blockers.absorb(site.repo.check_supported().and_then(|()| site.repo.check_index_unlocked()))?;
            let view =
                |earlier: Option<&Snapshot>| earlier.map(|earlier| View::of(contents, earlier, None)).transpose();
            let goal = Goal { incoming: View::of(contents, snapshot, base)?, base: view(base)?, stale: view(stale)? };
            if !site.is_fresh && !site.folder.is_empty() {
                check_way_to(site, &plan.drafts, &Default::default()).map_err(invalid)?;
            }
            let draft = Draft::new(site, goal, moves, options.resolution, &plan.drafts)
                .map_err(|error| if error.is::<UnsoundTree>() { invalid(error) } else { error })?;
            let is_fenced = self.record(store).is_some_and(|lane| lane.tenure.fencing_id().is_some());
            check_idle(&draft, base.or(stale), base.is_some(), is_fenced, &mut plan.blockers);
            plan.blockers.absorb(draft.check_writable())?;
            plan.drafts.push(draft);
        }
        if let Some(lane) = self.record(store).filter(|_| options.agents.run.is_some()) {
            plan.blockers.absorb(runs::check_ended(top, &store.state, lane))?;
        }
        let root = self.unmade_worktree.as_ref().unwrap_or(&top.root);
        let is_shared = self.key.as_ref().is_some_and(|name| name != key::DEFAULT);
        plan.agents =
            Inbound { top, root, handoff: &self.handoff, base, is_shared, options }.check(&mut plan.blockers)?;
        Ok(plan)
    }

    /// What a person would not expect of the landing.
    pub(super) fn remarks(&self, store: &Store<'_>, drafts: &[Draft<'_>]) -> Vec<String> {
        let mut remarks = Vec::from_iter(
            self.parked
                .as_ref()
                .filter(|(id, _)| !self.records.contains(id))
                .map(|(id, _)| format!("The stale copy of {} is parked, to make room.", store.state.lanes[id].name())),
        );
        let dropped: Vec<Bytes> = drafts.iter().flat_map(Draft::dropped_edits).collect();
        if !dropped.is_empty() {
            remarks.push(format!(
                "The other side no longer has the edits to {}, so they go here too; `git handoff undo` puts them back.",
                some_of(&dropped)
            ));
        }
        for (site, snapshot) in self.sites.iter().zip(&self.handoff.manifest.snapshots) {
            let Some(site) = site else { continue };
            for name in snapshot.filters.iter().filter(|name| !site.repo.has_clean_filter(name)) {
                remarks.push(format!("The destination lacks the filter {}. Set it up before you add its files there, or they are committed unfiltered.", shell_word(name)));
            }
            let seen = self.record(store).map_or(&[][..], |lane| &lane.stashes);
            if snapshot.stashes.iter().any(|stash| seen.contains(&stash.id)) {
                remarks.push("A stash that came before is not stored again.".into());
            }
        }
        remarks
    }

    /// `--strict`: a lane that exists here is at the incoming commit already.
    fn check_level(&self, site: &Site, snapshot: &Snapshot, blockers: &mut Blockers) -> Result<()> {
        let Some(branch) = &self.branch else { return Ok(()) };
        let incoming = snapshot.position.tip;
        let Some(here) = site.repo.resolve(&branch_ref(branch))?.filter(|here| Some(*here) != incoming) else {
            return Ok(());
        };
        if site.repo.is_reached(here, incoming.as_slice())? {
            let fix = if self.is_dialled { format!("git handoff ff --on {PEER}") } else { "git handoff ff".into() };
            blockers.add(Blocker::new("lane-behind", "--strict needs the destination's lane at the same commit", fix));
        } else {
            let title = format!("--strict needs the destination's {branch} at the same commit, and it has others");
            let detail = "Publish them and fast-forward the source, or land under another name.";
            blockers.add(Blocker::new("lane-diverged", title, under_another_name(branch)).detail(detail));
        }
        Ok(())
    }

    /// The commands that continuing the rebase would run, less those that left from here.
    pub(super) fn foreign_commands(&self, base: Option<&Handoff>) -> Vec<Bytes> {
        let commands = |handoff: &Handoff| {
            handoff.manifest.snapshots.iter().flat_map(|snapshot| snapshot.operation.exec_lines()).collect::<Vec<_>>()
        };
        let known = base.map(commands).unwrap_or_default();
        commands(&self.handoff).into_iter().filter(|command| !known.contains(command)).collect()
    }
}

pub fn exec_blocker(commands: &[Bytes]) -> Blocker {
    let lines: Vec<String> = commands.iter().map(Bytes::to_string).collect();
    Blocker::new("operation-exec", "the unfinished rebase runs commands when it is continued", format!("{AGAIN} --yes"))
        .detail(lines.join("\n"))
}

/// Without a snapshot to explain them, changes at the destination are somebody's work.
fn check_idle(draft: &Draft<'_>, earlier: Option<&Snapshot>, has_base: bool, is_fenced: bool, blockers: &mut Blockers) {
    let (site, root) = (draft.site, Bytes::from(draft.site.repo.root.as_path()));
    let git = git_in(&root);
    // What a refused cherry-pick or am leaves on a fenced lane is nobody's work.
    let operation = &site.survey().operation;
    let is_explained = (has_base && is_fenced)
        || earlier.is_some_and(|earlier| {
            earlier.operation.name() == operation.name() && earlier.position.commit() == site.survey().position.commit()
        });
    if let Some(name) = operation.name().filter(|_| !is_explained) {
        let fix = match site.is_fresh {
            true => format!("{} {}", site.git_command(), give_up(name, Leaving::FilesAndCommits)),
            false => format!("{git} {}", give_up(name, Leaving::Nothing)),
        };
        blockers.add(
            Blocker::new("lane-dirty", format!("a {name} is unfinished in {root}"), fix)
                .detail("Finish it there, or give it up."),
        );
    }
    let dirty: Vec<Bytes> = if has_base { Vec::new() } else { draft.dirty_paths().collect() };
    if !dirty.is_empty() {
        blockers.add(
            Blocker::new("lane-dirty", format!("{root} has changes of its own"), format!("{git} stash"))
                .detail(some_of(&dirty)),
        );
    }
}
