//! `check` and `scan` at scale.

use std::path::Path;
use std::process::Command;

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
    let time = |command: &mut Command, proof: &str| {
        command
            .current_dir(folder.path())
            .env("KUBECONFIG", "/dev/null");
        median(
            (0..3)
                .map(|_| seconds(|| assert_has(&run(command, "").ok(), &[proof])))
                .collect(),
        )
    };
    let ours = time(program().args(["check", "."]), "10000 objects");
    let kubectl = time(
        tool("kubectl", None).args(["label", "--local", "-R", "-f=.", "-o=name", "a=b"]),
        "app-9999",
    );
    header(&["manifests", "check", "kubectl label --local", "ratio"]);
    println!(
        "| 10,000 of {} KB | {ours:.2} s | {kubectl:.1} s | {:.1} |",
        text.len() / 1_000,
        kubectl / ours
    );
}

/// A Flux repository in which each application is a Kustomization with a `HelmRelease` of one local chart, and
/// then the same applications in an `ApplicationSet`.
pub fn render() {
    const APPLICATIONS: usize = 200;
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| save(folder.path(), name, &text);
    let source =
        json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let kustomization = |name: &str, path: &str| {
        let spec = json!({"path": path, "prune": true, "sourceRef": source});
        let metadata = json!({"name": name, "namespace": "flux-system"});
        json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec}).to_string()
    };
    let write_release = |number: usize, replicas: u32| {
        let spec = json!({"chart": {"spec": {"chart": "./chart", "sourceRef": source}}, "values": {"replicas": replicas}});
        let metadata = json!({"name": format!("app-{number}"), "namespace": "apps"});
        let release = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": spec});
        write(&format!("apps/{number}/release.yaml"), &release.to_string());
    };
    let mut deployment = manifest("medium.json");
    json_patch::merge(
        &mut deployment,
        &json!({"metadata": {"name": "{{ .Release.Name }}"}, "spec": {"replicas": "COUNT"}}),
    );
    write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    );
    write(
        "chart/templates/deployment.yaml",
        &deployment
            .to_string()
            .replace(r#""COUNT""#, " {{ .Values.replicas }} "),
    );
    write("clusters/home/apps.yaml", &kustomization("apps", "./roots"));
    for number in 0..APPLICATIONS {
        write(
            &format!("roots/{number}.yaml"),
            &kustomization(&format!("app-{number}"), &format!("./apps/{number}")),
        );
        write_release(number, 1);
    }
    let set = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "all", "namespace": "argocd"},
        "spec": {
            "goTemplate": true, "generators": [{"git": {"repoURL": "own", "files": [{"path": "values/*.json"}]}}],
            "template": {"metadata": {"name": "app-{{ .number }}"}, "spec": {
                "destination": {"name": "in-cluster", "namespace": "apps"},
                "source": {"repoURL": "own", "path": "chart", "helm": {"valueFiles": ["/{{ .path.path }}/{{ .path.filename }}"]}},
            }},
        },
    });
    let write_values = |number: usize, replicas: u32| {
        write(
            &format!("values/{number}.json"),
            &json!({"number": number, "replicas": replicas}).to_string(),
        );
    };
    let commit = || {
        for arguments in [
            "init -q",
            "add .",
            "-c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -qm base",
        ] {
            run(
                Command::new("git")
                    .current_dir(folder.path())
                    .args(arguments.split(' ')),
                "",
            )
            .ok();
        }
    };
    let tools = ["helm", "kustomize"]
        .map(|name| Path::new(tool(name, None).get_program()).with_file_name(""));
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path))).unwrap();
    let time = |base: &str, rendered: usize| {
        let mut check = program();
        check
            .current_dir(folder.path())
            .env("PATH", &path)
            .args(["check", ".", "--render", base]);
        let proof = format!("; {rendered} of ");
        median(
            (0..3)
                .map(|_| seconds(|| assert_has(&run(&mut check, "").ok(), &[&proof])))
                .collect(),
        )
    };
    // Against nothing, each application is rendered just once.
    let nothing = tempfile::tempdir().unwrap();
    let measure = |layout: &str, [of_one, of_all]: [usize; 2]| {
        let (one, all) = (
            time("--git-base=HEAD", of_one),
            time(&format!("--against={}", nothing.path().display()), of_all),
        );
        println!(
            "| {APPLICATIONS} {layout} | {one:.2} s | {all:.1} s | {:.1}% |",
            100.0 * one / all
        );
    };
    header(&["applications", "one has changed", "all are new", "share"]);
    commit();
    write_release(0, 2);
    measure("under Flux", [2, 2 * APPLICATIONS + 1]);

    ["clusters", "roots", "apps"]
        .iter()
        .for_each(|name| std::fs::remove_dir_all(folder.path().join(name)).unwrap());
    write("set.json", &set.to_string());
    (0..APPLICATIONS).for_each(|number| write_values(number, 1));
    commit();
    write_values(0, 2);
    measure("in an ApplicationSet", [1, APPLICATIONS + 1]);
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
    header(&[
        "objects, each with a finding",
        "output",
        "time",
        "peak memory",
    ]);
    for format in ["human", "json"] {
        let (mut process, mut peak) = (
            Process::start(cluster.program().args(["scan", "-o", format])),
            0.0,
        );
        let time = seconds(|| {
            while let Some(so_far) = mebibytes(&process, "VmHWM") {
                peak = so_far;
                std::thread::sleep(std::time::Duration::from_micros(500));
            }
        });
        assert_eq!(
            (
                process.await_exit().code(),
                process.log().matches("holds a resourceVersion").count()
            ),
            (Some(1), 20_000)
        );
        println!("| 20,000 | {format} | {time:.1} s | {peak:.0} MiB |");
    }
}
