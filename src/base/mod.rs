//! What every layer shares, and what is particular to Unix.

pub mod blocker;
pub mod bytes;
pub mod child;
pub mod clock;
pub mod digest;
pub mod durable;
pub mod fail_point;
pub mod id;
pub mod interrupt;
pub mod paths;
pub mod processes;
pub mod progress;
pub mod stamp;
pub mod tee;
pub mod text;
pub mod threads;
pub mod user;
pub mod write_behind;
