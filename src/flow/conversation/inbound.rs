//! Checks what the agents added to a handoff, before anything lands.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::{
    Extent,
    cargo::{self, EXTRAS, SKILLS},
    runs,
    sequel::Owed,
};
use crate::{
    agent::{Activity, Agents, Conversation, Standing},
    base::{
        blocker::{AGAIN, Blocker, Blockers},
        bytes::Bytes,
    },
    flow::Options,
    git::Repo,
    landing::plan::Resolution,
    route::{Destination, Route},
    sidecar::{Handoff, invalid},
};

/// A handoff that is about to land.
pub struct Inbound<'a> {
    pub top: &'a Repo,
    /// Its worktree, which a dry run does not make.
    pub root: &'a Path,
    pub handoff: &'a Handoff,
    /// What this worktree last sent or landed.
    pub base: Option<&'a Handoff>,
    /// It came under a key that somebody else may have.
    pub is_shared: bool,
    pub options: &'a Options,
}

#[derive(Default)]
pub struct Checked {
    pub owed: Owed,
    pub conflicts: Vec<Bytes>,
    pub notices: Vec<String>,
}

/// Skills act beyond the repository, and only a seal shows that unasked ones are the user's own.
pub fn check_asked_for(handoff: &Handoff, source: &Destination, options: &Options) -> Result<()> {
    let is_sealed = matches!(source.route, Route::Relay(_) | Route::File(_));
    if is_sealed || options.agents.skills || cargo::attachments(handoff, SKILLS).next().is_none() {
        return Ok(());
    }
    let title = format!("{} sent skills that were not asked for", source.name);
    Err(Blocker::new("needs-confirmation", title, format!("{AGAIN} --with-skills")).into())
}

impl Inbound<'_> {
    /// Writes nothing.
    pub fn check(&self, blockers: &mut Blockers) -> Result<Checked> {
        let (wishes, mut checked) = (&self.options.agents, Checked::default());
        let conversations = cargo::conversations(&self.handoff.capsule)?;
        if let Extent::These(ids) = &wishes.extent {
            for id in ids.iter().filter(|id| conversations.iter().all(|came| came.id != **id && came.agent != **id)) {
                let title = format!("the handoff has no conversation {}", Bytes::from(id.as_str()));
                blockers.add(Blocker::new("conversation-unknown", title, format!("{AGAIN} --conversation brief")));
            }
        }
        if conversations.is_empty() && self.handoff.manifest.attachments.is_empty() && wishes.run.is_none() {
            return Ok(checked);
        }
        let agents = super::agents(&self.top.config, self.root)?;
        for conversation in &conversations {
            if matches!(wishes.extent, Extent::Brief | Extent::Nothing) {
                checked.notices.push(format!("The {} was not installed.", conversation.describe()));
            } else {
                blockers.absorb(self.check_conversation(&agents, conversation, &mut checked))?;
            }
        }
        self.check_extras(&agents, &mut checked)?;
        let skills = cargo::files(self.top, self.handoff, SKILLS)?;
        if !skills.is_empty() && self.is_shared && !wishes.skills {
            checked.notices.push("Its skills were not installed: under a named key, that takes --with-skills.".into());
        } else if !skills.is_empty() {
            let new = agents.check_skills(&skills).map_err(invalid);
            checked.owed.skills = blockers.absorb(new)?.is_some_and(|new| new > 0);
        }
        if let Some(run) = &wishes.run {
            blockers.absorb(agents.check_run(&runs::completed(run, self.top, &agents, &conversations)))?;
        }
        (checked.owed.run, checked.owed.theirs) = (wishes.run.is_some(), self.options.resolution == Resolution::Theirs);
        Ok(checked)
    }

    fn check_conversation(&self, agents: &Agents, conversation: &Conversation, checked: &mut Checked) -> Result<()> {
        let group = cargo::group(conversation);
        let versions =
            |handoff| cargo::attachments(handoff, &group).map(|file| (&file.name, &file.content)).collect::<Vec<_>>();
        match agents.check(conversation, &cargo::files(self.top, self.handoff, &group)?)? {
            Standing::AgentMissing => checked.notices.push(format!(
                "{} is not installed at the destination. Once it is, `git handoff resume` there installs its conversation.",
                agents.label(&conversation.agent)
            )),
            // As with a file that only this side has edited.
            Standing::Conflict if self.base.is_some_and(|base| versions(base) == versions(self.handoff)) => {
                let name = conversation.describe();
                checked.notices.push(format!("The {name} went on only at the destination, whose copy was kept."));
            }
            Standing::Conflict if self.options.resolution != Resolution::Theirs => {
                checked.conflicts.push(conversation.conflict_name());
            }
            standing => {
                let replaced = matches!(standing, Standing::Extends | Standing::Conflict);
                let local = replaced.then(|| agents.local_copy(conversation)).transpose()?.flatten();
                if local.map(|local| agents.activity(&local)).transpose()? == Some(Activity::Open) {
                    checked.notices.push(format!(
                        "Close the window that has the {} open: it will not show the new turns, and a prompt there forks it.",
                        conversation.describe()
                    ));
                }
                checked.owed.conversations.push(conversation.clone());
            }
        }
        Ok(())
    }

    fn check_extras(&self, agents: &Agents, checked: &mut Checked) -> Result<()> {
        let folder = cargo::extras_folder(self.top, self.handoff.capsule.lane);
        let files = cargo::files(self.top, self.handoff, EXTRAS)?;
        agents.check_extras(&folder, &files).map_err(invalid)?;
        let before: BTreeMap<_, _> = self
            .base
            .into_iter()
            .flat_map(|base| cargo::attachments(base, EXTRAS))
            .map(|file| (&file.name, &file.content))
            .collect();
        for file in cargo::attachments(self.handoff, EXTRAS) {
            if before.get(&file.name) != Some(&&file.content) || !folder.join(file.name.as_path()).exists() {
                checked.owed.extras.insert(file.name.clone());
            }
        }
        if !files.is_empty() {
            checked.notices.push(format!("The files from outside the repository are in {}", folder.display()));
        }
        Ok(())
    }
}
