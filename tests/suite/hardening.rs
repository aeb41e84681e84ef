//! Clients that misbehave, and load. After each, the guard must serve the next good review.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Guard, assert_has, eventually, good_review, review, run, tool};

const MIB: usize = 1 << 20;

fn tcp(guard: &Guard) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", guard.port)).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_mins(1)))
        .unwrap();
    stream
}

fn tls(guard: &Guard) -> impl Read + Write + use<> {
    let connection = rustls::ClientConnection::new(
        Arc::new(guard.authority.tls_client()),
        "127.0.0.1".try_into().unwrap(),
    );
    rustls::StreamOwned::new(connection.unwrap(), tcp(guard))
}

/// Sends the headers of a request that states this length, and leaves the body to the caller.
fn begin(guard: &Guard, length: usize) -> impl Read + Write + use<> {
    let mut stream = tls(guard);
    write!(
        stream,
        "POST /mutate HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    )
    .unwrap();
    stream
}

/// All that the server says before it closes the connection, which it must do.
fn last_words(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    let ending = stream
        .read_to_end(&mut bytes)
        .err()
        .map(|error| error.kind());
    assert_ne!(
        ending,
        Some(std::io::ErrorKind::WouldBlock),
        "the connection was left open"
    );
    String::from_utf8_lossy(&bytes).into_owned()
}

#[track_caller]
fn assert_serves(guard: &Guard) {
    assert_eq!(
        guard.review("/mutate", &good_review())["patchType"],
        "JSONPatch"
    );
    assert_eq!(guard.get("/readyz").code, 200);
    assert_eq!(guard.count("gitops_guard_errors_total{reason=\"panic\""), 0);
}

#[track_caller]
fn assert_refuses(guard: &Guard, body: &str, code: u16, cause: &str) {
    let reply = guard.send("/mutate", body);
    assert_eq!(reply.code, code);
    assert_eq!(reply.body, format!("gitops-guard: {cause}\n"));
}

/// A create with a resourceVersion, and with `filler` as its spec.
fn create_with(filler: &str) -> String {
    let object = json!({"metadata": {"resourceVersion": "1"}, "spec": "FILLER"});
    review("example.com/v1", "Blob", &Value::Null, &object)
        .to_string()
        .replace("\"FILLER\"", filler)
}

fn create_of_size(size: usize) -> String {
    create_with(&format!(
        "\"{}\"",
        "a".repeat(size - create_with("\"\"").len())
    ))
}

#[test]
fn serves_up_to_the_limits_and_refuses_past_them() {
    let guard = Guard::start("", &[]);
    let nested = |depth| create_with(&("[".repeat(depth) + &"]".repeat(depth)));
    for body in [nested(10_000), create_of_size(32 * MIB)] {
        assert_eq!(guard.review("/mutate", &body)["patchType"], "JSONPatch");
    }
    assert_refuses(
        &guard,
        &nested(10_100),
        400,
        "JSON nesting is deeper than 10,000 levels",
    );
    assert_refuses(
        &guard,
        &create_of_size(32 * MIB + 1),
        413,
        "the body is larger than 32 MiB",
    );

    let many_values = create_with(&format!("[{}1]", "1,".repeat(2_000_000)));
    assert_refuses(
        &guard,
        &many_values,
        413,
        "the body has more than 2,000,000 keys and values",
    );
    let commas_in_a_string = create_with(&format!("\"{}\"", "1,".repeat(2_000_000)));
    assert_eq!(
        guard.review("/mutate", &commas_in_a_string)["patchType"],
        "JSONPatch"
    );

    let mut endless = std::io::repeat(b' ').take(33 * MIB as u64);
    let chunked = guard
        .client
        .post(format!("{}/mutate", guard.url))
        .send(ureq::SendBody::from_reader(&mut endless));
    assert_eq!(chunked.unwrap().status(), 413);
    assert_serves(&guard);
}

#[test]
fn slow_silent_and_lying_clients_are_cut_off() {
    let guard = Guard::start("", &[]);
    let silent = tcp(&guard);
    let mut half_headers = tls(&guard);
    half_headers
        .write_all(b"POST /mutate HTTP/1.1\r\nHost")
        .unwrap();
    let mut half_body = begin(&guard, 1_000);
    half_body.write_all(b"{").unwrap();
    let mut plain = tcp(&guard);
    plain.write_all(b"POST /mutate HTTP/1.1\r\n\r\n").unwrap();
    let mut understated = begin(&guard, 10);
    understated.write_all(good_review().as_bytes()).unwrap();
    begin(&guard, 1_000).write_all(b"{").unwrap();
    let liars = [(); 8].map(|()| {
        let mut liar = begin(&guard, 32 * MIB);
        liar.write_all(b"{").unwrap();
        liar
    });
    assert_serves(&guard);
    assert_eq!(
        guard.review("/mutate", &create_of_size(8 * MIB))["allowed"],
        true
    );

    assert_has(
        &last_words(begin(&guard, 1 << 40)),
        &["413", "larger than 32 MiB"],
    );
    assert_has(&last_words(understated), &["400", "malformed JSON"]);
    assert!(!last_words(plain).contains("HTTP"));
    assert_eq!([last_words(silent), last_words(half_headers)], ["", ""]);
    assert_has(
        &last_words(half_body),
        &["408", "did not arrive within 10 seconds"],
    );
    drop(liars);
    assert_serves(&guard);
}

#[test]
fn senders_that_stall_leave_room_for_large_reviews() {
    let guard = Guard::start("", &[]);
    let stall = |stated| {
        let mut sender = begin(&guard, stated);
        sender.write_all(&[b' '; 9_000]).unwrap();
        sender
    };
    let stalled: Vec<_> = [MIB; 64]
        .into_iter()
        .chain([MIB + 1; 64])
        .map(stall)
        .collect();
    for size in [MIB / 2, MIB, 2 * MIB] {
        assert_eq!(
            guard.review("/mutate", &create_of_size(size))["patchType"],
            "JSONPatch"
        );
    }
    assert_eq!(
        guard.count("gitops_guard_errors_total{reason=\"overloaded\""),
        0
    );
    drop(stalled);
}

#[test]
fn idle_connections_make_room() {
    let guard = Guard::start("", &[]);
    let crowd: Vec<_> = (0..600).map(|_| tcp(&guard)).collect();
    assert_serves(&guard);
    assert!(guard.count("gitops_guard_errors_total{reason=\"timeout\"") >= 600 - 512);
    drop(crowd);
}

#[test]
#[ignore = "sends 6 GB over loopback"]
fn two_hundred_huge_bodies_fit_the_charts_memory_limit() {
    let mut capped = Command::new("sh");
    capped
        .args([
            "-c",
            "ulimit -d 262144 && exec \"$0\" \"$@\"",
            env!("CARGO_BIN_EXE_gitops-guard"),
        ])
        .env_remove("KUBERNETES_SERVICE_HOST");
    let guard = Guard::launch(capped, "", &[], None);
    let body = create_of_size(30 * MIB);
    let answers: Vec<_> = std::thread::scope(|scope| {
        let send = |length: usize| {
            let mut stream = begin(&guard, body.len());
            let _ = stream.write_all(&body.as_bytes()[..length]);
            last_words(stream)
        };
        let whole = body.len();
        let mut senders = Vec::new();
        for _ in 0..200 {
            senders.push(scope.spawn(move || send(whole)));
        }
        eventually("it is overloaded", || {
            guard.count("gitops_guard_errors_total{reason=\"overloaded\"") > 0
        });
        assert_eq!(guard.get("/healthz").code, 200);
        assert_serves(&guard);

        // The guard drains a refused body for ten seconds at most, so on a busy machine no sender above may get to read
        // its refusal. These stop early, and together they still send more than fits.
        for _ in 0..20 {
            senders.push(scope.spawn(move || send(4 * MIB)));
        }
        senders
            .into_iter()
            .map(|sender| sender.join().unwrap())
            .collect()
    });
    let refusals: Vec<_> = answers
        .iter()
        .filter(|answer| answer.starts_with("HTTP/1.1 503"))
        .collect();
    assert!(!refusals.is_empty());
    for refusal in refusals {
        assert_has(refusal, &["retry-after: 1", "too many bytes are in flight"]);
    }
    assert_serves(&guard);
    assert_eq!(guard.review("/mutate", &body)["allowed"], true);
}

/// Leaves less than 8 MiB of the memory for large bodies.
fn two_huge_bodies_in_flight(guard: &Guard) -> impl Sized + use<> {
    [(); 2].map(|()| {
        let mut stream = begin(guard, 30 * MIB);
        stream.write_all(&vec![b' '; 20 * MIB]).unwrap();
        stream
    })
}

#[test]
fn huge_bodies_in_flight_get_a_retry_and_leave_room_for_small_ones() {
    let guard = Guard::start("", &[]);
    let _stalled = two_huge_bodies_in_flight(&guard);
    let mut third = begin(&guard, 8 * MIB);
    third.write_all(&vec![b' '; 8 * MIB]).unwrap();
    assert_has(
        &last_words(third),
        &[
            "HTTP/1.1 503",
            "retry-after: 1",
            "too many bytes are in flight",
        ],
    );
    assert_serves(&guard);
}

#[test]
#[ignore = "needs kubectl, which has the API server's HTTP/2 client"]
fn a_stream_that_is_refused_unread_gets_its_answer() {
    let guard = Guard::start("", &[]);
    let mut kubectl = tool("kubectl", None);
    kubectl.args([
        "create",
        "--raw=/mutate",
        "-f-",
        "--token=a",
        "--server",
        &guard.url,
        "--certificate-authority",
    ]);
    kubectl
        .arg(guard.folder.path().join("ca.crt"))
        .env("KUBECONFIG", "/nonexistent");
    let _stalled = two_huge_bodies_in_flight(&guard);
    assert_has(
        &run(&mut kubectl, vec![b' '; 8 * MIB]).exits(1).stderr,
        &["(ServiceUnavailable)"],
    );
}

#[test]
fn a_stalled_log_reader_costs_lines_and_no_reviews() {
    let guard = Guard::launch(crate::support::program(), "", &[], Some(Stdio::piped()));
    let frozen = |value: &str| {
        let data: Value = (0..100).map(|key| (key.to_string(), value)).collect();
        json!({"immutable": true, "data": data})
    };
    let mut change = review("v1", "ConfigMap", &frozen("a"), &frozen("b"));
    for name in 0..60 {
        change["request"]["name"] = json!(name.to_string());
        assert_has(
            guard.review("/mutate", &change)["status"]["message"]
                .as_str()
                .unwrap(),
            &["and 80 more"],
        );
    }
    assert_eq!(guard.count("gitops_guard_findings_total"), 6_000);
    assert!(guard.count("gitops_guard_errors_total{reason=\"log_dropped\"") > 0);
}
