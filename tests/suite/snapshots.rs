//! What users and their scripts read, word for word. After an intended change, run these with `INSTA_UPDATE=always`
//! and read the diff: a flag, a JSON key, a metric or a label may be added, and never removed.

use std::collections::BTreeSet;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::kubelet::Release;
use crate::support::{
    ADMIN, Cluster, FLUX, Guard, Verb, eventually, program, repository, run, yaml,
};

const MANIFESTS: &str = "tests/data/released/manifests";
const REVIEWS: [&str; 3] = ["small", "medium", "large"];
const ROUTES: [&str; 2] = ["/mutate", "/validate"];

fn manifest(name: &str) -> String {
    std::fs::read_to_string(repository(MANIFESTS).join(name)).unwrap()
}

fn captured_review(size: &str) -> String {
    std::fs::read_to_string(repository(&format!("benches/data/{size}.json"))).unwrap()
}

/// Runs a command, and returns its command line, both of its outputs and its exit code as one text.
fn transcript(mut command: Command, arguments: &str, input: &str) -> String {
    command
        .current_dir(repository(MANIFESTS))
        .env("COLUMNS", "100")
        .env_remove("CLICOLOR_FORCE");
    let outcome = run(command.args(arguments.split(' ')), input);
    let stderr = if outcome.stderr.is_empty() {
        String::new()
    } else {
        format!("[stderr]\n{}", outcome.stderr)
    };
    let text = format!(
        "$ gitops-guard {arguments}\n{}{stderr}[exit {}]\n",
        outcome.stdout, outcome.code
    );
    text.replace(env!("CARGO_PKG_VERSION"), "[version]")
}

/// The transcripts of commands that need no cluster, in one output format.
fn offline(lines: &[&str], format: &str) -> String {
    let mut transcripts = Vec::new();
    for line in lines {
        transcripts.push(transcript(program(), &format!("{line} -o {format}"), ""));
    }
    transcripts.join("\n")
}

/// The transcripts of commands that use the cluster. Each runs twice, for people and then for JSON.
fn in_both_formats(cluster: &Cluster, lines: &[&str]) -> String {
    let mut transcripts = Vec::new();
    for line in lines {
        for format in ["human", "json"] {
            let arguments = format!("{line} -o {format}");
            transcripts.push(transcript(cluster.program(), &arguments, ""));
        }
    }
    transcripts.join("\n")
}

#[test]
fn help() {
    assert_snapshot!("help", transcript(program(), "--help", ""));
    for command in [
        "serve",
        "check",
        "scan",
        "stuck",
        "mend",
        "migrate",
        "resize",
        "trash",
        "restore",
        "move",
        "disable",
        "review",
        "doctor",
        "rules",
        "completions",
    ] {
        assert_snapshot!(
            format!("help_{command}"),
            transcript(program(), &format!("{command} --help"), "")
        );
    }
}

#[test]
fn check() {
    let lines = [
        "check before",
        "check exported.yaml",
        "check after --against before",
        "check broken.txt missing.yaml",
    ];
    for format in ["human", "json", "sarif", "github"] {
        assert_snapshot!(format!("check_{format}"), offline(&lines, format));
    }
    assert_snapshot!(
        "check_fix",
        transcript(program(), "check - --fix", &manifest("exported.yaml"))
    );
}

#[test]
fn review() {
    let manifests = [
        "review before/claim.yaml before/claim.yaml",
        "review before/claim.yaml after/claim.yaml",
        "review before/deployment.yaml after/deployment.yaml",
        "review before/deployment.yaml after/deployment.yaml --namespace-mode audit",
        "review before/deployment.yaml after/deployment.yaml --field-manager kubectl-edit",
        "review before/widget.yaml after/widget.yaml --crd before/crd.yaml",
        "review before/claim.yaml after/widget.yaml",
    ];
    for format in ["human", "json"] {
        assert_snapshot!(
            format!("review_manifests_{format}"),
            offline(&manifests, format)
        );
        let replays = REVIEWS.map(|size| {
            transcript(
                program(),
                &format!("review - -o {format}"),
                &captured_review(size),
            )
        });
        assert_snapshot!(format!("review_captured_{format}"), replays.join("\n"));
    }
}

#[test]
fn rules() {
    for format in ["human", "json"] {
        let lines = [
            "rules Deployment.apps",
            "rules PersistentVolumeClaim",
            "rules Widget",
        ];
        assert_snapshot!(format!("rules_{format}"), offline(&lines, format));
    }
}

#[test]
fn webhook_replies() {
    let guard = Guard::start("", &[]);
    for size in REVIEWS {
        let mut replies = Vec::new();
        for route in ROUTES {
            let reply = guard.send(route, captured_review(size));
            let body: Value = serde_json::from_str(&reply.body).unwrap();
            let encoded_patch = body["response"]["patch"].as_str().unwrap_or_default();
            let patch = String::from_utf8(BASE64_STANDARD.decode(encoded_patch).unwrap()).unwrap();
            let code = reply.code;
            replies.push(format!("POST {route}: {code}\n{body:#}\npatch: {patch}\n"));
        }
        assert_snapshot!(format!("webhook_{size}"), replies.join("\n"));
    }
}

#[test]
fn metric_names_and_labels() {
    let guard = Guard::start("", &[]);
    for size in REVIEWS {
        for route in ROUTES {
            guard.review(route, &captured_review(size));
        }
    }
    let metrics = guard
        .metrics()
        .replace(env!("CARGO_PKG_VERSION"), "[version]");
    let mut lines = BTreeSet::new();
    for line in metrics.lines() {
        if line.starts_with("# TYPE gitops_guard_") {
            lines.insert(line);
        } else if line.starts_with("gitops_guard_") {
            let (series, _value) = line.rsplit_once(' ').unwrap();
            lines.insert(series);
        }
    }
    let sorted: Vec<&str> = lines.into_iter().collect();
    assert_snapshot!("metrics", sorted.join("\n"));
}

/// Creates one of each failure that `scan` finds.
fn create_failures(cluster: &Cluster) {
    cluster.namespace("shop");
    let mut crd = cluster.apply(&yaml(&manifest("before/crd.yaml")));
    cluster
        .write(
            Verb::Apply.by(FLUX),
            &yaml(&manifest("before/deployment.yaml")),
        )
        .ok();

    let mut claim = yaml(&manifest("before/claim.yaml"));
    claim["spec"]["volumeName"] = json!("pv-1");
    claim["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    cluster.write(Verb::Apply.by(FLUX), &claim).ok();

    let mut widget = yaml(&manifest("before/widget.yaml"));
    widget["metadata"]["resourceVersion"] = json!("7");
    cluster.collection(&widget);
    run(
        cluster.client("kubectl").args(["apply", "-f-"]),
        widget.to_string(),
    )
    .ok();

    let versions = crd["spec"]["versions"].as_array_mut().unwrap();
    versions.push(versions[0].clone());
    versions[0]["storage"] = json!(false);
    versions[1]["name"] = json!("v2");
    crd["metadata"] = json!({"name": "widgets.example.com"});
    cluster.write(Verb::Patch.by(ADMIN), &crd).ok();
    eventually("v2 is served", || {
        cluster.get("/apis/example.com/v2/widgets").is_ok()
    });
}

#[test]
#[ignore = "needs a control plane"]
fn commands_that_read_a_cluster() {
    let cluster = Cluster::start();
    let mut settings = insta::Settings::clone_current();
    // How many objects an empty cluster has depends on its version.
    settings.add_filter(r"\d{3,} objects", "[all] objects");
    settings.add_filter(r#""scanned": \d{3,}"#, r#""scanned": [all]"#);
    settings.add_filter(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]");
    let _bound = settings.bind_to_scope();

    create_failures(&cluster);
    assert_snapshot!(
        "check_cluster",
        in_both_formats(
            &cluster,
            &["check after/deployment.yaml after/widget.yaml --cluster"]
        )
    );
    assert_snapshot!(
        "scan",
        in_both_formats(
            &cluster,
            &["scan", "scan --fix --dry-run", "scan --fix --yes"]
        )
    );
    let migrations = [
        "migrate widgets.example.com --dry-run",
        "migrate widgets.example.com",
        "migrate a.example.com",
    ];
    assert_snapshot!("migrate", in_both_formats(&cluster, &migrations));

    assert_snapshot!(
        "doctor_not_installed",
        in_both_formats(&cluster, &["doctor"])
    );
    let release = Release::install(&cluster, "");
    let [_pod] = release.start();
    assert_snapshot!("doctor_healthy", in_both_formats(&cluster, &["doctor"]));
}
