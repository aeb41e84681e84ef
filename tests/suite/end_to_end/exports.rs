//! A volume that was exported from another cluster names its claim by a uid that no claim here has.

use serde_json::{Value, json};

use super::argo::Argo;
use super::common::{assert_still_bound, await_bound, claim, with};
use crate::support::kubelet::Release;
use crate::support::{ADMIN, Actor, Cluster, Disk, FLUX, Verb, assert_has, eventually};

const OLD_UID: &str = "11111111-2222-3333-4444-555555555555";

/// The volume as Git has it at first, reserved for its claim by name alone.
fn reserved(disk: &Disk, name: &str) -> Value {
    with(
        disk.volume(name, name),
        &format!("spec: {{claimRef: {{namespace: {name}, name: data}}}}"),
    )
}

/// The volume as `kubectl get` printed it in another cluster.
fn exported(disk: &Disk, name: &str) -> Value {
    let stale = format!(
        "{{metadata: {{resourceVersion: '7', labels: {{revision: two}}}}, spec: {{claimRef: {{uid: {OLD_UID}, resourceVersion: '5'}}}}}}"
    );
    with(reserved(disk, name), &stale)
}

/// Has Flux apply a volume and its claim. Returns the volume's disk, and the claim once it is bound.
fn bind_applied_volume(cluster: &Cluster, name: &str) -> (Disk, Value) {
    let disk = Disk::new();
    cluster.namespace(name);
    for object in [reserved(&disk, name), claim(name)] {
        cluster.write(Verb::Apply.by(FLUX), &object).ok();
    }
    (disk, await_bound(cluster, name))
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn an_exported_volume_is_synced_and_its_folder_survives() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    let (disk, bound) = bind_applied_volume(&cluster, "applied");
    cluster
        .write(Verb::Apply.by(FLUX), &exported(&disk, "applied"))
        .refused(409, "Conflict", &["has been modified"]);

    // The trash would keep every folder, so that none would show whether the repair has saved it.
    let without_trash = "{profile: warn, webhook: {timeoutSeconds: 25}}";
    let release = Release::install(&cluster, without_trash);
    let [_pod] = release.start();
    let answer = cluster.write(Verb::Apply.by(FLUX), &exported(&disk, "applied"));
    assert_has(&answer.guard_warnings(), &["resourceVersion", "claimRef"]);
    answer.ok();
    let mut survivors = vec![(disk, bound)];

    let disk = Disk::new();
    cluster.namespace("created");
    cluster.apply(&claim("created"));
    cluster
        .write(
            Verb::Create.by(Actor::named("flux-helm")),
            &exported(&disk, "created"),
        )
        .ok();
    survivors.push((disk, await_bound(&cluster, "created")));

    let server_side = "spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}";
    for (name, settings) in [
        ("argo-client-side", "{}"),
        ("argo-server-side", server_side),
    ] {
        let app = argo.app(name, settings);
        let disk = Disk::new();
        app.sync(&[reserved(&disk, name), claim(name)]).succeeded();
        let bound = await_bound(&cluster, name);
        for _ in 0..2 {
            app.sync(&[exported(&disk, name), claim(name)]).succeeded();
        }
        survivors.push((disk, bound));
    }

    // This shows that a stored stale uid really destroys a volume. By then the binder has seen all the writes above too.
    let (doomed, _) = bind_applied_volume(&cluster, "doomed");
    let mut stored = doomed.volume("doomed", "doomed");
    stored["spec"]["claimRef"] = json!({"uid": OLD_UID});
    cluster.write(Verb::Patch.by(ADMIN), &stored).ok();
    eventually("the binder deletes it", || !doomed.has_data());

    for (disk, bound) in survivors {
        assert_still_bound(&cluster, &bound);
        let name = bound["spec"]["volumeName"].as_str().unwrap();
        assert_eq!(
            cluster.read(&disk.volume(name, name)).ok()["metadata"]["labels"]["revision"],
            "two"
        );
        assert!(disk.has_data(), "{name}");
    }
}
