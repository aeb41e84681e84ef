//! The chart on a real API server.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::scenarios::{Side, load, play_all};
use crate::support::kubelet::{MUTATING, NAMESPACE, Pod, Release, VALIDATING, helm_upgrade};
use crate::support::{
    ADMIN, ARGO, Actor, Authority, CONTROLLER, Cluster, FLUX, HUMAN, Process, Verb, assert_has,
    eventually, free_port, repository, run, save, tool, yaml,
};

const CA_SECRET: &str = "/api/v1/namespaces/guard/secrets/gitops-guard-ca";

fn reviews(pods: &[Pod]) -> u64 {
    // A replica that has had no review yet has no series.
    pods.iter()
        .filter_map(|pod| pod.count_if_any("gitops_guard_reviews_total"))
        .reduce(|a, b| a + b)
        .unwrap()
}

fn ca_bundles(cluster: &Cluster) -> Vec<Value> {
    let webhooks = [MUTATING, VALIDATING]
        .map(|path| {
            cluster.get(path).ok()["webhooks"]
                .as_array()
                .unwrap()
                .clone()
        })
        .concat();
    webhooks
        .into_iter()
        .map(|mut webhook| webhook["clientConfig"]["caBundle"].take())
        .collect()
}

fn set_ca_bundle(cluster: &Cluster, pem: &str) {
    let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": BASE64_STANDARD.encode(pem)}]);
    cluster
        .call(
            ADMIN,
            "PATCH",
            MUTATING,
            "application/json-patch+json",
            &patch,
        )
        .ok();
}

fn budget() -> Value {
    yaml(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: 1}}",
    )
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_that_only_warns_from_install_to_uninstall() {
    // The scenarios delete what they have made, and expect that to pass.
    const VALUES: &str = "profile: warn";
    let cluster = Cluster::start();
    let release = Release::install(&cluster, VALUES);
    let mut pods: [Pod; 2] = release.start();
    let authority = cluster.get(CA_SECRET).ok()["data"]["ca.crt"].take();
    eventually("every webhook has the one CA", || {
        ca_bundles(&cluster)
            .iter()
            .all(|bundle| *bundle == authority)
    });
    eventually("it trusts both replicas", || {
        pods.iter()
            .all(|pod| pod.count("gitops_guard_ca_bundle_mismatch") == 0)
    });
    assert_eq!(
        pods.iter()
            .filter(|pod| pod.process.log().contains("wrote Secret"))
            .count(),
        1
    );

    play_all(&cluster, &load(""), Side::Guarded);
    assert!(!cluster.get("/apis/events.k8s.io/v1/events").ok()["items"][0].is_null());
    assert_eq!(
        pods.iter()
            .map(|pod| pod.count("gitops_guard_errors_total{reason=\"cluster\""))
            .sum::<u64>(),
        0
    );

    let before = reviews(&pods);
    for actor in [ADMIN, HUMAN, CONTROLLER, Actor::named("operator")] {
        cluster.probe(actor).ok();
    }
    for skipped in [
        "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: kube-system}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: guard}}",
    ] {
        cluster.write(Verb::Apply.by(FLUX), &yaml(skipped)).ok();
    }
    assert_eq!(reviews(&pods), before);
    cluster.write(Verb::Apply.by(FLUX), &budget()).ok();
    assert_eq!(
        reviews(&pods),
        before + 1,
        "the validating webhook has nothing to say about this write"
    );

    let versions = || {
        let kinds = "deploy,cm,svc,pdb,sa,role,rolebinding,clusterrole,mutatingwebhookconfigurations,validatingwebhookconfigurations";
        let selection = [
            "get",
            kinds,
            "-n",
            NAMESPACE,
            "-l=app.kubernetes.io/name=gitops-guard",
            "-o=jsonpath={.items[*].metadata.resourceVersion}",
        ];
        run(cluster.client("kubectl").args(selection), "").ok()
    };
    let installed = versions();
    helm_upgrade(&cluster, VALUES).ok();
    assert_eq!(versions(), installed);
    set_ca_bundle(&cluster, "");
    eventually("the caBundle is back", || {
        ca_bundles(&cluster)[0] == authority
    });

    pods.iter_mut().for_each(|pod| pod.process.kill());
    let claim = yaml(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    for _ in 0..20 {
        cluster.write(Verb::Apply.by(FLUX).dry(), &claim).ok();
        cluster
            .write(
                Verb::Create.by(ARGO).dry(),
                &yaml("{apiVersion: v1, kind: Secret, metadata: {name: a}}"),
            )
            .ok();
    }

    run(
        cluster
            .client("helm")
            .args(["uninstall", "-n", NAMESPACE, "gitops-guard"]),
        "",
    )
    .ok();
    assert_eq!(
        [MUTATING, VALIDATING].map(|path| cluster.get(path).code),
        [404, 404]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn the_default_release_protects_data_even_after_an_uninstall() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "");
    let [mut pod] = release.start();
    let marked = yaml(
        "{apiVersion: v1, kind: Secret, metadata: {name: key, annotations: {gitops-guard.io/deletions: protect}}}",
    );
    let plain = yaml("{apiVersion: v1, kind: Secret, metadata: {name: plain}}");
    cluster.write(Verb::Apply.by(FLUX), &marked).ok();
    let prune = |object: &Value| cluster.write(Verb::Delete.by(FLUX), object);
    prune(&marked).refused(403, "Forbidden", &["would destroy"]);

    let installed = cluster.get(VALIDATING).ok();
    helm_upgrade(&cluster, "").ok();
    assert_eq!(cluster.get(VALIDATING).ok(), installed);

    pod.process.kill();
    let uninstall = ["uninstall", "-n", NAMESPACE, "gitops-guard"];
    run(cluster.client("helm").args(uninstall), "").ok();
    assert_eq!(cluster.get(MUTATING).code, 404);
    cluster.write(Verb::Apply.by(FLUX), &plain).ok();
    prune(&plain).ok();
    prune(&marked).refused(500, "InternalError", &["protect.gitops-guard.io"]);
}

#[test]
#[ignore = "needs a control plane"]
fn restarts_and_rotations_lose_no_write() {
    let cluster = Cluster::start();
    let values = "{webhook: {failurePolicy: Fail, timeoutSeconds: 15}, shutdownDelaySeconds: 3,
                   certificates: {selfManaged: {caLifetime: 90s, caOverlap: 4s, leafLifetime: 24s}}}";
    let release = Release::install(&cluster, values);
    let pods: [Pod; 2] = release.start();
    cluster.apply(&budget());
    let (written, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let deadline = std::time::Instant::now() + std::time::Duration::from_mins(6);

    std::thread::scope(|scope| {
        // With no resourceVersion, each of these passes only if the guard has answered.
        let write = || {
            while !done.load(Ordering::Relaxed) && std::time::Instant::now() < deadline {
                cluster.write(Verb::Put.by(ARGO), &budget()).ok();
                written.fetch_add(1, Ordering::Relaxed);
            }
        };
        let writers = [scope.spawn(write), scope.spawn(write)];
        let await_new_authority = |old: Value| {
            eventually("the CA has been replaced and pruned", || {
                let data = cluster.get(CA_SECRET).body["data"].take();
                data["ca.crt"].is_string()
                    && data["ca.crt"] != old
                    && ca_bundles(&cluster)
                        .iter()
                        .all(|bundle| *bundle == data["ca.crt"])
            });
        };
        let authority = || cluster.get(CA_SECRET).ok()["data"]["ca.crt"].take();
        let roll = |pods: [Pod; 2]| {
            pods.map(|old| {
                let new = release.admit(release.launch());
                release.retire(old);
                new
            })
        };
        let first = authority();
        eventually("both leaves have been renewed", || {
            pods.iter()
                .all(|pod| pod.process.log().matches("issued a serving").count() > 1)
        });
        let pods = roll(roll(pods));
        await_new_authority(first);
        let second = authority();
        cluster
            .call(ADMIN, "DELETE", CA_SECRET, "application/json", &Value::Null)
            .ok();
        eventually("the Secret is back", || cluster.get(CA_SECRET).is_ok());
        let _pods = roll(pods);
        await_new_authority(second);
        eventually("enough has been written", || {
            written.load(Ordering::Relaxed) >= 5_000
                || writers
                    .iter()
                    .any(std::thread::ScopedJoinHandle::is_finished)
        });
        done.store(true, Ordering::Relaxed);
        writers
            .into_iter()
            .for_each(|writer| writer.join().unwrap());
    });
    assert!(written.load(Ordering::Relaxed) >= 5_000);
    println!("{written:?} writes, none lost");
}

/// In the Secret `own`.
fn store_own_certificate(cluster: &Cluster) {
    let files = tempfile::tempdir().unwrap();
    Authority::new().certify(files.path(), "gitops-guard.guard.svc");
    let create = [
        "create",
        "secret",
        "generic",
        "own",
        "-n",
        NAMESPACE,
        "--from-file",
    ];
    run(cluster.client("kubectl").args(create).arg(files.path()), "").ok();
}

#[test]
#[ignore = "needs a control plane"]
fn a_change_of_certificate_mode_keeps_the_old_ca_in_the_bundle() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "");
    let [old] = release.start();
    store_own_certificate(&cluster);
    helm_upgrade(
        &cluster,
        "certificates: {mode: files, files: {secretName: own}}",
    )
    .ok();
    let [new] = release.start();
    helm_upgrade(&cluster, "").ok();
    let roots = |bundle: &Value| {
        let pem = BASE64_STANDARD.decode(bundle.as_str().unwrap()).unwrap();
        String::from_utf8(pem)
            .unwrap()
            .matches("BEGIN CERTIFICATE")
            .count()
    };
    eventually("both CAs are trusted", || {
        ca_bundles(&cluster).iter().all(|bundle| roots(bundle) == 2)
    });
    let [newest] = release.start();
    assert!(ca_bundles(&cluster).iter().all(|bundle| roots(bundle) == 2));
    eventually("each is trusted", || {
        [&old, &new, &newest]
            .iter()
            .all(|pod| pod.count("gitops_guard_ca_bundle_mismatch") == 0)
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_tailored_release_on_the_oldest_kubernetes() {
    let cluster = Cluster::start_with(Some(Cluster::versions()[0]), &[]);
    cluster.apply(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: guard, labels: {pod-security.kubernetes.io/enforce: restricted}}}"));
    store_own_certificate(&cluster);
    let values = "
        certificates: {mode: files, files: {secretName: own}}
        webhook: {dataFailurePolicy: Fail}
        networkPolicy: {enabled: true, webhookFrom: [{ipBlock: {cidr: 127.0.0.0/8}}]}
        config:
          managers: {presets: [helm], users: ['*@ci.example.com'], fieldManagers: ['deploy-?']}
          dataKinds: [ConfigMap.core]
          frozen: [{kind: PodDisruptionBudget, path: spec.minAvailable, appliesTo: everyone}]";
    let release = Release::install(&cluster, values);
    let [mut pod] = release.start();

    let template = &cluster
        .get("/apis/apps/v1/namespaces/guard/deployments/gitops-guard")
        .ok()["spec"]["template"];
    let as_pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": NAMESPACE}, "spec": template["spec"]});
    cluster.write(Verb::Create.by(ADMIN).dry(), &as_pod).ok();

    let is_guarded = |user, manager| {
        !cluster
            .probe(Actor {
                user,
                manager,
                ..HUMAN
            })
            .guard_warnings()
            .is_empty()
    };
    assert!(
        is_guarded("a@ci.example.com", "x")
            && is_guarded("jane", "helm")
            && is_guarded("jane", "deploy-1")
    );
    let before = pod.count("gitops_guard_reviews_total");
    assert!(!is_guarded("a@ci-example.com", "deploy-10") && !is_guarded("jane", "kubectl"));
    assert_eq!(pod.count("gitops_guard_reviews_total"), before);
    cluster.apply(&budget());
    let mut changed = budget();
    changed["spec"]["minAvailable"] = json!(2);
    cluster.write(Verb::Patch.by(HUMAN), &changed).refused(
        403,
        "Forbidden",
        &["spec.minAvailable is frozen"],
    );

    pod.process.kill();
    cluster
        .probe(FLUX)
        .refused(500, "InternalError", &["data.gitops-guard.io"]);
    cluster.write(Verb::Apply.by(FLUX), &changed).ok();
}

#[test]
#[ignore = "needs a control plane"]
fn doctor_names_the_cause() {
    let cluster = Cluster::start();
    let doctor = |code| run(cluster.program().arg("doctor"), "").exits(code).stdout;
    assert_has(
        &doctor(1),
        &[
            "the MutatingWebhookConfiguration is missing",
            "fix: install the chart",
        ],
    );

    let release = Release::install(&cluster, "");
    let [mut pod] = release.start();
    assert_has(
        &doctor(0),
        &[
            "answers",
            "trusts the serving certificate",
            "came back with the guard's warning",
        ],
    );

    let (_rewriter, mut later) = crate::support::rewriter::image_rewriter("");
    later["metadata"]["name"] = json!("zzz-late");
    cluster.apply(&later);
    assert_has(
        &doctor(1),
        &["run after the guard", "zzz-late", "webhook.name"],
    );
    cluster.write(Verb::Delete.by(ADMIN), &later).ok();

    // Without this permission the guard cannot mend the bundle.
    cluster
        .call(
            ADMIN,
            "PATCH",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/gitops-guard",
            "application/json-patch+json",
            &json!([{"op": "replace", "path": "/rules/2/verbs", "value": ["get"]}]),
        )
        .ok();
    set_ca_bundle(&cluster, &Authority::new().pem());
    eventually("the guard shows the mismatch", || {
        pod.count("gitops_guard_ca_bundle_mismatch") == 1
    });
    eventually("the API server has the wrong bundle", || {
        !cluster.probe(FLUX).guard_warnings().contains("repaired")
    });
    assert_has(
        &doctor(1),
        &[
            "does not trust the certificate of Service guard/gitops-guard: it is signed by another CA",
            "without the guard's warning",
        ],
    );

    pod.process.kill();
    assert_has(
        &doctor(1),
        &[
            "Service guard/gitops-guard does not answer",
            "does not trust the certificate in Secret guard/gitops-guard-ca",
        ],
    );
    cluster.apply(&yaml(
        "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [],
          metadata: {name: a, namespace: guard, labels: {kubernetes.io/service-name: gitops-guard}}}",
    ));
    let report: Value = serde_json::from_str(
        &run(cluster.program().args(["doctor", "-o=json"]), "")
            .exits(1)
            .stdout,
    )
    .unwrap();
    assert_eq!(report["healthy"], false);
    assert_has(&report["checks"].to_string(), &["has no ready endpoint"]);
}

#[test]
#[ignore = "needs a control plane"]
fn prometheus_has_every_metric_that_the_chart_queries() {
    let (cluster, folder) = (Cluster::start(), tempfile::tempdir().unwrap());
    let release = Release::install(&cluster, "");
    cluster.probe(FLUX).ok();
    eventually("a call has failed open", || {
        cluster.probe(FLUX).is_ok()
            && cluster
                .get("/metrics")
                .body
                .to_string()
                .contains("webhook_fail_open_count{")
    });
    let [pod] = release.start();
    run(
        tool("promtool", None).args(["check", "metrics"]),
        pod.scrape(),
    )
    .ok();
    run(
        tool("promtool", None)
            .args(["test", "rules"])
            .arg(repository("tests/data/alerts-test.yaml")),
        "",
    )
    .ok();

    let kubeconfig = yaml(&std::fs::read_to_string(cluster.kubeconfig()).unwrap());
    let server = &kubeconfig["clusters"][0]["cluster"];
    let api_server = json!({
        "job_name": "apiserver", "scheme": "https", "static_configs": [{"targets": [server["server"].as_str().unwrap().trim_start_matches("https://")]}],
        "bearer_token": kubeconfig["users"][0]["user"]["token"], "tls_config": {"ca_file": server["certificate-authority"]},
    });
    let guard = json!({"job_name": "guard", "static_configs": [{"targets": [pod.metrics]}]});
    save(
        folder.path(),
        "prometheus.yaml",
        &json!({"global": {"scrape_interval": "3s"}, "scrape_configs": [api_server, guard]}),
    );
    let address = std::net::SocketAddr::from(([127, 0, 0, 1], free_port()));
    let flags = [
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={address}"),
    ];
    let _prometheus = Process::start(
        tool("prometheus", None)
            .current_dir(folder.path())
            .args(flags),
    );
    let client = Authority::new().client();
    let query = |text: &str| {
        let mut answer = client
            .get(format!("http://{address}/api/v1/query"))
            .query("query", text)
            .call()
            .ok()?;
        serde_json::from_reader::<_, Value>(answer.body_mut().as_reader()).ok()
    };

    let file = |name: &str| {
        yaml(&std::fs::read_to_string(repository("charts/gitops-guard/files").join(name)).unwrap())
    };
    let (alerts, dashboard) = (file("alerts.yaml"), file("dashboard.json"));
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let metric_name = regex::Regex::new(r"\b(gitops|apiserver|process)_\w+").unwrap();
    for holder in alerts["groups"][0]["rules"]
        .as_array()
        .unwrap()
        .iter()
        .chain(targets)
    {
        let expression = holder["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m");
        assert!(metric_name.is_match(&expression), "{expression}");
        for name in metric_name.find_iter(&expression).map(|name| name.as_str()) {
            eventually(&format!("{name} is scraped"), || {
                query(name).is_some_and(|answer| answer["data"]["result"][0].is_object())
            });
        }
        assert_eq!(
            query(&expression).unwrap()["status"],
            "success",
            "{expression}"
        );
    }
}
