//! Long work reports here; the command line decides whether anybody sees it.

use std::sync::OnceLock;

pub enum Progress<'a> {
    /// A new step has begun.
    Step(&'a str),
    /// This many more bytes of the present step are done.
    Bytes(u64),
    /// Another program's words for the user.
    Notice(&'a str),
}

static LISTENER: OnceLock<fn(Progress<'_>)> = OnceLock::new();

pub fn listen(listener: fn(Progress<'_>)) {
    LISTENER.get_or_init(|| listener);
}

pub fn step(name: &str) {
    LISTENER.get().inspect(|listener| listener(Progress::Step(name)));
}

pub fn bytes(count: usize) {
    LISTENER.get().inspect(|listener| listener(Progress::Bytes(count as u64)));
}

pub fn notice(text: &str) {
    LISTENER.get().inspect(|listener| listener(Progress::Notice(text)));
}
