//! What `doctor` says of the replicas, of other mutators and of deletions.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tungstenite::Message;
use tungstenite::handshake::server::{Request, Response};

use crate::support::kubelet::{Pod, Release, VALIDATING, helm_upgrade};
use crate::support::mock;
use crate::support::{
    ADMIN, Authority, CONTROLLER, Cluster, Disk, FLUX, Verb, answers_with, assert_has, eventually,
    items, rewriter, run, yaml,
};

/// The status and the detail of each check with this name.
#[track_caller]
fn checks(cluster: &Cluster, code: i32, name: &str) -> Vec<String> {
    checks_of(cluster.program().arg("doctor"), code, name)
}

#[track_caller]
fn checks_of(doctor: &mut Command, code: i32, name: &str) -> Vec<String> {
    let output = run(doctor.arg("-o=json"), "").exits(code).stdout;
    let report: Value = serde_json::from_str(&output).unwrap();
    let mut lines = Vec::new();
    for check in items(&report["checks"]) {
        if check["check"] == name {
            let status = check["status"].as_str().unwrap();
            let detail = check["detail"].as_str().unwrap();
            lines.push(format!("{status} {detail}"));
        }
    }
    lines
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
        answers_with(unready.metrics, "/readyz", 200)
    });
    unready.process.terminate();
    eventually("it is unready", || {
        answers_with(unready.metrics, "/readyz", 503)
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
    let config_maps = rewriter::Resource {
        group: "",
        plural: "configmaps",
    };
    let (_server, flaky) = rewriter::mutating_webhook("flaky", config_maps, move |_| {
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
        &["fault the API server refused a test write", "no route yet"],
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
    let release = Release::install(&cluster, "profile: warn");
    let _pods = release.start::<1>();
    let (_rewriter, mut earlier) = rewriter::image_rewriter("");
    cluster.apply(&earlier);
    assert_has(
        &checks(&cluster, 0, "mutators")[0],
        &["ok no other webhook"],
    );
    assert_has(
        &checks(&cluster, 0, "deletions")[0],
        &["note protection from deletes is off: deletions.mode is warn"],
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

    cluster.apply(&yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-policies}, rules: [
          {apiGroups: ['', discovery.k8s.io], resources: ['*'], verbs: [get, list, create]},
          {apiGroups: ['*'], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [get, list]}]}",
    ));
    add_account(&cluster, "audit", "auditor", "no-policies");
    let kubeconfig = cluster.service_account_kubeconfig("audit", "auditor");
    let mut doctor = cluster.program();
    doctor.args(["doctor", "--kubeconfig"]).arg(kubeconfig);
    assert_has(
        &checks_of(&mut doctor, 0, "mutators").concat(),
        &["skipped cannot list mutatingadmissionpolicies", "forbidden"],
    );
    assert_has(
        &checks(&cluster, 0, "deletions")[0],
        &["skipped", "could not confirm"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn protection_is_reported_only_when_every_replica_enforces_it() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "{profile: warn, shutdownDelaySeconds: 1}");
    let [old] = release.start();
    let values = "{profile: protect, webhook: {dataFailurePolicy: Ignore}}";
    helm_upgrade(&cluster, values).ok();
    let [new] = release.start();
    cluster.write(Verb::Apply.by(FLUX), &widget_crd()).ok();
    add_node(
        &cluster,
        HashMap::from([("old", old.loopback), ("new", new.loopback)]),
    );
    add_pod(&cluster, "old", "phase: Running");
    add_pod(&cluster, "new", "phase: Running");
    assert_eq!(
        checks(&cluster, 1, "policy"),
        ["fault Pod guard/old still enforces an earlier configuration"]
    );
    assert_has(
        &checks(&cluster, 1, "deletions")[0],
        &["skipped", "could not confirm"],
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
    assert_eq!(
        found[0],
        "ok the guard refused a dry run of the delete of CustomResourceDefinition widgets.example.com"
    );
    assert_has(
        &found[1..].concat(),
        &[
            "note deletes fail open",
            "note the Helm CLI can still delete",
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

/// While the trash is on, a claim that a test has just made is left to it, and is not refused.
const WITHOUT_TRASH: &str = "config: {trash: {enabled: false}}";
const FLUX_ACCOUNT: &str = "system:serviceaccount:flux-system:kustomize-controller";

/// Starts one replica that `doctor` can ask by port-forward.
fn start_replica(cluster: &Cluster, release: &Release) -> Pod {
    let [pod] = release.start();
    add_node(cluster, HashMap::from([("a", pod.loopback)]));
    add_pod(cluster, "a", "phase: Running");
    pod
}

fn widget_crd() -> Value {
    yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
          spec: {group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
                 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    )
}

/// Has Flux sync the Namespace `shop`, with the bound claim `db` in it.
fn sync_shop(cluster: &Cluster) -> Value {
    let namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    cluster.write(Verb::Apply.by(FLUX), &namespace).ok();
    cluster.apply(&yaml(
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: db}, spec: {accessModes: [ReadWriteOnce],
          capacity: {storage: 1Gi}, persistentVolumeReclaimPolicy: Delete, csi: {driver: a.test, volumeHandle: a}}}",
    ));
    let claim = yaml(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db, namespace: shop}, status: {phase: Bound},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: db}}",
    );
    cluster.write(Verb::Apply.by(FLUX), &claim).ok();
    cluster
        .write(Verb::Patch.by(CONTROLLER).status(), &claim)
        .ok();
    claim
}

/// Makes a service account that has the rights of a `ClusterRole`.
fn add_account(cluster: &Cluster, namespace: &str, name: &str, role: &str) {
    cluster.namespace(namespace);
    cluster.apply(&yaml(&format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: {namespace}}}}}"
    )));
    cluster.apply(&yaml(&format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {namespace}-{name}}},
           roleRef: {{kind: ClusterRole, name: {role}}}, subjects: [{{kind: ServiceAccount, name: {name}, namespace: {namespace}}}]}}"
    )));
}

fn validating_entries(cluster: &Cluster) -> Vec<Value> {
    items(&cluster.get(VALIDATING).ok()["webhooks"]).to_vec()
}

fn set_validating_entries(cluster: &Cluster, entries: &[Value]) {
    let patch = json!({"webhooks": entries});
    cluster
        .call(
            ADMIN,
            "PATCH",
            VALIDATING,
            "application/merge-patch+json",
            &patch,
        )
        .ok();
}

/// Merges `change` into the entry with this name. A change of `null` removes the entry.
fn with_changed_entry(entries: &[Value], name: &str, change: &Value) -> Vec<Value> {
    let mut entries = entries.to_vec();
    let entry = entries.iter_mut().find(|entry| entry["name"] == name);
    json_patch::merge(entry.unwrap(), change);
    entries.retain(|entry| !entry.is_null());
    entries
}

/// Waits until Flux's dry run of a delete gets this status code.
#[track_caller]
fn await_delete_code(cluster: &Cluster, object: &Value, code: u16) {
    eventually(&format!("the delete gets {code}"), || {
        cluster.write(Verb::Delete.by(FLUX).dry(), object).code == code
    });
}

#[test]
#[ignore = "needs a control plane"]
fn protection_is_shown_by_dry_runs_that_delete_nothing() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, WITHOUT_TRASH);
    let pod = start_replica(&cluster, &release);
    let found = checks(&cluster, 0, "deletions");
    assert_has(&found[0], &["skipped", "could not confirm"]);
    assert_has(&found[1], &["skipped the cluster has nothing yet"]);

    let claim = sync_shop(&cluster);
    let crd = cluster.write(Verb::Apply.by(FLUX), &widget_crd()).ok();
    let namespace = cluster.get("/api/v1/namespaces/shop").ok();
    add_account(
        &cluster,
        "flux-system",
        "kustomize-controller",
        "cluster-admin",
    );
    await_delete_code(&cluster, &namespace, 403);
    let names = [
        "Namespace shop",
        "PersistentVolumeClaim shop/db",
        "CustomResourceDefinition widgets.example.com",
    ];
    let verdict = &checks(&cluster, 0, "deletions")[0];
    assert_has(verdict, &["ok the guard refused a dry run"]);
    assert_has(verdict, &names);
    assert_eq!(
        pod.count("gitops_guard_data_protections_total"),
        0,
        "an alert goes by this"
    );

    // A condition hides the deletes from both entries, so only trying them shows that they pass.
    let never = json!({"matchConditions": [{"name": "never", "expression": "false"}]});
    let entries = with_changed_entry(
        &validating_entries(&cluster),
        "deletes.gitops-guard.io",
        &never,
    );
    set_validating_entries(
        &cluster,
        &with_changed_entry(&entries, "protect.gitops-guard.io", &never),
    );
    await_delete_code(&cluster, &claim, 200);
    let read_all = || [&claim, &crd, &namespace].map(|object| cluster.read(object).ok());
    let before = read_all();
    let found = checks(&cluster, 1, "deletions");
    assert_has(&found[0], &["skipped", "could not confirm"]);
    let passed = found
        .iter()
        .find(|line| line.starts_with("fault the guard should protect these"))
        .unwrap();
    for name in names {
        assert_has(passed, &[&format!("{name} (as {FLUX_ACCOUNT})")]);
    }
    assert_eq!(read_all(), before);
}

#[test]
#[ignore = "needs a control plane"]
fn a_delete_is_tried_as_every_account_of_a_gitops_tool() {
    let cluster = Cluster::start();
    let values = "{config: {trash: {enabled: false}}, webhook: {dataFailurePolicy: Ignore}}";
    let release = Release::install(&cluster, values);
    let _pod = start_replica(&cluster, &release);
    let claim = sync_shop(&cluster);
    // Config Sync numbers its accounts, and each of Flux's tenants has an account of the same name.
    for number in 10..22 {
        let name = format!("root-reconciler-{number}");
        add_account(&cluster, "sync", &name, "cluster-admin");
    }
    add_account(&cluster, "team-a", "flux", "cluster-admin");
    add_account(&cluster, "team-b", "flux", "cluster-admin");
    add_account(&cluster, "team-c", "flux", "view");
    await_delete_code(&cluster, &claim, 403);

    let installed = validating_entries(&cluster);
    for account in ["sync:root-reconciler-21", "team-b:flux"] {
        let user = format!("system:serviceaccount:{account}");
        let expression = format!("request.userInfo.username != '{user}'");
        let exempting = json!({"matchConditions": [{"name": "exempt", "expression": expression}]});
        let entries = with_changed_entry(&installed, "deletes.gitops-guard.io", &exempting);
        set_validating_entries(&cluster, &entries);
        eventually("the account's delete passes", || {
            let delete = ["delete", "pvc/db", "-n=shop", "--dry-run=server", "--as"];
            run(cluster.client("kubectl").args(delete).arg(&user), "").code == 0
        });
        let found = checks(&cluster, 1, "deletions");
        assert_has(&found[0], &["skipped", "could not confirm"]);
        assert_has(
            &found.concat(),
            &["fault the guard should protect", &format!("(as {user})")],
        );
    }

    set_validating_entries(&cluster, &installed);
    eventually("every delete is refused again", || {
        run(cluster.program().arg("doctor"), "").code == 0
    });
    let found = checks(&cluster, 0, "deletions");
    assert_has(&found[0], &["ok the guard refused a dry run"]);
    let untried = found.iter().find(|line| line.contains("RBAC")).unwrap();
    assert!(
        untried.starts_with("note ") && untried.ends_with(": system:serviceaccount:team-c:flux"),
        "{untried}"
    );

    // This user's own delete is refused, which shows nothing about the accounts that it may not impersonate.
    cluster.apply(&yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-impersonation},
          rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, create, delete]}]}",
    ));
    add_account(&cluster, "audit", "auditor", "no-impersonation");
    let kubeconfig = cluster.service_account_kubeconfig("audit", "auditor");
    let mut doctor = cluster.program();
    doctor.args(["doctor", "--kubeconfig"]).arg(kubeconfig);
    let found = checks_of(&mut doctor, 0, "deletions");
    assert_has(&found[0], &["skipped", "could not confirm", "shop/db"]);
    assert_has(
        &found.concat(),
        &["skipped no delete could be tried as", "cannot impersonate"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_protect_entry_that_is_removed_or_narrowed_is_a_fault() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, WITHOUT_TRASH);
    let mut pod = start_replica(&cluster, &release);
    let claim = sync_shop(&cluster);
    await_delete_code(&cluster, &claim, 403);
    let installed = validating_entries(&cluster);
    let only_crds = json!({"operations": ["DELETE"], "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["*"], "resources": ["*"]});
    let labelled = json!({"matchLabels": {"guarded": "yes"}});
    let changes = [
        (Value::Null, "has been removed"),
        (
            json!({"failurePolicy": "Ignore"}),
            "has been set to fail open",
        ),
        (
            json!({"matchConditions": [{"name": "never", "expression": "false"}]}),
            "has other matchConditions",
        ),
        (json!({"rules": [only_crds]}), "persistentvolumeclaims"),
        (
            json!({"namespaceSelector": labelled}),
            "PersistentVolumeClaim shop/db",
        ),
        (
            json!({"objectSelector": labelled}),
            "PersistentVolumeClaim shop/db",
        ),
    ];
    let change_entry = |change: &Value| {
        let entries = with_changed_entry(&installed, "protect.gitops-guard.io", change);
        set_validating_entries(&cluster, &entries);
    };

    for (change, words) in &changes {
        change_entry(change);
        let found = checks(&cluster, 1, "deletions");
        assert_has(&found[0], &["skipped", "could not confirm"]);
        assert_has(
            &found[1],
            &["fault the webhook protect.gitops-guard.io", words],
        );
    }
    set_validating_entries(&cluster, &installed);
    assert_has(
        &checks(&cluster, 0, "deletions")[0],
        &["ok the guard refused"],
    );

    // Each of those faults is real: with no replica, the claim can be deleted.
    pod.process.kill();
    for (change, _) in &changes {
        set_validating_entries(&cluster, &installed);
        await_delete_code(&cluster, &claim, 500);
        change_entry(change);
        await_delete_code(&cluster, &claim, 200);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn data_kinds_that_only_the_pods_have_are_a_fault() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "");
    let mut policy = cluster
        .get("/api/v1/namespaces/guard/configmaps/gitops-guard")
        .ok();
    let mut settings = yaml(policy["data"]["config.yaml"].as_str().unwrap());
    settings["dataKinds"] = json!(["ConfigMap.core"]);
    policy["data"]["config.yaml"] = json!(settings.to_string());
    cluster.write(Verb::Put.by(ADMIN), &policy).ok();
    let mut pod = start_replica(&cluster, &release);
    let ledger = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: ledger}, data: {a: b}}");
    cluster.write(Verb::Apply.by(FLUX), &ledger).ok();

    let found = checks(&cluster, 1, "deletions");
    assert_has(
        &found[0],
        &["skipped", "could not confirm", "ConfigMap default/ledger"],
    );
    assert_has(
        &found[1],
        &[
            "fault the webhooks were made for other settings",
            "(dataKinds)",
        ],
    );
    pod.process.kill();
    await_delete_code(&cluster, &ledger, 200);
}

#[test]
#[ignore = "needs a control plane"]
fn a_delete_that_cannot_be_tried_is_not_called_protected() {
    let cluster = Cluster::start();
    let values = "config: {dataKinds: [ConfigMap.core]}";
    let release = Release::install(&cluster, values);
    let _pod = start_replica(&cluster, &release);
    for namespace in ["default", "kube-system"] {
        let ledger = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: ledger, namespace: {namespace}}}, data: {{a: b}}}}"
        );
        cluster.write(Verb::Apply.by(FLUX), &yaml(&ledger)).ok();
    }
    let found = checks(&cluster, 0, "deletions");
    assert_eq!(
        found[0],
        "ok the guard refused a dry run of the delete of ConfigMap default/ledger"
    );
    assert_has(
        &found[1],
        &["note ", "are not protected", "ConfigMap kube-system/ledger"],
    );

    cluster.apply(&yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-deletes},
          rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, create]}]}",
    ));
    add_account(&cluster, "audit", "auditor", "no-deletes");
    let kubeconfig = cluster.service_account_kubeconfig("audit", "auditor");
    let mut doctor = cluster.program();
    doctor.args(["doctor", "--kubeconfig"]).arg(kubeconfig);
    let found = checks_of(&mut doctor, 0, "deletions");
    assert_eq!(
        found[0],
        "skipped the guard is set to refuse deletes of data, but doctor could not confirm that it does"
    );
    assert_has(
        &found.concat(),
        &[
            "could not be tried: ConfigMap default/ledger",
            "cannot delete resource",
        ],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn the_trash_is_not_tried_on_the_clone_of_a_backup() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "");
    let _pod = start_replica(&cluster, &release);
    let clone = yaml(
        "{apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Bound},
          metadata: {name: a, ownerReferences: [{apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource, name: a, uid: a, controller: true}]},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: a,
                 dataSource: {kind: PersistentVolumeClaim, name: db}}}",
    );
    let uid = cluster.apply(&clone)["metadata"]["uid"].take();
    cluster.write(Verb::Patch.by(ADMIN).status(), &clone).ok();
    let disk = Disk::new();
    let mut volume = disk.volume("a", "a");
    volume["spec"]["claimRef"] = json!({"namespace": "default", "name": "a", "uid": uid});
    volume["status"] = json!({"phase": "Bound"});
    cluster.apply(&volume);
    cluster.write(Verb::Patch.by(ADMIN).status(), &volume).ok();
    assert_eq!(
        checks(&cluster, 0, "trash"),
        ["skipped the trash is on, and there is no bound volume to try it on"]
    );
}
