//! The sending side: which conversations go, whether they are at rest, and their files.

use std::{cmp::Reverse, path::Path, sync::PoisonError};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    agent::{
        Activity, Agents, Conversation, File, Found,
        adapters::{Agent, Wanted},
        brief::summary::{Summary, one_line},
        conversation::is_id,
        records,
    },
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        clock, text,
    },
    sidecar::manifest::LeftBehind,
};

pub const TRANSCRIPT_LIMIT: u64 = 256 << 20;
const RECENT: u64 = 7 * clock::DAY;

pub struct Export {
    pub conversation: Conversation,
    /// Most are the agent's own files, to which it may append: copy each once, and hash the copy.
    pub files: Vec<File>,
    /// What the conversation refers to that cannot travel.
    pub left_behind: Vec<LeftBehind>,
}

impl Agents {
    /// The conversations that travel, newest first: those in `ids`, or if it is empty each agent's newest of the
    /// last week; and those of `carried`, which came with the lane, that are installed here.
    pub fn find(&self, ids: &[String], carried: &[Conversation]) -> Result<Vec<Found>> {
        let (mut found, mut blockers) = (Vec::new(), Blockers::default());
        for id in ids {
            let wanted = Wanted::Id { id, folder: &self.site.worktree };
            let mut matches =
                self.all().filter(|_| is_id(id)).filter_map(|agent| agent.find(&self.site, wanted).transpose());
            match matches.next().transpose()? {
                Some(conversation) => found.push(conversation),
                None if carried.iter().any(|conversation| conversation.id == *id) => {}
                None => {
                    let title = format!("this lane has no conversation {}", Bytes::from(id.as_str()));
                    blockers.add(Blocker::new("conversation-unknown", title, self.brief_instead()));
                }
            }
        }
        blockers.check()?;
        for agent in self.all().filter(|_| ids.is_empty()) {
            found.extend(agent.find(&self.site, Wanted::Since(clock::now().saturating_sub(RECENT)))?);
        }
        for conversation in carried {
            if !found.iter().any(|known| known.agent == conversation.agent && known.id == conversation.id) {
                found.extend(self.local_copy(conversation)?);
            }
        }
        found.sort_by_key(|found| (Reverse(found.used), found.agent.clone(), found.id.clone()));
        found.dedup();
        Ok(found)
    }

    /// This lane's copy of a conversation that a capsule describes.
    pub fn local_copy(&self, conversation: &Conversation) -> Result<Option<Found>> {
        match (self.named(&conversation.agent), self.launch_folder(conversation)) {
            (Some(agent), Ok(folder)) => agent.find(&self.site, Wanted::Id { id: &conversation.id, folder: &folder }),
            _ => Ok(None),
        }
    }

    /// Cheap enough to poll, for `--wait`.
    pub fn activity(&self, found: &Found) -> Result<Activity> {
        self.known(&found.agent)?.activity(&self.site, found)
    }

    /// Whether that conversation's own turn is running this command, which therefore cannot wait for the turn to end.
    pub fn is_caller(&self, found: &Found) -> bool {
        self.named(&found.agent).is_some_and(|agent| agent.is_caller(&self.site, &found.id))
    }

    /// The blocker for a conversation that is not at rest.
    pub fn busy(&self, found: &Found) -> Result<Option<Blocker>> {
        let (code, state, option) = match self.activity(found)? {
            Activity::Idle | Activity::Open => return Ok(None),
            Activity::MidTurn => ("agent-busy", "is in the middle of a turn", "--wait"),
            Activity::Subagent => ("agent-subagent", "has a subagent running", "--wait"),
            Activity::Approval => ("agent-approval", "is waiting for an approval: answer it", "--wait"),
        };
        let blocker = Blocker::new(code, format!("{} {state}", self.label(&found.agent)), self.site.rerun_with(option));
        Ok(Some(blocker.detail("--wait waits for the turn to end; --stop ends it at its next tool call")))
    }

    /// Blocked if a transcript is past [`TRANSCRIPT_LIMIT`].
    pub fn export(&self, found: &Found) -> Result<Export> {
        let agent = self.known(&found.agent)?;
        self.check_size(agent, &agent.transcript(&self.site, found)?)?;
        let mut summary = self.summary(found)?;
        let mut contents = agent.contents(&self.site, found, &mut summary)?;
        contents.files.iter().try_for_each(|file| self.check_size(agent, &file.path))?;
        summary.outside.iter().for_each(|path| contents.leave(Bytes::from(path.as_str()), "a tool's full output"));
        let conversation = Conversation {
            agent: found.agent.clone(),
            id: found.id.clone(),
            title: one_line(&self.redact(summary.title.as_ref().unwrap_or(&summary.goal)), 80),
            named: summary.title.is_some(),
            folder: found.folder.strip_prefix(&self.site.worktree)?.into(),
        };
        Ok(Export { conversation, files: contents.files, left_behind: contents.left_behind })
    }

    /// Read once, for both the export and the brief.
    pub(in crate::agent) fn summary(&self, found: &Found) -> Result<Summary> {
        let agent = self.known(&found.agent)?;
        let transcript = agent.transcript(&self.site, found)?;
        let version = transcript.metadata().and_then(|file| Ok((transcript.clone(), file.len(), file.modified()?)))?;
        let mut summaries = self.summaries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(summary) = summaries.get(&version) {
            return Ok(summary.clone());
        }
        let mut summary = Summary::default();
        let mut note = |record: &Value| agent.summarise(record, &mut summary);
        match agent.lasting_marks() {
            None => agent.read(&transcript, &mut note)?,
            Some(marks) => records::skim(&transcript, marks, &mut note)?,
        }
        summaries.insert(version, summary.clone());
        Ok(summary)
    }

    pub(in crate::agent) fn brief_instead(&self) -> String {
        self.site.rerun_with("--conversation brief")
    }

    fn check_size(&self, agent: &dyn Agent, path: &Path) -> Result<()> {
        let size = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.len();
        if size <= TRANSCRIPT_LIMIT {
            return Ok(());
        }
        let title = format!("the {} conversation is too large to travel", agent.label());
        let detail =
            format!("{} is {}; the limit is {}", Bytes::from(path), text::size(size), text::size(TRANSCRIPT_LIMIT));
        Err(Blocker::new("conversation-too-large", title, self.brief_instead()).detail(detail).into())
    }
}
