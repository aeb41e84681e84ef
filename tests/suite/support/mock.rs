//! Servers on loopback, with a thread for each connection. They end with the test program.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Authority;

pub type Tls = StreamOwned<ServerConnection, TcpStream>;

pub fn serve(listener: TcpListener, handle: impl Fn(TcpStream) + Send + Sync + 'static) {
    let handle = Arc::new(handle);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || handle(stream));
        }
    });
}

/// Gives the port, to the caller and to `handle`, and leaves `ca.crt` in the folder.
pub fn serve_tls(
    authority: &Authority,
    folder: &Path,
    handle: impl Fn(u16, &mut Tls) + Send + Sync + 'static,
) -> u16 {
    serve_tls_with(authority.issue(folder, "127.0.0.1"), handle)
}

pub fn serve_tls_with(
    [certificate, key]: [PathBuf; 2],
    handle: impl Fn(u16, &mut Tls) + Send + Sync + 'static,
) -> u16 {
    let (chain, key) = (
        vec![CertificateDer::from_pem_file(certificate).unwrap()],
        PrivateKeyDer::from_pem_file(key).unwrap(),
    );
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let versions = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = Arc::new(
        versions
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    serve(listener, move |stream| {
        handle(
            port,
            &mut Tls::new(ServerConnection::new(config.clone()).unwrap(), stream),
        )
    });
    port
}

pub struct Request {
    pub line: String,
    headers: Vec<String>,
    pub body: String,
}

impl Request {
    pub fn read(stream: impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let mut request = Self {
            line: lines.next()?,
            headers: lines.collect(),
            body: String::new(),
        };
        reader
            .take(request.header("content-length").parse().unwrap_or(0))
            .read_to_string(&mut request.body)
            .ok()?;
        Some(request)
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        let mut headers = self
            .headers
            .iter()
            .filter_map(|header| header.split_once(": "));
        headers
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map_or("", |(_, value)| value)
    }
}
