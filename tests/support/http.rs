//! `git http-backend` on loopback, behind a password.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    net::TcpStream,
};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Machine, listener::Listener, quote};

pub struct HttpServer(Listener);

impl HttpServer {
    pub const USER: &str = "tester";
    pub const PASSWORD: &str = "correct-horse-9931";

    /// Serves the repositories in the home folder of `forge`, until dropped.
    pub fn start(forge: &Machine) -> Self {
        let forge = forge.at_home();
        Self(Listener::start(move |stream| drop(answer(&forge, &stream))))
    }

    /// The origin's address. `credentials` is empty or `user:password@`.
    pub fn url(&self, credentials: &str) -> String {
        format!("http://{credentials}127.0.0.1:{}/app.git", self.0.port)
    }

    /// Gives `client` a credential helper that answers with `password`.
    pub fn store_password(client: &Machine, password: &str) {
        let helper = format!("!answer() {{ echo username={}; echo password={password}; }}; answer", Self::USER);
        client.git(&format!("config --global credential.helper {}", quote(helper)));
    }
}

fn answer(forge: &Machine, mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let request = read_line(&mut reader)?;
    let [method, target, _] = request.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let mut headers = HashMap::new();
    while let Some((name, value)) = read_line(&mut reader)?.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let header = |name: &str| headers.get(name).map_or("", String::as_str);

    let mut body = tempfile::tempfile()?;
    if header("transfer-encoding") == "chunked" {
        loop {
            let size = u64::from_str_radix(&read_line(&mut reader)?, 16).map_err(io::Error::other)?;
            io::copy(&mut (&mut reader).take(size), &mut body)?;
            read_line(&mut reader)?;
            if size == 0 {
                break;
            }
        }
    } else {
        io::copy(&mut reader.take(header("content-length").parse().unwrap_or(0)), &mut body)?;
    }
    body.rewind()?;

    let expected = STANDARD.encode(format!("{}:{}", HttpServer::USER, HttpServer::PASSWORD));
    if header("authorization") != format!("Basic {expected}") {
        let challenge = "WWW-Authenticate: Basic realm=\"forge\"\r\nContent-Length: 0\r\nConnection: close";
        return write!(stream, "HTTP/1.1 401 Unauthorized\r\n{challenge}\r\n\r\n");
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut backend = forge.command("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", &forge.home).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", HttpServer::USER),
        ("REQUEST_METHOD", method),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let reply = backend.stdin(body).output()?.stdout;
    let first_line = read_line(&mut &reply[..])?;
    write!(stream, "HTTP/1.1 {}\r\nConnection: close\r\n", first_line.strip_prefix("Status: ").unwrap_or("200 OK"))?;
    stream.write_all(&reply)
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}
