//! Small servers on loopback, for the tests that play a registry, a Git host or an identity provider.
//!
//! Each connection gets a thread. A server ends only with the test program.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::{ServerConnection, StreamOwned};

use super::{Authority, CertificateFiles};

pub type Tls = StreamOwned<ServerConnection, TcpStream>;

pub fn serve(listener: TcpListener, handle: impl Fn(TcpStream) + Send + Sync + 'static) {
    let handle = Arc::new(handle);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = Arc::clone(&handle);
            std::thread::spawn(move || handle(stream));
        }
    });
}

/// As [`serve_certified`], with a new certificate of `authority`. This leaves `ca.crt` in `folder`.
pub fn serve_tls(
    authority: &Authority,
    folder: &Path,
    handle: impl Fn(u16, &mut Tls) + Send + Sync + 'static,
) -> u16 {
    serve_certified(&authority.certify(folder, "127.0.0.1"), handle)
}

/// Serves TLS on a free port, and returns the port. `handle` gets it too, for answers that link back to the server.
pub fn serve_certified(
    files: &CertificateFiles,
    handle: impl Fn(u16, &mut Tls) + Send + Sync + 'static,
) -> u16 {
    let config = files.server_config();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    serve(listener, move |stream| {
        let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
        handle(port, &mut Tls::new(connection, stream));
    });
    port
}

/// An HTTP/1 request.
pub struct Request {
    /// The first line, as in `GET /index.yaml HTTP/1.1`.
    pub line: String,
    headers: Vec<String>,
    pub body: String,
}

impl Request {
    /// Reads one request. `None` if the client disconnects first.
    pub fn read(stream: impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let mut request = Self {
            line: head.next()?,
            headers: head.collect(),
            body: String::new(),
        };
        let length = request.header("content-length").parse().unwrap_or(0);
        reader.take(length).read_to_string(&mut request.body).ok()?;
        Some(request)
    }

    /// The value of a header, which is empty if the request has none of that name.
    pub fn header(&self, name: &str) -> &str {
        for header in &self.headers {
            if let Some((key, value)) = header.split_once(": ")
                && key.eq_ignore_ascii_case(name)
            {
                return value;
            }
        }
        ""
    }
}
