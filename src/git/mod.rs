//! The only code that calls gix or starts `git`.

mod blocks;
pub mod checkout;
pub mod config;
pub mod create;
pub mod deflate;
pub mod history;
pub mod index;
pub mod lock;
pub mod loose;
pub mod object;
pub mod pack;
mod process;
mod read;
pub mod refs;
mod repo;
pub mod ssh;
pub mod status;
mod tidy;
pub mod transport;
pub mod tree;
pub mod url;
pub mod view;

pub use object::{Item, Mode, Oid};
pub use process::{forget_repository_variables, version};
pub use repo::Repo;
