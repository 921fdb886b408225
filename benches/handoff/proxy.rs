//! A loopback proxy that delays, narrows and counts what passes in both directions.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use crate::support::Listener;

const PIECE: usize = 64 << 10;
/// 64 MiB in flight, which is more than SSH's own window.
const PIECES_IN_FLIGHT: usize = 1024;

#[derive(Clone, Copy)]
pub struct Link {
    /// Milliseconds.
    pub rtt: u64,
    pub mbit: Option<u64>,
}

impl Link {
    pub fn is_plain(self) -> bool {
        self.rtt == 0 && self.mbit.is_none()
    }

    /// Stands before the server at `port`, and adds each byte to `count`.
    pub fn before(self, port: u16, count: Arc<AtomicU64>) -> Listener {
        Listener::start(move |client| {
            // What TCP's own handshake would cost.
            thread::sleep(Duration::from_millis(self.rtt));
            let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
            server.set_nodelay(true).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| self.carry(&client, &server, &count));
                self.carry(&server, &client, &count);
            });
        })
    }

    fn carry(self, mut from: &TcpStream, mut to: &TcpStream, count: &AtomicU64) {
        let (queue, arrivals) = mpsc::sync_channel::<(Instant, Vec<u8>)>(PIECES_IN_FLIGHT);
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, piece) in arrivals {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    if piece.is_empty() || to.write_all(&piece).is_err() {
                        break;
                    }
                }
                to.shutdown(Shutdown::Write).ok();
            });
            let (mut buffer, mut wire_is_free) = (vec![0; PIECE], Instant::now());
            loop {
                let length = from.read(&mut buffer).unwrap_or(0);
                count.fetch_add(length as u64, Ordering::Relaxed);
                let on_wire = Duration::from_nanos(self.mbit.map_or(0, |mbit| length as u64 * 8_000 / mbit));
                wire_is_free = wire_is_free.max(Instant::now()) + on_wire;
                let due = wire_is_free + Duration::from_millis(self.rtt) / 2;
                if queue.send((due, buffer[..length].to_vec())).is_err() || length == 0 {
                    break;
                }
            }
        });
    }
}
