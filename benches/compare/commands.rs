//! `check` on many files, and `scan` on many objects.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::measure::{in_parallel, median, peak_mebibytes_until_exit, print_header, seconds};
use crate::samples;
use crate::support::{ADMIN, Cluster, Process, Verb, assert_has, program, run, save, tool};

pub fn check() {
    let folder = tempfile::tempdir().unwrap();
    let mut deployment = samples::manifest("medium.json");
    deployment["metadata"]["name"] = json!("NAME");
    let template = serde_saphyr::to_string(&deployment).unwrap();
    for number in 0..10_000 {
        let file = format!("{}/{number}.yaml", number / 100);
        let text = template.replace("NAME", &format!("app-{number}"));
        save(folder.path(), &file, &text);
    }

    let mut check = program();
    check.args(["check", "."]);
    let check_time = median_seconds(&mut check, folder.path(), "10000 objects");
    let mut kubectl = tool("kubectl", None);
    kubectl.args(["label", "--local", "-R", "-f=.", "-o=name", "a=b"]);
    let kubectl_time = median_seconds(&mut kubectl, folder.path(), "app-9999");

    let kilobytes = template.len() / 1_000;
    let ratio = kubectl_time / check_time;
    print_header(&["manifests", "check", "kubectl label --local", "ratio"]);
    println!("| 10,000 of {kilobytes} KB | {check_time:.2} s | {kubectl_time:.1} s | {ratio:.1} |");
}

/// Runs the command three times. Its output must hold `proof`, which shows that it has done all of the work.
fn median_seconds(command: &mut Command, folder: &Path, proof: &str) -> f64 {
    command.current_dir(folder).env("KUBECONFIG", "/dev/null");
    median((0..3).map(|_| seconds(|| assert_has(&run(command, "").ok(), &[proof]))))
}

pub fn scan() {
    const OBJECTS: usize = 20_000;
    let cluster = Cluster::start();
    let api = &cluster.api;
    let data = json!({"a": "a".repeat(2_000)});
    let last_applied = json!({"metadata": {"resourceVersion": "7"}, "data": data}).to_string();
    in_parallel(OBJECTS, |number| {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": last_applied});
        let metadata = json!({"name": format!("c{number}"), "annotations": annotations});
        let config_map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        api.write(Verb::Create.by(ADMIN), &config_map).ok();
    });

    print_header(&[
        "objects, each with a finding",
        "output",
        "time",
        "peak memory",
    ]);
    for format in ["human", "json"] {
        let mut scan = Process::start(cluster.program().args(["scan", "-o", format]));
        let started = Instant::now();
        let peak = peak_mebibytes_until_exit(&scan);
        let time = started.elapsed().as_secs_f64();
        assert_eq!(scan.await_exit().code(), Some(1));
        assert_eq!(
            scan.log().matches("holds a resourceVersion").count(),
            OBJECTS
        );
        println!("| 20,000 | {format} | {time:.1} s | {peak:.0} MiB |");
    }
}
