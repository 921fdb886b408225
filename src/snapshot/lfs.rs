//! The LFS objects that only this clone may have: those that unpublished commits or the index point to.

use anyhow::Result;
use bstr::ByteSlice;

use crate::{
    base::digest::Digest,
    git::{Oid, history::Range},
    sidecar::content::{Content, Contents, Locator, lfs_folder},
};

const LARGEST_POINTER: u64 = 1024;

pub fn unpublished(contents: Contents<'_>, history: &Range, staged: impl Iterator<Item = Oid>) -> Result<Vec<Content>> {
    let repo = contents.repo;
    if !lfs_folder(repo).is_dir() {
        return Ok(Vec::new());
    }
    let mut blobs: Vec<Oid> =
        staged.filter(|id| repo.blob_size(*id).is_ok_and(|size| size < LARGEST_POINTER)).collect();
    if !history.commits.is_empty() {
        blobs.extend(repo.small_blobs(&history.commits, &history.boundary, LARGEST_POINTER)?);
    }
    let mut objects = Vec::new();
    for blob in blobs {
        objects.extend(pointer(&repo.read_blob(blob)?).filter(|object| contents.has(Locator::Lfs(object.sha256))));
    }
    objects.sort_by_key(|object| object.sha256);
    objects.dedup();
    Ok(objects)
}

fn pointer(blob: &[u8]) -> Option<Content> {
    let text = blob.strip_prefix(b"version https://git-lfs")?.to_str().ok()?;
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
    let sha256 = Digest(hex::FromHex::from_hex(field("oid sha256:")?).ok()?);
    Some(Content { size: field("size ")?.parse().ok()?, sha256, blob: None })
}
