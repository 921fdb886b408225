//! Moves work in progress between Git checkouts. Imports point down this list, never up.

pub mod agent;
pub mod base;
