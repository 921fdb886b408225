//! A loopback port that the system picks, so that parallel tests never contend for one.

use std::{
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

/// Serves each connection on a thread of its own, until dropped.
pub struct Listener {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    closed: AtomicBool,
    connections: AtomicUsize,
}

impl Listener {
    pub fn start(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> Self {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let listener = Self { port: socket.local_addr().unwrap().port(), state: Arc::default() };
        let state = listener.state.clone();
        thread::spawn(move || {
            for stream in socket.incoming().flatten().take_while(|_| !state.closed.load(Ordering::SeqCst)) {
                state.connections.fetch_add(1, Ordering::SeqCst);
                stream.set_nodelay(true).ok();
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        listener
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).ok();
    }
}
