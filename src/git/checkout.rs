//! What happens to a file between the index and the worktree. gix says whether anything does; Git does it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use gix::{attrs::StateRef, worktree::stack::state::attributes::Source};
use serde::{Deserialize, Serialize};

use super::{
    Item, Oid, Repo,
    index::{self, Index},
};
use crate::base::{bytes::Bytes, durable};

pub fn is_attribute_file(path: &[u8]) -> bool {
    path.strip_suffix(b".gitattributes").is_some_and(|folder| matches!(folder, [] | [.., b'/']))
}

/// How attributes settle a path's line ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Text {
    #[default]
    Unspecified,
    Auto,
    Always,
    /// The same on every machine: `-text`, or an `eol` attribute.
    Fixed,
}

impl Text {
    pub fn is_unspecified(&self) -> bool {
        *self == Self::Unspecified
    }
}

/// How a machine's configuration settles what attributes leave open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LineEnds {
    #[default]
    Lf,
    /// `core.eol=crlf`.
    CrlfIfMarked,
    /// `core.autocrlf=true`.
    Crlf,
}

impl LineEnds {
    pub fn writes_crlf(self, text: Text) -> bool {
        match text {
            Text::Fixed => false,
            Text::Unspecified => self == Self::Crlf,
            Text::Auto | Text::Always => self != Self::Lf,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Conversion {
    pub text: Text,
    pub filter: Option<String>,
    /// Checking the path out may give other bytes than its blob's.
    pub on_checkout: bool,
    /// Adding the file may give another blob than its bytes.
    pub on_add: bool,
}

/// Whose `.gitattributes` files count.
#[derive(Clone, Copy, PartialEq)]
pub enum AttributesFrom {
    Worktree,
    GivenFilesAlone,
}

impl Repo {
    pub fn line_ends(&self) -> LineEnds {
        let is = |key, value: &str| self.config.text(key).is_some_and(|found| found.eq_ignore_ascii_case(value));
        if self.config.flag("core.autocrlf") == Some(true) {
            LineEnds::Crlf
        } else if is("core.eol", "crlf") && !is("core.autocrlf", "input") {
            LineEnds::CrlfIfMarked
        } else {
            LineEnds::Lf
        }
    }

    pub fn has_clean_filter(&self, name: &str) -> bool {
        ["clean", "process"].iter().any(|key| self.config.text(&format!("filter.{name}.{key}")).is_some())
    }

    /// One answer for each of `paths`.
    pub fn conversions<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a Bytes>,
        attribute_files: &BTreeMap<Bytes, Item>,
        from: AttributesFrom,
    ) -> Result<Vec<Conversion>> {
        self.fetch_missing(attribute_files.values().map(|item| item.id))?;
        let files = index::state_of(self, attribute_files);
        let source = if from == AttributesFrom::Worktree { Source::WorktreeThenIdMapping } else { Source::IdMapping };
        let line_ends = self.line_ends();
        let autocrlf = self.config.text("core.autocrlf").is_some() && self.config.flag("core.autocrlf") != Some(false);
        self.with_gix(|repo| {
            if self.root.is_dir() && repo.workdir() != Some(&self.root) {
                repo.set_workdir(self.root.clone())?;
            }
            let mut stack = repo.attributes_only(&files, source)?;
            let mut found =
                stack.selected_attribute_matches(["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"]);
            let mut conversion = |path: &Bytes| {
                stack.at_entry(path.as_bstr(), None)?.matching_attributes(&mut found);
                let states: Vec<StateRef<'_>> = found.iter_selected().map(|found| found.assignment.state).collect();
                let marked = if states[0].is_unspecified() { states[1] } else { states[0] };
                let eol = states[2].as_bstr().filter(|_| !marked.is_unset());
                let text = match marked {
                    _ if eol.is_some() => Text::Fixed,
                    StateRef::Unspecified => Text::Unspecified,
                    StateRef::Set => Text::Always,
                    StateRef::Value(value) if value.as_bstr() == "auto" => Text::Auto,
                    _ => Text::Fixed,
                };
                let filtered = states[3..].iter().any(|state| !state.is_unspecified() && !state.is_unset());
                let on_checkout = filtered || eol.is_some_and(|eol| eol == "crlf") || line_ends.writes_crlf(text);
                let on_add = filtered || (!marked.is_unset() && (autocrlf || text != Text::Unspecified));
                Ok(Conversion { text, filter: states[3].as_bstr().map(ToString::to_string), on_checkout, on_add })
            };
            paths.into_iter().map(&mut conversion).collect()
        })
    }

    /// Has Git write `items` under `folder`, through its filters and by the given attribute files.
    pub fn check_out_under(
        &self,
        folder: &Path,
        items: &BTreeMap<Bytes, Item>,
        attribute_files: &BTreeMap<Bytes, Item>,
        from: AttributesFrom,
    ) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let entries: BTreeMap<&Bytes, &Item> = attribute_files.iter().chain(items).collect();
        let index_file = folder.with_extension("index");
        index::encode_to(self, &index::state_of(self, entries), &mut std::fs::File::create(&index_file)?)?;
        let mut git = self.git().config("core.sparseCheckout=false").config("core.fsmonitor=false");
        if from == AttributesFrom::GivenFilesAlone {
            // Git prefers a worktree's attribute files to the index's, so it gets a worktree that has none.
            git.command.current_dir(folder).env("GIT_WORK_TREE", folder);
        }
        let git = git.env("GIT_INDEX_FILE", &index_file).args(["checkout-index", "-f", "-z", "--stdin", "--prefix"]);
        git.arg(folder.join("")).input(bstr::join("\0", items.keys())).run()?;
        durable::remove(&index_file)
    }

    /// For each file that a filter or its line ends may change on the way in, the blob that it would become.
    pub fn ids_if_converted(&self, paths: &[&Bytes], index: &Index) -> Result<Vec<Option<Oid>>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let conversions =
            self.conversions(paths.iter().copied(), &index.attribute_files(), AttributesFrom::Worktree)?;
        let converted = paths.iter().zip(&conversions).filter(|(_, conversion)| conversion.on_add);
        let mut ids = self.ids_when_added(&converted.map(|(path, _)| *path).collect::<Vec<_>>())?.into_iter();
        Ok(conversions.iter().map(|conversion| conversion.on_add.then(|| ids.next()).flatten()).collect())
    }

    /// The blob that `git add` would make of each file.
    pub fn ids_when_added(&self, paths: &[&Bytes]) -> Result<Vec<Oid>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let quoted: String = paths.iter().map(|path| format!("{path}\n")).collect();
        let ids =
            self.git().config("core.safecrlf=false").args(["hash-object", "--stdin-paths"]).input(quoted).run()?;
        let ids = ids.lines().map(Oid::parse).collect::<Result<Vec<_>>>()?;
        ensure!(ids.len() == paths.len(), "git hash-object skipped a file");
        Ok(ids)
    }

    /// Merges the changes from `base` to `theirs` into the file `ours`, by Git's rules. Returns the result and
    /// whether it has conflict markers, or `None` for files that are not text.
    pub fn merge_file(&self, [ours, base, theirs]: [&Path; 3], their_name: &str) -> Result<Option<(Vec<u8>, bool)>> {
        let labels = ["-L", "here", "-L", "base", "-L", their_name];
        let merged = self.git().args(["merge-file", "-p"]).args(labels).args([ours, base, theirs]).output()?;
        Ok(merged.status.code().filter(|conflicts| *conflicts < 128).map(|conflicts| (merged.stdout, conflicts > 0)))
    }
}
