//! Times, as seconds since 1970.

use std::time::{SystemTime, UNIX_EPOCH};

use super::text::count;

pub const DAY: u64 = 24 * 60 * 60;
/// How long replaced files and settled relay refs are kept.
pub const RETENTION: u64 = 30 * DAY;

pub fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

pub fn now() -> u64 {
    seconds(SystemTime::now())
}

/// "2 hours ago".
pub fn ago(time: u64) -> String {
    let age = now().saturating_sub(time);
    let units = [(DAY, "day"), (3600, "hour"), (60, "minute")];
    match units.into_iter().find(|(length, _)| age >= *length) {
        Some((length, unit)) => format!("{} ago", count((age / length) as usize, unit)),
        None => "just now".into(),
    }
}
