//! Reading Git's configuration, and changing the few keys that are ours to change.

use std::{collections::BTreeSet, io::Write, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use gix::config::{File, Source, file::Metadata};

use super::Repo;
use crate::base::{durable, fail_point};

/// All of a repository's configuration, as it was when the repository was opened.
#[derive(Clone)]
pub struct Config(Arc<File>);

impl Config {
    pub(super) fn of(repo: &gix::Repository) -> Self {
        Self(repo.config_snapshot().plumbing().clone().into())
    }

    /// The user's and the system's settings, for use outside a repository.
    pub fn global() -> Result<Self> {
        Ok(Self(gix::config(None, &gix::open::Options::default())?.into()))
    }

    /// The `.gitmodules` file with this content.
    pub fn parse(text: &[u8]) -> Result<Self> {
        Ok(Self(File::from_bytes_no_includes(text, Metadata::api(), Default::default())?.into()))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.0.string(key).map(|value| value.to_string())
    }

    pub fn all(&self, key: &str) -> Vec<String> {
        self.0.strings(key).into_iter().flatten().map(|value| value.to_string()).collect()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.0.boolean(key).ok().flatten()
    }

    /// A number, which may end in `k`, `m` or `g`.
    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        let number = self.0.integer(key).ok().and_then(|number| number.map(u64::try_from).transpose().ok());
        number.with_context(|| {
            format!("{key} must be a number such as 30 or 500m, not {:?}", self.text(key).unwrap_or_default())
        })
    }

    /// Each `x` of `[section "x"]`, once, by name.
    pub fn subsections(&self, section: &str) -> Vec<String> {
        BTreeSet::from_iter(self.subsections_as_written(section)).into_iter().collect()
    }

    /// In the order of the files, and as often as each stands there.
    pub fn subsections_as_written(&self, section: &str) -> impl Iterator<Item = String> {
        let sections = self.0.sections_by_name(section).into_iter().flatten();
        sections.filter_map(|section| Some(section.header().subsection_name()?.to_string()))
    }

    /// The keys of `[section]`, in lower case.
    pub(super) fn keys(&self, section: &str) -> Vec<String> {
        let sections = self.0.sections_by_name(section).into_iter().flatten();
        sections.flat_map(|section| section.value_names().map(|key| key.to_lowercase()).collect::<Vec<_>>()).collect()
    }

    /// How long the other side may stay silent.
    pub fn timeout(&self) -> Result<Duration> {
        Ok(Duration::from_secs(self.number("handoff.timeout")?.unwrap_or(30).max(1)))
    }
}

#[derive(Clone, Debug)]
pub enum ConfigEdit {
    Set(String, String),
    Unset(String),
    /// Makes this the file's last `include.path`, so that it overrides all the rest.
    IncludeLast(String),
}

/// Applies `edits` to one file under Git's own lock, and flushes it, which `git config` does not.
pub fn edit_file(path: &Path, edits: &[ConfigEdit]) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let _lock = super::lock::GitLock::take(path, Duration::from_secs(1))?
        .with_context(|| format!("another Git process holds {}.lock", path.display()))?;
    let before = durable::read_if_present(path)?.unwrap_or_default();
    let mut file = File::from_bytes_no_includes(&before, Metadata::from(Source::Local), Default::default())?;
    for edit in edits {
        apply(&mut file, edit)?;
    }
    let after = file.to_bstring();
    if after == before {
        return Ok(());
    }
    let mut replacement = durable::temporary(durable::folder_of(path), 0o666)?;
    if let Ok(old) = path.metadata() {
        replacement.as_file().set_permissions(old.permissions())?;
    }
    replacement.write_all(&after)?;
    fail_point::reach("config is locked")?;
    durable::publish(replacement, path)
}

fn apply(file: &mut File, edit: &ConfigEdit) -> Result<()> {
    let (key, only_value) = match edit {
        ConfigEdit::Set(key, value) => return Ok(file.set_raw_value(key.as_str(), value.as_str()).map(drop)?),
        ConfigEdit::Unset(key) => (key.as_str(), None),
        ConfigEdit::IncludeLast(path) => ("include.path", Some(path.as_str())),
    };
    let key = gix::config::KeyRef::parse_unvalidated(key.into()).context("a configuration key has no section")?;
    let holders = file.sections_by_name(key.section_name).into_iter().flatten().filter(|section| {
        let value = section.value(key.value_name);
        section.header().subsection_name() == key.subsection_name
            && value.is_some_and(|value| only_value.is_none_or(|only| value == only))
    });
    for id in holders.map(|section| section.id()).collect::<Vec<_>>() {
        let Some(mut section) = file.section_mut_by_id(id) else { continue };
        section.remove(key.value_name);
        if section.pop().map(|(name, value)| section.push(name, value.as_bstr()).map(drop)).transpose()?.is_none() {
            file.remove_section_by_id(id);
        }
    }
    if let Some(path) = only_value {
        file.new_section("include", None)?.push("path", path)?;
    }
    Ok(())
}

impl Repo {
    pub fn edit_config(&self, edits: &[ConfigEdit]) -> Result<()> {
        edit_file(&self.common_dir.join("config"), edits)
    }
}
