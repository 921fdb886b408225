//! Ctrl-C becomes an error at the next safe point, so that the usual clean-up runs. A later one ends the program.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::Instant,
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    low_level,
};

/// Git passes on the signals that it gets, so one Ctrl-C arrives twice: from the terminal, and from Git.
const ECHO_MILLISECONDS: u64 = 1000;

static REQUESTED: AtomicBool = AtomicBool::new(false);
/// When the first signal came, in milliseconds since [`install`].
static FIRST_SIGNAL: AtomicU64 = AtomicU64::new(u64::MAX);

pub fn install() -> io::Result<()> {
    let began = Instant::now();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let handle = move || {
            let now = began.elapsed().as_millis() as u64;
            if now.saturating_sub(FIRST_SIGNAL.fetch_min(now, Ordering::Relaxed)) > ECHO_MILLISECONDS {
                low_level::exit(128 + signal);
            }
            request();
        };
        // SAFETY: it uses only the clock, atomics and `_exit`, which a signal handler may.
        unsafe { low_level::register(signal, handle) }?;
    }
    Ok(())
}

/// As if Ctrl-C had been pressed.
pub fn request() {
    REQUESTED.store(true, Ordering::Relaxed);
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

pub fn check() -> io::Result<()> {
    // Not `ErrorKind::Interrupted`, which readers and writers retry.
    if requested() { Err(io::Error::other("interrupted")) } else { Ok(()) }
}
