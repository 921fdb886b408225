//! Scanning a lane and capturing it. Nothing here changes a file, index entry, branch or stash.

pub mod capture;
pub mod changes;
mod gitlinks;
mod lfs;
pub mod position;
pub mod scan;
pub mod selection;
pub mod worktree;
