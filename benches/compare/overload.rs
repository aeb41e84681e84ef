//! Memory and answers under loads that are meant to be too much.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::measure::{header, mebibytes, sample};
use crate::support::{self, Guard, good_review, program, review};

/// Sends the body for ten seconds, and gives how many were answered with 200.
fn flood(guard: &Guard, body: &str, flags: &str) -> u32 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, body).unwrap();
    // h2load buffers a body for each connection and stream. Past this cap it fails, and the machine does not.
    let mut h2load = Command::new("prlimit");
    h2load.args([&format!("--as={}", 6_u64 << 30), "h2load"]);
    h2load
        .args(flags.split(' '))
        .args(["--duration=10", &format!("{}/mutate", guard.url), "-d"])
        .arg(file.path());
    let report = support::run(&mut h2load, "").ok();
    report
        .split_once("status codes: ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

fn row(title: &str, load: impl FnOnce(&Guard) -> u32) {
    let guard = Guard::launch(program(), "", &[], Some(Stdio::null()));
    let answered = load(&guard);
    let refused = guard.count("gitops_guard_errors_total{reason=\"overloaded\"");
    println!(
        "| {title} | {answered} | {refused} | {:.0} MiB |",
        mebibytes(&guard.process, "VmHWM").unwrap()
    );
}

/// A change to every key of an immutable `ConfigMap`.
fn many_keys(count: usize) -> String {
    let data = |value| Value::from_iter((0..count).map(|number| (format!("{number:x}"), value)));
    let map = |value| json!({"immutable": true, "data": data(value)});
    review("v1", "ConfigMap", &map("a"), &map("b")).to_string()
}

fn stalled_sender(guard: &Guard) -> impl Write + use<> {
    let tls = rustls::ClientConnection::new(
        Arc::new(guard.authority.tls_client()),
        "127.0.0.1".try_into().unwrap(),
    );
    let mut stream = rustls::StreamOwned::new(
        tls.unwrap(),
        TcpStream::connect(("127.0.0.1", guard.port)).unwrap(),
    );
    write!(
        stream,
        "POST /mutate HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n"
    )
    .unwrap();
    stream.write_all(&[b' '; 9_000]).unwrap();
    stream
}

pub fn run() {
    let (crd, padded) = (sample("large.json").to_string(), |kilobytes: usize| {
        good_review() + &" ".repeat(kilobytes << 10)
    });
    header(&["load, for 10 s", "answered", "told to retry", "peak memory"]);
    row(
        "100 connections sending 30 MiB and 250 sending 1 MiB",
        |guard| {
            std::thread::scope(|scope| {
                let smaller = scope.spawn(|| flood(guard, &padded(1_000), "--h1 -c250"));
                flood(guard, &padded(30 << 10), "--h1 -c100") + smaller.join().unwrap()
            })
        },
    );
    row("60 connections changing 55,000 keys, in 1.2 MiB", |guard| {
        flood(guard, &many_keys(55_000), "--h1 -c60")
    });
    row(
        "60 connections changing 499,000 keys, at the limit",
        |guard| flood(guard, &many_keys(499_000), "--h1 -c60"),
    );
    row("the CRD on 8 HTTP/2 streams", |guard| {
        flood(guard, &crd, "-c8 -m1")
    });
    row(
        "the CRD on 4,096 HTTP/2 streams, in 16 connections",
        |guard| flood(guard, &crd, "-c16 -m256"),
    );
    row(
        "the CRD on 4,096 HTTP/2 streams, in 256 connections",
        |guard| flood(guard, &crd, "-c256 -m16"),
    );
    row(
        "the CRD on one connection, beside 16 senders that state 1 MiB and stall after 9 KB",
        |guard| {
            let _stalled = [(); 16].map(|()| stalled_sender(guard));
            flood(guard, &crd, "--h1 -c1")
        },
    );
}
