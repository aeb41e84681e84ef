//! CPU time per review and peak memory, of the guard and of OPA under the same load.

use std::process::Command;

use crate::measure::{cpu_seconds, median, peak_mebibytes, print_aim, print_header};
use crate::samples;
use crate::support::{
    self, CertificateFiles, Guard, Process, assert_has, free_port, good_review, tool,
};

/// On a shared machine, the median of five rounds differs by a tenth from run to run.
const ROUNDS: usize = 15;
/// OPA gets this many times fewer requests, so that each server works for a similar time.
const OPA_REQUEST_DIVISOR: u32 = 16;

/// One review, sent many times.
#[derive(Clone, Copy)]
struct Load {
    file: &'static str,
    /// The guard's route. OPA has only one.
    route: &'static str,
    requests: u32,
    connections: u32,
}

impl Load {
    fn new(file: &'static str, route: &'static str, requests: u32) -> Self {
        Self {
            file,
            route,
            requests,
            connections: 8,
        }
    }

    /// Sends the load, and gives the guard's CPU time per request in microseconds.
    fn send_to_guard(self, guard: &Guard) -> f64 {
        let url = format!("{}{}", guard.url, self.route);
        self.send(&guard.process, &url, self.requests)
    }

    fn send_to_opa(self, opa: &Opa) -> f64 {
        self.send(&opa.process, &opa.url, self.requests / OPA_REQUEST_DIVISOR)
    }

    fn send(self, server: &Process, url: &str, requests: u32) -> f64 {
        let mut h2load = Command::new("h2load");
        h2load.args([url, "--h1", "--header=Content-Type: application/json"]);
        h2load.arg(format!("--clients={}", self.connections));
        h2load.arg(format!("--requests={requests}"));
        h2load.arg("--data").arg(samples::path(self.file));

        let cpu_before = cpu_seconds(server);
        let report = support::run(&mut h2load, "").ok();
        assert_has(&report, &[&format!("status codes: {requests} 2xx")]);
        (cpu_seconds(server) - cpu_before) * 1e6 / f64::from(requests)
    }
}

struct Opa {
    process: Process,
    url: String,
}

impl Opa {
    /// Serves `repair.rego`, with the guard's certificate.
    fn start(guard: &Guard) -> Self {
        let address = format!("https://127.0.0.1:{}", free_port());
        let tls = CertificateFiles::in_folder(guard.folder.path());
        let mut opa = tool("opa", None);
        opa.args([
            "run",
            "--server",
            "--skip-version-check",
            "--log-level=error",
        ]);
        opa.arg("--addr").arg(&address);
        opa.arg("--tls-cert-file").arg(tls.certificate);
        opa.arg("--tls-private-key-file").arg(tls.key);
        opa.arg(samples::path("repair.rego"));

        let url = format!("{address}/");
        let mut process = Process::start(&mut opa);
        process.await_ready(|| repairs_a_claim(&guard.client, &url));
        Self { process, url }
    }
}

fn repairs_a_claim(client: &ureq::Agent, url: &str) -> bool {
    let Ok(mut answer) = client.post(url).send(good_review()) else {
        return false;
    };
    let answer = answer.body_mut().read_to_string().unwrap();
    answer.contains("JSONPatch")
}

pub fn run() {
    let guard = Guard::start("", &[]);
    assert!(repairs_a_claim(
        &guard.client,
        &format!("{}/mutate", guard.url)
    ));
    let opa = Opa::start(&guard);
    compare_cpu(&guard, &opa);
    compare_memory(&guard, &opa);
}

fn compare_cpu(guard: &Guard, opa: &Opa) {
    print_header(&["review", "guard", "OPA", "OPA / guard"]);
    let mut lowest_ratio = f64::MAX;
    for (title, load) in [
        ("claim, 3.6 KB", Load::new("small.json", "/mutate", 40_000)),
        (
            "Deployment, 21 KB",
            Load::new("medium.json", "/mutate", 20_000),
        ),
        ("CRD, 664 KB", Load::new("large.json", "/mutate", 1_600)),
        (
            "DELETE of a claim, 2.6 KB",
            Load::new("delete.json", "/validate", 40_000),
        ),
    ] {
        let mut guard_samples = Vec::new();
        let mut opa_samples = Vec::new();
        for _ in 0..ROUNDS {
            guard_samples.push(load.send_to_guard(guard));
            opa_samples.push(load.send_to_opa(opa));
        }
        let guard_micros = median(guard_samples);
        let opa_micros = median(opa_samples);
        let ratio = opa_micros / guard_micros;
        lowest_ratio = lowest_ratio.min(ratio);
        println!("| {title} | {guard_micros:.0} µs | {opa_micros:.0} µs | {ratio:.1} |");
    }
    print_aim(
        "CPU per review at most a sixth of OPA's",
        lowest_ratio >= 6.0,
    );
}

fn compare_memory(guard: &Guard, opa: &Opa) {
    let print_peaks = |title: &str| {
        let guard_peak = peak_mebibytes(&guard.process).unwrap();
        let opa_peak = peak_mebibytes(&opa.process).unwrap();
        let ratio = opa_peak / guard_peak;
        println!("| {title} | {guard_peak:.0} MiB | {opa_peak:.0} MiB | {ratio:.1} |");
    };
    print_header(&["peak memory", "guard", "OPA", "OPA / guard"]);
    print_peaks("after the runs above, on 8 connections");

    let crowd = Load {
        connections: 64,
        ..Load::new("large.json", "/mutate", 5_120)
    };
    crowd.send_to_guard(guard);
    crowd.send_to_opa(opa);
    print_peaks("64 connections sending the CRD");
}
