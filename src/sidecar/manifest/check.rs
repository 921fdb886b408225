//! What a manifest must be like before anything is done by it.

use anyhow::{Context, Result, ensure};

use super::{Entry, Manifest, Snapshot, Submodule};
use crate::git::{Mode, index::Staging, refs::is_valid_ref, tree::check_path};

impl Manifest {
    pub(in crate::sidecar) fn check(&self) -> Result<()> {
        let [top, submodules @ ..] = &self.snapshots[..] else { anyhow::bail!("the manifest is empty") };
        ensure!(top.submodule.is_none(), "it begins with a submodule");
        ensure!(submodules.iter().all(|part| part.submodule.is_some()), "it has two tops");
        ensure!(self.snapshots.is_sorted_by(|a, b| a.path() < b.path()), "its submodules are repeated or out of order");
        self.snapshots.iter().try_for_each(Snapshot::check)?;
        self.attachments.iter().try_for_each(|attachment| check_path(&attachment.name, Mode::File))
    }
}

impl Snapshot {
    fn check(&self) -> Result<()> {
        self.position.check()?;
        self.operation.check(&self.position)?;
        ensure!(self.entries.is_sorted_by(|a, b| a.path < b.path), "its paths are repeated or out of order");
        let mut ids = self.commits();
        for entry in &self.entries {
            check_entry(entry).with_context(|| format!("at {}", entry.path))?;
            for above in entry.path.folders().filter_map(|folder| self.entry(folder)) {
                let both_files = above.carried().is_some() && entry.carried().is_some();
                let both_staged = above.index.item().is_some() && entry.index.item().is_some();
                ensure!(!both_files && !both_staged, "{} lies under the file or symlink {}", entry.path, above.path);
            }
            ids.extend(
                entry
                    .index
                    .items()
                    .iter()
                    .map(|(_, item)| item.id)
                    .chain(entry.carried().and_then(|file| file.content.blob)),
            );
        }
        ensure!(ids.iter().all(|id| self.hash.made(*id)), "it mixes hash functions");
        ensure!(self.staged.iter().all(|content| content.blob.is_some()), "staged content has no id");
        ensure!(self.stashes.iter().all(|stash| !stash.message.contains('\0')), "a stash's message is malformed");
        self.retired.iter().try_for_each(|retired| check_path(&retired.path, Mode::File))?;
        if let Some(Submodule { path, name, .. }) = &self.submodule {
            check_path(path, Mode::Submodule).and(check_path(name, Mode::Submodule))?;
        }
        if let Some(upstream) = &self.upstream {
            ensure!(is_valid_ref(&upstream.merge), "its upstream is no ref");
        }
        Ok(())
    }
}

fn check_entry(entry: &Entry) -> Result<()> {
    check_path(&entry.path, entry.carried().map_or(Mode::File, |file| file.mode))?;
    entry.index.items().iter().try_for_each(|(_, item)| check_path(&entry.path, item.mode))?;
    ensure!(!matches!(&entry.index, Staging::Unmerged(stages) if **stages == [None; 3]), "a conflict has no sides");
    if let Some(file) = entry.carried() {
        ensure!(file.content.blob.is_some() && file.mode != Mode::Submodule, "a file is malformed");
        ensure!(file.mode != Mode::Symlink || (1..4096).contains(&file.content.size), "a symlink is malformed");
    }
    Ok(())
}
