//! Keeps the disk at work while a large file is written, so that the flush at its end has little left to do.

use std::{
    fs::File,
    io::{self, Write},
    thread::JoinHandle,
};

use super::durable;

const STRETCH: usize = 8 << 20;
/// Linux caches a longer write in larger blocks of memory, which a virtual machine has often given back to its host and
/// must fetch again. That made it up to eight times as slow.
pub const LONGEST_WRITE: usize = 128 << 10;

pub struct WriteBehind {
    file: File,
    unflushed: usize,
    flushing: Option<JoinHandle<io::Result<()>>>,
}

impl WriteBehind {
    pub fn new(file: File) -> Self {
        Self { file, unflushed: 0, flushing: None }
    }

    /// The kernel reports a failed write to one flush only, so the caller's own flush might not hear of it.
    pub fn finish(mut self) -> io::Result<()> {
        self.wait()
    }

    fn wait(&mut self) -> io::Result<()> {
        let ended = self.flushing.take().map(JoinHandle::join);
        ended.map_or(Ok(()), |ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Write for WriteBehind {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unflushed >= STRETCH && self.flushing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            let file = self.file.try_clone()?;
            (self.flushing, self.unflushed) = (Some(std::thread::spawn(move || durable::flush_content(&file))), 0);
        }
        self.file.write(&bytes[..bytes.len().min(LONGEST_WRITE)]).inspect(|count| self.unflushed += count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
