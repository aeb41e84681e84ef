//! Server CPU per review and peak memory: the floor, the guard and OPA under the same load.

use std::path::PathBuf;
use std::process::Command;

use crate::measure::{cpu_seconds, h2load, header, mebibytes, median};
use crate::support::{
    Guard, Process, assert_has, free_port, good_review, repository, run as run_command, tool,
};

/// On a shared machine, the median of five differs by a tenth from run to run.
const ROUNDS: usize = 15;
/// OPA gets this many times fewer requests, so that each server works for a similar time.
const OPA_DISCOUNT: u32 = 16;

/// The guard's HTTP and TLS stack, reading the body and answering a constant.
pub fn serve_floor(port: u16, files: &[PathBuf; 2]) -> ! {
    let constant = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true}}"#;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    crate::support::rewriter::serve(&runtime, port, files, |_| constant.into());
    loop {
        std::thread::park();
    }
}

/// Gives the server's CPU time per request, in microseconds.
fn load(server: &Process, url: &str, file: &str, requests: u32, connections: u32) -> f64 {
    let mut h2load = h2load(url, &repository("benches/data").join(file), connections);
    let before = cpu_seconds(server);
    let report = run_command(h2load.args(["-n", &requests.to_string()]), "").ok();
    assert_has(&report, &[&format!("status codes: {requests} 2xx")]);
    (cpu_seconds(server) - before) * 1e6 / f64::from(requests)
}

pub fn run() {
    let guard = Guard::start("", &[]);
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| guard.folder.path().join(name));
    let [floor_port, opa_port] = [free_port(), free_port()];
    let mut floor = Process::start(
        Command::new(std::env::current_exe().unwrap())
            .args(["--floor", &floor_port.to_string()])
            .args([&certificate, &key]),
    );
    let mut opa = Process::start(
        tool("opa", None)
            .args([
                "run",
                "--server",
                "--skip-version-check",
                "--log-level=error",
                &format!("--addr=https://127.0.0.1:{opa_port}"),
            ])
            .args([
                PathBuf::from("--tls-cert-file"),
                certificate,
                "--tls-private-key-file".into(),
                key,
                repository("benches/data/repair.rego"),
            ]),
    );
    let urls = [
        format!("https://127.0.0.1:{floor_port}/"),
        format!("{}/mutate", guard.url),
        format!("https://127.0.0.1:{opa_port}/"),
    ];
    let answers = |url: &str, word: &str| {
        guard
            .client
            .post(url)
            .send(good_review())
            .is_ok_and(|mut answer| answer.body_mut().read_to_string().unwrap().contains(word))
    };
    floor.await_ready(|| answers(&urls[0], "allowed"));
    opa.await_ready(|| answers(&urls[2], "JSONPatch"));
    assert!(answers(&urls[1], "JSONPatch"));
    let servers = [
        (&floor, &urls[0], 1),
        (&guard.process, &urls[1], 1),
        (&opa, &urls[2], OPA_DISCOUNT),
    ];

    header(&[
        "review",
        "floor",
        "guard",
        "OPA",
        "guard / floor",
        "OPA / guard",
    ]);
    let reviews = [
        ("claim, 3.6 KB", "small.json", 40_000),
        ("Deployment, 21 KB", "medium.json", 20_000),
        ("CRD, 664 KB", "large.json", 1_600),
        ("DELETE of a claim, 2.6 KB", "delete.json", 40_000),
    ];
    for (title, file, requests) in reviews {
        let route = |url: &str| {
            if file == "delete.json" {
                url.replace("/mutate", "/validate")
            } else {
                url.to_owned()
            }
        };
        let rounds = [(); ROUNDS].map(|()| {
            servers.map(|(server, url, discount)| {
                load(server, &route(url), file, requests / discount, 8)
            })
        });
        let [floor, guard, opa] =
            [0, 1, 2].map(|server| median(rounds.map(|round| round[server]).into()));
        println!(
            "| {title} | {floor:.0} µs | {guard:.0} µs | {opa:.0} µs | {:.2} | {:.1} |",
            guard / floor,
            opa / guard
        );
    }

    println!();
    header(&["peak memory", "floor", "guard", "OPA", "OPA / guard"]);
    let peaks = |title: &str| {
        let [floor, guard, opa] = servers.map(|(server, ..)| mebibytes(server, "VmHWM").unwrap());
        println!(
            "| {title} | {floor:.0} MiB | {guard:.0} MiB | {opa:.0} MiB | {:.1} |",
            opa / guard
        );
    };
    peaks("after the runs above, on 8 connections");
    for (server, url, discount) in servers {
        load(server, url, "large.json", 5_120 / discount, 64);
    }
    peaks("64 connections sending the CRD");
}
