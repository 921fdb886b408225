//! The receiving side: checking a conversation, installing it, and undoing that.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{
    placement::{self, Incoming, Step, Unsafe},
    relation::Relation,
    saved::Saved,
};
use crate::{
    agent::{Agents, Conversation, File, Standing, adapters::Agent, conversation::is_id, site::real_path},
    base::{
        blocker::{Blocker, Stop},
        bytes::Bytes,
        durable,
    },
};

impl Conversation {
    /// How a list of conflicts names it.
    pub fn conflict_name(&self) -> Bytes {
        format!("{} conversation {}", self.agent, self.id).as_str().into()
    }
}

impl Agents {
    /// Writes nothing. Blocked if the handoff names anything but the conversation's own files, or if the local copy
    /// would change while its agent is at work.
    pub fn check(&self, conversation: &Conversation, files: &[File]) -> Result<Standing> {
        Ok(self.plan(conversation, files)?.map_or(Standing::AgentMissing, |(.., steps)| standing(&steps)))
    }

    /// Checks again, then installs durably, and may be repeated after a crash. A conflict is a [`Stop::Conflict`]
    /// unless `theirs`. What it replaces goes in the folder `saved`, which is for this landing of this conversation
    /// alone. Returns the standing that it met.
    pub fn install(&self, conversation: &Conversation, files: &[File], theirs: bool, saved: &Path) -> Result<Standing> {
        let Some((agent, incoming, steps)) = self.plan(conversation, files)? else { return Ok(Standing::AgentMissing) };
        let standing = standing(&steps);
        ensure!(theirs || standing != Standing::Conflict, Stop::Conflict(vec![conversation.conflict_name()]));
        durable::create_folders(&incoming.folder)?;
        let mut saved = Saved::open(saved)?;
        saved.conversation = Some(conversation.clone());
        agent.install(&self.site, &incoming, &steps, &mut saved)?;
        Ok(standing)
    }

    /// Puts back what [`Self::install`] or [`Self::install_skills`] kept in `saved`, and takes away what they added.
    /// What that replaces is kept in `saved/undone`. May be repeated, and does nothing if nothing was saved.
    pub fn restore(&self, saved: &Path) -> Result<()> {
        let saved = Saved::open(saved)?;
        match &saved.conversation {
            Some(conversation) => {
                self.check_at_rest(conversation)?;
                self.known(&conversation.agent)?.restore(&self.site, conversation, &saved)?;
            }
            None => saved.put_back()?,
        }
        saved.close()
    }

    /// Validates the description, and says where its agent is to run.
    pub(in crate::agent) fn launch_folder(&self, conversation: &Conversation) -> Result<PathBuf> {
        let Conversation { id, folder, .. } = conversation;
        ensure!(is_id(id), Unsafe(format!("{} is not an id", Bytes::from(id.as_str()))));
        ensure!(folder.is_empty() || placement::is_plain(folder), Unsafe(format!("{folder} is not in the worktree")));
        let path: PathBuf = self.site.worktree.join(folder.as_path()).components().collect();
        let is_usable =
            real_path(&path) == path && !path.ancestors().any(|above| above.is_symlink() || above.is_file());
        Ok(if is_usable { path } else { self.site.worktree.clone() })
    }

    fn plan<'a>(&self, conversation: &'a Conversation, files: &'a [File]) -> Result<Option<Plan<'_, 'a>>> {
        let plan = || {
            let folder = self.launch_folder(conversation)?;
            placement::check_names(files)?;
            ensure!(!files.is_empty(), Unsafe("it has no transcript".into()));
            let Some(agent) = self.named(&conversation.agent).filter(|agent| agent.is_present(&self.site)) else {
                return Ok(None);
            };
            let incoming = Incoming { conversation, id: &conversation.id, folder, files };
            let steps = agent.plan(&self.site, &incoming)?;
            if !matches!(standing(&steps), Standing::New | Standing::Same) {
                self.check_at_rest(conversation)?;
            }
            Ok(Some((agent, incoming, steps)))
        };
        plan().map_err(|error: anyhow::Error| match error.downcast_ref::<Unsafe>() {
            Some(Unsafe(why)) => {
                let title = format!("the {} conversation cannot be installed safely", self.label(&conversation.agent));
                Blocker::new("conversation-unsafe", title, self.brief_instead()).detail(why).into()
            }
            None => error,
        })
    }

    /// An agent at work would go on writing to the file that was replaced.
    fn check_at_rest(&self, conversation: &Conversation) -> Result<()> {
        match self.local_copy(conversation)? {
            Some(found) if self.activity(&found)?.is_busy() => {
                let title = format!(
                    "{} is at work in the copy of the conversation that would be replaced",
                    self.label(&found.agent)
                );
                Err(Blocker::new("conversation-in-use", title, self.site.rerun_with("").trim_end())
                    .detail("let its turn end first")
                    .into())
            }
            _ => Ok(()),
        }
    }
}

type Plan<'s, 'a> = (&'s dyn Agent, Incoming<'a>, Vec<Step>);

fn standing(steps: &[Step]) -> Standing {
    match steps.iter().map(|step| step.relation).max() {
        Some(Relation::Conflict) => Standing::Conflict,
        _ if steps.first().is_some_and(|step| step.relation == Relation::New) => Standing::New,
        Some(Relation::Same) | None => Standing::Same,
        Some(_) => Standing::Extends,
    }
}
