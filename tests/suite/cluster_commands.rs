//! `check`, `scan` and `migrate` against a real API server that has no webhook.

use serde_json::{Value, json};

use crate::check::{column, report};
use crate::scenarios::load;
use crate::support::kubelet::{VALIDATING, helm_upgrade};
use crate::support::{
    ADMIN, ARGO, CONTROLLER, Cluster, FLUX, Process, Verb, assert_has, eventually, items, program,
    run, save, yaml,
};

fn claim(name: &str, spec: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, {spec}}},
           metadata: {{name: {name}, labels: {{kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}}}}}}"
    ))
}

/// The last version is the storage version.
fn crd(versions: &[(&str, &str)]) -> Value {
    let version = |(name, field): &(&str, &str)| {
        let schema = json!({"type": "object", "properties": {*field: {"type": "integer"}}});
        json!({"name": name, "served": true, "storage": *name == versions.last().unwrap().0, "schema": {"openAPIV3Schema": schema}})
    };
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"}, "versions": Value::from_iter(versions.iter().map(version))});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"}, "spec": spec})
}

fn widget(number: usize) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": format!("w{number:04}")}, "size": number})
}

#[test]
#[ignore = "needs a control plane"]
fn scan_ends_failures_for_good() {
    let cluster = Cluster::start();
    let scan = |flags: &str| {
        run(
            cluster.program().arg("scan").args(flags.split_whitespace()),
            "",
        )
    };
    cluster
        .write(
            Verb::Apply.by(FLUX),
            &claim("in-git", "storageClassName: fast"),
        )
        .ok();
    cluster
        .write(
            Verb::Patch.by(CONTROLLER),
            &claim("in-git", "volumeName: pv-2"),
        )
        .ok();
    let mut prebound = claim("prebound", "volumeName: pv-3");
    prebound["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    cluster.write(Verb::Apply.by(FLUX), &prebound).ok();
    assert_has(&scan("").ok(), &["0 findings"]);

    cluster
        .write(
            Verb::Apply.by(FLUX),
            &claim("owned", "volumeName: pv-1, storageClassName: fast"),
        )
        .ok();
    cluster.apply(&crd(&[("v1", "size")]));
    let kubectl_apply = |object: &Value| {
        run(
            cluster.client("kubectl").args(["apply", "-f-"]),
            object.to_string(),
        )
    };
    let mut pinned = widget(1);
    pinned["metadata"]["resourceVersion"] = json!("7");
    cluster.collection(&pinned);
    kubectl_apply(&pinned).ok();
    cluster
        .write(Verb::Apply.by(FLUX), &claim("owned", ""))
        .refused(422, "Invalid", &["spec is immutable"]);
    assert_has(
        &kubectl_apply(&widget(1)).exits(1).stderr,
        &["must be specified for an update"],
    );

    let found = report(scan("-o json"), 1);
    assert_eq!(
        column(&found, "owners", "owner"),
        [json!("Kustomization flux/apps"), Value::Null]
    );
    assert_eq!(
        column(&found["owners"][0], "findings", "field"),
        ["spec.volumeName", "spec.storageClassName"]
    );
    assert_eq!(
        column(&found["owners"][1], "findings", "rule"),
        ["poisoned-last-applied"]
    );
    let before = cluster.read(&claim("owned", "")).ok();
    assert_has(&scan("--fix").exits(2).stderr, &["pass --yes or --dry-run"]);
    assert_has(
        &scan("--fix --dry-run").exits(1).stdout,
        &["plan: remove that ownership", "3 would be fixed"],
    );
    scan("-n kube-system --fix --yes").ok();
    assert_eq!(cluster.read(&before).ok(), before);

    assert_has(&scan("--fix --yes").ok(), &["3 fixed"]);
    scan("").ok();
    assert_eq!(
        cluster
            .write(Verb::Apply.by(FLUX), &claim("owned", ""))
            .ok()["spec"],
        before["spec"]
    );
    kubectl_apply(&widget(1)).ok();

    cluster.apply(&yaml(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}",
    ));
    let powerless = cluster.service_account_kubeconfig("default", "nobody");
    assert_has(
        &scan(&format!(
            "--kubeconfig {} --context test",
            powerless.display()
        ))
        .exits(2)
        .stdout,
        &["cannot list secrets", "forbidden"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn scan_lists_the_data_at_risk_and_still_exits_clean() {
    let cluster = Cluster::start();
    for (name, policy) in [("doomed", "Delete"), ("retained", "Retain")] {
        cluster.apply(&yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{capacity: {{storage: 1Gi}},
               accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: {policy}, csi: {{driver: a, volumeHandle: b}}}}}}"
        )));
        let mut claim = claim(name, &format!("volumeName: {name}"));
        cluster.write(Verb::Apply.by(FLUX), &claim).ok();
        claim["status"] = json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
        cluster
            .write(Verb::Patch.by(CONTROLLER).status(), &claim)
            .ok();
    }
    save(
        cluster.folder.path(),
        "protect.yaml",
        // While the trash is on, a new claim is left to it.
        &"{deletions: {mode: protect}, trash: {enabled: false}}",
    );
    let scan = |flags: &[&str]| {
        run(
            cluster
                .program()
                .current_dir(cluster.folder.path())
                .arg("scan")
                .args(flags),
            "",
        )
    };
    let listing = scan(&["--fix", "--yes"]).ok();
    assert_has(
        &listing,
        &[
            "Kustomization flux/apps",
            "default/doomed: a delete destroys",
            "1Gi",
            "not protected: no guard is installed",
        ],
    );
    assert!(!listing.contains("retained: a delete"), "{listing}");
    let listed = &report(scan(&["--config=protect.yaml", "-o=json"]), 0)["dataAtRisk"][0];
    assert_eq!(listed["owner"], "Kustomization flux/apps");
    assert_eq!(column(listed, "objects", "protection"), ["protected"]);

    assert_has(
        &scan(&["-n=misspelled"]).exits(2).stdout,
        &["the namespace misspelled does not exist"],
    );

    // This user has every right in the namespace, and so can read the Namespace but no PersistentVolume.
    cluster.apply(&yaml(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}",
    ));
    cluster.apply(&yaml(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
          roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: tenant, namespace: default}]}",
    ));
    let kubeconfig = cluster.service_account_kubeconfig("default", "tenant");
    let as_tenant = format!("--kubeconfig={}", kubeconfig.display());
    let flags = ["--config=protect.yaml", "-o=json", "-n=default", &as_tenant];
    let scanned = report(scan(&flags), 2);
    let errors = items(&scanned["errors"]);
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert_has(
        &errors[0].to_string(),
        &["cannot list persistentvolumes", "forbidden"],
    );
    assert_eq!(
        column(&scanned["dataAtRisk"][0], "objects", "protection"),
        ["unknown", "unknown"]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn scan_calls_data_protected_only_if_an_installed_guard_is_sent_its_delete() {
    let cluster = Cluster::start();
    for namespace in ["default", "kube-system"] {
        let marked = yaml(&format!(
            "{{apiVersion: v1, kind: Secret,
               metadata: {{name: key, namespace: {namespace}, annotations: {{gitops-guard.io/deletions: protect}}}}}}"
        ));
        cluster.write(Verb::Apply.by(FLUX), &marked).ok();
    }
    let protections = || {
        let scanned = report(run(cluster.program().args(["scan", "-o=json"]), ""), 0);
        let objects = items(&scanned["dataAtRisk"][0]["objects"]).iter();
        let secrets = objects.filter(|object| object["kind"] == "Secret");
        secrets
            .map(|secret| secret["protection"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(protections(), ["no-guard", "no-guard"]);

    helm_upgrade(&cluster, "").ok();
    assert_eq!(protections(), ["protected", "ignored"]);

    let mut configuration = cluster.get(VALIDATING).ok();
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        webhook["objectSelector"] = json!({"matchLabels": {"guarded": "yes"}});
    }
    cluster.write(Verb::Put.by(ADMIN), &configuration).ok();
    assert_eq!(protections(), ["ignored", "ignored"]);

    let policy = yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: gitops-guard, namespace: guard}, data: {config.yaml: 'mode: none'}}",
    );
    cluster.write(Verb::Patch.by(ADMIN), &policy).ok();
    assert_eq!(protections(), ["unknown", "unknown"]);
}

#[test]
#[ignore = "needs a control plane"]
fn scan_keeps_a_secret_out_of_the_audit_log_and_gets_past_a_broken_api() {
    let folder = tempfile::tempdir().unwrap();
    let policy =
        "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Request, verbs: [patch]}]}";
    save(folder.path(), "policy", &yaml(policy));
    let [policy, log] =
        ["policy", "log"].map(|name| folder.path().join(name).display().to_string());
    let cluster = Cluster::start_with(
        None,
        &["--audit-policy-file", &policy, "--audit-log-path", &log],
    );
    let secret = |data: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, stringData: {data}}}")
    };
    let mut exported = yaml(&secret("{word: hunter2}"));
    exported["metadata"]["uid"] = json!("1");
    exported["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": exported.to_string()});
    cluster.write(Verb::Create.by(ADMIN), &exported).ok();
    // Its Service does not exist, so the API server calls nobody.
    cluster.apply(&yaml(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com}, spec: {
          group: broken.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
          service: {namespace: default, name: gone}, insecureSkipTLSVerify: true}}",
    ));
    eventually("the API is listed", || {
        cluster
            .get("/apis")
            .body
            .to_string()
            .contains("broken.example.com")
    });

    let outcome = run(cluster.program().args(["scan", "--fix", "--yes"]), "")
        .exits(2)
        .stdout;
    assert_has(
        &outcome,
        &[
            "1 fixed",
            "kubectl describe apiservice v1.broken.example.com",
        ],
    );
    let logged = std::fs::read_to_string(log).unwrap();
    assert!(logged.contains("last-applied-configuration") && !logged.contains("hunter2"));
    let applied = run(
        cluster.client("kubectl").args(["apply", "-f-"]),
        yaml(&secret("{word: hunter3}")).to_string(),
    );
    assert_has(&applied.ok(), &["configured"]);
}

#[test]
#[ignore = "needs a control plane"]
fn migrate_survives_a_kill_and_loses_no_object() {
    const OBJECTS: usize = 2_000;
    let cluster = Cluster::start();
    let migrate = |flags: &[&str]| {
        run(
            cluster
                .program()
                .args(["migrate", "widgets.example.com"])
                .args(flags),
            "",
        )
    };
    assert_has(
        &migrate(&[]).exits(2).stderr,
        &["no CRD called widgets.example.com"],
    );
    cluster.apply(&crd(&[("v1", "size")]));
    let created: Vec<_> = (0..OBJECTS)
        .map(|number| cluster.write(Verb::Create.by(ARGO), &widget(number)).ok())
        .collect();
    let stored = || cluster.read(&crd(&[])).ok()["status"]["storedVersions"].take();

    cluster.apply(&crd(&[("v1", "size"), ("v2", "weight")]));
    assert_has(
        &migrate(&[]).exits(2).stderr,
        &[
            "Widget default/w0000 has size, which v2 lacks",
            "--allow-pruning",
        ],
    );
    cluster.apply(&crd(&[("v1", "size"), ("v2", "size")]));
    cluster
        .write(Verb::Apply.by(ADMIN), &crd(&[("v2", "size")]))
        .refused(422, "Invalid", &["status.storedVersions[0]"]);
    assert_has(
        &run(cluster.program().arg("scan"), "").exits(1).stdout,
        &["still has v1", "gitops-guard migrate widgets.example.com"],
    );

    let start_and_await = |number: usize| {
        let process = Process::start(cluster.program().args(["migrate", "widgets.example.com"]));
        eventually("it has begun", || {
            cluster.read(&widget(number)).ok()["metadata"]["resourceVersion"]
                != created[number]["metadata"]["resourceVersion"]
        });
        process
    };
    start_and_await(10).kill();
    assert_eq!(stored(), json!(["v1", "v2"]));
    let mut overtaken = start_and_await(600);
    cluster.apply(&crd(&[("v2", "size"), ("v1", "size")]));
    cluster.apply(&crd(&[("v1", "size"), ("v2", "size")]));
    assert_eq!(
        (overtaken.await_exit().code(), stored()),
        (Some(2), json!(["v1", "v2"]))
    );
    assert_has(&overtaken.log(), &["the CRD changed during the migration"]);

    let done = report(migrate(&["-o=json"]), 0);
    assert_eq!(
        (&done["rewritten"], stored()),
        (&json!(OBJECTS), json!(["v2"]))
    );
    cluster.apply(&crd(&[("v2", "size")]));
    let mut listed = Value::Null;
    eventually("only v2 is served", || {
        listed = cluster.get("/apis/example.com/v2/widgets").body;
        cluster.get("/apis/example.com/v1/widgets").code == 404 && listed["items"].is_array()
    });
    assert_eq!(column(&listed, "items", "size"), Vec::from_iter(0..OBJECTS));
    assert_has(&migrate(&[]).ok(), &["rewrote 0 objects"]);
}

#[test]
#[ignore = "needs a control plane"]
fn migrate_trims_nothing_if_an_object_cannot_be_rewritten() {
    let cluster = Cluster::start();
    cluster.apply(&crd(&[("v1", "size")]));
    (0..3).for_each(|number| drop(cluster.apply(&widget(number))));
    cluster.apply(&crd(&[("v1", "size"), ("v2", "size")]));
    let _guard = cluster.guard("");
    let mut dead_end = cluster.get(VALIDATING).ok();
    dead_end["webhooks"][0]["clientConfig"]["caBundle"] = Value::Null;
    dead_end["webhooks"][0]["matchConditions"][0]["expression"] = json!("request.name == 'w0001'");
    cluster.write(Verb::Put.by(ADMIN), &dead_end).ok();
    let outcome = report(
        run(
            cluster
                .program()
                .args(["migrate", "widgets.example.com", "-o=json"]),
            "",
        ),
        2,
    );
    assert_eq!(
        (&outcome["rewritten"], &outcome["storedVersions"]),
        (&json!(2), &json!(["v1", "v2"]))
    );
    assert_has(
        &outcome["errors"].to_string(),
        &["cannot rewrite Widget default/w0001"],
    );
}

/// Takes each pair of manifests that follow each other in a scenario, and asks the API server what an apply does.
#[test]
#[ignore = "needs a control plane"]
fn check_predicts_what_the_api_server_answers() {
    let (cluster, folder) = (Cluster::start(), tempfile::tempdir().unwrap());
    let (mut failures, mut passes, mut wrong) = (0, 0, Vec::new());
    for (number, scenario) in load("catalog")
        .iter()
        .enumerate()
        .filter(|(_, scenario)| scenario.holds_on(cluster.minor))
    {
        let needs_live_state = [
            "pvc-grow-unbound-rejected",
            "service-health-check-port-rejected",
        ]
        .contains(&&*scenario.name)
            || scenario
                .steps
                .iter()
                .any(|step| step["as"] == "controller" || step["as"] == "operator");
        if needs_live_state {
            continue;
        }
        let namespace = format!("n{number}");
        cluster.namespace(&namespace);
        let mut applied = Vec::<Value>::new();
        for step in scenario.steps.iter().filter(|step| step["do"] != "delete") {
            let mut object: Value =
                serde_json::from_str(&step["object"].to_string().replace("$NS", &namespace))
                    .unwrap();
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"resourceVersion": null, "namespace": namespace}}),
            );
            let earlier = applied
                .iter()
                .position(|earlier| earlier["kind"] == object["kind"]);
            let others = applied
                .iter()
                .filter(|other| other["kind"] != object["kind"]);
            save(folder.path(), "old.json", &json!(applied));
            save(
                folder.path(),
                "new.json",
                &Value::from_iter(others.chain([&object]).cloned()),
            );
            let predicted = ["--against=old.json", "--cluster"].map(|baseline| {
                run(
                    cluster.program().current_dir(folder.path()).args([
                        "check",
                        "new.json",
                        baseline,
                        &format!("--kube-version=1.{}", cluster.minor),
                    ]),
                    "",
                )
            });
            let answer = cluster.write(Verb::Apply.by(FLUX), &object);
            cluster.settle(&object);
            let disagreements = predicted
                .iter()
                .filter(|outcome| outcome.code != i32::from(!answer.is_ok()));
            wrong.extend(
                disagreements
                    .map(|outcome| format!("{}: {} {outcome:?}", scenario.name, answer.message())),
            );
            match (answer.is_ok(), earlier) {
                (false, _) => failures += 1,
                (true, None) => applied.push(object),
                (true, Some(index)) => (applied[index], passes) = (object, passes + 1),
            }
        }
    }
    println!("check agrees on {failures} refused and {passes} accepted updates");
    assert!(
        wrong.is_empty() && failures >= 25 && passes >= 25,
        "{failures} {passes}\n{}",
        wrong.join("\n")
    );

    let flux = run(cluster.client("flux").args(["install", "--export"]), "").ok();
    save(folder.path(), "flux.yaml", &flux);
    run(
        cluster
            .client("kubectl")
            .args(["apply", "--server-side", "-f-"]),
        &flux,
    )
    .ok();
    // A file that has not changed is not compared.
    let flux = format!("{flux}\n# edited\n");
    for baseline in ["--against=flux.yaml", "--cluster"] {
        assert_has(
            &run(
                cluster
                    .program()
                    .current_dir(folder.path())
                    .args(["check", "-", baseline]),
                &flux,
            )
            .ok(),
            &["Passed.", "Compared "],
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn check_reads_yaml_as_kubectl_does_and_makes_exports_apply() {
    let (cluster, folder) = (Cluster::start(), tempfile::tempdir().unwrap());
    let mut frozen = crd(&[("v1", "size")]);
    let rule = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    frozen["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = rule;
    cluster.apply(&frozen);
    cluster.collection(&widget(0));
    let text = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\nspec:
      scalars: [on, No, y, 0644, 0o17, 0x1F, 1_000, 1e3, 1.0, .5, +1, 09, 1:30, 2020-01-01, '1', !!str 2, ~x, 1.2.3, -0b11]
      on: &a {k: 1, l: 1}
      merged: {k: 2, <<: [*a, {l: 3, m: 3}], m: 4}\n";
    run(
        cluster
            .client("kubectl")
            .args(["create", "--validate=false", "-f-"]),
        text,
    )
    .ok();
    assert_has(
        &run(cluster.program().args(["check", "--cluster"]), text).ok(),
        &["Compared 1 object"],
    );
    assert_has(
        &run(
            cluster.program().args(["check", "--cluster"]),
            text.replace("0644", "644"),
        )
        .exits(1)
        .stdout,
        &["spec.scalars[3]"],
    );

    run(
        cluster
            .client("kubectl")
            .args(["create", "job", "once", "--image=app:1"]),
        "",
    )
    .ok();
    for format in ["yaml", "json"] {
        let export = run(
            cluster
                .client("kubectl")
                .args(["get", "jobs", "--show-managed-fields", "-o", format]),
            "",
        )
        .ok();
        run(
            cluster.client("kubectl").args(["delete", "job", "once"]),
            "",
        )
        .ok();
        let apply = || {
            run(
                cluster
                    .client("kubectl")
                    .args(["apply", "--server-side", "-f"])
                    .arg(folder.path().join("export")),
                "",
            )
        };
        save(folder.path(), "export", &export);
        assert_has(&apply().exits(1).stderr, &["managedFields must be nil"]);
        run(
            program()
                .args(["check", "--fix"])
                .arg(folder.path().join("export")),
            "",
        )
        .ok();
        apply().ok();
    }
}
