//! Finding threads among Codex's files, and putting one there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use rayon::prelude::*;
use serde_json::json;

use super::{
    Codex,
    rollout::{self, Family, Rollout},
    server::Server,
};
use crate::{
    agent::{
        File, Found, Site,
        adapters::Wanted,
        listing::{entries, file_name},
        process,
        transfer::{
            placement::{self, Incoming, Step, Unsafe, beneath, foreign},
            relation::{Relation, common_start, compare_turns},
            saved::Saved,
        },
    },
    base::{blocker::Blocker, clock, durable},
};

pub fn root(site: &Site) -> PathBuf {
    site.environment.folder("CODEX_HOME", ".codex")
}

pub fn rollouts(site: &Site) -> Result<Vec<Rollout>> {
    let mut all = Vec::new();
    ["sessions", "archived_sessions"]
        .iter()
        .try_for_each(|folder| rollout::list(&root(site).join(folder), &mut all))?;
    Ok(all)
}

/// Whether a Codex process has the thread open.
pub fn is_loaded(site: &Site, thread: &str) -> bool {
    let lock = fs::File::open(root(site).join("thread-writer-locks").join(format!("{thread}.lock")));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

fn found(rollout: Rollout, folder: PathBuf, used: u64) -> Found {
    Found { agent: "codex".into(), id: rollout.thread().into(), used, folder, path: rollout.path }
}

pub fn find(site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
    let mut indexes = entries(&root(site), |name| name.starts_with("state_") && name.ends_with(".sqlite"))?;
    indexes.sort_by_key(|index| (index.file_name().len(), index.file_name()));
    match indexes.pop().and_then(|index| find_in_index(site, &index.path(), wanted).ok()) {
        Some(found) if found.is_some() || wanted.id().is_none() => Ok(found),
        _ => find_in_files(site, wanted),
    }
}

fn find_in_index(site: &Site, index: &Path, wanted: Wanted<'_>) -> Result<Option<Found>> {
    let database = process::database(index)?;
    // `0` follows `/`, so the range is the worktree, all below it, and a few siblings.
    let mut query = database.prepare(
        "SELECT rollout_path, cwd, updated_at_ms / 1000 FROM threads
         WHERE archived = 0 AND cwd >= ?1 AND cwd < ?1 || '0' AND +updated_at_ms >= ?2 * 1000 AND (?3 IS NULL OR id = ?3)
         ORDER BY +updated_at_ms DESC",
    )?;
    let mut rows = query.query((site.worktree.to_string_lossy(), wanted.since() as i64, wanted.id()))?;
    while let Some(row) = rows.next()? {
        let (path, folder): (String, PathBuf) = (row.get(0)?, row.get::<_, String>(1)?.into());
        let spellings = [path.clone(), format!("{path}.zst"), path.trim_end_matches(".zst").into()];
        let path = spellings.into_iter().map(PathBuf::from).find(|path| path.is_file());
        let Some(rollout) = path.and_then(|path| Rollout::new(file_name(&path), path.clone())) else { continue };
        if site.holds(&folder) && (wanted.id().is_some() || rollout.parent()?.is_none()) {
            return Ok(Some(found(rollout, folder, row.get::<_, i64>(2)?.unsigned_abs())));
        }
    }
    Ok(None)
}

/// For when there is no index that we can read.
fn find_in_files(site: &Site, wanted: Wanted<'_>) -> Result<Option<Found>> {
    let mut all = Vec::new();
    rollout::list(&root(site).join("sessions"), &mut all)?;
    all.retain(|rollout| wanted.id().is_none_or(|id| id == rollout.thread()));
    if all.is_empty() {
        return Ok(None);
    }
    let ours = |rollout: Rollout| {
        let time =
            rollout.path.metadata().ok()?.modified().ok().filter(|time| clock::seconds(*time) >= wanted.since())?;
        let folder = rollout.folder().ok()?.filter(|folder| site.holds(folder))?;
        (wanted.id().is_some() || rollout.parent().ok()?.is_none())
            .then(|| (time, found(rollout, folder, clock::seconds(time))))
    };
    Ok(all.into_par_iter().filter_map(ours).max_by_key(|(time, _)| *time).map(|(_, found)| found))
}

pub fn plan(site: &Site, incoming: &Incoming<'_>) -> Result<Vec<Step>> {
    let parse =
        |file: &File| Rollout::new(&file.name.to_str_lossy(), file.path.clone()).ok_or_else(|| foreign(&file.name));
    let arrived = incoming.files.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let (family, all) = (Family::of(incoming.id, &arrived)?, rollouts(site)?);
    ensure!(family.own.len() + family.bases.len() == arrived.len(), Unsafe("it holds another thread's file".into()));
    let local = Family::of(incoming.id, &all)?;
    let twin = |rollout: &Rollout| all.iter().find(|other| other.plain_name() == rollout.plain_name());
    let step = |rollout: &Rollout, relation| -> Result<Step> {
        let target = match twin(rollout).filter(|twin| twin.name == rollout.name || relation == Relation::Same) {
            Some(twin) => beneath(durable::folder_of(&twin.path), &twin.name)?,
            None => beneath(&root(site).join("sessions"), rollout.place())?,
        };
        Ok(Step::new(&File::new(&rollout.name, &rollout.path), target, relation))
    };
    let mut steps = Vec::new();
    for rollout in &family.own {
        let is_known = all.iter().any(|other| other.thread() == rollout.thread());
        let is_ours = local.own.iter().any(|own| own.thread() == rollout.thread());
        ensure!(is_ours || !is_known, foreign(&rollout.name.as_str().into()));
        let relation = match twin(rollout) {
            Some(twin) => match compare_turns(&Codex, &twin.path, &rollout.path)? {
                Relation::Appends(_) if twin.name != rollout.name => Relation::Replaces,
                relation => relation,
            },
            // A new segment, while the index still points to an old one.
            None if is_known => Relation::Replaces,
            None => Relation::New,
        };
        steps.push(step(rollout, relation)?);
    }
    if local.own.iter().any(|own| family.own.iter().all(|other| other.plain_name() != own.plain_name())) {
        steps[0].relation = Relation::Conflict;
    }
    if steps.iter().any(|step| step.relation != Relation::Same) {
        check_closed(site, incoming.id, site.rerun_with("").trim_end())?;
    }
    // A base is another conversation, so no byte of it is ever changed.
    for (base, needed) in &family.bases {
        let relation = match twin(base).map(|twin| (twin, common_start(&twin.path, &base.path))) {
            None => Relation::New,
            Some((twin, common)) => match common? {
                (common, _, is_all) if is_all || common >= *needed => Relation::Same,
                (common, true, _) if twin.name == base.name && !is_loaded(site, twin.thread()) => {
                    Relation::Appends(common)
                }
                _ => {
                    return Err(
                        Unsafe(format!("it was forked from thread {}, which differs here", base.thread())).into()
                    );
                }
            },
        };
        steps.push(step(base, relation)?);
    }
    Ok(steps)
}

fn check_closed(site: &Site, thread: &str, fix: &str) -> Result<()> {
    let blocker = Blocker::new("conversation-in-use", "Codex has the conversation open here", fix);
    match is_loaded(site, thread) {
        true => Err(blocker.detail("close its window; Codex lets go about a minute later").into()),
        false => Ok(()),
    }
}

fn paths(family: &Family) -> impl Iterator<Item = (&Path, &Path)> {
    family.own.iter().map(|own| (own.path.as_path(), own.path.as_path()))
}

/// Takes the thread out of Codex's index too, or its window would go on showing the old turns.
fn delete(server: &mut Server, thread: &str, family: &Family) -> Result<()> {
    if !family.own.is_empty() {
        server.call("thread/delete", json!({ "threadId": thread }))?;
    }
    family.own.iter().try_for_each(|own| durable::remove(&own.path))
}

/// Indexes the thread, and with `folder`, moves its tools there.
fn load(site: &Site, server: &mut Server, thread: &str, folder: Option<&Path>) -> Result<Family> {
    let family = Family::of(thread, &rollouts(site)?)?;
    if !family.own.is_empty() {
        let folder = folder.map(|folder| folder.to_string_lossy());
        server.call("thread/resume", json!({ "threadId": thread, "cwd": folder, "excludeTurns": true }))?;
    }
    Ok(family)
}

pub fn install(site: &Site, incoming: &Incoming<'_>, steps: &[Step], saved: &mut Saved) -> Result<()> {
    let (id, folder) = (incoming.id, incoming.folder.as_path());
    let is_same = steps.iter().all(|step| step.relation == Relation::Same);
    if is_same && find(site, Wanted::Id { id, folder })?.is_some_and(|found| found.folder == folder) {
        return Ok(());
    }
    check_closed(site, id, "git handoff resume")?;
    let local = Family::of(id, &rollouts(site)?)?;
    placement::save(steps, saved)?;
    saved.keep(paths(&local))?;
    durable::create_folders(&root(site))?;
    let mut server = Server::start(site)?;
    if steps.iter().any(|step| step.relation >= Relation::Replaces) {
        delete(&mut server, id, &local)?;
        placement::write(&plan(site, incoming)?, saved)?;
    } else {
        placement::write(steps, saved)?;
    }
    let installed = load(site, &mut server, id, Some(folder))?;
    if incoming.conversation.named && !incoming.conversation.title.is_empty() {
        server.call("thread/name/set", json!({ "threadId": id, "name": incoming.conversation.title }))?;
    }
    drop(server);
    installed.own.iter().try_for_each(|own| durable::flush(&own.path))
}

pub fn restore(site: &Site, thread: &str, saved: &Saved) -> Result<()> {
    check_closed(site, thread, "git handoff undo")?;
    let family = Family::of(thread, &rollouts(site)?)?;
    saved.keep_undone(paths(&family))?;
    let mut server = Server::start(site)?;
    delete(&mut server, thread, &family)?;
    saved.put_back()?;
    load(site, &mut server, thread, None).map(drop)
}
