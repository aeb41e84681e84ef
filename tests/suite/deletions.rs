//! Deletes through the chart's own webhooks.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::kubelet::{NAMESPACE, Pod, Release, helm_upgrade};
use crate::support::{
    ADMIN, Actor, Answer, CONTROLLER, Cluster, FLUX, Guard, HUMAN, Verb, assert_has, eventually,
    review, run, yaml,
};

/// With the trash on, a claim as new as those here would be left to it.
const PROTECT: &str =
    "{profile: warn, config: {deletions: {mode: protect}}, webhook: {timeoutSeconds: 25}}";

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: uncovered}}";

/// A claim that Flux has applied, bound to a volume of its name with this reclaim policy.
fn bound_claim(cluster: &Cluster, namespace: &str, name: &str, policy: &str) -> Value {
    let volume = yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{accessModes: [ReadWriteOnce],
           capacity: {{storage: 1Gi}}, persistentVolumeReclaimPolicy: {policy}, csi: {{driver: a.test, volumeHandle: a}}}}}}"
    ));
    let claim = yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, status: {{phase: Bound}},
           metadata: {{name: {name}, namespace: {namespace}, labels: {{kustomize.toolkit.fluxcd.io/name: apps}}}},
           spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, volumeName: {name}}}}}"
    ));
    cluster.apply(&volume);
    cluster.write(Verb::Apply.by(FLUX), &claim).ok();
    cluster
        .write(Verb::Patch.by(CONTROLLER).status(), &claim)
        .ok();
    claim
}

fn try_delete(cluster: &Cluster, actor: Actor, object: &Value) -> Answer {
    cluster.write(Verb::Delete.by(actor).dry(), object)
}

fn mark(cluster: &Cluster, object: &Value, marks: &str, value: &str) {
    let patch = json!({"metadata": {marks: {"gitops-guard.io/deletions": value}}});
    cluster
        .call(
            ADMIN,
            "PATCH",
            &cluster.path(object),
            "application/merge-patch+json",
            &patch,
        )
        .ok();
}

fn namespace(cluster: &Cluster, name: &str) -> Value {
    cluster
        .write(
            Verb::Apply.by(FLUX),
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
        .ok()
}

fn deletes_seen(pod: &Pod) -> u64 {
    let metrics = pod.scrape();
    let of_deletes = metrics
        .lines()
        .filter(|line| line.contains("operation=\"DELETE\""));
    crate::support::count(
        &Vec::from_iter(of_deletes).join("\n"),
        "gitops_guard_reviews_total",
    )
}

#[test]
#[ignore = "needs a control plane"]
#[expect(clippy::too_many_lines, reason = "its cases share one setup")]
fn protect_refuses_what_loses_data_and_holds_while_the_guard_is_down() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, PROTECT);
    let [mut pod] = release.start();
    let (shop, sandbox) = (namespace(&cluster, "shop"), namespace(&cluster, "sandbox"));
    mark(&cluster, &sandbox, "labels", "allow");
    let [claim, kept, allowed] = [("db", "Delete"), ("kept", "Retain"), ("allowed", "Delete")]
        .map(|(name, policy)| bound_claim(&cluster, "shop", name, policy));
    let scratch = bound_claim(&cluster, "sandbox", "scratch", "Delete");
    mark(&cluster, &allowed, "annotations", "allow");

    eventually("a retained volume is known", || {
        try_delete(&cluster, FLUX, &kept).is_ok()
    });
    let said = [
        "volume db (1Gi)",
        "Kustomization /apps",
        "kubectl annotate persistentvolumeclaim db -n shop",
    ];
    cluster
        .write(Verb::Delete.by(FLUX), &claim)
        .refused(403, "Forbidden", &said);
    eventually("the claim is known", || {
        try_delete(&cluster, FLUX, &shop).code == 403
    });
    try_delete(&cluster, FLUX, &shop).refused(403, "Forbidden", &["shop/db"]);
    let scanned = run(cluster.program().args(["scan", "-n=shop"]), "")
        .exits(1)
        .stdout;
    let allow = "kubectl annotate -n shop persistentvolumeclaim/db gitops-guard.io/deletions=allow --overwrite \
                 --field-manager=flux-client-side-apply";
    assert_has(
        &scanned,
        &[
            "configuration in ConfigMap guard/gitops-guard",
            "protected: the guard refuses",
            allow,
        ],
    );
    cluster
        .write(
            Verb::Apply.by(Actor {
                user: "kubernetes-admin",
                ..FLUX
            }),
            &yaml(CONFIG_MAP),
        )
        .ok();
    assert_eq!(pod.count("gitops_guard_uncovered_writes_total"), 1);
    eventually("the cure is logged", || {
        pod.process
            .log()
            .contains("Set deletions.appliesTo to synced")
    });
    let all = format!("{}?dryRun=All", cluster.collection(&claim));
    cluster
        .call(FLUX, "DELETE", &all, "", &Value::Null)
        .refused(403, "Forbidden", &["PersistentVolumeClaim shop/db"]);
    cluster.write(Verb::Delete.by(FLUX), &allowed).ok();
    eventually("both are Events", || {
        let events = cluster
            .get("/api/v1/namespaces/shop/events")
            .body
            .to_string();
        events.contains("GitOpsWriteDenied") && events.contains("GitOpsDataLossAllowed")
    });
    assert!(pod.count("gitops_guard_data_protections_total") > 0);
    assert!(pod.count("gitops_guard_findings_total{action=\"allowed\",dry_run=\"false\"") == 1);

    let spared = [
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
        "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: a}]}}",
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a}, spec: {podSelector: {}}}",
    ];
    let spared = spared.map(|object| cluster.write(Verb::Apply.by(FLUX), &yaml(object)).ok());
    let before = deletes_seen(&pod);
    for object in &spared {
        try_delete(&cluster, FLUX, object).ok();
    }
    for actor in [HUMAN, Actor::named("collector")] {
        try_delete(&cluster, actor, &claim).ok();
    }
    assert_eq!(deletes_seen(&pod), before + 4, "all but the Pod's");
    try_delete(&cluster, FLUX, &claim).refused(403, "Forbidden", &said);
    assert_eq!(
        deletes_seen(&pod),
        before + 5,
        "two entries get it, and it counts once"
    );

    pod.process.kill();
    for object in [&claim, &shop] {
        try_delete(&cluster, FLUX, object).refused(
            500,
            "InternalError",
            &["protect.gitops-guard.io"],
        );
    }
    for (actor, object) in [(HUMAN, &claim), (FLUX, &scratch), (FLUX, &spared[0])] {
        try_delete(&cluster, actor, object).ok();
    }
    mark(&cluster, &claim, "annotations", "allow");
    try_delete(&cluster, FLUX, &claim).ok();
    let mut helm = cluster.client("helm");
    helm.args([
        "uninstall",
        "-n",
        NAMESPACE,
        "gitops-guard",
        "--kube-as-user",
        FLUX.user,
        "--kube-as-group",
        FLUX.group,
    ]);
    run(&mut helm, "").ok();
    try_delete(
        &cluster,
        FLUX,
        &yaml("{apiVersion: v1, kind: Namespace, metadata: {name: guard}}"),
    )
    .ok();
}

#[test]
#[ignore = "needs a control plane"]
fn the_values_decide_what_fails_closed() {
    let cluster = Cluster::start();
    namespace(&cluster, "shop");
    let claim = bound_claim(&cluster, "shop", "db", "Delete");
    let mut relabelled = claim.clone();
    relabelled["metadata"]["labels"]["revision"] = json!("two");
    // No replica runs, so a call that fails closed is a 500.
    for (values, delete, update) in [
        ("{}", 500, 200),
        ("profile: warn", 200, 200),
        (
            "{config: {deletions: {mode: protect}}, webhook: {dataFailurePolicy: Ignore}}",
            200,
            200,
        ),
        (
            "{config: {deletions: {mode: protect}}, webhook: {failurePolicy: Fail}}",
            500,
            500,
        ),
        (
            "{config: {deletions: {mode: protect}, exclude: {namespaces: ['sh*']}}, webhook: {failurePolicy: Fail}}",
            200,
            200,
        ),
        ("{profile: warn, webhook: {failurePolicy: Fail}}", 200, 500),
        (
            "{profile: warn, webhook: {failurePolicy: Fail, dataFailurePolicy: Ignore}}",
            200,
            200,
        ),
    ] {
        let notes = helm_upgrade(&cluster, values).ok();
        assert_eq!(
            notes.contains("Protection from deletes is OFF"),
            values.contains("profile: warn"),
            "{notes}"
        );
        eventually(&format!("{values} holds"), || {
            let updated = cluster.write(Verb::Apply.by(FLUX).dry(), &relabelled);
            (try_delete(&cluster, FLUX, &claim).code, updated.code) == (delete, update)
        });
    }
}

#[test]
#[ignore = "needs a control plane"]
fn without_the_right_to_watch_volumes_every_bound_claim_holds_data() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, PROTECT);
    let mut role = cluster
        .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/gitops-guard")
        .ok();
    role["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| !rule.to_string().contains("persistentvolumes"));
    cluster.write(Verb::Put.by(ADMIN), &role).ok();
    let kept = bound_claim(&cluster, "default", "kept", "Retain");
    let [pod] = release.start();
    eventually("the webhook is trusted", || {
        try_delete(&cluster, FLUX, &kept).code != 500
    });
    try_delete(&cluster, FLUX, &kept).refused(403, "Forbidden", &["the volume kept"]);
    assert_has(&pod.process.log(), &["cannot watch volumes"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_released_configuration_with_the_upgrade_step_refuses_no_delete() {
    let cluster = Cluster::start();
    let config = std::fs::read_to_string(crate::support::repository(
        "tests/data/released/config.yaml",
    ))
    .unwrap();
    let _guard = cluster.guard(&format!("{config}\ndeletions: {{mode: warn}}"));
    let claim = bound_claim(&cluster, "default", "db", "Delete");
    let answer = cluster.write(
        Verb::Delete.by(Actor {
            user: "bot@ci.example.com",
            ..FLUX
        }),
        &claim,
    );
    assert_has(
        &answer.guard_warnings(),
        &["would destroy the volume db", "not refused"],
    );
    answer.ok();
}

fn review_delete(guard: &Guard, api_version: &str, kind: &str, object: &str) -> Value {
    let mut review = review(api_version, kind, &yaml(object), &Value::Null);
    review["request"]["operation"] = json!("DELETE");
    guard.review("/validate", &review)
}

#[test]
#[ignore = "needs a control plane"]
fn a_replica_that_cannot_see_lets_no_data_go() {
    let cluster = Cluster::start();
    cluster.apply(&yaml(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}",
    ));
    let start = |config, kubeconfig: std::path::PathBuf| {
        Guard::start(config, &["--kubeconfig", kubeconfig.to_str().unwrap()])
    };
    let powerless = || cluster.service_account_kubeconfig("default", "nobody");
    let refusal = |answer: Value| {
        assert_eq!(
            (&answer["status"]["code"], &answer["status"]["reason"]),
            (&json!(403), &json!("Forbidden")),
            "{answer}"
        );
        answer["status"]["message"].to_string()
    };
    let widget = |guard: &Guard, spec| review_delete(guard, "a.test/v1", "Widget", spec);

    let protecting = start("deletions: {mode: protect}", powerless());
    assert_has(
        &refusal(widget(&protecting, "spec: {forProvider: {}}")),
        &["the cloud resource"],
    );
    assert_has(
        &refusal(widget(&protecting, "spec: {}")),
        &["any PVCs that it owns", "Try again"],
    );
    assert_eq!(protecting.count("gitops_guard_unseen_kinds"), 4);
    let warning = start("deletions: {mode: warn}", powerless());
    let claim = review_delete(
        &warning,
        "v1",
        "PersistentVolumeClaim",
        "status: {phase: Bound}",
    );
    assert_has(&refusal(claim), &["whether its namespace protects it"]);
    assert_eq!(widget(&warning, "spec: {}")["allowed"], true);

    let seeing = start("deletions: {mode: protect}", cluster.kubeconfig());
    assert_eq!(widget(&seeing, "spec: {}")["allowed"], true);
    let signal = |name: &str| {
        run(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", cluster.server.child.id())]),
            "",
        )
        .ok()
    };
    signal("STOP");
    eventually("the silent watches are distrusted", || {
        widget(&seeing, "spec: {}")["allowed"] == false
    });
    signal("CONT");
    eventually("it sees again", || {
        widget(&seeing, "spec: {}")["allowed"] == true
    });
}

#[test]
#[ignore = "needs a control plane"]
fn with_no_setting_helm_force_and_people_delete_no_data() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "webhook: {timeoutSeconds: 25}");
    let [mut pod] = release.start();
    cluster.settle(&cluster.apply(&yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
          metadata: {name: dbinstances.rds.services.k8s.aws},
          spec: {group: rds.services.k8s.aws, scope: Namespaced, names: {kind: DBInstance, plural: dbinstances},
            versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    )));
    let helm = Actor {
        manager: "helm",
        ..HUMAN
    };
    let create = |actor: Actor, kind: &str, metadata: &str| {
        let object = yaml(&format!("{{{kind}, metadata: {{{metadata}}}}}"));
        cluster.write(Verb::Apply.by(actor), &object).ok()
    };
    let database = "apiVersion: rds.services.k8s.aws/v1, kind: DBInstance";
    let forced = create(
        FLUX,
        database,
        "name: forced, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}",
    );
    let of_helm = create(helm, database, "name: of-helm, labels: {a: b}");
    let marked = create(
        HUMAN,
        "apiVersion: v1, kind: Secret",
        "name: key, annotations: {gitops-guard.io/deletions: protect}",
    );
    let ordinary = create(
        helm,
        "apiVersion: v1, kind: Secret",
        "name: ordinary, labels: {a: b}",
    );
    let owner = create(
        FLUX,
        "apiVersion: v1, kind: ConfigMap",
        "name: owner, labels: {a: b}",
    );
    let claim = yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, status: {{phase: Bound}},
           metadata: {{name: owned, ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: owner, uid: {}}}]}},
           spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, volumeName: old}}}}",
        owner["metadata"]["uid"]
    ));
    cluster.write(Verb::Apply.by(HUMAN), &claim).ok();
    cluster
        .write(Verb::Patch.by(CONTROLLER).status(), &claim)
        .ok();

    eventually("the claim is known", || {
        try_delete(&cluster, FLUX, &owner).code == 403
    });
    let refused = [
        (FLUX, &forced, "the cloud resource"),
        (helm, &of_helm, "the cloud resource"),
        (
            HUMAN,
            &marked,
            "has the annotation gitops-guard.io/deletions=protect",
        ),
    ];
    for (actor, object, loss) in refused {
        try_delete(&cluster, actor, object).refused(403, "Forbidden", &[loss]);
    }
    try_delete(&cluster, FLUX, &owner).refused(403, "Forbidden", &["the PVC default/owned"]);
    try_delete(&cluster, helm, &ordinary).ok();

    pod.process.kill();
    for (actor, object, _) in refused {
        try_delete(&cluster, actor, object).refused(
            500,
            "InternalError",
            &["protect.gitops-guard.io"],
        );
    }
    try_delete(&cluster, helm, &ordinary).ok();
}
