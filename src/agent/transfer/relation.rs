//! How an incoming file stands to the local one: by its bytes, and failing that by its turns.

use std::{fs, io::BufRead, os::unix::fs::FileExt, path::Path};

use anyhow::Result;
use rayon::prelude::*;
use serde_json::Value;

use crate::{
    agent::{
        adapters::Agent,
        records::{self, OVERSIZED, is_compressed},
    },
    base::{digest::Digest, durable},
};

/// A smaller file is read whole and replaced whole, which costs little.
pub const LARGE: u64 = 1 << 20;

/// How an incoming file stands to the local one, from the least change to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Same,
    New,
    /// The local bytes, which are this many, are its start.
    Appends(u64),
    /// The bytes differ, but no local turn is lost.
    Replaces,
    Conflict,
}

/// How many bytes two files start with in common, and whether each ends there.
pub fn common_start(one: &Path, other: &Path) -> Result<(u64, bool, bool)> {
    let mut common = if is_compressed(one)? || is_compressed(other)? { 0 } else { equal_blocks(one, other)? };
    let (mut one, mut other) = (records::open_at(one, common)?, records::open_at(other, common)?);
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            let more = left.iter().zip(right).take_while(|(left, right)| left == right).count();
            return Ok((common + more as u64, left.is_empty(), right.is_empty()));
        }
        one.consume(length);
        other.consume(length);
        common += length as u64;
    }
}

/// The length of the whole blocks that two files start with in common, which several threads compare.
fn equal_blocks(one: &Path, other: &Path) -> Result<u64> {
    const BLOCK: usize = 128 << 10;
    let (one, other) = (fs::File::open(one)?, fs::File::open(other)?);
    let blocks = one.metadata()?.len().min(other.metadata()?.len()) as usize / BLOCK;
    if ((blocks * BLOCK) as u64) < LARGE {
        return Ok(0);
    }
    // A block that cannot be read counts as different, and the caller then meets the error.
    let is_equal = |(left, right): &mut (Vec<u8>, Vec<u8>), block: usize| {
        let offset = (block * BLOCK) as u64;
        one.read_exact_at(left, offset).and_then(|()| other.read_exact_at(right, offset)).is_ok() && left == right
    };
    let compared = (0..blocks).into_par_iter().map_init(|| (vec![0; BLOCK], vec![0; BLOCK]), is_equal);
    Ok((compared.position_first(|is_equal| !is_equal).unwrap_or(blocks) * BLOCK) as u64)
}

/// `None` where the bytes part ways, or the local file is the longer.
pub fn compare_bytes(local: &Path, incoming: &Path) -> Result<Option<Relation>> {
    Ok(by_bytes(local, incoming)?.ok())
}

/// Where the bytes do not decide, how many of them the two start with in common.
fn by_bytes(local: &Path, incoming: &Path) -> Result<Result<Relation, u64>> {
    if durable::if_present(local.metadata())?.is_none() {
        return Ok(Ok(Relation::New));
    }
    Ok(match common_start(local, incoming)? {
        (_, true, true) => Ok(Relation::Same),
        (common, true, false) => Ok(Relation::Appends(common)),
        (common, ..) => Err(common),
    })
}

pub fn compare_turns(agent: &dyn Agent, local: &Path, incoming: &Path) -> Result<Relation> {
    let common = match by_bytes(local, incoming)? {
        Ok(relation) => return Ok(relation),
        Err(common) => common,
    };
    if let Some(relation) = compare_ends(agent, local, incoming, common)? {
        return Ok(relation);
    }
    let all = |transcript| Turns::of(agent, |visit| agent.read(transcript, visit));
    let (local, incoming) = (all(local)?, all(incoming)?);
    // With no turn in sight the format is one that we do not know, and nothing shows that replacing is safe.
    Ok(local.relation_of(&incoming).filter(|_| !local.ids.is_empty()).unwrap_or(Relation::Conflict))
}

/// Merely closing a window adds records, so two long transcripts often differ in their ends alone. `None` unless
/// those show that no local turn is lost.
fn compare_ends(agent: &dyn Agent, local: &Path, incoming: &Path, common: u64) -> Result<Option<Relation>> {
    if common < LARGE || agent.lasting_marks().is_none() || is_compressed(local)? || is_compressed(incoming)? {
        return Ok(None);
    }
    let first_turn = records::first_line(local, |line| agent.turns(&records::parse(line)?).pop())?;
    let Some(start) = records::line_start(local, common)?.filter(|_| first_turn.is_some()) else { return Ok(None) };
    let end = |transcript| Turns::of(agent, |visit| records::each_from(transcript, start, visit));
    Ok(end(local)?.relation_of(&end(incoming)?))
}

struct Turns {
    /// Sorted, and of eight bytes each so that millions fit in memory.
    ids: Vec<[u8; 8]>,
    records: u64,
}

impl Turns {
    fn of(agent: &dyn Agent, read: impl FnOnce(&mut dyn FnMut(&Value)) -> Result<()>) -> Result<Self> {
        let (mut ids, mut records) = (Vec::new(), 0);
        read(&mut |record| {
            records += 1;
            let names = record.get(OVERSIZED).map_or_else(|| agent.turns(record), |digest| vec![digest.to_string()]);
            ids.extend(names.iter().filter_map(|name| Digest::of(name.as_bytes()).0.first_chunk().copied()));
        })?;
        ids.sort_unstable();
        ids.dedup();
        Ok(Self { ids, records })
    }

    /// `None` if `incoming` lacks one of these.
    fn relation_of(&self, incoming: &Self) -> Option<Relation> {
        // More records with no more turns may be a title, or turns in a newer format.
        let adds_nothing = self.ids.len() == incoming.ids.len() && self.records >= incoming.records;
        let is_covered = self.ids.iter().all(|id| incoming.ids.binary_search(id).is_ok());
        is_covered.then_some(if adds_nothing { Relation::Same } else { Relation::Replaces })
    }
}
