//! Takes in an untrusted payload. Nothing that it stores is reachable until a landing names it.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};

use super::{DELTA, HELD, Needs, PartNeeds, WHOLE};
use crate::{
    git::{Mode, Oid, Repo, pack::PackWriter},
    sidecar::{
        Handoff,
        content::{Content, ContentWriter, Contents, Locator, copy_exactly, measure},
        delta::Patched,
        frames::read_record,
        growing::Check,
        invalid,
        limits::{CAPSULE_BYTES, Limits},
        manifest::Piece,
        store,
    },
};

const SMALL_HISTORY: u64 = 256 << 10;

pub struct Head {
    pub handoff: Handoff,
    pub needs: Needs,
}

impl Head {
    /// Reads and checks the head, and refuses a handoff that claims more than `limits` before any of its body is read.
    pub fn read(source: &mut dyn Read, limits: Limits) -> Result<Self> {
        let mut read = || {
            let capsule = read_record(source, CAPSULE_BYTES, "the capsule")?;
            let handoff = Handoff::parse(&capsule, read_record(source, limits.manifest_bytes(), "the manifest")?)?;
            let needs: Needs = serde_json::from_slice(&read_record(source, CAPSULE_BYTES, "the list of needs")?)?;
            ensure!(needs.parts.len() == handoff.manifest.snapshots.len(), "the needs do not match the manifest");
            Ok(Self { handoff, needs })
        };
        let head = read().map_err(invalid)?;
        let manifest = &head.handoff.manifest;
        limits.check_paths(manifest.snapshots.iter().map(|snapshot| snapshot.entries.len()).sum())?;
        let pieces = (0..manifest.snapshots.len()).flat_map(|part| manifest.pieces(part));
        let sizes =
            pieces.map(|piece| (piece.content.size, piece.name.map(|(_, path)| path.clone()).unwrap_or_default()));
        limits.check_sizes(
            sizes.chain(head.needs.parts.iter().map(|part| (part.history_bytes, "(commits)".into()))).collect(),
        )?;
        Ok(head)
    }
}

/// Stores the body, checking every length and hash. `repos` has a repository for each snapshot that is wanted, and
/// the answer has its sidecar. The caller still has to check that each sidecar is connected.
pub fn read_body(
    handoff: &Handoff,
    needs: &Needs,
    repos: &[Option<&Repo>],
    source: &mut dyn Read,
) -> Result<Vec<Option<Oid>>> {
    let top = repos[0].context("the lane itself has no repository")?;
    let mut sidecars = Vec::new();
    for (part, repo) in repos.iter().enumerate() {
        let sidecar = match repo {
            Some(repo) => read_part(handoff, &needs.parts[part], part, Contents { top, repo }, source).map(Some),
            None => skip_part(handoff, &needs.parts[part], part, source).map(|()| None),
        };
        sidecars.push(sidecar.map_err(invalid)?);
    }
    // Reading to the end is what lets a seal prove that nothing was cut off or added.
    match source.read(&mut [0]) {
        Ok(0) => Ok(sidecars),
        Ok(_) => Err(invalid(anyhow::anyhow!("it has more bytes than it lists"))),
        Err(error) => Err(invalid(error.into())),
    }
}

/// Only a pristine submodule is passed over, and that has history alone.
fn skip_part(handoff: &Handoff, needs: &PartNeeds, part: usize, source: &mut dyn Read) -> Result<()> {
    ensure!(handoff.manifest.pieces(part).is_empty(), "a pristine submodule has content");
    Ok(copy_exactly(needs.history_bytes, source, &mut io::sink())?)
}

fn read_part(
    handoff: &Handoff,
    needs: &PartNeeds,
    part: usize,
    contents: Contents<'_>,
    source: &mut dyn Read,
) -> Result<Oid> {
    let (manifest, repo) = (&handoff.manifest, contents.repo);
    ensure!(manifest.snapshots[part].hash == repo.hash_kind(), "it is of another hash function than this repository");
    let mut writer = ContentWriter::new(contents, handoff.capsule.id)?;
    let mut is_history_readable = read_history(needs, &mut writer, source)?;
    for piece in manifest.pieces(part) {
        let name = || piece.name.map_or_else(|| piece.content.sha256.to_string(), |(_, path)| path.to_string());
        let mut encoding = [0];
        source.read_exact(&mut encoding)?;
        if encoding != [WHOLE] && !std::mem::replace(&mut is_history_readable, true) {
            std::mem::replace(&mut writer.pack, PackWriter::new(repo)?).finish()?;
        }
        let found = read_piece(&piece, encoding[0], &mut writer, source).with_context(name)?;
        ensure!(found == *piece.content, "{} does not have the length and SHA-256 that the manifest gives", name());
    }
    let sidecar = store::write(handoff, part, writer)?;
    end_history_as_sender_does(needs, repo)?;
    let snapshot = &manifest.snapshots[part];
    ensure!(snapshot.commits().iter().all(|id| repo.has_commit(*id)), "a commit that it names is missing");
    let staged =
        snapshot.entries.iter().flat_map(|entry| entry.index.items()).filter(|(_, item)| item.mode != Mode::Submodule);
    let staged: Vec<Oid> = staged.map(|(_, item)| item.id).collect();
    repo.fetch_missing(staged.iter().copied())?;
    ensure!(staged.iter().all(|id| repo.has_blob(*id)), "a staged file is missing");
    Ok(sidecar)
}

/// Says whether the history can be read already. A small one goes in the same pack as the content.
fn read_history(needs: &PartNeeds, writer: &mut ContentWriter<'_>, source: &mut dyn Read) -> Result<bool> {
    let (repo, mut pack, mut start) = (writer.contents.repo, source.take(needs.history_bytes), Vec::new());
    pack.by_ref().take(SMALL_HISTORY).read_to_end(&mut start)?;
    if needs.history_bytes == 0 || (pack.limit() == 0 && writer.pack.add_small_pack(repo, &start)?) {
        return Ok(needs.history_bytes == 0);
    }
    repo.add_history(&mut start.as_slice().chain(&mut pack))?;
    io::copy(&mut pack, &mut io::sink())?;
    Ok(true)
}

fn end_history_as_sender_does(needs: &PartNeeds, repo: &Repo) -> Result<()> {
    let mut cut = Vec::new();
    for commit in &needs.shallow {
        if repo.read_commit(*commit)?.1.iter().any(|parent| !repo.has(*parent)) {
            cut.push(*commit);
        }
    }
    // Only a clone that is shallow already, or is new, may end where the sender's does.
    if !cut.is_empty() && (repo.is_shallow() || repo.list_refs("refs/")?.is_empty()) {
        repo.add_shallow_commits(&cut)?;
    }
    Ok(())
}

fn read_piece(
    piece: &Piece<'_>,
    encoding: u8,
    writer: &mut ContentWriter<'_>,
    source: &mut dyn Read,
) -> Result<Content> {
    let (contents, size, has_blob_id) = (writer.contents, piece.content.size, piece.content.blob.is_some());
    let mut add = |source: &mut dyn Read| match piece.locator {
        Locator::Blob(_) => writer.add_blob(size, source),
        Locator::Private(_) => writer.store_private(size, source, has_blob_id, Check::Hash),
        Locator::Lfs(_) => writer.add_lfs(size, source),
    };
    match encoding {
        WHOLE => add(source),
        DELTA => {
            let base = serde_json::from_slice(&read_record(source, 256, "a delta's base")?)?;
            let rebuilt = add(&mut Patched::new(contents.seekable(base)?, source));
            if let Locator::Private(digest) = base
                && !rebuilt.as_ref().is_ok_and(|rebuilt| rebuilt == piece.content)
            {
                contents.set_aside_if_damaged(digest)?;
            }
            rebuilt
        }
        HELD => {
            if let Locator::Private(digest) = piece.locator {
                writer.share_private(digest)?;
            }
            Ok(measure(
                size,
                &mut contents.open(piece.locator)?,
                &mut io::sink(),
                has_blob_id.then_some(contents.repo),
            )?)
        }
        other => bail!("content has the unknown encoding {other}"),
    }
}
