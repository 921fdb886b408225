//! The user's running processes.

use std::path::{Path, PathBuf};

pub struct Process {
    pub id: u32,
    pub folder: PathBuf,
    /// The program first.
    pub words: Vec<String>,
}

/// Whether this process was started by that one, or by one that it started.
pub fn is_ancestor(id: u32) -> bool {
    std::iter::successors(Some(std::process::id()), |child| system::parent(*child)).take(256).any(|above| above == id)
}

/// Those whose working folder is `top` or lies under it.
pub fn at_or_under(top: &Path) -> Vec<Process> {
    system::at_or_under(top)
}

/// One system call for each process, which is a tenth of what `sysinfo` asks.
#[cfg(target_os = "linux")]
mod system {
    use std::{fs, path::Path};

    use super::Process;

    pub fn at_or_under(top: &Path) -> Vec<Process> {
        let describe = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            let folder = fs::read_link(entry.path().join("cwd")).ok().filter(|folder| folder.starts_with(top))?;
            let line = fs::read(entry.path().join("cmdline")).ok()?;
            Some(Process { id, folder, words: String::from_utf8_lossy(&line).split('\0').map(Into::into).collect() })
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
    }

    pub fn parent(id: u32) -> Option<u32> {
        let status = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        status.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::path::Path;

    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    use super::Process;

    pub fn at_or_under(top: &Path) -> Vec<Process> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let facts = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts.with_cmd(UpdateKind::Always));
        let describe = |found: &sysinfo::Process| {
            let folder = found.cwd().filter(|folder| folder.starts_with(top))?.into();
            let words = found.cmd().iter().map(|word| word.to_string_lossy().into()).collect();
            Some(Process { id: found.pid().as_u32(), folder, words })
        };
        system.processes().values().filter_map(describe).collect()
    }

    pub fn parent(id: u32) -> Option<u32> {
        let (mut system, id) = (System::new().ok()?, Pid::from_u32(id));
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, ProcessRefreshKind::nothing());
        system.process(id)?.parent().map(Pid::as_u32)
    }
}
