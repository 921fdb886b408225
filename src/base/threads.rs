//! Sharing work among threads.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread::{self, ScopedJoinHandle},
};

use anyhow::Result;

/// The result of a scoped thread; its panic becomes ours.
pub fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `aside` on a thread of its own while this one runs `here`.
pub fn both<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (thread, result) = (scope.spawn(aside), here());
        (joined(thread), result)
    })
}

/// The same, but `aside` is left out unless it `is_wanted`.
pub fn both_if<A: Send, B>(
    is_wanted: bool,
    aside: impl FnOnce() -> A + Send,
    here: impl FnOnce() -> B,
) -> (Option<A>, B) {
    if is_wanted { both(|| Some(aside()), here) } else { (None, here()) }
}

/// Hands out each job once, to whichever thread asks next.
fn queue<'j, T>(jobs: &'j [T], next: &'j AtomicUsize) -> impl Iterator<Item = &'j T> {
    std::iter::from_fn(move || jobs.get(next.fetch_add(1, Ordering::Relaxed)))
}

/// Does `work` for each of `jobs`, on this thread and up to `threads` in all.
pub fn try_each<T: Sync>(jobs: &[T], threads: usize, work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let take_jobs = || queue(jobs, &next).try_for_each(&work);
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_jobs)).collect();
        take_jobs().and(others.into_iter().try_for_each(joined))
    })
}

/// The result for each of `jobs`, in any order, from up to `threads` threads that give way to all other work.
pub fn map_in_background<T: Sync, R: Send>(jobs: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_jobs = || {
        // Elsewhere a priority belongs to the whole process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        queue(jobs, &next).map(&work).collect::<Vec<_>>()
    };
    let threads = if threads > 1 { thread::available_parallelism().map_or(1, usize::from).min(threads) } else { 1 };
    thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|_| scope.spawn(take_jobs)).collect();
        all.into_iter().flat_map(joined).collect()
    })
}
