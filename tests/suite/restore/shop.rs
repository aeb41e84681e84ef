//! A namespace with claims on volumes that the real binder can destroy.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::{
    ADMIN, Actor, Cluster, Disk, FLUX, HUMAN, Outcome, Verb, Write, eventually, run, yaml,
};

pub struct Shop<'a> {
    pub cluster: &'a Arc<Cluster>,
    /// Also the storage class, and the start of each volume's name.
    pub namespace: String,
    disks: Vec<(String, Disk)>,
}

impl<'a> Shop<'a> {
    pub fn open(cluster: &'a Arc<Cluster>, namespace: &str) -> Self {
        cluster.namespace(namespace);
        Self {
            cluster,
            namespace: namespace.to_owned(),
            disks: Vec::new(),
        }
    }

    pub fn manifest(&self, name: &str) -> Value {
        yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, namespace: {0}, labels: {{tier: gold}}}},
              spec: {{accessModes: [ReadWriteOnce], storageClassName: {0}, resources: {{requests: {{storage: 1Gi}}}}}}}}",
            self.namespace
        ))
    }

    pub fn sync(&self, name: &str) -> Value {
        self.cluster
            .write(Verb::Apply.by(FLUX), &self.manifest(name))
            .ok()
    }

    /// Syncs the claim, and gives it a new volume as a provisioner would. Gives that volume's name.
    pub fn provide(&mut self, claim: &str) -> String {
        let name = format!("{}-{}", self.namespace, self.disks.len());
        let disk = Disk::new();
        self.bind_new_volume(claim, &name, &disk);
        self.disks.push((name.clone(), disk));
        name
    }

    /// Like `provide`, but the new volume, which is called `name`, has the folder of the volume `earlier`.
    pub fn provide_in_folder_of(&self, claim: &str, name: &str, earlier: &str) {
        self.bind_new_volume(claim, name, self.disk_of(earlier));
    }

    fn bind_new_volume(&self, claim: &str, name: &str, disk: &Disk) {
        let mut volume = disk.volume(name, &self.namespace);
        let uid = self.sync(claim)["metadata"]["uid"].take();
        volume["spec"]["claimRef"] =
            json!({"namespace": self.namespace, "name": claim, "uid": uid});
        self.cluster.write(Verb::Create.by(ADMIN), &volume).ok();
        self.await_binding(claim, name);
    }

    fn disk_of(&self, volume: &str) -> &Disk {
        let (_, disk) = self.disks.iter().find(|(name, _)| name == volume).unwrap();
        disk
    }

    #[track_caller]
    pub fn await_binding(&self, claim: &str, volume: &str) {
        eventually(
            &format!("{}/{claim} is bound to {volume}", self.namespace),
            || {
                let claim = self.claim(claim);
                claim["spec"]["volumeName"] == volume
                    && claim["status"]["phase"] == "Bound"
                    && self.phase(volume) == "Bound"
            },
        );
    }

    pub fn prune(&self, claim: &str, volume: &str) {
        self.cluster
            .write(Verb::Delete.by(ADMIN), &self.manifest(claim))
            .ok();
        eventually("the volume is released", || {
            self.phase(volume) == "Released"
        });
    }

    /// Prunes the claim, and leaves its volume as the guard would.
    pub fn prune_into_trash(&self, claim: &str, name: &str) {
        let volume = self.volume(name);
        let held = json!({"namespace": self.namespace, "name": claim, "uid": volume["spec"]["claimRef"]["uid"]});
        let record = json!({"version": 1, "policy": "Delete", "volumeUid": volume["metadata"]["uid"], "claim": held,
                            "since": "2026-12-01T10:00:00Z", "until": "2126-12-01T10:00:00Z"});
        let edit = json!({"metadata": {"annotations": {"gitops-guard.io/trash": record.to_string()}},
                          "spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        self.edit(
            Actor {
                manager: "gitops-guard",
                ..ADMIN
            },
            &volume,
            &edit,
        );
        self.prune(claim, name);
    }

    pub fn edit(&self, actor: Actor, object: &Value, edit: &Value) {
        self.cluster
            .write(
                Write {
                    body: Some(edit),
                    ..Verb::Patch.by(actor)
                },
                object,
            )
            .ok();
    }

    /// Gives the claim a note by hand and a scheduled pod, which stops at once since there is no kubelet to wait for.
    pub fn put_to_use(&self, claim: &str) -> Value {
        self.edit(
            HUMAN,
            &self.manifest(claim),
            &json!({"metadata": {"annotations": {"note": "by hand"}}}),
        );
        self.cluster.apply(&yaml(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {claim}, namespace: {}}}, spec: {{nodeName: a,
              terminationGracePeriodSeconds: 0, containers: [{{name: c, image: a}}],
              volumes: [{{name: v, persistentVolumeClaim: {{claimName: {claim}}}}}]}}}}",
            self.namespace
        )))
    }

    pub fn claim(&self, name: &str) -> Value {
        self.cluster.read(&self.manifest(name)).body
    }

    pub fn volume(&self, name: &str) -> Value {
        self.cluster
            .get(&format!("/api/v1/persistentvolumes/{name}"))
            .body
    }

    pub fn phase(&self, volume: &str) -> Value {
        self.volume(volume)
            .pointer("/status/phase")
            .cloned()
            .unwrap_or_default()
    }

    pub fn policy(&self, volume: &str) -> Value {
        self.volume(volume)["spec"]["persistentVolumeReclaimPolicy"].clone()
    }

    pub fn guard(&self, arguments: &str) -> Outcome {
        run(
            self.cluster
                .program()
                .args(arguments.split(' '))
                .args(["-n", &self.namespace]),
            "",
        )
    }

    /// What a claim must keep when it is created again.
    pub fn identity(&self, claim: &str) -> Value {
        let metadata = self.claim(claim)["metadata"].take();
        let entries = metadata["managedFields"].as_array().unwrap().iter();
        let entries = entries.filter(|entry| entry["manager"] != "kube-controller-manager");
        let fields = Value::from_iter(entries.map(|entry| {
            (
                entry["manager"].as_str().unwrap(),
                entry["fieldsV1"].clone(),
            )
        }));
        json!([metadata["labels"], metadata["annotations"]["note"], fields])
    }

    pub fn has_data(&self, volume: &str) -> bool {
        self.disk_of(volume).has_data()
    }

    /// The volumes whose data is gone.
    pub fn lost(&self) -> Vec<&str> {
        self.disks
            .iter()
            .filter(|(_, disk)| !disk.has_data())
            .map(|(name, _)| &**name)
            .collect()
    }
}
