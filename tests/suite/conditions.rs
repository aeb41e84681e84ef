//! The chart's fail-closed entries repeat the policy on deletes in CEL. This holds them against the engine, on a real
//! API server, over seeded settings, users and objects.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    ADMIN, Actor, CONTROLLER, Cluster, FLUX, Guard, Verb, eventually, free_port, repository, run,
    tool, yaml, yaml_documents,
};

const SETTINGS: usize = 9;
const OBJECTS: usize = 150;
const WRITES: usize = 160;

const KNOWN_TOOL: &str = "system:serviceaccount:flux-system:kustomize-controller";
const TENANT: &str = "system:serviceaccount:team:reconciler";
const USERS: [&str; 11] = [
    "system:pdcsi-controller",
    "system:node:worker",
    KNOWN_TOOL,
    TENANT,
    "jane",
    "bot@ci.example.com",
    "system:serviceaccount:kube-system:argocd-manager",
    "system:serviceaccount:kube-system:deployer",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:statefulset-controller",
];
const NAMESPACES: [(&str, &str); 5] = [
    ("plain", "{}"),
    ("sandbox", "{}"),
    ("strict", "{gitops-guard.io/deletions: protect}"),
    ("lax", "{gitops-guard.io/deletions: allow}"),
    ("audited", "{gitops-guard.io/mode: audit}"),
];
const MARKS: [&str; 9] = [
    "{}",
    "{}",
    "{}",
    "{}",
    "{gitops-guard.io/deletions: protect}",
    "{gitops-guard.io/deletions: ' protect', gitops-guard.io/allow-recreate: 'true'}",
    "{gitops-guard.io/deletions: allow}",
    "{gitops-guard.io/deletions: alow}",
    "{kustomize.toolkit.fluxcd.io/force: Enabled}",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Claim,
    BoundVolume,
    ReleasedVolume,
    RetainedVolume,
    Set,
    Namespace,
    Secret,
    Pod,
    CloudDatabase,
    Managed,
    Composite,
    ClaimOwner,
    BuiltInOwner,
}

const SHAPES: [Shape; 13] = {
    use Shape::{BoundVolume, BuiltInOwner, Claim, ClaimOwner, CloudDatabase, Composite, Managed};
    use Shape::{Namespace, Pod, ReleasedVolume, RetainedVolume, Secret, Set};
    [
        Claim,
        BoundVolume,
        ReleasedVolume,
        RetainedVolume,
        Set,
        Namespace,
        Secret,
        Pod,
        CloudDatabase,
        Managed,
        Composite,
        ClaimOwner,
        BuiltInOwner,
    ]
};

struct Object {
    shape: Shape,
    writer: &'static str,
    marks: &'static str,
    stored: Value,
}

fn define(cluster: &Cluster, kind: &str, group: &str, categories: &str) {
    let plural = kind.to_lowercase() + "s";
    cluster.settle(&cluster.apply(&yaml(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}},
           spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}, categories: [{categories}]}},
             versions: [{{name: v1, served: true, storage: true,
               schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
    ))));
}

fn manifest(shape: Shape, namespace: &str, name: &str) -> Value {
    let volume = |policy, phase| {
        format!(
            "{{apiVersion: v1, kind: PersistentVolume, status: {{phase: {phase}}}, spec: {{accessModes: [ReadWriteOnce],
               capacity: {{storage: 1Gi}}, persistentVolumeReclaimPolicy: {policy}, csi: {{driver: a.test, volumeHandle: a}},
               claimRef: {{namespace: {namespace}, name: gone, uid: gone}}}}}}"
        )
    };
    let claim_spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let pod_spec = "{containers: [{name: c, image: a}]}";
    let mut object = yaml(&match shape {
        Shape::Claim => {
            format!(
                "{{apiVersion: v1, kind: PersistentVolumeClaim, spec: {claim_spec}, status: {{phase: Bound}}}}"
            )
        }
        Shape::BoundVolume => volume("Delete", "Bound"),
        Shape::ReleasedVolume => volume("Retain", "Released"),
        Shape::RetainedVolume => volume("Retain", "Bound"),
        Shape::Set => format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, spec: {{selector: {{matchLabels: {{a: b}}}},
               template: {{metadata: {{labels: {{a: b}}}}, spec: {pod_spec}}},
               persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}},
               volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {claim_spec}}}]}}}}"
        ),
        Shape::Namespace => "{apiVersion: v1, kind: Namespace}".into(),
        Shape::BuiltInOwner => "{apiVersion: v1, kind: ConfigMap, data: {a: b}}".into(),
        Shape::Secret => "{apiVersion: v1, kind: Secret, stringData: {a: b}}".into(),
        Shape::Pod => format!("{{apiVersion: v1, kind: Pod, spec: {pod_spec}}}"),
        Shape::CloudDatabase => {
            "{apiVersion: rds.services.k8s.aws/v1, kind: DBInstance, spec: {a: b}}".into()
        }
        Shape::Managed => "{apiVersion: a.test/v1, kind: Bucket, spec: {forProvider: {}}}".into(),
        Shape::Composite => "{apiVersion: a.test/v1, kind: Stack, spec: {crossplane: {}}}".into(),
        Shape::ClaimOwner => "{apiVersion: a.test/v1, kind: Widget, spec: {a: b}}".into(),
    });
    object["metadata"] = json!({"namespace": namespace, "name": name, "labels": {"a": "b"}});
    object
}

fn store(cluster: &Cluster, writer: &str, object: &Value) -> Value {
    let stored = cluster
        .write(
            Verb::Create.by(Actor {
                manager: writer,
                ..FLUX
            }),
            object,
        )
        .ok();
    if !object["status"].is_null() {
        let status = json!({"status": object["status"]});
        cluster
            .write(
                crate::support::Write {
                    body: Some(&status),
                    ..Verb::Patch.by(CONTROLLER).status()
                },
                object,
            )
            .ok();
    }
    stored
}

fn populate(cluster: &Cluster, random: &mut fastrand::Rng) -> Vec<Object> {
    define(cluster, "DBInstance", "rds.services.k8s.aws", "");
    [
        ("Bucket", "crossplane, managed"),
        ("Stack", "composite"),
        ("Widget", ""),
    ]
    .into_iter()
    .for_each(|(kind, categories)| define(cluster, kind, "a.test", categories));
    for (name, labels) in NAMESPACES {
        cluster.apply(&yaml(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {labels}}}}}"
        )));
    }
    let object = |number: usize| {
        let (shape, name) = (SHAPES[number % SHAPES.len()], format!("o{number}"));
        let writer = random
            .choice([
                "kustomize-controller",
                "argocd-controller",
                "helm",
                "operator",
            ])
            .unwrap();
        let namespace = if random.bool() {
            "plain"
        } else {
            random.choice(NAMESPACES).unwrap().0
        };
        // Nothing but a mark makes a Pod hold data.
        let marks = random
            .choice(if shape == Shape::Pod {
                &MARKS[3..6]
            } else {
                &MARKS[..]
            })
            .unwrap();
        let mut object = manifest(shape, namespace, &name);
        object["metadata"]["annotations"] = yaml(marks);
        let stored = store(cluster, writer, &object);
        if matches!(
            shape,
            Shape::Namespace | Shape::ClaimOwner | Shape::BuiltInOwner
        ) {
            let mut claim = manifest(
                Shape::Claim,
                if shape == Shape::Namespace {
                    &name
                } else {
                    namespace
                },
                &name,
            );
            let owner = json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "name": name, "uid": stored["metadata"]["uid"]});
            claim["metadata"]["ownerReferences"] = json!([owner]);
            store(cluster, "operator", &claim);
        }
        Object {
            shape,
            writer,
            marks,
            stored,
        }
    };
    (0..OBJECTS).map(object).collect()
}

fn values(round: usize, random: &mut fastrand::Rng) -> Value {
    let mode = if round < 6 {
        "protect"
    } else {
        random.choice(["warn", "allow"]).unwrap()
    };
    let applies_to = ["gitops", "synced", "everyone"][round % 3];
    let has_trash = round.is_multiple_of(2);
    let mut sometimes = |value: Value| {
        if random.u8(0..3) == 0 {
            value
        } else {
            json!([])
        }
    };
    let (presets, users) = (
        sometimes(json!(["helm"])),
        sometimes(json!(["*@ci.example.com"])),
    );
    let (data_kinds, excluded) = (
        sometimes(json!(["Secret.core"])),
        sometimes(json!(["sand*"])),
    );
    let overrides = ["namespaceMode", "objectMode", "optIns"].map(|key| (key, random.u8(0..4) > 0));
    json!({"webhook": {"timeoutSeconds": 25}, "config": {
        "deletions": {"mode": mode, "appliesTo": applies_to}, "trash": {"enabled": has_trash},
        "managers": {"presets": presets, "users": users},
        "dataKinds": data_kinds, "exclude": {"namespaces": excluded}, "overrides": Value::from_iter(overrides),
    }})
}

/// Registers the chart's validating webhooks, and beside them one that gets every write of the group `unguarded`.
fn install(cluster: &Cluster, values: &Value, round: usize) -> Guard {
    let mut helm = tool("helm", None);
    let rendered = run(
        helm.args(["template", "-f-", "guard"])
            .arg(repository("charts/gitops-guard")),
        values.to_string(),
    );
    let objects = yaml_documents::<Value>(&rendered.ok());
    let find = |kind: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
            .clone()
    };
    let config = find("ConfigMap")["data"]["config.yaml"]
        .as_str()
        .unwrap()
        .to_owned();
    let guard = Guard::start(
        &config,
        &[
            "--kubeconfig",
            cluster.kubeconfig().to_str().unwrap(),
            "--no-events",
        ],
    );

    let mut everything =
        Cluster::registration(&guard, "Validating", "validate")["webhooks"][0].take();
    everything["name"] = json!("everything.a.test");
    everything["matchConditions"][0]["expression"] =
        json!("'unguarded' in request.userInfo.groups");
    let mut sentinel = everything.clone();
    sentinel["name"] = json!(format!("round-{round}.a.test"));
    sentinel["matchConditions"][0]["expression"] = json!("request.userInfo.username == 'sentinel'");
    sentinel["clientConfig"]["url"] = json!(format!("https://127.0.0.1:{}", free_port()));
    let mut registration = find("ValidatingWebhookConfiguration");
    let webhooks = registration["webhooks"].as_array_mut().unwrap();
    for webhook in webhooks.iter_mut() {
        let path = webhook["clientConfig"]["service"]["path"]
            .as_str()
            .unwrap_or("/");
        let url = format!("{}{path}", guard.url);
        let ca_bundle = BASE64_STANDARD.encode(guard.authority.pem());
        webhook["clientConfig"] = json!({"url": url, "caBundle": ca_bundle});
    }
    webhooks.extend([everything, sentinel]);
    cluster.write(Verb::Apply.by(ADMIN), &registration).ok();
    eventually("the registration holds", || {
        cluster
            .probe(Actor {
                user: "sentinel",
                ..FLUX
            })
            .message()
            .contains(&format!("round-{round}"))
    });
    guard
}

/// A delete, or with a patch the update of a volume.
struct Attempt<'a> {
    object: &'a Object,
    actor: Actor<'static>,
    patch: Option<Value>,
}

impl<'a> Attempt<'a> {
    fn any(objects: &'a [Object], random: &mut fastrand::Rng) -> Self {
        let object = random.choice(objects).unwrap();
        let patch = match object.shape {
            Shape::BoundVolume if random.bool() => {
                Some(json!({"spec": {"claimRef": {"name": "renamed"}}}))
            }
            Shape::ReleasedVolume | Shape::RetainedVolume => {
                Some(json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}))
            }
            _ => None,
        };
        let manager = if patch.is_some() && random.bool() {
            "argocd-controller"
        } else {
            "other"
        };
        Self {
            object,
            patch,
            actor: Actor {
                user: random.choice(USERS).unwrap(),
                manager,
                ..FLUX
            },
        }
    }

    fn code(&self, cluster: &Cluster, group: &'static str) -> u16 {
        let verb = if self.patch.is_some() {
            Verb::Patch
        } else {
            Verb::Delete
        };
        let write = crate::support::Write {
            body: self.patch.as_ref(),
            ..verb
                .by(Actor {
                    group,
                    ..self.actor
                })
                .dry()
        };
        let answer = cluster.write(write, &self.object.stored);
        assert!(
            answer.is_ok() || answer.message().contains("gitops-guard"),
            "{}",
            answer.message()
        );
        answer.code
    }

    /// Of a write that the engine refuses. These are the words of the manual's table.
    fn must_fail_closed(&self, config: &Value) -> bool {
        let Object {
            shape,
            writer,
            stored,
            ..
        } = self.object;
        let is_exempt = ["lax", "audited"]
            .iter()
            .any(|name| stored["metadata"]["namespace"] == *name);
        let shows_its_data = !matches!(
            shape,
            Shape::ClaimOwner | Shape::BuiltInOwner | Shape::RetainedVolume
        ) || self.is_marked(config);
        let is_tool = self.actor.user == KNOWN_TOOL
            || (self.actor.user == TENANT && writer.ends_with("-controller"));
        let is_promised = config["deletions"]["mode"] == "protect"
            && !is_exempt
            && shows_its_data
            && (is_tool || config["deletions"]["appliesTo"] != "everyone");
        let is_trash_promised = self.bypasses_trash(config)
            && config["deletions"]["mode"] != "allow"
            && stored["spec"]["claimRef"]["namespace"] != "sandbox";
        is_promised || is_trash_promised
    }

    fn bypasses_trash(&self, config: &Value) -> bool {
        let bypasses = match self.object.shape {
            Shape::BoundVolume => self.patch.is_none(),
            Shape::ReleasedVolume => self.actor.manager != "other" || self.actor.user == KNOWN_TOOL,
            _ => false,
        };
        bypasses && config["trash"]["enabled"] == true
    }

    fn is_marked(&self, config: &Value) -> bool {
        self.patch.is_none()
            && self.object.marks.contains("protect")
            && config["overrides"]["objectMode"] == true
    }

    fn must_not_wait(&self, config: &Value) -> bool {
        let is_allowed =
            self.object.marks.contains(": allow") && config["overrides"]["objectMode"] == true;
        let is_person = self.actor.user == "jane"
            && self.actor.manager == "other"
            && self.object.writer == "operator";
        let is_volume = self.object.stored["kind"] == "PersistentVolume";
        if is_volume && config["trash"]["enabled"] == true {
            // The trash has an entry of its own, which no mode and no `allow` lifts for an update.
            return self.patch.is_none() && is_allowed;
        }
        config["deletions"]["mode"] != "protect"
            || is_allowed
            || (is_person && !self.is_marked(config))
    }
}

#[test]
#[ignore = "needs a control plane"]
fn what_the_engine_refuses_reaches_it_and_what_is_promised_fails_closed() {
    let (cluster, mut random) = (Cluster::start(), fastrand::Rng::with_seed(1));
    let objects = populate(&cluster, &mut random);
    let (mut refused, mut closed) = (Vec::new(), 0);
    for round in 0..SETTINGS {
        let values = values(round, &mut random);
        let (mut guard, config) = (install(&cluster, &values, round), &values["config"]);
        let attempts = Vec::from_iter((0..WRITES).map(|_| Attempt::any(&objects, &mut random)));
        let said = |Attempt {
                        object:
                            Object {
                                shape,
                                writer,
                                marks,
                                stored,
                            },
                        actor,
                        patch,
                    }: &Attempt| {
            let (user, manager, namespace) =
                (actor.user, actor.manager, &stored["metadata"]["namespace"]);
            format!(
                "{user} ({manager}), {shape:?} of {writer} in {namespace} with {marks}, {patch:?}, under {config}"
            )
        };
        let verdicts = Vec::from_iter(
            attempts
                .iter()
                .map(|attempt| attempt.code(&cluster, "unguarded")),
        );
        for (attempt, _) in attempts
            .iter()
            .zip(&verdicts)
            .filter(|(_, verdict)| **verdict == 403)
        {
            assert_eq!(
                attempt.code(&cluster, "testers"),
                403,
                "it does not reach the guard: {}",
                said(attempt)
            );
            refused.push(attempt.object.shape);
        }
        guard.process.kill();
        for (attempt, verdict) in attempts.iter().zip(verdicts) {
            if verdict == 403 && attempt.must_fail_closed(config) {
                assert_eq!(
                    attempt.code(&cluster, "testers"),
                    500,
                    "it fails open: {}",
                    said(attempt)
                );
                closed += 1;
            } else if attempt.must_not_wait(config) {
                assert!(
                    attempt.code(&cluster, "testers") < 300,
                    "it waits: {}",
                    said(attempt)
                );
            }
        }
    }
    assert!(
        SHAPES.iter().all(|shape| refused.contains(shape)) && closed > 100,
        "{closed} of {refused:?}"
    );
    println!(
        "{} writes, {} refused, {closed} failed closed",
        SETTINGS * WRITES,
        refused.len()
    );
}
