//! The progress line, which appears only once work has gone on for a moment.

use std::{
    io::{IsTerminal, Write},
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use crate::base::{
    progress::{self, Progress},
    text::{printable, size},
};

const DELAY: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
/// Until this much has moved, the terminal may belong to a password prompt.
const FEWEST_BYTES: u64 = 1 << 20;

struct Meter {
    verbose: bool,
    began: Instant,
    /// `None` while something else has the terminal.
    step: Option<(String, Instant)>,
    bytes: u64,
    is_drawn: bool,
}

static METER: OnceLock<Mutex<Meter>> = OnceLock::new();

fn with_meter(work: impl FnOnce(&mut Meter)) {
    if let Some(mut meter) = METER.get().and_then(|meter| meter.lock().ok()) {
        work(&mut meter);
    }
}

pub fn show(verbose: bool) {
    METER.get_or_init(|| Mutex::new(Meter { verbose, began: Instant::now(), step: None, bytes: 0, is_drawn: false }));
    progress::listen(|progress| with_meter(|meter| meter.hear(&progress)));
    if std::io::stderr().is_terminal() {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(REFRESH);
                with_meter(Meter::draw);
            }
        });
    }
}

/// Erases the line, and keeps it away until the next step.
pub fn clear() {
    with_meter(|meter| {
        meter.erase();
        meter.step = None;
    });
}

fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

impl Meter {
    fn hear(&mut self, progress: &Progress<'_>) {
        match progress {
            Progress::Bytes(count) => self.bytes += count,
            Progress::Notice(text) => {
                self.erase();
                write(&printable(text));
            }
            Progress::Step(name) => {
                // A step that was long enough to be shown stays on the screen, as Git's do.
                if std::mem::take(&mut self.is_drawn) {
                    write(", done.\n");
                }
                if self.verbose {
                    write(&format!("{:8.1} ms  {}\n", self.began.elapsed().as_secs_f64() * 1000.0, printable(name)));
                }
                (self.step, self.bytes) = (Some((printable(name), Instant::now())), 0);
            }
        }
    }

    fn draw(&mut self) {
        let Some((name, since)) = self.step.as_ref().filter(|_| self.began.elapsed() > DELAY) else { return };
        let rate = (self.bytes as f64 / since.elapsed().as_secs_f64().max(0.001)) as u64;
        if self.bytes >= FEWEST_BYTES {
            write(&format!("\r{name}: {} | {}/s\x1b[K", size(self.bytes), size(rate)));
            self.is_drawn = true;
        }
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            write("\r\x1b[K");
        }
    }
}
