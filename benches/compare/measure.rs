use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::Process;

/// User and system time of all threads, which Linux gives in hundredths of a second.
pub fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.child.id())).unwrap();
    stat.rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / 100.0
}

/// `VmHWM` is the peak and `VmRSS` the present. `None` once the process has exited.
pub fn mebibytes(process: &Process, key: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).ok()?;
    Some(
        status
            .split_once(key)?
            .1
            .split_whitespace()
            .nth(1)?
            .parse::<f64>()
            .ok()?
            / 1024.0,
    )
}

pub fn h2load(url: &str, body: &Path, connections: u32) -> Command {
    let mut h2load = Command::new("h2load");
    h2load
        .args([
            "--h1",
            "-H",
            "Content-Type: application/json",
            "-c",
            &connections.to_string(),
            url,
            "-d",
        ])
        .arg(body);
    h2load
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn header(columns: &[&str]) {
    println!(
        "| {} |\n|{}",
        columns.join(" | "),
        " --- |".repeat(columns.len())
    );
}

/// Does `count` pieces of work on four threads.
pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..4 {
            let work = &work;
            scope.spawn(move || (first..count).step_by(4).for_each(work));
        }
    });
}

pub fn sample(name: &str) -> Value {
    serde_json::from_str(
        &std::fs::read_to_string(crate::support::repository("benches/data").join(name)).unwrap(),
    )
    .unwrap()
}

/// The object of a sample review, as Git would hold it.
pub fn manifest(file: &str) -> Value {
    let mut object = sample(file)["request"]["object"].take();
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"managedFields": null}, "status": null}),
    );
    object
}
