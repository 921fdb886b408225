//! Changing a worktree. Landing, `undo`, `park` and `ff` all go the same way: observe, plan, stage, decide, apply.

pub mod apply;
pub mod choose;
pub mod draft;
pub mod journal;
mod line_ends;
pub mod moves;
pub mod observe;
pub mod plan;
pub mod site;
pub mod stage;
pub mod sweep;
pub mod undo;
mod upstream;
pub mod view;
mod writer;
