//! Sends only what the other side cannot be assumed to have.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::Write,
};

use anyhow::Result;

use super::{DELTA, HELD, Needs, PartNeeds, WHOLE};
use crate::{
    base::bytes::Bytes,
    git::{
        Mode, Repo,
        history::{Excluded, History},
        tree::Trees,
    },
    sidecar::{
        Handoff,
        content::{Contents, Locator, copy_exactly},
        delta,
        frames::write_record,
        limits::Limits,
    },
};

/// What the other side is taken to have.
#[derive(Default)]
pub struct Assumed<'a> {
    /// One for each snapshot.
    pub history: Vec<Excluded>,
    pub basis: Option<&'a Handoff>,
    /// The lane's own history, packed ahead on a guess.
    pub packed: Option<&'a History>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Held,
    Whole,
    Delta(Locator),
}

pub struct Payload<'a> {
    handoff: &'a Handoff,
    repos: &'a [Repo],
    pub needs: Needs,
    packs: Vec<Option<File>>,
    encodings: Vec<Vec<Encoding>>,
    /// At most this much content and history will be written.
    pub size: u64,
}

impl<'a> Payload<'a> {
    /// `repos` has the repository of each snapshot.
    pub fn prepare(handoff: &'a Handoff, repos: &'a [Repo], assumed: &Assumed<'_>, limits: Limits) -> Result<Self> {
        let mut payload =
            Self { handoff, repos, needs: Needs::default(), packs: Vec::new(), encodings: Vec::new(), size: 0 };
        let mut sizes = Vec::new();
        for (part, (snapshot, repo)) in handoff.manifest.snapshots.iter().zip(repos).enumerate() {
            let tips = snapshot.commits();
            let excluded = &assumed.history[part];
            let History { range, pack, .. } =
                match assumed.packed.filter(|_| part == 0).and_then(|packed| packed.again(&tips, excluded)) {
                    Some(history) => history,
                    None => repo.history(&tips, excluded, repo.range(&tips, excluded)?)?,
                };
            let history_bytes = pack.as_ref().map(File::metadata).transpose()?.map_or(0, |found| found.len());
            sizes.push((history_bytes, snapshot.path().join("(commits)")));
            let shallow = repo.shallow_commits()?.into_iter().filter(|id| range.commits.contains(id)).collect();
            payload.needs.parts.push(PartNeeds { commits: range.boundary, shallow, history_bytes });
            payload.packs.push(pack);

            let encodings = payload.choose_encodings(part, assumed.basis)?;
            for (piece, encoding) in handoff.manifest.pieces(part).iter().zip(&encodings) {
                if !matches!(encoding, Encoding::Held) {
                    sizes.push((piece.content.size, piece.name.map(|(_, path)| path.clone()).unwrap_or_default()));
                }
            }
            payload.encodings.push(encodings);
        }
        payload.size = sizes.iter().map(|(size, _)| size).sum();
        limits.check_sizes(sizes)?;
        Ok(payload)
    }

    fn choose_encodings(&mut self, part: usize, basis: Option<&Handoff>) -> Result<Vec<Encoding>> {
        let (snapshot, repo) = (&self.handoff.manifest.snapshots[part], &self.repos[part]);
        let contents = Contents { top: &self.repos[0], repo };
        let basis_part = basis.and_then(|basis| {
            let same_part = basis.manifest.snapshots.iter().position(|other| other.path() == snapshot.path())?;
            Some(basis.manifest.pieces(same_part))
        });
        let earlier = basis_part.unwrap_or_default();
        let in_basis: HashSet<Locator> = earlier.iter().map(|piece| piece.locator).collect();
        let earlier_version: HashMap<_, _> =
            earlier.iter().filter_map(|piece| Some((piece.name?, piece.locator))).collect();

        // A renamed file, or one that a merge brought in, comes with the commits.
        let mut trees = Trees::new(repo);
        let head = trees.of_commit(snapshot.position.commit())?;
        let mut in_history = HashSet::new();
        for commit in snapshot.position.commit().iter().chain(snapshot.operation.commits.iter().take(8)) {
            let tree = trees.of_commit(Some(*commit))?;
            for entry in &snapshot.entries {
                in_history.extend(trees.get(tree, &entry.path)?.map(|item| Locator::Blob(item.id)));
            }
        }
        let mut committed = |path: &Bytes| {
            let item = trees.get(head, path).ok()?.filter(|item| item.mode != Mode::Submodule)?;
            Some(Locator::Blob(item.id))
        };
        let in_lfs: HashSet<_> = snapshot.lfs.iter().map(|content| content.sha256).collect();

        let mut encodings = Vec::new();
        for piece in self.handoff.manifest.pieces(part) {
            let (size, digest) = (piece.content.size, piece.content.sha256);
            let before =
                piece.name.and_then(|name| earlier_version.get(&name).copied()).filter(|base| contents.has(*base));
            // A small piece is sent again, so that a wrong guess about the basis seldom costs a round trip.
            let (encoding, uses_basis) = if in_history.contains(&piece.locator) {
                (Encoding::Held, false)
            } else if size > 512 && in_basis.contains(&piece.locator) {
                (Encoding::Held, true)
            } else if size < delta::WORTHWHILE {
                (Encoding::Whole, false)
            } else if in_lfs.contains(&digest) && piece.locator != Locator::Lfs(digest) {
                (Encoding::Delta(Locator::Lfs(digest)), false)
            } else if let Some(base) = before {
                (Encoding::Delta(base), true)
            } else {
                let base = piece.name.filter(|(group, _)| group.is_empty()).and_then(|(_, path)| committed(path));
                (base.filter(|base| contents.has(*base)).map_or(Encoding::Whole, Encoding::Delta), false)
            };
            if let Encoding::Delta(base) = encoding
                && size > 8 << 20
                && !delta::are_related(contents.open(base)?, contents.open(piece.locator)?, size)?
            {
                encodings.push(Encoding::Whole);
                continue;
            }
            if uses_basis {
                self.needs.basis = basis.map(|basis| basis.capsule.id);
            }
            encodings.push(encoding);
        }
        Ok(encodings)
    }

    pub fn write_head(&self, out: &mut dyn Write) -> Result<()> {
        write_record(out, &serde_json::to_vec(&self.handoff.capsule)?)?;
        write_record(out, &self.handoff.manifest_json)?;
        Ok(write_record(out, &serde_json::to_vec(&self.needs)?)?)
    }

    pub fn write_body(self, out: &mut dyn Write) -> Result<()> {
        for (part, (pack, encodings)) in self.packs.into_iter().zip(self.encodings).enumerate() {
            if let Some(mut pack) = pack {
                copy_exactly(self.needs.parts[part].history_bytes, &mut pack, out)?;
            }
            let contents = Contents { top: &self.repos[0], repo: &self.repos[part] };
            for (piece, encoding) in self.handoff.manifest.pieces(part).into_iter().zip(encodings) {
                match encoding {
                    Encoding::Held => out.write_all(&[HELD])?,
                    Encoding::Whole => {
                        out.write_all(&[WHOLE])?;
                        copy_exactly(piece.content.size, &mut contents.open(piece.locator)?, out)?;
                    }
                    Encoding::Delta(base) => {
                        out.write_all(&[DELTA])?;
                        write_record(out, &serde_json::to_vec(&base)?)?;
                        // The other side unpacks its base while we compare.
                        out.flush()?;
                        let size = piece.content.size;
                        match contents.growth(base, piece.locator)? {
                            Some((kept, mut rest)) => delta::write_growth(kept, &mut rest, size, out)?,
                            None => delta::write(contents.open(base)?, contents.open(piece.locator)?, size, out)?,
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
