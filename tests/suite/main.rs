//! The programs, tested from outside against real Git.

/// Makes four tests of a function that takes a [`support::Route`].
macro_rules! on_each_route {
    ($($test:ident),* $(,)?) => {
        $(each_case!($test: Route { push: Push, pull: Pull, relay: Relay, file: File });)*
    };
}

/// Makes three tests of a function that takes a [`support::Transport`].
macro_rules! on_each_transport {
    ($($test:ident),* $(,)?) => {
        $(each_case!($test: Transport { path: Path, ssh: Ssh, http: Http });)*
    };
}

macro_rules! each_case {
    ($test:ident: $kind:ident { $($name:ident: $case:ident),* }) => {
        mod $test {
            $(
                #[test]
                fn $name() {
                    super::$test(crate::support::$kind::$case);
                }
            )*
        }
    };
}

/// Ends a test that this machine cannot run.
macro_rules! skip_unless {
    ($condition:expr) => {
        if !$condition {
            eprintln!("skipped, for it needs {}", stringify!($condition));
            return;
        }
    };
}

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod blockers;
mod changes;
mod cloning;
mod conflicts;
mod conversations;
mod conversations_fixes;
mod conversations_fixture;
mod conversations_growing;
mod conversations_running;
mod custody;
mod destinations;
mod doctor;
mod due;
mod expiry;
// Release builds hold no fail points.
#[cfg(debug_assertions)]
mod fail_points;
mod fast_forward;
mod fence;
mod file;
mod fixes;
mod fixes_complete;
mod fixes_offline;
mod flushes;
mod formats;
mod harness;
mod hostile;
mod index_writing;
#[cfg(debug_assertions)]
mod interruptions;
mod large_files;
mod layouts;
mod limits;
mod local_setup;
mod manual;
mod memory;
mod output;
mod pair;
mod parsers;
mod plan;
mod prompt;
mod properties;
mod readme;
mod relay;
mod repositories;
mod review;
mod sandbox;
#[cfg(debug_assertions)]
mod sandbox_crashes;
mod sandbox_fixture;
mod schedulers;
mod secrets;
mod setup;
mod ssh;
mod standby;
mod states;
mod stories;
mod submodules;
mod tidying;
