//! `--with`: files and folders from outside the repository.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    placement::{self, Step, beneath},
    saved::Saved,
    skills::holds_credentials,
};
use crate::{
    agent::{Agents, Contents, File},
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        durable,
        text::shell_word,
    },
};

impl Agents {
    /// The files at each of `named`, and those in the folder `arrived` whose place none of them takes.
    /// A file that looks like a credential goes only if it is named itself.
    pub fn export_extras(&self, named: &[PathBuf], arrived: Option<&Path>) -> Result<Contents> {
        let (mut contents, mut names, mut blockers) = (Contents::default(), BTreeSet::new(), Blockers::default());
        for path in named {
            let shown = Bytes::from(path.as_path());
            let real = durable::if_present(path.canonicalize())?;
            let name = path.file_name().or(real.as_deref().and_then(Path::file_name));
            match real.as_ref().zip(name.map(|name| Bytes::from(Path::new(name)))) {
                Some((real, name)) if names.insert(name.clone()) => contents.add(&name, real)?,
                Some((_, name)) => {
                    let fix = format!("mv -i {0} {0}.2", shell_word(&shown));
                    let blocker = Blocker::new("with-same-name", format!("--with was given two called {name}"), fix);
                    blockers.add(blocker.detail("Rename one, and give --with its new name."));
                }
                None => {
                    let nearest = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path);
                    let fix = format!("ls -A {}", shell_word(Bytes::from(nearest)));
                    let blocker = Blocker::new("with-missing", format!("--with names {shown}, which is missing"), fix);
                    blockers.add(blocker.detail("Give --with the right name, or leave it out."));
                }
            }
        }
        blockers.check()?;
        for path in arrived.map(durable::list).transpose()?.unwrap_or_default() {
            let name = Bytes::from(Bytes::from(path.as_path()).file_name());
            if !names.contains(&name) && !name.starts_with(durable::TEMPORARY.as_bytes()) {
                contents.add(&name, &path)?;
            }
        }
        for file in std::mem::take(&mut contents.files) {
            let shown = Bytes::from(file.path.as_path());
            if !placement::is_plain(&file.name) {
                contents.leave(shown, "inside a repository's own folder, or too long a name");
            } else if file.name.contains(&b'/') && holds_credentials(&file.name) {
                contents.leave(shown, "looks secret; --with on the file sends it");
            } else {
                contents.files.push(file);
            }
        }
        Ok(contents)
    }

    /// Writes nothing. Fails unless each file has a safe place in `folder`.
    pub fn check_extras(&self, folder: &Path, files: &[File]) -> Result<()> {
        plan(folder, files).map(drop)
    }

    /// `saved` is for [`Self::restore`].
    pub fn install_extras(&self, folder: &Path, files: &[File], saved: &Path) -> Result<()> {
        placement::write(&plan(folder, files)?, &mut Saved::open(saved)?)
    }
}

fn plan(folder: &Path, files: &[File]) -> Result<Vec<Step>> {
    placement::check_names(files)?;
    let step = |file: &File| {
        let mode = if file.is_executable { 0o700 } else { 0o600 };
        Ok(Step { mode, ..Step::companion(file, beneath(folder, &file.name)?)? })
    };
    files.iter().map(step).collect()
}
