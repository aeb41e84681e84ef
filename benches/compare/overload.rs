//! The guard's memory and answers under loads that are meant to be too much.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::measure::{peak_mebibytes, print_header};
use crate::samples;
use crate::support::{self, Guard, good_review, program, review};

pub fn run() {
    print_header(&["load, for 10 s", "answered", "told to retry", "peak memory"]);
    print_row(
        "100 connections sending 30 MiB and 250 sending 1 MiB",
        flood_with_two_sizes,
    );
    print_row("60 connections changing 55,000 keys, in 1.2 MiB", |guard| {
        flood(guard, &change_of_many_keys(55_000), "--h1 --clients=60")
    });
    print_row(
        "60 connections changing 499,000 keys, at the limit",
        |guard| flood(guard, &change_of_many_keys(499_000), "--h1 --clients=60"),
    );

    let crd = samples::json("large.json").to_string();
    print_row("the CRD on 8 HTTP/2 streams", |guard| {
        flood(guard, &crd, "--clients=8 --max-concurrent-streams=1")
    });
    print_row(
        "the CRD on 4,096 HTTP/2 streams, in 16 connections",
        |guard| flood(guard, &crd, "--clients=16 --max-concurrent-streams=256"),
    );
    print_row(
        "the CRD on 4,096 HTTP/2 streams, in 256 connections",
        |guard| flood(guard, &crd, "--clients=256 --max-concurrent-streams=16"),
    );
    print_row(
        "the CRD on one connection, beside 16 senders that state 1 MiB and stall after 9 KB",
        |guard| {
            let _stalled: Vec<_> = (0..16).map(|_| stalled_sender(guard)).collect();
            flood(guard, &crd, "--h1 --clients=1")
        },
    );
}

/// Puts a fresh guard under `load`, which returns how many of its requests were answered.
fn print_row(title: &str, load: impl FnOnce(&Guard) -> u32) {
    let guard = Guard::launch(program(), "", &[], Some(Stdio::null()));
    let answered = load(&guard);
    let told_to_retry = guard.count("gitops_guard_errors_total{reason=\"overloaded\"");
    let peak = peak_mebibytes(&guard.process).unwrap();
    println!("| {title} | {answered} | {told_to_retry} | {peak:.0} MiB |");
}

/// Sends the body for ten seconds, and returns how many requests were answered with 200.
fn flood(guard: &Guard, body: &str, h2load_flags: &str) -> u32 {
    // h2load buffers a body for each connection and stream. Past this limit it fails, and the machine does not.
    const MAX_H2LOAD_BYTES: u64 = 6 << 30;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, body).unwrap();
    let mut command = Command::new("prlimit");
    command.arg(format!("--as={MAX_H2LOAD_BYTES}"));
    command.args(["h2load", "--duration=10"]);
    command.args(h2load_flags.split(' '));
    command.arg("--data").arg(file.path());
    command.arg(format!("{}/mutate", guard.url));

    let report = support::run(&mut command, "").ok();
    let (_, counts) = report.split_once("status codes: ").unwrap();
    let (successes, _) = counts.split_once(" 2xx").unwrap();
    successes.parse().unwrap()
}

fn flood_with_two_sizes(guard: &Guard) -> u32 {
    let padded = |kibibytes: usize| good_review() + &" ".repeat(kibibytes << 10);
    std::thread::scope(|scope| {
        let smaller = scope.spawn(|| flood(guard, &padded(1_000), "--h1 --clients=250"));
        let larger_answered = flood(guard, &padded(30 << 10), "--h1 --clients=100");
        larger_answered + smaller.join().unwrap()
    })
}

/// A review of a change to every key of an immutable `ConfigMap`.
fn change_of_many_keys(count: usize) -> String {
    let config_map = |value: &str| {
        let data: Value = (0..count).map(|key| (format!("{key:x}"), value)).collect();
        json!({"immutable": true, "data": data})
    };
    review("v1", "ConfigMap", &config_map("a"), &config_map("b")).to_string()
}

/// A connection that has sent the beginning of a large body, and sends no more.
fn stalled_sender(guard: &Guard) -> impl Write + use<> {
    let config = Arc::new(guard.authority.tls_client());
    let tls = rustls::ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
    let tcp = TcpStream::connect(("127.0.0.1", guard.port)).unwrap();
    let mut stream = rustls::StreamOwned::new(tls, tcp);
    let head = "POST /mutate HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n";
    stream.write_all(head.as_bytes()).unwrap();
    stream.write_all(&[b' '; 9_000]).unwrap();
    stream
}
