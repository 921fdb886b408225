//! Reads an object a block at a time, so that none is ever held whole, and hashes each block while it is stored.

use std::io::{Read, Write};

use anyhow::Result;

use super::{Oid, object::Hasher};
use crate::base::{interrupt, progress, threads};

/// Large enough that threads to hash it are worth starting.
const LENGTH: usize = 2 << 20;

/// Is shown an object's bytes as they pass.
pub type Observer<'a> = &'a mut (dyn Write + Send);

pub struct Block<'a> {
    pub bytes: &'a [u8],
    pub is_first: bool,
    pub is_last: bool,
}

#[derive(Default)]
pub struct Blocks(Vec<u8>);

impl Blocks {
    /// Gives exactly `size` bytes of `source` to `store`, in at least one block.
    pub fn pass(
        &mut self,
        mut hasher: Hasher,
        size: u64,
        source: &mut dyn Read,
        observer: Observer<'_>,
        mut store: impl FnMut(Block<'_>) -> Result<()>,
    ) -> Result<Oid> {
        let mut left = size;
        loop {
            interrupt::check()?;
            self.0.resize(left.min(LENGTH as u64) as usize, 0);
            source.read_exact(&mut self.0)?;
            let (bytes, is_first) = (&self.0[..], left == size);
            left -= bytes.len() as u64;
            let (mut hash, mut observe) = (|| hasher.update(bytes), || observer.write_all(bytes));
            let mut store = || store(Block { bytes, is_first, is_last: left == 0 });
            let (observed, ((), stored)) = match bytes.len() < LENGTH {
                true => (observe(), (hash(), store())),
                false => threads::both(observe, || threads::both(hash, store)),
            };
            stored?;
            observed?;
            progress::bytes(bytes.len());
            if left == 0 {
                return Ok(hasher.finish());
            }
        }
    }
}
