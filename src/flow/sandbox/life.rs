//! Making and destroying instances. The record comes before the one and goes after the other, so none is forgotten.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{address, instance_of};
use crate::{
    base::{clock, durable, fail_point, id::Id, interrupt, progress, text::shell_word, user},
    custody::{
        instance::{Instance, Stage},
        log,
        store::Store,
    },
    flow::install::Host,
    git::Repo,
    route::{
        Destination, Route,
        sandbox::{Sandbox, printed_id},
    },
};

pub fn destination(sandbox: &Sandbox, instance: &Instance) -> Destination {
    Destination { name: sandbox.name.clone(), route: Route::Machine(address(sandbox, instance)) }
}

pub fn answers(repo: &Repo, sandbox: &Sandbox, instance: &Instance) -> Result<bool> {
    let answers = Host::of(&repo.config, &destination(sandbox, instance))?.survey().is_ok();
    Ok(interrupt::check().map(|()| answers)?)
}

/// Puts `after` in the place of `before`, durably.
fn replace(store: &mut Store<'_>, before: &Instance, after: Instance) -> Result<Instance> {
    store.state.instances.iter_mut().filter(|known| known.is(before)).for_each(|known| *known = after.clone());
    store.save().map(|()| after)
}

pub fn advance(store: &mut Store<'_>, instance: &Instance, stage: Stage) -> Result<Instance> {
    replace(store, instance, Instance { stage, ..instance.clone() })
}

/// Makes an instance for a lane that has none in working order.
pub fn provide(store: &mut Store<'_>, sandbox: &Sandbox, lane: Id) -> Result<Instance> {
    let known = instance_of(&store.state, sandbox, Some(lane));
    if let Some(spent) = known.as_ref().filter(|known| known.has_receipt()) {
        // If this fails it stays in `status`, and is no obstacle to a fresh one.
        if destroy(store.repo, sandbox, spent).is_ok() {
            forget(store, spent)?;
        }
    }
    match known.filter(|known| !known.has_receipt()) {
        Some(instance) => create(store, sandbox, &instance, instance.stage == Stage::Creating),
        None => {
            let instance = Instance {
                sandbox: sandbox.name.clone(),
                // Also a valid host name, as many providers require.
                id: format!("handoff-{:.12}", Id::random()),
                lane,
                path: sandbox.path.clone().unwrap_or_else(|| default_path(store.repo).into()),
                time: clock::now(),
                stage: Stage::Creating,
            };
            store.state.instances.push(instance.clone());
            store.save()?;
            create(store, sandbox, &instance, false)
        }
    }
}

/// Under the instance's home folder: the same path as here, else the same name.
fn default_path(repo: &Repo) -> &Path {
    let same = user::under_home(repo.main_root()).filter(|path| !path.as_os_str().is_empty());
    same.or(repo.main_root().file_name().map(Path::new)).unwrap_or(Path::new("work"))
}

/// What `create` prints goes to a file, so that an id of its own choosing outlives a crash of ours.
fn printout(repo: &Repo, instance: &Instance) -> PathBuf {
    repo.handoff_dir().join(format!("sandbox-{}-{}", instance.lane, instance.time))
}

/// The instance under the id that `create` printed, if it did.
pub fn as_printed(repo: &Repo, instance: &Instance) -> Result<Instance> {
    let printed = durable::if_present(File::open(printout(repo, instance)))?.map(printed_id).transpose()?.flatten();
    let printed = printed.filter(|_| instance.stage == Stage::Creating);
    Ok(Instance { id: printed.unwrap_or_else(|| instance.id.clone()), ..instance.clone() })
}

fn create(store: &mut Store<'_>, sandbox: &Sandbox, instance: &Instance, was_interrupted: bool) -> Result<Instance> {
    let (repo, printout) = (store.repo, printout(store.repo, instance));
    let instance = &advance(store, instance, Stage::Creating)?;
    let is_made = was_interrupted && printout.exists() && answers(repo, sandbox, &as_printed(repo, instance)?)?;
    if !is_made {
        progress::step(&format!("Creating {}", instance.name()));
        if let Err(error) = sandbox.at(&instance.id).run_create(File::create(&printout)?) {
            interrupt::check()?;
            advance(store, instance, Stage::Broken)?;
            let abandon = format!("git handoff release --destroy {}", shell_word(instance.name()));
            anyhow::bail!("{error:#}\nThe same command tries again. To clear away what it left: {abandon}");
        }
        fail_point::reach("an instance is created")?;
    }
    let made = replace(store, instance, Instance { stage: Stage::Ready, ..as_printed(repo, instance)? })?;
    durable::remove(&printout).map(|()| made)
}

/// Returns a sentence that says what was done. [`forget`] comes next.
pub fn destroy(repo: &Repo, sandbox: &Sandbox, instance: &Instance) -> Result<String> {
    progress::step(&format!("Destroying {}", instance.name()));
    sandbox.at(&as_printed(repo, instance)?.id).run_destroy()?;
    fail_point::reach("an instance is destroyed")?;
    Ok(match sandbox.destroy {
        Some(_) => format!("Destroyed {}.", instance.name()),
        None => format!("{} has no destroy command, and is left as it is.", instance.name()),
    })
}

pub fn forget(store: &mut Store<'_>, instance: &Instance) -> Result<()> {
    store.state.instances.retain(|known| !known.is(instance));
    store.save()?;
    if let Some(lane) = store.state.lanes.get(&instance.lane) {
        log::record(store.repo, lane, None, "sandbox closed", &instance.name());
    }
    durable::remove(&printout(store.repo, instance))
}
