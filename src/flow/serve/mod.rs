//! The dialled side of a connection: `git-handoff serve`.

mod give;
mod take;

use std::time::Duration;

use anyhow::{Result, bail};

use super::{
    checkout::{self, Found, NewCheckout},
    conversation::{sequel, watch},
    message::{Greeting, Open, Refused, Reply, Request},
    report::Report,
    sandbox::leftovers,
    session::Session,
    status,
};
use crate::{
    base::{
        blocker::{AGAIN_AT, Blocker, Stop},
        bytes::Bytes,
        id::Id,
        text::shell_word,
    },
    custody::store::State,
    git::Repo,
    landing::site::Site,
    route::machine::{dial::IsRelay, link::Link},
    sidecar::key::Key,
};

/// Answers requests until the other side hangs up.
pub fn serve(link: &mut Link) -> Result<()> {
    let served = match link.receive()? {
        Request::Pair { name, code, replace } => Key::from_code(&name, &code, "the key")
            .and_then(|key| key.save(replace))
            .and_then(|is_new| link.send(&Reply::Done(Box::new(Report { unchanged: !is_new, ..Report::default() })))),
        Request::KeyTag(nonce) => super::doctor::key_tag(nonce).and_then(|tag| link.send(&Reply::KeyTag(tag))),
        Request::Open(open) => {
            link.patience = Duration::from_secs(open.patience.max(1));
            open_checkout(link, &open)
        }
        other => Err(anyhow::anyhow!("a connection cannot begin with {other:?}")),
    };
    match served {
        _ if link.fault.is_some() => return Ok(()),
        Err(error) if error.is::<IsRelay>() => link.send(&Reply::Relay)?,
        Err(error) => link.send(&Reply::Stopped { stop: Stop::of(&error), refused: Refused::Unproven })?,
        Ok(()) => {}
    }
    // Ending first could cut off our last words, on their way through ssh.
    link.wait_for_end();
    Ok(())
}

fn open_checkout(link: &mut Link, open: &Open) -> Result<()> {
    let mut made = None;
    let repo = match (checkout::find(open)?, &open.clone, &open.identity) {
        (Found::Checkout(repo), ..) => *repo,
        (Found::Missing(root), Some(cloning), Some(identity)) if cloning.dry_run => {
            checkout::check_room(&root)?;
            link.send(&Reply::Greeting(Greeting {
                clone: Id::random(),
                root: root.as_path().into(),
                hash: identity.hash,
                origin: None,
            }))?;
            return take::pretend(link, &root);
        }
        (Found::Missing(root), Some(cloning), Some(identity)) => Repo::open(
            &made
                .insert(NewCheckout::make(&root, Some(identity.hash), cloning.origin.as_deref(), true, link.patience)?)
                .root,
        )?,
        (Found::Missing(root), ..) => return Err(checkout::missing(&root).into()),
    };
    if open.asker.map(|asker| State::is_clone(&repo, asker)).transpose()? == Some(true) {
        let blocker = Blocker::new("same-clone", "that is this very clone", format!("{AGAIN_AT}<where>"));
        return Err(blocker.detail("To move a branch between worktrees of one repository, use git switch.").into());
    }
    let mut site = Site::new(repo.reopen()?, Bytes::default());
    if open.expect_offer {
        site.begin_survey()?;
    }
    let session = Session::begin(&repo).map_err(|error| here(&repo, &error))?;
    let origin = repo.origin_to_share().filter(|_| open.identity.is_none());
    let (clone, root, hash) = (session.store.state.clone, repo.root.as_path().into(), repo.hash_kind());
    link.send(&Reply::Greeting(Greeting { clone, root, hash, origin }))?;
    Server { link, session, site: Some(site), is_local: open.is_local }.run()
}

/// With each fix made a command for this checkout.
fn here(repo: &Repo, error: &anyhow::Error) -> Stop {
    Stop::of(error).relocate_fixes(|fix| {
        match fix.starts_with("git -C /") || fix.contains(" /") && !fix.starts_with("git") {
            true => fix.into(),
            false => format!("cd {} && {fix}", shell_word(Bytes::from(repo.root.as_path()))),
        }
    })
}

struct Server<'a, 'r> {
    link: &'a mut Link,
    session: Session<'r>,
    /// The addressed worktree, whose scan began when the connection did.
    site: Option<Site>,
    /// The other side is a folder on this machine.
    is_local: bool,
}

impl Server<'_, '_> {
    fn run(mut self) -> Result<()> {
        loop {
            let reply = match self.link.receive()? {
                Request::Offer { options, purpose } => self.take(&options, purpose),
                // Sent before its sender heard our answer to the offer.
                Request::Commit(_) => continue,
                Request::Fetch { wanted, options, asker } => self.give(&wanted, &options, &asker),
                Request::Claim { subject, claimant } => self.answer_claim(subject, claimant, None).map(Reply::Verdict),
                Request::Withdraw(subject) => self.refuse(subject).map(Reply::Verdict),
                Request::Status { about, with_work, options } => {
                    let state = &self.session.store.state;
                    let verdicts = about.into_iter().filter_map(|id| Some((id, state.verdicts.get(id)?))).collect();
                    status::lanes(self.session.store.repo, state, true, with_work.then_some(&options))
                        .map(|lanes| Reply::Status { lanes, verdicts })
                }
                Request::Finish { handoff, run } => sequel::finish(&self.session.store, handoff, run.as_ref())
                    .map(|report| Reply::Done(Box::new(report))),
                Request::Watch(what) => {
                    let repo = self.session.store.repo;
                    drop(self.session);
                    return watch::answer(self.link, repo, what).map_err(|error| here(repo, &error).into());
                }
                Request::NoteFirstRefs => {
                    leftovers::note_first_refs(self.session.store.repo).map(|()| Reply::Done(Box::default()))
                }
                Request::Holdings => {
                    leftovers::holdings(self.session.store.repo, &self.session.store.state).map(Reply::Holdings)
                }
                other => bail!("{other:?} came out of turn"),
            };
            let reply = reply.or_else(|error| self.stopped(&error, Refused::Unproven))?;
            self.link.send(&reply)?;
        }
    }

    fn stopped(&mut self, error: &anyhow::Error, refused: Refused) -> Result<Reply> {
        self.session.store.reload()?;
        Ok(Reply::Stopped { stop: here(self.session.store.repo, error), refused })
    }
}
