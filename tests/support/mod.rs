//! Machines, servers and routes made of real parts, for the tests and the benchmarks.

// Each target that includes this module uses only a part of it.
#![allow(dead_code, unused_imports)]

mod http;
mod listener;
mod machine;
mod output;
mod permissions;
mod process;
mod relay;
mod route;
mod sshd;
mod view;
mod world;

pub use http::HttpServer;
pub use listener::Listener;
pub use machine::{Machine, quote};
pub use output::Output;
pub use permissions::bound_by_permissions;
pub use process::{Paused, Running};
pub use relay::{Relay, Transport};
pub use route::{Handoff, Route};
pub use sshd::{Login, Sshd};
pub use view::{View, assert_holder};
pub use world::{World, find_program, git_is_at_least, path_without_product, product_folder, without_product};
