//! What `doctor` says of the replicas, of other mutators and of deletions.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tungstenite::Message;
use tungstenite::handshake::server::{Request, Response};

use crate::support::kubelet::{Release, fetch, helm_upgrade};
use crate::support::mock;
use crate::support::{
    ADMIN, Authority, Cluster, Disk, Verb, assert_has, eventually, rewriter, run, yaml,
};

/// The status and the detail of each check with this name.
#[track_caller]
fn checks(cluster: &Cluster, code: i32, name: &str) -> Vec<String> {
    let report = run(cluster.program().args(["doctor", "-o=json"]), "")
        .exits(code)
        .stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let named = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["check"] == name);
    named
        .map(|check| {
            ["status", "detail"]
                .map(|key| check[key].as_str().unwrap())
                .join(" ")
        })
        .collect()
}

/// A node whose kubelet forwards one exchange to a pod's loopback, as a container runtime does.
fn add_node(cluster: &Cluster, loopbacks: HashMap<&'static str, Ipv4Addr>) {
    let folder = tempfile::tempdir().unwrap();
    let port = mock::serve_tls(&Authority::new(), folder.path(), move |_, stream| {
        let mut target = String::new();
        let accept = |request: &Request, mut response: Response| {
            target = request.uri().to_string();
            response.headers_mut().insert(
                "Sec-WebSocket-Protocol",
                "v4.channel.k8s.io".parse().unwrap(),
            );
            Ok(response)
        };
        let mut socket = tungstenite::accept_hdr(stream, accept).unwrap();
        let (pod, port) = target
            .strip_prefix("/portForward/guard/")
            .unwrap()
            .split_once("?port=")
            .unwrap();
        let (port, [data, errors]) = (port.parse::<u16>().unwrap(), [0, 1]);
        let frame = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
        [data, errors]
            .iter()
            .for_each(|channel| socket.send(frame(*channel, &port.to_le_bytes())).unwrap());
        let answer = match TcpStream::connect((loopbacks[pod], port)) {
            Ok(mut pod) => {
                pod.write_all(&socket.read().unwrap().into_data()[1..])
                    .unwrap();
                let mut answer = [0; 1024];
                let length = pod.read(&mut answer).unwrap();
                frame(data, &answer[..length])
            }
            Err(error) => frame(errors, error.to_string().as_bytes()),
        };
        socket.send(answer).unwrap();
        while socket.read().is_ok() {}
    });
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    });
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": status});
    cluster.write(Verb::Create.by(ADMIN), &node).ok();
}

fn add_pod(cluster: &Cluster, name: &str, status: &str) {
    let mut pod = cluster
        .get("/apis/apps/v1/namespaces/guard/deployments/gitops-guard")
        .ok()["spec"]["template"]
        .take();
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "guard"}});
    json_patch::merge(&mut pod, &identity);
    pod["spec"]["nodeName"] = json!("a");
    cluster.write(Verb::Create.by(ADMIN), &pod).ok();
    pod["status"] = yaml(status);
    cluster.write(Verb::Patch.by(ADMIN).status(), &pod).ok();
}

#[test]
#[ignore = "needs a control plane"]
fn each_replica_is_asked_by_port_forward() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "shutdownDelaySeconds: 300");
    let [mut ready] = release.start();
    let unready = release.launch();
    eventually("it is ready", || {
        fetch(unready.metrics, "/readyz").is_some_and(|(code, _)| code == 200)
    });
    unready.process.terminate();
    eventually("it is unready", || {
        fetch(unready.metrics, "/readyz").is_some_and(|(code, _)| code == 503)
    });
    add_node(
        &cluster,
        HashMap::from([("a", ready.loopback), ("b", unready.loopback)]),
    );
    add_pod(&cluster, "a", "phase: Running");
    add_pod(&cluster, "b", "phase: Running");
    add_pod(
        &cluster,
        "c",
        "containerStatuses: [{name: gitops-guard, state: {waiting: {reason: ErrImagePull}}}]",
    );
    assert_eq!(
        checks(&cluster, 0, "replica"),
        [
            "ok Pod guard/a answers that it is ready",
            "note Pod guard/b answers that it is not ready: shutting down",
            "note Pod guard/c is not running: ErrImagePull",
        ]
    );

    ready.process.kill();
    let found = checks(&cluster, 1, "replica");
    assert_has(
        &found[0],
        &[
            "skipped Pod guard/a cannot be reached by port-forward",
            "refused",
        ],
    );
    assert_eq!(
        found[1],
        "fault Pod guard/b answers that it is not ready: shutting down"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_dry_run_is_a_fault_only_if_it_keeps_failing() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "");
    let _pods = release.start::<1>();
    let failures = Arc::new(AtomicUsize::new(usize::MAX));
    let left = failures.clone();
    let (_server, flaky) = rewriter::webhook("flaky", ["", "configmaps"], move |_| {
        let fails = left
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
            .is_ok();
        json!({"allowed": !fails, "status": {"message": "no route yet"}})
    });
    cluster.apply(&flaky);
    eventually("the webhook is called", || {
        run(cluster.program().arg("doctor"), "").code == 1
    });
    assert_has(
        &checks(&cluster, 1, "dry run")[0],
        &["fault the API server refused it", "no route yet"],
    );

    failures.store(2, SeqCst);
    assert_has(
        &checks(&cluster, 0, "dry run")[0],
        &["ok ", "came back with the guard's warning"],
    );
    assert_eq!(failures.load(SeqCst), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn reinvoked_mutators_and_unprotected_deletions_are_notes() {
    let policies = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=api/beta=true",
    ];
    let cluster = Cluster::start_with(None, &policies);
    let release = Release::install(&cluster, "");
    let _pods = release.start::<1>();
    let (_rewriter, mut earlier) = rewriter::image_rewriter("");
    cluster.apply(&earlier);
    assert_has(&checks(&cluster, 0, "mutators")[0], &["ok none"]);
    assert_has(
        &checks(&cluster, 0, "deletions")[0],
        &["note protect is off: deletions.mode is warn"],
    );

    earlier["webhooks"][0]["reinvocationPolicy"] = json!("IfNeeded");
    cluster.apply(&earlier);
    cluster.apply(&yaml(
        "{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicy, metadata: {name: labels}, spec: {
          reinvocationPolicy: IfNeeded, mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: \"remove\", path: \"/a\"}]'}}],
          matchConstraints: {resourceRules: [{operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: ['*']}]}}}",
    ));
    helm_upgrade(&cluster, "config: {deletions: {mode: protect}}").ok();
    eventually("the new webhooks have their caBundle", || {
        run(cluster.program().arg("doctor"), "").code == 0
    });
    let names = "webhook images.example.com (IfNeeded), policy labels (IfNeeded)";
    assert_has(
        &checks(&cluster, 0, "mutators")[0],
        &["note ", "only warns", names],
    );
    assert_has(
        &checks(&cluster, 0, "deletions")[0],
        &["skipped", "not shown to be in force"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn protection_is_reported_only_when_every_replica_enforces_it() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "shutdownDelaySeconds: 1");
    let [old] = release.start();
    let values = "{profile: protect, webhook: {dataFailurePolicy: Ignore}}";
    helm_upgrade(&cluster, values).ok();
    let [new] = release.start();
    add_node(
        &cluster,
        HashMap::from([("old", old.loopback), ("new", new.loopback)]),
    );
    add_pod(&cluster, "old", "phase: Running");
    add_pod(&cluster, "new", "phase: Running");
    assert_eq!(
        checks(&cluster, 1, "policy"),
        ["fault Pod guard/old still enforces an earlier policy"]
    );
    assert_has(
        &checks(&cluster, 1, "deletions")[0],
        &["skipped", "not shown to be in force"],
    );

    release.retire(old);
    cluster
        .call(
            ADMIN,
            "DELETE",
            "/api/v1/namespaces/guard/pods/old",
            "",
            &Value::Null,
        )
        .ok();
    let found = checks(&cluster, 0, "deletions");
    assert_eq!(found[0], "ok deletions.mode is protect");
    assert_has(
        &found[1..].concat(),
        &[
            "note deletes fail open",
            "note Helm's own command is not covered",
        ],
    );
    let disk = Disk::new();
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a},
                  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let (claim, mut volume) = (cluster.apply(&yaml(claim)), disk.volume("a", "a"));
    volume["spec"]["claimRef"] =
        json!({"namespace": "default", "name": "a", "uid": claim["metadata"]["uid"]});
    volume["status"] = json!({"phase": "Bound"});
    cluster.apply(&volume);
    cluster.write(Verb::Patch.by(ADMIN).status(), &volume).ok();
    assert_has(
        &checks(&cluster, 0, "trash")[0],
        &["ok the guard held a dry run", "may retain it"],
    );
    let mut role = cluster
        .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/gitops-guard")
        .ok();
    let rules = role["rules"].clone();
    role["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["resources"] != json!(["persistentvolumes"]));
    cluster.write(Verb::Put.by(ADMIN), &role).ok();
    assert_has(
        &checks(&cluster, 1, "trash")[0],
        &["fault the guard cannot retain volume a", "cannot patch"],
    );
    cluster.write(Verb::Patch.by(ADMIN), &json!({"apiVersion": role["apiVersion"], "kind": role["kind"], "metadata": {"name": "gitops-guard"}, "rules": rules})).ok();

    helm_upgrade(
        &cluster,
        "{profile: protect, config: {dataKinds: [clusters]}}",
    )
    .ok();
    assert_has(
        &checks(&cluster, 1, "policy")[0],
        &[
            "fault ConfigMap guard/gitops-guard is invalid",
            "is no kind",
        ],
    );
}
