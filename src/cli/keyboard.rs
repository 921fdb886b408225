//! Reads what is typed at the terminal.

use std::io;

use rustix::{
    event::{FdSetElement, Timespec, fd_set_insert, select},
    io::Errno,
    termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr},
};

use crate::base::interrupt;

/// How soon a question notices Ctrl-C.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// `None` at the end of the input, or after Ctrl-C. Whatever is typed after either is left for the shell.
pub fn read_line() -> Option<String> {
    let mut line = Vec::new();
    loop {
        let is_ready = has_input().ok()?;
        interrupt::check().ok()?;
        if is_ready {
            let mut byte = [0];
            match rustix::io::read(io::stdin(), &mut byte).ok()? {
                0 if line.is_empty() => return None,
                1 if byte != *b"\n" => line.extend(byte),
                _ => return Some(String::from_utf8_lossy(&line).into()),
            }
        }
    }
}

/// By `select`, since the `poll` of macOS does not take every terminal.
fn has_input() -> Result<bool, Errno> {
    let mut watched = [FdSetElement::default()];
    fd_set_insert(&mut watched, 0);
    // SAFETY: the set holds only standard input, which stays open.
    match unsafe { select(1, Some(&mut watched), None, None, Some(&GLANCE)) } {
        Err(Errno::INTR) => Ok(false),
        ready => ready.map(|count| count > 0),
    }
}

/// While this lives, the terminal shows nothing of what is typed but the line breaks.
pub struct Hidden(Termios);

impl Hidden {
    pub fn begin() -> io::Result<Self> {
        let usual = tcgetattr(io::stdin())?;
        let mut hiding = usual.clone();
        hiding.local_modes = (usual.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(io::stdin(), OptionalActions::Now, &hiding)?;
        Ok(Self(usual))
    }
}

impl Drop for Hidden {
    /// What is still unread may be the rest of a secret, and must not reach the shell.
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}
