//! Who may commit on a lane: the states and their transitions, their durable store, and the hooks that enforce them.

pub mod background;
pub mod fence;
pub mod hooks;
pub mod instance;
pub mod lane;
pub mod log;
pub mod redirect;
pub mod slot;
pub mod state;
pub mod store;
pub mod stragglers;
pub mod tenure;
pub mod verdict;
