//! Reads a small thin pack in memory.

use std::path::PathBuf;

use gix::{
    objs::Kind,
    odb::pack::{cache::Never, data},
};

use super::HEADER_LENGTH;
use crate::git::{Oid, Repo, object::Hasher};

/// Each object, whole. `None` if they are not few and small, or the pack is faulty.
pub fn unpack(repo: &Repo, bytes: &[u8]) -> Option<Vec<(Kind, Vec<u8>)>> {
    const MOST_BYTES: usize = 2 << 20;
    let pack = data::File::from_data(bytes, PathBuf::new(), repo.hash_kind().gix())
        .ok()?
        .with_alloc_limit_bytes(Some(MOST_BYTES));
    let find_base = |id: &gix::oid, out: &mut Vec<u8>| {
        let base = repo.header(Oid(id.into())).filter(|(_, size)| *size <= MOST_BYTES as u64).and_then(|(kind, _)| {
            *out = repo.read(Oid(id.into()), kind).ok()?;
            Some(data::decode::entry::ResolvedBase::OutOfPack { kind, end: out.len() })
        });
        Ok(base)
    };
    let (mut objects, mut offset, mut total, mut inflate) = (Vec::new(), HEADER_LENGTH, 0, Default::default());
    for _ in 0..Some(pack.num_objects()).filter(|count| *count <= 500)? {
        let (entry, mut object) = (pack.entry(offset).ok()?, Vec::new());
        offset = entry.data_offset;
        let decoded = pack.decode_entry(entry, &mut object, &mut inflate, &find_base, &mut Never).ok()?;
        (offset, total) = (offset + decoded.compressed_size as u64, total + object.len());
        if decoded.kind == Kind::Tag || total > MOST_BYTES {
            return None;
        }
        objects.push((decoded.kind, object));
    }
    let (body, trailer) = bytes.split_at_checked(offset as usize)?;
    let mut hasher = Hasher::new(repo.hash_kind());
    hasher.update(body);
    (hasher.finish().0.as_bytes() == trailer).then_some(objects)
}
