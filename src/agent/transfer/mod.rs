//! Takes an agent's files out at the source, and puts them in at the destination so that `undo` can take them back.

mod extras;
pub mod placement;
mod receive;
pub mod relation;
pub mod saved;
pub mod send;
mod skills;
#[cfg(test)]
mod tests;
