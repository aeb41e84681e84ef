//! `check --rehearse` against its two parts, one after the other.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::measure::{header, manifest, median, seconds};
use crate::support::{Cluster, assert_has, program, run, save, tool};

const APPLICATIONS: usize = 200;

/// Each application is an Argo CD Application of one local chart.
pub fn rehearse() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| save(folder.path(), name, &text);
    let write_application = |number: usize, replicas: u32| {
        let source = json!({"repoURL": "own", "path": "chart", "helm": {"valuesObject": {"replicas": replicas}}});
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": format!("app-{number}"), "namespace": "argocd"},
            "spec": {"destination": {"name": "in-cluster", "namespace": "apps"}, "source": source},
        });
        write(&format!("apps/{number}.json"), &application.to_string());
    };
    let mut deployment = manifest("medium.json");
    json_patch::merge(
        &mut deployment,
        &json!({"metadata": {"name": "{{ .Release.Name }}"}, "spec": {"replicas": "N"}}),
    );
    write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    );
    write(
        "chart/templates/deployment.yaml",
        &deployment.to_string().replace(
            r#""replicas":"N""#,
            r#""replicas": {{ .Values.replicas }} "#,
        ),
    );
    (0..APPLICATIONS).for_each(|number| write_application(number, 1));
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
    write_application(0, 2);

    let tools = ["helm", "kustomize", "etcd", "kube-apiserver"]
        .map(|name| Path::new(tool(name, None).get_program()).with_file_name(""));
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path))).unwrap();
    let check = |flags: &[&str], proof: &str| {
        let mut check = program();
        check
            .current_dir(folder.path())
            .env("PATH", &path)
            .args(["check", ".", "--render", "--git-base=HEAD"])
            .args(flags);
        seconds(|| assert_has(&run(&mut check, "").ok(), &[proof]))
    };
    let time = |once: &dyn Fn() -> f64| median((0..5).map(|_| once()).collect());
    let start = time(&|| seconds(|| drop(Cluster::start())));
    let (render, both) = (
        time(&|| check(&[], "; 1 of ")),
        time(&|| check(&["--rehearse"], "; 1 rehearsed on ")),
    );
    header(&[
        "applications",
        "start an API server",
        "`--render`",
        "`--render --rehearse`",
        "ratio to their sum",
    ]);
    println!(
        "| {APPLICATIONS} | {start:.1} s | {render:.2} s | {both:.1} s | {:.2} |",
        both / (start + render)
    );
}
