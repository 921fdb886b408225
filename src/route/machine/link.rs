//! Messages and streams over a pair of pipes. Each side beats while it works, so that silence means a dead link.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender, bounded};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{fail_point, interrupt},
    sidecar::frames::{self, Frame, Kind, StreamReader, StreamWriter},
};

pub const PROTOCOL: u32 = 1;
/// Whatever a login script prints comes before this.
const BANNER: &[u8] = b"git-handoff protocol ";
const HEARTBEAT: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(50);
const QUEUED_FRAMES: usize = 16;

/// Why a link is of no more use.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Closed,
    Silent(Duration),
    OtherProtocol(String),
    Garbled(String),
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Closed => out.write_str("the connection was closed"),
            Self::Silent(time) => write!(out, "the other side was silent for {} seconds", time.as_secs()),
            Self::OtherProtocol(theirs) => {
                write!(out, "the other side speaks protocol {theirs}, and this one {PROTOCOL}")
            }
            Self::Garbled(why) => write!(out, "the other side is not understood: {why}"),
        }
    }
}

pub struct Link {
    incoming: Receiver<Result<Frame, Fault>>,
    /// Taken from `incoming` while a stream was being sent.
    early: VecDeque<Frame>,
    is_in_stream: bool,
    outgoing: Option<Sender<Vec<u8>>>,
    writer: Option<JoinHandle<()>>,
    heard: Arc<Mutex<Heard>>,
    pub patience: Duration,
    /// Before its banner, the other side may be waiting for a person to type a password.
    pub may_prompt: bool,
    pub fault: Option<Fault>,
}

struct Heard {
    last: Instant,
    banner: bool,
}

struct Listening<R>(R, Arc<Mutex<Heard>>);

impl<R: Read> Read for Listening<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|_| _ = self.1.lock().map(|mut heard| heard.last = Instant::now()))
    }
}

impl Link {
    pub fn new(source: impl Read + Send + 'static, mut sink: impl Write + Send + 'static, patience: Duration) -> Self {
        let heard = Arc::new(Mutex::new(Heard { last: Instant::now(), banner: false }));
        let ((received, incoming), (outgoing, to_send)) = (bounded(QUEUED_FRAMES), bounded::<Vec<u8>>(QUEUED_FRAMES));
        let mut source = BufReader::with_capacity(64 << 10, Listening(source, heard.clone()));
        std::thread::spawn(move || {
            let Err(fault) = listen(&mut source, &received);
            let _ = received.send(Err(fault));
        });
        let writer = std::thread::spawn(move || {
            let mut next = Ok([BANNER, format!("{PROTOCOL}\n").as_bytes()].concat());
            while next != Err(RecvTimeoutError::Disconnected) {
                if sink.write_all(&next.unwrap_or_else(|_| frames::encode(Kind::Heartbeat, &[]))).is_err() {
                    return;
                }
                next = to_send.recv_timeout(HEARTBEAT);
            }
        });
        let (outgoing, writer) = (Some(outgoing), Some(writer));
        Self {
            incoming,
            early: VecDeque::new(),
            is_in_stream: false,
            outgoing,
            writer,
            heard,
            patience,
            may_prompt: false,
            fault: None,
        }
    }

    /// Whether the other side ever showed itself to be a git-handoff.
    pub fn has_met(&self) -> bool {
        self.heard.lock().is_ok_and(|heard| heard.banner)
    }

    pub fn wait_for_banner(&mut self) -> io::Result<()> {
        while !self.has_met() {
            // The reader makes the banner known by a heartbeat.
            let frame = self.next_frame_or_heartbeat()?;
            self.early.extend(Some(frame).filter(|(kind, _)| *kind != Kind::Heartbeat));
        }
        Ok(())
    }

    fn fail(&mut self, fault: Fault) -> io::Error {
        io::Error::new(ErrorKind::ConnectionAborted, self.fault.get_or_insert(fault).to_string())
    }

    fn check_alive(&mut self) -> io::Result<()> {
        interrupt::check()?;
        let is_silent = self
            .heard
            .lock()
            .is_ok_and(|heard| heard.last.elapsed() > self.patience && (heard.banner || !self.may_prompt));
        if is_silent { Err(self.fail(Fault::Silent(self.patience))) } else { Ok(()) }
    }

    fn next_frame(&mut self) -> io::Result<Frame> {
        loop {
            match self.early.pop_front().map_or_else(|| self.next_frame_or_heartbeat(), Ok)? {
                (Kind::Heartbeat, _) => {}
                frame => return Ok(frame),
            }
        }
    }

    fn next_frame_or_heartbeat(&mut self) -> io::Result<Frame> {
        loop {
            match self.incoming.recv_timeout(TICK) {
                Ok(frame) => return frame.map_err(|fault| self.fail(fault)),
                Err(RecvTimeoutError::Disconnected) => return Err(self.fail(Fault::Closed)),
                Err(RecvTimeoutError::Timeout) => self.check_alive()?,
            }
        }
    }

    fn send_frame(&mut self, kind: Kind, body: &[u8]) -> io::Result<()> {
        let mut frame = frames::encode(kind, body);
        loop {
            match self.outgoing.as_ref().map(|outgoing| outgoing.send_timeout(frame, TICK)) {
                Some(Err(SendTimeoutError::Timeout(unsent))) => frame = unsent,
                // If the other side has gone, its last words say why, so it is the next read that fails.
                _ => return Ok(()),
            }
            self.check_alive()?;
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        fail_point::reach("before a message")?;
        let json = serde_json::to_vec(message)?;
        // A list of paths may be longer than a frame.
        let mut pieces = json.chunks(1 << 20).peekable();
        while let Some(piece) = pieces.next() {
            self.send_frame(if pieces.peek().is_some() { Kind::MessageStart } else { Kind::Message }, piece)?;
        }
        Ok(())
    }

    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<M> {
        while self.is_in_stream {
            self.is_in_stream = !matches!(self.next_frame()?.0, Kind::End | Kind::Broken);
        }
        let mut json = Vec::new();
        loop {
            match self.next_frame()? {
                (Kind::MessageStart, piece) if json.len() < 32 << 20 => json.extend(piece),
                (Kind::Message, piece) => break json.extend(piece),
                _ => return Err(self.fail(Fault::Garbled("a stream, or too long a message".into())).into()),
            }
        }
        fail_point::reach("after a message")?;
        serde_json::from_slice(&json).map_err(|why| self.fail(Fault::Garbled(why.to_string())).into())
    }

    /// Sends what `write` writes. It is cut short if the other side, which has `expected` messages still to send
    /// anyway, sends one more: that can only be a refusal, which the caller reads next.
    pub fn send_stream(&mut self, expected: usize, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut is_unwanted = false;
        let mut stream = StreamWriter::new(|kind, body: &[u8]| {
            while let Some(frame) = (self.early.len() <= expected).then(|| self.incoming.try_recv().ok()).flatten() {
                match frame {
                    Ok((Kind::Heartbeat, _)) => {}
                    Ok(frame) => self.early.push_back(frame),
                    Err(fault) => _ = self.fail(fault),
                }
            }
            is_unwanted = self.early.len() > expected || self.fault.is_some();
            if is_unwanted { Err(ErrorKind::ConnectionAborted.into()) } else { self.send_frame(kind, body) }
        });
        let written = write(&mut stream).and_then(|()| Ok(stream.finish()?));
        if let Err(error) = &written {
            self.send_frame(Kind::Broken, format!("{error:#}").as_bytes())?;
        }
        if is_unwanted { Ok(()) } else { written }
    }

    /// Lets `read` have the stream. What it leaves is passed over only when the next message is wanted, so that a
    /// refusal can go out first and the rest need never be sent.
    pub fn read_stream<T>(&mut self, read: impl FnOnce(&mut dyn Read) -> T) -> T {
        let mut stream = StreamReader::new(|| self.next_frame());
        let outcome = read(&mut stream);
        self.is_in_stream = !stream.has_ended();
        outcome
    }

    /// Fails once the other side has gone, for a side that only sends.
    pub fn check_open(&mut self) -> io::Result<()> {
        match self.incoming.try_recv() {
            Ok(Ok(frame)) => self.early.push_back(frame),
            Ok(Err(fault)) => return Err(self.fail(fault)),
            Err(_) => {}
        }
        self.check_alive()
    }

    /// Passes over all that still comes, until the other side hangs up.
    pub fn wait_for_end(&mut self) {
        while self.next_frame().is_ok() {}
    }

    /// Sends what is queued, and closes our end.
    pub fn close(&mut self) {
        self.outgoing = None;
        let (writer, began) = (self.writer.take(), Instant::now());
        while writer.as_ref().is_some_and(|writer| !writer.is_finished())
            && self.fault.is_none()
            && began.elapsed() < self.patience
        {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

fn listen<R: Read>(
    source: &mut BufReader<Listening<R>>,
    received: &Sender<Result<Frame, Fault>>,
) -> Result<std::convert::Infallible, Fault> {
    let mut chatter = source.by_ref().take(1 << 20);
    let version = loop {
        let mut line = Vec::new();
        if chatter.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return Err(Fault::Closed);
        }
        if let Some(at) = bstr::ByteSlice::find(&line[..], BANNER) {
            break String::from_utf8_lossy(line[at + BANNER.len()..].trim_ascii()).into_owned();
        }
    };
    if version != PROTOCOL.to_string() {
        return Err(Fault::OtherProtocol(version));
    }
    _ = source.get_ref().1.lock().map(|mut heard| heard.banner = true);
    received.send(Ok((Kind::Heartbeat, Vec::new()))).map_err(|_| Fault::Closed)?;
    loop {
        let frame = frames::read(source).map_err(|why| match why.kind() {
            ErrorKind::InvalidData => Fault::Garbled(why.to_string()),
            _ => Fault::Closed,
        })?;
        if frame.0 != Kind::Heartbeat {
            received.send(Ok(frame)).map_err(|_| Fault::Closed)?;
        }
    }
}
