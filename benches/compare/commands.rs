//! `check` and `scan` at scale.

use serde_json::json;

use crate::measure::{header, in_parallel, manifest, mebibytes, median, seconds};
use crate::support::{ADMIN, Cluster, Process, Verb, assert_has, program, run, save, tool};

pub fn check() {
    let folder = tempfile::tempdir().unwrap();
    let mut deployment = manifest("medium.json");
    deployment["metadata"]["name"] = json!("NAME");
    let text = serde_saphyr::to_string(&deployment).unwrap();
    for number in 0..10_000 {
        save(
            folder.path(),
            &format!("{}/{number}.yaml", number / 100),
            &text.replace("NAME", &format!("app-{number}")),
        );
    }
    let time = |command: &mut std::process::Command, proof: &str| {
        command.current_dir(folder.path()).env("KUBECONFIG", "/dev/null");
        median((0..3).map(|_| seconds(|| assert_has(&run(command, "").ok(), &[proof]))).collect())
    };
    let ours = time(program().args(["check", "."]), "10000 objects");
    let kubectl = time(tool("kubectl", None).args(["label", "--local", "-R", "-f=.", "-o=name", "a=b"]), "app-9999");
    header(&["manifests", "check", "kubectl label --local"]);
    println!("| 10,000 of {} KB | {ours:.1} s | {kubectl:.1} s |", text.len() / 1_000);
}

pub fn scan() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    let manifest = json!({"metadata": {"resourceVersion": "7"}, "data": {"a": "a".repeat(2_000)}});
    in_parallel(20_000, |number| {
        let metadata = json!({"name": format!("c{number}"), "annotations": {"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()}});
        api.write(
            Verb::Create.by(ADMIN),
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": manifest["data"]}),
        )
        .ok();
    });
    header(&["objects, each with a finding", "output", "time", "peak memory"]);
    for format in ["human", "json"] {
        let (mut process, mut peak) = (Process::start(cluster.program().args(["scan", "-o", format])), 0.0);
        let time = seconds(|| {
            while let Some(so_far) = mebibytes(&process, "VmHWM") {
                peak = so_far;
                std::thread::sleep(std::time::Duration::from_micros(500));
            }
        });
        assert_eq!(
            (process.await_exit().code(), process.log().matches("holds a resourceVersion").count()),
            (Some(1), 20_000)
        );
        println!("| 20,000 | {format} | {time:.1} s | {peak:.0} MiB |");
    }
}
