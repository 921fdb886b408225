//! `--with-skills`: the user's own skills and agent definitions, less their API keys.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{
    placement::{self, Step, Unsafe, beneath, foreign},
    relation::{Relation, compare_bytes},
    saved::Saved,
};
use crate::{
    agent::{
        Agents, Contents, File,
        brief::redact::without_keys,
        site::{is_executable, real_path},
    },
    base::{
        blocker::{Blocker, Blockers},
        bytes::Bytes,
        durable,
        id::Id,
        text::shell_word,
    },
    snapshot::selection::looks_secret,
};

/// A larger file is data, and is not searched for keys.
const TEXT_LIMIT: u64 = 4 << 20;

/// Beside the names that stay out of any handoff: the agents' own logins, and looser spellings of `.env`.
pub fn holds_credentials(name: &Bytes) -> bool {
    let own = name.file_name().to_ascii_lowercase();
    looks_secret(name) || own == b"auth.json" || own.starts_with(b".env-") || own.starts_with(b".env_")
}

impl Agents {
    fn skill_roots(&self) -> BTreeMap<&'static str, PathBuf> {
        self.all().flat_map(|agent| agent.skill_roots(&self.site)).collect()
    }

    /// The files are named `<root>/<skill>[/...]`.
    pub fn export_skills(&self) -> Result<Contents> {
        let mut export = Contents::default();
        for (kind, root) in self.skill_roots() {
            for skill in durable::list(&root)?.iter().map(|path| Bytes::from(path.as_path())) {
                // An agent's own skills are in hidden folders.
                if !skill.file_name().starts_with(b".") {
                    self.add_skill(&Bytes::from(kind).join(skill.file_name()), skill.as_path(), &mut export)?;
                }
            }
        }
        Ok(export)
    }

    fn add_skill(&self, name: &Bytes, path: &Path, export: &mut Contents) -> Result<()> {
        let mut contents = Contents::default();
        contents.add(name, &real_path(path))?;
        export.left_behind.append(&mut contents.left_behind);
        for mut file in contents.files.into_iter().filter(|file| placement::is_plain(&file.name)) {
            let (shown, is_small) = (Bytes::from(file.path.as_path()), file.path.metadata()?.len() <= TEXT_LIMIT);
            let text =
                if is_small { String::from_utf8(fs::read(&file.path)?).unwrap_or_default() } else { String::new() };
            if holds_credentials(&file.name) || text.contains("PRIVATE KEY-----") {
                export.leave(&shown, "looks secret");
                continue;
            }
            file.is_executable = is_executable(&file.path);
            let clean = without_keys(&text);
            if clean != text {
                export.leave(format!("the API keys in {shown}"), "they look secret");
                let permissions = file.path.metadata()?.permissions();
                file.path = self.site.scratch_file()?;
                fs::write(&file.path, clean)?;
                fs::set_permissions(&file.path, permissions)?;
            }
            export.files.push(file);
        }
        Ok(())
    }

    /// Writes nothing. Blocked by each skill that is here and differs. Returns how many files are new.
    pub fn check_skills(&self, files: &[File]) -> Result<usize> {
        Ok(self.plan_skills(files)?.len())
    }

    /// Checks again, then adds the new files, and returns how many. `saved` is for [`Self::restore`].
    pub fn install_skills(&self, files: &[File], saved: &Path) -> Result<usize> {
        let steps = self.plan_skills(files)?;
        placement::write(&steps, &mut Saved::open(saved)?)?;
        Ok(steps.len())
    }

    fn plan_skills(&self, files: &[File]) -> Result<Vec<Step>> {
        placement::check_names(files)?;
        let roots = self.skill_roots();
        let mut by_skill: BTreeMap<(&[u8], &[u8]), Vec<&File>> = BTreeMap::new();
        for file in files {
            let mut parts = file.name.split_str("/");
            let skill = parts.next().zip(parts.next()).filter(|(_, skill)| !skill.starts_with(b"."));
            by_skill.entry(skill.ok_or_else(|| foreign(&file.name))?).or_default().push(file);
        }
        let (mut steps, mut blockers) = (Vec::new(), Blockers::default());
        for ((kind, skill), files) in by_skill {
            let name = Bytes::from(kind).join(skill);
            let root =
                roots.get(&*kind.to_str_lossy()).ok_or_else(|| Unsafe(format!("{name} is in no folder of skills")))?;
            let path = root.join(Bytes::from(skill).as_path());
            // The local skill is compared as it would be sent, so one that comes home without its keys is the same.
            let mut local = Contents::default();
            self.add_skill(&name, &path, &mut local)?;
            let mut new: BTreeMap<&Bytes, &File> = files.iter().map(|file| (&file.name, *file)).collect();
            let mut is_part = true;
            for here in &local.files {
                let twin = new.remove(&here.name).map(|twin| compare_bytes(&here.path, &twin.path));
                is_part &= twin.transpose()?.flatten() == Some(Relation::Same);
            }
            // A part of it is what an interrupted install leaves.
            if !is_part || path.is_symlink() && !new.is_empty() {
                blockers.add(self.differs(&path));
                continue;
            }
            for file in new.into_values() {
                let target = beneath(root, &file.name[kind.len() + 1..])?;
                ensure!(!target.exists(), foreign(&file.name));
                let mode = if file.is_executable { 0o755 } else { 0o644 };
                steps.push(Step { mode, ..Step::new(file, target, Relation::New) });
            }
        }
        blockers.check()?;
        Ok(steps)
    }

    fn differs(&self, skill: &Path) -> Blocker {
        let path = Bytes::from(skill);
        let name = Bytes::from(path.file_name());
        let aside = self.site.environment.home().join(format!("{}-{:.6}", name.to_str_lossy(), Id::random()));
        let fix = format!("mv {} {}", shell_word(&path), shell_word(Bytes::from(aside.as_path())));
        Blocker::new("skill-differs", format!("the skill {name} differs at the destination"), fix)
            .detail("move it aside there, or leave out --with-skills")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{agent::fixture::Machine, base::blocker::Stop};

    #[test]
    fn skills_travel_without_keys_and_never_replace_a_different_one() {
        let (laptop, desk) = (Machine::new(), Machine::new());
        laptop.write("dotfiles/deploy/SKILL.md", "Use sk-ant-0123456789abcdef to deploy.\n");
        laptop.write("dotfiles/deploy/.env", "KEY=1");
        laptop.program("dotfiles/deploy/go.sh", "true");
        laptop.write(".codex/skills/.system/theirs/SKILL.md", "built in");
        std::os::unix::fs::symlink(laptop.home.join("dotfiles/deploy"), laptop.home.join(".codex/skills/deploy"))
            .unwrap();
        let (here, there, saved) = (laptop.agents(), desk.agents(), desk.home.join("saved"));
        let Contents { files, left_behind } = here.export_skills().unwrap();
        assert_eq!(left_behind.len(), 2);
        assert_eq!(here.check_skills(&files).unwrap(), 0);
        assert_eq!(there.install_skills(&files, &saved).unwrap(), 2);
        assert_eq!(there.install_skills(&files, &saved).unwrap(), 0);
        let text = desk.home.join(".codex/skills/deploy/SKILL.md");
        assert_eq!(fs::read_to_string(&text).unwrap(), "Use [redacted] to deploy.\n");
        assert!(is_executable(&text.with_file_name("go.sh")));
        there.restore(&saved).unwrap();
        assert!(!text.exists());

        fs::write(&text, "mine").unwrap();
        let Stop::Blocked(blockers) = Stop::of(&there.check_skills(&files).unwrap_err()) else { panic!() };
        assert!(std::process::Command::new("sh").args(["-c", &blockers[0].fix]).status().unwrap().success());
        assert_eq!(there.check_skills(&files).unwrap(), 2);
        for name in
            ["claude-skills/../settings.json", "claude/settings.json", "claude-skills", "codex-skills/.system/x"]
        {
            assert!(there.check_skills(&[File::new(name, &files[0].path)]).is_err(), "{name}");
        }
    }
}
