//! Moves work in progress between Git checkouts.
//!
//! Imports point one way: `cli`, `flow`, `route`, `agent`, `landing`, `custody`, `snapshot`, `sidecar`, `git`, `base`.

pub mod agent;
pub mod base;
pub mod cli;
pub mod custody;
pub mod flow;
pub mod git;
pub mod landing;
pub mod route;
pub mod sidecar;
pub mod snapshot;

// With musl's own allocator, a handoff takes up to a third more processor time.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
