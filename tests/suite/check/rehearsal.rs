//! `--rehearse` on its own API server. One run takes seconds, so each test has many objects.

use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use super::pull_request::{PullRequest, application, claim, flux};
use super::report;
use crate::support::{Process, assert_has, eventually, run, save};

/// As in `api-refusal Deployment a spec.replicas`.
pub fn findings(report: &Value) -> Vec<String> {
    let line = |it: &Value| {
        ["rule", "object", "field"]
            .map(|key| it[key].as_str().unwrap())
            .join(" ")
            .trim()
            .to_owned()
    };
    let mut all = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(line));
    all.sort();
    all
}

pub fn object(kind: &str, name: &str, rest: &str) -> String {
    let (version, kind) = kind.rsplit_once('/').unwrap_or(("v1", kind));
    format!("---\n{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}, {rest}}}\n")
}

/// `container` and `spec` go on with more of each.
pub fn deployment(name: &str, container: &str, spec: &str) -> String {
    let template = format!(
        "{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: c, image: i, {container}}}]}}}}"
    );
    object(
        "apps/v1/Deployment",
        name,
        &format!("spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}, {spec}}}"),
    )
}

/// `properties` are those of its spec.
pub fn crd(properties: &str, more: &str) -> String {
    let schema = format!(
        "{{type: object, properties: {{spec: {{type: object, properties: {{{properties}}}}}}}}}"
    );
    let version = |name, storage| {
        format!(
            "{{name: {name}, served: true, storage: {storage}, schema: {{openAPIV3Schema: {schema}}}}}"
        )
    };
    let (first, second) = (version("v1", false), version("v2", true));
    let spec = format!(
        "group: example.com, scope: Namespaced, names: {{kind: Farm, plural: farms}}, versions: [{first}, {second}]"
    );
    object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        "farms.example.com",
        &format!("spec: {{{spec}, {more}}}"),
    )
}

#[test]
#[ignore = "needs a control plane"]
fn what_only_the_throwaway_would_refuse_is_no_finding() {
    let objects = |number: u8| {
        let addresses = "clusterIP: 10.43.0.10, ipFamilyPolicy: RequireDualStack, type: NodePort";
        let pod = format!(
            "containers: [{{name: c, image: 'i:{number}', securityContext: {{privileged: true}}}}]"
        );
        [
            object("Namespace", "shop, labels: {pod-security.kubernetes.io/enforce: restricted}", &format!("spec: {{finalizers: [a.b/c{number}]}}")),
            object("Service", "a", &format!("spec: {{{addresses}, ports: [{{port: {number}, nodePort: 53}}]}}")),
            object("Service", "b", &format!("spec: {{type: NodePort, ports: [{{port: {number}, nodePort: 53}}]}}")),
            object("Pod", "a, namespace: shop", &format!("spec: {{serviceAccountName: s, priorityClassName: p, runtimeClassName: r, {pod}}}")),
            object("ResourceQuota", "a, namespace: shop", &format!("spec: {{hard: {{pods: '0', secrets: '{number}'}}}}")),
            object("Secret", "a", &format!("type: kubernetes.io/tls, sops: {{a: b}}, data: {{tls.crt: 'ENC[{number}]', tls.key: 'ENC[]'}}, stringData: {{n{number}: a}}")),
            deployment("variables", "ports: [{containerPort: '${PORT}'}], resources: {limits: {cpu: '${CPU}m'}}", &format!("replicas: {number}")),
            deployment("twice", "env: [{name: A}, {name: A}]", &format!("replicas: {number}")),
            deployment("broken", "ports: [{containerPort: 0}]", &format!("replicas: {number}")),
            object("example.com/v1/Farm", "a", &format!("spec: {{size: {number}}}")),
        ]
        .concat()
    };
    let request = PullRequest::new(&[("a.yaml", &objects(1))], &[("a.yaml", &objects(2))]);
    let report = report(request.check(". --rehearse --kube-version 1.28 -o json"), 0);
    let unjudged = json!({"noDefinition": 1, "unknownValue": 2, "refusedInBase": 1});
    let counts = &report["summary"]["rehearsal"];
    assert_eq!(
        [&counts["rehearsed"], &counts["notRehearsed"]],
        [&json!(6), &unjudged]
    );
    assert_has(
        &report["warnings"].to_string(),
        &["and --kube-version is 1.28"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_with_a_generated_name_is_sent_as_a_create() {
    let jobs = |image: &str, restart: &str| {
        let spec = |more: &str| {
            format!(
                "spec: {{template: {{spec: {{containers: [{{name: c, image: {image}}}], {more}}}}}}}"
            )
        };
        let jobs = [("good-", "restartPolicy: Never"), ("bad-", restart)];
        jobs.map(|(name, more)| {
            object("batch/v1/Job", name, &spec(more)).replacen("name:", "generateName:", 1)
        })
        .concat()
    };
    let gone = claim("scratch-", "quick").replace("{name:", "{generateName:");
    let base = [
        ("a.yaml", &*jobs("a", "restartPolicy: Never")),
        ("b.yaml", &gone),
    ];
    let request = PullRequest::new(
        &base,
        &[
            ("a.yaml", &jobs("b", "restartPolicy: Always")),
            ("b.yaml", ""),
        ],
    );
    let report = report(request.check(". --rehearse -o json"), 1);
    assert_eq!(
        findings(&report),
        ["api-refusal Job bad- spec.template.spec.restartPolicy"]
    );
    assert_eq!(report["summary"]["rehearsal"]["rehearsed"], 2);
}

#[test]
#[ignore = "needs kustomize and a control plane"]
fn each_tool_sends_in_its_own_way_and_a_fault_is_reported_once() {
    let farm = object("example.com/v1/Farm", "f", "spec: {size: 1}");
    let earlier = [deployment("d", "", ""), claim("data", "quick")].join("---\n");
    let later = [
        deployment("d", "", "replica: 2"),
        deployment("e", "env: [{name: A}, {name: A}]", ""),
        claim("data", "slow"),
        object(
            "ConfigMap",
            "large",
            &format!("data: {{a: {}}}", "a".repeat(300_000)),
        ),
    ]
    .join("---\n");
    let base = [
        (
            "clusters/a/apps.yaml",
            &*flux("apps", "apps", "targetNamespace: flux"),
        ),
        ("clusters/a/crds.yaml", &flux("crds", "crds", "")),
        (
            "clusters/a/farms.yaml",
            &flux("farms", "farms", "targetNamespace: flux"),
        ),
        (
            "clusters/b/apps.yaml",
            &application("argo", "source: {repoURL: own, path: apps}"),
        ),
        (
            "clusters/c/apps.yaml",
            &flux("apps", "apps", "targetNamespace: flux"),
        ),
        ("apps/all.yaml", &earlier),
        ("crds/farm.yaml", &crd("size: {type: integer}", "")),
        ("farms/farm.yaml", &farm),
    ];
    let request = PullRequest::new(
        &base,
        &[
            ("apps/all.yaml", &later),
            ("crds/farm.yaml", &crd("count: {type: integer}", "")),
        ],
    );
    let report = report(request.check(". --render --rehearse -o json"), 1);
    let mut found = findings(&report);
    found.dedup();
    let expected = [
        "api-refusal ConfigMap argo/large metadata.annotations",
        "api-refusal Deployment flux/e spec.template.spec.containers[0].env",
        "api-refusal Farm flux/f spec.size",
        "immutable-field PersistentVolumeClaim argo/data spec.storageClassName",
        "immutable-field PersistentVolumeClaim flux/data spec.storageClassName",
    ];
    assert_eq!(found, expected, "{report:#}");
    let of_farm = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["object"] == "Farm flux/f")
        .unwrap();
    assert_eq!(of_farm["file"], "crds/farm.yaml");
}

#[test]
#[ignore = "needs a control plane"]
fn a_request_makes_it_call_no_address_and_show_no_secret() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, port) = listener
        .local_addr()
        .map(|it| (format!("{{url: 'https://{it}/'}}"), it.port()))
        .unwrap();
    let objects = |number: u8| {
        let name = |name: &str| format!("{name}, labels: {{a: a{number}}}");
        let rules = "[{operations: ['*'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*']}]";
        let hook = format!(
            "webhooks: [{{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {address}, rules: {rules}}}]"
        );
        let service = format!(
            "service: {{namespace: default, name: out, port: {port}}}, insecureSkipTLSVerify: true"
        );
        let conversion = format!(
            "conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {address}}}}}"
        );
        [
            object("admissionregistration.k8s.io/v1/MutatingWebhookConfiguration", &name("a"), &hook),
            object("admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration", &name("a"), &hook),
            object("Service", &name("out"), "spec: {type: ExternalName, externalName: localhost}"),
            object(
                "apiregistration.k8s.io/v1/APIService",
                &name("v1.example.com"),
                &format!(
                    "spec: {{group: example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, {service}}}"
                ),
            ),
            crd("size: {type: integer}", &conversion),
            object("example.com/v1/Farm", &name("a"), "spec: {size: 1}"),
        ]
        .concat()
    };
    let secrets = [
        object("Secret", "a", "stringData: {k: 73196428}"),
        object(
            "Secret",
            "b",
            "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter2}",
        ),
        object(
            "Secret",
            "c, labels: {copy: hunter2!}",
            "stringData: {k: hunter2!}",
        ),
    ];
    let request = PullRequest::new(
        &[("a.yaml", &objects(1))],
        &[("a.yaml", &objects(2)), ("b.yaml", &secrets.concat())],
    );
    let formats = ["human", "sarif", "github", "markdown"];
    let files = formats
        .map(|format| format!("--output-file {format}=.git/{format}"))
        .join(" ");
    let report = report(
        request.check(&format!(". --rehearse --diff -o json {files}")),
        1,
    );
    let expected = [
        "a stringData.k",
        r#"b data[".dockerconfigjson"]"#,
        "c metadata.labels.copy",
    ];
    assert_eq!(
        findings(&report),
        expected.map(|it| format!("api-refusal Secret {it}"))
    );
    assert_eq!(report["summary"]["rehearsal"]["rehearsed"], 8);
    let texts = formats
        .map(|format| std::fs::read_to_string(request.path().join(".git").join(format)).unwrap());
    for text in texts.into_iter().chain([report.to_string()]) {
        assert!(
            text.contains("api-refusal") && !text.contains("hunter2") && !text.contains("73196428"),
            "{text}"
        );
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(
        listener.accept().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

/// A request to rehearse, with a folder of scripts in place of the programs.
fn with_programs(etcd: &str, api_server: &str) -> (PullRequest, std::process::Command) {
    let request = PullRequest::new(&[], &[("a.yaml", &claim("a", "quick"))]);
    let folder = request.path().join(".git/programs");
    for (name, script) in [("etcd", etcd), ("kube-apiserver", api_server)] {
        save(
            &folder,
            name,
            &format!("#!/bin/sh\necho \"$$ $PWD\" >\"$0.started\"\n{script}"),
        );
    }
    run(
        std::process::Command::new("chmod")
            .args(["-R", "+x"])
            .arg(&folder),
        "",
    )
    .ok();
    let mut command = request.command(". --git-base base");
    command.arg("--rehearse").env("KUBEBUILDER_ASSETS", folder);
    (request, command)
}

#[test]
fn a_kill_leaves_no_program_running_and_no_file() {
    let (request, mut command) = with_programs("exec sleep 600", "exec sleep 600");
    let mut check = Process::start(&mut command);
    let read = |name| {
        std::fs::read_to_string(request.path().join(format!(".git/programs/{name}.started")))
    };
    let started = || ["etcd", "kube-apiserver"].map(|name| read(name).unwrap_or_default());
    eventually("both have started", || {
        started().iter().all(|line| line.ends_with('\n'))
    });
    let is_left = |line: &String| {
        let (id, folder) = line.trim().split_once(' ').unwrap();
        let is_running = run(
            std::process::Command::new("sh").args(["-c", &format!("kill -0 {id}")]),
            "",
        )
        .code
            == 0;
        [is_running, Path::new(folder).exists()]
    };
    assert_eq!(started().each_ref().map(is_left), [[true; 2]; 2]);
    check.kill();
    eventually("both are gone", || {
        started().each_ref().map(is_left) == [[false; 2]; 2]
    });
}

#[test]
fn a_program_that_is_missing_or_fails_is_named() {
    let (request, mut command) = with_programs("exec sleep 600", "echo 'unknown flag' >&2");
    assert_has(
        &run(&mut command, "").exits(2).stderr,
        &["kube-apiserver ended before the rehearsal began: unknown flag"],
    );
    command
        .env("PATH", request.path())
        .env_remove("KUBEBUILDER_ASSETS");
    assert_has(
        &run(&mut command, "").exits(2).stderr,
        &["--rehearse needs kube-apiserver", "setup-envtest"],
    );
}
