//! Waits for another program, but not for ever and not past Ctrl-C.

use std::{
    io,
    process::{Child, ExitStatus},
    time::{Duration, Instant},
};

use super::interrupt;

/// `None` if it is still running after `patience`, or at Ctrl-C. Without `patience` it may take any time.
pub fn wait(child: &mut Child, patience: Option<Duration>) -> io::Result<Option<ExitStatus>> {
    let began = Instant::now();
    loop {
        let (status, waited) = (child.try_wait()?, began.elapsed());
        if status.is_some() || interrupt::requested() || patience.is_some_and(|patience| waited >= patience) {
            return Ok(status);
        }
        // A quick program is noticed at once, and a slow one costs few looks.
        std::thread::sleep((waited / 16).clamp(Duration::from_micros(200), Duration::from_millis(10)));
    }
}

/// Like [`wait`], but leaves nothing running, and Ctrl-C is an error.
pub fn wait_or_end(child: &mut Child, patience: Option<Duration>) -> io::Result<Option<ExitStatus>> {
    let status = wait(child, patience)?;
    if status.is_none() {
        child.kill().and_then(|()| child.wait())?;
        interrupt::check()?;
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_program_that_outlasts_the_wait_is_ended_only_on_request() {
        let start = || Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let (mut spared, mut ended) = (start(), start());
        assert_eq!(wait(&mut spared, Some(Duration::ZERO)).unwrap(), None);
        spared.stdin.take();
        assert!(wait(&mut spared, None).unwrap().unwrap().success());
        assert_eq!(wait_or_end(&mut ended, Some(Duration::ZERO)).unwrap(), None);
        assert_eq!(ended.try_wait().unwrap().unwrap().code(), None);
    }
}
