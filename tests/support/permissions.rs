//! File permissions that hold for root too.

use std::{panic, process::Command, thread};

/// Runs `test` so that the programs it starts cannot override a file's mode. False, with nothing run, if they still can.
pub fn bound_by_permissions(test: impl FnOnce() + Send) -> bool {
    let attempt = || {
        // CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH leave the bounding set, which is this thread's alone.
        #[cfg(target_os = "linux")]
        for capability in [1 as libc::c_ulong, 2] {
            // SAFETY: this request takes only a number.
            unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let probe = Command::new("sh").args(["-c", r#"chmod 0 "$0" && ! cat "$0""#]).arg(file.path()).output();
        probe.unwrap().status.success().then(test).is_some()
    };
    thread::scope(|scope| scope.spawn(attempt).join().unwrap_or_else(|failure| panic::resume_unwind(failure)))
}
