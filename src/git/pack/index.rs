//! The index by which Git finds a pack's objects.

use std::collections::BTreeMap;

use crate::git::{
    Oid,
    object::{HashKind, Hasher},
};

/// A version 2 pack index. gix can make one only by inflating every object in memory again.
pub fn index_of(entries: &BTreeMap<Oid, (u64, u32)>, pack: Oid, hash: HashKind) -> Vec<u8> {
    const FAR: u32 = 1 << 31;
    let mut index = b"\xfftOc\0\0\0\x02".to_vec();
    let first_bytes: Vec<u8> = entries.keys().map(|id| id.0.as_bytes()[0]).collect();
    index.extend((0..=255).flat_map(|byte| (first_bytes.partition_point(|first| *first <= byte) as u32).to_be_bytes()));
    index.extend(entries.keys().flat_map(|id| id.0.as_bytes()));
    index.extend(entries.values().flat_map(|(_, checksum)| checksum.to_be_bytes()));
    let mut far_offsets = Vec::new();
    for (offset, _) in entries.values() {
        let near = u32::try_from(*offset).ok().filter(|near| *near < FAR).unwrap_or_else(|| {
            far_offsets.push(*offset);
            FAR | (far_offsets.len() as u32 - 1)
        });
        index.extend(near.to_be_bytes());
    }
    index.extend(far_offsets.into_iter().flat_map(u64::to_be_bytes));
    index.extend(pack.0.as_bytes());
    let mut hasher = Hasher::new(hash);
    hasher.update(&index);
    index.extend(hasher.finish().0.as_bytes());
    index
}
