//! The conditions in the table of operators that take more than one field to decide. Each function
//! says whether deleting the object destroys its data.

use crate::object::{Json, Quantity};

pub fn kafka_deletes_claims(kafka: Json<'_>) -> bool {
    let deletes_claim = |volume: Json<'_>| volume.get("deleteClaim").is_true();
    for path in [
        "spec.storage",
        "spec.kafka.storage",
        "spec.zookeeper.storage",
    ] {
        let storage = kafka.at(path);
        // Storage of the type `jbod` has a list of volumes, each with its own setting.
        if deletes_claim(storage) || storage.get("volumes").items().any(deletes_claim) {
            return true;
        }
    }
    false
}

pub fn rook_deletes_file_system(file_system: Json<'_>) -> bool {
    let spec = file_system.get("spec");
    !spec.get("preserveFilesystemOnDelete").is_true()
        && !spec.get("preservePoolsOnDelete").is_true()
}

pub fn ack_deletes_resource(resource: Json<'_>) -> bool {
    let annotations = resource.at("metadata.annotations");
    let policy = annotations.get("services.k8s.aws/deletion-policy");
    let read_only = annotations.get("services.k8s.aws/read-only").string();
    !policy.is("retain") && !read_only.eq_ignore_ascii_case("true")
}

pub fn azure_deletes_resource(resource: Json<'_>) -> bool {
    // Other projects have groups under `azure.com` too. Only Azure Service Operator names its
    // versions after the dates of Azure's APIs.
    let api_version = resource.get("apiVersion").string();
    let is_service_operator = ["/v1api", "/v1beta20", "/v20"]
        .iter()
        .any(|version| api_version.contains(version));

    let annotations = resource.at("metadata.annotations");
    let policy = annotations.get("serviceoperator.azure.com/reconcile-policy");
    is_service_operator && !policy.is("skip") && !policy.is("detach-on-delete")
}

/// A `VirtualMachine` owns the `DataVolumes` from its templates, and they own the claims.
pub fn virtual_machine_owns_disks(machine: Json<'_>) -> bool {
    !machine.at("spec.dataVolumeTemplates").is_blank()
}

pub fn clickhouse_deletes_claims(installation: Json<'_>) -> bool {
    let spec = installation.get("spec");
    let default_policy = spec.at("defaults.storageManagement.reclaimPolicy");

    // Templates from other objects may bring claims of their own, which get the default policy.
    if !spec.get("useTemplates").is_blank() && !default_policy.is("Retain") {
        return true;
    }
    let mut templates = spec.at("templates.volumeClaimTemplates").items();
    templates.any(|template| {
        let own_policy = template.get("reclaimPolicy");
        if own_policy.is_blank() {
            !default_policy.is("Retain")
        } else {
            !own_policy.is("Retain")
        }
    })
}

pub fn percona_deletes_data(object: Json<'_>) -> bool {
    const DATA_SUFFIXES: [&str; 4] = ["-pvc", "-backup", "-backups", "-chunks"];
    object.at("metadata.finalizers").items().any(|finalizer| {
        let finalizer = finalizer.string();
        // Older versions of the operators have the same finalizers without the prefix.
        let name = finalizer.strip_prefix("percona.com/").unwrap_or(&finalizer);
        name.starts_with("delete-") && DATA_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    })
}

/// A `RabbitmqCluster` owns its claims, and has none only if it asks for storage of size zero.
pub fn rabbitmq_has_claims(cluster: Json<'_>) -> bool {
    let size = Quantity::of(cluster.at("spec.persistence.storage"));
    size.is_none_or(|size| size.whole() > 0)
}

pub fn opstree_deletes_claims(redis: Json<'_>) -> bool {
    let storage = redis.at("spec.storage");
    let finalizer_deletes = !storage.get("keepAfterDelete").is_true();
    let retention = redis.at("spec.kubernetesConfig.persistentVolumeClaimRetentionPolicy");
    let stateful_set_deletes = retention.get("whenDeleted").is("Delete");
    storage.is_present() && (finalizer_deletes || stateful_set_deletes)
}

pub fn prometheus_deletes_claims(prometheus: Json<'_>) -> bool {
    let has_claims = prometheus
        .at("spec.storage.volumeClaimTemplate")
        .is_present();
    let retention = prometheus.at("spec.persistentVolumeClaimRetentionPolicy");
    has_claims && retention.get("whenDeleted").is("Delete")
}
