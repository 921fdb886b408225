//! Finding the checkout of a repository on this machine, or making one.

mod find;
mod for_pull;
mod make;

pub use find::check_same_repository;
pub(super) use find::{Found, find, missing};
pub use for_pull::for_pull;
pub use make::NewCheckout;
pub(super) use make::check_room;
