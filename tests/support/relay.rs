//! The bare repository that stands in for a forge, and the ways to reach it.

use std::{any::Any, ops::Deref};

use super::{HttpServer, Login, Machine, Sshd, quote};

/// A shell in the bare repository.
pub struct Relay(pub(super) Machine);

impl Deref for Relay {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Path,
    Ssh,
    Http,
}

impl Relay {
    /// Points the `origin` of each client at this relay. The server runs until the result is dropped.
    #[must_use]
    pub fn serve(&self, transport: Transport, clients: &[&Machine]) -> Box<dyn Any> {
        let (url, server): (String, Box<dyn Any>) = match transport {
            Transport::Path => (self.folder.to_str().unwrap().into(), Box::new(())),
            Transport::Ssh => ("forge:app.git".into(), Box::new(Sshd::start(self, &Login::without_product()))),
            Transport::Http => {
                let server = HttpServer::start(self);
                clients.iter().for_each(|client| HttpServer::store_password(client, HttpServer::PASSWORD));
                (server.url(""), Box::new(server))
            }
        };
        for client in clients {
            client.git(&format!("remote set-url origin {}", quote(&url)));
        }
        server
    }

    pub fn handoff_refs(&self) -> Vec<String> {
        self.git("for-each-ref --format='%(refname)' refs/handoff").lines().map(String::from).collect()
    }

    /// The name of the one handoff ref.
    #[track_caller]
    pub fn handoff_ref(&self) -> String {
        let mut refs = self.handoff_refs();
        assert_eq!(refs.len(), 1, "expected one ref for the lane: {refs:?}");
        refs.remove(0)
    }

    /// Every ref's name and every object's content, reachable or not.
    pub fn all_content(&self) -> String {
        self.sh("git for-each-ref; git cat-file --batch-all-objects --batch")
    }

    /// The next update is applied, and its `receive-pack` dies before it can say so.
    pub fn lose_next_reply(&self) {
        self.hook("reference-transaction", r#"if [ "$1" = committed ]; then rm "$0"; kill -9 $PPID; fi"#);
    }
}
