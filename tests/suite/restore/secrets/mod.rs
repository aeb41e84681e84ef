//! Secrets in the trash, with the chart's own webhooks and rights, Helm, and the real controllers.

mod limits;
mod site;

use std::sync::Arc;

use serde_json::{Value, json};
use site::Site;

use crate::check::report;
use crate::support::kubelet::{Pod, Release, VALIDATING, helm_upgrade};
use crate::support::{
    ADMIN, Cluster, FLUX, Verb, assert_has, await_next_second, eventually, items, run, yaml,
};

const VALUES: &str = "{config: {deletions: {mode: warn}}, webhook: {timeoutSeconds: 25}}";

#[test]
#[ignore = "needs a control plane"]
fn a_volume_comes_back_with_its_secrets() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, VALUES);
    let replicas: [Pod; 2] = release.start();
    site::await_copying(&cluster, &replicas);
    let doctor = run(cluster.program().arg("doctor"), "").stdout;
    assert_has(
        &doctor,
        &["deleted Secrets are set to be copied to the namespace guard"],
    );

    let passwords = std::thread::scope(|scope| {
        let cases = [
            scope.spawn(|| after_its_namespace_was_deleted(&cluster)),
            scope.spawn(|| after_it_was_installed_again(&cluster)),
            scope.spawn(|| without_the_rights_to_its_secrets(&cluster)),
            scope.spawn(|| while_no_pod_uses_the_secret(&cluster)),
            scope.spawn(|| in_two_runs(&cluster)),
            scope.spawn(|| with_two_values_and_a_finalizer(&cluster)),
        ];
        cases.map(|case| case.join().unwrap())
    });
    a_forged_review_plants_no_copy(&cluster, &replicas[0]);

    let events = cluster.get("/api/v1/events").ok().to_string();
    let logs = replicas.each_ref().map(|pod| pod.process.log()).concat();
    for password in passwords {
        site::assert_hides(&events, &password);
        site::assert_hides(&logs, &password);
    }
    drop(replicas);
    while_the_guard_was_down(&cluster, &release);
}

/// Each of these cases returns the password, which nothing may have shown.
fn after_its_namespace_was_deleted(cluster: &Arc<Cluster>) -> Value {
    let mut site = Site::install(cluster, "deleted");
    let data = site.shop.provide("data");
    let logs = site.shop.provide("logs");
    let owner = cluster.apply(&site.object("ConfigMap", "owner"));
    let mut owned = site.object("Secret", "owned");
    owned["type"] = json!("example.com/key");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    cluster.write(Verb::Apply.by(FLUX), &owned).ok();
    let before = site.secret("db");

    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "deleted"}});
    cluster.write(Verb::Delete.by(ADMIN), &namespace).ok();
    eventually("the namespace is gone", || {
        cluster.read(&namespace).code == 404
    });
    site.await_kept(&data, &["db", "owned"]);
    site.await_kept(&logs, &["db", "owned"]);
    assert_has(&site.guard("trash").ok(), &["SECRETS", "db,owned"]);

    let plan = site.guard("restore --all --dry-run").exits(1).stdout;
    assert_has(
        &plan,
        &[
            "create the namespace deleted",
            "create the Secret deleted/db again",
            "reserve the volume deleted-0",
            "reserve the volume deleted-1",
        ],
    );
    assert_has(
        &site.guard("restore --all --yes").ok(),
        &["The Secret deleted/db is restored."],
    );
    assert_eq!(site::identity(&site.secret("db")), site::identity(&before));
    cluster.await_collection();
    let owned = site.secret("owned");
    assert_eq!(owned["type"], "example.com/key");
    assert_eq!(owned["metadata"].get("ownerReferences"), None);
    assert_has(
        &site.guard("restore --all --yes").ok(),
        &["is already reserved"],
    );

    site.helm("install");
    site.shop.sync("data");
    site.shop.await_binding("data", &data);
    assert_eq!(site.password(), before["data"]["password"]);
    site.await_no_copies();
    site.password()
}

fn after_it_was_installed_again(cluster: &Arc<Cluster>) -> Value {
    let mut site = Site::install(cluster, "again");
    let old = site.lose_and_install_again();
    let new = site.shop.provide("data");
    let before = site.secret("db");
    assert_ne!(site.password(), old.password);

    let restored = report(site.guard("restore data --yes -o json"), 0);
    assert_eq!(restored["volume"], old.volume);
    assert_eq!(restored["secrets"][0]["result"], "replaced");
    assert_eq!(site.password(), old.password);
    let managers = |secret: &Value| secret["metadata"]["managedFields"].clone();
    assert_eq!(managers(&site.secret("db")), managers(&before));
    site.helm("upgrade");
    assert_eq!(site.password(), old.password);

    // The replaced password goes with the volume that it was made for.
    site.await_kept(&new, &["db"]);
    let swapped = site
        .guard(&format!("restore data --volume {new} --yes"))
        .ok();
    assert_has(&swapped, &["has its old value again"]);
    assert_eq!(site.password(), before["data"]["password"]);

    site.await_kept(&old.volume, &["db"]);
    site.guard(&format!("trash --empty {} --yes", old.volume))
        .ok();
    site.await_no_copies();
    old.password
}

fn without_the_rights_to_its_secrets(cluster: &Arc<Cluster>) -> Value {
    let mut site = Site::install(cluster, "rights");
    let old = site.lose();
    let restored = site
        .guard_without_rights_on_secrets("restore data --yes")
        .ok();
    assert_has(
        &restored,
        &["comes back without its Secrets", "reserved for the PVC"],
    );
    assert_eq!(site.secret("db")["code"], 404);

    site.await_sweep();
    let advice = site::command_in(&restored, "gitops-guard restore");
    assert_has(
        &site.paste(&format!("{advice} --yes")),
        &["The Secret rights/db is restored."],
    );
    assert_eq!(site.password(), old.password);
    site.await_no_copies();
    old.password
}

fn while_no_pod_uses_the_secret(cluster: &Arc<Cluster>) -> Value {
    let mut site = Site::install(cluster, "unused");
    let old = site.lose_and_install_again();
    let new_password = site.password();
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "db", "namespace": "unused"}});
    cluster.write(Verb::Delete.by(ADMIN), &workload).ok();

    let restored = site.guard("restore data --yes").ok();
    assert_has(
        &restored,
        &["The Secret unused/db is not restored, because it exists with another value"],
    );
    assert_eq!(site.password(), new_password);

    site.await_sweep();
    let printed = site.paste(&site::command_in(&restored, "kubectl get secret"));
    assert_eq!(yaml(&printed)["data"]["password"], old.password);
    old.password
}

fn in_two_runs(cluster: &Arc<Cluster>) -> Value {
    let mut site = Site::install(cluster, "twice");
    let old = site.lose_and_install_again();
    let new = site.shop.provide("data");
    let new_password = site.password();

    let restored = site.guard("restore data --without-secrets --yes").ok();
    assert_eq!(site.password(), new_password);
    site.paste(&format!(
        "{} --yes",
        site::command_in(&restored, "gitops-guard restore data -n twice --to")
    ));
    assert_eq!(site.password(), old.password);

    site.await_kept(&new, &["db"]);
    // A Secret that cannot be changed in place is deleted and created again.
    site.shop
        .edit(ADMIN, &site.secret("db"), &json!({"immutable": true}));
    let swapped = site
        .guard(&format!("restore data --volume {new} --yes"))
        .ok();
    assert_has(
        &swapped,
        &["delete the Secret twice/db", "has its old value again"],
    );
    assert_eq!(site.password(), new_password);
    old.password
}

/// The volume outlives an uninstall, so the next install generates a password that does not open it.
fn with_two_values_and_a_finalizer(cluster: &Arc<Cluster>) -> Value {
    let mut site = Site::install(cluster, "values");
    let volume = site.shop.provide("data");
    let first_password = site.password();
    site.helm("uninstall");
    await_next_second();
    site.helm("install");
    let second_password = site.password();
    site.helm("uninstall");
    let mut held = site.object("Secret", "held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    held["metadata"]["labels"] = json!({"owner": "helm"});
    cluster.apply(&held);
    cluster.write(Verb::Delete.by(ADMIN), &held).ok();
    site.shop.prune("data", &volume);
    site.await_kept(&volume, &["db", "held"]);

    let restored = site.guard("restore data --yes").ok();
    assert_has(
        &restored,
        &[
            "values/db has had another value too",
            "values/held is not restored, because it is still being deleted",
        ],
    );
    assert_eq!(site.password(), first_password);
    site.shop
        .edit(ADMIN, &held, &json!({"metadata": {"finalizers": null}}));
    site.await_sweep();
    let printed = site.paste(&site::command_in(&restored, "kubectl get secret"));
    assert_eq!(yaml(&printed)["data"]["password"], second_password);

    // A Secret that has been restored once is the user's again, and a later run leaves it alone.
    site.shop.edit(
        ADMIN,
        &site.secret("db"),
        &json!({"data": {"password": "cm90YXRlZC1ieS1oYW5k"}}),
    );
    let again = site.guard("restore data --yes").ok();
    assert_has(&again, &["The Secret values/held is restored."]);
    assert!(!again.contains("values/db"), "{again}");
    first_password
}

fn a_forged_review_plants_no_copy(cluster: &Arc<Cluster>, replica: &Pod) {
    let mut site = Site::install(cluster, "victim");
    site.shop.provide("data");
    let path = site::secret_path(cluster);
    helm_upgrade(cluster, VALUES).ok();
    assert_eq!(site::secret_path(cluster), path);

    let post = |path: &str, name: &str| {
        let mut secret = site.object("Secret", name);
        secret["metadata"]["uid"] = json!(name);
        site::post_delete(replica, path, &secret);
    };
    let refused = r#"gitops_guard_trash_secrets_not_copied_total{reason="untrusted_caller"}"#;
    let before = replica.count(refused);
    eventually("the replica knows the volume", || {
        post("/", "planted");
        replica.count(refused) > before
    });
    let guess = format!("/secrets/{}", "0".repeat(40));
    for path in ["/validate", "/protect", "/mutate", &guess] {
        post(path, "planted");
    }
    // The copies are written in order, so this one comes after any of the others.
    post(&path, "real");
    eventually("the right path makes a copy", || {
        !site.copied_names().is_empty()
    });
    assert_eq!(site.copied_names(), ["real"]);
}

fn while_the_guard_was_down(cluster: &Arc<Cluster>, release: &Release<'_>) {
    let mut site = Site::install(cluster, "down");
    let volume = site.shop.provide("data");
    cluster
        .write(Verb::Delete.by(ADMIN), &site.secret("db"))
        .ok();
    cluster
        .write(Verb::Delete.by(ADMIN), &site.shop.manifest("data"))
        .ok();
    let [_replica] = release.start();
    site.await_kept(&volume, &[]);
    assert_has(
        &site.guard("restore data --yes").ok(),
        &[
            "The trash has no Secret for the volume down-0",
            "The pods of the PVC down/data need the Secret db, which does not exist.",
        ],
    );

    helm_upgrade(
        cluster,
        "config: {deletions: {mode: warn}, trash: {secretsIn: ''}}",
    )
    .ok();
    assert!(
        !cluster
            .get(VALIDATING)
            .ok()
            .to_string()
            .contains("secrets.gitops-guard.io")
    );
    helm_upgrade(cluster, VALUES).ok();

    let disabled = run(cluster.program().args(["disable", "--yes"]), "").ok();
    assert_has(
        &disabled,
        &["A copy of the Secret unused/db stays in the namespace guard."],
    );
    site.paste(&site::command_in(&disabled, "kubectl delete secrets"));
    let left = cluster.get("/api/v1/namespaces/guard/secrets").ok();
    let names: Vec<_> = items(&left["items"])
        .iter()
        .map(|secret| secret["metadata"]["name"].to_string())
        .collect();
    assert!(
        !names.concat().contains("trash-") && names.concat().contains("gitops-guard-ca"),
        "{names:?}"
    );
}
