//! A namespace with a Helm release whose chart generates a password, as database charts do.

use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::check::report;
use crate::restore::shop::Shop;
use crate::support::kubelet::{Pod, VALIDATING};
use crate::support::{
    ADMIN, Cluster, Outcome, Verb, await_next_second, eventually, items, run, save, yaml,
};

const TEMPLATE: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db, labels: {app: db} }
type: kubernetes.io/basic-auth
data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 18 | b64enc }}{{ end }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db} }
  template:
    metadata: {labels: {app: db} }
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data} }]
      containers: [{name: db, image: db, envFrom: [{secretRef: {name: db} }, {secretRef: {name: extra, optional: true} }]}]
"#;

pub struct Site<'a> {
    pub shop: Shop<'a>,
    chart: TempDir,
}

/// A volume in the trash, and the password that its data needs.
pub struct Lost {
    pub volume: String,
    pub password: Value,
}

impl<'a> Site<'a> {
    pub fn install(cluster: &'a Arc<Cluster>, namespace: &str) -> Self {
        let chart = tempfile::tempdir().unwrap();
        save(
            chart.path(),
            "Chart.yaml",
            &"{apiVersion: v2, name: db, version: 1.0.0}",
        );
        save(chart.path(), "templates/all.yaml", &TEMPLATE);
        let site = Self {
            shop: Shop::open(cluster, namespace),
            chart,
        };
        site.helm("install");
        site
    }

    pub fn helm(&self, verb: &str) {
        let mut helm = self.shop.cluster.client("helm");
        helm.args([verb, "-n", &self.shop.namespace, "db"]);
        if verb != "uninstall" {
            helm.arg(self.chart.path());
        }
        run(&mut helm, "").ok();
    }

    /// Gives the release a volume, and then deletes both.
    pub fn lose(&mut self) -> Lost {
        let volume = self.shop.provide("data");
        let password = self.password();
        self.helm("uninstall");
        self.shop.prune("data", &volume);
        self.await_kept(&volume, &["db"]);
        await_next_second();
        Lost { volume, password }
    }

    pub fn lose_and_install_again(&mut self) -> Lost {
        let lost = self.lose();
        self.helm("install");
        lost
    }

    pub fn object(&self, kind: &str, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": self.shop.namespace}})
    }

    pub fn secret(&self, name: &str) -> Value {
        self.shop.cluster.read(&self.object("Secret", name)).body
    }

    pub fn password(&self) -> Value {
        self.secret("db")["data"]["password"].clone()
    }

    /// Runs a command, and asserts that it shows neither the password from before nor the one from after.
    pub fn guard(&self, arguments: &str) -> Outcome {
        let before = self.password();
        let outcome = self.shop.guard(arguments);
        for password in [before, self.password()] {
            assert_hides(&outcome.stdout, &password);
            assert_hides(&outcome.stderr, &password);
        }
        outcome
    }

    pub fn guard_without_rights_on_secrets(&self, arguments: &str) -> Outcome {
        let cluster = self.shop.cluster;
        let namespace = &self.shop.namespace;
        cluster.apply(&self.object("ServiceAccount", "storage"));
        cluster.apply(&yaml(
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: storage},
              rules: [{apiGroups: [''], resources: [persistentvolumes, persistentvolumeclaims, pods], verbs: ['*']}]}",
        ));
        cluster.apply(&yaml(&format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: storage}},
              roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: storage}},
              subjects: [{{kind: ServiceAccount, name: storage, namespace: {namespace}}}]}}"
        )));
        let kubeconfig = cluster.service_account_kubeconfig(namespace, "storage");
        let guard = |arguments: &str| {
            let mut command = cluster.program();
            command.env("KUBECONFIG", &kubeconfig);
            run(
                command.args(arguments.split(' ')).args(["-n", namespace]),
                "",
            )
        };
        eventually("`trash` says that it cannot see the copies", || {
            guard("trash").stdout.contains("unknown: you may not list")
        });
        guard(arguments)
    }

    /// Runs a command of `gitops-guard` or `kubectl` as a shell would.
    pub fn paste(&self, command: &str) -> String {
        let cluster = self.shop.cluster;
        let (name, arguments) = command.split_once(' ').unwrap();
        let program = match name {
            "gitops-guard" => cluster.program(),
            other => cluster.client(other),
        };
        let mut shell = cluster.aim(Command::new("sh"));
        shell
            .args(["-c", &format!("\"$0\" {arguments}")])
            .arg(program.get_program());
        run(&mut shell, "").ok()
    }

    #[track_caller]
    pub fn await_kept(&self, volume: &str, secrets: &[&str]) {
        eventually(
            &format!("{volume} is in the trash with {secrets:?}"),
            || {
                let listed = report(self.guard("trash -o json"), 0);
                let is_it =
                    |kept: &Value| kept["volume"] == volume && kept["secrets"] == json!(secrets);
                items(&listed["volumes"]).iter().any(is_it) && self.shop.phase(volume) == "Released"
            },
        );
    }

    pub fn copied_names(&self) -> Vec<String> {
        copied_names(self.shop.cluster, &self.shop.namespace)
    }

    #[track_caller]
    pub fn await_no_copies(&self) {
        eventually("the copies are removed", || self.copied_names().is_empty());
    }

    /// Waits until the guard has had its chance to remove a copy, by making one that no volume can have.
    pub fn await_sweep(&self) {
        let cluster = self.shop.cluster;
        let mut bait = self.object("Secret", "bait");
        bait["metadata"]["name"] = json!(format!("bait-{}", self.shop.namespace));
        bait["metadata"]["namespace"] = json!("guard");
        bait["metadata"]["labels"] = json!({"gitops-guard.io/copy-from": "nowhere"});
        let record = json!({"version": 1, "namespace": "nowhere", "name": "a", "uid": "u", "resourceVersion": "1",
                            "created": "2020-01-01T00:00:00Z", "deleted": jiff::Timestamp::now(), "bytes": 1});
        bait["metadata"]["annotations"] = json!({"gitops-guard.io/copy": record.to_string()});
        cluster.write(Verb::Create.by(ADMIN), &bait).ok();
        eventually("the guard removes a copy", || {
            cluster.read(&bait).code == 404
        });
    }
}

/// The names of the Secrets of a namespace that the trash has copies of.
pub fn copied_names(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let path = format!(
        "/api/v1/namespaces/guard/secrets?labelSelector=gitops-guard.io/copy-from={namespace}"
    );
    let copies = cluster.get(&path).ok();
    let mut names = Vec::new();
    for copy in items(&copies["items"]) {
        assert_eq!(copy["type"], "Opaque");
        let record = yaml(
            copy["metadata"]["annotations"]["gitops-guard.io/copy"]
                .as_str()
                .unwrap(),
        );
        names.push(record["name"].as_str().unwrap().to_owned());
    }
    names
}

/// The path of the webhook entry for Secrets, or an empty string while it has none.
pub fn secret_path(cluster: &Cluster) -> String {
    let configuration = cluster.get(VALIDATING).ok();
    let mut entries = items(&configuration["webhooks"]).iter();
    let entry = entries
        .find(|entry| entry["name"] == "secrets.gitops-guard.io")
        .unwrap();
    entry["clientConfig"]["service"]["path"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// Waits until the entry has its path, and each replica has read that.
pub fn await_copying(cluster: &Arc<Cluster>, replicas: &[Pod]) {
    eventually("the entry has a path", || !secret_path(cluster).is_empty());
    let mut shop = Shop::open(cluster, "warm-up");
    shop.provide("data");
    let mut secret = yaml("{apiVersion: v1, kind: Secret, metadata: {namespace: warm-up}}");
    for replica in replicas {
        eventually("the replica copies a Secret", || {
            secret["metadata"]["uid"] = json!(fastrand::u64(..).to_string());
            post_delete(replica, &secret_path(cluster), &secret);
            replica.count("gitops_guard_trash_secrets_copied_total") > 0
        });
    }
}

/// Sends one replica the review of a Secret's delete, past the API server.
pub fn post_delete(replica: &Pod, path: &str, secret: &Value) {
    let request = json!({
        "uid": "1", "operation": "DELETE", "kind": {"version": "v1", "kind": "Secret"},
        "namespace": secret["metadata"]["namespace"], "oldObject": secret,
    });
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail",
        "--insecure",
        "--noproxy",
        "*",
        "--data-binary",
        "@-",
    ]);
    curl.arg(format!("https://{}{path}", replica.webhook));
    run(&mut curl, json!({"request": request}).to_string()).ok();
}

/// What a Secret must keep when it is created again.
pub fn identity(secret: &Value) -> Value {
    let metadata = &secret["metadata"];
    json!([
        secret["type"],
        secret["data"],
        metadata["labels"],
        metadata["annotations"],
        metadata["managedFields"]
    ])
}

/// `password` is as in a Secret's data, or null if there is none.
#[track_caller]
pub fn assert_hides(text: &str, password: &Value) {
    let Some(encoded) = password.as_str() else {
        return;
    };
    let plain = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    assert!(
        !text.contains(encoded) && !text.contains(&plain),
        "a password is shown in: {text}"
    );
}

/// The command in backticks that starts with these words.
#[track_caller]
pub fn command_in(text: &str, start: &str) -> String {
    let command = text.split('`').find(|part| part.starts_with(start));
    command
        .unwrap_or_else(|| panic!("no `{start}` in: {text}"))
        .to_owned()
}
