//! Gathers what the agents add to an outgoing handoff.

use anyhow::Result;
use bstr::ByteSlice;

use super::{
    Extent,
    cargo::{self, EXTRAS, SKILLS},
    outbound::{Outbound, unreadable},
};
use crate::{
    agent::{Contents, Conversation, Export, File, Origin},
    base::{
        blocker::{Blockers, Stop},
        bytes::Bytes,
        id::Id,
        user,
    },
    flow::lanes::Place,
    sidecar::{limits::Limits, manifest::LeftBehind},
    snapshot::{capture::AttachedFile, scan::Scan},
};

#[derive(Default)]
pub struct Packed {
    pub note: String,
    pub brief: String,
    pub conversations: Vec<serde_json::Value>,
    /// They last as long as the [`Outbound`] does.
    pub attached: Vec<AttachedFile>,
    pub left_behind: Vec<LeftBehind>,
}

impl Packed {
    pub fn sizes(&self) -> Vec<(u64, Bytes)> {
        // One that cannot be read is reported when it is captured.
        let size = |file: &AttachedFile| file.source.metadata().map_or(0, |found| found.len());
        self.attached.iter().map(|file| (size(file), file.source.as_path().into())).collect()
    }

    fn attach(&mut self, group: &str, files: Vec<File>, may_grow: bool) {
        let attached = |File { name, path, .. }| AttachedFile { group: group.into(), name, source: path, may_grow };
        self.attached.extend(files.into_iter().map(attached));
    }
}

impl Outbound {
    /// Reads no attached file. Blocked by all that [`Self::prepare`] found.
    pub fn pack(&self, place: &Place, lane: Id, scan: Option<&Scan>, limits: Limits) -> Result<Packed> {
        let (wishes, mut blockers) = (&self.options.agents, Blockers::default());
        let mut packed = match self.pack_conversations(place, scan, limits) {
            // Nobody is there to choose the brief, and the work itself must not go without a copy.
            Err(error) if self.options.standby && error.is::<Stop>() => {
                let left = LeftBehind { path: "the conversations".into(), reason: error.to_string() };
                Packed { left_behind: vec![left], ..Packed::default() }
            }
            packed => blockers.absorb(packed)?.unwrap_or_default(),
        };
        let named: Vec<_> =
            wishes.with.iter().map(|path| Ok(user::home()?.join(path.as_path()))).collect::<Result<_>>()?;
        let arrived = Some(cargo::extras_folder(&place.repo, lane)).filter(|_| !self.is_shared);
        if let Some(Contents { files, left_behind }) =
            blockers.absorb(self.agents.export_extras(&named, arrived.as_deref()))?
        {
            packed.attach(EXTRAS, files, false);
            self.leave(&mut packed, &left_behind);
        }
        if wishes.skills {
            let export = self.agents.export_skills()?;
            packed.attach(SKILLS, export.files, false);
            self.leave(&mut packed, &export.left_behind);
        }
        blockers.check()?;
        packed.note = self.agents.redact(&self.options.note);
        if wishes.extent != Extent::Nothing {
            packed.brief = self.brief(place, scan)?;
        }
        Ok(packed)
    }

    fn pack_conversations(&self, place: &Place, scan: Option<&Scan>, limits: Limits) -> Result<Packed> {
        let (mut packed, mut blockers) = (Packed::default(), Blockers::default());
        self.obstacles.iter().cloned().for_each(|blocker| blockers.add(blocker));
        let extent = &self.options.agents.extent;
        let goes = |agent: &str, id: &str| match extent {
            Extent::Newest => !self.is_shared,
            Extent::These(ids) => !self.is_shared || ids.iter().any(|named| named == id || named == agent),
            Extent::Brief | Extent::Nothing => false,
        };
        let mut exports = Vec::new();
        for found in &self.found {
            if goes(&found.agent, &found.id) {
                exports.extend(blockers.absorb(self.agents.export(found).map_err(unreadable))?);
            } else if *extent == Extent::Newest {
                packed.left_behind.push(LeftBehind {
                    path: format!("the {} conversation", self.agents.label(&found.agent)).as_str().into(),
                    reason: format!("a named key takes only the brief, which quotes its prompts; --conversation none sends nothing of it, and --conversation {} all", found.id),
                });
            }
        }
        // One that came with the lane, and that no agent here has taken in, travels on as it came.
        if let Some(earlier) = &self.earlier {
            let is_found = |known: &Conversation| {
                self.found.iter().any(|found| found.agent == known.agent && found.id == known.id)
            };
            for conversation in cargo::conversations(&earlier.capsule)? {
                if goes(&conversation.agent, &conversation.id) && !is_found(&conversation) {
                    let files = cargo::files(&place.repo, earlier, &cargo::group(&conversation)).map_err(unreadable);
                    let export = |files| Export { conversation, files, left_behind: Vec::new() };
                    exports.extend(blockers.absorb(files)?.map(export));
                }
            }
        }
        blockers.check()?;
        for Export { conversation, files, left_behind } in exports {
            packed.attach(&cargo::group(&conversation), files, true);
            packed.conversations.push(serde_json::to_value(conversation)?);
            self.leave(&mut packed, &left_behind);
        }
        if self.options.standby && !packed.attached.is_empty() {
            limits.check_sizes([scan.map(Scan::sizes).unwrap_or_default(), packed.sizes()].concat())?;
        }
        Ok(packed)
    }

    fn leave(&self, packed: &mut Packed, left_behind: &[LeftBehind]) {
        let redacted = |LeftBehind { path, reason }: &LeftBehind| LeftBehind {
            path: self.agents.redact(&path.to_str_lossy()).as_str().into(),
            reason: reason.clone(),
        };
        packed.left_behind.extend(left_behind.iter().map(redacted));
    }

    fn brief(&self, place: &Place, scan: Option<&Scan>) -> Result<String> {
        const LISTED: usize = 10;
        let snapshots = scan.into_iter().flat_map(|scan| &scan.parts).map(|part| &part.snapshot);
        let changed = snapshots.flat_map(|part| part.entries.iter().map(|entry| part.path().join(&entry.path)));
        let origin = Origin {
            machine: &user::host_name(),
            branch: place.position.branch.as_deref().unwrap_or_default(),
            commit: &place.position.commit().map(String::from).unwrap_or_default(),
            note: &self.options.note,
            changed: &changed.take(LISTED).map(|path| path.to_string()).collect::<Vec<_>>(),
        };
        match self.agents.brief(&self.found, &origin) {
            Err(_) if self.options.standby => self.agents.brief(&[], &origin),
            brief => brief.map_err(unreadable),
        }
    }
}
