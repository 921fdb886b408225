//! Lets tests stop the program at each durable write, rename and message. Release builds hold none of this.
//!
//! `GIT_HANDOFF_FAIL=<side>:<n>:<how>` acts at the `n`th point that `side` (`main` or `serve`) reaches. `how` is
//! `kill`, `full` (that step fails as on a full disk) or `stop` (SIGSTOP). The point's name and the process id are
//! written to the file `GIT_HANDOFF_FAIL_LOG`, so a test knows when it has gone past the last one.

#[cfg(not(debug_assertions))]
#[inline]
pub fn reach(_name: &str) -> anyhow::Result<()> {
    Ok(())
}

#[cfg(debug_assertions)]
pub fn reach(name: &str) -> anyhow::Result<()> {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    static REACHED: AtomicUsize = AtomicUsize::new(0);
    let Ok(order) = std::env::var("GIT_HANDOFF_FAIL") else { return Ok(()) };
    let side = if std::env::args_os().nth(1).is_some_and(|word| word == "serve") { "serve" } else { "main" };
    let here = format!("{side}:{}:", REACHED.fetch_add(1, Ordering::SeqCst) + 1);
    let Some(how) = order.strip_prefix(&here) else { return Ok(()) };
    if let Some(log) = std::env::var_os("GIT_HANDOFF_FAIL_LOG") {
        std::fs::write(log, format!("{} {name}", std::process::id()))?;
    }
    match how {
        "full" => Err(std::io::Error::from(rustix::io::Errno::NOSPC).into()),
        "stop" => Ok(kill_process(getpid(), Signal::STOP)?),
        _ => Ok(kill_process(getpid(), Signal::KILL)?),
    }
}
