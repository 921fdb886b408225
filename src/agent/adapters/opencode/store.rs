//! OpenCode's database, which we only read, and the commands by which OpenCode itself changes it.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::{OpenCode, export};
use crate::{
    agent::{
        File, Site,
        adapters::Wanted,
        conversation::is_id,
        process,
        records::Fields,
        transfer::{
            placement::{Incoming, Step, Unsafe, foreign},
            relation::Relation,
            saved::Saved,
        },
    },
    base::{bytes::Bytes, durable},
};

pub struct Session {
    pub id: String,
    pub folder: PathBuf,
    pub used: u64,
}

pub fn path(site: &Site) -> PathBuf {
    site.environment.folder("XDG_DATA_HOME", ".local/share").join("opencode/opencode.db")
}

/// Asks the database, if there is one.
pub fn ask<T: Default>(site: &Site, question: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
    let path = path(site);
    if !path.is_file() {
        return Ok(T::default());
    }
    process::database(&path)
        .and_then(|database| question(&database))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn sessions(site: &Site, query: &str, parameters: impl rusqlite::Params) -> Result<Vec<Session>> {
    let session = |row: &rusqlite::Row<'_>| {
        Ok(Session {
            id: row.get(0)?,
            folder: row.get::<_, String>(1)?.into(),
            used: row.get::<_, i64>(2)?.unsigned_abs() / 1000,
        })
    };
    ask(site, |database| database.prepare(query)?.query_map(parameters, session)?.collect())
}

/// Newest first; some may be of other checkouts.
pub fn candidates(site: &Site, wanted: Wanted<'_>) -> Result<Vec<Session>> {
    let query = "SELECT id, directory, time_updated FROM session
        WHERE directory >= ?1 AND directory < ?1 || '0' AND time_updated >= ?2 * 1000
          AND (id = ?3 OR ?3 IS NULL AND parent_id IS NULL AND time_archived IS NULL)
        ORDER BY time_updated DESC";
    sessions(site, query, (site.worktree.to_string_lossy(), wanted.since() as i64, wanted.id()))
}

/// The session, if it is here, and then its subagents', each after its parent.
pub fn family(site: &Site, id: &str) -> Result<Vec<Session>> {
    let query = "WITH RECURSIVE family(id, directory, time_updated) AS (
            SELECT id, directory, time_updated FROM session WHERE id = ?1
            UNION SELECT s.id, s.directory, s.time_updated FROM session s JOIN family ON s.parent_id = family.id)
        SELECT * FROM family";
    sessions(site, query, [id])
}

fn run(site: &Site, folder: &Path, words: &[&OsStr], output: Option<&Path>) -> Result<()> {
    // `--pure` loads no plugin, such as one that came with the checkout.
    process::run(site.command("opencode", folder)?.args(words).arg("--pure"), None, output)
}

/// Never with `--sanitize`, which blanks the conversation.
pub fn exported(site: &Site, id: &str) -> Result<PathBuf> {
    site.made_once(&format!("opencode {id} {}", version(site, id)?), |path| {
        run(site, site.environment.home(), &["export".as_ref(), id.as_ref()], Some(path))
    })
}

/// Changes whenever the session does.
fn version(site: &Site, id: &str) -> Result<String> {
    let query = "SELECT directory || time_updated || (SELECT count(*) || ' ' || total(time_updated) FROM part
        WHERE session_id = ?1) FROM session WHERE id = ?1";
    ask(site, |database| database.query_row(query, [id], |row| row.get(0)))
}

/// The id and parent that an export declares, provided that all in it is that session's.
fn declared(file: &File) -> Result<(String, String)> {
    let (mut id, mut parent, mut owners) = (String::new(), String::new(), BTreeSet::new());
    export::each(&file.path, &mut |record| match record.get("session") {
        Some(session) => (id, parent) = (session["id"].text().into(), session["parentID"].text().into()),
        None => {
            let holders = record["parts"].items().iter().chain([&record["info"]]);
            owners.extend(holders.filter_map(|holder| holder["sessionID"].as_str()).map(String::from));
        }
    })?;
    let is_whole =
        is_id(&id) && *file.name == *format!("{id}.json").as_bytes() && owners.iter().all(|owner| *owner == id);
    ensure!(is_whole, foreign(&file.name));
    Ok((id, parent))
}

/// Each step's target is an export of the local session, and nothing is ever written to it.
pub fn plan(site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
    let local = family(site, incoming.id)?;
    let mut waiting = incoming.files.iter().map(|file| Ok((declared(file)?, file))).collect::<Result<Vec<_>>>()?;
    let (mut ids, mut steps) = (Vec::<String>::new(), Vec::new());
    while let Some(at) = waiting
        .iter()
        .position(|((id, parent), _)| if ids.is_empty() { id == incoming.id } else { ids.contains(parent) })
    {
        let ((id, _), file) = waiting.remove(at);
        let target = if local.iter().any(|session| session.id == id) {
            exported(site, &id)?
        } else {
            ensure!(family(site, &id)?.is_empty(), foreign(&file.name));
            site.scratch_file()?
        };
        steps.push(Step::transcript(&OpenCode, file, target)?);
        ids.push(id);
    }
    ensure!(waiting.is_empty(), Unsafe("it holds another session".into()));
    if local.iter().any(|session| !ids.contains(&session.id)) {
        steps[0].relation = Relation::Conflict;
    }
    Ok(steps)
}

/// Exports the local family, each under the key `<its folder>/<its id>`. The session has a key even if it is absent.
fn exports(site: &Site, id: &str) -> Result<Vec<(PathBuf, PathBuf)>> {
    let local = family(site, id)?;
    if local.is_empty() {
        return Ok(vec![(id.into(), site.scratch_file()?)]);
    }
    local.iter().map(|session| Ok((session.folder.join(&session.id), exported(site, &session.id)?))).collect()
}

fn pairs(exports: &[(PathBuf, PathBuf)]) -> impl Iterator<Item = (&Path, &Path)> {
    exports.iter().map(|(key, path)| (key.as_path(), path.as_path()))
}

/// An import adds messages but updates none, so the session, with its subagents', goes first.
fn replace<'a>(site: &Site, id: &str, exports: impl Iterator<Item = (&'a Path, &'a Path)>) -> Result<()> {
    if !family(site, id)?.is_empty() {
        run(site, site.environment.home(), &["session".as_ref(), "delete".as_ref(), id.as_ref()], None)?;
    }
    for (folder, export) in exports {
        run(site, folder, &["import".as_ref(), export.as_ref()], None)?;
    }
    let log = path(site).with_extension("db-wal");
    [path(site), log].iter().filter(|file| file.exists()).try_for_each(|file| durable::flush(file))
}

pub fn install(site: &Site, incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
    let is_in_place = || {
        Ok::<_, anyhow::Error>(family(site, incoming.id)?.first().is_some_and(|local| local.folder == incoming.folder))
    };
    if steps.iter().all(|step| step.relation == Relation::Same) && is_in_place()? {
        return Ok(());
    }
    // After a crash, what is here is a part of the incoming session.
    if saved.copies().next().is_none() {
        saved.keep(pairs(&exports(site, incoming.id)?))?;
    }
    replace(site, incoming.id, steps.iter().map(|step| (incoming.folder.as_path(), step.source.as_path())))?;
    ensure!(is_in_place()?, "opencode import did not put the session in {}", Bytes::from(incoming.folder.as_path()));
    Ok(())
}

pub fn restore(site: &Site, id: &str, saved: &Saved) -> Result<()> {
    saved.keep_undone(pairs(&exports(site, id)?))?;
    let copies: Vec<(PathBuf, PathBuf)> =
        saved.copies().filter_map(|(key, copy)| Some((key.parent()?.into(), copy?))).collect();
    replace(site, id, pairs(&copies))
}
