//! `check --render` and `check --rehearse`, on a repository of many applications that share one local chart.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::measure::{median, peak_mebibytes_until_exit, print_header, seconds};
use crate::samples;
use crate::support::{Cluster, Process, assert_has, program, run, save, tool};

const APPLICATIONS: usize = 250;

/// A Git repository in a temporary folder.
struct Repository {
    folder: TempDir,
    /// The PATH on which `check` finds its programs.
    search_path: OsString,
}

impl Repository {
    /// The repository starts with the chart, whose one value is `replicas`.
    fn new(programs: &[&str]) -> Self {
        let repository = Self {
            folder: tempfile::tempdir().unwrap(),
            search_path: search_path_with(programs),
        };
        let mut deployment = samples::manifest("medium.json");
        deployment["metadata"]["name"] = json!("{{ .Release.Name }}");
        deployment["spec"]["replicas"] = json!("REPLICAS");
        let template = deployment
            .to_string()
            .replace(r#""REPLICAS""#, " {{ .Values.replicas }} ");
        repository.write(
            "chart/Chart.yaml",
            &"apiVersion: v2\nname: app\nversion: 1.0.0\n",
        );
        repository.write("chart/templates/deployment.yaml", &template);
        repository
    }

    fn write(&self, file: &str, content: &impl ToString) {
        save(self.folder.path(), file, content);
    }

    fn commit(&self) {
        for arguments in [
            "init -q",
            "add .",
            "-c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -qm base",
        ] {
            let mut git = Command::new("git");
            git.current_dir(self.folder.path())
                .args(arguments.split(' '));
            run(&mut git, "").ok();
        }
    }

    fn check(&self, flags: &[&str]) -> Command {
        let mut check = program();
        check
            .current_dir(self.folder.path())
            .env("PATH", &self.search_path);
        check.args(["check", ".", "--render"]).args(flags);
        check
    }

    /// The median time of `check --render`. Its output must hold `proof`, which shows what it has done.
    fn time_check(&self, runs: usize, flags: &[&str], proof: &str) -> f64 {
        let mut check = self.check(flags);
        median((0..runs).map(|_| seconds(|| assert_has(&run(&mut check, "").ok(), &[proof]))))
    }
}

fn search_path_with(programs: &[&str]) -> OsString {
    let mut folders = Vec::new();
    for name in programs {
        let command = tool(name, None);
        folders.push(Path::new(command.get_program()).with_file_name(""));
    }
    let inherited = std::env::var_os("PATH").unwrap();
    folders.extend(std::env::split_paths(&inherited));
    std::env::join_paths(folders).unwrap()
}

/// How many builds `check` must make.
#[derive(Clone, Copy)]
struct ExpectedBuilds {
    if_one_changed: usize,
    if_all_new: usize,
}

/// What it saves to render only the application that has changed.
pub fn render() {
    print_header(&[
        "applications",
        "one has changed",
        "its peak memory",
        "all are new",
        "share",
    ]);
    let flux_builds = ExpectedBuilds {
        if_one_changed: 2,
        if_all_new: 2 * APPLICATIONS + 1,
    };
    print_render_row("under Flux", &flux_repository(), flux_builds);
    let application_set_builds = ExpectedBuilds {
        if_one_changed: 1,
        if_all_new: APPLICATIONS + 1,
    };
    print_render_row(
        "in an ApplicationSet",
        &application_set_repository(),
        application_set_builds,
    );
}

fn print_render_row(layout: &str, repository: &Repository, builds: ExpectedBuilds) {
    let proof = format!("The change affects {} of ", builds.if_one_changed);
    let one_changed = repository.time_check(3, &["--git-base=HEAD"], &proof);

    let checking = Process::start(&mut repository.check(&["--git-base=HEAD"]));
    let peak = peak_mebibytes_until_exit(&checking);

    // Against an empty folder, each application is rendered just once.
    let empty = tempfile::tempdir().unwrap();
    let against_empty = format!("--against={}", empty.path().display());
    let proof = format!("The change affects {} of ", builds.if_all_new);
    let all_new = repository.time_check(1, &[&against_empty], &proof);

    let percent = 100.0 * one_changed / all_new;
    println!(
        "| {APPLICATIONS} {layout} | {one_changed:.2} s | {peak:.0} MiB | {all_new:.1} s | {percent:.1}% |"
    );
}

/// Each application is a Kustomization with a `HelmRelease`. One has a change that is not committed.
fn flux_repository() -> Repository {
    let repository = Repository::new(&["helm", "kustomize"]);
    repository.write("clusters/home/apps.yaml", &kustomization("apps", "./roots"));
    for number in 0..APPLICATIONS {
        let root = kustomization(&format!("app-{number}"), &format!("./apps/{number}"));
        repository.write(&format!("roots/{number}.yaml"), &root);
        repository.write(
            &format!("apps/{number}/release.yaml"),
            &helm_release(number, 1),
        );
    }
    repository.commit();
    repository.write("apps/0/release.yaml", &helm_release(0, 2));
    repository
}

fn flux_source() -> Value {
    json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"})
}

fn kustomization(name: &str, path: &str) -> Value {
    json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": name, "namespace": "flux-system"},
        "spec": {"path": path, "prune": true, "sourceRef": flux_source()},
    })
}

fn helm_release(number: usize, replicas: u32) -> Value {
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": format!("app-{number}"), "namespace": "apps"},
        "spec": {"chart": {"spec": {"chart": "./chart", "sourceRef": flux_source()}}, "values": {"replicas": replicas}},
    })
}

/// Each application is a file of values, which one `ApplicationSet` finds. One has a change that is not committed.
fn application_set_repository() -> Repository {
    let repository = Repository::new(&["helm", "kustomize"]);
    let application_set = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": "all", "namespace": "argocd"},
        "spec": {
            "goTemplate": true,
            "generators": [{"git": {"repoURL": "own", "files": [{"path": "values/*.json"}]}}],
            "template": {"metadata": {"name": "app-{{ .number }}"}, "spec": {
                "destination": {"name": "in-cluster", "namespace": "apps"},
                "source": {"repoURL": "own", "path": "chart", "helm": {"valueFiles": ["/{{ .path.path }}/{{ .path.filename }}"]}},
            }},
        },
    });
    repository.write("set.json", &application_set);
    for number in 0..APPLICATIONS {
        let values = json!({"number": number, "replicas": 1});
        repository.write(&format!("values/{number}.json"), &values);
    }
    repository.commit();
    repository.write("values/0.json", &json!({"number": 0, "replicas": 2}));
    repository
}

/// A rehearsal, against starting an API server and rendering one after the other.
pub fn rehearse() {
    const RUNS: usize = 5;
    let repository = Repository::new(&["helm", "kustomize", "etcd", "kube-apiserver"]);
    for number in 0..APPLICATIONS {
        repository.write(&format!("apps/{number}.json"), &argo_application(number, 1));
    }
    repository.commit();
    repository.write("apps/0.json", &argo_application(0, 2));

    let start = median((0..RUNS).map(|_| seconds(Cluster::start)));
    let render = repository.time_check(RUNS, &["--git-base=HEAD"], "The change affects 1 of ");
    let both = repository.time_check(
        RUNS,
        &["--git-base=HEAD", "--rehearse"],
        "Rehearsed 1 object on ",
    );
    let ratio = both / (start + render);
    print_header(&[
        "applications",
        "start an API server",
        "`--render`",
        "`--render --rehearse`",
        "ratio to their sum",
    ]);
    println!("| {APPLICATIONS} | {start:.1} s | {render:.2} s | {both:.1} s | {ratio:.2} |");
}

fn argo_application(number: usize, replicas: u32) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": format!("app-{number}"), "namespace": "argocd"},
        "spec": {
            "destination": {"name": "in-cluster", "namespace": "apps"},
            "source": {"repoURL": "own", "path": "chart", "helm": {"valuesObject": {"replicas": replicas}}},
        },
    })
}
